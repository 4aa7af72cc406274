use serde_json::Value;
use weir_api::{Secrets, Verifiers};

use super::*;

const NOW: &str = "2026-01-01T00:10:00Z";

/// The Broker `home/main` and one resource `home/it`, whose status and finalizers follow the writes planned for it.
struct Scene {
    kind: Kind,
    object: Value,
    members: Vec<MemberView>,
}

impl Scene {
    fn new(kind: Kind, mut spec: Value) -> Self {
        spec["brokerRef"] = json!({"name": "main"});
        Self {
            kind,
            members: Vec::new(),
            object: json!({"metadata": {"namespace": "home", "name": "it", "uid": "it", "generation": 1}, "spec": spec}),
        }
    }

    fn step(&mut self, standing: &Standing) -> Option<Write> {
        let (broker, mut resources) = (Key::new("home", "main"), Resources::default());
        resources.insert_json(self.kind, &self.object).unwrap();
        if !matches!(standing, Standing::Absent) {
            resources.insert(crate::objects::tests::broker(json!({})));
        }
        let quota = json!({"metadata": {"namespace": "home", "name": "q", "uid": "q"}, "spec": {"brokerRef": {"name": "main"}}});
        resources.insert_json(Kind::MessageQuota, &quota).unwrap();
        let verdicts = weir_api::resolve(&broker, &resources, &Secrets::new(), &mut Verifiers::default()).verdicts;
        let situation = Situation {
            broker: &broker,
            resources: &resources,
            standing,
            members: &self.members,
            workload: &Workload::Current,
            now: NOW.parse().unwrap(),
        };
        let write = plan(&situation, &verdicts).writes.into_iter().find(|write| write.kind == self.kind)?;
        let body: Value = serde_json::from_slice(&write.body).unwrap();
        match write.change {
            Change::Finalizers => self.object["metadata"]["finalizers"] = body["metadata"]["finalizers"].clone(),
            _ => self.object["status"] = body["status"].clone(),
        }
        Some(write)
    }

    fn change(&mut self, standing: &Standing) -> Option<Change> {
        self.step(standing).map(|write| write.change)
    }

    fn reason(&self) -> &Value {
        &self.object["status"]["conditions"][0]["reason"]
    }
}

fn observation(reported: Value) -> Box<Observation> {
    serde_json::from_value(reported).unwrap()
}

fn id() -> Value {
    json!({"namespace": "home", "name": "it", "uid": "it"})
}

fn with_depth(depth: u64) -> Box<Observation> {
    observation(json!({"destinations": [{"id": id(), "address": "it", "stored": {"messages": depth, "bytes": 0}}]}))
}

fn unavailable(cause: &str) -> Standing {
    Standing::Unavailable(Trouble::new("PodNotReady", cause))
}

#[test]
fn status_is_written_once_and_then_only_when_it_changes() {
    let mut scene = Scene::new(Kind::Queue, json!({}));
    assert_eq!(scene.change(&Standing::Confirmed(with_depth(0))), Some(Change::Status));
    assert_eq!(scene.change(&Standing::Confirmed(with_depth(0))), None);
    assert_eq!(scene.change(&Standing::Confirmed(with_depth(7))), Some(Change::Figures));
    assert_eq!(scene.object["status"]["depth"], 7);
}

#[test]
fn unavailable_broker_takes_readiness_and_figures_away_with_one_write_and_no_event() {
    let mut scene = Scene::new(Kind::Queue, json!({}));
    scene.step(&Standing::Confirmed(with_depth(7)));
    assert_eq!(scene.step(&unavailable("is stopping")).unwrap().notice, None);
    assert_eq!((scene.reason(), &scene.object["status"]["depth"]), (&json!("BrokerUnavailable"), &Value::Null));
    assert_eq!(scene.change(&unavailable("is starting")), None);
}

#[test]
fn held_broker_confirms_no_new_generation() {
    let held = Standing::Held(Trouble::new("Paused", ""), with_depth(0));
    let mut scene = Scene::new(Kind::Queue, json!({}));
    scene.step(&Standing::Confirmed(with_depth(0)));
    assert_eq!(scene.change(&held), None);
    scene.object["metadata"]["generation"] = 2.into();
    scene.step(&held);
    assert_eq!(scene.reason(), "Paused");
}

#[test]
fn faulty_edit_shows_the_last_good_values_and_warns_once() {
    let confirmed = Standing::Confirmed(with_depth(0));
    let mut scene = Scene::new(Kind::Queue, json!({"messages": {"maximum": 5}}));
    scene.step(&confirmed);
    scene.object["spec"]["messages"] = json!({"maximum": 9, "thresholdHigh": 8});
    assert_eq!(scene.step(&confirmed).unwrap().notice.unwrap().reason, "InvalidThresholds");
    assert_eq!(scene.object["status"]["effective"]["messages"]["maximum"], 5);
    assert_eq!(scene.step(&Standing::Confirmed(with_depth(1))).unwrap().notice, None);
}

