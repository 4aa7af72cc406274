//! Moving messages between two attached links.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use weir_amqp::connection::LinkId;
use weir_amqp::frame::{DeliveryState, Outcome};
use weir_amqp::message::jms;
use weir_client::{Client, Error, Incoming, after};
use weir_config::Bridge;
use weir_config::status::{BridgeMode, BridgeState};

use crate::buffer::{BUFFER_BYTES_MAX, Stage};
use crate::fault::{Fault, MESSAGE_REFUSED, Side};
use crate::peer::Peer;
use crate::plan::{Handover, Plan};
use crate::refusal::Refusal;
use crate::report::Report;
use crate::source::Source;
use crate::target_link::{SendOptions, TargetLink};

/// The status changes only after the target has withheld credit, or the bridge has been idle after a failure, for this
/// long. Short stalls are normal.
const STATUS_DELAY: Duration = Duration::from_secs(2);
/// How often the locks of buffered messages are checked while the target gives no credit. It is well under the locks'
/// margin.
const LOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How fast the target takes messages. This outlives the links, so that a new pair does not repeat a refused burst.
pub(crate) struct FlowControl {
    /// The most messages to have in flight. It falls at a refusal and then grows again.
    pub limit: u32,
    /// Refusals since a message was last forwarded.
    pub refusals: u32,
    /// Messages that were forwarded on the present links.
    pub forwarded: u64,
}

pub(crate) struct Forwarder<'a> {
    pub bridge: &'a Bridge,
    pub plan: &'a Plan,
    pub source: &'a mut Source,
    /// `None` where the source's connection serves both ends.
    pub target: Option<&'a mut Client>,
    pub target_link: TargetLink,
    pub flow: &'a mut FlowControl,
    pub report: &'a mut Report,
    pub stop: &'a mut watch::Receiver<bool>,
    /// When the status is next reviewed, and how many messages had been forwarded when that time was set.
    pub review: Option<(Instant, u64)>,
    /// A transaction of the target that has not been used yet.
    pub declared: Option<Vec<u8>>,
}

