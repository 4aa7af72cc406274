//! Finding manifest files, and decoding them whichever way an editor saved them.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::Problem;

/// Room for tens of thousands of resources.
const FILE_BYTES_MAX: u64 = 32 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub path: PathBuf,
    bytes: Vec<u8>,
}

/// Reads each path: a file, the manifests directly inside a folder, or `-` for standard input.
pub fn read_files(paths: &[PathBuf]) -> Result<Vec<File>, Vec<Problem>> {
    let mut files = Vec::new();
    for path in paths {
        let listed = if path.is_dir() { list(path) } else { Ok(vec![path.clone()]) };
        for path in listed.map_err(|error| vec![Problem::new(path, error)])? {
            let bytes = read(&path).map_err(|error| vec![Problem::new(&path, error)])?;
            files.push(File { path, bytes });
        }
    }
    Ok(files)
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        // Editors keep locks and drafts in hidden files.
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let manifest = path.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known)));
        if manifest && !hidden && !path.is_dir() {
            paths.push(path);
        }
    }
    if paths.is_empty() {
        return Err(io::Error::other("the folder holds no .yaml, .yml or .json file, and its subfolders are not read"));
    }
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(fs::File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES_MAX {
        return Err(io::Error::other(format!("the file is larger than {} MiB; split it", FILE_BYTES_MAX >> 20)));
    }
    Ok(bytes)
}

impl File {
    pub(super) fn is_blank(&self) -> bool {
        self.text().is_ok_and(|text| text.trim().is_empty())
    }

    /// The text, with plain line breaks and no byte-order marks.
    pub(super) fn text(&self) -> Result<String, String> {
        let text = match self.bytes[..] {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => return Err("is UTF-32; save it as UTF-8".into()),
            [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(&self.bytes, u16::from_le_bytes)?,
            [0xFE, 0xFF, ..] | [0, ..] => utf16(&self.bytes, u16::from_be_bytes)?,
            _ => String::from_utf8(self.bytes.clone()).map_err(|error| {
                let before = &self.bytes[..error.utf8_error().valid_up_to()];
                format!("line {} is not UTF-8; save the file as UTF-8", before.split(|byte| *byte == b'\n').count())
            })?,
        };
        // Files that were joined have a mark at the start of each part.
        Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n"))
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    match text {
        Ok(text) if rest.is_empty() => Ok(text),
        _ => Err("starts like UTF-16, but is not; save it as UTF-8".into()),
    }
}
