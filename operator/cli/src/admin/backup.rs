//! `weir backup`: takes one now. The pages pass through this program, so a folder is one on this machine.

use anyhow::ensure;
use weir_backup::{PROTOCOL, Repository, Source};
use weir_config::{
    admin::BACKUP_PATH,
    wording::{bytes, counted},
};

use super::{api::Api, members::Members, output::Format};
use crate::bucket::BucketFlags;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder, or s3://bucket/prefix. Only what its last backup lacks is sent
    #[arg(long, value_name = "DIR_OR_URL")]
    to: String,
    /// Afterward, delete all but this many of the Broker's backups there [default: delete none]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    #[command(flatten)]
    bucket: BucketFlags,
}

pub async fn execute(api: Api, arguments: Arguments, format: Format) -> anyhow::Result<()> {
    ensure!(api.member().is_none(), "a backup is one instant of all members, so it takes no --member");
    let (location, mut sources) = (arguments.bucket.location(&arguments.to)?, Vec::new());
    for member in Members::of(api).await?.each {
        sources.push(Source::new(member.upgrade(BACKUP_PATH, PROTOCOL).await?));
    }
    let repository = Repository::create(&location)?;
    let summary = repository.take(sources).await?;
    let (name, messages, sent) = (&summary.name, counted(summary.messages, "message"), bytes(summary.sent_bytes));
    format.report(&summary, &format!("Backup {name} has {messages}; {sent} went to {}.", location.url))?;
    if let Some(keep) = arguments.keep {
        repository.prune(&summary, keep).await?;
    }
    Ok(())
}
