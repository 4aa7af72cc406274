//! Opening a store: the last checkpoint, then the log after it.

use weir_format::DecodeError;
use weir_store::{Coverage, EntryKind, Logged, Manifest, Mark, Opening, Store, StoreError, Volume};

use crate::Engine;
use crate::buffer::{Buffer, Cause};
use crate::checkpoints::Checkpoints;
use crate::format::decode_entry;
use crate::ledger::{Effect, Ledger};

/// A broker that has never had replicas has had no election, so all its entries have this term.
const FIRST_TERM: u64 = 1;

pub(crate) struct Recovered {
    pub ledger: Ledger,
    pub buffer: Buffer,
    pub store: Store,
    pub applied: Coverage,
    pub log_bytes: u64,
}

/// Applies an entry that nobody here waits for: one from before a restart, or from another replica.
pub(crate) fn replay(ledger: &mut Ledger, buffer: &mut Buffer, entry: &Logged) -> Result<(), DecodeError> {
    if entry.kind != EntryKind::Commands {
        return Ok(());
    }
    for command in decode_entry(&entry.payload)? {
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
}

pub(crate) fn restore(manifest: &Manifest) -> Result<(Ledger, Buffer), DecodeError> {
    let mut buffer = Buffer::default();
    buffer.set_pages(manifest.pages.clone(), &[]);
    Ok((Ledger::restore(&manifest.state)?, buffer))
}

pub(crate) fn recover(volume: &Volume, seed: u64, salvage: Option<&mut Vec<String>>) -> Result<Recovered, StoreError> {
    let opening = Opening::new(volume.clone(), seed)?;
    let (mut ledger, mut buffer) = restore(opening.manifest()).map_err(|error| opening.unreadable(error))?;
    let (mut applied, mut log_bytes) = (opening.manifest().covers.clone(), 0);
    let store = opening.replay(salvage, |entry| {
        log_bytes += entry.payload.len() as u64;
        applied.advance(entry);
        replay(&mut ledger, &mut buffer, entry)
    })?;
    applied.index = store.log.last_index();
    buffer.reads.counts[Cause::Recovery as usize] = store.files_read;
    Ok(Recovered { ledger, buffer, store, applied, log_bytes })
}

/// The survivor of a lost majority may not know that a number came back, and was perhaps used again. So the number
/// proves nothing, and its message is kept even if that delivers it twice.
fn recover_survivor(volume: &Volume, seed: u64) -> Result<Recovered, StoreError> {
    let mut recovered = recover(volume, seed, None)?;
    if volume.is_marked(Mark::Recover)? {
        recovered.ledger.forget_assignments();
    }
    Ok(recovered)
}

impl Engine {
    /// Opens the store on `volume`, which blocks, for a broker without replicas. Serve clients once the engine
    /// [is idle](Self::is_idle): it starts by ending what the last process left open. `seed` must be unpredictable.
    pub fn recover(volume: &Volume, seed: u64, now_ms: u64) -> Result<(Self, Store), StoreError> {
        if volume.is_marked(Mark::Recover)? {
            recover_survivor(volume, seed)?.save()?;
        }
        let Recovered { ledger, buffer, store, applied, log_bytes } = recover(volume, seed, None)?;
        let (term, index) = (applied.term.max(FIRST_TERM), applied.index);
        let checkpoints = Checkpoints::new(volume.sizes(), volume.room()?, applied, log_bytes, now_ms);
        let mut engine = Self::new(ledger, buffer, checkpoints, now_ms);
        engine.start(term, index);
        Ok((engine, store))
    }

    /// Opens the store of a replica, which follows. Nothing after the checkpoint is applied, since only the group knows
    /// how much of the log is committed.
    pub fn recover_replica(volume: &Volume, seed: u64, now_ms: u64) -> Result<(Self, Store), StoreError> {
        let opening = Opening::new(volume.clone(), seed)?;
        let (ledger, mut buffer) = restore(opening.manifest()).map_err(|error| opening.unreadable(error))?;
        let applied = opening.manifest().covers.clone();
        let store = opening.replay(None, |_| Ok(()))?;
        buffer.reads.counts[Cause::Recovery as usize] = store.files_read;
        let checkpoints = Checkpoints::new(volume.sizes(), volume.room()?, applied, 0, now_ms);
        let mut engine = Self::new(ledger, buffer, checkpoints, now_ms);
        engine.follow_configuration();
        Ok((engine, store))
    }
}

/// Takes the whole log for committed, and ends it with an entry that names new replicas, in a new term, which it
/// returns.
pub fn set_membership(volume: &Volume, seed: u64, payload: Vec<u8>) -> Result<u64, StoreError> {
    let mut recovered = recover_survivor(volume, seed)?;
    let applied = &mut recovered.applied;
    let (term, index) = (applied.term + 1, applied.index + 1);
    applied.advance(&Logged { kind: EntryKind::Membership, term, index, payload: payload.into() });
    recovered.save().map(|()| term)
}

impl Recovered {
    /// Writes a checkpoint of all that is applied, and drops the log.
    pub(crate) fn save(self) -> Result<(), StoreError> {
        let Self { mut ledger, buffer, mut store, applied, .. } = self;
        let state = ledger.save();
        let shelves = ledger.destinations.iter().map(|(id, destination)| {
            let stored = |(sequence, _): &(u64, _)| destination.stored.contains(*sequence);
            destination.shelf(*id, buffer.fresh(*id).into_iter().filter(stored).collect())
        });
        let shelves = shelves.collect();
        store.checkpointer.run(&weir_store::Snapshot { covers: applied, state, shelves, short_of_space: false })?;
        store.checkpointer.collect()?;
        store.log.seal()
    }
}
