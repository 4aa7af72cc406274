//! Looking at one cursor: what its consumers want from other members, and which of its messages go where.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use weir_config::{Destination, HOME_MEMBER};
use weir_engine::{Choice, CursorId, Engine, Handed, Part};

use crate::Members;
use crate::format::{Frame, Name, Target};
use crate::link::Link;
use crate::sending::Order;

/// On their way from one cursor, where no consumer's demand sets the number.
const ROOM_UNASKED: u32 = 1024;
/// A cursor at which so many messages had to be passed over is left alone for a while, and the longer the more there
/// were, to bound the cost.
const SKIPPED_MAX: usize = 4096;
const SKIPPED_PER_MS: usize = 2000;
const REST_MS: u64 = 50;
/// `forwardDelay` is kept to within this fraction of itself.
const DELAY_GRAINS: u64 = 32;
const RECALL_POLL_MS: u64 = 10;
/// Looking for stuck consumers costs a look at each, so it is done no more often than this.
const STUCK_POLL_MS: u64 = 1000;

/// What is remembered of a cursor between looks.
#[derive(Default)]
pub(crate) struct Memory {
    /// What the others have been told of its consumers, with the queue's name.
    pub told: Option<(Option<Name>, BTreeMap<String, u32>)>,
    /// Since when the messages before each sequence have been without a consumer, and up to where that is long enough.
    marks: VecDeque<(u64, u64)>,
    ripe_to: u64,
    rest_until_ms: u64,
    stuck_poll_ms: u64,
    /// The subscription is held until these are back, or until then.
    recall: Option<(Vec<Handed>, u64)>,
    turn: usize,
}

impl Members {
    pub(crate) fn examine(&mut self, engine: &mut Engine, cursor: CursorId) {
        let part = engine.part(cursor);
        if matches!(part, Some(Part::Queue(_))) {
            self.poll_stuck(engine, cursor);
        }
        if part.is_some() && engine.is_away() {
            let ordered = engine.give_back_unwanted(cursor).into_iter().map(|number| (number, cursor));
            self.links.entry(HOME_MEMBER).and_modify(|home| home.receiving.recalled.extend(ordered));
        }
        self.tell_demand(engine, cursor, part.as_ref());
        self.review_recall(engine, cursor);
        let rest_until_ms = self.parts.get(&cursor).map_or(0, |memory| memory.rest_until_ms);
        let skipped = match part {
            None | Some(Part::Other) => {
                self.links.values_mut().for_each(|link| link.sending.end_route((cursor, None)));
                if self.parts.get(&cursor).is_some_and(|memory| memory.recall.is_none()) {
                    self.parts.remove(&cursor);
                }
                return;
            }
            _ if rest_until_ms > self.agenda.now_ms => {
                self.agenda.timers.insert((rest_until_ms, cursor));
                0
            }
            Some(Part::Queue(settings)) => self.examine_queue(engine, cursor, &settings),
            Some(Part::Outbox(topic)) => {
                self.push(engine, HOME_MEMBER, cursor, &Arc::new(Target::Declared(Name::of(&topic))), Choice::All)
            }
            Some(Part::Replies(member)) => self.push(engine, member, cursor, &Arc::new(Target::Temporary), Choice::All),
            Some(Part::Subscription) => self.lend_to_seats(engine, cursor),
            Some(Part::Mirror) if self.mirrors.contains(&cursor) => 0,
            Some(Part::Mirror) => return self.end_mirror(engine, cursor),
        };
        if skipped > SKIPPED_MAX {
            self.parts.entry(cursor).or_default().rest_until_ms =
                self.agenda.now_ms + REST_MS.max((skipped / SKIPPED_PER_MS) as u64);
        }
    }

    fn poll_stuck(&mut self, engine: &mut Engine, cursor: CursorId) {
        let (memory, now_ms) = (self.parts.entry(cursor).or_default(), self.agenda.now_ms);
        // The clock may have been set back.
        if now_ms >= memory.stuck_poll_ms || memory.stuck_poll_ms > now_ms + STUCK_POLL_MS {
            memory.stuck_poll_ms = now_ms + STUCK_POLL_MS;
            if !engine.find_stuck(cursor) {
                return;
            }
        }
        self.agenda.timers.insert((memory.stuck_poll_ms, cursor));
    }

