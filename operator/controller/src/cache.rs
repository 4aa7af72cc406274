//! What the operator knows of the cluster. Of the objects that it makes it keeps a summary, not the object.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use kube::api::DynamicObject;
use serde_json::Value;
use weir_api::{Broker, Key, Resources, Secrets, names};

use crate::objects::{self, Owned, UPGRADE_ANNOTATION};

#[derive(Default)]
pub struct Cache {
    /// Workers take a snapshot by cloning the pointer.
    pub resources: Arc<Resources>,
    /// Only those with the broker label. Workers watch any other that they need by name.
    pub secrets: Secrets,
    pub owned: HashMap<(Owned, Key), Seen>,
    /// For each namespace served by name, how many of its watches have not had their first list.
    pub unlisted: HashMap<String, usize>,
}

impl Cache {
    pub fn seen(&self, kind: Owned, namespace: &str, name: &str) -> Option<&Seen> {
        self.owned.get(&(kind, Key::new(namespace, name)))
    }

    pub fn pod(&self, broker: &Key) -> Option<&Pod> {
        match &self.seen(Owned::Pod, &broker.namespace, &names::pod(&broker.name))?.detail {
            Detail::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub fn rollout(&self, broker: &Key) -> Option<&Rollout> {
        match &self.seen(Owned::StatefulSet, &broker.namespace, &names::stateful_set(&broker.name))?.detail {
            Detail::Rollout(rollout) => Some(rollout),
            _ => None,
        }
    }

    /// A broker that was restarted for an upgrade of the operator, and is not back yet. Pausing it lets the others go on.
    pub fn upgrading(&self) -> Option<Key> {
        self.owned.iter().find_map(|((_, key), seen)| match &seen.detail {
            Detail::Rollout(rollout) if rollout.is_upgrade && !rollout.finished => self
                .resources
                .live::<Broker>(&key.namespace, &seen.broker)
                .filter(|it| !it.is_paused())
                .map(|it| Key::of(&it.metadata)),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub broker: String,
    /// Changes with anything that the operator may have set.
    pub fingerprint: u64,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    None,
    Pod(Pod),
    Rollout(Rollout),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    /// Where it serves, or else why it does not.
    pub address: Result<IpAddr, String>,
    pub revision: String,
    restarts: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    pub generation: i64,
    pub observed_generation: i64,
    /// The revision that the pod should have.
    pub revision: String,
    is_upgrade: bool,
    finished: bool,
}

impl Seen {
    pub fn of(kind: Owned, object: &DynamicObject) -> Self {
        let (metadata, status) = (&object.metadata, &object.data["status"]);
        let label = |name: &str| metadata.labels.as_ref().and_then(|all| all.get(name)).cloned().unwrap_or_default();
        let detail = match kind {
            Owned::Pod => Detail::Pod(Pod {
                address: pod_address(object),
                revision: label("controller-revision-hash"),
                restarts: status["containerStatuses"][0]["restartCount"].as_u64().unwrap_or_default(),
            }),
            Owned::StatefulSet => {
                let generation = metadata.generation.unwrap_or_default();
                let observed_generation = status["observedGeneration"].as_i64().unwrap_or_default();
                Detail::Rollout(Rollout {
                    generation,
                    observed_generation,
                    revision: text(&status["updateRevision"]).into(),
                    is_upgrade: objects::annotation(metadata, UPGRADE_ANNOTATION) == Some(&generation.to_string()),
                    finished: observed_generation >= generation
                        && status["currentRevision"] == status["updateRevision"],
                })
            }
            _ => Detail::None,
        };
        let deleting = metadata.deletion_timestamp.is_some();
        let marks = (&metadata.uid, &metadata.labels, &metadata.annotations, &metadata.owner_references, deleting);
        let fingerprint = objects::fingerprint(&(marks, &object.data["spec"]));
        Self { broker: label(names::BROKER_LABEL), fingerprint, detail }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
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
    if let (true, Ok(address)) = (condition("Ready")["status"] == "True", text(&status["podIP"]).parse()) {
        return Ok(address);
    }
    if condition("PodScheduled")["status"] == "False" {
        return Err(format!("cannot be scheduled: {}", text(&condition("PodScheduled")["message"])));
    }
    let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
    let container = containers.find(|container| container["name"] == objects::CONTAINER).unwrap_or(&Value::Null);
    let (waiting, ended) = (&container["state"]["waiting"], &container["lastState"]["terminated"]);
    Err(match text(&waiting["reason"]) {
        "CrashLoopBackOff" => {
            let last_words = text(&ended["message"]).trim().lines().last().unwrap_or_default();
            format!("keeps stopping ({}, exit code {}): {last_words}", text(&ended["reason"]), ended["exitCode"])
        }
        "" | "ContainerCreating" | "PodInitializing" => "is starting".into(),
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
