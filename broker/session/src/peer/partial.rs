//! A message that comes in several frames. A large one goes to the log in chunks as it comes.

use weir_amqp::Error;
use weir_amqp::codec::DecodeError;
use weir_amqp::connection::{LinkId, Part};
use weir_amqp::message::{BodyMeter, Head};
use weir_engine::{BlobId, Place};

use super::Peer;
use super::intake::{count, measure, refusal_error, sections_too_large};
use super::link::Role;
use super::opening::limit_error;
use crate::frontend::Hub;

/// A message up to this size is stored in one piece. Every head that is within its limits fits in it.
const INLINE_BYTES_MAX: usize = 512 << 10;
const CHUNK_BYTES: usize = 256 << 10;
/// What all incomplete messages may hold in memory. From half of it on they go to the log as early as they can,
/// and one connection gets only a sixteenth.
const PARTIAL_BYTES_MAX: usize = 32 << 20;

/// A message whose last frame has not come.
pub(super) struct Partial {
    /// Only the first frame says these three.
    pub tag: Vec<u8>,
    pub format: u32,
    pub transaction: Option<Vec<u8>>,
    /// All of it so far, or with `large`, its head.
    pub bytes: Vec<u8>,
    pub large: Option<Large>,
    /// The rest of it is dropped, and this is its outcome.
    pub refusal: Option<Error>,
}

pub(super) struct Large {
    pub place: Place,
    pub blob: BlobId,
    pub stored_bytes: u64,
    pub meter: BodyMeter,
    /// The next chunk so far.
    chunk: Vec<u8>,
}

impl Partial {
    pub(super) fn new(first: &Part<'_>, transaction: Option<Vec<u8>>) -> Self {
        Self {
            tag: first.tag.to_vec(),
            format: first.format,
            transaction,
            bytes: Vec::new(),
            large: None,
            refusal: None,
        }
    }

    /// The message has been sent, so its blob is the engine's.
    pub(super) fn hand_over(self, hub: &mut Hub) {
        hub.partial_bytes -= self.held_bytes();
    }

    pub(super) fn discard(mut self, hub: &mut Hub) {
        self.clear(hub);
    }

    fn clear(&mut self, hub: &mut Hub) {
        hub.partial_bytes -= self.held_bytes();
        self.bytes = Vec::new();
        self.large.take().inspect(|large| hub.engine.abandon(large.blob));
    }

    fn held_bytes(&self) -> usize {
        self.bytes.len() + self.large.as_ref().map_or(0, |large| large.chunk.len())
    }
}

impl Peer {
    pub(super) fn gather(&mut self, hub: &mut Hub, partial: &mut Partial, part: &Part<'_>) {
        if partial.refusal.is_none() {
            hub.partial_bytes -= partial.held_bytes();
            let result = self.add_frame(hub, part.link, partial, part.payload, part.last);
            hub.partial_bytes += partial.held_bytes();
            partial.refusal = result.inspect_err(|_| partial.clear(hub)).err();
        }
    }

    fn partial_bytes(&self) -> usize {
        let inlets =
            self.links.values().filter_map(|link| if let Role::Inlet(inlet) = &link.role { Some(inlet) } else { None });
        inlets.filter_map(|inlet| inlet.partial.as_ref()).map(|partial| partial.held_bytes()).sum()
    }

    fn add_frame(
        &mut self,
        hub: &mut Hub,
        id: LinkId,
        partial: &mut Partial,
        payload: &[u8],
        last: bool,
    ) -> Result<(), Error> {
        let pressed = hub.partial_bytes > PARTIAL_BYTES_MAX / 2;
        if let Some(large) = &mut partial.large {
            large.meter.feed(payload)?;
            large.chunk.extend_from_slice(payload);
        } else {
            partial.bytes.extend_from_slice(payload);
            let must_spill = partial.bytes.len() > INLINE_BYTES_MAX;
            match (must_spill || (pressed && !last)).then(|| Head::parse(&partial.bytes).map(|head| head.length())) {
                None => {}
                Some(Ok(length)) if length < partial.bytes.len() => {
                    partial.large = Some(self.begin_large(hub, id, &mut partial.bytes, length)?)
                }
                Some(Ok(_) | Err(DecodeError::Truncated)) if must_spill => {
                    return Err(refusal_error(&sections_too_large()));
                }
                Some(Ok(_) | Err(DecodeError::Truncated)) => {}
                Some(Err(error)) => return Err(error.into()),
            }
        }
        if let Some(large) = partial
            .large
            .as_mut()
            .filter(|large| !large.chunk.is_empty() && (last || pressed || large.chunk.len() >= CHUNK_BYTES))
        {
            let head = Head::parse(&partial.bytes)?;
            let stored = measure(&large.place, &head, &large.meter).and_then(|size| {
                hub.engine.count_arriving(large.place.id, large.blob, size, self.factory.send_timeout_ms)?;
                large
                    .chunk
                    .chunks(INLINE_BYTES_MAX)
                    .try_for_each(|chunk| hub.engine.add_chunk(large.place.id, large.blob, chunk, size))
            });
            stored.map_err(|refusal| count(hub, &large.place, &refusal))?;
            large.stored_bytes += std::mem::take(&mut large.chunk).len() as u64;
        }
        let greedy = || pressed && self.partial_bytes() + partial.held_bytes() > PARTIAL_BYTES_MAX / 16;
        if !last && (hub.partial_bytes + partial.held_bytes() > PARTIAL_BYTES_MAX || greedy()) {
            return Err(limit_error(
                "incompleteMessages",
                "too many incomplete messages are being received at once".into(),
            ));
        }
        Ok(())
    }

    /// Leaves only the head in `bytes`.
    fn begin_large(
        &mut self,
        hub: &mut Hub,
        id: LinkId,
        bytes: &mut Vec<u8>,
        head_length: usize,
    ) -> Result<Large, Error> {
        let place = self.route(hub, id, &Head::parse(bytes)?)?;
        let (chunk, mut meter) = (bytes.split_off(head_length), BodyMeter::default());
        bytes.shrink_to_fit();
        meter.feed(&chunk)?;
        Ok(Large { place, blob: hub.engine.begin_blob(), stored_bytes: 0, meter, chunk })
    }
}
