//! Watches that fill the cache, and wake the workers that each change concerns.

use std::{
    collections::HashSet,
    fmt::Debug,
    mem,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::{NamespaceResourceScope, api::core::v1::Secret};
use kube::{
    Api, Resource,
    api::{DynamicObject, ObjectMeta},
    core::DeserializeGuard,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use weir_api::{
    Attached, Bridge, Broker, ConnectionFactory, DestinationTemplate, Key, Listener, MessageQuota, Queue, Resources,
    Stored, Topic, User, names,
};

use crate::{
    cache::ObjectSummary,
    context::{Context, root_cause},
    objects::OwnedKind,
    worker::{Backoff, Wake},
};

/// A page is decoded whole, so its size sets the peak of memory at start-up.
const PAGE_SIZE: u32 = 200;
/// A watch that has lasted this long was healthy, even if nothing came through it.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);

/// Starts every watch, and returns once each has had its first full list.
pub async fn start(context: &Arc<Context>) {
    let chosen: HashSet<&String> = context.options.watch_namespaces.iter().collect();
    let namespaces = if chosen.is_empty() { vec![None] } else { chosen.into_iter().map(Some).collect() };
    let mut watches = Watches { context, namespace: None, first_lists: Vec::new() };
    for namespace in namespaces {
        watches.namespace = namespace;
        watches.resources::<Broker>(|broker, _| vec![Key::of(&broker.metadata)]);
        watches
            .resources::<DestinationTemplate>(|template, all| admitting(all, &Key::of(&template.metadata).namespace));
        // Any broker that the bridge has ever named may still have a login for it.
        watches.resources::<Bridge>(|bridge, resources| {
            let mut concerned = admitting(resources, &Key::of(&bridge.metadata).namespace);
            concerned.extend(bridge.other_brokers().chain([bridge.broker()]));
            concerned
        });
        watches.attached::<Queue>();
        watches.attached::<Topic>();
        watches.attached::<MessageQuota>();
        watches.attached::<User>();
        watches.attached::<ConnectionFactory>();
        watches.attached::<Listener>();
        watches.secrets();
        for kind in OwnedKind::ALL {
            watches.owned(kind);
        }
    }
    futures::future::join_all(watches.first_lists).await;
    context.metrics.caches_synced.set(1);
}

/// The brokers that may have resources in this namespace.
fn admitting(resources: &Resources, namespace: &str) -> Vec<Key> {
    resources.brokers.iter().filter(|broker| broker.admits(namespace)).map(|broker| Key::of(&broker.metadata)).collect()
}

/// Wakes these brokers to resolve their resources again, and also every broker that runs a bridge to one of them.
fn inputs_changed(context: &Arc<Context>, mut brokers: Vec<Key>) {
    let resources = context.cache().resources.clone();
    let bridges =
        resources.bridges.iter().filter(|bridge| bridge.other_brokers().any(|other| brokers.contains(&other)));
    let hosts: Vec<Key> = bridges.map(Attached::broker).collect();
    brokers.extend(hosts);
    for broker in &brokers {
        context.workers.wake(context, broker, Wake::Inputs);
    }
}

struct Watches<'a> {
    context: &'a Arc<Context>,
    namespace: Option<&'a String>,
    first_lists: Vec<oneshot::Receiver<()>>,
}

impl Watches<'_> {
    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        let client = self.context.client.clone();
        match self.namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }

    fn spawn<K>(
        &mut self,
        api: Api<K>,
        labelled: bool,
        handle: impl Fn(&Arc<Context>, &Key, Option<K>) + Send + 'static,
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let (listed, first_list) = oneshot::channel();
        self.first_lists.push(first_list);
        let label_selector = labelled.then(|| names::BROKER_LABEL.into());
        let configuration = watcher::Config { label_selector, ..watcher::Config::default() }.page_size(PAGE_SIZE);
        let (context, namespace) = (self.context.clone(), self.namespace.cloned());
        if let Some(namespace) = &namespace {
            *context.cache().unlisted.entry(namespace.clone()).or_default() += 1;
        }
        tokio::spawn(async move {
            let (mut listed, mut unlisted) = (Some(listed), namespace);
            let progress = |list| match (list, &unlisted) {
                (ListOutcome::Forbidden, None) => {}
                // Deleting a served namespace also deletes the operator's rights there. That must not keep the other
                // namespaces from being served.
                (ListOutcome::Forbidden, Some(_)) => {
                    if let Some(listed) = listed.take() {
                        _ = listed.send(());
                    }
                }
                (ListOutcome::Complete, _) => {
                    if let Some(listed) = listed.take() {
                        _ = listed.send(());
                    }
                    if let Some(namespace) = unlisted.take() {
                        if let Some(left) = context.cache().unlisted.get_mut(&namespace) {
                            *left -= 1;
                        }
                        let concerned = admitting(&context.cache().resources, &namespace);
                        inputs_changed(&context, concerned);
                    }
                }
            };
            let handle = {
                let context = context.clone();
                move |key: &Key, object| handle(&context, key, object)
            };
            follow(&context, api, configuration, HashSet::new(), progress, handle).await;
        });
    }

    fn attached<T: Attached<Scope = NamespaceResourceScope>>(&mut self) {
        self.resources::<T>(|object, _| vec![object.broker()]);
    }

    fn resources<T: Stored<Scope = NamespaceResourceScope>>(&mut self, brokers: fn(&T, &Resources) -> Vec<Key>) {
        self.spawn(self.api::<DeserializeGuard<T>>(), false, move |context, key, object| {
            let mut cache = context.cache();
            let resources = Arc::make_mut(&mut cache.resources);
            resources.unreadable.remove(&(T::KIND, key.clone()));
            let old = match object {
                Some(DeserializeGuard(Ok(mut object))) => {
                    trim(object.meta_mut());
                    resources.insert(object)
                }
                Some(DeserializeGuard(Err(invalid))) => {
                    tracing::error!("{} {key} cannot be read, so it counts as faulty: {invalid}", T::KIND);
                    resources.unreadable.insert((T::KIND, key.clone()), invalid.metadata.uid.unwrap_or_default());
                    resources.remove::<T>(key)
                }
                None => resources.remove::<T>(key),
            };
            let (old, new) = (old.as_deref(), T::table(resources).get(&key.namespace, &key.name));
            let same_inputs = old.zip(new).is_some_and(|(old, new)| inputs(old.meta()) == inputs(new.meta()));
            let concerned: Vec<Key> = [old, new].into_iter().flatten().flat_map(|it| brokers(it, resources)).collect();
            drop(cache);
            if same_inputs {
                for broker in &concerned {
                    context.workers.wake(context, broker, Wake::Statuses);
                }
            } else {
                inputs_changed(context, concerned);
            }
        });
    }

    fn secrets(&mut self) {
        self.spawn(self.api::<Secret>(), true, |context, key, secret| {
            let mut cache = context.cache();
            match secret {
                Some(secret) => cache.secrets.insert(key.clone(), trim_secret(secret)),
                None => cache.secrets.remove(key),
            };
            let concerned = admitting(&cache.resources, &key.namespace);
            drop(cache);
            inputs_changed(context, concerned);
        });
    }

    fn owned(&mut self, kind: OwnedKind) {
        let client = self.context.client.clone();
        let api = match self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind.resource()),
            None => Api::all_with(client, &kind.resource()),
        };
        self.spawn(api, true, move |context, key, object: Option<DynamicObject>| {
            let (entry, new) = ((kind, key.clone()), object.map(|object| ObjectSummary::of(kind, &object)));
            let old = match new.clone() {
                Some(new) => context.cache().owned.insert(entry, new),
                None => context.cache().owned.remove(&entry),
            };
            if old == new {
                return;
            }
            for summary in [&old, &new].into_iter().flatten() {
                let wake = if kind == OwnedKind::Pod { Wake::Pod } else { Wake::Objects };
                context.workers.wake(context, &Key::new(&key.namespace, &summary.broker), wake);
            }
        });
    }
}

