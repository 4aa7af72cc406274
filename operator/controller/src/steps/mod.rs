//! Decides the next steps that bring a broker's members and replicas to its spec. No I/O, and no memory but each
//! member's [`Shape`], so another operator can go on from any point.
//!
//! | To | The shape goes (pods, voters, volumes) |
//! |---|---|
//! | grow 1 to 3 | (1, 1, 1), (3, 3, 3) and a restart |
//! | shrink 3 to 1 | (3, 1, 3) and a restart, (1, 1, 3) once one votes, (1, 1, 1) once the claims are gone, and a restart |
//! | leave | `Leaving`, (0, 0, 3) once it has drained, and the StatefulSet goes after its claims |

mod member;
mod restart;
#[cfg(test)]
mod tests;
pub mod upgrade;

use weir_api::{REPLICA_COUNTS, REPLICAS_MAX};
use weir_config::replica::ReplicaStatus;

pub use self::member::{Claim, Member, Pod, Replica, Shape, Stage};
use self::restart::Restart;
use crate::status::Trouble;

pub const DRAINING: &str = "Draining";

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub replicas: u8,
    pub members: u32,
}

/// What a member has said since the shapes last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Heard {
    #[default]
    Nothing,
    Configured,
    /// And every other member knows that it is leaving.
    Drained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Reshape(Shape),
    /// Deletes the pod with this ordinal.
    Restart(u8),
    DeleteClaim(u8),
    /// Deletes the StatefulSet.
    Remove,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// At most one for each member, and at most one in all that stops a pod which is in sync.
    pub actions: Vec<(u32, Action)>,
    /// What is under way or awaited, unless all is as the spec says.
    pub work: Option<Trouble>,
    /// The first member's reason for not being whole.
    pub lag: Option<String>,
}

/// The shape in which to start a member that has no StatefulSet, if it should exist. Where claims are left from an
/// earlier one it starts as wide as those, and then shrinks or drains by the usual steps, so that no message is stranded.
pub fn first_shape(index: u32, claims: &[Option<Claim>], wanted: Wanted) -> Option<Shape> {
    let found = claims.iter().rposition(|claim| claim.is_some_and(|claim| !claim.deleting));
    let covering = |last: usize| REPLICA_COUNTS.into_iter().find(|count| usize::from(*count) > last);
    match found.map(|last| covering(last).unwrap_or(REPLICAS_MAX)) {
        Some(pods) => Some(Shape::of(pods, if index < wanted.members { Stage::Serving } else { Stage::Leaving })),
        None if index == 0 => Some(Shape::of(wanted.replicas, Stage::Serving)),
        None => (index < wanted.members).then(|| Shape::of(wanted.replicas, Stage::Joining)),
    }
}

pub fn plan(members: &[Member], heard: &[Heard], wanted: Wanted) -> Plan {
    let mut plan = Plan::default();
    // Members are restarted in order, so a release that does not start stops at the first.
    let mut has_turn = true;
    let mut stages = None;
    for (place, member) in members.iter().enumerate() {
        let (heard, is_last) = (heard.get(place).copied().unwrap_or_default(), place + 1 == members.len());
        let is_out_of_the_way =
            |it: &Member| it.index == member.index || it.shape.stage == Stage::Joining || it.is_steady();
        let step = change_stage(member, heard, is_last, wanted).or_else(|| resize(member, wanted));
        let step = step.or_else(|| restart(member, has_turn && members.iter().all(is_out_of_the_way)));
        has_turn &= step.is_none();
        plan.lag = plan.lag.or_else(|| member.lag());
        if let Some(Step(action, why)) = step {
            plan.actions.extend(action.map(|action| (member.index, action)));
            plan.work.get_or_insert(why);
        }
        match member.shape.stage {
            Stage::Joining => stages = Some(Trouble::new("Resizing", format!("member {} is joining", member.index))),
            Stage::Leaving => stages = Some(Trouble::new(DRAINING, format!("member {} is leaving", member.index))),
            Stage::Serving => {}
        }
    }
    plan.work = plan.work.or(stages);
    plan
}

/// Something to do, or with no action to wait for.
struct Step(Option<Action>, Trouble);

fn resizing(action: Option<Action>, message: String) -> Option<Step> {
    Some(Step(action, Trouble::new("Resizing", message)))
}

