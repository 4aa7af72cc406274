use super::*;
use crate::format::{CursorId, Return, Subscription};
use crate::testing::*;

fn cursor(fixture: &Fixture) -> &Cursor {
    fixture.ledger.get(QUEUE).unwrap().1
}

#[test]
fn failures_are_counted_and_a_restart_adds_one_delivery_for_what_was_exposed() {
    let mut fixture = Fixture::with([queue("q")]);
    let [failing, exposed] = [(); 2].map(|()| fixture.publish(message()));
    for _ in 0..5 {
        fixture.apply(Command::Return { at: QUEUE, sequence: failing, how: Return::Failed { retry_at_ms: None } });
    }
    fixture.apply(Command::Restart);
    assert_eq!([failing, exposed].map(|it| cursor(&fixture).delivery_count(it)), [5, 1]);
    assert_eq!(cursor(&fixture).most_failed(), Some((failing, 5)));
}

#[test]
fn restart_rolls_back_what_an_open_transaction_had_sent() {
    let mut fixture = Fixture::with([queue("q")]);
    for (sequence, id) in [(0, 7), (1, 8)] {
        let (message, transaction, subscriptions) = (message(), Some(TransactionId(id)), Vec::new());
        fixture.apply(Command::Publish {
            destination: FIRST,
            sequence,
            message,
            transaction,
            exposed: false,
            subscriptions,
        });
    }
    fixture.apply(Command::Commit { transaction: TransactionId(8) });
    fixture.apply(Command::Restart);
    assert_eq!(cursor(&fixture).live().iter().collect::<Vec<_>>(), [1]);
}

#[test]
fn topics_message_is_freed_when_its_last_subscription_has_finished_with_it() {
    let mut fixture = Fixture::with([topic("t")]);
    let cursors = [5, 6].map(|id| CursorRef { destination: FIRST, cursor: CursorId(id) });
    for at in cursors {
        fixture.apply(Command::Subscribe { at, subscription: Box::new(Subscription::default()) });
    }
    let (message, subscriptions) = (message(), cursors.iter().map(|at| (at.cursor, false)).collect());
    fixture.apply(Command::Publish {
        destination: FIRST,
        sequence: 0,
        message,
        transaction: None,
        exposed: false,
        subscriptions,
    });
    let frees = cursors.map(|at| {
        let effects = fixture.apply(Command::Remove { at, sequence: 0, size: 10 });
        effects.iter().any(|effect| matches!(effect, Effect::Freed { .. }))
    });
    assert_eq!(frees, [false, true]);
}

#[test]
fn checkpoint_restores_every_destination_as_it_was() {
    let mut fixture = Fixture::with([queue("q"), topic("t")]);
    let sequence = fixture.publish(in_unit("a"));
    fixture.publish(expiring_at(500));
    fixture.apply(Command::Return { at: QUEUE, sequence, how: Return::Failed { retry_at_ms: Some(90) } });
    let restored = Ledger::restore(&fixture.ledger.save()).unwrap();
    assert!(restored.destinations().eq(fixture.ledger.destinations()));
}
