//! Limits each namespace's share of the configuration. Bridges and listeners carry the contents of Secrets, and
//! queues long lists of selectors, so one tenant could otherwise fill the configuration that all tenants share.

use std::collections::HashMap;

use kube::api::ObjectMeta;
use serde::Serialize;
use weir_config::UPDATE_BYTES_MAX;

use super::Fault;
use crate::resources::namespace_of;

const TENANT_BYTES_MAX: usize = UPDATE_BYTES_MAX / 16;
const BROKER_NAMESPACE_BYTES_MAX: usize = UPDATE_BYTES_MAX / 2;

pub(super) struct Budget<'a> {
    broker_namespace: &'a str,
    spent_bytes: HashMap<String, usize>,
}

impl<'a> Budget<'a> {
    pub fn new(broker_namespace: &'a str) -> Self {
        Self { broker_namespace, spent_bytes: HashMap::new() }
    }

    /// Passes on a resolved bridge or listener, if its namespace has room for it.
    pub fn charge<T: Serialize, U>(&mut self, metadata: &ObjectMeta, resolved: (T, U)) -> Result<(T, U), Fault> {
        self.charge_part(metadata, &resolved.0)?;
        Ok(resolved)
    }

    pub fn charge_part(&mut self, metadata: &ObjectMeta, part: &impl Serialize) -> Result<(), Fault> {
        let namespace = namespace_of(metadata);
        let bytes_max = if namespace == self.broker_namespace { BROKER_NAMESPACE_BYTES_MAX } else { TENANT_BYTES_MAX };
        let bytes = serde_json::to_vec(part).expect("a configuration is plain JSON").len();
        let spent = self.spent_bytes.entry(namespace.into()).or_default();
        if *spent + bytes > bytes_max {
            let message = format!(
                "with their Secrets, the Bridges, Listeners, copyFrom and aliases of {namespace} take over {bytes_max} bytes"
            );
            return Err(Fault::new("TooLarge", "spec", message));
        }
        *spent += bytes;
        Ok(())
    }
}
