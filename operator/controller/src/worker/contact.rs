//! One exchange with a running broker: find each member's leader, push the configuration if it has another, and read
//! what it confirms.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;
use weir_api::{Kind, Verdict};
use weir_config::{Configuration, HOME_MEMBER, MemberState, Members, Update, format::AddedSetting, status::Revision};
use weir_format::FORMAT_VERSION;

use super::{Worker, roster, survey::Survey};
use crate::{
    context::lock,
    control::{Control, ControlError, Credentials},
    events::Notice,
    objects,
    status::{self, MemberView, Observation, Standing, Trouble},
    steps::{Heard, Member, Shape, Stage, upgrade},
};

/// A broker's events that are older than this were repeated by an earlier leader, or are stale news.
const EVENT_AGE_MAX_MS: u64 = 10 * 60 * 1000;
/// A member that has had no leader for this long is not merely failing over.
const ELECTION_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Contact {
    lines: Vec<Line>,
    /// The last exchange found nothing in the way of making the upgrade final.
    may_finalize: bool,
}

/// The home member's configuration, for a member that joins.
type Seed = Result<Configuration, Trouble>;

/// What is kept about one member.
#[derive(Default)]
struct Line {
    survey: Survey,
    /// `Some(None)` while it has a leader, then when that was first missed.
    leaderless_since: Option<Option<Instant>>,
    /// The boot and the number of the last event that was repeated.
    repeated: (String, Option<u64>),
    /// The format that it was last on.
    format: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub worker: &'a Worker,
    pub update: &'a Update,
    /// Why nothing may be pushed.
    pub hold: &'a Option<Trouble>,
    pub verdicts: &'a [Verdict],
    /// How long every pod must have served before an upgrade is final. `None` while the pods are not as the spec says.
    pub finalize_after_ms: Option<u64>,
}

pub struct Outcome {
    pub standing: Standing,
    pub members: Vec<MemberView>,
    pub pushed: bool,
    /// A leader that should have answered did not.
    pub failed: bool,
    /// A member has just lost its leader.
    pub electing: bool,
    /// The upgrade is made final at the next exchange.
    pub finalizing: bool,
}

impl Outcome {
    fn of(standing: Standing) -> Self {
        Self { standing, members: Vec::new(), pushed: false, failed: false, electing: false, finalizing: false }
    }
}

impl Contact {
    pub fn judge_upgrade_anew(&mut self) {
        self.may_finalize = false;
    }

    /// `None` until it is known which members there are.
    pub async fn exchange(
        &mut self,
        errand: Errand<'_>,
        credentials: &Result<Credentials, Trouble>,
    ) -> Option<Outcome> {
        let (worker, shapes) = (errand.worker, lock(&errand.worker.roster).shapes()?);
        let (credentials, shapes) = match (credentials.clone(), shapes) {
            (Ok(credentials), Ok(shapes)) => (credentials, shapes),
            (Err(trouble), _) | (_, Err(trouble)) => return Some(Outcome::of(Standing::Unavailable(trouble))),
        };
        self.lines.resize_with(shapes.len(), Line::default);
        // What is kept of a faulty resource exists only in the members that had it, so a new one gets it from home.
        let home_format = self.lines.first().and_then(|home| home.format);
        let is_withheld = home_format.is_some_and(|format| errand.update.settings_newer_than(format).next().is_some());
        let lacks_kept = (is_withheld || !errand.update.keep.is_empty() || !errand.update.unusable_limits.is_empty())
            && shapes.iter().any(|shape| shape.stage == Stage::Joining);
        let seed = if lacks_kept { Some(self.lines[0].seed(worker, &credentials, shapes[0]).await) } else { None };
        let is_due = self.may_finalize && errand.finalize_after_ms.is_some();
        let exchanges = self.lines.iter_mut().zip(0..).map(|(line, index)| {
            // Every other member follows member 0, so one that joins leaves a rollback as possible as it was.
            let format = if is_due { Some(FORMAT_VERSION) } else { home_format.filter(|_| index != HOME_MEMBER) };
            line.exchange(errand, &credentials, &shapes, index, seed.as_ref(), format)
        });
        let parts = join_all(exchanges).await;

        let all_confirm = parts.iter().all(|part| matches!(part.standing, Standing::Confirmed(_)));
        let is_drained = |it: &Observation| it.member.as_ref().is_some_and(|it| it.state == MemberState::Drained);
        let heard = parts.iter().map(|part| match &part.standing {
            Standing::Confirmed(observation) if all_confirm && is_drained(observation) => Heard::Drained,
            Standing::Confirmed(_) => Heard::Configured,
            _ => Heard::Nothing,
        });
        if lock(&worker.roster).hear(&shapes, heard.collect()) {
            worker.workload_woken.notify_one();
        }

        let (mut whole, mut standings) = (Outcome::of(Standing::Absent), Vec::new());
        for part in parts {
            whole.pushed |= part.pushed;
            whole.failed |= part.failed;
            whole.electing |= part.electing;
            whole.members.extend(part.members);
            standings.push(part.standing);
        }
        let mut standing = status::unite(standings);
        let obstacle = match errand.finalize_after_ms {
            Some(after_ms) => upgrade::obstacle(whole.members.iter().map(|view| &view.member), after_ms),
            None => Some("the Broker is paused, faulty or being changed".into()),
        };
        let formats = || self.lines.iter().filter_map(|line| line.format);
        self.may_finalize = obstacle.is_none() && formats().any(|format| format < FORMAT_VERSION);
        if let (Some(observation), Some(newest), Some(oldest)) =
            (standing.observation_mut(), formats().max(), formats().min())
        {
            observation.upgrade = Some(upgrade::condition(newest, oldest, obstacle.as_deref()));
            whole.finalizing = self.may_finalize || newest > oldest;
        }
        Some(Outcome { standing, ..whole })
    }
}

