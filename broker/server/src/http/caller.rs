//! Who is asking.

use std::net::SocketAddr;
use std::sync::Arc;

use http::HeaderMap;
use weir_config::admin::ACTOR_HEADER;
use weir_config::audit::{self, AuditRecord};
use weir_config::{Action, Configuration};

use super::reply::Failure;
use crate::Handle;
use crate::core::Core;
use crate::security::Principal;

const ACTOR_CHARACTERS_MAX: usize = 200;

#[derive(Clone)]
pub(super) struct Caller {
    pub handle: Handle,
    pub principal: Principal,
    /// Who holds the token that the principal logged in with, if any.
    pub person: String,
    pub client: SocketAddr,
}

impl Caller {
    /// Whoever holds the control port's token: the operator, another member, or a person who may read its Secret.
    pub(super) fn in_control(handle: &Handle, client: SocketAddr, headers: &HeaderMap) -> Self {
        let namespace = handle.configuration().broker.namespace.clone();
        let name = match headers.get(ACTOR_HEADER).and_then(|value| value.to_str().ok()) {
            None => "operator".into(),
            Some(audit::BROKER) => audit::BROKER.into(),
            Some(actor) => format!("control:{actor:.ACTOR_CHARACTERS_MAX$}"),
        };
        let principal = Principal::Internal { namespace, name };
        Self { handle: handle.clone(), principal, person: String::new(), client }
    }

    pub(super) fn configuration(&self) -> Arc<Configuration> {
        self.handle.configuration()
    }

    /// Runs short work on the core's thread.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core, &Principal) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let principal = self.principal.clone();
        self.handle.call(move |core| work(core, &principal)).await?
    }

    /// Checks that the caller may do what concerns every destination of every namespace. It goes by the present
    /// configuration, so it also says whether an earlier login still holds.
    pub(super) fn check_manages_broker(&self, what: &str) -> Result<(), Failure> {
        let configuration = self.configuration();
        let is_allowed = match &self.principal {
            Principal::Internal { .. } => true,
            Principal::Anonymous => configuration.broker.allow_anonymous,
            Principal::User(user) => configuration.users.iter().any(|now| {
                (&now.id, &now.verifier, &now.token_holder) == (&user.id, &user.verifier, &user.token_holder)
                    && now.id.namespace == configuration.broker.namespace
                    && now.may(Action::Manage, "*")
            }),
        };
        if is_allowed {
            return Ok(());
        }
        Err(Failure::forbidden(format!("{what} takes a User of the Broker's namespace with Manage on \"*\"")))
    }

    /// The record of something that the caller has done.
    pub(super) fn record(&self, action: &str, detail: impl Into<String>) -> AuditRecord {
        AuditRecord {
            user: self.principal.name().into(),
            person: self.person.clone(),
            client: self.client.ip().to_canonical().to_string(),
            action: action.into(),
            detail: detail.into(),
            ..AuditRecord::default()
        }
    }
}
