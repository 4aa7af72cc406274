//! The operator's own metrics and probes.

use std::sync::Arc;

use anyhow::Context as _;
use http::StatusCode;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use warp::Filter;
use weir_api::Key;

use crate::context::Context;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type BrokerLabels = [(&'static str, String); 2];

pub struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    pub caches_synced: Gauge,
    pub watch_errors: Counter,
    pub events_dropped: Counter,
    pub reconcile_seconds: Histogram,
    pushes: Family<Labels<1>, Counter>,
    writes: Family<Labels<2>, Counter>,
    /// For each broker: whether it answers, how many resources it has, and how many of those are not Ready.
    brokers: [Family<BrokerLabels, Gauge>; 3],
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("weir_operator");
        let reconcile_seconds = Histogram::new(exponential_buckets(0.005, 2.0, 12));
        let help = "Time to resolve a broker's resources, configure it and plan their statuses";
        registry.register("reconcile_duration_seconds", help, reconcile_seconds.clone());
        let all = &mut registry;
        Self {
            leader: add(all, "leader", "Whether this replica is the leader"),
            caches_synced: add(all, "caches_synced", "Whether every watch has had its first full list"),
            watch_errors: add(all, "watch_errors", "Failed lists and watches"),
            events_dropped: add(all, "events_dropped", "Kubernetes Events that could not be written"),
            pushes: add(all, "configuration_pushes", "Configurations sent to brokers"),
            writes: add(all, "api_writes", "Writes to the API server, apart from Events and the Lease"),
            brokers: [
                add(all, "broker_up", "Whether the broker answers the operator"),
                add(all, "resources", "Resources of the broker, itself included"),
                add(all, "resources_not_ready", "Those of them that are not Ready"),
            ],
            reconcile_seconds,
            registry,
        }
    }

    pub fn count_push(&self, succeeded: bool) {
        self.pushes.get_or_create(&[result(succeeded)]).inc();
    }

    pub fn count_write(&self, what: &'static str, succeeded: bool) {
        self.writes.get_or_create(&[("what", what), result(succeeded)]).inc();
    }

    pub fn show_broker(&self, broker: &Key, up: bool, resources: usize, not_ready: usize) {
        for (family, value) in self.brokers.iter().zip([up.into(), resources, not_ready]) {
            family.get_or_create(&labels(broker)).set(value as i64);
        }
    }

    pub fn forget_broker(&self, broker: &Key) {
        for family in &self.brokers {
            family.remove(&labels(broker));
        }
    }

    fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}

fn result(succeeded: bool) -> (&'static str, &'static str) {
    ("result", if succeeded { "success" } else { "error" })
}

/// The label is not called `namespace`, because Prometheus sets that one to the namespace of the operator's pod.
fn labels(broker: &Key) -> BrokerLabels {
    [("broker_namespace", broker.namespace.clone()), ("broker", broker.name.clone())]
}

pub async fn serve(context: Arc<Context>) -> anyhow::Result<()> {
    let address = context.options.listening_on(weir_api::names::METRICS_PORT);
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let routes = warp::get().and(warp::path::full()).map(move |path: warp::path::FullPath| {
        let (status, body) = match path.as_str() {
            "/metrics" => (StatusCode::OK, context.metrics.text()),
            "/readyz" if context.metrics.caches_synced.get() == 0 => {
                (StatusCode::SERVICE_UNAVAILABLE, "the caches are not synced\n".into())
            }
            "/livez" | "/readyz" => (StatusCode::OK, "ok\n".into()),
            _ => (StatusCode::NOT_FOUND, "not found\n".into()),
        };
        warp::reply::with_header(warp::reply::with_status(body, status), "content-type", "text/plain; version=0.0.4")
    });
    tokio::spawn(warp::serve(routes).incoming(listener).run());
    Ok(())
}
