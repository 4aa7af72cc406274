//! Writes one broker's statuses and finalizers. Each plan replaces the last, so only the latest status is ever written.

use std::{
    collections::{HashMap, VecDeque},
    sync::Mutex,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use http::{Method, Request, header};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use weir_api::names;

use crate::{
    context::{Context, call, lock},
    objects::MANAGER,
    status::{Change, Write},
};

/// Half of the operator's limit on writes in flight, so that one broker cannot use all of it.
const IN_FLIGHT_MAX: usize = 8;
/// How long the cache may lag behind a write before the write is made again.
const CACHE_LAG_MAX: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Writer {
    queues: Mutex<Queues>,
    woken: Notify,
}

#[derive(Default)]
struct Queues {
    urgent: VecDeque<Write>,
    figures: VecDeque<Write>,
    /// By uid, the resource version that the last write was based on. Another write based on the same version could
    /// only conflict.
    sent: HashMap<String, (String, Instant)>,
}

impl Writer {
    pub fn submit(&self, writes: Vec<Write>) {
        let queues = &mut *lock(&self.queues);
        queues.sent.retain(|_, (_, at)| at.elapsed() < CACHE_LAG_MAX);
        let fresh = |write: &Write| {
            queues.sent.get(&write.id.uid).is_none_or(|(version, _)| *version != write.resource_version)
        };
        let (mut figures, urgent): (Vec<_>, Vec<_>) =
            writes.into_iter().filter(fresh).partition(|it| it.change == Change::Figures);
        // Figures keep their place in line, or the last of many busy queues would never get a turn.
        let places: HashMap<&str, usize> =
            queues.figures.iter().enumerate().map(|(place, it)| (&*it.id.uid, place)).collect();
        figures.sort_by_cached_key(|write| places.get(&*write.id.uid).copied().unwrap_or(usize::MAX));
        queues.urgent = urgent.into();
        queues.figures = figures.into();
        self.woken.notify_one();
    }

    fn take(&self, queue: fn(&mut Queues) -> &mut VecDeque<Write>) -> Option<Write> {
        let mut queues = lock(&self.queues);
        let write = queue(&mut queues).pop_front()?;
        queues.sent.insert(write.id.uid.clone(), (write.resource_version.clone(), Instant::now()));
        Some(write)
    }

    pub async fn run(&self, context: &Context) {
        let mut in_flight = FuturesUnordered::new();
        let mut figure_turn = None;
        loop {
            while in_flight.len() < IN_FLIGHT_MAX
                && let Some(write) = self.take(|queues| &mut queues.urgent)
            {
                in_flight.push(send(context, write));
            }
            if figure_turn.is_none() && !lock(&self.queues).figures.is_empty() {
                figure_turn = Some(context.figure_writes.reserve());
            }
            let has_room = in_flight.len() < IN_FLIGHT_MAX;
            tokio::select! {
                Some(()) = in_flight.next() => {}
                () = self.woken.notified() => {}
                () = sleep_until(figure_turn.unwrap_or_else(Instant::now)), if figure_turn.is_some() && has_room => {
                    figure_turn = None;
                    if let Some(write) = self.take(|queues| &mut queues.figures) {
                        in_flight.push(send(context, write));
                    }
                }
            }
        }
    }
}

/// A write that fails is planned again by the next pass, because the difference is still there.
async fn send(context: &Context, write: Write) {
    let Write { kind, id, change, body, notice, .. } = write;
    let (what, method, subresource, content_type) = match change {
        Change::Finalizers => ("finalizer", Method::PATCH, "", "application/merge-patch+json"),
        Change::Status | Change::Figures => ("status", Method::PUT, "/status", "application/json"),
    };
    let (version, plural) = (names::API_VERSION, kind.plural());
    let uri =
        format!("/apis/{version}/namespaces/{}/{plural}/{}{subresource}?fieldManager={MANAGER}", id.namespace, id.name);
    let request = Request::builder().method(method).uri(uri).header(header::CONTENT_TYPE, content_type).body(body);
    let _slot = context.write_slots.acquire().await;
    let outcome = call(async { context.client.request_text(request.map_err(kube::Error::HttpError)?).await }).await;
    context.metrics.count_write(what, outcome.is_ok());
    match outcome {
        Ok(_) => {
            if let Some(notice) = notice {
                context.events.publish(*notice);
            }
        }
        Err(error) if error.is_stale() => {}
        Err(error) => tracing::warn!("cannot write the {what} of {kind} {id}: {error}"),
    }
}
