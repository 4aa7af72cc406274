//! The settings of a queue or a topic.

use weir_config::MESSAGE_BYTES_MAX;

use super::module::{Module, report_missing};
use crate::report::{Section, code};
use crate::site::{DestinationKind, Site, Spec, duration};
use crate::syntax::Node;

/// A destination, and then those from which it takes what it leaves out, such as its template.
pub(super) struct Layers<'a>(pub Vec<&'a Node>);

impl<'a> Layers<'a> {
    /// The layers that the first one hides are read as well, since they do nothing in WebLogic either.
    fn get(&self, path: &str) -> Option<&'a Node> {
        self.0.iter().filter_map(|layer| layer.get(path)).collect::<Vec<_>>().first().copied()
    }

    fn limit(&self, path: &str) -> Option<i64> {
        self.get(path)?.limit()
    }
}

pub(super) fn read_settings(site: &mut Site, module: &Module, position: usize, layers: &Layers) {
    let mut spec = Spec::default();
    for measure in ["bytes", "messages"] {
        spec.set_some(&format!("{measure}.maximum"), layers.limit(&format!("{measure}-maximum")));
        site.set_thresholds(
            &mut spec,
            measure,
            ["high", "low"].map(|end| layers.get(&format!("thresholds/{measure}-{end}"))),
        );
    }
    spec.set_some(
        "maximumMessageSize",
        layers.limit("maximum-message-size").filter(|size| (*size as u64) < MESSAGE_BYTES_MAX),
    );
    for part in ["production", "insertion", "consumption"] {
        let is_paused = layers.get(&format!("{part}-paused-at-startup")).and_then(|it| it.choice(&PAUSES));
        spec.set_some(&format!("paused.{part}"), is_paused.filter(|it| *it));
    }
    read_overrides(site, layers, &mut spec);
    read_failures(site, module, position, layers, &mut spec);
    if site.destinations[position].kind == DestinationKind::Queue {
        read_queue(site, module, layers, &mut spec);
    }
    if let Some(reference) = layers.get("quota") {
        site.destinations[position].quota = module.quotas.get(reference.text()).copied();
        if site.destinations[position].quota.is_none() {
            report_missing(site, reference);
        }
    }
    if let Some(policy) = layers.get("forwarding-policy")
        && policy.choice(&[("Replicated", false), ("Partitioned", true)]) == Some(true)
    {
        let text = "Every subscription of these topics now gets every message, and not only those of its member. Have the consumers that shared the work use one shared subscription.";
        site.report.add(Section::Act, policy, text);
    }
    // These have settings inside that are only remarked on.
    for layer in &layers.0 {
        layer.child("topic-subscription-params");
    }
    site.destinations[position].spec = spec;
}

const PAUSES: [(&str, bool); 3] = [("true", true), ("false", false), ("default", false)];

fn read_overrides(site: &mut Site, layers: &Layers, spec: &mut Spec) {
    let get = |name: &str| layers.get(&format!("delivery-params-overrides/{name}"));
    spec.set_some("overrides.priority", get("priority").and_then(priority));
    spec.set_some("overrides.timeToLive", get("time-to-live").and_then(Node::limit).map(duration));
    spec.set_some(
        "overrides.timeToDeliver",
        get("time-to-deliver").and_then(|it| time_to_deliver(site, it)).map(duration),
    );
    spec.set_some("redelivery.delay", get("redelivery-delay").and_then(Node::limit).map(duration));
    let modes = [("Persistent", Some("Persistent")), ("Non-Persistent", Some("NonPersistent")), ("No-Delivery", None)];
    spec.set_some("overrides.deliveryMode", get("delivery-mode").and_then(|it| it.choice(&modes)).flatten());
}

pub(super) fn priority(node: &Node) -> Option<i64> {
    node.parsed("from 0 to 9, or -1", |text| text.parse().ok().filter(|it| (-1..=9).contains(it))).filter(|it| *it >= 0)
}

