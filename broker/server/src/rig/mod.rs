//! The real core, connections and engine in memory, for tests and fuzzing: no socket, no clock and a simulated disk.
//!
//! Whatever a [`Client`] writes, the broker has dealt with before the call returns. So a test never waits, and what has
//! not arrived by then does not arrive until something else happens.
//!
//! ```text
//! let broker = Rig::new([queue("orders")]);
//! let mut client = broker.connect();
//! let sender = client.sender("orders");
//! assert_eq!(client.send(sender, &text("a")), Some(DeliveryState::ACCEPTED));
//! let receiver = client.receiver("orders");
//! let received = client.receive(receiver, 10);
//! client.settle(&received[0], Outcome::Accepted);
//! assert_eq!(broker.depth("orders"), 0);
//! ```

mod client;
mod frame;
mod links;
pub mod parsers;
mod pipe;
mod samples;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use client::{AMQP_HEADER, Client, SASL_HEADER};
pub use frame::Frame;
pub use links::{Handle, Received};
pub use samples::{PASSWORD, message, queue, text, topic, user};
use weir_amqp::codec::Encoded;
use weir_amqp::frame::Open;
use weir_config::status::DestinationStatus;
use weir_config::{BrokerSettings, Configuration, Destination, Update};
use weir_engine::Engine;
use weir_store::disk::SimulatedDisk;
use weir_store::{Entry, Store, Volume};

use self::pipe::{BrokerEnd, Pipe};
use crate::core::Core;
use crate::peer::{PeerId, Transport};

/// When every rig starts.
pub const START_MS: u64 = 1_800_000_000_000;
const DISK_BYTES: u64 = 32 << 20;
/// A broker that is still busy after this many turns is spinning.
const TURNS_MAX: usize = 100_000;

/// One broker. Clones share it.
#[derive(Clone)]
pub struct Rig(Rc<RefCell<Process>>);

struct Process {
    core: Core,
    disk: SimulatedDisk,
    volume: Volume,
    store: Store,
    now_ms: u64,
    unwritten: Vec<(Entry, bool)>,
    is_log_held: bool,
    /// Tells this process's connections from those of the one before a crash.
    starts: u32,
    clients: u32,
}

impl Rig {
    /// A broker with these destinations that lets anyone in.
    pub fn new(destinations: impl IntoIterator<Item = Destination>) -> Self {
        let broker = BrokerSettings { name: "rig".into(), allow_anonymous: true, ..BrokerSettings::default() };
        let destinations = destinations.into_iter().collect();
        Self::with(Configuration { broker, destinations, ..Configuration::default() })
    }

    pub fn with(configuration: Configuration) -> Self {
        let rig = Self(Rc::new(RefCell::new(Process::start(SimulatedDisk::new(1, DISK_BYTES), START_MS, 0))));
        let volume = rig.0.borrow().volume.clone();
        rig.with_engine(|engine| engine.upgrade(&volume, weir_format::FORMAT_VERSION));
        rig.configure(|current| *current = configuration);
        rig
    }

    pub fn configure(&self, edit: impl FnOnce(&mut Configuration)) {
        let mut configuration = self.with_engine(|engine| Configuration::clone(engine.configuration()));
        edit(&mut configuration);
        let update = Update { configuration, ..Update::default() };
        self.with_core(|core| core.configure(&update)).expect("the configuration is valid");
    }

    /// A client that has sent nothing yet.
    pub fn dial(&self) -> Client {
        let (pipe, process) = (Pipe::default(), &mut *self.0.borrow_mut());
        let peer = process.core.connect_in_memory(Transport::over(Box::new(BrokerEnd(pipe.clone()))));
        process.clients += 1;
        Client::new(self.clone(), pipe, (process.starts, peer), format!("client-{}", process.clients))
    }

    /// An anonymous client with a container id of its own, and a session on channel 0.
    pub fn connect(&self) -> Client {
        self.connect_with(|_| ())
    }

    /// The same, for a client that names itself as Qpid JMS does.
    pub fn connect_jms(&self) -> Client {
        self.connect_with(|open| open.properties.set("product", Encoded::string("QpidJMS")))
    }

