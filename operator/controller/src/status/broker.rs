//! The status of a Broker.

use weir_api::{Broker, BrokerStatus, RetainedDestination, Verdict, names};
use weir_config::status::StoreStatus;

use super::{Planner, Standing, Trouble, Workload, members};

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
    let healthy = observation.map(|it| store_health(&it.store));
    let is_final = observation.and_then(|it| it.upgrade.clone());
    for (type_, outcome) in [
        ("UpToDate", up_to_date),
        ("UpgradeFinal", is_final),
        ("StoreHealthy", healthy),
        ("InSync", members::in_sync(views)),
    ] {
        conditions.conditions.extend(outcome.map(|outcome| planner.condition(subject, old_conditions, type_, outcome)));
    }

    let retained = observation.into_iter().flat_map(|it| &it.destinations);
    let mut retained: Vec<_> = retained.filter(|it| it.retained && it.stored.messages > 0).collect();
    retained.sort_by_key(|it| (&it.id.namespace, &it.address, it.kind));
    let listed = retained.iter().take(RETAINED_LISTED_MAX).map(|it| RetainedDestination {
        namespace: it.id.namespace.clone(),
        kind: format!("{:?}", it.kind),
        address: it.address.clone(),
        messages: it.stored.messages,
    });
    let known = |index: usize| old?.members.get(index);
    let members: Vec<_> = views.iter().enumerate().map(|(index, view)| view.status(known(index))).collect();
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
        retained_count: observation.map(|_| retained.len() as u64),
        retained: listed.collect(),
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

fn store_health(store: &StoreStatus) -> Result<&'static str, Trouble> {
    if !store.damaged_files.is_empty() {
        Err(Trouble::new("FilesDamaged", format!("a checksum failed in {}", store.damaged_files.join(", "))))
    } else if store.full {
        Err(Trouble::new("VolumeFull", "sends are refused until messages are consumed or spec.storage.size is raised"))
    } else {
        Ok("Healthy")
    }
}
