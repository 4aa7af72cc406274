//! A client's connection and sessions. It does nothing by itself, and lets a test say what no real client would.

use std::collections::HashMap;

use weir_amqp::Error;
use weir_amqp::codec::Writer;
use weir_amqp::frame::{Begin, Open, Role, Sasl};

use super::frame::Frame;
use super::machine::SharedMachine;
use super::socket::SharedSocket;
use crate::ConnectionId;

pub const AMQP_HEADER: [u8; 8] = *b"AMQP\x00\x01\x00\x00";
pub const SASL_HEADER: [u8; 8] = *b"AMQP\x03\x01\x00\x00";
pub(super) const WIDE_WINDOW: u32 = 1 << 30;

#[derive(Default)]
pub(super) struct Session {
    pub transfers_sent: u32,
    pub transfers_received: u32,
    pub next_delivery_id: u32,
}

pub(super) struct ClientLink {
    pub channel: u16,
    pub name: String,
    pub role: Role,
    pub is_answered: bool,
    /// As the broker last stated it, plus the deliveries since.
    pub delivery_count: u32,
}

pub struct Client {
    /// What the broker has written and the test has not taken, with each frame's channel. Channels and handles are
    /// given as this client's own numbers.
    pub frames: Vec<(u16, Frame)>,
    /// The channel on which links are attached, and frames are written that name no link.
    pub channel: u16,
    /// The size of the largest frame so far.
    pub frame_bytes_max: usize,
    /// All that this client has written.
    pub written: Vec<u8>,
    pub(super) sessions: HashMap<u16, Session>,
    /// By handle, which is never reused.
    pub(super) links: Vec<ClientLink>,
    broker_channels: HashMap<u16, u16>,
    broker_handles: HashMap<(u16, u32), u32>,
    container: String,
    machine: SharedMachine,
    socket: SharedSocket,
    id: ConnectionId,
}

