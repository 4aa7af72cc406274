//! The names of the topics' subscriptions, and which subscriptions get a message.

use rustc_hash::FxHashMap;
use weir_selector::Selector;

use crate::format::{
    Command, CursorId, CursorRef, DestinationId, Message, SUBSCRIPTIONS_MAX, SubscribeError, Subscription,
    SubscriptionKey,
};
use crate::leader::dispatch::Dispatch;
use crate::leader::journal::Journal;
use crate::ledger::{Destination, Ledger};
use crate::message::{Audience, matches};

/// The namespace of the outboxes and mirrors that members keep for themselves. No Kubernetes namespace has such a name.
const MEMBERS_NAMESPACE: &str = "$members";
const OUTBOX_NAME: &str = "to the home member";

impl Subscription {
    /// Whether this is an outbox or a mirror, which only the broker may end.
    pub fn is_members(&self) -> bool {
        self.key.namespace == MEMBERS_NAMESPACE
    }

    pub fn is_outbox(&self) -> bool {
        self.is_members() && self.key.name == OUTBOX_NAME
    }
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// Every subscription that has not ended, including those that are proposed and not yet applied.
    by_key: FxHashMap<SubscriptionKey, CursorRef>,
    proposed: Vec<(CursorRef, Subscription)>,
}

impl Subscriptions {
    /// Takes the ledger's durable subscriptions. The others ended with the last leader's connections.
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let mut subscriptions = Self::default();
        for (id, destination) in ledger.destinations() {
            for (cursor_id, cursor) in destination.open_cursors() {
                if let Some(subscription) = cursor.subscription().filter(|it| it.key.durable) {
                    let at = CursorRef { destination: id, cursor: cursor_id };
                    subscriptions.by_key.insert(subscription.key.clone(), at);
                }
            }
        }
        subscriptions
    }

    pub(crate) fn find(&self, key: &SubscriptionKey) -> Option<CursorRef> {
        self.by_key.get(key).copied()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&SubscriptionKey, CursorRef)> {
        self.by_key.iter().map(|(key, at)| (key, *at))
    }

    /// Returns the subscription's cursor, or `None` while it is being made or changed.
    pub(crate) fn subscribe(
        &mut self,
        (topic, wanted): (DestinationId, &Subscription),
        keeps_backlog: bool,
        ledger: &Ledger,
        dispatch: &Dispatch,
        journal: &mut Journal,
    ) -> Result<Option<CursorId>, SubscribeError> {
        if let Some(at) = self.find(&wanted.key) {
            let Some(existing) = applied(ledger, at) else { return Ok(None) };
            let is_in_use = has_consumer(dispatch, at.cursor);
            if existing.shared != wanted.shared {
                return Err(SubscribeError::SharingDiffers);
            }
            if is_in_use && !wanted.shared {
                return Err(SubscribeError::InUse);
            }
            if at.destination == topic && existing == wanted {
                return Ok(Some(at.cursor));
            }
            if is_in_use {
                return Err(SubscribeError::Differs);
            }
            if keeps_backlog && at.destination == topic {
                journal.propose(Command::Subscribe { at, subscription: Box::new(wanted.clone()) });
                return Ok(None);
            }
            self.unsubscribe(&wanted.key, ledger, dispatch, journal)?;
        }
        if ledger.destination(topic).ok_or(SubscribeError::Unknown)?.cursors().len() >= SUBSCRIPTIONS_MAX {
            return Err(SubscribeError::TooMany);
        }
        let cursor = CursorId(journal.new_id());
        self.propose(CursorRef { destination: topic, cursor }, wanted.clone(), journal);
        if wanted.key.durable {
            journal.require_sync();
        }
        Ok(None)
    }

    fn propose(&mut self, at: CursorRef, subscription: Subscription, journal: &mut Journal) {
        self.by_key.insert(subscription.key.clone(), at);
        self.proposed.push((at, subscription.clone()));
        journal.propose(Command::Subscribe { at, subscription: Box::new(subscription) });
    }

    /// Proposes to end a subscription that has no consumer, and to drop its messages.
    pub(crate) fn unsubscribe(
        &mut self,
        key: &SubscriptionKey,
        ledger: &Ledger,
        dispatch: &Dispatch,
        journal: &mut Journal,
    ) -> Result<(), SubscribeError> {
        let at = self.find(key).ok_or(SubscribeError::Unknown)?;
        if has_consumer(dispatch, at.cursor) || applied(ledger, at).is_some_and(Subscription::is_members) {
            return Err(SubscribeError::InUse);
        }
        self.end(key, journal);
        Ok(())
    }

    /// Proposes to end a subscription, whoever it belongs to.
    pub(crate) fn end(&mut self, key: &SubscriptionKey, journal: &mut Journal) {
        if let Some(at) = self.by_key.remove(key) {
            journal.propose(Command::Unsubscribe { at });
        }
    }

    /// Ends a subscription that is not durable, if it has no consumer.
    pub(crate) fn end_if_unclaimed(
        &mut self,
        cursor: CursorId,
        ledger: &Ledger,
        dispatch: &Dispatch,
        journal: &mut Journal,
    ) {
        let Some(at) = dispatch.queue(cursor).map(|queue| queue.at()) else { return };
        let Some(Subscription { key, .. }) = applied(ledger, at) else { return };
        // A later subscription may have taken the name.
        if !key.durable && self.find(key) == Some(at) && !has_consumer(dispatch, cursor) {
            self.end(key, journal);
        }
    }

    /// The topic's outbox, which is proposed if it has none.
    pub(crate) fn outbox(&mut self, topic: DestinationId, journal: &mut Journal) -> CursorId {
        let key = members_key(topic.0, OUTBOX_NAME.into());
        if let Some(at) = self.find(&key) {
            return at.cursor;
        }
        let cursor = CursorId(journal.new_id());
        self.propose(
            CursorRef { destination: topic, cursor },
            Subscription { key, ..Subscription::default() },
            journal,
        );
        cursor
    }

    /// Proposes a mirror. Administrators see it under `name`.
    pub(crate) fn add_mirror(&mut self, topic: DestinationId, name: &str, journal: &mut Journal) -> CursorId {
        let cursor = CursorId(journal.new_id());
        let key = members_key(cursor.0, format!("{name} (copies)"));
        self.propose(
            CursorRef { destination: topic, cursor },
            Subscription { key, ..Subscription::default() },
            journal,
        );
        cursor
    }

    pub(crate) fn handle_applied(&mut self, at: CursorRef) {
        self.proposed.retain(|(proposed, _)| *proposed != at);
    }

    pub(crate) fn remove_topic(&mut self, topic: DestinationId) {
        self.by_key.retain(|_, at| at.destination != topic);
        self.proposed.retain(|(at, _)| at.destination != topic);
    }

    /// The cursors of the topic's subscriptions that get the message.
    pub(crate) fn recipients(
        &self,
        (id, topic): (DestinationId, &Destination),
        message: &Message,
        audience: Audience<'_>,
        dispatch: &Dispatch,
    ) -> Vec<CursorId> {
        let wants = |cursor: CursorId, subscription: &Subscription, selector: Option<&Selector>| match audience {
            Audience::Only(only) => only == cursor,
            Audience::AllBut(sender) => {
                (sender.is_none() || subscription.no_local.as_deref() != sender)
                    && selector.is_none_or(|selector| matches(selector, message.head(), 0))
            }
        };
        let mut recipients = Vec::new();
        // A client may publish straight after subscribing, before the log has made the subscription.
        for (at, subscription) in self.proposed.iter().filter(|(at, _)| at.destination == id) {
            if wants(at.cursor, subscription, subscription.parse_selector().as_ref()) {
                recipients.push(at.cursor);
            }
        }
        for (cursor_id, cursor) in topic.open_cursors() {
            if let (Some(subscription), Some(queue)) = (cursor.subscription(), dispatch.queue(cursor_id))
                && wants(cursor_id, subscription, queue.subscription_selector())
            {
                recipients.push(cursor_id);
            }
        }
        recipients
    }
}

