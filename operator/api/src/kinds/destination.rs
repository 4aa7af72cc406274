use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    BrokerRef, ByteSize, Conditions, DeletionPolicy, Duration, DurationOrNever, LocalRef,
    schema::{immutable, ordered_limits, pattern_rules, rule},
};

/// The parts are wildcards or hold none, one at least is a wildcard, and only the last may stand for all the rest.
const PATTERN_RULE: &str = "self.matches('^(([^.*>#]+|[*])[.])*([^.*>#]+|[*>#])$') && self.matches('[*>#]')";
const PATTERN_MESSAGE: &str =
    "must have a wildcard that stands alone between dots: * for one part, or a last > or # for all the rest";

/// A queue's settings. An omitted field takes the template's value.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1",
    kind = "Queue",
    namespaced,
    shortname = "wq",
    category = "weir",
    status = "DestinationStatus",
    doc = "A destination that gives each message to one consumer.",
    printcolumn(name = "Depth", type_ = "integer", json_path = ".status.depth"),
    printcolumn(name = "Pending", type_ = "integer", json_path = ".status.pending"),
    printcolumn(name = "Consumers", type_ = "integer", json_path = ".status.consumers"),
    printcolumn(name = "Broker", type_ = "string", json_path = ".spec.brokerRef.name"),
    printcolumn(name = "Address", type_ = "string", json_path = ".status.address", priority = 1),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.bytes", priority = 1),
    printcolumn(name = "Armed", type_ = "boolean", json_path = ".status.armed", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = immutable("address"), transform = pattern_rules(&["address", "aliases", "copyFrom"]))]
pub struct QueueSpec {
    /// The Broker that holds it. Immutable.
    #[schemars(transform = rule("self == oldSelf", "brokerRef is immutable"))]
    pub broker_ref: BrokerRef,
    /// The name that clients use, by default the resource's. Immutable.
    #[schemars(length(min = 1, max = 255))]
    pub address: Option<String>,
    /// In place of `address`, a pattern such as `reply.*`, in which `*` is one part between dots and a last `>` or `#` is
    /// all the rest. The first use of a matching address makes a queue with these settings. A declared address wins over a pattern, and the most specific pattern over others. Immutable.
    #[schemars(length(min = 1, max = 255), transform = rule(PATTERN_RULE, PATTERN_MESSAGE))]
    pub address_pattern: Option<String>,
    /// How many queues `addressPattern` may make, and when an idle one is dropped.
    pub on_demand: Option<OnDemand>,
    /// More names by which clients and JNDI find it, such as `jms/Orders`. One Queue and one Topic may share a name this way,
    /// and clients then tell them apart by kind. Permissions apply to the address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)))]
    pub aliases: Vec<String>,
    /// The topics and queues of whose sends this queue gets a copy, in the same commit as the send. If this queue refuses the
    /// copy, the send is refused too, unless `whenFull` is DiscardOldest. Copies are not copied again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub copy_from: Vec<CopySource>,
    /// A DestinationTemplate that gives the values omitted here.
    pub template_ref: Option<LocalRef>,
    #[serde(flatten)]
    pub settings: DestinationSettings,
    #[serde(flatten)]
    pub queue: QueueSettings,
}

/// A topic's settings. An omitted field takes the template's value.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1",
    kind = "Topic",
    namespaced,
    shortname = "wt",
    category = "weir",
    status = "DestinationStatus",
    doc = "A destination that gives each message to every subscription.",
    printcolumn(name = "Depth", type_ = "integer", json_path = ".status.depth"),
    printcolumn(name = "Pending", type_ = "integer", json_path = ".status.pending"),
    printcolumn(name = "Consumers", type_ = "integer", json_path = ".status.consumers"),
    printcolumn(name = "Broker", type_ = "string", json_path = ".spec.brokerRef.name"),
    printcolumn(name = "Address", type_ = "string", json_path = ".status.address", priority = 1),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.bytes", priority = 1),
    printcolumn(name = "Armed", type_ = "boolean", json_path = ".status.armed", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = immutable("address"), transform = pattern_rules(&["address", "aliases"]))]
