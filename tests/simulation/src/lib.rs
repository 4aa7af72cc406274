//! A seeded simulation of the real engine and store on a disk that loses power, fails syncs and fills up.
//!
//! Clients, the disk's threads and the clock take random turns. A model of what clients have been promised checks
//! every delivery, and after every crash all that is stored. A failure is a panic that names the seed.

mod amqp;
mod audit;
mod clients;
mod members;
mod model;
mod node;
mod replicas;
pub mod sample;
mod scenario;
mod world;

pub use amqp::simulate_amqp;
pub use members::{simulate_branches, simulate_members, simulate_routing};
pub use node::Node;
pub use replicas::simulate_replicas;
pub use world::{Tally, simulate};

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_accepted_is_lost_reordered_or_miscounted() {
        let mut tally = super::Tally::default();
        (0..12).for_each(|seed| super::simulate(seed, 6000, &mut tally));
        assert!(tally.counts().iter().all(|(_, count)| *count > 0), "some kind of event never happened: {tally:?}");
    }

    #[test]
    fn amqp_clients_see_no_loss_no_double_and_no_unmarked_redelivery() {
        let mut tally = super::Tally::default();
        for seed in 0..6 {
            super::simulate_amqp(seed, 4000, &mut tally);
        }
        let counts = tally.amqp_counts();
        assert!(counts.iter().all(|(_, count)| *count > 0), "some kind of event never happened: {counts:?}");
    }

    #[test]
    fn replicas_agree_and_lose_nothing_even_when_all_lose_power() {
        let mut tally = super::Tally::default();
        (0..4).for_each(|seed| super::simulate_replicas(seed, 14, &mut tally));
        let counts = tally.replica_counts();
        assert!(counts.iter().all(|(_, count)| *count > 0), "some kind of event never happened: {counts:?}");
    }

    #[test]
    fn members_lose_double_and_reorder_nothing() {
        let mut tally = super::Tally::default();
        (0..10).for_each(|seed| super::simulate_members(seed, 20_000, &mut tally));
        let counts = tally.member_counts();
        assert!(counts.iter().all(|(_, count)| *count > 0), "some kind of event never happened: {counts:?}");
    }

    #[test]
    fn prepared_branches_end_as_their_manager_decides_through_any_member() {
        let mut tally = super::Tally::default();
        for seed in 0..6 {
            super::simulate_branches(seed, 20_000, &mut tally);
        }
        let counts = tally.branch_counts();
        assert!(counts.iter().all(|(_, count)| *count > 0), "some kind of event never happened: {counts:?}");
    }

    #[test]
    fn copies_share_their_sends_fate_repeats_are_dropped_and_one_exclusive_consumer_works() {
        let mut tally = super::Tally::default();
        for seed in 0..6 {
            super::simulate_routing(seed, 20_000, &mut tally);
        }
        let counts = tally.routing_counts();
        assert!(counts.iter().all(|(_, count)| *count > 0), "some kind of event never happened: {counts:?}");
    }

    #[test]
    fn ordered_message_that_expires_before_it_goes_home_survives_a_power_cut() {
        super::simulate_members(101_128, 20_000, &mut super::Tally::default());
    }
}
