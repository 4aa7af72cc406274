use super::{Head, Header, Property, section};
use crate::codec::{Encoded, Map, Writer};

/// A head that can be edited. Delivery annotations, which are for one hop, are not carried over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    pub header: Header,
    pub annotations: Map,
    properties: [Encoded; Property::ALL.len()],
    pub application: Map,
}

impl Draft {
    pub fn new(head: &Head<'_>) -> Self {
        let mut fields = head.members(section::PROPERTIES);
        Self {
            header: head.header(),
            annotations: Map::decode(head.item(section::MESSAGE_ANNOTATIONS)).unwrap_or_default(),
            properties: std::array::from_fn(|_| {
                fields.raw().and_then(Result::ok).map(Encoded::from_raw).unwrap_or_default()
            }),
            application: Map::decode(head.item(section::APPLICATION_PROPERTIES)).unwrap_or_default(),
        }
    }

    pub fn set(&mut self, property: Property, value: Encoded) {
        self.properties[property as usize] = value;
    }

    pub fn clear(&mut self, property: Property) {
        self.set(property, Encoded::default());
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.header.encode(&mut bytes);
        let mut writer = Writer::new(&mut bytes);
        if !self.annotations.is_empty() {
            writer.descriptor(section::MESSAGE_ANNOTATIONS).symbol_map(&self.annotations);
        }
        writer.composite(section::PROPERTIES, |fields| {
            self.properties.iter().for_each(|value| _ = fields.raw(value.bytes()))
        });
        if !self.application.is_empty() {
            writer.descriptor(section::APPLICATION_PROPERTIES).map(|entries| {
                self.application.iter().for_each(|(key, value)| _ = entries.string(key).raw(value.bytes()));
            });
        }
        bytes
    }
}