    /// Holds a subscription until what a departed subscriber had is back, so that no later message passes that.
    pub(crate) fn recall(&mut self, engine: &mut Engine, cursor: CursorId, lent: Vec<Handed>, wait_ms: u64) {
        if !lent.is_empty() {
            let (awaited, until_ms) = self.parts.entry(cursor).or_default().recall.get_or_insert_with(|| {
                engine.hold(cursor, true);
                Default::default()
            });
            awaited.extend(lent);
            *until_ms = (self.agenda.now_ms + wait_ms).max(*until_ms);
        }
    }

    fn review_recall(&mut self, engine: &mut Engine, cursor: CursorId) {
        let Some(recall) = self.parts.get_mut(&cursor).map(|memory| &mut memory.recall) else { return };
        let Some((awaited, until_ms)) = recall else { return };
        awaited.retain(|handed| engine.is_handed(handed));
        if awaited.is_empty() || *until_ms <= self.agenda.now_ms {
            *recall = None;
            engine.hold(cursor, false);
        } else {
            self.agenda.timers.insert(((self.agenda.now_ms + 1).next_multiple_of(RECALL_POLL_MS), cursor));
        }
    }

    /// Copies that a transaction holds, or that have expired, leave without stirring the mirror.
    fn end_mirror(&mut self, engine: &mut Engine, cursor: CursorId) {
        engine.end_mirror(cursor);
        self.agenda.timers.insert(((self.agenda.now_ms + 1).next_multiple_of(1000), cursor));
    }

    fn tell_demand(&mut self, engine: &Engine, cursor: CursorId, part: Option<&Part>) {
        let (settings, demand) = match part {
            Some(Part::Queue(settings)) => (Some(settings), engine.demand(cursor)),
            Some(Part::Mirror) if self.mirrors.contains(&cursor) => (None, engine.demand(cursor)),
            _ => (None, BTreeMap::new()),
        };
        let told = self.parts.get(&cursor).and_then(|memory| memory.told.as_ref());
        if told.map_or(demand.is_empty(), |(_, told)| *told == demand) {
            return;
        }
        let memory = self.parts.entry(cursor).or_default();
        let (name, old) = memory.told.take().unwrap_or_else(|| (settings.map(|it| Name::of(it)), BTreeMap::new()));
        let ended = old.keys().filter(|selector| !demand.contains_key(*selector)).map(|selector| (selector, None));
        let changed = demand.iter().filter(|(selector, room)| old.get(*selector) != Some(room));
        for (selector, room) in ended.chain(changed.map(|(selector, room)| (selector, Some(*room)))) {
            self.links.values_mut().for_each(|link| link.tell_want(cursor, name.as_ref(), selector, room));
        }
        memory.told = (!demand.is_empty()).then_some((name, demand));
    }

    fn examine_queue(&mut self, engine: &mut Engine, cursor: CursorId, settings: &Destination) -> usize {
        let (away, unattended) = (engine.is_away(), engine.unattended(cursor));
        let ripe_to = self.ripen(cursor, unattended.map(|(end, _)| end).zip(settings.forward_delay_ms));
        let ready =
            unattended.map(|(_, ready)| ready).or_else(|| (!away && engine.has_lent_units(cursor)).then_some(u64::MAX));
        if !away && ready.is_none() {
            return 0;
        }
        let name = Name::of(settings);
        let target = Arc::new(Target::Declared(name.clone()));
        let mut skipped = if away { self.push(engine, HOME_MEMBER, cursor, &target, Choice::Ordered) } else { 0 };
        let staying = self.settings.as_ref().map_or(0, |settings| settings.staying);
        if self.is_leaving() {
            // All to one member while that takes them, which keeps them in order.
            let willing = |link: &Link| link.is_up() && !link.sending.is_refusing((cursor, None), self.agenda.now_ms);
            let taker = self.links.range(..staying).find(|(_, link)| willing(link)).map(|(member, _)| *member);
            let Some(taker) = taker else {
                let retry_ms = (self.agenda.now_ms + 1).next_multiple_of(REST_MS);
                self.agenda
                    .timers
                    .extend(self.links.range(..staying).any(|(_, it)| it.is_up()).then_some((retry_ms, cursor)));
                return skipped;
            };
            return skipped + self.push(engine, taker, cursor, &target, Choice::Unordered);
        }
        let Some(ready) = ready else { return skipped };
        let mut asking: Vec<_> =
            self.links.range_mut(..staying).filter(|(_, it)| it.wants.contains_key(&name)).collect();
        let memory = self.parts.entry(cursor).or_default();
        let share = if asking.len() > 1 { ready.div_ceil(asking.len() as u64) } else { u64::MAX };
        let first = memory.next_turn(asking.len());
        asking.rotate_left(first);
        if let (Some((since_ms, _)), Some(delay_ms), 1..) =
            (memory.marks.front(), settings.forward_delay_ms, asking.len())
        {
            self.agenda.timers.insert((since_ms.saturating_add(delay_ms), cursor));
        }
        for (_, link) in asking {
            let mut wanted = Vec::new();
            for (selector, want) in link.wants.get_mut(&name).into_iter().flatten() {
                if !selector.is_empty() && want.watcher.is_none_or(|watcher| watcher.cursor != cursor) {
                    want.watcher = engine.watch(cursor, selector);
                }
                let usable = selector.is_empty() || want.watcher.is_some();
                wanted.extend(usable.then_some((want.watcher, want.room)));
            }
            for (watcher, room) in wanted {
                let turns = (!away).then_some((Choice::Turns(watcher), true));
                for (choice, lent) in turns.into_iter().chain([(Choice::Unwanted(watcher, ripe_to), false)]) {
                    let order = Order { route: (cursor, None), target: &target, choice, lent, room, share };
                    skipped += link.send(engine, &mut self.agenda, order);
                }
            }
        }
        skipped
    }

