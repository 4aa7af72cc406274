//! The thread that owns the engine and the AMQP connections.
//!
//! A turn reads each ready socket once, advances the engine, sends what that proposed to the disk threads, and writes
//! each socket that has output once. So the busier it is, the larger its batches get.

mod clock;
mod configuration;
mod containers;
mod events;
mod gathering;
mod hub;
#[cfg(any(test, feature = "rig"))]
mod in_memory;
mod inspect;
mod members;
mod pools;
mod ports;
mod role;
mod sightings;
mod status;
mod stop;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
pub(crate) use clock::Clock;
pub(crate) use containers::{Holding, Pulse, SOLE_IDLE_TIMEOUT_MS};
pub(crate) use hub::{Hub, Pending, Seat};
pub(crate) use inspect::Denied;
use mio::{Events, Poll, Token, Waker};
pub(crate) use ports::Ports;
pub(crate) use role::{Replicated, Shared};
use rustc_hash::FxHashMap;
pub(crate) use sightings::Sighting;
use tokio::sync::watch;
use weir_config::status::Event;
use weir_engine::Engine;
use weir_store::{Checkpointed, Coverage, Room};

use self::gathering::Gathering;
use self::stop::Stopping;
use crate::Handle;
use crate::disk::{Disk, Parts};
use crate::handle::{Errand, InForce, Mailbox};
use crate::peer::{INPUT_BUFFER_BYTES, Peer, PeerId};
use crate::security::{Keyring, random_name};

const WAKER: Token = Token(0);
const LEASE_CHECK_MS: u64 = 5;

pub(crate) struct Core {
    pub hub: Hub,
    pub peers: FxHashMap<PeerId, Box<Peer>>,
    poll: Poll,
    readiness: Events,
    errands: mpsc::Receiver<Errand>,
    clock: Clock,
    disk: Disk,
    gathering: Gathering,
    ports: Ports,
    last_peer: usize,
    /// Connections that may have input, in turn.
    readable: VecDeque<PeerId>,
    /// Connections that may have output or a new deadline.
    touched: Vec<PeerId>,
    timers: BTreeSet<(u64, PeerId)>,
    input: Vec<u8>,
    in_force: watch::Sender<InForce>,
    destroyed: Vec<String>,
    pub keyring: Keyring,
    boot_id: String,
    history: VecDeque<Event>,
    stopping: Option<Stopping>,
    replicated: Option<Replicated>,
    reigns: u64,
}

impl Core {
    pub(crate) fn new(
        engine: Engine,
        store: Parts,
        replicated: Option<Replicated>,
        mut ports: Ports,
        clock: Clock,
        keyring: Keyring,
    ) -> io::Result<(Self, Handle)> {
        let poll = Poll::new()?;
        let (sender, errands) = mpsc::channel();
        let mailbox = Mailbox::new(sender, Waker::new(poll.registry(), WAKER)?);
        let (in_force, watching) = watch::channel(InForce::default());
        ports.register(poll.registry())?;
        let core = Self {
            hub: Hub::new(engine, store.id, clock.last_ms()),
            peers: FxHashMap::default(),
            poll,
            readiness: Events::with_capacity(1024),
            errands,
            clock,
            disk: Disk::start(store, &mailbox)?,
            gathering: Gathering::new(Instant::now()),
            ports,
            last_peer: ports::FIRST_PEER,
            readable: VecDeque::new(),
            touched: Vec::new(),
            timers: BTreeSet::new(),
            input: vec![0; INPUT_BUFFER_BYTES],
            in_force,
            destroyed: Vec::new(),
            keyring,
            boot_id: random_name(),
            history: VecDeque::new(),
            stopping: None,
            replicated,
            reigns: 0,
        };
        Ok((
            core,
            Handle {
                mailbox,
                in_force: watching,
                services: Default::default(),
                replica: None,
                started: Instant::now(),
            },
        ))
    }

