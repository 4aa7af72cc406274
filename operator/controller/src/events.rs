//! Publishes Kubernetes Events. A separate task writes them at a bounded rate. When its queue is full, new Events are
//! dropped instead of waited for.

use k8s_openapi::{api::events::v1::Event, jiff::Timestamp};
use kube::{Api, Client, api::PostParams};
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::sync::mpsc;
use weir_api::{Kind, names};
use weir_config::ResourceId;

use crate::{context::call, status::shorten, worker::Throttle};

const QUEUED_MAX: usize = 1024;
const PER_SECOND: u32 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub kind: Kind,
    pub about: ResourceId,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// Identifies this occurrence, so that a new leader of the operator does not publish it again.
    pub occurrence: Option<String>,
}

impl Notice {
    pub fn new(kind: Kind, about: &ResourceId, warning: bool, reason: &str, message: &str) -> Self {
        Self { kind, about: about.clone(), warning, reason: reason.into(), message: shorten(message), occurrence: None }
    }
}

pub struct Events {
    queue: mpsc::Sender<Notice>,
    dropped: Counter,
}

impl Events {
    pub fn start(client: Client, instance: String, dropped: Counter) -> Self {
        let (queue, mut notices) = mpsc::channel::<Notice>(QUEUED_MAX);
        let failed = dropped.clone();
        tokio::spawn(async move {
            let throttle = Throttle::per_second(PER_SECOND);
            while let Some(notice) = notices.recv().await {
                throttle.wait().await;
                let api = Api::<Event>::namespaced(client.clone(), &notice.about.namespace);
                match call(api.create(&PostParams::default(), &event(&notice, &instance, Timestamp::now()))).await {
                    Err(error) if !error.is_stale() => {
                        tracing::debug!("cannot write an Event about {} {}: {error}", notice.kind, notice.about);
                        failed.inc();
                    }
                    _ => {}
                }
            }
        });
        Self { queue, dropped }
    }

    pub fn publish(&self, notice: Notice) {
        tracing::info!("{} {}: {}: {:?}", notice.kind, notice.about, notice.reason, notice.message);
        if self.queue.try_send(notice).is_err() {
            self.dropped.inc();
        }
    }
}

fn event(notice: &Notice, instance: &str, now: Timestamp) -> Event {
    let ResourceId { namespace, name, uid } = &notice.about;
    let occurrence = notice.occurrence.clone().unwrap_or_else(|| now.as_nanosecond().to_string());
    let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    let event = json!({
        "metadata": {"name": format!("{stem}.{:016x}", crate::objects::fingerprint(&(uid, occurrence)))},
        "eventTime": now,
        "reportingController": "weir.dev/operator",
        "reportingInstance": instance,
        "action": "Reconcile",
        "type": if notice.warning { "Warning" } else { "Normal" },
        "reason": notice.reason,
        "note": notice.message,
        "regarding": {"apiVersion": names::API_VERSION, "kind": notice.kind.name(), "namespace": namespace, "name": name, "uid": uid},
    });
    serde_json::from_value(event).expect("the fields above are an Event's")
}
