//! From a producer's frames to a send.

use weir_amqp::codec::{DecodeError, Encoded, Item};
use weir_amqp::connection::{LinkId, Part};
use weir_amqp::frame::DeliveryState;
use weir_amqp::message::{BodyMeter, Head, Property, jms, section};
use weir_amqp::{Error, condition};
use weir_config::{Action, DestinationKind};
use weir_engine::{Abort, Blob, Limit, Message, Place, Refusal, Send};

use super::Peer;
use super::attach::check_kind;
use super::directives::check_directives;
use super::inlet::{Inlet, Receipt};
use super::link::{Link, Role};
use super::partial::{Large, Partial};
use crate::frontend::{Hub, Pending};

const APPLICATION_PROPERTIES_BYTES_MAX: usize = 256 << 10;
/// Header, annotations, properties and footer together.
const OTHER_SECTIONS_BYTES_MAX: u64 = 64 << 10;
impl Peer {
    pub(super) fn take_in(&mut self, hub: &mut Hub, mut part: Part<'_>) {
        let (id, transaction) = (
            part.link,
            if let Some(DeliveryState::Transactional { id, .. }) = part.state.take() { Some(id) } else { None },
        );
        let mut partial = self.inlet(id).and_then(|inlet| {
            inlet.last_transfer_ms = hub.now_ms;
            inlet.partial.take()
        });
        if partial.is_some() && part.last {
            self.posting.remove(&id);
        }
        if part.aborted {
            partial.into_iter().for_each(|partial| partial.discard(hub));
            return self.pace(hub, id);
        }
        if !(part.first && part.last) {
            let partial = partial.get_or_insert_with(|| Box::new(Partial::new(&part, transaction.clone())));
            self.gather(hub, partial, &part);
        }
        if !part.last {
            if part.first && transaction.is_some() {
                self.posting.insert(id);
            }
            return self.inlet(id).into_iter().zip([partial]).for_each(|(inlet, partial)| inlet.partial = partial);
        }
        let transaction = partial.as_ref().and_then(|partial| partial.transaction.as_ref()).or(transaction.as_ref());
        let transaction = transaction.map(|id| self.transaction(id)).transpose();
        let receipt = Receipt {
            delivery: part.delivery,
            settled: part.settled,
            transaction: transaction.clone().unwrap_or(None),
            waited: false,
        };
        let result = transaction.and_then(|_| match &mut partial {
            None => self
                .compose(hub, id, part.format, part.payload, None)
                .and_then(|made| self.send(hub, id, part.tag, made, receipt)),
            Some(partial) => {
                partial.refusal.take().map_or(Ok(()), Err)?;
                let made = self.compose(hub, id, partial.format, &partial.bytes, partial.large.as_ref())?;
                self.send(hub, id, &partial.tag, made, receipt)
            }
        });
        let result = result
            .map_err(|error| self.name_delivery(id, partial.as_ref().map_or(part.tag, |partial| &partial.tag), error));
        partial
            .into_iter()
            .for_each(|partial| if result.is_ok() { partial.hand_over(hub) } else { partial.discard(hub) });
        self.inlet(id).into_iter().for_each(|inlet| inlet.unanswered += 1);
        match result {
            Ok(true) => self.pace(hub, id),
            Ok(false) => {}
            Err(error) => self.answer(hub, id, receipt, Err(error)),
        }
    }

    /// The error of a message sent to the anonymous terminus says which message it is about, since a detach cannot.
    fn name_delivery(&mut self, id: LinkId, tag: &[u8], error: Error) -> Error {
        match self.inlet(id) {
            Some(inlet) if inlet.place.is_none() => {
                error.with("delivery-tag", Encoded::new(|writer| writer.binary(tag)))
            }
            _ => error,
        }
    }

    fn inlet(&mut self, id: LinkId) -> Option<&mut Inlet> {
        if let Some(Link { role: Role::Inlet(inlet), .. }) = self.links.get_mut(&id) { Some(inlet) } else { None }
    }

