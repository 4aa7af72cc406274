//! A member's StatefulSet and volumes.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use weir_api::{Broker, DeletionPolicy, Quantity, names};

use super::{OwnedKind, annotation, fingerprint, labels, member_selector, object, pod_template};
use crate::{options::Options, steps::Shape};

/// Holds the member's [`Shape`]: how far it has come toward the Broker's spec. This is the only state that `steps`
/// relies on.
pub const SHAPE_ANNOTATION: &str = "weir.dev/shape";
/// Holds the generation of the StatefulSet that an upgrade of the operator produced, until the pods are ready again.
pub const UPGRADE_ANNOTATION: &str = "weir.dev/upgrade";
/// A hash of the whole pod template.
const TEMPLATE_ANNOTATION: &str = "weir.dev/pod-template";
/// A hash of the Broker's settings that go into the pod template.
const SETTINGS_ANNOTATION: &str = "weir.dev/pod-settings";

/// A member's StatefulSet. If the broker has only `one_pod`, Kubernetes replaces that pod on a change. Otherwise the
/// operator chooses which pod to replace when.
pub fn stateful_set(broker: &Broker, options: &Options, member: u32, shape: Shape, one_pod: bool) -> Value {
    let (name, spec) = (broker.name_any(), &broker.spec);
    let claim = json!({
        "metadata": {"name": "data", "labels": claim_labels(&name)},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": spec.storage.class_name,
            "resources": {"requests": {"storage": spec.storage.size.0.to_string()}},
        },
    });
    let set_spec = json!({
        "replicas": shape.pods,
        "serviceName": names::headless_service(&name),
        // The default policy never replaces a pod that is not ready, so a bad image could not be taken back, and it
        // starts no second replica before the first has a majority.
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": if one_pod { "RollingUpdate" } else { "OnDelete" }},
        // Deleting the StatefulSet by hand must not delete messages. The claim itself names its owner.
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "selector": {"matchLabels": member_selector(&name, member)},
        "template": pod_template(broker, options, member, shape),
        "volumeClaimTemplates": [claim],
    });
    let mut set = object(OwnedKind::StatefulSet, broker, &names::stateful_set(&name, member), set_spec);
    let mut settings = super::without_nulls(json!([spec.image, spec.resources, spec.pod, shape.pods, shape.voters]));
    if let Some(word) = annotation(&broker.metadata, names::SALVAGE_ANNOTATION) {
        settings = json!([settings, word]);
    }
    set["metadata"]["annotations"] = json!({
        SHAPE_ANNOTATION: json!(shape).to_string(),
        TEMPLATE_ANNOTATION: format!("{:016x}", fingerprint(&set["spec"]["template"])),
        SETTINGS_ANNOTATION: format!("{:016x}", fingerprint(&settings)),
    });
    set
}

/// The labels of a claim. The instance label is left out, because Argo CD regards any object with that label as part of
/// the application of that name, and prunes it.
fn claim_labels(broker: &str) -> Value {
    let mut labels = labels(broker, None);
    labels["app.kubernetes.io/instance"] = Value::Null;
    super::without_nulls(labels)
}

/// Whether applying `wanted` restarts the broker for a reason that its owner did not give.
pub fn is_upgrade(wanted: &Value, live: &DynamicObject) -> bool {
    is_same(wanted, live, SETTINGS_ANNOTATION) && !is_same(wanted, live, TEMPLATE_ANNOTATION)
}

fn is_same(wanted: &Value, live: &DynamicObject, name: &str) -> bool {
    wanted["metadata"]["annotations"][name].as_str() == annotation(&live.metadata, name)
}

/// Adapts `wanted` to the StatefulSet that exists. `takes_turn` marks it as the upgrade that other brokers wait for,
/// and `keeps_turn` preserves an existing mark.
pub fn fit(wanted: &mut Value, live: &DynamicObject, takes_turn: bool, keeps_turn: bool) {
    // These fields are immutable. A volume grows through its claim instead.
    for field in ["selector", "volumeClaimTemplates"] {
        wanted["spec"][field] = live.data["spec"][field].clone();
    }
    if takes_turn {
        let next_generation = live.metadata.generation.unwrap_or_default() + 1;
        wanted["metadata"]["annotations"][UPGRADE_ANNOTATION] = next_generation.to_string().into();
    } else if keeps_turn && let Some(generation) = annotation(&live.metadata, UPGRADE_ANNOTATION) {
        wanted["metadata"]["annotations"][UPGRADE_ANNOTATION] = generation.into();
    }
}

