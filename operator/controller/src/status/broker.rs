//! The status of a Broker.

use weir_api::{Broker, BrokerStatus, MemberStatus, RetainedDestination, Verdict, names};
use weir_config::site::SiteRole;

use super::{ConfigurationState, Observation, Planner, Problem, Workload, members, site};
use crate::objects::annotation;

/// The most retained destinations that a status lists, which keeps the status small.
const RETAINED_LISTED_MAX: usize = 100;

pub(super) fn plan<'a>(planner: &mut Planner<'a>, verdict: &'a Verdict) -> Option<()> {
    let (broker, subject) = planner.open::<Broker>(verdict)?;
    let (configuration_state, workload) = (planner.inputs.configuration_state, planner.inputs.workload);
    let views = planner.inputs.members;
    let problem = match (&verdict.fault, workload, configuration_state) {
        (Some(fault), ..) => Some(fault.into()),
        (_, Workload::Failed(problem), _) => Some(problem.clone()),
        (_, _, ConfigurationState::Unavailable(problem) | ConfigurationState::Held(problem, _)) => {
            Some(problem.clone())
        }
        // This lasts only milliseconds, so nothing is written. Ready should not flicker at every edit.
        (_, Workload::Pending, _) | (_, _, ConfigurationState::Absent) => return None,
        (_, Workload::Changing(why), _) => Some(members::with_drain_progress(why, views)),
        (_, Workload::Current | Workload::AwaitingUpgrade(_), ConfigurationState::Confirmed(observation)) => {
            site::problem(&observation.site)
        }
    };

    // A restore that has failed is why the other members wait, so it is named first.
    let restoring = configuration_state.observation().map(|it| &it.site).filter(|it| it.role == SiteRole::Restoring);
    let problem = restoring.filter(|_| verdict.fault.is_none()).and_then(site::problem).or(problem);

    let old = broker.status.as_ref();
    let old_conditions = old.map(|old| &old.conditions);
    let mut conditions = planner.ready(subject, old_conditions, problem);
    let up_to_date = match workload {
        Workload::Current => Some(Ok("PodCurrent")),
        Workload::Changing(why) => Some(Err(why.clone())),
        Workload::AwaitingUpgrade(other) => Some(Err(Problem::new(
            "AwaitingUpgrade",
            format!("it is upgraded once Broker {other} is back from its upgrade"),
        ))),
        Workload::Pending | Workload::Failed(_) => None,
    };
    let observation = configuration_state.observation();
    let acknowledged = annotation(&broker.metadata, names::LOST_STORE_ANNOTATION);
    let known = |index: usize| old?.members.get(index);
    let members: Vec<_> =
        views.iter().enumerate().map(|(index, view)| view.status(known(index), acknowledged)).collect();
    let healthy = observation.map(|it| store_health(broker, it, &members));
    let is_final = observation.and_then(|it| it.upgrade.clone());
    for (type_, outcome) in [
        ("UpToDate", up_to_date),
        ("UpgradeFinal", is_final),
        ("StoreHealthy", healthy),
        ("InSync", members::in_sync(views)),
        ("BackedUp", observation.and_then(|it| site::backed_up(&it.site))),
        ("Following", observation.and_then(|it| site::following(&it.site))),
        ("Restored", observation.filter(|_| broker.spec.restore_from.is_some()).map(|it| site::restored(&it.site))),
        ("FormerPrimaryTold", observation.and_then(|it| site::former_primary_told(&it.site))),
        ("ProviderReached", observation.filter(|_| broker.spec.oidc.is_some()).map(provider_reached)),
    ] {
        if let Some(outcome) = outcome {
            conditions.conditions.push(planner.condition(subject, old_conditions, type_, outcome));
        }
    }

    let mut retained = observation.map(retained).unwrap_or_default();
    let retained_count = observation.map(|_| retained.len() as u64);
    retained.truncate(RETAINED_LISTED_MAX);
    let in_sync: usize = members.iter().map(|it| it.in_sync.len()).sum();
    let voters: usize =
        views.iter().zip(&members).map(|(view, it)| it.voters.len().max(view.member.shape.voters.into())).sum();
    let status = BrokerStatus {
        conditions,
        host: names::host(planner.inputs.broker),
        version: observation.map(|it| it.version.clone()),
        format: observation.map(|it| it.revision.format).or_else(|| old?.format),
        store_id: members.first().and_then(|home| home.store_id.clone()).or_else(|| old?.store_id.clone()),
        messages: planner.if_complete(observation).map(|it| it.stored.messages),
        bytes: planner.if_complete(observation).map(|it| it.stored.bytes),
        connections: observation.map(|it| it.connections),
        armed: observation.map(|it| it.armed.any()),
        retained_count,
        retained,
        serving_members: Some(members.iter().filter(|it| it.state == "Serving").count() as u32),
        in_sync: (voters > 0).then(|| format!("{in_sync}/{voters}")),
        remaining: members.iter().filter_map(|it| it.remaining).reduce(u64::saturating_add),
        members,
        ..site::fields(observation.map(|it| &it.site), views.iter().all(|view| view.answers()), old)
    };
    let roles = |it: &BrokerStatus| {
        let members: Vec<_> = it.members.iter().map(|it| (it.state.clone(), it.leader.clone())).collect();
        (members, it.role.clone(), it.restore.clone())
    };
    planner.propose(subject, old, &status, |it| &it.conditions, old.map(roles) != Some(roles(&status)));
    Some(())
}

