//! Fuzz targets. Each must take any bytes without a panic, and within a time and a memory that grow only in proportion
//! to the bytes.

mod budget;
mod peers;
mod server;
mod store;
mod wire;

pub use budget::{Budget, Excess};

pub struct Target {
    pub name: &'static str,
    run: fn(&[u8]),
    /// A good input, to start from.
    pub example: fn() -> Vec<u8>,
    budget: Budget,
}

impl Target {
    const fn new(name: &'static str, run: fn(&[u8]), example: fn() -> Vec<u8>, budget: Budget) -> Self {
        Self { name, run, example, budget }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Panics if the target does, or if it is over its budget.
    pub fn check(&self, input: &[u8]) {
        if let Err(excess) = self.budget.spend(input.len(), || (self.run)(input)) {
            panic!("{} bytes took the target {} over its budget: {excess:?}", input.len(), self.name);
        }
    }
}

pub const TARGETS: &[Target] = &[
    Target::new("frames", wire::frames, wire::example_frames, Budget::PARSER),
    Target::new("answers", wire::answers, wire::example_answers, Budget::PARSER),
    Target::new("message", wire::message, wire::example_message, Budget::PARSER),
    Target::new("selector", wire::selector, || wire::EXAMPLE_SELECTOR.into(), Budget::PARSER),
    Target::new("content", server::content, server::example_content, Budget::PARSER),
    Target::new("scram", server::scram, || server::EXAMPLE_SCRAM.into(), Budget::PARSER),
    Target::new("subject", server::subject, || server::EXAMPLE_SUBJECT.into(), Budget::PARSER),
    Target::new("query", server::query, || server::EXAMPLE_QUERY.into(), Budget::PARSER),
    Target::new("member", peers::member, peers::example_member, Budget::PARSER),
    Target::new("replica", peers::replica, peers::example_replica, Budget::PARSER),
    Target::new("token", server::token, || server::EXAMPLE_TOKEN.into(), Budget::PROCESS),
    Target::new("login", server::login, server::example_login, Budget::PROCESS),
    Target::new("broker", server::broker, server::example_conversation, Budget::PROCESS),
    Target::new("files", store::files, || vec![0, 0, 40, 1, 1, 0, 90, 2, 2, 0, 50, 4], Budget::PROCESS),
    Target::new("entry", store::entry, store::example_entry, Budget::PROCESS),
];

#[cfg(test)]
mod tests;
