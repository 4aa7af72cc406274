use weir_api::Kind::*;
use weir_config::{self as config, Action};

use crate::world::World;

const TO_OTHER: &str = "source: {address: a}, target: {address: b, brokerRef: {name: other, namespace: far}}";

fn two_brokers() -> World {
    let mut world = World::new();
    world.add(Broker, "far/other", "allowedNamespaces: [home, blue]").secret("far/other-control", &[("token", "o")]);
    world.add(Queue, "a", "").add(Topic, "b", "brokerRef: {name: other, namespace: far}");
    world
}

fn guests(world: &World) -> Vec<config::User> {
    world.resolve("far/other").update.unwrap().configuration.users
}

#[test]
fn bare_bridge_has_the_brokers_defaults() {
    let mut world = World::new();
    world.add(Queue, "a", "").add(Queue, "b", "").add(Bridge, "x", "source: {address: a}, target: {address: b}");
    let bridge = world.configuration().bridges.remove(0);
    let end = |address: &str| config::BridgeEnd { address: address.into(), ..Default::default() };
    assert_eq!(
        bridge,
        config::Bridge { id: bridge.id.clone(), source: end("a"), target: end("b"), ..Default::default() }
    );
}

#[test]
fn end_on_another_broker_gets_a_login_for_that_address_only() {
    let mut world = two_brokers();
    let target = world.add(Bridge, "x", TO_OTHER).configuration().bridges.remove(0).target;
    let remote = target.remote.unwrap();
    assert_eq!((target.kind, &*remote.url), (config::DestinationKind::Topic, "amqps://other-home.far.svc:5671"));
    let [guest] = &guests(&world)[..] else { panic!("one guest is wanted") };
    assert_eq!((&guest.login, &*guest.id.namespace), (&remote.credentials.unwrap().username, "home"));
    let allow = vec![Action::Send, Action::Impersonate];
    assert_eq!(guest.permissions, [config::Permission { address: "b".into(), allow }]);
}

#[test]
fn end_on_another_broker_stays_as_it_is_when_that_gains_members_and_verifies_its_usual_name() {
    let mut world = two_brokers();
    let pair = rcgen::generate_simple_self_signed(["other.far.svc".into()]).unwrap();
    world.secret("far/tls", &[("tls.crt", &pair.cert.pem()), ("tls.key", &pair.signing_key.serialize_pem())]);
    let [one, three] = [1, 3].map(|members| {
        let spec = format!("allowedNamespaces: [home], tls: {{secretName: tls, required: true}}, members: {members}");
        world.add(Broker, "far/other", &spec).add(Bridge, "x", TO_OTHER).configuration().bridges.remove(0).target
    });
    assert_eq!(one, three);
    assert_eq!(one.remote.unwrap().tls.server_name.as_deref(), Some("other.far.svc"));
}

#[test]
fn login_outlasts_an_edit_that_names_another_broker_but_not_the_namespaces_admission() {
    let mut world = two_brokers();
    let before = world.add(Bridge, "x", TO_OTHER).resolve("far/other").update.unwrap().configuration;
    let after = |world: &World| world.resolve("far/other").update.unwrap().resolve(&before).unwrap().users;
    world.add(Bridge, "x", &TO_OTHER.replace("name: other", "name: otter"));
    assert_eq!((&*world.outcome("x"), after(&world)), ("BrokerNotFound spec.target.brokerRef", before.users.clone()));
    world.add(Broker, "far/other", "");
    assert_eq!(after(&world), []);
}

#[test]
fn stated_credentials_need_no_guest() {
    let mut world = two_brokers();
    world.add(Bridge, "x", &TO_OTHER.replace("address: b", "address: b, credentialsSecretRef: {name: login}"));
    world.secret("login", &[("username", "u"), ("password", "p")]);
    let credentials = world.configuration().bridges.remove(0).target.remote.unwrap().credentials.unwrap();
    assert_eq!((&*credentials.username, credentials.password.expose()), ("u", "p"));
    assert_eq!(guests(&world), []);
}

