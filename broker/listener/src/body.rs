//! A message's body as the body of a request.

use weir_amqp::codec::{Item, Reader};
use weir_amqp::message::section;

use crate::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BodyFormat {
    Empty,
    Text,
    Bytes,
    /// A map, a list or another single value.
    Json,
    /// The sections as they are encoded, for what has no other form.
    Amqp,
}

/// Turns the sections after the head into content, piece by piece.
pub(crate) struct BodyDecoder {
    pub format: BodyFormat,
    /// The start of a section that the input broke off in.
    prefix: Vec<u8>,
    content_left: usize,
    /// Sections of content that have begun.
    pub sections: u32,
    in_footer: bool,
}

impl BodyDecoder {
    /// Takes what has come of the body, and returns the content of that.
    pub(crate) fn begin(start: &[u8], complete: bool) -> (Self, Vec<u8>) {
        let mut reader = Reader::new(start);
        let format = match (reader.descriptor().ok(), reader.rest().first()) {
            (None | Some(section::FOOTER), _) | (Some(section::VALUE), Some(0x40)) => BodyFormat::Empty,
            (Some(section::DATA), _) | (Some(section::VALUE), Some(0xa0 | 0xb0)) => BodyFormat::Bytes,
            (Some(section::VALUE), Some(0xa1 | 0xb1)) => BodyFormat::Text,
            _ => BodyFormat::Amqp,
        };
        let mut decoder = Self { format, prefix: Vec::new(), content_left: 0, sections: 0, in_footer: false };
        let mut content = Vec::new();
        if format == BodyFormat::Amqp && complete && to_json(start, &mut content).is_some() {
            decoder.format = BodyFormat::Json;
        } else {
            content.clear();
            decoder.feed(start, &mut content);
        }
        (decoder, content)
    }

    /// How much content is still to come, if the first section is the only one. Nothing says whether it is.
    pub(crate) fn announced_bytes(&self) -> Option<usize> {
        if self.sections == 1 && self.content_left > 0 { Some(self.content_left) } else { None }
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8], content: &mut Vec<u8>) {
        if self.format == BodyFormat::Amqp {
            return content.extend_from_slice(bytes);
        }
        while !self.in_footer && self.format != BodyFormat::Empty && !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(self.content_left.clamp(1, bytes.len()));
            if self.content_left > 0 {
                self.content_left -= taken.len();
                content.extend_from_slice(taken);
            } else {
                self.prefix.extend_from_slice(taken);
                self.read_prefix();
            }
            bytes = rest;
        }
    }

    /// The broker has checked that the sections are whole, so a prefix that cannot be read is only incomplete.
    fn read_prefix(&mut self) {
        let mut reader = Reader::new(&self.prefix);
        let Ok(code) = reader.descriptor() else { return };
        self.in_footer = code == section::FOOTER;
        self.content_left = match *reader.rest() {
            [0x40] => 0,
            [0xa0 | 0xa1, length] => length.into(),
            [0xb0 | 0xb1, a, b, c, d] => u32::from_be_bytes([a, b, c, d]) as usize,
            _ => return,
        };
        self.sections += 1;
        self.prefix.clear();
    }
}

/// A value as it is, and the members of all sequence sections as one array.
fn to_json(body: &[u8], output: &mut Vec<u8>) -> Option<()> {
    let mut reader = Reader::new(body);
    if reader.descriptor().ok()? == section::VALUE {
        return json::write(reader.item().ok()?, body.len(), output);
    }
    output.push(b'[');
    loop {
        let Item::List(members) = reader.item().ok()? else { return None };
        for member in members {
            if output.len() > 1 {
                output.push(b',');
            }
            json::write(member.ok()?, body.len(), output)?;
        }
        if reader.descriptor().ok() != Some(section::SEQUENCE) {
            output.push(b']');
            return Some(());
        }
    }
}

#[cfg(test)]
mod tests {
    use weir_amqp::codec::Writer;

    use super::*;

    #[test]
    fn content_is_the_same_wherever_the_input_breaks_off() {
        let mut body = Vec::new();
        let mut writer = Writer::new(&mut body);
        writer.descriptor(section::DATA).binary(b"ab").descriptor(section::DATA).binary(b"");
        writer.descriptor(section::DATA).binary(&[7; 300]).descriptor(section::FOOTER).map(|_| ());
        for at in 4..body.len() {
            let (mut decoder, mut content) = BodyDecoder::begin(&body[..at], false);
            decoder.feed(&body[at..], &mut content);
            assert_eq!(content, [b"ab".as_slice(), &[7; 300]].concat(), "{at}");
        }
    }
}
