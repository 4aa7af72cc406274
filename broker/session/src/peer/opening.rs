//! Opening a connection and its sessions, within the limits of its factory.

use std::sync::Arc;

use weir_amqp::codec::{Encoded, Item, Map};
use weir_amqp::connection::SessionId;
use weir_amqp::frame::Open;
use weir_amqp::{Error, condition};

use super::container::container_error;
use super::{Peer, Stage};
use crate::frontend::{Hub, SOLE_IDLE_TIMEOUT_MS};
use crate::security::Principal;

const SOLE_CONNECTION: &str = "sole-connection-for-container";
const CAPABILITIES: [&str; 4] = [SOLE_CONNECTION, "ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS"];
/// What we announce. A client is dropped after twice this.
const IDLE_TIMEOUT_MS: u32 = 30_000;
/// Container ids and link names become the names of subscriptions.
pub(super) const NAME_BYTES_MAX: usize = 1024;

impl Peer {
    pub(super) fn open(&mut self, hub: &mut Hub, open: &Open) {
        self.principal = self.without_login(hub);
        let login = if self.principal.is_some() {
            self.renew_login(hub)
        } else {
            Err("log in with SASL; anonymous connections are not allowed")
        };
        let login = login.map_err(|why| Error::new(condition::UNAUTHORIZED_ACCESS, why));
        self.is_sole = open.desired.iter().any(|capability| capability == SOLE_CONNECTION);
        if let Err(error) = self.check_serving(hub).and(login) {
            return self.refuse(hub, &error);
        }
        if open.container_id.len() > NAME_BYTES_MAX {
            return self.refuse(hub, &container_error(format!("a container id may have {NAME_BYTES_MAX} bytes")));
        }
        let product = open.properties.get("product").and_then(Item::text);
        self.is_jms = product == Some("QpidJMS");
        self.is_weir = product == Some("WeirClient") || !self.is_client();
        self.container = open.container_id.as_str().into();
        self.claim_container(hub, hub.now_ms);
    }

    pub(super) fn join_pool(&mut self, hub: &mut Hub) {
        self.choose_factory(hub);
        let pooled = !self.factory.id.uid.is_empty() && self.is_client();
        self.pool = pooled.then(|| self.factory.id.uid.clone());
        self.enter(Stage::Queued, hub.now_ms.saturating_add(self.factory.connection_timeout_ms));
        if self.pool.as_ref().is_none_or(|pool| hub.pools.take(pool, self.id)) {
            self.admit(hub);
        }
    }

    /// The connection has its place in the pool.
    pub(crate) fn admit(&mut self, hub: &mut Hub) {
        if self.stage == Stage::Queued {
            let idle_timeout_ms = if self.is_sole { SOLE_IDLE_TIMEOUT_MS } else { IDLE_TIMEOUT_MS };
            self.amqp.open(Open { idle_timeout_ms, ..our_open(hub, Map::default()) });
            self.amqp.tolerate_silence(IDLE_TIMEOUT_MS);
            self.pulse.beat(hub.now_ms);
            self.enter(Stage::Open, u64::MAX);
            (self.heartbeat_ms, self.unread_pending) = (hub.now_ms, true);
        }
    }

    pub(super) fn refuse(&mut self, hub: &mut Hub, error: &Error) {
        hub.counters.refused_connections += 1;
        self.amqp
            .open(our_open(hub, [("amqp:connection-establishment-failed", Encoded::bool(true))].into_iter().collect()));
        self.expel(hub, error);
    }

    /// Ends it, whether it is open or still waits to be.
    pub(super) fn dismiss(&mut self, hub: &mut Hub, error: &Error) {
        if matches!(self.stage, Stage::Contesting(_) | Stage::Queued) {
            self.refuse(hub, error)
        } else {
            self.expel(hub, error)
        }
    }

