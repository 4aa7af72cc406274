//! The core as the rig drives it: with no ports, and with the clock and the disk in the caller's hands.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use weir_engine::Engine;
use weir_store::disk::SimulatedDisk;
use weir_store::{Store, Volume};

use super::{Clock, Core, Ports};
use crate::disk::Parts;
use crate::format::Door;
use crate::peer::{PeerId, Transport};
use crate::security::Keyring;

impl Core {
    pub(crate) fn in_memory(engine: Engine, store_id: u128) -> Self {
        // The core's own disk threads get an empty store and no work. The caller takes the engine's work itself.
        let volume = Volume::new(Arc::new(SimulatedDisk::new(0, 1 << 20))).expect("a simulated disk opens");
        let (_, Store { checkpointer, segments, .. }) = Engine::recover(&volume, 0, 0).expect("an empty store opens");
        let parts = Parts { id: store_id, volume, checkpointer, segments, log: None };
        Self::new(engine, parts, None, Ports::closed(), Clock::new(), Keyring::with_key([0; 32]))
            .expect("the core starts")
            .0
    }

    pub(crate) fn connect_in_memory(&mut self, transport: Transport) -> PeerId {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 1));
        self.add_client(transport, Door::Amqp, address).expect("the broker has room for a client");
        PeerId(self.last_peer)
    }

    /// Does what the readiness of a connection's socket would.
    pub(crate) fn wake(&mut self, id: PeerId) {
        self.with_peer(id, |peer, _| peer.transport.set_ready());
    }

    /// A turn without its disk work.
    pub(crate) fn turn_in_memory(&mut self, now_ms: u64) {
        self.hub.now_ms = now_ms;
        self.hub.engine.set_time(now_ms);
        self.handle_events();
        self.read_sockets();
        self.run_timers();
        self.hub.advance();
        self.handle_events();
        self.write_sockets();
        self.handle_events();
    }

    pub(crate) fn has_work_now(&self) -> bool {
        self.timeout() == Some(Duration::ZERO)
    }
}
