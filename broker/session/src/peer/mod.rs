//! One client's connection: its socket, its login, and its links to the engine.

mod attach;
mod container;
mod coordinator;
mod directives;
mod ending;
mod failover;
mod inlet;
mod inspect;
mod intake;
mod link;
mod login;
mod members;
mod opening;
mod outbound;
mod outcomes;
mod outlet;
mod pacer;
mod partial;
mod source;
mod terminus;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

pub(crate) use inlet::Receipt;
pub(crate) use intake::refusal_error;
pub(crate) use link::{deleted_error, displaced_error};
pub(crate) use members::denial_error;
use rustc_hash::{FxHashMap, FxHashSet};
use weir_amqp::connection::{Connection, Event, FRAME_BYTES_MAX, LinkId, SessionId};
use weir_amqp::{Error, condition};
use weir_config::ConnectionFactory;
use weir_engine::TransactionId;
use weir_member::Question;

use self::ending::{Attendance, Ending};
use self::failover::Stale;
use self::link::{Alarms, Link, Role};
use self::login::Login;
use crate::frontend::{Hub, Pending, Pulse, Sighting};
pub(crate) use crate::ids::ConnectionId as PeerId;
use crate::security::Principal;
use crate::transport::{Origin, ReadOutcome, WriteOutcome};

/// One read takes at most this much from a socket, after what was left of an incomplete frame. It is less than one turn
/// may write, so that a consumer can keep up with a producer.
const READ_BYTES: usize = 192 << 10;
pub(crate) const INPUT_BUFFER_BYTES: usize = READ_BYTES + FRAME_BYTES_MAX as usize;
/// What a client may send ahead while it waits for a connection of its factory.
const QUEUED_INPUT_BYTES_MAX: usize = 16 << 10;
/// No message is added to a connection's output past the first; past the second its input is not read either.
const OUTPUT_BYTES_HIGH: usize = 256 << 10;
const OUTPUT_BYTES_MAX: usize = 2 << 20;
const LOGIN_TIMEOUT_MS: u64 = 10_000;
/// How long a closed connection's socket waits for the client to hang up.
const LINGER_MS: u64 = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    LoggingIn,
    /// It waits to learn whether the holder of its container id is alive, and has since this time.
    Contesting(u64),
    /// It waits for a connection of its factory.
    Queued,
    Open,
    /// It has no more links, and its input is dropped.
    Closing,
    /// All has been written.
    Lingering,
    Gone,
}

pub(crate) struct Peer {
    pub id: PeerId,
    pub is_tls: bool,
    certified_name: Option<String>,
    has_lost_its_carrier: bool,
    pub amqp: Connection,
    pub address: Option<SocketAddr>,
    pub connected_ms: u64,
    stage: Stage,
    stage_deadline_ms: u64,
    heartbeat_ms: u64,
    alarms: Alarms,
    /// Attaches and detaches that wait for the log. Later attaches are answered after them.
    pub deferred_links: u32,
    unread: Vec<u8>,
    /// `unread` may hold whole frames.
    unread_pending: bool,
    deaf: bool,
    attendance: Attendance,
    pulse: Pulse,
    login: Login,
    pub principal: Option<Principal>,
    pub container: Arc<str>,
    /// The namespace in which it holds its container id.
    container_namespace: Option<String>,
    /// It wants its container id for itself alone.
    is_sole: bool,
    /// When it was given the id, as far as the other members could be asked.
    granted_ms: Option<u64>,
    /// Qpid JMS has habits that the broker must know: a hidden first session, and leaving what it prefetched unsettled.
    is_jms: bool,
    /// It is a bridge or a listener, of this broker or another, so no application of its own can have failed.
    is_weir: bool,
    /// Another member had its container id before.
    sighting: Option<Sighting>,
    /// Qpid JMS attaches all its links again before it repeats a send, so no later link can carry a repeat.
    has_sent: bool,
    /// The sessions that have had a coordinator.
    transacted_sessions: FxHashSet<SessionId>,
    stale: FxHashMap<LinkId, Stale>,
    /// It has subscribed through the home member.
    has_joined: bool,
    /// It waits to hear whether another member has its container id.
    is_claiming: bool,
    factory: Arc<ConnectionFactory>,
    /// The uid of the factory whose pool it is in, or waits for.
    pool: Option<String>,
    sessions: FxHashSet<SessionId>,
    /// Sessions over the limit that are left open, and get no links.
    surplus_sessions: FxHashSet<SessionId>,
    links: FxHashMap<LinkId, Link>,
    /// The keys of `links` by session, so that ending one session does not cost a look at every link.
    session_links: FxHashMap<SessionId, BTreeSet<LinkId>>,
    inlets: usize,
    /// Outlets that have something to write, or whose allowance is to be renewed.
    stirred: Vec<LinkId>,
    /// A session's window has opened since the last write, so any outlet may be able to go on.
    window_opened: bool,
    /// Producers that may be in the middle of a message which belongs to a transaction.
    posting: FxHashSet<LinkId>,
    /// With the coordinator link that declared each.
    transactions: FxHashMap<TransactionId, LinkId>,
}

