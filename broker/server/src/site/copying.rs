//! Adds the pages of a backup or of a primary to this broker's copy. They go through the log, and so reach every replica.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use weir_backup::Snapshot;
use weir_engine::{CopyError, DestinationId, Image, Message};
use weir_store::Page;

use super::SiteError;
use crate::{Handle, Stopped};

const BUSY_PAUSE: Duration = Duration::from_millis(5);

/// One state of the source, on its way into the copy.
pub(super) struct Round<'a> {
    handle: &'a Handle,
    pub image: Arc<Image>,
    /// The copy needs nothing of a destination before this sequence.
    ends: BTreeMap<DestinationId, u64>,
}

pub(super) fn decode(snapshot: &Snapshot, backup: Option<String>) -> Result<Image, SiteError> {
    let image = Image::decode(snapshot.volume_id, snapshot.index, snapshot.state.clone(), backup);
    image.map_err(|error| SiteError::Other(format!("the state of {} cannot be read: {error}", snapshot.broker)))
}

/// Where the copy ends, once all that has been added to it is applied.
pub(super) async fn ends(handle: &Handle) -> Result<BTreeMap<DestinationId, u64>, Stopped> {
    if !handle.call(|core| core.engine().is_idle()).await? {
        handle.barrier().await?;
    }
    handle.call(|core| core.engine().copy_ends()).await
}

impl<'a> Round<'a> {
    pub(super) fn begin(handle: &'a Handle, image: Arc<Image>, ends: BTreeMap<DestinationId, u64>) -> Self {
        let source = image.source().clone();
        handle.tell(|core| core.engine_mut().copy_from(source));
        Self { handle, image, ends }
    }

    /// The positions of the pages that have a message which the copy lacks.
    pub(super) fn wanted(&self, snapshot: &Snapshot) -> Vec<usize> {
        let is_wanted = |(destination, page): &(DestinationId, Page)| {
            let first = self.end_of(*destination).max(page.first);
            first <= page.last
                && self.image.live(*destination).is_some_and(|live| live.count_within(first..=page.last) > 0)
        };
        (0..snapshot.pages.len()).filter(|position| is_wanted(&snapshot.pages[*position])).collect()
    }

    pub(super) async fn add(&self, (destination, page): (DestinationId, Page), bytes: &[u8]) -> Result<(), SiteError> {
        let damaged = |fault: &str| SiteError::Other(format!("a page of segment {} {fault}", page.segment));
        let (end, live, mut messages) = (self.end_of(destination), self.image.live(destination), Vec::new());
        for (sequence, stored) in page.messages(bytes).ok_or_else(|| damaged("fails its checksum"))? {
            if sequence >= end && live.is_some_and(|live| live.contains(sequence)) {
                let message =
                    Message::try_from(stored).map_err(|error| damaged(&format!("cannot be read: {error}")))?;
                messages.push((sequence, message));
            }
        }
        loop {
            match self.handle.call(move |core| core.engine().check_room_for_copying(page.bytes())).await? {
                Err(CopyError::Busy) => sleep(BUSY_PAUSE).await,
                Err(CopyError::DiskFull) => {
                    let image = self.image.clone();
                    self.handle.barrier().await?;
                    self.handle.call(move |core| core.engine_mut().trim_copy(&image)).await?;
                    return Err(CopyError::DiskFull.into());
                }
                checked => break checked?,
            }
        }
        Ok(self.handle.call(move |core| core.engine_mut().add_to_copy(destination, messages)).await?)
    }

    /// Makes the state the copy's, and returns once that is on the disk.
    pub(super) async fn complete(&self, as_of_ms: u64) -> Result<(), SiteError> {
        self.handle.barrier().await?;
        let image = self.image.clone();
        self.handle.call(move |core| core.engine_mut().complete_copy(&image, as_of_ms)).await??;
        Ok(self.handle.barrier().await?)
    }

    fn end_of(&self, destination: DestinationId) -> u64 {
        self.ends.get(&destination).copied().unwrap_or(0)
    }
}
