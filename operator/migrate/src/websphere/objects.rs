//! What both application servers have: JNDI objects that name a provider's destinations, factories with pools, and activations.

use std::collections::HashMap;

use crate::report::Section::{Act, Differs};
use crate::report::{Remark, code};
use crate::site::{DestinationKind, Notice, Site, Spec, duration};
use crate::syntax::{Node, Place};

pub(super) const REMARKS: &[Remark] = &[
    (
        Differs,
        &[
            "hostName",
            "host",
            "port",
            "channel",
            "queueManager",
            "baseQueueManagerName",
            "queueManagerHost",
            "queueManagerPort",
            "serverConnectionChannelName",
            "transportType",
            "connectionNameList",
            "connameList",
            "ccdtURL",
            "busName",
            "remoteServerAddress",
            "providerEndpoints",
            "target",
            "targetType",
            "targetSignificance",
            "targetTransportChain",
            "wasJmsEndpoint",
            "wasJmsOutbound",
            "wmqJmsClient",
            "resourceAdapter",
            "sslCipherSuite",
            "sslType",
            "externalInitialContextFactory",
            "externalProviderURL",
            "externalJNDIName",
            "archivePath",
            "classpath",
            "nativepath",
            "deploymentDescriptor",
        ],
        "These led to the old provider. Deploy Weir's resource adapter in its place, with the `url` and the `caFile` from a User's Secret.",
    ),
    (
        Act,
        &[
            "userName",
            "password",
            "authData",
            "authDataRef",
            "containerAuthData",
            "containerAuthDataRef",
            "recoveryAuthDataRef",
            "authDataAlias",
            "authenticationAlias",
            "xaRecoveryAuthAlias",
            "mapping",
            "messagingSecurity",
        ],
        "No login or role is copied. Add a User with `permissions` for each application, and give the resource adapter its `userName` and `password`.",
    ),
    (
        Differs,
        &[
            "minPoolSize",
            "minConnections",
            "agedTimeout",
            "maxIdleTime",
            "unusedTimeout",
            "reapTime",
            "purgePolicy",
            "sessionPool",
            "maxMessages",
            "maxBatchSize",
            "threadPool",
            "maxListenerRetries",
            "listenerRecoveryInterval",
            "autoStart",
            "stateManagement",
            "retryInterval",
            "acknowledgeMode",
            "stuckTime",
            "stuckThreshold",
            "stuckTimerTime",
        ],
        "Pools and listeners stay in the application server. Keep these there for Weir's resource adapter, where it has them.",
    ),
    (
        Differs,
        &[
            "readAhead",
            "sendAsync",
            "putAsyncAllowed",
            "readAheadAllowed",
            "readAheadClosePolicy",
            "CCSID",
            "useNativeEncoding",
            "encoding",
            "integerEncoding",
            "decimalEncoding",
            "floatingPointEncoding",
            "failIfQuiesce",
            "persistentMapping",
            "nonPersistentMapping",
            "forceReliability",
            "fileStore",
            "temporaryQueueNamePrefix",
            "temporaryTopicNamePrefix",
            "tempModel",
            "msgRetention",
            "pollingInterval",
            "rescanInterval",
            "highMessageThreshold",
            "shareDurableSubscriptions",
            "durableSubscriptionHome",
            "wildcardFormat",
            "brokerVersion",
            "XAEnabled",
        ],
        "These tune the old provider's client and store, and are left out. Weir syncs every message before it accepts it, and its client takes options in its URL.",
    ),
    (
        Act,
        &["targetClient"],
        "With MQ as the target client, programs that are not JMS read these queues. Weir speaks only AMQP 1.0, so move those programs to an AMQP client, or keep the queue on MQ behind a Bridge with a jms end.",
    ),
    (
        Act,
        &["clientID"],
        "A ConnectionFactory gives no client id in Weir. Set the resource adapter's `clientId`, or `jms.clientID` in the URL.",
    ),
    (
        Differs,
        &["description", "category", "providerType"],
        "These only describe, and are left out. Copy what you want to keep into a comment.",
    ),
];

/// A JNDI object that names a queue or a topic of the provider's.
pub(super) struct Object<'a> {
    pub position: usize,
    /// The node that has its delivery mode, priority and time to live.
    pub settings: &'a Node,
}

/// A queue or a topic of a queue manager. JMS applications may write a queue's name as `queue:///NAME`.
pub(super) fn of_queue_manager(site: &mut Site, kind: DestinationKind, name: &str, place: &Place) -> usize {
    let identity = format!("mq {name}");
    site.find(kind, &identity).unwrap_or_else(|| {
        let position = site.destination(kind, &identity, name, place);
        site.destinations[position].other_names.push(name.into());
        if kind == DestinationKind::Queue {
            site.destinations[position].other_names.push(format!("/{name}"));
        }
        position
    })
}

/// What a JNDI object with this base name leads to. Two queue managers may each have a queue of one name.
pub(super) fn of_object(site: &mut Site, kind: DestinationKind, name: &str, settings: &Node) -> usize {
    let manager = settings.peek("baseQueueManagerName").map(Node::text).unwrap_or_default();
    if manager.is_empty() || *site.queue_managers.entry(name.into()).or_insert_with(|| manager.into()) == manager {
        return of_queue_manager(site, kind, name, &settings.place);
    }
    site.destination(kind, &format!("mq {manager}/{name}"), &format!("{manager}/{name}"), &settings.place)
}

