//! A socket in memory.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mio::event::Source;
use mio::{Interest, Registry, Token};

use crate::peer::Socket;

#[derive(Default)]
pub(super) struct Wires {
    pub to_broker: VecDeque<u8>,
    pub to_client: Vec<u8>,
    pub client_has_hung_up: bool,
    pub broker_has_hung_up: bool,
    /// The client's socket takes nothing.
    pub is_blocked: bool,
}

#[derive(Clone, Default)]
pub(super) struct Pipe(Arc<Mutex<Wires>>);

impl Pipe {
    pub(super) fn wires(&self) -> MutexGuard<'_, Wires> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct BrokerEnd(pub Pipe);

impl Read for BrokerEnd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut wires = self.0.wires();
        if wires.to_broker.is_empty() && !wires.client_has_hung_up {
            return Err(ErrorKind::WouldBlock.into());
        }
        wires.to_broker.make_contiguous();
        wires.to_broker.read(buffer)
    }
}

impl Write for BrokerEnd {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut wires = self.0.wires();
        if wires.is_blocked {
            return Err(ErrorKind::WouldBlock.into());
        }
        wires.to_client.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The rig wakes the core itself, so there is nothing to register.
impl Source for BrokerEnd {
    fn register(&mut self, _: &Registry, _: Token, _: Interest) -> io::Result<()> {
        Ok(())
    }

    fn reregister(&mut self, _: &Registry, _: Token, _: Interest) -> io::Result<()> {
        Ok(())
    }

    fn deregister(&mut self, _: &Registry) -> io::Result<()> {
        Ok(())
    }
}

impl Socket for BrokerEnd {
    fn shut_writing(&self) {
        self.0.wires().broker_has_hung_up = true;
    }
}

impl Drop for BrokerEnd {
    fn drop(&mut self) {
        self.shut_writing();
    }
}