pub struct TopicSpec {
    /// The Broker that holds it. Immutable.
    #[schemars(transform = rule("self == oldSelf", "brokerRef is immutable"))]
    pub broker_ref: BrokerRef,
    /// The name that clients use, by default the resource's. Immutable.
    #[schemars(length(min = 1, max = 255))]
    pub address: Option<String>,
    /// In place of `address`, a pattern such as `reply.*`, in which `*` is one part between dots and a last `>` or `#` is
    /// all the rest. The topic serves every address that matches, and its limits bind them together. A declared address wins over a pattern, and the most specific pattern over others. Immutable.
    #[schemars(length(min = 1, max = 255), transform = rule(PATTERN_RULE, PATTERN_MESSAGE))]
    pub address_pattern: Option<String>,
    /// Bounds the addresses of `addressPattern` that are sent to. Without this field there is no bound.
    pub on_demand: Option<OnDemand>,
    /// More names by which clients and JNDI find it, such as `jms/Orders`. One Queue and one Topic may share a name this way,
    /// and clients then tell them apart by kind. Permissions apply to the address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)))]
    pub aliases: Vec<String>,
    /// A DestinationTemplate that gives the values omitted here.
    pub template_ref: Option<LocalRef>,
    #[serde(flatten)]
    pub settings: DestinationSettings,
}

/// Values for the Queues and Topics that name this template. They merge field by field, at every depth.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1",
    kind = "DestinationTemplate",
    namespaced,
    shortname = "wdt",
    category = "weir",
    doc = "Settings that Queues and Topics of one namespace share. It belongs to no broker.",
    printcolumn(name = "Quota", type_ = "string", json_path = ".spec.quotaRef.name"),
    printcolumn(name = "Error Destination", type_ = "string", json_path = ".spec.errorDestination")
)]
#[serde(rename_all = "camelCase")]
pub struct DestinationTemplateSpec {
    #[serde(flatten)]
    pub settings: DestinationSettings,
    #[serde(flatten)]
    pub queue: QueueSettings,
}

