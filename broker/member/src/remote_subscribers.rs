//! The home member's side of subscriptions whose subscribers are connected to other members.

use std::collections::BTreeMap;

use weir_engine::{ConsumerId, CursorId, Engine, Settlement, SubscribeError, SubscriptionKey};

use crate::format::{Denial, Frame, Question, Reply};
use crate::link::MemberLink;
use crate::scheduler::{Scheduler, SyncPoint};

/// A subscriber on the other member. A consumer in the engine stands in for it and keeps its subscription open.
pub(crate) struct RemoteSubscriber {
    pub consumer: ConsumerId,
    pub credit: u32,
}

#[derive(Default)]
pub(crate) struct RemoteSubscribers {
    /// Keyed by the subscription's cursor and the subscriber's mirror.
    attached: BTreeMap<(CursorId, CursorId), RemoteSubscriber>,
    /// The subscription's cursor for each mirror.
    subscriptions: BTreeMap<CursorId, CursorId>,
    /// `Join` questions that wait for their subscription to be created or freed, each with its id.
    joining: Vec<(SyncPoint, u64, Question)>,
}

impl RemoteSubscribers {
    /// The mirror and the credit of each subscriber of a subscription.
    pub(crate) fn at(&self, cursor: CursorId) -> impl Iterator<Item = (CursorId, u32)> {
        let subscribers = self.attached.range((cursor, CursorId(0))..=(cursor, CursorId(u64::MAX)));
        subscribers.map(|((_, mirror), subscriber)| (*mirror, subscriber.credit))
    }

    /// Returns the subscription's cursor.
    pub(crate) fn set_credit(&mut self, mirror: CursorId, credit: u32) -> Option<CursorId> {
        let cursor = *self.subscriptions.get(&mirror)?;
        self.attached.get_mut(&(cursor, mirror))?.credit = credit;
        Some(cursor)
    }

    pub(crate) fn mirror_of(&self, consumer: ConsumerId) -> Option<CursorId> {
        let mut mirrors = self.at(consumer.cursor).map(|(mirror, _)| mirror);
        mirrors.find(|mirror| self.attached[&(consumer.cursor, *mirror)].consumer == consumer)
    }

    pub(crate) fn mirrors(&self) -> Vec<CursorId> {
        self.subscriptions.keys().copied().collect()
    }

    /// Returns the subscription's cursor.
    pub(crate) fn remove(&mut self, engine: &mut Engine, mirror: CursorId) -> Option<CursorId> {
        self.joining.retain(|(.., asked)| !matches!(asked, Question::Join { mirror: other, .. } if *other == mirror));
        let cursor = self.subscriptions.remove(&mirror)?;
        engine.remove_consumer(self.attached.remove(&(cursor, mirror))?.consumer, Settlement::Release);
        Some(cursor)
    }
}

impl MemberLink {
    /// Answers a question to the home member, once whatever the question changed is on the disk.
    pub(crate) fn answer_at_home(
        &mut self,
        engine: &mut Engine,
        scheduler: &mut Scheduler,
        id: u64,
        question: Question,
    ) {
        match self.decide(engine, &question) {
            Ok(None) => self.subscribers.joining.push((scheduler.request_sync(), id, question)),
            Ok(Some(reply)) => self.send_after_sync(scheduler.request_sync(), Frame::Answer(id, Box::new(reply))),
            Err(denial) => self.send_now(Frame::Answer(id, Box::new(Reply::Denied(denial)))),
        }
    }

    pub(crate) fn continue_joins(&mut self, engine: &mut Engine, scheduler: &mut Scheduler) {
        let ready: Vec<_> =
            self.subscribers.joining.extract_if(.., |(sync_point, ..)| scheduler.is_synced(*sync_point)).collect();
        for (_, id, question) in ready {
            self.answer_at_home(engine, scheduler, id, question);
        }
    }

    /// Returns `None` if the question must be tried again after the next sync.
    fn decide(&mut self, engine: &mut Engine, question: &Question) -> Result<Option<Reply>, Denial> {
        let unknown = Denial::Subscribe(SubscribeError::Unknown);
        match question {
            Question::Join { mirror, topic, subscription, login } => {
                check_subscriber(engine, &subscription.key, login)?;
                let Some(topic) = topic.find_or_make(engine).map_err(|_| Denial::NoTopic)? else { return Ok(None) };
                if let Some(previous) = engine.exclusive_subscriber(subscription) {
                    engine.displace(previous);
                    return Ok(None);
                }
                let Some(cursor) = engine.subscribe(topic.id, subscription, false).map_err(Denial::Subscribe)? else {
                    return Ok(None);
                };
                let consumer = engine.add_remote_subscriber(cursor).ok_or(unknown)?;
                self.subscribers.attached.insert((cursor, *mirror), RemoteSubscriber { consumer, credit: 0 });
                self.subscribers.subscriptions.insert(*mirror, cursor);
            }
            Question::LookUp { keys, login } => {
                let (subscription, topic) = keys.iter().find_map(|key| engine.subscription(key)).ok_or(unknown)?;
                check_subscriber(engine, &subscription.key, login)?;
                return Ok(Some(Reply::Found(
                    Box::new(subscription.clone()),
                    subscription.address(&topic.address).into(),
                )));
            }
            Question::Unsubscribe(key) => engine.unsubscribe(key).map_err(Denial::Subscribe)?,
            Question::Flush | Question::Claim { .. } => {}
        }
        Ok(Some(Reply::Done))
    }
}

/// Nobody may replace or end a subscription to a topic that they cannot receive from.
fn check_subscriber(engine: &Engine, key: &SubscriptionKey, login: &Option<String>) -> Result<(), Denial> {
    let (Some(_), Some(login)) = (engine.subscription(key), login) else { return Ok(()) };
    let user = engine.configuration().users.iter().find(|user| user.login == *login);
    let allowed = user.is_some_and(|user| engine.may_use_subscription(key, user));
    if allowed { Ok(()) } else { Err(Denial::Unauthorized) }
}
