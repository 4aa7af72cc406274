//! The parts of a Broker's status that are about backups, a restore and a standby.

use k8s_openapi::jiff::Timestamp;
use weir_api::{BackupStatus, BrokerStatus, RestoreStatus, StandbyStatus};
use weir_config::site::{SiteRole, SiteStatus, StandbyState};

use super::Problem;

/// Why the Broker is not Ready, although it runs as declared. A standby is Ready.
pub(super) fn problem(site: &SiteStatus) -> Option<Problem> {
    match (site.role, site.restore.as_ref().and_then(|restore| restore.fault.as_ref())) {
        (SiteRole::Restoring, Some(fault)) => Some(Problem::new("RestoreFailed", fault)),
        (SiteRole::Restoring, None) => Some(Problem::new("Restoring", "it is being restored from a backup")),
        (SiteRole::Superseded, _) => {
            Some(Problem::new("Superseded", "its standby has been promoted; give it spec.standbyOf that site"))
        }
        (SiteRole::Standby, _) => {
            let held = site.standby.as_ref().filter(|standby| standby.state == StandbyState::PromotionHeld);
            held.map(|standby| Problem::new("PromotionHeld", &standby.message))
        }
        (SiteRole::Serving, _) => None,
    }
}

/// The condition `BackedUp`.
pub(super) fn backed_up(site: &SiteStatus) -> Option<Result<&'static str, Problem>> {
    let backup = site.backup.as_ref()?;
    Some(match (&backup.fault, &backup.last) {
        (Some(fault), _) => Err(Problem::new("BackupFailed", fault)),
        (None, None) => Err(Problem::new("NoBackupYet", "the first backup is taken when spec.backup.schedule says")),
        (None, Some(_)) => Ok("BackupTaken"),
    })
}

/// The condition `Following`.
pub(super) fn following(site: &SiteStatus) -> Option<Result<&'static str, Problem>> {
    let standby = site.standby.as_ref()?;
    Some(match standby.state {
        StandbyState::Following => Ok("Following"),
        StandbyState::Copying => {
            Err(Problem::new("Copying", "its first copy is not whole, so it cannot be promoted yet"))
        }
        StandbyState::Retrying if standby.message.is_empty() => Err(Problem::new("Retrying", "it is connecting")),
        state => Err(Problem::new(&format!("{state:?}"), &standby.message)),
    })
}

/// The condition `Restored`, for a Broker that has `restoreFrom`.
pub(super) fn restored(site: &SiteStatus) -> Result<&'static str, Problem> {
    match &site.restore {
        Some(restore) if restore.done => Ok("Restored"),
        Some(_) => Err(Problem::new("Restoring", "the condition Ready says how far it is")),
        None => Err(Problem::new(
            "NotRestored",
            "spec.restoreFrom is used only by empty volumes, and with several members only by a new Broker",
        )),
    }
}

/// The condition `FormerPrimaryTold`, which a promoted standby has while it is false.
pub(super) fn former_primary_told(site: &SiteStatus) -> Option<Result<&'static str, Problem>> {
    let fault = site.former_primary_fault.as_ref()?;
    Some(Err(Problem::new("Unreachable", format!("it may still be serving; {fault}"))))
}

/// A status that has only the site's fields. `all_answer` says that `site` speaks for every member.
pub(super) fn fields(site: Option<&SiteStatus>, all_answer: bool, old: Option<&BrokerStatus>) -> BrokerStatus {
    let old_restore = old.and_then(|old| old.restore.clone());
    let Some(site) = site else {
        return BrokerStatus {
            backup: old.and_then(|old| old.backup.clone()),
            restore: old_restore,
            ..Default::default()
        };
    };
    let was_done = old_restore.as_ref().is_some_and(|restore| restore.done);
    let restore = site.restore.as_ref().map(|restore| RestoreStatus {
        backup: restore.backup.clone(),
        done: restore.done && (all_answer || was_done),
    });
    let backup = site.backup.as_ref().and_then(|backup| backup.last.as_ref()).map(|last| BackupStatus {
        last_name: Some(last.name.clone()),
        last_time: Timestamp::from_second((last.at_ms / 1000) as i64).ok().map(|time| time.to_string()),
        messages: Some(last.messages),
    });
    let standby = site.standby.as_ref().map(|standby| StandbyStatus {
        state: format!("{:?}", standby.state),
        lag_seconds: standby.lag_seconds,
        messages: standby.messages,
        unshared_messages: standby.unshared_messages,
    });
    let role = Some(format!("{:?}", site.role));
    BrokerStatus { role, backup, restore: restore.or(old_restore), standby, ..Default::default() }
}
