//! Answers the attach of a client that wants to receive from a queue, to browse one, or to subscribe to a topic.

use weir_amqp::codec::{Encoded, Item};
use weir_amqp::frame::{Attach, SELECTOR_FILTER, SettleMode, Source};
use weir_amqp::{Error, condition};
use weir_config::{Action, DestinationKind};
use weir_engine::{ConsumerOptions, CursorId, DestinationInfo, Resume, Settlement, SubscribeError, Subscription};
use weir_member::REMOTE_BROWSES_MAX;
use weir_selector::Selector;

use super::bridge_locks::{BridgeLock, BridgeLocks};
use super::context::LinkContext;
use super::link::{Attached, Link, ensure_made};
use super::subscription::{SHARED_SUBSCRIPTIONS, authorize_subscriber, subscription_for};
use crate::consumer::{Consumer, LinkOptions};
use crate::errors::{limit_error, subscribe_error};
use crate::security::digest;
use crate::terminus::source_in_force;

pub(super) fn attach_consumer(
    cx: &mut LinkContext<'_>,
    link: &mut Link,
    attach: &Attach,
    source: &Source,
) -> Attached<Consumer> {
    let mut selector = parse_selector(source)?;
    let Some(mut resolved) =
        link.resolve(cx, attach.role, source.address.as_deref(), source.dynamic, &source.capabilities)?
    else {
        return Ok(None);
    };
    let is_topic = resolved.settings.kind == DestinationKind::Topic;
    let is_browser = !is_topic && source.distribution_mode.as_deref() == Some("copy");
    let action = if is_browser { Action::Browse } else { Action::Receive };
    cx.client.authorize_receive(&cx.backend.engine, &resolved, action, cx.registry.temporaries.creator(resolved.id))?;
    if !ensure_made(&mut cx.backend.engine, &mut resolved)? {
        return Ok(None);
    }
    let resume = if is_browser { None } else { parse_resume(attach) };

    let mut subscription = None;
    let cursor = if is_topic {
        // On a topic the selector belongs to the subscription, and not to the consumer.
        let text = selector.take().map(|(_, text)| text).unwrap_or_default();
        let mut wanted = subscription_for(&cx.backend.engine, cx.client, link.key().link, attach, source, text);
        wanted.filter = resolved.named.as_deref().map(|address| cx.client.address_filter(address));
        link.set_filter(wanted.filter.clone());
        let Some(cursor) = subscribe(cx, link, &resolved, &wanted, resume)? else { return Ok(None) };
        subscription = Some(wanted);
        cursor
    } else {
        resolved.id.queue_cursor()
    };
    if !lock_source(&mut cx.registry.bridge_locks, link, cursor, resume) {
        return Ok(None);
    }

    let (engine, members) = (&mut cx.backend.engine, &mut cx.backend.members);
    let in_doubt = resume.map_or(0, |resume| engine.in_doubt_elsewhere(cursor, resume));
    let selector_text = selector.as_ref().map(|(_, text)| text.clone());
    let skips_delay = attach.properties.get("weir:immediate-redelivery") == Some(Item::Bool(true));
    let consume = ConsumerOptions { browse: is_browser, selector, resume, skips_delay };
    let id = engine.add_consumer(cursor, consume).ok_or_else(|| subscribe_error(SubscribeError::Unknown))?;
    let mut remote_browse = None;
    if is_browser && !resolved.temporary && members.has_links() {
        remote_browse = members.begin_remote_browse(&resolved, selector_text);
        if remote_browse.is_none() {
            engine.remove_consumer(id, Settlement::Release);
            let description =
                format!("{REMOTE_BROWSES_MAX} browsers of a member may have other members' parts still to see");
            return Err(limit_error("browsers", description));
        }
    }

    let is_presettled = is_browser || attach.settle_mode == SettleMode::Settled;
    let mut answer = Attach {
        source: Some(source_in_force(source, &resolved, subscription.as_ref(), is_browser)),
        settle_mode: if is_presettled { SettleMode::Settled } else { SettleMode::Unsettled },
        offered: vec![SHARED_SUBSCRIPTIONS.into()],
        ..attach.answer()
    };
    if in_doubt > 0 {
        answer.properties.set("weir:in-doubt-elsewhere", Encoded::long(in_doubt as i64));
    }
    if let Some(Subscription { key, .. }) = subscription
        && key.durable
    {
        link.set_durable(key);
    }
    let (default_outcome, message_bytes_max) = (source.default_outcome.as_ref(), attach.max_message_size);
    let options = LinkOptions { is_browser, is_presettled, default_outcome, message_bytes_max, remote_browse };
    Ok(Some((answer, Consumer::new(id, resolved.id, &options))))
}

/// Returns the subscription's cursor, or `None` if the attach has to be tried again later.
fn subscribe(
    cx: &mut LinkContext<'_>,
    link: &mut Link,
    topic: &DestinationInfo,
    subscription: &Subscription,
    resume: Option<Resume>,
) -> Result<Option<CursorId>, Error> {
    let (engine, client) = (&mut cx.backend.engine, cx.client);
    authorize_subscriber(engine, client, &subscription.key)?;
    if let Some(cursor) = engine.subscription_cursor(&subscription.key)
        && !lock_source(&mut cx.registry.bridge_locks, link, cursor, resume)
    {
        return Ok(None);
    }
    // The same names from another connection mean that the client has lost the first one (AMQP 1.0, 2.6.1).
    if let Some(subscriber) = engine.exclusive_subscriber(subscription)
        && !client.is_internal()
        && cx.registry.consumers.link_of(subscriber).is_none_or(|link| link.connection != client.connection)
    {
        engine.displace(subscriber);
        return Ok(None);
    }
    if engine.is_away() && !topic.temporary {
        return link.subscribe_at_home(cx, topic, subscription.clone());
    }
    // In JMS, a new selector starts a subscription afresh. But editing a bridge or a listener must drop no messages.
    let keeps_backlog = client.is_internal() || client.relay.is_some() || resume.is_some();
    engine.subscribe(topic.id, subscription, keeps_backlog).map_err(subscribe_error)
}

/// Returns whether the link may go on, which it may if it is no bridge's or has its bridge's lock.
fn lock_source(locks: &mut BridgeLocks, link: &mut Link, cursor: CursorId, resume: Option<Resume>) -> bool {
    match resume {
        Some(resume) => link.lock(locks, BridgeLock::Source(cursor, resume.bridge)),
        None => true,
    }
}

/// The source's selector, with its text.
fn parse_selector(source: &Source) -> Result<Option<(Selector, String)>, Error> {
    let Some(filter) = source.filter(SELECTOR_FILTER) else { return Ok(None) };
    let Some(text) = filter.text() else {
        return Err(Error::new(condition::INVALID_FIELD, "invalid selector: it is not a string"));
    };
    if text.trim().is_empty() {
        return Ok(None);
    }
    let selector = Selector::parse(text).map_err(|error| Error::new(condition::INVALID_FIELD, error.to_string()))?;
    Ok(Some((selector, text.to_owned())))
}

/// What a bridge says of itself and of how far its target has got. It is `None` for any other client.
fn parse_resume(attach: &Attach) -> Option<Resume> {
    let key = |name| attach.properties.get(name).and_then(Item::text).map(|text| digest(text.as_bytes()));
    let arrived = attach.properties.get("weir:arrived").and_then(|number| number.integer()?.try_into().ok());
    let frees_others = attach.properties.get("weir:free-in-doubt") == Some(Item::Bool(true));
    Some(Resume { frees_others, bridge: key("weir:bridge")?, target: key("weir:target").zip(arrived) })
}
