//! Checks that a Queue or a Topic may have the address, the pattern and the aliases that it asks for.

use weir_config::{self as config, DestinationKind, pattern};

use super::{
    Fault,
    claims::{Claims, Declared},
    scope::Scope,
    values,
};
use crate::{
    OnDemand,
    resources::{name_of, namespace_of},
};

const ALIASES: &str = "spec.aliases";

/// Returns the destination's address, or its pattern in the one spelling that the broker knows.
pub(super) fn check(scope: &Scope, claims: &Claims, index: usize) -> Result<String, Fault> {
    let own = &claims.declared[index];
    let field = if own.is_pattern { "spec.addressPattern" } else { "spec.address" };
    let address = if own.is_pattern {
        check_pattern(own, field)?
    } else {
        values::address(own.address, field)?;
        own.address.into()
    };
    if own.has_forbidden_wildcard(&scope.key.namespace) {
        let message = if own.is_pattern {
            "outside the Broker's namespace a pattern must not start with a wildcard, which would take other tenants' addresses"
        } else {
            "outside the Broker's namespace an address must have no part that is *, > or #; for a pattern, use addressPattern"
        };
        return Err(Fault::new("Forbidden", field, message));
    }
    for alias in own.aliases {
        values::address(alias, ALIASES)?;
        if pattern::has_wildcard(alias) || pattern::split_kind(alias).0.is_some() {
            let message = format!("{alias:?} must not be a pattern, or start with queue:// or topic://");
            return Err(Fault::invalid(ALIASES, message));
        }
    }
    let Some(loss) = claims.loss(index) else { return Ok(address) };
    let holder = describe(scope, own, &claims.declared[loss.holder]);
    Err(match (loss.alias, holder) {
        (Some(alias), holder) => {
            let holder = holder.unwrap_or_else(|| "a resource in another namespace".into());
            Fault::new("AliasConflict", ALIASES, format!("the name {alias:?} is held by {holder}"))
        }
        (None, Some(holder)) => {
            Fault::new("AddressClaimed", field, format!("address {address:?} is held by the older {holder}"))
        }
        (None, None) => {
            let message = format!("address {address:?} is held by an older resource in another namespace");
            Fault::new("AddressClaimed", field, message)
        }
    })
}

fn check_pattern(own: &Declared, field: &str) -> Result<String, Fault> {
    let pattern = values::pattern(own.address, field)?;
    if pattern::split_kind(&pattern).0.is_some() {
        return Err(Fault::invalid(field, "must not start with queue:// or topic://"));
    }
    if !own.aliases.is_empty() || !own.copy_from.is_empty() {
        return Err(Fault::invalid(field, "cannot be set together with aliases or copyFrom"));
    }
    Ok(pattern)
}

/// The kind and the name of the resource that holds a name, unless a tenant may not know of it.
fn describe(scope: &Scope, own: &Declared, holder: &Declared) -> Option<String> {
    let (namespace, theirs) = (namespace_of(own.metadata), namespace_of(holder.metadata));
    if namespace != theirs && namespace != scope.key.namespace {
        return None;
    }
    Some(format!("{} {theirs}/{}", holder.resource_kind(), name_of(holder.metadata)))
}

/// The bounds of a pattern, and the same with their defaults filled in. A topic has none unless it asks for them.
pub(super) fn on_demand(declared: &Declared) -> Result<Option<(config::OnDemand, OnDemand)>, Fault> {
    const FIELD: &str = "spec.onDemand.idleTime";
    if !declared.is_pattern || (declared.kind == DestinationKind::Topic && declared.on_demand.is_none()) {
        return Ok(None);
    }
    let given = declared.on_demand.cloned().unwrap_or_default();
    let maximum = given.maximum.unwrap_or(config::OnDemand::default().maximum);
    let idle_time = given.idle_time.unwrap_or_else(|| "1h".into());
    let idle_time_ms = values::milliseconds(&idle_time, FIELD)?;
    if idle_time_ms < 1000 {
        return Err(Fault::invalid(FIELD, "must be at least 1s"));
    }
    Ok(Some((
        config::OnDemand { maximum, idle_time_ms },
        OnDemand { maximum: Some(maximum), idle_time: Some(idle_time) },
    )))
}
