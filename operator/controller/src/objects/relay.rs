//! The objects of a Bridge's relay. They are in the Bridge's namespace, and go when it does.

use serde_json::{Value, json};
use weir_api::{Bridge, Relay, names};

use super::{MANAGED_BY, MANAGER, fingerprint, owner_references, pod::USER, secrets::entries, without_nulls};
use crate::options::Options;

pub(super) const RELAY_NAME: &str = "weir-relay";
/// Where the relay's image has its jars.
const OWN_FOLDER: &str = "/opt/weir";
const PROVIDER_FOLDER: &str = "/var/lib/weir/jars";
const SETTINGS_FOLDER: &str = "/etc/weir/relay";

/// The Secret with the relay's settings, and its Deployment. `host` leads to member 0, and `authority` is that of its certificate.
pub fn relay_objects(
    relay: &Relay,
    bridge: &Bridge,
    (host, authority): (&str, Option<&str>),
    options: &Options,
) -> [Value; 2] {
    let settings = relay.settings_line(&format!("amqps://{host}:{}", names::AMQPS_PORT), authority);
    // A Bridge's name may be too long for a label. The labels of a broker are left out, or the relay would pass for a part of it.
    let labels =
        json!({"app.kubernetes.io/name": RELAY_NAME, "weir.dev/bridge-uid": relay.bridge.uid, MANAGED_BY: MANAGER});
    let name = names::relay(&relay.bridge.name);
    let metadata = json!({"namespace": relay.bridge.namespace, "name": name, "labels": labels, "ownerReferences": owner_references(bridge)});
    // The hash restarts the pod when a setting changes. It gives no password away, since it also covers the random one of the login.
    let annotations = json!({"weir.dev/settings": format!("{:016x}", fingerprint(&settings))});
    let spec = json!({
        "replicas": u8::from(relay.is_started),
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod_spec(relay, &name, options)},
    });
    [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": entries([("settings", settings)])}),
        without_nulls(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})),
    ]
}

fn pod_spec(relay: &Relay, secret: &str, options: &Options) -> Value {
    let jars = &relay.program.jars;
    let confined =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    let (jars_volume, provider_folder) = match (&jars.claim_name, &jars.image) {
        (Some(claim), _) => (
            json!({"name": "jars", "persistentVolumeClaim": {"claimName": claim, "readOnly": true}}),
            format!("{PROVIDER_FOLDER}/{}", jars.path.trim_start_matches('/')),
        ),
        (None, Some(_)) => (json!({"name": "jars", "emptyDir": {}}), PROVIDER_FOLDER.into()),
        (None, None) => (json!({"name": "jars", "emptyDir": {}}), jars.path.clone()),
    };
    let copying = jars.image.as_ref().map(|image| {
        json!([{
            "name": "jars",
            "image": image,
            "command": ["cp", "-R", "-L", "--", format!("{}/.", jars.path), PROVIDER_FOLDER],
            "volumeMounts": [{"name": "jars", "mountPath": PROVIDER_FOLDER}],
            "resources": relay.program.resources,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": confined,
        }])
    });
    let user = if options.assigned_user_ids { None } else { Some(USER) };
    json!({
        "initContainers": copying,
        "containers": [{
            "name": "relay",
            "image": options.relay_image,
            "imagePullPolicy": options.broker_image_pull_policy,
            "command": ["java"],
            "args": relay.java_arguments(OWN_FOLDER, &provider_folder, &format!("{SETTINGS_FOLDER}/settings")),
            "workingDir": "/tmp",
            "volumeMounts": [
                {"name": "jars", "mountPath": PROVIDER_FOLDER, "readOnly": true},
                {"name": "settings", "mountPath": SETTINGS_FOLDER, "readOnly": true},
                {"name": "tmp", "mountPath": "/tmp"},
            ],
            "resources": relay.program.resources,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": confined,
        }],
        "volumes": [jars_volume, {"name": "settings", "secret": {"secretName": secret}}, {"name": "tmp", "emptyDir": {}}],
        "securityContext": {"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "seccompProfile": {"type": "RuntimeDefault"}},
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "imagePullSecrets": jars.image_pull_secrets,
    })
}
