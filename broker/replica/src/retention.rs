//! Trims the log, keeping some of it behind the checkpoint for replicas that are behind.

use std::collections::VecDeque;
use std::io;

use openraft::async_runtime::WatchReceiver;
use tokio::time::sleep;
use weir_store::Sizes;

use crate::context::Context;
use crate::log::SharedTail;
use crate::reconfiguration::TICK;
use crate::types::Raft;

/// A replica is in sync if it has the entries that were applied this many ticks ago.
const IN_SYNC_TICKS: usize = 10;
/// Every replica keeps this many log files, so that the next leader can serve a follower that was slightly behind.
const FILES_MIN: usize = 6;
/// The most log that a leader keeps for an absent replica. A replica that is further behind gets a checkpoint.
const BYTES_MAX: u64 = 4 << 30;
const VOLUME_SHARE: u64 = 8;

pub(crate) async fn trim_log(context: &Context, raft: &Raft, tail: SharedTail) -> io::Result<()> {
    let mut history = VecDeque::new();
    loop {
        sleep(TICK).await;
        let [applied, snapshot, purged] = {
            let metrics = raft.metrics();
            let metrics = metrics.borrow_watched();
            metrics.running_state.clone().map_err(io::Error::other)?;
            [metrics.last_applied, metrics.snapshot, metrics.purged].map(|id| id.map_or(0, |id| id.index))
        };
        let store = context.host.store();
        history.drain(..history.len().saturating_sub(IN_SYNC_TICKS - 1));
        history.push_back(applied);
        let through = {
            let mut state = context.state();
            state.in_sync_index = history[0];
            state.log_is_damaged &= purged < snapshot || snapshot < store.checkpoint.index;
            let (matched, in_sync) = (state.matched(), state.in_sync());
            let waited_for = matched.iter().filter(|(id, _)| !store.short_of_space || in_sync.contains(id));
            let slowest = waited_for.map(|(_, index)| *index).min().unwrap_or(u64::MAX);
            // A copied checkpoint is useless without the log that follows it, so that log is kept however long it
            // grows.
            let unfinished = |&(id, index): &(_, u64)| {
                let copy = state.checkpoint_copies.get(&id)?;
                if !state.hears(id) || in_sync.contains(&id) {
                    return None;
                }
                Some((id, index.max(*copy)))
            };
            state.checkpoint_copies = matched.iter().filter_map(unfinished).collect();
            let copied = state.checkpoint_copies.values().copied().min().unwrap_or(u64::MAX);
            let through = if state.log_is_damaged {
                snapshot
            } else if store.short_of_space {
                snapshot.min(slowest).min(copied)
            } else {
                purge_through(&tail.lock().files, context.volume.total_bytes(), snapshot, slowest).min(copied)
            };
            state.purge_target = state.purge_target.max(through);
            through
        };
        if store.checkpoint.index > snapshot {
            raft.trigger().snapshot().await.map_err(io::Error::other)?;
        }
        if through > purged {
            raft.trigger().purge_log(through).await.map_err(io::Error::other)?;
        }
    }
}

/// Returns the last index to purge. `files` has each log file's first index, and `slowest` is the last entry that every
/// replica has.
fn purge_through(files: &[u64], volume_bytes: u64, checkpoint: u64, slowest: u64) -> u64 {
    let files_max = (volume_bytes / VOLUME_SHARE).min(BYTES_MAX) / Sizes::for_volume(volume_bytes).log_file_bytes;
    let before_last = |count: usize| files.len().checked_sub(count).map_or(0, |at| files[at] - 1);
    let wanted = before_last(FILES_MIN).min(slowest).max(before_last(FILES_MIN.max(files_max as usize)));
    wanted.min(checkpoint)
}

#[cfg(test)]
mod tests {
    use super::purge_through;

    #[test]
    fn log_is_kept_for_the_slowest_replica_up_to_an_eighth_of_the_volume() {
        let files: Vec<u64> = (0..100).map(|file| file * 10 + 1).collect();
        let through = |checkpoint, slowest| purge_through(&files, 1 << 30, checkpoint, slowest);
        assert_eq!(through(995, 999), 940);
        assert_eq!(through(995, 900), 900);
        assert_eq!(through(995, 0), 840);
        assert_eq!(through(500, 999), 500);
        assert_eq!(purge_through(&files[..3], 1 << 30, 25, 25), 0);
    }
}