    /// Finishes recovery. No client is accepted yet.
    pub(crate) fn run_until_idle(&mut self) {
        self.work();
        while !self.hub.engine.is_idle() {
            self.wait(Some(Duration::from_millis(10)));
            self.work();
        }
        if self.replicated.is_none() {
            self.begin_reign();
        }
    }

    pub(crate) fn run(mut self) {
        loop {
            self.wait(self.timeout());
            self.accept_connections();
            self.work();
            self.answer_replica();
            if let Some(sealed) = self.continue_stop() {
                return self.disk.stop(sealed);
            }
        }
    }

    pub(crate) fn checkpointed(&mut self, covers: Coverage, outcome: Option<Checkpointed>, room: Room) {
        if outcome.is_some() {
            self.disk.collect(covers.index);
            self.replicated.as_ref().inspect(|replicated| replicated.update_store(|store| store.checkpoint = covers));
        }
        self.stopping.iter_mut().for_each(|stopping| stopping.checkpointed(outcome.is_some()));
        self.hub.engine.handle_checkpoint(outcome, room);
    }

    /// Lets `act` change a connection, which is then looked at before the turn ends.
    pub(crate) fn with_peer(&mut self, id: PeerId, act: impl FnOnce(&mut Peer, &mut Hub)) {
        if let Some(peer) = self.peers.get_mut(&id) {
            act(peer, &mut self.hub);
            self.touched.extend((!std::mem::replace(&mut peer.touched, true)).then_some(id));
        }
    }

