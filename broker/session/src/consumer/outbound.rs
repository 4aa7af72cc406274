//! One message on its way into a connection's output. A large one is read from the store chunk by chunk.

use weir_amqp::codec::Map;
use weir_amqp::connection::{Connection as Amqp, LinkId, Outgoing};
use weir_amqp::message::{Head, Header};
use weir_engine::{Blob, Chunk, ConsumerId, CursorId, Delivery, Message, Metadata};
use weir_member::RemoteBrowseId;

use crate::backend::Backend;

/// Where a consumer writes.
pub(super) struct Output<'a> {
    pub amqp: &'a mut Amqp,
    pub link: LinkId,
    /// Nothing is added once the connection's output holds this much.
    pub bytes_high: usize,
}

/// What is being sent: first the message, and then each chunk of a large body in turn.
struct Piece {
    /// `None` while it has been let go of, and has to be read again.
    content: Option<Message>,
    /// Given for a chunk.
    position: Option<u64>,
    length: usize,
    sent: usize,
}

impl Piece {
    fn new(content: Message, position: Option<u64>, sent: usize) -> Self {
        Self { length: content.sections().len(), content: Some(content), position, sent }
    }
}

pub(super) struct Outbound {
    sequence: u64,
    /// Given for a bridge, whose deliveries are numbered.
    number: Option<u64>,
    /// Tells the message from an earlier one with the same sequence. See `Engine::stamp`.
    stamp: u64,
    /// Sent in place of the stored header, and perhaps the annotations, if those differ for this delivery.
    header: Vec<u8>,
    piece: Option<Piece>,
    /// The part of a large body that is still in the store, and the position of its next chunk.
    blob: Option<(Blob, u64)>,
    /// Given for a message that a browser is shown from another member, where its chunks come from too.
    remote_browse: Option<RemoteBrowseId>,
    has_started: bool,
}

#[derive(PartialEq, Eq)]
pub(super) enum Progress {
    Sent,
    /// It waits for credit, for the session's window or for the socket.
    Blocked,
    /// It waits for its next chunk.
    Reading,
    /// A chunk cannot be read, so the delivery has been aborted.
    Lost,
}

impl Outbound {
    /// `annotations` are merged into the message's own, for this delivery.
    pub(super) fn new(delivery: Delivery, annotations: Option<&Map>, backend: &Backend) -> Self {
        let Delivery { sequence, number, message, delivery_count, .. } = delivery;
        let stamp = backend.engine.stamp(message.metadata());
        Self { sequence, number, stamp, ..Self::of(message, delivery_count, annotations, backend.now_ms()) }
    }

    pub(super) fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The memory that it keeps from being freed.
    pub(super) fn held_bytes(&self) -> usize {
        self.piece.as_ref().filter(|piece| piece.content.is_some()).map_or(0, |piece| piece.length)
    }

    /// Stops holding its bytes, if they can be read again. Returns how many those were.
    pub(super) fn let_go(&mut self) -> usize {
        let piece = self.piece.as_mut().filter(|_| self.remote_browse.is_none());
        piece.and_then(|piece| piece.content.take()).map_or(0, |content| content.sections().len())
    }

