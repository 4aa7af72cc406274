//! What is charged to each destination, quota and the broker, and the thresholds that watch it.

use weir_config::status::{Armed, Usage};
use weir_config::{Destination, Limits};
use weir_store::Sequences;

use crate::format::Command;
use crate::journal::Journal;
use crate::{DestinationId, Engine, Event};

impl Engine {
    /// Whether a threshold of the destination's or of the broker's is armed.
    pub fn is_armed(&self, destination: Option<DestinationId>) -> bool {
        self.armed.any() || destination.and_then(|id| self.views.get(&id)).is_some_and(|view| view.armed.any())
    }

    pub(crate) fn charge(&mut self, destination: DestinationId, sequence: u64, size: u64) {
        let change = |usage: &mut Usage| (usage.messages, usage.bytes) = (usage.messages + 1, usage.bytes + size);
        self.adjust(destination, |copies| copies.contains(sequence), change);
    }

    /// For one message, or for all of a destination's.
    pub(crate) fn discharge(&mut self, destination: DestinationId, sequence: Option<u64>, amount: Usage) {
        let is_copy = |copies: &mut Sequences| sequence.is_some_and(|sequence| copies.remove(sequence));
        self.adjust(destination, is_copy, |usage| *usage = usage.saturating_sub(amount));
    }

    fn adjust(
        &mut self,
        destination: DestinationId,
        is_copy: impl Fn(&mut Sequences) -> bool,
        change: impl Fn(&mut Usage),
    ) {
        let Some(view) = self.views.get_mut(&destination) else { return };
        if !is_copy(&mut view.copies) {
            change(&mut view.charged);
            change(&mut self.charged);
            view.quota.and_then(|quota| self.pools.get_mut(quota)).map(&change);
        }
        view.has_durable &= !view.is_empty();
        self.check_thresholds(destination);
    }

    pub(crate) fn check_thresholds(&mut self, destination: DestinationId) {
        let broker = &self.ledger.configuration.broker;
        let events = self.events.len();
        let mut watch = Watch { events: &mut self.events, journal: &mut self.journal, subject: None };
        watch.update(&mut self.armed, self.charged, &broker.bytes, &broker.messages);
        if let Some(view) = self.views.get_mut(&destination) {
            watch.subject = Some((destination, &view.settings));
            watch.update(&mut view.armed, view.charged, &view.settings.bytes, &view.settings.messages);
        }
        if self.events.len() > events {
            self.events.push_back(Event::ArmedChanged);
            self.page_out_if_armed(destination);
        }
    }

    pub(crate) fn page_out_if_armed(&mut self, destination: DestinationId) {
        let paging = self.views.get(&destination).is_some_and(|view| view.is_paging());
        self.buffer.set_paging(destination, paging);
    }
}

struct Watch<'a> {
    events: &'a mut std::collections::VecDeque<Event>,
    journal: &'a mut Journal,
    /// A destination, or else the broker.
    subject: Option<(DestinationId, &'a Destination)>,
}

impl Watch<'_> {
    fn update(&mut self, armed: &mut Armed, usage: Usage, bytes: &Limits, messages: &Limits) {
        let before = *armed;
        for (armed, value, limits, measure) in [
            (&mut armed.bytes, usage.bytes, bytes, "bytes"),
            (&mut armed.messages, usage.messages, messages, "messages"),
        ] {
            let next = limits.thresholds.is_some_and(|thresholds| {
                if *armed { value >= thresholds.low && usage.messages > 0 } else { value > thresholds.high }
            });
            if next != std::mem::replace(armed, next) {
                let name = self.subject.map_or("the broker".into(), |(_, settings)| format!("{:?}", settings.address));
                let (reason, change) =
                    if next { ("ThresholdArmed", "armed") } else { ("ThresholdDisarmed", "disarmed") };
                let message = format!("the {measure} threshold of {name} is {change}, at {value} {measure}");
                self.events.push_back(Event::notice(
                    self.subject.map(|(_, settings)| &settings.id),
                    next,
                    reason,
                    message,
                ));
            }
        }
        if *armed != before {
            let (destination, Armed { messages, bytes }) = (self.subject.map(|(id, _)| id), *armed);
            self.journal.propose(Command::Arm { destination, messages, bytes });
        }
    }
}
