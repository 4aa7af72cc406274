//! AMQP 1.0, section 3.5: whatever source or target an attach is answered with is in force.

use weir_amqp::codec::{Encoded, Item};
use weir_amqp::condition;
use weir_amqp::frame::{SELECTOR_FILTER, Source};

use super::{ACCEPTED, condition_of, fill, orders, post, texts};
use crate::rig::{Client, Handle, Rig, message, text, topic};

fn subscribe(client: &mut Client, expiry_policy: Option<&str>, timeout_seconds: u32) -> (Handle, Source) {
    let handle = client.receiver_with("prices", |attach, source| {
        attach.name = "mine".into();
        (source.durable, source.expiry_policy, source.timeout_seconds) =
            (2, expiry_policy.map(Into::into), timeout_seconds);
    });
    (handle, client.answer(handle).unwrap().source.unwrap())
}

fn lifetime(source: &Source) -> (u32, &str, u32) {
    (source.durable, source.expiry_policy.as_deref().unwrap(), source.timeout_seconds)
}

#[test]
fn durable_source_that_asks_to_expire_is_told_that_it_ends_with_its_link_and_does() {
    let asked = [(Some("link-detach"), 2), (Some("session-end"), 0), (Some("connection-close"), 60), (None, 2)];
    for (expiry_policy, timeout_seconds) in asked {
        let broker = Rig::new([topic("prices")]);
        let mut client = broker.connect();
        let (handle, source) = subscribe(&mut client, expiry_policy, timeout_seconds);
        assert_eq!(lifetime(&source), (0, "link-detach", 0));
        fill(&broker, "prices", &["a"]);
        assert_eq!(broker.depth("prices"), 1);
        client.detach(handle, false);
        fill(&broker, "prices", &["b"]);
        assert_eq!((broker.status("prices").subscriptions, broker.depth("prices")), (0, 0));
    }
}

#[test]
fn durable_source_that_names_no_expiry_is_told_that_it_never_expires_and_outlives_a_crash() {
    for expiry_policy in [Some("never"), None] {
        let broker = Rig::new([topic("prices")]);
        let connect = || broker.connect_with(|open| open.container_id = "same".into());
        assert_eq!(lifetime(&subscribe(&mut connect(), expiry_policy, 0).1), (2, "never", 0));
        fill(&broker, "prices", &["a"]);
        broker.crash();
        let mut client = connect();
        let (handle, _) = subscribe(&mut client, expiry_policy, 0);
        assert_eq!(texts(&client.receive(handle, 10)), ["a"]);
    }
}

#[test]
fn resumed_subscription_keeps_its_messages_and_reports_its_own_expiry() {
    let broker = Rig::new([topic("prices")]);
    let mut client = broker.connect();
    let (first, _) = subscribe(&mut client, Some("never"), 0);
    client.detach(first, false);
    fill(&broker, "prices", &["a"]);
    let (second, source) = subscribe(&mut client, Some("session-end"), 0);
    assert_eq!(lifetime(&source), (2, "never", 0));
    assert_eq!(texts(&client.receive(second, 10)), ["a"]);
}

#[test]
fn termini_of_a_queue_claim_nothing_that_they_do_not_have() {
    let (_, mut client) = orders(&[]);
    let capabilities = || ["queue", "shared", "global", "invented"].map(String::from).to_vec();
    let receiver = client.receiver_with("orders", |_, source| {
        (source.durable, source.expiry_policy, source.timeout_seconds) = (2, Some("never".into()), 9);
        (source.capabilities, source.outcomes) = (capabilities(), vec!["amqp:accepted:list".into(), "invented".into()]);
    });
    let source = client.answer(receiver).unwrap().source.unwrap();
    assert_eq!(lifetime(&source), (0, "link-detach", 0));
    assert_eq!((source.capabilities, source.outcomes), (vec!["queue".into()], vec!["amqp:accepted:list".into()]));

    let sender = client.sender_with(|_, target| {
        (target.address, target.capabilities) = (Some("orders".into()), capabilities());
        (target.durable, target.expiry_policy, target.timeout_seconds) = (2, Some("never".into()), 9);
    });
    let target = client.answer(sender).unwrap().target.unwrap();
    assert_eq!((target.durable, target.expiry_policy.as_deref(), target.timeout_seconds), (0, Some("link-detach"), 0));
    assert_eq!(target.capabilities, ["queue"]);
}

