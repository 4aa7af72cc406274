//! An administrator's work on many messages, done a step each turn: list, delete, move and retry.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use weir_amqp::message::Head;
use weir_config::status::MessageState;
use weir_selector::Selector;
use weir_store::Sequences;

use crate::buffer::{Cause, Scan};
use crate::format::{At, Command};
use crate::message::ORIGINAL_SUBSCRIPTION;
use crate::publish::Audience;
use crate::sweep::{Fetch, MOVE_STEP_BYTES};
use crate::view::Removal;
use crate::{CursorId, DestinationId, Engine, Event, Facts, Message, ORIGINAL_DESTINATION, Ticket, matches};

/// Messages whose state one step looks at, and of those, whose heads.
const STEP_STATES: usize = 8192;
const STEP_HEADS: usize = 1024;
/// A listing ends early at this size.
const LISTING_BYTES_MAX: usize = 4 << 20;

pub struct Job {
    pub destination: DestinationId,
    /// One of a topic's subscriptions, instead of them all.
    pub cursor: Option<CursorId>,
    pub selector: Option<Selector>,
    pub state: Option<MessageState>,
    pub sequences: Option<Sequences>,
    /// It leaves out what is borrowed from the home member.
    pub without_copies: bool,
    /// It covers the sequences from `from` up to `until`, or to the last that is there when it starts.
    pub from: u64,
    pub until: Option<u64>,
    /// It ends after this many messages.
    pub limit: u64,
    pub action: JobAction,
}

/// All but `List` pass over messages that a consumer or a transaction holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobAction {
    List {
        bodies: bool,
    },
    Delete,
    /// Like a redirection, a move is exempt from the target's limits.
    Move(DestinationId),
    /// Held, delayed-for-redelivery and in-doubt messages start afresh. Redirected ones go back where they came from.
    Retry,
}

#[derive(Debug, Default)]
pub struct JobReport {
    pub done: u64,
    /// Selected, but held by a consumer or a transaction, damaged, or with nowhere to go.
    pub skipped: u64,
    pub listed: Vec<Listed>,
    /// Where to go on from, if the job ended at its limit.
    pub next: Option<u64>,
    pub until: u64,
    pub fault: Option<&'static str>,
}

#[derive(Debug)]
pub struct Listed {
    pub sequence: u64,
    pub states: BTreeSet<MessageState>,
    pub delivery_count: u32,
    pub facts: Facts,
    pub head: Vec<u8>,
    /// Where bodies were asked for.
    pub message: Option<Message>,
}

pub(crate) struct Running {
    ticket: Ticket,
    job: Job,
    report: JobReport,
    listed_bytes: usize,
    blocked: bool,
}

impl Running {
    pub(crate) fn can_run(&self) -> bool {
        !self.blocked
    }

    pub(crate) fn unblock(&mut self) {
        self.blocked = false;
    }
}

struct Selected {
    listed: Listed,
    /// Those of its cursors in which nobody holds it.
    free: Vec<At>,
}

impl Engine {
    /// Answers with [`Event::Finished`], once what the job changed is on the disk.
    pub fn start_job(&mut self, ticket: Ticket, job: Job) {
        let end = self.ledger.destinations.get(&job.destination).map_or(0, |destination| destination.next_sequence);
        let report = JobReport { until: job.until.map_or(end, |until| until.min(end)), ..JobReport::default() };
        self.jobs.push(Running { ticket, job, report, listed_bytes: 0, blocked: false });
    }

    pub(crate) fn run_jobs(&mut self) {
        for mut running in std::mem::take(&mut self.jobs) {
            if running.blocked || self.step(&mut running).is_continue() {
                self.jobs.push(running);
            } else if matches!(running.job.action, JobAction::List { .. }) {
                self.events.push_back(Event::Finished(running.ticket, running.report));
            } else {
                self.journal.require_sync();
                self.journal.defer(Event::Finished(running.ticket, running.report));
            }
        }
    }

