//! One AMQP client. It never waits for an answer, but notes what it is owed and looks for that after every step.

use weir_amqp::frame::{Control, DeliveryState, Outcome, Role};
use weir_session::rig::{self, Frame, Handle, Received, Rig, text};

use super::model::{Model, Work};
use crate::world::Tally;

pub(super) const QUEUES: [&str; 2] = ["left", "right"];
/// More than the broker stores in one piece, so that such a message comes in several frames and is stored in chunks.
const LARGE_BYTES: usize = 600 << 10;

enum Transaction {
    None,
    /// With the delivery id of the declare.
    Declaring(u32),
    Open(Vec<u8>, Work),
    /// With the delivery id of the discharge.
    Committing(u32, Work),
}

pub(super) struct Client {
    amqp: rig::Client,
    /// One of each for each of [`QUEUES`].
    senders: [Handle; 2],
    receivers: [Handle; 2],
    coordinator: Handle,
    transaction: Transaction,
    /// Sends that have no outcome yet, as delivery id and message id.
    unanswered: Vec<(u32, usize)>,
    /// Deliveries that it has not settled, each with its message id.
    unsettled: Vec<(Received, usize)>,
    /// Acknowledgements that it has left for the broker to settle, as delivery id and message id.
    unconfirmed: Vec<(u32, usize)>,
}

impl Client {
    pub(super) fn connect(broker: &Rig) -> Self {
        let mut amqp = broker.connect();
        Self {
            senders: QUEUES.map(|queue| amqp.sender(queue)),
            receivers: QUEUES.map(|queue| amqp.receiver(queue)),
            coordinator: amqp.coordinator(),
            amqp,
            transaction: Transaction::None,
            unanswered: Vec::new(),
            unsettled: Vec::new(),
            unconfirmed: Vec::new(),
        }
    }

    pub(super) fn act(&mut self, model: &mut Model, random: &mut fastrand::Rng) {
        match random.u8(..100) {
            0..28 => self.send(model, random),
            28..42 => self.amqp.flow(self.receivers[random.usize(..QUEUES.len())], random.u32(..8)),
            42..85 => self.settle(model, random),
            85..96 => self.transact(model, random),
            _ => self.amqp.block(random.u8(..4) == 0),
        }
    }

    fn send(&mut self, model: &mut Model, random: &mut fastrand::Rng) {
        let queue = random.usize(..QUEUES.len());
        let bytes = if random.u8(..150) == 0 { LARGE_BYTES } else { random.usize(1..4000) };
        if let Transaction::Open(transaction, work) = &mut self.transaction {
            let (id, body) = model.send(QUEUES[queue], bytes, true);
            let state = DeliveryState::Transactional { id: transaction.clone(), outcome: None };
            self.amqp.start_send(self.senders[queue], &text(&body), |transfer| transfer.state = Some(state.clone()));
            work.sent.push(id);
        } else {
            let (id, body) = model.send(QUEUES[queue], bytes, false);
            self.unanswered.push((self.amqp.start_send(self.senders[queue], &text(&body), |_| ()), id));
        }
    }

    fn settle(&mut self, model: &mut Model, random: &mut fastrand::Rng) {
        if self.unsettled.is_empty() {
            return;
        }
        let (received, id) = self.unsettled.remove(random.usize(..self.unsettled.len()));
        match (random.u8(..10), &mut self.transaction) {
            (0, _) => {
                model.release(id);
                self.amqp.settle(&received, Outcome::Released);
            }
            (1, _) => {
                model.give_up(id);
                self.amqp.settle(
                    &received,
                    Outcome::Modified { failed: true, undeliverable_here: false, annotations: None },
                );
            }
            (_, Transaction::Open(transaction, work)) => {
                work.received.push(id);
                self.amqp.accept_in(transaction, &received);
            }
            (2..5, _) => {
                model.acknowledge(id);
                self.unconfirmed.push((received.id, id));
                self.amqp.dispose(&received, false, Some(DeliveryState::ACCEPTED));
            }
            _ => {
                model.acknowledge(id);
                self.amqp.settle(&received, Outcome::Accepted);
            }
        }
    }

