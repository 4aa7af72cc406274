//! What the broker writes, as values that a test can keep.

use weir_amqp::Error;
use weir_amqp::frame::{Attach, Begin, Detach, Disposition, Flow, Open, Performative, Sasl};

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    /// A protocol header.
    Header([u8; 8]),
    Empty,
    Sasl(Sasl),
    Open(Box<Open>),
    Begin(Begin),
    Attach(Box<Attach>),
    Flow(Flow),
    Transfer {
        handle: u32,
        id: Option<u32>,
        tag: Vec<u8>,
        settled: bool,
        more: bool,
        aborted: bool,
        payload: Vec<u8>,
    },
    Disposition(Disposition),
    Detach(Detach),
    End(Option<Error>),
    Close(Option<Error>),
}

impl Frame {
    /// Takes a whole frame from the front of `bytes`, with its channel.
    pub(super) fn take(bytes: &mut &[u8]) -> Option<(u16, Self)> {
        let header = *bytes.first_chunk::<8>()?;
        if header.starts_with(b"AMQP") {
            *bytes = &bytes[header.len()..];
            return Some((0, Self::Header(header)));
        }
        let [a, b, c, d, offset, _, high, low] = header;
        let body = &bytes.split_off(..u32::from_be_bytes([a, b, c, d]) as usize)?[usize::from(offset) * 4..];
        Some((u16::from_be_bytes([high, low]), if body.is_empty() { Self::Empty } else { Self::decode(body) }))
    }

    fn decode(body: &[u8]) -> Self {
        match Performative::decode(body).expect("the broker writes only valid frames") {
            Performative::Sasl(sasl) => Self::Sasl(sasl),
            Performative::Open(open) => Self::Open(open),
            Performative::Begin(begin) => Self::Begin(begin),
            Performative::Attach(attach) => Self::Attach(attach),
            Performative::Flow(flow) => Self::Flow(flow),
            Performative::Transfer(transfer, payload) => Self::Transfer {
                handle: transfer.handle,
                id: transfer.delivery_id,
                tag: transfer.tag.to_vec(),
                settled: transfer.settled,
                more: transfer.more,
                aborted: transfer.aborted,
                payload: payload.to_vec(),
            },
            Performative::Disposition(disposition) => Self::Disposition(disposition),
            Performative::Detach(detach) => Self::Detach(detach),
            Performative::End(error) => Self::End(error),
            Performative::Close(error) => Self::Close(error),
        }
    }

    pub(super) fn handle_mut(&mut self) -> Option<&mut u32> {
        match self {
            Self::Attach(attach) => Some(&mut attach.handle),
            Self::Flow(flow) => flow.handle.as_mut(),
            Self::Transfer { handle, .. } | Self::Detach(Detach { handle, .. }) => Some(handle),
            _ => None,
        }
    }
}
