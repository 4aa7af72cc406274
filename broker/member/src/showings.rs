//! Showing this member's part of a queue to a browser on another member.

use std::collections::VecDeque;

use weir_engine::{Allowance, Blob, Chunk, Consume, ConsumerId, Delivery, Engine, Message, Settlement};
use weir_selector::Selector;

use crate::Members;
use crate::format::{Frame, Name, Piece};
use crate::link::Link;

/// A page ends with the piece that takes it past this.
const PAGE_BYTES: u64 = 128 << 10;

#[derive(Default)]
pub(crate) struct Showing {
    /// The browser that stands for the other member's, while it may find more.
    browser: Option<ConsumerId>,
    is_drained: bool,
    found: VecDeque<(Message, u32)>,
    /// What is left of the last message's large body, and where that starts.
    body: Option<(Blob, u64)>,
    is_pulled: bool,
}

impl Showing {
    fn is_empty(&self) -> bool {
        self.found.is_empty() && self.body.is_none()
    }

    fn end(self, engine: &mut Engine) {
        if let Some(browser) = self.browser {
            engine.remove_consumer(browser, Settlement::Release);
        }
    }

    /// The next piece, if there is one in memory.
    fn next_piece(&mut self, engine: &mut Engine) -> Option<Piece> {
        if let Some((blob, position)) = self.body.take() {
            match engine.chunk(blob.id, position) {
                Chunk::Ready(chunk, next) => {
                    let bytes = blob.bytes.saturating_sub(chunk.body().len() as u64);
                    self.body = (bytes > 0).then_some((Blob { bytes, ..blob }, next));
                    return Some(Piece::Chunk(chunk));
                }
                Chunk::Reading => {
                    self.body = Some((blob, position));
                    return None;
                }
                Chunk::End | Chunk::Lost => {}
            }
        }
        let (message, delivery_count) = self.found.pop_front()?;
        self.body = message.facts().blob.map(|blob| (blob, 0));
        Some(Piece::Message(message, delivery_count))
    }
}

impl Link {
    /// A queue that is not in service here shows nothing.
    pub(crate) fn begin_showing(
        &mut self,
        engine: &mut Engine,
        tour: u64,
        queue: &Name,
        selector: Option<String>,
    ) -> Result<(), String> {
        let parse = |text: String| Selector::parse(&text).map(|selector| (selector, text));
        let selector = selector.map(parse).transpose().map_err(|_| "it sent a selector that cannot be read")?;
        let consume = Consume { selector, browse: true, ..Consume::default() };
        let browser = queue.find(engine).and_then(|place| engine.add_consumer(place.id.queue_cursor(), consume));
        self.end_showing(engine, tour);
        self.showings.insert(tour, Showing { browser, is_drained: browser.is_none(), ..Showing::default() });
        Ok(())
    }

    pub(crate) fn take_pull(&mut self, engine: &mut Engine, tour: u64, count: u32) {
        let Some(showing) = self.showings.get_mut(&tour) else { return };
        showing.is_pulled = true;
        if let Some(browser) = showing.browser.filter(|_| showing.is_empty() && !showing.is_drained) {
            engine.allow(browser, Allowance { credit: count.max(1), bytes: PAGE_BYTES, drain: true });
        }
    }

    pub(crate) fn end_showing(&mut self, engine: &mut Engine, tour: u64) {
        if let Some(showing) = self.showings.remove(&tour) {
            showing.end(engine);
        }
    }

    pub(crate) fn end_showings(&mut self, engine: &mut Engine) {
        for showing in std::mem::take(&mut self.showings).into_values() {
            showing.end(engine);
        }
    }

    /// Answers the pulls for which something has been found.
    pub(crate) fn show(&mut self, engine: &mut Engine) {
        let mut pages = Vec::new();
        for (&tour, showing) in self.showings.iter_mut().filter(|(_, showing)| showing.is_pulled) {
            let (mut pieces, mut bytes, had_body) = (Vec::new(), 0, showing.body.is_some());
            while bytes < PAGE_BYTES
                && let Some(piece) = showing.next_piece(engine)
            {
                let (Piece::Message(message, _) | Piece::Chunk(message)) = &piece;
                bytes += message.memory_bytes();
                pieces.push(piece);
            }
            let is_last = showing.is_drained && showing.is_empty();
            // Where a body has turned out to be gone, an empty page makes the other member pull again.
            if !pieces.is_empty() || is_last || (had_body && showing.body.is_none()) {
                showing.is_pulled = false;
                pages.push((tour, pieces, is_last));
            }
        }
        for (tour, pieces, is_last) in pages {
            self.say_now(Frame::Page { tour, pieces, is_last });
            if is_last {
                self.end_showing(engine, tour);
            }
        }
    }
}

impl Members {
    /// The engine has a message for a consumer that is no client's.
    pub fn handle_delivery(&mut self, delivery: Delivery) {
        if let Some(showing) = self.showing_of(delivery.consumer) {
            let delivery_count = delivery.delivery_count;
            showing.found.push_back((delivery.into_annotated_message(), delivery_count));
        }
    }

    /// The engine has nothing more for such a consumer.
    pub fn handle_drained(&mut self, consumer: ConsumerId) {
        if let Some(showing) = self.showing_of(consumer) {
            showing.is_drained = true;
        }
    }

    fn showing_of(&mut self, browser: ConsumerId) -> Option<&mut Showing> {
        self.agenda.prompted = true;
        let mut showings = self.links.values_mut().flat_map(|link| link.showings.values_mut());
        showings.find(|showing| showing.browser == Some(browser))
    }
}
