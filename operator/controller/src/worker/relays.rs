//! The loop that keeps the Secret and the Deployment of each relay of a broker.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams},
};
use serde_json::Value;
use tokio::time::timeout;
use weir_api::{Bridge, Key, Kind, Relay, Resources, Secrets, names};
use weir_config::ResourceId;

use super::{Worker, rate_limit::Backoff};
use crate::{
    context::{call, lock},
    events::Notice,
    objects::{self, MANAGER, Ownership},
};

/// No watch reports these objects, so an edit by hand lasts up to this long.
const REPAIR_GAP: Duration = Duration::from_secs(30);

/// By Bridge, the objects that its relay is to have, or `None` if it is to have none. A paused Bridge is left out.
pub type Wanted = BTreeMap<Key, (Bridge, Option<[Value; 2]>)>;

pub fn wanted(worker: &Worker, resources: &Resources, secrets: &Secrets, relays: &[Relay]) -> Wanted {
    let broker = resources.live::<weir_api::Broker>(&worker.key.namespace, &worker.key.name);
    let served = broker.and_then(|broker| secrets.get(&broker.tls_secret()));
    let authority = served.and_then(|secret| objects::entry(secret, "ca.crt"));
    // A certificate of the user's own is sure to name only the main Service, which will do where there is one member.
    let host = if broker.is_some_and(|broker| broker.spec.members > 1) {
        names::host(&Key::new(&worker.key.namespace, &names::home_service(&worker.key.name)))
    } else {
        names::host(&worker.key)
    };
    let is_paused = |bridge: &Bridge| objects::annotation(&bridge.metadata, names::PAUSED_ANNOTATION) == Some("true");
    let of_bridge = |bridge: &Bridge| {
        let relay = relays.iter().find(|it| bridge.metadata.uid.as_ref() == Some(&it.bridge.uid));
        let objects = relay.map(|it| objects::relay_objects(it, bridge, (&host, authority), &worker.context.options));
        (Key::of(&bridge.metadata), (bridge.clone(), objects))
    };
    resources.attached::<Bridge>(&worker.key).filter(|it| !is_paused(it)).map(of_bridge).collect()
}

pub async fn run(worker: &Worker) {
    // These Bridges are known to have no relay, so they cost no more requests.
    let (mut without_relay, mut backoff) = (BTreeSet::new(), Backoff::default());
    loop {
        let (wanted, mut has_failed) = (lock(&worker.relays).clone(), false);
        without_relay.retain(|key| wanted.get(key).is_some_and(|(_, objects)| objects.is_none()));
        for (key, (bridge, objects)) in &wanted {
            if without_relay.contains(key) {
                continue;
            }
            match reconcile(worker, bridge, objects.as_ref()).await {
                Ok(()) if objects.is_none() => _ = without_relay.insert(key.clone()),
                Ok(()) => {}
                Err(message) => {
                    has_failed = true;
                    tracing::warn!("Bridge {key}: {message}");
                    let uid = bridge.metadata.uid.clone().unwrap_or_default();
                    let id = ResourceId { namespace: key.namespace.clone(), name: key.name.clone(), uid };
                    worker.context.events.publish(Notice::new(Kind::Bridge, &id, true, "RelayNotApplied", &message));
                }
            }
        }
        if !has_failed {
            backoff = Backoff::default();
        }
        _ = timeout(if has_failed { backoff.fail() } else { REPAIR_GAP }, worker.relays_woken.notified()).await;
    }
}

async fn reconcile(worker: &Worker, bridge: &Bridge, wanted: Option<&[Value; 2]>) -> Result<(), String> {
    let key = Key::of(&bridge.metadata);
    let name = names::relay(&key.name);
    for (position, kind) in
        [ApiResource::erase::<Secret>(&()), ApiResource::erase::<Deployment>(&())].iter().enumerate()
    {
        let api: Api<DynamicObject> = Api::namespaced_with(worker.context.client.clone(), &key.namespace, kind);
        let refused = |error| format!("{} {name}: {error}", kind.kind);
        let live = call(api.get_metadata_opt(&name)).await.map_err(refused)?;
        let is_owned = live.as_ref().is_some_and(|it| it.metadata.owner_references.is_some());
        let ownership = live.map(|it| objects::ownership(&it.metadata, bridge, &worker.key.name));
        let written = match (wanted, ownership) {
            (Some(wanted), None) => apply(&api, &name, &wanted[position]).await,
            (Some(wanted), Some(Ownership::Ours)) if is_owned => apply(&api, &name, &wanted[position]).await,
            (Some(_), Some(Ownership::Leaving)) => return Err(format!("{} {name} is being deleted", kind.kind)),
            (Some(_), _) => {
                return Err(format!(
                    "{} {name} exists and is not this Bridge's; remove it, or name the Bridge otherwise",
                    kind.kind
                ));
            }
            (None, Some(Ownership::Ours)) if is_owned => {
                call(api.delete(&name, &DeleteParams::background())).await.map(drop)
            }
            (None, _) => continue,
        };
        worker.context.metrics.count_write("object", written.is_ok());
        written.map_err(refused)?;
    }
    Ok(())
}

async fn apply(api: &Api<DynamicObject>, name: &str, object: &Value) -> Result<(), crate::context::ApiError> {
    call(api.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object))).await.map(drop)
}
