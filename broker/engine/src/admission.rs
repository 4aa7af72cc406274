//! Whether a send fits, and the sends that wait until they do.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_config::QuotaPolicy;
use weir_config::status::Usage;

use crate::arriving::ArrivingBytes;
use crate::view::View;
use crate::{Abort, BlobId, DestinationId, Engine, Event, Limit, Refusal, Send, Ticket};

/// Waiting sends are held in memory, so past these a send that does not fit is refused at once. The second half is kept
/// for destinations that have used little, so that one that is flooded leaves the others their wait.
const WAITING_MAX: Usage = Usage { messages: 20_000, bytes: 32 << 20 };
const LITTLE: Usage = Usage { messages: 100, bytes: 1 << 20 };

/// Whom a waiting send holds back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Scope {
    Destination(DestinationId),
    Pool(usize),
    Broker,
}

/// The limit that a send does not fit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortfall {
    limit: Limit,
    maximum: u64,
    scope: Scope,
}

/// A destination's own limits, its quota's or the broker's, and what counts toward them.
struct Room {
    scope: Scope,
    stored: Usage,
    arriving: ArrivingBytes,
    bytes: (Limit, Option<u64>),
    messages: (Limit, Option<u64>),
}

impl Room {
    fn exceeded(&self, (limit, maximum): (Limit, Option<u64>), needed: u64) -> Option<Shortfall> {
        // A maximum of zero admits nothing, not even a message of no size.
        let maximum = maximum.filter(|maximum| needed > *maximum || *maximum == 0)?;
        Some(Shortfall { limit, maximum, scope: self.scope })
    }
}

struct Waiter {
    send: Send,
    deadline_ms: u64,
}

#[derive(Default)]
pub(crate) struct Waiting {
    waiters: VecDeque<Waiter>,
    bytes: u64,
    by_destination: FxHashMap<DestinationId, Usage>,
    blocked: FxHashMap<Scope, Shortfall>,
    pub deadline_ms: Option<u64>,
    room_changed: bool,
}

impl Waiting {
    pub(crate) fn room_changed(&mut self) {
        self.room_changed = true;
    }

    /// A message has left a destination, which may be in a quota's pool. Sends that wait for other room stay as they are.
    pub(crate) fn room_made(&mut self, destination: DestinationId, quota: Option<usize>) {
        let mut scopes =
            [Some(Scope::Destination(destination)), quota.map(Scope::Pool), Some(Scope::Broker)].into_iter();
        self.room_changed |=
            !self.blocked.is_empty() && scopes.any(|it| it.is_some_and(|it| self.blocked.contains_key(&it)));
    }

    pub(crate) fn needs_review(&self) -> bool {
        self.room_changed && !self.waiters.is_empty()
    }

    pub(crate) fn sends(&self) -> impl Iterator<Item = &Send> {
        self.waiters.iter().map(|waiter| &waiter.send)
    }

    fn has_room(&self, destination: DestinationId) -> bool {
        let own = self.by_destination.get(&destination).copied().unwrap_or_default();
        let share = if own.messages < LITTLE.messages && own.bytes < LITTLE.bytes { 1 } else { 2 };
        (self.waiters.len() as u64) < WAITING_MAX.messages / share && self.bytes < WAITING_MAX.bytes / share
    }

    fn add(&mut self, waiter: Waiter, shortfall: Shortfall) {
        let own = self.by_destination.entry(waiter.send.destination).or_default();
        (own.messages, own.bytes) = (own.messages + 1, own.bytes + waiter.send.message.memory_bytes());
        self.blocked.entry(shortfall.scope).or_insert(shortfall);
        self.blocked.entry(Scope::Destination(waiter.send.destination)).or_insert(shortfall);
        self.bytes += waiter.send.message.memory_bytes();
        self.deadline_ms =
            Some(self.deadline_ms.map_or(waiter.deadline_ms, |earliest| earliest.min(waiter.deadline_ms)));
        self.waiters.push_back(waiter);
    }
}

impl Engine {
    /// Drops the waiting sends of producers that have gone. They get no event.
    pub fn withdraw(&mut self, mut gone: impl FnMut(Ticket) -> bool) {
        let (withdrawn, kept): (VecDeque<_>, _) =
            self.waiting.waiters.drain(..).partition(|waiter| gone(waiter.send.ticket));
        self.waiting.waiters = kept;
        for Waiter { send, .. } in withdrawn {
            self.waiting.room_changed();
            self.give_up(&send, Abort::LinkClosed);
            self.waiter_left(send.transaction);
        }
        if self.waiting.waiters.is_empty() {
            self.waiting = Waiting::default();
        }
    }

