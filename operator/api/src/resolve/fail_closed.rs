//! What the broker is told of a faulty resource. The broker keeps the last good limit, and never the last good
//! permission.
//!
//! The other half is in [`Update::resolve`], which the broker applies to the configuration that it has.

use weir_config::{Access, ResourceId, Update};

use super::scope::Scope;
use crate::Kind;

/// Adds a faulty resource to an update.
pub fn resource(update: &mut Update, kind: Kind, id: &ResourceId) {
    match kind {
        Kind::Queue | Kind::Topic => {
            update.keep.insert(id.uid.clone());
        }
        Kind::MessageQuota | Kind::ConnectionFactory => {
            update.keep.insert(id.uid.clone());
            update.unusable_limits.push(id.clone());
        }
        Kind::Bridge | Kind::Listener => {
            update.stop.insert(id.uid.clone());
        }
        // A faulty user is left out, and so cannot log in. The other two kinds have no entries in a configuration.
        Kind::User | Kind::Broker | Kind::DestinationTemplate => {}
    }
}

/// Adds a faulty Broker to an update. The broker keeps its settings, but admits only clients that the faulty Broker
/// would admit too.
pub(super) fn broker(update: &mut Update, scope: &Scope) {
    let spec = &scope.broker.spec;
    update.keep_settings = true;
    update.access = Some(Access {
        allow_anonymous: spec.allow_anonymous,
        allow_cleartext_passwords: spec.allow_cleartext_passwords,
        require_tls: scope.broker.requires_tls(),
        client_authority: scope.client_authority().ok().flatten(),
        oidc: spec.oidc.as_ref().map(|it| [it.issuer.clone(), it.audience.clone(), it.groups_claim.clone()]),
    });
}

/// Returns the uid to give a user whose factory is gone. It leads to the last good factory of that name, or else to one
/// that admits nobody.
pub(super) fn missing_factory(update: &mut Update, namespace: &str, name: &str) -> String {
    let uid = format!("missing:{namespace}/{name}");
    update.unusable_limits.push(ResourceId { namespace: namespace.into(), name: name.into(), uid: uid.clone() });
    uid
}
