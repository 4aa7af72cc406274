//! A message that comes in several frames. A large one goes to the log in chunks as it comes.

use weir_amqp::Error;
use weir_amqp::codec::DecodeError;
use weir_amqp::connection::TransferPart;
use weir_amqp::message::{BodyMeter, Head};
use weir_engine::{Blob, DestinationInfo, Engine};

use super::compose::{Received, measure, refuse, route, sections_too_large};
use crate::budget::PARTIAL_BYTES_MAX;
use crate::client::Client;
use crate::errors::{limit_error, refusal_error};

/// A message up to this size is stored in one piece. Every head that is within its limits fits in it.
const INLINE_BYTES_MAX: usize = 512 << 10;
const CHUNK_BYTES: usize = 256 << 10;

/// The memory that the incomplete messages of a connection, or of the whole broker, hold.
#[derive(Clone, Copy, Default)]
pub(crate) struct PartialBytes(usize);

impl PartialBytes {
    pub(super) fn add(&mut self, bytes: usize) {
        self.0 += bytes;
    }

    pub(super) fn subtract(&mut self, bytes: usize) {
        self.0 -= bytes;
    }
}

/// The memory that all incomplete messages but one hold.
#[derive(Clone, Copy)]
pub(super) struct HeldByOthers {
    pub in_broker: PartialBytes,
    pub in_connection: PartialBytes,
}

/// A message whose last frame has not come.
pub(super) struct Partial {
    /// The tag, the format and the transaction are kept because only the first frame has to state them.
    tag: Vec<u8>,
    format: u32,
    transaction: Option<Vec<u8>>,
    /// All of the message so far, or only its head once it has a `large_body`.
    bytes: Vec<u8>,
    large_body: Option<LargeBody>,
    /// Once it is refused, the rest of its frames are dropped, and this is its outcome when the last one comes.
    refusal: Option<Error>,
}

struct LargeBody {
    resolved: DestinationInfo,
    /// What has gone to the log so far.
    blob: Blob,
    meter: BodyMeter,
    /// What has come since the last chunk went to the log.
    chunk: Vec<u8>,
}

impl Partial {
    pub(super) fn new(first: &TransferPart<'_>, transaction: Option<Vec<u8>>) -> Self {
        let (tag, format) = (first.tag.to_vec(), first.format);
        Self { tag, format, transaction, bytes: Vec::new(), large_body: None, refusal: None }
    }

    pub(super) fn tag(&self) -> &[u8] {
        &self.tag
    }

    pub(super) fn transaction(&self) -> Option<&[u8]> {
        self.transaction.as_deref()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes.len() + self.large_body.as_ref().map_or(0, |body| body.chunk.len())
    }

    /// The message after its last frame, or why it was refused on the way.
    pub(super) fn whole(&self) -> Result<Received<'_>, Error> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let stored_body = self.large_body.as_ref().map(|body| (body.blob, &body.meter));
        Ok(Received { tag: &self.tag, format: self.format, bytes: &self.bytes, stored_body })
    }

    /// Frees the memory, and the chunks in the log, of a message that will not be sent.
    pub(super) fn discard(&mut self, engine: &mut Engine) {
        self.bytes = Vec::new();
        if let Some(body) = self.large_body.take() {
            engine.abandon(body.blob.id);
        }
    }

    pub(super) fn add_frame(
        &mut self,
        engine: &mut Engine,
        client: &Client,
        target: Option<&DestinationInfo>,
        part: &TransferPart<'_>,
        others: HeldByOthers,
    ) {
        if self.refusal.is_none()
            && let Err(error) = self.try_add_frame(engine, client, target, part, others)
        {
            self.discard(engine);
            self.refusal = Some(error);
        }
    }

    fn try_add_frame(
        &mut self,
        engine: &mut Engine,
        client: &Client,
        target: Option<&DestinationInfo>,
        part: &TransferPart<'_>,
        others: HeldByOthers,
    ) -> Result<(), Error> {
        // From half of the budget on, messages go to the log as early as they can, and one connection may hold only a sixteenth.
        let is_memory_short = others.in_broker.0 > PARTIAL_BYTES_MAX / 2;
        if let Some(body) = &mut self.large_body {
            body.meter.feed(part.payload)?;
            body.chunk.extend_from_slice(part.payload);
        } else {
            self.bytes.extend_from_slice(part.payload);
            if self.bytes.len() > INLINE_BYTES_MAX || (is_memory_short && !part.last) {
                self.split_off_body(engine, client, target)?;
            }
        }
        if let Some(body) = &mut self.large_body
            && !body.chunk.is_empty()
            && (part.last || is_memory_short || body.chunk.len() >= CHUNK_BYTES)
        {
            let head = Head::parse(&self.bytes)?;
            body.store_chunk(engine, &head, client.factory.send_timeout_ms)?;
        }
        let held = self.held_bytes();
        let is_over_limit = others.in_broker.0 + held > PARTIAL_BYTES_MAX
            || (is_memory_short && others.in_connection.0 + held > PARTIAL_BYTES_MAX / 16);
        if is_over_limit && !part.last {
            let description = "too many incomplete messages are being received at once";
            return Err(limit_error("incompleteMessages", description.into()));
        }
        Ok(())
    }

    /// Starts a large body, and leaves only the head in `bytes`. It does nothing while the head is still incomplete.
    fn split_off_body(
        &mut self,
        engine: &mut Engine,
        client: &Client,
        target: Option<&DestinationInfo>,
    ) -> Result<(), Error> {
        let head = match Head::parse(&self.bytes) {
            Ok(head) if head.length() < self.bytes.len() => head,
            Ok(_) | Err(DecodeError::Truncated) if self.bytes.len() > INLINE_BYTES_MAX => {
                return Err(refusal_error(&sections_too_large()));
            }
            Ok(_) | Err(DecodeError::Truncated) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        let (resolved, head_length) = (route(engine, client, target, &head)?, head.length());
        let chunk = self.bytes.split_off(head_length);
        self.bytes.shrink_to_fit();
        let mut meter = BodyMeter::default();
        meter.feed(&chunk)?;
        self.large_body = Some(LargeBody { resolved, blob: Blob { id: engine.begin_blob(), bytes: 0 }, meter, chunk });
        Ok(())
    }
}

impl LargeBody {
    fn store_chunk(&mut self, engine: &mut Engine, head: &Head<'_>, timeout_ms: u64) -> Result<(), Error> {
        let stored = measure(&self.resolved, head, &self.meter).and_then(|size| {
            engine.count_arriving(self.resolved.id, self.blob.id, size, timeout_ms)?;
            for chunk in self.chunk.chunks(INLINE_BYTES_MAX) {
                engine.add_chunk(self.resolved.id, self.blob.id, chunk, size)?;
            }
            Ok(())
        });
        if let Err(refusal) = stored {
            return Err(refuse(engine, &self.resolved, &refusal));
        }
        self.blob.bytes += std::mem::take(&mut self.chunk).len() as u64;
        Ok(())
    }
}
