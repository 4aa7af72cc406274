//! Delimits encoded values on a byte stream.

use serde::Serialize;

/// A frame is its length in four bytes, followed by one encoded value.
///
/// Replicas write the length little-endian, and members big-endian. Neither can change, because released versions read
/// it that way.
#[derive(Clone, Copy, Debug)]
pub enum Framing {
    LittleEndian,
    BigEndian,
}

impl Framing {
    const PREFIX_BYTES: usize = 4;

    /// Appends a frame to `bytes`, and returns the length of its value.
    pub fn append(self, value: &impl Serialize, bytes: &mut Vec<u8>) -> usize {
        let start = bytes.len() + Self::PREFIX_BYTES;
        bytes.resize(start, 0);
        crate::encode_into(value, bytes);
        let length = bytes.len() - start;
        let prefix = match self {
            Self::LittleEndian => (length as u32).to_le_bytes(),
            Self::BigEndian => (length as u32).to_be_bytes(),
        };
        bytes[start - Self::PREFIX_BYTES..start].copy_from_slice(&prefix);
        length
    }

    /// The length of the value that follows `prefix`. Check it against a limit before allocating for the value.
    pub fn length(self, prefix: [u8; Self::PREFIX_BYTES]) -> usize {
        match self {
            Self::LittleEndian => u32::from_le_bytes(prefix) as usize,
            Self::BigEndian => u32::from_be_bytes(prefix) as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frame_is_its_length_in_the_chosen_byte_order_and_then_its_value() {
        for (framing, prefix) in [(Framing::LittleEndian, [2, 0, 0, 0]), (Framing::BigEndian, [0, 0, 0, 2])] {
            let mut bytes = vec![9];
            assert_eq!(framing.append(&300u64, &mut bytes), 2);
            assert_eq!(bytes, [&[9][..], &prefix, &[0xac, 0x02]].concat());
            assert_eq!(framing.length(prefix), 2);
        }
    }
}
