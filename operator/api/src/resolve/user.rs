use weir_config as config;

use super::{Fault, Verifiers, scope::Scope, verdict::id_of};
use crate::{Action, ConnectionFactory, User};

/// The user, and a fault if its factory is missing.
pub(super) fn resolve(
    scope: &Scope,
    user: &User,
    verifiers: &mut Verifiers,
) -> Result<(config::User, Option<Fault>), Fault> {
    let id = id_of(&user.metadata);
    let password = scope.secret(&id.namespace, &user.secret().name, "spec.secretName")?.credential("password")?;
    let permissions = user.spec.permissions.iter().map(|permission| config::Permission {
        address: permission.address.clone(),
        allow: permission.allow.iter().copied().map(action).collect(),
    });
    let reference = user.spec.connection_factory_ref.as_ref();
    let factory =
        scope.uid_of::<ConnectionFactory>(&id.namespace, reference, "FactoryNotFound", "spec.connectionFactoryRef");
    let resolved = config::User {
        login: user.login(scope.key),
        verifier: verifiers.get(&id.uid, password),
        factory: factory.clone().unwrap_or_default(),
        permissions: permissions.collect(),
        id,
    };
    Ok((resolved, factory.err()))
}

fn action(action: Action) -> config::Action {
    match action {
        Action::Send => config::Action::Send,
        Action::Receive => config::Action::Receive,
        Action::Browse => config::Action::Browse,
        Action::Manage => config::Action::Manage,
        Action::Impersonate => config::Action::Impersonate,
    }
}
