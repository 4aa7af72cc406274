//! Passes the engine's events to those who wait for them.

use weir_amqp::frame::DeliveryState;
use weir_amqp::{Error, condition};
use weir_engine::{Abort, ConsumerId, Event, Refusal, Ticket};
use weir_member::SYNC_TICKET;

use super::{Core, Hub, Pending};
use crate::peer::{Peer, deleted_error, displaced_error};

impl Core {
    pub(super) fn handle_events(&mut self) {
        let mut armed_changed = false;
        for (peer, link) in std::mem::take(&mut self.hub.unseated) {
            let error = Error::new(condition::LINK_STOLEN, "the same bridge has attached again");
            self.with_peer(peer, |peer, hub| peer.expel_link(hub, link, error));
        }
        for peer in std::mem::take(&mut self.hub.silent_holders) {
            self.with_peer(peer, Peer::give_way);
        }
        for peer in std::mem::take(&mut self.hub.pools.admitted) {
            self.with_peer(peer, Peer::admit);
        }
        self.handle_member_events();
        while let Some(event) = self.hub.engine.poll_event() {
            match event {
                Event::Done(SYNC_TICKET) => self.hub.members.handle_synced(),
                Event::Done(ticket) => self.hub.redeem(ticket).into_iter().for_each(|pending| self.done(pending)),
                Event::Deliver(delivery) => match self.hub.consumers.get(&delivery.consumer) {
                    Some(&(peer, link)) => self.with_peer(peer, |peer, hub| peer.deliver(hub, link, delivery)),
                    None => self.hub.members.handle_delivery(delivery),
                },
                Event::Refused(ticket, refusal) => self.refused(ticket, &refusal),
                Event::Aborted(ticket, abort) => self.aborted(ticket, abort),
                Event::Drained(consumer) if !self.hub.consumers.contains_key(&consumer) => {
                    self.hub.members.handle_drained(consumer)
                }
                Event::Drained(consumer) => self.with_consumer(consumer, Peer::drained),
                Event::Cancelled(consumer) | Event::Displaced(consumer)
                    if !self.hub.consumers.contains_key(&consumer) =>
                {
                    self.hub.members.handle_cancelled(&mut self.hub.engine, consumer)
                }
                Event::Cancelled(consumer) => {
                    self.with_consumer(consumer, |peer, hub, link| peer.expel_link(hub, link, deleted_error()))
                }
                Event::Displaced(consumer) => {
                    self.with_consumer(consumer, |peer, hub, link| peer.expel_link(hub, link, displaced_error()))
                }
                Event::ChunksRead => {
                    for (peer, link) in std::mem::take(&mut self.hub.awaiting_chunks) {
                        self.with_peer(peer, |peer, _| peer.chunks_read(link));
                    }
                }
                Event::Finished(ticket, report) => {
                    if let Some(Pending::Job(reply)) = self.hub.redeem(ticket) {
                        _ = reply.send(report);
                    }
                }
                Event::Configured => self.configured(),
                Event::ArmedChanged => armed_changed = true,
                Event::Notice(notice) => self.record(*notice),
            }
        }
        if armed_changed {
            self.with_every_peer(Peer::pace_producers);
        }
    }

    fn with_consumer(
        &mut self,
        consumer: ConsumerId,
        act: impl FnOnce(&mut Peer, &mut Hub, weir_amqp::connection::LinkId),
    ) {
        if let Some(&(peer, link)) = self.hub.consumers.get(&consumer) {
            self.with_peer(peer, |peer, hub| act(peer, hub, link));
        }
    }

    pub(super) fn done(&mut self, pending: Pending) {
        match pending {
            Pending::Send { peer, link, receipt } => {
                self.with_peer(peer, |peer, hub| peer.answer(hub, link, receipt, Ok(())))
            }
            Pending::Discharge { peer, delivery, .. } => {
                self.with_peer(peer, |peer, _| peer.amqp.settle(delivery, DeliveryState::ACCEPTED))
            }
            Pending::Confirm { peer, accepted } => self.with_peer(peer, |peer, _| {
                for delivery in accepted {
                    peer.amqp.confirm(delivery, Some(&DeliveryState::ACCEPTED));
                }
            }),
            Pending::Attach { peer, link } => self.with_peer(peer, |peer, hub| {
                peer.deferred_links -= 1;
                peer.continue_attach(hub, link);
            }),
            Pending::Detach { peer, link, closed, error } => {
                self.with_peer(peer, |peer, _| {
                    peer.deferred_links -= 1;
                    peer.amqp.detach(link, closed, error.map(|error| *error));
                });
            }
            Pending::Close { peer } => self.with_peer(peer, |peer, _| peer.amqp.close(None)),
            Pending::Reply(reply) => _ = reply.send(()),
            Pending::Job(_) | Pending::Open { .. } => {}
        }
    }

    fn refused(&mut self, ticket: Ticket, refusal: &Refusal) {
        if let Some(Pending::Send { peer, link, receipt }) = self.hub.redeem(ticket) {
            self.with_peer(peer, |peer, hub| peer.answer(hub, link, receipt, Err(crate::peer::refusal_error(refusal))));
        }
    }

    fn aborted(&mut self, ticket: Ticket, abort: Abort) {
        if let Some(Pending::Discharge { peer, link, delivery }) = self.hub.redeem(ticket) {
            let error = crate::peer::refusal_error(&Refusal::Aborted(abort));
            self.with_peer(peer, |peer, hub| peer.refuse_control(hub, link, delivery, error));
        }
    }
}
