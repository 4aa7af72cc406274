//! What the engine tells administrators of its cursors, consumers and transactions.

use std::collections::{BTreeMap, BTreeSet};

use weir_config::status::MessageState;

use super::branches::BranchReport;
use super::ids::ConsumerId;
use crate::format::{CursorId, DestinationId, Subscription, TransactionId};

#[derive(Debug)]
pub struct CursorReport {
    pub cursor: CursorId,
    pub subscription: Option<Subscription>,
    pub messages: u64,
    pub states: BTreeMap<MessageState, u64>,
    /// Messages that wait behind another of their unit of order.
    pub waiting_their_turn: u64,
    /// A whole queue's messages that were sent to this member, and have yet to reach the home member.
    pub homeward: u64,
    /// For an exclusive queue that has consumers, whose turn it is.
    pub exclusive: Option<ExclusiveReport>,
    /// Messages that a bridge has taken, and of which it has not learnt whether its target has them.
    pub in_doubt: u64,
    /// Messages that are lent to another member, or on their way to one.
    pub with_members: u64,
    /// Messages that were with a member which has lost its volume since. They may have been consumed there.
    pub undecided: u64,
    /// The subscription's consumers on other members.
    pub remote_consumers: u64,
    pub damaged: u64,
    /// Messages that have expired or used up their redeliveries, while their error destination is out of service.
    pub stranded: u64,
    /// Of the messages that are still being delivered, the one that has failed most often, and how often.
    pub most_failed: Option<(u64, u32)>,
    pub consumers: Vec<ConsumerReport>,
}

#[derive(Clone, Copy, Debug)]
pub struct ExclusiveReport {
    /// The consumer is on another member.
    pub is_remote: bool,
    /// It cannot begin while the consumer before it, or that one's transaction, still has messages.
    pub awaits_predecessor: bool,
}

#[derive(Debug)]
pub struct ConsumerReport {
    pub id: ConsumerId,
    pub browser: bool,
    /// The queue is exclusive, and it is another consumer's turn.
    pub standby: bool,
    pub selector: Option<String>,
    pub credit: u32,
    /// How many ready messages the consumer would take. This is `None` until its selector has seen them all.
    pub available: Option<u64>,
    pub delivered: u64,
    pub unsettled: u64,
    pub oldest_unsettled_ms: Option<u64>,
}

#[derive(Debug)]
pub struct TransactionReport {
    pub id: TransactionId,
    /// For a prepared branch this counts from when it was prepared.
    pub age_ms: u64,
    pub sends: u64,
    pub receives: u64,
    pub destinations: BTreeSet<DestinationId>,
    pub branch: Option<BranchReport>,
}
