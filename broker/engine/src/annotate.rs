//! The annotations of a `modified` outcome, which later deliveries of the message carry.

use bytes::Bytes;
use weir_amqp::codec::{Map, Writer};

use crate::format::{At, Command, decode_annotations};
use crate::ledger::Annotations;
use crate::{ConsumerId, Delivery, Engine, Handed, Message, TransactionId};

/// They are kept in memory, so they are limited for one message and for the whole broker.
const MESSAGE_BYTES_MAX: usize = 16 << 10;
const BROKER_BYTES_MAX: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnnotateError {
    #[error("outcomes may add {MESSAGE_BYTES_MAX} bytes of annotations to a message")]
    TooLarge,
    #[error("the annotations that outcomes have added may take {BROKER_BYTES_MAX} bytes of a broker")]
    NoRoom,
}

/// All that has been added to one message, on its way to the log.
pub(crate) struct Annotation {
    at: At,
    sequence: u64,
    merged: Bytes,
}

impl Delivery {
    /// To be merged into the message's own annotations.
    pub fn added_annotations(&self) -> Option<Map> {
        self.annotations.as_deref().map(decode)
    }

    /// The message with the added annotations in it.
    pub fn into_annotated_message(self) -> Message {
        match self.added_annotations() {
            Some(added) => self.message.annotated(&added),
            None => self.message,
        }
    }
}

fn decode(annotations: &[u8]) -> Map {
    decode_annotations(annotations).expect("annotations are checked when they are read")
}

fn encode(annotations: &Map) -> Result<Bytes, AnnotateError> {
    let mut bytes = Vec::new();
    Writer::new(&mut bytes).symbol_map(annotations);
    if bytes.len() > MESSAGE_BYTES_MAX { Err(AnnotateError::TooLarge) } else { Ok(bytes.into()) }
}

impl Engine {
    /// Adds to the annotations of a message that the consumer is about to give back. That needs format 2, so nothing
    /// is added until the upgrade to that is final.
    pub fn annotate(
        &mut self,
        id: ConsumerId,
        sequence: u64,
        added: &Map,
        transaction: Option<TransactionId>,
    ) -> Result<(), AnnotateError> {
        let is_unsettled = self.consumer(id).is_some_and(|consumer| consumer.unsettled.get(sequence).is_some());
        if added.is_empty() || !is_unsettled || self.journal.format < 2 {
            return Ok(());
        }
        let annotation = self.merge_annotations(self.lanes[&id.cursor].at, sequence, added)?;
        match transaction.map(|id| self.transactions.get_mut(&id)) {
            None => self.propose_annotation(annotation),
            Some(Some(transaction)) => transaction.annotations.push(annotation),
            Some(None) => self.drop_annotation(&annotation),
        }
        Ok(())
    }

    /// Adds what a consumer on another member has added to its copy of the message.
    pub fn annotate_handed(&mut self, handed: &Handed, added: &[u8]) -> Result<(), AnnotateError> {
        if let (Some((at, _)), Ok(added)) = (self.assignment(handed), decode_annotations(added))
            && self.journal.format >= 2
        {
            let annotation = self.merge_annotations(at, handed.sequence, &added)?;
            self.propose_annotation(annotation);
        }
        Ok(())
    }

    fn merge_annotations(&mut self, at: At, sequence: u64, added: &Map) -> Result<Annotation, AnnotateError> {
        // Merging costs the product of the two sizes, so an excess is refused before that.
        encode(added)?;
        let mut merged = self.added_annotations(at, sequence).unwrap_or_default();
        merged.merge(added);
        let merged = encode(&merged)?;
        let proposed_bytes = self.proposed_annotation_bytes + Annotations::cost(&merged);
        if self.ledger.annotations.memory_bytes() + proposed_bytes > BROKER_BYTES_MAX {
            return Err(AnnotateError::NoRoom);
        }
        self.proposed_annotation_bytes = proposed_bytes;
        Ok(Annotation { at, sequence, merged })
    }

    fn added_annotations(&self, at: At, sequence: u64) -> Option<Map> {
        self.ledger.annotations.get(at.cursor, sequence).map(|annotations| decode(annotations))
    }

    /// The message as it is to leave the cursor, for another destination or another member.
    pub(crate) fn with_added_annotations(&self, at: At, sequence: u64, message: Message) -> Message {
        match self.added_annotations(at, sequence) {
            Some(added) => message.annotated(&added),
            None => message,
        }
    }

    pub(crate) fn propose_annotation(&mut self, Annotation { at, sequence, merged }: Annotation) {
        if let Some(copy) = self.ledger.exchange.borrowed.get(&(at.cursor, sequence)) {
            self.membership.news.annotated.push((copy.source, copy.number, merged.to_vec()));
        }
        self.journal.propose(Command::Annotate { at, sequence, annotations: merged });
        // The message must not be delivered again without them.
        self.hold(at.cursor, true);
    }

    pub(crate) fn drop_annotation(&mut self, annotation: &Annotation) {
        self.proposed_annotation_bytes -= Annotations::cost(&annotation.merged);
    }
}
