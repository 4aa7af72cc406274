//! Makes a damaged store open again, by giving up what cannot be read.

use std::collections::{BTreeMap, BTreeSet};

use weir_format::DecodeError;
use weir_store::{Sequences, StoreError, Volume};

use crate::format::{BlobId, Command, DestinationId, Message, Metadata};
use crate::recovery::{Recovered, recover};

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
    let whole_blobs = whole_blobs(&recovered, &mut report.findings)?;
    let ids: Vec<_> = recovered.ledger.destinations().map(|(id, _)| id).collect();
    for id in ids.into_iter().filter(|id| *id != DestinationId::CHUNKS) {
        let (mut sound, mut bytes) = (Sequences::default(), 0);
        visit(&recovered, id, &mut report.findings, |sequence, message| {
            let Metadata { size, blob, .. } = *message.metadata();
            if blob.is_none_or(|blob| whole_blobs.contains(&(blob.id, blob.bytes))) {
                sound.insert(sequence);
                bytes += size;
            }
        })?;
        let Some(destination) = recovered.ledger.destination(id) else { continue };
        let lost = destination.stored().without(&sound);
        report.kept += sound.len();
        if !lost.is_empty() {
            report.lost.push((destination.address().into(), lost.len()));
        }
        recovered.ledger.drop_unreadable(id, &lost, bytes);
    }
    report.findings.dedup();
    if repair {
        recovered.save()?;
    }
    Ok(report)
}

/// The large bodies whose chunks can all be read, each with its length.
fn whole_blobs(recovered: &Recovered, findings: &mut Vec<String>) -> Result<BTreeSet<(BlobId, u64)>, StoreError> {
    let mut chunk_bytes = BTreeMap::new();
    visit(recovered, DestinationId::CHUNKS, findings, |sequence, chunk| {
        chunk_bytes.insert(sequence, chunk.body().len() as u64);
    })?;
    let length = |chunks: &Sequences| chunks.iter().map(|chunk| chunk_bytes.get(&chunk)).sum::<Option<u64>>();
    Ok(recovered.ledger.blobs().filter_map(|(id, chunks)| Some((id, length(chunks)?))).collect())
}

/// Shows `sound` each of a destination's messages that can be read.
fn visit(
    recovered: &Recovered,
    id: DestinationId,
    findings: &mut Vec<String>,
    mut sound: impl FnMut(u64, &Message),
) -> Result<(), StoreError> {
    let Some(destination) = recovered.ledger.destination(id) else { return Ok(()) };
    let (stored, segments) = (destination.stored(), &recovered.store.segments);
    for page in recovered.store.pages.of_destination(recovered.ledger.site().generation.key(id)) {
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
    for (sequence, _) in recovered.cache.fresh(id) {
        if stored.contains(sequence)
            && let Some(message) = recovered.cache.get(id, sequence)
        {
            sound(sequence, message);
        }
    }
    Ok(())
}
