//! Keeps the former primary of a promoted standby out of service, so that the two do not both serve.

use std::time::Duration;

use tokio::time::sleep;
use weir_config::Configuration;

use super::{SiteError, now_ms, standby};
use crate::{Handle, Stopped};

/// A configuration that has only `standby_of`, with its secrets sealed.
const NOTE: &str = "site:primary";
/// When this broker began to tell its former primary.
const SINCE_NOTE: &str = "site:promoted-at";
/// A site that has been silent for this long is taken to be gone for good.
const TELLING_MS_MAX: u64 = 30 * 24 * 3_600_000;
const INTERVAL: Duration = Duration::from_secs(2);

/// Stores how to reach the primary, since promoting is removing that from the configuration.
pub(super) async fn remember(handle: &Handle) -> Result<(), Stopped> {
    let mut note = Configuration::default();
    note.broker.standby_of = handle.call(|core| core.engine().configuration().broker.standby_of.clone()).await?;
    if note.broker.standby_of.is_none() {
        return Ok(());
    }
    handle.write_note(SINCE_NOTE, None::<&u64>).await?;
    handle.write_note(NOTE, Some(&note)).await
}

pub(super) async fn forget(handle: &Handle) -> Result<(), Stopped> {
    handle.site.progress().former_primary_fault = None;
    handle.write_note(NOTE, None::<&Configuration>).await
}

/// Tells the former primary again and again, until it is a standby with a whole copy or has other data.
pub(super) async fn keep_out_of_service(handle: &Handle) -> Result<(), Stopped> {
    let Some(stored) = handle.read_note::<Configuration>(NOTE).await? else { return Ok(()) };
    let known = handle.call(move |core| {
        let data_id = core.engine().data_source()?.ids.data;
        let (opened, is_whole) = core.keyring.open(&stored);
        Some((data_id, opened.broker.standby_of?, is_whole))
    });
    let Some((data_id, primary, has_credentials)) = known.await? else { return forget(handle).await };
    let since_ms = handle.read_note(SINCE_NOTE).await?.unwrap_or_else(now_ms);
    handle.write_note(SINCE_NOTE, Some(&since_ms)).await?;
    while now_ms() < since_ms + TELLING_MS_MAX {
        let told = async {
            if !has_credentials {
                return Err(SiteError::Other("the stored login can no longer be opened".into()));
            }
            Ok(standby::connect(&primary).await?.supersede(data_id).await?)
        };
        let fault = match told.await {
            Ok(true) => break,
            Ok(false) => None,
            Err(error) => Some(format!("{}: {error}", primary.url)),
        };
        let earlier = std::mem::replace(&mut handle.site.progress().former_primary_fault, fault.clone());
        if let (None, Some(fault)) = (earlier, fault) {
            handle.announce(true, "FormerPrimaryNotTold", format!("{fault}; keep it out of service yourself"));
        }
        sleep(INTERVAL).await;
    }
    forget(handle).await
}
