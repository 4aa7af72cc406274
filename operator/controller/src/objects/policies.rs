use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};
use weir_api::{Attached, Bridge, Broker, Key, Resources, names};

use super::{MANAGER, OwnedKind, member_selector, object, relay::RELAY_NAME, selector};

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

/// The PodDisruptionBudget of one member. Each member has its own, because a node may hold a pod of every member, and
/// those pods may have nowhere else to go.
pub fn disruption_budget(broker: &Broker, member: u32) -> Value {
    let name = broker.name_any();
    let max_unavailable = broker.spec.disruption_budget.max_unavailable;
    let spec = json!({
        "selector": {"matchLabels": member_selector(&name, member)},
        "maxUnavailable": max_unavailable,
        "unhealthyPodEvictionPolicy": if max_unavailable == 0 { "IfHealthyBudget" } else { "AlwaysAllow" },
    });
    object(OwnedKind::PodDisruptionBudget, broker, &names::stateful_set(&name, member), spec)
}

/// The broker's NetworkPolicy, or `None` unless the Broker asks for one. It limits only incoming connections.
pub fn network_policy(broker: &Broker, resources: &Resources, operator_namespace: &str) -> Option<Value> {
    let (key, settings) = (Key::of(&broker.metadata), &broker.spec.network_policy);
    if !settings.enabled {
        return None;
    }
    let pods = |namespace: &str, labels: Value| json!({"namespaceSelector": {"matchLabels": {NAMESPACE_LABEL: namespace}}, "podSelector": {"matchLabels": labels}});
    let namespaces: BTreeSet<&String> = broker.spec.allowed_namespaces.iter().chain([&key.namespace]).collect();
    let admitted = json!({"matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": namespaces}]});
    let clients = settings.clients.as_ref().map_or(json!([{"namespaceSelector": admitted}]), |peers| json!(peers));
    let bridges = resources.bridges.iter().filter(|it| broker.admits(&Key::of(&it.metadata).namespace));
    let hosts: BTreeSet<Key> =
        bridges.filter(|it| it.other_brokers().any(|other| other == key)).map(Attached::broker).collect();
    let hosts: Value = hosts.iter().map(|host| pods(&host.namespace, selector(&host.name))).collect();

    let relayed = resources.attached::<Bridge>(&key).filter(|it| it.spec.relay.is_some());
    let relaying: BTreeSet<String> =
        relayed.map(|it| Key::of(&it.metadata).namespace).filter(|it| broker.admits(it)).collect();
    let relays: Value = relaying.iter().map(|it| pods(it, json!({"app.kubernetes.io/name": RELAY_NAME}))).collect();

    let rules = [
        (json!([pods(operator_namespace, json!({"app.kubernetes.io/name": MANAGER}))]), &[names::CONTROL_PORT][..]),
        (json!([{"podSelector": {"matchLabels": selector(&key.name)}}]), &[names::PEER_PORT, names::CONTROL_PORT]),
        (clients, &[names::AMQP_PORT, names::AMQPS_PORT, names::ADMIN_PORT]),
        (hosts, &[names::AMQP_PORT, names::AMQPS_PORT]),
        (relays, &[names::AMQPS_PORT]),
        (json!(settings.monitoring), &[names::METRICS_PORT]),
    ];
    // To Kubernetes an empty list of peers means everyone, so a rule for nobody is left out.
    let rules = rules.into_iter().filter(|(peers, _)| *peers != json!([])).map(|(peers, ports)| {
        let ports: Value = ports.iter().map(|port| json!({"protocol": "TCP", "port": port})).collect();
        json!({"from": peers, "ports": ports})
    });
    let ingress: Value = rules.collect();
    let spec =
        json!({"podSelector": {"matchLabels": selector(&key.name)}, "policyTypes": ["Ingress"], "ingress": ingress});
    Some(object(OwnedKind::NetworkPolicy, broker, &key.name, spec))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::tests::broker;

    #[test]
    fn empty_list_of_peers_admits_nobody() {
        let broker = broker(json!({"networkPolicy": {"enabled": true, "clients": [], "monitoring": []}}));
        let policy = network_policy(&broker, &Resources::default(), "weir-system").unwrap();
        let [rule, own] = &policy["spec"]["ingress"].as_array().unwrap()[..] else { panic!("{policy}") };
        assert_eq!(rule["ports"], json!([{"protocol": "TCP", "port": 8443}]));
        assert_eq!(own["from"], json!([{"podSelector": policy["spec"]["podSelector"]}]));
    }
}
