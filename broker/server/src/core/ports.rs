//! The AMQP ports, and the connections that come in through them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use mio::net::{TcpListener, TcpStream, UnixStream};
use mio::{Interest, Registry, Token};
use weir_session::Origin;

use super::Core;
use super::transport::Transport;
use crate::broker::bind;
use crate::format::Door;
use crate::security::Principal;

pub(super) const AMQP: Token = Token(1);
pub(super) const AMQPS: Token = Token(2);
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
                            if !carried {
                                self.frontend.count_refused_connection();
                            }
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
        if self.frontend.connection_count() >= self.ports.connections_max || self.stopping.is_some() {
            self.frontend.count_refused_connection();
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        // A port that takes both families shows an IPv4 client as an IPv6 one.
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        if door == Door::Amqps {
            transport.start_tls(self.ports.tls.clone().ok_or(io::ErrorKind::ConnectionRefused)?)?;
        }
        self.add_connection(transport, Some(address), None);
        Ok(())
    }

    pub(crate) fn add_internal(&mut self, stream: std::os::unix::net::UnixStream, principal: Principal) {
        self.add_connection(Transport::internal(UnixStream::from_std(stream)), None, Some(principal));
    }

    fn add_connection(&mut self, transport: Transport, address: Option<SocketAddr>, principal: Option<Principal>) {
        let origin = Origin { address, is_tls: transport.is_secure(), principal };
        self.sockets.add(&mut self.frontend, self.poll.registry(), transport, origin);
    }
}
