//! The threads that block on the disk: one appends to the log, one reads pages, and one takes checkpoints and scrubs.

mod log;
mod scrub;

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;
use weir_engine::Read;
use weir_store::{Checkpointer, Import, Log, Segments, Snapshot, StoreError, Volume};

use self::log::LogWriter;
use self::scrub::Scrubber;
use crate::EXIT_STORE_FAILED;
use crate::broker::spawn;
use crate::handle::Mailbox;

const ROOM_INTERVAL: Duration = Duration::from_millis(250);

enum Upkeep {
    Checkpoint(Snapshot),
    Collect,
    Install(Box<Import>, oneshot::Sender<()>),
}

/// An open store, as far as the core's threads use it.
pub(crate) struct Parts {
    pub id: u128,
    pub volume: Volume,
    pub checkpointer: Checkpointer,
    pub segments: Segments,
    /// A replica's log is Raft's to write.
    pub log: Option<Log>,
}

/// The engine bounds what it has in flight on each of these channels.
pub(crate) struct Disk {
    pub volume: Volume,
    pub log: Option<LogWriter>,
    reads: Sender<Read>,
    upkeep: Sender<Upkeep>,
    threads: [JoinHandle<()>; 2],
}

impl Disk {
    pub(crate) fn start(store: Parts, core: &Mailbox) -> io::Result<Self> {
        let Parts { volume, log, checkpointer, segments, .. } = store;
        let ((reads, to_read), (upkeep, upkeep_work)) = (mpsc::channel::<Read>(), mpsc::channel());
        let (for_reads, for_upkeep, upkeep_volume) = (core.clone(), core.clone(), volume.clone());
        let threads = [
            spawn("reads", move || {
                for result in to_read.iter().map(|read| read.run(&segments)) {
                    if let Some(too_new @ StoreError::TooNew { .. }) = result.error() {
                        exit_store_failed(&too_new.to_string());
                    }
                    for_reads.tell(|core| core.engine_mut().handle_read(result));
                }
            })?,
            spawn("checkpoints", move || or_exit(keep_up(checkpointer, &upkeep_volume, &upkeep_work, &for_upkeep)))?,
        ];
        Ok(Self {
            volume,
            log: log.map(|log| LogWriter::start(log, core.clone())).transpose()?,
            reads,
            upkeep,
            threads,
        })
    }

    pub(crate) fn read(&self, read: Read) {
        _ = self.reads.send(read);
    }

    pub(crate) fn checkpoint(&self, snapshot: Snapshot) {
        _ = self.upkeep.send(Upkeep::Checkpoint(snapshot));
    }

    pub(crate) fn install(&self, import: Import, done: oneshot::Sender<()>) {
        _ = self.upkeep.send(Upkeep::Install(Box::new(import), done));
    }

    /// The engine has the checkpoint that covers `index`, so what that made needless can go.
    pub(crate) fn collect(&self, index: u64) {
        _ = self.upkeep.send(Upkeep::Collect);
        self.log.iter().for_each(|log| log.retire(index));
    }

    /// Waits for the threads. `seal` says that a checkpoint covers the whole log.
    pub(crate) fn stop(self, seal: bool) {
        drop((self.reads, self.upkeep));
        self.threads.into_iter().for_each(|thread| _ = thread.join());
        self.log.into_iter().for_each(|log| log.stop(seal));
    }
}

fn or_exit(result: Result<(), StoreError>) {
    if let Err(error) = result {
        exit_store_failed(&error.to_string());
    }
}

pub(crate) fn exit_store_failed(error: &str) -> ! {
    tracing::error!(%error, "the store has failed, so the broker stops");
    std::process::exit(EXIT_STORE_FAILED)
}

fn keep_up(
    mut checkpointer: Checkpointer,
    volume: &Volume,
    work: &Receiver<Upkeep>,
    core: &Mailbox,
) -> Result<(), StoreError> {
    let (mut last_room, mut scrubber) = (None, Scrubber::new());
    loop {
        match work.recv_timeout(ROOM_INTERVAL) {
            Ok(Upkeep::Checkpoint(snapshot)) => {
                let outcome = match checkpointer.run(&snapshot) {
                    Err(StoreError::Full { .. }) => None,
                    outcome => Some(outcome?),
                };
                let (covers, room) = (snapshot.covers.clone(), volume.room()?);
                drop(snapshot);
                last_room = Some(room);
                core.tell(move |core| core.checkpointed(covers, outcome, room));
            }
            Ok(Upkeep::Install(import, done)) => {
                let manifest = checkpointer.install(*import)?;
                core.tell(move |core| {
                    core.installed(&manifest);
                    _ = done.send(());
                });
            }
            Ok(Upkeep::Collect) => checkpointer.collect()?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        scrubber.step_if_due(&checkpointer, core);
        let room = volume.room()?;
        if last_room.replace(room) != Some(room) {
            core.tell(move |core| core.engine_mut().handle_room(room));
        }
    }
}
