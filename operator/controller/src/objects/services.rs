use kube::ResourceExt;
use serde_json::{Value, json};
use weir_api::{Broker, ServiceType, names};
use weir_config::HOME_MEMBER;

use super::{OwnedKind, labels, member_selector, object, selector, without_nulls};

fn ports(broker: &Broker, internal: bool) -> Vec<Value> {
    let ports = [
        ("amqp", names::AMQP_PORT, internal || !broker.requires_tls()),
        ("amqps", names::AMQPS_PORT, true),
        ("admin", names::ADMIN_PORT, internal),
        ("metrics", names::METRICS_PORT, internal),
    ];
    let offered = ports.into_iter().filter(|(_, _, offered)| *offered);
    offered.map(|(name, port, _)| json!({"name": name, "port": port, "targetPort": name, "protocol": "TCP"})).collect()
}

/// The Service that clients connect to.
pub fn client_service(broker: &Broker) -> Value {
    let (name, settings) = (broker.name_any(), &broker.spec.service);
    let balanced = settings.type_ == ServiceType::LoadBalancer;
    let mut serving = selector(&name);
    serving[names::SERVING_LABEL] = "true".into();
    let source_ranges = if balanced { settings.load_balancer_source_ranges.as_ref() } else { None };
    let spec = json!({
        "type": settings.type_,
        "selector": serving,
        "ports": ports(broker, settings.type_ == ServiceType::ClusterIp),
        "loadBalancerSourceRanges": source_ranges,
    });
    let mut service = object(OwnedKind::Service, broker, &name, spec);
    service["metadata"]["labels"] = labels(&name, settings.labels.as_ref());
    service["metadata"]["annotations"] = json!(settings.annotations);
    without_nulls(service)
}

/// The Service for other brokers' bridges, which only the home member serves.
pub fn home_service(broker: &Broker) -> Value {
    let name = broker.name_any();
    let mut serving = member_selector(&name, HOME_MEMBER);
    serving[names::SERVING_LABEL] = "true".into();
    let spec = json!({"selector": serving, "ports": ports(broker, true)});
    object(OwnedKind::Service, broker, &names::home_service(&name), spec)
}

/// The Service that gives pods their DNS names. Replicas need those names in order to become ready, so it also lists
/// pods that are not ready.
pub fn headless_service(broker: &Broker) -> Value {
    let name = broker.name_any();
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector(&name), "ports": ports(broker, true)});
    object(OwnedKind::Service, broker, &names::headless_service(&name), spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::tests::broker;

    #[test]
    fn service_that_leaves_the_cluster_carries_only_amqp() {
        let service = client_service(&broker(json!({"service": {"type": "LoadBalancer"}, "tls": {"secretName": "t"}})));
        let ports: Vec<&Value> =
            service["spec"]["ports"].as_array().unwrap().iter().map(|port| &port["port"]).collect();
        assert_eq!(ports, [5672, 5671]);
    }
}
