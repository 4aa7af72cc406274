//! Makes a damaged store open again, by giving up what cannot be read.

use std::collections::BTreeSet;

use weir_format::DecodeError;
use weir_store::{Segments, Sequences, StoreError, Volume};

use crate::format::Command;
use crate::recovery::{Recovered, recover};
use crate::{BlobId, DestinationId, Facts, Message};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Salvaged {
    /// What is wrong, file by file.
    pub findings: Vec<String>,
    /// Stored messages that cannot be read, by address. What a damaged log entry held is not known, so not counted.
    pub lost: Vec<(String, u64)>,
    pub kept: u64,
}

/// Checks every stored byte. With `repair` it then drops what is damaged, and writes a clean checkpoint.
pub fn salvage(volume: &Volume, seed: u64, repair: bool) -> Result<Salvaged, StoreError> {
    let mut report = Salvaged::default();
    let mut recovered = recover(volume, seed, Some(&mut report.findings))?;
    recovered.ledger.apply(Command::Restart);
    let mut whole_blobs = BTreeSet::new();
    let mut chunk_bytes = std::collections::BTreeMap::new();
    // Chunks have the lowest id, so they are checked before the messages that they belong to.
    for id in recovered.ledger.destinations.keys().copied().collect::<Vec<_>>() {
        let (mut sound, mut bytes) = (Sequences::default(), 0);
        visit(&recovered, id, &mut report.findings, |sequence, message| {
            let Facts { size, blob, .. } = *message.facts();
            if id == DestinationId::CHUNKS {
                chunk_bytes.insert(sequence, message.body().len() as u64);
            } else if blob.is_none_or(|blob| whole_blobs.contains(&(blob.id, blob.bytes))) {
                sound.insert(sequence);
                bytes += size;
            }
        })?;
        let ledger = &mut recovered.ledger;
        if id == DestinationId::CHUNKS {
            let length = |chunks: &Sequences| chunks.iter().map(|chunk| chunk_bytes.get(&chunk)).sum::<Option<u64>>();
            whole_blobs = ledger
                .blobs
                .iter()
                .filter_map(|(id, blob)| Some((*id, length(&blob.chunks)?)))
                .collect::<BTreeSet<(BlobId, u64)>>();
            continue;
        }
        let lost = ledger.destinations[&id].stored.without(&sound);
        lost.iter().for_each(|sequence| ledger.remove_everywhere(id, sequence, 0));
        ledger.effects.clear();
        ledger.destinations.entry(id).and_modify(|destination| destination.bytes = bytes);
        report.kept += sound.len();
        report.lost.extend((!lost.is_empty()).then(|| (ledger.destinations[&id].address.clone(), lost.len())));
    }
    report.findings.dedup();
    if repair {
        recovered.save()?;
    }
    Ok(report)
}

/// Shows `sound` each of a destination's messages that can be read.
fn visit(
    recovered: &Recovered,
    id: DestinationId,
    findings: &mut Vec<String>,
    mut sound: impl FnMut(u64, &Message),
) -> Result<(), StoreError> {
    let (stored, segments): (_, &Segments) = (&recovered.ledger.destinations[&id].stored, &recovered.store.segments);
    for page in recovered.store.pages.shelf(id.0) {
        let live: Vec<u64> = stored.from(page.first).take_while(|sequence| *sequence <= page.last).collect();
        match segments.read_heads(page).and_then(|heads| segments.read_messages(page, &heads, &live, usize::MAX)) {
            Ok(messages) => {
                for (sequence, message) in messages {
                    match message.map(Message::try_from) {
                        Some(Ok(message)) => sound(sequence, &message),
                        Some(Err(DecodeError::Malformed(fault))) => {
                            findings.push(format!("{}: {fault}", segments.path(page)))
                        }
                        Some(Err(too_new)) => return Err(StoreError::unreadable(segments.path(page), too_new)),
                        None => findings.push(format!("{}: a message fails its checksum", segments.path(page))),
                    }
                }
            }
            Err(StoreError::Damaged { file, fault }) => findings.push(format!("{file}: {fault}")),
            Err(error) => return Err(error),
        }
    }
    for (sequence, _) in recovered.buffer.fresh(id) {
        if let Some(message) = recovered.buffer.get(id, sequence).filter(|_| stored.contains(sequence)) {
            sound(sequence, message);
        }
    }
    Ok(())
}
