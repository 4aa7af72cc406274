//! When a replica gives up its store, to be rebuilt from the leader's. It never does while it may hold the last copy.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use tokio::time::sleep;
use weir_store::{Mark, StoreError, Volume};

use crate::context::{Context, SILENCE_MAX};
use crate::format::{Identity, Introduction, ReplicaId};
use crate::keeper::hand_over;
use crate::network::survey;
use crate::types::Raft;
use crate::{Dial, Settings};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Whether a replica that cannot open its store may empty it: its group has a leader, who has all that was committed.
pub async fn may_start_empty(volume: &Volume, settings: &Settings, dial: &dyn Dial) -> bool {
    let group = match volume.identity::<Identity>() {
        Ok(Some(Identity { group: Some(group), .. })) => Some(group),
        Ok(_) => return false,
        Err(_) => None,
    };
    let others = survey(dial, settings, group, settings.others()).await;
    let mut ours = others.iter().filter(|found| group.is_none() || found.group == group);
    volume.is_marked(Mark::Recover).is_ok_and(|marked| !marked) && ours.any(|found| found.sound && found.leads())
}

/// The identity of a replica that has cut its log, and so may have lost entries that it had acknowledged. While the
/// others have a leader without it, it draws a new one, and has no vote until it has caught up. Otherwise it keeps its
/// own: after a power cut to all of them, no leader could be elected without it.
pub async fn rejoin_after_cut(
    volume: &Volume,
    settings: &Settings,
    dial: &dyn Dial,
    identity: Identity,
    seed: u64,
) -> Result<Identity, StoreError> {
    if !may_start_empty(volume, settings, dial).await {
        return Ok(identity);
    }
    // A leader may still have been counting on this replica's last process.
    sleep(SILENCE_MAX).await;
    if !may_start_empty(volume, settings, dial).await {
        return Ok(identity);
    }
    tracing::warn!("this replica has cut its log, so it has no vote until it has caught up");
    let learner = Identity { id: Identity::new(settings.ordinal, &mut fastrand::Rng::with_seed(seed)).id, ..identity };
    volume.save_identity(&learner)?;
    Ok(learner)
}

pub(crate) async fn watch_store(context: &Context, raft: &Raft) -> io::Result<()> {
    loop {
        sleep(CHECK_INTERVAL).await;
        let damaged = context.host.store().damaged.map(|file| format!("{file} is damaged"));
        // The others can hear of it before they are asked, so two that are damaged never count on each other.
        let (cause, group, roster) = {
            let mut state = context.state();
            state.unsound = state.unsound.take().or(damaged);
            let Some(cause) = state.unsound.clone() else { continue };
            (cause, state.identity.group, state.roster())
        };
        let others = survey(&*context.host, &context.settings, group, context.settings.others()).await;
        let is_fit = |other: &&Introduction| other.sound && other.group == group && other.leader.is_some();
        let fit: BTreeSet<ReplicaId> = others.iter().filter(is_fit).map(|other| other.id).collect();
        // Even if it must keep its store for now, only a sound leader can deliver everything and rebuild a third.
        let in_sync = context.state().in_sync();
        hand_over(context, raft, |id| fit.contains(&id) && in_sync.contains(&id)).await;
        let is_majority = |voters: &BTreeSet<ReplicaId>| 2 * voters.intersection(&fit).count() > voters.len();
        // Its own roster may be from before others were rebuilt, so their word counts too.
        let say_so =
            2 * others.iter().filter(is_fit).filter(|other| other.votes).count() > context.settings.peers.len();
        if say_so || (!fit.is_empty() && roster.voters.iter().all(is_majority)) {
            return context.start_again(Mark::Discarded, &format!("{cause}, so it will be emptied and rebuilt")).await;
        }
        context.note_fault(format!("{cause}; this replica will be rebuilt once the others are a sound majority"));
    }
}
