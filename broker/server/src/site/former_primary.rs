//! Keeps the former primary of a promoted standby out of service, so that the two do not both serve.

use std::time::Duration;

use tokio::time::sleep;
use weir_config::Configuration;

use super::{SiteError, standby};
use crate::{Handle, Stopped};

/// A configuration that has only `standby_of`, with its secrets sealed.
const NOTE: &str = "site:primary";
const INTERVAL: Duration = Duration::from_secs(2);

/// Stores how to reach the primary, since promoting is removing that from the configuration.
pub(super) async fn remember(handle: &Handle) -> Result<(), Stopped> {
    let mut note = Configuration::default();
    note.broker.standby_of = handle.call(|core| core.engine().configuration().broker.standby_of.clone()).await?;
    if note.broker.standby_of.is_none() {
        return Ok(());
    }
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
    if !has_credentials {
        let fault = format!("{} cannot be told, because the stored login can no longer be opened", primary.url);
        handle.site.progress().former_primary_fault = Some(fault.clone());
        handle.announce(true, "FormerPrimaryNotTold", format!("{fault}; keep it out of service yourself"));
        return Ok(());
    }
    loop {
        let told = async { Ok::<_, SiteError>(standby::connect(&primary).await?.supersede(data_id).await?) };
        let fault = match told.await {
            Ok(true) => break,
            Ok(false) => None,
            Err(error) => Some(format!("{}: {error}", primary.url)),
        };
        handle.site.progress().former_primary_fault = fault;
        sleep(INTERVAL).await;
    }
    forget(handle).await
}
