//! Who is at the other end of a connection, and which destinations it may use.

use std::net::SocketAddr;
use std::sync::Arc;

use weir_amqp::connection::LinkId;
use weir_amqp::frame::Attach;
use weir_amqp::{Error, condition};
use weir_config::audit::{AuditRecord, Outcome};
use weir_config::{Action, ConnectionFactory, DestinationKind, pattern};
use weir_engine::{AddressFilter, BranchOwner, DestinationInfo, Engine};

use crate::ids::{ConnectionId, LinkKey};
use crate::remote_client_ids::PreviousMember;
use crate::security::{Principal, digest};
use crate::terminus::check_kind;
use crate::transport::Origin;

/// Client ids and link names become the names of subscriptions, which are stored.
pub(crate) const NAME_BYTES_MAX: usize = 1024;

/// What a relay asks of all its senders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RelayMode {
    InOrder,
    /// As well, a message whose id has come before from this source is dropped.
    Deduplicate {
        source: u128,
    },
}

/// The connection fills this in while it opens. Its links only read it.
pub(crate) struct Client {
    pub connection: ConnectionId,
    pub address: Option<SocketAddr>,
    pub is_tls: bool,
    /// `None` until it has logged in.
    pub principal: Option<Principal>,
    /// Who holds the token that it logged in with, if it did.
    pub person: String,
    /// The namespace of the principal. Client ids and subscriptions are kept apart by it.
    pub namespace: String,
    /// What JMS calls the client id, and AMQP the container id.
    pub id: Arc<str>,
    /// When it was given its id, which is after the other members have been asked.
    pub id_granted_ms: Option<u64>,
    pub previous_member: Option<PreviousMember>,
    /// It is Qpid JMS, whose habits the broker must know. For example, it opens a hidden first session, and leaves what
    /// it has prefetched unsettled.
    pub is_jms: bool,
    /// It is Weir's Java client, which is Qpid JMS with some habits changed. It opens a second hidden session, never releases
    /// a message that has failed, and keeps no prefetch that it has given back.
    pub is_weir_jms: bool,
    /// The name of the ConnectionFactory that it was looked up as.
    pub asked_factory: Option<String>,
    /// It is a bridge or a listener, of this broker or another, so it has no application that could have failed.
    pub is_weir: bool,
    /// It is the relay of a bridge, which is Weir's Java client and cannot set the link properties that a bridge would.
    pub relay: Option<RelayMode>,
    pub factory: Arc<ConnectionFactory>,
}

impl Client {
    pub(crate) fn new(connection: ConnectionId, origin: Origin) -> Self {
        Self {
            connection,
            address: origin.address,
            is_tls: origin.is_tls,
            principal: origin.principal,
            person: String::new(),
            namespace: String::new(),
            id: "".into(),
            id_granted_ms: None,
            previous_member: None,
            is_jms: false,
            is_weir_jms: false,
            asked_factory: None,
            is_weir: false,
            relay: None,
            factory: Arc::default(),
        }
    }

    pub(crate) fn link_key(&self, link: LinkId) -> LinkKey {
        LinkKey { connection: self.connection, link }
    }

    /// Whether it is one of this broker's own bridges and listeners, to which the limits on clients do not apply.
    pub(crate) fn is_internal(&self) -> bool {
        matches!(self.principal, Some(Principal::Internal { .. }))
    }

    /// The login of its User, if it has logged in as one.
    pub(crate) fn login(&self) -> Option<String> {
        self.principal.as_ref()?.login()
    }

    pub(crate) fn branch_owner(&self) -> BranchOwner {
        BranchOwner { namespace: self.namespace.clone(), login: self.login() }
    }

    /// The destination that a name leads to, unless that belongs to a namespace which the client cannot reach. It may be of
    /// the other kind, or [unmade](DestinationInfo::is_unmade).
    pub(crate) fn find_visible(
        &self,
        engine: &Engine,
        name: &str,
        kind: Option<DestinationKind>,
    ) -> Option<DestinationInfo> {
        let broker = &engine.configuration().broker;
        let is_visible = |resolved: &DestinationInfo| {
            resolved.temporary || broker.reaches(&self.namespace, &resolved.settings.id.namespace)
        };
        let (stated, name) = engine.split_kind(name);
        engine.find_for_client(name, stated.or(kind)).filter(is_visible)
    }

    /// `kind` is the one that the client asks for, unless the name states another.
    pub(crate) fn find(
        &self,
        engine: &Engine,
        name: &str,
        kind: Option<DestinationKind>,
    ) -> Result<DestinationInfo, Error> {
        let Some(resolved) = self.find_visible(engine, name, kind) else {
            let hint =
                if pattern::has_wildcard(name) { "; only a subscriber to topics may name a pattern" } else { "" };
            return Err(Error::new(condition::NOT_FOUND, format!("no queue or topic has the address {name:?}{hint}")));
        };
        check_kind(&resolved, engine.split_kind(name).0.or(kind))?;
        Ok(resolved)
    }

