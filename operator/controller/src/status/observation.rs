//! A broker's status, less what the operator has no use for. With thousands of queues that is most of it.

use serde::Deserialize;
use weir_config::{
    DestinationKind, ResourceId,
    status::{
        self, Armed, BridgeStatus, Event, FactoryStatus, ListenerStatus, QuotaStatus, Revision, StoreStatus, Usage,
    },
};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Observation {
    #[serde(flatten)]
    pub revision: Revision,
    pub version: String,
    pub connections: u64,
    pub stored: Usage,
    pub armed: Armed,
    pub store: StoreStatus,
    pub destinations: Vec<Destination>,
    pub quotas: Vec<QuotaStatus>,
    pub factories: Vec<FactoryStatus>,
    pub bridges: Vec<BridgeStatus>,
    pub listeners: Vec<ListenerStatus>,
    pub events: Vec<Event>,
}

#[derive(Debug, Deserialize)]
#[serde(from = "status::DestinationStatus")]
pub struct Destination {
    pub id: ResourceId,
    pub address: String,
    pub kind: DestinationKind,
    pub retained: bool,
    pub stored: Usage,
    pub pending: u64,
    pub consumers: u64,
    pub armed: bool,
}

impl From<status::DestinationStatus> for Destination {
    fn from(full: status::DestinationStatus) -> Self {
        let status::DestinationStatus { id, address, kind, retained, stored, pending, consumers, armed, .. } = full;
        Self { id, address, kind, retained, stored, pending, consumers, armed: armed.any() }
    }
}
