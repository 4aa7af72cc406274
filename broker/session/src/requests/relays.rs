//! Which bridge a relay works for, and what it has the broker remember.

use weir_amqp::{Error, condition};
use weir_config::{RELAY_STATE_NOTE, relay_uid};
use weir_engine::Engine;

use crate::client::Client;
use crate::security::Principal;

/// The uid of the bridge whose relay the client has logged in as.
pub(super) fn bridge_uid(engine: &Engine, client: &Client) -> Result<String, Error> {
    if let Some(Principal::User(user)) = &client.principal
        && let Some(bridge) = engine.configuration().bridges.iter().find(|it| relay_uid(&it.id.uid) == user.id.uid)
    {
        return Ok(bridge.id.uid.clone());
    }
    Err(Error::new(condition::UNAUTHORIZED_ACCESS, "only the relay of one of this broker's bridges may ask that"))
}

/// The id of the state message that the relay keeps at this target. If there is none yet, `offered` is proposed, and
/// the relay asks again until it gets an id.
///
/// An empty state queue may as well mean that a relay which has died still holds the message, so only this note can tell
/// a first start from any other.
pub(super) fn state_id(engine: &mut Engine, bridge_uid: &str, target: &str, offered: Option<&str>) -> Option<String> {
    let (key, prefix) = (format!("{RELAY_STATE_NOTE}{bridge_uid}"), format!("{target} "));
    let noted = engine.service_notes().get(&key).and_then(|note| str::from_utf8(note).ok()?.strip_prefix(&prefix));
    if let Some(id) = noted {
        return Some(id.into());
    }
    if let Some(id) = offered {
        engine.note_service(key, Some(format!("{prefix}{id}").into()));
    }
    None
}
