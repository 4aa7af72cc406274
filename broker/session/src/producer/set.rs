//! All producers of one connection.

use rustc_hash::{FxHashMap, FxHashSet};
use weir_amqp::Error;
use weir_amqp::connection::{Connection as Amqp, LinkId, TransferPart};
use weir_amqp::frame::Outcome;
use weir_engine::{Abort, DestinationId, DestinationInfo};

use super::link::{FollowUp, Producer};
use super::partial::{HeldByOthers, PartialBytes};
use crate::alarms::Alarms;
use crate::backend::Backend;
use crate::client::Client;
use crate::coordinator::Coordinator;
use crate::ending::Ending;
use crate::errors::reword_rollback;
use crate::pending::Receipt;

/// Where a method returns an error, the caller must close that producer's link with it.
#[derive(Default)]
pub(crate) struct Producers {
    producers: FxHashMap<LinkId, Box<Producer>>,
    /// The producers that are in the middle of a message which belongs to a transaction.
    mid_transaction: FxHashSet<LinkId>,
    partial_bytes: PartialBytes,
    /// For producers that are paced, or have credit that is to be taken back.
    alarms: Alarms,
    has_sent: bool,
    violation: Option<Error>,
}

impl Producers {
    pub(crate) fn insert(&mut self, link: LinkId, producer: Producer) {
        self.producers.insert(link, Box::new(producer));
    }

    pub(crate) fn remove(
        &mut self,
        backend: &mut Backend,
        amqp: &mut Amqp,
        client: &Client,
        broker_partial_bytes: &mut PartialBytes,
        link: LinkId,
        ending: Ending,
    ) {
        let Some(producer) = self.producers.remove(&link) else { return };
        self.mid_transaction.remove(&link);
        self.partial_bytes.subtract(producer.partial_bytes());
        broker_partial_bytes.subtract(producer.partial_bytes());
        producer.end(backend, amqp, client.link_key(link), ending);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.producers.is_empty()
    }

    /// Whether any producer of this connection, even one that has ended, has sent a message.
    pub(crate) fn has_sent(&self) -> bool {
        self.has_sent
    }

    /// `None` also for a producer that is attached to the anonymous terminus.
    pub(crate) fn target(&self, link: LinkId) -> Option<&DestinationInfo> {
        self.producers.get(&link)?.target()
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = DestinationId> {
        self.producers.values().filter_map(|producer| producer.target()).map(|resolved| resolved.id)
    }

    pub(crate) fn refresh_target(&mut self, link: LinkId, resolved: DestinationInfo) {
        if let Some(producer) = self.producers.get_mut(&link) {
            producer.refresh_target(resolved);
        }
    }

    /// Whether a message of this transaction has begun to arrive, and has not ended.
    pub(crate) fn is_mid_message_in(&self, transaction: &[u8]) -> bool {
        let mut producers = self.mid_transaction.iter().filter_map(|link| self.producers.get(link));
        producers.any(|producer| producer.partial_transaction() == Some(transaction))
    }

    pub(crate) fn handle_transfer(
        &mut self,
        backend: &mut Backend,
        amqp: &mut Amqp,
        client: &Client,
        coordinator: &Coordinator,
        broker_partial_bytes: &mut PartialBytes,
        part: TransferPart<'_>,
    ) -> Result<(), Error> {
        let (link, is_whole) = (part.link, part.first && part.last);
        let Some(producer) = self.producers.get_mut(&link) else { return Ok(()) };

        // The producer's own share is left out of both totals while it changes.
        self.partial_bytes.subtract(producer.partial_bytes());
        broker_partial_bytes.subtract(producer.partial_bytes());
        let others = HeldByOthers { in_broker: *broker_partial_bytes, in_connection: self.partial_bytes };
        let follow_up = producer.handle_transfer(backend, client, coordinator, others, part);
        self.partial_bytes.add(producer.partial_bytes());
        broker_partial_bytes.add(producer.partial_bytes());

        self.has_sent |= producer.has_sent();
        if producer.partial_transaction().is_some() {
            self.mid_transaction.insert(link);
        } else if !is_whole {
            self.mid_transaction.remove(&link);
        }
        match follow_up {
            FollowUp::Nothing => {}
            FollowUp::UpdateCredit => self.update_credit(backend, amqp, client, link),
            FollowUp::Refuse(receipt, error) => self.handle_refused(backend, amqp, client, link, receipt, error)?,
        }
        Ok(())
    }

    /// The engine has stored a send. The link may have ended meanwhile, and its session is still owed the outcome.
    pub(crate) fn handle_accepted(
        &mut self,
        backend: &Backend,
        amqp: &mut Amqp,
        client: &Client,
        link: LinkId,
        receipt: Receipt,
    ) {
        match self.producers.get_mut(&link) {
            Some(producer) => producer.handle_accepted(amqp, receipt),
            None => receipt.settle(amqp, Outcome::Accepted),
        }
        self.update_credit(backend, amqp, client, link);
    }

    pub(crate) fn handle_refused(
        &mut self,
        backend: &mut Backend,
        amqp: &mut Amqp,
        client: &Client,
        link: LinkId,
        receipt: Receipt,
        error: Error,
    ) -> Result<(), Error> {
        let error = reword_rollback(error, client.is_jms);
        let mut can_reject = !receipt.is_settled;
        if let Some(producer) = self.producers.get_mut(&link) {
            producer.handle_refused(receipt);
            can_reject &= producer.allows_rejection();
        }
        if let Some(transaction) = receipt.transaction {
            backend.engine.abort_for_send(transaction, Abort::SendRefused);
        }
        if !can_reject {
            // Closing the link is the only way left to tell the client.
            return Err(error);
        }
        receipt.settle(amqp, Outcome::rejected(error));
        self.update_credit(backend, amqp, client, link);
        Ok(())
    }

    pub(crate) fn update_credit(&mut self, backend: &Backend, amqp: &mut Amqp, client: &Client, link: LinkId) {
        let Some(producer) = self.producers.get_mut(&link) else { return };
        match producer.update_credit(backend, amqp, client, link) {
            Ok(due_ms) => self.alarms.set(link, due_ms),
            Err(error) => self.violation = Some(error),
        }
    }

    pub(crate) fn update_all_credit(&mut self, backend: &Backend, amqp: &mut Amqp, client: &Client) {
        let mut links: Vec<LinkId> = self.producers.keys().copied().collect();
        links.sort_unstable();
        for link in links {
            self.update_credit(backend, amqp, client, link);
        }
    }

    /// An error to close the whole connection with, because a producer has ignored its credit.
    pub(crate) fn poll_violation(&mut self) -> Option<Error> {
        self.violation.take()
    }

    pub(crate) fn deadline_ms(&self) -> u64 {
        self.alarms.next_ms()
    }

    pub(crate) fn handle_clock_jump(&mut self, now_ms: u64) {
        self.alarms.ring(now_ms);
    }

    pub(crate) fn handle_timeout(&mut self, backend: &Backend, amqp: &mut Amqp, client: &Client) {
        for link in self.alarms.take() {
            self.update_credit(backend, amqp, client, link);
        }
    }
}
