//! One message on its way into a connection's output. A large one is read from the store chunk by chunk.

use weir_amqp::connection::{Connection, LinkId, Outgoing};
use weir_amqp::message::Header;
use weir_engine::{Blob, Chunk, Delivery, Message};

use super::OUTPUT_BYTES_HIGH;
use crate::core::Hub;

pub(super) struct Outbound {
    pub sequence: u64,
    pub number: Option<u64>,
    /// Goes first, in place of the stored header, where the delivery count differs.
    header: Vec<u8>,
    /// The message, and then each of its chunks in turn, with how far into it we are.
    piece: Option<(Message, usize)>,
    /// What is still in chunks, and where the next one is.
    blob: Option<(Blob, u64)>,
    pub started: bool,
    /// What it counts for in `Hub::queued_bytes`.
    pub bytes: usize,
}

#[derive(PartialEq, Eq)]
pub(super) enum Progress {
    Sent,
    /// For credit, the session's window or the socket.
    Blocked,
    Reading,
    Lost,
}

impl Outbound {
    pub(super) fn new(delivery: Delivery) -> Self {
        let Delivery { sequence, number, message, delivery_count, .. } = delivery;
        let (sections, mut header) = (message.sections(), Vec::new());
        let mut skipped = 0;
        if let Some((stored, rest)) =
            Header::split(sections).ok().filter(|(stored, _)| stored.delivery_count != delivery_count)
        {
            Header { delivery_count, first_acquirer: false, ..stored }.encode(&mut header);
            skipped = sections.len() - rest.len();
        }
        let blob = message.facts().blob.map(|blob| (blob, 0));
        Self { bytes: sections.len(), sequence, number, header, piece: Some((message, skipped)), blob, started: false }
    }

    pub(super) fn write(
        &mut self,
        hub: &mut Hub,
        amqp: &mut Connection,
        link: LinkId,
        outgoing: Outgoing<'_>,
    ) -> Progress {
        while amqp.can_transfer(link) && amqp.output_length() < OUTPUT_BYTES_HIGH {
            if let (None, Some((blob, position))) = (&self.piece, &mut self.blob) {
                match hub.engine.chunk(blob.id, *position) {
                    Chunk::Ready(chunk, next) => {
                        (blob.bytes, *position) = (blob.bytes.saturating_sub(chunk.body().len() as u64), next);
                        self.piece = Some((chunk, 0));
                    }
                    Chunk::Reading => return Progress::Reading,
                    Chunk::End | Chunk::Lost => {
                        return if amqp.abort(link) { Progress::Lost } else { Progress::Blocked };
                    }
                }
            }
            let Some((piece, offset)) = &mut self.piece else { return Progress::Sent };
            let (rest, ends) = (&piece.sections()[*offset..], self.blob.is_none_or(|(blob, _)| blob.bytes == 0));
            let whole = self.header.len() + rest.len();
            let sent = amqp.transfer(link, outgoing, [&self.header, rest], ends);
            let from_header = sent.min(self.header.len());
            self.header.drain(..from_header);
            (*offset, self.started) = (*offset + sent - from_header, true);
            match (sent == whole, ends) {
                (true, true) => return Progress::Sent,
                (true, false) => self.piece = None,
                (false, _) => {}
            }
        }
        Progress::Blocked
    }
}
