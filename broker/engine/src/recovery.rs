//! Opening a store: the last checkpoint, then the log after it.

use weir_store::{Opening, Store, StoreError, Volume};

use crate::Engine;
use crate::buffer::{Buffer, Cause};
use crate::checkpoints::Checkpoints;
use crate::journal::Journal;
use crate::ledger::{self, At, Command, Effect, Ledger};

/// One replica needs no elections, so all its entries have this term.
const FIRST_TERM: u64 = 1;

pub(crate) struct Recovered {
    pub ledger: Ledger,
    pub buffer: Buffer,
    pub store: Store,
    pub log_bytes: u64,
}

pub(crate) fn recover(volume: &Volume, seed: u64, salvage: Option<&mut Vec<String>>) -> Result<Recovered, StoreError> {
    let opening = Opening::new(volume.clone(), seed)?;
    let mut ledger = Ledger::restore(opening.state()).map_err(|fault| opening.damaged(fault))?;
    let (mut buffer, mut log_bytes) = (Buffer::default(), 0);
    let store = opening.replay(salvage, |payload| {
        log_bytes += payload.len() as u64;
        for command in ledger::decode(payload)? {
            ledger.apply(command);
            for effect in ledger.effects.drain(..) {
                match effect {
                    Effect::Stored { destination, sequence, message } => buffer.insert(destination, sequence, message),
                    Effect::Freed { destination, sequence, .. } => buffer.remove(destination, sequence),
                    Effect::DestinationDropped { id, .. } => buffer.drop_shelf(id),
                    _ => {}
                }
            }
        }
        Ok(())
    })?;
    buffer.set_pages(store.pages.clone(), &[]);
    buffer.reads.counts[Cause::Recovery as usize] = store.files_read;
    Ok(Recovered { ledger, buffer, store, log_bytes })
}

impl Engine {
    /// Opens the store on `volume`, which blocks. Serve clients once the engine [is idle](Self::is_idle): it starts
    /// by ending what the last process left open. `seed` must be unpredictable.
    pub fn recover(volume: &Volume, seed: u64, now_ms: u64) -> Result<(Self, Store), StoreError> {
        let Recovered { ledger, buffer, store, log_bytes } = recover(volume, seed, None)?;
        let mut engine = Self {
            now_ms,
            next_id: ledger.next_id,
            ledger,
            journal: Journal::new(store.last_term.max(FIRST_TERM), store.log.last_index()),
            buffer,
            checkpoints: Checkpoints::new(volume.sizes(), volume.room()?, log_bytes, now_ms),
            events: Default::default(),
            views: Default::default(),
            lanes: Default::default(),
            addresses: Default::default(),
            subscriptions: Default::default(),
            subscribing: Vec::new(),
            awake: Vec::new(),
            consumers: 0,
            timers: Default::default(),
            stalled_timers: Vec::new(),
            queued_timers: Default::default(),
            transactions: Default::default(),
            jobs: Vec::new(),
            waiting: Default::default(),
            pools: Vec::new(),
            charged: Default::default(),
            armed: Default::default(),
            configuring: false,
            destroyed_messages: 0,
        };
        engine.build_views();
        engine.journal.propose(Command::Restart);
        engine.journal.require_sync();
        Ok((engine, store))
    }

    fn build_views(&mut self) {
        let mut lanes = Vec::new();
        for (&destination, state) in &self.ledger.destinations {
            for (&cursor, state) in &state.cursors {
                let at = At { destination, cursor };
                let durable =
                    state.subscription.as_ref().filter(|subscription| subscription.key.durable && !state.closing);
                self.subscriptions.extend(durable.map(|subscription| (subscription.key.clone(), at)));
                lanes.push(at);
            }
        }
        self.ledger.destinations.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.add_view(id));
        lanes.into_iter().for_each(|at| self.add_lane(at));
        for (id, count) in
            self.ledger.destinations.iter().map(|(id, found)| (*id, found.uncommitted.len())).collect::<Vec<_>>()
        {
            self.count_removal(id, crate::view::Removal::RolledBack, count);
        }
        self.configured();
    }
}
