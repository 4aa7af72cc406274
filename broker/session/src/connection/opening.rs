//! From a new socket to an open connection: the login, the client id, and a place in the factory's pool, in that order.
//! A connection that later loses its right to one of them is closed here too.

use std::sync::Arc;

use weir_amqp::codec::{Encoded, Item, Map};
use weir_amqp::frame::{Open, Sasl};
use weir_amqp::{Error, condition};
use weir_config::ConnectionFactory;
use weir_member::{ClientIdHolder, Question, Reply};

use super::client_id::ClientIdClaim;
use super::login::without_credentials;
use super::{Connection, Stage};
use crate::admission::{Availability, SOLE_IDLE_TIMEOUT_MS};
use crate::backend::Backend;
use crate::client::{NAME_BYTES_MAX, RelayMode};
use crate::ending::Ending;
use crate::errors::{client_id_error, limit_error};
use crate::links::Links;
use crate::pending::Pending;
use crate::security::{LoginError, Principal, digest};
use crate::shared::Shared;

const SOLE_CONNECTION: &str = "sole-connection-for-container";
const CAPABILITIES: [&str; 4] = [SOLE_CONNECTION, "ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS"];
/// How often a connection that waits for its client id looks at the id's holder again.
const CLIENT_ID_RETRY_MS: u64 = 100;

impl Connection {
    pub(super) fn handle_sasl(&mut self, shared: &mut Shared, frame: Sasl) {
        let Shared { admission, backend, .. } = shared;
        let step = self.login.handle_sasl(&mut self.amqp, &mut admission.directory, backend, &self.client, frame);
        admission.wants_keys |= self.login.awaits_keys();
        self.handle_login(shared, step);
    }

    /// The OpenID provider has been asked for its keys.
    pub(crate) fn handle_keys(&mut self, shared: &mut Shared) {
        if self.login.awaits_keys() && self.stage == Stage::LoggingIn {
            let step = self.login.handle_keys(&mut self.amqp, &mut shared.admission.directory, shared.backend.now_ms());
            self.handle_login(shared, step);
            self.has_unread_frames = true;
        }
    }

    fn handle_login(&mut self, shared: &mut Shared, step: Result<Option<Principal>, LoginError>) {
        match step {
            Ok(None) => {}
            Ok(Some(principal)) => {
                self.client.principal = Some(principal);
                self.client.person = self.login.person().into();
            }
            Err(error) => {
                shared.record_failed_login(self.login.given(), self.client.address, error);
                self.release(shared, Ending::Expelled);
            }
        }
    }

    pub(super) fn handle_open(&mut self, shared: &mut Shared, open: &Open) {
        self.client.principal = without_credentials(&shared.backend, &self.client);
        if let Err(error) = self.check_welcome(shared) {
            return self.refuse(shared, &error);
        }
        if open.container_id.len() > NAME_BYTES_MAX {
            return self.refuse(shared, &client_id_error(format!("a container id may have {NAME_BYTES_MAX} bytes")));
        }
        let product = open.properties.get("product").and_then(Item::text);
        self.client.is_jms = product == Some("QpidJMS");
        self.client.is_weir_jms = self.client.is_jms && open.properties.get("weir:jms").is_some();
        let asked_factory = open.properties.get("weir:factory").and_then(Item::text);
        self.client.asked_factory = asked_factory.filter(|name| name.len() <= NAME_BYTES_MAX).map(Into::into);
        self.client.relay = match open.properties.get("weir:relay").and_then(Item::text) {
            Some(mode) if mode.starts_with("deduplicate") => {
                Some(RelayMode::Deduplicate { source: digest(mode.as_bytes()) })
            }
            Some(_) => Some(RelayMode::InOrder),
            None => None,
        };
        self.client.is_weir = product == Some("WeirClient") || self.client.is_internal() || self.client.relay.is_some();
        if self.client.is_weir {
            self.blame.excuse();
        }
        self.client.id = open.container_id.as_str().into();
        self.client_id = ClientIdClaim::new(open.desired.iter().any(|capability| capability == SOLE_CONNECTION));
        self.claim_client_id(shared, shared.backend.now_ms());
    }

