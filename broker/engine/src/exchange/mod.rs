//! The engine as one member of several: what each cursor is for, and the news that the members' logic waits for.
//!
//! The home member keeps every subscription and every unit of order. On any other, which is *away*, a topic has an
//! *outbox* for what is published and a *mirror* for each subscriber, and a queue's ordered messages only wait to go
//! home. Replies to another member's temporary destinations wait in a hidden queue for each member.

mod arrival;
mod departure;
mod notes;

use std::sync::Arc;

pub use arrival::{Arrival, Landing};
pub use departure::{Choice, Handed, Parcel, Picked, Recipient};
use rustc_hash::FxHashMap;
use weir_config::status::Usage;
use weir_config::{ADDRESS_BYTES_MAX, Destination, DestinationKind, HOME_MEMBER, TEMPORARY_PREFIX};

use crate::format::{Assignment, At, Command, Fate, Standing};
use crate::ledger::Cursor;
use crate::{CursorId, DestinationId, Engine, Event, Place, Subscription, SubscriptionKey, Ticket};

/// Of outboxes and mirrors. No Kubernetes namespace has such a name.
const NAMESPACE: &str = "$members";
const OUTBOX: &str = "to the home member";
pub(crate) const REPLIES_PREFIX: &str = "$temporary/replies/";

/// What a cursor is for.
pub enum Part {
    Queue(Arc<Destination>),
    /// What was published to this topic here, on its way home.
    Outbox(Arc<Destination>),
    /// For the temporary destinations of this member.
    Replies(u32),
    /// Copies for one subscriber of a subscription at home.
    Mirror,
    Subscription,
    /// Temporary, or out of service.
    Other,
}

/// What has happened since it was last taken.
#[derive(Default)]
pub struct News {
    /// Cursors whose messages or consumers may have changed.
    pub stirred: Vec<CursorId>,
    /// The sender's store, its number, and what became of that here. It may not be on the disk yet.
    pub decided: Vec<(u128, u64, Fate)>,
    /// Likewise for ordered copies, whether an open transaction has acknowledged them now, or no longer.
    pub acknowledged: Vec<(u128, u64, bool)>,
    /// Likewise for any copy, all the annotations that consumers here have added to it.
    pub annotated: Vec<(u128, u64, Vec<u8>)>,
    pub received: bool,
}

#[derive(Default)]
pub(crate) struct Membership {
    pub news: News,
    /// Ordered messages whose senders are answered only once the home member has them.
    homeward: FxHashMap<(DestinationId, u64), Ticket>,
    awaited: FxHashMap<Ticket, usize>,
    /// The store of each member that has been met.
    stores: FxHashMap<u128, u128>,
}

impl Subscription {
    /// An outbox or a mirror, which only the broker may end.
    pub fn is_members(&self) -> bool {
        self.key.namespace == NAMESPACE
    }

    pub fn is_outbox(&self) -> bool {
        self.is_members() && self.key.name == OUTBOX
    }
}

impl Engine {
    /// Whether this is a member other than the home one.
    pub fn is_away(&self) -> bool {
        self.ledger.configuration.is_away()
    }

    pub fn has_news(&self) -> bool {
        let news = &self.membership.news;
        news.received
            || !news.stirred.is_empty()
            || !news.decided.is_empty()
            || !news.acknowledged.is_empty()
            || !news.annotated.is_empty()
    }

