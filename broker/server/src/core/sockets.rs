//! Moves bytes between the sockets of AMQP connections and the frontend.

use std::collections::VecDeque;
use std::net::SocketAddr;

use mio::event::Event;
use mio::{Registry, Token};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use weir_session::{ConnectionId, Frontend, Origin, ReadOutcome, WriteOutcome};

use super::transport::{Diverted, Transport};

/// A connection's id is also its token in the poll, so the ids start above the tokens of the waker and the ports.
const RESERVED_TOKENS: usize = 16;

struct Socket {
    transport: Transport,
    /// Keeps the socket from being listed in `readable` twice.
    is_queued: bool,
    /// Input has come, so any TLS handshake is over and the client's certificate has been reported.
    has_had_input: bool,
    /// The client's address, until its first bytes have shown that it is no standby.
    newcomer: Option<SocketAddr>,
}

pub(super) struct Sockets {
    sockets: FxHashMap<ConnectionId, Socket>,
    /// The sockets that may have input, in the order in which they will be read.
    readable: VecDeque<ConnectionId>,
    last_id: usize,
    standbys: mpsc::Sender<Diverted>,
}

impl Sockets {
    pub(super) fn new(standbys: mpsc::Sender<Diverted>) -> Self {
        Self { sockets: FxHashMap::default(), readable: VecDeque::new(), last_id: RESERVED_TOKENS, standbys }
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
        self.sockets.insert(id, Socket { transport, is_queued: false, has_had_input: false, newcomer: origin.address });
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
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        socket.transport.handle_readiness(event);
        if socket.transport.is_readable() && !socket.is_queued {
            socket.is_queued = true;
            self.readable.push_back(id);
        }
        frontend.handle_ready(id);
    }

    pub(super) fn can_read(&self, frontend: &Frontend) -> bool {
        self.readable.iter().any(|id| !frontend.holds_input_back(*id))
    }

    /// Reads each socket that has input once, so that a busy client cannot starve the others.
    pub(super) fn read(&mut self, frontend: &mut Frontend, registry: &Registry) {
        // A socket whose input is held back keeps its place ahead of those that have been read.
        let (mut held_back, mut read_again) = (Vec::new(), Vec::new());
        while let Some(id) = self.readable.pop_front() {
            let Some(socket) = self.sockets.get_mut(&id) else { continue };
            if let Some(client) = socket.newcomer {
                match socket.transport.is_from_standby() {
                    Some(false) => socket.newcomer = None,
                    Some(true) => {
                        self.divert(frontend, registry, id, client);
                        continue;
                    }
                    None => {
                        socket.is_queued = false;
                        continue;
                    }
                }
            }
            let Some(buffer) = frontend.input_buffer(id) else {
                held_back.push(id);
                continue;
            };
            let outcome = socket.transport.read(buffer).map_or(ReadOutcome::Ended, ReadOutcome::Bytes);
            if !socket.has_had_input && matches!(outcome, ReadOutcome::Bytes(1..)) {
                socket.has_had_input = true;
                if let Some(name) = socket.transport.certified_name() {
                    frontend.handle_certificate(id, name);
                }
            }
            if socket.transport.has_lost_its_carrier() {
                frontend.handle_carrier_lost(id);
            }
            frontend.handle_input(id, outcome);
            socket.is_queued = socket.transport.is_readable() || frontend.has_unread_frames(id);
            if socket.is_queued {
                read_again.push(id);
            }
        }
        self.readable.extend(held_back.into_iter().chain(read_again));
    }

    /// If too many standbys wait already, the socket is dropped.
    fn divert(&mut self, frontend: &mut Frontend, registry: &Registry, id: ConnectionId, client: SocketAddr) {
        frontend.handle_input(id, ReadOutcome::Ended);
        if let Some(socket) = self.sockets.remove(&id) {
            _ = self.standbys.try_send(socket.transport.divert(registry, client));
        }
    }

    /// Writes each socket that may have output once, and drops those whose connections have ended.
    pub(super) fn write(&mut self, frontend: &mut Frontend) {
        for id in frontend.poll_writers() {
            let Some(socket) = self.sockets.get_mut(&id) else { continue };
            let transport = &mut socket.transport;
            if let Some(output) = frontend.poll_output(id) {
                let outcome = write(transport, output);
                if transport.has_lost_its_carrier() {
                    frontend.handle_carrier_lost(id);
                }
                if frontend.handle_write(id, outcome) {
                    transport.finish();
                }
            }
            if !frontend.has_connection(id) {
                self.sockets.remove(&id);
            } else if !socket.is_queued && (transport.is_readable() || frontend.has_unread_frames(id)) {
                socket.is_queued = true;
                self.readable.push_back(id);
            }
        }
    }
}

fn write(transport: &mut Transport, output: &[u8]) -> WriteOutcome {
    match transport.write(output) {
        Ok(bytes) => {
            WriteOutcome::Written { bytes, is_writable: transport.is_writable(), is_flushed: transport.is_flushed() }
        }
        Err(_) => {
            transport.give_up_writing();
            WriteOutcome::Failed
        }
    }
}
