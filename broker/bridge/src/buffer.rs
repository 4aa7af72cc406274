//! The messages that a bridge has been given and has not finished with, in the source's order.

use std::collections::VecDeque;

use weir_amqp::connection::{Connection, Delivery};
use weir_amqp::frame::DeliveryState;
use weir_amqp::message::Head;

use crate::refusal::Refusal;

/// The bridge stops reading from its source while it has buffered this much.
pub(crate) const BUFFER_BYTES_MAX: usize = 4 << 20;
/// The limit is higher for a foreign source, where giving a message back may cost it a redelivery. The largest message
/// that RabbitMQ takes by default fits.
pub(crate) const FOREIGN_BUFFER_BYTES_MAX: usize = 17 << 20;

#[derive(Debug, PartialEq)]
pub(crate) enum Stage {
    Waiting,
    /// Part of the message has been written to the target.
    Sending,
    Sent,
    Accepted,
    Refused(Box<Refusal>),
    /// The message is finished, and stays in the buffer only until those before it are.
    Done,
}

pub(crate) struct BufferedMessage {
    /// `None` for a message that came on an earlier connection.
    pub delivery: Option<Delivery>,
    pub tag: Vec<u8>,
    /// The message as it was received, less any bytes that were dropped to make room.
    pub bytes: Vec<u8>,
    /// Where the body starts, once that is known. Zero for a message that cannot be read.
    pub body_at: Option<usize>,
    /// How much of `bytes` has been sent, or replaced by the new head.
    pub offset: usize,
    pub received_bytes: u64,
    pub complete: bool,
    /// The message can be sent again only if the source redelivers it, usually because some of its bytes were dropped.
    pub needs_redelivery: bool,
    /// The source has been told to remove the message for good, so the bridge may have the only copy.
    pub consumed: bool,
    pub stage: Stage,
}

impl BufferedMessage {
    /// The sections before the body, or `None` if they were dropped or cannot be read.
    pub(crate) fn head(&self) -> Option<Head<'_>> {
        if self.needs_redelivery {
            return None;
        }
        Head::parse(self.bytes.get(..self.body_at?)?).ok()
    }

    pub(crate) fn settle(&self, source: &mut Connection, state: DeliveryState) {
        if let Some(delivery) = self.delivery {
            source.settle(delivery, state);
        }
    }
}

pub(crate) struct MessageBuffer {
    pub messages: VecDeque<BufferedMessage>,
    /// The index of the first message that is not wholly sent.
    pub next: usize,
    /// The token of the first message. Each of the others has one more than the one before.
    first_token: u64,
    bytes: usize,
    bytes_max: usize,
}

impl MessageBuffer {
    pub(crate) fn new(bytes_max: usize) -> Self {
        Self { messages: VecDeque::new(), next: 0, first_token: 0, bytes: 0, bytes_max }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= self.bytes_max
    }

    pub(crate) fn len(&self) -> usize {
        self.messages.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(crate) fn token(&self, index: usize) -> u64 {
        self.first_token + index as u64
    }

    pub(crate) fn by_token(&mut self, token: u64) -> Option<&mut BufferedMessage> {
        self.messages.get_mut(usize::try_from(token.checked_sub(self.first_token)?).ok()?)
    }

    pub(crate) fn begin(&mut self, delivery: Option<Delivery>, tag: Vec<u8>) {
        self.messages.push_back(BufferedMessage {
            delivery,
            tag,
            bytes: Vec::new(),
            body_at: None,
            offset: 0,
            received_bytes: 0,
            complete: false,
            needs_redelivery: false,
            consumed: false,
            stage: Stage::Waiting,
        });
    }

    /// Adds to the last message, and returns it.
    pub(crate) fn extend(&mut self, payload: Vec<u8>, last: bool) -> Option<&mut BufferedMessage> {
        let buffered = self.messages.back_mut()?;
        self.bytes += payload.len();
        buffered.received_bytes += payload.len() as u64;
        buffered.complete = last;
        if buffered.bytes.is_empty() {
            buffered.bytes = payload;
        } else {
            buffered.bytes.extend(payload);
        }
        Some(buffered)
    }

    /// Drops what has been sent of one message.
    pub(crate) fn drop_sent_bytes(&mut self, index: usize) {
        let Some(buffered) = self.messages.get_mut(index).filter(|buffered| buffered.offset > 0) else { return };
        self.bytes -= buffered.offset;
        buffered.bytes = buffered.bytes.split_off(std::mem::take(&mut buffered.offset));
        buffered.needs_redelivery = true;
    }

    pub(crate) fn drop_all_sent_bytes(&mut self) {
        for index in 0..=self.next {
            self.drop_sent_bytes(index);
        }
    }

    /// Drops all that has come of one message.
    pub(crate) fn discard(&mut self, index: usize) {
        if let Some(buffered) = self.messages.get_mut(index) {
            buffered.offset = buffered.bytes.len();
            buffered.body_at.get_or_insert(0);
            self.drop_sent_bytes(index);
        }
    }

    pub(crate) fn remove_last(&mut self) {
        self.bytes -= self.messages.pop_back().map_or(0, |buffered| buffered.bytes.len());
        self.next = self.next.min(self.len());
    }

    pub(crate) fn remove_done(&mut self) {
        while let Some(buffered) = self.messages.pop_front_if(|buffered| buffered.stage == Stage::Done) {
            self.bytes -= buffered.bytes.len();
            self.first_token += 1;
            self.next = self.next.saturating_sub(1);
        }
    }

    /// Keeps only what `keep` chooses of the unfinished messages, to be sent from the start on a new link.
    pub(crate) fn rewind(&mut self, mut keep: impl FnMut(&BufferedMessage) -> bool) {
        self.first_token += self.len() as u64;
        self.messages.retain(|buffered| buffered.stage != Stage::Done && keep(buffered));
        for buffered in &mut self.messages {
            (buffered.stage, buffered.offset) = (Stage::Waiting, 0);
        }
        self.bytes = self.messages.iter().map(|buffered| buffered.bytes.len()).sum();
        self.next = 0;
    }

    pub(crate) fn awaits_outcome(&self) -> bool {
        self.messages.iter().take(self.next).any(|buffered| buffered.stage == Stage::Sent)
    }

    pub(crate) fn first_refusal(&self) -> Option<(usize, &Refusal)> {
        self.messages.iter().enumerate().find_map(|(index, buffered)| match &buffered.stage {
            Stage::Refused(refusal) => Some((index, &**refusal)),
            _ => None,
        })
    }
}
