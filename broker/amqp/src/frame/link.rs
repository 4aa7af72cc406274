use super::{DeliveryState, Source, Target};
use crate::Error;
use crate::codec::{DecodeError, Fields, Item, Map, Writer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Sender,
    Receiver,
}

impl Role {
    pub fn opposite(self) -> Self {
        Self::from_wire(self == Self::Sender)
    }

    fn from_wire(receiver: bool) -> Self {
        if receiver { Self::Receiver } else { Self::Sender }
    }
}

/// How a sender settles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SettleMode {
    Unsettled = 0,
    Settled = 1,
    #[default]
    Mixed = 2,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attach {
    pub name: String,
    /// The connection fills in this field and `initial_delivery_count`.
    pub handle: u32,
    pub role: Role,
    pub settle_mode: SettleMode,
    /// The receiver settles only after the sender has.
    pub settles_second: bool,
    pub source: Option<Source>,
    pub target: Option<Target>,
    /// The peer resumes a link with more unsettled deliveries than it could list.
    pub incomplete_unsettled: bool,
    pub initial_delivery_count: u32,
    /// Zero is no limit.
    pub max_message_size: u64,
    pub offered: Vec<String>,
    pub desired: Vec<String>,
    pub properties: Map,
}

impl Attach {
    /// The attach that accepts this one as it stands.
    pub fn answer(&self) -> Self {
        Self {
            name: self.name.clone(),
            role: self.role.opposite(),
            settle_mode: self.settle_mode,
            settles_second: self.settles_second && self.role == Role::Receiver,
            source: self.source.clone(),
            target: self.target.clone(),
            ..Self::default()
        }
    }

    /// Whether a sender can be told of a refusal by the `rejected` outcome. Most clients list no outcomes at all, and
    /// understand every one.
    pub fn allows_rejection(&self) -> bool {
        let outcomes = self.source.as_ref().map_or(&[][..], |source| &source.outcomes);
        outcomes.is_empty() || outcomes.iter().any(|outcome| outcome == "amqp:rejected:list")
    }

