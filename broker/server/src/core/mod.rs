//! The thread that owns the engine and the AMQP connections.
//!
//! A turn reads each ready socket once, advances the engine, sends what that proposed to the disk threads, and writes
//! each socket that has output once. So the busier it is, the larger its batches get.

mod clock;
mod configuration;
mod leadership;
mod members;
mod ports;
mod sockets;
mod status;
mod stop;
mod sync_delay;
mod transport;

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
pub(crate) use clock::Clock;
pub(crate) use leadership::{Replicated, Shared};
use mio::{Events, Poll, Token, Waker};
pub(crate) use ports::Ports;
use tokio::sync::watch;
pub(crate) use transport::Transport;
use weir_config::status::Event;
use weir_engine::Engine;
use weir_session::Frontend;
use weir_store::{Checkpointed, Coverage, Room};

use self::sockets::Sockets;
use self::stop::Stopping;
use self::sync_delay::Gathering;
use crate::Handle;
use crate::disk::{Disk, Parts};
use crate::handle::{Errand, InForce, Mailbox};
use crate::security::{Keyring, random_name};

const WAKER: Token = Token(0);
const LEASE_CHECK_MS: u64 = 5;

pub(crate) struct Core {
    pub frontend: Frontend,
    sockets: Sockets,
    poll: Poll,
    readiness: Events,
    errands: mpsc::Receiver<Errand>,
    clock: Clock,
    disk: Disk,
    gathering: Gathering,
    ports: Ports,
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
            frontend: Frontend::new(engine, store.id, clock.last_ms()),
            sockets: Sockets::new(),
            poll,
            readiness: Events::with_capacity(1024),
            errands,
            clock,
            disk: Disk::start(store, &mailbox)?,
            gathering: Gathering::new(Instant::now()),
            ports,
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
        while !self.frontend.engine().is_idle() {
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
        self.frontend.engine_mut().handle_checkpoint(outcome, room);
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.frontend.engine()
    }

    pub(crate) fn engine_mut(&mut self) -> &mut Engine {
        self.frontend.engine_mut()
    }

    /// How long the next wait for the sockets may last.
    fn timeout(&self) -> Option<Duration> {
        let (frontend, now_ms) = (&self.frontend, self.frontend.now_ms());
        let waits_for_lease = frontend.has_writers() && self.must_be_silent();
        let can_write = frontend.has_writers() && !waits_for_lease;
        if self.ports.knocking || frontend.has_events() || can_write || self.sockets.can_read(frontend) {
            return Some(Duration::ZERO);
        }
        let deadlines = [
            if self.is_installing() { None } else { frontend.engine().next_deadline() },
            if waits_for_lease { Some(now_ms + LEASE_CHECK_MS) } else { None },
            frontend.deadline_ms(),
            self.disk.log.as_ref().and_then(|log| log.deadline_ms()),
            self.stop_deadline(),
        ];
        let deadline_ms = deadlines.into_iter().flatten().min()?;
        Some(Duration::from_millis(deadline_ms.saturating_sub(now_ms)))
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
        self.frontend.handle_time(now_ms);
        if jumped {
            self.frontend.handle_clock_jump();
        }
        for event in &self.readiness {
            self.ports.knocking |= [ports::AMQP, ports::AMQPS].contains(&event.token());
            self.sockets.handle_readiness(&mut self.frontend, event);
        }
        errand.into_iter().for_each(|errand| errand(self));
    }

    fn work(&mut self) {
        while let Ok(errand) = self.errands.try_recv() {
            errand(self);
        }
        self.handle_events();
        self.sockets.read(&mut self.frontend);
        self.frontend.advance();
        self.handle_events();
        // A large entry goes to the log's thread while the sockets are written. A small one may be committed right
        // here, and what that frees for delivery leaves with its outcome.
        if self.feed_disk() {
            self.handle_events();
            self.frontend.advance_engine();
            self.handle_events();
        }
        self.write_sockets();
        self.handle_events();
        self.feed_disk();
        self.handle_events();
    }

    fn handle_events(&mut self) {
        while let Some(event) = self.frontend.poll_event() {
            match event {
                weir_session::Event::Configured => self.configured(),
                weir_session::Event::Notice(notice) => self.record(*notice),
            }
        }
    }

    fn write_sockets(&mut self) {
        if !self.must_be_silent() {
            self.sockets.write(&mut self.frontend);
        }
    }

    /// Returns whether any entry was committed at once.
    fn feed_disk(&mut self) -> bool {
        let now_ms = self.frontend.now_ms();
        let (engine, mut committed) = (self.frontend.engine_mut(), false);
        std::iter::from_fn(|| engine.poll_read()).for_each(|read| self.disk.read(read));
        if let Some(log) = &mut self.disk.log {
            let waits = |answers, bytes| log.disk_is_quick() && self.gathering.waits(answers, bytes, Instant::now());
            if !engine.gather(waits) {
                self.gathering.end();
            }
            while let Some((entry, sync)) = engine.poll_entry() {
                if let Some(entry) = log.append(entry, sync, now_ms) {
                    engine.handle_written(entry.index);
                    engine.recycle(entry);
                    committed = true;
                }
            }
            log.tick(now_ms);
        } else if let Some(proposals) = self.replicated.as_ref().and_then(|replicated| replicated.proposals.as_ref()) {
            while let Some((entry, _)) = engine.poll_entry() {
                _ = proposals.send(Bytes::copy_from_slice(entry.payload()));
                engine.recycle(entry);
            }
        }
        if !self.is_installing() {
            self.frontend
                .engine_mut()
                .poll_checkpoint()
                .into_iter()
                .for_each(|snapshot| self.disk.checkpoint(snapshot));
        }
        committed
    }
}
