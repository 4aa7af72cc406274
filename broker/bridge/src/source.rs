//! The receiving end of a bridge.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::timeout;
use weir_amqp::codec::{Encoded, Item, Map};
use weir_amqp::condition;
use weir_amqp::connection::LinkId;
use weir_amqp::frame::{Attach, DeliveryState, Outcome, SELECTOR_FILTER};
use weir_client::{Client, Error, Incoming, ReceiverOptions, Transfer, head_length};
use weir_config::{Bridge, DestinationKind};
use weir_selector::Selector;

use crate::LocalBroker;
use crate::buffer::{BUFFER_BYTES_MAX, BufferedMessage, FOREIGN_BUFFER_BYTES_MAX, MessageBuffer, Stage};
use crate::fault::{Fault, Side};
use crate::peer::Peer;
use crate::plan::is_durable;
use crate::target_link::Arrivals;

/// How long the source has to use up its credit when the bridge gives messages back.
const RECALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A message is given back when the lock that Service Bus holds for the bridge has less than this left.
const LOCK_MARGIN: Duration = Duration::from_secs(5);

pub(crate) fn receiver_options(bridge: &Bridge) -> ReceiverOptions<'_> {
    let source = &bridge.source;
    ReceiverOptions {
        address: &source.address,
        kind: source.kind,
        selector: &bridge.selector,
        durable: bridge.durability_enabled,
    }
}

/// The connection outlives faults of the target, because a new one would cost a subscription that is not durable its
/// messages, and a foreign source's messages a redelivery.
pub(crate) struct Source {
    pub client: Client,
    pub peer: Peer,
    pub buffer: MessageBuffer,
    pub link: Option<LinkId>,
    /// The source has been told to remove a batch for good, and has not yet shown that it did.
    pub consume_pending: bool,
    /// The largest message since this was last reset.
    pub largest_bytes: u64,
    /// How many messages a Weir source last said that the bridge has in doubt toward other targets than its present one.
    pub in_doubt_elsewhere: i64,
    /// The source keeps messages for the bridge while no link is attached.
    is_durable: bool,
    /// Ending the session gives everything back at no cost, as it does at a Weir broker that keeps messages.
    returns_freely: bool,
    /// The selector, where a topic does not apply it.
    filter: Option<(Selector, Arc<dyn LocalBroker>)>,
    /// The message that is coming does not match the filter.
    skipping: bool,
    draining: bool,
}

impl Source {
    pub(crate) fn new(client: Client, bridge: &Bridge) -> Self {
        let peer = Peer::identify(&client, &bridge.source);
        Self {
            client,
            in_doubt_elsewhere: 0,
            is_durable: is_durable(bridge),
            returns_freely: peer.is_weir() && is_durable(bridge),
            buffer: MessageBuffer::new(if peer.is_weir() { BUFFER_BYTES_MAX } else { FOREIGN_BUFFER_BYTES_MAX }),
            peer,
            link: None,
            consume_pending: false,
            largest_bytes: 0,
            filter: None,
            skipping: false,
            draining: false,
        }
    }

    /// Attaches the link, if it is not attached. At a Weir broker, that fences the bridge's older link and resolves
    /// what that left in doubt, by the target's arrivals if there are any.
    pub(crate) async fn attach(
        &mut self,
        bridge: &Bridge,
        local_broker: &Arc<dyn LocalBroker>,
        identity: &str,
        arrivals: Option<&Arrivals>,
    ) -> Result<(), Fault> {
        if self.link.is_some() {
            return Ok(());
        }
        let mut properties = Map::default();
        if self.returns_freely {
            properties.set("weir:bridge", Encoded::string(identity));
            if let Some(arrivals) = arrivals {
                properties.set("weir:target", Encoded::string(&arrivals.target));
                properties.set("weir:arrived", Encoded::long(arrivals.last));
            }
        }
        let mut attach = receiver_options(bridge).attach(properties);
        attach.source.get_or_insert_default().address = Some(self.peer.address(&bridge.source));
        let (link, answer) = self.client.attach(attach).await.map_err(Side::Source.fault())?;
        let is_queue = bridge.source.kind == DestinationKind::Queue;
        if self.is_stream(&answer, is_queue) {
            let message = "the source is a stream, which keeps no place for a reader, so the bridge would skip what comes \
                           while it is away; read from a queue";
            return Err(Fault::CannotRun { reason: "SourceIsStream", message: message.into(), retry: true });
        }
        self.in_doubt_elsewhere = answer.properties.get("weir:in-doubt-elsewhere").and_then(Item::integer).unwrap_or(0);
        let applied = answer.source.is_some_and(|source| source.filter(SELECTOR_FILTER).is_some());
        if !applied && !bridge.selector.trim().is_empty() {
            if is_queue {
                let message = "the source applies no selector, and messages that the bridge passed over would use up \
                               their deliveries there; route the wanted ones to a queue of their own";
                return Err(Fault::CannotRun { reason: "SelectorUnsupported", message: message.into(), retry: true });
            }
            let selector = Selector::parse(&bridge.selector);
            let selector = selector.map_err(|error| Fault::End(Side::Source, Error::Settings(error.to_string())))?;
            self.filter = Some((selector, local_broker.clone()));
        }
        self.link = Some(link);
        Ok(())
    }

