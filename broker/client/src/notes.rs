//! What bridges and listeners leave in their broker's store, to find after a restart.

use std::fmt::Debug;

use ring::digest::{SHA256, digest};
use weir_config::ResourceId;

use crate::LocalBroker;

/// With a uid, the key of why the resource has stopped itself.
pub const HALTED: &str = "halted:";
/// With a uid, the key of a resource whose subscription is yet to be destroyed.
pub const DESTROYED: &str = "destroyed:";
/// With a namespace and a name, the key of the messages that a stopped bridge has taken and not yet sent.
pub const PARKED: &str = "parked:";

/// `Debug` leaves secrets out, so the store gets no hash of one.
fn fingerprint(settings: &impl Debug) -> Vec<u8> {
    digest(&SHA256, format!("{settings:?}").as_bytes()).as_ref().to_vec()
}

/// Records that the resource has stopped itself, for as long as it has these settings.
pub async fn halt(local_broker: &dyn LocalBroker, id: &ResourceId, settings: &impl Debug, reason: &str, message: &str) {
    let note = [fingerprint(settings), format!("{reason} {message}").into_bytes()].concat();
    local_broker.write_note(format!("{HALTED}{}", id.uid), Some(note)).await;
}

/// The reason and the message of a halt that still holds. One for other settings is forgotten.
pub async fn current_halt(
    local_broker: &dyn LocalBroker,
    id: &ResourceId,
    settings: &impl Debug,
) -> Option<(String, String)> {
    let note = local_broker.read_note(format!("{HALTED}{}", id.uid)).await?;
    let Some(text) = note.strip_prefix(fingerprint(settings).as_slice()) else {
        resume(local_broker, id).await;
        return None;
    };
    let (reason, message) = str::from_utf8(text).ok()?.split_once(' ')?;
    Some((reason.into(), message.into()))
}

pub async fn resume(local_broker: &dyn LocalBroker, id: &ResourceId) {
    local_broker.write_note(format!("{HALTED}{}", id.uid), None).await;
}

pub async fn finish_destruction(local_broker: &dyn LocalBroker, id: &ResourceId) {
    local_broker.write_note(format!("{DESTROYED}{}", id.uid), None).await;
}
