use super::*;
use crate::format::Message;
use crate::interface::{Allowance, Choice, ConsumerOptions, Recipient};
use crate::leader::dispatch::Dispatch;
use crate::testing::*;

const RECIPIENT: Recipient = Recipient { member: 1, store: 1, last_number: 0, borrower: 99, count: 9, bytes: 1 << 20 };

fn served(messages: impl IntoIterator<Item = Message>) -> (Fixture, Dispatch) {
    let (mut fixture, mut dispatch) = (Fixture::with([queue("q")]), Dispatch::default());
    for message in messages {
        fixture.publish(message);
    }
    dispatch.add_queue(&fixture.ledger, QUEUE);
    (fixture, dispatch)
}

#[test]
fn sender_is_answered_once_all_its_ordered_messages_have_left_and_not_without_a_sync() {
    let (mut fixture, mut forwarding, mut events) = (Fixture::with([]), Forwarding::default(), VecDeque::new());
    forwarding.answer_once_home(Ticket(5), [(FIRST, 0), (SECOND, 0)], &mut fixture.journal);
    assert!(fixture.journal.gather(|_, _| true), "only an entry that needs a sync can be kept open");
    forwarding.handle_freed(FIRST, 0, &mut events);
    assert!(events.is_empty() && forwarding.awaits_home());
    forwarding.handle_freed(SECOND, 0, &mut events);
    assert!(matches!(Vec::from(events)[..], [Event::Done(Ticket(5))]) && !forwarding.awaits_home());
}

#[test]
fn sender_whose_destination_has_stopped_is_answered_only_through_the_log() {
    let (mut fixture, mut forwarding) = (Fixture::with([]), Forwarding::default());
    forwarding.answer_once_home(Ticket(5), [(FIRST, 0), (SECOND, 0)], &mut fixture.journal);
    forwarding.give_up_on(|id, _| id == FIRST, &mut fixture.journal);
    assert!(forwarding.awaits_home());
    forwarding.give_up_on(|id, _| id == SECOND, &mut fixture.journal);
    assert!(!forwarding.awaits_home() && !fixture.journal.is_idle());
}

#[test]
fn choice_leaves_out_what_a_consumer_has_and_counts_what_it_passed_over() {
    let (fixture, mut dispatch) = served([message(), in_unit("a"), message(), message()]);
    dispatch.dispatcher(&fixture.ledger, QUEUE.cursor).unwrap().take(2);
    let chosen = |choice| choose(&fixture.ledger, dispatch.queue(QUEUE.cursor).unwrap(), choice, RECIPIENT);
    assert_eq!(chosen(Choice::All), (vec![0, 1, 3], 1));
    assert_eq!(chosen(Choice::Ordered), (vec![1], 0));
    assert_eq!(chosen(Choice::Unordered), (vec![0, 3], 2));
    assert_eq!(chosen(Choice::Unwanted(None, 3)), (vec![0], 0));
}

#[test]
fn queue_asks_for_as_much_as_its_consumers_credit_unless_it_has_that_much_ready() {
    for (stored, wanted) in [(0, 128), (128, 0)] {
        let (mut fixture, mut dispatch) = served((0..stored).map(|_| message()));
        let mut dispatcher = dispatch.dispatcher(&fixture.ledger, QUEUE.cursor).unwrap();
        assert!(demand(&fixture.ledger, dispatcher.queue()).is_empty());
        dispatcher.add_consumer(7, ConsumerOptions::default(), &mut fixture.journal, 0);
        dispatcher.allow(7, Allowance { credit: 100, bytes: 1, drain: false }, &mut fixture.journal, 0);
        assert_eq!(demand(&fixture.ledger, dispatcher.queue()), [(String::new(), wanted)].into());
    }
}

#[test]
fn message_is_with_a_lost_store_once_its_member_has_come_back_with_another() {
    let (mut forwarding, assignment) =
        (Forwarding::default(), Assignment { bridge: 1, target: 40, number: 1, size: 0 });
    let is_lost = [40, 41].map(|store| {
        forwarding.set_store(1, store);
        forwarding.is_with_lost_store(&assignment)
    });
    assert_eq!(is_lost, [false, true]);
}
