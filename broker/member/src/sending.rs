//! The messages that this member has handed to one other, until it has heard what became of each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use weir_config::MEMBERS_MAX;
use weir_engine::{Account, Choice, CursorId, Engine, Fate, Handed, Parcel, Recipient};

use crate::agenda::Agenda;
use crate::format::{Frame, Report, Target, Transfer};
use crate::link::{Link, Stage};

/// What may be on its way on one link, which is what the other member may have to hold in memory for it.
pub(crate) const WINDOW_BYTES: u64 = 4 << 20;
/// The pause after a refusal doubles from the first of these to the second, as a bridge's does.
const PAUSE_MS_MIN: u64 = 10;
const PAUSE_MS_MAX: u64 = 1000;

/// A cursor here, and for a subscription, the mirror there.
pub(crate) type RouteId = (CursorId, Option<CursorId>);

#[derive(Default)]
struct Route {
    unarrived: u32,
    /// After a refusal one message is tried, and then twice as many each time.
    limit: Option<u32>,
    pause_ms: u64,
    resume_at_ms: u64,
    /// What is on its way follows a refused message, and so will be refused too.
    broken: bool,
    refusal: Option<String>,
}

struct Flight {
    handed: Handed,
    mirror: Option<CursorId>,
    lent: bool,
}

/// What to send, and how.
pub(crate) struct Order<'a> {
    pub route: RouteId,
    pub target: &'a Arc<Target>,
    pub choice: Choice,
    pub lent: bool,
    /// The most to have on their way, and the most to add now.
    pub room: u32,
    pub share: u64,
}

#[derive(Default)]
pub(crate) struct Sending {
    last_number: u64,
    flights: BTreeMap<u64, Flight>,
    /// The route of each number up to the last that is not known to have arrived.
    unarrived: VecDeque<RouteId>,
    routes: FxHashMap<RouteId, Route>,
    /// Cursors that found the window full.
    blocked: FxHashSet<CursorId>,
    /// Each counts from the link's start: bytes that are reserved, that went to the socket, and that are stored there.
    pub promised_bytes: u64,
    pub sent_bytes: u64,
    pub reported_bytes: u64,
}

impl Sending {
    pub(crate) fn is_idle(&self) -> bool {
        self.flights.is_empty()
    }

    /// A refusal stands while it keeps being repeated.
    pub(crate) fn refusal(&self, now_ms: u64) -> Option<&String> {
        let recent = self.routes.values().filter(|route| now_ms < route.resume_at_ms + 2 * PAUSE_MS_MAX);
        recent.filter_map(|route| route.refusal.as_ref()).min()
    }

    pub(crate) fn is_refusing(&self, route: RouteId, now_ms: u64) -> bool {
        self.routes.get(&route).is_some_and(|route| route.resume_at_ms > now_ms)
    }

    pub(crate) fn lent_to(&self, mirror: CursorId) -> Vec<Handed> {
        self.flights.values().filter(|flight| flight.mirror == Some(mirror)).map(|flight| flight.handed).collect()
    }

    /// Nothing more is to be sent on the route.
    pub(crate) fn end_route(&mut self, id: RouteId) {
        if self.routes.get(&id).is_some_and(|route| route.unarrived == 0) {
            self.routes.remove(&id);
        }
    }
}

impl Link {
    /// Returns how many messages it had to pass over.
    pub(crate) fn send(&mut self, engine: &mut Engine, agenda: &mut Agenda, order: Order<'_>) -> usize {
        let (cursor, mirror) = order.route;
        let (sending, idle) = (&mut self.sending, Route::default());
        let route = sending.routes.get(&order.route).unwrap_or(&idle);
        let count = order.room.min(route.limit.unwrap_or(u32::MAX)).saturating_sub(route.unarrived);
        let count = u64::from(count).min(order.share) as usize;
        let bytes = (sending.reported_bytes + WINDOW_BYTES).saturating_sub(sending.promised_bytes);
        if route.resume_at_ms > agenda.now_ms {
            agenda.timers.insert((route.resume_at_ms, cursor));
            return 0;
        } else if !matches!(self.stage, Stage::Up) || count == 0 || route.broken {
            return 0;
        } else if bytes == 0 {
            sending.blocked.insert(cursor);
            return 0;
        }
        let (member, store, last_number) = (self.id.member, self.store, sending.last_number);
        let picked = engine.hand_over(
            cursor,
            order.choice,
            Recipient { member, store, last_number, borrower: borrower(member, mirror), count, bytes },
        );
        for Parcel { sequence, message, history } in picked.parcels {
            let sending = &mut self.sending;
            let route = sending.routes.entry(order.route).or_default();
            (sending.last_number, route.unarrived) = (sending.last_number + 1, route.unarrived + 1);
            sending.promised_bytes += message.sections().len() as u64 + message.facts().blob.map_or(0, |it| it.bytes);
            let (number, lent, fresh) = (sending.last_number, order.lent, route.unarrived == 1);
            let handed = Handed { cursor, sequence, store, number };
            sending.flights.insert(number, Flight { handed, mirror, lent });
            sending.unarrived.push_back(order.route);
            let (target, message) = (order.target.clone(), Some(message));
            self.transfer(
                agenda.gate(),
                Transfer { number, target, origin: cursor, lent, fresh, history, message },
                handed,
            );
        }
        picked.skipped
    }

