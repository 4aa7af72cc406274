use super::{DecodeError, Item, Items};

/// Reads the fields of a composite type in order. Fields past the end of the list are null.
pub struct Fields<'a>(Items<'a>);

impl<'a> Fields<'a> {
    /// The descriptor and fields of a described list, or `None` for null.
    pub fn of(item: Item<'a>) -> Result<Option<(u64, Self)>, DecodeError> {
        match item {
            Item::Null => Ok(None),
            Item::Described(described) => Ok(Some((described.code, Self::list(described.value()?)?))),
            _ => Err(DecodeError::Expected("a described list")),
        }
    }

    pub fn list(item: Item<'a>) -> Result<Self, DecodeError> {
        match item {
            Item::List(items) => Ok(Self(items)),
            _ => Err(DecodeError::Expected("a list")),
        }
    }

    #[inline]
    pub fn item(&mut self) -> Result<Item<'a>, DecodeError> {
        self.0.next().unwrap_or(Ok(Item::Null))
    }

    #[inline]
    pub fn raw(&mut self) -> Result<&'a [u8], DecodeError> {
        self.0.raw().unwrap_or(Ok(&[0x40]))
    }

    #[inline]
    pub fn skip(&mut self, count: usize) -> Result<&mut Self, DecodeError> {
        for _ in 0..count {
            self.raw()?;
        }
        Ok(self)
    }

    #[inline]
    pub fn bool(&mut self) -> Result<bool, DecodeError> {
        let value = self.typed("a boolean", |item| if let Item::Bool(value) = item { Some(value) } else { None })?;
        Ok(value.unwrap_or(false))
    }

    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<Option<T>, DecodeError> {
        self.typed("an unsigned number in range", |item| match item {
            Item::ULong(value) => value.try_into().ok(),
            _ => u64::try_from(item.integer()?).ok()?.try_into().ok(),
        })
    }

    pub fn required<T: TryFrom<u64>>(&mut self, name: &'static str) -> Result<T, DecodeError> {
        self.number()?.ok_or(DecodeError::Expected(name))
    }

    pub fn text(&mut self) -> Result<Option<&'a str>, DecodeError> {
        self.typed("a string or symbol", Item::text)
    }

    pub fn string(&mut self) -> Result<Option<String>, DecodeError> {
        Ok(self.text()?.map(str::to_owned))
    }

    pub fn binary(&mut self) -> Result<Option<&'a [u8]>, DecodeError> {
        self.typed("binary", |item| if let Item::Binary(bytes) = item { Some(bytes) } else { None })
    }

    /// A field that holds no symbol, one, or several.
    pub fn symbols(&mut self) -> Result<Vec<String>, DecodeError> {
        let owned = |item: Item<'_>| item.text().map(str::to_owned).ok_or(DecodeError::Expected("symbols"));
        match self.item()? {
            Item::Null => Ok(Vec::new()),
            Item::Array(items) | Item::List(items) => items.map(|item| owned(item?)).collect(),
            item => Ok(vec![owned(item)?]),
        }
    }

    #[inline(always)]
    fn typed<T>(
        &mut self,
        expected: &'static str,
        convert: impl FnOnce(Item<'a>) -> Option<T>,
    ) -> Result<Option<T>, DecodeError> {
        let typed = |item| match item {
            Item::Null => Ok(None),
            item => convert(item).map(Some).ok_or(DecodeError::Expected(expected)),
        };
        match self.0.next_plain() {
            Some(item) => typed(item),
            None => typed(self.item()?),
        }
    }
}
