use weir_selector::Selector;

use super::*;
use crate::format::{Command, Message};
use crate::interface::{Allowance, ConsumerOptions, Settlement};
use crate::ledger::{Effect, Removal};
use crate::testing::*;

/// One queue and its dispatch.
struct Served {
    fixture: Fixture,
    dispatch: Dispatch,
    now_ms: u64,
}

impl Served {
    fn new(settings: weir_config::Destination, messages: impl IntoIterator<Item = Message>) -> Self {
        let (mut fixture, mut dispatch) = (Fixture::with([settings]), Dispatch::default());
        for message in messages {
            fixture.publish(message);
        }
        dispatch.add_queue(&fixture.ledger, QUEUE);
        Self { fixture, dispatch, now_ms: 0 }
    }

    fn add(&mut self, number: u64, options: ConsumerOptions, allowance: Allowance) {
        let mut dispatcher = self.dispatch.dispatcher(&self.fixture.ledger, QUEUE.cursor).unwrap();
        assert!(dispatcher.add_consumer(number, options, &mut self.fixture.journal, 0));
        dispatcher.allow(number, allowance, &mut self.fixture.journal, 0);
    }

    fn add_plain(&mut self, number: u64, credit: u32) {
        self.add(number, ConsumerOptions::default(), credit_for(credit));
    }

    fn turn(&mut self) -> VecDeque<Event> {
        let (Fixture { ledger, cache, journal }, mut events) = (&mut self.fixture, VecDeque::new());
        let mut turn = Turn::new(self.now_ms, true, cache, journal, &mut events);
        self.dispatch.dispatcher(ledger, QUEUE.cursor).unwrap().dispatch(&mut turn);
        events
    }

    /// Runs a turn, and returns each delivery's consumer and sequence.
    fn deliveries(&mut self) -> Vec<(u64, u64)> {
        let delivery = |event| match event {
            Event::Deliver(delivery) => (delivery.consumer.number, delivery.sequence),
            other => panic!("{other:?}"),
        };
        self.turn().into_iter().map(delivery).collect()
    }

    fn settle(&mut self, number: u64, sequence: u64, settlement: Settlement) {
        let mut dispatcher = self.dispatch.dispatcher(&self.fixture.ledger, QUEUE.cursor).unwrap();
        let unsettled = dispatcher.take_unsettled(number, sequence, settlement).unwrap();
        dispatcher.settle(sequence, unsettled, settlement, &mut self.fixture.journal, 0);
    }

    /// Applies what has been proposed, and passes on the effects that concern dispatch.
    fn apply(&mut self) {
        for command in self.fixture.take_proposed() {
            for effect in self.fixture.apply(command) {
                let (ledger, cursor) = (&self.fixture.ledger, QUEUE.cursor);
                match effect {
                    Effect::Left { sequence, .. } => self.dispatch.forget(ledger, cursor, sequence),
                    Effect::Exposed(_, all) => self.dispatch.dispatcher(ledger, cursor).unwrap().handle_exposed(&all),
                    Effect::Returned { sequence, .. } => {
                        self.dispatch.lift_hold(cursor, Hold::Return);
                        self.dispatch.dispatcher(ledger, cursor).unwrap().release(sequence);
                    }
                    _ => {}
                }
            }
        }
    }

    fn disposals(&mut self, errors: Option<DestinationId>) -> Vec<Disposal> {
        let dispatcher = self.dispatch.dispatcher(&self.fixture.ledger, QUEUE.cursor).unwrap();
        dispatcher
            .plan_disposals(&mut self.fixture.cache, Redirects { errors, expiries: None })
            .0
            .into_iter()
            .map(|(.., it)| it)
            .collect()
    }
}

fn credit_for(credit: u32) -> Allowance {
    Allowance { credit, bytes: u64::MAX, drain: false }
}

#[test]
fn consumers_take_turns_within_their_credit_and_higher_priorities_go_first() {
    let urgent = message_with(|draft| draft.header.priority = Some(9));
    let mut served = Served::new(queue("q"), [message(), message(), urgent, message(), message()]);
    served.add_plain(7, 1);
    served.add_plain(8, 3);
    assert_eq!(served.deliveries(), [(7, 2), (8, 0), (8, 1), (8, 3)]);
}

