//! The operator's cache of the cluster. For the objects that the operator creates, it keeps only a summary.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use kube::api::DynamicObject;
use serde_json::Value;
use weir_api::{Broker, Key, Resources, Secrets, names};

use crate::{
    objects::{self, OwnedKind, SHAPE_ANNOTATION, UPGRADE_ANNOTATION},
    steps::{Claim, Member, Pod, Replica, Shape},
};

#[derive(Default)]
pub struct Cache {
    /// Workers take a snapshot by cloning the pointer.
    pub resources: Arc<Resources>,
    /// The Secrets that have the broker label. Workers watch any other Secret that they need by name.
    pub secrets: Secrets,
    pub owned: HashMap<(OwnedKind, Key), ObjectSummary>,
    /// For each namespace served by name, how many of its watches have not had their first list.
    pub unlisted: HashMap<String, usize>,
}

impl Cache {
    pub fn summary(&self, kind: OwnedKind, namespace: &str, name: &str) -> Option<&ObjectSummary> {
        self.owned.get(&(kind, Key::new(namespace, name)))
    }

    pub fn rollout(&self, broker: &Key, member: u32) -> Option<&Rollout> {
        self.summary(OwnedKind::StatefulSet, &broker.namespace, &names::stateful_set(&broker.name, member))?.rollout()
    }

    /// The pod and the claim of one replica. Its `report` is left empty, because only the pod itself can give that.
    pub fn replica(&self, broker: &Key, member: u32, ordinal: u8) -> Replica {
        let name = names::pod(&broker.name, member, ordinal);
        let detail = |kind, name: &str| self.summary(kind, &broker.namespace, name).map(|summary| &summary.detail);
        let pod = match detail(OwnedKind::Pod, &name) {
            Some(Detail::Pod(pod)) => Some(pod.clone()),
            _ => None,
        };
        let claim = match detail(OwnedKind::PersistentVolumeClaim, &names::volume_claim(&name)) {
            Some(Detail::Claim(claim)) => Some(*claim),
            _ => None,
        };
        Replica { ordinal, name, pod, claim, report: None }
    }

    pub fn member(&self, broker: &Key, index: u32, shape: Shape) -> Member {
        let replicas = (0..shape.volumes).map(|ordinal| self.replica(broker, index, ordinal)).collect();
        Member { index, name: names::stateful_set(&broker.name, index), shape, revision: None, replicas }
    }

    /// A broker that was restarted for an upgrade of the operator and is not back yet. A paused Broker does not count,
    /// so pausing one lets the others go on.
    pub fn upgrading(&self) -> Option<Key> {
        self.owned.iter().find_map(|((_, key), summary)| match &summary.detail {
            Detail::Rollout(rollout) if rollout.is_upgrade && !rollout.finished => self
                .resources
                .live::<Broker>(&key.namespace, &summary.broker)
                .filter(|it| !it.is_paused())
                .map(|it| Key::of(&it.metadata)),
            _ => None,
        })
    }
}

/// What the cache keeps of an object that the operator created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectSummary {
    pub broker: String,
    /// A hash of everything that the operator may have set on the object.
    pub fingerprint: u64,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    None,
    Claim(Claim),
    Pod(Pod),
    Rollout(Rollout),
}

/// The state of a member's StatefulSet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    pub generation: i64,
    /// The revision that the pods should have, once Kubernetes has seen this generation.
    pub revision: Option<String>,
    pub shape: Option<Shape>,
    pub is_upgrade: bool,
    /// Every pod has that revision and is ready.
    pub finished: bool,
}

impl ObjectSummary {
    pub fn rollout(&self) -> Option<&Rollout> {
        match &self.detail {
            Detail::Rollout(rollout) => Some(rollout),
            _ => None,
        }
    }

