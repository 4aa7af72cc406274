//! Where backups go, and when.

use chrono::DateTime;
use croner::Cron;
use serde::{Deserialize, Serialize};

use crate::Secret;

pub const S3_SCHEME: &str = "s3://";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// A cron expression, in UTC.
    pub schedule: String,
    pub to: BackupLocation,
    /// How many of this broker's backups stay there.
    pub keep: u32,
}

impl Backup {
    /// The first time after `after_ms` that `schedule` names. The error says what is wrong with the schedule.
    pub fn next_time_ms(schedule: &str, after_ms: u64) -> Result<u64, String> {
        let cron: Cron = schedule.parse().map_err(|error| {
            format!("is not a cron expression such as \"0 2 * * *\" (minute, hour, day, month, weekday): {error}")
        })?;
        let after = DateTime::from_timestamp((after_ms / 1000) as i64, 0).unwrap_or_default();
        let next = cron.find_next_occurrence(&after, false).map_err(|_| "names no time that will come")?;
        Ok(next.timestamp_millis() as u64)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Restore {
    pub from: BackupLocation,
    /// The name of a backup. `None` is the newest.
    pub backup: Option<String>,
}

/// A folder, or a prefix in a bucket.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BackupLocation {
    /// `s3://bucket/prefix`, or a folder's path.
    pub url: String,
    /// The URL of an S3 server other than Amazon's.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub credentials: Option<BucketCredentials>,
    /// PEM authorities to trust instead of the system's.
    pub authority: Option<String>,
}

impl BackupLocation {
    /// Takes `s3://bucket/prefix`, a path, or `file://` and a path.
    pub fn at(url: &str) -> Result<Self, &'static str> {
        let url = url.strip_prefix("file://").unwrap_or(url);
        match url.strip_prefix(S3_SCHEME).map(|rest| rest.split('/').next().unwrap_or_default()) {
            None if url.contains(":/") || url.starts_with("s3:") => Err("must be s3://bucket/prefix, or a folder"),
            None if url.starts_with('~') => Err("starts with ~, which only a shell understands"),
            Some(bucket)
                if bucket.is_empty() || !bucket.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it)) =>
            {
                Err("must have a bucket's name after s3://")
            }
            _ => Ok(Self { url: url.into(), ..Self::default() }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BucketCredentials {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    #[serde(default)]
    pub session_token: Option<Secret>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistyped_bucket_is_not_taken_for_a_folder() {
        for url in ["s3:/bucket", "s3:bucket", "S3://bucket", "gs://bucket", "~/backups"] {
            assert!(BackupLocation::at(url).is_err(), "{url}");
        }
    }

    #[test]
    fn schedule_is_in_utc_and_one_that_never_comes_is_refused() {
        const HOUR_MS: u64 = 3_600_000;
        assert_eq!(Backup::next_time_ms("0 2 * * *", 0), Ok(2 * HOUR_MS));
        assert_eq!(Backup::next_time_ms("0 2 * * *", 2 * HOUR_MS + 1), Ok(26 * HOUR_MS));
        assert_eq!(Backup::next_time_ms("@hourly", 1), Ok(HOUR_MS));
        assert_eq!(Backup::next_time_ms("*/5 * * * * *", 5500), Ok(10_000));
        assert_eq!(Backup::next_time_ms("0 0 30 2 *", 0), Err("names no time that will come".into()));
        assert!(Backup::next_time_ms("nightly", 0).unwrap_err().starts_with("is not a cron expression"));
    }
}
