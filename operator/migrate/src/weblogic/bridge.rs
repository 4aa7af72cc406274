//! Messaging bridges, and store-and-forward, which is a bridge out of a local destination.

use std::collections::HashMap;

use regex::Regex;
use weir_config::BATCH_SIZE_MAX;

use super::module::{name_of, report_missing};
use crate::report::{Section, code};
use crate::site::{Bridge, DestinationKind, End, Site, Spec, duration};
use crate::syntax::{Node, State};

const CONTEXT_FACTORY: &str = "weblogic.jndi.WLInitialContextFactory";
const DEFAULT_FACTORY: &str = "weblogic.jms.ConnectionFactory";
const STATE_QUEUE: &str = "jms/WeirRelayState";

/// By local JNDI name, a foreign server and its link to a destination or a factory.
pub(super) type Remotes<'a> = HashMap<&'a str, (&'a Node, &'a Node)>;

pub(super) fn read_all(site: &mut Site, domain: &Node, remotes: &Remotes) {
    let ends: HashMap<&str, &Node> =
        domain.children.iter().filter(|it| it.is("jms-bridge-destination")).map(|it| (name_of(it), it)).collect();
    let mut local = HashMap::new();
    for (position, destination) in site.destinations.iter().enumerate().rev() {
        local.extend(destination.jndi_names.iter().map(|name| (name.replace('.', "/"), position)));
    }
    for node in domain.all("messaging-bridge") {
        let [source, target] = ["source-destination", "target-destination"].map(|side| {
            let reference = node.get(side)?;
            let end = ends.get(reference.text());
            if end.is_none() {
                report_missing(site, reference);
            }
            read_end(site, end?.mark_read(), &local, remotes)
        });
        match (source, target, site.selector(node.get("selector"))) {
            (Some(source), Some(target), Some(selector)) if !is_same(&source, &target) => read(site, node, [source, target], &selector),
            _ => site.report.add(Section::Act, node, "These bridges lack an end, lead to their own source, or have a selector that Weir cannot read. They are left out. Mend them, and convert again."),
        }
    }
    for unused in ends.values().filter(|it| it.state() == State::Unread) {
        site.report.add(Section::Differs, unused, "No bridge uses these, so they are left out.");
    }
}

fn is_same(one: &End, other: &End) -> bool {
    match (one, other) {
        (End::Local(one), End::Local(other)) => one == other,
        (End::Foreign(one), End::Foreign(other)) => {
            ["address", "jms.url"].iter().all(|it| one.get(it) == other.get(it))
        }
        _ => false,
    }
}

/// An end with no URL is in the domain itself, unless a foreign server links its name to somewhere else.
fn read_end(site: &mut Site, node: &Node, local: &HashMap<String, usize>, remotes: &Remotes) -> Option<End> {
    let (mut address, mut server) = (node.text_of("destination-jndi-name")?, node);
    let mut factory = node.text_of("connection-factory-jndi-name").unwrap_or(DEFAULT_FACTORY);
    let kind = node.get("destination-type").and_then(|it| it.choice(&[("Queue", "Queue"), ("Topic", "Topic")]));
    node.child("initial-context-factory");
    if node.get("connection-url").is_none() {
        if let Some((foreign, link)) = remotes.get(address) {
            (address, server) = (link.text_of("remote-jndi-name")?, foreign);
            factory = remotes.get(factory).and_then(|(_, link)| link.text_of("remote-jndi-name")).unwrap_or(factory);
        } else if let Some(position) = local.get(&address.replace('.', "/")) {
            return Some(End::Local(*position));
        } else {
            let text = "These bridge ends have no URL, and no module that was given has their destination. Give that module too, or the end a `jms.url`.";
            site.report.add_about(Section::Act, node, text, &code(address));
        }
    }
    let mut end = foreign_end(site, address, factory, server.get("connection-url"));
    end.set_some("jms.initialContextFactory", server.text_of("initial-context-factory"));
    end.set_some("kind", kind);
    Some(End::Foreign(end))
}

fn foreign_end(site: &mut Site, address: &str, factory: &str, url: Option<&Node>) -> Spec {
    let plain_url = Regex::new(r"^(\w+://[\w.:,\[\]-]+|file:)(/[\w./-]*)?$").expect("it is valid");
    let mut end = Spec::default();
    end.set("address", address);
    end.set("jms.connectionFactory", factory);
    end.set("jms.initialContextFactory", CONTEXT_FACTORY);
    match url {
        Some(url) if plain_url.is_match(url.text()) => end.set("jms.url", url.text()),
        Some(url) => {
            let text = "These URLs have more than hosts and a path, which may be a password, and are not copied. Put each in a Secret as `java.naming.provider.url`, and name that as the end's `jms.propertiesSecretRef`.";
            site.report.add(Section::Act, url, text);
        }
        None => {}
    }
    end
}

