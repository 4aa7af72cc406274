//! Asking the pods of one member for their roles.

use std::net::SocketAddr;

use futures::future::join_all;
use weir_api::{Key, REPLICAS_MAX, names};
use weir_config::replica::ReplicaStatus;

use crate::{
    control::{ControlClient, Credentials},
    steps::{Member, Replica},
};

/// The clients of one member's replicas, by ordinal.
#[derive(Default)]
pub struct ReplicaClients([Option<ControlClient>; REPLICAS_MAX as usize]);

impl ReplicaClients {
    /// Fills in the report of each replica that answers.
    pub async fn fetch_reports(&mut self, broker: &Key, credentials: &Credentials, member: &mut Member) {
        let asked = member.replicas.iter_mut().zip(&mut self.0).map(|(replica, control)| async {
            replica.report = fetch_report(broker, credentials, replica, control).await;
        });
        join_all(asked).await;
        self.stop_superseded(member).await;
    }

    /// Tells the replicas of a superseded group to stand down. An old majority that returns after a recovery must not
    /// serve beside the new group, nor be mistaken for its leader.
    async fn stop_superseded(&mut self, member: &mut Member) {
        let reports: Vec<ReplicaStatus> = member.replicas.iter().filter_map(|it| it.report.clone()).collect();
        for (replica, control) in member.replicas.iter_mut().zip(&mut self.0) {
            let superseded = replica.report.as_ref().and_then(|report| report.superseded_by(reports.iter()));
            let (Some(superseded), Some(control)) = (superseded, control) else { continue };
            tracing::warn!(
                "pod {} is in a group that has been recovered from, and is told to stand down",
                replica.name
            );
            replica.report = None;
            if let Err(error) = control.supersede(&superseded).await {
                tracing::warn!("pod {}: {error}", replica.name);
            }
        }
    }

    /// Fetches the report of a pod without peers. Such a pod is not normally asked, but only it knows its release and
    /// how long it has served.
    pub async fn fetch_lone_report(&mut self, member: &mut Member) {
        for (replica, control) in member.replicas.iter_mut().zip(&mut self.0) {
            if replica.pod.as_ref().is_some_and(|pod| pod.voters.is_none())
                && let Some(control) = control
                && let Ok(report) = control.replica().await
            {
                replica.report = Some(report);
            }
        }
    }

    /// The client of a replica that has just answered.
    pub fn control(&mut self, ordinal: u8) -> Option<&mut ControlClient> {
        self.0.get_mut(usize::from(ordinal))?.as_mut()
    }
}

async fn fetch_report(
    broker: &Key,
    credentials: &Credentials,
    replica: &Replica,
    slot: &mut Option<ControlClient>,
) -> Option<ReplicaStatus> {
    let known = slot.take();
    let pod = replica.pod.as_ref().filter(|pod| !pod.stopping)?;
    let address = if pod.voters.is_some() { pod.running? } else { pod.address.clone().ok()? };
    let address = SocketAddr::new(address, names::CONTROL_PORT);
    let known = known.filter(|control| control.is_for(address, credentials));
    let control = slot.insert(known.unwrap_or_else(|| ControlClient::new(broker, address, credentials.clone())));
    if pod.voters.is_none() {
        // A ready pod without peers is always its own leader, so it need not be asked.
        return Some(ReplicaStatus { leader: Some(0), voters: vec![0], in_sync: vec![0], ..ReplicaStatus::default() });
    }
    let report = match control.replica().await {
        Ok(report) => report,
        Err(error) => {
            tracing::debug!("pod {}: {error}", replica.name);
            return None;
        }
    };
    // The address may have passed to another of the broker's pods.
    if report.ordinal == replica.ordinal { Some(report) } else { None }
}
