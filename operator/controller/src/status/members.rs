//! What each member reported, and how the reports add up to the state and the status of the broker.

use weir_config::{MemberState, MemberStatus};

use super::{ConfigurationState, Observation, Problem, shorten};
use crate::steps::{DRAINING, Member, Stage};

/// One member after an exchange with it.
#[derive(Debug)]
pub struct MemberView {
    pub member: Member,
    problem: Option<Problem>,
    /// The member's store id and how many messages the store holds, if the member answered.
    store: Option<(String, u64)>,
    reported: Option<MemberStatus>,
}

impl MemberView {
    pub fn new(member: Member, configuration_state: &ConfigurationState) -> Self {
        let observation = configuration_state.observation();
        Self {
            member,
            problem: match configuration_state {
                ConfigurationState::Unavailable(problem) | ConfigurationState::Held(problem, _) => {
                    Some(problem.clone())
                }
                ConfigurationState::Absent | ConfigurationState::Confirmed(_) => None,
            },
            store: observation.map(|it| (it.revision.store_id.clone(), it.stored.messages)),
            reported: observation.and_then(|it| it.member.clone()),
        }
    }

    pub fn answers(&self) -> bool {
        self.store.is_some()
    }

    pub fn is_changing(&self) -> bool {
        self.member.shape.stage != Stage::Serving
    }

    /// Whether the member may hold messages that cannot be counted now.
    pub(super) fn hides_messages(&self) -> bool {
        !self.answers() && self.member.shape.stage != Stage::Joining
    }

    fn draining(&self) -> Option<&MemberStatus> {
        self.reported.as_ref().filter(|reported| reported.state != MemberState::Serving)
    }

    /// `acknowledged` is the id of a store that the Broker's owner knows to be lost.
    pub(super) fn status(
        &self,
        old: Option<&weir_api::MemberStatus>,
        acknowledged: Option<&str>,
    ) -> weir_api::MemberStatus {
        // A joining member does not inherit the status of an earlier member with the same index.
        let old = if self.member.shape.stage == Stage::Joining { None } else { old };
        let store_id = self.store.as_ref().map(|(id, _)| id.clone()).or_else(|| old?.store_id.clone());
        let mut lost_store_id = old.and_then(|old| old.lost_store_id.clone().or(old.store_id.clone()));
        if lost_store_id == store_id || lost_store_id.as_deref() == acknowledged {
            lost_store_id = None;
        }
        let leader = self.member.leader();
        let ordinals = |all: &[u8]| all.iter().copied().map(u32::from).collect();
        let state = match (self.draining(), self.member.shape.stage) {
            (Some(reported), _) => format!("{:?}", reported.state),
            (_, Stage::Joining) => "Joining".into(),
            _ if self.answers() => "Serving".into(),
            _ => "Unavailable".into(),
        };
        let waits = self.draining().map(|reported| reported.message.clone()).filter(|message| !message.is_empty());
        let others = self.reported.iter().flat_map(|reported| &reported.others);
        let cut_off = others.filter_map(|it| Some(format!("member {}: {}", it.index, it.fault.as_ref()?))).next();
        let message =
            self.problem.as_ref().map(|it| it.message.clone()).or(waits).or_else(|| self.member.lag()).or(cut_off);
        weir_api::MemberStatus {
            name: self.member.name.clone(),
            state,
            message: message.as_deref().map(shorten),
            leader: leader.map(|it| it.replica.name.clone()),
            voters: ordinals(leader.map_or(&[], |it| &it.report.voters)),
            in_sync: ordinals(&self.member.in_sync()),
            messages: self.store.as_ref().map(|(_, messages)| *messages),
            remaining: self.draining().map(|reported| reported.remaining),
            store_id,
            lost_store_id,
        }
    }
}

/// Combines the states of a broker's members, given in order. A member that is unavailable keeps edits from being
/// confirmed, but takes no resource out of service.
pub fn combine_members(states: Vec<ConfigurationState>) -> ConfigurationState {
    let several = states.len() > 1;
    let (mut first_problem, mut total): (_, Option<Box<Observation>>) = (None, None);
    for (index, configuration_state) in states.into_iter().enumerate() {
        let (problem, observation) = match configuration_state {
            ConfigurationState::Absent => (None, None),
            ConfigurationState::Unavailable(problem) => (Some(problem), None),
            ConfigurationState::Held(problem, observation) => (Some(problem), Some(observation)),
            ConfigurationState::Confirmed(observation) => (None, Some(observation)),
        };
        let with_member = |it: Problem| Problem::new(&it.reason, format!("member {index}: {}", it.message));
        first_problem = first_problem.or(if several { problem.map(with_member) } else { problem });
        let Some(mut part) = observation.map(|it| it.without_copies()) else { continue };
        if several {
            for file in &mut part.store.damaged_files {
                *file = format!("{file} of member {index}");
            }
        }
        match &mut total {
            Some(total) => total.add(part),
            None => total = Some(Box::new(part)),
        }
    }
    match (first_problem, total) {
        (Some(problem), Some(total)) => ConfigurationState::Held(problem, total),
        (Some(problem), None) => ConfigurationState::Unavailable(problem),
        (None, Some(total)) => ConfigurationState::Confirmed(total),
        (None, None) => ConfigurationState::Absent,
    }
}

/// If `why` is a wait for a drain, replaces its message with what the leaving members still hold.
pub(super) fn with_drain_progress(why: &Problem, views: &[MemberView]) -> Problem {
    let draining = views.iter().filter_map(MemberView::draining).filter(|it| it.state == MemberState::Draining);
    let remains: Vec<String> = draining
        .map(|it| format!("member {} is leaving, with {} remaining: {}", it.index, it.remaining, it.message))
        .collect();
    if why.reason == DRAINING && !remains.is_empty() { Problem::new(DRAINING, remains.join("; ")) } else { why.clone() }
}

/// The condition `InSync`, which only a broker with replicas has.
pub(super) fn in_sync(views: &[MemberView]) -> Option<Result<&'static str, Problem>> {
    let members = || views.iter().map(|view| &view.member).filter(|member| member.shape.pods > 1);
    members().next()?;
    let problem = |member: &Member| {
        let reason = if member.leader().is_some() { "VotersOutOfSync" } else { "NoLeader" };
        Some(Problem::new(reason, member.lag()?))
    };
    Some(members().filter_map(problem).min_by_key(|it| it.reason != "NoLeader").map_or(Ok("AllInSync"), Err))
}
