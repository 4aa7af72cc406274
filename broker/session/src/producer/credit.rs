//! How fast one producer may send: its link credit, and under flow control, the pace of its outcomes.

use std::collections::VecDeque;

use weir_amqp::connection::{Connection as Amqp, LinkId};
use weir_amqp::frame::Outcome;
use weir_amqp::{Error, condition};
use weir_config::{BrokerSettings, FlowControl};
use weir_engine::{DestinationId, DestinationInfo};

use super::pacer::Pacer;
use crate::backend::Backend;
use crate::pending::Receipt;

/// How many messages a producer may usually have unanswered.
const WINDOW: u32 = 2048;
/// The window where a threshold might arm. It is smaller because all of it gets in before pacing takes effect.
const WINDOW_NEAR_THRESHOLDS: u32 = 256;
/// The window while a send waits for room. It is smaller again because waiting sends are held in memory.
const WINDOW_WHILE_WAITING: u32 = 32;
/// Credit is taken back only from a producer that has been quiet this long. A busy one is about to use it up anyway,
/// and has probably passed any lower limit already.
const QUIET_MS: u64 = 50;
/// A producer that has had credit taken back may overrun it, but only this far.
const UNANSWERED_MAX: u32 = 100_000;

#[derive(Default)]
pub(super) struct Credit {
    /// Sends that the engine has not answered.
    unanswered: u32,
    /// Those of the unanswered sends that wait for room in a quota.
    waiting: u32,
    /// A message has begun to arrive and has not ended. It has used a credit already.
    is_mid_message: bool,
    last_transfer_ms: u64,
    /// For a producer with no target, the last destination that it sent to while a threshold was armed there.
    armed_by: Option<DestinationId>,
    pacer: Option<Pacer>,
    /// Sends that have been accepted, and whose outcomes wait for the pacer.
    held: VecDeque<Receipt>,
}

impl Credit {
    pub(super) fn handle_transfer(&mut self, is_last: bool, now_ms: u64) {
        self.is_mid_message = !is_last;
        self.last_transfer_ms = now_ms;
    }

    pub(super) fn count_send(&mut self) {
        self.unanswered += 1;
    }

    pub(super) fn count_waiting(&mut self) {
        self.waiting += 1;
    }

    pub(super) fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    pub(super) fn set_armed_by(&mut self, destination: DestinationId) {
        self.armed_by = Some(destination);
    }

    pub(super) fn count_answer(&mut self, receipt: Receipt) {
        self.unanswered -= 1;
        self.waiting -= u32::from(receipt.has_waited);
    }

    /// Tells the producer that a send was accepted, now or at the pacer's rate.
    pub(super) fn accept(&mut self, amqp: &mut Amqp, receipt: Receipt) {
        if self.pacer.is_none() {
            receipt.settle(amqp, Outcome::Accepted);
        } else if receipt.transaction.is_some() {
            // The answer to a commit must not pass the outcomes of its sends, so only their credit is paced.
            receipt.settle(amqp, Outcome::Accepted);
            self.held.push_back(Receipt { is_settled: true, ..receipt });
        } else {
            self.held.push_back(receipt);
        }
    }

    pub(super) fn release_held(&mut self, amqp: &mut Amqp) {
        for receipt in self.held.drain(..) {
            receipt.settle(amqp, Outcome::Accepted);
        }
    }

    /// Starts, steps or ends flow control, and sets the link's credit. Returns when to call this again, which may be
    /// `u64::MAX`. An error is one to close the whole connection with.
    pub(super) fn update(
        &mut self,
        backend: &Backend,
        amqp: &mut Amqp,
        link: LinkId,
        target: Option<&DestinationInfo>,
        settings: FlowControl,
    ) -> Result<u64, Error> {
        let now_ms = backend.now_ms();
        let is_armed =
            settings.enabled && backend.engine.is_armed(target.map(|resolved| resolved.id).or(self.armed_by));
        let pacer_due_ms = self.run_pacer(amqp, settings, is_armed, now_ms);

        let outstanding = self.unanswered + self.held.len() as u32 + u32::from(self.is_mid_message);
        if outstanding > UNANSWERED_MAX {
            let description = format!("more than {UNANSWERED_MAX} messages were sent without link credit");
            return Err(Error::new(condition::TRANSFER_LIMIT_EXCEEDED, description));
        }
        let window = self.window(backend.settings(), target);
        let (credit, allowed) = (amqp.credit(link), window.saturating_sub(outstanding));
        let quiet_at_ms = self.last_transfer_ms + QUIET_MS;
        if credit > allowed && now_ms < quiet_at_ms {
            return Ok(pacer_due_ms.min(quiet_at_ms));
        }
        // Credit is given a quarter of the window at a time, to save flow frames. But a producer that has none, and
        // expects no answer soon, would then never get more.
        let is_stuck = credit == 0 && allowed > 0 && self.unanswered == self.waiting;
        if credit > allowed || allowed - credit >= window.div_ceil(4) || is_stuck {
            amqp.grant(link, allowed, false);
        }
        Ok(pacer_due_ms)
    }

    /// Sends the outcomes that the pacer allows by now. Returns when it is next due.
    fn run_pacer(&mut self, amqp: &mut Amqp, settings: FlowControl, is_armed: bool, now_ms: u64) -> u64 {
        if !is_armed && self.pacer.is_none() {
            return u64::MAX;
        }
        let pacer = self.pacer.get_or_insert_with(|| Pacer::new(settings, now_ms));
        if !pacer.update(settings, is_armed, now_ms) {
            self.pacer = None;
            self.release_held(amqp);
            return u64::MAX;
        }
        while let Some(receipt) = self.held.pop_front_if(|_| pacer.take()) {
            receipt.settle(amqp, Outcome::Accepted);
        }
        pacer.deadline_ms(!self.held.is_empty())
    }

    fn window(&self, broker: &BrokerSettings, target: Option<&DestinationInfo>) -> u32 {
        if let Some(pacer) = &self.pacer {
            return pacer.window().min(WINDOW_NEAR_THRESHOLDS);
        }
        if self.waiting > 0 {
            return WINDOW_WHILE_WAITING;
        }
        // A producer with no target may send to any destination, so it may meet a threshold too.
        let Some(resolved) = target else { return WINDOW_NEAR_THRESHOLDS };
        let limits = [&resolved.settings.bytes, &resolved.settings.messages, &broker.bytes, &broker.messages];
        if limits.iter().any(|limits| limits.thresholds.is_some()) { WINDOW_NEAR_THRESHOLDS } else { WINDOW }
    }
}
