//! The crate's interface: all connections, and the engine that they share.

mod containers;
mod events;
mod hub;
mod inspect;
mod io;
mod members;
mod pools;
mod sightings;
mod status;
mod table;

use std::sync::Arc;

pub(crate) use containers::{Holding, Pulse, SOLE_IDLE_TIMEOUT_MS};
pub use events::Event;
pub(crate) use hub::{Hub, Pending, Seat};
pub use inspect::Denied;
pub use pools::PoolWaiter;
pub(crate) use sightings::Sighting;
use weir_amqp::Error;
use weir_config::{Configuration, User};
use weir_engine::{Engine, Job, JobReport};

use self::table::ConnectionTable;
use crate::ids::ConnectionId;
use crate::peer::{INPUT_BUFFER_BYTES, Peer as Connection};
use crate::security::LoginError;

/// The engine, with every AMQP connection to it.
///
/// The caller runs it in turns. Each turn has these steps, and drains [`poll_event`](Self::poll_event) between them:
///
/// 1. [`handle_time`](Self::handle_time).
/// 2. For each socket with input, [`input_buffer`](Self::input_buffer) and [`handle_input`](Self::handle_input).
/// 3. [`advance`](Self::advance).
/// 4. Take the engine's entries, reads and checkpoints to the disk, and report those that are done, through
///    [`engine_mut`](Self::engine_mut). The engine's events are not for the caller to take.
/// 5. For each of [`poll_writers`](Self::poll_writers), [`poll_output`](Self::poll_output) and
///    [`handle_write`](Self::handle_write).
pub struct Frontend {
    connections: ConnectionTable,
    hub: Hub,
    /// One buffer serves all connections, so that an idle one holds no more than the start of a frame.
    input: Vec<u8>,
    /// A threshold has been armed or disarmed. Producers are paced anew once, after the engine's other events.
    must_pace_producers: bool,
}

impl Frontend {
    pub fn new(engine: Engine, store_id: u128, now_ms: u64) -> Self {
        Self {
            connections: ConnectionTable::default(),
            hub: Hub::new(engine, store_id, now_ms),
            input: vec![0; INPUT_BUFFER_BYTES],
            must_pace_producers: false,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.hub.engine
    }

    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.hub.engine
    }

    pub fn now_ms(&self) -> u64 {
        self.hub.now_ms
    }

    /// The store's id, as clients and administrators are shown it.
    pub fn store_id(&self) -> &str {
        &self.hub.store_id
    }

    /// A replica has replaced its store with a copy of the leader's.
    pub fn handle_store_replaced(&mut self, store_id: u128) {
        self.hub.set_store_id(store_id);
    }

    pub fn handle_time(&mut self, now_ms: u64) {
        self.hub.now_ms = now_ms;
        self.hub.engine.set_time(now_ms);
    }

    /// The system's clock has been set, so every connection has to work its deadlines out again.
    pub fn handle_clock_jump(&mut self) {
        self.with_every_connection(Connection::handle_clock_jump);
    }

    /// When a connection or a link to another member next needs a turn. The engine has a deadline of its own.
    pub fn deadline_ms(&self) -> Option<u64> {
        [self.connections.deadline_ms(), self.hub.members.deadline_ms()].into_iter().flatten().min()
    }

    /// Runs the timers of the connections that are due, and then [`Self::advance_engine`].
    pub fn advance(&mut self) {
        while let Some(id) = self.connections.pop_due(self.now_ms()) {
            self.with_connection(id, Connection::handle_timeout);
        }
        self.advance_engine();
    }

    /// Lets the engine dispatch messages and run its timers, and then does what is due toward other members.
    pub fn advance_engine(&mut self) {
        self.hub.advance();
    }

    /// The answer to [`Event::Configured`]. `configuration` is the engine's, with its secrets decrypted. With
    /// `lacks_secrets`, some of them could not be, and no client is served until a whole configuration has come.
    pub fn handle_configured(&mut self, configuration: &Configuration, lacks_secrets: bool) {
        self.hub.lacks_secrets = lacks_secrets;
        self.hub.members.configure(&mut self.hub.engine, self.hub.now_ms);
        self.hub.directory.configure(configuration);
        self.hub.pools.configure(configuration);
        self.with_every_connection(Connection::reconfigure);
    }

    /// Calls `done` once all that has been proposed so far is applied and on the disk.
    pub fn after_sync(&mut self, done: impl FnOnce() + Send + 'static) {
        self.hub.barrier(Pending::Callback(Box::new(done)), true);
    }

    pub fn start_job(&mut self, job: Job, done: impl FnOnce(JobReport) + Send + 'static) {
        let ticket = self.hub.ticket(Pending::Job(Box::new(done)));
        self.hub.engine.start_job(ticket, job);
    }

    pub fn user(&self, login: &str) -> Option<Arc<User>> {
        self.hub.directory.user(login)
    }

    /// For logins that do not come over AMQP. They share the limit on password checks, and the count of failures.
    pub fn check_password(&mut self, login: &str, password: &[u8]) -> Result<Arc<User>, LoginError> {
        let checked = self.hub.directory.check_password(login, password, self.hub.now_ms);
        if checked.is_err() {
            self.hub.counters.failed_logins += 1;
        }
        checked
    }

    /// Counts a client that the caller has turned away before it became a connection.
    pub fn count_refused_connection(&mut self) {
        self.hub.counters.refused_connections += 1;
    }

    /// Puts something that is not an AMQP client in line for a connection of the factory with this uid.
    pub fn wait_for_pool(&mut self, factory: &str, waiter: Box<dyn PoolWaiter>) {
        self.hub.pools.wait(factory, waiter);
    }

    /// Gives back what a [`PoolWaiter`] was granted.
    pub fn give_back_to_pool(&mut self, factory: &str) {
        self.hub.pools.give_back(factory);
    }

    /// The first step of a clean stop: open connections get their outcomes, but send nothing more.
    pub fn stop_reading(&mut self) {
        self.with_every_connection(|connection, _| connection.stop_reading());
    }

    /// Closes every connection with this error. Their messages go back without counting as failed deliveries.
    pub fn close_all(&mut self, error: &Error) {
        self.with_every_connection(|connection, hub| connection.expel(hub, error));
    }

    pub fn has_written_all(&self) -> bool {
        self.connections.iter().all(Connection::has_written_all)
    }

    /// This replica no longer leads. Removes every connection, and drops the callbacks that have not been called.
    pub fn step_down(&mut self) {
        for id in self.connections.ids() {
            self.remove_connection(id);
        }
        self.hub.forget_clients();
        self.hub.engine.step_down();
    }

    fn with_connection(&mut self, id: ConnectionId, act: impl FnOnce(&mut Connection, &mut Hub)) {
        if let Some(connection) = self.connections.touch(id) {
            act(connection, &mut self.hub);
        }
    }

    fn with_every_connection(&mut self, act: impl Fn(&mut Connection, &mut Hub)) {
        for id in self.connections.ids() {
            self.with_connection(id, &act);
        }
    }
}