    /// Begins a transaction, or ends the one that is open.
    fn transact(&mut self, model: &mut Model, random: &mut fastrand::Rng) {
        self.transaction = match std::mem::replace(&mut self.transaction, Transaction::None) {
            Transaction::None => Transaction::Declaring(self.control(&Control::Declare { global: false })),
            Transaction::Open(id, work) if random.u8(..4) == 0 => {
                model.roll_back(&work);
                self.control(&Control::Discharge { id, fail: true });
                Transaction::None
            }
            Transaction::Open(id, work) => {
                model.begin_commit(&work);
                Transaction::Committing(self.control(&Control::Discharge { id, fail: false }), work)
            }
            waiting => waiting,
        };
    }

    fn control(&mut self, control: &Control) -> u32 {
        self.amqp.start_send(self.coordinator, &control.encode(), |_| ())
    }

    /// Takes in all that the broker has written, and has the model check it.
    pub(super) fn hear(&mut self, model: &mut Model, tally: &mut Tally) {
        self.hear_answers(model, tally);
        for (queue, receiver) in QUEUES.into_iter().zip(self.receivers) {
            for received in self.amqp.arrived(receiver) {
                let delivery_count = received.head().header().delivery_count;
                let id = model.deliver(queue, received.text(), delivery_count);
                tally.amqp.deliveries += 1;
                tally.amqp.redeliveries += u64::from(delivery_count > 0);
                self.unsettled.push((received, id));
            }
        }
        // The transfers that are left are the start of a message.
        self.amqp.frames.retain(|(_, frame)| {
            assert!(!matches!(frame, Frame::Detach(_) | Frame::End(_) | Frame::Close(_)), "the broker sent {frame:?}");
            matches!(frame, Frame::Transfer { .. })
        });
    }

    fn hear_answers(&mut self, model: &mut Model, tally: &mut Tally) {
        self.unanswered.retain(|&(delivery, id)| {
            let Some(state) = self.amqp.state_of(delivery) else { return true };
            assert_eq!(state, DeliveryState::ACCEPTED, "message {id} was refused");
            model.confirm_send(id);
            tally.amqp.sends += 1;
            false
        });
        self.unconfirmed.retain(|&(delivery, id)| {
            let is_confirmed = self.amqp.settlement(Role::Sender, delivery).is_some();
            if is_confirmed {
                model.confirm_acknowledgement(id);
                tally.amqp.confirmations += 1;
            }
            !is_confirmed
        });
        let (Transaction::Declaring(delivery) | Transaction::Committing(delivery, _)) = self.transaction else {
            return;
        };
        let Some(state) = self.amqp.state_of(delivery) else { return };
        self.transaction = match (&self.transaction, state) {
            (Transaction::Declaring(_), DeliveryState::Declared(id)) => Transaction::Open(id, Work::default()),
            (Transaction::Committing(_, work), state) if state == DeliveryState::ACCEPTED => {
                model.confirm_commit(work);
                tally.amqp.commits += 1;
                Transaction::None
            }
            (_, state) => panic!("the coordinator answered {state:?}"),
        };
    }

    /// Accepts all that it holds, and asks for more. Returns whether it held anything.
    pub(super) fn drain(&mut self, model: &mut Model) -> bool {
        let held_any = !self.unsettled.is_empty();
        for (received, id) in self.unsettled.drain(..) {
            model.acknowledge(id);
            self.amqp.settle(&received, Outcome::Accepted);
        }
        for receiver in self.receivers {
            self.amqp.flow(receiver, 50);
        }
        held_any
    }

    /// Closes the connection or only hangs up, and reads nothing more.
    pub(super) fn leave(mut self, model: &mut Model, tally: &mut Tally, closes: bool) {
        for (_, id) in &self.unsettled {
            model.give_up(*id);
        }
        match self.transaction {
            Transaction::Open(_, work) => model.roll_back(&work),
            Transaction::Committing(_, work) => {
                model.doubt_commit(work);
                tally.amqp.doubtful_commits += 1;
            }
            Transaction::None | Transaction::Declaring(_) => {}
        }
        // A client that left its socket blocked could keep the broker from ever reading that it has gone.
        self.amqp.block(false);
        if closes {
            self.amqp.close();
        }
        self.amqp.cut();
    }
}
