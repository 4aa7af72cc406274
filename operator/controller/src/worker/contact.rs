//! One exchange with the running broker: push the configuration if it has another, and read what it confirms.

use std::net::SocketAddr;

use k8s_openapi::jiff::Timestamp;
use weir_api::{Kind, Verdict, names};
use weir_config::Update;

use super::Worker;
use crate::{
    control::{Control, ControlError, Credentials},
    events::Notice,
    status::{Observation, Standing, Trouble},
};

/// A broker's events that are older than this were repeated by an earlier leader, or are stale news.
const EVENT_AGE_MAX_MS: u64 = 10 * 60 * 1000;

#[derive(Default)]
pub struct Contact {
    control: Option<Control>,
    /// The boot and the number of the last event that was repeated.
    repeated: (String, Option<u64>),
}

pub struct Outcome {
    pub standing: Standing,
    pub pushed: bool,
}

impl Contact {
    /// An error is a broker that should have answered and did not.
    pub async fn exchange(
        &mut self,
        worker: &Worker,
        hold: Option<Trouble>,
        credentials: &Result<Credentials, Trouble>,
        update: &mut Update,
    ) -> Result<Outcome, ControlError> {
        let unavailable = |trouble| Ok(Outcome { standing: Standing::Unavailable(trouble), pushed: false });
        let credentials = match credentials {
            Ok(credentials) => credentials,
            Err(trouble) => return unavailable(trouble.clone()),
        };
        let pod = worker.context.cache().pod(&worker.key).map(|pod| pod.address.clone());
        let absent = || {
            format!(
                "does not exist yet; the events of StatefulSet {} may say why",
                names::stateful_set(&worker.key.name)
            )
        };
        let address = match pod.unwrap_or_else(|| Err(absent())) {
            Ok(address) => SocketAddr::new(address, names::CONTROL_PORT),
            Err(why) => {
                self.control = None;
                return unavailable(Trouble::new("PodNotReady", format!("pod {} {why}", names::pod(&worker.key.name))));
            }
        };
        self.control.take_if(|control| !control.is_for(address, credentials));
        let control = self.control.get_or_insert_with(|| Control::new(&worker.key, address, credentials.clone()));

        let current = control.revision().await?;
        let mut pushed = false;
        let held = if hold.is_some() {
            hold
        } else if current.revision == 0 && update.keep_settings {
            // With no good settings to keep it would serve under the defaults, which may let in more than was meant.
            Some(Trouble::new("InvalidSpec", "it has no earlier settings to keep"))
        } else if current.digest != update.digest {
            update.expected_revision = Some(current.revision);
            let outcome = control.configure(update).await;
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

        let observation = Box::new(control.status().await?);
        let standing = match held {
            Some(trouble) if observation.revision.revision == 0 => Standing::Unavailable(trouble),
            Some(trouble) => Standing::Held(trouble, observation),
            None if observation.revision.digest == update.digest => Standing::Confirmed(observation),
            None => return Err(ControlError::Conflict),
        };
        Ok(Outcome { standing, pushed })
    }

    /// Repeats the broker's new events as Kubernetes Events, and warns if its data is not what it was.
    pub fn repeat_events(&mut self, worker: &Worker, observation: &Observation, verdicts: &[Verdict]) {
        let Some(own) = verdicts.first() else { return };
        let (boot, store) = (&observation.revision.boot_id, &observation.revision.store_id);
        if self.repeated.0 != *boot {
            self.repeated = (boot.clone(), None);
            let resources = worker.context.cache().resources.clone();
            let broker = resources.brokers.get(&worker.key.namespace, &worker.key.name);
            if broker.and_then(|it| it.status.as_ref()?.store_id.as_ref()).is_some_and(|known| known != store) {
                let message =
                    "the broker started with another volume's data or none; the messages it had are not there";
                let notice = Notice::new(Kind::Broker, &own.id, true, "StoreReplaced", message);
                worker.context.events.publish(Notice { occurrence: Some(store.clone()), ..notice });
            }
        }
        let oldest_ms = (Timestamp::now().as_millisecond() as u64).saturating_sub(EVENT_AGE_MAX_MS);
        for event in
            observation.events.iter().filter(|event| Some(event.number) > self.repeated.1 && event.at_ms >= oldest_ms)
        {
            let about = event.resource.as_ref().map_or(Some(own), |id| verdicts.iter().find(|it| it.id.uid == id.uid));
            let Some(about) = about else { continue };
            let notice = Notice::new(about.kind, &about.id, event.warning, &event.reason, &event.message);
            worker.context.events.publish(Notice { occurrence: Some(format!("{boot}/{}", event.number)), ..notice });
        }
        self.repeated.1 = self.repeated.1.max(observation.events.last().map(|event| event.number));
    }
}
