use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ClientTls, ResourceId, Secret};

/// The most deliveries in parallel for one listener, and the most listener threads of a broker.
pub const LISTENER_SESSIONS_MAX: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Listener {
    pub id: ResourceId,
    /// A queue or a topic of this broker. A topic is read through a durable subscription.
    pub address: String,
    pub selector: String,
    pub endpoint: Endpoint,
    /// The uid of a connection factory.
    pub factory: Option<String>,
    pub max_sessions: u32,
    /// Failures of one message after which the listener stops itself.
    pub max_retries: Option<u32>,
    pub started: bool,
}

impl Default for Listener {
    fn default() -> Self {
        Self {
            id: ResourceId::default(),
            address: String::new(),
            selector: String::new(),
            endpoint: Endpoint::default(),
            factory: None,
            max_sessions: 1,
            max_retries: None,
            started: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Endpoint {
    pub url: String,
    pub timeout_ms: u64,
    pub headers: BTreeMap<String, Secret>,
    pub tls: ClientTls,
}

impl Default for Endpoint {
    fn default() -> Self {
        Self { url: String::new(), timeout_ms: 30_000, headers: BTreeMap::new(), tls: ClientTls::default() }
    }
}
