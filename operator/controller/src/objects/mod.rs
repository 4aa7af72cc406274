//! The Kubernetes objects of a broker, built by pure functions, and the labels and owner references by which the
//! operator recognises its own.

mod certificate;
mod pod;
mod policies;
mod relay;
mod secrets;
mod services;
mod stateful_set;
mod takeover;

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Pod, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
};
use serde::Serialize;
use serde_json::{Value, json};
use weir_api::{Broker, Key, Stored, names};

pub use self::{certificate::*, pod::*, policies::*, relay::*, secrets::*, services::*, stateful_set::*, takeover::*};

/// The field manager of everything that the operator writes, and the value of [`MANAGED_BY`].
pub const MANAGER: &str = "weir-operator";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// The kinds of which the cache keeps a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnedKind {
    StatefulSet,
    Service,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    NetworkPolicy,
    Pod,
}

impl OwnedKind {
    pub const ALL: [Self; 6] = [
        Self::StatefulSet,
        Self::Service,
        Self::PersistentVolumeClaim,
        Self::PodDisruptionBudget,
        Self::NetworkPolicy,
        Self::Pod,
    ];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::PersistentVolumeClaim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// The object is being deleted, or belonged to an earlier resource of the same name and is about to be.
    Leaving,
    Foreign,
}

/// Whether the operator made this object for `owner`. A retained volume has the labels and no owner.
pub fn ownership<T: Stored>(object: &ObjectMeta, owner: &T, broker: &str) -> Ownership {
    let label = |name: &str| object.labels.as_ref().and_then(|all| all.get(name)).map(String::as_str);
    let mut owners = object.owner_references.iter().flatten();
    let named = owners.find(|it| {
        it.api_version == names::API_VERSION
            && it.kind == T::KIND.name()
            && Some(&it.name) == owner.meta().name.as_ref()
    });
    let labelled = label(MANAGED_BY) == Some(MANAGER) && label(names::BROKER_LABEL) == Some(broker);
    match named {
        None if !labelled || object.owner_references.iter().flatten().any(|it| it.controller == Some(true)) => {
            Ownership::Foreign
        }
        Some(named) if Some(&named.uid) != owner.meta().uid.as_ref() => Ownership::Leaving,
        _ if object.deletion_timestamp.is_some() => Ownership::Leaving,
        _ => Ownership::Ours,
    }
}

pub fn annotation<'a>(metadata: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(name).map(String::as_str)
}

/// A hash that is the same in every process and release, because some are stored in annotations.
pub fn fingerprint(value: &impl Serialize) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, &serde_json::to_vec(value).expect("plain JSON"));
    digest.as_ref()[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

fn selector(broker: &str) -> Value {
    json!({"app.kubernetes.io/name": "weir-broker", names::BROKER_LABEL: broker})
}

fn member_selector(broker: &str, member: u32) -> Value {
    let mut selector = selector(broker);
    selector[names::MEMBER_LABEL] = member.to_string().into();
    selector
}

/// The user's labels, overridden by the operator's. None of them names a version, so an upgrade changes no label.
fn labels(broker: &str, extra: Option<&BTreeMap<String, String>>) -> Value {
    let mut labels = json!(extra.unwrap_or(&BTreeMap::new()));
    labels["app.kubernetes.io/name"] = "weir-broker".into();
    labels["app.kubernetes.io/instance"] = broker.into();
    labels[MANAGED_BY] = MANAGER.into();
    labels[names::BROKER_LABEL] = broker.into();
    labels
}

fn owner_references<T: Stored>(owner: &T) -> Value {
    let ObjectMeta { name, uid, .. } = owner.meta();
    json!([{"apiVersion": names::API_VERSION, "kind": T::KIND.name(), "name": name, "uid": uid, "controller": true}])
}

/// An object of this broker, with `spec`.
fn object(kind: OwnedKind, broker: &Broker, name: &str, spec: Value) -> Value {
    let (resource, key) = (kind.resource(), Key::of(broker.meta()));
    let labels = labels(&key.name, None);
    let metadata = json!({"namespace": key.namespace, "name": name, "labels": labels, "ownerReferences": owner_references(broker)});
    without_nulls(
        json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec}),
    )
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !value.is_null());
            present.map(|(name, value)| (name, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn broker(spec: Value) -> Broker {
        serde_json::from_value(json!({"metadata": {"namespace": "home", "name": "main", "uid": "2"}, "spec": spec}))
            .unwrap()
    }

    #[test]
    fn only_what_the_operator_made_for_this_broker_is_its_own() {
        let broker = broker(json!({}));
        let of = |metadata| ownership(&serde_json::from_value(metadata).unwrap(), &broker, "main");
        let owner = |uid| json!([{"apiVersion": "weir.dev/v1", "kind": "Broker", "name": "main", "uid": uid}]);
        assert_eq!(of(json!({"ownerReferences": owner("2")})), Ownership::Ours);
        assert_eq!(of(json!({"labels": labels("main", None)})), Ownership::Ours);
        assert_eq!(of(json!({"labels": labels("main", None), "ownerReferences": owner("1")})), Ownership::Leaving);
        assert_eq!(of(json!({"labels": labels("other", None)})), Ownership::Foreign);
        assert_eq!(of(json!({"labels": {"weir.dev/broker": "main"}})), Ownership::Foreign);
    }
}
