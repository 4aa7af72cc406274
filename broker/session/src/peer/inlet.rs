//! A producer's link: its credit, and the outcomes of what it sends.

use std::collections::{HashSet, VecDeque};

use weir_amqp::connection::{Connection, Delivery, LinkId};
use weir_amqp::frame::{Attach, DeliveryState, Outcome};
use weir_amqp::{Error, condition};
use weir_engine::{Abort, Arrivals, DestinationId, Mark, Place, StreamClaim, TransactionId};

use super::coordinator::reword_rollback;
use super::ending::Ending;
use super::failover::Replay;
use super::link::{Link, Role};
use super::pacer::Pacer;
use super::partial::Partial;
use super::{Peer, PeerId};
use crate::frontend::{Hub, Pending};

/// Messages that a producer may have unanswered: usually; where a threshold might arm, since all of these get in
/// before pacing bites; and while one of them waits for room, since those are held in memory.
const WINDOW: u32 = 2048;
const WINDOW_NEAR_THRESHOLDS: u32 = 256;
const WINDOW_WHILE_WAITING: u32 = 32;
/// Credit is taken back only from a producer that has been quiet this long. A busy one is about to use it up anyway,
/// and has probably passed any lower limit already.
const QUIET_MS: u64 = 50;
/// A producer that has had credit taken back may overrun it, but only this far.
const UNANSWERED_MAX: u32 = 100_000;

pub(super) struct Inlet {
    /// `None` for an anonymous sender, whose messages each name their own.
    pub place: Option<Place>,
    pub partial: Option<Box<Partial>>,
    pub ordering: Option<Ordering>,
    pub replay: Option<Replay>,
    /// For an anonymous sender, the last destination that it found armed.
    pub armed_by: Option<DestinationId>,
    pub unanswered: u32,
    pub waiting: u32,
    pub last_transfer_ms: u64,
    allows_rejection: bool,
    pacer: Option<Pacer>,
    /// Accepted, and waiting for the pacer.
    held: VecDeque<Receipt>,
}

/// What answering a send takes.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub(super) delivery: Delivery,
    pub(super) settled: bool,
    pub(super) transaction: Option<TransactionId>,
    pub(super) waited: bool,
}

/// For a bridge: no message passes a refused one, and with a stream, none is stored twice.
#[derive(Default)]
pub(super) struct Ordering {
    pub broken: bool,
    stream: Option<(u128, Arrivals)>,
    /// The stream's ids, where it is told apart by those and not by numbers.
    known: Option<HashSet<u128>>,
    claim: Option<StreamClaim>,
}

impl Ordering {
    pub(super) fn resume(stream: u128, arrivals: Arrivals, numbered: bool, claim: Option<StreamClaim>) -> Self {
        Self {
            claim,
            broken: false,
            known: (!numbered).then(|| arrivals.ids.iter().copied().collect()),
            stream: Some((stream, arrivals)),
        }
    }

    /// What to record with the message that has this tag, and whether it is here already.
    pub(super) fn mark(&self, tag: &[u8]) -> Result<(Option<(u128, Mark)>, bool), Error> {
        let fault = |description: String| Error::new(condition::PRECONDITION_FAILED, description);
        let Some((stream, arrivals)) = self.stream.as_ref().filter(|_| !self.broken) else {
            return if self.broken {
                Err(fault("an earlier message on this link was refused".into()))
            } else {
                Ok((None, false))
            };
        };
        let next = arrivals.last_number + 1;
        match (&self.known, tag.try_into().map(u128::from_be_bytes)) {
            (Some(known), Ok(id)) => Ok((Some((*stream, Mark::Id(id))), known.contains(&id))),
            (Some(_), Err(_)) => Err(fault("the delivery tag must be an id of 16 bytes".into())),
            (None, _) if tag == next.to_be_bytes() => Ok((Some((*stream, Mark::Number(next))), false)),
            (None, _) => Err(fault(format!("the delivery tag must be the stream's next number, {next}"))),
        }
    }

    pub(super) fn record(&mut self, mark: Mark) {
        let forgotten = self.stream.as_mut().and_then(|(_, arrivals)| arrivals.record(mark));
        if let (Some(known), Mark::Id(id)) = (&mut self.known, mark) {
            forgotten.inspect(|forgotten| _ = known.remove(forgotten));
            known.insert(id);
        }
    }
}

impl Inlet {
    pub(super) fn new(
        attach: &Attach,
        place: Option<Place>,
        ordering: Option<Ordering>,
        replay: Option<Replay>,
    ) -> Self {
        Self {
            place,
            partial: None,
            ordering,
            replay,
            armed_by: None,
            unanswered: 0,
            waiting: 0,
            last_transfer_ms: 0,
            allows_rejection: attach.allows_rejection(),
            pacer: None,
            held: VecDeque::new(),
        }
    }

    pub(super) fn end(self, hub: &mut Hub, (peer, link): (PeerId, LinkId), ending: Ending, amqp: &mut Connection) {
        if let (Some(replay), Ending::Clean) = (self.replay, ending) {
            hub.engine.forget_link(replay.link);
        }
        if let Some(claim) = self.ordering.and_then(|ordering| ordering.claim) {
            hub.engine.use_stream(claim);
        }
        self.partial.into_iter().for_each(|partial| partial.discard(hub));
        self.held.into_iter().for_each(|receipt| receipt.accept(amqp));
        // A pre-settled send keeps waiting, since its sender takes it for sent.
        if self.waiting > 0 {
            let pending = &mut hub.pending;
            hub.engine.withdraw(|ticket| {
                let key = ticket.0 as usize;
                let ours = matches!(pending.get(key), Some(Pending::Send { peer: from, link: on, receipt }) if (*from, *on) == (peer, link) && !receipt.settled);
                ours && pending.try_remove(key).is_some()
            });
        }
    }

