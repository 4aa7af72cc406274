//! The plain values that commands, checkpoints and members' frames are made of.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use weir_config::permission_covers;
use weir_format::DecodeError;
use weir_selector::Selector;
use weir_store::Sequences;

use super::ids::{CursorId, DestinationId};

/// The most subscriptions that one topic may have.
pub(crate) const SUBSCRIPTIONS_MAX: usize = 10_000;
/// Starts the address of the hidden queue in which replies to another member's temporary destinations wait.
pub(crate) const REPLIES_PREFIX: &str = "$temporary/replies/";

/// How a bridge tells its messages apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StreamMark {
    Number(u64),
    Id(u128),
}

/// A cursor with the destination that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CursorRef {
    pub destination: DestinationId,
    pub cursor: CursorId,
}

/// What names a subscription, across all topics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SubscriptionKey {
    /// The subscriber's namespace, which keeps two tenants' names apart.
    pub namespace: String,
    pub client: Option<String>,
    pub name: String,
    pub durable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub key: SubscriptionKey,
    pub shared: bool,
    pub selector: String,
    /// The subscription does not get the messages that this container sends.
    pub no_local: Option<String>,
    /// The first format has no place for this, so commands, checkpoints and frames carry it beside the subscription.
    #[serde(skip)]
    pub filter: Option<AddressFilter>,
}

impl Subscription {
    pub(crate) fn parse_selector(&self) -> Selector {
        Selector::parse(self.selector.trim()).expect("a selector is checked before it is proposed, and when it is read")
    }

    /// A selector that cannot be read must not pass for none, which would take every message.
    pub fn check(&self) -> Result<(), DecodeError> {
        if !self.selector.trim().is_empty()
            && let Err(error) = Selector::parse(self.selector.trim())
        {
            return Err(DecodeError::Malformed(format!("the selector of subscription {:?}: {error}", self.key.name)));
        }
        Ok(())
    }
}

/// The addresses whose messages a subscription gets, whichever topics they are sent to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressFilter {
    /// An address or a pattern.
    pub address: String,
    /// The addresses of the subscriber's Receive permissions. A message's own address must be within one of them.
    pub permitted: Vec<String>,
}

impl AddressFilter {
    pub(crate) fn permits(&self, address: &str) -> bool {
        self.permitted.iter().any(|permitted| permission_covers(permitted, address))
    }

    /// Whether somebody with these permissions may read all that the filter lets through.
    pub fn is_within(&self, permitted: &[String]) -> bool {
        self.permitted.iter().all(|own| permitted.iter().any(|other| permission_covers(other, own)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum SubscribeError {
    #[error("the subscription has an active consumer")]
    InUse,
    #[error("the subscription has active consumers with another topic, selector or no-local setting")]
    Differs,
    #[error("a subscription of that name exists, and only one of the two is shared")]
    SharingDiffers,
    #[error("no such subscription exists")]
    Unknown,
    #[error("a topic may have {SUBSCRIPTIONS_MAX} subscriptions")]
    TooMany,
    #[error(
        "the subscription has messages in a topic that no longer serves this address; move them, or unsubscribe it"
    )]
    Stranded,
}

/// Reserves a message that is being handed to a bridge's target or to another member, until the outcome is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// The bridge's id, or the member's index.
    pub bridge: u128,
    /// The identity of the store that is to get the message.
    pub target: u128,
    pub number: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Lifecycle {
    /// A Queue or a Topic resource declares the destination.
    Declared,
    /// Its resource is gone. Nothing enters or leaves but by an administrator's command.
    Retained,
    Temporary,
    /// The broker keeps the destination for itself, to hold the chunks of large messages.
    #[default]
    Hidden,
}

/// What has come in one bridge's stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub last_number: u64,
    /// Digests of the ids of the latest messages, oldest first.
    pub ids: VecDeque<u128>,
}

/// One user's use of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamClaim {
    /// A digest of the user's name.
    pub user: u128,
    /// Its messages are told apart by numbers, and not by ids.
    pub numbered: bool,
    pub destination: DestinationId,
    pub stream: u128,
}

/// What is kept for a link whose client may come back without knowing how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkNote {
    /// A digest of the user's and the link's names.
    pub link: u128,
    /// A digest of the id of the last message that was stored from it, or zero.
    pub last_message: u128,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinkNotes {
    /// Each link's last message, and what `written` was then.
    pub by_link: BTreeMap<u128, (u128, u64)>,
    /// Counts the notes that have been written.
    pub written: u64,
}

/// A message that an open transaction has sent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Staged {
    pub destination: DestinationId,
    pub sequence: u64,
    pub size: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BlobChunks {
    pub chunks: Sequences,
    /// How many messages have this body. It is zero while the body is still arriving.
    pub references: u32,
}

/// What has happened to a message at a cursor. It goes with the message from member to member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub failures: u32,
    pub seen: bool,
    pub held: bool,
    pub rejected: bool,
    pub retry_at_ms: Option<u64>,
}

/// What became of a message that was handed to another member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// The other member has it for good, or has finished with it.
    Taken,
    /// It was not stored there.
    Refused,
    /// It was borrowed, and comes back unconsumed.
    Returned(History),
}

/// What this member has received from the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ForwardingRecord {
    /// The key is the id of the sender's store.
    pub inbound: BTreeMap<u128, Inbound>,
    /// The key is the copy's cursor and sequence on this member.
    pub borrowed: BTreeMap<(CursorId, u64), Borrowed>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inbound {
    pub last_number: u64,
    pub returned: BTreeMap<u64, Fate>,
}

/// A copy of a message that another member still owns, and has lent for a consumer here.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Borrowed {
    pub source: u128,
    pub number: u64,
    pub size: u64,
    /// The cursor that holds the message on the lending member.
    pub cursor: CursorId,
}

/// All that the ledger says of one sender's numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub arrived: u64,
    pub borrowed: Vec<u64>,
    pub returned: BTreeMap<u64, Fate>,
}
