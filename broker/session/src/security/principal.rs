//! Who has logged in, and what that allows.

use std::sync::Arc;

use weir_config::{Action, BrokerSettings, Destination, User};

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
}