/// It may be a schedule in place of a number.
pub(super) fn time_to_deliver(site: &mut Site, node: &Node) -> Option<i64> {
    if !node.text().contains([' ', '*']) {
        return node.limit();
    }
    let text = "Weir has no schedules for delivery, so these messages are delivered at once. Have the senders set a delay, or pause consumption on that schedule.";
    site.report.add(Section::Act, node, text);
    None
}

fn read_failures(site: &mut Site, module: &Module, position: usize, layers: &Layers, spec: &mut Spec) {
    let get = |name: &str| layers.get(&format!("delivery-failure-params/{name}"));
    let policies = ["Discard", "Log", "Redirect"].map(|word| (word, word));
    spec.set_some("expirationPolicy", get("expiration-policy").and_then(|it| it.choice(&policies)));
    if let Some(reference) = get("error-destination").or_else(|| error_destination_of_group(layers)) {
        site.destinations[position].error_destination = module.find(site, reference.text());
        if site.destinations[position].error_destination.is_none() {
            report_missing(site, reference);
        }
    }
    if let Some(node) = get("redelivery-limit")
        && let Some(limit) = node.limit().filter(|limit| *limit < i32::MAX.into())
    {
        spec.set("redelivery.limit", limit);
        if site.destinations[position].error_destination.is_none() {
            let text = "Past these limits WebLogic deletes a message, since there is no error destination. Weir holds it, where `weir retry` can send it again. Set `redelivery.whenExhausted: Discard` to delete it, or an `errorDestination`.";
            site.report.add_about(Section::Act, node, text, &format!("of {}", code(&site.destinations[position].name)));
        }
    }
}

/// A template can give the destinations of each subdeployment an error destination of their own.
fn error_destination_of_group<'a>(layers: &Layers<'a>) -> Option<&'a Node> {
    let own = layers.0.iter().find_map(|layer| layer.peek("sub-deployment-name"))?.value.trim();
    let is_own = |group: &&Node| {
        group.peek("sub-deployment-name").or(group.peek("name")).is_some_and(|it| it.value.trim() == own)
    };
    let group = layers.0.last()?.children.iter().filter(|it| it.is("group-params")).find(is_own)?.mark_read();
    group.child("name");
    group.child("sub-deployment-name");
    group.get("error-destination")
}

fn read_queue(site: &mut Site, module: &Module, layers: &Layers, spec: &mut Spec) {
    let own = layers.0[0];
    if own.is("queue") {
        spec.set("distributed", false);
    } else if let Some(seconds) = layers.limit("forward-delay") {
        spec.set("forwardDelay", duration(seconds.saturating_mul(1000)));
    } else {
        let text = "WebLogic left these queues' messages on a member that had no consumer. With several members, Weir moves them to one that has after a second. Set `forwardDelay: Never` to keep them where they are.";
        site.report.add_about(Section::Differs, own, text, &code(super::module::name_of(own)));
    }

    // Without a key, WebLogic pays no heed to priorities.
    spec.set("order", "Arrival");
    let references = layers.0.iter().map(|layer| layer.all("destination-key").collect::<Vec<_>>()).collect::<Vec<_>>();
    let references = references.into_iter().find(|all| !all.is_empty()).unwrap_or_default();
    let names = references.iter().flat_map(|it| it.text().split(',').map(move |name| (*it, name.trim())));
    for (rank, (reference, name)) in names.filter(|(_, name)| !name.is_empty()).enumerate() {
        let Some(key) = module.keys.get(name) else {
            report_missing(site, reference);
            continue;
        };
        key.mark_read().child("key-type");
        let is_descending =
            key.get("sort-order").and_then(|it| it.choice(&[("Ascending", false), ("Descending", true)]));
        match (key.text_of("property").unwrap_or("JMSMessageID"), is_descending == Some(true)) {
            ("JMSPriority", true) if rank == 0 => spec.set("order", "Priority"),
            ("JMSMessageID" | "JMSTimestamp", false) => {}
            _ => {
                let text = "Weir sorts a queue only by priority or by arrival, so these keys are left out. Have the senders turn the value into a priority, and set `order: Priority`.";
                site.report.add(Section::Act, key, text);
            }
        }
    }
}
