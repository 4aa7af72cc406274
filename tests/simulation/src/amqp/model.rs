//! What the clients have been promised about each message, and the checks of those promises.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    /// It was sent in a transaction whose commit has not been asked for, so nobody may see it.
    Uncommitted,
    /// Its send, its acknowledgement or its transaction may or may not have taken effect.
    InDoubt,
    /// It must be delivered in the end.
    Stored,
    /// It has been accepted with no confirmation, so only a crash may bring it back.
    Acknowledged,
    /// Its acknowledgement has been confirmed or committed, so nothing may bring it back.
    Consumed,
}

#[derive(Debug)]
struct Message {
    queue: &'static str,
    body_bytes: usize,
    fate: Fate,
    deliveries: u32,
    /// A client has it and has not given it up, so no other may get it.
    is_held: bool,
    /// An application may have seen it, so a further delivery must say that it is a redelivery.
    must_be_marked: bool,
    /// What `must_be_marked` was before the last delivery. Releasing a message says that no application saw it.
    was_marked: bool,
}

/// The messages that one transaction has sent and received.
#[derive(Debug, Default)]
pub(super) struct Work {
    pub sent: Vec<usize>,
    pub received: Vec<usize>,
}

/// A commit whose answer never came.
#[derive(Debug)]
struct DoubtfulCommit {
    sent: Vec<usize>,
    /// Each with how often it had been delivered by then.
    received: Vec<(usize, u32)>,
}

/// A message's id is its position.
#[derive(Default)]
pub(super) struct Model {
    messages: Vec<Message>,
    doubtful_commits: Vec<DoubtfulCommit>,
}

impl Model {
    /// Returns the new message's id and body.
    pub(super) fn send(&mut self, queue: &'static str, body_bytes: usize, is_transacted: bool) -> (usize, String) {
        let fate = if is_transacted { Fate::Uncommitted } else { Fate::InDoubt };
        let id = self.messages.len();
        self.messages.push(Message {
            queue,
            body_bytes,
            fate,
            deliveries: 0,
            is_held: false,
            must_be_marked: false,
            was_marked: false,
        });
        (id, body(id, body_bytes))
    }

    /// Another client may have received the message before its sender hears this.
    pub(super) fn confirm_send(&mut self, id: usize) {
        if self.messages[id].deliveries == 0 {
            self.messages[id].fate = Fate::Stored;
        }
    }

    /// Checks a delivery, and returns the message's id.
    pub(super) fn deliver(&mut self, queue: &str, text: &str, delivery_count: u32) -> usize {
        let id: usize = text.split(' ').next().and_then(|id| id.parse().ok()).expect("a body starts with its id");
        let message = &mut self.messages[id];
        assert!(message.queue == queue && text == body(id, message.body_bytes), "message {id} is corrupt: {message:?}");
        assert!(
            matches!(message.fate, Fate::InDoubt | Fate::Stored),
            "message {id} must not be delivered: {message:?}"
        );
        assert!(!message.is_held, "message {id} is with two consumers at once: {message:?}");
        assert!(delivery_count > 0 || !message.must_be_marked, "message {id} came again unmarked: {message:?}");
        message.fate = Fate::Stored;
        message.deliveries += 1;
        message.is_held = true;
        message.was_marked = message.must_be_marked;
        message.must_be_marked = true;
        id
    }

    pub(super) fn acknowledge(&mut self, id: usize) {
        self.messages[id].is_held = false;
        self.messages[id].fate = Fate::Acknowledged;
    }

    pub(super) fn confirm_acknowledgement(&mut self, id: usize) {
        self.messages[id].is_held = false;
        self.messages[id].fate = Fate::Consumed;
    }

    pub(super) fn release(&mut self, id: usize) {
        self.messages[id].is_held = false;
        self.messages[id].must_be_marked = self.messages[id].was_marked;
    }

    /// The delivery has failed, its transaction has been rolled back, or its client has gone.
    pub(super) fn give_up(&mut self, id: usize) {
        self.messages[id].is_held = false;
    }

    pub(super) fn begin_commit(&mut self, work: &Work) {
        for &id in &work.sent {
            self.messages[id].fate = Fate::InDoubt;
        }
    }

    pub(super) fn confirm_commit(&mut self, work: &Work) {
        for &id in &work.sent {
            self.confirm_send(id);
        }
        for &id in &work.received {
            self.confirm_acknowledgement(id);
        }
    }

    pub(super) fn doubt_commit(&mut self, work: Work) {
        for &id in &work.received {
            self.messages[id].is_held = false;
            self.messages[id].fate = Fate::InDoubt;
        }
        let received = work.received.iter().map(|&id| (id, self.messages[id].deliveries)).collect();
        self.doubtful_commits.push(DoubtfulCommit { sent: work.sent, received });
    }

    pub(super) fn roll_back(&mut self, work: &Work) {
        for &id in &work.received {
            self.give_up(id);
        }
    }

    pub(super) fn crash(&mut self) {
        for message in &mut self.messages {
            if message.fate == Fate::Acknowledged {
                message.fate = Fate::InDoubt;
            }
        }
    }

    /// For when the queues have been emptied.
    pub(super) fn check_end(&self) {
        for (id, message) in self.messages.iter().enumerate() {
            assert!(message.fate != Fate::Stored, "message {id} is lost: {message:?}");
        }
        for commit in &self.doubtful_commits {
            // A send took effect if it was ever delivered, and a receive if it never was again.
            let sends = commit.sent.iter().map(|&id| self.messages[id].deliveries > 0);
            let receives = commit.received.iter().map(|&(id, before)| self.messages[id].deliveries == before);
            let effects: Vec<bool> = sends.chain(receives).collect();
            assert!(effects.windows(2).all(|pair| pair[0] == pair[1]), "a commit is torn: {commit:?}, {effects:?}");
        }
    }
}

/// The id over and over, so that a chunk of another message would be noticed.
fn body(id: usize, bytes: usize) -> String {
    let word = format!("{id} ");
    word.repeat(bytes.div_ceil(word.len()))
}
