//! Who has logged in, and what that allows.

use std::sync::Arc;

use weir_config::{Action, BrokerSettings, Destination, PATTERN_SUBSCRIPTIONS_PREFIX, TEMPORARY_PREFIX, User};
use weir_engine::{BranchOwner, DestinationId, Engine};

/// Who is at the other end.
#[derive(Clone, Debug)]
pub enum Principal {
    /// Where `allowAnonymous` is set.
    Anonymous,
    User(Arc<User>),
    /// A bridge, a listener or the operator.
    Internal {
        namespace: String,
        name: String,
    },
}

impl Principal {
    pub fn name(&self) -> &str {
        match self {
            Self::Anonymous => "anonymous",
            Self::User(user) => &user.login,
            Self::Internal { name, .. } => name,
        }
    }

    pub fn namespace<'a>(&'a self, broker: &'a BrokerSettings) -> &'a str {
        match self {
            Self::Anonymous => &broker.namespace,
            Self::User(user) => &user.id.namespace,
            Self::Internal { namespace, .. } => namespace,
        }
    }

    /// Whether the destinations of `namespace` exist, as far as this principal can tell.
    pub fn reaches(&self, broker: &BrokerSettings, namespace: &str) -> bool {
        broker.reaches(self.namespace(broker), namespace)
    }

    /// Whether its permissions allow the action. It must also [reach](Self::reaches) the destination's namespace.
    pub fn is_allowed(&self, action: Action, address: &str) -> bool {
        match self {
            // The topic that holds subscriptions to patterns has messages of any address.
            Self::User(user) if address.starts_with(PATTERN_SUBSCRIPTIONS_PREFIX) => user.may(action, "*"),
            Self::User(user) => user.may(action, address),
            Self::Anonymous | Self::Internal { .. } => true,
        }
    }

    /// Whether its permissions show it an address's messages and clients.
    pub fn may_look_into(&self, address: &str) -> bool {
        self.is_allowed(Action::Browse, address) || self.is_allowed(Action::Manage, address)
    }

    pub fn may(&self, broker: &BrokerSettings, action: Action, destination: &Destination) -> bool {
        self.reaches(broker, &destination.id.namespace) && self.is_allowed(action, &destination.address)
    }

    /// Whether it may end something that uses these destinations. That takes Manage on each that is not temporary, or on `*`
    /// if there is none.
    pub(crate) fn manages_all(&self, engine: &Engine, used: impl Iterator<Item = DestinationId>) -> bool {
        let owners = used.filter_map(|id| engine.owner(id));
        let mut declared = owners.filter(|(_, _, address)| !address.starts_with(TEMPORARY_PREFIX)).peekable();
        if declared.peek().is_none() {
            return self.is_allowed(Action::Manage, "*");
        }
        declared.all(|(owner, _, address)| {
            self.reaches(&engine.configuration().broker, &owner.namespace) && self.is_allowed(Action::Manage, address)
        })
    }

    /// The login of its User, if it is one.
    pub(crate) fn login(&self) -> Option<String> {
        if let Self::User(user) = self { Some(user.login.clone()) } else { None }
    }

    pub(crate) fn branch_owner(&self, broker: &BrokerSettings) -> BranchOwner {
        BranchOwner { namespace: self.namespace(broker).into(), login: self.login() }
    }
}