    /// Checks that this member serves clients and that the login holds, and brings the principal up to date.
    fn check_welcome(&mut self, shared: &Shared) -> Result<(), Error> {
        let backend = &shared.backend;
        // A client with failover takes this condition as a reason to try again, which may bring it to another member.
        let try_again = |why| Err(Error::new(condition::CONNECTION_FORCED, why));
        if backend.members.is_leaving() {
            return try_again("this member is leaving the broker; connect again");
        }
        if let Some(why) = backend.engine.role().refusal() {
            return try_again(why);
        }
        if !self.client.is_internal() && !backend.is_configured() {
            return try_again("this broker has no configuration yet; connect again");
        }
        let login = match self.client.principal {
            Some(_) => self.login.renew(&shared.admission.directory, backend, &mut self.client),
            None => Err("log in with SASL; anonymous connections are not allowed"),
        };
        login.map_err(|why| Error::new(condition::UNAUTHORIZED_ACCESS, why))
    }

    /// Takes the id that it has wanted since `since_ms`, refuses the connection, or waits to hear from the id's holder.
    pub(super) fn claim_client_id(&mut self, shared: &mut Shared, since_ms: u64) {
        let now_ms = shared.backend.now_ms();
        if let Some(principal) = &self.client.principal {
            self.client.namespace = principal.namespace(shared.backend.settings()).to_owned();
        }
        match self.client_id.try_take(&mut shared.admission.client_ids, &self.client, since_ms, now_ms) {
            Availability::Free => self.claim_from_members(shared),
            Availability::InUse => self.refuse_client_id(shared),
            Availability::Undecided | Availability::Abandoned(_) => {
                self.enter(Stage::AwaitingClientId { since_ms }, now_ms + CLIENT_ID_RETRY_MS);
            }
        }
    }

    /// The id is held here before the other members are asked. So if two connections claim it at once on two members,
    /// they cannot both get it.
    fn claim_from_members(&mut self, shared: &mut Shared) {
        let (backend, client) = (&mut shared.backend, &mut self.client);
        shared.admission.unauthenticated.remove(client.connection);
        if client.is_jms {
            client.previous_member = backend.remote_client_ids.take(&client.namespace, &client.id);
        }
        if !backend.members.has_links() || client.is_internal() {
            return self.grant_client_id(shared);
        }
        let (namespace, container, sole) = (client.namespace.clone(), client.id.to_string(), self.client_id.is_sole());
        backend.ask_members(
            Pending::Open { connection: client.connection },
            Question::Claim { namespace, container, sole },
        );
        self.enter(Stage::AwaitingMembers, u64::MAX);
    }

    /// The other members have said whether the client id is in use on any of them.
    pub(crate) fn handle_claim_reply(&mut self, shared: &mut Shared, reply: &Reply) {
        match reply {
            _ if self.stage != Stage::AwaitingMembers => {}
            Reply::Denied(_) => self.refuse_client_id(shared),
            _ => self.grant_client_id(shared),
        }
    }

    fn grant_client_id(&mut self, shared: &mut Shared) {
        let now_ms = shared.backend.now_ms();
        self.client.id_granted_ms = Some(now_ms);
        // All members are told, because one may have been too slow to answer, or have come within reach since.
        if let Some(holder) = self.holder(now_ms) {
            shared.backend.members.announce(&holder, None);
        }
        self.join_pool(shared);
    }

    fn join_pool(&mut self, shared: &mut Shared) {
        self.choose_factory(&shared.backend);
        let factory = self.client.factory.clone();
        self.enter(Stage::AwaitingPool, shared.backend.now_ms().saturating_add(factory.connection_timeout_ms));
        if !factory.id.uid.is_empty() && !self.client.is_internal() {
            self.pool = Some(factory.id.uid.clone());
            if !shared.admission.pools.take(&factory.id.uid, self.client.connection) {
                return;
            }
        }
        self.admit(&shared.backend);
    }

    /// The connection has its place in the pool, so its open is answered.
    pub(crate) fn admit(&mut self, backend: &Backend) {
        if self.stage != Stage::AwaitingPool {
            return;
        }
        let mut properties = Map::default();
        properties.set("product", Encoded::string("Weir"));
        properties.set("version", Encoded::string(env!("CARGO_PKG_VERSION")));
        properties.set("weir:store-id", Encoded::string(backend.store_id()));
        // A sole holder is asked for frequent heartbeats, so that its death is soon known if another wants its id.
        // While none does, it may be silent for as long as any client.
        self.announced_idle_ms = self.heartbeat_interval_ms();
        if self.client_id.is_sole() {
            self.announced_idle_ms = self.announced_idle_ms.min(SOLE_IDLE_TIMEOUT_MS);
        }
        self.amqp.open(our_open(backend, self.announced_idle_ms, properties));
        self.amqp.tolerate_silence(self.heartbeat_interval_ms());
        self.client_id.handle_heard(backend.now_ms());
        self.enter(Stage::Open, u64::MAX);
        self.heartbeat_ms = backend.now_ms();
        self.has_unread_frames = true;
    }

