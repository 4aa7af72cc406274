//! Decides when a replica discards its store to be rebuilt from the leader's. A replica never does so while it may hold
//! the last copy.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use tokio::time::sleep;
use weir_store::{StartupMark, StoreError, Volume};

use crate::context::{Context, SILENCE_MAX};
use crate::format::{Identity, Introduction, ReplicaId};
use crate::network::probe_peers;
use crate::reconfiguration::hand_over;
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
    let others = probe_peers(dial, settings, group, settings.others()).await;
    let mut ours = others.iter().filter(|peer| group.is_none() || peer.group == group);
    volume.is_marked(StartupMark::Recover).is_ok_and(|marked| !marked) && ours.any(|peer| peer.healthy && peer.leads())
}

/// Returns the identity for a replica that has cut a torn tail from its log, and so may have lost entries that it had
/// acknowledged. If the others have a leader without it, the replica draws a new id and has no vote until it has caught
/// up. Otherwise it keeps its id, because after a power cut to all replicas no leader could be elected without it.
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

/// Waits for the store to need rebuilding, and discards it once a healthy majority can do without it.
pub(crate) async fn watch_store(context: &Context, raft: &Raft) -> io::Result<()> {
    loop {
        sleep(CHECK_INTERVAL).await;
        let damaged = context.host.store().damaged.map(|file| format!("{file} is damaged"));
        // The cause is recorded before the others are probed. Two damaged replicas therefore never both take the other
        // for healthy.
        let (cause, group, roster) = {
            let mut state = context.state();
            state.rebuild_cause = state.rebuild_cause.take().or(damaged);
            let Some(cause) = state.rebuild_cause.clone() else { continue };
            (cause, state.identity.group, state.roster())
        };
        let others = probe_peers(&*context.host, &context.settings, group, context.settings.others()).await;
        let is_healthy = |other: &&Introduction| other.healthy && other.group == group && other.leader.is_some();
        let healthy: BTreeSet<ReplicaId> = others.iter().filter(is_healthy).map(|other| other.id).collect();
        // Hand over even if this replica must keep its store for now. Only a healthy leader can deliver every message
        // and rebuild a third replica.
        let in_sync = context.state().in_sync();
        hand_over(context, raft, |id| healthy.contains(&id) && in_sync.contains(&id)).await;
        let is_majority = |voters: &BTreeSet<ReplicaId>| 2 * voters.intersection(&healthy).count() > voters.len();
        // This replica's roster may date from before others were rebuilt, so their own claims to be voters count too.
        let healthy_voters_are_majority =
            2 * others.iter().filter(is_healthy).filter(|other| other.votes).count() > context.settings.peers.len();
        if healthy_voters_are_majority || (!healthy.is_empty() && roster.voters.iter().all(is_majority)) {
            return context
                .start_again(StartupMark::Discarded, &format!("{cause}, so it will be emptied and rebuilt"))
                .await;
        }
        context.note_fault(format!("{cause}; this replica will be rebuilt once the others are a sound majority"));
    }
}