impl Client {
    pub(super) fn new(machine: SharedMachine, socket: SharedSocket, id: ConnectionId) -> Self {
        Self {
            frames: Vec::new(),
            channel: 0,
            frame_bytes_max: 0,
            written: Vec::new(),
            sessions: HashMap::new(),
            links: Vec::new(),
            broker_channels: HashMap::new(),
            broker_handles: HashMap::new(),
            container: format!("client-{}", id.0),
            machine,
            socket,
            id,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.written.extend(bytes);
        self.socket.borrow_mut().to_broker.extend(bytes);
        self.machine.borrow_mut().process.frontend.handle_ready(self.id);
        self.machine.borrow_mut().run();
        self.read();
    }

    /// Writes an AMQP frame.
    pub fn write_frame(&mut self, channel: u16, performative: impl FnOnce(&mut Writer<'_>), payload: &[u8]) {
        self.write(&frame(0, channel, performative, payload));
    }

    pub fn write_sasl(&mut self, sasl: &Sasl) {
        self.write(&frame(1, 0, |writer| sasl.encode(writer), &[]));
    }

    pub fn heartbeat(&mut self) {
        self.write_frame(0, |_| (), &[]);
    }

    pub fn open(&mut self, edit: impl FnOnce(&mut Open)) {
        let container_id = self.container.clone();
        let mut open = Open { container_id, max_frame_size: u32::MAX, channel_max: u16::MAX, ..Open::default() };
        edit(&mut open);
        self.write_frame(0, |writer| open.encode(writer), &[]);
    }

    /// Begins a session, which becomes the current one.
    pub fn begin(&mut self, channel: u16) {
        self.channel = channel;
        self.sessions.insert(channel, Session::default());
        let begin = Begin {
            incoming_window: WIDE_WINDOW,
            outgoing_window: WIDE_WINDOW,
            handle_max: u32::MAX,
            ..Begin::default()
        };
        self.write_frame(channel, |writer| begin.encode(writer), &[]);
    }

    pub fn end(&mut self) {
        self.write_frame(self.channel, |writer| _ = writer.composite(0x17, |_| ()), &[]);
    }

    pub fn close(&mut self) {
        self.write_frame(0, |writer| _ = writer.composite(0x18, |_| ()), &[]);
    }

    /// Hangs up without a word.
    pub fn cut(&mut self) {
        self.socket.borrow_mut().client_has_hung_up = true;
        self.write(&[]);
    }

    /// While it is blocked, the client's socket takes nothing.
    pub fn block(&mut self, is_blocked: bool) {
        self.socket.borrow_mut().is_blocked = is_blocked;
        self.write(&[]);
    }

    pub fn is_hung_up(&self) -> bool {
        self.socket.borrow().broker_has_hung_up
    }

    /// Takes the first frame that `pick` makes something of.
    pub fn take<T>(&mut self, pick: impl Fn(&Frame) -> Option<T>) -> Option<T> {
        self.read();
        let (position, picked) =
            self.frames.iter().enumerate().find_map(|(at, (_, frame))| Some((at, pick(frame)?)))?;
        self.frames.remove(position);
        Some(picked)
    }

    pub fn take_all(&mut self) -> Vec<Frame> {
        self.read();
        self.frames.drain(..).map(|(_, frame)| frame).collect()
    }

    /// The error with which the broker has ended a session.
    pub fn session_error(&mut self) -> Option<Error> {
        self.take(|frame| if let Frame::End(error) = frame { error.clone() } else { None })
    }

    /// The error with which the broker has closed the connection.
    pub fn connection_error(&mut self) -> Option<Error> {
        self.take(|frame| if let Frame::Close(error) = frame { error.clone() } else { None })
    }

    pub(super) fn read(&mut self) {
        let bytes = std::mem::take(&mut self.socket.borrow_mut().to_client);
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let before = rest.len();
            let (channel, frame) = Frame::take(&mut rest).expect("the socket takes whole frames or none");
            self.frame_bytes_max = self.frame_bytes_max.max(before - rest.len());
            self.note(channel, frame);
        }
    }

    fn note(&mut self, broker_channel: u16, mut frame: Frame) {
        if let Frame::Begin(Begin { remote_channel: Some(ours), .. }) = frame {
            self.broker_channels.insert(broker_channel, ours);
        }
        let channel = self.broker_channels.get(&broker_channel).copied().unwrap_or(broker_channel);
        if let Frame::Attach(attach) = &frame
            && let Some(handle) = self.links.iter().position(|link| {
                !link.is_answered && link.channel == channel && link.name == attach.name && link.role != attach.role
            })
        {
            self.links[handle].is_answered = true;
            self.broker_handles.insert((channel, attach.handle), handle as u32);
        }
        if let Some(handle) = frame.handle_mut() {
            *handle = self.broker_handles.get(&(channel, *handle)).copied().unwrap_or(*handle);
        }
        match &frame {
            Frame::Transfer { handle, more, .. } => {
                self.sessions.entry(channel).or_default().transfers_received += 1;
                if !more && let Some(link) = self.links.get_mut(*handle as usize) {
                    link.delivery_count += 1;
                }
            }
            Frame::Flow(flow) => {
                if let Some(link) = flow.handle.and_then(|handle| self.links.get_mut(handle as usize)) {
                    link.delivery_count = flow.delivery_count.unwrap_or(link.delivery_count);
                }
            }
            _ => {}
        }
        self.frames.push((channel, frame));
    }
}

fn frame(kind: u8, channel: u16, performative: impl FnOnce(&mut Writer<'_>), payload: &[u8]) -> Vec<u8> {
    let [high, low] = channel.to_be_bytes();
    let mut bytes = vec![0, 0, 0, 0, 2, kind, high, low];
    performative(&mut Writer::new(&mut bytes));
    bytes.extend(payload);
    let size = bytes.len() as u32;
    bytes[..4].copy_from_slice(&size.to_be_bytes());
    bytes
}
