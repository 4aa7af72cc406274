//! One client's connection: its login, its limits and its stages. It owns its [`Links`], and hands them their frames.

mod blame;
mod client_id;
mod io;
mod login;
mod opening;

use weir_amqp::Error;
use weir_amqp::connection::{Connection as Amqp, Event, FRAME_BYTES_MAX};
use weir_member::Question;

use self::blame::Blame;
use self::client_id::ClientIdClaim;
use self::login::Login;
use crate::budget::Share;
use crate::client::Client;
use crate::ending::Ending;
use crate::ids::ConnectionId;
use crate::links::{LinkContext, Links};
use crate::pending::Pending;
use crate::shared::Shared;
use crate::transport::Origin;

/// One read takes at most this much from a socket. It is less than one turn may write, so that a consumer can keep up
/// with a producer.
const READ_BYTES: usize = 192 << 10;
/// Room for one read, after what was left of an incomplete frame.
pub(crate) const INPUT_BUFFER_BYTES: usize = READ_BYTES + FRAME_BYTES_MAX as usize;
/// How long a client may take to log in, or to take the last frames of a connection that is closing.
const HANDSHAKE_TIMEOUT_MS: u64 = 10_000;

/// A connection goes through these in order, and may skip any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    LoggingIn,
    /// Another connection holds its client id, and it waits to learn whether that one is alive.
    AwaitingClientId {
        since_ms: u64,
    },
    /// It waits to hear whether another member has given out its client id.
    AwaitingMembers,
    /// It waits for a connection of its factory.
    AwaitingPool,
    Open,
    /// It has no more links, and its input is dropped.
    Closing,
    /// All has been written, and it waits for the client to hang up.
    Lingering,
    Gone,
}

impl Stage {
    /// The client has sent its open, and has not been answered.
    fn is_opening(self) -> bool {
        matches!(self, Self::AwaitingClientId { .. } | Self::AwaitingMembers | Self::AwaitingPool)
    }

    fn has_ended(self) -> bool {
        matches!(self, Self::Closing | Self::Lingering | Self::Gone)
    }
}

pub(crate) struct Connection {
    client: Client,
    amqp: Amqp,
    links: Links,
    login: Login,
    client_id: ClientIdClaim,
    /// The uid of the factory whose pool it is in, or waits for.
    pool: Option<String>,
    blame: Blame,
    connected_ms: u64,
    stage: Stage,
    stage_deadline_ms: u64,
    /// When to send a heartbeat, or to check that the client has sent one.
    heartbeat_ms: u64,
    /// The idle timeout in the broker's open.
    announced_idle_ms: u32,
    /// The start of an incomplete frame, or what the client has sent ahead while its open was waiting.
    unread: Vec<u8>,
    /// Since when `unread` has held the start of the same frame.
    frame_began_ms: u64,
    share: Share,
    has_unread_frames: bool,
    /// It has left whole frames in `unread` for a later turn, and reads no more before it has acted on those.
    has_yielded: bool,
    has_stopped_reading: bool,
}

