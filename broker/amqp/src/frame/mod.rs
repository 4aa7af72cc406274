//! Frames and the composite types that they carry.

mod link;
mod opening;
mod sasl;
mod state;
mod terminus;

pub use link::{Attach, Detach, Disposition, Flow, Role, SettleMode, Transfer};
pub use opening::{Begin, Open};
pub use sasl::{Sasl, SaslCode};
pub use state::{Control, DeliveryState, Outcome};
pub use terminus::{NO_LOCAL_FILTER, SELECTOR_FILTER, Source, Target};

use crate::Error;
use crate::codec::{DecodeError, Fields, Reader, Writer};

pub(crate) const HEADER_BYTES: usize = 8;
pub(crate) const AMQP_FRAME: u8 = 0;
pub(crate) const SASL_FRAME: u8 = 1;

/// The body of a frame.
pub enum Performative<'a> {
    Open(Box<Open>),
    Begin(Begin),
    Attach(Box<Attach>),
    Flow(Flow),
    Transfer(Transfer<'a>, &'a [u8]),
    Disposition(Disposition),
    Detach(Detach),
    End(Option<Error>),
    Close(Option<Error>),
    Sasl(Sasl),
}

impl<'a> Performative<'a> {
    pub fn decode(body: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(body);
        let code = reader.descriptor()?;
        let list = reader.item()?;
        // Transfers are the hot path, and their decoder reads every field that the broker passes on.
        if code != 0x14 {
            list.validate()?;
        }
        let mut fields = Fields::list(list)?;
        Ok(match code {
            0x10 => Self::Open(Box::new(Open::decode(fields)?)),
            0x11 => Self::Begin(Begin::decode(fields)?),
            0x12 => Self::Attach(Box::new(Attach::decode(fields)?)),
            0x13 => Self::Flow(Flow::decode(fields)?),
            0x14 => Self::Transfer(Transfer::decode(fields)?, reader.rest()),
            0x15 => Self::Disposition(Disposition::decode(fields)?),
            0x16 => Self::Detach(Detach::decode(fields)?),
            0x17 => Self::End(Error::decode(fields.item()?)?),
            0x18 => Self::Close(Error::decode(fields.item()?)?),
            _ => Self::Sasl(Sasl::decode(code, fields)?),
        })
    }
}

/// Appends a frame's header and performative, and returns where it starts. [`finish`] completes it.
#[inline]
pub(crate) fn start(output: &mut Vec<u8>, kind: u8, channel: u16, write: impl FnOnce(&mut Writer<'_>)) -> usize {
    let start = output.len();
    let [high, low] = channel.to_be_bytes();
    output.extend([0, 0, 0, 0, 2, kind, high, low]);
    write(&mut Writer::new(output));
    start
}

#[inline]
pub(crate) fn finish(output: &mut [u8], start: usize) {
    let size = (output.len() - start) as u32;
    output[start..start + 4].copy_from_slice(&size.to_be_bytes());
}
