//! Backups, a restore and a standby: all that copies a broker's data as a whole. It runs on a thread of its own, so that
//! checking and hashing pages delays no bridge and no administrator.

mod backups;
mod copying;
mod former_primary;
mod promotion;
mod report;
mod restore;
mod serve;
mod standby;

use std::future::pending;
use std::io;
use std::thread::JoinHandle;

use tokio::sync::oneshot;
use weir_backup::BackupError;
use weir_engine::{CopyError, CopyPurpose};

pub(crate) use self::report::Reports;
pub(crate) use self::serve::{Fetcher, serve};
use crate::core::InForce;
use crate::security::ControlSecret;
use crate::system::spawn;
use crate::{Handle, Stopped};

#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error(transparent)]
    Copy(#[from] CopyError),
    #[error(transparent)]
    Stopped(#[from] Stopped),
    #[error("{0}")]
    Other(String),
}

/// The thread ends when the sender is dropped.
pub(crate) fn start(
    handle: Handle,
    secret: Option<ControlSecret>,
) -> io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()?;
    let (stop, stopping) = oneshot::channel();
    let thread = spawn("site", move || {
        runtime.block_on(async {
            tokio::select! {
                _ = stopping => {}
                () = run(&handle, secret.as_ref()) => {}
            }
        });
        runtime.shutdown_background();
    })?;
    Ok((stop, thread))
}

async fn run(handle: &Handle, secret: Option<&ControlSecret>) {
    while let Ok(handle) = handle.next_leadership().await {
        let copy_settings = |now: &InForce| {
            let broker = &now.configuration.broker;
            (now.lacks_secrets, broker.standby_of.clone(), broker.restore_from.clone(), now.role)
        };
        let backup_settings = |now: &InForce| (now.lacks_secrets, now.configuration.broker.backup.clone(), now.role);
        tokio::select! {
            () = handle.leadership_lost() => {}
            () = follow_settings(&handle, copy_settings, || tend_copy(&handle)) => {}
            () = follow_settings(&handle, backup_settings, || backups::run(&handle, secret)) => {}
        }
        handle.site.clear();
    }
}

/// Runs `work`, and starts it anew whenever the settings that it depends on change. Work that needs secrets which cannot
/// be opened waits for them.
async fn follow_settings<S: PartialEq, F: Future<Output = Result<(), Stopped>>>(
    handle: &Handle,
    settings_of: impl Fn(&InForce) -> S,
    work: impl Fn() -> F,
) {
    let mut in_force = handle.in_force.clone();
    loop {
        let now = in_force.borrow_and_update().clone();
        let settings = settings_of(&now);
        let working = async {
            if !now.lacks_secrets {
                _ = work().await;
            }
            pending().await
        };
        tokio::select! {
            biased;
            changed = async { in_force.wait_for(|now| settings_of(now) != settings).await.is_ok() } => if !changed {
                return;
            },
            () = working => {}
        }
    }
}

/// Brings the copy to where the settings want it.
async fn tend_copy(handle: &Handle) -> Result<(), Stopped> {
    // `weir restore` fills a store that has no configuration.
    if handle.revision().await?.revision == 0 {
        return Ok(());
    }
    if !handle.call(|core| core.engine().is_idle()).await? {
        handle.barrier().await?;
    }
    let (copy, broker) = (handle.call(|core| core.engine().copy_report()).await?, &handle.configuration().broker);
    match (copy, &broker.standby_of, &broker.restore_from) {
        (_, Some(primary), _) => standby::follow(handle, primary).await,
        (Some(copy), ..) if copy.as_of_ms.is_some() => promotion::promote_when_possible(handle).await,
        (Some(copy), _, Some(settings)) if copy.purpose == CopyPurpose::Restore => restore::run(handle, settings).await,
        (Some(_), ..) => promotion::give_up(handle).await,
        (None, _, restore) => {
            if restore.is_some() {
                restore::warn_if_unused(handle).await?;
            }
            former_primary::keep_out_of_service(handle).await
        }
    }
}

fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