    /// Where the message goes, if the client may send it there.
    pub(super) fn route(&self, hub: &Hub, id: LinkId, head: &Head<'_>) -> Result<Place, Error> {
        head.validate()?;
        check_directives(head)?;
        let attached = if let Some(Link { role: Role::Inlet(inlet), .. }) = self.links.get(&id) {
            inlet.place.clone()
        } else {
            None
        };
        let place = match attached {
            Some(place) => place,
            None => {
                let unaddressed =
                    || Error::new(condition::NOT_FOUND, "a message on a link with no target address needs `to`");
                let address = head.property(Property::To).text().ok_or_else(unaddressed)?;
                let place = self.find(hub, address).or_else(|error| Place::ended(address).ok_or(error))?;
                // Qpid JMS writes this for each send. From another client it is left over from an earlier hop.
                let kind = head.annotation(jms::DESTINATION_KIND).and_then(Item::integer).filter(|_| self.is_jms);
                check_kind(
                    &place,
                    kind.map(|kind| if kind % 2 == 0 { DestinationKind::Queue } else { DestinationKind::Topic }),
                )?;
                self.authorize(hub, &place, Action::Send).map(|()| place)?
            }
        };
        if let (Item::Binary(claimed @ [_, ..]), Some(principal)) = (head.property(Property::UserId), &self.principal)
            && claimed != principal.name().as_bytes()
            && !principal.is_allowed(Action::Impersonate, &place.settings.address)
        {
            let description = format!(
                "user {:?} lacks the permission Impersonate, which sending another's user id takes",
                principal.name()
            );
            return Err(Error::new(condition::UNAUTHORIZED_ACCESS, description));
        }
        Ok(place)
    }

    fn compose(
        &self,
        hub: &mut Hub,
        id: LinkId,
        format: u32,
        bytes: &[u8],
        large: Option<&Large>,
    ) -> Result<(Place, Message), Error> {
        if format != 0 {
            return Err(Error::new(condition::NOT_IMPLEMENTED, format!("message format {format} is not supported")));
        }
        if bytes.is_empty() && large.is_none() {
            return Err(DecodeError::Expected("a message with at least one section").into());
        }
        let head = Head::parse(bytes)?;
        let place = self.route(hub, id, &head)?;
        let mut meter = large.map(|large| large.meter.clone()).unwrap_or_default();
        meter.feed(&bytes[head.length()..])?;
        meter.finish()?;
        let size = measure(&place, &head, &meter).map_err(|refusal| count(hub, &place, &refusal))?;
        let blob = large.map(|large| Blob { id: large.blob, bytes: large.stored_bytes });
        let message = Message::compose(&head, bytes, blob, size, &place.settings.overrides, hub.now_ms);
        Ok((place, message))
    }

