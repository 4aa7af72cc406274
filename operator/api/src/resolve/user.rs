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
    let verifier = match user.secret() {
        Some(secret) => {
            let password = scope.secret(&id.namespace, &secret.name, "spec.secretName")?.credential("password")?;
            Some(verifiers.get(&id.uid, password))
        }
        None => None,
    };
    let permissions = user.spec.permissions.iter().map(|permission| config::Permission {
        address: permission.address.clone(),
        allow: permission.allow.iter().copied().map(action).collect(),
    });
    let reference = user.spec.connection_factory_ref.as_ref();
    let factory =
        scope.uid_of::<ConnectionFactory>(&id.namespace, reference, "FactoryNotFound", "spec.connectionFactoryRef");
    let resolved = config::User {
        login: user.login(scope.key),
        verifier,
        token_holder: token_holder(scope, user)?,
        factory: factory.clone().unwrap_or_default(),
        permissions: permissions.collect(),
        id,
    };
    Ok((resolved, factory.err()))
}

fn token_holder(scope: &Scope, user: &User) -> Result<Option<config::TokenHolder>, Fault> {
    let Some(oidc) = &user.spec.oidc else {
        return Ok(user.spec.service_account_name.clone().map(config::TokenHolder::ServiceAccount));
    };
    if scope.broker.spec.oidc.is_none() {
        return Err(Fault::new("ProviderNotSet", "spec.oidc", format!("Broker {} has no spec.oidc", scope.key)));
    }
    match (&oidc.subject, &oidc.group) {
        (Some(subject), None) => Ok(Some(config::TokenHolder::Subject(subject.clone()))),
        (None, Some(group)) => Ok(Some(config::TokenHolder::Group(group.clone()))),
        _ => Err(Fault::invalid("spec.oidc", "give either group or subject")),
    }
}

/// The fault of a ServiceAccount's user while the cluster's keys cannot be read. The broker goes on with those that it has.
pub(super) fn unreadable_keys(scope: &Scope, user: &User) -> Option<Fault> {
    let cause = user.spec.service_account_name.as_ref().and(scope.resources.cluster_issuer.as_ref()?.as_ref().err())?;
    let message = format!("the cluster's keys cannot be read, so only tokens with a key known earlier work: {cause}");
    Some(Fault::new("KeysUnreadable", "spec.serviceAccountName", message))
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
