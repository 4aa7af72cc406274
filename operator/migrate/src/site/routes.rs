//! Takes out the error destinations and the copies that Weir would refuse, and reports them.

use std::collections::HashSet;

use super::{CopySource, Site};
use crate::report::Section;

const COPY_SOURCES_MAX: usize = 64;

impl Site {
    pub(super) fn break_error_cycles(&mut self) {
        // The walk in which each destination was first reached.
        let mut reached_in = vec![None; self.destinations.len()];
        for start in 0..self.destinations.len() {
            let mut position = start;
            while reached_in[position].is_none() {
                reached_in[position] = Some(start);
                let Some(next) = self.destinations[position].error_destination else { break };
                if reached_in[next] == Some(start) {
                    let destination = &mut self.destinations[position];
                    destination.error_destination = None;
                    let text = "The error destinations of these lead back to themselves, which Weir refuses. Each now holds its failed messages. Give it another errorDestination if it should not.";
                    self.report.add_text(Section::Differs, &destination.name, text, &destination.place, "");
                    break;
                }
                position = next;
            }
        }
        for destination in &mut self.destinations {
            if destination.error_destination.is_none() && destination.spec.get("expirationPolicy") == "Redirect" {
                destination.spec.set("expirationPolicy", "Log");
                let text = "These were to redirect expired messages, and have no error destination. Weir logs each and discards it. Set an expiryDestination to keep them.";
                self.report.add_text(Section::Differs, &destination.name, text, &destination.place, "");
            }
        }
    }

    pub(super) fn drop_refused_copies(&mut self) {
        let wanted: Vec<_> = self.destinations.iter_mut().map(|it| std::mem::take(&mut it.copies)).collect();
        for (position, copy) in
            wanted.into_iter().enumerate().flat_map(|(at, all)| all.into_iter().map(move |it| (at, it)))
        {
            let text = match copy.source {
                _ if self.destinations[position].copies.len() >= COPY_SOURCES_MAX => {
                    "A queue can copy from 64 sources, and these are past that. They are left out. Join some into a pattern."
                }
                CopySource::Destination(source) if self.copies_from(source, position) => {
                    "These would close a circle of queues that copy from each other, which Weir refuses. They are left out. Have the applications send to a topic that both queues copy from."
                }
                _ => {
                    self.destinations[position].copies.push(copy);
                    continue;
                }
            };
            self.report.add_text(Section::Act, &self.destinations[position].name, text, &copy.place, "");
        }
    }

    /// Whether `queue` is `source`, or copies from it by any number of steps.
    fn copies_from(&self, queue: usize, source: usize) -> bool {
        let (mut open, mut seen) = (vec![queue], HashSet::from([queue]));
        while let Some(position) = open.pop() {
            for copy in &self.destinations[position].copies {
                if let CopySource::Destination(next) = copy.source
                    && seen.insert(next)
                {
                    open.push(next);
                }
            }
        }
        seen.contains(&source)
    }
}