    /// Like [`Self::find`], for a receiver, which may also name a pattern of topics.
    pub(crate) fn find_source(
        &self,
        engine: &Engine,
        name: &str,
        kind: Option<DestinationKind>,
    ) -> Result<DestinationInfo, Error> {
        let (stated, bare) = engine.split_kind(name);
        let is_pattern = pattern::has_wildcard(bare) && stated.or(kind) != Some(DestinationKind::Queue);
        if !is_pattern || self.find_visible(engine, name, kind).is_some() {
            return self.find(engine, name, kind);
        }
        let fault = |condition, cause: &dyn std::fmt::Display| {
            Error::new(condition, format!("cannot subscribe to the pattern {bare:?}: {cause}"))
        };
        let pattern = pattern::parse(bare).map_err(|error| fault(condition::INVALID_FIELD, &error))?;
        engine.find_for_pattern(&pattern, &self.namespace).ok_or_else(|| match engine.format() {
            1 => fault(condition::NOT_FOUND, &"that waits until the upgrade of this broker is final"),
            _ => fault(condition::NOT_FOUND, &"it breaks the rules for an address"),
        })
    }

    /// What a subscription of this client to an address or a pattern may collect.
    pub(crate) fn address_filter(&self, address: &str) -> AddressFilter {
        let permitted = match &self.principal {
            Some(Principal::User(user)) => user.receivable_within(address),
            Some(Principal::Anonymous | Principal::Internal { .. }) => vec!["*".into()],
            None => Vec::new(),
        };
        AddressFilter { address: address.into(), permitted }
    }

    /// Anyone who knows the address of a temporary destination may send to it.
    pub(crate) fn authorize_send(&self, engine: &Engine, resolved: &DestinationInfo) -> Result<(), Error> {
        if resolved.temporary { Ok(()) } else { self.check_permission(engine, resolved, Action::Send) }
    }

    /// `action` is to receive or to browse. Only `creator`, the connection that made a temporary destination, may do
    /// either there.
    pub(crate) fn authorize_receive(
        &self,
        engine: &Engine,
        resolved: &DestinationInfo,
        action: Action,
        creator: Option<ConnectionId>,
    ) -> Result<(), Error> {
        if !resolved.temporary {
            return self.check_permission(engine, resolved, action);
        }
        if creator == Some(self.connection) {
            return Ok(());
        }
        let description = format!("only the connection that made {:?} may receive from it", resolved.settings.address);
        Err(Error::new(condition::UNAUTHORIZED_ACCESS, description))
    }

    /// Leaves a record if the error says that the client lacks a permission.
    pub(crate) fn audit_refusal(&self, engine: &mut Engine, action: &str, error: &Error) {
        if error.condition == condition::UNAUTHORIZED_ACCESS {
            engine.audit(AuditRecord {
                user: self.principal.as_ref().map_or("", Principal::name).into(),
                person: self.person.clone(),
                client: self.address.map(|address| address.ip().to_string()).unwrap_or_default(),
                action: action.into(),
                outcome: Outcome::Refused,
                result: error.description.clone(),
                ..AuditRecord::default()
            });
        }
    }

    fn check_permission(&self, engine: &Engine, resolved: &DestinationInfo, action: Action) -> Result<(), Error> {
        let principal = self.principal.as_ref();
        let (broker, address) = (&engine.configuration().broker, resolved.address());
        // A subscriber to a pattern gets the part of it that it may receive from, so any part will do.
        let is_allowed = |principal: &Principal| match &resolved.named {
            Some(named) if action == Action::Receive => !self.address_filter(named).permitted.is_empty(),
            _ => principal.is_allowed(action, address),
        };
        if principal.is_some_and(|it| it.reaches(broker, &resolved.settings.id.namespace) && is_allowed(it)) {
            return Ok(());
        }
        let name = principal.map_or("", Principal::name);
        let description = format!("user {name:?} lacks the permission {action:?} on {address:?}");
        Err(Error::new(condition::UNAUTHORIZED_ACCESS, description))
    }

    /// The key under which the engine keeps a note of this link, so that the link is recognised after a failover.
    ///
    /// Only a link that Qpid JMS has named gets one, because such a name is unique to one session of one connection and
    /// is used again after a failover. The key covers the user, so that no user can touch another's notes.
    pub(crate) fn note_key(&self, attach: &Attach) -> Option<u128> {
        let user = self.principal.as_ref()?.name();
        if !self.is_jms || self.relay.is_some() || !attach.name.starts_with("qpid-jms:") {
            return None;
        }
        Some(digest(format!("{user}\0{}\0{}", self.id, attach.name).as_bytes()))
    }
}
