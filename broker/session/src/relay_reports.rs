//! What the relays of this broker's bridges have said lately.

use rustc_hash::FxHashMap;
use weir_config::status::RelayReport;

/// A relay reports every second.
const REPORT_LIFETIME_MS: u64 = 5000;

/// The latest report of each relay, and its time, by the uid of its bridge.
#[derive(Default)]
pub(crate) struct RelayReports(FxHashMap<String, (RelayReport, u64)>);

impl RelayReports {
    pub(crate) fn add(&mut self, bridge_uid: String, report: RelayReport, now_ms: u64) {
        if self.0.insert(bridge_uid, (report, now_ms)).is_none() {
            self.0.retain(|_, (_, at_ms)| now_ms < *at_ms + REPORT_LIFETIME_MS);
        }
    }

    pub(crate) fn get(&self, bridge_uid: &str, now_ms: u64) -> Option<&RelayReport> {
        let (report, at_ms) = self.0.get(bridge_uid)?;
        if now_ms < at_ms + REPORT_LIFETIME_MS { Some(report) } else { None }
    }
}
