//! Declares and discharges. A discharge has to ask the producers and the consumers before it goes to the coordinator.

use weir_amqp::connection::{Delivery, LinkId, SessionId, TransferPart};
use weir_amqp::frame::Control;
use weir_amqp::{Error, condition};
use weir_engine::{Abort, Settlement};

use super::Links;
use crate::coordinator::Coordinator;
use crate::links::context::LinkContext;
use crate::pending::Pending;

impl Links {
    pub(super) fn handle_control_transfer(
        &mut self,
        cx: &mut LinkContext<'_>,
        session: SessionId,
        part: &TransferPart<'_>,
    ) {
        match self.coordinator.handle_transfer(part) {
            Ok(Some(message)) => {
                if let Err(error) = self.handle_control(cx, session, part, &message) {
                    self.reject_control(cx, part.link, part.delivery, error);
                }
            }
            Ok(None) => {}
            Err(error) => return self.expel(cx, part.link, error),
        }
        if part.last {
            Coordinator::renew_credit(cx.amqp, part.link);
        }
    }

    /// Tells the client that a declare or a discharge has failed.
    pub(crate) fn reject_control(&mut self, cx: &mut LinkContext<'_>, id: LinkId, delivery: Delivery, error: Error) {
        let result = self.coordinator.reject(cx.amqp, cx.client, id, delivery, error);
        self.expel_on_error(cx, id, result);
    }

    fn handle_control(
        &mut self,
        cx: &mut LinkContext<'_>,
        session: SessionId,
        part: &TransferPart<'_>,
        message: &[u8],
    ) -> Result<(), Error> {
        match Control::decode(message)? {
            Control::Declare { global: true } => {
                Err(Error::new(condition::NOT_IMPLEMENTED, "only local transactions are supported"))
            }
            Control::Declare { global: false } => {
                self.coordinator.declare(&mut cx.backend.engine, cx.amqp, cx.client, part)
            }
            Control::Discharge { id, fail } => self.discharge(cx, session, part, &id, fail),
        }
    }

    /// Commits a transaction, or with `fail`, rolls it back.
    fn discharge(
        &mut self,
        cx: &mut LinkContext<'_>,
        session: SessionId,
        part: &TransferPart<'_>,
        id: &[u8],
        fail: bool,
    ) -> Result<(), Error> {
        let transaction = self.coordinator.find_transaction(id)?;
        if self.producers.is_mid_message_in(id) {
            self.coordinator.roll_back(&mut cx.backend.engine, transaction, Settlement::Fail);
            let description = "the transaction was discharged before one of its messages had been sent whole";
            self.expel(cx, part.link, Error::new(condition::TRANSACTION_ROLLBACK, description));
            return Ok(());
        }
        let follows_failover = self.coordinator.count_discharge(cx.backend, cx.client, part.link);
        let may_hold_stale = self.consumers.count_discharge(session, transaction);
        let answer = Pending::Discharge { link: cx.client.link_key(part.link), delivery: part.delivery };
        if fail {
            if follows_failover && !cx.client.is_weir_jms {
                self.consumers.expect_stale(session, self.sessions.links(session), transaction);
            }
            let is_blameless = follows_failover || cx.client.relay.is_some();
            let settlement = if is_blameless { Settlement::Seen } else { Settlement::Fail };
            self.coordinator.roll_back(&mut cx.backend.engine, transaction, settlement);
            cx.backend.after_apply(answer);
        } else {
            let engine = &mut cx.backend.engine;
            if may_hold_stale {
                engine.abort(transaction, Abort::Stale);
            } else if self.requests.needs_marker(session) && !engine.is_marked(transaction) {
                engine.abort(transaction, Abort::BranchLost);
            }
            self.coordinator.commit(cx.backend, transaction, answer);
        }
        Ok(())
    }
}