    /// Resolves all that earlier links left, and goes on from the last number that arrived.
    pub(crate) fn resume(&mut self, engine: &mut Engine, agenda: &mut Agenda, account: Account) {
        let borrowed: BTreeSet<u64> = account.borrowed.into_iter().collect();
        engine.meet_member(self.id.member, self.store);
        for handed in engine.handed_to(self.id.member) {
            let fate = match account.returned.get(&handed.number) {
                // A store that has been replaced can never say whether the message was consumed, so a person must.
                _ if handed.store != self.store => continue,
                _ if handed.number > account.arrived => Fate::Refused,
                Some(fate) => *fate,
                None if borrowed.contains(&handed.number) => {
                    self.sending.flights.insert(handed.number, Flight { handed, mirror: None, lent: true });
                    continue;
                }
                None => Fate::Taken,
            };
            conclude(engine, agenda, &handed, fate);
        }
        self.forget(agenda, account.returned.into_keys().collect());
        (self.sending.last_number, self.stage) = (account.arrived, Stage::Up);
        agenda.dirty.extend(engine.all_cursors());
    }

    pub(crate) fn take_report(&mut self, engine: &mut Engine, agenda: &mut Agenda, report: Report) {
        let sending = &mut self.sending;
        let (mut refused, mut returned) = (FxHashSet::default(), Vec::new());
        for (number, fate) in report.fates {
            sending.flights.remove(&number).inspect(|flight| conclude(engine, agenda, &flight.handed, fate));
            refused.extend((fate == Fate::Refused).then_some(number));
            returned.extend((fate != Fate::Taken).then_some(number));
        }
        for number in sending.last_number + 1 - sending.unarrived.len() as u64..=report.arrived {
            let Some(id) = sending.unarrived.pop_front() else { break };
            if sending.flights.get(&number).is_some_and(|flight| !flight.lent) {
                sending.flights.remove(&number).inspect(|flight| conclude(engine, agenda, &flight.handed, Fate::Taken));
            }
            let Some(route) = sending.routes.get_mut(&id) else { continue };
            route.arrived(refused.contains(&number), &report.refusal, agenda.now_ms);
            if route.unarrived == 0 && (route.limit.is_none() || id.1.is_some() && route.refusal.is_none()) {
                sending.routes.remove(&id);
            }
            agenda.dirty.insert(id.0);
        }
        sending.reported_bytes = report.bytes;
        agenda.dirty.extend(sending.blocked.drain());
        self.forget(agenda, returned);
    }

    pub(crate) fn take_acknowledged(&mut self, engine: &mut Engine, number: u64, stands: bool) {
        if let Some(flight) = self.sending.flights.get(&number) {
            engine.lend_unit(&flight.handed, stands.then(|| borrower(self.id.member, flight.mirror)));
        }
    }

    pub(crate) fn take_annotated(&self, engine: &mut Engine, number: u64, added: &[u8]) {
        if let Some(flight) = self.sending.flights.get(&number)
            && let Err(error) = engine.annotate_handed(&flight.handed, added)
        {
            tracing::warn!(member = self.id.member, %error, "cannot keep the annotations that a consumer there has added");
        }
    }

    /// Nothing more will be heard of the transactions there.
    pub(crate) fn end_unit_loans(&self, engine: &mut Engine) {
        self.sending.flights.values().for_each(|flight| engine.lend_unit(&flight.handed, None));
    }

    fn forget(&mut self, agenda: &mut Agenda, numbers: Vec<u64>) {
        if !numbers.is_empty() {
            self.say_among_transfers(agenda.gate(), Frame::Forget(numbers));
        }
    }
}

impl Route {
    fn arrived(&mut self, refused: bool, reason: &Option<String>, now_ms: u64) {
        self.unarrived -= 1;
        if !refused {
            (self.pause_ms, self.refusal) = (0, None);
            self.limit = self.limit.map(|limit| limit + 1).filter(|limit| *limit < 256);
        } else if !self.broken {
            self.pause_ms = (2 * self.pause_ms).clamp(PAUSE_MS_MIN, PAUSE_MS_MAX);
            (self.limit, self.resume_at_ms, self.refusal) = (Some(1), now_ms + self.pause_ms, reason.clone());
        }
        self.broken = (self.broken || refused) && self.unarrived > 0;
    }
}

/// Counts down, where the numbers of the engine's own consumers count up.
fn borrower(member: u32, mirror: Option<CursorId>) -> u64 {
    u64::MAX - u64::from(member) - mirror.map_or(0, |mirror| mirror.0) * MEMBERS_MAX as u64
}

fn conclude(engine: &mut Engine, agenda: &mut Agenda, handed: &Handed, fate: Fate) {
    engine.conclude_handover(handed, fate);
    agenda.forwarded += u64::from(fate == Fate::Taken);
}
