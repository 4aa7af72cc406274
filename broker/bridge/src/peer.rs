//! The brokers that a bridge can tell apart.

use http::Uri;
use weir_client::Client;
use weir_config::{BridgeEnd, DestinationKind};

/// Service Bus names no product when it opens, so it is known by its host.
const SERVICE_BUS_DOMAINS: [&str; 4] = [
    ".servicebus.windows.net",
    ".servicebus.usgovcloudapi.net",
    ".servicebus.chinacloudapi.cn",
    ".servicebus.cloudapi.de",
];

/// The broker at one end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Weir { store_id: String },
    RabbitMq,
    ActiveMqClassic,
    ServiceBus,
    Other,
}

impl Peer {
    pub(crate) fn identify(client: &Client, end: &BridgeEnd) -> Self {
        match (client.peer_property("product"), client.peer_property("weir:store-id")) {
            (Some("Weir"), Some(store_id)) => Self::Weir { store_id: store_id.into() },
            (Some("RabbitMQ"), _) => Self::RabbitMq,
            (Some("ActiveMQ"), _) => Self::ActiveMqClassic,
            _ if is_service_bus(end) => Self::ServiceBus,
            _ => Self::Other,
        }
    }

    pub(crate) fn is_weir(&self) -> bool {
        matches!(self, Self::Weir { .. })
    }

    /// The end's address as this broker wants it. ActiveMQ Classic takes any address without a prefix for a queue's.
    pub(crate) fn address(&self, end: &BridgeEnd) -> String {
        if *self == Self::ActiveMqClassic && end.kind == DestinationKind::Topic && !end.address.starts_with("topic://")
        {
            return format!("topic://{}", end.address);
        }
        end.address.clone()
    }
}

fn is_service_bus(end: &BridgeEnd) -> bool {
    let Some(remote) = &end.remote else { return false };
    let url: Uri = remote.url.parse().unwrap_or_default();
    let host = remote.tls.server_name.as_deref().or(url.host()).unwrap_or_default().to_ascii_lowercase();
    SERVICE_BUS_DOMAINS.iter().any(|domain| host.trim_end_matches('.').ends_with(domain))
}
