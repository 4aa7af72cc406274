//! The messages that leave without a consumer: expired, past their redelivery limit, or of a subscription that has ended.

use std::borrow::Cow;
use std::ops::ControlFlow;

use weir_amqp::message::{Head, jms};
use weir_config::{ExpirationPolicy, WhenExhausted};

use super::{Dispatcher, Disposal, Redirects};
use crate::cache::{Cache, ReadCause, Scan};
use crate::format::Command;
use crate::leader::journal::Journal;
use crate::ledger::Removal;

impl Dispatcher<'_> {
    /// Whether the first message that is leaving would be copied to another destination.
    pub(crate) fn would_redirect_first(&self, redirects: Redirects) -> bool {
        let Some(first) = self.queue.leaving.first() else { return false };
        let is_expired = self.shared.expired(self.queue.at.destination).contains(first);
        !self.cursor.is_closing() && if is_expired { redirects.expiries.is_some() } else { redirects.errors.is_some() }
    }

    /// Decides what becomes of the next messages that are leaving. Returns the sequence, the size and the disposal of each,
    /// and how far the scan got.
    pub(crate) fn plan_disposals(&self, cache: &mut Cache, redirects: Redirects) -> (Vec<(u64, u64, Disposal)>, Scan) {
        let (id, mut plan) = (self.queue.at.destination, Vec::new());
        let scan = cache.scan(id, self.queue.leaving.from(0), ReadCause::Maintenance, true, |sequence, found| {
            let size = found.map_or(0, |(metadata, _)| metadata.size);
            plan.push((sequence, size, self.disposal(sequence, found.map(|(_, head)| head), redirects)));
            ControlFlow::Continue(())
        });
        (plan, scan)
    }

    fn disposal(&self, sequence: u64, head: Option<&[u8]>, redirects: Redirects) -> Disposal {
        let settings = self.destination.settings();
        let redirect = |to: Option<_>, reason| to.map_or(Disposal::Stay, |to| Disposal::Redirect(to, reason));
        if self.queue.busy.contains(sequence) {
            return Disposal::Stay;
        }
        let Some(head) = head else { return Disposal::Damaged };
        if self.cursor.is_closing() {
            return Disposal::Remove(Removal::Unsubscribed);
        }
        if self.shared.expired(self.queue.at.destination).contains(sequence) {
            if settings.expiry_route().is_some() {
                return redirect(redirects.expiries, "Expired");
            }
            if settings.expiration_policy == ExpirationPolicy::Log {
                log_expiry(&settings.address, head);
            }
            return Disposal::Remove(Removal::Expired);
        }
        if !self.cursor.held().contains(sequence) {
            Disposal::Stay
        } else if settings.error_destination.is_some() {
            redirect(
                redirects.errors,
                if self.cursor.rejected().contains(sequence) { "Rejected" } else { "RedeliveryLimit" },
            )
        } else if settings.redelivery.when_exhausted == WhenExhausted::Discard {
            Disposal::Remove(Removal::Discarded)
        } else {
            Disposal::Stay
        }
    }

    /// The message is not leaving after all.
    pub(crate) fn keep(&mut self, sequence: u64) {
        self.queue.leaving.remove(sequence);
    }

    /// Proposes to remove a message that no consumer has.
    pub(crate) fn remove(&mut self, sequence: u64, size: u64, journal: &mut Journal) {
        self.take(sequence);
        self.queue.leaving.remove(sequence);
        journal.propose(Command::Remove { at: self.queue.at, sequence, size });
    }
}

fn log_expiry(destination: &str, head: &[u8]) {
    let head = Head::parse(head).unwrap_or_default();
    let shorten = |id: Option<Cow<'_, str>>| id.map(|id| id.chars().take(256).collect::<String>());
    let (message_id, correlation_id) = (shorten(jms::message_id(&head)), shorten(jms::correlation_id(&head)));
    tracing::info!(destination, message_id, correlation_id, "a message expired");
}