/// The fields that the operator sets on a claim that the StatefulSet made: its owner, and a size that never falls.
/// Returns two versions to apply in order, the first with the present size and the second with the wanted one.
pub fn volume_claim(broker: &Broker, live: &DynamicObject) -> [Value; 2] {
    let storage = &broker.spec.storage;
    let requested = &live.data["spec"]["resources"]["requests"]["storage"];
    let current = serde_json::from_value::<Quantity>(requested.clone()).ok().and_then(|size| size.whole().ok());
    let grows = current.zip(storage.size.bytes().ok()).is_some_and(|(current, wanted)| wanted > current);
    let grown = if grows { storage.size.0.to_string().into() } else { requested.clone() };
    // The owner is applied first and alone, so that a storage class which refuses growth cannot leave the wrong
    // deletion policy in place.
    [requested, &grown].map(|size| {
        let spec = json!({"resources": {"requests": {"storage": size}}});
        let mut claim = object(OwnedKind::PersistentVolumeClaim, broker, &live.name_any(), spec);
        claim["metadata"]["labels"] = claim_labels(&broker.name_any());
        // A StatefulSet of an earlier release gives its claims the instance label. These annotations keep Argo CD from
        // pruning such a claim.
        claim["metadata"]["annotations"] = json!({
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
        });
        if storage.deletion_policy == DeletionPolicy::Retain
            && let Some(metadata) = claim["metadata"].as_object_mut()
        {
            metadata.remove("ownerReferences");
        }
        claim
    })
}

/// Why a bound claim is smaller than the Broker asks, if it is.
pub fn shortfall(broker: &Broker, claim: &DynamicObject) -> Option<String> {
    let (status, wanted) = (&claim.data["status"], &broker.spec.storage.size);
    let capacity = serde_json::from_value::<Quantity>(status["capacity"]["storage"].clone()).ok()?;
    if capacity.whole().ok()? >= wanted.bytes().ok()? {
        return None;
    }
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let cause = conditions.find_map(|it| it["message"].as_str()).unwrap_or("its Events say what it waits for");
    Some(format!("claim {} still has {capacity} and not {}: {cause}", claim.name_any(), wanted.0))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::{
        objects::{tests::broker, voters_asked},
        steps::Stage,
    };

    fn build(image: &str, spec: Value) -> Value {
        let options = Options::parse_from(["", "--namespace=n", "--identity=i", "--broker-image", image]);
        let broker = broker(spec);
        stateful_set(&broker, &options, 0, Shape::of(broker.spec.replicas as u8, Stage::Serving), true)
    }

    #[test]
    fn replicas_know_each_other_by_name_and_one_alone_has_no_peers() {
        let pod = |replicas: u8| build("weir:1", json!({"replicas": replicas}))["spec"]["template"]["spec"].take();
        assert_eq!([voters_asked(&pod(1)), voters_asked(&pod(3))], [None, Some(3)]);
        let peers = [0, 1, 2].map(|ordinal| format!("main-m0-{ordinal}.main-pods.home.svc:7672")).join(",");
        assert!(pod(3)["containers"][0]["args"].as_array().unwrap().contains(&peers.into()));
    }

    #[test]
    fn spreading_is_a_preference_that_the_users_own_replaces() {
        let affinity = |given: Value| {
            build("weir:1", json!({"pod": {"affinity": given}}))["spec"]["template"]["spec"]["affinity"].take()
        };
        let beside = affinity(json!({"nodeAffinity": {}}));
        let kinds: Vec<&String> = beside["podAntiAffinity"].as_object().unwrap().keys().collect();
        assert_eq!(kinds, ["preferredDuringSchedulingIgnoredDuringExecution"]);
        assert_eq!(beside["nodeAffinity"], json!({}));
        assert_eq!(affinity(json!({"podAntiAffinity": {}})), json!({"podAntiAffinity": {}}));
    }

    #[test]
    fn settings_that_change_live_leave_the_pod_template_alone() {
        let live = json!({
            "members": 3, "allowAnonymous": true, "messageBuffer": "1Mi", "tls": {"secretName": "t"}, "allowedNamespaces": ["red"],
            "storage": {"size": "99Gi", "deletionPolicy": "Delete"}, "service": {"type": "NodePort"},
        });
        assert_eq!(build("weir:1", live)["spec"]["template"], build("weir:1", json!({}))["spec"]["template"]);
    }

    #[test]
    fn only_a_change_from_the_operator_is_an_upgrade() {
        let live = serde_json::from_value(build("weir:1", json!({}))).unwrap();
        assert!(is_upgrade(&build("weir:2", json!({"swapping": false})), &live));
        assert!(!is_upgrade(&build("weir:1", json!({})), &live));
        assert!(!is_upgrade(&build("weir:1", json!({"replicas": 3})), &live));
        assert!(!is_upgrade(&build("weir:1", json!({"image": "weir:2"})), &live));
    }

    #[test]
    fn users_labels_cannot_detach_a_pod_from_its_service() {
        let set = build("weir:1", json!({"pod": {"labels": {"weir.dev/broker": "other", "team": "a"}}}));
        let labels = &set["spec"]["template"]["metadata"]["labels"];
        assert_eq!([&labels["weir.dev/broker"], &labels["team"]], ["main", "a"]);
    }
}
