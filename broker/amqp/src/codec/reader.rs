use super::descriptor;

/// How deeply lists, maps, arrays and descriptors may nest.
pub const DEPTH_MAX: u32 = 32;
/// The elements of an array of a zero-width type take no bytes, so without a limit the count alone could demand any
/// amount of work.
const EMPTY_ELEMENTS_MAX: u32 = 1024;
const DESCRIBED: u8 = 0x00;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a value ends before its stated length")]
    Truncated,
    #[error("0x{0:02x} is not an AMQP type")]
    UnknownType(u8),
    #[error("a string or symbol is not UTF-8")]
    NotUtf8,
    #[error("values are nested more than {DEPTH_MAX} deep")]
    TooDeep,
    #[error("expected {0}")]
    Expected(&'static str),
}

/// One value, borrowed. The members of a compound value are decoded only when asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    Null,
    Bool(bool),
    UByte(u8),
    UShort(u16),
    UInt(u32),
    ULong(u64),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Decimal(&'a [u8]),
    Char(u32),
    Timestamp(i64),
    Uuid(&'a [u8]),
    Binary(&'a [u8]),
    String(&'a str),
    Symbol(&'a str),
    List(Items<'a>),
    /// Keys and values, alternating.
    Map(Items<'a>),
    Array(Items<'a>),
    Described(Described<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Described<'a> {
    pub code: u64,
    /// The encoded value that follows the descriptor.
    pub bytes: &'a [u8],
}

impl<'a> Described<'a> {
    pub fn value(&self) -> Result<Item<'a>, DecodeError> {
        Reader::new(self.bytes).item()
    }
}

impl<'a> Item<'a> {
    /// The value of any integer or timestamp that fits in an `i64`.
    pub fn integer(self) -> Option<i64> {
        match self {
            Self::UByte(value) => Some(value.into()),
            Self::UShort(value) => Some(value.into()),
            Self::UInt(value) => Some(value.into()),
            Self::ULong(value) => value.try_into().ok(),
            Self::Byte(value) => Some(value.into()),
            Self::Short(value) => Some(value.into()),
            Self::Int(value) => Some(value.into()),
            Self::Long(value) | Self::Timestamp(value) => Some(value),
            _ => None,
        }
    }

    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::String(text) | Self::Symbol(text) => Some(text),
            _ => None,
        }
    }

    /// Looks for any fault in the value, in time proportional to its bytes.
    pub fn validate(self) -> Result<(), DecodeError> {
        self.validate_within(DEPTH_MAX)
    }

    fn validate_within(self, depth: u32) -> Result<(), DecodeError> {
        let deeper = || depth.checked_sub(1).ok_or(DecodeError::TooDeep);
        match self {
            Self::Map(items) if items.count % 2 == 1 => Err(DecodeError::Expected("a value for each key of a map")),
            Self::List(mut items) | Self::Map(mut items) | Self::Array(mut items) => {
                let depth = deeper()?;
                // Elements that take no bytes are all the same value, so the first stands for the rest.
                if items.element.is_some_and(|code| matches!(Width::of(code), Ok(Width::Fixed(0)))) {
                    items.count = items.count.min(1);
                }
                for item in items {
                    item?.validate_within(depth)?;
                }
                Ok(())
            }
            Self::Described(described) => described.value()?.validate_within(deeper()?),
            _ => Ok(()),
        }
    }
}

/// Iterates over the members of a list, map or array. The iteration ends after the first error.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Items<'a> {
    reader: Reader<'a>,
    count: u32,
    /// The type that an array's members share.
    element: Option<u8>,
}

impl<'a> Items<'a> {
    /// The members of a list or map that [`Reader::raw`] has delimited. Any other value has no members.
    #[inline]
    pub(crate) fn of(encoded: &'a [u8]) -> Self {
        let (count, bytes) = match *encoded {
            [0xc0 | 0xc1, _, count, ref bytes @ ..] => (count.into(), bytes),
            [0xd0 | 0xd1, _, _, _, _, a, b, c, d, ref bytes @ ..] => (u32::from_be_bytes([a, b, c, d]), bytes),
            _ => (0, &[][..]),
        };
        Self { reader: Reader::new(bytes), count, element: None }
    }

    /// The next member of a list or map, still encoded.
    pub fn raw(&mut self) -> Option<Result<&'a [u8], DecodeError>> {
        self.advance(Reader::raw)
    }

    /// A fast path for the next member of a list, if the member is absent or has one of the encodings that make up most
    /// of a performative. Inlining lets the caller's match on the item fold into this match on the bytes.
    #[inline(always)]
    pub(super) fn next_plain(&mut self) -> Option<Item<'a>> {
        let Some(count) = self.count.checked_sub(1) else { return Some(Item::Null) };
        let (item, rest) = match *self.reader.bytes {
            _ if self.element.is_some() => return None,
            [0x40, ref rest @ ..] => (Item::Null, rest),
            [code @ (0x41 | 0x42), ref rest @ ..] => (Item::Bool(code == 0x41), rest),
            [0x43, ref rest @ ..] => (Item::UInt(0), rest),
            [0x52, value, ref rest @ ..] => (Item::UInt(value.into()), rest),
            [0x70, a, b, c, d, ref rest @ ..] => (Item::UInt(u32::from_be_bytes([a, b, c, d])), rest),
            _ => return None,
        };
        self.count = count;
        self.reader.bytes = rest;
        Some(item)
    }

    /// The keys and values of a map, still encoded. The iteration ends at the first malformed value.
    pub fn raw_entries(mut self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        std::iter::from_fn(move || Some((self.raw()?.ok()?, self.raw()?.ok()?)))
    }

    /// The value of a map's first key that is this string or symbol.
    pub fn find(mut self, key: &str) -> Option<Item<'a>> {
        loop {
            let found = match self.raw()?.ok()? {
                [0xa1 | 0xa3, _, text @ ..] | [0xb1 | 0xb3, _, _, _, _, text @ ..] => text == key.as_bytes(),
                _ => false,
            };
            if found {
                return self.next()?.ok();
            }
            self.raw()?.ok()?;
        }
    }

    #[inline]
    fn advance<T>(
        &mut self,
        read: impl FnOnce(&mut Reader<'a>) -> Result<T, DecodeError>,
    ) -> Option<Result<T, DecodeError>> {
        self.count = self.count.checked_sub(1)?;
        let result = read(&mut self.reader);
        if result.is_err() {
            self.count = 0;
        }
        Some(result)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Item<'a>, DecodeError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self.element {
            Some(code) => self.advance(|reader| reader.primitive(code)),
            None => self.advance(Reader::item),
        }
    }

    /// Passes over members without decoding them.
    #[inline]
    fn nth(&mut self, position: usize) -> Option<Self::Item> {
        if position >= self.count as usize {
            self.count = 0;
        }
        for _ in 0..position {
            match self.element {
                Some(_) => {
                    self.next()?.ok()?;
                }
                None => {
                    self.raw()?.ok()?;
                }
            }
        }
        self.next()
    }
}

/// How much follows a type code.
#[derive(Clone, Copy)]
pub(crate) enum Width {
    Fixed(usize),
    /// A length of this many bytes, then that much content.
    Prefixed(usize),
}

impl Width {
    #[inline]
    pub(crate) fn of(code: u8) -> Result<Self, DecodeError> {
        Ok(match code >> 4 {
            0x4 => Self::Fixed(0),
            0x5 => Self::Fixed(1),
            0x6 => Self::Fixed(2),
            0x7 => Self::Fixed(4),
            0x8 => Self::Fixed(8),
            0x9 => Self::Fixed(16),
            0xa | 0xc | 0xe => Self::Prefixed(1),
            0xb | 0xd | 0xf => Self::Prefixed(4),
            _ => return Err(DecodeError::UnknownType(code)),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reader<'a> {
    bytes: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn item(&mut self) -> Result<Item<'a>, DecodeError> {
        match self.byte()? {
            DESCRIBED => Ok(Item::Described(Described { code: self.descriptor_code()?, bytes: self.raw()? })),
            code => self.primitive(code),
        }
    }

    /// Reads the start of a described value, and leaves the value itself.
    #[inline]
    pub fn descriptor(&mut self) -> Result<u64, DecodeError> {
        match self.byte()? {
            DESCRIBED => self.descriptor_code(),
            _ => Err(DecodeError::Expected("a described type")),
        }
    }

    /// The next value, still encoded.
    #[inline]
    pub fn raw(&mut self) -> Result<&'a [u8], DecodeError> {
        let start = self.bytes;
        let mut values = 1;
        while values > 0 {
            match self.byte()? {
                DESCRIBED if values > DEPTH_MAX => return Err(DecodeError::TooDeep),
                DESCRIBED => values += 1,
                code => {
                    self.content(code)?;
                    values -= 1;
                }
            }
        }
        Ok(&start[..start.len() - self.bytes.len()])
    }

    #[inline]
    fn descriptor_code(&mut self) -> Result<u64, DecodeError> {
        match self.byte()? {
            0x53 => Ok(self.byte()?.into()),
            DESCRIBED => Err(DecodeError::TooDeep),
            code => Ok(descriptor::code(self.primitive(code)?)),
        }
    }

    fn primitive(&mut self, code: u8) -> Result<Item<'a>, DecodeError> {
        let bytes = self.content(code)?;
        let number = || big_endian(bytes);
        let text = || str::from_utf8(bytes).map_err(|_| DecodeError::NotUtf8);
        Ok(match code {
            0x40 => Item::Null,
            0x41 => Item::Bool(true),
            0x42 | 0x56 => Item::Bool(number() != 0),
            0x50 => Item::UByte(number() as u8),
            0x60 => Item::UShort(number() as u16),
            0x43 | 0x52 | 0x70 => Item::UInt(number() as u32),
            0x44 | 0x53 | 0x80 => Item::ULong(number()),
            0x51 => Item::Byte(number() as i8),
            0x61 => Item::Short(number() as i16),
            0x54 => Item::Int((number() as i8).into()),
            0x71 => Item::Int(number() as i32),
            0x55 => Item::Long((number() as i8).into()),
            0x81 => Item::Long(number() as i64),
            0x72 => Item::Float(f32::from_bits(number() as u32)),
            0x82 => Item::Double(f64::from_bits(number())),
            0x74 | 0x84 | 0x94 => Item::Decimal(bytes),
            0x73 => Item::Char(number() as u32),
            0x83 => Item::Timestamp(number() as i64),
            0x98 => Item::Uuid(bytes),
            0xa0 | 0xb0 => Item::Binary(bytes),
            0xa1 | 0xb1 => Item::String(text()?),
            0xa3 | 0xb3 => Item::Symbol(text()?),
            0x45 => Item::List(Items::default()),
            0xc0 | 0xd0 => Item::List(Self::members(code, bytes)?),
            0xc1 | 0xd1 => Item::Map(Self::members(code, bytes)?),
            0xe0 | 0xf0 => Item::Array(Self::elements(Self::members(code, bytes)?)?),
            _ => return Err(DecodeError::UnknownType(code)),
        })
    }

    fn members(code: u8, bytes: &'a [u8]) -> Result<Items<'a>, DecodeError> {
        let mut reader = Self::new(bytes);
        let count = big_endian(reader.take(if code & 0x10 == 0 { 1 } else { 4 })?) as u32;
        Ok(Items { reader, count, element: None })
    }

    fn elements(mut items: Items<'a>) -> Result<Items<'a>, DecodeError> {
        if items.count == 0 {
            return Ok(items);
        }
        let mut code = items.reader.byte()?;
        while code == DESCRIBED {
            items.reader.raw()?;
            code = items.reader.byte()?;
        }
        if matches!(Width::of(code)?, Width::Fixed(0)) && items.count > EMPTY_ELEMENTS_MAX {
            return Err(DecodeError::Expected("a shorter array of empty values"));
        }
        Ok(Items { element: Some(code), ..items })
    }

    #[inline]
    fn content(&mut self, code: u8) -> Result<&'a [u8], DecodeError> {
        let length = match Width::of(code)? {
            Width::Fixed(length) => length,
            Width::Prefixed(1) => self.byte()?.into(),
            Width::Prefixed(width) => big_endian(self.take(width)?) as usize,
        };
        self.take(length)
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, DecodeError> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.bytes.split_off(..length).ok_or(DecodeError::Truncated)
    }
}

#[inline]
fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
