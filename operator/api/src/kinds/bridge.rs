use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Attached, BrokerRef, ClientTls, Conditions, DeletionPolicy, Duration, JmsEnd, Key, LocalRef, RelaySettings,
    schema::rule,
};

/// What to forward, where to, and with what guarantee.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1",
    kind = "Bridge",
    namespaced,
    shortname = "wbr",
    category = "weir",
    status = "BridgeStatus",
    derive = "PartialEq",
    doc = "Forwards messages, in order, from a source to a target on this broker, any AMQP 1.0 broker or any JMS provider.",
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Quality", type_ = "string", json_path = ".status.effectiveQualityOfService"),
    printcolumn(name = "Forwarded", type_ = "integer", json_path = ".status.forwarded"),
    printcolumn(name = "Lag", type_ = "integer", json_path = ".status.lag"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".status.effectiveMode", priority = 1),
    printcolumn(name = "Broker", type_ = "string", json_path = ".spec.brokerRef.name")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "has(self.relay) == (has(self.source.jms) || has(self.target.jms))",
    "a jms end needs relay, and relay needs a jms end"
))]
pub struct BridgeSpec {
    /// The Broker that runs it. Immutable.
    #[schemars(transform = rule("self == oldSelf", "brokerRef is immutable"))]
    pub broker_ref: BrokerRef,
    /// Where messages come from: this broker, unless it has `brokerRef`, `url` or `jms`.
    pub source: BridgeEnd,
    /// Where messages go: this broker, unless it has `brokerRef`, `url` or `jms`.
    pub target: BridgeEnd,
    /// The provider's jars, and the Java program that uses them, for a Bridge with a `jms` end.
    pub relay: Option<RelaySettings>,
    /// A JMS selector. A queue keeps what does not match, and a topic drops it.
    #[serde(default)]
    #[schemars(length(max = 16_384))]
    pub selector: String,
    /// ExactlyOnce loses nothing and repeats nothing. DuplicateOkay loses nothing. AtMostOnce repeats nothing.
    #[serde(default)]
    pub quality_of_service: QualityOfService,
    /// Whether to run at the best quality available when the ends cannot give the one asked for.
    #[serde(default)]
    pub qos_degradation_allowed: bool,
    /// Your word that a target which is not Weir drops repeats. It makes ExactlyOnce available toward that target.
    pub target_duplicate_detection: Option<DuplicateDetection>,
    /// Your word that no two messages of a source which is not Weir share an id. It makes ExactlyOnce available from it.
    #[serde(default)]
    pub source_message_ids_unique: bool,
    /// The quiet time after which it checks its connection, and the longest that a synchronous pull blocks. With 0s
    /// there is no check and no limit.
    #[serde(default = "idle_time_maximum")]
    pub idle_time_maximum: Duration,
    /// Whether the source pushes messages as they come. If not, the bridge pulls them by `batch`.
    #[serde(default = "super::enabled")]
    pub async_enabled: bool,
    /// Whether a topic source is read through a durable subscription. It is ignored for a queue.
    #[serde(default = "super::enabled")]
    pub durability_enabled: bool,
    /// False stops it.
    #[serde(default = "super::enabled")]
    pub started: bool,
    /// Whether id, timestamp, delivery mode, priority, expiry, redelivery limit and unit of order cross, and the user id
    /// where the target allows. If not, each message is sent as a new one.
    #[serde(default = "super::enabled")]
    pub preserve_message_properties: bool,
    /// The batches of synchronous mode.
    #[serde(default)]
    pub batch: Batch,
    /// The waits between attempts to reach an end.
    #[serde(default)]
    pub reconnect: Reconnect,
    /// Whether deleting the resource keeps its durable subscription to a topic, or destroys it with its messages.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

fn idle_time_maximum() -> Duration {
    "60s".into()
}

impl Bridge {
    /// The Broker that an end names, unless that is the one that runs the bridge.
    pub fn other_broker(&self, end: &BridgeEnd) -> Option<Key> {
        let named = end.broker_ref.as_ref()?.key(self.metadata.namespace.as_deref().unwrap_or_default());
        (!self.belongs_to(&named)).then_some(named)
    }

