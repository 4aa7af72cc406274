//! The files of all backups in one place.
//!
//! | File | Holds |
//! |---|---|
//! | `backups/NAME/started` | Nothing. It is there, and is written anew, while the backup is being taken |
//! | `backups/NAME/member-N` | One member's state, and where each of its pages is |
//! | `backups/NAME/summary` | What the backup has. It is written last, and makes the backup whole |
//! | `pages/NAME/N-M` | A pack of pages, first written for that backup |

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use serde::de::DeserializeOwned;
use weir_config::site::BackupSummary;
use weir_config::{BackupLocation, S3_SCHEME};

use crate::format::{MemberFile, decode_file};
use crate::{BackupError, location};

pub(crate) const STARTED: &str = "started";
pub(crate) const SUMMARY: &str = "summary";
const SUMMARIES_IN_FLIGHT: usize = 16;

pub struct Repository {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) url: String,
}

/// The files of one backup, by name.
pub(crate) type Files = BTreeMap<String, ObjectMeta>;

pub(crate) fn path_of(backup: &str, file: &str) -> String {
    format!("backups/{backup}/{file}")
}

pub(crate) fn member_file(member: u32) -> String {
    format!("member-{member}")
}

/// A bucket quotes a tag in some answers and not in others.
pub(crate) fn bare_tag(tag: Option<&str>) -> Option<String> {
    tag.map(|tag| tag.trim_matches('"').to_owned())
}

impl Repository {
    pub fn open(location: &BackupLocation) -> Result<Self, BackupError> {
        Ok(Self { store: location::open(location)?, url: location.url.clone() })
    }

    /// Like [`Self::open`], and makes a folder that is not there.
    pub fn create(location: &BackupLocation) -> Result<Self, BackupError> {
        if !location.url.starts_with(S3_SCHEME) {
            let made = std::fs::create_dir_all(&location.url);
            made.map_err(|error| BackupError::Repository {
                url: location.url.clone(),
                cause: format!("no folder can be made there: {error}"),
            })?;
        }
        Self::open(location)
    }

    /// Every backup, whole or not. Their names sort by time.
    pub(crate) async fn backups(&self) -> Result<BTreeMap<String, Files>, BackupError> {
        let mut backups = BTreeMap::<String, Files>::new();
        for meta in self.list("backups").await? {
            if let [_, backup, file] = meta.location.as_ref().split('/').collect::<Vec<_>>()[..] {
                backups.entry(backup.into()).or_default().insert(file.into(), meta.clone());
            }
        }
        Ok(backups)
    }

    /// Every pack, by its path.
    pub(crate) async fn packs(&self) -> Result<HashMap<String, ObjectMeta>, BackupError> {
        Ok(self.list("pages").await?.into_iter().map(|meta| (meta.location.to_string(), meta)).collect())
    }

    pub(crate) async fn summary(&self, backup: &str) -> Result<BackupSummary, BackupError> {
        self.decode(backup, SUMMARY).await
    }

    /// The summaries that can be read, oldest first.
    pub(crate) async fn summaries(&self, backups: &BTreeMap<String, Files>) -> Result<Vec<BackupSummary>, BackupError> {
        let whole = backups.iter().filter(|(_, files)| files.contains_key(SUMMARY));
        let reads: Vec<_> = whole.map(|(name, _)| self.summary(name)).collect();
        let read: Vec<_> = stream::iter(reads).buffered(SUMMARIES_IN_FLIGHT).collect().await;
        read.into_iter().filter(|summary| !matches!(summary, Err(BackupError::Unusable { .. }))).collect()
    }

    pub(crate) async fn member_file(&self, backup: &str, member: u32) -> Result<MemberFile, BackupError> {
        self.decode(backup, &member_file(member)).await
    }

    /// Returns the bucket's tag for the file.
    pub(crate) async fn write(&self, path: &str, bytes: impl Into<Bytes>) -> Result<Option<String>, BackupError> {
        let written = self.store.put(&Path::from(path), bytes.into().into()).await;
        Ok(bare_tag(written.map_err(|error| self.failed(&error))?.e_tag.as_deref()))
    }

    /// A file that is gone already is no error.
    pub(crate) async fn remove(&self, path: &Path) -> Result<(), BackupError> {
        match self.store.delete(path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed(&error)),
        }
    }

    pub(crate) fn failed(&self, error: &object_store::Error) -> BackupError {
        BackupError::repository(&self.url, error)
    }

    /// The error of a read, for which a file that is not there is a fault of the backup.
    pub(crate) fn unreadable(&self, backup: &str, path: &str, error: &object_store::Error) -> BackupError {
        match error {
            object_store::Error::NotFound { .. } => BackupError::unusable(backup, format!("{path} is missing")),
            _ => self.failed(error),
        }
    }

    async fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>, BackupError> {
        self.store.list(Some(&Path::from(folder))).try_collect().await.map_err(|error| self.failed(&error))
    }

    async fn decode<T: DeserializeOwned>(&self, backup: &str, file: &str) -> Result<T, BackupError> {
        let path = path_of(backup, file);
        let read = async { self.store.get(&Path::from(path.as_str())).await?.bytes().await };
        let bytes = read.await.map_err(|error| self.unreadable(backup, &path, &error))?;
        decode_file(&bytes).map_err(|error| BackupError::unusable(backup, format!("{path}: {error}")))
    }
}
