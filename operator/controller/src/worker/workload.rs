//! The loop that keeps a broker's Kubernetes objects. It calls the API server only when what it wants of an object has
//! changed, or the object has.

use std::{collections::HashMap, time::Duration};

use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use weir_api::{Broker, Key, names};

use super::{
    Wake, Worker,
    apply::{CONFLICT, Target},
    pace::Backoff,
};
use crate::{
    cache::Seen,
    context::lock,
    objects::{self, Owned},
    status::{Trouble, Workload},
};

/// How often a broker that waits for another's upgrade looks again.
const UPGRADE_POLL: Duration = Duration::from_secs(1);
/// Keeps a fight with another controller over one object from becoming a flood.
const PASS_GAP: Duration = Duration::from_millis(100);

/// A Broker's uid and generation.
pub type Version = (Option<String>, Option<i64>);

/// The outcome of the last pass.
#[derive(Clone, PartialEq, Eq)]
pub struct Applied {
    of: Version,
    outcome: Result<Progress, Trouble>,
}

#[derive(Clone, PartialEq, Eq)]
enum Progress {
    /// The StatefulSet is as it should be at this generation of its own.
    Applied(i64),
    AwaitingUpgrade(Key),
    /// The Broker is paused or faulty, so its objects were left as they are.
    Held,
}

/// How the objects stand to the Broker as it is now.
pub fn state(worker: &Worker) -> Workload {
    let (cache, key) = (worker.context.cache(), &worker.key);
    let Some(broker) = cache.resources.live::<Broker>(&key.namespace, &key.name) else { return Workload::Pending };
    let applied = lock(&worker.applied).clone().filter(|applied| applied.of == version(broker) && !broker.is_paused());
    match applied.map(|applied| applied.outcome) {
        None | Some(Ok(Progress::Held)) => Workload::Pending,
        Some(Err(trouble)) => Workload::Troubled(trouble),
        Some(Ok(Progress::AwaitingUpgrade(other))) => Workload::AwaitingUpgrade(other),
        Some(Ok(Progress::Applied(generation))) => match (cache.rollout(key), cache.pod(key)) {
            (Some(rollout), Some(pod))
                if rollout.observed_generation >= generation && rollout.revision == pod.revision =>
            {
                Workload::Current
            }
            _ => Workload::Rolling,
        },
    }
}

pub fn version(broker: &Broker) -> Version {
    (broker.metadata.uid.clone(), broker.metadata.generation)
}

pub async fn run(worker: &Worker) {
    let (mut settled, mut backoff) = (HashMap::new(), Backoff::default());
    loop {
        let broker = worker.context.cache().resources.live::<Broker>(&worker.key.namespace, &worker.key.name).cloned();
        let mut retry = None;
        if let Some((sound, broker)) = broker.and_then(|broker| Some((worker.is_sound(&broker)?, broker))) {
            let outcome = Pass { worker, broker: &broker, sound, settled: &mut settled }.all().await;
            match &outcome {
                Ok(Progress::Applied(_) | Progress::Held) => backoff = Backoff::default(),
                Ok(Progress::AwaitingUpgrade(_)) => retry = Some(UPGRADE_POLL),
                Err(trouble) => {
                    tracing::warn!("Broker {}: {}", worker.key, trouble.message);
                    retry = Some(backoff.fail());
                }
            }
            let applied = Applied { of: version(&broker), outcome };
            if lock(&worker.applied).replace(applied.clone()) != Some(applied) {
                worker.wake(Wake::Statuses);
            }
        }
        sleep(PASS_GAP).await;
        _ = timeout(retry.unwrap_or(Duration::MAX), worker.workload_woken.notified()).await;
    }
}

/// An object as it was when it last matched what was wanted.
struct Settled {
    wanted: u64,
    /// `None` is an object that does not exist.
    fingerprint: Option<u64>,
    generation: i64,
}

struct Pass<'a> {
    worker: &'a Worker,
    broker: &'a Broker,
    /// A faulty Broker serves under its last good settings, so the objects that go with those stay as well.
    sound: bool,
    settled: &'a mut HashMap<(Owned, String), Settled>,
}

impl<'a> Pass<'a> {
    /// Every step is taken, whichever fails.
    async fn all(mut self) -> Result<Progress, Trouble> {
        if self.broker.is_paused() {
            // Even so, deleting it must do to the volume what its spec says now.
            return self.volume_claim().await.map(|()| Progress::Held);
        }
        let (broker, context, name) = (self.broker, &self.worker.context, &self.worker.key.name);
        let policy = objects::network_policy(broker, &context.cache().resources, &context.options.namespace);
        let others = [
            self.plain(Owned::NetworkPolicy, name.clone(), policy).await,
            self.plain(Owned::Service, name.clone(), Some(objects::client_service(broker))).await,
            self.plain(Owned::Service, names::headless_service(name), Some(objects::headless_service(broker))).await,
            self.plain(Owned::PodDisruptionBudget, name.clone(), Some(objects::disruption_budget(broker))).await,
            self.volume_claim().await,
        ];
        let progress = self.stateful_set().await?;
        others.into_iter().collect::<Result<(), _>>().map(|()| progress)
    }

