//! Reads entries for followers and for the engine, a bounded number of bytes at a time.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use openraft::RaftLogReader;
use openraft::type_config::alias::{EntryOf, VoteOf};
use weir_store::{Bookmark, LoggedEntry, StoreError, read_around};

use super::SharedTail;
use crate::context::Context;
use crate::types::{Types, to_entry};

/// A read ends with the entry that takes it past this size.
const READ_BYTES: usize = 1 << 20;

pub(crate) struct Reader {
    context: Arc<Context>,
    tail: SharedTail,
    /// The entries last read from the disk. They are kept until the reader has moved past them.
    window: Vec<LoggedEntry>,
    bookmark: Option<Bookmark>,
    generation: u64,
}

fn take_batch<'a>(entries: impl Iterator<Item = &'a LoggedEntry>, end: u64) -> Vec<LoggedEntry> {
    let mut bytes = 0;
    let wanted = |entry: &&LoggedEntry| {
        let has_room = bytes < READ_BYTES;
        bytes += entry.length();
        has_room && entry.index < end
    };
    entries.take_while(wanted).cloned().collect()
}

impl Reader {
    pub(super) fn new(context: Arc<Context>, tail: SharedTail) -> Self {
        Self { context, tail, window: Vec::new(), bookmark: None, generation: 0 }
    }

    /// The part of `range` that the log has.
    fn clamp(&self, range: impl RangeBounds<u64>) -> Range<u64> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end + 1,
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        let tail = self.tail.lock();
        start.max(tail.purged.map_or(0, |purged| purged.index) + 1)..end.min(tail.last.map_or(0, |last| last.index) + 1)
    }

    /// Reads the first entries of `range`, which must lie within the log.
    async fn read(&mut self, range: Range<u64>) -> io::Result<Result<Vec<LoggedEntry>, StoreError>> {
        let (written, generation) = {
            let tail = self.tail.lock();
            if let Some(skip) = tail.recent.front().and_then(|first| range.start.checked_sub(first.index)) {
                self.window = Vec::new();
                return Ok(Ok(take_batch(tail.recent.iter().skip(skip as usize), range.end)));
            }
            (tail.written, tail.generation)
        };
        let position_in = |window: &[LoggedEntry]| window.binary_search_by_key(&range.start, |entry| entry.index);
        if generation != self.generation || position_in(&self.window).is_err() {
            self.window = Vec::new();
            let bookmark = if generation == self.generation { self.bookmark } else { None };
            match self.context.on_disk(move |volume| read_around(volume, range.start, written, bookmark)).await? {
                Ok((window, bookmark)) => {
                    self.window = window;
                    self.bookmark = bookmark;
                    self.generation = generation;
                }
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(take_batch(self.window.iter().skip(position_in(&self.window).unwrap_or(usize::MAX)), range.end)))
    }

    fn stream(&mut self, range: Range<u64>) -> impl Stream<Item = io::Result<EntryOf<Types>>> + Send {
        let runs = stream::try_unfold((self, range), async |(reader, range)| {
            if range.is_empty() {
                return io::Result::Ok(None);
            }
            let entries = reader.read(range.clone()).await?.map_err(io::Error::other)?;
            let rest = entries.last().map_or(range.end, |last| last.index + 1)..range.end;
            Ok(Some((stream::iter(entries.into_iter().map(to_entry)), (reader, rest))))
        });
        Box::pin(runs.try_flatten())
    }
}

impl RaftLogReader<Types> for Reader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.stream(self.clamp(range)).try_collect().await
    }

    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<EntryOf<Types>>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.stream(self.clamp(range))
    }

    /// Reads entries to send to a follower. A read error need not stop the leader, because the follower can get a
    /// checkpoint instead.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<EntryOf<Types>>> {
        let range = self.clamp(start..end);
        if range.start != start || range.is_empty() {
            return Ok(Vec::new());
        }
        match self.read(range).await? {
            Ok(entries) => entries.into_iter().map(to_entry).collect(),
            Err(error) => {
                let is_wanted = self.clamp(start..end).start == start;
                if is_wanted && !std::mem::replace(&mut self.context.state().log_is_damaged, true) {
                    tracing::warn!(file = error.file(), "cannot read old entries for a replica that is behind");
                }
                Ok(Vec::new())
            }
        }
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.context.state().identity.ballot.map(Into::into))
    }
}
