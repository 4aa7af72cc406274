//! The Secrets of one broker: finding those that its resources name, and making those that the operator provides.
//!
//! Secrets with the broker label come from the shared cache. Any other is watched by its name, so the operator never
//! lists or holds a Secret that no resource names.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::watcher,
};
use tokio::task::AbortHandle;
use weir_api::{Broker, Key, Resources, Secrets, User, names};

use super::{Wake, Worker, generated_secrets::Owner};
use crate::{
    context::{ApiError, call, lock},
    control::Credentials,
    objects::{self, MANAGER, Ownership},
    status::Problem,
    watch::{follow, trim_secret},
};

const REQUESTS_IN_FLIGHT_MAX: usize = 8;

#[derive(Default)]
pub struct SecretProvider {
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
    pub credentials: Result<Credentials, Problem>,
    /// A request failed, so it is worth trying again.
    pub incomplete: bool,
    /// A Secret may exist that could not be read. Resolving without it would lock its User out.
    pub unread: Option<Problem>,
    /// How soon the issued certificate is due for renewal.
    pub renewal_in: Option<Duration>,
}

impl SecretProvider {
    pub async fn gather(&mut self, worker: &Arc<Worker>, resources: &Resources) -> Gathered {
        let needed = weir_api::secrets_needed(&worker.key, resources);
        self.watched.retain(|key, _| needed.contains(key));
        let control = names::control_secret(&worker.key);
        let absent = Problem::new("ControlSecretUnusable", format!("Secret {} is missing or damaged", control.name));
        let mut gathered = Gathered {
            secrets: Secrets::new(),
            credentials: Err(absent),
            incomplete: false,
            unread: None,
            renewal_in: None,
        };
        let Some(broker) = resources.live::<Broker>(&worker.key.namespace, &worker.key.name) else { return gathered };

        // The broker's own Secrets come first, because its users' Secrets include the authority of its certificate.
        let mut owners = HashMap::from([(control.clone(), Owner::Control(broker))]);
        if broker.has_issued_certificate() {
            owners.insert(broker.tls_secret(), Owner::Certificate(broker));
        }
        let (own, others) = needed.into_iter().partition(|key| *key == control || *key == broker.tls_secret());
        self.find_all(worker, own, &owners, &mut gathered).await;
        if let Some(credentials) = gathered.secrets.get(&control).and_then(|secret| Credentials::read(secret)) {
            gathered.credentials = Ok(credentials);
        }
        for (key, owner) in &owners {
            if gathered.secrets.get(key).is_some_and(|secret| owner.ownership(secret) == Ownership::Foreign) {
                gathered.credentials = Err(super::apply::conflict("Secret", &key.name));
            }
        }
        let served = gathered.secrets.get(&broker.tls_secret()).cloned();
        if broker.has_issued_certificate() && !broker.is_paused() {
            let due =
                served.as_ref().and_then(|it| objects::renewal_time(it, worker.context.options.certificate_lifetime));
            gathered.renewal_in = due.map(|due| due.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        }

        let (trust, mut owners) = (served.map(|served| objects::trust_entries(&served)), HashMap::new());
        for user in resources.attached::<User>(&worker.key) {
            if user.metadata.deletion_timestamp.is_none()
                && broker.admits(&Key::of(&user.metadata).namespace)
                && let Some(secret) = user.secret()
            {
                owners.entry(secret).or_insert(Owner::User { broker, user, trust: trust.as_ref() });
            }
        }
        self.find_all(worker, others, &owners, &mut gathered).await;
        gathered
    }

    async fn find_all(
        &mut self,
        worker: &Arc<Worker>,
        keys: Vec<Key>,
        owners: &HashMap<Key, Owner<'_>>,
        gathered: &mut Gathered,
    ) {
        let owner_of = |key: &Key| owners.get(key).copied().filter(|owner| !owner.broker().is_paused());
        let mut lookups = Vec::new();
        for key in keys {
            let labelled = worker.context.cache().secrets.get(&key).cloned();
            let known = labelled.map(Some).or_else(|| Some(lock(&self.watched.get(&key)?.latest).clone()));
            let owner = owner_of(&key);
            lookups.push(async move { (find(worker, &key, known, owner).await, key) });
        }
        let found: Vec<_> = stream::iter(lookups).buffer_unordered(REQUESTS_IN_FLIGHT_MAX).collect().await;
        for (outcome, key) in found {
            match outcome {
                Ok(secret) => {
                    self.watch_unless_labelled(worker, &key, &secret);
                    let owner = owner_of(&key);
                    let usable =
                        secret.filter(|secret| owner.is_none_or(|owner| owner.ownership(secret) != Ownership::Leaving));
                    if let Some(secret) = usable {
                        gathered.secrets.insert(key, secret);
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot provide Secret {key}: {error}");
                    gathered.incomplete = true;
                    let problem = |reason| Problem::new(reason, format!("Secret {key}: {error}"));
                    if matches!(owner_of(&key), Some(Owner::Control(_) | Owner::Certificate(_))) {
                        gathered.credentials = Err(problem("ObjectRefused"));
                        gathered.unread = Some(problem("ObjectRefused"));
                    } else if error.is_transient() {
                        gathered.unread = Some(problem("SecretUnreadable"));
                    }
                }
            }
        }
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

/// Returns a Secret, reading it unless it is `known`. If it has an owner, it is first created or brought up to date.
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
    let written = match (&found, owner.change(worker, found.as_deref())) {
        (_, None) => return Ok(found),
        (None, Some(change)) => {
            let parameters = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
            call(api.create(&parameters, &owner.secret(key, change.entries))).await
        }
        (Some(found), Some(change)) => {
            let parameters = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
            call(api.patch(&key.name, &parameters, &Patch::Merge(change.patch(found)))).await
        }
    };
    worker.context.metrics.count_write("secret", written.is_ok());
    match written {
        Ok(secret) => Ok(Some(trim_secret(secret))),
        Err(error) if error.is_stale() => Ok(call(api.get_opt(&key.name)).await?.map(trim_secret)),
        // The Secret's password is still good, even if its other entries could not be brought up to date.
        Err(error) if found.is_some() => {
            tracing::warn!("cannot update Secret {key}: {error}");
            Ok(found)
        }
        Err(error) => Err(error),
    }
}