    pub fn other_brokers(&self) -> impl Iterator<Item = Key> {
        [&self.spec.source, &self.spec.target].into_iter().filter_map(|end| self.other_broker(end))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.url) && has(self.brokerRef))", "give url or brokerRef, not both"))]
#[schemars(transform = rule(
    "!has(self.jms) || !(has(self.url) || has(self.brokerRef) || has(self.tls))",
    "jms cannot be set together with url, brokerRef or tls"
))]
pub struct BridgeEnd {
    /// The address, as that broker spells it. With `jms`, a JNDI name.
    #[schemars(length(min = 1, max = 1024))]
    pub address: String,
    /// By default, the kind of the resource that declares the address. With `url` or `jms`, Queue.
    pub kind: Option<DestinationKind>,
    /// Another Broker. Without `credentialsSecretRef` the operator gives the bridge a login there for this address only.
    pub broker_ref: Option<BrokerRef>,
    /// Any AMQP 1.0 broker: `amqp://host[:port][/virtual-host]` or `amqps://...`, without credentials.
    #[schemars(length(max = 2048))]
    #[schemars(transform = rule(
        "self.matches('^amqps?://[^/@?#]+(/[^?#]*)?$')",
        "must be amqp://host[:port][/virtual-host] or amqps://..., with credentials in credentialsSecretRef"
    ))]
    pub url: Option<String>,
    /// Any JMS provider. The other end is then `jms` too, or on the broker that runs the bridge.
    pub jms: Option<JmsEnd>,
    /// A Secret with the `username` and `password` for another broker or provider.
    pub credentials_secret_ref: Option<LocalRef>,
    /// Sends that password to an `amqp://` URL that offers no SCRAM. Anyone on the network can then read it.
    #[serde(default)]
    pub allow_cleartext_password: bool,
    /// TLS settings for an `amqps://` URL, or for `brokerRef`, which always uses TLS.
    pub tls: Option<ClientTls>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DestinationKind {
    Queue,
    Topic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum QualityOfService {
    #[default]
    ExactlyOnce,
    DuplicateOkay,
    AtMostOnce,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DuplicateDetection {
    /// The application property by which the target knows a repeat, such as `_AMQ_DUPL_ID` for Artemis.
    /// `JMSMessageID` is the message's id, as for Service Bus, and the bridge then replaces that.
    #[schemars(length(min = 1, max = 255))]
    pub property: String,
    /// How many ids the target remembers for the address.
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub window: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Batch {
    /// The most messages in one batch.
    #[schemars(range(min = 1, max = weir_config::BATCH_SIZE_MAX))]
    pub size: u32,
    /// The longest that a batch waits to fill.
    pub interval: Duration,
}

impl Default for Batch {
    fn default() -> Self {
        Self { size: 100, interval: "100ms".into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reconnect {
    /// The first wait.
    pub minimum: Duration,
    /// How much each further wait adds.
    pub increase: Duration,
    /// The longest wait.
    pub maximum: Duration,
}

impl Default for Reconnect {
    fn default() -> Self {
        Self { minimum: "1s".into(), increase: "5s".into(), maximum: "60s".into() }
    }
}

/// What the broker last reported.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BridgeStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// Connecting, Running, Retrying, Stopped or Refused.
    pub state: Option<String>,
    /// Why it is in that state, as one CamelCase word.
    pub reason: Option<String>,
    /// The same in words.
    pub message: Option<String>,
    /// The quality that it runs at, known once both ends have answered.
    pub effective_quality_of_service: Option<String>,
    /// Asynchronous or Synchronous.
    pub effective_mode: Option<String>,
    /// Whether that quality is below the one asked for.
    pub degraded: Option<bool>,
    /// Messages forwarded since the broker started.
    pub forwarded: Option<u64>,
    /// Messages that wait at a source on this broker. For any other source, those that the bridge holds.
    pub lag: Option<u64>,
}
