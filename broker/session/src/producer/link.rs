//! One producer: its transfers become sends to the engine, and the engine's answers become outcomes.

use weir_amqp::codec::Encoded;
use weir_amqp::connection::{Connection as Amqp, LinkId, TransferPart};
use weir_amqp::frame::{Attach, DeliveryState};
use weir_amqp::{Error, condition};
use weir_config::DestinationKind;
use weir_engine::{DestinationInfo, Send};

use super::compose::{Received, compose};
use super::credit::Credit;
use super::ordering::{Ordering, message_id_tag};
use super::partial::{HeldByOthers, Partial};
use super::replay::Replay;
use crate::backend::Backend;
use crate::client::{Client, RelayMode};
use crate::coordinator::Coordinator;
use crate::ending::Ending;
use crate::errors::refusal_error;
use crate::ids::LinkKey;
use crate::pending::{Pending, Receipt};

pub(crate) struct Producer {
    /// `None` for the anonymous terminus, where each message names its own destination.
    target: Option<DestinationInfo>,
    /// Whether the client understands the outcome `rejected`. If not, a refusal has to close the link.
    allows_rejection: bool,
    credit: Credit,
    partial: Option<Box<Partial>>,
    ordering: Option<Ordering>,
    replay: Option<Replay>,
    has_sent: bool,
}

/// What is left to do after a transfer.
pub(super) enum FollowUp {
    Nothing,
    UpdateCredit,
    Refuse(Receipt, Error),
}

impl Producer {
    pub(crate) fn new(
        attach: &Attach,
        target: Option<DestinationInfo>,
        ordering: Option<Ordering>,
        replay: Option<Replay>,
    ) -> Self {
        let allows_rejection = attach.allows_rejection();
        Self { target, allows_rejection, credit: Credit::default(), partial: None, ordering, replay, has_sent: false }
    }

    pub(super) fn target(&self) -> Option<&DestinationInfo> {
        self.target.as_ref()
    }

    /// Takes the target's new settings. A stand-in for another member's temporary destination keeps the address that
    /// it stands for, so it is not replaced.
    pub(super) fn refresh_target(&mut self, resolved: DestinationInfo) {
        if !self.target.as_ref().is_some_and(|target| target.stand_in) {
            self.target = Some(resolved);
        }
    }

    pub(super) fn allows_rejection(&self) -> bool {
        self.allows_rejection
    }

    pub(super) fn has_sent(&self) -> bool {
        self.has_sent
    }

    pub(super) fn partial_bytes(&self) -> usize {
        self.partial.as_ref().map_or(0, |partial| partial.held_bytes())
    }

    /// The transaction of the message that has begun to arrive and has not ended.
    pub(super) fn partial_transaction(&self) -> Option<&[u8]> {
        self.partial.as_ref()?.transaction()
    }

    pub(super) fn handle_transfer(
        &mut self,
        backend: &mut Backend,
        client: &Client,
        coordinator: &Coordinator,
        others: HeldByOthers,
        mut part: TransferPart<'_>,
    ) -> FollowUp {
        self.credit.handle_transfer(part.last, backend.now_ms());
        if part.aborted {
            if let Some(mut partial) = self.partial.take() {
                partial.discard(&mut backend.engine);
            }
            return FollowUp::UpdateCredit;
        }
        let transaction = match part.state.take() {
            Some(DeliveryState::Transactional { id, .. }) => Some(id),
            _ => None,
        };
        if part.first && part.last {
            // Most messages are one frame, which is composed straight from the input buffer.
            let received = Received { tag: part.tag, format: part.format, bytes: part.payload, stored_body: None };
            return self.handle_message(backend, client, coordinator, &part, transaction.as_deref(), Ok(received));
        }

        let mut partial = self.partial.take().unwrap_or_else(|| Box::new(Partial::new(&part, transaction.clone())));
        partial.add_frame(&mut backend.engine, client, self.target.as_ref(), &part, others);
        if !part.last {
            self.partial = Some(partial);
            return FollowUp::Nothing;
        }
        let last = TransferPart { tag: partial.tag(), ..part };
        let transaction = partial.transaction().or(transaction.as_deref());
        let follow_up = self.handle_message(backend, client, coordinator, &last, transaction, partial.whole());
        if matches!(follow_up, FollowUp::Refuse(..)) {
            partial.discard(&mut backend.engine);
        }
        follow_up
    }

    /// `last` is the message's last frame, with the tag of its first.
    fn handle_message(
        &mut self,
        backend: &mut Backend,
        client: &Client,
        coordinator: &Coordinator,
        last: &TransferPart<'_>,
        transaction: Option<&[u8]>,
        received: Result<Received<'_>, Error>,
    ) -> FollowUp {
        self.credit.count_send();
        let mut receipt =
            Receipt { delivery: last.delivery, is_settled: last.settled, transaction: None, has_waited: false };
        if let Some(id) = transaction {
            match coordinator.find_transaction(id) {
                Ok(id) => receipt.transaction = Some(id),
                Err(error) => return self.refuse(receipt, last.tag, error),
            }
        }
        match received.and_then(|received| self.send(backend, client, last.link, &received, receipt)) {
            Ok(follow_up) => follow_up,
            Err(error) => self.refuse(receipt, last.tag, error),
        }
    }

