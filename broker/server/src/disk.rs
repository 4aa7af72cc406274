//! The threads that block on the disk: one appends to the log, one reads pages, and one takes checkpoints.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use weir_engine::Read;
use weir_store::{Checkpointer, Entry, Log, Snapshot, Store, StoreError, Volume};

use crate::EXIT_STORE_FAILED;
use crate::broker::spawn;
use crate::handle::Mailbox;

/// Acknowledgements and non-durable messages ask for no sync, and get one this soon all the same.
const LAZY_SYNC: Duration = Duration::from_millis(200);
const ROOM_INTERVAL: Duration = Duration::from_millis(250);
const FULL_RETRY: Duration = Duration::from_millis(100);

enum LogWork {
    Append(Entry, bool),
    /// `covered` has risen.
    Retire,
    Seal,
}

enum Upkeep {
    Checkpoint(Snapshot),
    Collect,
}

/// The engine bounds what it has in flight on each of these channels.
pub(crate) struct Disk {
    log: Sender<LogWork>,
    reads: Sender<Read>,
    upkeep: Sender<Upkeep>,
    /// The last index that a checkpoint covers. A log that waits for space reads it here, ahead of its channel.
    covered: Arc<AtomicU64>,
    threads: [JoinHandle<()>; 3],
}

impl Disk {
    pub(crate) fn start(store: Store, volume: Volume, core: &Mailbox) -> io::Result<Self> {
        let Store { log: writer, checkpointer, segments, .. } = store;
        let ((log, log_work), (reads, to_read), (upkeep, upkeep_work)) =
            (mpsc::channel(), mpsc::channel::<Read>(), mpsc::channel());
        let [for_log, for_reads, for_upkeep] = [core.clone(), core.clone(), core.clone()];
        let covered = Arc::new(AtomicU64::new(0));
        let covered_for_log = covered.clone();
        let threads = [
            spawn("log", move || or_exit(write_log(writer, &log_work, &covered_for_log, &for_log)))?,
            spawn("reads", move || {
                for result in to_read.iter().map(|read| read.run(&segments)) {
                    for_reads.tell(|core| core.hub.engine.handle_read(result));
                }
            })?,
            spawn("checkpoints", move || or_exit(keep_up(checkpointer, &volume, &upkeep_work, &for_upkeep)))?,
        ];
        Ok(Self { log, reads, upkeep, covered, threads })
    }

    pub(crate) fn append(&self, entry: Entry, sync: bool) {
        _ = self.log.send(LogWork::Append(entry, sync));
    }

    pub(crate) fn read(&self, read: Read) {
        _ = self.reads.send(read);
    }

    pub(crate) fn checkpoint(&self, snapshot: Snapshot) {
        _ = self.upkeep.send(Upkeep::Checkpoint(snapshot));
    }

    /// The engine has the checkpoint that covers `index`, so what that made needless can go.
    pub(crate) fn collect(&self, index: u64) {
        _ = self.upkeep.send(Upkeep::Collect);
        self.covered.store(index, Ordering::Relaxed);
        _ = self.log.send(LogWork::Retire);
    }

    /// Waits for the threads. `seal` says that a checkpoint covers the whole log.
    pub(crate) fn stop(self, seal: bool) {
        let Self { log, reads, upkeep, threads, .. } = self;
        if seal {
            _ = log.send(LogWork::Seal);
        }
        drop((log, reads, upkeep));
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

fn or_exit(result: Result<(), StoreError>) {
    if let Err(error) = result {
        tracing::error!(%error, "the store has failed, so the broker stops");
        std::process::exit(EXIT_STORE_FAILED);
    }
}

/// Commits all that waits as one group. The next group gathers meanwhile.
fn write_log(mut log: Log, work: &Receiver<LogWork>, covered: &AtomicU64, core: &Mailbox) -> Result<(), StoreError> {
    let mut sync_by: Option<Instant> = None;
    loop {
        let first = match sync_by {
            Some(deadline) => work.recv_timeout(deadline.saturating_duration_since(Instant::now())),
            None => work.recv().map_err(RecvTimeoutError::from),
        };
        if matches!(first, Err(RecvTimeoutError::Disconnected)) {
            return log.sync();
        }
        let mut written = Vec::new();
        for next in first.into_iter().chain(work.try_iter()) {
            match next {
                LogWork::Append(entry, needs_sync) => written.push((entry, needs_sync)),
                LogWork::Retire => {}
                LogWork::Seal => return log.seal(),
            }
        }
        commit(&mut log, &mut written, covered)?;
        if sync_by.is_some_and(|deadline| deadline <= Instant::now()) {
            log.sync()?;
        }
        sync_by =
            (log.synced_index() < log.last_index()).then(|| sync_by.unwrap_or_else(|| Instant::now() + LAZY_SYNC));
        if !written.is_empty() {
            let index = log.last_index();
            core.tell(move |core| {
                core.hub.engine.handle_written(index);
                written.into_iter().for_each(|(entry, _)| core.hub.engine.recycle(entry));
            });
        }
        log.retire(covered.load(Ordering::Relaxed))?;
    }
}

/// With the reserve gone too, all that is left is to wait for a checkpoint or a person to free some space.
fn commit(log: &mut Log, group: &mut [(Entry, bool)], covered: &AtomicU64) -> Result<(), StoreError> {
    for attempt in 0u64.. {
        match log.commit(group) {
            Err(error @ StoreError::Full { .. }) if attempt % 100 == 0 => {
                tracing::error!(%error, "the log waits for disk space")
            }
            Err(StoreError::Full { .. }) => std::thread::sleep(FULL_RETRY),
            result => return result,
        }
        log.retire(covered.load(Ordering::Relaxed))?;
    }
    Ok(())
}

fn keep_up(
    mut checkpointer: Checkpointer,
    volume: &Volume,
    work: &Receiver<Upkeep>,
    core: &Mailbox,
) -> Result<(), StoreError> {
    let mut last_room = None;
    loop {
        match work.recv_timeout(ROOM_INTERVAL) {
            Ok(Upkeep::Checkpoint(snapshot)) => {
                let outcome = match checkpointer.run(&snapshot) {
                    Err(StoreError::Full { .. }) => None,
                    outcome => Some(outcome?),
                };
                let (index, room) = (snapshot.index, volume.room()?);
                drop(snapshot);
                last_room = Some(room);
                core.tell(move |core| core.checkpointed(index, outcome, room));
            }
            Ok(Upkeep::Collect) => checkpointer.collect()?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        let room = volume.room()?;
        if last_room.replace(room) != Some(room) {
            core.tell(move |core| core.hub.engine.handle_room(room));
        }
    }
}