    pub(super) fn refuse_for_lack_of_connections(&mut self, hub: &mut Hub) {
        let (name, maximum) = (&self.factory.id.name, self.factory.max_connections.unwrap_or(0));
        let description = format!("ConnectionFactory {name:?} has no free connection: maxConnections is {maximum}");
        self.refuse(hub, &limit_error("maxConnections", description));
    }

    pub(super) fn begin(&mut self, session: SessionId) {
        match self.count_session(session) {
            Ok(()) => {}
            // Qpid JMS can hang for ever on a session that ends as soon as it has begun, so its links are refused.
            Err(_) if self.is_jms => _ = self.surplus_sessions.insert(session),
            Err(error) => self.amqp.end(session, Some(&error)),
        }
    }

    pub(super) fn count_session(&mut self, session: SessionId) -> Result<(), Error> {
        self.sessions.insert(session);
        let maximum = self.factory.max_sessions.filter(|_| self.is_client());
        let Some(maximum) = maximum.filter(|maximum| self.session_count() > *maximum) else {
            self.surplus_sessions.remove(&session);
            return Ok(());
        };
        self.sessions.remove(&session);
        let name = &self.factory.id.name;
        Err(limit_error(
            "maxSessions",
            format!("ConnectionFactory {name:?} allows no more sessions: maxSessions is {maximum}"),
        ))
    }

    /// Whether it is not one of the broker's own bridges and listeners.
    pub(super) fn is_client(&self) -> bool {
        !matches!(self.principal, Some(Principal::Internal { .. }))
    }

    pub(crate) fn session_count(&self) -> u32 {
        (self.sessions.len() as u32).saturating_sub(self.is_jms.into())
    }

    /// The uid of the factory that it has a connection of.
    pub(crate) fn pool(&self) -> Option<&str> {
        self.pool.as_deref().filter(|_| self.is_open())
    }

    /// A new configuration is in force.
    pub(crate) fn reconfigure(&mut self, hub: &mut Hub) {
        if !matches!(self.stage, Stage::Contesting(_) | Stage::Queued | Stage::Open) {
            return;
        }
        let login = self.renew_login(hub).map_err(|why| Error::new(condition::UNAUTHORIZED_ACCESS, why));
        match self.check_serving(hub).and(login) {
            Err(error) => self.dismiss(hub, &error),
            Ok(()) => {
                self.choose_factory(hub);
                self.review_links(hub);
            }
        }
    }

    /// Gives up its container id and its place in the pool.
    pub(super) fn leave(&mut self, hub: &mut Hub) {
        hub.strangers.remove(&self.id);
        self.pool.take().inspect(|pool| hub.pools.leave(pool, self.id));
        if let Some(namespace) = self.container_namespace.take() {
            hub.containers.give_back(namespace, &self.container);
        }
    }

    pub(super) fn namespace(&self) -> &str {
        self.container_namespace.as_deref().unwrap_or_default()
    }

    fn choose_factory(&mut self, hub: &Hub) {
        let named = if let Some(Principal::User(user)) = &self.principal { user.factory.as_deref() } else { None };
        let factory = hub.engine.configuration().factory(named).cloned().unwrap_or_default();
        if *self.factory != factory {
            self.factory = Arc::new(factory);
        }
    }
}

fn our_open(hub: &Hub, mut properties: Map) -> Open {
    if properties.is_empty() {
        properties.set("product", Encoded::string("Weir"));
        properties.set("version", Encoded::string(env!("CARGO_PKG_VERSION")));
        properties.set("weir:store-id", Encoded::string(&hub.store_id));
    }
    Open {
        container_id: format!("weir-{}", hub.engine.configuration().broker.name),
        idle_timeout_ms: IDLE_TIMEOUT_MS,
        offered: CAPABILITIES.map(String::from).into(),
        properties,
        ..Open::default()
    }
}

pub(super) fn limit_error(limit: &str, description: String) -> Error {
    Error::new(condition::RESOURCE_LIMIT_EXCEEDED, description)
        .with("limit", Encoded::string(limit))
        .with("retryable", Encoded::bool(true))
}
