use std::collections::BTreeMap;
use std::sync::Arc;

use weir_config::status::{Armed, Usage};
use weir_store::Sequences;

use crate::ledger::Destination;
use crate::timers::Bucket;

/// Why a message left a queue or a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Removal {
    Consumed,
    Expired,
    Discarded,
    Redirected,
    Deleted,
    Moved,
    Unsubscribed,
    NoSubscriber,
    RolledBack,
}

impl Removal {
    /// In the order of the variants.
    pub(crate) const NAMES: [&str; 9] = [
        "consumed",
        "expired",
        "discarded",
        "redirected",
        "deleted",
        "moved",
        "unsubscribed",
        "no_subscriber",
        "rolled_back",
    ];
}

/// What the engine keeps for a destination beside the ledger.
#[derive(Default)]
pub(crate) struct View {
    /// The settings that its lanes were built for.
    pub settings: Arc<weir_config::Destination>,
    /// Counts what is proposed too, like `charged`.
    pub next_sequence: u64,
    pub charged: Usage,
    /// The position of its quota in the configuration.
    pub quota: Option<usize>,
    pub armed: Armed,
    /// Some message of it may be durable.
    pub has_durable: bool,
    pub expired: Sequences,
    pub buckets: BTreeMap<u64, Bucket>,
    /// The first message's sequence and arrival, as last looked up.
    pub oldest: Option<(u64, u64)>,
    pub wants_oldest: bool,
    pub accepted: u64,
    pub delivered: u64,
    pub removed: [u64; Removal::NAMES.len()],
    pub rejected: BTreeMap<&'static str, u64>,
    /// With when that was, and what `progress` was then.
    pub last_refusal: Option<(u64, [u64; 3], crate::Refusal)>,
}

impl View {
    pub(crate) fn new(destination: &Destination) -> Self {
        Self {
            settings: destination.settings.clone(),
            next_sequence: destination.next_sequence,
            charged: destination.usage(),
            has_durable: destination.messages > 0,
            ..Self::default()
        }
    }

    /// Changes whenever a message comes or goes, or the configuration does.
    pub(crate) fn progress(&self, revision: u64) -> [u64; 3] {
        [self.accepted, self.charged.messages, revision]
    }

    /// Whether its bodies are to leave memory.
    pub(crate) fn is_paging(&self) -> bool {
        let settings = &self.settings;
        (self.armed.bytes && settings.bytes.paging_enabled) || (self.armed.messages && settings.messages.paging_enabled)
    }
}