/// An object's overrides bind only those who send through it. So they are carried only where no other object leads to its destination.
pub(super) fn read_overrides(site: &mut Site, objects: &[Object]) {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    for object in objects {
        *counts.entry(object.position).or_default() += 1;
    }
    for Object { position, settings } in objects {
        // A word such as APPLICATION_DEFINED in place of a number means no override, and SPECIFIED points to another setting.
        let number = |names: &[&str], specified: &str| {
            let (node, beside) = (names.iter().find_map(|name| settings.get(name)), settings.get(specified));
            let node = if node?.text() == "SPECIFIED" { beside? } else { node? };
            Some(node).filter(|it| it.text().starts_with(|first: char| first.is_ascii_digit()))
        };
        let mode = settings.get("deliveryMode").or(settings.get("persistence")).and_then(|node| {
            let known = [
                ("NonPersistent", "NonPersistent"),
                ("NON", "NonPersistent"),
                ("Persistent", "Persistent"),
                ("PERS", "Persistent"),
            ];
            Some((node, known.iter().find(|(word, _)| crate::syntax::is_same_word(word, node.text()))?.1.into()))
        });
        for node in ["persistence", "expiry"].into_iter().filter_map(|name| settings.get(name)) {
            if ["HIGH", "UNLIM", "UNLIMITED"].contains(&node.text()) {
                site.report.add(Act, node, "These overrode what senders asked for, and are left out. Set the destination's `overrides` if every sender may have the same.");
            }
        }
        let priority = number(&["priority"], "specifiedPriority").and_then(|it| Some((it, it.limit()?.min(9).into())));
        let units = [("", 1), ("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
        let life = number(&["timeToLive", "expiry"], "specifiedExpiry")
            .and_then(|it| Some((it, duration(it.amount(&units)?).into())));
        let overrides: [(&str, Option<(&Node, serde_json::Value)>); 3] =
            [("deliveryMode", mode), ("priority", priority), ("timeToLive", life)];
        for (field, (node, value)) in overrides.into_iter().filter_map(|(field, found)| Some((field, found?))) {
            if counts[position] == 1 {
                site.destinations[*position].spec.set(&format!("overrides.{field}"), value);
            } else {
                let text = "Several JNDI names lead to each of these destinations, and an override in Weir binds them all. So these are left out. Set `overrides` if all senders may have it, or else have these senders set the value.";
                site.report.add(Act, node, text);
            }
        }
    }
}

/// `maximum` is the name of the pool's setting for its size, and `endless_ms` the time-out that stands for none.
pub(super) fn read_pool(site: &mut Site, pool: &Node, maximum: &str, endless_ms: i64) -> Spec {
    let mut spec = Spec::default();
    if let Some(node) = pool.get(maximum)
        && let Some(size) = node.limit().filter(|size| *size > 0)
    {
        spec.set("maxConnections", size.min(i32::MAX.into()));
        let text = "These bounded one server's pool. A ConnectionFactory's `maxConnections` bounds all the servers that name it together, so multiply it by their number.";
        site.report.add_about(Act, node, text, "");
    }
    let units = [("", 1000), ("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
    let timeout_ms = pool.get("connectionTimeout").and_then(|it| it.amount(&units));
    spec.set_some(
        "connectionTimeout",
        timeout_ms.map(|it| duration(if it < 0 || it == endless_ms { i64::MAX } else { it })),
    );
    spec
}

/// Reports the activation properties of Weir's resource adapter that do what a listener port or an activation specification did.
pub(super) fn report_activation(
    site: &mut Site,
    node: &Node,
    settings: &Node,
    destination: Option<usize>,
    default_sessions: &str,
) {
    let first = |names: &[&str]| {
        names.iter().filter_map(|name| settings.get(name).or(node.get(name))).collect::<Vec<_>>().first().copied()
    };
    let stated_kind = first(&["destinationType"]).map(|it| if it.value.contains("Topic") { "Topic" } else { "Queue" });
    let kind = destination.map(|it| format!("{:?}", site.destinations[it].kind)).or(stated_kind.map(String::from));
    let sessions = first(&["maxSessions", "maxConcurrency", "maxPoolDepth", "maxPoolSize", "maxEndpoints"]);
    let mut properties: Vec<String> = kind.iter().map(|kind| format!("destinationType=jakarta.jms.{kind}")).collect();
    properties.push(format!("maxSessions={}", sessions.map_or(default_sessions, Node::text)));
    for name in ["messageSelector", "subscriptionDurability", "subscriptionName", "clientId"] {
        properties.extend(first(&[name]).map(|it| format!("{name}={}", it.text())));
    }
    let (name, properties) =
        (first(&["id", "name", "jndiName"]), properties.iter().map(|it| code(it)).collect::<Vec<_>>());
    site.notices.push(Notice {
        setting: name.map_or(&node.name, |it| &it.value).clone(),
        place: node.place.clone(),
        text: "Each of these becomes an activation of Weir's resource adapter, in the application server. Give it the properties that are shown, with javax in place of jakarta for weir-ra-javax. Where no destination is shown, the bean names its own.",
        destination,
        detail: properties.join(", "),
    });
}
