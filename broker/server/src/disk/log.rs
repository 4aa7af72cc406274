//! Gets entries into the log: on a thread of its own, or on the core's where that is quicker.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use weir_store::{Entry, LAZY_SYNC_MS, Log, StoreError};

use super::or_exit;
use crate::broker::spawn;
use crate::handle::Mailbox;

const FULL_RETRY: Duration = Duration::from_millis(100);
/// Waking the log's thread and being woken by it takes about half as long as a fast disk's sync. So when that thread is
/// idle the core commits a small entry itself, as long as the last few small commits were this quick.
const DIRECT_BYTES_MAX: usize = 16 << 10;
const DIRECT_MICROS_MAX: u64 = 1000;
/// On a disk that quick a larger group saves nothing, and its producers and consumers would sit idle while it is written.
const QUICK_GROUP_BYTES: usize = 1536 << 10;
/// There a sync of this much passes while clients deal with their answers. That of a whole file would outlast them.
const QUICK_UNSYNCED_BYTES: u64 = 2 << 20;

enum Work {
    Append(Entry, bool),
    Sync,
    /// `covered` has risen.
    Retire,
    Seal,
}

struct Shared {
    log: Mutex<Log>,
    /// The last index that a checkpoint covers. A log that waits for space reads it here, ahead of its channel.
    covered: AtomicU64,
    /// A moving average over small commits with a sync.
    commit_micros: AtomicU64,
}

pub(crate) struct LogWriter {
    shared: Arc<Shared>,
    work: Sender<Work>,
    thread: JoinHandle<()>,
    sync_by_ms: Option<u64>,
}

impl LogWriter {
    pub(super) fn start(log: Log, core: Mailbox) -> io::Result<Self> {
        let shared =
            Arc::new(Shared { log: Mutex::new(log), covered: AtomicU64::new(0), commit_micros: AtomicU64::new(0) });
        let ((work, waiting), for_thread) = (mpsc::channel(), shared.clone());
        let thread = spawn("log", move || or_exit(for_thread.run(&waiting, &core)))?;
        Ok(Self { shared, work, thread, sync_by_ms: None })
    }

    /// Returns the entry if it is committed already. Otherwise the engine hears of it later.
    pub(crate) fn append(&mut self, entry: Entry, sync: bool, now_ms: u64) -> Option<Entry> {
        if sync || self.sync_by_ms.is_none() {
            self.sync_by_ms = Some(now_ms + LAZY_SYNC_MS);
        }
        let quick = entry.length() <= DIRECT_BYTES_MAX && self.shared.disk_is_quick();
        let log = quick.then(|| self.shared.log.try_lock().ok()).flatten();
        // A sync would also have to write out all that earlier entries have left unsynced.
        let suits = |log: &MutexGuard<'_, Log>| {
            log.last_index() + 1 == entry.index
                && log.fits(&entry)
                && (!sync || log.unsynced_bytes() <= DIRECT_BYTES_MAX as u64)
        };
        let (log, mut group) = (log.filter(suits), [(entry, sync)]);
        let result = log.map(|mut log| self.shared.commit(&mut log, &mut group));
        let [(entry, _)] = group;
        match result {
            None | Some(Err(StoreError::Full { .. })) => _ = self.work.send(Work::Append(entry, sync)),
            Some(result) => {
                or_exit(result);
                return Some(entry);
            }
        }
        None
    }

    pub(crate) fn disk_is_quick(&self) -> bool {
        self.shared.disk_is_quick()
    }

    pub(crate) fn deadline_ms(&self) -> Option<u64> {
        self.sync_by_ms
    }

    pub(crate) fn tick(&mut self, now_ms: u64) {
        if self.sync_by_ms.take_if(|deadline| *deadline <= now_ms).is_some() {
            _ = self.work.send(Work::Sync);
        }
    }

    pub(super) fn retire(&self, covered: u64) {
        self.shared.covered.store(covered, Ordering::Relaxed);
        _ = self.work.send(Work::Retire);
    }

    pub(super) fn stop(self, seal: bool) {
        _ = self.work.send(if seal { Work::Seal } else { Work::Sync });
        drop(self.work);
        _ = self.thread.join();
    }
}

impl Shared {
    fn disk_is_quick(&self) -> bool {
        self.commit_micros.load(Ordering::Relaxed) <= DIRECT_MICROS_MAX
    }

    /// Commits what waits as one group. The next group gathers meanwhile.
    fn run(&self, waiting: &Receiver<Work>, core: &Mailbox) -> Result<(), StoreError> {
        for first in waiting {
            let mut log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
            let (mut group, mut bytes, mut sync) = (Vec::new(), 0, false);
            for work in [first].into_iter().chain(waiting.try_iter()) {
                match work {
                    Work::Append(entry, needs_sync) => {
                        bytes += entry.length();
                        group.push((entry, needs_sync));
                    }
                    Work::Sync => sync = true,
                    Work::Retire => {}
                    Work::Seal => return log.seal(),
                }
                if bytes > QUICK_GROUP_BYTES && self.disk_is_quick() {
                    break;
                }
            }
            self.commit_when_there_is_room(&mut log, &mut group)?;
            if let Some(index) = group.last().map(|(entry, _)| entry.index) {
                core.tell(move |core| {
                    core.engine_mut().handle_written(index);
                    group.into_iter().for_each(|(entry, _)| core.engine_mut().recycle(entry));
                });
            }
            if sync {
                log.sync_with_witness()?;
            } else if log.unsynced_bytes() >= QUICK_UNSYNCED_BYTES && self.disk_is_quick() {
                log.sync()?;
            }
            log.retire(self.covered.load(Ordering::Relaxed))?;
        }
        Ok(())
    }

    /// With the reserve gone too, all that is left is to wait for a checkpoint or a person to free some space.
    fn commit_when_there_is_room(&self, log: &mut Log, group: &mut [(Entry, bool)]) -> Result<(), StoreError> {
        for attempt in 0u64.. {
            match self.commit(log, group) {
                Err(error @ StoreError::Full { .. }) if attempt % 100 == 0 => {
                    tracing::error!(%error, "the log waits for disk space")
                }
                Err(StoreError::Full { .. }) => std::thread::sleep(FULL_RETRY),
                result => return result,
            }
            log.retire(self.covered.load(Ordering::Relaxed))?;
        }
        Ok(())
    }

    fn commit(&self, log: &mut Log, group: &mut [(Entry, bool)]) -> Result<(), StoreError> {
        let began = Instant::now();
        log.commit(group)?;
        if group.iter().any(|(_, sync)| *sync)
            && group.iter().map(|(entry, _)| entry.length()).sum::<usize>() <= DIRECT_BYTES_MAX
        {
            let average = self.commit_micros.load(Ordering::Relaxed);
            self.commit_micros.store((7 * average + began.elapsed().as_micros() as u64) / 8, Ordering::Relaxed);
        }
        Ok(())
    }
}