    /// Returns the sequence before which messages have waited out the delay.
    fn ripen(&mut self, cursor: CursorId, end_and_delay: Option<(u64, u64)>) -> u64 {
        let (memory, now_ms) = (self.parts.entry(cursor).or_default(), self.agenda.now_ms);
        let Some((end, delay_ms)) = end_and_delay else {
            memory.marks.clear();
            memory.ripe_to = 0;
            return 0;
        };
        let since_ms = now_ms.next_multiple_of((delay_ms / DELAY_GRAINS).clamp(1, 60_000));
        match memory.marks.back_mut() {
            Some(last) if last.0 == since_ms || last.1 == end => last.1 = end,
            _ if end > memory.ripe_to => memory.marks.push_back((since_ms, end)),
            _ => {}
        }
        while let Some((_, end)) =
            memory.marks.pop_front_if(|(since_ms, _)| since_ms.saturating_add(delay_ms) <= now_ms)
        {
            memory.ripe_to = end;
        }
        memory.ripe_to
    }

    fn lend_to_seats(&mut self, engine: &mut Engine, cursor: CursorId) -> usize {
        let staying = self.links.range(..self.settings.as_ref().map_or(0, |settings| settings.staying));
        let seats = staying.flat_map(|(member, link)| link.seats.at(cursor).map(|seat| (*member, seat)));
        let mut seats: Vec<_> = seats.filter(|(_, (_, room))| *room > 0).collect();
        if seats.len() > 1 {
            let first = self.parts.entry(cursor).or_default().next_turn(seats.len());
            seats.rotate_left(first);
        }
        let lend = |(member, (mirror, room))| {
            let (route, target) = ((cursor, Some(mirror)), &Arc::new(Target::Mirror(mirror)));
            let order = Order { route, target, choice: Choice::Ready, lent: true, room, share: u64::MAX };
            self.links.get_mut(&member).map_or(0, |link| link.send(engine, &mut self.agenda, order))
        };
        seats.into_iter().map(lend).sum()
    }

    /// Moves messages that have to go, whether or not a consumer waits for them.
    fn push(&mut self, engine: &mut Engine, to: u32, cursor: CursorId, target: &Arc<Target>, choice: Choice) -> usize {
        let order = Order { route: (cursor, None), target, choice, lent: false, room: ROOM_UNASKED, share: u64::MAX };
        self.links.get_mut(&to).map_or(0, |link| link.send(engine, &mut self.agenda, order))
    }
}

impl Memory {
    /// Which of several takers goes first this time. A cursor is looked at a steady number of times for each message,
    /// so simply counting could always favour the same one.
    fn next_turn(&mut self, takers: usize) -> usize {
        self.turn = self.turn.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        (self.turn >> 16) % takers.max(1)
    }
}

impl Link {
    /// Without a name, the cursor is a mirror.
    pub(crate) fn tell_want(&mut self, cursor: CursorId, queue: Option<&Name>, selector: &str, room: Option<u32>) {
        match (queue, room) {
            (Some(queue), _) => self.say_now(Frame::Want { queue: queue.clone(), selector: selector.into(), room }),
            (None, Some(room)) if self.id.member == HOME_MEMBER => self.say_now(Frame::Room { mirror: cursor, room }),
            (None, _) => {}
        }
    }
}
