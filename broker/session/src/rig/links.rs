//! What a client does through its links.

use weir_amqp::Error;
use weir_amqp::codec::Reader;
use weir_amqp::frame::{
    Attach, Control, DeliveryState, Detach, Disposition, Flow, Outcome, Role, Source, Target, Transfer,
};
use weir_amqp::message::Head;

use super::client::{Client, ClientLink, WIDE_WINDOW};
use super::frame::Frame;

/// Less than the broker's largest frame.
const PAYLOAD_BYTES_MAX: usize = 100 << 10;

/// A link of one client.
pub type Handle = u32;

/// A whole message from the broker.
#[derive(Clone, Debug, Default)]
pub struct Received {
    pub handle: Handle,
    pub id: u32,
    pub tag: Vec<u8>,
    pub settled: bool,
    pub bytes: Vec<u8>,
    /// The length of each transfer's payload.
    pub transfers: Vec<usize>,
}

impl Received {
    pub fn head(&self) -> Head<'_> {
        Head::parse(&self.bytes).expect("the broker delivers only valid messages")
    }

    /// The body of a message that [`text`](super::text) made.
    pub fn text(&self) -> &str {
        let mut body = Reader::new(&self.bytes[self.head().length()..]);
        body.descriptor().and_then(|_| body.item()).ok().and_then(|item| item.text()).expect("the body is a string")
    }
}

impl Client {
    /// Writes an attach with a new handle, and unless it has a name, with a new name.
    pub fn attach(&mut self, mut attach: Attach) -> Handle {
        attach.handle = self.links.len() as Handle;
        if attach.name.is_empty() {
            attach.name = format!("link-{}", attach.handle);
        }
        let (channel, name, role) = (self.channel, attach.name.clone(), attach.role);
        self.links.push(ClientLink { channel, name, role, is_answered: false, delivery_count: 0 });
        self.write_frame(channel, |writer| attach.encode(writer), &[]);
        attach.handle
    }

    pub fn sender(&mut self, address: &str) -> Handle {
        self.sender_with(|_, target| target.address = Some(address.into()))
    }

    /// Unless `edit` gives it an address, a sender to the anonymous terminus.
    pub fn sender_with(&mut self, edit: impl FnOnce(&mut Attach, &mut Target)) -> Handle {
        let mut attach = Attach { role: Role::Sender, source: Some(Source::default()), ..Attach::default() };
        let mut target = Target::default();
        edit(&mut attach, &mut target);
        self.attach(Attach { target: Some(target), ..attach })
    }

    pub fn receiver(&mut self, address: &str) -> Handle {
        self.receiver_with(address, |_, _| ())
    }

    pub fn receiver_with(&mut self, address: &str, edit: impl FnOnce(&mut Attach, &mut Source)) -> Handle {
        let mut attach = Attach { role: Role::Receiver, target: Some(Target::default()), ..Attach::default() };
        let mut source = Source { address: Some(address.into()), ..Source::default() };
        edit(&mut attach, &mut source);
        self.attach(Attach { source: Some(source), ..attach })
    }

    /// The broker's attach.
    pub fn answer(&mut self, handle: Handle) -> Option<Attach> {
        self.take(|frame| match frame {
            Frame::Attach(attach) if attach.handle == handle => Some(Attach::clone(attach)),
            _ => None,
        })
    }

    pub fn detach(&mut self, handle: Handle, closed: bool) {
        let detach = Detach { handle, closed, error: None };
        self.write_frame(self.channel_of(handle), |writer| detach.encode(writer), &[]);
    }

    /// The broker's detach.
    pub fn detached(&mut self, handle: Handle) -> Option<Detach> {
        self.take(|frame| match frame {
            Frame::Detach(detach) if detach.handle == handle => Some(detach.clone()),
            _ => None,
        })
    }

    /// The error with which the broker has detached a link.
    pub fn link_error(&mut self, handle: Handle) -> Option<Error> {
        self.detached(handle)?.error
    }

    /// Gives a receiver this much credit beyond what has arrived.
    pub fn flow(&mut self, handle: Handle, credit: u32) {
        self.flow_with(handle, |flow| flow.link_credit = Some(credit));
    }

    pub fn flow_with(&mut self, handle: Handle, edit: impl FnOnce(&mut Flow)) {
        self.read();
        let channel = self.channel_of(handle);
        let session = self.sessions.entry(channel).or_default();
        let mut flow = Flow {
            next_incoming_id: Some(session.transfers_received),
            incoming_window: WIDE_WINDOW,
            next_outgoing_id: session.transfers_sent,
            outgoing_window: WIDE_WINDOW,
            handle: Some(handle),
            delivery_count: self.links.get(handle as usize).map(|link| link.delivery_count),
            ..Flow::default()
        };
        edit(&mut flow);
        self.write_frame(channel, |writer| flow.encode(writer), &[]);
    }

    /// The last of the broker's flows for a link. It takes them all.
    pub fn last_flow(&mut self, handle: Handle) -> Option<Flow> {
        let pick = |frame: &Frame| match frame {
            Frame::Flow(flow) if flow.handle == Some(handle) => Some(flow.clone()),
            _ => None,
        };
        std::iter::from_fn(|| self.take(pick)).last()
    }

