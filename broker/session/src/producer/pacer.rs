//! Flow control: the rate at which one producer gets its outcomes and its credit.

use weir_config::FlowControl;

/// A producer may be this much of a second ahead. It also sets how many of its messages can be unanswered.
const BURST_SECONDS: f64 = 0.05;

/// A token bucket. While a threshold is armed, its rate steps down from the maximum to the minimum. Once none is, the
/// rate steps back up, and at the maximum the producer is free again.
pub(super) struct Pacer {
    settings: FlowControl,
    armed: bool,
    /// Zero is the maximum rate.
    step: u32,
    stepped_ms: u64,
    tokens: f64,
    filled_ms: u64,
}

impl Pacer {
    pub(super) fn new(settings: FlowControl, now_ms: u64) -> Self {
        Self { settings, armed: true, step: 0, stepped_ms: now_ms, tokens: 1.0, filled_ms: now_ms }
    }

    /// Returns false once the producer is free.
    pub(super) fn update(&mut self, settings: FlowControl, armed: bool, now_ms: u64) -> bool {
        let earned = self.rate() * now_ms.saturating_sub(self.filled_ms) as f64 / 1000.0;
        // The bucket holds one token more than the window, so that an update that comes late loses none.
        (self.tokens, self.filled_ms) = ((self.tokens + earned).min(f64::from(self.window()) + 1.0), now_ms);
        let steps = now_ms.saturating_sub(self.stepped_ms) / self.step_ms();
        self.stepped_ms += steps * self.step_ms();
        let steps = steps.try_into().unwrap_or(u32::MAX);
        self.step = if self.armed { self.step.saturating_add(steps) } else { self.step.saturating_sub(steps) }
            .min(settings.steps.max(1));
        if armed != self.armed {
            (self.armed, self.stepped_ms) = (armed, now_ms);
        }
        self.settings = settings;
        settings.enabled && (armed || self.step > 0)
    }

    /// Takes the right to answer one message, if that has been earned.
    pub(super) fn take(&mut self) -> bool {
        let earned = self.tokens >= 1.0;
        if earned {
            self.tokens -= 1.0;
        }
        earned
    }

    /// How many of the producer's messages may be unanswered.
    pub(super) fn window(&self) -> u32 {
        ((self.rate() * BURST_SECONDS) as u32).max(1)
    }

    /// When to update it next. `holding` says that an outcome waits for a token.
    pub(super) fn deadline_ms(&self, holding: bool) -> u64 {
        let next_token = self.filled_ms + ((1.0 - self.tokens).max(0.0) * 1000.0 / self.rate()).ceil().max(1.0) as u64;
        let next_step = if self.armed && self.step >= self.settings.steps {
            u64::MAX
        } else {
            self.stepped_ms.saturating_add(self.step_ms())
        };
        if holding { next_token.min(next_step) } else { next_step }
    }

    fn rate(&self) -> f64 {
        let FlowControl { maximum, minimum, steps, .. } = self.settings;
        let slowed = f64::from(maximum.saturating_sub(minimum)) * f64::from(self.step) / f64::from(steps.max(1));
        (f64::from(maximum) - slowed).max(1.0)
    }

    fn step_ms(&self) -> u64 {
        (self.settings.interval_ms / u64::from(self.settings.steps.max(1))).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rate_steps_down_while_armed_and_back_up_until_free() {
        let settings = FlowControl { enabled: true, maximum: 500, minimum: 100, interval_ms: 4000, steps: 4 };
        let mut pacer = Pacer::new(settings, 0);
        let mut answered = [0; 10];
        for now_ms in 0..10_000 {
            assert!(pacer.update(settings, now_ms < 6000, now_ms));
            while pacer.take() {
                answered[now_ms as usize / 1000] += 1;
            }
        }
        let expected: [i32; 10] = [500, 400, 300, 200, 100, 100, 100, 200, 300, 400];
        assert!(answered.iter().zip(expected).all(|(found, expected)| expected.abs_diff(*found) <= 1), "{answered:?}");
        assert!(!pacer.update(settings, false, 10_000));
    }
}