fn change_stage(member: &Member, heard: Heard, is_last: bool, wanted: Wanted) -> Option<Step> {
    let Member { index, shape, .. } = *member;
    let enter = |stage| Some(Action::Reshape(Shape { stage, ..shape }));
    let retire = Some(Action::Reshape(Shape { pods: 0, voters: 0, stage: Stage::Leaving, ..shape }));
    let removing = || format!("member {index} is being removed");
    match (shape.stage, index < wanted.members) {
        _ if shape.pods == 0 => resizing(clear(member, Action::Remove), removing()),
        (Stage::Joining, true) if heard != Heard::Nothing => {
            resizing(enter(Stage::Serving), format!("member {index} is joining"))
        }
        (Stage::Leaving, true) => resizing(enter(Stage::Serving), format!("member {index} stays after all")),
        // It could never say that it has drained. Until it is known to be empty it stays a joiner, which holds up nobody.
        (Stage::Joining, false) if member.leader().is_none() => {
            resizing(retire.filter(|_| is_last && never_began(member)), removing())
        }
        (Stage::Joining | Stage::Serving, false) => {
            Some(Step(enter(Stage::Leaving), Trouble::new(DRAINING, format!("member {index} is leaving"))))
        }
        // Members know each other by their place in a list, so only the last can go.
        (Stage::Leaving, false) if heard == Heard::Drained && is_last => resizing(retire, removing()),
        _ => None,
    }
}

/// Deletes the claims of removed replicas, each once its pod is gone, and goes on to `then` once they all are.
fn clear(member: &Member, then: Action) -> Option<Action> {
    let removed = &member.replicas[member.shape.pods.into()..];
    let unused = removed.iter().find(|it| it.pod.is_none() && it.claim.is_some_and(|claim| !claim.deleting));
    let gone = removed.iter().all(|it| it.pod.is_none() && it.claim.is_none());
    unused.map(|it| Action::DeleteClaim(it.ordinal)).or(gone.then_some(then))
}

fn resize(member: &Member, wanted: Wanted) -> Option<Step> {
    let Member { shape, name, .. } = member;
    let replicas = if shape.stage == Stage::Leaving { shape.voters } else { wanted.replicas };
    let next = if member.loses_volume() && shape.voters < shape.volumes && replicas == shape.voters {
        // No other copy is given up until that one has been rebuilt.
        return None;
    } else if shape.volumes > shape.pods {
        let action = clear(member, Action::Reshape(Shape { volumes: shape.pods, ..*shape }));
        return resizing(action, format!("the pods and volumes that {name} no longer needs are being deleted"));
    } else if replicas > shape.pods {
        Shape::of(replicas, shape.stage)
    } else if replicas != shape.voters {
        Shape { voters: replicas, ..*shape }
    } else if shape.voters < shape.pods && (has_shrunk(member) || never_began(member)) {
        Shape { pods: shape.voters, ..*shape }
    } else {
        return None;
    };
    resizing(Some(Action::Reshape(next)), format!("{name} is changing to replicas: {replicas}"))
}

/// Whether the surplus replicas have lost their votes, and no pod that can lead would give them back.
fn has_shrunk(member: &Member) -> bool {
    let voters = member.shape.voters;
    let agrees = |it: &Replica| {
        it.pod.as_ref().is_some_and(|pod| pod.voters == Some(voters))
            && it.report.as_ref().is_some_and(|report| report.voters.iter().copied().eq(0..voters))
    };
    member.leader().is_some_and(|leader| leader.replica.ordinal < voters)
        && member.lag().is_none()
        && member.voters().iter().all(agrees)
}

/// Whether the group still waits to be founded, so that no replica holds anything.
fn never_began(member: &Member) -> bool {
    // One that is still reading its log gives its term and nothing else.
    let is_empty = |report: &ReplicaStatus| report.voters.is_empty() && report.applied == 0 && report.term == 0;
    let waits = |it: &Replica| it.report.as_ref().is_some_and(is_empty);
    member.replicas.iter().all(|it| waits(it) || it.is_blank())
}

fn restart(member: &Member, has_turn: bool) -> Option<Step> {
    let Member { shape, name, .. } = member;
    let updating = |action, message: String| Some(Step(action, Trouble::new("Updating", message)));
    let replace =
        |it: &Replica| updating(Some(Action::Restart(it.ordinal)), format!("pod {} is being replaced", it.name));
    let Some(revision) = &member.revision else { return updating(None, format!("StatefulSet {name} has changed")) };
    match restart::next(member, revision) {
        Some(Restart::Free(replica)) => replace(replica),
        // Or two members could each wait for the other's replica that is behind.
        Some(Restart::Safe(replica)) if has_turn || replica.lag(member.leader()).is_some() => replace(replica),
        Some(Restart::Safe(replica)) => updating(None, format!("pod {} waits for the other members", replica.name)),
        Some(Restart::Blocked(replica, why)) => {
            updating(None, format!("pod {} is replaced next, but {why}", replica.name))
        }
        None if shape.voters < shape.volumes => {
            let otherwise =
                if member.loses_volume() { "a claim that stays is being deleted" } else { "the others still vote" };
            let why = member.lag().unwrap_or(otherwise.into());
            resizing(None, format!("{name} is changing to replicas: {}, but {why}", shape.voters))
        }
        None => None,
    }
}
