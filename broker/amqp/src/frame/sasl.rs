use std::fmt;

use crate::codec::{DecodeError, Fields, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaslCode {
    Ok = 0,
    BadCredentials = 1,
    System = 2,
    /// The client may try again later.
    Temporary = 4,
}

#[derive(Clone, PartialEq)]
pub enum Sasl {
    Mechanisms(Vec<String>),
    Init { mechanism: String, response: Option<Vec<u8>>, hostname: Option<String> },
    Challenge(Vec<u8>),
    Response(Vec<u8>),
    Outcome { code: SaslCode, data: Option<Vec<u8>> },
}

/// The contents are hidden, because these frames carry passwords.
impl fmt::Debug for Sasl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Sasl(..)")
    }
}

impl Sasl {
    pub(crate) fn decode(code: u64, mut fields: Fields<'_>) -> Result<Self, DecodeError> {
        let bytes = |fields: &mut Fields<'_>| Ok(fields.binary()?.map(<[u8]>::to_vec));
        Ok(match code {
            0x40 => Self::Mechanisms(fields.symbols()?),
            0x41 => Self::Init {
                mechanism: fields.string()?.unwrap_or_default(),
                response: bytes(&mut fields)?,
                hostname: fields.string()?,
            },
            0x42 => Self::Challenge(bytes(&mut fields)?.unwrap_or_default()),
            0x43 => Self::Response(bytes(&mut fields)?.unwrap_or_default()),
            0x44 => Self::Outcome {
                code: match fields.required::<u8>("a SASL code")? {
                    0 => SaslCode::Ok,
                    1 => SaslCode::BadCredentials,
                    4 => SaslCode::Temporary,
                    _ => SaslCode::System,
                },
                data: bytes(&mut fields)?,
            },
            _ => return Err(DecodeError::Expected("a performative")),
        })
    }

    pub fn encode(&self, writer: &mut Writer<'_>) {
        match self {
            Self::Mechanisms(names) => writer.composite(0x40, |fields| {
                fields.symbols(names);
            }),
            Self::Init { mechanism, response, hostname } => writer.composite(0x41, |fields| {
                fields.symbol(mechanism).option(response.as_deref(), Writer::binary);
                fields.option(hostname.as_deref(), Writer::string);
            }),
            Self::Challenge(bytes) => writer.composite(0x42, |fields| {
                fields.binary(bytes);
            }),
            Self::Response(bytes) => writer.composite(0x43, |fields| {
                fields.binary(bytes);
            }),
            Self::Outcome { code, data } => writer.composite(0x44, |fields| {
                fields.ubyte(*code as u8).option(data.as_deref(), Writer::binary);
            }),
        };
    }
}
