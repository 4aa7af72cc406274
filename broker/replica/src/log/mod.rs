//! The store's log as openraft's. Its newest entries are also kept in memory, where nearly every read finds them.

mod reader;
mod writer;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use openraft::storage::{IOFlushed, LogState, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use tokio::sync::{mpsc, oneshot};
use weir_store::{Log, LoggedEntry};

use self::reader::Reader;
use self::writer::{LogWrite, Writer};
use crate::context::Context;
use crate::format::Position;
use crate::types::{Types, to_logged};

/// More than the engine has in flight, so that a follower that keeps up is never served from the disk.
const RECENT_BYTES_MAX: usize = 12 << 20;
/// The number of entries is limited too, because each takes memory beyond its payload.
const RECENT_ENTRIES_MAX: usize = 4096;

/// What the log's writer and readers share: the newest entries, and how far the log reaches.
#[derive(Default)]
pub(crate) struct Tail {
    /// The newest entries, consecutive and ending with the last. Includes every entry that is not written yet.
    recent: VecDeque<LoggedEntry>,
    recent_bytes: usize,
    last: Option<Position>,
    purged: Option<Position>,
    written: u64,
    /// Incremented when the log is truncated, which invalidates the entries that readers have cached.
    generation: u64,
    /// The first index of each file.
    pub files: Vec<u64>,
}

impl Tail {
    fn trim(&mut self) {
        let purged = self.purged.map_or(0, |purged| purged.index);
        while let Some(oldest) = self.recent.front() {
            let over = self.recent_bytes > RECENT_BYTES_MAX || self.recent.len() > RECENT_ENTRIES_MAX;
            if oldest.index > purged && (oldest.index > self.written || !over) {
                break;
            }
            self.recent_bytes -= oldest.length();
            self.recent.pop_front();
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct SharedTail(Arc<Mutex<Tail>>);

impl SharedTail {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Tail> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct LogStore {
    context: Arc<Context>,
    pub tail: SharedTail,
    /// The channel needs no bound. On a leader the engine limits the entries in flight, and on a follower the leader
    /// does.
    work: mpsc::UnboundedSender<LogWrite>,
}

impl LogStore {
    /// Returns the store and the task that writes for it. The log is taken to begin after the checkpoint, because older
    /// files may date from before a checkpoint was installed.
    pub(crate) fn new(
        context: Arc<Context>,
        log: Log,
        last_term: u64,
    ) -> (Self, impl Future<Output = io::Result<()>> + use<>) {
        let (index, purged) = (log.last_index(), Position::covered(&context.host.store().checkpoint));
        let last = (index > 0).then_some(Position { term: last_term, index });
        let tail = Tail { last, purged, written: index, files: log.files().to_vec(), ..Tail::default() };
        let tail = SharedTail(Arc::new(Mutex::new(tail)));
        let (work, waiting) = mpsc::unbounded_channel();
        let writer = Writer { context: context.clone(), tail: tail.clone() };
        (Self { context, tail, work }, writer.run(log, waiting))
    }

    fn send(&self, work: LogWrite) -> io::Result<()> {
        self.work.send(work).map_err(|_| io::Error::other("the log has stopped"))
    }

    async fn send_and_wait(&self, work: impl FnOnce(oneshot::Sender<()>) -> LogWrite) -> io::Result<()> {
        let (done, finished) = oneshot::channel();
        self.send(work(done))?;
        finished.await.map_err(|_| io::Error::other("the log has stopped"))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Reader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let tail = self.tail.lock();
        Ok(LogState { last_purged_log_id: tail.purged.map(Into::into), last_log_id: tail.last.map(Into::into) })
    }

    async fn get_log_reader(&mut self) -> Reader {
        Reader::new(self.context.clone(), self.tail.clone())
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.send_and_wait(|done| LogWrite::Vote((*vote).into(), done)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let entries: Vec<LoggedEntry> = entries.into_iter().map(to_logged).collect();
        let mut tail = self.tail.lock();
        tail.last = entries.last().map(Position::of).or(tail.last);
        tail.recent_bytes += entries.iter().map(LoggedEntry::length).sum::<usize>();
        tail.recent.extend(entries.iter().cloned());
        self.send(LogWrite::Append(entries, flushed))
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let index = last.map_or(0, |last| last.index);
        self.send_and_wait(|done| LogWrite::Truncate(index, done)).await?;
        let mut tail = self.tail.lock();
        while let Some(entry) = tail.recent.pop_back_if(|entry| entry.index > index) {
            tail.recent_bytes -= entry.length();
        }
        tail.last = last.map(Into::into);
        tail.generation += 1;
        Ok(())
    }

    async fn purge(&mut self, through: LogIdOf<Types>) -> io::Result<()> {
        let mut tail = self.tail.lock();
        tail.purged = Some(through.into());
        if tail.last.is_none_or(|last| last.index <= through.index) {
            tail.last = tail.purged;
        }
        tail.trim();
        self.send(LogWrite::Purge(through.index))
    }
}