    /// RabbitMQ before 4.3 shows a stream only by the filters that it offers for it.
    fn is_stream(&self, answer: &Attach, is_queue: bool) -> bool {
        let copies = answer.source.as_ref().is_some_and(|source| source.distribution_mode.as_deref() == Some("copy"));
        match self.peer {
            Peer::RabbitMq => copies || answer.offered.iter().any(|name| name.starts_with("AMQP_FILTEX_")),
            _ => copies && is_queue && !self.returns_freely,
        }
    }

    /// Has a Weir broker free all that the bridge has in doubt, toward any target.
    pub(crate) async fn free_doubt(&mut self, bridge: &Bridge, identity: &str) -> Result<(), Error> {
        if !self.peer.is_weir() {
            return Ok(());
        }
        let properties = [("weir:bridge", Encoded::string(identity)), ("weir:free-in-doubt", Encoded::bool(true))];
        self.client.attach(receiver_options(bridge).attach(Map::from_iter(properties))).await.map(drop)
    }

    /// Puts messages that an earlier connection consumed into the buffer, which must be empty.
    pub(crate) fn unpark(&mut self, messages: Vec<Vec<u8>>) {
        for message in messages {
            self.buffer.begin(None, Vec::new());
            if let Some(buffered) = self.buffer.extend(message, true) {
                (buffered.consumed, buffered.body_at) = (true, head_length(&buffered.bytes, true).unwrap_or(Some(0)));
            }
        }
    }

    /// Takes out the messages that are certainly consumed at the source and have certainly not reached the target. Only
    /// those can be sent later without a risk of duplicates.
    pub(crate) fn park(&mut self) -> Vec<Vec<u8>> {
        let mut parked = Vec::new();
        for buffered in &mut self.buffer.messages {
            let is_unsent = matches!(buffered.stage, Stage::Waiting | Stage::Sending | Stage::Refused(_));
            if buffered.consumed
                && buffered.complete
                && !buffered.needs_redelivery
                && is_unsent
                && !self.consume_pending
            {
                parked.push(buffered.bytes.clone());
                buffered.stage = Stage::Done;
            }
        }
        parked
    }

    pub(crate) fn credit(&self) -> u32 {
        self.link.map_or(0, |link| self.client.amqp.credit(link))
    }

    pub(crate) fn grant(&mut self, credit: u32, drain: bool) {
        if let Some(link) = self.link {
            self.client.amqp.grant(link, credit, drain);
            self.draining = drain;
        }
    }

    /// Asks the source to use its credit now or give it up.
    pub(crate) fn drain(&mut self) {
        if self.credit() > 0 && !self.draining {
            self.grant(self.credit(), true);
        }
    }

    /// Whether nothing more will come without new credit.
    pub(crate) fn is_quiet(&self) -> bool {
        self.credit() == 0 && self.buffer.messages.back().is_none_or(|buffered| buffered.complete)
    }

    /// Whether to read from the connection. Two cases are safe even with a full buffer: a quiet source sends only
    /// replies, and a source with a consume pending sends at most the start of one message before its reply.
    pub(crate) fn has_room(&self) -> bool {
        !self.buffer.is_full() || self.is_quiet() || (self.consume_pending && self.credit() > 0)
    }

    pub(crate) fn receive(&mut self, transfer: Transfer) -> Result<(), Error> {
        if transfer.aborted {
            return Err(Error::Protocol(weir_amqp::Error::new(
                condition::ILLEGAL_STATE,
                "it gave up a delivery midway",
            )));
        }
        if transfer.first {
            self.buffer.begin(Some(transfer.delivery), transfer.tag);
        }
        let Some(buffered) = self.buffer.extend(transfer.payload, transfer.last) else { return Ok(()) };
        self.largest_bytes = self.largest_bytes.max(buffered.received_bytes);
        if buffered.body_at.is_none() {
            let found = head_length(&buffered.bytes, buffered.complete);
            buffered.body_at = found.unwrap_or(Some(0));
            if let (Ok(Some(length)), Some((selector, local_broker))) = (found, &self.filter) {
                self.skipping = !local_broker.matches(selector, &buffered.bytes[..length]);
            }
        }
        if self.skipping {
            self.buffer.discard(self.buffer.len() - 1);
        }
        if self.skipping && transfer.last {
            self.client.amqp.settle(transfer.delivery, DeliveryState::ACCEPTED);
            self.buffer.remove_last();
            self.skipping = false;
        }
        Ok(())
    }

    /// How many messages at the front of the buffer are to be sent. A last one that fails the selector is not.
    pub(crate) fn wanted(&self) -> usize {
        self.buffer.len() - usize::from(self.skipping)
    }

