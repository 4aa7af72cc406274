//! The Secrets of one broker: finding those that its resources name, and making those that the operator provides.
//!
//! Secrets with the broker label come from the shared cache. Any other is watched by its name, so the operator never
//! lists or holds a Secret that no resource names.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::watcher,
};
use serde_json::json;
use tokio::task::AbortHandle;
use weir_api::{Broker, Key, Resources, Secrets, User, names};

use super::{Wake, Worker};
use crate::{
    context::{ApiError, call, lock},
    control::Credentials,
    objects::{self, Entries, MANAGER, Ownership},
    status::Trouble,
    watch::{follow, trim_secret},
};

const REQUESTS_IN_FLIGHT_MAX: usize = 8;

#[derive(Default)]
pub struct SecretKeeper {
    watched: HashMap<Key, Watched>,
}

struct Watched {
    latest: Arc<Mutex<Option<Arc<Secret>>>>,
    task: AbortHandle,
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub struct Gathered {
    pub secrets: Secrets,
    pub credentials: Result<Credentials, Trouble>,
    /// A request failed, so it is worth trying again.
    pub incomplete: bool,
}

/// Who a Secret is provided for, if it is absent.
#[derive(Clone, Copy)]
enum Owner<'a> {
    Broker(&'a Broker),
    User(&'a Broker, &'a User),
}

impl SecretKeeper {
    pub async fn gather(&mut self, worker: &Arc<Worker>, resources: &Resources) -> Gathered {
        let needed = weir_api::secrets_needed(&worker.key, resources);
        self.watched.retain(|key, _| needed.contains(key));
        let control = names::control_secret(&worker.key);
        let broker = resources.live::<Broker>(&worker.key.namespace, &worker.key.name);
        let mut owners = HashMap::new();
        if let Some(broker) = broker.filter(|broker| !broker.is_paused()) {
            let users =
                resources.attached::<User>(&worker.key).filter(|user| user.metadata.deletion_timestamp.is_none());
            for user in users.filter(|user| broker.admits(&Key::of(&user.metadata).namespace)) {
                owners.entry(user.secret()).or_insert(Owner::User(broker, user));
            }
            owners.insert(control.clone(), Owner::Broker(broker));
        }

        let mut lookups = Vec::new();
        for key in needed {
            let labelled = worker.context.cache().secrets.get(&key).cloned();
            let known = labelled.map(Some).or_else(|| Some(lock(&self.watched.get(&key)?.latest).clone()));
            let owner = owners.get(&key).copied();
            lookups.push(async move { (find(worker, &key, known, owner).await, key) });
        }
        let found: Vec<_> = stream::iter(lookups).buffer_unordered(REQUESTS_IN_FLIGHT_MAX).collect().await;

        let absent = Trouble::new("ControlSecretUnusable", format!("Secret {} is missing or damaged", control.name));
        let mut gathered = Gathered { secrets: Secrets::new(), credentials: Err(absent), incomplete: false };
        for (outcome, key) in found {
            match outcome {
                Ok(secret) => {
                    self.watch_unless_labelled(worker, &key, &secret);
                    let owner = owners.get(&key);
                    let usable =
                        secret.filter(|secret| owner.is_none_or(|owner| owner.ownership(secret) != Ownership::Leaving));
                    gathered.secrets.extend(usable.map(|secret| (key, secret)));
                }
                Err(error) => {
                    tracing::warn!("cannot provide Secret {key}: {error}");
                    gathered.incomplete = true;
                    if key == control {
                        gathered.credentials =
                            Err(Trouble::new("ObjectRefused", format!("Secret {}: {error}", key.name)));
                    }
                }
            }
        }
        if let Some((broker, secret)) = broker.zip(gathered.secrets.get(&control)) {
            if Owner::Broker(broker).ownership(secret) == Ownership::Foreign {
                gathered.credentials = Err(super::apply::conflict("Secret", &control.name));
            } else if let Some(credentials) = Credentials::read(secret) {
                gathered.credentials = Ok(credentials);
            }
        }
        gathered
    }