    fn window(&self, hub: &Hub) -> u32 {
        let broker = &hub.engine.configuration().broker;
        let own = self.place.iter().flat_map(|place| [&place.settings.bytes, &place.settings.messages]);
        match &self.pacer {
            Some(pacer) => pacer.window().min(WINDOW_NEAR_THRESHOLDS),
            None if self.waiting > 0 => WINDOW_WHILE_WAITING,
            None if self.place.is_none() => WINDOW_NEAR_THRESHOLDS,
            None if own.chain([&broker.bytes, &broker.messages]).any(|limits| limits.thresholds.is_some()) => {
                WINDOW_NEAR_THRESHOLDS
            }
            None => WINDOW,
        }
    }
}

impl Receipt {
    fn accept(self, amqp: &mut Connection) {
        self.settle(amqp, Outcome::Accepted);
    }

    fn settle(self, amqp: &mut Connection, outcome: Outcome) {
        match self.transaction {
            _ if self.settled => {}
            Some(id) => amqp.settle(
                self.delivery,
                DeliveryState::Transactional { id: id.0.to_be_bytes().into(), outcome: Some(outcome) },
            ),
            None => amqp.settle(self.delivery, DeliveryState::Outcome(outcome)),
        }
    }
}

impl Peer {
    /// Gives a send its outcome, now or at the producer's pace.
    pub(crate) fn answer(&mut self, hub: &mut Hub, id: LinkId, receipt: Receipt, result: Result<(), Error>) {
        let mut inlet =
            if let Some(Link { role: Role::Inlet(inlet), .. }) = self.links.get_mut(&id) { Some(inlet) } else { None };
        inlet.iter_mut().for_each(|inlet| {
            (inlet.unanswered, inlet.waiting) = (inlet.unanswered - 1, inlet.waiting - u32::from(receipt.waited))
        });
        match (result, inlet) {
            (Ok(()), Some(inlet)) if inlet.pacer.is_some() => {
                // The answer to a commit must not pass the outcomes of its sends, so only their credit is paced.
                let is_transacted = receipt.transaction.is_some();
                if is_transacted {
                    receipt.accept(&mut self.amqp);
                }
                inlet.held.push_back(Receipt { settled: receipt.settled || is_transacted, ..receipt });
            }
            (Ok(()), _) => receipt.accept(&mut self.amqp),
            (Err(error), inlet) => {
                let allows_rejection = inlet.as_ref().is_none_or(|inlet| inlet.allows_rejection);
                let error = reword_rollback(error, self.is_jms);
                inlet.and_then(|inlet| inlet.ordering.as_mut()).into_iter().for_each(|ordering| ordering.broken = true);
                receipt.transaction.map(|id| hub.engine.abort(id, Abort::SendRefused));
                if receipt.settled || !allows_rejection {
                    return self.expel_link(hub, id, error);
                }
                receipt.settle(&mut self.amqp, Outcome::rejected(error));
            }
        }
        self.pace(hub, id);
    }

    pub(crate) fn pace_producers(&mut self, hub: &mut Hub) {
        if self.inlets > 0 {
            self.links_where(|link| matches!(link.role, Role::Inlet(_))).into_iter().for_each(|id| self.pace(hub, id));
        }
    }

    /// Starts, steps or ends a producer's flow control, and sets its credit.
    pub(super) fn pace(&mut self, hub: &mut Hub, id: LinkId) {
        let Some(Link { role: Role::Inlet(inlet), .. }) = self.links.get_mut(&id) else { return };
        let settings = self.factory.flow_control;
        let armed =
            settings.enabled && hub.engine.is_armed(inlet.place.as_ref().map(|place| place.id).or(inlet.armed_by));
        if armed || inlet.pacer.is_some() {
            let pacer = inlet.pacer.get_or_insert_with(|| Pacer::new(settings, hub.now_ms));
            let paced = pacer.update(settings, armed, hub.now_ms);
            while let Some(receipt) = inlet.held.pop_front_if(|_| !paced || pacer.take()) {
                receipt.accept(&mut self.amqp);
            }
            self.alarms.set(id, if paced { pacer.deadline_ms(!inlet.held.is_empty()) } else { u64::MAX });
            inlet.pacer.take_if(|_| !paced);
        }
        let (window, credit) = (inlet.window(hub), self.amqp.credit(id));
        let unanswered = inlet.unanswered + inlet.held.len() as u32 + u32::from(inlet.partial.is_some());
        let (allowed, quiet_ms) = (window.saturating_sub(unanswered), inlet.last_transfer_ms + QUIET_MS);
        if unanswered > UNANSWERED_MAX {
            let description = format!("more than {UNANSWERED_MAX} messages were sent without link credit");
            self.expel(hub, &Error::new(condition::TRANSFER_LIMIT_EXCEEDED, description));
        } else if credit > allowed && hub.now_ms < quiet_ms {
            self.alarms.set(id, quiet_ms);
        } else if credit > allowed
            || allowed - credit >= window.div_ceil(4)
            || (credit == 0 && allowed > 0 && inlet.unanswered == inlet.waiting)
        {
            self.amqp.grant(id, allowed, false);
        }
    }
}