    /// Keeps the connection alive while there is no target. It returns only with an error.
    pub(crate) async fn keep_alive(&mut self) -> Error {
        loop {
            if let Err(error) = self.wait_for_io().await {
                return error;
            }
        }
    }

    /// Attaches with no credit, so that a topic starts to keep messages. The link identifies itself as a bridge,
    /// because a changed selector would otherwise empty the subscription. It uses another identity than this bridge's,
    /// so that messages in doubt stay in doubt.
    pub(crate) async fn subscribe(
        &mut self,
        bridge: &Bridge,
        local_broker: &Arc<dyn LocalBroker>,
        identity: &str,
    ) -> Result<(), Fault> {
        self.attach(bridge, local_broker, &format!("{identity}/subscriber"), None).await?;
        if self.returns_freely { self.give_back().await.map_err(Side::Source.fault()) } else { Ok(()) }
    }

    /// How many messages are consumed at the source and have not reached the target.
    pub(crate) fn consumed_count(&self) -> usize {
        self.buffer.messages.iter().filter(|buffered| buffered.consumed && buffered.stage != Stage::Done).count()
    }

    /// Forgets what was sent on a link that is gone. Returns how many messages are lost with it: those that were
    /// consumed at the source, and that either cannot be sent again or may have arrived.
    pub(crate) fn rewind(&mut self) -> usize {
        let before = self.consumed_count();
        self.buffer
            .rewind(|buffered| !(buffered.consumed && (buffered.needs_redelivery || buffered.stage == Stage::Sent)));
        before - self.consumed_count()
    }

    /// After a rewind, gives back what the bridge should not or cannot send from memory. A foreign source may count
    /// a message that is given back as a delivery, so there it is the last resort.
    pub(crate) async fn start_over(&mut self) -> Result<(), Error> {
        if self.peer.is_weir() || self.starts_over_at_a_cost() {
            self.give_back().await?;
        }
        Ok(())
    }

    /// Service Bus gives a message to others when its lock ends, and then ignores the bridge's acknowledgement.
    pub(crate) fn is_losing_a_lock(&self) -> bool {
        if self.peer.is_weir() {
            return false;
        }
        let soon = (SystemTime::now() + LOCK_MARGIN).duration_since(UNIX_EPOCH).unwrap_or_default();
        let oldest = self.buffer.messages.iter().find(|buffered| !buffered.consumed).and_then(BufferedMessage::head);
        let locked_until = oldest.and_then(|head| head.annotation("x-opt-locked-until")?.integer());
        locked_until.is_some_and(|until_ms| until_ms < soon.as_millis() as i64)
    }

    /// Whether starting over means giving messages back to a source that may count that.
    pub(crate) fn starts_over_at_a_cost(&self) -> bool {
        let needs_redelivery = |buffered: &BufferedMessage| {
            buffered.needs_redelivery && !buffered.consumed && buffered.stage != Stage::Done
        };
        let lacks_copy = !self.peer.is_weir() && self.buffer.messages.iter().take(self.wanted()).any(needs_redelivery);
        lacks_copy || self.is_losing_a_lock()
    }

    /// Returns to the source every message that is not consumed, and takes back the credit.
    pub(crate) async fn give_back(&mut self) -> Result<(), Error> {
        if !self.returns_freely {
            timeout(RECALL_TIMEOUT, self.recall()).await.map_err(|_| Error::Silent("a drain"))??;
        }
        // ActiveMQ Classic keeps a released message for the link that had it.
        if self.returns_freely || (self.peer == Peer::ActiveMqClassic && self.is_durable) {
            self.client.renew_session();
            self.link = None;
        }
        self.buffer.rewind(|buffered| buffered.consumed);
        Ok(())
    }

    async fn recall(&mut self) -> Result<(), Error> {
        self.take_recalled()?;
        self.drain();
        let consumed = self.buffer.messages.iter().filter(|buffered| buffered.consumed).count();
        while !self.is_quiet() {
            for index in consumed..self.buffer.len() {
                self.buffer.discard(index);
            }
            self.client.io().await;
            self.take_recalled()?;
        }
        for buffered in
            self.buffer.messages.iter().filter(|buffered| !buffered.consumed && buffered.stage != Stage::Done)
        {
            buffered.settle(&mut self.client.amqp, DeliveryState::Outcome(Outcome::Released));
        }
        Ok(())
    }

    /// A source may take back messages that are about to be released anyway.
    fn take_recalled(&mut self) -> Result<(), Error> {
        match self.take_incoming() {
            Err(Error::Withdrawn) => Ok(()),
            result => result,
        }
    }

    async fn wait_for_io(&mut self) -> Result<(), Error> {
        let read = self.has_room();
        poll_fn(|context| self.client.poll_io(context, read)).await;
        self.take_incoming()
    }

    fn take_incoming(&mut self) -> Result<(), Error> {
        while let Some(incoming) = self.client.take()? {
            if let Incoming::Transfer(transfer) = incoming {
                self.receive(transfer)?;
            }
        }
        Ok(())
    }
}
