//! Removes old backups, and the packs that no other needs.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use chrono::TimeDelta;
use weir_config::site::BackupSummary;

use crate::repository::{Files, STARTED, SUMMARY};
use crate::{BackupError, Repository};

/// A backup that has shown no sign of life for this long has been cut short.
const SILENCE_MAX: TimeDelta = TimeDelta::minutes(3);

impl Repository {
    /// Keeps `keep` whole backups of the broker that has just taken `latest`, and every backup of another broker.
    pub async fn prune(&self, latest: &BackupSummary, keep: u32) -> Result<(), BackupError> {
        // A backup that starts after this listing has no pack in it, and takes `latest` or a later one as its base.
        let packs = self.packs().await?;
        let backups = self.backups().await?;
        let running = running(&backups, &latest.name);
        let mut kept = bases_of(&running, &backups);
        let mut own = 0;
        for (name, _) in backups.iter().rev().filter(|(_, files)| files.contains_key(SUMMARY)) {
            let is_kept = match self.summary(name).await {
                Ok(summary) if summary.broker != latest.broker => true,
                Ok(_) => {
                    own += 1;
                    own <= keep || *name == latest.name
                }
                Err(BackupError::Unusable { .. }) => own < keep,
                Err(error) => return Err(error),
            };
            if is_kept {
                kept.insert(name);
            }
        }
        for (_, files) in backups.iter().filter(|(name, _)| !kept.contains(name) && !running.contains(name)) {
            // The summary sorts last and goes first, so that what a crash leaves does not pass for a whole backup.
            for file in files.values().rev() {
                self.remove(&file.location).await?;
            }
        }

        let mut needed = HashSet::new();
        for name in kept {
            for member in backups[name].keys().filter_map(|file| file.strip_prefix("member-")?.parse().ok()) {
                match self.member_file(name, member).await {
                    Ok(file) => needed.extend(file.packs.into_iter().map(|pack| pack.path)),
                    // It may be of a later release, so nobody here knows which packs it needs.
                    Err(BackupError::Unusable { .. }) => return Ok(()),
                    Err(error) => return Err(error),
                }
            }
        }
        let is_being_written = |path: &str| running.iter().any(|name| path.split('/').nth(1) == Some(name));
        for (_, pack) in packs.iter().filter(|(path, _)| !needed.contains(*path) && !is_being_written(path)) {
            self.remove(&pack.location).await?;
        }
        Ok(())
    }
}

/// The backups that may still be being taken. The bucket's own times are compared, since clocks may differ.
fn running<'a>(backups: &'a BTreeMap<String, Files>, latest: &str) -> BTreeSet<&'a String> {
    let now = backups.get(latest).and_then(|files| files.get(SUMMARY)).map(|summary| summary.last_modified);
    let is_alive = |files: &Files| {
        let is_recent = |sign: &object_store::ObjectMeta| now.is_none_or(|now| now - sign.last_modified < SILENCE_MAX);
        !files.contains_key(SUMMARY) && files.get(STARTED).is_some_and(is_recent)
    };
    backups.iter().filter(|(_, files)| is_alive(files)).map(|(name, _)| name).collect()
}

/// The backups whose pages a running one may be using. That is the last before it, unless that was itself still running.
fn bases_of<'a>(running: &BTreeSet<&'a String>, backups: &'a BTreeMap<String, Files>) -> BTreeSet<&'a String> {
    let before = |name: &&'a String| {
        backups.range::<String, _>(..*name).rev().filter(|(_, files)| files.contains_key(SUMMARY)).take(2)
    };
    running.iter().flat_map(before).map(|(name, _)| name).collect()
}