    /// A bridge's deliveries are numbered, and must keep their order. So they are never given back to be sent later.
    pub(super) fn is_numbered(&self) -> bool {
        self.number.is_some()
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    /// The delivery's tag, and how many of its bytes count. Unless it is a bridge's number, it is the same at every
    /// delivery of the message, and no other message of the store ever has it.
    pub(super) fn tag(&self, cursor: CursorId) -> ([u8; 16], usize) {
        // An odd factor maps every stamp to another number, and spreads them away from the cursors' small ones.
        let source = cursor.0.wrapping_add(self.stamp.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let tag = u128::from(self.number.unwrap_or(source)) << 64 | u128::from(self.sequence);
        (tag.to_be_bytes(), if self.number.is_some() { 8 } else { 16 })
    }

    /// A message of another member, for a browser.
    pub(super) fn from_other_member(
        remote_browse: RemoteBrowseId,
        message: Message,
        delivery_count: u32,
        annotations: Option<&Map>,
        now_ms: u64,
    ) -> Self {
        Self { remote_browse: Some(remote_browse), ..Self::of(message, delivery_count, annotations, now_ms) }
    }

    fn of(message: Message, delivery_count: u32, annotations: Option<&Map>, now_ms: u64) -> Self {
        let (sections, mut header) = (message.sections(), Vec::new());
        let mut skipped = 0;
        if let Ok((stored, rest)) = Header::split(sections) {
            let ttl_ms = stored.ttl_ms.map(|ttl_ms| remaining_ttl_ms(ttl_ms, message.metadata(), now_ms));
            // A released message leaves no trace, so no link can be promised that it is the first to acquire one.
            let current = Header { delivery_count, ttl_ms, first_acquirer: false, ..stored };
            if current != stored || annotations.is_some() {
                current.encode(&mut header);
                skipped = sections.len() - rest.len();
            }
            if let Some(annotations) = annotations
                && let Ok(head) = Head::parse(sections)
            {
                skipped = head.annotate(annotations, &mut header);
            }
        }
        let blob = message.metadata().blob.map(|blob| (blob, 0));
        let piece = Some(Piece::new(message, None, skipped));
        Self { sequence: 0, number: None, stamp: 0, header, piece, blob, remote_browse: None, has_started: false }
    }

    /// How many bytes are still to be sent.
    pub(super) fn length(&self) -> u64 {
        let in_piece = self.piece.as_ref().map_or(0, |piece| piece.length - piece.sent);
        (self.header.len() + in_piece) as u64 + self.blob.map_or(0, |(blob, _)| blob.bytes)
    }

    pub(super) fn write(
        &mut self,
        backend: &mut Backend,
        output: &mut Output<'_>,
        consumer: ConsumerId,
        outgoing: Outgoing<'_>,
    ) -> Progress {
        let (amqp, link) = (&mut *output.amqp, output.link);
        while amqp.can_transfer(link) && amqp.output_length() < output.bytes_high {
            match self.read_piece(backend, consumer) {
                Ok(()) => {}
                Err(Progress::Lost) if !amqp.abort(link) => return Progress::Blocked,
                Err(progress) => return progress,
            }
            let Some(Piece { content: Some(content), sent: offset, .. }) = &mut self.piece else {
                return Progress::Sent;
            };
            let rest = &content.sections()[*offset..];
            // A message is cut only where it is larger than all that the output may hold.
            let part = &rest[..rest.len().min(output.bytes_high)];
            let ends = part.len() == rest.len() && self.blob.is_none_or(|(blob, _)| blob.bytes == 0);
            let whole = self.header.len() + rest.len();
            let sent = amqp.transfer(link, outgoing, [&self.header, part], ends);
            let from_header = sent.min(self.header.len());
            self.header.drain(..from_header);
            *offset += sent - from_header;
            self.has_started |= sent > 0;
            match (sent == whole, ends) {
                (true, true) => return Progress::Sent,
                (true, false) => self.piece = None,
                (false, _) => {}
            }
        }
        Progress::Blocked
    }

    /// Brings the next chunk into memory, or the piece that it has let go of.
    fn read_piece(&mut self, backend: &mut Backend, consumer: ConsumerId) -> Result<(), Progress> {
        let ready = |chunk| match chunk {
            Chunk::Ready(content, next) => Ok((content, next)),
            Chunk::Reading => Err(Progress::Reading),
            Chunk::End | Chunk::Lost => Err(Progress::Lost),
        };
        match (&mut self.piece, &mut self.blob) {
            (Some(Piece { content: Some(_), .. }), _) | (None, None) => {}
            (Some(Piece { content, position: Some(position), .. }), Some((blob, _))) => {
                *content = Some(ready(backend.engine.chunk(blob.id, *position))?.0);
            }
            (Some(piece), _) => piece.content = Some(ready(backend.engine.reload(consumer, self.sequence))?.0),
            (None, Some((blob, position))) => {
                let (content, next) = ready(match self.remote_browse {
                    Some(remote_browse) => backend.members.next_chunk(remote_browse),
                    None => backend.engine.chunk(blob.id, *position),
                })?;
                blob.bytes = blob.bytes.saturating_sub(content.body().len() as u64);
                self.piece = Some(Piece::new(content, Some(std::mem::replace(position, next)), 0));
            }
        }
        Ok(())
    }
}

/// The next hop counts the time to live from its own arrival, so the time spent here is taken off. Zero stays zero and
/// nothing else reaches it, because several clients read zero as "never".
fn remaining_ttl_ms(ttl_ms: u32, metadata: &Metadata, now_ms: u64) -> u32 {
    if ttl_ms == 0 {
        return 0;
    }
    let waited_ms = now_ms.saturating_sub(metadata.stored_at_ms);
    let left_ms = metadata.expires_at_ms.map_or(u64::MAX, |expiry_ms| expiry_ms.saturating_sub(now_ms));
    u64::from(ttl_ms).saturating_sub(waited_ms).min(left_ms).max(1) as u32
}
