//! Requests that wait for the log or for another member, and what it takes to answer each.

use weir_amqp::Error;
use weir_amqp::connection::{Connection as Amqp, Delivery};
use weir_amqp::frame::{DeliveryState, Outcome};
use weir_engine::{BranchAnswer, BranchRequest, JobReport, TransactionId};
use weir_member::Asker;

use crate::ids::{ConnectionId, LinkKey};

/// What to do when a ticket is answered.
pub(crate) enum Pending {
    Send {
        link: LinkKey,
        receipt: Receipt,
    },
    Discharge {
        link: LinkKey,
        delivery: Delivery,
    },
    /// Settle these deliveries, which a consumer has accepted and left for the broker to settle first.
    Confirm {
        connection: ConnectionId,
        accepted: Vec<Delivery>,
    },
    Open {
        connection: ConnectionId,
    },
    Attach {
        link: LinkKey,
    },
    Detach {
        link: LinkKey,
        closed: bool,
        error: Option<Box<Error>>,
    },
    Close {
        connection: ConnectionId,
    },
    Branch(Box<BranchReply>),
    Callback(Box<dyn FnOnce() + Send>),
    Job(Box<dyn FnOnce(JobReport) + Send>),
}

/// The answer to a request about an XA branch, while it waits for the log or for the other members.
pub(crate) struct BranchReply {
    pub to: Requester,
    pub request: BranchRequest,
    pub answer: BranchAnswer,
}

pub(crate) enum Requester {
    Client { connection: ConnectionId, receipt: Receipt, login: Option<String> },
    Member(Asker),
}

/// What is needed to give one send its outcome.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub delivery: Delivery,
    /// The producer has settled the delivery already, so it is sent no outcome.
    pub is_settled: bool,
    pub transaction: Option<TransactionId>,
    /// The send had to wait for room in a quota.
    pub has_waited: bool,
}

impl Receipt {
    pub(crate) fn settle(self, amqp: &mut Amqp, outcome: Outcome) {
        if self.is_settled {
            return;
        }
        let state = match self.transaction {
            Some(id) => DeliveryState::Transactional { id: id.0.to_be_bytes().into(), outcome: Some(outcome) },
            None => DeliveryState::Outcome(outcome),
        };
        amqp.settle(self.delivery, state);
    }
}
