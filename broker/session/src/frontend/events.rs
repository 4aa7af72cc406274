//! Passes the engine's events to those who wait for them.

use weir_amqp::frame::DeliveryState;
use weir_amqp::{Error, condition};
use weir_engine::{Abort, ConsumerId, Event as EngineEvent, Notice, Refusal, Ticket};
use weir_member::SYNC_TICKET;

use super::{Frontend, Hub, Pending};
use crate::peer::{Peer, deleted_error, displaced_error};

/// What the caller has to act on.
pub enum Event {
    /// The engine has a new configuration. Answer with [`Frontend::handle_configured`] before polling again.
    Configured,
    /// Something has happened that an administrator should hear of.
    Notice(Box<Notice>),
}

impl Frontend {
    pub fn has_events(&self) -> bool {
        !self.hub.pools.admitted.is_empty() || !self.hub.unseated.is_empty() || !self.hub.silent_holders.is_empty()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        for (peer, link) in std::mem::take(&mut self.hub.unseated) {
            let error = Error::new(condition::LINK_STOLEN, "the same bridge has attached again");
            self.with_connection(peer, |peer, hub| peer.expel_link(hub, link, error));
        }
        for peer in std::mem::take(&mut self.hub.silent_holders) {
            self.with_connection(peer, Peer::give_way);
        }
        for peer in std::mem::take(&mut self.hub.pools.admitted) {
            self.with_connection(peer, Peer::admit);
        }
        if let Some(notice) = self.handle_member_events() {
            return Some(Event::Notice(Box::new(notice)));
        }
        while let Some(event) = self.hub.engine.poll_event() {
            match event {
                EngineEvent::Done(SYNC_TICKET) => self.hub.members.handle_synced(),
                EngineEvent::Done(ticket) => self.hub.redeem(ticket).into_iter().for_each(|pending| self.done(pending)),
                EngineEvent::Deliver(delivery) => match self.hub.consumers.get(&delivery.consumer) {
                    Some(&(peer, link)) => self.with_connection(peer, |peer, hub| peer.deliver(hub, link, delivery)),
                    None => self.hub.members.handle_delivery(delivery),
                },
                EngineEvent::Refused(ticket, refusal) => self.refused(ticket, &refusal),
                EngineEvent::Aborted(ticket, abort) => self.aborted(ticket, abort),
                EngineEvent::Drained(consumer) if !self.hub.consumers.contains_key(&consumer) => {
                    self.hub.members.handle_drained(consumer)
                }
                EngineEvent::Drained(consumer) => self.with_consumer(consumer, Peer::drained),
                EngineEvent::Cancelled(consumer) | EngineEvent::Displaced(consumer)
                    if !self.hub.consumers.contains_key(&consumer) =>
                {
                    self.hub.members.handle_cancelled(&mut self.hub.engine, consumer)
                }
                EngineEvent::Cancelled(consumer) => {
                    self.with_consumer(consumer, |peer, hub, link| peer.expel_link(hub, link, deleted_error()))
                }
                EngineEvent::Displaced(consumer) => {
                    self.with_consumer(consumer, |peer, hub, link| peer.expel_link(hub, link, displaced_error()))
                }
                EngineEvent::ChunksRead => {
                    for (peer, link) in std::mem::take(&mut self.hub.awaiting_chunks) {
                        self.with_connection(peer, |peer, _| peer.chunks_read(link));
                    }
                }
                EngineEvent::Finished(ticket, report) => {
                    if let Some(Pending::Job(reply)) = self.hub.redeem(ticket) {
                        reply(report);
                    }
                }
                EngineEvent::Configured => return Some(Event::Configured),
                EngineEvent::ArmedChanged => self.must_pace_producers = true,
                EngineEvent::Notice(notice) => return Some(Event::Notice(notice)),
            }
        }
        if std::mem::take(&mut self.must_pace_producers) {
            self.with_every_connection(Peer::pace_producers);
        }
        None
    }

    fn with_consumer(
        &mut self,
        consumer: ConsumerId,
        act: impl FnOnce(&mut Peer, &mut Hub, weir_amqp::connection::LinkId),
    ) {
        if let Some(&(peer, link)) = self.hub.consumers.get(&consumer) {
            self.with_connection(peer, |peer, hub| act(peer, hub, link));
        }
    }

    pub(super) fn done(&mut self, pending: Pending) {
        match pending {
            Pending::Send { peer, link, receipt } => {
                self.with_connection(peer, |peer, hub| peer.answer(hub, link, receipt, Ok(())))
            }
            Pending::Discharge { peer, delivery, .. } => {
                self.with_connection(peer, |peer, _| peer.amqp.settle(delivery, DeliveryState::ACCEPTED))
            }
            Pending::Confirm { peer, accepted } => self.with_connection(peer, |peer, _| {
                for delivery in accepted {
                    peer.amqp.confirm(delivery, Some(&DeliveryState::ACCEPTED));
                }
            }),
            Pending::Attach { peer, link } => self.with_connection(peer, |peer, hub| {
                peer.deferred_links -= 1;
                peer.continue_attach(hub, link);
            }),
            Pending::Detach { peer, link, closed, error } => {
                self.with_connection(peer, |peer, _| {
                    peer.deferred_links -= 1;
                    peer.amqp.detach(link, closed, error.map(|error| *error));
                });
            }
            Pending::Close { peer } => self.with_connection(peer, |peer, _| peer.amqp.close(None)),
            Pending::Callback(done) => done(),
            Pending::Job(_) | Pending::Open { .. } => {}
        }
    }

    fn refused(&mut self, ticket: Ticket, refusal: &Refusal) {
        if let Some(Pending::Send { peer, link, receipt }) = self.hub.redeem(ticket) {
            self.with_connection(peer, |peer, hub| {
                peer.answer(hub, link, receipt, Err(crate::peer::refusal_error(refusal)))
            });
        }
    }

    fn aborted(&mut self, ticket: Ticket, abort: Abort) {
        if let Some(Pending::Discharge { peer, link, delivery }) = self.hub.redeem(ticket) {
            let error = crate::peer::refusal_error(&Refusal::Aborted(abort));
            self.with_connection(peer, |peer, hub| peer.refuse_control(hub, link, delivery, error));
        }
    }
}