    /// Returns whether the producer's credit may have to change.
    fn send(
        &mut self,
        hub: &mut Hub,
        id: LinkId,
        tag: &[u8],
        (place, message): (Place, Message),
        receipt: Receipt,
    ) -> Result<bool, Error> {
        let Some(Link { role: Role::Inlet(inlet), .. }) = self.links.get_mut(&id) else { return Ok(false) };
        let (stream, repeated) = inlet.ordering.as_ref().map_or(Ok((None, false)), |ordering| ordering.mark(tag))?;
        self.has_sent = true;
        let replay = inlet.replay.as_mut().filter(|_| receipt.transaction.is_none() && !receipt.settled);
        let (note, replayed) = replay.map_or((None, false), |replay| replay.note(hub, &message));
        let pending = Pending::Send { peer: self.id, link: id, receipt };
        if stream.is_some() && receipt.transaction.is_some() {
            return Err(Error::new(condition::NOT_ALLOWED, "a stream's messages cannot be sent in a transaction"));
        } else if repeated || replayed {
            message.facts().blob.inspect(|blob| hub.engine.abandon(blob.id));
            hub.barrier(pending, true);
            return Ok(false);
        } else if place.temporary && receipt.transaction.is_some() && hub.engine.place(place.id).is_none() {
            // A worker hears of a refusal only from its commit, so it would retry the request for ever.
            hub.engine.drop_reply(&message);
            hub.barrier(pending, false);
            return Ok(false);
        }
        let ticket = hub.ticket(pending);
        let timeout_ms = if inlet.ordering.is_some() { 0 } else { self.factory.send_timeout_ms };
        let container = (place.settings.kind == DestinationKind::Topic).then(|| self.container.clone());
        let message = if place.stand_in { message.noted(&place.settings.address) } else { message };
        let send = Send {
            ticket,
            destination: place.id,
            message,
            transaction: receipt.transaction,
            timeout_ms,
            container,
            stream,
            note,
        };
        let waits = hub.engine.send(send).map_err(|refusal| {
            hub.redeem(ticket);
            refusal_error(&refusal)
        })?;
        if let Some(Pending::Send { receipt, .. }) = hub.pending.get_mut(ticket.0 as usize).filter(|_| waits) {
            (receipt.waited, inlet.waiting) = (true, inlet.waiting + 1);
        }
        stream.zip(inlet.ordering.as_mut()).into_iter().for_each(|((_, mark), ordering)| ordering.record(mark));
        let found_armed = inlet.place.is_none() && hub.engine.is_armed(Some(place.id));
        inlet.armed_by = found_armed.then_some(place.id).or(inlet.armed_by);
        Ok(waits || found_armed)
    }
}

/// The message's size so far, if all its parts are within their limits.
pub(super) fn measure(place: &Place, head: &Head<'_>, body: &BodyMeter) -> Result<u64, Refusal> {
    let (size, settings) = (head.counted_bytes() + body.payload_bytes(), &place.settings);
    if size > settings.maximum_message_size {
        return Err(Refusal::too_large(&settings.address, size, settings.maximum_message_size));
    }
    let properties_bytes = head.section(section::APPLICATION_PROPERTIES).len();
    let head_bytes = (head.length() - properties_bytes) as u64;
    // A body that is streamed as many data sections needs a few bytes to frame each.
    let other_bytes = head_bytes + body.other_bytes().saturating_sub(body.payload_bytes() / 64);
    let within = properties_bytes <= APPLICATION_PROPERTIES_BYTES_MAX && other_bytes <= OTHER_SECTIONS_BYTES_MAX;
    within.then_some(size).ok_or_else(sections_too_large)
}

pub(super) fn sections_too_large() -> Refusal {
    let description = format!(
        "a message's sections are too large: application properties may take {APPLICATION_PROPERTIES_BYTES_MAX} bytes, \
         and header, annotations, properties and footer {OTHER_SECTIONS_BYTES_MAX} together"
    );
    Refusal::Limit { limit: Limit::Sections, retryable: false, description }
}

pub(super) fn count(hub: &mut Hub, place: &Place, refusal: &Refusal) -> Error {
    hub.engine.count_refusal(place.id, refusal);
    refusal_error(refusal)
}

pub(crate) fn refusal_error(refusal: &Refusal) -> Error {
    let error = |condition| Error::new(condition, refusal.to_string());
    match refusal {
        Refusal::Limit { limit, retryable, .. } => error(condition::RESOURCE_LIMIT_EXCEEDED)
            .with("limit", Encoded::string(limit.name()))
            .with("retryable", Encoded::bool(*retryable)),
        Refusal::Paused(_) => error(condition::PRECONDITION_FAILED).with("retryable", Encoded::bool(true)),
        Refusal::Missing => error(condition::NOT_FOUND),
        Refusal::Aborted(Abort::TimedOut) => error(condition::TRANSACTION_TIMEOUT),
        Refusal::Aborted(Abort::Unknown) => error(condition::UNKNOWN_TRANSACTION),
        Refusal::Aborted(_) => error(condition::TRANSACTION_ROLLBACK),
    }
}
