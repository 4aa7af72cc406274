//! One pass over a broker's Kubernetes objects. It calls the API server only when what it wants of an object has
//! changed, or the object has.

use std::collections::HashMap;

use kube::api::DynamicObject;
use serde_json::{Value, json};
use weir_api::{Broker, names};
use weir_config::MEMBERS_MAX;

use super::{
    Worker,
    apply::{CONFLICT, DELETING, Target},
    survey::Survey,
    workload::Progress,
};
use crate::{
    cache::Seen,
    objects::{self, Owned},
    status::Trouble,
    steps::{Member, Replica},
};

/// What one pass leaves for the next. It only saves requests and makes up for the cache's lag.
#[derive(Default)]
pub struct Memory {
    pub settled: HashMap<(Owned, String), Settled>,
    /// By member.
    pub surveys: Vec<Survey>,
    /// By member, the uid of the pod that was last deleted.
    pub deleted: HashMap<u32, String>,
    /// Whether a change was under way. It is over only once every pod is back.
    pub changing: bool,
    /// Whether the broker has more than one pod.
    pub is_several: bool,
}

/// An object as it was when it last matched what was wanted.
pub struct Settled {
    wanted: u64,
    /// `None` is an object that does not exist.
    pub fingerprint: Option<u64>,
    pub generation: i64,
}

pub struct Pass<'a> {
    pub worker: &'a Worker,
    pub broker: &'a Broker,
    /// A faulty Broker serves under its last good settings, so the objects that go with those stay as well.
    pub sound: bool,
    pub memory: &'a mut Memory,
}

impl<'a> Pass<'a> {
    /// Every step is taken, whichever fails.
    pub async fn all(mut self) -> Result<Progress, Trouble> {
        let found = self.find_members().await;
        let claims = self.volume_claims(found.as_deref().unwrap_or_default()).await;
        if self.broker.is_paused() {
            // Even so, deleting it must do to the volumes what its spec says now.
            return found.and(claims).map(|()| Progress::Held);
        }
        let (broker, context, name) = (self.broker, &self.worker.context, &self.worker.key.name);
        let policy = objects::network_policy(broker, &context.cache().resources, &context.options.namespace);
        let others = [
            self.plain(Owned::NetworkPolicy, name.clone(), policy).await,
            self.plain(Owned::Service, name.clone(), Some(objects::client_service(broker))).await,
            self.plain(Owned::Service, names::headless_service(name), Some(objects::headless_service(broker))).await,
            self.plain(Owned::Service, names::home_service(name), Some(objects::home_service(broker))).await,
            self.disruption_budgets(found.as_deref().ok()).await,
            claims,
        ];
        let progress = self.advance(found?).await?;
        others.into_iter().collect::<Result<(), _>>().map(|()| progress)
    }

    pub fn target(&self, kind: Owned, name: String) -> Target<'a> {
        Target { worker: self.worker, broker: self.broker, kind, name }
    }

    /// Whether neither the object nor `wanted` has changed since they last matched.
    pub fn still_settled(&self, target: &Target, wanted: u64) -> bool {
        let settled = self.memory.settled.get(&(target.kind, target.name.clone()));
        settled.is_some_and(|it| it.wanted == wanted && it.fingerprint == target.cached_fingerprint())
    }

    pub fn is_held(&self, target: &Target) -> bool {
        !self.sound && target.cached_fingerprint().is_some()
    }

    pub fn settle(&mut self, target: Target, wanted: u64, live: Option<&DynamicObject>) -> i64 {
        let fingerprint = live.map(|live| Seen::of(target.kind, live).fingerprint);
        let generation = live.and_then(|live| live.metadata.generation).unwrap_or_default();
        self.memory.settled.insert((target.kind, target.name), Settled { wanted, fingerprint, generation });
        generation
    }

    /// Makes an object as wanted, or removes it if none is.
    async fn plain(&mut self, kind: Owned, name: String, wanted: Option<Value>) -> Result<(), Trouble> {
        let (target, hash) = (self.target(kind, name), objects::fingerprint(&wanted));
        if self.still_settled(&target, hash) || self.is_held(&target) {
            return Ok(());
        }
        let live = match wanted {
            Some(wanted) => Some(target.apply(&wanted, target.read().await?.as_ref()).await?),
            None if target.cached_fingerprint().is_none() => None,
            None => {
                // Someone else's object of that name is no concern where none is wanted.
                target.remove().await.or_else(|it| if it.reason == CONFLICT { Ok(()) } else { Err(it) })?;
                None
            }
        };
        self.settle(target, hash, live.as_ref());
        Ok(())
    }

    /// While it is not known which members there are, the budgets stay as they are.
    async fn disruption_budgets(&mut self, members: Option<&[Member]>) -> Result<(), Trouble> {
        let Some(members) = members else { return Ok(()) };
        let mut outcome = Ok(());
        for index in 0..MEMBERS_MAX as u32 {
            let wanted = ((index as usize) < members.len()).then(|| objects::disruption_budget(self.broker, index));
            let name = names::stateful_set(&self.worker.key.name, index);
            outcome = outcome.and(self.plain(Owned::PodDisruptionBudget, name, wanted).await);
        }
        outcome
    }

    pub fn claim(&self, pod: &str) -> Target<'a> {
        self.target(Owned::PersistentVolumeClaim, names::volume_claim(pod))
    }

    async fn volume_claims(&mut self, members: &[Member]) -> Result<(), Trouble> {
        let mut outcome = Ok(());
        for member in members {
            for replica in &member.replicas[..member.shape.pods.into()] {
                match self.volume_claim(replica).await {
                    // That is how one asks for a replica to be rebuilt.
                    Err(trouble) if trouble.reason == DELETING && member.shape.pods > 1 => {}
                    applied => outcome = outcome.and(applied),
                }
            }
        }
        outcome
    }

    async fn volume_claim(&mut self, replica: &Replica) -> Result<(), Trouble> {
        // A claim cannot grow before it is bound.
        let may_grow = !self.broker.is_paused() && replica.claim.is_some_and(|claim| claim.bound);
        let target = self.claim(&replica.name);
        let hash = objects::fingerprint(&json!([self.broker.metadata.uid, self.broker.spec.storage, may_grow]));
        if self.still_settled(&target, hash) {
            return Ok(());
        }
        let mut live = target.read().await?;
        if let Some(claim) = &mut live {
            let [owned, grown] = objects::volume_claim(self.broker, claim);
            *claim = target.apply(&owned, Some(claim)).await?;
            if grown != owned && may_grow {
                let applied = target.apply(&grown, Some(claim)).await;
                *claim = applied.map_err(|trouble| Trouble { reason: "VolumeNotGrown".into(), ..trouble })?;
            }
            if may_grow && let Some(why) = objects::shortfall(self.broker, claim) {
                return Err(Trouble::new("VolumeNotGrown", why));
            }
        }
        self.settle(target, hash, live.as_ref());
        Ok(())
    }
}
