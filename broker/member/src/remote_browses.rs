//! Browses the other members' parts of a queue for a browser on this member, one member after another and a page at a
//! time.

use std::collections::{BTreeMap, VecDeque};

use weir_engine::{Chunk, DestinationInfo, Message};

use crate::format::{BrowseItem, DestinationName, Frame};
use crate::{Event, Members};

/// The most remote browses at a time. Each may hold a page in memory.
pub const REMOTE_BROWSES_MAX: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RemoteBrowseId(u64);

/// What a browser finds next.
pub enum Browsed {
    /// A message and its delivery count. Read a large body with [`Members::next_chunk`].
    Message(Message, u32),
    /// Ask again after [`Event::BrowseReady`].
    Waiting,
    End,
}

struct RemoteBrowse {
    queue: DestinationName,
    selector: Option<String>,
    /// The member that is being browsed, while it has more pages.
    current_member: Option<u32>,
    /// The first member that has not been browsed yet.
    next_member: u32,
    items: VecDeque<BrowseItem>,
    is_pulling: bool,
}

#[derive(Default)]
pub(crate) struct RemoteBrowses {
    last_id: u64,
    open: BTreeMap<RemoteBrowseId, RemoteBrowse>,
}

impl Members {
    /// Starts a remote browse, unless there are [`REMOTE_BROWSES_MAX`] already. End it with [`Self::end_remote_browse`].
    pub fn begin_remote_browse(&mut self, queue: &DestinationInfo, selector: Option<String>) -> Option<RemoteBrowseId> {
        if self.remote_browses.open.len() >= REMOTE_BROWSES_MAX {
            return None;
        }
        self.remote_browses.last_id += 1;
        let (id, queue) = (RemoteBrowseId(self.remote_browses.last_id), DestinationName::of(&queue.settings));
        let browse = RemoteBrowse {
            queue,
            selector,
            current_member: None,
            next_member: 0,
            items: VecDeque::new(),
            is_pulling: false,
        };
        self.remote_browses.open.insert(id, browse);
        Some(id)
    }

    pub fn end_remote_browse(&mut self, id: RemoteBrowseId) {
        let current_member = self.remote_browses.open.remove(&id).and_then(|browse| browse.current_member);
        if let Some(link) = current_member.and_then(|member| self.links.get_mut(&member)) {
            link.send_now(Frame::EndBrowse(id.0));
            self.scheduler.has_input = true;
        }
    }

    /// `credit` is how many messages the browser would take now. Members that cannot be reached are passed over.
    pub fn next_browsed(&mut self, id: RemoteBrowseId, credit: u32) -> Browsed {
        let Some(browse) = self.remote_browses.open.get_mut(&id) else { return Browsed::End };
        while let Some(item) = browse.items.pop_front() {
            if let BrowseItem::Message(message, delivery_count) = item {
                return Browsed::Message(message, delivery_count);
            }
        }
        if browse.current_member.is_none() {
            let mut unvisited = self.links.range_mut(browse.next_member..);
            let Some((&member, link)) = unvisited.find(|(_, link)| link.format >= 2) else { return Browsed::End };
            browse.current_member = Some(member);
            browse.next_member = member + 1;
            link.send_now(Frame::Browse { id: id.0, queue: browse.queue.clone(), selector: browse.selector.clone() });
        }
        self.pull(id, credit);
        Browsed::Waiting
    }

    /// The next chunk of the last message's large body.
    pub fn next_chunk(&mut self, id: RemoteBrowseId) -> Chunk {
        let Some(browse) = self.remote_browses.open.get_mut(&id) else { return Chunk::Lost };
        if let Some(BrowseItem::Chunk(chunk)) = browse.items.pop_front_if(|item| matches!(item, BrowseItem::Chunk(_))) {
            return Chunk::Ready(chunk, 0);
        }
        if !browse.items.is_empty() || browse.current_member.is_none() {
            return Chunk::Lost;
        }
        self.pull(id, 1);
        Chunk::Reading
    }

    fn pull(&mut self, id: RemoteBrowseId, count: u32) {
        if let Some(browse) = self.remote_browses.open.get_mut(&id)
            && !browse.is_pulling
            && let Some(link) = browse.current_member.and_then(|member| self.links.get_mut(&member))
        {
            browse.is_pulling = true;
            link.send_now(Frame::Pull { id: id.0, count });
            self.scheduler.has_input = true;
        }
    }

    pub(crate) fn handle_page(&mut self, member: u32, id: u64, items: Vec<BrowseItem>, is_last: bool) {
        let id = RemoteBrowseId(id);
        let Some(browse) = self.remote_browses.open.get_mut(&id) else { return };
        if browse.current_member != Some(member) || !browse.is_pulling {
            return;
        }
        browse.items.extend(items);
        browse.is_pulling = false;
        if is_last {
            browse.current_member = None;
        }
        self.scheduler.events.push_back(Event::BrowseReady(id));
    }

    /// Makes the browses of a member whose link has ended go on to the next member.
    pub(crate) fn skip_browsed_member(&mut self, member: u32) {
        for (id, browse) in
            self.remote_browses.open.iter_mut().filter(|(_, browse)| browse.current_member == Some(member))
        {
            browse.is_pulling = false;
            browse.current_member = None;
            self.scheduler.events.push_back(Event::BrowseReady(*id));
        }
    }
}
