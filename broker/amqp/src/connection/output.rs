use crate::codec::Writer;
use crate::frame::{self, AMQP_FRAME, Disposition};

/// The bytes that wait for the socket. Settlements of consecutive deliveries are merged into one frame.
#[derive(Default)]
pub(super) struct Output {
    bytes: Vec<u8>,
    written: usize,
    /// The last disposition and its channel. It is not encoded yet, because the next settlement may extend its range.
    open_range: Option<(u16, Disposition)>,
    active: bool,
    sealed: bool,
}

impl Output {
    pub(super) fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn frame(&mut self, kind: u8, channel: u16, write: impl FnOnce(&mut Writer<'_>)) {
        self.frame_with_payload(kind, channel, write, |_| ());
    }

    /// Adds an AMQP frame, unless it is larger than `bytes_max`. Returns whether it fits.
    pub(super) fn frame_within(&mut self, bytes_max: u32, channel: u16, write: impl FnOnce(&mut Writer<'_>)) -> bool {
        self.close_range();
        let start = self.bytes.len();
        self.frame(AMQP_FRAME, channel, write);
        let fits = self.bytes.len() - start <= bytes_max as usize;
        if !fits {
            self.bytes.truncate(start);
        }
        fits
    }

    #[inline]
    pub(super) fn frame_with_payload(
        &mut self,
        kind: u8,
        channel: u16,
        write: impl FnOnce(&mut Writer<'_>),
        payload: impl FnOnce(&mut Vec<u8>),
    ) {
        if self.sealed {
            return;
        }
        self.close_range();
        let start = frame::start(&mut self.bytes, kind, channel, write);
        payload(&mut self.bytes);
        frame::finish(&mut self.bytes, start);
        self.active = true;
    }

    pub(super) fn disposition(&mut self, channel: u16, next: Disposition) {
        match &mut self.open_range {
            Some((open_channel, open))
                if (*open_channel, open.role, &open.state) == (channel, next.role, &next.state)
                    && open.last.checked_add(1) == Some(next.first) =>
            {
                open.last = next.last;
            }
            _ => {
                self.close_range();
                self.open_range = Some((channel, next));
            }
        }
    }

    fn close_range(&mut self) {
        if let Some((channel, disposition)) = self.open_range.take() {
            self.frame(AMQP_FRAME, channel, |writer| disposition.encode(writer));
        }
    }

    /// Drops every later frame, because nothing may follow a close.
    pub(super) fn seal(&mut self) {
        self.sealed = true;
    }

    pub(super) fn pending(&mut self) -> &[u8] {
        self.close_range();
        &self.bytes[self.written..]
    }

    pub(super) fn length(&self) -> usize {
        self.bytes.len() - self.written
    }

    pub(super) fn consume(&mut self, written: usize) {
        self.written += written;
        if self.written >= self.length() {
            self.bytes.drain(..self.written);
            self.written = 0;
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub(super) fn shrink(&mut self) {
        self.bytes.drain(..std::mem::take(&mut self.written));
        self.bytes.shrink_to_fit();
    }

    pub(super) fn trade_buffer(&mut self, other: &mut Vec<u8>) {
        other.clear();
        other.extend_from_slice(&self.bytes[std::mem::take(&mut self.written)..]);
        std::mem::swap(&mut self.bytes, other);
    }

    /// Whether a frame was added since the last call.
    pub(super) fn take_activity(&mut self) -> bool {
        std::mem::take(&mut self.active)
    }
}
