use serde_json::{Value, json};
use weir_api::Kind::*;
use weir_config::{DestinationKind, ExpirationPolicy, OnDemand, WhenFull};

use crate::world::World;

fn newer(object: &mut Value) {
    object["metadata"]["creationTimestamp"] = "2026-02-01T00:00:00Z".into();
}

/// The broker has confirmed the resource as it is.
fn in_force(object: &mut Value) {
    let aliases = object["spec"].get("aliases").cloned().unwrap_or(json!([]));
    object["status"] = json!({"address": "confirmed", "effective": {"aliases": aliases}});
}

#[test]
fn queue_inherits_the_new_settings_from_its_template() {
    let settings = "exclusive: true, distributed: false, whenFull: DiscardOldest, expiryDestination: jms/Late, deduplicationWindow: 2m";
    let mut world = World::new();
    world.add(Queue, "late", "aliases: [jms/Late]").add(DestinationTemplate, "t", settings);
    let queue = world.add(Queue, "q", "templateRef: {name: t}").destination("q");
    assert_eq!((queue.exclusive, queue.distributed, queue.when_full), (true, false, WhenFull::DiscardOldest));
    assert_eq!((queue.expiry_route(), queue.expiration_policy), (Some("late"), ExpirationPolicy::Redirect));
    assert_eq!(queue.deduplication_window_ms, 120_000);
}

#[test]
fn pattern_has_one_spelling_and_only_a_queues_is_bounded_by_default() {
    let mut world = World::new();
    world.add(Queue, "q", "addressPattern: 'a.#'").add(Topic, "t", "addressPattern: 'a.>'");
    let (queue, topic) = (world.destination("q"), world.destination("t"));
    assert_eq!((queue.address.as_str(), queue.on_demand), ("a.>", Some(OnDemand::default())));
    assert_eq!((topic.address.as_str(), topic.on_demand), ("a.>", None));
}

#[test]
fn bad_pattern_says_what_is_wrong() {
    for (pattern, cause) in [("a.b", "no wildcard"), ("a*", "stand alone"), ("a.>.b", "last"), ("a..*", "empty part")] {
        let mut world = World::new();
        world.add(Queue, "q", &format!("addressPattern: '{pattern}'"));
        assert_eq!(world.outcome("q"), "InvalidPattern spec.addressPattern");
        assert!(world.message("q").contains(cause), "{}", world.message("q"));
    }
}

#[test]
fn newer_resource_loses_a_clash_and_the_older_one_is_untouched() {
    let (address, pattern, alias) =
        ("AddressClaimed spec.address", "AddressClaimed spec.addressPattern", "AliasConflict spec.aliases");
    for ((older_kind, older, held), (kind, name, wanted), outcome) in [
        ((Queue, "home/a", "address: x"), (Queue, "home/b", "aliases: [x]"), alias),
        ((Queue, "home/a", "aliases: [x]"), (Queue, "home/b", "aliases: [x]"), alias),
        ((Queue, "home/a", "aliases: [x]"), (Topic, "home/b", "aliases: [x]"), "ok"),
        ((Queue, "home/a", "aliases: [x]"), (Topic, "red/b", "aliases: [x]"), alias),
        ((Queue, "home/a", "aliases: [x]"), (Queue, "home/b", "address: x"), address),
        ((Queue, "blue/a", "aliases: [x]"), (Topic, "red/b", "address: x"), address),
        ((Queue, "blue/a", "aliases: [x.y]"), (Queue, "red/b", "addressPattern: 'x.>'"), "ok"),
        ((Queue, "home/a", "addressPattern: 'x.>'"), (Queue, "home/b", "addressPattern: 'x.#'"), pattern),
        ((Queue, "home/a", "addressPattern: 'x.>'"), (Queue, "home/b", "addressPattern: 'x.*'"), "ok"),
        ((Queue, "home/a", "addressPattern: 'x.>'"), (Queue, "home/b", "address: x.y"), "ok"),
        ((Topic, "home/a", "addressPattern: 'x.>'"), (Queue, "home/b", "address: 'x.>'"), address),
        ((Queue, "home/a", "address: 'x.>'"), (Topic, "home/b", "addressPattern: 'x.>'"), pattern),
        ((Queue, "home/a", "addressPattern: 'x.*'"), (Queue, "red/b", "address: x.y"), address),
        ((Queue, "home/a", "addressPattern: '>'"), (Queue, "red/b", "address: x.y"), "ok"),
        ((Queue, "blue/a", "addressPattern: 'x.>'"), (Queue, "red/b", "aliases: [x.y]"), alias),
        ((Topic, "blue/a", "addressPattern: 'x.>'"), (Topic, "red/b", "addressPattern: 'x.y.*'"), pattern),
    ] {
        let mut world = World::new();
        world.add_with(older_kind, older, held, in_force).add_with(kind, name, wanted, newer);
        assert_eq!([world.outcome(older), world.outcome(name)], ["ok", outcome], "{held} and {wanted}");
    }
}

#[test]
fn refused_resource_holds_no_name() {
    let mut world = World::new();
    world.add(Queue, "blue/all", "addressPattern: 'a.>'").add_with(Queue, "red/x", "address: a.x", newer);
    world.add_with(Queue, "red/some", "addressPattern: 'a.*'", newer);
    world.add(Listener, "blue/l", "source: {address: a.x}, endpoint: {url: 'http://a'}");
    world.add_with(Queue, "blue/y", "address: a.y", newer);
    assert_eq!([world.outcome("blue/l"), world.outcome("blue/y")], ["ok", "ok"]);
}

