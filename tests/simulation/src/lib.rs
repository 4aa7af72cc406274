//! A seeded simulation of the real engine and store on a disk that loses power, fails syncs and fills up.
//!
//! Clients, the disk's threads and the clock take random turns. A model of what clients have been promised checks
//! every delivery, and after every crash all that is stored. A failure is a panic that names the seed.

mod audit;
mod clients;
mod model;
mod node;
pub mod sample;
mod scenario;
mod world;

pub use node::Node;
pub use world::{Tally, simulate};

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_accepted_is_lost_reordered_or_miscounted() {
        let mut tally = super::Tally::default();
        (0..12).for_each(|seed| super::simulate(seed, 6000, &mut tally));
        assert!(tally.counts().iter().all(|(_, count)| *count > 0), "some kind of event never happened: {tally:?}");
    }
}
