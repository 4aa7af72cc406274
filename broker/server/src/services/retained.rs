//! The subscriptions that this broker's bridges and listeners have left behind.

use std::collections::HashSet;

use weir_config::status::RetainedSubscription;
use weir_engine::Engine;

pub(super) fn subscriptions(engine: &Engine, store_id: &str) -> Vec<RetainedSubscription> {
    let configuration = engine.configuration();
    let bridges =
        configuration.bridges.iter().filter(|bridge| bridge.durability_enabled && bridge.source.remote.is_none());
    let bridges = bridges.map(|bridge| (weir_bridge::identity(&bridge.id, store_id), bridge.source.address.as_str()));
    let listeners = configuration.listeners.iter().map(|it| (weir_listener::identity(&it.id), it.address.as_str()));
    let in_use: HashSet<(String, &str)> = bridges.chain(listeners).collect();
    let mut retained = Vec::new();
    for (subscription, cursor, address, messages) in engine.all_subscriptions() {
        let key = &subscription.key;
        if !key.durable {
            continue;
        }
        let Some(client_id) = &key.client else { continue };
        let is_ours = weir_listener::is_identity(client_id) || weir_bridge::is_identity(client_id, store_id);
        if is_ours && !in_use.contains(&(client_id.clone(), subscription.address(address))) {
            let (namespace, client_id) = (key.namespace.clone(), client_id.clone());
            retained.push(RetainedSubscription {
                address: address.into(),
                id: cursor.0,
                namespace,
                client_id,
                messages,
            });
        }
    }
    retained.sort_by_key(|subscription| subscription.id);
    retained
}