    fn target(&self, kind: Owned, name: String) -> Target<'a> {
        Target { worker: self.worker, broker: self.broker, kind, name }
    }

    /// The object's generation, if neither it nor `wanted` has changed since they last matched.
    fn still_settled(&self, target: &Target, wanted: u64) -> Option<i64> {
        let settled = self.settled.get(&(target.kind, target.name.clone()))?;
        (settled.wanted == wanted && settled.fingerprint == target.cached_fingerprint()).then_some(settled.generation)
    }

    fn is_held(&self, target: &Target) -> bool {
        !self.sound && target.cached_fingerprint().is_some()
    }

    fn settle(&mut self, target: Target, wanted: u64, live: Option<&DynamicObject>) -> i64 {
        let fingerprint = live.map(|live| Seen::of(target.kind, live).fingerprint);
        let generation = live.and_then(|live| live.metadata.generation).unwrap_or_default();
        self.settled.insert((target.kind, target.name), Settled { wanted, fingerprint, generation });
        generation
    }

    /// Makes an object as wanted, or removes it if none is.
    async fn plain(&mut self, kind: Owned, name: String, wanted: Option<Value>) -> Result<(), Trouble> {
        let (target, hash) = (self.target(kind, name), objects::fingerprint(&wanted));
        if self.still_settled(&target, hash).is_some() || self.is_held(&target) {
            return Ok(());
        }
        let live = match wanted {
            Some(wanted) => Some(target.apply(&wanted, target.read().await?.as_ref()).await?),
            None if target.cached_fingerprint().is_none() => None,
            None => {
                // Someone else's object of that name is no concern where none is wanted.
                if let Some(live) =
                    target.read().await.or_else(|it| if it.reason == CONFLICT { Ok(None) } else { Err(it) })?
                {
                    target.delete(&live).await?;
                }
                None
            }
        };
        self.settle(target, hash, live.as_ref());
        Ok(())
    }

    fn claim(&self) -> Target<'a> {
        self.target(Owned::PersistentVolumeClaim, names::volume_claim(&self.worker.key.name))
    }

    async fn volume_claim(&mut self) -> Result<(), Trouble> {
        let (target, hash) = (
            self.claim(),
            objects::fingerprint(&json!([self.broker.metadata.uid, self.broker.spec.storage, self.broker.is_paused()])),
        );
        if self.still_settled(&target, hash).is_some() {
            return Ok(());
        }
        let mut live = target.read().await?;
        if let Some(claim) = &mut live {
            let [owned, grown] = objects::volume_claim(self.broker, claim);
            *claim = target.apply(&owned, Some(claim)).await?;
            if grown != owned && !self.broker.is_paused() {
                let applied = target.apply(&grown, Some(claim)).await;
                *claim = applied.map_err(|trouble| Trouble { reason: "VolumeNotGrown".into(), ..trouble })?;
            }
        }
        self.settle(target, hash, live.as_ref());
        Ok(())
    }

    async fn stateful_set(&mut self) -> Result<Progress, Trouble> {
        let (context, key) = (&self.worker.context, &self.worker.key);
        let target = self.target(Owned::StatefulSet, names::stateful_set(&key.name));
        if self.is_held(&target) {
            return Ok(Progress::Held);
        }
        let mut wanted = objects::stateful_set(self.broker, &context.options);
        let hash = objects::fingerprint(&wanted);
        if let Some(generation) = self.still_settled(&target, hash) {
            return Ok(Progress::Applied(generation));
        }
        let Some(live) = target.read().await? else {
            // The pod would mount whatever claim has the name: someone else's, or one that is about to be deleted.
            self.claim().read().await?;
            let created = target.apply(&wanted, None).await?;
            return Ok(Progress::Applied(self.settle(target, hash, Some(&created))));
        };

        // A new release reaches the serving brokers one at a time, so one that does not start stops only the first.
        let serving = context.cache().pod(key).is_some_and(|pod| pod.address.is_ok());
        // One that a bad release stopped keeps its turn, so that it also tries the next release first.
        let holds_turn = context.cache().upgrading().as_ref() == Some(key);
        let in_line = (serving || holds_turn) && objects::is_upgrade(&wanted, &live);
        let turn = if in_line { Some(context.upgrade_turn.lock().await) } else { None };
        if let Some(other) = context.cache().upgrading().filter(|other| turn.is_some() && other != key) {
            return Ok(Progress::AwaitingUpgrade(other));
        }
        objects::fit(&mut wanted, &live, turn.is_some());
        let applied = target.apply(&wanted, Some(&live)).await?;
        let generation = self.settle(target, hash, Some(&applied));
        if turn.is_some() {
            // The turn is held until the cache shows this upgrade to the next in line.
            let lags = || context.cache().rollout(key).is_some_and(|rollout| rollout.generation < generation);
            let caught_up = async {
                while lags() {
                    sleep(PASS_GAP).await;
                }
            };
            _ = timeout(Duration::from_secs(30), caught_up).await;
        }
        Ok(Progress::Applied(generation))
    }
}
