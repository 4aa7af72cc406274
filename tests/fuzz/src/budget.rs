//! What a target may spend on one input.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// An input is too slow only if it is so this many times, since even processor time varies on a busy machine.
const ATTEMPTS_MAX: usize = 3;

/// A fixed part, for setting up, and a part for each byte of the input. The times leave room for a development build
/// with libFuzzer's instrumentation.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub fixed_time: Duration,
    pub time_per_byte: Duration,
    pub fixed_memory_bytes: u64,
    pub memory_bytes_per_byte: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    Time { spent: Duration, allowed: Duration },
    Memory { peak_bytes: u64, allowed_bytes: u64 },
}

impl Budget {
    /// For a target that only parses.
    pub const PARSER: Self = Self {
        fixed_time: Duration::from_millis(10),
        time_per_byte: Duration::from_micros(3),
        fixed_memory_bytes: 256 << 10,
        memory_bytes_per_byte: 128,
    };

    /// For a target that starts a broker or opens a store, and then acts on what it has parsed.
    pub const PROCESS: Self = Self {
        fixed_time: Duration::from_millis(500),
        time_per_byte: Duration::from_micros(100),
        fixed_memory_bytes: 32 << 20,
        memory_bytes_per_byte: 1024,
    };

    /// Runs `work`, and measures this thread's processor time and the most memory that it holds at once.
    pub fn spend(&self, input_bytes: usize, work: impl Fn()) -> Result<(), Excess> {
        let allowed = self.fixed_time + self.time_per_byte * input_bytes as u32;
        let allowed_bytes = self.fixed_memory_bytes + self.memory_bytes_per_byte * input_bytes as u64;
        let mut spent = Duration::MAX;
        for _ in 0..ATTEMPTS_MAX {
            let began = processor_time();
            let peak_bytes = allocation_counter::measure(&work).bytes_max;
            spent = spent.min(processor_time() - began);
            if peak_bytes > allowed_bytes {
                return Err(Excess::Memory { peak_bytes, allowed_bytes });
            }
            if spent <= allowed {
                return Ok(());
            }
        }
        Err(Excess::Time { spent, allowed })
    }
}

fn processor_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_allowed_in_proportion_to_the_input() {
        let allocate = || drop(std::hint::black_box(vec![0u8; 1 << 20]));
        assert!(matches!(Budget::PARSER.spend(16, allocate), Err(Excess::Memory { .. })));
        assert_eq!(Budget::PARSER.spend(1 << 20, allocate), Ok(()));
    }

    #[test]
    fn time_is_allowed_in_proportion_to_the_input() {
        let spin = || {
            let until = processor_time() + 2 * Budget::PARSER.fixed_time;
            while processor_time() < until {}
        };
        assert!(matches!(Budget::PARSER.spend(16, spin), Err(Excess::Time { .. })));
        assert_eq!(Budget::PARSER.spend(1 << 20, spin), Ok(()));
    }
}
