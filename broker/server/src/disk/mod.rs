//! The threads that block on the disk: one appends to the log, one reads pages, and one takes checkpoints and scrubs.

mod log;
mod report;
mod scrub;

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;
use weir_engine::Read;
use weir_store::{Checkpointer, Import, Log, Segments, Snapshot, StoreError, Volume};

use self::log::LogWriter;
pub(crate) use self::report::DiskReport;
use self::report::{Reporter, or_exit};
use self::scrub::Scrubber;
use crate::system::{exit_store_failed, spawn};

/// How often the free space is measured while there is no other work.
const ROOM_INTERVAL: Duration = Duration::from_millis(250);

enum Maintenance {
    Checkpoint(Snapshot),
    Collect,
    Install(Box<Import>, oneshot::Sender<()>),
}

/// An open store, as far as the core's threads use it.
pub(crate) struct StoreParts {
    pub id: u128,
    pub volume: Volume,
    pub checkpointer: Checkpointer,
    pub segments: Segments,
    /// `None` for a replica, whose log is written by Raft.
    pub log: Option<Log>,
}

/// The channels have no limit of their own, because the engine bounds how much work it has in flight.
pub(crate) struct Disk {
    pub volume: Volume,
    pub log: Option<LogWriter>,
    reads: Sender<Read>,
    maintenance: Sender<Maintenance>,
    threads: [JoinHandle<()>; 2],
}

impl Disk {
    pub(crate) fn start(store: StoreParts, report: Reporter) -> io::Result<Self> {
        let StoreParts { volume, log, checkpointer, segments, .. } = store;
        let ((reads, to_read), (maintenance, maintenance_work)) = (mpsc::channel::<Read>(), mpsc::channel());
        let (for_reads, for_maintenance, maintenance_volume) = (report.clone(), report.clone(), volume.clone());
        let threads = [
            spawn("reads", move || {
                for read in to_read {
                    let result = read.run(&segments);
                    if let Some(too_new @ StoreError::TooNew { .. }) = result.error() {
                        exit_store_failed(&too_new.to_string());
                    }
                    for_reads(DiskReport::Read(result));
                }
            })?,
            spawn("checkpoints", move || {
                or_exit(maintain(checkpointer, &maintenance_volume, &maintenance_work, &for_maintenance))
            })?,
        ];
        let log = match log {
            Some(log) => Some(LogWriter::start(log, report)?),
            None => None,
        };
        Ok(Self { volume, log, reads, maintenance, threads })
    }

    pub(crate) fn read(&self, read: Read) {
        _ = self.reads.send(read);
    }

    pub(crate) fn checkpoint(&self, snapshot: Snapshot) {
        _ = self.maintenance.send(Maintenance::Checkpoint(snapshot));
    }

    pub(crate) fn install(&self, import: Import, done: oneshot::Sender<()>) {
        _ = self.maintenance.send(Maintenance::Install(Box::new(import), done));
    }

    /// The engine has the checkpoint that covers `index`, so the files that only older checkpoints needed can go.
    pub(crate) fn collect(&self, index: u64) {
        _ = self.maintenance.send(Maintenance::Collect);
        if let Some(log) = &self.log {
            log.retire(index);
        }
    }

    /// Waits for the threads. `seal` says that a checkpoint covers the whole log.
    pub(crate) fn stop(self, seal: bool) {
        drop((self.reads, self.maintenance));
        for thread in self.threads {
            _ = thread.join();
        }
        if let Some(log) = self.log {
            log.stop(seal);
        }
    }
}

fn maintain(
    mut checkpointer: Checkpointer,
    volume: &Volume,
    work: &Receiver<Maintenance>,
    report: &Reporter,
) -> Result<(), StoreError> {
    let (mut last_room, mut scrubber) = (None, Scrubber::new());
    loop {
        match work.recv_timeout(ROOM_INTERVAL) {
            Ok(Maintenance::Checkpoint(snapshot)) => {
                let outcome = match checkpointer.run(&snapshot) {
                    Err(StoreError::Full { .. }) => None,
                    outcome => Some(outcome?),
                };
                let (covers, room) = (snapshot.covers.clone(), volume.room()?);
                drop(snapshot);
                last_room = Some(room);
                report(DiskReport::CheckpointOutcome { covers, outcome, room });
            }
            Ok(Maintenance::Install(import, done)) => {
                let manifest = checkpointer.install(*import)?;
                report(DiskReport::Installed(Box::new(manifest), done));
            }
            Ok(Maintenance::Collect) => checkpointer.collect()?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        scrubber.step_if_due(&checkpointer, report);
        let room = volume.room()?;
        if last_room.replace(room) != Some(room) {
            report(DiskReport::VolumeSpace(room));
        }
    }
}
