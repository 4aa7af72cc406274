//! The head that a message has when it leaves the bridge. Its body is never touched.

use std::fmt::Write;

use weir_amqp::codec::{Item, Items, Map, Reader, Writer};
use weir_amqp::message::{Head, Header, Property, jms, section};
use weir_config::{Bridge, DestinationKind};

use crate::peer::Peer;
use crate::plan::{MESSAGE_ID, Plan};

const REDELIVERY_LIMIT: &str = "weir_redelivery_limit";
const DEFAULT_PRIORITY: u8 = 4;
/// Annotations that told the source where and when to deliver, or that count its deliveries.
const SPENT_ANNOTATIONS: [&str; 8] = [
    jms::DELIVERY_TIME,
    jms::DELIVERY_DELAY,
    jms::DESTINATION_KIND,
    "x-exchange",
    "x-routing-key",
    "x-cc",
    "x-delivery-count",
    "x-acquired-count",
];

pub(crate) struct Rewriter {
    preserve: bool,
    address: String,
    kind: DestinationKind,
    /// The only user id that the target takes, where it has such a rule.
    only_user: Option<Vec<u8>>,
    id: String,
    id_prefix_bytes: usize,
    ids_made: u64,
}

impl Rewriter {
    /// `granted` holds the properties of the target's attach.
    pub(crate) fn new(bridge: &Bridge, plan: &Plan, granted: &Map) -> Self {
        let login = bridge.target.remote.as_ref().and_then(|remote| remote.credentials.as_ref());
        let login = login.map(|credentials| credentials.username.clone().into_bytes());
        let takes_any_user = match (&plan.target, granted.get("weir:may-impersonate")) {
            (Peer::Weir { .. }, Some(answer)) => answer == Item::Bool(true),
            // The first release does not say, but allows it to the logins that the operator gives bridges.
            (Peer::Weir { .. }, None) => login.as_ref().is_none_or(|login| login.starts_with(b"bridge:")),
            (peer, _) => *peer != Peer::RabbitMq,
        };
        let mut random = [0; 16];
        if ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut random).is_err() {
            random = fastrand::u128(..).to_be_bytes();
        }
        let id = format!("ID:{}:", jms::uuid(&random));
        Self {
            preserve: bridge.preserve_message_properties,
            address: plan.target.address(&bridge.target),
            kind: bridge.target.kind,
            only_user: if takes_any_user { None } else { Some(login.unwrap_or_default()) },
            id_prefix_bytes: id.len(),
            id,
            ids_made: 0,
        }
    }

    /// Appends the new head. `mark` is a property to set, and `id` replaces the message's id.
    pub(crate) fn write(
        &mut self,
        head: &Head<'_>,
        mark: Option<(&str, &str)>,
        id: Option<[u8; 16]>,
        now_ms: i64,
        output: &mut Vec<u8>,
    ) {
        let (id, mark) = match mark {
            Some((MESSAGE_ID, value)) => (Some(format!("ID:{value}")), None),
            _ => (id.map(|id| format!("ID:{}", jms::uuid(&id))), mark),
        };
        self.header(head, now_ms).encode(output);
        let mut writer = Writer::new(output);
        writer.descriptor(section::MESSAGE_ANNOTATIONS).map(|entries| {
            copy_entries(head, section::MESSAGE_ANNOTATIONS, entries, |key| !SPENT_ANNOTATIONS.contains(&key));
            entries.symbol(jms::DESTINATION_KIND).byte((self.kind == DestinationKind::Topic).into());
        });
        writer.composite(section::PROPERTIES, |fields| self.properties(head, id.as_deref(), now_ms, fields));

        let application = head.section(section::APPLICATION_PROPERTIES);
        let limit_goes = !self.preserve && head.application_property(REDELIVERY_LIMIT).is_some();
        if limit_goes || mark.is_some() {
            let stays =
                |key: &str| !(limit_goes && key == REDELIVERY_LIMIT) && mark.is_none_or(|(name, _)| key != name);
            writer.descriptor(section::APPLICATION_PROPERTIES).map(|entries| {
                copy_entries(head, section::APPLICATION_PROPERTIES, entries, stays);
                if let Some((name, value)) = mark {
                    entries.string(name).string(value);
                }
            });
        } else if !application.is_empty() {
            writer.descriptor(section::APPLICATION_PROPERTIES).raw(application);
        }
    }

    fn header(&self, head: &Head<'_>, now_ms: i64) -> Header {
        if !self.preserve {
            return Header { durable: true, priority: Some(DEFAULT_PRIORITY), ..Header::default() };
        }
        let Header { durable, priority, ttl_ms, .. } = head.header();
        // Some brokers read only the time to live, which would otherwise start again there.
        let ttl_ms = match head.property(Property::AbsoluteExpiryTime).integer().filter(|expiry| *expiry > 0) {
            Some(expiry) => u32::try_from(expiry.saturating_sub(now_ms).max(1)).ok(),
            None => ttl_ms,
        };
        Header { durable, priority, ttl_ms, ..Header::default() }
    }

    fn properties(&mut self, head: &Head<'_>, id: Option<&str>, now_ms: i64, fields: &mut Writer<'_>) {
        use Property::*;
        let mut old = members(head, section::PROPERTIES);
        let foreign_user = |user: &Vec<u8>| head.property(UserId) != Item::Binary(user);
        let user_goes = self.only_user.as_ref().is_some_and(foreign_user);
        for property in Property::ALL {
            let value = old.raw().and_then(Result::ok);
            match (property, self.preserve) {
                (To, _) => fields.string(&self.address),
                (MessageId, _) if let Some(id) = id => fields.string(id),
                (MessageId, false) => fields.string(self.fresh_id()),
                (CreationTime, false) => fields.timestamp(now_ms),
                (UserId | AbsoluteExpiryTime | GroupId | GroupSequence, false) => fields.null(),
                (UserId, true) if user_goes => fields.null(),
                _ => fields.option(value, Writer::raw),
            };
        }
    }

    fn fresh_id(&mut self) -> &str {
        self.ids_made += 1;
        self.id.truncate(self.id_prefix_bytes);
        _ = write!(self.id, "{}", self.ids_made);
        &self.id
    }
}

fn members<'a>(head: &Head<'a>, code: u64) -> Items<'a> {
    match Reader::new(head.section(code)).item() {
        Ok(Item::List(items) | Item::Map(items)) => items,
        _ => Items::default(),
    }
}

fn copy_entries(head: &Head<'_>, code: u64, entries: &mut Writer<'_>, stays: impl Fn(&str) -> bool) {
    let mut old = members(head, code);
    while let (Some(Ok(key)), Some(Ok(value))) = (old.raw(), old.raw()) {
        if Reader::new(key).item().ok().and_then(Item::text).is_none_or(&stays) {
            entries.raw(key).raw(value);
        }
    }
}
