//! What each member said, and how that adds up to the standing and the status of the broker.

use weir_config::{MemberState, MemberStatus};

use super::{Observation, Standing, Trouble, shorten};
use crate::steps::{DRAINING, Member, Stage};

/// One member after an exchange with it.
#[derive(Debug)]
pub struct MemberView {
    pub member: Member,
    trouble: Option<Trouble>,
    /// Its store's id and the messages in that, if it answered.
    store: Option<(String, u64)>,
    said: Option<MemberStatus>,
}

impl MemberView {
    pub fn new(member: Member, standing: &Standing) -> Self {
        let observation = standing.observation();
        Self {
            member,
            trouble: match standing {
                Standing::Unavailable(trouble) | Standing::Held(trouble, _) => Some(trouble.clone()),
                Standing::Absent | Standing::Confirmed(_) => None,
            },
            store: observation.map(|it| (it.revision.store_id.clone(), it.stored.messages)),
            said: observation.and_then(|it| it.member.clone()),
        }
    }

    pub fn answers(&self) -> bool {
        self.store.is_some()
    }

    pub fn is_changing(&self) -> bool {
        self.member.shape.stage != Stage::Serving
    }

    /// Whether it may hold messages that nobody can count now.
    pub(super) fn hides_messages(&self) -> bool {
        !self.answers() && self.member.shape.stage != Stage::Joining
    }

    fn draining(&self) -> Option<&MemberStatus> {
        self.said.as_ref().filter(|said| said.state != MemberState::Serving)
    }

    /// `acknowledged` is the id of a store that the Broker's owner knows to be lost.
    pub(super) fn status(
        &self,
        old: Option<&weir_api::MemberStatus>,
        acknowledged: Option<&str>,
    ) -> weir_api::MemberStatus {
        // A member that joins has nothing to do with an earlier one of its index.
        let old = old.filter(|_| self.member.shape.stage != Stage::Joining);
        let store_id = self.store.as_ref().map(|(id, _)| id.clone()).or_else(|| old?.store_id.clone());
        let mut lost_store_id = old.and_then(|old| old.lost_store_id.clone().or(old.store_id.clone()));
        lost_store_id.take_if(|lost| Some(&*lost) == store_id.as_ref() || Some(lost.as_str()) == acknowledged);
        let leader = self.member.leader();
        let ordinals = |all: &[u8]| all.iter().copied().map(u32::from).collect();
        let state = match (self.draining(), self.member.shape.stage) {
            (Some(said), _) => format!("{:?}", said.state),
            (_, Stage::Joining) => "Joining".into(),
            _ if self.answers() => "Serving".into(),
            _ => "Unavailable".into(),
        };
        let waits = self.draining().map(|said| said.message.clone()).filter(|message| !message.is_empty());
        let others = self.said.iter().flat_map(|said| &said.others);
        let cut_off = others.filter_map(|it| Some(format!("member {}: {}", it.index, it.fault.as_ref()?))).next();
        let message =
            self.trouble.as_ref().map(|it| it.message.clone()).or(waits).or_else(|| self.member.lag()).or(cut_off);
        weir_api::MemberStatus {
            name: self.member.name.clone(),
            state,
            message: message.as_deref().map(shorten),
            leader: leader.map(|it| it.replica.name.clone()),
            voters: ordinals(leader.map_or(&[], |it| &it.report.voters)),
            in_sync: ordinals(&self.member.in_sync()),
            messages: self.store.as_ref().map(|(_, messages)| *messages),
            remaining: self.draining().map(|said| said.remaining),
            store_id,
            lost_store_id,
        }
    }
}

/// The standing of a broker from those of its members, in order. One that is away holds edits back from being
/// confirmed, and takes no resource out of service.
pub fn unite(standings: Vec<Standing>) -> Standing {
    let several = standings.len() > 1;
    let (mut first_trouble, mut total): (_, Option<Box<Observation>>) = (None, None);
    for (index, standing) in standings.into_iter().enumerate() {
        let (trouble, observation) = match standing {
            Standing::Absent => (None, None),
            Standing::Unavailable(trouble) => (Some(trouble), None),
            Standing::Held(trouble, observation) => (Some(trouble), Some(observation)),
            Standing::Confirmed(observation) => (None, Some(observation)),
        };
        let placed = |it: Trouble| Trouble::new(&it.reason, format!("member {index}: {}", it.message));
        first_trouble = first_trouble.or(if several { trouble.map(placed) } else { trouble });
        let Some(mut part) = observation.map(|it| it.without_copies()) else { continue };
        if several {
            part.store.damaged_files.iter_mut().for_each(|file| *file = format!("{file} of member {index}"));
        }
        match &mut total {
            Some(total) => total.add(part),
            None => total = Some(Box::new(part)),
        }
    }
    match (first_trouble, total) {
        (Some(trouble), Some(total)) => Standing::Held(trouble, total),
        (Some(trouble), None) => Standing::Unavailable(trouble),
        (None, Some(total)) => Standing::Confirmed(total),
        (None, None) => Standing::Absent,
    }
}

/// Adds to a wait for a drain what the leaving members still have.
pub(super) fn with_remains(why: &Trouble, views: &[MemberView]) -> Trouble {
    let draining = views.iter().filter_map(MemberView::draining).filter(|it| it.state == MemberState::Draining);
    let remains: Vec<String> = draining
        .map(|it| format!("member {} is leaving, with {} remaining: {}", it.index, it.remaining, it.message))
        .collect();
    if why.reason == DRAINING && !remains.is_empty() { Trouble::new(DRAINING, remains.join("; ")) } else { why.clone() }
}

/// The condition `InSync`, which only a broker with replicas has.
pub(super) fn in_sync(views: &[MemberView]) -> Option<Result<&'static str, Trouble>> {
    let members = || views.iter().map(|view| &view.member).filter(|member| member.shape.pods > 1);
    members().next()?;
    let trouble = |member: &Member| {
        let reason = if member.leader().is_some() { "VotersOutOfSync" } else { "NoLeader" };
        Some(Trouble::new(reason, member.lag()?))
    };
    Some(members().filter_map(trouble).min_by_key(|it| it.reason != "NoLeader").map_or(Ok("AllInSync"), Err))
}
