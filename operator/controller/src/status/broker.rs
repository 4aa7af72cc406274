//! The status of a Broker.

use weir_api::{Broker, BrokerStatus, MemberStatus, RetainedDestination, Verdict, names};

use super::{Observation, Planner, Standing, Trouble, Workload, members};
use crate::objects::annotation;

/// Keeps the status small, however many there are.
const RETAINED_LISTED_MAX: usize = 100;

pub(super) fn plan<'a>(planner: &mut Planner<'a>, verdict: &'a Verdict) -> Option<()> {
    let (broker, subject) = planner.open::<Broker>(verdict)?;
    let (standing, workload) = (planner.situation.standing, planner.situation.workload);
    let views = planner.situation.members;
    let trouble = match (&verdict.fault, workload, standing) {
        (Some(fault), ..) => Some(fault.into()),
        (_, Workload::Troubled(trouble), _) => Some(trouble.clone()),
        (_, _, Standing::Unavailable(trouble) | Standing::Held(trouble, _)) => Some(trouble.clone()),
        // It is a matter of milliseconds, and Ready should not flicker at every edit.
        (_, Workload::Pending, _) | (_, _, Standing::Absent) => return None,
        (_, Workload::Changing(why), _) => Some(members::with_remains(why, views)),
        (_, Workload::Current | Workload::AwaitingUpgrade(_), Standing::Confirmed(_)) => None,
    };

    let old = broker.status.as_ref();
    let old_conditions = old.map(|old| &old.conditions);
    let mut conditions = planner.ready(subject, old_conditions, trouble);
    let up_to_date = match workload {
        Workload::Current => Some(Ok("PodCurrent")),
        Workload::Changing(why) => Some(Err(why.clone())),
        Workload::AwaitingUpgrade(other) => Some(Err(Trouble::new(
            "AwaitingUpgrade",
            format!("it is upgraded once Broker {other} is back from its upgrade"),
        ))),
        Workload::Pending | Workload::Troubled(_) => None,
    };
    let observation = standing.observation();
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
    ] {
        conditions.conditions.extend(outcome.map(|outcome| planner.condition(subject, old_conditions, type_, outcome)));
    }

    let mut retained = observation.map(retained).unwrap_or_default();
    let retained_count = observation.map(|_| retained.len() as u64);
    retained.truncate(RETAINED_LISTED_MAX);
    let in_sync: usize = members.iter().map(|it| it.in_sync.len()).sum();
    let voters: usize =
        views.iter().zip(&members).map(|(view, it)| it.voters.len().max(view.member.shape.voters.into())).sum();
    let status = BrokerStatus {
        conditions,
        host: names::host(planner.situation.broker),
        version: observation.map(|it| it.version.clone()),
        format: observation.map(|it| it.revision.format).or_else(|| old?.format),
        store_id: members.first().and_then(|home| home.store_id.clone()).or_else(|| old?.store_id.clone()),
        messages: planner.if_whole(observation).map(|it| it.stored.messages),
        bytes: planner.if_whole(observation).map(|it| it.stored.bytes),
        connections: observation.map(|it| it.connections),
        armed: observation.map(|it| it.armed.any()),
        retained_count,
        retained,
        serving_members: Some(members.iter().filter(|it| it.state == "Serving").count() as u32),
        in_sync: (voters > 0).then(|| format!("{in_sync}/{voters}")),
        remaining: members.iter().filter_map(|it| it.remaining).reduce(u64::saturating_add),
        members,
    };
    let roles =
        |it: &BrokerStatus| it.members.iter().map(|it| (it.state.clone(), it.leader.clone())).collect::<Vec<_>>();
    planner.propose(subject, old, &status, |it| &it.conditions, old.map(roles) != Some(roles(&status)));
    Some(())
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

/// Messages at an address that is in service, which belong to a namespace that has no place on this broker.
fn stranded(broker: &Broker, observation: &Observation) -> Option<Trouble> {
    let all = || observation.destinations.iter();
    let mut foreign = all().filter(|it| it.retained && it.stored.messages > 0 && !broker.admits(&it.id.namespace));
    let found = foreign.find(|it| all().any(|other| !other.retained && other.address == it.address))?;
    let (address, owner) = (&found.address, &found.id.namespace);
    let message = format!(
        "the messages at {address:?} belong to namespace {owner}, as they do when a volume comes from there; \
         `weir why` shows how to move or drop them"
    );
    Some(Trouble::new("MessagesStranded", message))
}

fn store_health(broker: &Broker, observation: &Observation, members: &[MemberStatus]) -> Result<&'static str, Trouble> {
    let store = &observation.store;
    if !store.damaged_files.is_empty() {
        Err(Trouble::new("FilesDamaged", format!("a checksum failed in {}", store.damaged_files.join(", "))))
    } else if store.full {
        Err(Trouble::new("VolumeFull", "sends are refused until messages are consumed or spec.storage.size is raised"))
    } else if let Some((name, lost)) = members.iter().find_map(|it| Some((&it.name, it.lost_store_id.as_ref()?))) {
        let message = format!(
            "{name} came back without its data, so the messages that it had are not there; restore its volume, or \
             acknowledge the loss with the annotation {}={lost}",
            names::LOST_STORE_ANNOTATION
        );
        Err(Trouble::new("StoreReplaced", message))
    } else if let Some(trouble) = stranded(broker, observation) {
        Err(trouble)
    } else {
        Ok("Healthy")
    }
}