    pub fn connect_with(&self, edit: impl FnOnce(&mut Open)) -> Client {
        let mut client = self.dial();
        client.write(&AMQP_HEADER);
        client.open(edit);
        client.begin(0);
        client
    }

    pub fn now_ms(&self) -> u64 {
        self.0.borrow().now_ms
    }

    /// Moves the clock on in one step. A client that is silent for over a minute is dropped.
    pub fn pass(&self, duration_ms: u64) {
        self.0.borrow_mut().now_ms += duration_ms;
        self.run();
    }

    /// While the log is held, nothing that the engine proposes is written or applied.
    pub fn hold_log(&self, is_held: bool) {
        self.0.borrow_mut().is_log_held = is_held;
        self.run();
    }

    /// Whether what the held log has yet to write asks for a sync.
    pub fn awaits_sync(&self) -> bool {
        self.0.borrow().unwritten.iter().any(|(_, sync)| *sync)
    }

    /// Cuts the power, and starts the broker on what is left of its disk.
    pub fn crash(&self) {
        let (disk, now_ms, starts, clients) = {
            let process = self.0.borrow();
            (process.disk.clone(), process.now_ms, process.starts, process.clients)
        };
        disk.cut_power();
        *self.0.borrow_mut() = Process { clients, ..Process::start(disk, now_ms, starts + 1) };
        self.run();
    }

    pub fn status(&self, address: &str) -> DestinationStatus {
        let status = self.with_engine(|engine| engine.destination_status(engine.find(address)?.id));
        status.unwrap_or_else(|| panic!("no destination has the address {address:?}"))
    }

    /// How many messages a destination stores.
    pub fn depth(&self, address: &str) -> u64 {
        self.status(address).stored.messages
    }

    pub fn with_engine<T>(&self, act: impl FnOnce(&mut Engine) -> T) -> T {
        self.with_core(|core| act(&mut core.hub.engine))
    }

    pub(crate) fn with_core<T>(&self, act: impl FnOnce(&mut Core) -> T) -> T {
        let result = act(&mut self.0.borrow_mut().core);
        self.run();
        result
    }

    fn wake(&self, (starts, peer): (u32, PeerId)) {
        if self.0.borrow().starts == starts {
            self.with_core(|core| core.wake(peer));
        }
    }

    /// Turns until there is nothing more to do at this time.
    fn run(&self) {
        let process = &mut *self.0.borrow_mut();
        for _ in 0..TURNS_MAX {
            process.core.turn_in_memory(process.now_ms);
            if !process.work_disk() && !process.core.has_work_now() {
                return;
            }
        }
        panic!("the broker is still busy after {TURNS_MAX} turns");
    }
}

impl Process {
    fn start(disk: SimulatedDisk, now_ms: u64, starts: u32) -> Self {
        let volume = Volume::new(Arc::new(disk.clone())).expect("a simulated disk opens");
        let (engine, store) = Engine::recover(&volume, starts.into(), now_ms).expect("the store opens");
        let core = Core::in_memory(engine, store.id);
        Self { core, disk, volume, store, now_ms, unwritten: Vec::new(), is_log_held: false, starts, clients: 0 }
    }

    /// Does what the disk's threads would. Returns whether there was anything to do.
    fn work_disk(&mut self) -> bool {
        let (engine, store) = (&mut self.core.hub.engine, &mut self.store);
        let mut has_worked = false;
        self.unwritten.extend(std::iter::from_fn(|| engine.poll_entry()));
        if let Some(index) = self.unwritten.last().map(|(entry, _)| entry.index).filter(|_| !self.is_log_held) {
            store.log.commit(&mut self.unwritten).expect("the log has room");
            self.unwritten.clear();
            engine.handle_written(index);
            has_worked = true;
        }
        while let Some(read) = engine.poll_read() {
            engine.handle_read(read.run(&store.segments));
            has_worked = true;
        }
        if let Some(snapshot) = engine.poll_checkpoint() {
            let outcome = store.checkpointer.run(&snapshot).expect("the checkpoint has room");
            engine.handle_checkpoint(Some(outcome), self.volume.room().expect("the disk has no fault"));
            store.checkpointer.collect().expect("the disk has no fault");
            store.log.retire(snapshot.covers.index).expect("the disk has no fault");
            has_worked = true;
        }
        has_worked
    }
}
