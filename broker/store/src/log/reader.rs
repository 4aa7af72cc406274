//! Reads entries back while the log is being written, for a replica that is behind.

use bytes::Bytes;

use crate::format::{HEADER_BYTES, LOG_MAGIC, LOGS, LoggedEntry, RECORD_HEADER_BYTES, Record, u32_at};
use crate::volume::NamedFile;
use crate::{StoreError, Volume};

/// How much is read at a time, unless a single entry is larger. Reading whole files would make the allocator keep that
/// much memory for every thread that has read one.
const WINDOW_BYTES: u64 = 1 << 20;

/// Where a read ended, so that the next need not pass over the same records. It is void once the log is truncated.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    file: u64,
    offset: u64,
    index: u64,
}

/// Reads a run of consecutive entries that includes `index` and ends no later than `last`. The caller must have written
/// every entry up to `last`.
pub fn read_around(
    volume: &Volume,
    index: u64,
    last: u64,
    bookmark: Option<Bookmark>,
) -> Result<(Vec<LoggedEntry>, Option<Bookmark>), StoreError> {
    let files = LOGS.numbers_in(&volume.list()?);
    let (before, after) = files.split_at(files.partition_point(|first| *first <= index));
    let first = before.last().copied().unwrap_or(index);
    let file = volume.open(&LOGS.name(first))?;
    let last = after.first().map_or(last, |next| last.min(next - 1));
    let salt = file.header(LOG_MAGIC)?.check;
    let start = Bookmark { file: first, offset: HEADER_BYTES as u64, index: first };
    let mut position = bookmark.filter(|position| position.file == first && position.index <= index).unwrap_or(start);
    loop {
        let entries = read_window(&file, salt, &mut position, last)?;
        if entries.is_empty() {
            return Ok((search(&file, salt, index, last)?, None));
        }
        if position.index > index {
            return Ok((entries, Some(position)));
        }
    }
}

/// Reads the intact records that follow `position` without a gap, and moves `position` past them.
fn read_window(
    file: &NamedFile,
    salt: u32,
    position: &mut Bookmark,
    last: u64,
) -> Result<Vec<LoggedEntry>, StoreError> {
    let left = file.length()?.saturating_sub(position.offset);
    if left < RECORD_HEADER_BYTES as u64 {
        return Ok(Vec::new());
    }
    let first_bytes = RECORD_HEADER_BYTES as u64 + u64::from(u32_at(&file.read(position.offset, 4)?, 0));
    let window = Bytes::from(file.read(position.offset, first_bytes.max(WINDOW_BYTES).min(left) as usize)?);
    let (mut entries, mut end) = (Vec::new(), 0);
    while let Some(record) = Record::at(&window, end, salt)
        && record.index == position.index
        && record.index <= last
    {
        entries.push(record.logged(&window));
        end = record.end;
        position.index += 1;
    }
    position.offset += end as u64;
    Ok(entries)
}

/// Searches the whole file for the run that includes `index`, skipping whatever is not a record.
fn search(file: &NamedFile, salt: u32, index: u64, last: u64) -> Result<Vec<LoggedEntry>, StoreError> {
    let bytes = Bytes::from(file.read_all()?);
    let mut entries: Vec<LoggedEntry> = Vec::new();
    for record in Record::search(&bytes, HEADER_BYTES, salt).take_while(|record| record.index <= last) {
        // A power cut may have left a gap among the entries that a checkpoint covers.
        if entries.last().is_some_and(|previous| previous.index + 1 != record.index) {
            if record.index > index {
                break;
            }
            entries.clear();
        }
        entries.push(record.logged(&bytes));
        if record.index == last {
            break;
        }
    }
    if entries.binary_search_by_key(&index, |entry| entry.index).is_err() {
        return Err(file.damaged(format!("entry {index} fails its checksum")));
    }
    Ok(entries)
}
