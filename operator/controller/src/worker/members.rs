//! The part of a pass that finds a broker's members, and carries out the steps that are planned for them.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};
use weir_api::{Key, REPLICAS_MAX, names};
use weir_config::MEMBERS_MAX;

use super::{
    Wake,
    apply::ManagedObject,
    pass::WorkloadPass,
    replica_clients::ReplicaClients,
    workload::{PASS_GAP, Progress},
};
use crate::{
    cache::{ObjectSummary, Rollout},
    context::lock,
    objects::{self, OwnedKind},
    status::Problem,
    steps::{self, Action, Member, Shape, Stage, StepPlan, Wanted},
};

enum StatefulSetOutcome {
    /// The StatefulSet's pod revision is still the one that the plan was based on.
    Same,
    Changed,
    AwaitingUpgrade(Key),
}

impl<'a> WorkloadPass<'a> {
    fn set(&self, member: u32) -> ManagedObject<'a> {
        self.target(OwnedKind::StatefulSet, names::stateful_set(&self.worker.key.name, member))
    }

    fn wanted(&self) -> Wanted {
        let spec = &self.broker.spec;
        let members = spec.members.clamp(1, MEMBERS_MAX as i64) as u32;
        Wanted { replicas: spec.replicas.clamp(1, REPLICAS_MAX.into()) as u8 | 1, members }
    }

    /// A member's StatefulSet, from the cache unless that may lag behind the last write.
    async fn rollout(&self, member: u32) -> Result<Option<Rollout>, Problem> {
        let (target, cached) =
            (self.set(member), self.worker.context.cache().rollout(&self.worker.key, member).cloned());
        let settled = self.state.settled.get(&(target.kind, target.name.clone()));
        let generation = cached.as_ref().map_or(0, |it| it.generation);
        if settled.is_some_and(|it| it.fingerprint == target.cached_fingerprint() && it.generation <= generation) {
            return Ok(cached);
        }
        Ok(target.read().await?.and_then(|live| ObjectSummary::of(target.kind, &live).rollout().cloned()))
    }

    /// The members that exist and those that are to be made now. The configuration loop is told of them.
    pub async fn find_members(&mut self) -> Result<Vec<Member>, Problem> {
        let found = self.read_members().await;
        self.publish(found.as_deref());
        found
    }

    fn publish(&self, members: Result<&[Member], &Problem>) {
        let shapes = members.map(|all| all.iter().map(|member| member.shape).collect()).map_err(Clone::clone);
        if lock(&self.worker.member_list).publish(shapes) {
            self.worker.wake(Wake::Pod);
        }
    }

    async fn read_members(&mut self) -> Result<Vec<Member>, Problem> {
        let (context, key, wanted) = (&self.worker.context, &self.worker.key, self.wanted());
        let may_add = self.valid && !self.broker.is_paused();
        let mut shapes: Vec<Option<(Shape, Option<String>)>> = Vec::new();
        for index in 0..MEMBERS_MAX as u32 {
            let claims: Vec<_> =
                (0..REPLICAS_MAX).map(|ordinal| context.cache().replica(key, index, ordinal).claim).collect();
            let is_new = index > 0 && claims.iter().all(Option::is_none);
            // Members are added one at a time. Only the last can be removed, so a member that cannot start must not be
            // followed by one that did.
            let is_next = matches!(shapes.last(), Some(Some((before, _))) if before.stage != Stage::Joining);
            let first = if !is_new || (may_add && is_next) { steps::first_shape(index, &claims, wanted) } else { None };
            let is_known =
                (index as usize) < self.state.replica_clients.len() || context.cache().rollout(key, index).is_some();
            let rollout = if is_known || first.is_some() { self.rollout(index).await? } else { None };
            shapes.push(match rollout {
                Some(set) => {
                    Some((set.shape.or(first).unwrap_or(Shape::of(wanted.replicas, Stage::Serving)), set.revision))
                }
                None => first.map(|shape| (shape, None)),
            });
        }
        // Nothing is added behind a member that is being removed, and no gap is left before one that exists.
        let retired = shapes.iter().position(|it| it.as_ref().is_some_and(|(shape, _)| shape.pods == 0));
        shapes.truncate(retired.or(shapes.iter().rposition(Option::is_some)).map_or(0, |last| last + 1));
        self.state.replica_clients.resize_with(shapes.len(), ReplicaClients::default);
        let members = shapes.into_iter().zip(0..).map(|(found, index)| {
            let (shape, revision) = found.unwrap_or((Shape::of(wanted.replicas, Stage::Joining), None));
            let mut member = Member { revision, ..context.cache().member(key, index, shape) };
            let pods = member.replicas.iter_mut().filter_map(|replica| replica.pod.as_mut());
            for pod in pods {
                if self.state.deleted.get(&index) == Some(&pod.uid) {
                    pod.stopping = true;
                }
            }
            member
        });
        Ok(members.collect())
    }

    /// Plans the next steps. The pods are asked for their reports only while there is something to do.
    async fn plan(&mut self, members: &mut [Member]) -> StepPlan {
        let (key, wanted, confirmations) =
            (&self.worker.key, self.wanted(), lock(&self.worker.member_list).confirmations());
        if !self.valid || (!self.state.changing && steps::plan(members, &confirmations, wanted).work.is_none()) {
            return StepPlan::default();
        }
        let Some(credentials) = lock(&self.worker.credentials).clone() else {
            return StepPlan {
                work: Some(Problem::new("Updating", "its pods cannot be asked")),
                ..StepPlan::default()
            };
        };
        join_all(
            members
                .iter_mut()
                .zip(&mut self.state.replica_clients)
                .map(|(member, it)| it.fetch_reports(key, &credentials, member)),
        )
        .await;
        steps::plan(members, &confirmations, wanted)
    }

    pub async fn advance(&mut self, mut members: Vec<Member>) -> Result<Progress, Problem> {
        let StepPlan { actions, mut work, lag } = self.plan(&mut members).await;
        let action_for = |index| actions.iter().find(|(member, _)| *member == index).map(|(_, action)| *action);
        let (count, mut awaited, mut outcome) = (members.len(), None, Ok(()));
        // One member's failure does not keep the others from their steps.
        for member in &mut members {
            let action = action_for(member.index);
            match self.step(member, action, count == 1).await {
                Ok(StatefulSetOutcome::Same) => {}
                Ok(StatefulSetOutcome::Changed) => {
                    if work.is_none() {
                        work = Some(Problem::new("Updating", format!("StatefulSet {} has changed", member.name)));
                    }
                }
                Ok(StatefulSetOutcome::AwaitingUpgrade(other)) => awaited = Some(other),
                Err(problem) => outcome = outcome.and(Err(problem)),
            }
            outcome = outcome.and(self.route_clients(member).await);
        }
        self.publish(Ok(&members));
        if work.is_none() && self.state.changing {
            work = lag.map(|lag| Problem::new("Updating", lag));
        }
        self.state.changing = work.is_some();
        self.state.has_several_pods = members.iter().map(|member| member.shape.pods).sum::<u8>() > 1;
        outcome?;
        Ok(match (work, awaited) {
            _ if !self.valid => Progress::Held,
            (Some(why), _) => Progress::Changing(why),
            (None, Some(other)) => Progress::AwaitingUpgrade(other),
            (None, None) => Progress::Current,
        })
    }

    async fn step(
        &mut self,
        member: &mut Member,
        action: Option<Action>,
        is_only: bool,
    ) -> Result<StatefulSetOutcome, Problem> {
        if action == Some(Action::Remove) {
            let target = self.set(member.index);
            self.state.settled.remove(&(target.kind, target.name.clone()));
            target.remove().await?;
            return Ok(StatefulSetOutcome::Changed);
        }
        let shape = if let Some(Action::Reshape(shape)) = action { shape } else { member.shape };
        // Kubernetes would replace a lone pod even if its claim, and so the only copy, went with it.
        let written = self.stateful_set(member, shape, is_only && shape.pods == 1 && !member.loses_volume()).await?;
        match (action, &written) {
            (_, StatefulSetOutcome::Changed) | (Some(Action::Reshape(_)), _) => member.shape = shape,
            (Some(Action::Restart(ordinal)), _) => self.restart(member, ordinal).await?,
            (Some(Action::DeleteClaim(ordinal)), _) => {
                self.claim(&member.replicas[usize::from(ordinal)].name).remove().await?
            }
            _ => {}
        }
        Ok(written)
    }

    async fn restart(&mut self, member: &Member, ordinal: u8) -> Result<(), Problem> {
        let (replica, target) = (&member.replicas[usize::from(ordinal)], self.set(member.index));
        // The watch of pods can be ahead of the watch of StatefulSets, and then a new pod looks outdated.
        let live = target.read().await?.map(|live| ObjectSummary::of(target.kind, &live));
        let is_current =
            live.as_ref().and_then(ObjectSummary::rollout).is_some_and(|it| it.revision == member.revision);
        if is_current && let Some(pod) = &replica.pod {
            // The watch of pods can also be ahead of the watch of claims, and then a new pod seems to have lost its
            // claim.
            let is_for_claim = replica.claim.is_none() && member.revision.as_ref() == Some(&pod.revision);
            if is_for_claim && self.claim(&replica.name).read().await?.is_some() {
                return Ok(());
            }
            self.target(OwnedKind::Pod, replica.name.clone()).delete(&pod.uid).await?;
            self.state.deleted.insert(member.index, pod.uid.clone());
        }
        Ok(())
    }

    /// Labels a member's pods so that the Service selects them only while the member accepts clients.
    async fn route_clients(&self, member: &Member) -> Result<(), Problem> {
        let serving = member.shape.stage == Stage::Serving;
        for replica in &member.replicas {
            let Some(pod) = &replica.pod else { continue };
            // A Service that has no other pod would go on using one that is stopping, until it has gone.
            let serving = serving && !pod.stopping;
            if pod.serving != serving {
                self.target(OwnedKind::Pod, replica.name.clone())
                    .label(&pod.uid, names::SERVING_LABEL, &serving.to_string())
                    .await?;
            }
        }
        Ok(())
    }

    async fn stateful_set(
        &mut self,
        member: &Member,
        shape: Shape,
        one_pod: bool,
    ) -> Result<StatefulSetOutcome, Problem> {
        let (context, key, target) = (&self.worker.context, &self.worker.key, self.set(member.index));
        if self.is_held(&target) {
            return Ok(StatefulSetOutcome::Same);
        }
        let mut wanted = objects::stateful_set(self.broker, &context.options, member.index, shape, one_pod);
        let hash = objects::fingerprint(&wanted);
        let ends_turn = context.cache().rollout(key, member.index).is_some_and(|it| it.is_upgrade && it.finished);
        if self.still_settled(&target, hash) && !ends_turn {
            return Ok(StatefulSetOutcome::Same);
        }
        // If a write's outcome stays unknown, the next pass must not trust the cache.
        self.state.settled.remove(&(target.kind, target.name.clone()));
        let live = target.read().await?;
        // A new pod would mount whatever claim has its name: someone else's, or one that is about to be deleted.
        let existing_pods = if live.is_some() { member.shape.pods } else { 0 };
        for ordinal in existing_pods..shape.pods {
            self.claim(&names::pod(&key.name, member.index, ordinal)).read().await?;
        }
        let Some(live) = live else {
            let created = target.apply(&wanted, None).await?;
            self.settle(target, hash, Some(&created));
            return Ok(StatefulSetOutcome::Changed);
        };

        // A new release reaches the serving brokers one at a time, so one that does not start stops only the first.
        let serving = member.replicas.iter().flat_map(|it| &it.pod).any(|pod| pod.address.is_ok());
        // A broker that a bad release has stopped keeps its turn, so that it also tries the next release first.
        let holds_turn = context.cache().upgrading().as_ref() == Some(key);
        let in_line = (serving || holds_turn) && objects::is_upgrade(&wanted, &live);
        let turn = if in_line { Some(context.upgrade_turn.lock().await) } else { None };
        let upgrading = context.cache().upgrading();
        if turn.is_some()
            && let Some(other) = upgrading
            && other != *key
        {
            // Steps that leave the pods as they are do not wait.
            if shape != member.shape {
                target.annotate(objects::SHAPE_ANNOTATION, &serde_json::json!(shape).to_string()).await?;
            }
            return Ok(StatefulSetOutcome::AwaitingUpgrade(other));
        }
        let keeps_turn = ObjectSummary::of(target.kind, &live).rollout().is_some_and(|it| !it.finished);
        objects::fit(&mut wanted, &live, turn.is_some(), keeps_turn);
        let applied = target.apply(&wanted, Some(&live)).await?;
        let generation = self.settle(target, hash, Some(&applied));
        if turn.is_some() {
            // The turn is held until the cache shows this upgrade to the next in line.
            let lags = || context.cache().rollout(key, member.index).is_some_and(|it| it.generation < generation);
            let caught_up = async {
                while lags() {
                    sleep(PASS_GAP).await;
                }
            };
            _ = timeout(Duration::from_secs(30), caught_up).await;
        }
        Ok(if live.metadata.generation == Some(generation) {
            StatefulSetOutcome::Same
        } else {
            StatefulSetOutcome::Changed
        })
    }
}
