//! Reading and writing one Kubernetes object of a broker.

use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use weir_api::{Broker, Kind};
use weir_config::ResourceId;

use super::Worker;
use crate::{
    context::{ApiError, call},
    events::Notice,
    objects::{self, MANAGER, OwnedKind, Ownership},
    status::Problem,
};

pub const CONFLICT: &str = "ObjectConflict";
pub const DELETING: &str = "ObjectDeleting";

pub fn conflict(kind: &str, name: &str) -> Problem {
    let message =
        format!("{kind} {name} exists and the operator did not create it; remove it, or name the Broker otherwise");
    Problem::new(CONFLICT, message)
}

/// One Kubernetes object of a broker, by kind and name. The object may not exist.
pub struct ManagedObject<'a> {
    pub worker: &'a Worker,
    pub broker: &'a Broker,
    pub kind: OwnedKind,
    pub name: String,
}

impl ManagedObject<'_> {
    fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.worker.context.client.clone(), &self.worker.key.namespace, &self.kind.resource())
    }

    fn refused(&self, error: ApiError) -> Problem {
        Problem::new("ObjectRefused", format!("{:?} {}: {error}", self.kind, self.name))
    }

    pub fn cached_fingerprint(&self) -> Option<u64> {
        self.worker
            .context
            .cache()
            .summary(self.kind, &self.worker.key.namespace, &self.name)
            .map(|summary| summary.fingerprint)
    }

    /// Reads the object from the API server. It is an error if the object is not this broker's to change.
    pub async fn read(&self) -> Result<Option<DynamicObject>, Problem> {
        let Some(live) = call(self.api().get_opt(&self.name)).await.map_err(|error| self.refused(error))? else {
            return Ok(None);
        };
        match objects::ownership(&live.metadata, self.broker, &self.worker.key.name) {
            Ownership::Ours => Ok(Some(live)),
            Ownership::Foreign => Err(conflict(&format!("{:?}", self.kind), &self.name)),
            Ownership::Leaving => {
                Err(Problem::new(DELETING, format!("{:?} {} is being deleted", self.kind, self.name)))
            }
        }
    }

    /// Applies `wanted` over `live`, and undoes what was added to its spec by hand.
    pub async fn apply(&self, wanted: &Value, live: Option<&DynamicObject>) -> Result<DynamicObject, Problem> {
        let parameters = PatchParams::apply(MANAGER).force();
        let mut applied = self.patch(&parameters, Patch::Apply(wanted)).await?;
        // A claim is mostly the StatefulSet's work, and may be bound or grown by hand.
        if self.kind != OwnedKind::PersistentVolumeClaim
            && let Some(entries) = objects::take_over_edits(applied.managed_fields().to_vec())
        {
            let patch =
                json!({"metadata": {"resourceVersion": applied.metadata.resource_version, "managedFields": entries}});
            self.patch(&PatchParams::default(), Patch::Merge(&patch)).await?;
            applied = self.patch(&parameters, Patch::Apply(wanted)).await?;
        }
        match live {
            None => self.publish_event("Created"),
            Some(live) if live.data["spec"] != applied.data["spec"] => self.publish_event("Updated"),
            Some(_) => {}
        }
        Ok(applied)
    }

    /// Deletes the object, if it exists and is this broker's.
    pub async fn remove(&self) -> Result<(), Problem> {
        match self.read().await {
            Ok(Some(live)) => self.delete(&live.uid().unwrap_or_default()).await,
            Err(problem) if problem.reason != DELETING => Err(problem),
            _ => Ok(()),
        }
    }

    /// Deletes the object with this uid, and never a successor of the same name.
    pub async fn delete(&self, uid: &str) -> Result<(), Problem> {
        let preconditions = Some(Preconditions { uid: Some(uid.into()), resource_version: None });
        let deleted =
            call(self.api().delete(&self.name, &DeleteParams { preconditions, ..DeleteParams::default() })).await;
        self.worker.context.metrics.count_write("object", deleted.is_ok());
        match deleted {
            Ok(_) => self.publish_event("Deleted"),
            Err(error) if error.is_stale() => {}
            Err(error) => return Err(self.refused(error)),
        }
        Ok(())
    }

    /// Sets a label of the object with this uid, unless the object is gone.
    pub async fn label(&self, uid: &str, name: &str, value: &str) -> Result<(), Problem> {
        const IMMUTABLE_UID: u16 = 422;
        let parameters = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": {"uid": uid, "labels": {name: value}}}));
        let patched = call(self.api().patch(&self.name, &parameters, &patch)).await;
        self.worker.context.metrics.count_write("object", patched.is_ok());
        match patched {
            Err(ApiError::Refused(status)) if status.code == IMMUTABLE_UID => Ok(()),
            Err(error) if !error.is_stale() => Err(self.refused(error)),
            _ => Ok(()),
        }
    }

    /// Sets one of the object's annotations, and nothing else.
    pub async fn annotate(&self, name: &str, value: &str) -> Result<(), Problem> {
        let parameters = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        self.patch(&parameters, Patch::Merge(&json!({"metadata": {"annotations": {name: value}}}))).await.map(drop)
    }

    async fn patch(&self, parameters: &PatchParams, patch: Patch<&Value>) -> Result<DynamicObject, Problem> {
        let patched = call(self.api().patch(&self.name, parameters, &patch)).await;
        self.worker.context.metrics.count_write("object", patched.is_ok());
        patched.map_err(|error| self.refused(error))
    }

    fn publish_event(&self, reason: &str) {
        let key = self.worker.key.clone();
        let id = ResourceId { namespace: key.namespace, name: key.name, uid: self.broker.uid().unwrap_or_default() };
        let message = format!("{} {:?} {}", reason.to_lowercase(), self.kind, self.name);
        self.worker.context.events.publish(Notice::new(Kind::Broker, &id, false, reason, &message));
    }
}