fn leaderless(member: &Member) -> Trouble {
    let lag = member.lag().unwrap_or_default();
    if let Some(best) = member.furthest_on() {
        Trouble::new(
            "NoLeader",
            format!("no majority has elected a leader; of the pods that answer, {best} is furthest on: {lag}"),
        )
    } else if member.replicas.iter().any(|it| it.pod.as_ref().is_some_and(|pod| pod.address.is_ok())) {
        Trouble::new("Unreachable", format!("its control ports do not answer: {lag}"))
    } else {
        Trouble::new("PodNotReady", lag)
    }
}

/// Brings a member to `format` if it can be, and says where it then stands. A new broker takes the newest at once.
async fn raise_format(control: &mut Control, format: Option<u32>, is_home: bool) -> Result<Revision, ControlError> {
    let current = control.revision().await?;
    let wanted = if is_home && current.revision == 0 { Some(FORMAT_VERSION) } else { format };
    let Some(wanted) = wanted.filter(|wanted| *wanted > current.format) else { return Ok(current) };
    if control.replica().await?.newest_format < wanted {
        return Ok(current);
    }
    match control.upgrade(wanted).await {
        Err(ControlError::Refused(cause)) => {
            tracing::info!("the broker stays on format {} for now: {cause}", current.format);
            Ok(current)
        }
        upgraded => upgraded,
    }
}

/// The store that the Broker's status says this member has lost. The member is told, so that `weir why` can say so.
fn lost_store(worker: &Worker, member: u32) -> Option<String> {
    let cache = worker.context.cache();
    let status = cache.resources.brokers.get(&worker.key.namespace, &worker.key.name)?.status.as_ref()?;
    status.members.get(member as usize)?.lost_store_id.clone()
}

async fn configure(
    errand: Errand<'_>,
    control: &mut Control,
    members: Option<Members>,
    seed: Option<&Seed>,
    format: Option<u32>,
) -> Result<Outcome, ControlError> {
    let Errand { worker, update, hold, .. } = errand;
    let is_home = members.as_ref().is_none_or(|members| members.index == HOME_MEMBER);
    let current =
        if hold.is_some() { control.revision().await? } else { raise_format(control, format, is_home).await? };
    let too_new: HashMap<String, AddedSetting> =
        update.settings_newer_than(current.format).map(|(uid, setting)| (uid.into(), setting)).collect();
    let mut digest = match &members {
        Some(members) => format!("{}-{:016x}", update.digest, objects::fingerprint(members)),
        None => update.digest.clone(),
    };
    // An earlier format takes less of the same update, and stores its secrets unsealed.
    if current.format < FORMAT_VERSION {
        digest = format!("{digest}-format-{}", current.format);
    }
    let lost_store = lost_store(worker, members.as_ref().map_or(HOME_MEMBER, |members| members.index));
    if let Some(id) = &lost_store {
        digest = format!("{digest}-after-{id}");
    }
    let mut pushed = false;
    let held = if hold.is_some() {
        hold.clone()
    } else if current.revision == 0 && update.keep_settings {
        // With no good settings to keep it would serve under the defaults, which may let in more than was meant.
        Some(Trouble::new("InvalidSpec", "it has no earlier settings to keep"))
    } else if let Some(Err(trouble)) = seed.filter(|_| current.revision == 0) {
        Some(trouble.clone())
    } else if current.digest != digest {
        let mut own = Update {
            expected_revision: Some(current.revision),
            digest: digest.clone(),
            keep_format: true,
            ..update.clone()
        };
        own.configuration.lost_store = lost_store;
        own.withhold_newer_than(current.format);
        if let Some(Ok(home)) = seed.filter(|_| current.revision == 0) {
            // An update that cannot be resolved is refused by the member too, which then says why.
            own.configuration = own.resolve(home).unwrap_or(own.configuration);
        }
        own.configuration.members = members;
        let outcome = control.configure(own).await;
        worker.context.metrics.count_push(outcome.is_ok());
        pushed = outcome.is_ok();
        match outcome {
            Ok(_) => None,
            Err(error @ ControlError::Refused(_)) => Some(Trouble::new("ConfigurationRefused", error.to_string())),
            Err(error) => return Err(error),
        }
    } else {
        None
    };

    let observation = Box::new(Observation { too_new, ..control.status().await? });
    let standing = match held {
        Some(trouble) if observation.revision.revision == 0 => Standing::Unavailable(trouble),
        Some(trouble) => Standing::Held(trouble, observation),
        None if observation.revision.digest == digest => Standing::Confirmed(observation),
        None => return Err(ControlError::Conflict),
    };
    Ok(Outcome { pushed, ..Outcome::of(standing) })
}