/// The subscription as the ledger has it, which is not at all while it is only proposed.
fn applied(ledger: &Ledger, at: CursorRef) -> Option<&Subscription> {
    ledger.get(at)?.1.subscription()
}

fn has_consumer(dispatch: &Dispatch, cursor: CursorId) -> bool {
    dispatch.queue(cursor).is_some_and(|queue| queue.active_consumers().next().is_some())
}

fn members_key(number: u64, name: String) -> SubscriptionKey {
    SubscriptionKey { namespace: MEMBERS_NAMESPACE.into(), client: Some(number.to_string()), name, durable: true }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interface::ConsumerOptions;
    use crate::ledger::Effect;
    use crate::testing::*;

    struct Topic(Fixture, Subscriptions, Dispatch);

    impl Topic {
        fn new() -> Self {
            Self(Fixture::with([topic("t")]), Subscriptions::default(), Dispatch::default())
        }

        fn subscribe(&mut self, name: &str, selector: &str) -> Result<Option<CursorId>, SubscribeError> {
            let key = SubscriptionKey { name: name.into(), durable: true, ..SubscriptionKey::default() };
            let wanted = Subscription { key, selector: selector.into(), ..Subscription::default() };
            self.1.subscribe((FIRST, &wanted), false, &self.0.ledger, &self.2, &mut self.0.journal)
        }

        fn apply(&mut self) {
            for command in self.0.take_proposed() {
                if let [Effect::CursorAdded(at)] = self.0.apply(command)[..] {
                    self.1.handle_applied(at);
                    self.2.add_queue(&self.0.ledger, at);
                }
            }
        }

        fn recipients(&self, colour: &str) -> usize {
            let topic = (FIRST, self.0.ledger.destination(FIRST).unwrap());
            self.1.recipients(topic, &with_colour(colour), Audience::AllBut(None), &self.2).len()
        }
    }

    #[test]
    fn subscription_gets_its_matches_from_the_moment_that_it_is_proposed() {
        let mut topic = Topic::new();
        assert_eq!(topic.subscribe("reds", "colour = 'red'"), Ok(None));
        for _ in 0..2 {
            assert_eq!([topic.recipients("red"), topic.recipients("blue")], [1, 0]);
            topic.apply();
        }
    }

    #[test]
    fn idle_subscription_is_replaced_when_its_selector_changes_and_one_in_use_is_refused() {
        let mut topic = Topic::new();
        let cursors = ["a = 1", "a = 2"].map(|selector| {
            assert_eq!(topic.subscribe("s", selector), Ok(None));
            topic.apply();
            topic.subscribe("s", selector).unwrap().unwrap()
        });
        assert_ne!(cursors[0], cursors[1]);
        let mut dispatcher = topic.2.dispatcher(&topic.0.ledger, cursors[1]).unwrap();
        dispatcher.add_consumer(9, ConsumerOptions::default(), &mut topic.0.journal, 0);
        assert_eq!(topic.subscribe("s", "a = 2"), Err(SubscribeError::InUse));
    }
}
