//! The names of the topics' subscriptions, and the rules for making, changing and ending them.

use rustc_hash::FxHashMap;

use crate::format::{
    AddressFilter, Command, CursorId, CursorRef, DestinationId, SUBSCRIPTIONS_MAX, SubscribeError, Subscription,
    SubscriptionKey,
};
use crate::leader::dispatch::Dispatch;
use crate::leader::journal::Journal;
use crate::leader::recipients::Recipients;
use crate::ledger::Ledger;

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

    /// The address or the pattern that its subscriber has named. `topic` is the address of the topic that holds it.
    pub fn address<'a>(&'a self, topic: &'a str) -> &'a str {
        self.filter.as_ref().map_or(topic, |filter| &filter.address)
    }

    /// Whether the two are the same, except perhaps for their subscribers' permissions.
    fn asks_the_same_as(&self, other: &Self) -> bool {
        (&self.selector, &self.no_local, self.address("")) == (&other.selector, &other.no_local, other.address(""))
    }
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// Every subscription that has not ended, including those that are proposed and not yet applied.
    by_key: FxHashMap<SubscriptionKey, CursorRef>,
    recipients: Recipients,
}

impl Subscriptions {
    /// Takes the ledger's durable subscriptions. The others ended with the last leader's connections.
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let mut subscriptions = Self::default();
        for (id, destination) in ledger.destinations() {
            for (cursor_id, cursor) in destination.open_cursors() {
                if let Some(subscription) = cursor.subscription().filter(|it| it.key.durable) {
                    let at = CursorRef { destination: id, cursor: cursor_id };
                    subscriptions.add(at, subscription);
                }
            }
        }
        subscriptions
    }

    pub(crate) fn recipients(&self) -> &Recipients {
        &self.recipients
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
            let (topic, wanted) = where_to_resume(ledger, (at, existing), (topic, wanted))?;
            let is_same = at.destination == topic && existing.asks_the_same_as(&wanted);
            // A subscriber with wider permissions may share what the others get.
            let may_share = |(old, new): (&AddressFilter, &AddressFilter)| is_in_use && old.is_within(&new.permitted);
            if is_same
                && (*existing == wanted || existing.filter.as_ref().zip(wanted.filter.as_ref()).is_some_and(may_share))
            {
                return Ok(Some(at.cursor));
            }
            if is_in_use {
                return Err(SubscribeError::Differs);
            }
            if is_same || (keeps_backlog && at.destination == topic) {
                self.propose(at, wanted, journal);
                return Ok(None);
            }
            self.unsubscribe(&wanted.key, ledger, dispatch, journal)?;
        }
        let applied_count = ledger.destination(topic).ok_or(SubscribeError::Unknown)?.cursors().len();
        if applied_count.max(self.recipients.count(topic)) >= SUBSCRIPTIONS_MAX {
            return Err(SubscribeError::TooMany);
        }
        let cursor = CursorId(journal.new_id());
        self.propose(CursorRef { destination: topic, cursor }, wanted.clone(), journal);
        if wanted.key.durable {
            journal.require_sync();
        }
        Ok(None)
    }

    fn propose(&mut self, at: CursorRef, mut subscription: Subscription, journal: &mut Journal) {
        self.add(at, &subscription);
        let (filter, subscription) = (subscription.filter.take(), Box::new(subscription));
        journal.propose(match filter {
            Some(filter) => Command::SubscribeByAddress { at, subscription, filter: Box::new(filter) },
            None => Command::Subscribe { at, subscription },
        });
    }

    fn add(&mut self, at: CursorRef, subscription: &Subscription) {
        self.by_key.insert(subscription.key.clone(), at);
        self.recipients.add(at, subscription, !subscription.is_members());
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
            self.recipients.remove(at.cursor);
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

    pub(crate) fn remove_topic(&mut self, topic: DestinationId) {
        for (_, at) in self.by_key.extract_if(|_, at| at.destination == topic) {
            self.recipients.remove(at.cursor);
        }
    }
}

/// The topic and the subscription that a returning subscriber means. Declaring a topic or a pattern can change which one
/// serves an address. A subscription by address stays where it is all the same, or it would lose its messages.
fn where_to_resume(
    ledger: &Ledger,
    (at, existing): (CursorRef, &Subscription),
    (topic, wanted): (DestinationId, &Subscription),
) -> Result<(DestinationId, Subscription), SubscribeError> {
    let as_asked = Ok((topic, wanted.clone()));
    let (Some((holder, cursor)), serving) = (ledger.get(at), ledger.destination(topic)) else { return as_asked };
    let address = wanted.address(serving.map_or("", |serving| serving.address()));
    let is_by_address = existing.filter.is_some() || wanted.filter.is_some();
    if at.destination == topic || !is_by_address || existing.address(holder.address()) != address {
        return as_asked;
    }
    let reaches = |namespace| ledger.configuration().broker.reaches(&holder.owner().namespace, namespace);
    if existing.filter.is_some() && holder.is_in_service() && serving.is_none_or(|it| reaches(&it.owner().namespace)) {
        let filter = wanted.filter.clone().or_else(|| existing.filter.clone());
        return Ok((at.destination, Subscription { filter, ..wanted.clone() }));
    }
    if cursor.live().is_empty() { as_asked } else { Err(SubscribeError::Stranded) }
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
    use crate::message::Selectable;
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
                    self.2.add_queue(&self.0.ledger, at);
                }
            }
        }

        fn recipients(&self, colour: &str) -> usize {
            self.1.recipients().of((FIRST, None), None, &Selectable::new(with_colour(colour).head(), 0), &mut 0).len()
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
