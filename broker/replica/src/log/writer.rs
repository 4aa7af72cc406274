//! Writes entries and votes in the order given. All entries that wait share one sync.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::storage::IOFlushed;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};
use weir_store::{Entry, LAZY_SYNC_MS, Log, LoggedEntry, StoreError, Volume};

use super::SharedTail;
use crate::context::Context;
use crate::format::{Ballot, Identity};
use crate::types::Types;

const FULL_RETRY: Duration = Duration::from_millis(100);
/// After its volume has been full for this long, a replica asks to be rebuilt. Waiting longer would not help, because
/// the entries that would free space are among those that it cannot write.
const FULL_TIME_MAX: Duration = Duration::from_secs(10);
const STAYS_FULL: &str = "the volume has no room for the log";

pub(super) enum LogWrite {
    Append(Vec<LoggedEntry>, IOFlushed<Types>),
    Vote(Ballot, oneshot::Sender<()>),
    Truncate(u64, oneshot::Sender<()>),
    Purge(u64),
}

pub(super) struct Writer {
    pub context: Arc<Context>,
    pub tail: SharedTail,
}

impl Writer {
    pub(super) async fn run(self, mut log: Log, mut waiting: mpsc::UnboundedReceiver<LogWrite>) -> io::Result<()> {
        let mut next = waiting.recv().await;
        while let Some(work) = next.take() {
            match work {
                LogWrite::Append(mut entries, mut flushed) => {
                    next = loop {
                        match waiting.try_recv().ok() {
                            // Completing the last append also completes those before it.
                            Some(LogWrite::Append(more, later)) => {
                                entries.extend(more);
                                flushed = later;
                            }
                            other => break other,
                        }
                    };
                    log = self.write(log, move |log, _| append(log, &entries)).await?;
                    flushed.io_completed(Ok(()));
                }
                LogWrite::Vote(ballot, done) => {
                    let identity = Identity { ballot: Some(ballot), ..self.context.state().identity };
                    log = self.write(log, move |_, volume| volume.save_identity(&identity)).await?;
                    self.context.state().identity = identity;
                    _ = done.send(());
                }
                LogWrite::Truncate(index, done) => {
                    log = self.write(log, move |log, _| log.truncate_after(index)).await?;
                    _ = done.send(());
                }
                LogWrite::Purge(index) if index > log.last_index() => {
                    log = self.write(log, move |log, _| log.skip_to(index)).await?
                }
                LogWrite::Purge(index) => log = self.write(log, move |log, _| log.retire(index)).await?,
            }
            if next.is_none() {
                next = match timeout(Duration::from_millis(LAZY_SYNC_MS), waiting.recv()).await {
                    Ok(work) => work,
                    Err(_) => {
                        log = self.write(log, |log, _| log.sync_with_marker()).await?;
                        waiting.recv().await
                    }
                };
            }
        }
        Ok(())
    }

    /// Runs `write` on the disk. If the volume is full even after the reserve has been released, this retires the log
    /// that the checkpoint covers, and retries until somebody frees some space.
    async fn write<F>(&self, mut log: Log, mut write: F) -> io::Result<Log>
    where
        F: FnMut(&mut Log, &Volume) -> Result<(), StoreError> + Send + 'static,
    {
        let (mut covered, began) = (None, Instant::now());
        loop {
            let attempt = self.context.on_disk(move |volume| {
                let retired = match covered {
                    Some(index) => log.retire(index),
                    None => Ok(()),
                };
                let result = retired.and_then(|()| write(&mut log, volume));
                (log, write, result)
            });
            let result;
            (log, write, result) = attempt.await?;
            match result {
                Err(error @ StoreError::Full { .. }) => self.context.note_fault(error.to_string()),
                result => break result.map_err(io::Error::other)?,
            }
            if began.elapsed() > FULL_TIME_MAX {
                self.context.state().rebuild_cause.get_or_insert_with(|| STAYS_FULL.into());
            }
            tokio::time::sleep(FULL_RETRY).await;
            covered = Some(self.context.host.store().checkpoint.index);
        }
        if covered.is_some() {
            let mut state = self.context.state();
            if state.rebuild_cause.as_deref() == Some(STAYS_FULL) {
                state.rebuild_cause = None;
            }
        }
        let mut tail = self.tail.lock();
        tail.written = log.last_index();
        log.files().clone_into(&mut tail.files);
        tail.trim();
        Ok(log)
    }
}

fn append(log: &mut Log, entries: &[LoggedEntry]) -> Result<(), StoreError> {
    let (written, mut buffer) = (log.last_index(), Vec::new());
    for logged in entries.iter().filter(|entry| entry.index > written) {
        let mut entry = Entry::new(logged.kind, logged.term, logged.index, buffer);
        entry.buffer().extend_from_slice(&logged.payload);
        log.append(&mut entry)?;
        buffer = entry.into_buffer();
    }
    log.sync()
}
