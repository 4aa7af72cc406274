//! Decides when an upgrade becomes final. It goes only by what the pods report, so it needs no stored state and no
//! clock.

use weir_format::FORMAT_VERSION;

use super::{Member, Stage};
use crate::status::Problem;

/// Why the broker may not move to the operator's format yet, if it may not.
pub fn obstacle<'a>(members: impl IntoIterator<Item = &'a Member>, served_ms_min: u64) -> Option<String> {
    let mut is_early = false;
    // A joining member has no data that a rollback would need, and takes its format from member 0.
    for member in members.into_iter().filter(|member| member.shape.stage != Stage::Joining) {
        for replica in &member.replicas[..member.shape.pods.into()] {
            let Some(report) = &replica.report else { return Some(format!("pod {} does not answer", replica.name)) };
            if report.newest_format < FORMAT_VERSION {
                return Some(format!(
                    "pod {} runs a release that reads only format {}",
                    replica.name, report.newest_format
                ));
            }
            is_early |= report.uptime_ms < served_ms_min;
        }
        if let Some(lag) = member.lag() {
            return Some(lag);
        }
    }
    if is_early {
        return Some("not every pod has served on this release for spec.finalizeUpgradeAfter".into());
    }
    None
}

/// The condition `UpgradeFinal`, from the newest and the oldest format of any member.
pub fn condition(newest: u32, oldest: u32, obstacle: Option<&str>) -> Result<&'static str, Problem> {
    if oldest >= FORMAT_VERSION {
        return Ok("Final");
    }
    if newest > oldest {
        return Err(Problem::new("Finalizing", format!("the members are moving to format {newest}")));
    }
    let waits = obstacle.map(|why| format!(", because {why}")).unwrap_or_default();
    Err(Problem::new("RollbackPossible", format!("it is on format {oldest} and not yet on {FORMAT_VERSION}{waits}")))
}
