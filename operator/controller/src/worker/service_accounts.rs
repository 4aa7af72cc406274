//! What the Users with a ServiceAccount need: the broker needs the cluster's keys, and their pods need to find and trust
//! the broker without a Secret.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::Value;
use tokio::time::Instant;
use weir_api::{Broker, Key, Resources, Secrets, User};
use weir_config::ClusterIssuer;

use super::Worker;
use crate::{
    context::{ApiError, call},
    objects::{self, MANAGER, Ownership},
};

/// How often the keys are read. A cluster publishes a new key before it signs with it.
const KEYS_INTERVAL: Duration = Duration::from_secs(30);
/// ConfigMaps are not watched, so one that is deleted comes back only after this.
const CONFIG_MAP_INTERVAL: Duration = Duration::from_secs(600);
const REQUESTS_IN_FLIGHT_MAX: usize = 8;

/// The error says why they cannot be read.
type Keys = Result<ClusterIssuer, String>;

#[derive(Default)]
pub struct ServiceAccounts {
    keys: Option<(Instant, Keys)>,
    /// By the uid of its User, the fingerprint of each ConfigMap that was written, and when.
    written: HashMap<String, (u64, Instant)>,
}

impl ServiceAccounts {
    /// Writes the ConfigMaps. Returns the cluster's keys and when to call it again, if any User needs that.
    pub async fn provide(
        &mut self,
        worker: &Worker,
        resources: &Resources,
        secrets: &Secrets,
    ) -> Option<(Keys, Instant)> {
        let broker = resources.live::<Broker>(&worker.key.namespace, &worker.key.name)?;
        let is_served = |user: &&User| {
            user.spec.service_account_name.is_some()
                && user.metadata.deletion_timestamp.is_none()
                && broker.admits(&Key::of(&user.metadata).namespace)
        };
        let users: Vec<&User> = resources.attached::<User>(&worker.key).filter(is_served).collect();
        if users.is_empty() {
            return None;
        }
        if let Some(served) = secrets.get(&broker.tls_secret()).filter(|_| !broker.is_paused()) {
            self.write_config_maps(worker, broker, &users, &objects::trust_entries(served)).await;
        }
        if self.keys.as_ref().is_none_or(|(read, _)| read.elapsed() >= KEYS_INTERVAL) {
            self.keys = match (read_keys(worker).await, self.keys.take()) {
                // An API server that is away for a moment must not rewrite every status.
                (Err(error), Some((_, known))) if error.is_transient() => Some((Instant::now(), known)),
                (read, _) => Some((Instant::now(), read.map_err(|error| error.to_string()))),
            };
        }
        let (read, keys) = self.keys.clone()?;
        Some((keys, read + KEYS_INTERVAL))
    }

    async fn write_config_maps(&mut self, worker: &Worker, broker: &Broker, users: &[&User], trust: &objects::Entries) {
        self.written.retain(|_, (_, written)| written.elapsed() < CONFIG_MAP_INTERVAL);
        let mut writes = Vec::new();
        for &user in users {
            let (uid, wanted) = (user.uid().unwrap_or_default(), objects::config_map(user, broker, trust));
            let fingerprint = objects::fingerprint(&wanted);
            if self.written.get(&uid).is_none_or(|(known, _)| *known != fingerprint) {
                writes.push(async move { (write_config_map(worker, user, wanted).await, user, uid, fingerprint) });
            }
        }
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(REQUESTS_IN_FLIGHT_MAX).collect().await;
        for (outcome, user, uid, fingerprint) in outcomes {
            match outcome {
                Ok(true) => _ = self.written.insert(uid, (fingerprint, Instant::now())),
                Ok(false) => {}
                Err(error) => tracing::warn!("cannot write ConfigMap {}: {error}", Key::of(&user.metadata)),
            }
        }
    }
}

/// Returns false if an earlier User's ConfigMap is still in the way. One that someone else made is left alone.
async fn write_config_map(worker: &Worker, user: &User, wanted: ConfigMap) -> Result<bool, ApiError> {
    let key = Key::of(&user.metadata);
    let api = Api::<ConfigMap>::namespaced(worker.context.client.clone(), &key.namespace);
    if let Some(found) = call(api.get_opt(&key.name)).await? {
        match objects::ownership(&found.metadata, user, &worker.key.name) {
            Ownership::Ours if (&found.data, &found.binary_data) != (&wanted.data, &wanted.binary_data) => {}
            ownership => return Ok(ownership != Ownership::Leaving),
        }
    }
    let written = call(api.patch(&key.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(wanted))).await;
    worker.context.metrics.count_write("configmap", written.is_ok());
    written.map(|_| true)
}

/// Kubernetes lets every ServiceAccount read both.
async fn read_keys(worker: &Worker) -> Result<ClusterIssuer, ApiError> {
    let get = |path| {
        let request = http::Request::get(path).body(Vec::new()).expect("the path is valid");
        call(worker.context.client.request::<Value>(request))
    };
    let issuer = get("/.well-known/openid-configuration").await?["issuer"].as_str().unwrap_or_default().into();
    Ok(ClusterIssuer { issuer, keys: get("/openid/v1/jwks").await?.to_string() })
}