#[test]
fn other_brokers_tenancy_binds_the_bridge() {
    let spec = "source: {address: b, brokerRef: {name: other, namespace: far}}, target: {address: x, url: 'amqp://a'}";
    let mut world = two_brokers();
    world.add(Bridge, "red/x", spec).add(Bridge, "blue/x", spec);
    assert_eq!(world.outcome("red/x"), "NamespaceNotAllowed spec.source.brokerRef");
    assert_eq!(world.outcome("blue/x"), "Forbidden spec.source.address");
    assert_eq!(guests(&world), []);
}

#[test]
fn star_in_an_address_does_not_widen_a_guests_permission() {
    let mut world = two_brokers();
    world.add(Bridge, "x", &TO_OTHER.replace("address: b", "address: '*'"));
    assert_eq!(world.outcome("x"), "InvalidSpec spec.target.address");
    assert_eq!(guests(&world), []);
}

#[test]
fn bridge_to_its_own_source_is_refused_however_it_is_spelt() {
    for ends in [
        "source: {address: a}, target: {address: a}",
        "source: {address: a}, target: {address: a, brokerRef: {name: main}}",
        "source: {address: a}, target: {address: a, url: 'amqp://main.home.svc.cluster.local:5672'}",
        "source: {address: a}, target: {address: a, url: 'amqp://main'}",
        "source: {address: a}, target: {address: a, url: 'amqp://main-home'}",
        "source: {address: a}, target: {address: a, url: 'amqp://main-pods.home'}",
        "source: {address: a}, target: {address: a, url: 'amqp://main-home.home.svc.cluster.local.'}",
        "source: {address: b, brokerRef: {name: other, namespace: far}}, target: {address: b, url: 'amqp://other-home.far'}",
        "source: {address: b, brokerRef: {name: other, namespace: far}}, target: {address: b, url: 'amqp://other.far.svc'}",
        "source: {address: a, url: 'amqp://x'}, target: {address: a, url: 'amqp://X:5672/'}",
    ] {
        assert_eq!(two_brokers().add(Bridge, "x", ends).outcome("x"), "SelfBridge spec.target", "{ends}");
    }
    for host in ["x", "main-east", "main.far", "main.home.example.com", "main:5673", "other-home.far"] {
        let ends = format!("source: {{address: a}}, target: {{address: a, url: 'amqp://{host}'}}");
        assert_eq!(two_brokers().add(Bridge, "x", &ends).outcome("x"), "ok", "{host}");
    }
}

#[test]
fn missing_end_is_reported_but_configured_so_that_it_resumes_unaided() {
    let mut world = two_brokers();
    world.add(Bridge, "x", "source: {address: a}, target: {address: later}");
    assert_eq!(world.outcome("x"), "DestinationNotFound spec.target.address");
    assert_eq!(world.configuration().bridges.len(), 1);
}

#[test]
fn faulty_bridge_names_its_field() {
    for (rest, outcome) in [
        ("target: {address: b, url: 'amqp://x'}, selector: 'a ='", "InvalidSelector spec.selector"),
        ("target: {address: b, url: 'amqp://x:99999'}", "InvalidSpec spec.target.url"),
        ("target: {address: b, url: 'amqp://u:p@x'}", "InvalidSpec spec.target.url"),
        ("target: {address: b, url: 'amqp://x', tls: {}}", "InvalidSpec spec.target.tls"),
        ("target: {address: b, credentialsSecretRef: {name: s}}", "InvalidSpec spec.target.credentialsSecretRef"),
        ("target: {address: b, brokerRef: {name: none}}", "BrokerNotFound spec.target.brokerRef"),
        ("target: {address: b, kind: Queue, brokerRef: {name: other, namespace: far}}", "InvalidSpec spec.target.kind"),
        ("target: {address: b}, reconnect: {minimum: 2m}", "InvalidSpec spec.reconnect.minimum"),
    ] {
        let mut world = two_brokers();
        assert_eq!(world.add(Bridge, "x", &format!("source: {{address: a}}, {rest}")).outcome("x"), outcome, "{rest}");
        assert!(world.configuration().bridges.is_empty());
    }
}
