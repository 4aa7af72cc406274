use super::annotations::write_annotations;
use super::{Head, Header, Property, section};
use crate::codec::{Encoded, Map, Writer};

type Properties = [Encoded; Property::ALL.len()];

/// A head that can be edited. Delivery annotations, which are for one hop, are not carried over.
///
/// A section of the bare message that is not edited keeps its exact encoding, or stays absent, because a signature
/// may cover it.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub header: Header,
    pub annotations: Map,
    properties: Properties,
    pub application: Map,
    /// The encoded head that the draft was made from.
    original: Option<Vec<u8>>,
}

impl PartialEq for Draft {
    fn eq(&self, other: &Self) -> bool {
        (self.header, &self.annotations, &self.properties, &self.application)
            == (other.header, &other.annotations, &other.properties, &other.application)
    }
}

impl Draft {
    pub fn new(head: &Head<'_>) -> Self {
        let carried = section::MESSAGE_ANNOTATIONS..=section::APPLICATION_PROPERTIES;
        Self {
            header: head.header(),
            annotations: map(head, section::MESSAGE_ANNOTATIONS),
            properties: properties(head),
            application: map(head, section::APPLICATION_PROPERTIES),
            original: Some(carried.map(|code| head.encoded(code)).collect::<Vec<_>>().concat()),
        }
    }

    pub fn set(&mut self, property: Property, value: Encoded) {
        self.properties[property as usize] = value;
    }

    pub fn clear(&mut self, property: Property) {
        self.set(property, Encoded::default());
    }

    pub fn encode(&self) -> Vec<u8> {
        let original = self.original.as_deref().and_then(|bytes| Head::parse(bytes).ok());
        let mut bytes = Vec::new();
        self.header.encode(&mut bytes);

        // A `Map` has no place for numeric keys, and an intermediary must pass those on too.
        let own = original.unwrap_or_default().members(section::MESSAGE_ANNOTATIONS);
        write_annotations(own, |key| key.text().is_none(), &self.annotations, &mut bytes);

        if let Some(head) = original.filter(|head| properties(head) == self.properties) {
            bytes.extend(head.encoded(section::PROPERTIES));
        } else {
            Writer::new(&mut bytes).composite(section::PROPERTIES, |fields| {
                for value in &self.properties {
                    fields.raw(value.bytes());
                }
            });
        }

        if let Some(head) = original.filter(|head| has_entries(head, &self.application)) {
            bytes.extend(head.encoded(section::APPLICATION_PROPERTIES));
        } else if !self.application.is_empty() {
            Writer::new(&mut bytes).descriptor(section::APPLICATION_PROPERTIES).map(|entries| {
                for (key, value) in self.application.iter() {
                    entries.string(key).raw(value.bytes());
                }
            });
        }
        bytes
    }
}

fn map(head: &Head<'_>, code: u64) -> Map {
    Map::decode(head.item(code)).unwrap_or_default()
}

fn has_entries(head: &Head<'_>, application: &Map) -> bool {
    map(head, section::APPLICATION_PROPERTIES) == *application
}

fn properties(head: &Head<'_>) -> Properties {
    let mut fields = head.members(section::PROPERTIES);
    std::array::from_fn(|_| fields.raw().and_then(Result::ok).map(Encoded::from_raw).unwrap_or_default())
}
