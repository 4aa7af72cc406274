//! Which of a member's pods to replace next: one that is outdated, or whose claim has been deleted.

use super::member::{Leader, Member, Replica};

pub enum Restart<'a> {
    /// The replica is of no use as it is, so nothing is lost by stopping it.
    Free(&'a Replica),
    /// The replica can be stopped, because every other voter is in sync.
    Safe(&'a Replica),
    Blocked(&'a Replica, String),
}

/// Followers are replaced first, from the highest ordinal down. The leader is replaced last, and hands over as it
/// stops.
pub fn next<'a>(member: &'a Member, revision: &str) -> Option<Restart<'a>> {
    let leader = member.leader();
    let is_due = |it: &&Replica| {
        let is_removed = it.ordinal >= member.shape.voters && leader.is_some_and(|leader| !votes(it, leader));
        // Kubernetes creates a claim only along with a pod. It may take minutes to notice that an unscheduled pod's
        // claim is gone, so such a pod is replaced too.
        let rebuilds = member.shape.pods > 1 && (it.loses_volume() || (it.claim.is_none() && !it.is_running()));
        !is_removed && it.pod.as_ref().is_some_and(|pod| !pod.stopping && (pod.revision != revision || rebuilds))
    };
    let due: Vec<&Replica> = member.replicas.iter().rev().filter(is_due).collect();
    if let Some(free) = due.iter().find(|it| is_useless(it, leader)) {
        return Some(Restart::Free(free));
    }
    let Some(leader) = leader else { return Some(Restart::Blocked(due.first()?, "there is no leader".into())) };
    let (last, followers): (Vec<_>, Vec<_>) = due.into_iter().partition(|it| it.ordinal == leader.replica.ordinal);
    let candidates =
        if followers.is_empty() { last } else { followers }.into_iter().map(|it| match obstacle(member, leader, it) {
            Some(why) => Restart::Blocked(it, why),
            None => Restart::Safe(it),
        });
    candidates.min_by_key(|it| matches!(it, Restart::Blocked(..)))
}

fn votes(replica: &Replica, leader: Leader) -> bool {
    leader.report.voters.contains(&replica.ordinal)
}

fn is_useless(replica: &Replica, leader: Option<Leader>) -> bool {
    match leader {
        Some(leader) if !replica.is_running() || !votes(replica, leader) => true,
        // Its volume may be the best that is left, or the one that makes a majority.
        _ if replica.loses_volume() => false,
        Some(leader) => !replica.is_ready() && !leader.report.in_sync.contains(&replica.ordinal),
        // A pod stays ready during an election, so a pod that is not ready is not just waiting for one to end.
        None => !replica.is_ready(),
    }
}

fn obstacle(member: &Member, leader: Leader, replica: &Replica) -> Option<String> {
    let is_needed = |it: &Replica| member.needs(leader, it);
    let others = || member.replicas.iter().filter(|it| it.ordinal != replica.ordinal);
    if replica.loses_volume() && others().filter(|it| is_needed(it)).count() < 2 {
        return Some("its claim is being deleted, and too few others have its messages".into());
    }
    let in_sync = others().filter(|it| it.lag(Some(leader)).is_none()).count();
    let has_spare = in_sync > leader.report.voters.len() / 2;
    let is_awaited = |it: &&Replica| match it.ordinal < member.shape.voters {
        // New pods must be running before an old one is stopped, so that a template which cannot start is noticed
        // first.
        true => is_needed(it) || !it.is_running(),
        // A surplus replica may be being removed because it has failed. A majority without it is then enough.
        false => is_needed(it) && !(has_spare && it.cannot_start()),
    };
    others().filter(is_awaited).find_map(|it| it.lag(Some(leader)))
}