impl Forwarder<'_> {
    /// Forwards from `resume_at` until something ends it.
    pub(crate) async fn run(&mut self, resume_at: Instant) -> Fault {
        let forward = async {
            while Instant::now() < resume_at && !self.is_stopping() {
                self.wait_for_io(Some(resume_at)).await?;
            }
            if self.plan.is_interim && !self.is_stopping() {
                self.send_consumed().await?;
                return Err(Fault::StartOver { pause: false });
            }
            if self.plan.mode == BridgeMode::Asynchronous && self.plan.handover != Handover::Move {
                return self.stream().await;
            }
            while !self.is_stopping() {
                self.batch().await?;
            }
            Ok(())
        };
        forward.await.err().unwrap_or(Fault::Stopped)
    }

    async fn stream(&mut self) -> Result<(), Fault> {
        while !self.is_stopping() {
            let limit = self.limit();
            let free = limit.saturating_sub(self.source.buffer.len() as u32);
            // Credit is topped up a quarter at a time, to save frames.
            if free >= self.source.credit() + limit.div_ceil(4) && self.has_credit() {
                self.source.grant(free, false);
            }
            self.advance(SendOptions { count: limit as usize, finish: true, transaction: None }).await?;
        }
        while self.source.buffer.awaits_outcome() {
            self.wait_for_io(None).await?;
        }
        Ok(())
    }

    /// Sends what the options allow, and waits for anything to happen. A refusal ends forwarding with a fault.
    pub(crate) async fn advance(&mut self, options: SendOptions<'_>) -> Result<(), Fault> {
        let options = SendOptions { count: options.count.min(self.source.wanted()), ..options };
        let client = self.target.as_deref_mut().unwrap_or(&mut self.source.client);
        self.target_link.send(&mut client.amqp, &mut self.source.buffer, options);
        // Bytes that were sent are dropped only when no outcome can come that would make room, because without them a
        // retry needs a redelivery.
        let one_fills_it = self.source.buffer.messages.front().is_some_and(|buffered| !buffered.complete);
        if !self.source.has_room() && (one_fills_it || self.plan.handover.is_transacted()) {
            self.source.buffer.drop_all_sent_bytes();
        }
        if !self.target_link.refused {
            // An outcome or credit could be behind the transfers that there is no room to read.
            let unsent = self.source.buffer.next < options.count;
            let stuck = if self.target.is_none() { !unsent || !self.has_credit() } else { !unsent };
            if !self.source.has_room() && self.plan.handover.is_transacted() && stuck {
                return Err(self.retry_with_one_message());
            }
            self.wait_checking_locks().await?;
        }
        if self.target_link.refused { Err(self.resolve_refusal().await?) } else { Ok(()) }
    }

    /// Waits like [`Self::wait_for_io`], but starts over if the target withholds credit for so long that a message's
    /// lock at the source is about to expire.
    pub(crate) async fn wait_checking_locks(&mut self) -> Result<(), Fault> {
        if self.has_credit() || self.source.buffer.is_empty() {
            return self.wait_for_io(None).await;
        }
        // A target that is only between two grants of credit leaves the bridge running.
        if !self.report.is_running() && !self.source.buffer.awaits_outcome() && self.source.is_losing_a_lock() {
            return Err(Fault::StartOver { pause: false });
        }
        self.wait_for_io(Some(after(LOCK_CHECK_INTERVAL))).await
    }

    /// The batch does not fit in the buffer, so it goes back to the source and a single message is tried.
    pub(crate) fn retry_with_one_message(&mut self) -> Fault {
        let buffer = &mut self.source.buffer;
        for index in 0..buffer.len() {
            buffer.discard(index);
        }
        self.flow.limit = 1;
        Fault::StartOver { pause: false }
    }

    /// The most messages to buffer now. The limit falls after a large message, so that a batch of such messages still
    /// fits.
    pub(crate) fn limit(&mut self) -> u32 {
        let largest = std::mem::take(&mut self.source.largest_bytes);
        let fitting = (BUFFER_BYTES_MAX as u64 / 2).checked_div(largest).unwrap_or(u64::MAX);
        self.flow.limit = u64::from(self.flow.limit.min(self.plan.window)).min(fitting).max(1) as u32;
        self.flow.limit
    }

    pub(crate) fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    pub(crate) fn has_credit(&self) -> bool {
        self.target.as_deref().unwrap_or(&self.source.client).amqp.can_transfer(self.target_link.link)
    }

    pub(crate) fn client(&mut self, side: Side) -> &mut Client {
        match (side, self.target.as_deref_mut()) {
            (Side::Target, Some(target)) => target,
            _ => &mut self.source.client,
        }
    }

    pub(crate) fn count_forwarded(&mut self, count: usize) {
        if count > 0 {
            self.flow.limit = self.flow.limit.saturating_add(count as u32);
            self.flow.forwarded += count as u64;
            self.flow.refusals = 0;
            self.report.forwarded(count as u64);
            self.report.running(self.plan);
        }
    }

    /// Waits for either connection, a stop or the deadline, and takes in what came.
    pub(crate) async fn wait_for_io(&mut self, deadline: Option<Instant>) -> Result<(), Fault> {
        self.review_status();
        let wake_at = deadline.into_iter().chain(self.review.map(|(at, _)| at)).min();
        let (stopping, read) = (self.is_stopping(), self.source.has_room());
        let io = poll_fn(|context| {
            let source = self.source.client.poll_io(context, read).is_ready();
            let target = self.target.as_deref_mut().is_some_and(|target| target.poll_io(context, true).is_ready());
            if source || target { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            biased;
            () = io => {}
            () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            Ok(()) = self.stop.changed(), if !stopping => {}
        }
        let result = self.take_incoming(Side::Target).and_then(|()| self.take_incoming(Side::Source));
        self.source.buffer.remove_done();
        self.report.set_lag(self.source.buffer.len());
        result
    }

    fn take_incoming(&mut self, side: Side) -> Result<(), Fault> {
        loop {
            match self.client(side).take() {
                Ok(None) => return Ok(()),
                Ok(Some(Incoming::Transfer(transfer))) => {
                    self.source.receive(transfer).map_err(Side::Source.fault())?
                }
                Ok(Some(Incoming::Outcome(deliveries, outcome))) => self.take_outcome(&deliveries, outcome),
                Err(Error::Detached(link, error)) if self.target.is_none() && Some(link) == self.source.link => {
                    return Err(Fault::End(Side::Source, Error::Detached(link, error)));
                }
                Err(error) => return Err(Fault::End(side, error)),
            }
        }
    }

    fn take_outcome(&mut self, deliveries: &[(LinkId, u64)], outcome: Option<Outcome>) {
        // An exchange rejects a message if any of its queues does, though others may have taken it.
        let fans_out = self.plan.target == Peer::RabbitMq && !self.bridge.target.address.starts_with("/queues/");
        let may_have_arrived = match outcome {
            Some(Outcome::Released) => false,
            Some(Outcome::Rejected(_)) => fans_out,
            _ => true,
        };
        let refusal = Refusal::from_outcome(outcome);
        let mut forwarded = 0;
        for (_, token) in deliveries.iter().filter(|(link, _)| *link == self.target_link.link) {
            let Some(buffered) = self.source.buffer.by_token(*token) else { continue };
            if let Some(refusal) = &refusal {
                buffered.needs_redelivery |= buffered.consumed && may_have_arrived;
                (buffered.stage, self.target_link.refused) = (Stage::Refused(Box::new(refusal.clone())), true);
            } else if self.plan.handover.is_transacted() {
                buffered.stage = Stage::Accepted;
            } else {
                if !buffered.consumed {
                    buffered.settle(&mut self.source.client.amqp, DeliveryState::ACCEPTED);
                }
                buffered.stage = Stage::Done;
                forwarded += 1;
            }
        }
        self.count_forwarded(forwarded);
    }

    /// Shows a target that withholds credit, and stops showing a refusal when there is nothing left to refuse.
    fn review_status(&mut self) {
        let blocked = !self.has_credit();
        let status_may_be_stale =
            if self.report.is_running() { blocked } else { !blocked && self.source.buffer.is_empty() };
        match self.review {
            _ if !status_may_be_stale => self.review = None,
            Some((at, forwarded)) if forwarded == self.flow.forwarded && Instant::now() < at => {}
            Some((_, forwarded)) if forwarded == self.flow.forwarded => {
                self.review = None;
                if blocked {
                    let message = "target: it gives no credit, as a broker does that is full";
                    self.report.set_failing(BridgeState::Retrying, "TargetBlocked", message);
                } else {
                    self.report.running(self.plan);
                }
            }
            _ => self.review = Some((after(STATUS_DELAY), self.flow.forwarded)),
        }
    }

    /// Learns the fate of all that was sent, and acts on the first refusal. Later ones may be only its consequence.
    pub(crate) async fn resolve_refusal(&mut self) -> Result<Fault, Fault> {
        // With one connection there may be no room to read on, and nothing has left the transaction anyway.
        while self.source.buffer.awaits_outcome() && self.target.is_some() {
            self.wait_for_io(None).await?;
        }
        let Some((index, refusal)) = self.source.buffer.first_refusal() else {
            return Ok(Fault::StartOver { pause: false });
        };
        match refusal.clone() {
            Refusal::MissingMessageId => Ok(Fault::MissingMessageId),
            // The transaction cannot commit, but the messages before this one were not refused, so the next batch is
            // only those.
            _ if index > 0 && self.plan.handover.is_transacted() => {
                self.flow.limit = index as u32;
                Ok(Fault::StartOver { pause: false })
            }
            Refusal::Temporary(reason, message) => {
                self.flow.limit = 1;
                self.report.set_failing(BridgeState::Retrying, reason, &message);
                Ok(Fault::StartOver { pause: true })
            }
            // Another broker may discard a message that is rejected, so it gets this one back and the bridge stops.
            Refusal::Permanent(error)
                if !self.source.peer.is_weir() && !self.source.buffer.messages[index].consumed =>
            {
                let head = self.source.buffer.messages[index].head();
                let id = head.as_ref().and_then(jms::message_id);
                let name = id.map_or("a message".into(), |id| format!("the message {id:.128}"));
                let message = format!(
                    "the target can never take {name}: {error}. It stays at the source. Remove it there or raise the \
                     target's limit, then set started to false and back to true"
                );
                Ok(Fault::CannotRun { reason: MESSAGE_REFUSED, message, retry: false })
            }
            Refusal::Permanent(error) => {
                self.reject(index, error).await?;
                Ok(Fault::StartOver { pause: false })
            }
        }
    }

    /// Hands a message to the source's error rules.
    async fn reject(&mut self, index: usize, error: weir_amqp::Error) -> Result<(), Fault> {
        let token = self.source.buffer.token(index);
        while self.source.buffer.by_token(token).is_some_and(|buffered| !buffered.complete) {
            // Only the last message can be incomplete.
            self.source.buffer.discard(self.source.buffer.len() - 1);
            self.wait_for_io(None).await?;
        }
        let Some(buffered) = self.source.buffer.by_token(token) else { return Ok(()) };
        buffered.stage = Stage::Done;
        let cause = format!("the target can never take a message: {error}");
        if buffered.consumed {
            self.report.lost(1, &cause);
        } else {
            // The target's info map would mean something else to the source.
            let error = weir_amqp::Error::new(&error.condition, error.description);
            buffered.settle(&mut self.source.client.amqp, DeliveryState::rejected(error));
            self.report.warn("MessageRejected", &format!("{cause}; it follows the source's error rules"));
        }
        Ok(())
    }
}
