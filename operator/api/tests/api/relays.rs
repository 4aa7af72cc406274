use weir_api::Kind::*;
use weir_config::{Action, Permission};

use crate::world::World;

const RELAY: &str = "relay: {jars: {path: /jars}}";

fn provider(more: &str) -> String {
    format!("{{address: q, jms: {{initialContextFactory: F, connectionFactory: cf, {more}}}}}")
}

fn with_bridge(spec: &str) -> World {
    let mut world = World::new();
    world.add(Queue, "a", "").add(Bridge, "x", &format!("{spec}, {RELAY}"));
    world
}

#[test]
fn relay_may_use_only_its_own_end() {
    let world = with_bridge(&format!("source: {{address: a}}, target: {}", provider("stateQueue: s")));
    let [user] = &world.configuration().users[..] else { panic!("one login is wanted") };
    assert_eq!(user.permissions, [Permission { address: "a".into(), allow: vec![Action::Receive] }]);
}

#[test]
fn exactly_once_needs_a_state_queue_at_a_target_and_unique_ids_at_a_source() {
    let (outward, inward) = (
        format!("source: {{address: a}}, target: {}", provider("")),
        format!("source: {}, target: {{address: a}}", provider("")),
    );
    for (spec, lack) in [(outward, "stateQueue"), (inward, "sourceMessageIdsUnique")] {
        assert!(with_bridge(&spec).message("x").contains(lack));
        let relays = with_bridge(&format!("{spec}, qosDegradationAllowed: true")).resolve("main").relays;
        let settings = relays[0].settings_line("amqp://broker", None);
        assert!(settings.contains("quality=DuplicateOkay") && !settings.contains("deduplicate=true"), "{settings}");
    }
}

#[test]
fn setting_that_a_relay_cannot_act_on_is_refused() {
    let target = provider("stateQueue: s").replace("address: q", "address: q, allowCleartextPassword: true");
    let world = with_bridge(&format!("source: {{address: a}}, target: {target}"));
    assert_eq!(world.outcome("x"), "InvalidSpec spec.target.allowCleartextPassword");
}