/// The settings that a topic does not have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueSettings {
    /// Whether a queue delivers higher priorities first, the default, or strictly by arrival.
    pub order: Option<Order>,
    /// How long a queue's message waits on a member with no matching consumer before it moves to one that has. The
    /// default is 1s. With `Never` it moves only when its member drains.
    pub forward_delay: Option<DurationOrNever>,
    /// Whether a queue delivers to one consumer only. The others stand by, and the one that came next takes over when that one
    /// leaves. Off by default.
    pub exclusive: Option<bool>,
    /// Whether each member may keep a part of a queue, as by default. With false the queue is whole on member 0, in one order,
    /// for clients on any member. `exclusive` and `deduplicationWindow` keep it whole too.
    pub distributed: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CopySource {
    /// The address or alias of a topic or a queue, or a pattern such as `prices.>`. With `topic://` or `queue://` before it,
    /// only that kind is meant.
    #[schemars(length(min = 1, max = 263))]
    pub address: String,
    /// A JMS selector. Only the sends that it takes are copied, and by default all are.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096))]
    pub selector: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OnDemand {
    /// The most addresses of the pattern that are in use at once on each member, by default 1000. One more is refused.
    #[schemars(range(min = 1, max = 50_000))]
    pub maximum: Option<u32>,
    /// How long an address stays in use after its last message and its last client have gone, by default 1h. A queue is then
    /// dropped. At least 1s.
    pub idle_time: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenFull {
    #[default]
    Refuse,
    DiscardOldest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DestinationSettings {
    /// A MessageQuota on the same broker that its messages count toward.
    pub quota_ref: Option<LocalRef>,
    /// Limits on the bytes stored.
    pub bytes: Option<DestinationLimits<ByteSize>>,
    /// Limits on the messages stored.
    pub messages: Option<DestinationLimits<MessageCount>>,
    /// What a send does that would pass the destination's own maximums or its quota. By default it is refused. With
    /// DiscardOldest it is taken, and the oldest messages that no consumer has are discarded and counted.
    pub when_full: Option<WhenFull>,
    /// A larger message is refused. The default, 2147483647, is also the most.
    pub maximum_message_size: Option<ByteSize>,
    /// What follows a failed delivery.
    pub redelivery: Option<Redelivery>,
    /// The address, on the same broker, for messages past the redelivery limit and for redirected expired ones. An
    /// empty text means none, whatever the template says.
    #[schemars(length(max = 255))]
    pub error_destination: Option<String>,
    /// What happens to an expired message. The default is Redirect if there is an `expiryDestination`, and otherwise Discard.
    /// Redirect needs that or an `errorDestination`.
    pub expiration_policy: Option<ExpirationPolicy>,
    /// The address, on the same broker, to which expired messages are redirected, by default `errorDestination`. An empty text
    /// means that default, whatever the template says.
    #[schemars(length(max = 255))]
    pub expiry_destination: Option<String>,
    /// For this long after a message is stored, another with the same `weir_deduplication_id` property is accepted and not
    /// stored. The default, 0s, is off.
    pub deduplication_window: Option<Duration>,
    /// Values that replace the sender's.
    pub overrides: Option<Overrides>,
    /// Stops parts of the traffic.
    pub paused: Option<Paused>,
    /// Whether deleting the resource keeps its messages, the default, or destroys them.
    pub deletion_policy: Option<DeletionPolicy>,
}

/// The unit of a pair of thresholds and a maximum.
pub trait Measure {
    /// Whether values may have suffixes.
    const QUANTITY: bool;
}

impl Measure for ByteSize {
    const QUANTITY: bool = true;
}

impl Measure for MessageCount {
    const QUANTITY: bool = false;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MessageCount(#[schemars(range(min = -1))] pub i64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = ordered_limits(M::QUANTITY))]
pub struct DestinationLimits<M: Measure> {
    /// A send that would pass this is refused. The default, -1, is unlimited whatever the template says; 0 admits
    /// nothing.
    pub maximum: Option<M>,
    /// Rising above this arms flow control and paging. -1 takes the template's value, and is off without one.
    pub threshold_high: Option<M>,
    /// Falling below this disarms them. -1 takes the template's value, and is off without one.
    pub threshold_low: Option<M>,
    /// Whether bodies leave memory while this threshold is armed. Off by default.
    pub paging_enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Redelivery {
    /// Redeliveries allowed, so N gives N + 1 deliveries. The default, -1, is unlimited.
    #[schemars(range(min = -1, max = 2_147_483_647))]
    pub limit: Option<i64>,
    /// The wait after a failed delivery, by default 0s.
    pub delay: Option<Duration>,
    /// Each further failure of a message makes its wait this many times longer, by default 1.
    #[schemars(range(min = 1, max = 1000))]
    pub multiplier: Option<f64>,
    /// The wait at which `multiplier` stops lengthening it, by default 1h. A longer `delay` is not shortened.
    pub maximum_delay: Option<Duration>,
    /// What happens past the limit where there is no `errorDestination`, by default Hold.
    pub when_exhausted: Option<WhenExhausted>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenExhausted {
    #[default]
    Hold,
    Discard,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ExpirationPolicy {
    #[default]
    Discard,
    Log,
    Redirect,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overrides {
    /// The priority of every message.
    #[schemars(range(min = 0, max = 9))]
    pub priority: Option<u8>,
    /// How long every message lives. With 0s none expires.
    pub time_to_live: Option<Duration>,
    /// How long every message waits before it can be delivered.
    pub time_to_deliver: Option<Duration>,
    /// The delivery mode of every message.
    pub delivery_mode: Option<DeliveryMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeliveryMode {
    Persistent,
    NonPersistent,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Paused {
    /// Refuses sends.
    pub production: Option<bool>,
    /// Refuses sends, and also hides what work in flight adds.
    pub insertion: Option<bool>,
    /// Stops delivery. Browsing still works.
    pub consumption: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Order {
    #[default]
    Priority,
    Arrival,
}

/// What the broker last reported. Figures are totals over its members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DestinationStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// The address or the pattern that it holds on the broker.
    pub address: Option<String>,
    /// Messages stored.
    pub depth: Option<u64>,
    /// Their size in bytes.
    pub bytes: Option<u64>,
    /// Messages that are stored but not available to a consumer now.
    pub pending: Option<u64>,
    /// Attached consumers.
    pub consumers: Option<u64>,
    /// For a pattern with a bound, how many of its addresses are in use on the member that has the most.
    pub on_demand: Option<u64>,
    /// Whether a threshold is armed.
    pub armed: Option<bool>,
    /// The settings in force, with the template's values and the defaults filled in.
    #[schemars(transform = crate::schema::borrowed)]
    pub effective: Option<std::sync::Arc<Effective>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Effective {
    #[serde(flatten)]
    pub settings: DestinationSettings,
    #[serde(flatten)]
    pub queue: QueueSettings,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copy_from: Vec<CopySource>,
    pub on_demand: Option<OnDemand>,
}
