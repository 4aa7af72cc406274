//! Making the links that receive from the broker: consumers, browsers and subscribers.

use weir_amqp::codec::{Encoded, Item};
use weir_amqp::connection::LinkId;
use weir_amqp::frame::{Attach, NO_LOCAL_FILTER, SELECTOR_FILTER, SettleMode, Source};
use weir_amqp::{Error, condition};
use weir_config::{Action, DestinationKind};
use weir_engine::{Consume, Resume, Settlement, SubscribeError, Subscription, SubscriptionKey};
use weir_member::TOURS_MAX;
use weir_selector::Selector;

use super::Peer;
use super::attach::Attached;
use super::link::{Link, Role};
use super::opening::limit_error;
use super::outlet::Outlet;
use super::terminus::{asks_to_last, source_in_force};
use crate::frontend::{Hub, Seat};
use crate::security::digest;

/// What a link that named only a subscription needs, should it go on to receive from that.
pub(super) struct Lookup {
    subscription: Subscription,
    address: String,
    settled: bool,
    bytes_max: u64,
}

impl Peer {
    pub(super) fn attach_receiver(&mut self, hub: &mut Hub, id: LinkId, attach: &Attach) -> Attached {
        let Some(source) = &attach.source else { return self.look_up_subscription(hub, id, attach) };
        let selector = parse_selector(source)?;
        let Some(place) = self.resolve(hub, id, source.address.as_deref(), source.dynamic, &source.capabilities)?
        else {
            return Ok(None);
        };
        let is_topic = place.settings.kind == DestinationKind::Topic;
        let browse = !is_topic && source.distribution_mode.as_deref() == Some("copy");
        self.authorize(hub, &place, if browse { Action::Browse } else { Action::Receive })?;
        let (mut consume, mut durable) = (Consume { browse, ..Consume::default() }, None);
        let subscription = is_topic
            .then(|| self.subscription(hub, id, attach, source, selector.as_ref().map(|(_, text)| text.clone())));
        let applied = source_in_force(source, &place, subscription.as_ref(), browse);
        let cursor = if let Some(subscription) = subscription {
            // Editing a resource must not drop messages.
            let keep_backlog = !self.is_client() || resume(attach).is_some();
            self.check_subscriber(hub, &subscription.key)?;
            durable = subscription.key.durable.then(|| Box::new(subscription.key.clone()));
            if let Some(cursor) = hub.engine.subscription_cursor(&subscription.key)
                && !self.sit_at_source(hub, id, attach, cursor)
            {
                return Ok(None);
            }
            // The same names from another connection mean that the client has lost the first one (AMQP 1.0, 2.6.1).
            if let Some(rival) = hub.engine.rival_subscriber(&subscription)
                && self.is_client()
                && hub.consumers.get(&rival).is_none_or(|(peer, _)| *peer != self.id)
            {
                hub.engine.displace(rival);
                return Ok(None);
            }
            let cursor = if hub.engine.is_away() && !place.temporary {
                self.join(hub, id, &place, subscription)?
            } else {
                hub.engine.subscribe(place.id, &subscription, keep_backlog).map_err(subscribe_error)?
            };
            let Some(cursor) = cursor else { return Ok(None) };
            cursor
        } else {
            consume.selector = selector;
            place.id.queue_cursor()
        };
        if !browse && !self.sit_at_source(hub, id, attach, cursor) {
            return Ok(None);
        }
        consume.resume = resume(attach).filter(|_| !browse);
        let in_doubt = consume.resume.map_or(0, |resume| hub.engine.in_doubt_elsewhere(cursor, resume));
        consume.skips_delay = attach.properties.get("weir:immediate-redelivery") == Some(Item::Bool(true));
        let text = consume.selector.as_ref().map(|(_, text)| text.clone());
        let consumer =
            hub.engine.add_consumer(cursor, consume).ok_or_else(|| subscribe_error(SubscribeError::Unknown))?;
        let mut tour = None;
        if browse && !place.temporary && hub.members.has_links() {
            let Some(begun) = hub.members.begin_tour(&place, text) else {
                hub.engine.remove_consumer(consumer, Settlement::Release);
                let description =
                    format!("{TOURS_MAX} browsers of a member may have other members' parts still to see");
                return Err(limit_error("browsers", description));
            };
            hub.tours.insert(begun, (self.id, id));
            tour = Some(begun);
        }
        hub.consumers.insert(consumer, (self.id, id));
        self.links.entry(id).and_modify(|link| link.durable = durable);

        let settled = browse || attach.settle_mode == SettleMode::Settled;
        let settle_mode = if settled { SettleMode::Settled } else { SettleMode::Unsettled };
        let mut answer =
            Attach { source: Some(applied), settle_mode, offered: shared_subscriptions(), ..attach.answer() };
        if in_doubt > 0 {
            answer.properties.set("weir:in-doubt-elsewhere", Encoded::long(in_doubt as i64));
        }
        let mut outlet = Outlet::new(consumer, place.id, browse, settled, source.default_outcome.as_ref());
        (outlet.bytes_max, outlet.tour) = (attach.max_message_size, tour);
        Ok(Some((answer, Role::Outlet(Box::new(outlet)))))
    }

