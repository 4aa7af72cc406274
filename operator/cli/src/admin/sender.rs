//! An AMQP producer that streams its messages, and fails at the first refusal.

use anyhow::{Context, anyhow, bail, ensure};
use weir_amqp::{
    connection::{LinkId, Outgoing},
    frame::{Attach, Control, DeliveryState, Outcome, SettleMode, Source, Target},
};
use weir_client::{Client, Error, Incoming};

use super::api::Api;

/// The most output that may be buffered while the socket is not ready for it.
const OUTPUT_BYTES_MAX: usize = 256 << 10;

pub struct Sender {
    client: Client,
    link: LinkId,
    transaction: Option<Vec<u8>>,
    unanswered: u64,
    refusal: Option<String>,
    pub accepted: u64,
}

/// Turns a client's error into one for the user, with the broker's own description if it gave one.
pub fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Detached(_, Some(error)) | Error::Ended(Some(error)) | Error::Closed(Some(error)) => {
            anyhow!(error.description)
        }
        other => anyhow!("lost the broker: {other}"),
    }
}

impl Sender {
    pub async fn attach(api: &Api, purpose: &str, address: &str) -> anyhow::Result<Self> {
        let mut client = api.amqp(format!("{purpose} to {address}")).await?;
        let attach = Attach {
            name: purpose.into(),
            settle_mode: SettleMode::Unsettled,
            source: Some(Source::default()),
            target: Some(Target { address: Some(address.into()), ..Target::default() }),
            ..Attach::default()
        };
        let (link, _) = client.attach(attach).await.map_err(explain)?;
        Ok(Self { client, link, transaction: None, unanswered: 0, refusal: None, accepted: 0 })
    }

    /// The next bytes of a message. `ends` says that they are its last.
    pub async fn write(&mut self, mut bytes: &[u8], ends: bool) -> anyhow::Result<()> {
        let state = self.transaction.clone().map(|id| DeliveryState::Transactional { id, outcome: None });
        loop {
            while !self.client.amqp.can_transfer(self.link) || self.client.amqp.output_length() > OUTPUT_BYTES_MAX {
                self.turn().await?;
                self.check()?;
            }
            let part = &bytes[..bytes.len().min(OUTPUT_BYTES_MAX)];
            let outgoing = Outgoing { state: state.as_ref(), ..Outgoing::default() };
            bytes = &bytes
                [self.client.amqp.transfer(self.link, outgoing, [part, &[]], ends && part.len() == bytes.len())..];
            if bytes.is_empty() {
                self.unanswered += u64::from(ends);
                return Ok(());
            }
        }
    }

    /// Takes back the message that is partly written.
    pub async fn abort(&mut self) -> anyhow::Result<()> {
        while !self.client.amqp.abort(self.link) {
            self.turn().await?;
        }
        Ok(())
    }

    /// Waits for every outcome, so that `accepted` is exact even after a refusal.
    pub async fn await_outcomes(&mut self) -> anyhow::Result<()> {
        while self.unanswered > 0 {
            self.turn().await?;
        }
        self.check()
    }

    pub async fn begin(&mut self) -> anyhow::Result<()> {
        ensure!(self.client.attach_coordinator().await.map_err(explain)?, "the broker has no transactions");
        self.transaction = Some(self.control(&Control::Declare { global: false }).await?);
        Ok(())
    }

    pub async fn commit(&mut self) -> anyhow::Result<()> {
        let id = self.transaction.take().context("no transaction is open")?;
        self.control(&Control::Discharge { id, fail: false }).await.map(drop)
    }

    pub async fn close(self) {
        self.client.close().await;
    }

    async fn control(&mut self, control: &Control) -> anyhow::Result<Vec<u8>> {
        while !self.client.send_control(control) {
            self.turn().await?;
        }
        loop {
            match self.client.take_control_reply() {
                Some(answer) => return answer.map_err(|error| anyhow!(error.description)),
                None => self.turn().await?,
            }
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        match &self.refusal {
            Some(refusal) => bail!("the broker refused a message: {refusal}"),
            None => Ok(()),
        }
    }

    async fn turn(&mut self) -> anyhow::Result<()> {
        self.client.io().await;
        while let Some(incoming) = self.client.take().map_err(explain)? {
            let Incoming::Outcome(deliveries, outcome) = incoming else { continue };
            self.unanswered = self.unanswered.saturating_sub(deliveries.len() as u64);
            match outcome {
                _ if deliveries.is_empty() => {}
                Some(Outcome::Accepted) => self.accepted += deliveries.len() as u64,
                Some(Outcome::Rejected(Some(error))) => _ = self.refusal.get_or_insert(error.description),
                _ => _ = self.refusal.get_or_insert("it gave no reason".into()),
            }
        }
        Ok(())
    }
}
