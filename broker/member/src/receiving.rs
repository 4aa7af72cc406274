//! The messages that come from one other member, and the reports on them.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use weir_engine::{Arrival, BlobId, CursorId, Engine, Fate, Landing, Message, Refusal};

use crate::agenda::Agenda;
use crate::format::{Frame, Report, Target, Transfer};
use crate::link::Link;

#[derive(Default)]
pub(crate) struct Receiving {
    /// Counts what is proposed too.
    last_number: u64,
    bytes: u64,
    /// The next transfer's large body so far, and why the rest of it is being dropped.
    blob: Option<BlobId>,
    blob_refusal: Option<Refusal>,
    /// No message may pass one that was refused.
    broken: FxHashSet<Arc<Target>>,
    /// Ordered copies that have gone back, until the lender knows. The next of their unit may be on its way.
    pub recalled: FxHashMap<u64, CursorId>,
    pub fates: Vec<(u64, Fate)>,
    refusal: Option<String>,
    /// The last number and the bytes that the other member has been told of.
    reported: (u64, u64),
}

impl Receiving {
    pub(crate) fn abandon_blob(&mut self, engine: &mut Engine) {
        self.blob.take().inspect(|blob| engine.abandon(*blob));
    }
}

/// What this member is willing to take.
#[derive(Clone, Copy)]
pub(crate) struct Welcome<'a> {
    pub leaving: bool,
    /// Those that have subscribers.
    pub mirrors: &'a FxHashSet<CursorId>,
}

impl Link {
    pub(crate) fn give_account(&mut self, engine: &Engine, agenda: &mut Agenda) {
        let account = engine.account(self.store);
        let arrived = account.arrived;
        self.receiving = Receiving { last_number: arrived, reported: (arrived, 0), ..Receiving::default() };
        self.say(agenda.gate(), Frame::Account(account));
    }

    /// While the disk is behind the sender hears nothing, and so stops at its window.
    pub(crate) fn report(&mut self, engine: &Engine, agenda: &mut Agenda) {
        let receiving = &mut self.receiving;
        let (arrived, bytes) = (engine.arrived(self.store), receiving.bytes);
        // Bytes alone are worth a report only for chunks. Those of a transfer go with its number.
        let grew =
            arrived != receiving.reported.0 || (bytes != receiving.reported.1 && arrived == receiving.last_number);
        if (grew || !receiving.fates.is_empty()) && !engine.is_congested() {
            receiving.reported = (arrived, bytes);
            let fates = std::mem::take(&mut receiving.fates);
            let refusal = receiving.refusal.take_if(|_| fates.iter().any(|(_, fate)| *fate == Fate::Refused));
            self.say(agenda.gate(), Frame::Report(Report { arrived, bytes, fates, refusal }));
        }
    }

    pub(crate) fn take_forget(&mut self, engine: &mut Engine, numbers: Vec<u64>) {
        numbers.iter().for_each(|number| _ = self.receiving.recalled.remove(number));
        engine.forget_returned(self.store, numbers);
    }

    pub(crate) fn take_chunk(&mut self, engine: &mut Engine, chunk: &Message) {
        let receiving = &mut self.receiving;
        receiving.bytes += chunk.sections().len() as u64;
        if receiving.blob_refusal.is_none() {
            let blob = *receiving.blob.get_or_insert_with(|| engine.begin_blob());
            receiving.blob_refusal = engine.land_chunk(blob, chunk).err();
        }
    }

    pub(crate) fn take_transfer(
        &mut self,
        engine: &mut Engine,
        agenda: &mut Agenda,
        welcome: Welcome<'_>,
        transfer: Transfer,
    ) -> Result<(), String> {
        let Transfer { number, target, origin, lent, fresh, history, message } = transfer;
        let (source, receiving) = (self.store, &mut self.receiving);
        if number != receiving.last_number + 1 {
            return Err(format!("it sent number {number} after {}", receiving.last_number));
        }
        receiving.last_number = number;
        receiving.bytes += message.as_ref().map_or(0, |message| message.sections().len() as u64);
        if fresh && !receiving.broken.is_empty() {
            receiving.broken.remove(&target);
        }
        let unwanted = matches!(*target, Target::Mirror(mirror) if !welcome.mirrors.contains(&mirror));
        let blob_refusal = receiving.blob_refusal.take();
        let stored = match (message, blob_refusal) {
            _ if unwanted || receiving.broken.contains(&target) => Err(None),
            (_, Some(refusal)) => Err(Some(refusal.to_string())),
            (None, _) => Err(None),
            (Some(message), None) => {
                let arrival = Arrival { source, number, message, blob: receiving.blob, history, origin };
                store(engine, &arrival, (&target, lent), welcome, &receiving.recalled)
            }
        };
        match stored {
            Ok(true) => (receiving.blob, agenda.received) = (None, agenda.received + 1),
            Ok(false) => engine.discard(source, number),
            Err(reason) => {
                engine.decline(source, number);
                receiving.refusal = reason.or(receiving.refusal.take());
                receiving.broken.retain(|old| !matches!(**old, Target::Mirror(it) if !welcome.mirrors.contains(&it)));
                receiving.broken.insert(target);
            }
        }
        receiving.abandon_blob(engine);
        Ok(())
    }
}

/// Returns false if the message is for a temporary destination that is gone. An error may have a reason worth showing.
fn store(
    engine: &mut Engine,
    arrival: &Arrival,
    (target, lent): (&Target, bool),
    welcome: Welcome<'_>,
    recalled: &FxHashMap<u64, CursorId>,
) -> Result<bool, Option<String>> {
    let landing = match target {
        Target::Temporary => {
            let place = arrival.message.note().and_then(|address| engine.find_for_client(address));
            match place.filter(|place| place.temporary && !place.stand_in) {
                Some(place) => Landing::Destination(place.id),
                None => return Ok(false),
            }
        }
        _ if welcome.leaving => return Err(None),
        Target::Mirror(mirror) => Landing::Borrowed(*mirror),
        Target::Declared(name) => {
            let place = name.find(engine).ok_or_else(|| format!("{:?} is not in service", name.address()))?;
            if lent { Landing::Borrowed(place.id.queue_cursor()) } else { Landing::Destination(place.id) }
        }
    };
    let may_pass = |cursor| arrival.message.facts().ordered && recalled.values().any(|recalled| *recalled == cursor);
    if matches!(landing, Landing::Borrowed(cursor) if may_pass(cursor)) {
        return Err(None);
    }
    engine.land(arrival, landing).map(|()| true).map_err(|refusal| Some(refusal.to_string()))
}