#[test]
fn selector_takes_only_its_matches_and_a_browser_takes_nothing() {
    let mut served = Served::new(queue("q"), ["red", "blue", "red"].map(with_colour));
    served.add(7, ConsumerOptions { browse: true, ..ConsumerOptions::default() }, credit_for(9));
    assert_eq!(served.deliveries(), [(7, 0), (7, 1), (7, 2)]);
    let selector = Some((Selector::parse("colour = 'red'").unwrap(), "colour = 'red'".into()));
    served.add(8, ConsumerOptions { selector, ..ConsumerOptions::default() }, credit_for(9));
    assert_eq!(served.deliveries(), [(8, 0), (8, 2)]);
}

#[test]
fn no_message_passes_one_that_is_on_its_way_back_and_that_is_exposed_again_first() {
    let mut served = Served::new(queue("q"), [message(), message()]);
    served.add_plain(7, 1);
    assert_eq!(served.deliveries(), [(7, 0)]);
    served.settle(7, 0, Settlement::Seen);
    served.add_plain(8, 2);
    assert_eq!(served.deliveries(), []);
    served.apply();
    assert_eq!(served.deliveries(), []);
    served.apply();
    assert_eq!(served.deliveries(), [(8, 0), (8, 1)]);
}

#[test]
fn unit_of_order_delivers_one_message_at_a_time_while_others_pass() {
    let mut served = Served::new(queue("q"), ["a", "a", "b"].map(in_unit));
    served.add_plain(7, 9);
    assert_eq!(served.deliveries(), [(7, 0), (7, 2)]);
    served.settle(7, 0, Settlement::Accept);
    assert_eq!(served.deliveries(), []);
    served.apply();
    assert_eq!(served.deliveries(), [(7, 1)]);
}

#[test]
fn unit_that_is_lent_to_a_transaction_goes_on_for_that_consumer_alone() {
    let mut served = Served::new(queue("q"), ["a", "a"].map(in_unit));
    served.add_plain(7, 9);
    served.add_plain(8, 9);
    assert_eq!(served.deliveries(), [(7, 0)]);
    assert!(served.dispatch.dispatcher(&served.fixture.ledger, QUEUE.cursor).unwrap().lend_unit(0, 7));
    assert_eq!(served.deliveries(), [(7, 1)]);
}

#[test]
fn drain_ends_once_all_that_is_ready_has_been_delivered() {
    let mut served = Served::new(queue("q"), [message()]);
    served.add(7, ConsumerOptions::default(), Allowance { drain: true, ..credit_for(5) });
    assert!(matches!(Vec::from(served.turn())[..], [Event::Deliver(_), Event::Drained(_)]));
}

#[test]
fn expired_message_is_not_delivered_and_is_to_be_removed() {
    let mut served = Served::new(queue("q"), [expiring_at(100), message()]);
    served.add_plain(7, 9);
    served.now_ms = 100;
    assert_eq!(served.deliveries(), [(7, 1)]);
    assert_eq!(served.disposals(None), [Disposal::Remove(Removal::Expired)]);
}

#[test]
fn message_past_its_limit_is_redirected_or_stays_while_its_error_destination_is_away() {
    let mut settings = weir_config::Destination { error_destination: Some("errors".into()), ..queue("q") };
    settings.redelivery.limit = Some(0);
    let mut served = Served::new(settings, [message()]);
    served.add_plain(7, 9);
    served.deliveries();
    served.settle(7, 0, Settlement::Fail);
    served.apply();
    assert_eq!(served.deliveries(), []);
    assert_eq!(served.disposals(Some(SECOND)), [Disposal::Redirect(SECOND, "RedeliveryLimit")]);
    assert_eq!(served.disposals(None), [Disposal::Stay]);
    assert!(!served.fixture.take_proposed().iter().any(|command| matches!(command, Command::Remove { .. })));
}
