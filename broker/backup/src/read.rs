//! Chooses a backup, and reads it back.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use weir_config::site::BackupSummary;
use weir_config::wording::counted;
use weir_store::Page;

use crate::format::{MemberFile, Pack};
use crate::repository::SUMMARY;
use crate::{BackupError, Repository, Snapshot};

/// A backup of many queues has many small runs of pages, and each read waits for a round trip.
const READS_IN_FLIGHT: usize = 4;

pub struct Choice {
    pub name: String,
    /// Later backups that were passed over, because they are not whole.
    pub unfinished: Vec<String>,
    /// The whole backup before it.
    pub earlier: Option<String>,
}

/// One member of a backup, all of whose packs are there.
pub struct StoredMember<'a> {
    pub snapshot: Snapshot,
    repository: &'a Repository,
    backup: String,
    packs: Vec<Pack>,
}

impl Repository {
    /// The backup with this name, or else the newest that is whole.
    pub async fn choose(&self, wanted: Option<&str>) -> Result<Choice, BackupError> {
        let backups = self.backups().await?;
        if wanted.is_none() {
            let summaries = self.summaries(&backups).await?.into_iter();
            // The newest of all may be that of a former primary, or of a broker that has come back empty.
            let newest: BTreeMap<_, _> = summaries.map(|summary| (summary.data_id.clone(), summary)).collect();
            if newest.len() > 1 {
                let describe = |it: &BackupSummary| {
                    format!("{} of {} with {}", it.name, it.broker, counted(it.messages, "message"))
                };
                let mut each: Vec<_> = newest.values().map(describe).collect();
                each.sort();
                let cause = format!(
                    "its backups are of several stores, so name one; the newest of each are {}",
                    each.join(", ")
                );
                return Err(BackupError::Repository { url: self.url.clone(), cause });
            }
        }
        let whole = || backups.iter().filter(|(_, files)| files.contains_key(SUMMARY)).map(|(name, _)| name.as_str());
        let name = match wanted.or(whole().next_back()).or(backups.keys().next_back().map(String::as_str)) {
            Some(name) if !backups.contains_key(name) => {
                let newest = whole().next_back().map(|it| format!("; the newest is {it}")).unwrap_or_default();
                return Err(BackupError::unusable(name, format!("{} has no backup of that name{newest}", self.url)));
            }
            Some(name) => name,
            None => return Err(BackupError::NoBackup(self.url.clone())),
        };
        let later = backups.keys().filter(|other| wanted.is_none() && other.as_str() > name);
        let earlier = whole().rfind(|other| *other < name).map(Into::into);
        Ok(Choice { name: name.into(), unfinished: later.cloned().collect(), earlier })
    }

    pub async fn describe(&self, backup: &str) -> Result<BackupSummary, BackupError> {
        if !self.backups().await?.get(backup).is_some_and(|files| files.contains_key(SUMMARY)) {
            return Err(BackupError::unusable(backup, "it was cut short, and has no summary"));
        }
        self.summary(backup).await
    }

    pub async fn read_member(&self, backup: &str, member: u32) -> Result<StoredMember<'_>, BackupError> {
        let MemberFile { snapshot, packs } = self.member_file(backup, member).await?;
        let stored = self.packs().await?;
        for Pack { path, bytes, .. } in &packs {
            match stored.get(path) {
                None => return Err(BackupError::unusable(backup, format!("{path} is missing"))),
                Some(found) if found.size != *bytes => {
                    return Err(BackupError::unusable(backup, format!("{path} has {} bytes, not {bytes}", found.size)));
                }
                Some(_) => {}
            }
        }
        Ok(StoredMember { snapshot, repository: self, backup: backup.into(), packs })
    }
}

impl StoredMember<'_> {
    /// The verified bytes of the snapshot's pages at these positions, in order.
    pub fn pages(&self, positions: &[usize]) -> BoxStream<'_, Result<Bytes, BackupError>> {
        let pages: Vec<Page> = positions.iter().map(|position| self.snapshot.pages[*position].1).collect();
        let runs = pages.chunk_by(|a, b| (a.segment, a.offset + a.bytes()) == (b.segment, b.offset));
        let reads: Vec<_> = runs.map(|run| self.read_run(run.to_vec())).collect();
        let runs = stream::iter(reads).buffered(READS_IN_FLIGHT);
        runs.map_ok(|run| stream::iter(run).map(Ok)).try_flatten().boxed()
    }

    /// Reads every page, only to learn whether it is sound.
    pub async fn verify(&self) -> Result<(), BackupError> {
        let all: Vec<usize> = (0..self.snapshot.pages.len()).collect();
        self.pages(&all).try_for_each(|_| async { Ok(()) }).await
    }

    /// Reads pages that lie one after another in a pack.
    async fn read_run(&self, run: Vec<Page>) -> Result<Vec<Bytes>, BackupError> {
        let Self { repository, backup, .. } = self;
        let pack = self.packs.get(run[0].segment as usize);
        let path = &pack.ok_or_else(|| BackupError::unusable(backup, "a page is in no pack"))?.path;
        let range = run[0].offset..run[0].offset + run.iter().map(Page::bytes).sum::<u64>();
        let read = repository.store.get_range(&path.as_str().into(), range).await;
        let mut bytes = read.map_err(|error| repository.unreadable(backup, path, &error))?;
        let verified = |page: &Page| {
            let own = bytes.split_to(bytes.len().min(page.bytes() as usize));
            page.verify(&own).map(|_| own)
        };
        let pages: Option<Vec<Bytes>> = run.iter().map(verified).collect();
        pages.ok_or_else(|| BackupError::unusable(backup, format!("{path} fails its checksum")))
    }
}
