//! The AMQP ports, and the connections that come in through them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use mio::net::{TcpListener, TcpStream, UnixStream};
use mio::{Interest, Registry, Token};

use super::Core;
use crate::broker::bind;
use crate::format::Door;
use crate::peer::{Peer, PeerId, Transport};
use crate::security::Principal;

pub(super) const AMQP: Token = Token(1);
pub(super) const AMQPS: Token = Token(2);
pub(super) const FIRST_PEER: usize = 16;
/// Past this many connections that have not logged in, a new one displaces the oldest.
const STRANGERS_MAX: usize = 4096;
const TURN_ACCEPTS_MAX: usize = 64;

pub(crate) struct Ports {
    amqp: Option<TcpListener>,
    amqps: Option<TcpListener>,
    amqps_address: SocketAddr,
    tls: Option<Arc<rustls::ServerConfig>>,
    connections_max: usize,
    /// Connections may be waiting to be accepted.
    pub knocking: bool,
}

impl Ports {
    pub(crate) fn new(amqp: std::net::TcpListener, amqps_address: SocketAddr, connections_max: usize) -> Self {
        Self {
            amqp: Some(TcpListener::from_std(amqp)),
            amqps: None,
            amqps_address,
            tls: None,
            connections_max,
            knocking: true,
        }
    }

    #[cfg(any(test, feature = "rig"))]
    pub(super) fn closed() -> Self {
        let amqps_address = (std::net::Ipv4Addr::LOCALHOST, 0).into();
        Self { amqp: None, amqps: None, amqps_address, tls: None, connections_max: usize::MAX, knocking: false }
    }

    pub(super) fn register(&mut self, registry: &Registry) -> io::Result<()> {
        self.amqp.iter_mut().try_for_each(|listener| registry.register(listener, AMQP, Interest::READABLE))
    }

    /// Opens the TLS port, if it is not open.
    pub(super) fn open_tls(&mut self, registry: &Registry) -> Result<(), String> {
        if self.amqps.is_none() {
            let mut listener = TcpListener::from_std(bind(self.amqps_address).map_err(|error| error.to_string())?);
            registry.register(&mut listener, AMQPS, Interest::READABLE).map_err(|error| error.to_string())?;
            tracing::info!(amqps = %listener.local_addr().unwrap_or(self.amqps_address), "the broker is serving TLS");
            self.amqps = Some(listener);
        }
        Ok(())
    }

    pub(super) fn set_tls(&mut self, tls: Option<Arc<rustls::ServerConfig>>) {
        self.amqps.take_if(|_| tls.is_none());
        self.tls = tls;
    }

    pub(super) fn close(&mut self) {
        (self.amqp, self.amqps) = (None, None);
    }

    fn accept(&self, door: Door) -> Option<io::Result<(TcpStream, SocketAddr)>> {
        let listener =
            if door == Door::Amqps { self.tls.as_ref().and(self.amqps.as_ref()) } else { self.amqp.as_ref() };
        match listener?.accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            accepted => Some(accepted),
        }
    }
}

impl Core {
    pub(super) fn accept_connections(&mut self) {
        if !std::mem::take(&mut self.ports.knocking) {
            return;
        }
        for door in [Door::Amqp, Door::Amqps] {
            for accepted in 1..=TURN_ACCEPTS_MAX {
                match self.ports.accept(door) {
                    Some(Ok((stream, address))) => match self.replicated.as_ref().filter(|_| self.reign().is_none()) {
                        Some(replicated) => {
                            let carried = replicated.carrier.send(stream.into(), door, address);
                            self.hub.counters.refused_connections += u64::from(!carried);
                        }
                        None => {
                            _ = Transport::tcp(stream).and_then(|transport| self.add_client(transport, door, address))
                        }
                    },
                    Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Some(Err(error)) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        break;
                    }
                    None => break,
                }
                self.ports.knocking |= accepted == TURN_ACCEPTS_MAX;
            }
        }
    }

    pub(crate) fn add_client(&mut self, mut transport: Transport, door: Door, address: SocketAddr) -> io::Result<()> {
        if self.peers.len() >= self.ports.connections_max || self.stopping.is_some() {
            self.hub.counters.refused_connections += 1;
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        // A port that takes both families shows an IPv4 client as an IPv6 one.
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        if door == Door::Amqps {
            transport.start_tls(self.ports.tls.clone().ok_or(io::ErrorKind::ConnectionRefused)?)?;
        }
        self.add_peer(transport, Some(address), None);
        Ok(())
    }

    pub(crate) fn add_internal(&mut self, stream: std::os::unix::net::UnixStream, principal: Principal) {
        self.add_peer(Transport::internal(UnixStream::from_std(stream)), None, Some(principal));
    }

    fn add_peer(&mut self, mut transport: Transport, address: Option<SocketAddr>, principal: Option<Principal>) {
        if let Some(&oldest) = self.hub.strangers.first().filter(|_| self.hub.strangers.len() >= STRANGERS_MAX) {
            self.hub.counters.refused_connections += 1;
            self.remove_peer(oldest);
        }
        self.last_peer += 1;
        let id = PeerId(self.last_peer);
        if transport.register(self.poll.registry(), Token(id.0)).is_ok() {
            self.hub.counters.accepted_connections += 1;
            self.peers.insert(id, Box::new(Peer::new(id, transport, address, principal, &mut self.hub)));
            self.with_peer(id, |_, _| ());
        }
    }
}
