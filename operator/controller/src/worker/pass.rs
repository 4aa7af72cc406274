//! One pass over a broker's Kubernetes objects. It calls the API server only when what it wants of an object has
//! changed, or the object has.

use std::collections::HashMap;

use kube::api::DynamicObject;
use serde_json::{Value, json};
use weir_api::{Broker, names};
use weir_config::MEMBERS_MAX;

use super::{
    Worker,
    apply::{CONFLICT, DELETING, ManagedObject},
    replica_clients::ReplicaClients,
    workload::Progress,
};
use crate::{
    cache::ObjectSummary,
    objects::{self, OwnedKind},
    status::Problem,
    steps::{Member, Replica},
};

/// What one pass leaves for the next. It only saves requests and makes up for the cache's lag.
#[derive(Default)]
pub struct PassState {
    pub settled: HashMap<(OwnedKind, String), Settled>,
    /// The clients of each member's replicas, by member index.
    pub replica_clients: Vec<ReplicaClients>,
    /// By member, the uid of the pod that was last deleted.
    pub deleted: HashMap<u32, String>,
    /// Whether a change was under way. It is over only once every pod is back.
    pub changing: bool,
    /// Whether the broker has more than one pod.
    pub has_several_pods: bool,
}

/// An object as it was when it last matched what was wanted.
pub struct Settled {
    wanted: u64,
    /// `None` is an object that does not exist.
    pub fingerprint: Option<u64>,
    pub generation: i64,
}

pub struct WorkloadPass<'a> {
    pub worker: &'a Worker,
    pub broker: &'a Broker,
    /// Whether the Broker is free of faults. A faulty Broker serves under its last good settings, so the objects that
    /// go with those settings stay as well.
    pub valid: bool,
    pub state: &'a mut PassState,
}

impl<'a> WorkloadPass<'a> {
    /// Reconciles every object, even if some of them fail.
    pub async fn all(mut self) -> Result<Progress, Problem> {
        let found = self.find_members().await;
        let claims = self.volume_claims(found.as_deref().unwrap_or_default()).await;
        if self.broker.is_paused() {
            // The claims are updated even for a paused Broker, so that deleting it does to the volumes what its spec
            // says now.
            found?;
            claims?;
            return Ok(Progress::Held);
        }
        let (broker, context, name) = (self.broker, &self.worker.context, &self.worker.key.name);
        let policy = objects::network_policy(broker, &context.cache().resources, &context.options.namespace);
        let others = [
            self.reconcile_object(OwnedKind::NetworkPolicy, name.clone(), policy).await,
            self.reconcile_object(OwnedKind::Service, name.clone(), Some(objects::client_service(broker))).await,
            self.reconcile_object(
                OwnedKind::Service,
                names::headless_service(name),
                Some(objects::headless_service(broker)),
            )
            .await,
            self.reconcile_object(OwnedKind::Service, names::home_service(name), Some(objects::home_service(broker)))
                .await,
            self.disruption_budgets(found.as_deref().ok()).await,
            claims,
        ];
        let progress = self.advance(found?).await?;
        for outcome in others {
            outcome?;
        }
        Ok(progress)
    }

    pub fn target(&self, kind: OwnedKind, name: String) -> ManagedObject<'a> {
        ManagedObject { worker: self.worker, broker: self.broker, kind, name }
    }

    /// Whether neither the object nor `wanted` has changed since they last matched.
    pub fn still_settled(&self, target: &ManagedObject, wanted: u64) -> bool {
        let settled = self.state.settled.get(&(target.kind, target.name.clone()));
        settled.is_some_and(|it| it.wanted == wanted && it.fingerprint == target.cached_fingerprint())
    }

    pub fn is_held(&self, target: &ManagedObject) -> bool {
        !self.valid && target.cached_fingerprint().is_some()
    }

    pub fn settle(&mut self, target: ManagedObject, wanted: u64, live: Option<&DynamicObject>) -> i64 {
        let fingerprint = live.map(|live| ObjectSummary::of(target.kind, live).fingerprint);
        let generation = live.and_then(|live| live.metadata.generation).unwrap_or_default();
        self.state.settled.insert((target.kind, target.name), Settled { wanted, fingerprint, generation });
        generation
    }

    /// Makes an object as wanted, or removes it if none is.
    async fn reconcile_object(&mut self, kind: OwnedKind, name: String, wanted: Option<Value>) -> Result<(), Problem> {
        let (target, hash) = (self.target(kind, name), objects::fingerprint(&wanted));
        if self.still_settled(&target, hash) || self.is_held(&target) {
            return Ok(());
        }
        let live = match wanted {
            Some(wanted) => Some(target.apply(&wanted, target.read().await?.as_ref()).await?),
            None if target.cached_fingerprint().is_none() => None,
            None => {
                // Someone else's object of that name does not matter when the broker wants none.
                if let Err(problem) = target.remove().await
                    && problem.reason != CONFLICT
                {
                    return Err(problem);
                }
                None
            }
        };
        self.settle(target, hash, live.as_ref());
        Ok(())
    }

    /// While it is not known which members there are, the budgets stay as they are.
    async fn disruption_budgets(&mut self, members: Option<&[Member]>) -> Result<(), Problem> {
        let Some(members) = members else { return Ok(()) };
        let mut outcome = Ok(());
        for index in 0..MEMBERS_MAX as u32 {
            let wanted = ((index as usize) < members.len()).then(|| objects::disruption_budget(self.broker, index));
            let name = names::stateful_set(&self.worker.key.name, index);
            outcome = outcome.and(self.reconcile_object(OwnedKind::PodDisruptionBudget, name, wanted).await);
        }
        outcome
    }

    pub fn claim(&self, pod: &str) -> ManagedObject<'a> {
        self.target(OwnedKind::PersistentVolumeClaim, names::volume_claim(pod))
    }

    async fn volume_claims(&mut self, members: &[Member]) -> Result<(), Problem> {
        let mut outcome = Ok(());
        for member in members {
            for replica in &member.replicas[..member.shape.pods.into()] {
                match self.volume_claim(replica).await {
                    // Deleting a claim is how a user asks for a replica to be rebuilt, so it is not a problem.
                    Err(problem) if problem.reason == DELETING && member.shape.pods > 1 => {}
                    applied => outcome = outcome.and(applied),
                }
            }
        }
        outcome
    }

    async fn volume_claim(&mut self, replica: &Replica) -> Result<(), Problem> {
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
                *claim = applied.map_err(|problem| Problem { reason: "VolumeNotGrown".into(), ..problem })?;
            }
            if may_grow && let Some(why) = objects::shortfall(self.broker, claim) {
                return Err(Problem::new("VolumeNotGrown", why));
            }
        }
        self.settle(target, hash, live.as_ref());
        Ok(())
    }
}
