//! Moves bytes between the sockets of AMQP connections and the frontend.
//!
//! The core does that itself for a quiet socket, which is quickest. When it is short of time it lends the busy
//! ones to the I/O threads, and works on what they have read while they read on.

use std::collections::VecDeque;
use std::net::SocketAddr;

use mio::event::Event;
use mio::{Registry, Token};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use weir_session::{ConnectionId, Frontend, Origin, ReadOutcome, WriteOutcome};

use super::io_threads::{Input, IoThreads, Loan};
use super::transport::{Diverted, Readiness, Transport};

/// A connection's id is also its token in the poll, so the ids start above the tokens of the waker and the ports.
const RESERVED_TOKENS: usize = 16;
/// Lending costs two wake-ups. That pays for a socket that has lately moved this much at once, or for this many sockets.
const BUSY_BYTES: usize = 32 << 10;
const BUSY_MS: u64 = 50;
const CROWD: usize = 32;

struct Socket {
    /// `None` while it is lent.
    transport: Option<Transport>,
    /// What the poll has said of it while it was lent.
    missed: Readiness,
    /// What the I/O threads have read, oldest first.
    inputs: VecDeque<Input>,
    busy_until_ms: u64,
    /// Keeps the socket from being listed in `readable` twice.
    is_queued: bool,
    /// Input has come, so any TLS handshake is over and the client's certificate has been reported.
    has_had_input: bool,
    /// The client's address, until its first bytes have shown that it is no standby.
    newcomer: Option<SocketAddr>,
}

impl Socket {
    fn has_input(&self) -> bool {
        !self.inputs.is_empty() || self.transport.as_ref().is_some_and(Transport::is_readable)
    }

    /// The core itself deals with the start and the end of a connection.
    fn is_worth_lending(&self, is_in_crowd: bool, now_ms: u64) -> bool {
        (is_in_crowd || now_ms < self.busy_until_ms)
            && self.has_had_input
            && self.transport.as_ref().is_some_and(|transport| !transport.is_ending())
    }

    fn note_traffic(&mut self, bytes: usize, now_ms: u64) {
        if bytes >= BUSY_BYTES {
            self.busy_until_ms = now_ms + BUSY_MS;
        }
    }

    fn read(&mut self, buffer: &mut [u8], now_ms: u64) -> ReadOutcome {
        if let Some(input) = self.inputs.front_mut() {
            let length = input.take(buffer);
            self.inputs.pop_front_if(|input| input.length() == 0);
            return ReadOutcome::Bytes(length);
        }
        let Ok(length) = self.transport.as_mut().map_or(Ok(0), |transport| transport.read(buffer)) else {
            return ReadOutcome::Ended;
        };
        self.note_traffic(length, now_ms);
        ReadOutcome::Bytes(length)
    }
}

pub(super) struct Sockets {
    sockets: FxHashMap<ConnectionId, Socket>,
    /// The sockets that may have input, in the order in which they will be read.
    readable: VecDeque<ConnectionId>,
    /// The sockets to lend after the next writes.
    to_lend: Vec<ConnectionId>,
    pub io_threads: IoThreads,
    last_id: usize,
    standbys: mpsc::Sender<Diverted>,
}

impl Sockets {
    pub(super) fn new(io_threads: IoThreads, standbys: mpsc::Sender<Diverted>) -> Self {
        let (sockets, readable) = Default::default();
        Self { sockets, readable, to_lend: Vec::new(), io_threads, last_id: RESERVED_TOKENS, standbys }
    }

    pub(super) fn add(
        &mut self,
        frontend: &mut Frontend,
        registry: &Registry,
        mut transport: Transport,
        origin: Origin,
    ) {
        self.last_id += 1;
        let id = ConnectionId(self.last_id);
        if transport.register(registry, Token(id.0)).is_err() {
            return;
        }
        let socket = Socket {
            transport: Some(transport),
            missed: Readiness::default(),
            inputs: VecDeque::new(),
            busy_until_ms: 0,
            is_queued: false,
            has_had_input: false,
            newcomer: origin.address,
        };
        self.sockets.insert(id, socket);
        if let Some(displaced) = frontend.handle_accept(id, origin) {
            self.sockets.remove(&displaced);
        }
    }

    pub(super) fn close_all(&mut self) {
        self.sockets.clear();
        self.readable.clear();
    }

    pub(super) fn handle_readiness(&mut self, frontend: &mut Frontend, event: &Event) {
        let id = ConnectionId(event.token().0);
        if let Some(socket) = self.sockets.get_mut(&id) {
            socket.missed.add(event);
            self.handle_change(frontend, id);
        }
    }

    /// A socket whose connection has ended meanwhile is closed here.
    pub(super) fn take_back(&mut self, frontend: &mut Frontend, loans: Vec<Loan>) {
        let (is_crowd, now_ms) = (loans.len() >= CROWD, frontend.now_ms());
        for Loan { id, transport, input, .. } in loans {
            let Some(socket) = self.sockets.get_mut(&id) else { continue };
            socket.transport = Some(transport);
            socket.note_traffic(input.as_ref().map_or(0, Input::length), now_ms);
            socket.inputs.extend(input);
            if !socket.inputs.is_empty() && socket.is_worth_lending(is_crowd, now_ms) && self.io_threads.can_read() {
                self.to_lend.push(id);
            }
            self.handle_change(frontend, id);
        }
    }

