//! What the store reads back.

use std::sync::Arc;

use weir_simulation::{Node, sample};
use weir_store::disk::{Disk, SimulatedDisk};
use weir_store::{Entry, EntryKind, LoggedEntry, Store, StoreOpener, Volume};

/// Each four bytes damage the sample store: a file, an offset in it, and the bits to flip.
pub fn files(input: &[u8]) {
    let disk = sample::write();
    let names: Vec<String> = disk.list().unwrap().into_iter().filter(|name| name != "reserve").collect();
    for &[file, high, low, bits] in input.as_chunks().0.iter().take(16) {
        let (file, mut byte) = (disk.open(&names[usize::from(file) % names.len()]).unwrap(), [0]);
        let offset = u64::from(u16::from_be_bytes([high, low])) % file.length().unwrap();
        file.read_at(offset, &mut byte).unwrap();
        file.write_at(offset, &[byte[0] ^ bits]).unwrap();
    }
    _ = Node::start(&disk, 0, sample::NOW_MS);
    if weir_engine::salvage(&volume(&disk), 0, true).is_ok() {
        Node::start(&disk, 0, sample::NOW_MS).expect("a salvaged store opens").settle(sample::NOW_MS);
    }
}

/// The input is an entry of the log with good checksums, which is how it gets past them to the decoder.
pub fn entry(input: &[u8]) {
    let disk = sample::write();
    let mut log = open(&disk, |_| ()).log;
    let mut entry = Entry::new(EntryKind::Commands, 1, log.last_index() + 1, Vec::new());
    entry.buffer().extend(input);
    log.commit(&mut [(entry, true)]).unwrap();
    _ = weir_engine::salvage(&volume(&disk), 0, false);
}

pub fn example_entry() -> Vec<u8> {
    let mut entries = Vec::new();
    open(&sample::write(), |payload| entries.push(payload.to_vec()));
    // The first is the configuration, which is long and only JSON.
    entries[1..].concat()
}

fn open(disk: &SimulatedDisk, mut visit: impl FnMut(&[u8])) -> Store {
    let replayed = StoreOpener::new(volume(disk), 0).unwrap().replay(None, |LoggedEntry { payload, .. }| {
        visit(payload);
        Ok(())
    });
    replayed.unwrap()
}

fn volume(disk: &SimulatedDisk) -> Volume {
    Volume::new(Arc::new(disk.clone())).unwrap()
}
