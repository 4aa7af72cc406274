//! All that connections have in common.

use std::net::SocketAddr;

use weir_config::audit::{self, AuditRecord, Outcome};

use crate::admission::Admission;
use crate::backend::Backend;
use crate::links::LinkRegistry;
use crate::security::LoginError;

/// The frontend owns this and lends it to one connection at a time. A connection hands on only the parts.
pub(crate) struct Shared {
    pub backend: Backend,
    pub admission: Admission,
    pub registry: LinkRegistry,
}

impl Shared {
    pub(crate) fn record_failed_login(&mut self, login: &str, client: Option<SocketAddr>, error: LoginError) {
        self.admission.counters.failed_logins += 1;
        let total = self.admission.counters.failed_logins;
        // A name that no User has may be a password that was typed into the wrong field.
        let user = self.admission.directory.user(login).map(|user| user.login.clone()).unwrap_or_default();
        let (client, result) =
            (client.map(|it| it.ip().to_canonical().to_string()).unwrap_or_default(), error.to_string());
        // After the first few there is one line for each doubling, so that guessing cannot fill the log.
        if total < 16 || total.is_power_of_two() {
            tracing::info!(user, client, total, cause = result, "a login failed");
        }
        let (action, outcome) = (audit::LOGIN.into(), Outcome::Refused);
        self.backend.engine.audit(AuditRecord { user, client, action, outcome, result, ..AuditRecord::default() });
    }
}