    /// AMQP has a peer announce half of the silence after which it drops the other.
    fn heartbeat_interval_ms(&self) -> u32 {
        self.client.factory.idle_timeout_ms.unwrap_or(ConnectionFactory::DEFAULT_IDLE_TIMEOUT_MS) / 2
    }

    /// A new configuration is in force.
    pub(crate) fn reconfigure(&mut self, shared: &mut Shared) {
        if !self.stage.is_opening() && !self.is_open() {
            return;
        }
        if let Err(error) = self.check_welcome(shared) {
            return self.dismiss(shared, &error);
        }
        self.choose_factory(&shared.backend);
        if self.is_open() {
            // The client cannot be asked for more heartbeats than it was when it connected.
            self.amqp.tolerate_silence(self.heartbeat_interval_ms().max(self.announced_idle_ms));
            self.heartbeat_ms = self.heartbeat_ms.min(shared.backend.now_ms());
        }
        self.with_links(shared, Links::reconfigure);
    }

    /// A User that names a factory is bound by that. Any other client may choose among those of its own namespace.
    fn choose_factory(&mut self, backend: &Backend) {
        let (configuration, client) = (backend.engine.configuration(), &self.client);
        let mut uid = if let Some(Principal::User(user)) = &client.principal { user.factory.as_deref() } else { None };
        if uid.is_none()
            && let Some(name) = &client.asked_factory
        {
            let mut ids = configuration.factories.iter().map(|factory| &factory.id);
            uid = ids.find(|id| id.name == *name && id.namespace == client.namespace).map(|id| id.uid.as_str());
        }
        let factory = configuration.factory(uid).cloned().unwrap_or_default();
        if *self.client.factory != factory {
            self.client.factory = Arc::new(factory);
        }
    }

    /// See [`ClientIdClaim::holder`].
    pub(crate) fn holder(&self, now_ms: u64) -> Option<ClientIdHolder> {
        self.client_id.holder(&self.client, now_ms)
    }

    /// It has been silent for too long, and another connection on this member wants its client id.
    pub(crate) fn evict(&mut self, shared: &mut Shared) {
        let why = format!("this connection was silent, and another has asked for client id {:?}", self.client.id);
        self.dismiss(shared, &Error::new(condition::CONNECTION_FORCED, why));
    }

    /// Another member has given out the same client id, and the two cannot share it. The older connection is closed,
    /// because it is most often what a client left behind when it failed over.
    pub(crate) fn handle_duplicate_id(&mut self, shared: &mut Shared, member: u32, other: &ClientIdHolder) {
        let Some(own) = self.holder(shared.backend.now_ms()) else { return };
        if own.namespace == other.namespace && own.age_ms >= other.age_ms {
            let why = format!("client id {:?} is in use by a newer connection, on member {member}", self.client.id);
            self.dismiss(shared, &Error::new(condition::CONNECTION_FORCED, why));
        }
    }

    fn refuse_client_id(&mut self, shared: &mut Shared) {
        self.refuse(shared, &client_id_error(format!("client id {:?} is in use", self.client.id)));
    }

    pub(super) fn refuse_for_lack_of_connections(&mut self, shared: &mut Shared) {
        let (name, maximum) = (&self.client.factory.id.name, self.client.factory.max_connections.unwrap_or(0));
        let description = format!("ConnectionFactory {name:?} has no free connection: maxConnections is {maximum}");
        self.refuse(shared, &limit_error("maxConnections", description));
    }

    /// AMQP allows a close only after an open, so the open is answered first, with a property that says a close
    /// follows.
    pub(super) fn refuse(&mut self, shared: &mut Shared, error: &Error) {
        shared.admission.counters.refused_connections += 1;
        let properties = [("amqp:connection-establishment-failed", Encoded::bool(true))].into_iter().collect();
        self.amqp.open(our_open(&shared.backend, self.heartbeat_interval_ms(), properties));
        self.expel(shared, error);
    }

    /// Ends the connection, whether it is open or still waits to be.
    fn dismiss(&mut self, shared: &mut Shared, error: &Error) {
        if self.stage.is_opening() {
            self.refuse(shared, error);
        } else {
            self.expel(shared, error);
        }
    }
}

fn our_open(backend: &Backend, idle_timeout_ms: u32, properties: Map) -> Open {
    Open {
        container_id: format!("weir-{}", backend.settings().name),
        idle_timeout_ms,
        offered: CAPABILITIES.map(String::from).into(),
        properties,
        ..Open::default()
    }
}