    /// Returns whether the link may go on: it is no bridge's, or it has its seat.
    fn sit_at_source(&mut self, hub: &mut Hub, id: LinkId, attach: &Attach, cursor: weir_engine::CursorId) -> bool {
        resume(attach).is_none_or(|resume| self.sit(hub, id, Seat::Source(cursor, resume.bridge)))
    }

    fn subscription(
        &self,
        hub: &Hub,
        id: LinkId,
        attach: &Attach,
        source: &Source,
        selector: Option<String>,
    ) -> Subscription {
        let shared = source.has("shared");
        let durable_key = if shared {
            self.subscription_key(&attach.name, source.has("global"), true)
        } else {
            SubscriptionKey { name: attach.name.clone(), ..self.subscription_key("", false, true) }
        };
        // A link that finds its durable subscription resumes it, since another would leave that one's messages behind.
        let lasts = asks_to_last(source) || hub.engine.subscription_cursor(&durable_key).is_some();
        let key = if source.durable > 0 && !source.dynamic && lasts {
            durable_key
        } else if shared {
            SubscriptionKey { durable: false, ..durable_key }
        } else {
            let members = hub.engine.configuration().members.as_ref();
            let member = members.map(|members| format!("m{}.", members.index)).unwrap_or_default();
            let name = format!("{member}{}.{}", self.id.0, id.number());
            SubscriptionKey { name, ..self.subscription_key("", false, false) }
        };
        let no_local = source.filter(NO_LOCAL_FILTER).map(|_| self.container.to_string());
        Subscription { key, shared, selector: selector.unwrap_or_default(), no_local }
    }

    /// The links of a shared subscription differ in what follows a bar in their names.
    fn subscription_key(&self, link_name: &str, global: bool, durable: bool) -> SubscriptionKey {
        let name = link_name.split('|').next().unwrap_or_default().to_owned();
        SubscriptionKey {
            namespace: self.namespace().into(),
            client: (!global).then(|| self.container.to_string()),
            name,
            durable,
        }
    }

    /// Nobody may replace or end a subscription to a topic that they cannot receive from.
    fn check_subscriber(&self, hub: &Hub, key: &SubscriptionKey) -> Result<(), Error> {
        let broker = &hub.engine.configuration().broker;
        match (hub.engine.subscription(key), &self.principal) {
            (Some((_, topic)), Some(principal))
                if !topic.id.uid.is_empty() && !principal.may(broker, Action::Receive, topic) =>
            {
                let description =
                    format!("user {:?} lacks the permission Receive on the subscription's topic", principal.name());
                Err(Error::new(condition::UNAUTHORIZED_ACCESS, description))
            }
            _ => Ok(()),
        }
    }