#[test]
fn finalizer_comes_before_readiness_and_never_holds_for_good() {
    let confirmed = Standing::Confirmed(with_depth(0));
    let deleted_at = |time: &str| {
        let mut scene = Scene::new(Kind::Queue, json!({"deletionPolicy": "Delete"}));
        assert_eq!(scene.change(&confirmed), Some(Change::Finalizers));
        assert_eq!(scene.change(&confirmed), Some(Change::Status));
        scene.object["metadata"]["deletionTimestamp"] = time.into();
        scene
    };
    assert_eq!(deleted_at(NOW).change(&unavailable("")), None);
    for standing in [&confirmed, &Standing::Absent] {
        let mut scene = deleted_at(NOW);
        assert_eq!(scene.step(standing).unwrap().notice, None);
        assert_eq!(scene.object["metadata"]["finalizers"], json!([]));
    }
    let given_up = deleted_at("2026-01-01T00:09:00Z").step(&unavailable("")).unwrap();
    assert_eq!((given_up.change, &*given_up.notice.unwrap().reason), (Change::Finalizers, "MessagesRetained"));
}

#[test]
fn bridge_is_ready_once_its_ends_have_not_refused_it() {
    let end = |url| json!({"address": "a", "url": url});
    let mut scene = Scene::new(Kind::Bridge, json!({"source": end("amqp://a"), "target": end("amqp://b")}));
    for (state, reason) in [
        ("Connecting", "Connecting"),
        ("Retrying", "Why"),
        ("Running", "Confirmed"),
        ("Connecting", "Confirmed"),
        ("Refused", "Why"),
    ] {
        scene.step(&Standing::Confirmed(observation(
            json!({"bridges": [{"id": id(), "state": state, "reason": "Why"}]}),
        )));
        assert_eq!((scene.reason(), &scene.object["status"]["state"]), (&json!(reason), &json!(state)));
    }
}

#[test]
fn queue_is_not_ready_while_the_broker_lacks_its_quota() {
    let mut scene = Scene::new(Kind::Queue, json!({"quotaRef": {"name": "q"}}));
    scene.step(&Standing::Confirmed(with_depth(0)));
    assert_eq!(scene.reason(), "LimitNotInForce");
    let quota = json!({"id": {"namespace": "home", "name": "q", "uid": "q"}});
    scene.step(&Standing::Confirmed(observation(json!({"quotas": [quota]}))));
    assert_eq!(scene.reason(), "Confirmed");
}

#[test]
fn figures_are_summed_over_members_and_copies_are_counted_once() {
    let usage = |messages: u64| json!({"messages": messages, "bytes": 0});
    let part = json!({"id": id(), "address": "it", "stored": usage(5), "borrowed": usage(2), "consumers": 1});
    let other = observation(json!({"destinations": [part]}));
    let mut scene = Scene::new(Kind::Queue, json!({}));
    scene.step(&unite(vec![Standing::Confirmed(with_depth(7)), Standing::Confirmed(other)]));
    assert_eq!([&scene.object["status"]["depth"], &scene.object["status"]["consumers"]], [10, 1]);
}

#[test]
fn member_that_is_away_leaves_resources_ready_with_no_depth_and_confirms_no_edit() {
    let partial = unite(vec![Standing::Confirmed(with_depth(0)), unavailable("is starting")]);
    let mut scene = Scene::new(Kind::Queue, json!({}));
    scene.step(&Standing::Confirmed(with_depth(0)));
    let shape = crate::steps::Shape::of(1, crate::steps::Stage::Serving);
    let away = crate::cache::Cache::default().member(&Key::new("home", "main"), 1, shape);
    scene.members.push(MemberView::new(away, &unavailable("is starting")));
    assert_eq!(scene.change(&partial), Some(Change::Figures));
    assert_eq!((scene.reason(), &scene.object["status"]["depth"]), (&json!("Confirmed"), &Value::Null));
    scene.object["metadata"]["generation"] = 2.into();
    scene.step(&partial);
    assert_eq!(scene.reason(), "PodNotReady");
}

#[test]
fn bridge_is_not_ready_while_the_home_member_is_away() {
    let end = |url| json!({"address": "a", "url": url});
    let mut scene = Scene::new(Kind::Bridge, json!({"source": end("amqp://a"), "target": end("amqp://b")}));
    scene.step(&Standing::Confirmed(observation(json!({"bridges": [{"id": id(), "state": "Running"}]}))));
    assert_eq!(scene.reason(), "Confirmed");
    let shape = crate::steps::Shape::of(1, crate::steps::Stage::Serving);
    let home = crate::cache::Cache::default().member(&Key::new("home", "main"), 0, shape);
    scene.members.push(MemberView::new(home, &unavailable("is starting")));
    scene.step(&unite(vec![unavailable("is starting"), Standing::Confirmed(observation(json!({})))]));
    assert_eq!(scene.reason(), "BrokerUnavailable");
}
