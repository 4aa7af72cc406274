//! Routes the engine's events to the connections and links that wait for them.

use weir_amqp::frame::DeliveryState;
use weir_amqp::{Error, condition};
use weir_engine::{ConsumerId, Event as EngineEvent, Notice, Refusal};
use weir_member::SYNC_TICKET;

use super::Frontend;
use crate::connection::Connection;
use crate::errors::{deleted_error, displaced_error, refusal_error};
use crate::links::Links;
use crate::pending::{BranchReply, Pending, Requester};
use crate::requests::consult_members;

/// What the caller has to act on.
pub enum Event {
    /// The engine has a new configuration. Answer with [`Frontend::handle_configured`] before polling again.
    Configured,
    /// Something has happened that an administrator should hear of.
    Notice(Box<Notice>),
    /// A token names a key that is not known. Ask the provider, and then call [`Frontend::handle_provider_keys`].
    KeysWanted,
}

impl Frontend {
    /// Whether one connection has left work for another, which [`Self::poll_event`] does. If so, the caller must not
    /// sleep before its next turn.
    pub fn has_events(&self) -> bool {
        let (admission, registry) = (&self.shared.admission, &self.shared.registry);
        admission.pools.has_admitted() || admission.client_ids.has_evicted() || registry.bridge_locks.has_displaced()
    }

    /// Hands every waiting event to its connection, until it meets one that is for the caller.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.pass_between_connections();
        if std::mem::take(&mut self.shared.admission.wants_keys) {
            return Some(Event::KeysWanted);
        }
        if let Some(notice) = self.route_member_events() {
            return Some(Event::Notice(Box::new(notice)));
        }
        while let Some(event) = self.shared.backend.engine.poll_event() {
            if let Some(for_caller) = self.route_engine_event(event) {
                return Some(for_caller);
            }
        }
        if self.have_thresholds_changed {
            self.have_thresholds_changed = false;
            self.with_every_connection(|connection, shared| {
                connection.with_links(shared, Links::handle_thresholds_changed)
            });
        }
        None
    }

    fn pass_between_connections(&mut self) {
        for link in self.shared.registry.bridge_locks.take_displaced() {
            let error = Error::new(condition::LINK_STOLEN, "the same bridge has attached again");
            self.with_link(link, |links, cx, id| links.expel(cx, id, error));
        }
        for id in self.shared.admission.client_ids.take_evicted() {
            self.with_connection(id, Connection::evict);
        }
        for id in self.shared.admission.pools.take_admitted() {
            self.with_connection(id, |connection, shared| connection.admit(&shared.backend));
        }
    }

    /// A consumer that no link has is one through which another member takes messages.
    fn route_engine_event(&mut self, event: EngineEvent) -> Option<Event> {
        let (backend, consumers) = (&mut self.shared.backend, &mut self.shared.registry.consumers);
        match event {
            EngineEvent::Done(SYNC_TICKET) => backend.members.handle_synced(),
            EngineEvent::Done(ticket) => {
                if let Some(pending) = backend.redeem(ticket) {
                    self.complete(pending);
                }
            }
            EngineEvent::Deliver(delivery) => match consumers.link_of(delivery.consumer) {
                Some(link) => self.with_link(link, |links, cx, id| links.handle_delivery(cx, id, delivery)),
                None => backend.members.handle_delivery(delivery),
            },
            EngineEvent::Refused(ticket, refusal) => {
                if let Some(Pending::Send { link, receipt }) = backend.redeem(ticket) {
                    self.with_link(link, |links, cx, id| {
                        links.handle_send_refused(cx, id, receipt, refusal_error(&refusal))
                    });
                }
            }
            EngineEvent::Aborted(ticket, abort) => {
                if let Some(Pending::Discharge { link, delivery }) = backend.redeem(ticket) {
                    let error = refusal_error(&Refusal::Aborted(abort));
                    self.with_link(link, |links, cx, id| links.reject_control(cx, id, delivery, error));
                }
            }
            EngineEvent::Drained(consumer) => match consumers.link_of(consumer) {
                Some(link) => self.with_link(link, |links, _, id| links.handle_drained(id)),
                None => backend.members.handle_drained(consumer),
            },
            EngineEvent::Cancelled(consumer) => self.close_consumer(consumer, deleted_error()),
            EngineEvent::Displaced(consumer) => self.close_consumer(consumer, displaced_error()),
            EngineEvent::ChunksRead => {
                for link in consumers.take_awaiting_chunks() {
                    self.with_link(link, |links, _, id| links.handle_chunk_read(id));
                }
            }
            EngineEvent::Finished(ticket, report) => {
                if let Some(Pending::Job(done)) = backend.redeem(ticket) {
                    done(report);
                }
            }
            EngineEvent::ArmedChanged => self.have_thresholds_changed = true,
            EngineEvent::Configured => return Some(Event::Configured),
            EngineEvent::Notice(notice) => return Some(Event::Notice(notice)),
        }
        None
    }

    fn close_consumer(&mut self, consumer: ConsumerId, error: Error) {
        let backend = &mut self.shared.backend;
        match self.shared.registry.consumers.link_of(consumer) {
            Some(link) => self.with_link(link, |links, cx, id| links.expel(cx, id, error)),
            None => backend.members.handle_cancelled(&mut backend.engine, consumer),
        }
    }

    pub(super) fn send_branch_reply(&mut self, BranchReply { to, answer, .. }: BranchReply) {
        match to {
            Requester::Client { connection, receipt, .. } => self.with_connection(connection, |connection, shared| {
                connection.with_links(shared, |links, cx| links.handle_branch_answer(cx, receipt, answer));
            }),
            Requester::Member(asker) => self.shared.backend.members.answer_about_branch(asker, answer),
        }
    }

    /// What a request was waiting for has succeeded.
    pub(super) fn complete(&mut self, pending: Pending) {
        match pending {
            Pending::Send { link, receipt } => {
                self.with_link(link, |links, cx, id| links.handle_send_accepted(cx, id, receipt))
            }
            Pending::Discharge { link, delivery } => self.with_connection(link.connection, |connection, _| {
                connection.amqp().settle(delivery, DeliveryState::ACCEPTED);
            }),
            Pending::Confirm { connection, accepted } => self.with_connection(connection, |connection, _| {
                for delivery in accepted {
                    connection.amqp().confirm(delivery, Some(&DeliveryState::ACCEPTED));
                }
            }),
            Pending::Attach { link } => self.with_link(link, Links::resume_attach),
            Pending::Detach { link, closed, error } => {
                self.with_link(link, |links, cx, id| links.answer_detach(cx, id, closed, error.map(|error| *error)));
            }
            Pending::Close { connection } => {
                self.with_connection(connection, |connection, _| connection.amqp().close(None))
            }
            Pending::Branch(reply) => {
                if let Some(reply) = consult_members(&mut self.shared.backend, reply) {
                    self.send_branch_reply(*reply);
                }
            }
            Pending::Callback(done) => done(),
            // These are answered by events of their own, which carry a result.
            Pending::Job(_) | Pending::Open { .. } => {}
        }
    }
}
