//! The notes of bridges and listeners that follow the configuration.

use weir_client::notes::{DESTROYED, HALTED};
use weir_config::{Configuration, Endpoint, RELAY_STATE_NOTE, Update};
use weir_engine::Engine;

use crate::core::Core;

/// Records what a resolved update destroys, in the entry that stores the update, so that a crash leaves no subscription
/// behind. It also removes the notes that the update outdates.
pub(crate) fn follow_update(engine: &mut Engine, before: &Configuration, update: &Update) {
    let next = &update.configuration;
    let is_declared = |uid: &str| {
        next.bridges.iter().any(|bridge| bridge.id.uid == uid) || next.listeners.iter().any(|it| it.id.uid == uid)
    };
    let is_outdated = |key: &&String| {
        key.strip_prefix(HALTED).or(key.strip_prefix(RELAY_STATE_NOTE)).is_some_and(|uid| !is_declared(uid))
            || key.strip_prefix(DESTROYED).is_some_and(is_declared)
    };
    for key in engine.service_notes().keys().filter(is_outdated).cloned().collect::<Vec<_>>() {
        engine.note_service(key, None);
    }
    if before.is_away() {
        return;
    }
    for uid in update.destroy.iter().filter(|uid| !is_declared(uid)) {
        let mut destroyed = Configuration {
            bridges: before.bridges.iter().filter(|bridge| bridge.id.uid == *uid).cloned().collect(),
            listeners: before.listeners.iter().filter(|listener| listener.id.uid == *uid).cloned().collect(),
            ..Configuration::default()
        };
        // A listener unsubscribes without its secrets. The next process may be unable to open them, as `weir run` is.
        for listener in &mut destroyed.listeners {
            listener.endpoint = Endpoint::default();
        }
        if !destroyed.bridges.is_empty() || !destroyed.listeners.is_empty() {
            let json = serde_json::to_vec(&destroyed).expect("a configuration is plain JSON");
            engine.note_service(format!("{DESTROYED}{uid}"), Some(json.into()));
        }
    }
}

/// The bridges and listeners whose destruction an earlier process did not finish, all stopped, and their uids.
pub(super) fn unfinished_destructions(core: &mut Core) -> (Configuration, Vec<String>) {
    let (mut all, mut uids) = (Configuration::default(), Vec::new());
    let notes = core.engine().service_notes().iter();
    let notes: Vec<_> =
        notes.filter_map(|(key, json)| Some((key.strip_prefix(DESTROYED)?.to_owned(), json.clone()))).collect();
    for (uid, json) in notes {
        match serde_json::from_slice(&json).map(|stored| open(core, stored)) {
            Ok((destroyed, true)) => {
                all.bridges.extend(destroyed.bridges);
                all.listeners.extend(destroyed.listeners);
                uids.push(uid);
            }
            _ => {
                tracing::warn!(uid, "cannot finish destroying a subscription without the credentials that were stored");
                core.engine_mut().note_service(format!("{DESTROYED}{uid}"), None);
            }
        }
    }
    for bridge in &mut all.bridges {
        bridge.started = false;
    }
    for listener in &mut all.listeners {
        listener.started = false;
    }
    (all, uids)
}

/// Opens the stored secrets, and returns whether that gave all that is needed. `weir run` cannot open those of its last
/// process. A bridge then frees what it had in doubt without asking its target, and so needs only those of its source.
fn open(core: &mut Core, mut stored: Configuration) -> (Configuration, bool) {
    if let whole @ (_, true) = core.keyring.open(&stored) {
        return whole;
    }
    for target in stored.bridges.iter_mut().filter_map(|bridge| bridge.target.remote.as_mut()) {
        target.credentials = None;
        target.tls.key_pair = None;
    }
    core.keyring.open(&stored)
}