    fn watch_unless_labelled(&mut self, worker: &Arc<Worker>, key: &Key, secret: &Option<Arc<Secret>>) {
        if secret.as_ref().is_some_and(|secret| secret.labels().contains_key(names::BROKER_LABEL)) {
            self.watched.remove(key);
            return;
        }
        self.watched.entry(key.clone()).or_insert_with(|| {
            let latest = Arc::new(Mutex::new(secret.clone()));
            let known: HashSet<Key> = secret.iter().map(|_| key.clone()).collect();
            let by_name = watcher::Config::default().fields(&format!("metadata.name={}", key.name));
            let (worker, api, slot) = (worker.clone(), api(worker, key), latest.clone());
            let task = tokio::spawn(async move {
                let handle = |_: &Key, secret: Option<Secret>| {
                    let secret = secret.map(trim_secret);
                    if std::mem::replace(&mut *lock(&slot), secret.clone()) != secret {
                        worker.wake(Wake::Inputs);
                    }
                };
                follow(&worker.context, api, by_name, known, |_| {}, handle).await;
            });
            Watched { latest, task: task.abort_handle() }
        });
    }
}

fn api(worker: &Worker, key: &Key) -> Api<Secret> {
    Api::namespaced(worker.context.client.clone(), &key.namespace)
}

/// The Secret, read if it is not `known`, and made or mended if it has an owner.
async fn find(
    worker: &Worker,
    key: &Key,
    known: Option<Option<Arc<Secret>>>,
    owner: Option<Owner<'_>>,
) -> Result<Option<Arc<Secret>>, ApiError> {
    let api = api(worker, key);
    let found = match known {
        Some(known) => known,
        None => call(api.get_opt(&key.name)).await?.map(trim_secret),
    };
    let Some(owner) = owner else { return Ok(found) };
    let Some(entries) = owner.entries(worker, found.as_deref()) else { return Ok(found) };
    let written = match &found {
        None => {
            let parameters = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
            call(api.create(&parameters, &owner.secret(key, entries))).await
        }
        // The version keeps this from undoing a change of password that the cache has not seen yet.
        Some(found) => {
            let patch = json!({"metadata": {"resourceVersion": found.metadata.resource_version}, "data": entries});
            let parameters = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
            call(api.patch(&key.name, &parameters, &Patch::Merge(patch))).await
        }
    };
    worker.context.metrics.count_write("secret", written.is_ok());
    match written {
        Ok(secret) => Ok(Some(trim_secret(secret))),
        Err(error) if error.is_stale() => Ok(call(api.get_opt(&key.name)).await?.map(trim_secret)),
        // The password in it is still good, even if the entries around it could not be brought up to date.
        Err(error) if found.is_some() => {
            tracing::warn!("cannot update Secret {key}: {error}");
            Ok(found)
        }
        Err(error) => Err(error),
    }
}

impl Owner<'_> {
    fn ownership(self, secret: &Secret) -> Ownership {
        match self {
            Self::Broker(broker) => objects::ownership(&secret.metadata, broker, &broker.name_any()),
            Self::User(broker, user) => objects::ownership(&secret.metadata, user, &broker.name_any()),
        }
    }

    /// What to write, if anything. A Secret that someone else made is never changed.
    fn entries(self, worker: &Worker, found: Option<&Secret>) -> Option<Entries> {
        if found.is_some_and(|secret| self.ownership(secret) != Ownership::Ours) {
            return None;
        }
        match self {
            Self::Broker(_) if found.and_then(Credentials::read).is_some() => None,
            Self::Broker(broker) => {
                let made = objects::control_entries(&Key::of(&broker.metadata));
                made.inspect_err(|error| tracing::error!("cannot make a certificate: {error}")).ok()
            }
            Self::User(broker, user) => {
                let data = found.and_then(|secret| secret.data.as_ref());
                let password = match data.and_then(|data| data.get("password")) {
                    Some(password) => String::from_utf8(password.0.clone()).ok()?,
                    None => weir_api::new_password(),
                };
                let tls = match found.filter(|_| worker.is_sound(broker) != Some(true)) {
                    Some(found) => objects::entry(found, "port") == Some(&names::AMQPS_PORT.to_string()),
                    None => broker.requires_tls(),
                };
                let entries = objects::user_entries(user, broker, &password, tls);
                let current = data.is_some_and(|data| entries.iter().all(|(key, value)| data.get(key) == Some(value)));
                (!current).then_some(entries)
            }
        }
    }

    fn secret(self, key: &Key, entries: Entries) -> Secret {
        match self {
            Self::Broker(broker) => objects::secret(key, broker, &broker.name_any(), entries),
            Self::User(broker, user) => objects::secret(key, user, &broker.name_any(), entries),
        }
    }
}
