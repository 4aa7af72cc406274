//! Salvage as the broker starts, for a pod that nobody can enter because its broker keeps stopping.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use weir_store::Volume;

use crate::StartError;

/// Holds the request that was last acted on. A pod is given the same one at every start, and later damage must stop it.
const LAST_REQUEST: &str = "salvaged";

/// Returns what it did, in words.
pub(crate) fn once(volume: &Volume, data: &Path, request: &str) -> Result<Option<String>, StartError> {
    let path = data.join(LAST_REQUEST);
    if fs::read(&path).is_ok_and(|last| last == request.as_bytes()) {
        return Ok(None);
    }
    let mut summary = None;
    // A replica's group rebuilds it, and a new store has nothing to salvage.
    if !volume.is_blank()? && weir_replica::may_salvage(volume) {
        let report = weir_engine::salvage(volume, 0, true)?;
        for finding in &report.findings {
            tracing::warn!("damaged: {finding}");
        }
        let mut text = format!("salvage found {} faults and kept {} messages", report.findings.len(), report.kept);
        for (address, count) in &report.lost {
            text += &format!("; it dropped {count} of {address:?}");
        }
        summary = Some(text);
    }
    let mut file = File::create(path)?;
    file.write_all(request.as_bytes())?;
    file.sync_all()?;
    Ok(summary)
}