fn provider_reached(observation: &Observation) -> Result<&'static str, Problem> {
    observation.oidc_fault.as_ref().map_or(Ok("KeysFetched"), |fault| Err(Problem::new("ProviderUnreachable", fault)))
}

fn retained(observation: &Observation) -> Vec<RetainedDestination> {
    let destinations = observation.destinations.iter().filter(|it| it.retained).map(|it| RetainedDestination {
        namespace: it.id.namespace.clone(),
        kind: format!("{:?}", it.kind),
        address: it.address.clone(),
        client: None,
        messages: it.stored.messages,
    });
    let subscriptions = observation.retained_subscriptions.iter().map(|it| RetainedDestination {
        namespace: it.namespace.clone(),
        kind: "Subscription".into(),
        address: it.address.clone(),
        client: Some(it.client_id.clone()),
        messages: it.messages,
    });
    let mut all: Vec<_> = destinations.chain(subscriptions).filter(|it| it.messages > 0).collect();
    all.sort_by(|a, b| (&a.namespace, &a.address, &a.kind).cmp(&(&b.namespace, &b.address, &b.kind)));
    all
}

/// Finds retained messages at an address that is in service, whose namespace this broker does not admit.
fn stranded(broker: &Broker, observation: &Observation) -> Option<Problem> {
    let all = || observation.destinations.iter();
    let mut foreign = all().filter(|it| it.retained && it.stored.messages > 0 && !broker.admits(&it.id.namespace));
    let found = foreign.find(|it| all().any(|other| !other.retained && other.address == it.address))?;
    let (address, owner) = (&found.address, &found.id.namespace);
    let message = format!(
        "the messages at {address:?} belong to namespace {owner}, as they do when a volume comes from there; \
         `weir why` shows how to move or drop them"
    );
    Some(Problem::new("MessagesStranded", message))
}

fn store_health(broker: &Broker, observation: &Observation, members: &[MemberStatus]) -> Result<&'static str, Problem> {
    let store = &observation.store;
    if !store.damaged_files.is_empty() {
        Err(Problem::new("FilesDamaged", format!("a checksum failed in {}", store.damaged_files.join(", "))))
    } else if store.full {
        Err(Problem::new("VolumeFull", "sends are refused until messages are consumed or spec.storage.size is raised"))
    } else if let Some((name, lost)) = members.iter().find_map(|it| Some((&it.name, it.lost_store_id.as_ref()?))) {
        let message = format!(
            "{name} came back without its data, so the messages that it had are not there; restore its volume, or \
             acknowledge the loss with the annotation {}={lost}",
            names::LOST_STORE_ANNOTATION
        );
        Err(Problem::new("StoreReplaced", message))
    } else if let Some(problem) = stranded(broker, observation) {
        Err(problem)
    } else {
        Ok("Healthy")
    }
}
