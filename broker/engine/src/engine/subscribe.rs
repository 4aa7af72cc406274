//! The requests of a topic's subscribers.

use super::Engine;
use crate::format::{CursorId, DestinationId, SubscribeError, Subscription, SubscriptionKey};
use crate::interface::{ConsumerId, Event};

impl Engine {
    /// Returns the subscription's cursor, or `None` while it is being made, in which case call again after a barrier.
    ///
    /// An idle subscription of the same name with another topic or selector is replaced, as JMS wants. With `keep_backlog`,
    /// one to the same topic is changed in place.
    pub fn subscribe(
        &mut self,
        topic: DestinationId,
        wanted: &Subscription,
        keep_backlog: bool,
    ) -> Result<Option<CursorId>, SubscribeError> {
        let leader = &mut self.leader;
        leader.subscriptions.subscribe(
            (topic, wanted),
            keep_backlog,
            &self.ledger,
            &leader.dispatch,
            &mut leader.journal,
        )
    }

    /// Proposes to end a subscription that has no consumer, and to drop its messages.
    pub fn unsubscribe(&mut self, key: &SubscriptionKey) -> Result<(), SubscribeError> {
        let leader = &mut self.leader;
        leader.subscriptions.unsubscribe(key, &self.ledger, &leader.dispatch, &mut leader.journal)
    }

    pub(super) fn end_if_unclaimed(&mut self, cursor: CursorId) {
        let leader = &mut self.leader;
        leader.subscriptions.end_if_unclaimed(cursor, &self.ledger, &leader.dispatch, &mut leader.journal);
    }

    /// The consumer that keeps a new one out of an exclusive durable subscription.
    pub fn exclusive_subscriber(&self, wanted: &Subscription) -> Option<ConsumerId> {
        let (existing, _) = self.subscription(&wanted.key)?;
        if wanted.shared || existing.shared || !wanted.key.durable || existing.is_members() {
            return None;
        }
        let cursor = self.subscription_cursor(&wanted.key)?;
        let (number, _) = self.leader.dispatch.queue(cursor)?.active_consumers().next()?;
        Some(ConsumerId { cursor, number })
    }

    /// Frees the consumer's subscription for another. Subscribe after a barrier, so that its messages are back first.
    pub fn displace(&mut self, consumer: ConsumerId) {
        self.stop_consumer(consumer);
        self.events.push_back(Event::Displaced(consumer));
    }

    /// A subscription, and its topic's settings.
    pub fn subscription(&self, key: &SubscriptionKey) -> Option<(&Subscription, &weir_config::Destination)> {
        let (destination, cursor) = self.ledger.get(self.leader.subscriptions.find(key)?)?;
        Some((cursor.subscription()?, destination.settings()))
    }

    pub fn subscription_cursor(&self, key: &SubscriptionKey) -> Option<CursorId> {
        Some(self.leader.subscriptions.find(key)?.cursor)
    }

    /// Each subscription with its cursor, its topic's address and the number of its messages.
    pub fn all_subscriptions(&self) -> impl Iterator<Item = (&SubscriptionKey, CursorId, &str, u64)> {
        self.leader.subscriptions.all().filter_map(|(key, at)| {
            let (destination, cursor) = self.ledger.get(at)?;
            Some((key, at.cursor, destination.address(), cursor.live().len()))
        })
    }

    /// The subscriptions of one topic, which may be a retained one.
    pub fn subscriptions_of(&self, topic: DestinationId) -> Vec<(CursorId, &Subscription)> {
        let Some(topic) = self.ledger.destination(topic) else { return Vec::new() };
        topic.open_cursors().filter_map(|(id, cursor)| Some((id, cursor.subscription()?))).collect()
    }
}