    /// The error for a message to the anonymous terminus names the delivery, because it may be sent in a detach, which
    /// does not say which message it is about.
    fn refuse(&self, receipt: Receipt, tag: &[u8], mut error: Error) -> FollowUp {
        if self.target.is_none() {
            error = error.with("delivery-tag", Encoded::new(|writer| writer.binary(tag)));
        }
        FollowUp::Refuse(receipt, error)
    }

    fn send(
        &mut self,
        backend: &mut Backend,
        client: &Client,
        link: LinkId,
        received: &Received<'_>,
        receipt: Receipt,
    ) -> Result<FollowUp, Error> {
        let (resolved, message) = compose(backend, client, self.target.as_ref(), received)
            .inspect_err(|error| client.audit_refusal(&mut backend.engine, "send", error))?;
        let (stream, is_repeated) = match &self.ordering {
            Some(ordering) if matches!(client.relay, Some(RelayMode::Deduplicate { .. })) => {
                ordering.check(&message_id_tag(&message)?)?
            }
            Some(ordering) => ordering.check(received.tag)?,
            None => (None, false),
        };
        self.has_sent = true;
        let transaction = receipt.transaction;
        let (note, is_replayed) = match &mut self.replay {
            Some(replay) if transaction.is_none() && !receipt.is_settled => replay.check(&backend.engine, &message),
            _ => (None, false),
        };
        if stream.is_some() && transaction.is_some() {
            return Err(Error::new(condition::NOT_ALLOWED, "a stream's messages cannot be sent in a transaction"));
        }

        let pending = Pending::Send { link: client.link_key(link), receipt };
        if is_repeated || is_replayed {
            if let Some(blob) = message.metadata().blob {
                backend.engine.abandon(blob.id);
            }
            // The first copy may not be on the disk yet, and the outcome promises that it is.
            backend.after_sync(pending);
            return Ok(FollowUp::Nothing);
        }
        if resolved.temporary && transaction.is_some() && backend.engine.find_by_id(resolved.id).is_none() {
            // This is a reply whose requester has gone. It is dropped and accepted, because a transacted worker hears
            // of a refusal only when its commit fails, and would then retry the request for ever.
            backend.engine.drop_reply(&message);
            backend.after_apply(pending);
            return Ok(FollowUp::Nothing);
        }

        let ticket = backend.ticket(pending);
        // An ordered send never waits for room, so that the next one cannot pass it.
        let timeout_ms = if self.ordering.is_some() { 0 } else { client.factory.send_timeout_ms };
        // Only a topic needs the sender's client id, for its subscribers that ask for no local messages.
        let container = if resolved.settings.kind == DestinationKind::Topic { Some(client.id.clone()) } else { None };
        let message = if resolved.stand_in { message.noted(&resolved.settings.address) } else { message };
        let send = Send { ticket, destination: resolved.id, message, transaction, timeout_ms, container, stream, note };
        let is_waiting = match backend.engine.send(send) {
            Ok(is_waiting) => is_waiting,
            Err(refusal) => {
                backend.redeem(ticket);
                return Err(refusal_error(&refusal));
            }
        };
        if is_waiting {
            backend.mark_waiting(ticket);
            self.credit.count_waiting();
        }
        if let (Some((_, mark)), Some(ordering)) = (stream, &mut self.ordering) {
            ordering.record(mark);
        }
        let has_met_threshold = self.target.is_none() && backend.engine.is_armed(Some(resolved.id));
        if has_met_threshold {
            self.credit.set_armed_by(resolved.id);
        }
        Ok(if is_waiting || has_met_threshold { FollowUp::UpdateCredit } else { FollowUp::Nothing })
    }

    pub(super) fn handle_accepted(&mut self, amqp: &mut Amqp, receipt: Receipt) {
        self.credit.count_answer(receipt);
        self.credit.accept(amqp, receipt);
    }

    pub(super) fn handle_refused(&mut self, receipt: Receipt) {
        self.credit.count_answer(receipt);
        if let Some(ordering) = &mut self.ordering {
            ordering.handle_refusal();
        }
    }

    /// See [`Credit::update`].
    pub(super) fn update_credit(
        &mut self,
        backend: &Backend,
        amqp: &mut Amqp,
        client: &Client,
        link: LinkId,
    ) -> Result<u64, Error> {
        self.credit.update(backend, amqp, link, self.target.as_ref(), client.factory.flow_control)
    }

    pub(super) fn end(mut self, backend: &mut Backend, amqp: &mut Amqp, link: LinkKey, ending: Ending) {
        if let (Some(replay), Ending::Clean) = (self.replay, ending) {
            replay.forget(&mut backend.engine);
        }
        if let Some(target) = &self.target {
            backend.engine.remove_producer(target.id);
        }
        if let Some(ordering) = self.ordering {
            ordering.end(&mut backend.engine);
        }
        if let Some(mut partial) = self.partial {
            partial.discard(&mut backend.engine);
        }
        self.credit.release_held(amqp);
        if self.credit.has_waiting() {
            backend.withdraw_waiting_sends(link);
        }
    }
}
