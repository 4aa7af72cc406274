//! Sources and targets: what an attach asks for, and the answer, which reports what is really in force.

use weir_amqp::codec::{Encoded, Item, Map};
use weir_amqp::frame::{NO_LOCAL_FILTER, Outcome, SELECTOR_FILTER, Source, Target};
use weir_amqp::{Error, condition};
use weir_config::DestinationKind;
use weir_engine::{DestinationInfo, Subscription};

const NEVER: &str = "never";
const LINK_DETACH: &str = "link-detach";
const OUTCOMES: [&str; 4] = ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];
/// The descriptor of the lifetime policy `delete-on-close`.
const DELETE_ON_CLOSE: u64 = 0x2b;

/// Whether a source asks for a subscription that lasts until it is closed. A subscription has no expiry timer, so one
/// that asks to expire ends with its link. If it were kept, it could fill its topic for ever.
pub(crate) fn asks_to_last(source: &Source) -> bool {
    match source.expiry_policy.as_deref() {
        Some(policy) => policy == NEVER,
        // Many clients set only the durability, and mean a durable subscription by it.
        None => source.timeout_seconds == 0,
    }
}

/// The kind of destination that a terminus's capabilities ask for.
pub(crate) fn kind_asked_for(capabilities: &[String]) -> Option<DestinationKind> {
    capabilities.iter().find_map(|capability| match capability.as_str() {
        "queue" | "temporary-queue" => Some(DestinationKind::Queue),
        "topic" | "temporary-topic" => Some(DestinationKind::Topic),
        _ => None,
    })
}

/// Refuses a queue that was asked for as a topic, and the reverse. A temporary destination is exempt, because its
/// address is never mistyped, and a client that was only told the address may have to guess its kind.
pub(crate) fn check_kind(resolved: &DestinationInfo, asked: Option<DestinationKind>) -> Result<(), Error> {
    let (address, kind) = (resolved.address(), resolved.settings.kind);
    match asked {
        Some(asked) if asked != kind && !resolved.temporary && !resolved.stand_in => {
            Err(Error::new(condition::NOT_FOUND, format!("{address:?} is a {kind:?}, not a {asked:?}")))
        }
        _ => Ok(()),
    }
}

/// `subscription` is given if the source is a topic.
pub(crate) fn source_in_force(
    asked: &Source,
    resolved: &DestinationInfo,
    subscription: Option<&Subscription>,
    browse: bool,
) -> Source {
    let is_durable = subscription.is_some_and(|subscription| subscription.key.durable);
    let holds = |capability: &str| match capability {
        "shared" => subscription.is_some_and(|subscription| subscription.shared),
        "global" => subscription.is_some_and(|subscription| subscription.key.client.is_none()),
        _ => describes(capability, resolved),
    };
    Source {
        address: address_in_force(asked.address.as_ref(), asked.dynamic, Some(resolved)),
        durable: if is_durable { asked.durable.min(2) } else { 0 },
        expiry_policy: Some(if is_durable { NEVER } else { LINK_DETACH }.into()),
        timeout_seconds: 0,
        dynamic: asked.dynamic,
        dynamic_node_properties: node_properties(asked.dynamic),
        distribution_mode: Some(if browse || subscription.is_some() { "copy" } else { "move" }.into()),
        filters: filters_in_force(&asked.filters, subscription.is_some()),
        default_outcome: asked.default_outcome.as_ref().map(Outcome::bare),
        outcomes: asked.outcomes.iter().filter(|outcome| OUTCOMES.contains(&outcome.as_str())).cloned().collect(),
        capabilities: asked.capabilities.iter().filter(|capability| holds(capability)).cloned().collect(),
    }
}

/// `resolved` is `None` for the anonymous terminus. A target keeps no state beyond its link.
pub(crate) fn target_in_force(asked: &Target, resolved: Option<&DestinationInfo>) -> Target {
    let holds = |capability: &str| resolved.is_some_and(|resolved| describes(capability, resolved));
    Target {
        coordinator: false,
        address: address_in_force(asked.address.as_ref(), asked.dynamic, resolved),
        durable: 0,
        expiry_policy: Some(LINK_DETACH.into()),
        timeout_seconds: 0,
        dynamic: asked.dynamic,
        dynamic_node_properties: node_properties(asked.dynamic),
        capabilities: asked.capabilities.iter().filter(|capability| holds(capability)).cloned().collect(),
    }
}

/// An alias or a prefix is given back as it was written, because some clients refuse a link whose address has changed.
fn address_in_force(asked: Option<&String>, is_dynamic: bool, resolved: Option<&DestinationInfo>) -> Option<String> {
    match resolved {
        Some(resolved) if is_dynamic => Some(resolved.settings.address.clone()),
        _ => asked.cloned(),
    }
}

fn describes(capability: &str, resolved: &DestinationInfo) -> bool {
    let kind = match capability {
        "queue" => DestinationKind::Queue,
        "topic" => DestinationKind::Topic,
        "temporary-queue" if resolved.temporary => DestinationKind::Queue,
        "temporary-topic" if resolved.temporary => DestinationKind::Topic,
        _ => return false,
    };
    kind == resolved.settings.kind && !resolved.stand_in
}

fn node_properties(dynamic: bool) -> Map {
    let mut properties = Map::default();
    if dynamic {
        properties.set("lifetime-policy", Encoded::new(|writer| writer.composite(DELETE_ON_CLOSE, |_| ())));
    }
    properties
}

/// A link applies its first selector, and on a topic its first no-local filter.
fn filters_in_force(asked: &Map, is_topic: bool) -> Map {
    let (mut wants_selector, mut wants_no_local) = (true, is_topic);
    let mut filters = asked.clone();
    filters.retain(|_, filter| match filter.item() {
        Item::Described(filter) if filter.code == SELECTOR_FILTER => std::mem::take(&mut wants_selector),
        Item::Described(filter) if filter.code == NO_LOCAL_FILTER => std::mem::take(&mut wants_no_local),
        _ => false,
    });
    filters
}
