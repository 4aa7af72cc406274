use super::session::WINDOW;
use super::{Connection, Delivery, Event, FRAME_BYTES_MAX, LinkId, SessionId, TransferPart};
use crate::codec::Writer;
use crate::frame::{AMQP_FRAME, DeliveryState, Disposition, Outcome, Role, Transfer};
use crate::{Error, condition};

/// Room for a frame's header and the longest transfer that we write: a tag of 32 bytes and a transaction id of 40.
const TRANSFER_OVERHEAD_BYTES: usize = 128;

/// How a message is to be sent.
#[derive(Clone, Copy, Default)]
pub struct Outgoing<'a> {
    /// The caller's name for the delivery, which is returned in [`Event::Disposition`].
    pub token: u64,
    /// The delivery tag, of at most 32 bytes. The default is the delivery's number.
    pub tag: Option<&'a [u8]>,
    pub settled: bool,
    pub state: Option<&'a DeliveryState>,
}

impl Connection {
    /// Whether [`Self::transfer`] would take anything.
    pub fn can_transfer(&self, id: LinkId) -> bool {
        let link =
            self.links.get(&id).filter(|link| !link.detach_sent && (link.credit > 0 || link.unfinished.is_some()));
        link.and_then(|link| self.sessions.get(&link.session)).is_some_and(|session| session.remote_window > 0)
    }

