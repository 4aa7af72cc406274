//! A broker's StatefulSet and volume. The pod template holds nothing that can change live, so only a change to the
//! Broker's pod settings or to the operator's image restarts a broker.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use weir_api::{Broker, DeletionPolicy, Key, Quantity, names};

use super::{Owned, annotation, fingerprint, labels, object, selector};
use crate::options::Options;

pub const CONTAINER: &str = "broker";
/// The StatefulSet's generation that the last upgrade of the operator made.
pub const UPGRADE_ANNOTATION: &str = "weir.dev/upgrade";
/// A hash of the whole pod template.
const TEMPLATE_ANNOTATION: &str = "weir.dev/pod-template";
/// A hash of the Broker's share in it.
const SETTINGS_ANNOTATION: &str = "weir.dev/pod-settings";

const DATA_FOLDER: &str = "/var/lib/weir";
const CONTROL_FOLDER: &str = "/etc/weir/control";
/// The image's user.
const USER: u32 = 65532;

pub fn stateful_set(broker: &Broker, options: &Options) -> Value {
    let (name, spec) = (broker.name_any(), &broker.spec);
    let template = json!({
        "metadata": {"labels": labels(&name, spec.pod.labels.as_ref()), "annotations": spec.pod.annotations},
        "spec": pod_spec(broker, options),
    });
    let claim = json!({
        "metadata": {"name": "data", "labels": labels(&name, None)},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": spec.storage.class_name,
            "resources": {"requests": {"storage": spec.storage.size.0.to_string()}},
        },
    });
    let set_spec = json!({
        "replicas": 1,
        "serviceName": names::headless_service(&name),
        // The default policy never replaces a pod that is not ready, so a bad image could not be taken back.
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "RollingUpdate"},
        // Deleting the StatefulSet by hand must not delete messages. The claim itself names its owner.
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "selector": {"matchLabels": selector(&name)},
        "template": template,
        "volumeClaimTemplates": [claim],
    });
    let mut set = object(Owned::StatefulSet, broker, &names::stateful_set(&name), set_spec);
    let settings = super::without_nulls(json!([spec.image, spec.resources, spec.pod]));
    set["metadata"]["annotations"] = json!({
        TEMPLATE_ANNOTATION: format!("{:016x}", fingerprint(&set["spec"]["template"])),
        SETTINGS_ANNOTATION: format!("{:016x}", fingerprint(&settings)),
    });
    set
}

fn pod_spec(broker: &Broker, options: &Options) -> Value {
    let pod = &broker.spec.pod;
    let default =
        json!({"runAsUser": USER, "runAsGroup": USER, "fsGroup": USER, "fsGroupChangePolicy": "OnRootMismatch"});
    let mut security = pod.security_context.as_ref().map_or(default, |given| json!(given));
    for (field, value) in [("runAsNonRoot", json!(true)), ("seccompProfile", json!({"type": "RuntimeDefault"}))] {
        if security[field].is_null() {
            security[field] = value;
        }
    }
    let control = names::control_secret(&Key::of(&broker.metadata));
    json!({
        "containers": [container(broker, options)],
        "volumes": [{"name": "control", "secret": {"secretName": control.name, "defaultMode": 0o444}}],
        "securityContext": security,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": pod.termination_grace_period_seconds.unwrap_or(60),
        "affinity": pod.affinity,
        "imagePullSecrets": pod.image_pull_secrets,
        "nodeSelector": pod.node_selector,
        "priorityClassName": pod.priority_class_name,
        "serviceAccountName": pod.service_account_name,
        "tolerations": pod.tolerations,
        "topologySpreadConstraints": pod.topology_spread_constraints,
    })
}