    fn step(&mut self, running: &mut Running) -> ControlFlow<()> {
        if !matches!(running.job.action, JobAction::List { .. }) && self.is_congested() {
            running.blocked = true;
            return ControlFlow::Continue(());
        }
        let (selected, reached, scan) = self.select(running);
        let sequences: Vec<u64> = selected.iter().map(|selected| selected.listed.sequence).collect();
        let pending_max = self.journal.pending_bytes() + MOVE_STEP_BYTES;
        for (position, selected) in selected.into_iter().enumerate() {
            running.job.from = selected.listed.sequence;
            if running.report.done >= running.job.limit || running.listed_bytes >= LISTING_BYTES_MAX {
                running.report.next = Some(running.job.from);
                return ControlFlow::Break(());
            }
            if self.journal.pending_bytes() > pending_max {
                return ControlFlow::Continue(());
            }
            match self.act(running, selected, &sequences[position..]) {
                Ok(true) => running.report.done += 1,
                Ok(false) => running.report.skipped += 1,
                Err(Fetch::Held) if !self.disk_has_room(0) => {
                    running.report.fault = Some("the broker's disk is full");
                    return ControlFlow::Break(());
                }
                Err(Fetch::Damaged) => running.report.skipped += 1,
                Err(_) => {
                    running.blocked = true;
                    return ControlFlow::Continue(());
                }
            }
        }
        (running.job.from, running.blocked) = (reached, scan == Scan::Reading);
        if reached >= running.report.until { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// The job's next messages, the sequence that it has looked up to, and how its scan ended.
    fn select(&mut self, running: &mut Running) -> (Vec<Selected>, u64, Scan) {
        let (job, until) = (&running.job, running.report.until);
        let Some(destination) = self.ledger.destinations.get(&job.destination) else {
            return (Vec::new(), until, Scan::Finished);
        };
        let chosen = destination
            .cursors
            .iter()
            .filter(|(id, cursor)| !cursor.closing && job.cursor.is_none_or(|only| only == **id));
        let cursors: Vec<_> =
            chosen.map(|(&id, cursor)| (At { destination: job.destination, cursor: id }, cursor)).collect();
        let (mut candidates, mut reached) = (Vec::new(), until);
        let copies = self.views.get(&job.destination).filter(|_| job.without_copies).map(|view| &view.copies);
        let source = job.sequences.as_ref().unwrap_or(&destination.stored);
        for (looked_at, sequence) in source.from(job.from).take_while(|sequence| *sequence < until).enumerate() {
            if looked_at * cursors.len() >= STEP_STATES || candidates.len() == STEP_HEADS {
                reached = sequence;
                break;
            }
            let (mut states, mut delivery_count, mut free) = (BTreeSet::new(), None, Vec::new());
            let is_left_out = copies.is_some_and(|copies| copies.contains(sequence));
            for (at, cursor) in cursors.iter().filter(|(_, cursor)| cursor.live.contains(sequence) && !is_left_out) {
                let own = self.states(*at, sequence);
                if job.state.is_none_or(|state| own.contains(&state)) {
                    let assigned = cursor.assigned.get(&sequence);
                    let in_doubt = assigned.is_some_and(|to| job.action != JobAction::Retry || self.is_with_member(to));
                    let busy = self.lanes.get(&at.cursor).is_none_or(|lane| lane.busy.contains(sequence));
                    free.extend((!busy && !in_doubt && !destination.uncommitted.contains(sequence)).then_some(*at));
                    delivery_count = delivery_count.max(Some(cursor.delivery_count(sequence)));
                    states.extend(own);
                }
            }
            candidates.extend(delivery_count.map(|delivery_count| {
                let listed = Listed {
                    sequence,
                    states,
                    delivery_count,
                    facts: Facts::default(),
                    head: Vec::new(),
                    message: None,
                };
                Selected { listed, free }
            }));
        }
        let lists = matches!(job.action, JobAction::List { .. });
        let (cause, ahead) = (if lists { Cause::Browse } else { Cause::Maintenance }, !lists || job.selector.is_some());
        let sequences: Vec<u64> = candidates.iter().map(|candidate| candidate.listed.sequence).collect();
        let (mut candidates, mut selected) = (candidates.into_iter(), Vec::new());
        let scan = self.buffer.scan(job.destination, sequences.into_iter(), cause, ahead, |_, found| {
            if let Some((mut candidate, (facts, head))) = candidates.next().zip(found)
                && job.selector.as_ref().is_none_or(|selector| matches(selector, head, candidate.listed.delivery_count))
            {
                candidate.listed.facts = facts;
                if lists || job.action == JobAction::Retry {
                    candidate.listed.head = head.to_vec();
                }
                selected.push(candidate);
            }
            ControlFlow::Continue(())
        });
        (selected, candidates.next().map_or(reached, |unseen| unseen.listed.sequence), scan)
    }

    /// Returns whether it could, or what it has to wait for.
    fn act(&mut self, running: &mut Running, selected: Selected, wanted: &[u64]) -> Result<bool, Fetch> {
        let (Selected { mut listed, free }, source) = (selected, running.job.destination);
        // A topic's message has added annotations of its own only where one subscription is meant.
        let at = if let [only] = free[..] { only } else { At { destination: source, cursor: source.queue_cursor() } };
        let fetch = |engine: &mut Self, to_store| match engine.fetch(source, wanted, to_store) {
            Fetch::Ready(message) => Ok(engine.with_added_annotations(at, wanted[0], message)),
            other => Err(other),
        };
        let reason = match running.job.action {
            JobAction::List { bodies } => {
                listed.message = bodies.then(|| fetch(self, false)).transpose()?;
                running.listed_bytes +=
                    listed.head.len() + listed.message.as_ref().map_or(0, |message| message.body().len());
                running.report.listed.push(listed);
                return Ok(true);
            }
            _ if free.is_empty() => return Ok(false),
            JobAction::Delete => Removal::Deleted,
            JobAction::Move(target) => {
                let message = fetch(self, true)?;
                if !self.copy(target, message, Audience::AllBut(None)) {
                    return Ok(false);
                }
                Removal::Moved
            }
            JobAction::Retry if self.revive(&free, listed.sequence) => return Ok(true),
            JobAction::Retry => {
                let Some((origin, audience)) = self.origin(source, &listed.head) else { return Ok(false) };
                let message = fetch(self, true)?.returned(self.now_ms);
                if !self.copy(origin, message, audience) {
                    return Ok(false);
                }
                Removal::Moved
            }
        };
        free.into_iter().for_each(|at| self.take_out(at, listed.sequence, listed.facts.size, reason));
        Ok(true)
    }

    fn copy(&mut self, target: DestinationId, message: Message, audience: Audience<'_>) -> bool {
        if matches!(audience, Audience::Only(_)) && self.is_kept_at_home(target) {
            return self.copy(target, message.with_audience(audience), Audience::AllBut(None));
        }
        self.place(target).is_some() && self.publish(target, message, None, audience)
    }

    fn revive(&mut self, free: &[At], sequence: u64) -> bool {
        let mut revived = false;
        for &at in free {
            let (Some((_, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get_mut(&at.cursor)) else {
                continue;
            };
            if cursor.held.contains(sequence)
                || cursor.resting.contains(sequence)
                || cursor.assigned.contains_key(&sequence)
            {
                lane.take(sequence);
                lane.holds += 1;
                self.journal.propose(Command::Revive { at, sequence });
                revived = true;
            }
        }
        revived
    }

    /// Where a redirected message came from. A sender can write these properties too, so only a destination that
    /// really sends its errors here counts.
    fn origin(&self, errors: DestinationId, head: &[u8]) -> Option<(DestinationId, Audience<'static>)> {
        let head = Head::parse(head).ok()?;
        let origin = self.find(head.application_property(ORIGINAL_DESTINATION)?.text()?)?;
        let named = self.reachable(&origin.settings.id.namespace, origin.settings.error_destination.as_ref()?)?;
        let cursor = head.application_property(ORIGINAL_SUBSCRIPTION).and_then(|cursor| cursor.text()?.parse().ok());
        (named == errors)
            .then_some((origin.id, cursor.map_or(Audience::AllBut(None), |cursor| Audience::Only(CursorId(cursor)))))
    }
}
