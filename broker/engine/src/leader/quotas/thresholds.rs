//! A threshold is armed when the usage rises above its high mark, and disarmed when the usage falls below its low one.

use std::collections::VecDeque;

use weir_config::status::{Armed, Usage};
use weir_config::{Destination, Limits};

use crate::interface::Event;

/// Which thresholds are armed at this usage, given which were before.
pub(super) fn next(before: Armed, usage: Usage, bytes: &Limits, messages: &Limits) -> Armed {
    let is_armed = |was_armed: bool, value: u64, limits: &Limits| {
        let Some(thresholds) = limits.thresholds else { return false };
        if was_armed { value >= thresholds.low && usage.messages > 0 } else { value > thresholds.high }
    };
    Armed {
        bytes: is_armed(before.bytes, usage.bytes, bytes),
        messages: is_armed(before.messages, usage.messages, messages),
    }
}

/// Adds a notice for each threshold that has changed. `destination` is `None` for the broker's own.
pub(super) fn announce(
    (before, after): (Armed, Armed),
    usage: Usage,
    destination: Option<&Destination>,
    events: &mut VecDeque<Event>,
) {
    for (was_armed, is_armed, value, measure) in [
        (before.bytes, after.bytes, usage.bytes, "bytes"),
        (before.messages, after.messages, usage.messages, "messages"),
    ] {
        if was_armed != is_armed {
            let name = destination.map_or("the broker".into(), |settings| format!("{:?}", settings.address));
            let (reason, change) =
                if is_armed { ("ThresholdArmed", "armed") } else { ("ThresholdDisarmed", "disarmed") };
            let message = format!("the {measure} threshold of {name} is {change}, at {value} {measure}");
            events.push_back(Event::notice(destination.map(|settings| &settings.id), is_armed, reason, message));
        }
    }
}
