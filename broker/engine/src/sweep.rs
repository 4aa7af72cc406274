//! Takes out the messages that leave without a consumer: expired, past their limit, or of an ended subscription.

use std::ops::ControlFlow;

use weir_amqp::message::{Head, jms};
use weir_config::{ExpirationPolicy, WhenExhausted};

use crate::buffer::{Cause, Scan};
use crate::format::{At, Command};
use crate::ledger::Destination;
use crate::publish::Audience;
use crate::view::Removal;
use crate::{DestinationId, Engine, Message};

/// What one turn copies from one destination to another, and one read brings in for it.
pub(crate) const MOVE_STEP_BYTES: u64 = 512 << 10;

enum Fate {
    Remove(Removal),
    Redirect(DestinationId, &'static str),
    /// Its error destination is out of service, or it is no longer leaving.
    Stay,
    Damaged,
}

/// Whether a message can be copied now.
pub(crate) enum Fetch {
    Ready(Message),
    Reading,
    /// The disk or the log has to catch up first.
    Held,
    Damaged,
}

impl Engine {
    pub(crate) fn sweep(&mut self, at: At) {
        let Some(lane) = self.lanes.get(&at.cursor).filter(|lane| !lane.leaving.is_empty()) else { return };
        let (Some((destination, cursor)), Some(view)) = (self.ledger.get(at), self.views.get(&at.destination)) else {
            return;
        };
        let (settings, errors) = (&destination.settings, self.error_destination(destination));
        let redirect = |reason| errors.map_or(Fate::Stay, |errors| Fate::Redirect(errors, reason));
        let redirects =
            |first| !view.expired.contains(first) || settings.expiration_policy == ExpirationPolicy::Redirect;
        if errors.is_some() && !cursor.closing && !self.can_copy() && lane.leaving.first().is_some_and(redirects) {
            self.checkpoints.held_back.insert(at.cursor);
            return;
        }
        let mut fates = Vec::new();
        let scan =
            self.buffer.scan(at.destination, lane.leaving.from(0), Cause::Maintenance, true, |sequence, found| {
                let fate = match found {
                    _ if lane.busy.contains(sequence) => Fate::Stay,
                    None => Fate::Damaged,
                    _ if cursor.closing => Fate::Remove(Removal::Unsubscribed),
                    Some((_, head)) if view.expired.contains(sequence) => match settings.expiration_policy {
                        ExpirationPolicy::Redirect if settings.error_destination.is_some() => redirect("Expired"),
                        ExpirationPolicy::Log => {
                            log_expiry(&settings.address, head);
                            Fate::Remove(Removal::Expired)
                        }
                        _ => Fate::Remove(Removal::Expired),
                    },
                    _ if !cursor.held.contains(sequence) => Fate::Stay,
                    _ if settings.error_destination.is_some() => {
                        redirect(if cursor.rejected.contains(sequence) { "Rejected" } else { "RedeliveryLimit" })
                    }
                    _ if settings.redelivery.when_exhausted == WhenExhausted::Discard => {
                        Fate::Remove(Removal::Discarded)
                    }
                    _ => Fate::Stay,
                };
                fates.push((sequence, found.map_or(0, |(facts, _)| facts.size), fate));
                ControlFlow::Continue(())
            });
        let (address, is_subscription) = (settings.address.clone(), cursor.subscription.is_some());
        let redirected = fates.iter().filter(|(.., fate)| matches!(fate, Fate::Redirect(..)));
        let mut to_copy: &[u64] = &redirected.map(|(sequence, ..)| *sequence).collect::<Vec<_>>();
        let (mut copied_bytes, mut again, mut copying) = (0, scan == Scan::Unfinished, true);
        for (sequence, size, fate) in fates {
            match fate {
                Fate::Remove(reason) => self.take_out(at, sequence, size, reason),
                Fate::Stay => _ = self.lanes.get_mut(&at.cursor).map(|lane| lane.leaving.remove(sequence)),
                Fate::Damaged => self.withhold(at, sequence),
                Fate::Redirect(..) if !copying => {}
                Fate::Redirect(errors, reason) => {
                    match self.fetch(at.destination, to_copy, true) {
                        Fetch::Ready(message) => {
                            copied_bytes += message.memory_bytes();
                            let subscription =
                                is_subscription.then(|| self.subscription_at_home(at, sequence)).flatten();
                            let subscription = subscription.map(|cursor| cursor.0.to_string());
                            let message = self.with_added_annotations(at, sequence, message);
                            let message = message.redirected(&address, subscription.as_deref(), reason, self.now_ms);
                            self.publish(errors, message, None, Audience::AllBut(None));
                            self.take_out(at, sequence, size, Removal::Redirected);
                            copying = copied_bytes < MOVE_STEP_BYTES;
                            again |= !copying;
                        }
                        Fetch::Damaged => self.withhold(at, sequence),
                        Fetch::Reading => (copying, again) = (false, false),
                        Fetch::Held => {
                            (copying, again) = (false, false);
                            self.checkpoints.held_back.insert(at.cursor);
                        }
                    }
                    to_copy = &to_copy[1..];
                }
            }
        }
        if again {
            self.wake(at.cursor);
        }
    }

    /// The first of `wanted`, whole. Those after it are read with it. `to_store` says that a copy is to be published.
    pub(crate) fn fetch(&mut self, destination: DestinationId, wanted: &[u64], to_store: bool) -> Fetch {
        match self.buffer.get(destination, wanted[0]) {
            Some(_) if to_store && !self.can_copy() => Fetch::Held,
            Some(message) => Fetch::Ready(message.clone()),
            None if self.buffer.is_damaged(destination, wanted[0]) => Fetch::Damaged,
            None => {
                let cause = if to_store { Cause::Maintenance } else { Cause::Browse };
                self.buffer.load(destination, wanted, cause, MOVE_STEP_BYTES as usize);
                Fetch::Reading
            }
        }
    }

    fn can_copy(&self) -> bool {
        // A configuration on its way might destroy the destination that the copy is for.
        !self.configuring && !self.is_congested() && self.disk_has_room(0)
    }

    /// Proposes to remove a message that no consumer has.
    pub(crate) fn take_out(&mut self, at: At, sequence: u64, size: u64, reason: Removal) {
        if let Some(lane) = self.lanes.get_mut(&at.cursor) {
            lane.take(sequence);
            lane.leaving.remove(sequence);
            self.journal.propose(Command::Remove { at, sequence, size });
            self.count_removal(at.destination, reason, 1);
            // Its consumers may have room for other members' messages now.
            self.stir(at.cursor);
        }
    }

    /// The destination in service at `address`, if one of this namespace may put messages there.
    pub(crate) fn reachable(&self, namespace: &str, address: &str) -> Option<DestinationId> {
        let place = self.find(address).filter(|place| !place.temporary)?;
        self.ledger.configuration.broker.reaches(namespace, &place.settings.id.namespace).then_some(place.id)
    }

    fn error_destination(&self, destination: &Destination) -> Option<DestinationId> {
        let address =
            destination.settings.error_destination.as_ref().filter(|address| **address != destination.address)?;
        self.reachable(&destination.owner.namespace, address)
    }
}

fn log_expiry(destination: &str, head: &[u8]) {
    let head = Head::parse(head).unwrap_or_default();
    let short = |id: Option<std::borrow::Cow<'_, str>>| id.map(|id| id.chars().take(256).collect::<String>());
    let (message_id, correlation_id) = (short(jms::message_id(&head)), short(jms::correlation_id(&head)));
    tracing::info!(destination, message_id, correlation_id, "a message expired");
}