fn container(broker: &Broker, options: &Options) -> Value {
    let ports = [
        ("amqp", names::AMQP_PORT),
        ("amqps", names::AMQPS_PORT),
        ("admin", names::ADMIN_PORT),
        ("control", names::CONTROL_PORT),
        ("metrics", names::METRICS_PORT),
    ];
    let probe = |path: &str, period: u32, failures: u32| json!({"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures});
    let environment = broker.spec.pod.env.as_ref();
    json!({
        "name": CONTAINER,
        "image": broker.spec.image.as_ref().unwrap_or(&options.broker_image),
        "imagePullPolicy": options.broker_image_pull_policy,
        "command": ["weir-broker"],
        "args": ["--data", DATA_FOLDER, "--control", format!("0.0.0.0:{}", names::CONTROL_PORT), "--control-secret", CONTROL_FOLDER],
        "env": environment.map(|all| all.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>()),
        "ports": ports.map(|(name, port)| json!({"name": name, "containerPort": port, "protocol": "TCP"})),
        "resources": broker.spec.resources,
        "volumeMounts": [
            {"name": "data", "mountPath": DATA_FOLDER},
            {"name": "control", "mountPath": CONTROL_FOLDER, "readOnly": true},
        ],
        // Recovery on a slow disk gets ten minutes.
        "startupProbe": probe("/readyz", 1, 600),
        "readinessProbe": probe("/readyz", 2, 5),
        "livenessProbe": probe("/livez", 10, 6),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    })
}

/// Whether applying `wanted` restarts the broker for a reason that its owner did not give.
pub fn is_upgrade(wanted: &Value, live: &DynamicObject) -> bool {
    is_same(wanted, live, SETTINGS_ANNOTATION) && !is_same(wanted, live, TEMPLATE_ANNOTATION)
}

fn is_same(wanted: &Value, live: &DynamicObject, name: &str) -> bool {
    wanted["metadata"]["annotations"][name].as_str() == annotation(&live.metadata, name)
}

/// Fits `wanted` to the StatefulSet that exists. `takes_turn` marks it as the upgrade that others wait for.
pub fn fit(wanted: &mut Value, live: &DynamicObject, takes_turn: bool) {
    // They are immutable. The volume grows through its claim.
    wanted["spec"]["volumeClaimTemplates"] = live.data["spec"]["volumeClaimTemplates"].clone();
    let next_generation = (live.metadata.generation.unwrap_or_default() + 1).to_string();
    if let Some(generation) = takes_turn.then_some(&*next_generation).or(annotation(&live.metadata, UPGRADE_ANNOTATION))
    {
        wanted["metadata"]["annotations"][UPGRADE_ANNOTATION] = generation.into();
    }
}

/// The operator's share in the claim that the StatefulSet made: its owner, and a size that never falls.
pub fn volume_claim(broker: &Broker, live: &DynamicObject) -> [Value; 2] {
    let storage = &broker.spec.storage;
    let requested = &live.data["spec"]["resources"]["requests"]["storage"];
    let current = serde_json::from_value::<Quantity>(requested.clone()).ok().and_then(|size| size.whole().ok());
    let grows = current.zip(storage.size.bytes().ok()).is_some_and(|(current, wanted)| wanted > current);
    let grown = if grows { storage.size.0.to_string().into() } else { requested.clone() };
    // The owner goes first and alone, so that a class which refuses growth cannot leave the wrong deletion policy.
    [requested, &grown].map(|size| {
        let spec = json!({"resources": {"requests": {"storage": size}}});
        let mut claim = object(Owned::PersistentVolumeClaim, broker, &live.name_any(), spec);
        if let (DeletionPolicy::Retain, Some(metadata)) = (storage.deletion_policy, claim["metadata"].as_object_mut()) {
            metadata.remove("ownerReferences");
        }
        claim
    })
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::objects::tests::broker;

    fn build(image: &str, spec: Value) -> Value {
        let options = Options::parse_from(["", "--namespace=n", "--identity=i", "--broker-image", image]);
        stateful_set(&broker(spec), &options)
    }

    #[test]
    fn settings_that_change_live_leave_the_pod_template_alone() {
        let live = json!({
            "allowAnonymous": true, "messageBuffer": "1Mi", "tls": {"secretName": "t"}, "allowedNamespaces": ["red"],
            "storage": {"size": "99Gi", "deletionPolicy": "Delete"}, "service": {"type": "NodePort"},
        });
        assert_eq!(build("weir:1", live)["spec"]["template"], build("weir:1", json!({}))["spec"]["template"]);
    }

    #[test]
    fn only_a_change_from_the_operator_is_an_upgrade() {
        let live = serde_json::from_value(build("weir:1", json!({}))).unwrap();
        assert!(is_upgrade(&build("weir:2", json!({"swapping": false})), &live));
        assert!(!is_upgrade(&build("weir:1", json!({})), &live));
        assert!(!is_upgrade(&build("weir:1", json!({"image": "weir:2"})), &live));
    }

    #[test]
    fn users_labels_cannot_detach_a_pod_from_its_service() {
        let set = build("weir:1", json!({"pod": {"labels": {"weir.dev/broker": "other", "team": "a"}}}));
        let labels = &set["spec"]["template"]["metadata"]["labels"];
        assert_eq!([&labels["weir.dev/broker"], &labels["team"]], ["main", "a"]);
    }
}
