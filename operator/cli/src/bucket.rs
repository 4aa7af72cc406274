//! The flags and variables by which `weir backup` and `weir restore` reach a bucket.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use http::Uri;
use weir_config::{BackupLocation, BucketCredentials, S3_SCHEME, Secret, is_loopback_host};

#[derive(clap::Args)]
#[command(next_help_heading = "Reaching a bucket, with $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY")]
pub struct BucketFlags {
    /// An S3 server other than Amazon's
    #[arg(long, value_name = "URL", env = "AWS_ENDPOINT_URL")]
    endpoint: Option<String>,
    /// The bucket's region [default: us-east-1]
    #[arg(long, value_name = "NAME", env = "AWS_REGION")]
    region: Option<String>,
    /// PEM authorities to trust for the S3 server [default: the system's]
    #[arg(long, value_name = "FILE", env = "AWS_CA_BUNDLE")]
    bucket_ca_file: Option<PathBuf>,
}

impl BucketFlags {
    pub fn location(&self, url: &str) -> anyhow::Result<BackupLocation> {
        let location = BackupLocation::at(url).map_err(|cause| anyhow!("{url:?} {cause}"))?;
        if !url.starts_with(S3_SCHEME) {
            return Ok(location);
        }
        let variable = |name| env::var(name).with_context(|| format!("a bucket needs ${name}"));
        let credentials = BucketCredentials {
            access_key_id: variable("AWS_ACCESS_KEY_ID")?,
            secret_access_key: Secret::new(variable("AWS_SECRET_ACCESS_KEY")?),
            session_token: variable("AWS_SESSION_TOKEN").ok().map(Secret::new),
        };
        if let Some(endpoint) = &self.endpoint {
            let url: Uri = endpoint.parse().unwrap_or_default();
            ensure!(
                matches!(url.scheme_str(), Some("http" | "https")),
                "the endpoint must start with https:// or http://"
            );
            let is_private = url.scheme_str() == Some("https") || url.host().is_some_and(is_loopback_host);
            ensure!(is_private || credentials.session_token.is_none(), "$AWS_SESSION_TOKEN takes an https:// endpoint");
        }
        let read = |path: &PathBuf| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        Ok(BackupLocation {
            endpoint: self.endpoint.clone(),
            region: self.region.clone(),
            credentials: Some(credentials),
            authority: self.bucket_ca_file.as_ref().map(read).transpose()?,
            ..location
        })
    }
}