impl Connection {
    pub(crate) fn new(id: ConnectionId, origin: Origin, shared: &Shared) -> Self {
        let backend = &shared.backend;
        let client = Client::new(id, origin);
        Self {
            amqp: Amqp::server(login::mechanisms(backend, &shared.admission.directory, &client)),
            client,
            links: Links::default(),
            login: Login::default(),
            client_id: ClientIdClaim::new(false),
            pool: None,
            blame: Blame::default(),
            connected_ms: backend.now_ms(),
            stage: Stage::LoggingIn,
            stage_deadline_ms: backend.now_ms() + HANDSHAKE_TIMEOUT_MS,
            heartbeat_ms: u64::MAX,
            announced_idle_ms: 0,
            unread: Vec::new(),
            frame_began_ms: 0,
            share: Share::default(),
            has_unread_frames: false,
            has_yielded: false,
            has_stopped_reading: false,
        }
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn links(&self) -> &Links {
        &self.links
    }

    pub(crate) fn connected_ms(&self) -> u64 {
        self.connected_ms
    }

    pub(crate) fn session_count(&self) -> u32 {
        self.links.session_count(&self.client)
    }

    /// The uid of the factory that it has a connection of.
    pub(crate) fn pool(&self) -> Option<&str> {
        if self.is_open() { self.pool.as_deref() } else { None }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    pub(crate) fn has_written_all(&self) -> bool {
        matches!(self.stage, Stage::Lingering | Stage::Gone)
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.stage == Stage::Gone
    }

    /// Lets `act` use the links, and then closes the connection if one of them has found that it must.
    pub(crate) fn with_links<T>(
        &mut self,
        shared: &mut Shared,
        act: impl FnOnce(&mut Links, &mut LinkContext<'_>) -> T,
    ) -> T {
        let (links, mut cx) = self.lend(shared);
        let result = act(links, &mut cx);
        if let Some(error) = self.links.poll_violation() {
            self.expel(shared, &error);
        }
        result
    }

    fn lend<'a>(&'a mut self, shared: &'a mut Shared) -> (&'a mut Links, LinkContext<'a>) {
        let Shared { backend, registry, .. } = shared;
        (&mut self.links, LinkContext { client: &self.client, amqp: &mut self.amqp, backend, registry })
    }

    fn handle_frame(&mut self, shared: &mut Shared, event: Event<'_>) {
        match event {
            Event::Transfer(part) => self.with_links(shared, |links, cx| links.handle_transfer(cx, part)),
            Event::Disposition { deliveries, unconfirmed, state } => self.with_links(shared, |links, cx| {
                links.handle_disposition(cx, &deliveries, &unconfirmed, state.as_ref());
            }),
            Event::Flow { link, window_opened, drain } => {
                if window_opened {
                    self.links.handle_window_opened();
                }
                if let Some(link) = link {
                    self.with_links(shared, |links, cx| links.handle_flow(cx, link, drain));
                }
            }
            // What a producer has sent is stored or refused, whatever it says of it afterward.
            Event::Withdrawn => {}
            Event::Sasl(frame) => self.handle_sasl(shared, frame),
            Event::Open(open) => self.handle_open(shared, &open),
            Event::Begin(session) => self.with_links(shared, |links, cx| links.handle_begin(cx, session)),
            Event::Attach { session, link, attach } => {
                self.with_links(shared, |links, cx| links.handle_attach(cx, session, link, attach));
            }
            Event::Detach { link, closed, error } => {
                self.with_links(shared, |links, cx| {
                    links.handle_detach(cx, link, closed, Ending::after(error.as_ref()))
                });
            }
            Event::LinkFailed { link, error } => {
                shared.admission.counters.protocol_errors += 1;
                // The same frame may have opened the session's window, and no other event will say so.
                self.links.handle_window_opened();
                self.with_links(shared, |links, cx| links.expel(cx, link, error));
            }
            Event::End { session, error, misused } => {
                shared.admission.counters.protocol_errors += u64::from(misused);
                self.with_links(shared, |links, cx| links.handle_end(cx, session, Ending::after(error.as_ref())));
            }
            Event::Close(error) => {
                self.release(shared, Ending::after_close(error.as_ref()));
                // A client whose close has been answered may take its acknowledgements for granted, and subscribe anew.
                let pending = Pending::Close { connection: self.client.connection };
                if self.links.has_subscribed_at_home() {
                    shared.backend.ask_members(pending, Question::Flush);
                } else {
                    shared.backend.after_apply(pending);
                }
            }
            Event::Failed(error) => {
                shared.admission.counters.protocol_errors += 1;
                // Anyone can reach the port, so only a client that has logged in can cause a line in the log.
                if self.client.principal.is_some() {
                    let client = self.client.address.map(|address| address.to_string());
                    tracing::info!(client, error = error.to_string(), "closed a connection");
                }
                self.release(shared, Ending::Doubtful);
            }
        }
    }

    /// For answers that need nothing but to be written.
    pub(crate) fn amqp(&mut self) -> &mut Amqp {
        &mut self.amqp
    }

    pub(crate) fn deadline_ms(&self) -> u64 {
        if self.stage.has_ended() {
            return self.stage_deadline_ms;
        }
        self.stage_deadline_ms.min(self.heartbeat_ms).min(self.links.deadline_ms())
    }

    pub(crate) fn handle_timeout(&mut self, shared: &mut Shared) {
        let now_ms = shared.backend.now_ms();
        if self.stage_deadline_ms <= now_ms {
            match self.stage {
                Stage::AwaitingClientId { since_ms } => self.claim_client_id(shared, since_ms),
                Stage::AwaitingMembers | Stage::AwaitingPool => self.refuse_for_lack_of_connections(shared),
                _ => self.lose(shared),
            }
        }
        if self.heartbeat_ms <= now_ms {
            self.expel_if_stalling_others(shared);
            match self.amqp.handle_tick(now_ms) {
                Ok(next_ms) => self.heartbeat_ms = next_ms,
                Err(event) => self.handle_frame(shared, event),
            }
        }
        if self.links.deadline_ms() <= now_ms {
            self.with_links(shared, Links::handle_timeout);
        }
    }

    /// The system's clock has been set, so no deadline means what it did.
    pub(crate) fn handle_clock_jump(&mut self, now_ms: u64) {
        self.excuse_silence(now_ms);
        match self.stage {
            Stage::Open => {
                self.heartbeat_ms = now_ms;
                self.links.handle_clock_jump(now_ms);
            }
            Stage::AwaitingClientId { .. } => self.enter(Stage::AwaitingClientId { since_ms: now_ms }, now_ms),
            _ => self.stage_deadline_ms = now_ms + HANDSHAKE_TIMEOUT_MS,
        }
    }

    /// Closes the connection for a reason of the broker's, so its messages do not count as failed deliveries.
    pub(crate) fn expel(&mut self, shared: &mut Shared, error: &Error) {
        self.unread = Vec::new();
        shared.registry.budget.count_frame(&mut self.share, 0);
        self.release(shared, Ending::Expelled);
        self.amqp.close(Some(error));
    }

    /// The socket is of no more use.
    pub(crate) fn lose(&mut self, shared: &mut Shared) {
        self.release(shared, Ending::Lost);
        self.enter(Stage::Gone, u64::MAX);
        self.unread = Vec::new();
        shared.registry.budget.count_frame(&mut self.share, 0);
        shared.registry.budget.count_output(&mut self.share, 0);
    }

    /// Gives up all that the connection holds: its links, its place in the pool and its client id.
    fn release(&mut self, shared: &mut Shared, ending: Ending) {
        if self.stage.has_ended() {
            return;
        }
        let now_ms = shared.backend.now_ms();
        let ending = self.blame.judge(ending, now_ms, self.amqp.remote_idle_ms());
        let (links, mut cx) = self.lend(shared);
        links.remove_all(&mut cx, ending);

        let admission = &mut shared.admission;
        admission.unauthenticated.remove(self.client.connection);
        if let Some(pool) = self.pool.take() {
            admission.pools.leave(&pool, self.client.connection);
        }
        self.client_id.give_back(&mut admission.client_ids, &self.client);
        self.heartbeat_ms = u64::MAX;
        self.enter(Stage::Closing, now_ms + HANDSHAKE_TIMEOUT_MS);
    }

    fn enter(&mut self, stage: Stage, deadline_ms: u64) {
        self.stage = stage;
        self.stage_deadline_ms = deadline_ms;
    }
}