    /// Sends the next bytes of a message, given in two slices, and returns how many the session's window let through.
    /// `ends` says that they are the message's last. A call after a message's end starts another.
    pub fn transfer(&mut self, id: LinkId, outgoing: Outgoing<'_>, mut slices: [&[u8]; 2], ends: bool) -> usize {
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.detach_sent) else { return 0 };
        let Some(session) = self.sessions.get_mut(&link.session) else { return 0 };
        let total = slices[0].len() + slices[1].len();
        // A transfer with no payload says nothing, and rhea fails on a delivery that starts with one.
        if total == 0 && !ends {
            return 0;
        }
        let payload_bytes_max = self.frame_bytes_max.min(FRAME_BYTES_MAX) as usize - TRANSFER_OVERHEAD_BYTES;
        let mut sent = 0;
        while session.remote_window > 0 && (link.credit > 0 || link.unfinished.is_some()) {
            let first = link.unfinished.is_none();
            let delivery_id = link.unfinished.map_or(session.next_delivery as u32, |(id, _)| id);
            if first {
                if !outgoing.settled {
                    session.unsettled.insert(session.next_delivery, (id, outgoing.token));
                }
                session.next_delivery += 1;
                link.credit -= 1;
                link.delivery_count = link.delivery_count.wrapping_add(1);
            }
            let length = (total - sent).min(payload_bytes_max);
            sent += length;
            let more = sent < total || !ends;
            link.unfinished = more.then_some((delivery_id, outgoing.settled));
            let performative = |writer: &mut Writer<'_>| {
                writer.composite(0x14, |fields| {
                    fields.uint(link.handle).uint(delivery_id);
                    fields.binary(outgoing.tag.unwrap_or(&delivery_id.to_be_bytes())).uint(0);
                    fields.flag(outgoing.settled).flag(more).null();
                    fields.option(outgoing.state, |fields, state| state.encode(fields));
                });
            };
            self.output.frame_with_payload(AMQP_FRAME, session.channel, performative, |output| {
                let from_first = length.min(slices[0].len());
                for (slice, taken) in slices.iter_mut().zip([from_first, length - from_first]) {
                    output.extend_from_slice(&slice[..taken]);
                    *slice = &slice[taken..];
                }
            });
            session.remote_window -= 1;
            session.next_outgoing_id = session.next_outgoing_id.wrapping_add(1);
            if sent == total {
                break;
            }
        }
        if link.drain_unanswered {
            self.answer_spent_drain(id);
        }
        sent
    }

    /// Takes back the message that is partly sent. Returns false if that has to wait for the session's window.
    pub fn abort(&mut self, id: LinkId) -> bool {
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.detach_sent) else { return true };
        let (Some(session), Some((delivery_id, _))) = (self.sessions.get_mut(&link.session), link.unfinished) else {
            return true;
        };
        if session.remote_window == 0 {
            return false;
        }
        link.unfinished = None;
        session.unsettled.retain(|number, _| *number as u32 != delivery_id);
        session.remote_window -= 1;
        session.next_outgoing_id = session.next_outgoing_id.wrapping_add(1);
        self.output.frame(AMQP_FRAME, session.channel, |writer| {
            writer.composite(0x14, |fields| {
                fields.uint(link.handle).uint(delivery_id).null().null().null().null().null().null().null().bool(true);
            });
        });
        self.answer_spent_drain(id);
        true
    }

    /// Settles a delivery that we received.
    pub fn settle(&mut self, delivery: Delivery, mut state: DeliveryState) {
        if let Some(error) = state.error_mut() {
            error.fit(self.frame_bytes_max);
        }
        self.send_settlement(Role::Receiver, delivery, Some(state));
    }

    /// Settles a delivery that we sent, for a peer that settles second. `state` is the one that has been applied.
    pub fn confirm(&mut self, delivery: Delivery, state: Option<&DeliveryState>) {
        self.send_settlement(Role::Sender, delivery, state.map(DeliveryState::bare));
    }

    fn send_settlement(&mut self, role: Role, delivery: Delivery, state: Option<DeliveryState>) {
        if let Some(session) = self.sessions.get(&delivery.session).filter(|session| !session.ending) {
            let (first, last) = (delivery.id, delivery.id);
            self.output.disposition(session.channel, Disposition { role, first, last, settled: true, state });
        }
    }

    /// Stops waiting for the outcomes of a detached link's deliveries.
    pub fn forget_unsettled(&mut self, session: SessionId, link: LinkId) {
        if let Some(session) = self.sessions.get_mut(&session) {
            session.unsettled.retain(|_, (owner, _)| *owner != link);
        }
    }

    pub(super) fn handle_transfer<'a>(
        &mut self,
        channel: u16,
        transfer: Transfer<'a>,
        payload: &'a [u8],
    ) -> Result<Option<Event<'a>>, Error> {
        let Some((session_id, session)) = self.session_on(channel)? else { return Ok(None) };
        let id = match session.link_on(transfer.handle) {
            Ok(id) => id,
            Err(error) => return Ok(self.fail_session(session_id, error)),
        };
        session.next_incoming_id = session.next_incoming_id.map(|next| next.wrapping_add(1));
        session.frames_since_flow += 1;
        if session.frames_since_flow > WINDOW / 2 {
            let (channel, flow) = (session.channel, session.flow());
            self.output.frame(AMQP_FRAME, channel, |writer| flow.encode(writer));
        }
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.detach_sent) else { return Ok(None) };
        let first = link.unfinished.is_none();
        let continued = match (link.role, link.unfinished, transfer.delivery_id) {
            (Role::Sender, ..) => Err((condition::ILLEGAL_STATE, "a receiver sent a transfer")),
            (_, None, None) => Err((condition::INVALID_FIELD, "a first transfer has no delivery-id")),
            (_, Some((unfinished, _)), Some(given)) if given != unfinished => {
                Err((condition::INVALID_FIELD, "a delivery began before the link's last one ended"))
            }
            (_, Some((unfinished, settled)), _) => Ok((unfinished, settled || transfer.settled)),
            (_, None, Some(given)) => Ok((given, transfer.settled)),
        };
        let (delivery_id, settled) = match continued {
            Ok(continued) => continued,
            Err((condition, why)) => return Ok(self.fail_session(session_id, Error::new(condition, why))),
        };
        if first {
            if link.credit == 0 && !link.credit_lowered {
                let error = Error::new(condition::TRANSFER_LIMIT_EXCEEDED, "a message was sent without link credit");
                return Ok(Some(Event::LinkFailed { link: id, error }));
            }
            link.credit = link.credit.saturating_sub(1);
            link.delivery_count = link.delivery_count.wrapping_add(1);
            // No unsettled delivery outlives its link here, so there is never one to resume.
            link.ignoring = transfer.resume;
        }
        let last = !transfer.more || transfer.aborted;
        link.unfinished = (!last).then_some((delivery_id, settled));
        if link.ignoring && !last {
            return Ok(None);
        }
        let aborted = transfer.aborted || link.ignoring;
        Ok(Some(Event::Transfer(TransferPart {
            link: id,
            delivery: Delivery { session: session_id, id: delivery_id },
            first: first || link.ignoring,
            last,
            aborted,
            settled,
            tag: transfer.tag,
            format: transfer.format,
            state: transfer.state,
            payload: if aborted { &[] } else { payload },
        })))
    }

    pub(super) fn handle_disposition(
        &mut self,
        channel: u16,
        disposition: Disposition,
    ) -> Result<Option<Event<'static>>, Error> {
        let Some((session_id, session)) = self.session_on(channel)? else { return Ok(None) };
        let Disposition { role, first, last, settled, state } = disposition;
        let is_outcome = !matches!(state, None | Some(DeliveryState::Transactional { outcome: None, .. }));
        if role == Role::Sender && !settled && state == Some(DeliveryState::Outcome(Outcome::Released)) {
            return Ok(Some(Event::Withdrawn));
        }
        // We settle first on all that we receive, so any other disposition of a sender tells us nothing.
        if role == Role::Sender || !(settled || is_outcome) {
            return Ok(None);
        }
        let age = (session.next_delivery as u32).wrapping_sub(first);
        let Some(start) = session.next_delivery.checked_sub(age.into()) else { return Ok(None) };
        let range = start..=start + u64::from(last.wrapping_sub(first));
        let (mut deliveries, mut unconfirmed) = (Vec::new(), Vec::new());
        for (number, found) in session.unsettled.extract_if(range, |_, _| true) {
            deliveries.push(found);
            if !settled {
                unconfirmed.push(Delivery { session: session_id, id: number as u32 });
            }
        }
        if deliveries.is_empty() {
            return Ok(None);
        }
        Ok(Some(Event::Disposition { deliveries, unconfirmed, state }))
    }
}
