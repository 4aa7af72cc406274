//! Whether a send fits its limits, and the sends that wait until they do.

use std::collections::VecDeque;

use weir_config::QuotaPolicy;
use weir_config::status::Usage;

use super::arriving::ArrivingBytes;
use super::shortfall::{Scope, Shortfall};
use super::waiting::WaitingSend;
use super::{Meter, Quotas};
use crate::format::{BlobId, DestinationId, Metadata};
use crate::interface::{Limit, Refusal, Send, Ticket};

/// The limits of one scope, and what counts toward them.
struct Bounds {
    scope: Scope,
    stored: Usage,
    arriving: ArrivingBytes,
    bytes: (Limit, Option<u64>),
    messages: (Limit, Option<u64>),
}

impl Quotas {
    /// The first limit that one more message of `size` would exceed.
    pub(crate) fn shortfall(&self, id: DestinationId, size: u64) -> Option<Shortfall> {
        self.bounds(id, self.meters.get(&id)?).find_map(|bounds| {
            let bytes = (bounds.stored.bytes + bounds.arriving.unfinished).saturating_add(size);
            Shortfall::check(bounds.scope, bounds.messages, bounds.stored.messages + 1)
                .or_else(|| Shortfall::check(bounds.scope, bounds.bytes, bytes))
        })
    }

    /// What an earlier send lacks, if a message that would fit has to wait behind that send.
    pub(crate) fn earlier_shortfall(&self, id: DestinationId, metadata: &Metadata) -> Option<Shortfall> {
        let position = self.meters.get(&id)?.quota;
        let is_preemptive = position.is_some_and(|it| self.configuration.quotas[it].policy == QuotaPolicy::Preemptive);
        // Even a preemptive quota keeps a unit of order in order.
        if is_preemptive && !metadata.ordered { None } else { self.waiting.blocker(id, position) }
    }

    /// The refusal to give the producer of a message of `size`.
    pub(crate) fn refusal(&self, shortfall: Shortfall, id: DestinationId, size: u64) -> Refusal {
        let meter = self.meters.get(&id);
        let address = meter.map_or("", |meter| &meter.settings.address);
        let quota = meter.and_then(|meter| meter.quota).map_or("", |it| &self.configuration.quotas[it].id.name);
        shortfall.refusal(address, quota, size)
    }

    /// The limits of the destination itself, of its quota, and of the broker.
    fn bounds(&self, id: DestinationId, meter: &Meter) -> impl Iterator<Item = Bounds> {
        let own = Bounds {
            scope: Scope::Destination(id),
            stored: meter.usage,
            arriving: self.arriving.at(id),
            bytes: (Limit::Bytes, meter.settings.bytes.maximum),
            messages: (Limit::Messages, meter.settings.messages.maximum),
        };
        let of_quota = meter.quota.map(|position| {
            let quota = &self.configuration.quotas[position];
            let bytes = (Limit::QuotaBytes, quota.bytes_maximum);
            let messages = (Limit::QuotaMessages, quota.messages_maximum);
            if !quota.shared {
                return Bounds { bytes, messages, ..own };
            }
            let shares = |other| self.meters.get(&other).is_some_and(|other| other.quota == meter.quota);
            let arriving = self.arriving.sum_where(shares);
            Bounds { scope: Scope::Quota(position), stored: self.shared[position], arriving, bytes, messages }
        });
        let of_broker = Bounds {
            scope: Scope::Broker,
            stored: self.total,
            arriving: self.arriving.total(),
            bytes: (Limit::BrokerBytes, self.configuration.broker.bytes.maximum),
            messages: (Limit::BrokerMessages, self.configuration.broker.messages.maximum),
        };
        [Some(own), of_quota, Some(of_broker)].into_iter().flatten()
    }

    /// Counts a large message that has `size` so far toward its destination's limits, before its next chunk is added.
    ///
    /// What is arriving may never exceed a limit by itself. Together with what is stored it may do so for `timeout_ms`,
    /// which is how long the whole message could have waited for room.
    pub(crate) fn count_arriving(
        &mut self,
        id: DestinationId,
        blob: BlobId,
        size: u64,
        timeout_ms: u64,
        now_ms: u64,
    ) -> Result<(), Refusal> {
        let began_ms = self.arriving.grow(blob, id, size, now_ms);
        let may_wait = now_ms < began_ms.saturating_add(timeout_ms);
        let Some(meter) = self.meters.get(&id) else { return Ok(()) };
        for bounds in self.bounds(id, meter) {
            let needed = if may_wait { 0 } else { bounds.stored.bytes + bounds.arriving.unfinished };
            if let Some(shortfall) = Shortfall::check(bounds.scope, bounds.bytes, needed.max(bounds.arriving.all)) {
                return Err(self.refusal(shortfall, id, size));
            }
        }
        Ok(())
    }

    /// The last frame of the blob's message has come.
    pub(crate) fn finish_arriving(&mut self, blob: BlobId) {
        self.arriving.finish(blob);
    }

    /// The blob's message is about to be charged, so the blob no longer counts as arriving.
    pub(crate) fn accept_arriving(&mut self, blob: BlobId) {
        self.arriving.remove(blob);
    }

    pub(crate) fn abandon_arriving(&mut self, blob: BlobId) {
        if self.arriving.remove(blob) {
            self.handle_room_changed();
        }
    }

    pub(crate) fn arriving_bytes(&self, id: DestinationId) -> u64 {
        self.arriving.at(id).all
    }

    /// Whether there is memory for one more send to wait for the destination.
    pub(crate) fn may_wait(&self, id: DestinationId) -> bool {
        self.waiting.has_room(id)
    }

    pub(crate) fn wait(&mut self, waiting: WaitingSend, shortfall: Shortfall) {
        self.waiting.add(waiting, shortfall);
    }

    /// Something that decides whether a send is admitted may have changed, so the waiting sends are looked at again.
    pub(crate) fn handle_room_changed(&mut self) {
        self.waiting.handle_room_changed();
    }

    /// When [`Self::take_waiting`] will next give anything.
    pub(crate) fn review_ms(&self) -> Option<u64> {
        self.waiting.review_ms()
    }

    /// Gives up all the waiting sends if any of them may now fit or has timed out. The caller admits them again in order.
    pub(crate) fn take_waiting(&mut self, now_ms: u64) -> VecDeque<WaitingSend> {
        if self.review_ms().is_some_and(|time_ms| time_ms <= now_ms) {
            self.waiting.take_all()
        } else {
            VecDeque::new()
        }
    }

    /// Takes out the waiting sends of producers that have gone.
    pub(crate) fn withdraw(&mut self, is_gone: impl FnMut(Ticket) -> bool) -> Vec<Send> {
        self.waiting.withdraw(is_gone)
    }
}
