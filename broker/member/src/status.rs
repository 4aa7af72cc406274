//! A member's status: whether it serves or drains, and which other members it reaches.

use weir_config::wording::counted;
use weir_config::{MemberState, MemberStatus, OtherMember};
use weir_engine::{DestinationId, Engine};

use crate::{DestinationName, Members};

impl Members {
    pub fn status(&self, engine: &Engine, now_ms: u64) -> Option<MemberStatus> {
        let settings = self.settings.as_ref()?;
        let other = |index| match self.links.get(&index).filter(|link| link.is_up()) {
            Some(link) => OtherMember { index, reachable: true, fault: link.sending.refusal(now_ms).cloned() },
            None => {
                let fault = self.faults.get(&index).map_or("no connection has been made yet", String::as_str);
                OtherMember { index, reachable: false, fault: Some(fault.into()) }
            }
        };
        let (stored, in_doubt) = engine.holdings();
        let others: Vec<_> = settings.others().map(other).collect();
        let (state, message, remaining) = if !self.is_leaving() {
            (MemberState::Serving, String::new(), 0)
        } else if let Some(message) = self.drain_waits_for(engine, stored, &others) {
            (MemberState::Draining, message, stored)
        } else {
            (MemberState::Drained, String::new(), 0)
        };
        let (index, forwarded, received) = (settings.index, self.scheduler.forwarded, self.scheduler.received);
        Some(MemberStatus { index, state, message, remaining, in_doubt, forwarded, received, others })
    }

    /// The other members that have consumers of a queue.
    pub fn wanted_by(&self, engine: &Engine, queue: DestinationId) -> Vec<u32> {
        let Some(name) = engine.find_by_id(queue).map(|place| DestinationName::of(&place.settings)) else {
            return Vec::new();
        };
        self.links.iter().filter(|(_, link)| link.demands.contains_key(&name)).map(|(member, _)| *member).collect()
    }

    /// What a leaving member still waits for, if anything.
    fn drain_waits_for(&self, engine: &Engine, stored: u64, others: &[OtherMember]) -> Option<String> {
        let obstacle = |other: &OtherMember| {
            let how = if other.reachable { "refuses messages" } else { "cannot be reached" };
            other.fault.as_ref().map(|fault| format!("member {} {how}: {fault}", other.index))
        };
        let branches = engine.branch_status();
        if let waiting @ 1.. = branches.prepared + branches.heuristic {
            return Some(format!(
                "XA branches wait for their transaction manager; `weir transactions` lists {waiting}"
            ));
        } else if let Some(address) = engine.stranded_address() {
            return Some(format!(
                "{address:?} is retained and has messages here; apply its resource again, or drop it"
            ));
        } else if let Some(address) = engine.undecided_address() {
            return Some(format!(
                "{address:?} has messages that another member had when it lost its volume; retry them"
            ));
        } else if stored > 0 {
            let obstacle = others.iter().find_map(obstacle).map(|obstacle| format!("; {obstacle}")).unwrap_or_default();
            return Some(format!("{} to move{obstacle}", counted(stored, "message")));
        }
        let other = others.iter().find(|other| !self.drain_confirmed_by.contains(&other.index))?;
        Some(obstacle(other).unwrap_or_else(|| format!("member {} has not yet let it go", other.index)))
    }
}
