//! Keeps two groups from serving as one broker, after a replica has been recovered or has run alone.

use std::io;
use std::time::Duration;

use tokio::time::sleep;
use weir_store::{StartupMark, StoreError};

use crate::context::Context;
use crate::identity::ordinal;
use crate::network::probe_peers;

const PAUSE: Duration = Duration::from_millis(100);

/// Probes the other replicas at the start, and whenever a replica of another group has been seen. If this replica's
/// group has been replaced, the replica stands down. Otherwise the conflict is reported as a fault.
pub(crate) async fn watch_for_other_groups(context: &Context) -> io::Result<()> {
    // An old majority that returns must learn of a recovery before it has elected a leader.
    context.met_other_group.notify_one();
    loop {
        context.met_other_group.notified().await;
        let (group, voters) = {
            let state = context.state();
            (state.identity.group, state.roster().all_voters())
        };
        let others = probe_peers(&*context.host, &context.settings, group, context.settings.others()).await;
        for outsider in others.iter().filter(|peer| peer.group.is_some() && peer.group != group) {
            let number = ordinal(outsider.id);
            if outsider.supersedes == group {
                return context
                    .start_again(StartupMark::Superseded, &format!("replica {number} has been recovered"))
                    .await;
            }
            // This replica was removed when its group shrank to one voter, so its store is out of date.
            if outsider.leads() && !voters.contains(&context.id) && voters.iter().map(|id| ordinal(*id)).eq([number]) {
                let cause =
                    "the group has been founded anew since this replica left it, so it will be emptied and rebuilt";
                return context.start_again(StartupMark::Discarded, cause).await;
            }
            context.note_fault(format!(
                "replica {number} is in a different group; empty the volumes of the replicas that are out of date"
            ));
        }
        sleep(PAUSE).await;
    }
}

/// Stands down when the operator says so. The operator may reach both groups when they cannot reach each other.
pub(crate) async fn stand_down_when_told(context: &Context) -> io::Result<()> {
    context.superseded.notified().await;
    context.start_again(StartupMark::Superseded, "the operator has seen that another replica has been recovered").await
}

/// Never returns on a superseded replica. Such a replica takes no part in Raft, and keeps its store in case somebody
/// wants it.
pub(crate) async fn stay_out_if_superseded(context: &Context) -> io::Result<()> {
    if context.on_disk(|volume| volume.is_marked(StartupMark::Superseded)).await?.map_err(io::Error::other)? {
        loop {
            context.note_fault("another replica of its group has been recovered; empty this one's volume".into());
            sleep(10 * PAUSE).await;
        }
    }
    Ok(())
}

/// Removes the mark for recovery when the group regains a leader. The mark would otherwise split the group at a later
/// start.
pub(crate) async fn drop_needless_recovery(context: &Context) -> io::Result<()> {
    let mut route = context.route.subscribe();
    loop {
        route.wait_for(|route| route.leader.is_none()).await.map_err(io::Error::other)?;
        route.wait_for(|route| route.leader.is_some()).await.map_err(io::Error::other)?;
        let unmarking = context.on_disk(|volume| {
            let marked = volume.is_marked(StartupMark::Recover)?;
            volume.unmark(StartupMark::Recover)?;
            Ok::<_, StoreError>(marked)
        });
        if unmarking.await?.map_err(io::Error::other)? {
            tracing::warn!("this replica was marked for recovery, but its group has a leader again; the mark is gone");
        }
    }
}
