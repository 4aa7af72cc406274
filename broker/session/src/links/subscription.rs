//! Which subscription an attach means, and links that name a subscription and no source.

use weir_amqp::connection::LinkId;
use weir_amqp::frame::{Attach, NO_LOCAL_FILTER, SettleMode, Source};
use weir_amqp::{Error, condition};
use weir_config::{Action, Destination, DestinationKind};
use weir_engine::{AddressFilter, ConsumerOptions, Engine, SubscribeError, Subscription, SubscriptionKey};

use super::link::{Attached, Link, Lookup};
use super::temporaries::Temporaries;
use crate::backend::Backend;
use crate::client::Client;
use crate::consumer::{Consumer, LinkOptions};
use crate::errors::subscribe_error;
use crate::security::Principal;
use crate::terminus::asks_to_last;

/// The capability that every answer to a receiver offers.
pub(super) const SHARED_SUBSCRIPTIONS: &str = "SHARED-SUBS";

/// The subscription that an attach to a topic asks for.
pub(super) fn subscription_for(
    engine: &Engine,
    client: &Client,
    link: LinkId,
    attach: &Attach,
    source: &Source,
    selector: String,
) -> Subscription {
    let shared = source.has("shared");
    let durable_key = if shared {
        durable_key(client, shared_name(&attach.name), source.has("global"))
    } else {
        durable_key(client, &attach.name, false)
    };
    // A link that finds its durable subscription resumes it, since a new one would leave that one's messages behind.
    let lasts = asks_to_last(source) || engine.subscription_cursor(&durable_key).is_some();
    let key = if source.durable > 0 && !source.dynamic && lasts {
        durable_key
    } else if shared {
        SubscriptionKey { durable: false, ..durable_key }
    } else {
        // The name is unique across members, because the home member keeps the subscriptions of all.
        let members = engine.configuration().members.as_ref();
        let member = members.map(|members| format!("m{}.", members.index)).unwrap_or_default();
        let name = format!("{member}{}.{}", client.connection.0, link.number());
        SubscriptionKey { name, durable: false, ..durable_key }
    };
    let no_local = if source.filter(NO_LOCAL_FILTER).is_some() { Some(client.id.to_string()) } else { None };
    Subscription { key, shared, selector, no_local, filter: None }
}

/// A global subscription belongs to its namespace, and any other to one client id in it.
fn durable_key(client: &Client, name: &str, is_global: bool) -> SubscriptionKey {
    let owner = if is_global { None } else { Some(client.id.to_string()) };
    SubscriptionKey { namespace: client.namespace.clone(), client: owner, name: name.into(), durable: true }
}

/// The links of a shared subscription have its name, and differ in what follows a bar.
fn shared_name(link_name: &str) -> &str {
    link_name.split('|').next().unwrap_or_default()
}

/// Nobody may replace or end a subscription to a topic that they cannot receive from.
pub(super) fn authorize_subscriber(engine: &Engine, client: &Client, key: &SubscriptionKey) -> Result<(), Error> {
    if let Some(Principal::User(user)) = &client.principal
        && !engine.may_use_subscription(key, user)
    {
        let description = format!("user {:?} lacks the permission Receive on the subscription's topic", user.login);
        return Err(Error::new(condition::UNAUTHORIZED_ACCESS, description));
    }
    Ok(())
}

/// A subscription by address goes on collecting what its filter permits, so a client must be allowed all of that.
pub(super) fn authorize_filter(client: &Client, filter: &AddressFilter) -> Result<(), Error> {
    if filter.is_within(&client.address_filter(&filter.address).permitted) {
        return Ok(());
    }
    let description =
        format!("the user lacks the permission Receive on a part of {:?} that the subscription gets", filter.address);
    Err(Error::new(condition::UNAUTHORIZED_ACCESS, description))
}

/// A receiver with no source asks for a durable subscription by name, most often in order to end it.
pub(super) fn attach_lookup(
    backend: &mut Backend,
    client: &Client,
    link: &mut Link,
    attach: &Attach,
) -> Attached<Lookup> {
    let is_global = attach.desired.iter().any(|capability| capability == "global");
    let keys =
        [durable_key(client, &attach.name, is_global), durable_key(client, shared_name(&attach.name), is_global)];
    let found = match keys.iter().find_map(|key| backend.engine.subscription(key)) {
        Some((subscription, topic)) => Some((subscription.clone(), subscription.address(&topic.address).into())),
        None if backend.engine.is_away() => link.look_up_at_home(backend, client, keys.into())?,
        None => return Err(subscribe_error(SubscribeError::Unknown)),
    };
    let Some((subscription, address)) = found else { return Ok(None) };
    authorize_subscriber(&backend.engine, client, &subscription.key)?;

    let capabilities = [("topic", true), ("shared", subscription.shared), ("global", is_global)];
    let mut source = Source {
        address: Some(address.clone()),
        durable: 2,
        distribution_mode: Some("copy".into()),
        expiry_policy: Some("never".into()),
        capabilities: capabilities.into_iter().filter(|(_, has)| *has).map(|(name, _)| name.into()).collect(),
        ..Source::default()
    };
    if !subscription.selector.is_empty() {
        source.set_selector(&subscription.selector);
    }
    if subscription.no_local.is_some() {
        source.set_no_local();
    }
    link.set_durable(subscription.key.clone());
    link.set_filter(subscription.filter.clone());
    let is_presettled = attach.settle_mode == SettleMode::Settled;
    let lookup = Lookup { subscription, address, is_presettled, message_bytes_max: attach.max_message_size };
    let answer = Attach { source: Some(source), offered: vec![SHARED_SUBSCRIPTIONS.into()], ..attach.answer() };
    Ok(Some((answer, lookup)))
}

/// Makes a consumer for a link that named only its subscription and has now given credit. AMQP calls this recovering
/// the link.
pub(super) fn recover_consumer(
    engine: &mut Engine,
    client: &Client,
    temporaries: &Temporaries,
    lookup: &Lookup,
) -> Result<Consumer, Error> {
    if engine.is_away() {
        let description = "only the home member, member 0, serves a link with no source; attach with the source";
        return Err(Error::new(condition::NOT_IMPLEMENTED, description));
    }
    let resolved = client.find_source(engine, &lookup.address, Some(DestinationKind::Topic))?;
    client.authorize_receive(engine, &resolved, Action::Receive, temporaries.creator(resolved.id))?;
    let unknown = || subscribe_error(SubscribeError::Unknown);
    // Without this check, subscribing would bring back a subscription that has been ended or changed since the attach.
    let found = engine.subscription(&lookup.subscription.key);
    let is_moved =
        |found: &Subscription, topic: &Destination| found.filter.is_none() && topic.id != resolved.settings.id;
    if found.is_none_or(|(found, topic)| *found != lookup.subscription || is_moved(found, topic)) {
        return Err(unknown());
    }
    if let Some(filter) = &lookup.subscription.filter {
        authorize_filter(client, filter)?;
    }
    let cursor =
        engine.subscribe(resolved.id, &lookup.subscription, false).map_err(subscribe_error)?.ok_or_else(unknown)?;
    let id = engine.add_consumer(cursor, ConsumerOptions::default()).ok_or_else(unknown)?;
    let Lookup { is_presettled, message_bytes_max, .. } = *lookup;
    Ok(Consumer::new(id, resolved.id, &LinkOptions { is_presettled, message_bytes_max, ..LinkOptions::default() }))
}
