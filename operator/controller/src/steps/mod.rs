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
use crate::status::Problem;

pub const DRAINING: &str = "Draining";

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub replicas: u8,
    pub members: u32,
}

/// What a member has confirmed since the shapes last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Confirmation {
    #[default]
    Nothing,
    Configured,
    /// The member has drained, and every other member knows that it is leaving.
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
pub struct StepPlan {
    /// The actions, by member index. There is at most one for each member, and at most one in all that stops a pod
    /// which is in sync.
    pub actions: Vec<(u32, Action)>,
    /// What is under way or awaited, unless all is as the spec says.
    pub work: Option<Problem>,
    /// Why the first member with a replica out of sync has one.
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
        None if index < wanted.members => Some(Shape::of(wanted.replicas, Stage::Joining)),
        None => None,
    }
}

pub fn plan(members: &[Member], confirmations: &[Confirmation], wanted: Wanted) -> StepPlan {
    let mut plan = StepPlan::default();
    // Members are restarted in order, so a release that does not start stops at the first.
    let mut has_turn = true;
    let mut stages = None;
    for (position, member) in members.iter().enumerate() {
        let confirmation = confirmations.get(position).copied().unwrap_or_default();
        let is_last = position + 1 == members.len();
        let is_out_of_the_way =
            |it: &Member| it.index == member.index || it.shape.stage == Stage::Joining || it.is_steady();
        let step = change_stage(member, confirmation, is_last, wanted).or_else(|| resize(member, wanted));
        let step = step.or_else(|| restart(member, has_turn && members.iter().all(is_out_of_the_way)));
        has_turn &= step.is_none();
        plan.lag = plan.lag.or_else(|| member.lag());
        if let Some(MemberStep(action, why)) = step {
            if let Some(action) = action {
                plan.actions.push((member.index, action));
            }
            if plan.work.is_none() {
                plan.work = Some(why);
            }
        }
        match member.shape.stage {
            Stage::Joining => stages = Some(Problem::new("Resizing", format!("member {} is joining", member.index))),
            Stage::Leaving => stages = Some(Problem::new(DRAINING, format!("member {} is leaving", member.index))),
            Stage::Serving => {}
        }
    }
    plan.work = plan.work.or(stages);
    plan
}

/// A member's next step and the reason for it. With no action, the member is waiting for something.
struct MemberStep(Option<Action>, Problem);

fn resizing(action: Option<Action>, message: String) -> Option<MemberStep> {
    Some(MemberStep(action, Problem::new("Resizing", message)))
}

fn change_stage(member: &Member, confirmation: Confirmation, is_last: bool, wanted: Wanted) -> Option<MemberStep> {
    let Member { index, shape, .. } = *member;
    let enter = |stage| Some(Action::Reshape(Shape { stage, ..shape }));
    let retire = Some(Action::Reshape(Shape { pods: 0, voters: 0, stage: Stage::Leaving, ..shape }));
    let removing = || format!("member {index} is being removed");
    match (shape.stage, index < wanted.members) {
        _ if shape.pods == 0 => resizing(delete_claims(member, Action::Remove), removing()),
        (Stage::Joining, true) if confirmation != Confirmation::Nothing => {
            resizing(enter(Stage::Serving), format!("member {index} is joining"))
        }
        (Stage::Leaving, true) => resizing(enter(Stage::Serving), format!("member {index} stays after all")),
        // A joining member with no leader could never report that it has drained. Until it is known to be empty it
        // stays `Joining`, which holds up no other member.
        (Stage::Joining, false) if member.leader().is_none() => {
            resizing(if is_last && is_unfounded(member) { retire } else { None }, removing())
        }
        (Stage::Joining | Stage::Serving, false) => {
            Some(MemberStep(enter(Stage::Leaving), Problem::new(DRAINING, format!("member {index} is leaving"))))
        }
        // Members know each other by their place in a list, so only the last can go.
        (Stage::Leaving, false) if confirmation == Confirmation::Drained && is_last => resizing(retire, removing()),
        _ => None,
    }
}

/// Deletes the claims of removed replicas, each once its pod is gone, and goes on to `then` once they all are.
fn delete_claims(member: &Member, then: Action) -> Option<Action> {
    let removed = &member.replicas[member.shape.pods.into()..];
    if let Some(unused) = removed.iter().find(|it| it.pod.is_none() && it.claim.is_some_and(|claim| !claim.deleting)) {
        return Some(Action::DeleteClaim(unused.ordinal));
    }
    let all_gone = removed.iter().all(|it| it.pod.is_none() && it.claim.is_none());
    if all_gone { Some(then) } else { None }
}

fn resize(member: &Member, wanted: Wanted) -> Option<MemberStep> {
    let Member { shape, name, .. } = member;
    let replicas = if shape.stage == Stage::Leaving { shape.voters } else { wanted.replicas };
    let next = if member.loses_volume() && shape.voters < shape.volumes && replicas == shape.voters {
        // No other volume is given up until the replica that is losing its own has been rebuilt.
        return None;
    } else if shape.volumes > shape.pods {
        let action = delete_claims(member, Action::Reshape(Shape { volumes: shape.pods, ..*shape }));
        return resizing(action, format!("the pods and volumes that {name} no longer needs are being deleted"));
    } else if replicas > shape.pods {
        Shape::of(replicas, shape.stage)
    } else if replicas != shape.voters {
        Shape { voters: replicas, ..*shape }
    } else if shape.voters < shape.pods && (has_shrunk(member) || is_unfounded(member)) {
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
fn is_unfounded(member: &Member) -> bool {
    // A replica that is still reading its log reports its term and nothing else.
    let is_empty = |report: &ReplicaStatus| report.voters.is_empty() && report.applied == 0 && report.term == 0;
    let waits = |it: &Replica| it.report.as_ref().is_some_and(is_empty);
    member.replicas.iter().all(|it| waits(it) || it.is_blank())
}

fn restart(member: &Member, has_turn: bool) -> Option<MemberStep> {
    let Member { shape, name, .. } = member;
    let updating = |action, message: String| Some(MemberStep(action, Problem::new("Updating", message)));
    let replace =
        |it: &Replica| updating(Some(Action::Restart(it.ordinal)), format!("pod {} is being replaced", it.name));
    let Some(revision) = &member.revision else { return updating(None, format!("StatefulSet {name} has changed")) };
    match restart::next(member, revision) {
        Some(Restart::Free(replica)) => replace(replica),
        // A replica that is behind does not wait for its turn. Otherwise two members could each wait for the other's
        // lagging replica.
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