/// WebLogic's defaults are written out where they are not Weir's.
fn read(site: &mut Site, node: &Node, ends: [End; 2], selector: &str) {
    let mut spec = Spec::default();
    let (flag, limit) = (|name| node.get(name).and_then(Node::flag), |name| node.get(name).and_then(Node::limit));
    let seconds = |count: i64| duration(count.saturating_mul(1000));
    spec.set_some("selector", Some(selector).filter(|it| !it.is_empty()));
    let qualities =
        [("Exactly-once", "ExactlyOnce"), ("Atmost-once", "AtMostOnce"), ("Duplicate-okay", "DuplicateOkay")];
    spec.set_some("qualityOfService", node.get("quality-of-service").and_then(|it| it.choice(&qualities)));
    spec.set_some("qosDegradationAllowed", flag("qos-degradation-allowed"));
    spec.set_some("asyncEnabled", flag("async-enabled"));
    spec.set_some("started", flag("started"));
    spec.set("preserveMessageProperties", flag("preserve-msg-property").unwrap_or(false));
    spec.set_some("idleTimeMaximum", limit("idle-time-maximum").map(seconds));
    spec.set("batch.size", limit("batch-size").unwrap_or(10).clamp(1, BATCH_SIZE_MAX.into()));
    spec.set_some("batch.interval", limit("batch-interval").map(duration));
    let minimum = limit("reconnect-delay-minimum").unwrap_or(15).max(1);
    spec.set("reconnect.minimum", seconds(minimum));
    spec.set("reconnect.maximum", seconds(limit("reconnect-delay-maximum").unwrap_or(60).max(minimum)));
    spec.set_some("reconnect.increase", limit("reconnect-delay-increase").map(seconds));

    let is_from_topic = match &ends[0] {
        End::Local(position) => site.destinations[*position].kind == DestinationKind::Topic,
        End::Foreign(end) => end.get("kind") == "Topic",
    };
    if let Some(durability) = node.get("durability-enabled").filter(|it| it.flag() == Some(false)) {
        spec.set("durabilityEnabled", false);
        if is_from_topic && spec.get("qualityOfService").as_str().is_none_or(|it| it == "ExactlyOnce") {
            spec.set("qosDegradationAllowed", true);
            let text = "Without a durable subscription Weir does not call a bridge exactly-once, so these run as DuplicateOkay. Set `durabilityEnabled: true` to have ExactlyOnce.";
            site.report.add(Section::Act, durability, text);
        }
    }
    add(site, node, Bridge { name: name_of(node).into(), ends, spec });
}

/// A bridge to another provider is written stopped, so that trying the manifests takes no message from a system that is live.
fn add(site: &mut Site, node: &Node, mut bridge: Bridge) {
    if bridge.ends.iter().any(|end| matches!(end, End::Foreign(_))) {
        let mut detail = code(&bridge.name);
        bridge.spec.set("started", false);
        bridge.spec.set("relay.api", "Javax");
        bridge.spec.set("relay.jars.path", "/jars");
        if matches!(&bridge.ends[0], End::Foreign(source) if source.get("jms.initialContextFactory") == CONTEXT_FACTORY)
        {
            // WebLogic gives every message an id of its own making.
            bridge.spec.set("sourceMessageIdsUnique", true);
        } else if matches!(bridge.ends[0], End::Foreign(_)) {
            bridge.spec.set("qosDegradationAllowed", true);
            detail += ", which is DuplicateOkay until you set `sourceMessageIdsUnique`";
        }
        if let End::Foreign(target) = &mut bridge.ends[1]
            && bridge.spec.get("qualityOfService").as_str().is_none_or(|it| it == "ExactlyOnce")
        {
            target.set("jms.stateQueue", STATE_QUEUE);
            detail += &format!(", which also needs a queue {} at its target", code(STATE_QUEUE));
        }
        let text = "These Bridges have a jms end, and are written with `started: false`. Give `relay.jars` an image with the provider's client jars, such as wlthint3client.jar, and each end that logs in a `credentialsSecretRef`. Then start them. An end that is moving to Weir too needs only its `address`.";
        site.report.add_about(Section::Act, node, text, &detail);
    }
    site.bridges.push(bridge);
}

/// Each imported destination becomes a local one, and a bridge from that to the remote one.
pub(super) fn read_imported_destinations(site: &mut Site, module: &Node) {
    for group in module.all("saf-imported-destinations") {
        group.child("name");
        let (prefix, context) = (group.text_of("jndi-prefix").unwrap_or_default(), group.text_of("saf-remote-context"));
        let context = module.children.iter().find(|it| it.is("saf-remote-context") && Some(name_of(it)) == context);
        if let (None, Some(reference)) = (context, group.get("saf-remote-context")) {
            report_missing(site, reference);
        }
        let url = context.and_then(|it| it.mark_read().get("saf-login-context/login-url"));
        for (element, kind) in [("saf-queue", DestinationKind::Queue), ("saf-topic", DestinationKind::Topic)] {
            for node in group.all(element) {
                let (name, Some(remote)) = (name_of(node), node.text_of("remote-jndi-name")) else {
                    node.fail("has no remote-jndi-name");
                    continue;
                };
                let position = site.destination(kind, &format!("imported {} {name}", node.place), name, &node.place);
                let jndi_name =
                    node.text_of("local-jndi-name").map_or_else(|| format!("{prefix}{remote}"), String::from);
                site.destinations[position].jndi_names.push(jndi_name);
                let mut target = foreign_end(site, remote, DEFAULT_FACTORY, url);
                target.set("kind", format!("{kind:?}"));
                add(
                    site,
                    node,
                    Bridge {
                        name: name.into(),
                        ends: [End::Local(position), End::Foreign(target)],
                        spec: Spec::default(),
                    },
                );
            }
        }
    }
}