    /// Publishes the send, holds it until `deadline_ms`, or refuses it. Returns whether it is waiting.
    pub(crate) fn admit(&mut self, send: Send, deadline_ms: u64) -> Result<bool, Refusal> {
        let refusal = match self.check_open(&send).map(|()| self.shortfall(&send)) {
            Ok(None) => {
                self.accept(send);
                return Ok(false);
            }
            Ok(Some(shortfall)) => {
                let waiting = &mut self.waiting;
                if deadline_ms > self.now_ms && waiting.has_room(send.destination) {
                    waiting.add(Waiter { send, deadline_ms }, shortfall);
                    return Ok(true);
                }
                self.explain(shortfall, send.destination, send.message.facts().size)
            }
            Err(refusal) => refusal,
        };
        self.count_refusal(send.destination, &refusal);
        self.give_up(&send, if let Refusal::Aborted(abort) = refusal { abort } else { Abort::SendRefused });
        Err(refusal)
    }

    pub(crate) fn review_waiting(&mut self) {
        if !self.waiting.needs_review() && self.waiting.deadline_ms.is_none_or(|deadline| deadline > self.now_ms) {
            return;
        }
        for Waiter { send, deadline_ms } in std::mem::take(&mut self.waiting).waiters {
            let (ticket, transaction) = (send.ticket, send.transaction);
            match self.admit(send, deadline_ms) {
                Ok(true) => continue,
                Ok(false) => {}
                Err(refusal) => self.events.push_back(Event::Refused(ticket, refusal)),
            }
            self.waiter_left(transaction);
        }
    }

    /// Counts a refusal, also one that the caller made itself.
    pub fn count_refusal(&mut self, destination: DestinationId, refusal: &Refusal) {
        if let Some(view) = self.views.get_mut(&destination) {
            *view.rejected.entry(refusal.reason()).or_default() += 1;
            view.last_refusal = Some((self.now_ms, view.progress(self.ledger.revision), refusal.clone()));
        }
    }

    fn check_open(&self, send: &Send) -> Result<(), Refusal> {
        let destination = self.ledger.destinations.get(&send.destination).filter(|found| found.in_service());
        let (settings, size) = (&destination.ok_or(Refusal::Missing)?.settings, send.message.facts().size);
        if size > settings.maximum_message_size {
            return Err(Refusal::too_large(&settings.address, size, settings.maximum_message_size));
        }
        if settings.paused.production || settings.paused.insertion {
            return Err(Refusal::Paused(settings.address.clone()));
        }
        send.transaction.map_or(Ok(()), |id| self.check_transaction(id).map_err(Refusal::Aborted))
    }

    pub(crate) fn shortfall(&self, send: &Send) -> Option<Shortfall> {
        let (view, facts) = (self.views.get(&send.destination)?, send.message.facts());
        let over = |room: Room| {
            let bytes = (room.stored.bytes + room.arriving.unfinished).saturating_add(facts.size);
            room.exceeded(room.messages, room.stored.messages + 1).or_else(|| room.exceeded(room.bytes, bytes))
        };
        let behind_a_waiter = || {
            let quota = view.quota.map(|position| &self.ledger.configuration.quotas[position]);
            // Even a preemptive quota keeps a unit of order in order.
            let preempts = quota.is_some_and(|quota| quota.policy == QuotaPolicy::Preemptive) && !facts.ordered;
            let scopes = [Some(Scope::Destination(send.destination)), view.quota.map(Scope::Pool), Some(Scope::Broker)];
            let blocked = Some(&self.waiting.blocked).filter(|blocked| !blocked.is_empty() && !preempts)?;
            scopes.into_iter().flatten().find_map(|scope| blocked.get(&scope).copied())
        };
        self.rooms(send.destination, view)
            .find_map(over)
            .or_else(|| self.storage_shortfall(send.message.memory_bytes(), facts.size))
            .or_else(behind_a_waiter)
    }