impl Peer {
    pub(crate) fn new(id: PeerId, origin: Origin, hub: &mut Hub) -> Self {
        let Origin { address, is_tls, principal } = origin;
        hub.strangers.insert(id);
        Self {
            id,
            amqp: Connection::server(login::mechanisms(hub, principal.is_some(), is_tls, address)),
            is_tls,
            certified_name: None,
            has_lost_its_carrier: false,
            address,
            connected_ms: hub.now_ms,
            stage: Stage::LoggingIn,
            stage_deadline_ms: hub.now_ms + LOGIN_TIMEOUT_MS,
            heartbeat_ms: u64::MAX,
            alarms: Alarms::default(),
            deferred_links: 0,
            unread: Vec::new(),
            unread_pending: false,
            deaf: false,
            attendance: Attendance::default(),
            pulse: Pulse::unopened(),
            login: Login::Unchosen,
            principal,
            container: "".into(),
            container_namespace: None,
            is_sole: false,
            granted_ms: None,
            is_jms: false,
            is_weir: false,
            sighting: None,
            has_sent: false,
            stale: FxHashMap::default(),
            transacted_sessions: FxHashSet::default(),
            has_joined: false,
            is_claiming: false,
            factory: Arc::default(),
            pool: None,
            sessions: FxHashSet::default(),
            surplus_sessions: FxHashSet::default(),
            links: FxHashMap::default(),
            session_links: FxHashMap::default(),
            inlets: 0,
            stirred: Vec::new(),
            window_opened: false,
            posting: FxHashSet::default(),
            transactions: FxHashMap::default(),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.stage == Stage::Gone
    }

    pub(crate) fn has_written_all(&self) -> bool {
        matches!(self.stage, Stage::Lingering | Stage::Gone)
    }

    pub(crate) fn has_unread_frames(&self) -> bool {
        self.unread_pending
    }

    pub(crate) fn handle_carrier_lost(&mut self) {
        self.has_lost_its_carrier = true;
    }

    /// Whether its input has to stay in the socket for now.
    pub(crate) fn must_wait(&self, congested: bool) -> bool {
        match self.stage {
            Stage::Open => self.deaf || (congested && self.inlets > 0) || self.amqp.output_length() > OUTPUT_BYTES_MAX,
            Stage::Contesting(_) => true,
            Stage::Queued => self.is_claiming,
            _ => false,
        }
    }

    /// Counts the client as alive, since its input is being held back.
    pub(crate) fn excuse_silence(&mut self, now_ms: u64) {
        self.amqp.excuse_silence();
        if self.is_open() {
            self.pulse.beat(now_ms);
        }
    }

    pub(crate) fn stop_reading(&mut self) {
        self.deaf = true;
    }

    pub(crate) fn deadline_ms(&self) -> u64 {
        self.stage_deadline_ms.min(self.heartbeat_ms).min(self.alarms.next_ms)
    }

    pub(crate) fn prepare_input<'a>(&self, buffer: &'a mut [u8]) -> &'a mut [u8] {
        let held = self.unread.len();
        buffer[..held].copy_from_slice(&self.unread);
        let room = if self.stage == Stage::Open { READ_BYTES } else { QUEUED_INPUT_BYTES_MAX };
        &mut buffer[held..held + room]
    }

    pub(crate) fn handle_input(&mut self, hub: &mut Hub, buffer: &[u8], result: ReadOutcome) {
        let held = self.unread.len();
        let mut input = &buffer[..held + if let ReadOutcome::Bytes(length) = result { length } else { 0 }];
        if input.len() > held && self.is_open() {
            self.pulse.beat(hub.now_ms);
        }
        while let Some(event) =
            matches!(self.stage, Stage::LoggingIn | Stage::Open).then(|| self.amqp.handle_input(&mut input)).flatten()
        {
            self.handle(hub, event);
        }
        self.unread_pending = false;
        self.unread.clear();
        match (result, self.stage) {
            (ReadOutcome::Ended, _) => self.lose(hub),
            (_, Stage::Contesting(_) | Stage::Queued) if input.len() > QUEUED_INPUT_BYTES_MAX => {
                self.refuse(
                    hub,
                    &Error::new(
                        condition::RESOURCE_LIMIT_EXCEEDED,
                        "too much was sent before the connection was opened",
                    ),
                );
            }
            (_, Stage::LoggingIn | Stage::Contesting(_) | Stage::Queued | Stage::Open) => {
                self.unread.extend_from_slice(input)
            }
            _ => {}
        }
    }

    pub(crate) fn poll_output(&mut self, hub: &mut Hub) -> &[u8] {
        // The connection closes itself when a frame that has to be sent is too large for the client.
        if self.stage == Stage::Open && self.amqp.is_closed() {
            self.release(hub, Ending::Expelled);
        }
        if self.is_open() {
            self.attendance.serve(hub.now_ms, self.amqp.remote_idle_ms());
        }
        self.pump_outlets(hub);
        self.amqp.output()
    }

    /// Returns whether it has more to write at once.
    pub(crate) fn handle_write(&mut self, hub: &mut Hub, outcome: WriteOutcome) -> bool {
        let WriteOutcome::Written { bytes, is_writable, is_flushed } = outcome else {
            if self.is_open() {
                // The client's last outcomes, and its close, may still be unread.
                self.stage_deadline_ms = self.stage_deadline_ms.min(hub.now_ms + LINGER_MS);
            } else {
                self.lose(hub);
            }
            return false;
        };
        self.amqp.consume_output(bytes);
        if self.stage == Stage::Closing && self.amqp.is_closed() && self.amqp.output_length() == 0 && is_flushed {
            self.enter(Stage::Lingering, hub.now_ms + LINGER_MS);
        }
        is_writable && self.renew_allowances(hub)
    }

    pub(crate) fn handle_timeout(&mut self, hub: &mut Hub) {
        if self.stage_deadline_ms <= hub.now_ms {
            match self.stage {
                Stage::Contesting(since_ms) => self.claim_container(hub, since_ms),
                Stage::Queued => self.refuse_for_lack_of_connections(hub),
                _ => self.lose(hub),
            }
        }
        if self.heartbeat_ms <= hub.now_ms {
            self.amqp.shrink();
            self.unread.shrink_to_fit();
            match self.amqp.handle_tick(hub.now_ms) {
                Ok(next_ms) => self.heartbeat_ms = next_ms,
                Err(event) => self.handle(hub, event),
            }
        }
        if self.alarms.next_ms <= hub.now_ms {
            self.tick_links(hub, hub.now_ms);
        }
    }

    /// The system's clock has been set, so no deadline means what it did.
    pub(crate) fn handle_clock_jump(&mut self, hub: &mut Hub) {
        self.excuse_silence(hub.now_ms);
        if self.is_open() {
            (self.heartbeat_ms, self.alarms.next_ms) = (hub.now_ms, hub.now_ms);
        } else if matches!(self.stage, Stage::Contesting(_)) {
            self.enter(Stage::Contesting(hub.now_ms), hub.now_ms);
        } else {
            self.stage_deadline_ms = hub.now_ms + LOGIN_TIMEOUT_MS;
        }
    }

    /// Closes the connection for a reason of the broker's, so that its messages keep their redeliveries.
    pub(crate) fn expel(&mut self, hub: &mut Hub, error: &Error) {
        self.release(hub, Ending::Expelled);
        self.amqp.close(Some(error));
    }

    /// The socket is of no more use.
    pub(crate) fn lose(&mut self, hub: &mut Hub) {
        self.release(hub, Ending::Lost);
        self.enter(Stage::Gone, u64::MAX);
    }

    fn enter(&mut self, stage: Stage, deadline_ms: u64) {
        (self.stage, self.stage_deadline_ms) = (stage, deadline_ms);
    }

    fn handle(&mut self, hub: &mut Hub, event: Event<'_>) {
        match event {
            Event::Transfer(part) => self.receive(hub, part),
            Event::Disposition { deliveries, unconfirmed, state } => {
                self.settle(hub, &deliveries, &unconfirmed, state.as_ref())
            }
            Event::Flow { link, window_opened, drain } => {
                self.window_opened |= window_opened;
                if let Some(link) = link {
                    if drain && let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get_mut(&link) {
                        outlet.was_drained = true;
                    }
                    self.flow(hub, link);
                }
            }
            Event::LinkFailed { link, error } => {
                hub.counters.protocol_errors += 1;
                self.window_opened = true;
                self.expel_link(hub, link, error);
            }
            // What a producer has sent is stored or refused, whatever it says of it afterward.
            Event::Withdrawn => {}
            Event::Sasl(frame) => self.log_in(hub, frame),
            Event::Open(open) => self.open(hub, &open),
            Event::Begin(session) => self.begin(session),
            Event::Attach { session, link, attach } => self.attach(hub, session, link, attach),
            Event::Detach { link, closed, error } => self.detach(hub, link, closed, Ending::after(error.as_ref())),
            Event::End { session, error, misused } => {
                hub.counters.protocol_errors += u64::from(misused);
                self.sessions.remove(&session);
                self.surplus_sessions.remove(&session);
                self.transacted_sessions.remove(&session);
                self.drop_links(hub, Some(session), Ending::after(error.as_ref()));
            }
            Event::Close(error) => {
                self.release(hub, Ending::after_close(error.as_ref()));
                // A client that has closed cleanly may take its acknowledgements for granted, and subscribe anew.
                let pending = Pending::Close { peer: self.id };
                if self.has_joined { hub.ask(pending, Question::Flush) } else { hub.barrier(pending, false) }
            }
            Event::Failed(error) => {
                hub.counters.protocol_errors += 1;
                let client = self.address.map(|address| address.to_string());
                if self.principal.is_some() {
                    tracing::info!(client, error = error.to_string(), "closed a connection");
                }
                self.release(hub, Ending::Doubtful);
            }
        }
    }

    /// Gives up all that the connection holds.
    fn release(&mut self, hub: &mut Hub, ending: Ending) {
        if matches!(self.stage, Stage::LoggingIn | Stage::Contesting(_) | Stage::Queued | Stage::Open) {
            self.sessions.clear();
            self.drop_links(hub, None, self.excuse(ending, hub.now_ms));
            self.leave(hub);
            (self.heartbeat_ms, self.alarms) = (u64::MAX, Alarms::default());
            self.enter(Stage::Closing, hub.now_ms + LOGIN_TIMEOUT_MS);
        }
    }
}