    pub(crate) fn decode(mut fields: Fields<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            name: fields.string()?.ok_or(DecodeError::Expected("a link name"))?,
            handle: fields.required("handle")?,
            role: Role::from_wire(fields.bool()?),
            settle_mode: match fields.number::<u8>()? {
                Some(0) => SettleMode::Unsettled,
                Some(1) => SettleMode::Settled,
                _ => SettleMode::Mixed,
            },
            settles_second: fields.number::<u8>()? == Some(1),
            source: Source::decode(fields.item()?)?,
            target: Target::decode(fields.item()?)?,
            incomplete_unsettled: fields.skip(1)?.bool()?,
            initial_delivery_count: fields.number()?.unwrap_or(0),
            max_message_size: fields.number()?.unwrap_or(0),
            offered: fields.symbols()?,
            desired: fields.symbols()?,
            properties: Map::decode(fields.item()?)?,
        })
    }

    pub fn encode(&self, writer: &mut Writer<'_>) {
        writer.composite(0x12, |fields| {
            fields.string(&self.name).uint(self.handle).bool(self.role == Role::Receiver);
            fields.ubyte(self.settle_mode as u8).ubyte(self.settles_second.into());
            fields.option(self.source.as_ref(), |fields, source| source.encode(fields));
            fields.option(self.target.as_ref(), |fields, target| target.encode(fields));
            fields.null().flag(self.incomplete_unsettled);
            fields.option((self.role == Role::Sender).then_some(self.initial_delivery_count), Writer::uint);
            fields.option(Some(self.max_message_size).filter(|size| *size > 0), Writer::ulong);
            fields.symbols(&self.offered).symbols(&self.desired).symbol_map(&self.properties);
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flow {
    pub next_incoming_id: Option<u32>,
    pub incoming_window: u32,
    pub next_outgoing_id: u32,
    pub outgoing_window: u32,
    pub handle: Option<u32>,
    pub delivery_count: Option<u32>,
    pub link_credit: Option<u32>,
    pub drain: bool,
    pub echo: bool,
    /// The transaction in which the receiver wants to acquire its next messages.
    pub transaction: Option<Vec<u8>>,
}

impl Flow {
    pub(crate) fn decode(mut fields: Fields<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            next_incoming_id: fields.number()?,
            incoming_window: fields.required("incoming-window")?,
            next_outgoing_id: fields.required("next-outgoing-id")?,
            outgoing_window: fields.required("outgoing-window")?,
            handle: fields.number()?,
            delivery_count: fields.number()?,
            link_credit: fields.number()?,
            drain: fields.skip(1)?.bool()?,
            echo: fields.bool()?,
            transaction: match fields.item()? {
                Item::Map(properties) => match properties.find("txn-id") {
                    Some(Item::Binary(id)) => Some(id.to_vec()),
                    _ => None,
                },
                _ => None,
            },
        })
    }

    pub fn encode(&self, writer: &mut Writer<'_>) {
        writer.composite(0x13, |fields| {
            fields.option(self.next_incoming_id, Writer::uint).uint(self.incoming_window);
            fields.uint(self.next_outgoing_id).uint(self.outgoing_window).option(self.handle, Writer::uint);
            fields.option(self.delivery_count, Writer::uint).option(self.link_credit, Writer::uint);
            fields.null().flag(self.drain).flag(self.echo);
            if let Some(id) = &self.transaction {
                fields.map(|properties| {
                    properties.symbol("txn-id").binary(id);
                });
            }
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transfer<'a> {
    pub handle: u32,
    pub delivery_id: Option<u32>,
    pub tag: &'a [u8],
    pub format: u32,
    pub settled: bool,
    pub more: bool,
    pub state: Option<DeliveryState>,
    pub resume: bool,
    pub aborted: bool,
}

impl<'a> Transfer<'a> {
    pub(crate) fn decode(mut fields: Fields<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            handle: fields.required("handle")?,
            delivery_id: fields.number()?,
            tag: match fields.binary()?.unwrap_or_default() {
                tag if tag.len() <= 32 => tag,
                _ => return Err(DecodeError::Expected("a delivery tag of at most 32 bytes")),
            },
            format: fields.number()?.unwrap_or(0),
            settled: fields.bool()?,
            more: fields.bool()?,
            state: DeliveryState::decode(fields.skip(1)?.item()?)?,
            resume: fields.bool()?,
            aborted: fields.bool()?,
        })
    }

    #[inline]
    pub fn encode(&self, writer: &mut Writer<'_>) {
        writer.composite(0x14, |fields| {
            fields.uint(self.handle).option(self.delivery_id, Writer::uint).binary(self.tag).uint(self.format);
            fields.flag(self.settled).flag(self.more).null();
            fields.option(self.state.as_ref(), |fields, state| state.encode(fields));
            fields.flag(self.resume).flag(self.aborted);
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disposition {
    pub role: Role,
    pub first: u32,
    pub last: u32,
    pub settled: bool,
    pub state: Option<DeliveryState>,
}

impl Disposition {
    pub(crate) fn decode(mut fields: Fields<'_>) -> Result<Self, DecodeError> {
        let role = Role::from_wire(fields.bool()?);
        let first = fields.required("first")?;
        let last = fields.number()?.unwrap_or(first);
        Ok(Self { role, first, last, settled: fields.bool()?, state: DeliveryState::decode(fields.item()?)? })
    }

    pub fn encode(&self, writer: &mut Writer<'_>) {
        writer.composite(0x15, |fields| {
            fields.bool(self.role == Role::Receiver).uint(self.first).uint(self.last).flag(self.settled);
            fields.option(self.state.as_ref(), |fields, state| state.encode(fields));
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detach {
    pub handle: u32,
    pub closed: bool,
    pub error: Option<Error>,
}

impl Detach {
    pub(crate) fn decode(mut fields: Fields<'_>) -> Result<Self, DecodeError> {
        Ok(Self { handle: fields.required("handle")?, closed: fields.bool()?, error: Error::decode(fields.item()?)? })
    }

    pub fn encode(&self, writer: &mut Writer<'_>) {
        writer.composite(0x16, |fields| Error::encode(self.error.as_ref(), fields.uint(self.handle).flag(self.closed)));
    }
}
