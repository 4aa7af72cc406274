//! A browser's *tour* of the other members' parts of its queue, one member after another and a page at a time.

use std::collections::{BTreeMap, VecDeque};

use weir_engine::{Chunk, Message, Place};

use crate::format::{Frame, Name, Piece};
use crate::{Event, Members};

/// Each may hold a page in memory.
pub const TOURS_MAX: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TourId(u64);

/// What a browser finds next.
pub enum Sight {
    /// With its earlier deliveries. Take a large body with [`Members::next_chunk`].
    Message(Message, u32),
    /// Ask again after [`Event::Toured`].
    Waiting,
    End,
}

struct Tour {
    queue: Name,
    selector: Option<String>,
    /// The member that has more to show, and the first that has not been visited.
    visiting: Option<u32>,
    next_member: u32,
    pieces: VecDeque<Piece>,
    is_pulling: bool,
}

#[derive(Default)]
pub(crate) struct Tours {
    last_id: u64,
    open: BTreeMap<TourId, Tour>,
}

impl Members {
    /// Returns `None` if there are [`TOURS_MAX`] already. End it with [`Self::end_tour`].
    pub fn begin_tour(&mut self, queue: &Place, selector: Option<String>) -> Option<TourId> {
        if self.tours.open.len() >= TOURS_MAX {
            return None;
        }
        self.tours.last_id += 1;
        let (id, queue) = (TourId(self.tours.last_id), Name::of(&queue.settings));
        let tour = Tour { queue, selector, visiting: None, next_member: 0, pieces: VecDeque::new(), is_pulling: false };
        self.tours.open.insert(id, tour);
        Some(id)
    }

    pub fn end_tour(&mut self, id: TourId) {
        let visiting = self.tours.open.remove(&id).and_then(|tour| tour.visiting);
        if let Some(link) = visiting.and_then(|member| self.links.get_mut(&member)) {
            link.say_now(Frame::EndBrowse(id.0));
            self.agenda.prompted = true;
        }
    }

    /// `credit` is how many messages the browser would take now. Members that cannot be reached are passed over.
    pub fn next_sight(&mut self, id: TourId, credit: u32) -> Sight {
        let Some(tour) = self.tours.open.get_mut(&id) else { return Sight::End };
        while let Some(piece) = tour.pieces.pop_front() {
            if let Piece::Message(message, delivery_count) = piece {
                return Sight::Message(message, delivery_count);
            }
        }
        if tour.visiting.is_none() {
            let mut unvisited = self.links.range_mut(tour.next_member..);
            let Some((&member, link)) = unvisited.find(|(_, link)| link.format >= 2) else { return Sight::End };
            (tour.visiting, tour.next_member) = (Some(member), member + 1);
            link.say_now(Frame::Browse { tour: id.0, queue: tour.queue.clone(), selector: tour.selector.clone() });
        }
        self.pull(id, credit);
        Sight::Waiting
    }

    /// The next piece of the large body of the last message.
    pub fn next_chunk(&mut self, id: TourId) -> Chunk {
        let Some(tour) = self.tours.open.get_mut(&id) else { return Chunk::Lost };
        if let Some(Piece::Chunk(chunk)) = tour.pieces.pop_front_if(|piece| matches!(piece, Piece::Chunk(_))) {
            return Chunk::Ready(chunk, 0);
        }
        if !tour.pieces.is_empty() || tour.visiting.is_none() {
            return Chunk::Lost;
        }
        self.pull(id, 1);
        Chunk::Reading
    }

    fn pull(&mut self, id: TourId, count: u32) {
        if let Some(tour) = self.tours.open.get_mut(&id).filter(|tour| !tour.is_pulling)
            && let Some(link) = tour.visiting.and_then(|member| self.links.get_mut(&member))
        {
            tour.is_pulling = true;
            link.say_now(Frame::Pull { tour: id.0, count });
            self.agenda.prompted = true;
        }
    }

    pub(crate) fn take_page(&mut self, member: u32, tour: u64, pieces: Vec<Piece>, is_last: bool) {
        let id = TourId(tour);
        let Some(tour) = self.tours.open.get_mut(&id).filter(|it| it.visiting == Some(member) && it.is_pulling) else {
            return;
        };
        tour.pieces.extend(pieces);
        (tour.is_pulling, tour.visiting) = (false, (!is_last).then_some(member));
        self.agenda.events.push_back(Event::Toured(id));
    }

    /// The link to a member has ended, so tours go on to the next.
    pub(crate) fn stop_visiting(&mut self, member: u32) {
        for (id, tour) in self.tours.open.iter_mut().filter(|(_, tour)| tour.visiting == Some(member)) {
            (tour.is_pulling, tour.visiting) = (false, None);
            self.agenda.events.push_back(Event::Toured(*id));
        }
    }
}
