//! Undoing what was added by hand. Applying an object resets the fields that the operator sets, but leaves those that
//! someone else added. Once those are recorded as the operator's, the next apply removes them.

use std::mem;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::Value;

use super::MANAGER;

/// Returns the managed fields with everything that kubectl added to `spec` reassigned to the operator, or `None` if
/// kubectl added nothing. The annotation of `kubectl rollout restart` stays, because removing it would restart the pod
/// again.
pub fn take_over_edits(mut entries: Vec<ManagedFieldsEntry>) -> Option<Vec<ManagedFieldsEntry>> {
    let mut taken = Vec::new();
    for entry in &mut entries {
        let manager = entry.manager.as_deref().unwrap_or_default();
        if manager.starts_with("kubectl")
            && manager != "kubectl-rollout"
            && entry.subresource.is_none()
            && let Some(spec) = entry.fields_v1.as_mut().and_then(|fields| fields.0.as_object_mut()?.remove("f:spec"))
        {
            taken.push(spec);
        }
    }
    if taken.is_empty() {
        return None;
    }
    let is_ours = |it: &&mut ManagedFieldsEntry| {
        it.manager.as_deref() == Some(MANAGER) && it.operation.as_deref() == Some("Apply")
    };
    let ours = &mut entries.iter_mut().find(is_ours)?.fields_v1.as_mut()?.0;
    for fields in taken {
        merge_field_sets(&mut ours["f:spec"], fields);
    }
    Some(entries)
}

fn merge_field_sets(set: &mut Value, mut other: Value) {
    match other.as_object_mut() {
        Some(fields) if set.is_object() => {
            for (name, inner) in mem::take(fields) {
                merge_field_sets(&mut set[name], inner);
            }
        }
        _ => *set = other,
    }
}
