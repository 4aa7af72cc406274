//! One run of the broker, from its start to its crash. It does in one thread what the server's threads do.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use weir_engine::Engine;
use weir_store::disk::SimulatedDisk;
use weir_store::{Entry, Store, StoreError, Volume};

use super::socket::SharedSocket;
use crate::{ConnectionId, Event, Frontend, Origin};

/// A broker that is still busy after this many turns is spinning.
const TURNS_MAX: usize = 100_000;

pub(super) struct Process {
    pub frontend: Frontend,
    pub volume: Volume,
    pub is_log_held: bool,
    pub is_checkpoint_awaited: bool,
    store: Store,
    /// Entries that the engine has proposed, each with whether it asks for a sync.
    unwritten: Vec<(Entry, bool)>,
    sockets: BTreeMap<ConnectionId, SharedSocket>,
}

impl Process {
    pub(super) fn start(disk: &SimulatedDisk, seed: u64, now_ms: u64) -> Result<Self, StoreError> {
        let volume = Volume::new(Arc::new(disk.clone()))?;
        let (engine, store) = Engine::recover(&volume, seed, now_ms)?;
        let frontend = Frontend::new(engine, store.id, now_ms);
        Ok(Self {
            frontend,
            volume,
            is_log_held: false,
            is_checkpoint_awaited: false,
            store,
            unwritten: Vec::new(),
            sockets: BTreeMap::new(),
        })
    }

    pub(super) fn accept(&mut self, id: ConnectionId, socket: SharedSocket) {
        self.sockets.insert(id, socket);
        let origin = Origin { address: Some((Ipv4Addr::LOCALHOST, 1).into()), ..Origin::default() };
        if let Some(displaced) = self.frontend.handle_accept(id, origin) {
            self.hang_up(displaced);
        }
    }

    pub(super) fn awaits_sync(&self) -> bool {
        self.unwritten.iter().any(|(_, sync)| *sync)
    }

    /// Takes turns until there is nothing more to do at this time. An error ends the process, as it would a real one.
    pub(super) fn run(&mut self, now_ms: u64) -> Result<(), StoreError> {
        for _ in 0..TURNS_MAX {
            self.turn(now_ms);
            if !self.work_disk()? && !self.has_work_now() {
                return Ok(());
            }
        }
        panic!("the broker is still busy after {TURNS_MAX} turns");
    }

    fn turn(&mut self, now_ms: u64) {
        self.frontend.handle_time(now_ms);
        self.handle_events();
        for (&id, socket) in &self.sockets {
            let mut socket = socket.borrow_mut();
            if socket.has_input(&self.frontend, id) {
                socket.read(&mut self.frontend, id);
            }
        }
        self.frontend.advance();
        self.handle_events();
        for id in self.frontend.poll_writers() {
            if let Some(socket) = self.sockets.get(&id) {
                socket.borrow_mut().write(&mut self.frontend, id);
            }
            if !self.frontend.has_connection(id) {
                self.hang_up(id);
            }
        }
        self.handle_events();
    }

    fn handle_events(&mut self) {
        while let Some(event) = self.frontend.poll_event() {
            match event {
                Event::KeysWanted => self.frontend.handle_provider_keys(),
                Event::Configured => {
                    let configuration = self.frontend.engine().configuration().clone();
                    self.frontend.handle_configured(&configuration, false);
                }
                Event::Notice(_) => {}
            }
        }
    }

    fn has_work_now(&self) -> bool {
        let frontend = &self.frontend;
        let can_read = |(&id, socket): (&ConnectionId, &SharedSocket)| {
            socket.borrow().has_input(frontend, id) && !frontend.holds_input_back(id)
        };
        let mut deadlines = [frontend.deadline_ms(), frontend.engine().next_deadline()].into_iter().flatten();
        frontend.has_events()
            || frontend.has_writers()
            || self.sockets.iter().any(can_read)
            || deadlines.any(|deadline_ms| deadline_ms <= frontend.now_ms())
    }

    /// Does what the server's disk threads would. Returns whether there was anything to do.
    fn work_disk(&mut self) -> Result<bool, StoreError> {
        let (engine, store) = (self.frontend.engine_mut(), &mut self.store);
        let mut has_worked = false;
        self.unwritten.extend(std::iter::from_fn(|| engine.poll_entry()));
        if !self.is_log_held
            && let Some(index) = self.unwritten.last().map(|(entry, _)| entry.index)
        {
            store.log.commit(&mut self.unwritten)?;
            self.unwritten.clear();
            engine.handle_written(index);
            has_worked = true;
        }
        while let Some(read) = engine.poll_read() {
            engine.handle_read(read.run(&store.segments));
            has_worked = true;
        }
        let is_awaited = std::mem::take(&mut self.is_checkpoint_awaited);
        if let Some(snapshot) = if is_awaited { engine.force_checkpoint() } else { engine.poll_checkpoint() } {
            let outcome = store.checkpointer.run(&snapshot)?;
            engine.handle_checkpoint(Some(outcome), self.volume.room()?);
            store.checkpointer.collect()?;
            store.log.retire(snapshot.covers.index)?;
            has_worked = true;
        }
        Ok(has_worked)
    }

    fn hang_up(&mut self, id: ConnectionId) {
        if let Some(socket) = self.sockets.remove(&id) {
            socket.borrow_mut().broker_has_hung_up = true;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for socket in self.sockets.values() {
            socket.borrow_mut().broker_has_hung_up = true;
        }
    }
}
