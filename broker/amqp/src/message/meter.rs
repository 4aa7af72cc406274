use super::section;
use crate::codec::{DecodeError, Reader, Width};

/// Enough for a section's descriptor in its longest symbolic form, or for a type code with its length.
const PREFIX_BYTES_MAX: usize = 40;

/// Measures a message's body and footer as they stream past, and checks that they are whole sections.
#[derive(Clone, Debug, Default)]
pub struct BodyMeter {
    /// The start of a descriptor or value that was cut off by the end of the last input.
    prefix: Vec<u8>,
    section: u64,
    /// How many values remain in this section. It starts at one, and each nested descriptor adds one.
    values_left: u32,
    described: bool,
    content_left: u64,
    payload_bytes: u64,
    total_bytes: u64,
}

impl BodyMeter {
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<(), DecodeError> {
        self.total_bytes += bytes.len() as u64;
        while !bytes.is_empty() {
            let skipped = self.content_left.min(bytes.len() as u64);
            let used = if skipped > 0 {
                self.content_left -= skipped;
                skipped as usize
            } else {
                self.next_prefix(bytes)?
            };
            bytes = &bytes[used..];
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<(), DecodeError> {
        let whole = self.prefix.is_empty() && self.values_left == 0 && self.content_left == 0;
        if whole { Ok(()) } else { Err(DecodeError::Truncated) }
    }

    /// The content of data sections and of a string or binary value; for any other body, its encoded value.
    /// It includes what is announced and still to come.
    pub fn payload_bytes(&self) -> u64 {
        self.payload_bytes
    }

    /// The size of the footer, and of the descriptors and length prefixes around the payload.
    pub fn other_bytes(&self) -> u64 {
        self.total_bytes + self.content_left - self.payload_bytes
    }

    /// Returns how much of `bytes` it used.
    fn next_prefix(&mut self, bytes: &[u8]) -> Result<usize, DecodeError> {
        let mut prefix = std::mem::take(&mut self.prefix);
        let held = prefix.len();
        let fresh = &bytes[..bytes.len().min(PREFIX_BYTES_MAX - held)];
        if held > 0 {
            prefix.extend_from_slice(fresh);
        }
        match self.read_prefix(if held > 0 { &prefix } else { fresh }) {
            Ok(length) => Ok(length - held),
            Err(DecodeError::Truncated) if held + fresh.len() < PREFIX_BYTES_MAX => {
                self.prefix = if held > 0 { prefix } else { fresh.to_vec() };
                Ok(fresh.len())
            }
            Err(error) => Err(error),
        }
    }

    fn read_prefix(&mut self, bytes: &[u8]) -> Result<usize, DecodeError> {
        if self.values_left == 0 {
            let mut reader = Reader::new(bytes);
            let code = reader.descriptor()?;
            let follows = match code {
                section::DATA | section::SEQUENCE => self.section == 0 || self.section == code,
                section::VALUE => self.section == 0,
                _ => code == section::FOOTER && self.section != code,
            };
            if !follows {
                return Err(DecodeError::Expected("a body of one kind, then at most a footer"));
            }
            self.section = code;
            self.values_left = 1;
            self.described = false;
            return Ok(bytes.len() - reader.rest().len());
        }
        let code = bytes[0];
        if self.section == section::DATA && !matches!(code, 0xa0 | 0xb0 | 0x40) {
            return Err(DecodeError::Expected("binary in a data section"));
        }
        let width = if code == 0 { None } else { Some(Width::of(code)?) };
        let (length, content) = match width {
            None => (1, 0),
            Some(Width::Fixed(content)) => (1, content as u64),
            Some(Width::Prefixed(width)) => {
                let size = bytes.get(1..=width).ok_or(DecodeError::Truncated)?;
                (1 + width, size.iter().fold(0, |size, byte| size << 8 | u64::from(*byte)))
            }
        };
        self.described |= code == 0;
        self.values_left = if code == 0 { self.values_left.saturating_add(1) } else { self.values_left - 1 };
        self.content_left = content;
        let bare = !self.described && matches!(code, 0x40 | 0xa0 | 0xb0 | 0xa1 | 0xb1);
        if self.section != section::FOOTER {
            self.payload_bytes += content + if bare { 0 } else { length as u64 };
        }
        Ok(length)
    }
}