    /// Writes one transfer, and returns its delivery id. One that `edit` leaves with no id continues a delivery.
    pub fn transfer(&mut self, handle: Handle, payload: &[u8], edit: impl FnOnce(&mut Transfer<'_>)) -> u32 {
        let channel = self.channel_of(handle);
        let session = self.sessions.entry(channel).or_default();
        let (id, tag) = (session.next_delivery_id, session.next_delivery_id.to_be_bytes());
        let mut transfer = Transfer { handle, delivery_id: Some(id), tag: &tag, ..Transfer::default() };
        edit(&mut transfer);
        session.transfers_sent += 1;
        session.next_delivery_id += u32::from(transfer.delivery_id.is_some());
        let id = transfer.delivery_id.unwrap_or(id.wrapping_sub(1));
        self.write_frame(channel, |writer| transfer.encode(writer), payload);
        id
    }

    /// Sends a message of any size, and returns its delivery id. `edit` is given each transfer.
    pub fn start_send(&mut self, handle: Handle, message: &[u8], edit: impl Fn(&mut Transfer<'_>)) -> u32 {
        let (mut id, count) = (0, message.len().div_ceil(PAYLOAD_BYTES_MAX));
        for (index, payload) in message.chunks(PAYLOAD_BYTES_MAX).enumerate() {
            id = self.transfer(handle, payload, |transfer| {
                if index > 0 {
                    transfer.delivery_id = None;
                }
                transfer.more = index + 1 < count;
                edit(transfer);
            });
        }
        id
    }

    /// Sends a message, and returns the broker's answer if that has come.
    pub fn send(&mut self, handle: Handle, message: &[u8]) -> Option<DeliveryState> {
        let id = self.start_send(handle, message, |_| ());
        self.state_of(id)
    }

    pub fn send_in(&mut self, transaction: &[u8], handle: Handle, message: &[u8]) -> Option<DeliveryState> {
        let state = DeliveryState::Transactional { id: transaction.to_vec(), outcome: None };
        let id = self.start_send(handle, message, |transfer| transfer.state = Some(state.clone()));
        self.state_of(id)
    }

    /// The state with which the broker has settled a delivery that was sent in the current session.
    pub fn state_of(&mut self, id: u32) -> Option<DeliveryState> {
        self.settlement(Role::Receiver, id)?.state
    }

    /// The disposition by which the broker, in this role, has settled a delivery of the current session.
    pub fn settlement(&mut self, role: Role, id: u32) -> Option<Disposition> {
        self.read();
        self.frames.iter().rev().find_map(|(channel, frame)| match frame {
            Frame::Disposition(found) if *channel == self.channel && found.role == role && found.settled => {
                if (found.first..=found.last).contains(&id) { Some(found.clone()) } else { None }
            }
            _ => None,
        })
    }

    /// Gives credit, and takes what has arrived.
    pub fn receive(&mut self, handle: Handle, credit: u32) -> Vec<Received> {
        self.flow(handle, credit);
        self.arrived(handle)
    }

    /// Takes the whole messages that have arrived on a link.
    pub fn arrived(&mut self, link: Handle) -> Vec<Received> {
        self.read();
        let is_last =
            |(_, frame): &(u16, Frame)| matches!(frame, Frame::Transfer { handle, more: false, .. } if *handle == link);
        let end = self.frames.iter().rposition(is_last).map_or(0, |position| position + 1);
        let of_link =
            |(_, frame): &mut (u16, Frame)| matches!(frame, Frame::Transfer { handle, .. } if *handle == link);
        let (mut messages, mut current) = (Vec::new(), Received::default());
        for (_, frame) in self.frames.extract_if(..end, of_link) {
            let Frame::Transfer { handle, id, tag, settled, more, aborted, payload } = frame else { continue };
            if current.transfers.is_empty() {
                let id = id.expect("a first transfer has a delivery id");
                current = Received { handle, id, tag, settled, ..Received::default() };
            }
            current.transfers.push(payload.len());
            current.bytes.extend(payload);
            if aborted {
                current = Received::default();
            } else if !more {
                messages.push(std::mem::take(&mut current));
            }
        }
        messages
    }

    pub fn settle(&mut self, received: &Received, outcome: Outcome) {
        self.dispose(received, true, Some(DeliveryState::Outcome(outcome)));
    }

    pub fn accept_in(&mut self, transaction: &[u8], received: &Received) {
        let state = DeliveryState::Transactional { id: transaction.to_vec(), outcome: Some(Outcome::Accepted) };
        self.dispose(received, true, Some(state));
    }

    pub fn dispose(&mut self, received: &Received, settled: bool, state: Option<DeliveryState>) {
        let disposition = Disposition { role: Role::Receiver, first: received.id, last: received.id, settled, state };
        self.write_frame(self.channel_of(received.handle), |writer| disposition.encode(writer), &[]);
    }

    pub fn coordinator(&mut self) -> Handle {
        self.sender_with(|_, target| target.coordinator = true)
    }

    /// Returns the new transaction's id.
    pub fn declare(&mut self, coordinator: Handle) -> Vec<u8> {
        match self.send(coordinator, &Control::Declare { global: false }.encode()) {
            Some(DeliveryState::Declared(id)) => id,
            answer => panic!("a declare was answered with {answer:?}"),
        }
    }

    pub fn discharge(&mut self, coordinator: Handle, transaction: &[u8], fail: bool) -> Option<DeliveryState> {
        self.send(coordinator, &Control::Discharge { id: transaction.to_vec(), fail }.encode())
    }

    fn channel_of(&self, handle: Handle) -> u16 {
        self.links.get(handle as usize).map_or(self.channel, |link| link.channel)
    }
}
