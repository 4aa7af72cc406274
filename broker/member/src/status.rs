//! What a member says about its place in the broker.

use weir_config::wording::counted;
use weir_config::{MemberState, MemberStatus, OtherMember};
use weir_engine::{DestinationId, Engine};

use crate::{Members, Name};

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
        let ((stored, in_doubt), others) = (engine.holdings(), settings.others().map(other).collect::<Vec<_>>());
        let (state, message, remaining) = match self.is_leaving().then(|| self.awaited(engine, stored, &others)) {
            None => (MemberState::Serving, String::new(), 0),
            Some(None) => (MemberState::Drained, String::new(), 0),
            Some(Some(message)) => (MemberState::Draining, message, stored),
        };
        let (index, forwarded, received) = (settings.index, self.agenda.forwarded, self.agenda.received);
        Some(MemberStatus { index, state, message, remaining, in_doubt, forwarded, received, others })
    }

    /// The other members that have consumers of a queue.
    pub fn wanted_by(&self, engine: &Engine, queue: DestinationId) -> Vec<u32> {
        let Some(name) = engine.place(queue).map(|place| Name::of(&place.settings)) else { return Vec::new() };
        self.links.iter().filter(|(_, link)| link.wants.contains_key(&name)).map(|(member, _)| *member).collect()
    }

    /// What a leaving member still waits for, if anything.
    fn awaited(&self, engine: &Engine, stored: u64, others: &[OtherMember]) -> Option<String> {
        let trouble = |other: &OtherMember| {
            let how = if other.reachable { "refuses messages" } else { "cannot be reached" };
            other.fault.as_ref().map(|fault| format!("member {} {how}: {fault}", other.index))
        };
        if let Some(address) = engine.stranded_address() {
            return Some(format!(
                "{address:?} is retained and has messages here; apply its resource again, or drop it"
            ));
        } else if let Some(address) = engine.undecided_address() {
            return Some(format!(
                "{address:?} has messages that another member had when it lost its volume; retry them"
            ));
        } else if stored > 0 {
            let trouble = others.iter().find_map(trouble).map(|trouble| format!("; {trouble}")).unwrap_or_default();
            return Some(format!("{} to move{trouble}", counted(stored, "message")));
        }
        let other = others.iter().find(|other| !self.clear.contains(&other.index))?;
        Some(trouble(other).unwrap_or_else(|| format!("member {} has not yet let it go", other.index)))
    }
}
