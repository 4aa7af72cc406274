use serde::{Deserialize, Serialize};

use crate::{ClientTls, DestinationKind, ResourceId, Secret};

/// The most messages in one batch of a bridge.
pub const BATCH_SIZE_MAX: u32 = 10_000;
/// The URL of an end at a JMS provider is this, and the JNDI name of its connection factory. It is only shown to people.
pub const JMS_SCHEME: &str = "jms:";
/// Followed by a bridge's uid, this is the key of the note that names the state message of its relay.
pub const RELAY_STATE_NOTE: &str = "relay-state:";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Bridge {
    pub id: ResourceId,
    pub source: BridgeEnd,
    pub target: BridgeEnd,
    pub selector: String,
    pub quality_of_service: QualityOfService,
    pub qos_degradation_allowed: bool,
    /// The user's assurance that a foreign target drops repeats. It makes `ExactlyOnce` available toward that target.
    pub target_duplicate_detection: Option<DuplicateDetection>,
    /// The user's assurance that no two of a foreign source's messages share an id. It makes `ExactlyOnce` available
    /// from it.
    pub source_message_ids_unique: bool,
    /// Zero means no limit and no check.
    pub idle_time_maximum_ms: u64,
    pub async_enabled: bool,
    pub durability_enabled: bool,
    pub started: bool,
    pub preserve_message_properties: bool,
    pub batch: Batch,
    pub reconnect: Reconnect,
}

impl Default for Bridge {
    fn default() -> Self {
        Self {
            id: ResourceId::default(),
            source: BridgeEnd::default(),
            target: BridgeEnd::default(),
            selector: String::new(),
            quality_of_service: QualityOfService::ExactlyOnce,
            qos_degradation_allowed: false,
            target_duplicate_detection: None,
            source_message_ids_unique: false,
            idle_time_maximum_ms: 60_000,
            async_enabled: true,
            durability_enabled: true,
            started: true,
            preserve_message_properties: true,
            batch: Batch { size: 100, interval_ms: 100 },
            reconnect: Reconnect { minimum_ms: 1_000, increase_ms: 5_000, maximum_ms: 60_000 },
        }
    }
}

impl Bridge {
    /// Whether an end is at a JMS provider. A *relay*, which is a process of its own, then does the bridge's work.
    pub fn is_relayed(&self) -> bool {
        [&self.source.remote, &self.target.remote].into_iter().flatten().any(|it| it.url.starts_with(JMS_SCHEME))
    }
}

/// The uid of the user that the relay of the bridge with this uid logs in as.
pub fn relay_uid(bridge_uid: &str) -> String {
    format!("{bridge_uid}/relay")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BridgeEnd {
    pub address: String,
    pub kind: DestinationKind,
    /// `None` is this broker.
    pub remote: Option<Remote>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Remote {
    /// `amqp://host[:port][/virtual-host]`, or `amqps://`. It holds no credentials.
    pub url: String,
    pub credentials: Option<Credentials>,
    pub tls: ClientTls,
    /// The password is sent only over TLS or to loopback. SCRAM does not send it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refuse_cleartext_password: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub username: String,
    pub password: Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QualityOfService {
    ExactlyOnce,
    DuplicateOkay,
    AtMostOnce,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DuplicateDetection {
    /// The application property by which the target knows a repeat.
    pub property: String,
    /// How many ids the target remembers for the address.
    pub window: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Batch {
    pub size: u32,
    pub interval_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reconnect {
    pub minimum_ms: u64,
    pub increase_ms: u64,
    pub maximum_ms: u64,
}
