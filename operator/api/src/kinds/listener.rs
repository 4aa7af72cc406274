use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BrokerRef, ClientTls, Conditions, DeletionPolicy, Duration, LocalRef, schema::rule};

/// What to deliver, where, and how many at once.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1",
    kind = "Listener",
    namespaced,
    shortname = "wl",
    category = "weir",
    status = "ListenerStatus",
    doc = "Hands each message of a Queue or Topic to an HTTP endpoint, as a CloudEvent.",
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Sessions", type_ = "integer", json_path = ".status.activeSessions"),
    printcolumn(name = "Limited By", type_ = "string", json_path = ".status.limitedBy"),
    printcolumn(name = "Source", type_ = "string", json_path = ".spec.source.address", priority = 1),
    printcolumn(name = "Broker", type_ = "string", json_path = ".spec.brokerRef.name")
)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSpec {
    /// The Broker that runs it. Immutable.
    #[schemars(transform = rule("self == oldSelf", "brokerRef is immutable"))]
    pub broker_ref: BrokerRef,
    /// Where messages come from.
    pub source: ListenerSource,
    /// A JMS selector. Only matching messages are delivered.
    #[serde(default)]
    #[schemars(length(max = 16_384))]
    pub selector: String,
    /// Where messages go. A 2xx reply acknowledges one.
    pub endpoint: Endpoint,
    /// The ConnectionFactory that it takes its connection and sessions from, by default the Broker's.
    pub connection_factory_ref: Option<LocalRef>,
    /// The most deliveries at once. With 1, messages are delivered strictly in order.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = weir_config::LISTENER_SESSIONS_MAX))]
    pub max_sessions: u32,
    /// Failures of one message after which the listener stops itself. -1 is never.
    #[serde(default = "super::unlimited")]
    #[schemars(range(min = -1, max = 2_147_483_647))]
    pub max_retries: i64,
    /// False stops it once its deliveries have ended.
    #[serde(default = "super::enabled")]
    pub started: bool,
    /// Whether deleting the resource keeps its durable subscription to a topic, or destroys it with its messages.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListenerSource {
    /// The address of a Queue or Topic on this broker. A topic is read through a durable subscription.
    #[schemars(length(min = 1, max = 255))]
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// An `http://` or `https://` URL, without credentials.
    #[schemars(length(max = 2048))]
    #[schemars(transform = rule(
        "self.matches('^https?://[^/@?#]+([/?].*)?$')",
        "must be an http:// or https:// URL without credentials"
    ))]
    pub url: String,
    /// How long one delivery may take before it counts as failed.
    #[serde(default = "timeout")]
    pub timeout: Duration,
    /// A Secret whose keys and values are added to each request as headers.
    pub headers_secret_ref: Option<LocalRef>,
    /// Sends those headers to an `http://` URL too. Anyone on the network can then read them.
    #[serde(default)]
    pub allow_cleartext_headers: bool,
    /// TLS settings for an `https://` URL.
    pub tls: Option<ClientTls>,
}

fn timeout() -> Duration {
    "30s".into()
}

/// What the broker last reported.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ListenerStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// Waiting, Running, BackingOff, Draining, Stopped or Halted.
    pub state: Option<String>,
    /// Why it is in that state, as one CamelCase word.
    pub reason: Option<String>,
    /// The same in words.
    pub message: Option<String>,
    /// Deliveries in progress.
    pub active_sessions: Option<u64>,
    /// The limit that binds: maxSessions, sessions, threads or connections.
    pub limited_by: Option<String>,
    /// Messages delivered since the broker started.
    pub delivered: Option<u64>,
    /// Deliveries that failed since the broker started.
    pub failed: Option<u64>,
}
