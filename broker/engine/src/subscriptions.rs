//! A topic's subscriptions.

use crate::format::{At, Command};
use crate::{ConsumerId, CursorId, DestinationId, Engine, Event, SubscribeError, Subscription, SubscriptionKey};

/// For one topic. Every publish looks at each.
pub(crate) const SUBSCRIPTIONS_MAX: usize = 10_000;

impl Engine {
    /// Returns the subscription's cursor, or `None` while it is being made: call again after a barrier. An idle
    /// subscription of the same name with another topic or selector is replaced, as JMS wants; with `keep_backlog`, one
    /// to the same topic is changed in place.
    pub fn subscribe(
        &mut self,
        topic: DestinationId,
        wanted: &Subscription,
        keep_backlog: bool,
    ) -> Result<Option<CursorId>, SubscribeError> {
        if let Some(&at) = self.subscriptions.get(&wanted.key) {
            let Some(existing) = self.ledger.get(at).and_then(|(_, cursor)| cursor.subscription.as_ref()) else {
                return Ok(None);
            };
            match (at.destination == topic && existing == wanted, self.is_claimed(at.cursor)) {
                _ if existing.shared != wanted.shared => return Err(SubscribeError::SharingDiffers),
                (_, true) if !wanted.shared => return Err(SubscribeError::InUse),
                (true, _) => return Ok(Some(at.cursor)),
                (false, true) => return Err(SubscribeError::Differs),
                (false, false) if keep_backlog && at.destination == topic => {
                    self.journal.propose(Command::Subscribe { at, subscription: Box::new(wanted.clone()) });
                    return Ok(None);
                }
                (false, false) => self.unsubscribe(&wanted.key)?,
            }
        }
        let existing = self.ledger.destinations.get(&topic).ok_or(SubscribeError::Unknown)?.cursors.len();
        if existing >= SUBSCRIPTIONS_MAX {
            return Err(SubscribeError::TooMany);
        }
        let at = At { destination: topic, cursor: CursorId(self.new_id()) };
        self.subscriptions.insert(wanted.key.clone(), at);
        self.subscribing.push((at, wanted.clone()));
        self.journal.propose(Command::Subscribe { at, subscription: Box::new(wanted.clone()) });
        if wanted.key.durable {
            self.journal.require_sync();
        }
        Ok(None)
    }

    /// The consumer that keeps a new one from an exclusive durable subscription.
    pub fn rival_subscriber(&self, wanted: &Subscription) -> Option<ConsumerId> {
        let (existing, _) = self.subscription(&wanted.key)?;
        if wanted.shared || existing.shared || !wanted.key.durable || existing.is_members() {
            return None;
        }
        let cursor = self.subscription_cursor(&wanted.key)?;
        let (number, _) = self.lanes.get(&cursor)?.active_consumers().next()?;
        Some(ConsumerId { cursor, number })
    }

    /// Frees the consumer's subscription for another. Subscribe after a barrier, so that what it had is back first.
    pub fn displace(&mut self, consumer: ConsumerId) {
        self.stop_consumer(consumer);
        self.events.push_back(Event::Displaced(consumer));
    }

    /// Proposes to end a subscription that has no consumer, and to drop its messages.
    pub fn unsubscribe(&mut self, key: &SubscriptionKey) -> Result<(), SubscribeError> {
        let at = *self.subscriptions.get(key).ok_or(SubscribeError::Unknown)?;
        if self.is_claimed(at.cursor) || self.subscription(key).is_some_and(|(found, _)| found.is_members()) {
            return Err(SubscribeError::InUse);
        }
        self.subscriptions.remove(key);
        self.journal.propose(Command::Unsubscribe { at });
        Ok(())
    }

    /// A subscription, and its topic's settings.
    pub fn subscription(&self, key: &SubscriptionKey) -> Option<(&Subscription, &weir_config::Destination)> {
        let (destination, cursor) = self.ledger.get(*self.subscriptions.get(key)?)?;
        Some((cursor.subscription.as_ref()?, &destination.settings))
    }

    /// Each subscription with its cursor, its topic's address and the number of its messages.
    pub fn all_subscriptions(&self) -> impl Iterator<Item = (&SubscriptionKey, CursorId, &str, u64)> {
        self.subscriptions.iter().filter_map(|(key, at)| {
            let (destination, cursor) = self.ledger.get(*at)?;
            Some((key, at.cursor, destination.address.as_str(), cursor.live.len()))
        })
    }

    pub fn subscription_cursor(&self, key: &SubscriptionKey) -> Option<CursorId> {
        self.subscriptions.get(key).map(|at| at.cursor)
    }

    pub(crate) fn end_if_unclaimed(&mut self, cursor: CursorId) {
        let Some(at) = self.lanes.get(&cursor).map(|lane| lane.at) else { return };
        let subscription = self.ledger.get(at).and_then(|(_, cursor)| cursor.subscription.as_ref());
        let key = subscription
            .map(|found| &found.key)
            .filter(|key| !key.durable && self.subscriptions.get(*key) == Some(&at));
        key.cloned().map(|key| self.unsubscribe(&key));
    }

    fn is_claimed(&self, cursor: CursorId) -> bool {
        self.lanes.get(&cursor).is_some_and(|lane| lane.active_consumers().next().is_some())
    }
}
