//! The home member's side of subscriptions: a subscriber on another member has a *seat* here.

use std::collections::BTreeMap;

use weir_config::Action;
use weir_engine::{ConsumerId, CursorId, Engine, Settlement, SubscribeError, SubscriptionKey};

use crate::agenda::{Agenda, Gate};
use crate::format::{Denial, Frame, Question, Reply};
use crate::link::Link;

pub(crate) struct Seat {
    pub consumer: ConsumerId,
    pub room: u32,
}

#[derive(Default)]
pub(crate) struct Seats {
    /// By the subscription's cursor and the subscriber's mirror.
    taken: BTreeMap<(CursorId, CursorId), Seat>,
    subscriptions: BTreeMap<CursorId, CursorId>,
    /// Questions whose subscriptions are being made.
    joining: Vec<(Gate, u64, Question)>,
}

impl Seats {
    /// The mirror and the room of each seat at a subscription.
    pub(crate) fn at(&self, cursor: CursorId) -> impl Iterator<Item = (CursorId, u32)> {
        let seats = self.taken.range((cursor, CursorId(0))..=(cursor, CursorId(u64::MAX)));
        seats.map(|((_, mirror), seat)| (*mirror, seat.room))
    }

    /// Returns the subscription's cursor.
    pub(crate) fn set_room(&mut self, mirror: CursorId, room: u32) -> Option<CursorId> {
        let cursor = *self.subscriptions.get(&mirror)?;
        self.taken.get_mut(&(cursor, mirror))?.room = room;
        Some(cursor)
    }

    pub(crate) fn mirror_of(&self, consumer: ConsumerId) -> Option<CursorId> {
        let mut mirrors = self.at(consumer.cursor).map(|(mirror, _)| mirror);
        mirrors.find(|mirror| self.taken[&(consumer.cursor, *mirror)].consumer == consumer)
    }

    pub(crate) fn mirrors(&self) -> Vec<CursorId> {
        self.subscriptions.keys().copied().collect()
    }

    /// Returns the subscription's cursor.
    pub(crate) fn vacate(&mut self, engine: &mut Engine, mirror: CursorId) -> Option<CursorId> {
        self.joining.retain(|(.., asked)| !matches!(asked, Question::Join { mirror: other, .. } if *other == mirror));
        let cursor = self.subscriptions.remove(&mirror)?;
        engine.remove_consumer(self.taken.remove(&(cursor, mirror))?.consumer, Settlement::Release);
        Some(cursor)
    }
}

impl Link {
    /// Answers once what the question changed is on the disk.
    pub(crate) fn answer_at_home(&mut self, engine: &mut Engine, agenda: &mut Agenda, id: u64, question: Question) {
        match self.decide(engine, &question) {
            Ok(None) => self.seats.joining.push((agenda.gate(), id, question)),
            Ok(Some(reply)) => self.say(agenda.gate(), Frame::Answer(id, Box::new(reply))),
            Err(denial) => self.say_now(Frame::Answer(id, Box::new(Reply::Denied(denial)))),
        }
    }

    pub(crate) fn continue_joins(&mut self, engine: &mut Engine, agenda: &mut Agenda) {
        let ready: Vec<_> = self.seats.joining.extract_if(.., |(gate, ..)| agenda.has_passed(*gate)).collect();
        ready.into_iter().for_each(|(_, id, question)| self.answer_at_home(engine, agenda, id, question));
    }

    fn decide(&mut self, engine: &mut Engine, question: &Question) -> Result<Option<Reply>, Denial> {
        let unknown = Denial::Subscribe(SubscribeError::Unknown);
        match question {
            Question::Join { mirror, topic, subscription, login } => {
                let topic = topic.find(engine).ok_or(Denial::NoTopic)?.id;
                check_subscriber(engine, &subscription.key, login)?;
                if let Some(rival) = engine.rival_subscriber(subscription) {
                    engine.displace(rival);
                    return Ok(None);
                }
                let Some(cursor) = engine.subscribe(topic, subscription, false).map_err(Denial::Subscribe)? else {
                    return Ok(None);
                };
                let consumer = engine.add_seat(cursor).ok_or(unknown)?;
                self.seats.taken.insert((cursor, *mirror), Seat { consumer, room: 0 });
                self.seats.subscriptions.insert(*mirror, cursor);
            }
            Question::LookUp { keys, login } => {
                let (subscription, topic) = keys.iter().find_map(|key| engine.subscription(key)).ok_or(unknown)?;
                check_subscriber(engine, &subscription.key, login)?;
                return Ok(Some(Reply::Found(subscription.clone(), topic.address.clone())));
            }
            Question::Unsubscribe(key) => engine.unsubscribe(key).map_err(Denial::Subscribe)?,
            Question::Flush | Question::Claim { .. } => {}
        }
        Ok(Some(Reply::Done))
    }
}

/// Nobody may replace or end a subscription to a topic that they cannot receive from.
fn check_subscriber(engine: &Engine, key: &SubscriptionKey, login: &Option<String>) -> Result<(), Denial> {
    let (Some((_, topic)), Some(login)) = (engine.subscription(key), login) else { return Ok(()) };
    let configuration = engine.configuration();
    let allowed = configuration.users.iter().find(|user| user.login == *login).is_some_and(|user| {
        configuration.broker.reaches(&user.id.namespace, &topic.id.namespace)
            && user.may(Action::Receive, &topic.address)
    });
    allowed.then_some(()).ok_or(Denial::Unauthorized)
}