    fn with_every_peer(&mut self, act: impl Fn(&mut Peer, &mut Hub)) {
        self.peers.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.with_peer(id, &act));
    }

    fn remove_peer(&mut self, id: PeerId) {
        if let Some(mut peer) = self.peers.remove(&id) {
            self.timers.remove(&(peer.scheduled_ms, id));
            peer.lose(&mut self.hub);
        }
    }

    fn timeout(&self) -> Option<Duration> {
        let congested = self.hub.engine.is_congested();
        let can_read = |id| self.peers.get(id).is_none_or(|peer| !peer.must_wait(congested));
        let has_output = !self.touched.is_empty();
        let is_held = has_output && self.must_be_silent();
        let has_lost = !self.hub.unseated.is_empty() || !self.hub.silent_holders.is_empty();
        let told = !self.hub.pools.admitted.is_empty() || has_lost || (has_output && !is_held);
        if self.ports.knocking || told || self.readable.iter().any(can_read) {
            return Some(Duration::ZERO);
        }
        let deadlines = [
            self.hub.engine.next_deadline().filter(|_| !self.is_installing()),
            self.timers.first().map(|(time, _)| *time),
            self.disk.log.as_ref().and_then(|log| log.deadline_ms()),
            self.stop_deadline(),
            is_held.then_some(self.hub.now_ms + LEASE_CHECK_MS),
            self.hub.members.deadline_ms(),
        ];
        deadlines
            .into_iter()
            .flatten()
            .min()
            .map(|deadline| Duration::from_millis(deadline.saturating_sub(self.hub.now_ms)))
    }

    fn wait(&mut self, mut timeout: Option<Duration>) {
        // Only an errand ends a nap early, so that the sends of a stream are read together.
        let mut errand = None;
        if let Some(nap) = self.gathering.nap().filter(|_| timeout != Some(Duration::ZERO)) {
            (errand, timeout) = (self.errands.recv_timeout(nap).ok(), Some(Duration::ZERO));
        }
        match self.poll.poll(&mut self.readiness, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => panic!("cannot wait for sockets: {error}"),
            _ => {}
        }
        let (now_ms, jumped) = self.clock.read();
        self.hub.now_ms = now_ms;
        self.hub.engine.set_time(now_ms);
        if jumped {
            self.with_every_peer(Peer::clock_jumped);
        }
        for event in &self.readiness {
            let id = PeerId(event.token().0);
            self.ports.knocking |= [ports::AMQP, ports::AMQPS].contains(&event.token());
            let Some(peer) = self.peers.get_mut(&id) else { continue };
            if peer.transport.note(event) && !std::mem::replace(&mut peer.queued_to_read, true) {
                self.readable.push_back(id);
            }
            self.touched.extend((!std::mem::replace(&mut peer.touched, true)).then_some(id));
        }
        errand.into_iter().for_each(|errand| errand(self));
    }

    fn work(&mut self) {
        while let Ok(errand) = self.errands.try_recv() {
            errand(self);
        }
        self.handle_events();
        self.read_sockets();
        self.run_timers();
        self.hub.advance();
        self.handle_events();
        // A large entry goes to the log's thread while the sockets are written. A small one may be committed right
        // here, and what that frees for delivery leaves with its outcome.
        if self.feed_disk() {
            self.handle_events();
            self.hub.advance();
            self.handle_events();
        }
        self.write_sockets();
        self.handle_events();
        self.feed_disk();
        self.handle_events();
    }

    fn run_timers(&mut self) {
        while let Some(&(time, id)) = self.timers.first().filter(|(time, _)| *time <= self.hub.now_ms) {
            self.timers.remove(&(time, id));
            self.with_peer(id, Peer::tick);
        }
    }

    fn read_sockets(&mut self) {
        let mut input = std::mem::take(&mut self.input);
        // Those that have to wait keep their places at the front.
        let (mut waiting, mut again) = (VecDeque::new(), Vec::new());
        while let Some(id) = self.readable.pop_front() {
            let congested = self.hub.engine.is_congested();
            self.with_peer(id, |peer, hub| {
                if peer.must_wait(congested) {
                    peer.excuse_silence(hub.now_ms);
                    return waiting.push_back(id);
                }
                peer.read(hub, &mut input);
                peer.queued_to_read = peer.has_input();
                again.extend(peer.queued_to_read.then_some(id));
            });
        }
        self.readable.extend(waiting.into_iter().chain(again));
        self.input = input;
    }

    fn write_sockets(&mut self) {
        if self.must_be_silent() {
            return;
        }
        for id in std::mem::take(&mut self.touched) {
            let Some(peer) = self.peers.get_mut(&id) else { continue };
            peer.touched = peer.write(&mut self.hub);
            self.touched.extend(peer.touched.then_some(id));
            if peer.is_finished() {
                self.remove_peer(id);
                continue;
            }
            if peer.has_input() && !std::mem::replace(&mut peer.queued_to_read, true) {
                self.readable.push_back(id);
            }
            let deadline = peer.deadline_ms();
            if deadline != peer.scheduled_ms || deadline <= self.hub.now_ms {
                self.timers.remove(&(std::mem::replace(&mut peer.scheduled_ms, deadline), id));
                self.timers.insert((deadline, id));
            }
        }
    }

    /// Returns whether any entry was committed at once.
    fn feed_disk(&mut self) -> bool {
        let (engine, mut committed) = (&mut self.hub.engine, false);
        std::iter::from_fn(|| engine.poll_read()).for_each(|read| self.disk.read(read));
        if let Some(log) = &mut self.disk.log {
            let waits = |answers, bytes| log.disk_is_quick() && self.gathering.waits(answers, bytes, Instant::now());
            if !engine.gather(waits) {
                self.gathering.end();
            }
            while let Some((entry, sync)) = engine.poll_entry() {
                if let Some(entry) = log.append(entry, sync, self.hub.now_ms) {
                    engine.handle_written(entry.index);
                    engine.recycle(entry);
                    committed = true;
                }
            }
            log.tick(self.hub.now_ms);
        } else if let Some(proposals) = self.replicated.as_ref().and_then(|replicated| replicated.proposals.as_ref()) {
            while let Some((entry, _)) = engine.poll_entry() {
                _ = proposals.send(Bytes::copy_from_slice(entry.payload()));
                engine.recycle(entry);
            }
        }
        if !self.is_installing() {
            self.hub.engine.poll_checkpoint().into_iter().for_each(|snapshot| self.disk.checkpoint(snapshot));
        }
        committed
    }
}
