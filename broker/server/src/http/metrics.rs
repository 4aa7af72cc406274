//! The metrics port. Every metric is made from one status, so the two cannot disagree.

use std::collections::{HashMap, HashSet};
use std::fmt;

use http::StatusCode;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use weir_config::replica::{ReplicaStatus, Role};
use weir_config::site::{SiteRole, StandbyState};
use weir_config::status::{
    Armed, BridgeState, DestinationStatus, ListenerLimit, ListenerState, MessageState, RetainedSubscription, Status,
};
use weir_config::{Limits, MemberState, ResourceId, pattern};

use super::Request;
use super::reply::{Failure, Response, content};
use crate::Handle;

pub(super) async fn respond(handle: &Handle, request: Request) -> Result<Response, Failure> {
    match request.uri().path() {
        "/metrics" => {
            let mut registry = Registry::default();
            registry.register_collector(Box::new(Process(handle.replica_status())));
            // Only the leader speaks of messages, so that a sum over pods counts each once.
            if let Ok(status) = async { handle.while_serving()?.status().await }.await {
                registry.register_collector(Box::new(Snapshot(status)));
            }
            let mut text = String::new();
            prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
            Ok(content("text/plain; version=0.0.4; charset=utf-8", text))
        }
        "/readyz" if let Some(why) = why_not_ready(&handle.replica_status()) => {
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, why))
        }
        // The port opens only after recovery.
        "/livez" | "/readyz" => Ok(handle.call(|_| content("text/plain", "ok\n")).await?),
        _ => Err(Failure::not_found("this port serves /metrics, /livez and /readyz")),
    }
}

fn why_not_ready(replica: &ReplicaStatus) -> Option<String> {
    let state = match replica {
        ReplicaStatus { role: Role::Learner, .. } => "does not vote",
        ReplicaStatus { leader: None, .. } => "hears no leader",
        // A node drain goes by this, and must not take the next pod yet.
        ReplicaStatus { catching_up: true, .. } => "is catching up",
        _ => return None,
    };
    Some(match &replica.fault {
        Some(fault) => format!("this replica {state}: {fault}"),
        None => format!("this replica {state}"),
    })
}

#[derive(Debug)]
struct Process(ReplicaStatus);

#[derive(Debug)]
struct Snapshot(Status);