#[test]
fn distribution_mode_is_always_stated() {
    let broker = Rig::new([crate::rig::queue("orders"), topic("prices")]);
    let mut client = broker.connect();
    let modes = [("orders", None, "move"), ("orders", Some("copy"), "copy"), ("orders", Some("other"), "move")];
    for (address, asked, in_force) in
        modes.into_iter().chain([("prices", None, "copy"), ("prices", Some("move"), "copy")])
    {
        let receiver = client.receiver_with(address, |_, source| source.distribution_mode = asked.map(Into::into));
        assert_eq!(client.answer(receiver).unwrap().source.unwrap().distribution_mode.as_deref(), Some(in_force));
    }
}

#[test]
fn copying_link_leaves_messages_in_place_and_gets_each_once() {
    let (broker, mut client) = orders(&["a", "b"]);
    let browser = client.receiver_with("orders", |_, source| source.distribution_mode = Some("copy".into()));
    assert_eq!(texts(&client.receive(browser, 10)), ["a", "b"]);
    assert!(client.receive(browser, 10).is_empty());
    assert_eq!(broker.depth("orders"), 2);
}

#[test]
fn only_the_filters_that_are_applied_are_answered() {
    let (broker, mut client) = orders(&["passed over"]);
    post(&broker, "orders", &message("selected", |draft| draft.application.set("n", Encoded::long(1))));
    let receiver = client.receiver_with("orders", |_, source| {
        source.filters.set("absent", Encoded::default());
        source.filters.set("unknown", Encoded::new(|writer| writer.descriptor(0x999).string("x")));
        source.set_no_local();
        for (key, selector) in [("first", "n = 1"), ("second", "n = 2")] {
            source.filters.set(key, Encoded::new(|writer| writer.descriptor(SELECTOR_FILTER).string(selector)));
        }
    });
    let filters = client.answer(receiver).unwrap().source.unwrap().filters;
    assert_eq!(filters.iter().map(|(key, _)| key).collect::<Vec<_>>(), ["first"]);
    assert_eq!(texts(&client.receive(receiver, 10)), ["selected"]);
}

#[test]
fn selector_with_bad_syntax_refuses_the_link() {
    let (_, mut client) = orders(&[]);
    let receiver = client.receiver_with("orders", |_, source| source.set_selector("a = = 1"));
    assert_eq!(condition_of(client.link_error(receiver)), condition::INVALID_FIELD);
}

#[test]
fn dynamic_node_is_given_an_address_and_is_deleted_on_close_as_its_attach_says() {
    let (broker, mut client) = orders(&[]);
    let receiver = client.receiver_with("", |_, source| {
        (source.address, source.dynamic, source.durable) = (None, true, 2);
        let delete_on_no_messages = Encoded::new(|writer| writer.composite(0x2d, |_| ()));
        source.dynamic_node_properties.set("lifetime-policy", delete_on_no_messages);
    });
    let source = client.answer(receiver).unwrap().source.unwrap();
    assert_eq!(lifetime(&source), (0, "link-detach", 0));
    let policy = source.dynamic_node_properties.get("lifetime-policy");
    assert!(matches!(policy, Some(Item::Described(policy)) if policy.code == 0x2b));

    let maker = client.sender_with(|_, target| target.dynamic = true);
    let target = client.answer(maker).unwrap().target.unwrap();
    assert!(source.dynamic && target.dynamic && source.address != target.address);
    for (handle, address) in [(receiver, source.address.unwrap()), (maker, target.address.unwrap())] {
        let mut other = broker.connect();
        let sender = other.sender(&address);
        assert_eq!(other.send(sender, &text("a")), ACCEPTED);
        client.detach(handle, true);
        let late = other.sender(&address);
        assert_eq!(condition_of(other.link_error(late)), condition::NOT_FOUND);
    }
}
