//! Finding a destination or a connection factory by a name from JNDI.

use weir_amqp::{Error, condition};
use weir_config::{ConnectionFactory, DestinationKind, ResourceId};
use weir_engine::Engine;

use crate::client::Client;

/// Returns the kind of what has this address, resource name or alias, with its address or, for a factory, its name.
///
/// A resource's name is unique only in its namespace, so only the client's own namespace is searched for one.
pub(super) fn look_up(engine: &Engine, client: &Client, name: &str) -> Result<(&'static str, String), Error> {
    let configuration = engine.configuration();
    let has_name = |id: &ResourceId| id.name == name && id.namespace == client.namespace;
    let answer =
        |kind, address: &str| Ok((if kind == DestinationKind::Queue { "queue" } else { "topic" }, address.into()));
    let found = client.find(engine, name, None).ok().filter(|found| !found.temporary);
    if let Some(found) = found.as_ref().filter(|found| found.settings.address_pattern.is_none()) {
        return answer(found.settings.kind, found.address());
    }
    if let Some(destination) = configuration.destinations.iter().find(|it| has_name(&it.id) && !it.is_queue_pattern()) {
        return answer(destination.kind, &destination.address);
    }
    let mut factories = configuration.factories.iter().filter(|it| it.id.namespace == client.namespace);
    let is_called = |it: &&ConnectionFactory| it.id.name == name || it.aliases.iter().any(|alias| alias == name);
    // The factory that binds the client may be the Broker's default one, in another namespace.
    if let Some(factory) = factories.find(is_called).or(Some(&*client.factory).filter(is_called)) {
        return Ok(("factory", factory.id.name.clone()));
    }
    // WebLogic's JNDI takes a dot and a slash for the same separator, so programs spell one name both ways.
    let with_slashes = name.replace('.', "/");
    let is_respelled = |alias: &String| alias.replace('.', "/") == with_slashes;
    let aliases = configuration.destinations.iter().flat_map(|it| it.aliases.iter().chain([&it.address]));
    if let Some(found) = aliases.filter(|it| is_respelled(it)).find_map(|it| client.find(engine, it, None).ok())
        && found.settings.address_pattern.is_none()
    {
        return answer(found.settings.kind, found.address());
    }
    let mut factories = configuration.factories.iter().filter(|it| it.id.namespace == client.namespace);
    if let Some(factory) = factories.find(|it| it.aliases.iter().any(is_respelled)) {
        return Ok(("factory", factory.id.name.clone()));
    }
    // A pattern comes last, since one such as `>` would otherwise hide every other name.
    if let Some(found) = found.or_else(|| client.find_source(engine, name, None).ok().filter(|it| it.named.is_some())) {
        return answer(found.settings.kind, found.address());
    }
    Err(Error::new(condition::NOT_FOUND, format!("no queue, topic or connection factory has the name {name:?}")))
}
