//! The annotations of a `modified` outcome, which later deliveries of the message carry, on their way to the ledger.

use bytes::Bytes;
use weir_amqp::codec::{Map, Writer};

use crate::format::CursorRef;
use crate::interface::{AnnotateError, BROKER_ANNOTATION_BYTES_MAX, MESSAGE_ANNOTATION_BYTES_MAX};
use crate::ledger::{Annotations, Ledger};

/// All that consumers have added to one message. Memory is reserved for it until it is applied or given up.
pub(crate) struct Annotation {
    pub at: CursorRef,
    pub sequence: u64,
    pub merged: Bytes,
}

/// The memory that is reserved for annotations which wait for the log or for a commit.
#[derive(Default)]
pub(crate) struct AnnotationBudget {
    reserved_bytes: u64,
}

impl AnnotationBudget {
    /// Merges `added` into what the message has been given before, and reserves memory for the result.
    pub(crate) fn reserve(
        &mut self,
        ledger: &Ledger,
        at: CursorRef,
        sequence: u64,
        added: &Map,
    ) -> Result<Annotation, AnnotateError> {
        // Merging costs the product of the two sizes, so an excess is refused before that.
        encode(added)?;
        let mut merged = ledger.annotations().decoded(at.cursor, sequence).unwrap_or_default();
        merged.merge(added);
        let merged = encode(&merged)?;
        let reserved_bytes = self.reserved_bytes + Annotations::cost(&merged);
        if ledger.annotations().memory_bytes() + reserved_bytes > BROKER_ANNOTATION_BYTES_MAX {
            return Err(AnnotateError::NoRoom);
        }
        self.reserved_bytes = reserved_bytes;
        Ok(Annotation { at, sequence, merged })
    }

    pub(crate) fn give_up(&mut self, annotation: &Annotation) {
        self.reserved_bytes -= Annotations::cost(&annotation.merged);
    }

    /// The ledger counts these bytes from now on.
    pub(crate) fn handle_applied(&mut self, bytes: u64) {
        self.reserved_bytes -= bytes;
    }
}

fn encode(annotations: &Map) -> Result<Bytes, AnnotateError> {
    let mut bytes = Vec::new();
    Writer::new(&mut bytes).symbol_map(annotations);
    if bytes.len() > MESSAGE_ANNOTATION_BYTES_MAX { Err(AnnotateError::TooLarge) } else { Ok(bytes.into()) }
}

#[cfg(test)]
mod tests {
    use weir_amqp::codec::Encoded;

    use super::*;
    use crate::testing::*;

    #[test]
    fn annotations_are_limited_for_one_message_and_for_the_broker() {
        let (ledger, mut budget) = (Fixture::with([queue("q")]).ledger, AnnotationBudget::default());
        let reserve = |budget: &mut AnnotationBudget, bytes: usize| {
            let mut added = Map::default();
            added.set("x-note", Encoded::string(&"x".repeat(bytes)));
            budget.reserve(&ledger, QUEUE, 0, &added)
        };
        assert_eq!(reserve(&mut budget, MESSAGE_ANNOTATION_BYTES_MAX).err(), Some(AnnotateError::TooLarge));
        let reserved: Vec<_> = std::iter::from_fn(|| reserve(&mut budget, 16_000).ok()).collect();
        assert_eq!(reserve(&mut budget, 16_000).err(), Some(AnnotateError::NoRoom));
        budget.give_up(&reserved[0]);
        assert!(reserve(&mut budget, 16_000).is_ok());
    }
}
