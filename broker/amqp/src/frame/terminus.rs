use super::{DeliveryState, Outcome};
use crate::codec::{DecodeError, Encoded, Fields, Item, Map, Writer};

pub const NO_LOCAL_FILTER: u64 = 0x0000_468c_0000_0003;
pub const SELECTOR_FILTER: u64 = 0x0000_468c_0000_0004;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub address: Option<String>,
    /// 0 none, 1 configuration, 2 unsettled state.
    pub durable: u32,
    /// `None` is the standard's default, `session-end`.
    pub expiry_policy: Option<String>,
    pub timeout_seconds: u32,
    pub dynamic: bool,
    pub dynamic_node_properties: Map,
    pub distribution_mode: Option<String>,
    pub filters: Map,
    pub default_outcome: Option<Outcome>,
    pub outcomes: Vec<String>,
    pub capabilities: Vec<String>,
}

impl Source {
    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|offered| offered == capability)
    }

    /// The value of the filter with this descriptor, whatever its key.
    pub fn filter(&self, code: u64) -> Option<Item<'_>> {
        self.filters.iter().find_map(|(_, filter)| match filter.item() {
            Item::Described(described) if described.code == code => described.value().ok(),
            _ => None,
        })
    }

    pub fn set_selector(&mut self, selector: &str) {
        self.filters.set("jms-selector", Encoded::new(|writer| writer.descriptor(SELECTOR_FILTER).string(selector)));
    }

    pub fn set_no_local(&mut self) {
        self.filters.set("no-local", Encoded::new(|writer| writer.descriptor(NO_LOCAL_FILTER).list(|_| ())));
    }

    pub(crate) fn decode(item: Item<'_>) -> Result<Option<Self>, DecodeError> {
        let Some((_, mut fields)) = Fields::of(item)? else { return Ok(None) };
        Ok(Some(Self {
            address: fields.string()?,
            durable: fields.number()?.unwrap_or(0),
            expiry_policy: fields.string()?,
            timeout_seconds: fields.number()?.unwrap_or(0),
            dynamic: fields.bool()?,
            dynamic_node_properties: Map::decode(fields.item()?)?,
            distribution_mode: fields.string()?,
            filters: Map::decode(fields.item()?)?,
            default_outcome: DeliveryState::decode(fields.item()?)?.and_then(DeliveryState::into_outcome),
            outcomes: fields.symbols()?,
            capabilities: fields.symbols()?,
        }))
    }

    pub(crate) fn encode<'w, 'b>(&self, writer: &'w mut Writer<'b>) -> &'w mut Writer<'b> {
        writer.composite(0x28, |fields| {
            fields.option(self.address.as_deref(), Writer::string).uint(self.durable);
            fields.option(self.expiry_policy.as_deref(), Writer::symbol).uint(self.timeout_seconds);
            fields.flag(self.dynamic).symbol_map(&self.dynamic_node_properties);
            fields.option(self.distribution_mode.as_deref(), Writer::symbol).symbol_map(&self.filters);
            fields.option(self.default_outcome.as_ref(), |fields, outcome| outcome.encode(fields));
            fields.symbols(&self.outcomes).symbols(&self.capabilities);
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// The link leads to the transaction coordinator, and only `capabilities` applies.
    pub coordinator: bool,
    pub address: Option<String>,
    pub durable: u32,
    pub expiry_policy: Option<String>,
    pub timeout_seconds: u32,
    pub dynamic: bool,
    pub dynamic_node_properties: Map,
    pub capabilities: Vec<String>,
}

impl Target {
    pub(crate) fn decode(item: Item<'_>) -> Result<Option<Self>, DecodeError> {
        Ok(match Fields::of(item)? {
            None => None,
            Some((0x30, mut fields)) => {
                Some(Self { coordinator: true, capabilities: fields.symbols()?, ..Self::default() })
            }
            Some((_, mut fields)) => Some(Self {
                coordinator: false,
                address: fields.string()?,
                durable: fields.number()?.unwrap_or(0),
                expiry_policy: fields.string()?,
                timeout_seconds: fields.number()?.unwrap_or(0),
                dynamic: fields.bool()?,
                dynamic_node_properties: Map::decode(fields.item()?)?,
                capabilities: fields.symbols()?,
            }),
        })
    }

    pub(crate) fn encode<'w, 'b>(&self, writer: &'w mut Writer<'b>) -> &'w mut Writer<'b> {
        if self.coordinator {
            return writer.composite(0x30, |fields| {
                fields.symbols(&self.capabilities);
            });
        }
        writer.composite(0x29, |fields| {
            fields.option(self.address.as_deref(), Writer::string).uint(self.durable);
            fields.option(self.expiry_policy.as_deref(), Writer::symbol).uint(self.timeout_seconds);
            fields.flag(self.dynamic).symbol_map(&self.dynamic_node_properties).symbols(&self.capabilities);
        })
    }
}