    /// A receiver with no source asks for a durable subscription by name, most often in order to end it.
    fn look_up_subscription(&mut self, hub: &mut Hub, id: LinkId, attach: &Attach) -> Attached {
        let global = attach.desired.iter().any(|capability| capability == "global");
        let whole_name = SubscriptionKey { name: attach.name.clone(), ..self.subscription_key("", global, true) };
        let keys = [whole_name, self.subscription_key(&attach.name, global, true)];
        let found = match keys.iter().find_map(|key| hub.engine.subscription(key)) {
            Some((subscription, topic)) => Some((subscription.clone(), topic.address.clone())),
            None if hub.engine.is_away() => self.look_up_at_home(hub, id, keys.into())?,
            None => return Err(subscribe_error(SubscribeError::Unknown)),
        };
        let Some((subscription, address)) = found else { return Ok(None) };
        self.check_subscriber(hub, &subscription.key)?;
        let capabilities = [("topic", true), ("shared", subscription.shared), ("global", global)];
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
        self.links.entry(id).and_modify(|link| link.durable = Some(Box::new(subscription.key.clone())));
        let settled = attach.settle_mode == SettleMode::Settled;
        let lookup = Lookup { subscription, address, settled, bytes_max: attach.max_message_size };
        let answer = Attach { source: Some(source), offered: shared_subscriptions(), ..attach.answer() };
        Ok(Some((answer, Role::Lookup(Box::new(lookup)))))
    }

    /// Makes a consumer of a link that named only its subscription and has now given credit. AMQP calls this
    /// recovering the link.
    pub(super) fn recover_link(&mut self, hub: &mut Hub, id: LinkId) -> Result<(), Error> {
        let Some(Link { role: Role::Lookup(lookup), .. }) = self.links.get(&id) else { return Ok(()) };
        if hub.engine.is_away() {
            let description = "only the home member, member 0, serves a link with no source; attach with the source";
            return Err(Error::new(condition::NOT_IMPLEMENTED, description));
        }
        let place = self.find(hub, &lookup.address)?;
        self.authorize(hub, &place, Action::Receive)?;
        let unknown = || subscribe_error(SubscribeError::Unknown);
        // Subscribing would bring back a subscription that has been ended or changed since the attach.
        let found = hub.engine.subscription(&lookup.subscription.key);
        if found.is_none_or(|(found, topic)| *found != lookup.subscription || topic.id != place.settings.id) {
            return Err(unknown());
        }
        let cursor = hub.engine.subscribe(place.id, &lookup.subscription, false).map_err(subscribe_error)?;
        let consumer =
            cursor.and_then(|cursor| hub.engine.add_consumer(cursor, Consume::default())).ok_or_else(unknown)?;
        hub.consumers.insert(consumer, (self.id, id));
        let mut outlet = Outlet::new(consumer, place.id, false, lookup.settled, None);
        outlet.bytes_max = lookup.bytes_max;
        self.links.entry(id).and_modify(|link| link.role = Role::Outlet(Box::new(outlet)));
        Ok(())
    }
}

fn shared_subscriptions() -> Vec<String> {
    vec!["SHARED-SUBS".into()]
}

fn parse_selector(source: &Source) -> Result<Option<(Selector, String)>, Error> {
    let invalid = |why: String| Error::new(condition::INVALID_FIELD, why);
    let text = source
        .filter(SELECTOR_FILTER)
        .map(|value| value.text().ok_or_else(|| invalid("invalid selector: it is not a string".into())))
        .transpose()?;
    let parse = |text: &str| Ok((Selector::parse(text).map_err(|error| invalid(error.to_string()))?, text.to_owned()));
    text.filter(|text| !text.trim().is_empty()).map(parse).transpose()
}

fn resume(attach: &Attach) -> Option<Resume> {
    let named = |name| attach.properties.get(name).and_then(Item::text).map(|text| digest(text.as_bytes()));
    let arrived = attach.properties.get("weir:arrived").and_then(|number| number.integer()?.try_into().ok());
    let frees_others = attach.properties.get("weir:free-in-doubt") == Some(Item::Bool(true));
    Some(Resume { frees_others, bridge: named("weir:bridge")?, target: named("weir:target").zip(arrived) })
}

pub(super) fn subscribe_error(error: SubscribeError) -> Error {
    let condition = match error {
        SubscribeError::InUse | SubscribeError::Differs | SubscribeError::SharingDiffers => condition::RESOURCE_LOCKED,
        SubscribeError::Unknown => condition::NOT_FOUND,
        SubscribeError::TooMany => condition::RESOURCE_LIMIT_EXCEEDED,
    };
    Error::new(condition, error.to_string())
}
