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
    /// To another member.
    Forwarded,
    /// A borrowed copy, to the home member.
    GivenBack,
}

impl Removal {
    /// In the order of the variants.
    pub(crate) const NAMES: [&str; 11] = [
        "consumed",
        "expired",
        "discarded",
        "redirected",
        "deleted",
        "moved",
        "unsubscribed",
        "no_subscriber",
        "rolled_back",
        "forwarded",
        "given_back",
    ];

    /// Whether a message that was accepted has reached nobody, and is nowhere else.
    pub(crate) fn is_loss(self) -> bool {
        matches!(self, Self::Expired | Self::Discarded | Self::Deleted | Self::Unsubscribed | Self::NoSubscriber)
    }
}

/// What the engine keeps for a destination beside the ledger.
#[derive(Default)]
pub(crate) struct View {
    /// The settings that its lanes were built for.
    pub settings: Arc<weir_config::Destination>,
    /// Counts what is proposed too, like `charged`.
    pub next_sequence: u64,
    /// What counts toward its limits, which is all but `copies`.
    pub charged: Usage,
    /// Borrowed from the home member, whose limits count them.
    pub copies: Sequences,
    /// The position of its quota in the configuration.
    pub quota: Option<usize>,
    pub armed: Armed,
    /// Some message of it may have to survive a crash.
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
    /// `copies` gives the sequence and the size of each.
    pub(crate) fn new(destination: &Destination, copies: &[(u64, u64)], armed: Armed) -> Self {
        let copied = Usage { messages: copies.len() as u64, bytes: copies.iter().map(|(_, size)| size).sum() };
        Self {
            settings: destination.settings.clone(),
            next_sequence: destination.next_sequence,
            charged: destination.usage().saturating_sub(copied),
            copies: copies.iter().map(|(sequence, _)| *sequence).collect(),
            armed,
            has_durable: destination.messages > 0,
            ..Self::default()
        }
    }

    /// Counts what is proposed too.
    pub(crate) fn is_empty(&self) -> bool {
        self.charged.messages == 0 && self.copies.is_empty()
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
