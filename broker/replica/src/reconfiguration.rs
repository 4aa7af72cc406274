//! The leader's changes to its group: who votes, and who leads next.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode};
use tokio::time::{Instant, sleep, timeout};

use crate::context::Context;
use crate::format::ReplicaId;
use crate::identity::ordinal;
use crate::network::probe_peers;
use crate::roster::{GroupState, RosterChange};
use crate::types::Raft;

pub(crate) const TICK: Duration = Duration::from_millis(100);
const CHANGE_TIME_MAX: Duration = Duration::from_secs(5);
const HAND_OVER_TIME_MAX: Duration = Duration::from_secs(3);

pub(crate) async fn reconcile_roster(context: &Context, raft: &Raft) {
    loop {
        sleep(2 * TICK).await;
        while let Some(step) = next_change(context, raft).await {
            tracing::debug!(?step, "changing the roster");
            let change = match step {
                RosterChange::AddLearner(id) => ChangeMembers::AddNodes([(id, EmptyNode {})].into()),
                RosterChange::RemoveLearner(id) => ChangeMembers::RemoveNodes([id].into()),
                RosterChange::SetVoters(voters) => ChangeMembers::ReplaceAllVoters(voters),
                RosterChange::HandOver(successor) => {
                    hand_over(context, raft, |id| id == successor).await;
                    break;
                }
            };
            if !matches!(timeout(CHANGE_TIME_MAX, raft.change_membership(change, true)).await, Ok(Ok(_))) {
                break;
            }
            sleep(TICK / 10).await;
        }
    }
}

async fn next_change(context: &Context, raft: &Raft) -> Option<RosterChange> {
    let (settings, wanted) = (&context.settings, |id: &ReplicaId| ordinal(*id) < context.settings.replicas);
    let (group, mut present): (_, BTreeSet<ReplicaId>) = {
        let state = context.state();
        if state.serving_term.is_none() || state.stopping {
            return None;
        }
        let members = state.matched().into_iter().map(|(id, _)| id);
        (state.identity.group, members.filter(|id| state.hears(*id)).filter(wanted).collect())
    };
    let silent = settings.others().filter(|other| *other < settings.replicas);
    let silent: Vec<u8> = silent.filter(|other| present.iter().all(|id| ordinal(*id) != *other)).collect();
    for peer in probe_peers(&*context.host, settings, group, silent.into_iter()).await {
        if peer.group.is_none_or(|theirs| Some(theirs) == group) {
            present.insert(peer.id);
        } else {
            context.met_other_group.notify_one();
        }
    }
    let roster_index = raft.metrics().borrow_watched().membership_config.log_id().map_or(0, |id| id.index);
    let mut state = context.state();
    let matched = state.matched();
    state.heard.retain(|heard, _| matched.iter().any(|(id, _)| id == heard));
    let uninformed = matched.into_iter().filter(|(id, index)| state.hears(*id) && *index < roster_index);
    let situation = GroupState {
        own: context.id,
        replicas: settings.replicas,
        roster: state.roster(),
        present,
        in_sync: state.in_sync(),
        uninformed: uninformed.map(|(id, _)| id).collect(),
    };
    situation.next_change()
}

/// Transfers leadership to the voter that is furthest ahead, and waits a moment for that voter to take over.
pub(crate) async fn hand_over(context: &Context, raft: &Raft, may_lead: impl Fn(ReplicaId) -> bool) {
    let successor = {
        let state = context.state();
        let voters = state.roster().all_voters();
        let suits = |id: ReplicaId| voters.contains(&id) && state.hears(id) && may_lead(id);
        let (in_sync, candidates) = (state.in_sync(), state.matched().into_iter().filter(|(id, _)| suits(*id)));
        candidates.max_by_key(|(id, index)| (in_sync.contains(id), ordinal(*id) < context.settings.replicas, *index))
    };
    if let Some((successor, _)) = successor {
        tracing::info!(replica = ordinal(successor), "handing the lead over");
        let term = raft.metrics().borrow_watched().current_term;
        context.state().handed_over = Some(term);
        context.host.renew_lease(Instant::now());
        _ = raft.trigger().transfer_leader(successor).await;
        let waiting = raft.wait(Some(HAND_OVER_TIME_MAX));
        _ = waiting.metrics(|metrics| metrics.current_leader.is_some_and(|id| id != context.id), "an heir").await;
    }
}
