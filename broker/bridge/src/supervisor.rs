use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use weir_client::{Chain, notes};
use weir_config::status::BridgeStatus;
use weir_config::{Bridge, BridgeEnd, DestinationKind};

use crate::Home;
use crate::parking::Parking;
use crate::report::{Report, SharedStatus};
use crate::run::Run;
use crate::source::reading;

/// The bridges of one broker. Its methods start tasks, so they must be called inside a tokio runtime.
pub struct Bridges {
    home: Arc<dyn Home>,
    /// By namespace and name.
    entries: BTreeMap<(String, String), Entry>,
    configured: watch::Sender<()>,
}

struct Entry {
    bridge: Bridge,
    /// The entry stays until its work is done, and for as long as its subscription could still be destroyed.
    deleted: bool,
    status: SharedStatus,
    stop: watch::Sender<bool>,
    work: Chain,
}

impl Bridges {
    pub fn new(home: Arc<dyn Home>) -> Self {
        Self { home, entries: BTreeMap::new(), configured: watch::Sender::new(()) }
    }

    /// Starts, restarts and stops bridges to match. `destroyed` has the uids deleted with `deletionPolicy: Delete`.
    pub fn configure(&mut self, bridges: &[Bridge], destroyed: &[String]) {
        let key = |bridge: &Bridge| (bridge.id.namespace.clone(), bridge.id.name.clone());
        let wanted: BTreeMap<_, _> = bridges.iter().map(|bridge| (key(bridge), bridge)).collect();
        for (key, entry) in &mut self.entries {
            entry.end(&self.home, wanted.get(key).copied(), destroyed.contains(&entry.bridge.id.uid));
        }
        self.entries.retain(|key, entry| wanted.contains_key(key) || entry.has_more_to_do());
        for (key, bridge) in wanted {
            let entry = self.entries.entry(key).or_insert_with(|| Entry {
                bridge: bridge.clone(),
                deleted: true,
                status: SharedStatus::new(),
                stop: watch::Sender::new(true),
                work: Chain::default(),
            });
            if *entry.stop.borrow() {
                entry.start(&self.home, bridge, self.configured.subscribe());
            }
        }
        self.configured.send_replace(());
    }

    /// `lag` is the number of messages that the bridge holds.
    pub fn status(&self) -> Vec<BridgeStatus> {
        let live = self.entries.values().filter(|entry| !entry.deleted);
        live.map(|entry| BridgeStatus { id: entry.bridge.id.clone(), ..entry.status.lock().clone() }).collect()
    }

    /// Stops every bridge. The future ends once their messages in flight are settled.
    pub fn stop(&mut self) -> impl Future<Output = ()> + use<> {
        let mut chains = Vec::new();
        for entry in self.entries.values_mut() {
            entry.stop.send_replace(true);
            chains.push(std::mem::take(&mut entry.work));
        }
        Chain::finish_all(chains)
    }
}

impl Entry {
    /// Stops the present run unless `next` is the same, and tidies up after it.
    fn end(&mut self, home: &Arc<dyn Home>, next: Option<&Bridge>, destroyed: bool) {
        if next == Some(&self.bridge) && !destroyed {
            return;
        }
        self.stop.send_replace(true);
        let same_source = next.filter(|next| place(&next.source) == place(&self.bridge.source));
        let is_queue = self.bridge.source.kind == DestinationKind::Queue;
        let renumbers = |next: &Bridge| {
            place(&next.target) != place(&self.bridge.target)
                || next.quality_of_service != self.bridge.quality_of_service
        };
        // What is in doubt in a subscription concerns nobody else, so it can simply wait for the bridge's return.
        let doubt = match same_source {
            _ if self.deleted || (destroyed && !is_queue) => None,
            _ if destroyed => Some("they are freed, though the target may have them too"),
            Some(next) if renumbers(next) => {
                Some("they stay reserved until the edit is undone, or `weir retry` frees them")
            }
            None if is_queue => Some("they stay reserved until this bridge is applied again as it was"),
            _ => None,
        };
        let abandons = !self.deleted
            && next.is_some()
            && reading(&self.bridge).is_subscription()
            && same_source.is_none_or(|next| !next.durability_enabled);
        if doubt.is_some() || destroyed || abandons {
            let mut run = self.run(home, SharedStatus::new());
            self.work.then(async move {
                if let Some(consequence) = doubt {
                    let is_resolved = run.resolve_doubt(consequence).await;
                    // Even a bridge that has no doubt about its present target may have some about an earlier one.
                    if destroyed && !run.free_doubt().await && !is_resolved {
                        run.report_doubt_left();
                    }
                }
                if destroyed {
                    run.unsubscribe().await;
                    // Claiming the parked messages and not sending them destroys them.
                    let (home, id) = (&*run.home, &run.bridge.id);
                    Parking::load(home, id).await.claim(home, id).await;
                    notes::finish_destruction(home, id).await;
                } else if abandons {
                    run.report_subscription_left("an edit destroys nothing");
                }
            });
        }
        if next.is_none() || destroyed {
            self.deleted = true;
        }
        if destroyed {
            // There is no subscription left to destroy.
            self.bridge.durability_enabled = false;
        }
    }

    fn start(&mut self, home: &Arc<dyn Home>, bridge: &Bridge, configured: watch::Receiver<()>) {
        if self.deleted || self.bridge.id != bridge.id {
            self.status = SharedStatus::new();
        }
        let (stop, stopped) = watch::channel(false);
        (self.bridge, self.deleted, self.stop) = (bridge.clone(), false, stop);
        let mut run = self.run(home, self.status.clone());
        self.work.then(async move { run.run(stopped, configured).await });
    }

    fn has_more_to_do(&self) -> bool {
        reading(&self.bridge).is_subscription() || self.work.is_busy()
    }

    fn run(&self, home: &Arc<dyn Home>, status: SharedStatus) -> Run {
        Run::new(self.bridge.clone(), home.clone(), Report::new(self.bridge.id.clone(), home.clone(), status))
    }
}

/// Where an end is. Moving to TLS on the usual ports leaves it where it was.
fn place(end: &BridgeEnd) -> (&str, DestinationKind, Option<(&str, &str)>) {
    let server = end.remote.as_ref().map(|remote| {
        let rest = remote.url.split_once("://").map_or(remote.url.as_str(), |(_, rest)| rest);
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        (host.strip_suffix(":5672").or(host.strip_suffix(":5671")).unwrap_or(host), path)
    });
    (&end.address, end.kind, server)
}
