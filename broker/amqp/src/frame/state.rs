use crate::Error;
use crate::codec::{DecodeError, Fields, Item, Map, Reader, Writer};
use crate::message::{Head, section};

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    Rejected(Option<Box<Error>>),
    Released,
    /// `annotations` are to be merged into the message's own. See [`Head::annotate`].
    Modified {
        failed: bool,
        undeliverable_here: bool,
        annotations: Option<Box<Map>>,
    },
}

impl Outcome {
    pub fn rejected(error: Error) -> Self {
        Self::Rejected(Some(Box::new(error)))
    }

    /// The outcome without its error or annotations, whose size the peer chose.
    pub fn bare(&self) -> Self {
        match *self {
            Self::Accepted => Self::Accepted,
            Self::Rejected(_) => Self::Rejected(None),
            Self::Released => Self::Released,
            Self::Modified { failed, undeliverable_here, .. } => {
                Self::Modified { failed, undeliverable_here, annotations: None }
            }
        }
    }

    fn decode(code: u64, mut fields: Fields<'_>) -> Result<Option<Self>, DecodeError> {
        Ok(Some(match code {
            0x23 => return Ok(None),
            0x24 => Self::Accepted,
            0x25 => Self::Rejected(Error::decode(fields.item()?)?.map(Box::new)),
            0x26 => Self::Released,
            0x27 => Self::Modified {
                failed: fields.bool()?,
                undeliverable_here: fields.bool()?,
                annotations: Some(Map::decode(fields.item()?)?).filter(|map| !map.is_empty()).map(Box::new),
            },
            _ => return Err(DecodeError::Expected("a delivery state")),
        }))
    }

    pub(crate) fn encode<'w, 'b>(&self, writer: &'w mut Writer<'b>) -> &'w mut Writer<'b> {
        match self {
            Self::Accepted => writer.raw(&[0x00, 0x53, 0x24, 0x45]),
            Self::Rejected(error) => writer.composite(0x25, |fields| Error::encode(error.as_deref(), fields)),
            Self::Released => writer.raw(&[0x00, 0x53, 0x26, 0x45]),
            Self::Modified { failed, undeliverable_here, annotations } => writer.composite(0x27, |fields| {
                fields.bool(*failed).bool(*undeliverable_here).option(annotations.as_deref(), Writer::symbol_map);
            }),
        }
    }
}

/// The state of a delivery. `received`, which only resuming a link uses, reads as no state.
#[derive(Clone, Debug, PartialEq)]
pub enum DeliveryState {
    Outcome(Outcome),
    /// Holds the new transaction's id.
    Declared(Vec<u8>),
    Transactional {
        id: Vec<u8>,
        outcome: Option<Outcome>,
    },
}

impl DeliveryState {
    pub const ACCEPTED: Self = Self::Outcome(Outcome::Accepted);

    pub fn rejected(error: Error) -> Self {
        Self::Outcome(Outcome::rejected(error))
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Outcome(outcome) => Some(outcome),
            Self::Declared(_) => None,
            Self::Transactional { outcome, .. } => outcome.as_ref(),
        }
    }

    pub fn into_outcome(self) -> Option<Outcome> {
        match self {
            Self::Outcome(outcome) => Some(outcome),
            Self::Declared(_) => None,
            Self::Transactional { outcome, .. } => outcome,
        }
    }

    /// The state with a [bare](Outcome::bare) outcome.
    pub fn bare(&self) -> Self {
        match self {
            Self::Outcome(outcome) => Self::Outcome(outcome.bare()),
            Self::Declared(id) => Self::Declared(id.clone()),
            Self::Transactional { id, outcome } => {
                Self::Transactional { id: id.clone(), outcome: outcome.as_ref().map(Outcome::bare) }
            }
        }
    }

    pub(crate) fn error_mut(&mut self) -> Option<&mut Error> {
        match self {
            Self::Outcome(Outcome::Rejected(error))
            | Self::Transactional { outcome: Some(Outcome::Rejected(error)), .. } => error.as_deref_mut(),
            _ => None,
        }
    }

    pub(crate) fn decode(item: Item<'_>) -> Result<Option<Self>, DecodeError> {
        let Some((code, mut fields)) = Fields::of(item)? else { return Ok(None) };
        Ok(match code {
            0x33 => Some(Self::Declared(transaction_id(&mut fields)?)),
            0x34 => {
                let id = transaction_id(&mut fields)?;
                let outcome = Fields::of(fields.item()?)?.map(|(code, fields)| Outcome::decode(code, fields));
                Some(Self::Transactional { id, outcome: outcome.transpose()?.flatten() })
            }
            _ => Outcome::decode(code, fields)?.map(Self::Outcome),
        })
    }

    pub(crate) fn encode<'w, 'b>(&self, writer: &'w mut Writer<'b>) -> &'w mut Writer<'b> {
        match self {
            Self::Outcome(outcome) => outcome.encode(writer),
            Self::Declared(id) => writer.composite(0x33, |fields| {
                fields.binary(id);
            }),
            Self::Transactional { id, outcome } => writer.composite(0x34, |fields| {
                fields.binary(id).option(outcome.as_ref(), |fields, outcome| outcome.encode(fields));
            }),
        }
    }
}

fn transaction_id(fields: &mut Fields<'_>) -> Result<Vec<u8>, DecodeError> {
    // The standard allows 32 bytes, but Artemis uses 36.
    let id = fields.binary()?.filter(|id| id.len() <= 40);
    id.map(<[u8]>::to_vec).ok_or(DecodeError::Expected("a transaction id of at most 40 bytes"))
}

/// A message to the transaction coordinator.
#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    /// `global` asks for a distributed transaction.
    Declare {
        global: bool,
    },
    Discharge {
        id: Vec<u8>,
        fail: bool,
    },
}

impl Control {
    pub fn decode(message: &[u8]) -> Result<Self, DecodeError> {
        let mut body = Reader::new(&message[Head::parse(message)?.length()..]);
        body.descriptor()?;
        match Fields::of(body.item()?)? {
            Some((0x31, mut fields)) => Ok(Self::Declare { global: fields.item()? != Item::Null }),
            Some((0x32, mut fields)) => Ok(Self::Discharge { id: transaction_id(&mut fields)?, fail: fields.bool()? }),
            _ => Err(DecodeError::Expected("declare or discharge")),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut message = Vec::new();
        let mut writer = Writer::new(&mut message);
        writer.descriptor(section::VALUE);
        match self {
            Self::Declare { .. } => writer.composite(0x31, |_| ()),
            Self::Discharge { id, fail } => writer.composite(0x32, |fields| {
                fields.binary(id).bool(*fail);
            }),
        };
        message
    }
}
