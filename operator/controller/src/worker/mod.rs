//! One task for each broker that exists or that a resource names. It runs three loops that do not wait for each other:
//! [`configuration`] keeps the broker's configuration and plans statuses, [`workload`] keeps its Kubernetes objects,
//! and [`writer`] writes the statuses. So a full disk cannot stop the step that grows it, and thousands of statuses do
//! not delay an edit.

mod apply;
mod configuration;
mod contact;
mod generated;
mod members;
mod pace;
mod pass;
mod roster;
mod secrets;
mod survey;
mod workload;
mod writer;

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::{Arc, Mutex},
};

use tokio::{sync::Notify, task::AbortHandle};
use weir_api::{Broker, Key};

pub use self::pace::{Backoff, Throttle};
use crate::{
    context::{Context, lock},
    control::Credentials,
};

/// What changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Something that resolving reads.
    Inputs,
    /// A status, by the operator's own write or by hand.
    Statuses,
    /// One of the broker's pods, or which it should have.
    Pod,
    /// Another of its Kubernetes objects.
    Objects,
}

#[derive(Default)]
pub struct Workers(Mutex<State>);

enum State {
    /// Not the leader yet. These brokers get a worker once it is.
    Standby(HashSet<Key>),
    Leading(HashMap<Key, (Arc<Worker>, AbortHandle)>),
    Stopped,
}

impl Default for State {
    fn default() -> Self {
        Self::Standby(HashSet::new())
    }
}

impl Workers {
    pub fn start(&self, context: &Arc<Context>) {
        let state = mem::replace(&mut *lock(&self.0), State::Leading(HashMap::new()));
        if let State::Standby(brokers) = state {
            brokers.iter().for_each(|broker| self.wake(context, broker, Wake::Inputs));
        }
    }

    pub fn stop(&self) {
        if let State::Leading(workers) = mem::replace(&mut *lock(&self.0), State::Stopped) {
            workers.values().for_each(|(_, task)| task.abort());
        }
    }

    pub fn wake(&self, context: &Arc<Context>, broker: &Key, wake: Wake) {
        match &mut *lock(&self.0) {
            State::Standby(brokers) if wake == Wake::Inputs => _ = brokers.insert(broker.clone()),
            State::Leading(workers) => match workers.get(broker) {
                Some((worker, _)) => worker.wake(wake),
                None if wake == Wake::Inputs => {
                    let worker = Arc::new(Worker::new(context.clone(), broker.clone()));
                    workers.insert(broker.clone(), (worker.clone(), tokio::spawn(worker.run()).abort_handle()));
                }
                None => {}
            },
            _ => {}
        }
    }

    /// Forgets a worker that has nothing left to do, unless work has come meanwhile.
    fn retire(&self, worker: &Worker) -> bool {
        let mut state = lock(&self.0);
        let idle = !lock(&worker.due).resolve;
        if let (true, State::Leading(workers)) = (idle, &mut *state) {
            workers.remove(&worker.key);
        }
        idle
    }
}

/// What the loops of one broker share.
struct Worker {
    context: Arc<Context>,
    key: Key,
    due: Mutex<Due>,
    configuration_woken: Notify,
    /// Cuts short a request to a pod that has gone.
    pod_changed: Notify,
    workload_woken: Notify,
    applied: Mutex<Option<workload::Applied>>,
    /// The version of the Broker that was last resolved, and whether it was free of faults.
    judged: Mutex<Option<(workload::Version, bool)>>,
    /// For the control ports, as they were last resolved.
    credentials: Mutex<Option<Credentials>>,
    roster: Mutex<roster::Roster>,
    writer: writer::Writer,
}

/// The work that the configuration loop has been asked for.
#[derive(Clone, Copy, Default)]
struct Due {
    resolve: bool,
    contact: bool,
    report: bool,
}

impl Worker {
    fn new(context: Arc<Context>, key: Key) -> Self {
        Self {
            context,
            key,
            due: Mutex::default(),
            configuration_woken: Notify::new(),
            pod_changed: Notify::new(),
            workload_woken: Notify::new(),
            applied: Mutex::default(),
            judged: Mutex::default(),
            credentials: Mutex::default(),
            roster: Mutex::default(),
            writer: writer::Writer::default(),
        }
    }

    /// Whether this version of the Broker is free of faults, once that is known.
    fn is_sound(&self, broker: &Broker) -> Option<bool> {
        lock(&self.judged)
            .as_ref()
            .filter(|(version, _)| *version == workload::version(broker))
            .map(|(_, sound)| *sound)
    }

    fn wake(&self, wake: Wake) {
        let mut due = lock(&self.due);
        match wake {
            Wake::Inputs => due.resolve = true,
            Wake::Pod => due.contact = true,
            Wake::Statuses | Wake::Objects => due.report = true,
        }
        self.configuration_woken.notify_one();
        match wake {
            Wake::Inputs | Wake::Objects => self.workload_woken.notify_one(),
            Wake::Pod => {
                self.pod_changed.notify_waiters();
                self.workload_woken.notify_one();
            }
            Wake::Statuses => {}
        }
    }

    async fn run(self: Arc<Self>) {
        tokio::select! {
            () = configuration::run(&self) => {}
            () = workload::run(&self) => {}
            () = self.writer.run(&self.context) => {}
        }
        self.context.metrics.forget_broker(&self.key);
    }
}