type Labels = Vec<(&'static str, String)>;

/// The values of one subject, each with a further label or none.
type Values = Vec<(Option<(&'static str, String)>, u64)>;

fn one(value: impl Into<u64>) -> Values {
    vec![(None, value.into())]
}

/// Most destinations use none of what these count, and thousands of them are not to have a series for each.
fn if_any(value: u64) -> Values {
    if value > 0 { one(value) } else { Vec::new() }
}

fn by<K: ToString>(label: &'static str, values: impl IntoIterator<Item = (K, u64)>) -> Values {
    values.into_iter().map(|(key, value)| (Some((label, key.to_string())), value)).collect()
}

fn by_measure(bytes: Option<u64>, messages: Option<u64>) -> Values {
    by(
        "measure",
        [("bytes", bytes), ("messages", messages)].into_iter().filter_map(|(measure, value)| Some((measure, value?))),
    )
}

fn armed(armed: Armed) -> Values {
    by_measure(Some(armed.bytes.into()), Some(armed.messages.into()))
}

fn one_of<T: fmt::Debug + PartialEq>(label: &'static str, all: &[T], current: Option<&T>) -> Values {
    by(label, all.iter().map(|each| (format!("{each:?}"), (Some(each) == current).into())))
}

/// Writes the metrics of one kind of subject. A name that ends in `_total` is a counter.
struct Group<'a, 'e, T> {
    encoder: &'a mut DescriptorEncoder<'e>,
    subjects: Vec<(Labels, &'a T)>,
}

impl<T> Group<'_, '_, T> {
    fn metric(&mut self, name: &str, help: &str, values: impl Fn(&T) -> Values) -> fmt::Result {
        let counter = name.strip_suffix("_total");
        let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
        let mut encoder = self.encoder.encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
        let write = |series: &mut MetricEncoder<'_>, value: u64| match counter {
            Some(_) => series.encode_counter::<NoLabelSet, _, u64>(&value, None),
            None => series.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX)),
        };
        for (labels, subject) in &self.subjects {
            for (label, value) in values(subject) {
                let labels: Labels = labels.iter().cloned().chain(label).collect();
                if labels.is_empty() {
                    write(&mut encoder, value)?;
                } else {
                    write(&mut encoder.encode_family(&labels)?, value)?;
                }
            }
        }
        Ok(())
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut group = Group { encoder: &mut encoder, subjects: vec![(Vec::new(), &self.0)] };
        group
            .metric("weir_build_info", "The broker's version.", |_| by("version", [(env!("CARGO_PKG_VERSION"), 1)]))?;
        group.metric("weir_replica_is_leader", "Whether this process serves its member's clients.", |r| {
            one(r.serves())
        })?;
        group.metric("weir_replica_has_leader", "Whether it leads or hears a leader.", |r| one(r.leader.is_some()))?;
        group.metric("weir_replica_voters", "Replicas that vote.", |r| one(r.voters.len() as u64))?;
        group.metric("weir_replica_voters_in_sync", "On the leader, the voters that answer and keep up.", |r| {
            one(r.in_sync.len() as u64)
        })
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.broker(&mut encoder)?;
        self.destinations(&mut encoder)?;
        self.pools(&mut encoder)?;
        self.member(&mut encoder)?;
        self.site(&mut encoder)?;
        self.services(&mut encoder)
    }
}

impl Snapshot {
    fn named<'a, T>(&self, label: &'static str, subjects: &'a [T], id: fn(&T) -> &ResourceId) -> Vec<(Labels, &'a T)> {
        subjects.iter().map(|subject| (vec![(label, id(subject).qualified(&self.0.namespace))], subject)).collect()
    }

    fn site(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let known = |value: Option<u64>| value.map_or_else(Vec::new, one);
        let mut group = Group { encoder, subjects: vec![(Vec::new(), &self.0)] };
        let roles = [SiteRole::Serving, SiteRole::Restoring, SiteRole::Standby, SiteRole::Superseded];
        group.metric("weir_site_role", "Whether the broker serves, and if not, why.", |s| {
            one_of("role", &roles, Some(&s.site.role))
        })?;
        group.metric("weir_backup_age_seconds", "Age of the last scheduled backup that succeeded.", |s| {
            known(s.site.backup.as_ref().map(|backup| backup.age_seconds))
        })?;
        group.metric("weir_backup_failing", "Whether the latest scheduled backup has failed.", |s| {
            known(s.site.backup.as_ref().map(|backup| backup.fault.is_some().into()))
        })?;
        group.metric(
            "weir_standby_following",
            "Whether the standby has a whole copy and reaches its primary.",
            |s| known(s.site.standby.as_ref().map(|standby| (standby.state == StandbyState::Following).into())),
        )?;
        group.metric("weir_standby_lag_seconds", "The standby has all that its primary had this long ago.", |s| {
            known(s.site.standby.as_ref().and_then(|standby| standby.lag_seconds))
        })?;
        group.metric(
            "weir_standby_unshared_messages",
            "Messages of the standby's own that its primary lacks.",
            |s| known(s.site.standby.as_ref().and_then(|standby| standby.unshared_messages)),
        )?;
        group.metric(
            "weir_former_primary_unreachable",
            "Whether a promoted standby cannot tell its primary.",
            |s| one(s.site.former_primary_fault.is_some()),
        )?;
        group.metric("weir_oidc_failing", "Whether the OpenID provider's keys cannot be fetched.", |s| {
            one(s.oidc_fault.is_some())
        })
    }

    fn broker(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let mut group = Group { encoder, subjects: vec![(Vec::new(), &self.0)] };
        let temporaries = |status: &Status| status.destinations.iter().filter(|found| found.temporary).count() as u64;
        group.metric("weir_configuration_revision", "Updates of the configuration so far.", |s| {
            one(s.revision.revision)
        })?;
        group.metric("weir_connections", "Open AMQP connections.", |s| one(s.connections))?;
        group
            .metric("weir_connections_accepted_total", "Sockets accepted.", |s| one(s.counters.accepted_connections))?;
        group.metric("weir_connections_refused_total", "Connections turned away.", |s| {
            one(s.counters.refused_connections)
        })?;
        group.metric("weir_connection_errors_total", "Connections closed for a protocol error or silence.", |s| {
            one(s.counters.protocol_errors)
        })?;
        group.metric("weir_login_failures_total", "Logins that failed.", |s| one(s.counters.failed_logins))?;
        group.metric("weir_broker_messages", "Messages stored in all destinations.", |s| one(s.stored.messages))?;
        group
            .metric("weir_broker_bytes", "Size of the messages stored in all destinations.", |s| one(s.stored.bytes))?;
        group.metric("weir_broker_threshold_armed", "Whether a threshold of the broker's is armed.", |s| {
            armed(s.armed)
        })?;
        group.metric("weir_xa_prepared_branches", "XA branches that are prepared.", |s| one(s.branches.prepared))?;
        group.metric("weir_xa_oldest_prepared_age_seconds", "How long the oldest has been prepared.", |s| {
            one(s.branches.oldest_prepared_age_seconds)
        })?;
        group.metric(
            "weir_xa_heuristic_branches",
            "XA branches that were forced, and are not yet forgotten.",
            |s| one(s.branches.heuristic),
        )?;
        group.metric("weir_temporary_destinations", "Temporary queues and topics.", |s| one(temporaries(s)))?;
        group.metric(
            "weir_destroyed_messages_total",
            "Messages that went with a destroyed destination, or left a temporary or retained one unconsumed.",
            |s| one(s.store.destroyed_messages),
        )?;
        group.metric("weir_buffer_limit_bytes", "The broker's messageBuffer.", |s| one(s.store.buffer_bytes))?;
        group.metric("weir_buffer_used_bytes", "Memory that messages take.", |s| one(s.store.buffer_used_bytes))?;
        group.metric("weir_store_volume_bytes", "Size of the data volume.", |s| one(s.store.volume_bytes))?;
        group.metric("weir_store_free_bytes", "Free space on the data volume.", |s| one(s.store.free_bytes))?;
        group.metric("weir_store_full", "Whether sends are refused for lack of disk space.", |s| one(s.store.full))?;
        group.metric("weir_store_damaged_files", "Files in which a checksum has failed.", |s| {
            one(s.store.damaged_files.len() as u64)
        })?;
        group.metric(
            "weir_store_replaced",
            "Whether its earlier store is lost, and nobody has acknowledged it.",
            |s| one(s.store.lost_store.is_some()),
        )?;
        group.metric("weir_store_checkpoints_total", "Checkpoints taken.", |s| one(s.store.checkpoints))?;
        group.metric("weir_store_reads_total", "Reads from the disk, by cause.", |s| {
            by("cause", s.store.reads.clone())
        })?;
        group.metric("weir_listener_threads_used", "Listener threads that are delivering.", |s| {
            one(s.listener_threads_used)
        })
    }

    /// Temporary destinations have no series of their own, because their addresses are without number. For the same reason
    /// the queues that are made on demand are summed under their pattern.
    fn destinations(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let labelled = |found: &DestinationStatus| vec![("destination", found.address.clone())];
        let declared =
            self.0.destinations.iter().filter(|it| !it.temporary && !it.retained && !it.is_on_demand_queue());
        let mut subjects: Vec<_> = declared.clone().map(|found| (labelled(found), found)).collect();
        let with_wildcards: HashSet<&str> =
            declared.map(|it| it.address.as_str()).filter(|it| pattern::has_wildcard(it)).collect();
        for sums in &self.0.queue_patterns {
            let prefix = if with_wildcards.contains(sums.address.as_str()) { "queue://" } else { "" };
            subjects.push((vec![("destination", format!("{prefix}{}", sums.address))], sums));
        }
        let mut group = Group { encoder, subjects };
        let limit = |pick: fn(&Limits) -> Option<u64>| {
            move |d: &DestinationStatus| by_measure(pick(&d.bytes), pick(&d.messages))
        };
        let states = |d: &DestinationStatus| {
            by("state", MessageState::ALL.map(|state| (state.name(), d.states.get(&state).copied().unwrap_or(0))))
        };
        group.metric("weir_destination_messages", "Messages stored, in any state.", |d| one(d.stored.messages))?;
        group
            .metric("weir_destination_bytes", "Size of the messages stored, in any state.", |d| one(d.stored.bytes))?;
        group.metric(
            "weir_destination_messages_by_state",
            "Messages in each state; a message can be in several.",
            states,
        )?;
        group.metric("weir_destination_paged_messages", "Messages whose bodies are only on the disk.", |d| {
            one(d.paged_messages)
        })?;
        group.metric("weir_destination_arriving_bytes", "Bytes of large messages that are still being sent.", |d| {
            one(d.arriving_bytes)
        })?;
        group.metric(
            "weir_destination_oldest_message_age_seconds",
            "How long the first message has been stored.",
            |d| one(d.oldest_message_age_seconds),
        )?;
        group.metric("weir_destination_consumers", "Consumers attached.", |d| one(d.consumers))?;
        group.metric("weir_destination_producers", "Producers attached by address.", |d| one(d.producers))?;
        group.metric("weir_destination_subscriptions", "A topic's subscriptions.", |d| one(d.subscriptions))?;
        group.metric(
            "weir_destination_maximum",
            "The destination's own maximum, where it has one.",
            limit(|limits| limits.maximum),
        )?;
        group.metric(
            "weir_destination_threshold_high",
            "The high threshold, where there is one.",
            limit(|limits| Some(limits.thresholds?.high)),
        )?;
        group.metric(
            "weir_destination_threshold_low",
            "The low threshold, where there is one.",
            limit(|limits| Some(limits.thresholds?.low)),
        )?;
        group.metric("weir_destination_threshold_armed", "Whether the threshold is armed.", |d| armed(d.armed))?;
        group.metric("weir_destination_accepted_total", "Sends accepted.", |d| one(d.accepted))?;
        group
            .metric("weir_destination_copied_total", "Copies of sends to other destinations.", |d| if_any(d.copied))?;
        group.metric("weir_destination_overflowed_total", "Messages discarded to make room.", |d| {
            if d.discards_oldest { one(d.overflowed) } else { Vec::new() }
        })?;
        group.metric(
            "weir_destination_standby_consumers",
            "Consumers of an exclusive queue that wait their turn.",
            |d| if_any(d.standby_consumers),
        )?;
        group.metric("weir_destination_deduplication_ids", "Deduplication ids remembered.", |d| {
            if_any(d.deduplication_ids)
        })?;
        group.metric("weir_destination_on_demand", "Addresses of a pattern that are in use.", |d| {
            d.on_demand.map_or(Vec::new(), |it| one(it.addresses))
        })?;
        group.metric("weir_destination_on_demand_maximum", "A pattern's onDemand.maximum.", |d| {
            d.on_demand.map_or(Vec::new(), |it| one(it.maximum))
        })?;
        group.metric("weir_destination_delivered_total", "Deliveries to consumers, repeated ones too.", |d| {
            one(d.delivered)
        })?;
        group.metric(
            "weir_destination_removed_total",
            "Messages that left a queue or a subscription, by reason.",
            |d| by("reason", d.removed.clone()),
        )?;
        group.metric("weir_destination_rejected_total", "Sends refused, by reason.", |d| {
            by("reason", d.rejected.clone())
        })?;

        let mut origins = HashMap::<&str, u64>::new();
        for (_, found) in &group.subjects {
            let expiry_destination =
                found.expiry_destination.iter().filter(|it| Some(*it) != found.error_destination.as_ref());
            for address in found.error_destination.iter().chain(expiry_destination) {
                *origins.entry(address).or_default() += 1;
            }
        }
        group.metric("weir_destination_error_origins", "Destinations whose errorDestination this is.", |d| {
            one(origins.get(d.address.as_str()).copied().unwrap_or(0))
        })?;

        let owned = |found: &DestinationStatus| {
            [("owner_namespace", found.id.namespace.clone()), ("kind", format!("{:?}", found.kind))]
        };
        let retained = self.0.destinations.iter().filter(|found| found.retained);
        group.subjects =
            retained.map(|found| (labelled(found).into_iter().chain(owned(found)).collect(), found)).collect();
        group.metric("weir_retained_messages", "Messages kept for a destination whose resource is gone.", |d| {
            one(d.stored.messages)
        })
    }

    fn pools(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let mut group = Group { encoder, subjects: self.named("quota", &self.0.quotas, |quota| &quota.id) };
        group.metric("weir_quota_used", "Use of the quota; if it is not shared, by its fullest destination.", |q| {
            by_measure(Some(q.used.bytes), Some(q.used.messages))
        })?;
        group.metric("weir_quota_maximum", "The quota's maximum, where it has one.", |q| {
            by_measure(q.bytes_maximum, q.messages_maximum)
        })?;
        group.metric("weir_quota_waiting_sends", "Sends that wait for room.", |q| one(q.waiting_sends))?;
        let mut group =
            Group { encoder: group.encoder, subjects: self.named("factory", &self.0.factories, |factory| &factory.id) };
        group.metric("weir_factory_connections", "Connections in use.", |f| one(f.connections))?;
        group.metric(
            "weir_factory_waiting",
            "Clients and listeners that wait for a connection.",
            |f| one(f.waiting),
        )?;
        group.metric("weir_factory_sessions", "Sessions in use.", |f| one(f.sessions))
    }

    fn member(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let Some(member) = &self.0.member else { return Ok(()) };
        let mut group = Group { encoder, subjects: vec![(Vec::new(), member)] };
        group.metric("weir_member_state", "1 for the state that this member is in.", |m| {
            one_of("state", &[MemberState::Serving, MemberState::Draining, MemberState::Drained], Some(&m.state))
        })?;
        group.metric("weir_member_forwarded_total", "Messages that other members took for good.", |m| {
            one(m.forwarded)
        })?;
        group.metric(
            "weir_member_received_total",
            "Messages and copies that came from others.",
            |m| one(m.received),
        )?;
        group.metric("weir_member_in_doubt_messages", "Messages reserved for other members.", |m| one(m.in_doubt))?;
        group.metric("weir_member_reachable", "Whether the other member is connected.", |m| {
            by("other", m.others.iter().map(|other| (other.index, other.reachable.into())))
        })?;
        group.metric("weir_member_refusing", "Whether the other member refuses messages.", |m| {
            by("other", m.others.iter().map(|other| (other.index, (other.reachable && other.fault.is_some()).into())))
        })
    }

    fn services(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        use weir_config::QualityOfService::{AtMostOnce, DuplicateOkay, ExactlyOnce};
        let states = [
            BridgeState::Connecting,
            BridgeState::Running,
            BridgeState::Retrying,
            BridgeState::Stopped,
            BridgeState::Refused,
        ];
        let mut group = Group { encoder, subjects: self.named("bridge", &self.0.bridges, |bridge| &bridge.id) };
        group.metric("weir_bridge_state", "1 for the state that the bridge is in.", |b| {
            one_of("state", &states, Some(&b.state))
        })?;
        group.metric("weir_bridge_quality", "1 for the quality of service that the bridge gives.", |b| {
            one_of("quality", &[ExactlyOnce, DuplicateOkay, AtMostOnce], b.effective_quality_of_service.as_ref())
        })?;
        group.metric("weir_bridge_degraded", "Whether it gives less than was asked for.", |b| one(b.degraded))?;
        group.metric("weir_bridge_forwarded_total", "Messages forwarded.", |b| one(b.forwarded))?;
        group.metric("weir_bridge_lag_messages", "Messages known to be waiting for the bridge.", |b| one(b.lag))?;

        use ListenerState::{BackingOff, Draining, Halted, Running, Stopped, Waiting};
        let limits =
            [ListenerLimit::MaxSessions, ListenerLimit::Sessions, ListenerLimit::Threads, ListenerLimit::Connections];
        let mut group = Group {
            encoder: group.encoder,
            subjects: self.named("listener", &self.0.listeners, |listener| &listener.id),
        };
        group.metric("weir_listener_state", "1 for the state that the listener is in.", |l| {
            one_of("state", &[Waiting, Running, BackingOff, Draining, Stopped, Halted], Some(&l.state))
        })?;
        group.metric("weir_listener_active_sessions", "Deliveries under way.", |l| one(l.active_sessions))?;
        group.metric("weir_listener_limited", "1 for the limit that holds the listener back.", |l| {
            one_of("limit", &limits, l.limited_by.as_ref())
        })?;
        group.metric("weir_listener_delivered_total", "Deliveries that the endpoint acknowledged.", |l| {
            one(l.delivered)
        })?;
        group.metric("weir_listener_failed_total", "Deliveries that failed.", |l| one(l.failed))?;
        group.metric(
            "weir_listener_failing",
            "1 for the endpoint's answer, while the last delivery has failed.",
            |l| by("answer", l.answer.iter().map(|answer| (answer, 1))),
        )?;

        let labelled =
            |it: &RetainedSubscription| vec![("destination", it.address.clone()), ("client", it.client_id.clone())];
        let subjects = self.0.retained_subscriptions.iter().map(|it| (labelled(it), it)).collect();
        Group { encoder: group.encoder, subjects }.metric(
            "weir_retained_subscription_messages",
            "Messages in a subscription that a bridge or a listener has left.",
            |it| one(it.messages),
        )
    }
}
