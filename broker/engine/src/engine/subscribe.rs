//! The requests of a topic's subscribers.

use weir_config::{Action, User};

use super::Engine;
use crate::format::{CursorId, DestinationId, Lifecycle, SubscribeError, Subscription, SubscriptionKey};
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

    /// Whether the user may attach to an existing subscription, replace it or end it. That takes the right to receive all that
    /// is in it.
    pub fn may_use_subscription(&self, key: &SubscriptionKey, user: &User) -> bool {
        let Some((topic, cursor)) = self.leader.subscriptions.find(key).and_then(|at| self.ledger.get(at)) else {
            return true;
        };
        if topic.lifecycle() == Lifecycle::Temporary {
            return true;
        }
        let may_receive = match cursor.subscription().and_then(|subscription| subscription.filter.as_ref()) {
            Some(filter) => {
                let permitted = user.receivable_within(&filter.address);
                filter.is_within(&permitted) || (!permitted.is_empty() && cursor.live().is_empty())
            }
            None => user.may(Action::Receive, topic.address()),
        };
        may_receive && self.configuration().broker.reaches(&user.id.namespace, &topic.owner().namespace)
    }

    pub fn subscription_cursor(&self, key: &SubscriptionKey) -> Option<CursorId> {
        Some(self.leader.subscriptions.find(key)?.cursor)
    }

    /// Each subscription with its cursor, its topic's address and the number of its messages.
    pub fn all_subscriptions(&self) -> impl Iterator<Item = (&Subscription, CursorId, &str, u64)> {
        self.leader.subscriptions.all().filter_map(|(_, at)| {
            let (destination, cursor) = self.ledger.get(at)?;
            Some((cursor.subscription()?, at.cursor, destination.address(), cursor.live().len()))
        })
    }

    /// The subscriptions of one topic, which may be a retained one.
    pub fn subscriptions_of(&self, topic: DestinationId) -> Vec<(CursorId, &Subscription)> {
        let Some(topic) = self.ledger.destination(topic) else { return Vec::new() };
        topic.open_cursors().filter_map(|(id, cursor)| Some((id, cursor.subscription()?))).collect()
    }
}
