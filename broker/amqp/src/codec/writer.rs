use super::Map;

/// Appends encoded values to a buffer, counting them for the list or map that holds them.
pub struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    count: u32,
    /// The count and the length after the last value that is not null. A composite's trailing nulls are left off.
    significant: (u32, usize),
}

impl<'a> Writer<'a> {
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        let significant = (0, bytes.len());
        Self { bytes, count: 0, significant }
    }

    pub fn null(&mut self) -> &mut Self {
        self.bytes.push(0x40);
        self.count += 1;
        self
    }

    pub fn option<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T) -> &mut Self) -> &mut Self {
        match value {
            Some(value) => write(self, value),
            None => self.null(),
        }
    }

    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.fixed(if value { 0x41 } else { 0x42 }, [])
    }

    /// A boolean field whose default is false.
    pub fn flag(&mut self, value: bool) -> &mut Self {
        self.option(value.then_some(true), Self::bool)
    }

    pub fn ubyte(&mut self, value: u8) -> &mut Self {
        self.fixed(0x50, [value])
    }

    pub fn ushort(&mut self, value: u16) -> &mut Self {
        self.fixed(0x60, value.to_be_bytes())
    }

    pub fn uint(&mut self, value: u32) -> &mut Self {
        match value {
            0 => self.fixed(0x43, []),
            1..=255 => self.fixed(0x52, [value as u8]),
            _ => self.fixed(0x70, value.to_be_bytes()),
        }
    }

    pub fn ulong(&mut self, value: u64) -> &mut Self {
        self.fixed(0x80, value.to_be_bytes())
    }

    pub fn byte(&mut self, value: i8) -> &mut Self {
        self.fixed(0x51, value.to_be_bytes())
    }

    pub fn short(&mut self, value: i16) -> &mut Self {
        self.fixed(0x61, value.to_be_bytes())
    }

    pub fn int(&mut self, value: i32) -> &mut Self {
        self.fixed(0x71, value.to_be_bytes())
    }

    pub fn long(&mut self, value: i64) -> &mut Self {
        self.fixed(0x81, value.to_be_bytes())
    }

    pub fn float(&mut self, value: f32) -> &mut Self {
        self.fixed(0x72, value.to_be_bytes())
    }

    pub fn char(&mut self, value: char) -> &mut Self {
        self.fixed(0x73, u32::from(value).to_be_bytes())
    }

    pub fn double(&mut self, value: f64) -> &mut Self {
        self.fixed(0x82, value.to_be_bytes())
    }

    pub fn timestamp(&mut self, milliseconds: i64) -> &mut Self {
        self.fixed(0x83, milliseconds.to_be_bytes())
    }

    pub fn binary(&mut self, value: &[u8]) -> &mut Self {
        self.variable(0xa0, value)
    }

    pub fn string(&mut self, value: &str) -> &mut Self {
        self.variable(0xa1, value.as_bytes())
    }

    pub fn symbol(&mut self, value: &str) -> &mut Self {
        self.variable(0xa3, value.as_bytes())
    }

    /// An array of symbols, or null for none.
    pub fn symbols(&mut self, values: &[String]) -> &mut Self {
        if values.is_empty() {
            return self.null();
        }
        self.compound(0xf0, |array| {
            array.bytes.push(0xb3);
            for value in values {
                array.bytes.extend((value.len() as u32).to_be_bytes());
                array.bytes.extend(value.as_bytes());
            }
            array.count = values.len() as u32;
        })
    }

    /// One value that is already encoded.
    pub fn raw(&mut self, encoded: &[u8]) -> &mut Self {
        if encoded == [0x40] {
            return self.null();
        }
        self.bytes.extend_from_slice(encoded);
        self.counted()
    }

    /// Describes the value written next.
    pub fn descriptor(&mut self, code: u64) -> &mut Self {
        match u8::try_from(code) {
            Ok(code) => self.bytes.extend([0x00, 0x53, code]),
            Err(_) => self.bytes.extend([0x00, 0x80].into_iter().chain(code.to_be_bytes())),
        }
        self
    }

    /// A described list.
    #[inline]
    pub fn composite(&mut self, code: u64, write: impl FnOnce(&mut Writer<'_>)) -> &mut Self {
        self.descriptor(code).compound(0xd0, |fields| {
            write(fields);
            let (count, length) = fields.significant;
            fields.bytes.truncate(length);
            fields.count = count;
        })
    }

    pub fn list(&mut self, write: impl FnOnce(&mut Writer<'_>)) -> &mut Self {
        self.compound(0xd0, write)
    }

    pub fn map(&mut self, write: impl FnOnce(&mut Writer<'_>)) -> &mut Self {
        self.compound(0xd1, write)
    }

    /// A map with symbols for keys, or null for an empty one.
    pub fn symbol_map(&mut self, map: &Map) -> &mut Self {
        if map.is_empty() {
            return self.null();
        }
        self.map(|entries| {
            for (key, value) in map.iter() {
                entries.symbol(key).raw(value.bytes());
            }
        })
    }

    #[inline]
    fn compound(&mut self, code: u8, write: impl FnOnce(&mut Writer<'_>)) -> &mut Self {
        let start = self.bytes.len();
        self.bytes.extend([code, 0, 0, 0, 0, 0, 0, 0, 0]);
        let mut members = Writer::new(self.bytes);
        write(&mut members);
        let count = members.count;
        let size = (self.bytes.len() - start - 5) as u32;
        self.bytes[start + 1..start + 5].copy_from_slice(&size.to_be_bytes());
        self.bytes[start + 5..start + 9].copy_from_slice(&count.to_be_bytes());
        self.counted()
    }

    fn variable(&mut self, code: u8, value: &[u8]) -> &mut Self {
        match u8::try_from(value.len()) {
            Ok(length) => self.bytes.extend([code, length]),
            Err(_) => self.bytes.extend([code | 0x10].into_iter().chain((value.len() as u32).to_be_bytes())),
        }
        self.bytes.extend_from_slice(value);
        self.counted()
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, code: u8, value: [u8; N]) -> &mut Self {
        self.bytes.push(code);
        self.bytes.extend_from_slice(&value);
        self.counted()
    }

    #[inline]
    fn counted(&mut self) -> &mut Self {
        self.count += 1;
        self.significant = (self.count, self.bytes.len());
        self
    }
}
