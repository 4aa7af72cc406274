//! What every connection shares.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use slab::Slab;
use weir_amqp::Error;
use weir_amqp::connection::{Delivery, LinkId};
use weir_config::status::Counters;
use weir_engine::{ConsumerId, CursorId, DestinationId, Engine, JobReport, Ticket};
use weir_member::{Members, TourId};

use super::containers::Containers;
use super::pools::Pools;
use super::sightings::Sightings;
use crate::peer::{PeerId, Receipt};
use crate::security::Directory;

/// Past this many connections that have not logged in, a new one displaces the oldest.
const STRANGERS_MAX: usize = 4096;

/// What to do when the engine answers a ticket.
pub(crate) enum Pending {
    Send { peer: PeerId, link: LinkId, receipt: Receipt },
    Discharge { peer: PeerId, link: LinkId, delivery: Delivery },
    Confirm { peer: PeerId, accepted: Vec<Delivery> },
    Open { peer: PeerId },
    Attach { peer: PeerId, link: LinkId },
    Detach { peer: PeerId, link: LinkId, closed: bool, error: Option<Box<Error>> },
    Close { peer: PeerId },
    Callback(Box<dyn FnOnce() + Send>),
    Job(Box<dyn FnOnce(JobReport) + Send>),
}

/// A bridge's place at a destination or a cursor, which one link at a time may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Seat {
    Target(DestinationId, u128),
    Source(CursorId, u128),
}

pub(crate) struct Hub {
    pub now_ms: u64,
    pub store_id: String,
    pub engine: Engine,
    pub members: Members,
    /// The links that subscribe through the home member.
    pub mirrors: FxHashMap<CursorId, (PeerId, LinkId)>,
    /// The browsers that have yet to see other members' parts.
    pub tours: FxHashMap<TourId, (PeerId, LinkId)>,
    pub pending: Slab<Pending>,
    pub directory: Directory,
    pub pools: Pools,
    pub consumers: FxHashMap<ConsumerId, (PeerId, LinkId)>,
    /// By namespace and id.
    pub containers: Containers,
    /// Connections that are to give their container id up to a rival.
    pub silent_holders: Vec<PeerId>,
    pub sightings: Sightings,
    /// The stored configuration was sealed with another key, so nothing is served until it has been given anew.
    pub lacks_secrets: bool,
    pub temporaries: FxHashMap<DestinationId, PeerId>,
    pub seats: FxHashMap<Seat, (PeerId, LinkId)>,
    /// Links that have lost their seat to a newer one.
    pub unseated: Vec<(PeerId, LinkId)>,
    /// Links whose next chunk is being read.
    pub awaiting_chunks: Vec<(PeerId, LinkId)>,
    /// Connections that have not logged in yet, oldest first.
    pub strangers: BTreeSet<PeerId>,
    /// Held for messages whose last frame has not come.
    pub partial_bytes: usize,
    /// Held for messages that wait for their consumers' sockets.
    pub queued_bytes: usize,
    pub counters: Counters,
}

impl Hub {
    pub(crate) fn new(engine: Engine, store_id: u128, now_ms: u64) -> Self {
        Self {
            now_ms,
            store_id: format!("{store_id:032x}"),
            engine,
            members: Members::default(),
            mirrors: FxHashMap::default(),
            tours: FxHashMap::default(),
            pending: Slab::new(),
            directory: Directory::new(),
            pools: Pools::default(),
            consumers: FxHashMap::default(),
            containers: Containers::default(),
            silent_holders: Vec::new(),
            sightings: Sightings::default(),
            lacks_secrets: false,
            temporaries: FxHashMap::default(),
            seats: FxHashMap::default(),
            unseated: Vec::new(),
            awaiting_chunks: Vec::new(),
            strangers: BTreeSet::new(),
            partial_bytes: 0,
            queued_bytes: 0,
            counters: Counters::default(),
        }
    }

    /// With every connection gone, drops what was still owed to them or to other threads.
    pub(super) fn forget_clients(&mut self) {
        self.pending.clear();
        self.unseated.clear();
        self.awaiting_chunks.clear();
        self.pools = Pools::default();
        self.members = Members::default();
    }

    pub(super) fn set_store_id(&mut self, store_id: u128) {
        self.store_id = format!("{store_id:032x}");
    }

    /// Returns the connection that has to make room for the new one.
    pub(super) fn count_accepted(&mut self) -> Option<PeerId> {
        self.counters.accepted_connections += 1;
        if self.strangers.len() < STRANGERS_MAX {
            return None;
        }
        self.counters.refused_connections += 1;
        self.strangers.first().copied()
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.engine.revision().0 > 0 && !self.lacks_secrets
    }

    pub(crate) fn ticket(&mut self, pending: Pending) -> Ticket {
        Ticket(self.pending.insert(pending) as u64)
    }

    pub(crate) fn redeem(&mut self, ticket: Ticket) -> Option<Pending> {
        self.pending.try_remove(ticket.0 as usize)
    }

    /// Does `pending` once all that has been proposed is applied, and if `sync`, on the disk.
    pub(crate) fn barrier(&mut self, pending: Pending, sync: bool) {
        let ticket = self.ticket(pending);
        self.engine.barrier(ticket, sync);
    }

    /// Gives the seat to a link. Returns false if another link has to leave it first.
    pub(crate) fn take_seat(&mut self, seat: Seat, link: (PeerId, LinkId)) -> bool {
        let other = self.seats.insert(seat, link).filter(|holder| *holder != link);
        self.unseated.extend(other);
        other.is_none()
    }

    pub(crate) fn leave_seat(&mut self, seat: Seat, link: (PeerId, LinkId)) {
        if self.seats.get(&seat) == Some(&link) {
            self.seats.remove(&seat);
        }
    }
}
