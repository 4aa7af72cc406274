//! Undoing what was added by hand. Applying an object resets the fields that the operator sets, but leaves those that
//! someone else added. Once those are recorded as the operator's, the next apply removes them.

use std::mem;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::Value;

use super::MANAGER;

/// The managed fields with everything that kubectl added to `spec` given to the operator, if it added anything. The
/// annotation of `kubectl rollout restart` stays, because removing it would restart the pod again.
pub fn take_over_edits(mut entries: Vec<ManagedFieldsEntry>) -> Option<Vec<ManagedFieldsEntry>> {
    let mut taken = Vec::new();
    for entry in &mut entries {
        let manager = entry.manager.as_deref().unwrap_or_default();
        if manager.starts_with("kubectl") && manager != "kubectl-rollout" && entry.subresource.is_none() {
            taken.extend(entry.fields_v1.as_mut().and_then(|fields| fields.0.as_object_mut()?.remove("f:spec")));
        }
    }
    if taken.is_empty() {
        return None;
    }
    let is_ours = |it: &&mut ManagedFieldsEntry| {
        it.manager.as_deref() == Some(MANAGER) && it.operation.as_deref() == Some("Apply")
    };
    let ours = &mut entries.iter_mut().find(is_ours)?.fields_v1.as_mut()?.0;
    taken.into_iter().for_each(|fields| unite(&mut ours["f:spec"], fields));
    Some(entries)
}

fn unite(set: &mut Value, mut other: Value) {
    match other.as_object_mut() {
        Some(fields) if set.is_object() => {
            mem::take(fields).into_iter().for_each(|(name, inner)| unite(&mut set[name], inner))
        }
        _ => *set = other,
    }
}