    /// Counts a large message that has `size` so far toward its destination's limits, before its next chunk is added.
    ///
    /// What is arriving may never exceed a limit by itself. Together with what is stored it may for `timeout_ms`,
    /// which is how long the whole message could have waited for room.
    pub fn count_arriving(
        &mut self,
        destination: DestinationId,
        blob: BlobId,
        size: u64,
        timeout_ms: u64,
    ) -> Result<(), Refusal> {
        let began_ms = self.arriving.grow(blob, destination, size, self.now_ms);
        let may_wait = self.now_ms < began_ms.saturating_add(timeout_ms);
        let Some(view) = self.views.get(&destination) else { return Ok(()) };
        let over = |room: Room| {
            let needed = if may_wait { 0 } else { room.stored.bytes + room.arriving.unfinished };
            room.exceeded(room.bytes, needed.max(room.arriving.all))
        };
        match self.rooms(destination, view).find_map(over) {
            Some(shortfall) => Err(self.explain(shortfall, destination, size)),
            None => Ok(()),
        }
    }

    fn rooms(&self, destination: DestinationId, view: &View) -> impl Iterator<Item = Room> {
        let (settings, configuration) = (&view.settings, &self.ledger.configuration);
        let own = Room {
            scope: Scope::Destination(destination),
            stored: view.charged,
            arriving: self.arriving.at(destination),
            bytes: (Limit::Bytes, settings.bytes.maximum),
            messages: (Limit::Messages, settings.messages.maximum),
        };
        let of_quota = view.quota.map(|position| {
            let quota = &configuration.quotas[position];
            let (bytes, messages) =
                ((Limit::QuotaBytes, quota.bytes_maximum), (Limit::QuotaMessages, quota.messages_maximum));
            if !quota.shared {
                return Room { bytes, messages, ..own };
            }
            let shares = |id| self.views.get(&id).is_some_and(|other| other.quota == view.quota);
            let arriving = self.arriving.sum_where(shares);
            Room { scope: Scope::Pool(position), stored: self.pools[position], arriving, bytes, messages }
        });
        let of_broker = Room {
            scope: Scope::Broker,
            stored: self.charged,
            arriving: self.arriving.total(),
            bytes: (Limit::BrokerBytes, configuration.broker.bytes.maximum),
            messages: (Limit::BrokerMessages, configuration.broker.messages.maximum),
        };
        [Some(own), of_quota, Some(of_broker)].into_iter().flatten()
    }

    /// Whether the disk, or with swapping off the memory, lacks room for `bytes` more of a message of `size`.
    pub(crate) fn storage_shortfall(&self, bytes: u64, size: u64) -> Option<Shortfall> {
        let (buffer, pending) = (&self.buffer, self.journal.pending_bytes());
        let needed = (buffer.message_bytes() + pending + bytes).max(self.charged.bytes + size);
        if !buffer.swapping && needed > buffer.budget_bytes {
            Some(Shortfall { limit: Limit::MessageBuffer, maximum: buffer.budget_bytes, scope: Scope::Broker })
        } else {
            (!self.disk_has_room(bytes)).then_some(Shortfall { limit: Limit::Disk, maximum: 0, scope: Scope::Broker })
        }
    }

    pub(crate) fn explain(&self, shortfall: Shortfall, destination: DestinationId, size: u64) -> Refusal {
        let Shortfall { limit, maximum, .. } = shortfall;
        let view = self.views.get(&destination);
        let address = view.map_or("", |view| view.settings.address.as_str());
        let quota =
            view.and_then(|view| view.quota).map_or("", |quota| &self.ledger.configuration.quotas[quota].id.name);
        let name = limit.name();
        let description = match limit {
            Limit::QuotaBytes | Limit::QuotaMessages => {
                format!("MessageQuota {quota:?} of {address:?} is full: {name} is {maximum}")
            }
            Limit::BrokerBytes | Limit::BrokerMessages => format!("the broker is full: {name} is {maximum}"),
            Limit::MessageBuffer => format!("the broker is full: swapping is off and {name} is {maximum}"),
            Limit::Disk => "the broker's disk is full".into(),
            _ => format!("{address:?} is full: {name} is {maximum}"),
        };
        let counts_bytes =
            matches!(limit, Limit::Bytes | Limit::QuotaBytes | Limit::BrokerBytes | Limit::MessageBuffer);
        Refusal::Limit { limit, retryable: !counts_bytes || maximum == 0 || size <= maximum, description }
    }
}
