use super::section;
use crate::codec::{DecodeError, Fields, Item, Items, Reader, Writer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub durable: bool,
    pub priority: Option<u8>,
    pub ttl_ms: Option<u32>,
    pub first_acquirer: bool,
    pub delivery_count: u32,
}

impl Header {
    /// Splits the header, if there is one, from the front of a message.
    pub fn split(message: &[u8]) -> Result<(Self, &[u8]), DecodeError> {
        let mut reader = Reader::new(message);
        if message.is_empty() || reader.descriptor()? != section::HEADER {
            return Ok((Self::default(), message));
        }
        Ok((Self::decode(reader.item()?)?, reader.rest()))
    }

    fn decode(list: Item<'_>) -> Result<Self, DecodeError> {
        let mut fields = Fields::list(list)?;
        Ok(Self {
            durable: fields.bool()?,
            priority: fields.number()?,
            ttl_ms: fields.number()?,
            first_acquirer: fields.bool()?,
            delivery_count: fields.number()?.unwrap_or(0),
        })
    }

    pub fn encode(&self, output: &mut Vec<u8>) {
        Writer::new(output).composite(section::HEADER, |fields| {
            fields.flag(self.durable).option(self.priority, Writer::ubyte).option(self.ttl_ms, Writer::uint);
            fields.flag(self.first_acquirer).option(Some(self.delivery_count).filter(|count| *count > 0), Writer::uint);
        });
    }
}

/// The fields of the properties section, by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    MessageId,
    UserId,
    To,
    Subject,
    ReplyTo,
    CorrelationId,
    ContentType,
    ContentEncoding,
    AbsoluteExpiryTime,
    CreationTime,
    GroupId,
    GroupSequence,
    ReplyToGroupId,
}

impl Property {
    pub const ALL: [Self; 13] = {
        use Property::*;
        [
            MessageId,
            UserId,
            To,
            Subject,
            ReplyTo,
            CorrelationId,
            ContentType,
            ContentEncoding,
            AbsoluteExpiryTime,
            CreationTime,
            GroupId,
            GroupSequence,
            ReplyToGroupId,
        ]
    };
}

/// The sections before a message's body, located but not decoded. Once [`Self::validate`] has passed, every field can
/// be decoded. Before that, a malformed field reads as absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head<'a> {
    /// The encoded value of each section, from header to application properties. Empty where absent.
    values: [&'a [u8]; 5],
    bytes: &'a [u8],
}

impl<'a> Head<'a> {
    /// Reads up to the body, or to the end of `message`.
    pub fn parse(message: &'a [u8]) -> Result<Self, DecodeError> {
        let mut head = Self::default();
        let mut reader = Reader::new(message);
        let mut next = section::HEADER;
        while !reader.rest().is_empty() {
            let code = reader.descriptor()?;
            if (section::DATA..=section::FOOTER).contains(&code) {
                break;
            }
            if !(next..section::DATA).contains(&code) {
                return Err(DecodeError::Expected("message sections, each once and in the standard's order"));
            }
            head.values[(code - section::HEADER) as usize] = reader.raw()?;
            head.bytes = &message[..message.len() - reader.rest().len()];
            next = code + 1;
        }
        Ok(head)
    }

    pub fn validate(&self) -> Result<(), DecodeError> {
        for (code, value) in (section::HEADER..).zip(self.values).filter(|(_, value)| !value.is_empty()) {
            match (code, Reader::new(value).item()?) {
                (section::HEADER, list) => {
                    Header::decode(list)?;
                }
                (section::PROPERTIES, Item::List(fields)) => validate_properties(fields)?,
                (section::PROPERTIES, _) => return Err(DecodeError::Expected("a list of properties")),
                (_, map @ (Item::Map(_) | Item::Null)) => map.validate()?,
                _ => return Err(DecodeError::Expected("a map of annotations or application properties")),
            }
        }
        Ok(())
    }

    /// Where the body starts.
    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    /// The encoded value of a section, or nothing.
    pub fn section(&self, code: u64) -> &'a [u8] {
        self.values[(code - section::HEADER) as usize]
    }

    /// A section as it was sent, with its descriptor, or nothing.
    pub(super) fn encoded(&self, code: u64) -> &'a [u8] {
        let mut reader = Reader::new(self.bytes);
        while let Ok(found) = reader.raw() {
            if Reader::new(found).descriptor() == Ok(code) {
                return found;
            }
        }
        &[]
    }

    pub fn header(&self) -> Header {
        Header::decode(self.item(section::HEADER)).unwrap_or_default()
    }

    #[inline]
    pub fn property(&self, property: Property) -> Item<'a> {
        self.members(section::PROPERTIES).nth(property as usize).and_then(Result::ok).unwrap_or(Item::Null)
    }

    #[inline]
    pub fn annotation(&self, key: &str) -> Option<Item<'a>> {
        self.members(section::MESSAGE_ANNOTATIONS).find(key)
    }

    pub fn application_property(&self, key: &str) -> Option<Item<'a>> {
        self.members(section::APPLICATION_PROPERTIES).find(key)
    }

    pub fn application_properties(&self) -> impl Iterator<Item = (&'a str, Item<'a>)> + use<'a> {
        let mut members = self.members(section::APPLICATION_PROPERTIES);
        let entries = std::iter::from_fn(move || Some((members.next()?.ok()?, members.next()?.ok()?)));
        entries.filter_map(|(key, value)| Some((key.text()?, value)))
    }

    /// What the head adds to the message's size: application properties, correlation id and subject.
    pub fn counted_bytes(&self) -> u64 {
        let content = |item: Item<'_>| match item {
            Item::Null => 0,
            Item::String(text) | Item::Symbol(text) => text.len(),
            Item::Binary(bytes) | Item::Uuid(bytes) => bytes.len(),
            _ => 8,
        };
        let named = [Property::CorrelationId, Property::Subject].map(|property| content(self.property(property)));
        (self.section(section::APPLICATION_PROPERTIES).len() + named[0] + named[1]) as u64
    }

    pub(super) fn item(&self, code: u64) -> Item<'a> {
        Reader::new(self.section(code)).item().unwrap_or(Item::Null)
    }

    pub(super) fn members(&self, code: u64) -> Items<'a> {
        Items::of(self.section(code))
    }
}

/// Also checks the types of the two fields that the broker acts on, since a value of the wrong type would be silently
/// ignored.
fn validate_properties(fields: Items<'_>) -> Result<(), DecodeError> {
    for (position, field) in fields.enumerate() {
        match (Property::ALL.get(position), field?) {
            (_, Item::Null) => {}
            (Some(Property::AbsoluteExpiryTime), time) if time.integer().is_none() => {
                return Err(DecodeError::Expected("a timestamp in absolute-expiry-time"));
            }
            (Some(Property::GroupId), id) if id.text().is_none() => {
                return Err(DecodeError::Expected("a string in group-id"));
            }
            (_, field) => field.validate()?,
        }
    }
    Ok(())
}