impl Line {
    async fn seed(&mut self, worker: &Worker, credentials: &Credentials, shape: Shape) -> Seed {
        let mut member = worker.context.cache().member(&worker.key, HOME_MEMBER, shape);
        self.survey.ask(&worker.key, credentials, &mut member).await;
        let control = member.leader().and_then(|leader| self.survey.control(leader.replica.ordinal));
        let waits = |cause: String| {
            Trouble::new("Unreachable", format!("it needs what member 0 keeps of faulty resources: {cause}"))
        };
        let control = control.ok_or_else(|| waits(leaderless(&member).message))?;
        control.shared_configuration().await.map_err(|error| waits(error.to_string()))
    }

    async fn exchange(
        &mut self,
        errand: Errand<'_>,
        credentials: &Credentials,
        shapes: &[Shape],
        index: u32,
        seed: Option<&Seed>,
        format: Option<u32>,
    ) -> Outcome {
        let key = &errand.worker.key;
        let mut member = errand.worker.context.cache().member(key, index, shapes[index as usize]);
        self.survey.ask(key, credentials, &mut member).await;
        if self.format < Some(FORMAT_VERSION) {
            self.survey.ask_lone_pod(&mut member).await;
        }
        let mut outcome = match member.leader().and_then(|leader| self.survey.control(leader.replica.ordinal)) {
            Some(control) => {
                self.leaderless_since = Some(None);
                let seed = seed.filter(|_| member.shape.stage == Stage::Joining);
                configure(errand, control, roster::members(key, shapes, index), seed, format).await.unwrap_or_else(
                    |error| {
                        tracing::warn!("Broker {key}, member {index}: {error}");
                        let trouble = Trouble::new("Unreachable", format!("its control port does not answer: {error}"));
                        Outcome { failed: true, ..Outcome::of(Standing::Unavailable(trouble)) }
                    },
                )
            }
            None => {
                let since = self.leaderless_since.as_mut().map(|since| *since.get_or_insert_with(Instant::now));
                let electing = member.shape.pods > 1 && since.is_some_and(|since| since.elapsed() < ELECTION_PATIENCE);
                Outcome { electing, ..Outcome::of(Standing::Unavailable(leaderless(&member))) }
            }
        };
        if let Some(observation) = outcome.standing.observation() {
            self.format = Some(observation.revision.format);
            let place = if shapes.len() > 1 { format!("member {index}: ") } else { String::new() };
            self.repeat_events(errand, index, &place, observation);
        }
        outcome.members.push(MemberView::new(member, &outcome.standing));
        outcome
    }

    /// Repeats the member's new events as Kubernetes Events, and warns if its data is not what it was.
    fn repeat_events(&mut self, errand: Errand<'_>, index: u32, place: &str, observation: &Observation) {
        let Errand { worker, verdicts, .. } = errand;
        let Some(own) = verdicts.first() else { return };
        let (boot, store) = (&observation.revision.boot_id, &observation.revision.store_id);
        if self.repeated.0 != *boot {
            self.repeated = (boot.clone(), None);
            let resources = worker.context.cache().resources.clone();
            let broker = resources.brokers.get(&worker.key.namespace, &worker.key.name);
            let known = broker.and_then(|it| it.status.as_ref()?.members.get(index as usize)?.store_id.as_ref());
            if known.is_some_and(|known| known != store) {
                let message = format!(
                    "{place}the broker started with another volume's data or none; the messages it had are not there"
                );
                let notice = Notice::new(Kind::Broker, &own.id, true, "StoreReplaced", &message);
                worker.context.events.publish(Notice { occurrence: Some(store.clone()), ..notice });
            }
        }
        let oldest_ms = (Timestamp::now().as_millisecond() as u64).saturating_sub(EVENT_AGE_MAX_MS);
        for event in
            observation.events.iter().filter(|event| Some(event.number) > self.repeated.1 && event.at_ms >= oldest_ms)
        {
            let about = event.resource.as_ref().map_or(Some(own), |id| verdicts.iter().find(|it| it.id.uid == id.uid));
            let Some(about) = about else { continue };
            let notice =
                Notice::new(about.kind, &about.id, event.warning, &event.reason, &format!("{place}{}", event.message));
            worker.context.events.publish(Notice { occurrence: Some(format!("{boot}/{}", event.number)), ..notice });
        }
        self.repeated.1 = self.repeated.1.max(observation.events.last().map(|event| event.number));
    }
}
