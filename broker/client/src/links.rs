//! Attaching links, and talking to the transaction coordinator.

use std::time::Duration;

use tokio::time::timeout;
use weir_amqp::condition;
use weir_amqp::connection::{LinkId, Outgoing};
use weir_amqp::frame::{Attach, Control, DeliveryState, Outcome, Role, SettleMode, Source, Target};

use crate::{Client, Error};

const ATTACH_TIMEOUT: Duration = Duration::from_secs(30);

impl Client {
    /// Attaches a link, and returns it with the peer's answer. No other link may have credit meanwhile, since what
    /// comes is only queued.
    pub async fn attach(&mut self, attach: Attach) -> Result<(LinkId, Box<Attach>), Error> {
        let session = match self.session {
            Some(session) => session,
            None => *self.session.insert(self.amqp.begin().map_err(Error::Protocol)?),
        };
        let role = attach.role;
        let link = self.amqp.attach(session, attach).map_err(Error::Protocol)?;
        // An answer with no terminus is a refusal, whose reason comes in the detach that follows.
        let granted = |(answered, answer): &mut (LinkId, Box<Attach>)| {
            *answered == link && if role == Role::Sender { answer.target.is_some() } else { answer.source.is_some() }
        };
        let answer = self.drive_until(|client| client.attached.take_if(granted));
        timeout(ATTACH_TIMEOUT, answer).await.map_err(|_| Error::Silent("an attach"))?
    }

    /// Removes a durable subscription of this container, if there is one.
    pub async fn unsubscribe(mut self, name: &str) -> Result<(), Error> {
        let attach =
            Attach { name: name.into(), role: Role::Receiver, target: Some(Target::default()), ..Attach::default() };
        match self.attach(attach).await {
            Ok((link, _)) => self.amqp.detach(link, true, None),
            Err(error) if error.condition() == Some(condition::NOT_FOUND) => {}
            Err(error) => return Err(error),
        }
        self.close().await;
        Ok(())
    }

    /// Prepares the session for transactions. Returns false if the peer has none.
    pub async fn attach_coordinator(&mut self) -> Result<bool, Error> {
        // RabbitMQ is not asked, because it answers an attach to a coordinator by ending the session.
        if self.coordinator.is_none() && self.peer_property("product") != Some("RabbitMQ") {
            let capabilities = vec!["amqp:local-transactions".into()];
            let attach = Attach {
                name: "coordinator".into(),
                settle_mode: SettleMode::Unsettled,
                source: Some(Source::default()),
                target: Some(Target { coordinator: true, capabilities, ..Target::default() }),
                ..Attach::default()
            };
            match self.attach(attach).await {
                Ok((link, _)) => self.coordinator = Some(link),
                Err(Error::Detached(..)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.coordinator.is_some())
    }

    pub fn has_coordinator(&self) -> bool {
        self.coordinator.is_some()
    }

    /// Sends a request to the coordinator, and returns false if the link has no credit. The reply comes through
    /// [`Self::take_control_reply`].
    pub fn send_control(&mut self, control: &Control) -> bool {
        let Some(link) = self.coordinator.filter(|link| self.amqp.can_transfer(*link)) else { return false };
        self.amqp.transfer(link, Outgoing::default(), [&control.encode(), &[]], true);
        true
    }

    /// The coordinator's reply, once it has come: the id of a declared transaction, or nothing for a discharge.
    pub fn take_control_reply(&mut self) -> Option<Result<Vec<u8>, weir_amqp::Error>> {
        Some(match self.answer.take()? {
            Some(DeliveryState::Declared(id)) => Ok(id),
            Some(DeliveryState::Outcome(Outcome::Accepted)) => Ok(Vec::new()),
            Some(DeliveryState::Outcome(Outcome::Rejected(Some(error)))) => Err(*error),
            _ => Err(weir_amqp::Error::new(condition::INTERNAL_ERROR, "the coordinator gave no reason")),
        })
    }
}
