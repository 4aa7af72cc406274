use weir_config as config;

use super::{Fault, Verifiers, scope::Scope, verdict::id_of};
use crate::{Action, ConnectionFactory, User};

pub(super) fn resolve(scope: &Scope, user: &User, verifiers: &mut Verifiers) -> Result<config::User, Fault> {
    let id = id_of(&user.metadata);
    let password = scope.secret(&id.namespace, &user.secret().name, "spec.secretName")?.credential("password")?;
    let permissions = user.spec.permissions.iter().map(|permission| config::Permission {
        address: permission.address.clone(),
        allow: permission.allow.iter().copied().map(action).collect(),
    });
    Ok(config::User {
        login: user.login(scope.key),
        verifier: verifiers.get(&id.uid, password),
        factory: scope.uid_of::<ConnectionFactory>(
            &id.namespace,
            user.spec.connection_factory_ref.as_ref(),
            "FactoryNotFound",
            "spec.connectionFactoryRef",
        )?,
        permissions: permissions.collect(),
        id,
    })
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
