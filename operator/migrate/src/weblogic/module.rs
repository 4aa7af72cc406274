//! One JMS module: which destinations it has, and what they refer to.

use std::collections::HashMap;

use super::bridge::{self, Remotes};
use super::destination::{Layers, read_settings};
use super::factory;
use crate::report::{Section, code};
use crate::site::{DestinationKind, Factory, Named, Site, Spec};
use crate::syntax::{Node, State};

const KINDS: [(&str, DestinationKind); 6] = [
    ("distributed-queue", DestinationKind::Queue),
    ("distributed-topic", DestinationKind::Topic),
    ("uniform-distributed-queue", DestinationKind::Queue),
    ("uniform-distributed-topic", DestinationKind::Topic),
    ("queue", DestinationKind::Queue),
    ("topic", DestinationKind::Topic),
];

pub(super) struct Module<'a> {
    name: &'a str,
    templates: HashMap<&'a str, &'a Node>,
    pub keys: HashMap<&'a str, &'a Node>,
    pub quotas: HashMap<&'a str, usize>,
}

pub(super) fn name_of(node: &Node) -> &str {
    node.text_of("name").unwrap_or_else(|| {
        node.fail("has no name");
        ""
    })
}

impl Module<'_> {
    fn identity(&self, name: &str) -> String {
        format!("{}!{name}", self.name)
    }

    pub fn find(&self, site: &Site, name: &str) -> Option<usize> {
        [DestinationKind::Queue, DestinationKind::Topic]
            .into_iter()
            .find_map(|kind| site.find(kind, &self.identity(name)))
    }
}

pub(super) fn read<'a>(site: &mut Site, root: &'a Node, name: &'a str, remotes: &mut Remotes<'a>) {
    let by_name =
        |element: &str| root.children.iter().filter(|it| it.is(element)).map(|it| (name_of(it), it)).collect();
    let mut module =
        Module { name, templates: by_name("template"), keys: by_name("destination-key"), quotas: HashMap::new() };
    for quota in root.all("quota") {
        module.quotas.insert(name_of(quota), site.quotas.len());
        site.quotas.push(Named { name: name_of(quota).into(), spec: read_quota(quota) });
    }
    // All are declared before any is read, since one may name a later one as its error destination.
    let (mut declared, members): (_, HashMap<_, _>) =
        (Vec::new(), [by_name("queue"), by_name("topic")].into_iter().flatten().collect());
    for (element, kind) in KINDS {
        for node in root.children.iter().filter(|it| it.is(element) && it.state() == State::Unread) {
            declared.extend(declare(site, &module, node.mark_read(), kind, &members));
        }
    }
    for (position, layers) in declared {
        read_settings(site, &module, position, &layers);
    }
    for unused in module.templates.values().chain(module.keys.values()).filter(|it| it.state() == State::Unread) {
        site.report.add(Section::Differs, unused, "No destination uses these, so they are left out.");
    }
    for node in root.all("connection-factory") {
        let factory = factory::read(site, node);
        site.factories.push(factory);
    }
    for server in root.all("foreign-server") {
        read_foreign_server(site, server, remotes);
    }
    bridge::read_imported_destinations(site, root);
}

fn read_quota(quota: &Node) -> Spec {
    let mut spec = Spec::default();
    spec.set_some("bytesMaximum", quota.get("bytes-maximum").and_then(Node::limit));
    spec.set_some("messagesMaximum", quota.get("messages-maximum").and_then(Node::limit));
    spec.set_some("shared", quota.get("shared").and_then(Node::flag));
    spec.set_some(
        "policy",
        quota.get("policy").and_then(|it| it.choice(&[("FIFO", "FIFO"), ("Preemptive", "Preemptive")])),
    );
    spec
}

/// A weighted distributed destination and its members become one, which has all their names and the first member's settings.
fn declare<'a>(
    site: &mut Site,
    module: &Module<'a>,
    node: &'a Node,
    kind: DestinationKind,
    members: &HashMap<&str, &'a Node>,
) -> Option<(usize, Layers<'a>)> {
    let name = name_of(node);
    if site.find(kind, &module.identity(name)).is_some() {
        site.report_repeat(node);
        return None;
    }
    let position = site.destination(kind, &module.identity(name), name, &node.place);
    let mut parts = vec![node];
    for member in node.all("distributed-queue-member").chain(node.all("distributed-topic-member")) {
        let own_name = name_of(member);
        let physical = member.text_of("physical-destination-name").unwrap_or(own_name);
        if let Some(part) = members.get(physical).filter(|it| it.state() == State::Unread) {
            site.identify(position, &module.identity(physical));
            parts.push(part.mark_read());
        }
    }
    let destination = &mut site.destinations[position];
    for part in &parts {
        destination
            .jndi_names
            .extend(["jndi-name", "local-jndi-name"].into_iter().filter_map(|it| Some(part.text_of(it)?.into())));
        if destination.jndi_names.is_empty() {
            destination.other_names.push(name_of(part).into());
        }
        destination.other_names.extend(part.text_of("jms-create-destination-identifier").map(String::from));
        destination.other_names.push(module.identity(name_of(part)));
    }
    for later in parts.drain(parts.len().min(2)..) {
        let text = "These members of a distributed destination are now names of it, and have its first member's settings. Compare theirs.";
        site.report.add(Section::Differs, later, text);
    }
    if let Some(reference) = parts.iter().filter_map(|part| part.get("template")).collect::<Vec<_>>().first() {
        match module.templates.get(reference.text()) {
            Some(template) => parts.push(template.mark_read()),
            None => report_missing(site, reference),
        }
    }
    Some((position, Layers(parts)))
}

pub(super) fn report_missing(site: &mut Site, reference: &Node) {
    let text = "These name something that is not in their module, and are left out. Add it, and convert again.";
    site.report.add_about(Section::Act, reference, text, &code(reference.text()));
}

/// Applications look a foreign server's objects up by their local names, so those have to lead somewhere.
fn read_foreign_server<'a>(site: &mut Site, server: &'a Node, remotes: &mut Remotes<'a>) {
    for link in server.children.iter().filter(|it| it.is_any(&["foreign-destination", "foreign-connection-factory"])) {
        let (name, Some(local)) = (name_of(link), link.text_of("local-jndi-name")) else { continue };
        remotes.insert(local, (server, link));
        if link.is("foreign-destination") {
            let position = site.destination(DestinationKind::Queue, &format!("foreign {local}"), name, &link.place);
            site.destinations[position].jndi_names.push(local.into());
        } else {
            site.factories.push(Factory {
                name: name.into(),
                place: link.place.clone(),
                jndi_names: vec![local.into()],
                spec: Spec::default(),
            });
        }
    }
    let text = "These pointed to another provider. Each local JNDI name now leads to a Queue or a ConnectionFactory on Weir. Join each Queue to the provider with a Bridge that has a jms end, in the direction that its messages go. Make it a Topic if it was one.";
    site.report.add(Section::Act, server, text);
}
