//! Lets a backup or a standby in. It sees every message, so it has to be allowed everything.

use http::StatusCode;
use hyper_util::rt::TokioIo;
use tokio::sync::Semaphore;
use weir_backup::PROTOCOL;
use weir_config::audit::{BACKUP, EXPORT};

use super::caller::Caller;
use super::reply::{self, Failure, Response};
use super::{Request, audit, input};
use crate::site::{self, Fetcher};

/// Each holds a checkpoint's files on the disk, and its page table in memory.
static FETCHERS: Semaphore = Semaphore::const_new(8);

pub(super) fn open(caller: Caller, fetcher: Fetcher, mut request: Request) -> Result<Response, Failure> {
    let (action, what) = if fetcher == Fetcher::Backup { (BACKUP, "a backup") } else { (EXPORT, "a standby") };
    caller
        .check_manages_broker(what)
        .inspect_err(|failure| audit::record_if_refused(&caller, action, what, failure))?;
    input::check_upgrade(&request, PROTOCOL)?;
    let busy = |_| Failure::new(StatusCode::TOO_MANY_REQUESTS, "too many backups and standbys are connected");
    let permit = FETCHERS.try_acquire().map_err(busy)?;
    let upgrading = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(upgraded) = upgrading.await else { return };
        let record = caller.record(action, format!("every message, to {what}"));
        let is_allowed = || caller.check_manages_broker(what).is_ok();
        site::serve(&caller.handle, TokioIo::new(upgraded), fetcher, Some(record), &is_allowed).await;
        drop(permit);
    });
    Ok(reply::switch_to(PROTOCOL))
}
