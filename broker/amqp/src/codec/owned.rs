use super::{DecodeError, Item, Reader, Writer};

/// One owned value of any type, kept as its encoding so that it can be passed on unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded(Vec<u8>);

impl Default for Encoded {
    fn default() -> Self {
        Self(vec![0x40])
    }
}

impl Encoded {
    pub fn new(write: impl for<'w, 'b> FnOnce(&'w mut Writer<'b>) -> &'w mut Writer<'b>) -> Self {
        let mut bytes = Vec::new();
        write(&mut Writer::new(&mut bytes));
        Self(bytes)
    }

    pub fn from_raw(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub fn string(text: &str) -> Self {
        Self::new(|writer| writer.string(text))
    }

    pub fn symbol(text: &str) -> Self {
        Self::new(|writer| writer.symbol(text))
    }

    pub fn bool(value: bool) -> Self {
        Self::new(|writer| writer.bool(value))
    }

    pub fn long(value: i64) -> Self {
        Self::new(|writer| writer.long(value))
    }

    pub fn timestamp(milliseconds: u64) -> Self {
        Self::new(|writer| writer.timestamp(milliseconds.try_into().unwrap_or(i64::MAX)))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn item(&self) -> Item<'_> {
        Reader::new(&self.0).item().unwrap_or(Item::Null)
    }
}

/// A map whose keys are text, in the order given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Map(Vec<(String, Encoded)>);

impl Map {
    /// Null is the empty map. Entries whose keys are not text, which the standard reserves, are left out.
    pub fn decode(item: Item<'_>) -> Result<Self, DecodeError> {
        let mut items = match item {
            Item::Null => return Ok(Self::default()),
            Item::Map(items) => items,
            _ => return Err(DecodeError::Expected("a map")),
        };
        let mut entries = Vec::new();
        while let Some(key) = items.next() {
            let value = items.raw().ok_or(DecodeError::Truncated)??;
            if let Some(key) = key?.text() {
                entries.push((key.to_owned(), Encoded::from_raw(value)));
            }
        }
        Ok(Self(entries))
    }

    pub fn get(&self, key: &str) -> Option<Item<'_>> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value.item())
    }

    pub fn set(&mut self, key: &str, value: Encoded) {
        self.remove(key);
        self.0.push((key.to_owned(), value));
    }

    /// A value in `added` replaces the one with the same key.
    pub fn merge(&mut self, added: &Self) {
        for (key, value) in added.iter() {
            self.set(key, value.clone());
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.retain(|name, _| name != key);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Encoded) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Encoded)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> FromIterator<(&'a str, Encoded)> for Map {
    fn from_iter<T: IntoIterator<Item = (&'a str, Encoded)>>(entries: T) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }
}