    pub fn of(kind: OwnedKind, object: &DynamicObject) -> Self {
        let (metadata, spec, status) = (&object.metadata, &object.data["spec"], &object.data["status"]);
        let label = |name: &str| metadata.labels.as_ref().and_then(|all| all.get(name)).cloned().unwrap_or_default();
        let deleting = metadata.deletion_timestamp.is_some();
        let detail = match kind {
            OwnedKind::Pod => Detail::Pod(Pod {
                uid: metadata.uid.clone().unwrap_or_default(),
                address: pod_address(object),
                running: if container(status)["state"]["running"].is_object() {
                    text(&status["podIP"]).parse().ok()
                } else {
                    None
                },
                stopping: deleting,
                revision: label("controller-revision-hash"),
                voters: objects::voters_asked(spec),
                serving: label(names::SERVING_LABEL) == "true",
                restarts: container(status)["restartCount"].as_u64().unwrap_or_default(),
            }),
            OwnedKind::PersistentVolumeClaim => Detail::Claim(Claim {
                bound: !matches!(text(&status["phase"]), "" | "Pending"),
                restored: ["dataSource", "dataSourceRef", "volumeName"].iter().any(|field| !spec[field].is_null()),
                deleting,
            }),
            OwnedKind::StatefulSet => {
                let generation = metadata.generation.unwrap_or_default();
                let observed = status["observedGeneration"].as_i64().unwrap_or_default() >= generation;
                let is_all = |count: &str| {
                    status[count].as_u64().unwrap_or_default() >= spec["replicas"].as_u64().unwrap_or_default()
                };
                Detail::Rollout(Rollout {
                    generation,
                    revision: observed.then(|| text(&status["updateRevision"]).into()),
                    shape: objects::annotation(metadata, SHAPE_ANNOTATION).and_then(Shape::read),
                    is_upgrade: objects::annotation(metadata, UPGRADE_ANNOTATION) == Some(&generation.to_string()),
                    finished: observed && is_all("updatedReplicas") && is_all("readyReplicas"),
                })
            }
            _ => Detail::None,
        };
        let identity = (&metadata.uid, &metadata.labels, &metadata.annotations, &metadata.owner_references, deleting);
        let fingerprint = objects::fingerprint(&(identity, spec));
        Self { broker: label(names::BROKER_LABEL), fingerprint, detail }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn container(pod_status: &Value) -> &Value {
    let mut containers = pod_status["containerStatuses"].as_array().into_iter().flatten();
    containers.find(|container| container["name"] == objects::CONTAINER).unwrap_or(&Value::Null)
}

fn pod_address(pod: &DynamicObject) -> Result<IpAddr, String> {
    let status = &pod.data["status"];
    let condition = |type_: &str| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
    };
    if pod.metadata.deletion_timestamp.is_some() {
        return Err("is stopping".into());
    }
    if condition("Ready")["status"] == "True"
        && let Ok(address) = text(&status["podIP"]).parse()
    {
        return Ok(address);
    }
    if condition("PodScheduled")["status"] == "False" {
        return Err(format!("cannot be scheduled: {}", text(&condition("PodScheduled")["message"])));
    }
    let container = container(status);
    let (waiting, ended) = (&container["state"]["waiting"], &container["lastState"]["terminated"]);
    Err(match text(&waiting["reason"]) {
        "CrashLoopBackOff" => {
            let last_line = text(&ended["message"]).trim().lines().last().unwrap_or_default();
            // Nobody can run a command in a pod that keeps stopping, but the annotation runs it as the pod starts.
            let annotation = format!("annotating the Broker with {}=WORD", names::SALVAGE_ANNOTATION);
            let last_line = last_line.replace("`weir-broker salvage`", &annotation);
            format!("keeps stopping ({}, exit code {}): {last_line}", text(&ended["reason"]), ended["exitCode"])
        }
        "" | "ContainerCreating" | "PodInitializing" => Pod::STARTING.into(),
        reason => format!("cannot start: {reason}: {}", text(&waiting["message"])),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pod_that_does_not_serve_says_why() {
        let address = |status| pod_address(&serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap());
        let crashing = json!({"podIP": "10.244.0.2", "containerStatuses": [{
            "name": "broker",
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "Error", "exitCode": 1, "message": "starting\nlog-7 is damaged\n"}},
        }]});
        assert_eq!(address(crashing), Err("keeps stopping (Error, exit code 1): log-7 is damaged".into()));
        let pending = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no node fits"}]});
        assert_eq!(address(pending), Err("cannot be scheduled: no node fits".into()));
    }
}
