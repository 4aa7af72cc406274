use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BrokerRef, Conditions, Duration, schema::rule};

/// Pool sizes, waits and pacing.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1",
    kind = "ConnectionFactory",
    plural = "connectionfactories",
    namespaced,
    shortname = "wcf",
    category = "weir",
    status = "ConnectionFactoryStatus",
    doc = "Limits on the connections of the Users and Listeners that name it.",
    printcolumn(name = "Connections", type_ = "integer", json_path = ".status.connections"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"),
    printcolumn(name = "Sessions", type_ = "integer", json_path = ".status.sessions"),
    printcolumn(name = "Broker", type_ = "string", json_path = ".spec.brokerRef.name")
)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionFactorySpec {
    /// The Broker that enforces it. Immutable.
    #[schemars(transform = rule("self == oldSelf", "brokerRef is immutable"))]
    pub broker_ref: BrokerRef,
    /// More names by which JNDI finds it, such as `jms/ConnectionFactory`. No two factories of a namespace may share one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)))]
    pub aliases: Vec<String>,
    /// The most connections at once on each member. One more waits for `connectionTimeout`. -1 is unlimited.
    #[serde(default = "super::unlimited")]
    #[schemars(range(min = -1, max = 2_147_483_647))]
    pub max_connections: i64,
    /// The most sessions on each connection. One more is refused. -1 is unlimited.
    #[serde(default = "super::unlimited")]
    #[schemars(range(min = -1, max = 2_147_483_647))]
    pub max_sessions: i64,
    /// How long a connection waits for a place before it is refused.
    #[serde(default = "connection_timeout")]
    pub connection_timeout: Duration,
    /// How long a send waits for room in a quota before it is refused.
    #[serde(default = "send_timeout")]
    pub send_timeout: Duration,
    /// How each producer is slowed while a threshold is armed.
    #[serde(default)]
    pub flow_control: FlowControl,
    /// Values for each message whose sender has set none. A destination's `overrides` win over both.
    pub defaults: Option<MessageDefaults>,
    /// A transaction or an unprepared XA branch that is open for longer is rolled back. The default is the Broker's.
    pub transaction_timeout: Option<Duration>,
    /// A client that sends nothing for this long, not even the heartbeats that it is asked for, is dropped. The default is 60s,
    /// and the least 1s. A shorter one binds only new connections.
    pub idle_timeout: Option<Duration>,
    /// How many messages each new consumer of Weir's Java client asks for ahead, unless its URI sets that. The default is 1000.
    #[schemars(range(min = 0, max = 65_536))]
    pub prefetch: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessageDefaults {
    /// The priority of a message that has the standard one, 4.
    #[schemars(range(min = 0, max = 9))]
    pub priority: Option<u8>,
    /// How long a message lives that has no expiry.
    pub time_to_live: Option<Duration>,
    /// How long a message that has no delivery delay waits before it can be delivered.
    pub time_to_deliver: Option<Duration>,
}

fn connection_timeout() -> Duration {
    "180s".into()
}

fn send_timeout() -> Duration {
    "10ms".into()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = rule("!has(self.minimum) || !has(self.maximum) || self.minimum <= self.maximum", "minimum must not be above maximum"))]
pub struct FlowControl {
    /// Whether producers are slowed at all.
    pub enabled: bool,
    /// Messages a second at the first step.
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub maximum: u32,
    /// Messages a second at the last step.
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub minimum: u32,
    /// The time from the first step to the last.
    pub interval: Duration,
    /// The number of equal steps.
    #[schemars(range(min = 1, max = 10_000))]
    pub steps: u32,
}

impl Default for FlowControl {
    fn default() -> Self {
        Self { enabled: true, maximum: 500, minimum: 50, interval: "60s".into(), steps: 10 }
    }
}

/// What the broker last reported.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConnectionFactoryStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// Connections in use.
    pub connections: Option<u64>,
    /// Connections that wait for a place.
    pub waiting: Option<u64>,
    /// Sessions in use, on all connections.
    pub sessions: Option<u64>,
}