#[test]
fn tenant_cannot_take_what_others_mean_by_a_pattern_unless_it_has_the_address_already() {
    let mut world = World::new();
    world.add(Topic, "red/p", "addressPattern: '*.eu'").add(Topic, "red/a", "address: 'prices.>'");
    world.add_with(Topic, "red/old", "address: 'news.*'", in_force);
    let outcomes = ["red/p", "red/a", "red/old"].map(|it| world.outcome(it));
    assert_eq!(outcomes, ["Forbidden spec.addressPattern", "Forbidden spec.address", "ok"]);
}

#[test]
fn references_resolve_aliases_prefixes_and_patterns_to_real_addresses() {
    let mut world = World::new();
    world.add(Queue, "q", "aliases: [both]").add(Topic, "t", "aliases: [both]");
    world.add(Queue, "replies", "addressPattern: 'reply.*'");
    for (name, real) in [("both", "q"), ("topic://both", "t"), ("queue://reply.a", "reply.a"), ("topic://x.#", "x.>")] {
        world.add(Listener, "l", &format!("source: {{address: '{name}'}}, endpoint: {{url: 'http://a'}}"));
        assert_eq!((world.outcome("l").as_str(), world.configuration().listeners[0].address.as_str()), ("ok", real));
        let copier = world.add(Queue, "c", &format!("copyFrom: [{{address: '{name}'}}]")).destination("c");
        assert_eq!(copier.copy_from[0].address, real);
    }
    assert_eq!(world.destination("c").copy_from[0].kind, Some(DestinationKind::Topic));
    assert_eq!(
        world.add(Queue, "e", "errorDestination: 'topic://q'").outcome("e"),
        "InvalidSpec spec.errorDestination"
    );
}

#[test]
fn bridge_may_not_read_back_what_it_sends() {
    let mut world = World::new();
    world.add(Topic, "eu", "address: prices.eu").add(Topic, "star", "address: 'news.*'").add(Topic, "news.eu", "");
    for source in ["prices.>", "topic://prices.*"] {
        world.add(Bridge, "b", &format!("source: {{address: '{source}'}}, target: {{address: prices.eu}}"));
        assert_ne!(world.outcome("b"), "ok", "{source}");
    }
    assert_eq!(world.add(Bridge, "b", "source: {address: 'news.*'}, target: {address: news.eu}").outcome("b"), "ok");
}

#[test]
fn bad_copy_source_is_named_by_its_position() {
    for (source, outcome) in [
        ("{address: missing}", "DestinationNotFound spec.copyFrom[1].address"),
        ("{address: theirs}", "Forbidden spec.copyFrom[1].address"),
        ("{address: 'a*'}", "InvalidPattern spec.copyFrom[1].address"),
        ("{address: own, selector: 'a = = 1'}", "InvalidSelector spec.copyFrom[1].selector"),
        ("{address: c}", "CopyCycle spec.copyFrom"),
    ] {
        let mut world = World::new();
        world.add(Topic, "red/own", "").add(Topic, "blue/theirs", "");
        assert_eq!(
            world.add(Queue, "red/c", &format!("copyFrom: [{{address: own}}, {source}]")).outcome("red/c"),
            outcome
        );
    }
}

#[test]
fn only_the_queue_that_closes_a_cycle_of_copies_is_refused() {
    let mut world = World::new();
    world.add(Queue, "a", "copyFrom: [{address: b}]").add(Queue, "b", "copyFrom: [{address: c}]");
    world.add_with(Queue, "c", "copyFrom: [{address: a}]", newer);
    assert_eq!(["a", "b", "c"].map(|it| world.outcome(it)), ["ok", "ok", "CopyCycle spec.copyFrom"]);
}

#[test]
fn cycle_of_expiry_destinations_is_refused() {
    let mut world = World::new();
    world.add(Queue, "a", "expiryDestination: b").add(Queue, "b", "expiryDestination: a");
    assert_eq!(world.outcome("b"), "ExpiryDestinationCycle spec.expiryDestination");
}

#[test]
fn tenants_selectors_cannot_fill_the_configuration() {
    let source = format!("{{address: 'a.*', selector: \"a = '{}'\"}}", "x".repeat(4000));
    let mut world = World::new();
    for number in 0..5 {
        world.add(Queue, &format!("red/q{number}"), &format!("copyFrom: [{}]", vec![source.as_str(); 64].join(", ")));
    }
    let verdicts = world.resolve("main").verdicts;
    let reasons: Vec<_> = verdicts.iter().filter_map(|it| Some(it.fault.as_ref()?.reason)).collect();
    assert_eq!(reasons, ["TooLarge"]);
}

#[test]
fn factory_has_its_defaults_and_time_outs() {
    let spec = "defaults: {priority: 7, timeToLive: 1m, timeToDeliver: 10s}, transactionTimeout: 1h, idleTimeout: 90s, prefetch: 10";
    let factory = World::new().add(ConnectionFactory, "f", spec).configuration().factories.remove(0);
    let defaults = factory.defaults;
    assert_eq!(
        (defaults.priority, defaults.time_to_live_ms, defaults.time_to_deliver_ms),
        (Some(7), Some(60_000), Some(10_000))
    );
    assert_eq!(
        (factory.transaction_timeout_ms, factory.idle_timeout_ms, factory.prefetch),
        (Some(3_600_000), Some(90_000), Some(10))
    );
}
