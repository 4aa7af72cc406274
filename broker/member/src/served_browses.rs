//! Serves this member's part of a queue to a browser on another member.

use std::collections::VecDeque;

use weir_engine::{Allowance, Blob, Chunk, ConsumerId, ConsumerOptions, Delivery, Engine, Message, Settlement};
use weir_selector::Selector;

use crate::Members;
use crate::format::{BrowseItem, DestinationName, Frame};
use crate::link::MemberLink;

/// A page ends with the item that takes it past this size.
const PAGE_BYTES: u64 = 128 << 10;

#[derive(Default)]
pub(crate) struct ServedBrowse {
    /// The consumer in this member's engine that stands in for the other member's browser.
    browser: Option<ConsumerId>,
    is_drained: bool,
    found: VecDeque<(Message, u32)>,
    /// What remains of the last message's large body, and the position of its next chunk.
    body: Option<(Blob, u64)>,
    /// The other member has asked for a page and not had it yet.
    is_pulled: bool,
}

impl ServedBrowse {
    fn is_empty(&self) -> bool {
        self.found.is_empty() && self.body.is_none()
    }

    fn end(self, engine: &mut Engine) {
        if let Some(browser) = self.browser {
            engine.remove_consumer(browser, Settlement::Release);
        }
    }

    /// The next item, if there is one in memory.
    fn next_item(&mut self, engine: &mut Engine) -> Option<BrowseItem> {
        if let Some((blob, position)) = self.body.take() {
            match engine.chunk(blob.id, position) {
                Chunk::Ready(chunk, next) => {
                    let bytes = blob.bytes.saturating_sub(chunk.body().len() as u64);
                    if bytes > 0 {
                        self.body = Some((Blob { bytes, ..blob }, next));
                    }
                    return Some(BrowseItem::Chunk(chunk));
                }
                Chunk::Reading => {
                    self.body = Some((blob, position));
                    return None;
                }
                Chunk::End | Chunk::Lost => {}
            }
        }
        let (message, delivery_count) = self.found.pop_front()?;
        self.body = message.metadata().blob.map(|blob| (blob, 0));
        Some(BrowseItem::Message(message, delivery_count))
    }
}

impl MemberLink {
    /// Starts to serve a browse. A queue that is not in service here counts as empty.
    pub(crate) fn begin_served_browse(
        &mut self,
        engine: &mut Engine,
        id: u64,
        queue: &DestinationName,
        selector: Option<String>,
    ) -> Result<(), String> {
        let parse = |text: String| Selector::parse(&text).map(|selector| (selector, text));
        let selector = selector.map(parse).transpose().map_err(|_| "it sent a selector that cannot be read")?;
        let consume = ConsumerOptions { selector, browse: true, ..ConsumerOptions::default() };
        let browser = queue.find(engine).and_then(|place| engine.add_consumer(place.id.queue_cursor(), consume));
        self.end_served_browse(engine, id);
        self.served_browses
            .insert(id, ServedBrowse { browser, is_drained: browser.is_none(), ..ServedBrowse::default() });
        Ok(())
    }

    pub(crate) fn handle_pull(&mut self, engine: &mut Engine, id: u64, count: u32) {
        let Some(browse) = self.served_browses.get_mut(&id) else { return };
        browse.is_pulled = true;
        if let Some(browser) = browse.browser
            && browse.is_empty()
            && !browse.is_drained
        {
            engine.allow(browser, Allowance { credit: count.max(1), bytes: PAGE_BYTES, drain: true });
        }
    }

    pub(crate) fn end_served_browse(&mut self, engine: &mut Engine, id: u64) {
        if let Some(browse) = self.served_browses.remove(&id) {
            browse.end(engine);
        }
    }

    pub(crate) fn end_served_browses(&mut self, engine: &mut Engine) {
        for browse in std::mem::take(&mut self.served_browses).into_values() {
            browse.end(engine);
        }
    }

    /// Answers the pulls for which something has been found.
    pub(crate) fn send_pages(&mut self, engine: &mut Engine) {
        let mut pages = Vec::new();
        for (&id, browse) in self.served_browses.iter_mut().filter(|(_, browse)| browse.is_pulled) {
            let (mut items, mut bytes, had_body) = (Vec::new(), 0, browse.body.is_some());
            while bytes < PAGE_BYTES
                && let Some(item) = browse.next_item(engine)
            {
                let (BrowseItem::Message(message, _) | BrowseItem::Chunk(message)) = &item;
                bytes += message.memory_bytes();
                items.push(item);
            }
            let is_last = browse.is_drained && browse.is_empty();
            // Where a body has turned out to be gone, an empty page makes the other member pull again.
            if !items.is_empty() || is_last || (had_body && browse.body.is_none()) {
                browse.is_pulled = false;
                pages.push((id, items, is_last));
            }
        }
        for (id, items, is_last) in pages {
            self.send_now(Frame::Page { id, items, is_last });
            if is_last {
                self.end_served_browse(engine, id);
            }
        }
    }
}

impl Members {
    /// The engine has delivered a message to a consumer that belongs to no client.
    pub fn handle_delivery(&mut self, delivery: Delivery) {
        if let Some(browse) = self.served_browse_of(delivery.consumer) {
            let delivery_count = delivery.delivery_count;
            browse.found.push_back((delivery.into_annotated_message(), delivery_count));
        }
    }

    /// The engine has no more messages for a consumer that belongs to no client.
    pub fn handle_drained(&mut self, consumer: ConsumerId) {
        if let Some(browse) = self.served_browse_of(consumer) {
            browse.is_drained = true;
        }
    }

    fn served_browse_of(&mut self, browser: ConsumerId) -> Option<&mut ServedBrowse> {
        self.scheduler.has_input = true;
        let mut served_browses = self.links.values_mut().flat_map(|link| link.served_browses.values_mut());
        served_browses.find(|browse| browse.browser == Some(browser))
    }
}