    /// Whether a sender waits for its ordered message to reach the home member.
    pub fn awaits_home(&self) -> bool {
        !self.membership.awaited.is_empty()
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.membership.news)
    }

    pub fn all_cursors(&self) -> impl Iterator<Item = CursorId> {
        self.lanes.keys().copied()
    }

    pub fn part(&self, cursor: CursorId) -> Option<Part> {
        let (destination, state) = self.ledger.get(self.lanes.get(&cursor)?.at)?;
        Some(match (&state.subscription, destination.standing) {
            (Some(found), _) if found.is_members() && !found.is_outbox() => Part::Mirror,
            (_, Standing::Temporary) => replies_member(&destination.address).map_or(Part::Other, Part::Replies),
            (None, Standing::Declared) => Part::Queue(destination.settings.clone()),
            (Some(found), Standing::Declared) if found.is_outbox() => Part::Outbox(destination.settings.clone()),
            (Some(_), Standing::Declared) => Part::Subscription,
            (_, Standing::Retained | Standing::Hidden) => Part::Other,
        })
    }

    /// Where a client's messages for an address go. For another member's temporary destination, that is a stand-in.
    pub fn find_for_client(&self, address: &str) -> Option<Place> {
        if let Some(place) = self.find(address) {
            return (!address.starts_with(REPLIES_PREFIX)).then_some(place);
        }
        let name = address.strip_prefix(TEMPORARY_PREFIX).filter(|_| address.len() <= ADDRESS_BYTES_MAX)?;
        let owner = name.split_once('/').map_or(Some(HOME_MEMBER), |(owner, _)| owner.parse().ok())?;
        let replies = self.find(&format!("{REPLIES_PREFIX}{owner}"))?;
        let settings = Arc::new(Destination { address: address.into(), ..Destination::default() });
        Some(Place { settings, stand_in: true, ..replies })
    }

    /// Proposes a mirror. `name` is for administrators.
    pub fn add_mirror(&mut self, topic: DestinationId, name: &str) -> CursorId {
        let number = self.next_id;
        self.add_own_subscription(topic, own_key(number, &format!("{name} (copies)")))
    }

    /// Ends a mirror, unless it has messages or consumers.
    pub fn end_mirror(&mut self, cursor: CursorId) {
        let Some(lane) = self.lanes.get(&cursor).filter(|lane| lane.consumers.is_empty()) else { return };
        let idle = self.ledger.get(lane.at).filter(|(_, state)| state.live.is_empty());
        let key = idle.and_then(|(_, state)| state.subscription.as_ref()).map(|subscription| &subscription.key);
        if let Some(at) = key.and_then(|key| self.subscriptions.remove(key)) {
            self.journal.propose(Command::Unsubscribe { at });
        }
    }

    /// While a cursor is held it delivers nothing. Each hold is lifted once.
    pub fn hold(&mut self, cursor: CursorId, on: bool) {
        self.lanes.entry(cursor).and_modify(|lane| lane.holds = if on { lane.holds + 1 } else { lane.holds - 1 });
        self.wake(cursor);
    }

    /// The messages stored, and how many of those another member has or may have.
    pub fn holdings(&self) -> (u64, u64) {
        let cursors = self.ledger.destinations.values().flat_map(|destination| destination.cursors.values());
        let handed = cursors.flat_map(|cursor| cursor.assigned.values()).filter(|found| self.is_with_member(found));
        let copies: u64 = self.views.values().map(|view| view.copies.len()).sum();
        (self.charged.messages + copies, handed.count() as u64)
    }

    pub fn has_copies(&self, destination: DestinationId) -> bool {
        self.views.get(&destination).is_some_and(|view| !view.copies.is_empty())
    }

    /// A destination that is out of service and has messages, which therefore cannot move.
    pub fn stranded_address(&self) -> Option<&str> {
        let mut retained = self.ledger.destinations.values().filter(|found| found.standing == Standing::Retained);
        retained.find(|found| found.messages > 0).map(|found| found.address.as_str())
    }

    /// A destination with messages that were handed to a store which its member has lost.
    pub fn undecided_address(&self) -> Option<&str> {
        let is_undecided = |cursor: &Cursor| cursor.assigned.values().any(|to| self.is_with_lost_store(to));
        let mut destinations = self.ledger.destinations.values();
        destinations.find(|found| found.cursors.values().any(|it| is_undecided(it))).map(|found| found.address.as_str())
    }

    /// Whether it is to one of the present members, and not to a bridge or to a store that a member has lost.
    pub(crate) fn is_with_member(&self, assignment: &Assignment) -> bool {
        let members = self.ledger.configuration.members.as_ref();
        members.is_some_and(|all| assignment.bridge < all.addresses.len() as u128)
            && !self.is_with_lost_store(assignment)
    }

    pub(crate) fn is_with_lost_store(&self, assignment: &Assignment) -> bool {
        self.membership.stores.get(&assignment.bridge).is_some_and(|store| *store != assignment.target)
    }

    pub(crate) fn borrowed_usage(&self, cursors: impl Iterator<Item = CursorId>) -> Usage {
        let copies = cursors.flat_map(|cursor| self.ledger.exchange.borrowed_at(cursor));
        copies
            .fold(Usage::default(), |sum, (_, copy)| Usage { messages: sum.messages + 1, bytes: sum.bytes + copy.size })
    }

    /// Whether the destination's subscriptions and units of order are on another member.
    pub(crate) fn is_kept_at_home(&self, id: DestinationId) -> bool {
        self.is_away() && self.ledger.destinations.get(&id).is_some_and(|found| found.standing != Standing::Temporary)
    }

    /// The subscription that a topic's message is for, as the home member knows it. One in an outbox is for all.
    pub(crate) fn subscription_at_home(&self, at: At, sequence: u64) -> Option<CursorId> {
        let lender = self.ledger.exchange.borrowed.get(&(at.cursor, sequence)).map(|copy| copy.cursor);
        lender.or_else(|| (!self.is_kept_at_home(at.destination)).then_some(at.cursor))
    }

    pub(crate) fn stir(&mut self, cursor: CursorId) {
        let stirred = &mut self.membership.news.stirred;
        if self.ledger.configuration.members.is_some() && stirred.last() != Some(&cursor) {
            stirred.push(cursor);
        }
    }

    /// The topic's outbox, which is proposed if it has none.
    pub(crate) fn outbox(&mut self, topic: DestinationId) -> CursorId {
        let key = own_key(topic.0, OUTBOX);
        self.subscription_cursor(&key).unwrap_or_else(|| self.add_own_subscription(topic, key))
    }

    /// Keeps one queue of replies for each other member that stays. One that leaves has closed its connections, and so
    /// has no temporary destinations.
    pub(crate) fn configure_replies(&mut self) {
        let members = self.ledger.configuration.members.as_ref();
        let mut wanted: Vec<u32> =
            members.iter().flat_map(|all| all.others().filter(|index| !all.is_leaving(*index))).collect();
        let existing = self.ledger.destinations.iter();
        let existing = existing.filter_map(|(id, found)| Some((*id, replies_member(&found.address)?)));
        for (id, member) in existing.collect::<Vec<_>>() {
            match wanted.iter().position(|index| *index == member) {
                Some(position) => _ = wanted.remove(position),
                None => _ = self.destroy(id),
            }
        }
        let namespace = self.ledger.configuration.broker.namespace.clone();
        for member in wanted {
            let (id, address) = (DestinationId(self.new_id()), format!("{REPLIES_PREFIX}{member}"));
            let (kind, namespace) = (DestinationKind::Queue, namespace.clone());
            self.journal.propose(Command::CreateTemporary { id, kind, address, namespace });
        }
    }

    /// Gives [`Event::Done`] once these have gone home. Were their sender answered sooner, it could send the next of the
    /// unit to another member, from where that might get home first.
    pub(crate) fn answer_once_home(&mut self, ticket: Ticket, messages: impl Iterator<Item = (DestinationId, u64)>) {
        // A message may also leave by expiring here, which answers its sender with no help from the home member's disk.
        self.journal.require_sync();
        for message in messages {
            self.membership.homeward.insert(message, ticket);
            *self.membership.awaited.entry(ticket).or_default() += 1;
        }
    }

    /// One message has left the destination, or all have.
    pub(crate) fn gone_home(&mut self, destination: DestinationId, sequence: Option<u64>) {
        let Membership { homeward, awaited, .. } = &mut self.membership;
        let tickets: Vec<Ticket> = match sequence {
            _ if homeward.is_empty() => return,
            Some(sequence) => homeward.remove(&(destination, sequence)).into_iter().collect(),
            None => homeward.extract_if(|(id, _), _| *id == destination).map(|(_, ticket)| ticket).collect(),
        };
        for ticket in tickets {
            match awaited.remove(&ticket) {
                Some(count @ 2..) => _ = awaited.insert(ticket, count - 1),
                _ => self.events.push_back(Event::Done(ticket)),
            }
        }
    }

    fn add_own_subscription(&mut self, topic: DestinationId, key: SubscriptionKey) -> CursorId {
        let at = At { destination: topic, cursor: CursorId(self.new_id()) };
        let subscription = Subscription { key: key.clone(), ..Subscription::default() };
        self.subscriptions.insert(key, at);
        self.subscribing.push((at, subscription.clone()));
        self.journal.propose(Command::Subscribe { at, subscription: Box::new(subscription) });
        at.cursor
    }
}

fn own_key(number: u64, name: &str) -> SubscriptionKey {
    SubscriptionKey { namespace: NAMESPACE.into(), client: Some(number.to_string()), name: name.into(), durable: true }
}

fn replies_member(address: &str) -> Option<u32> {
    address.strip_prefix(REPLIES_PREFIX)?.parse().ok()
}
