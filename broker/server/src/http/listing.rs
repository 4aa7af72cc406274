//! Browsing: a page of a destination's messages, with their states.

use std::collections::HashMap;

use base64::prelude::*;
use http::StatusCode;
use serde_json::{Value, json};
use weir_amqp::codec::Item;
use weir_amqp::message::{Head, Property, jms};
use weir_config::Action;
use weir_config::status::MessageState;
use weir_engine::{Job, JobAction, Listed};
use weir_selector::Selector;

use super::reply::{self, Failure, Response};
use crate::Handle;
use crate::security::Principal;

const PAGE_MAX: u64 = 1000;

pub(super) async fn messages(handle: &Handle, principal: Principal, query: &str) -> Result<Response, Failure> {
    let query: HashMap<String, String> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let number = |name: &str| {
        query
            .get(name)
            .map(|text| text.parse::<u64>().map_err(|_| Failure::bad_request(format!("{name} must be a number"))))
            .transpose()
    };
    let address = query.get("address").ok_or_else(|| Failure::bad_request("address is required"))?.clone();
    let selector = query.get("selector").map(|text| Selector::parse(text)).transpose();
    let selector = selector.map_err(|error| Failure::bad_request(format!("invalid selector: {error}")))?;
    let named = |name: &String| {
        MessageState::ALL
            .into_iter()
            .find(|state| state.name() == name)
            .ok_or_else(|| Failure::bad_request(format!("{name:?} is not a state")))
    };
    let state = query.get("state").map(named).transpose()?;
    let (from, limit) = (number("after")?.unwrap_or(0), number("limit")?.unwrap_or(100).clamp(1, PAGE_MAX));
    let subscription = query.get("subscription").cloned();
    let found = handle.call(move |core| {
        let engine = &core.hub.engine;
        let place = engine
            .find(&address)
            .filter(|place| principal.reaches(&engine.configuration().broker, &place.settings.id.namespace));
        let place =
            place.ok_or_else(|| Failure::not_found(format!("no queue or topic has the address {address:?}")))?;
        if !principal.is_allowed(Action::Browse, &address) && !principal.is_allowed(Action::Manage, &address) {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                format!("user {:?} lacks the permission Browse on {address:?}", principal.name()),
            ));
        }
        let cursor = subscription.map(|name| {
            let named = engine
                .cursors(place.id)
                .into_iter()
                .find(|cursor| cursor.subscription.as_ref().is_some_and(|found| found.key.name == name));
            named
                .map(|found| found.cursor)
                .ok_or_else(|| Failure::not_found(format!("{address:?} has no subscription {name:?}")))
        });
        Ok((place.id, cursor.transpose()?))
    });
    let (destination, cursor) = found.await??;
    let action = JobAction::List { bodies: false };
    let report = handle
        .run_job(Job { destination, cursor, selector, state, sequences: None, from, until: None, limit, action })
        .await?;
    Ok(reply::json(&json!({ "messages": report.listed.iter().map(describe).collect::<Vec<_>>(), "next": report.next })))
}

fn describe(listed: &Listed) -> Value {
    let (head, facts) = (Head::parse(&listed.head).unwrap_or_default(), listed.facts);
    let properties: serde_json::Map<_, _> =
        head.application_properties().map(|(name, item)| (name.to_owned(), value(item))).collect();
    json!({
        "sequence": listed.sequence,
        "states": listed.states,
        "deliveryCount": listed.delivery_count,
        "properties": properties,
        "messageId": jms::message_id(&head),
        "correlationId": jms::correlation_id(&head),
        "type": head.property(Property::Subject).text(),
        "groupId": head.property(Property::GroupId).text(),
        "size": facts.size,
        "durable": facts.durable,
        "priority": facts.priority,
        "storedAtMs": facts.stored_at_ms,
        "expiresAtMs": facts.expires_at_ms,
        "dueAtMs": facts.due_at_ms,
    })
}

fn value(item: Item<'_>) -> Value {
    match item {
        Item::Bool(value) => value.into(),
        Item::ULong(value) => value.into(),
        Item::Float(value) => value.into(),
        Item::Double(value) => value.into(),
        Item::Char(value) => char::from_u32(value).map(String::from).into(),
        Item::String(text) | Item::Symbol(text) => text.into(),
        Item::Uuid(bytes) => jms::uuid(bytes).into(),
        Item::Binary(bytes) | Item::Decimal(bytes) => BASE64_STANDARD.encode(bytes).into(),
        _ => item.integer().into(),
    }
}