/// The metadata that resolving depends on. The generation stands for the spec.
fn inputs(metadata: &ObjectMeta) -> impl PartialEq {
    (&metadata.uid, metadata.generation, &metadata.deletion_timestamp, &metadata.finalizers, &metadata.annotations)
}

/// Drops the metadata that nothing reads, which is most of a small resource.
fn trim(metadata: &mut ObjectMeta) {
    const READ: [&str; 3] = [names::PAUSED_ANNOTATION, names::LOST_STORE_ANNOTATION, names::SALVAGE_ANNOTATION];
    if let Some(annotations) = &mut metadata.annotations {
        annotations.retain(|name, _| READ.contains(&name.as_str()));
        if annotations.is_empty() {
            metadata.annotations = None;
        }
    }
    metadata.managed_fields = None;
    metadata.labels = None;
    metadata.owner_references = None;
}

/// Marks a trimmed Secret that somebody has applied a manifest of their own to.
pub const DECLARED: &str = "declared";

pub fn trim_secret(mut secret: Secret) -> Arc<Secret> {
    let (managers, annotations) = (secret.metadata.managed_fields.take(), secret.metadata.annotations.take());
    let by_server = managers.iter().flatten().any(|entry| entry.operation.as_deref() == Some("Apply"));
    let by_kubectl =
        annotations.is_some_and(|all| all.contains_key("kubectl.kubernetes.io/last-applied-configuration"));
    if by_server || by_kubectl {
        secret.metadata.annotations = Some([(DECLARED.into(), String::new())].into());
    }
    Arc::new(secret)
}

/// How an attempt to list ended.
pub enum ListOutcome {
    Complete,
    Forbidden,
}

/// Calls `handle` with each new version of an object, or `None` once it is gone. `known` is what the caller has already.
pub async fn follow<K>(
    context: &Context,
    api: Api<K>,
    configuration: watcher::Config,
    mut known: HashSet<Key>,
    mut progress: impl FnMut(ListOutcome),
    mut handle: impl FnMut(&Key, Option<K>),
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let url = api.resource_url().to_owned();
    let mut events = pin!(watcher(api, configuration));
    let (mut backoff, mut last_failure) = (Backoff::default(), Instant::now());
    // During a list, what was known before it and has not turned up in it yet.
    let mut unconfirmed = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => unconfirmed.extend(known.drain()),
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                let key = Key::of(object.meta());
                unconfirmed.remove(&key);
                handle(&key, Some(object));
                known.insert(key);
            }
            Ok(Event::Delete(object)) => {
                let key = Key::of(object.meta());
                known.remove(&key);
                handle(&key, None);
            }
            Ok(Event::InitDone) => {
                for key in mem::take(&mut unconfirmed) {
                    handle(&key, None);
                }
                progress(ListOutcome::Complete);
            }
            Err(error) => {
                tracing::warn!("cannot watch {url}: {}", root_cause(&error));
                context.metrics.watch_errors.inc();
                if matches!(&error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 403) {
                    progress(ListOutcome::Forbidden);
                }
                if mem::replace(&mut last_failure, Instant::now()).elapsed() > HEALTHY_AFTER {
                    backoff = Backoff::default();
                }
                tokio::time::sleep(backoff.fail()).await;
            }
        }
    }
}