    fn handle_change(&mut self, frontend: &mut Frontend, id: ConnectionId) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        let Some(transport) = &mut socket.transport else { return };
        transport.handle_readiness(std::mem::take(&mut socket.missed));
        if socket.has_input() && !socket.is_queued {
            socket.is_queued = true;
            self.readable.push_back(id);
        }
        frontend.handle_ready(id);
    }

    /// Whether sockets wait to be lent. Writing before the next reads then keeps the I/O threads busy during those.
    pub(super) fn has_loans_to_make(&self) -> bool {
        !self.to_lend.is_empty()
    }

    pub(super) fn can_read(&self, frontend: &Frontend) -> bool {
        self.readable.iter().any(|id| !frontend.holds_input_back(*id))
    }

    /// Reads each socket that has input once, so that a busy client cannot starve the others.
    pub(super) fn read(&mut self, frontend: &mut Frontend, registry: &Registry) {
        // A socket whose input is held back keeps its place ahead of those that have been read.
        let (mut held_back, mut read_again) = (Vec::new(), Vec::new());
        let (is_crowd, now_ms) = (self.readable.len() >= CROWD, frontend.now_ms());
        while let Some(id) = self.readable.pop_front() {
            if !self.is_amqp(frontend, registry, id) {
                continue;
            }
            let Some(socket) = self.sockets.get_mut(&id) else { continue };
            let has_bytes_here = !socket.inputs.is_empty() || frontend.has_unread_frames(id);
            let is_to_lend = !has_bytes_here && socket.is_worth_lending(is_crowd, now_ms) && self.io_threads.can_read();
            if is_to_lend && !frontend.holds_input_back(id) {
                socket.is_queued = false;
                self.to_lend.push(id);
                continue;
            }
            let Some(buffer) = frontend.input_buffer(id) else {
                held_back.push(id);
                continue;
            };
            let outcome = socket.read(buffer, now_ms);
            if let Some(transport) = &socket.transport {
                if !socket.has_had_input && matches!(outcome, ReadOutcome::Bytes(1..)) {
                    socket.has_had_input = true;
                    if let Some(name) = transport.certified_name() {
                        frontend.handle_certificate(id, name);
                    }
                }
                if transport.has_lost_its_carrier() {
                    frontend.handle_carrier_lost(id);
                }
            }
            frontend.handle_input(id, outcome);
            socket.is_queued = socket.has_input() || frontend.has_unread_frames(id);
            if socket.is_queued {
                read_again.push(id);
            }
        }
        self.readable.extend(held_back.into_iter().chain(read_again));
    }

    /// Whether the socket is known to be an AMQP client's. A standby's is passed on, or dropped if too many wait already.
    fn is_amqp(&mut self, frontend: &mut Frontend, registry: &Registry, id: ConnectionId) -> bool {
        let Some(socket) = self.sockets.get_mut(&id) else { return false };
        let Some(client) = socket.newcomer else { return true };
        match socket.transport.as_mut().and_then(Transport::is_from_standby) {
            Some(false) => {
                socket.newcomer = None;
                return true;
            }
            Some(true) => {
                frontend.handle_input(id, ReadOutcome::Ended);
                if let Some(transport) = self.sockets.remove(&id).and_then(|socket| socket.transport) {
                    _ = self.standbys.try_send(transport.divert(registry, client));
                }
            }
            None => socket.is_queued = false,
        }
        false
    }

    /// Writes each socket that may have output once, drops those whose connections have ended, and lends the busy ones.
    pub(super) fn write(&mut self, frontend: &mut Frontend) {
        let writers = frontend.poll_writers();
        let (is_crowd, now_ms) = (writers.len() >= CROWD, frontend.now_ms());
        for id in writers {
            let Some(socket) = self.sockets.get_mut(&id) else { continue };
            let is_to_lend = self.io_threads.can_write() && socket.is_worth_lending(is_crowd, now_ms);
            if let Some(transport) = &mut socket.transport
                && let Some(output) = frontend.poll_output(id)
            {
                let length = output.len();
                let outcome = if is_to_lend && length > 0 && transport.is_writable() && transport.held_bytes() == 0 {
                    transport.stage(output);
                    self.to_lend.push(id);
                    WriteOutcome::Written { bytes: length, is_writable: true, held_bytes: length }
                } else {
                    write(transport, output)
                };
                if transport.has_lost_its_carrier() {
                    frontend.handle_carrier_lost(id);
                }
                if frontend.handle_write(id, outcome) {
                    transport.finish();
                }
                socket.note_traffic(length, now_ms);
            } else if socket.transport.is_none() {
                frontend.put_off_write(id);
            }
            if !frontend.has_connection(id) {
                self.sockets.remove(&id);
            } else if !socket.is_queued && (socket.has_input() || frontend.has_unread_frames(id)) {
                socket.is_queued = true;
                self.readable.push_back(id);
            }
        }
        self.lend(frontend);
    }

    fn lend(&mut self, frontend: &Frontend) {
        let mut loans = Vec::new();
        for id in self.to_lend.drain(..) {
            let Some(socket) = self.sockets.get_mut(&id) else { continue };
            let reads = socket.inputs.len() < 2 && !frontend.holds_input_back(id);
            let has_work =
                |it: &mut Transport| (reads && it.is_readable()) || (it.held_bytes() > 0 && it.is_writable());
            if let Some(transport) = socket.transport.take_if(has_work) {
                loans.push(Loan { id, transport, reads, input: None });
            } else if socket.has_input() && !socket.is_queued {
                socket.is_queued = true;
                self.readable.push_back(id);
            }
        }
        self.io_threads.lend(loans);
    }
}

fn write(transport: &mut Transport, output: &[u8]) -> WriteOutcome {
    match transport.write(output) {
        Ok(bytes) => {
            WriteOutcome::Written { bytes, is_writable: transport.is_writable(), held_bytes: transport.held_bytes() }
        }
        Err(_) => {
            transport.give_up_writing();
            WriteOutcome::Failed
        }
    }
}
