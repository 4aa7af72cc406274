//! How the site's work stands.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_config::site::{BackupStatus, RestoreStatus, SiteRole, SiteStatus, StandbyState, StandbyStatus};

use super::backups::{self, History};
use crate::core::Core;

/// What is known only to the tasks of this leadership.
#[derive(Default)]
pub(super) struct Progress {
    /// What is wrong with the restore, the standby's copy or its promotion.
    pub copy_fault: Option<String>,
    /// The primary was last found to have nothing that the copy lacks at this time.
    pub current_at_ms: Option<u64>,
    /// The standby's own messages are down to those that its primary lacks.
    pub has_compared: bool,
    pub former_primary_fault: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Reports(Arc<Mutex<Progress>>);

impl Reports {
    pub(super) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn clear(&self) {
        *self.progress() = Progress::default();
    }

    pub(crate) fn status(&self, core: &Core) -> SiteStatus {
        let (engine, progress) = (core.engine(), self.progress());
        let (role, copy) = (engine.role(), engine.copy_report());
        let restore = match (role, engine.data_source().and_then(|source| source.backup.clone())) {
            (SiteRole::Restoring, _) => Some(RestoreStatus {
                backup: copy.as_ref().and_then(|copy| copy.source.as_ref()?.backup.clone()),
                done: false,
                messages: copy.as_ref().map_or(0, |copy| copy.messages),
                fault: progress.copy_fault.clone(),
            }),
            (_, Some(backup)) => Some(RestoreStatus { backup: Some(backup), done: true, ..RestoreStatus::default() }),
            (_, None) => None,
        };
        SiteStatus {
            role,
            standby: if role == SiteRole::Standby { Some(standby(core, &progress)) } else { None },
            restore,
            backup: backup(core),
            former_primary_fault: progress.former_primary_fault.clone(),
        }
    }
}

fn standby(core: &Core, progress: &Progress) -> StandbyStatus {
    let (engine, copy) = (core.engine(), core.engine().copy_report());
    let as_of_ms = copy.as_ref().and_then(|copy| copy.as_of_ms).map(|ms| ms.max(progress.current_at_ms.unwrap_or(0)));
    let is_held = engine.configuration().broker.standby_of.is_none() && engine.own_messages() > 0;
    let state = match (&progress.copy_fault, as_of_ms) {
        (Some(_), _) if is_held => StandbyState::PromotionHeld,
        (Some(_), _) => StandbyState::Retrying,
        (None, None) => StandbyState::Copying,
        (None, Some(_)) if progress.current_at_ms.is_none() => StandbyState::Retrying,
        (None, Some(_)) => StandbyState::Following,
    };
    StandbyStatus {
        state,
        lag_seconds: as_of_ms.map(|ms| core.frontend.now_ms().saturating_sub(ms).div_ceil(1000)),
        messages: copy.map_or(0, |copy| copy.messages),
        unshared_messages: if progress.has_compared || is_held { Some(engine.own_messages()) } else { None },
        message: progress.copy_fault.clone().unwrap_or_default(),
    }
}

fn backup(core: &Core) -> Option<BackupStatus> {
    let (engine, configuration) = (core.engine(), core.engine().configuration());
    if configuration.broker.backup.is_none() || engine.role() != SiteRole::Serving {
        return None;
    }
    let History { since_ms, last, fault, .. } =
        serde_json::from_slice(engine.service_notes().get(backups::NOTE)?).ok()?;
    let age_ms = core.frontend.now_ms().saturating_sub(last.as_ref().map_or(since_ms, |last| last.at_ms));
    Some(BackupStatus { last, age_seconds: age_ms / 1000, fault })
}
