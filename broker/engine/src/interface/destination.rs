//! A destination, as clients find it.

use std::sync::Arc;

use weir_config::{ADDRESS_BYTES_MAX, Destination, TEMPORARY_PREFIX};

use crate::format::DestinationId;

#[derive(Clone, Debug)]
pub struct DestinationInfo {
    pub id: DestinationId,
    pub settings: Arc<Destination>,
    pub temporary: bool,
    /// The real destination is a temporary one that is on another member or has ended, so its kind is not known here.
    pub stand_in: bool,
    /// For a topic with a pattern, the address or the narrower pattern that the client has named.
    pub named: Option<Arc<str>>,
}

impl DestinationInfo {
    /// Whether the destination is yet to be made, so that its id means nothing.
    pub fn is_unmade(&self) -> bool {
        self.id == DestinationId::NONE && !self.temporary
    }

    /// The real address, to which permissions apply.
    pub fn address(&self) -> &str {
        self.named.as_deref().unwrap_or(&self.settings.address)
    }

    /// A stand-in for a temporary destination that has ended, if the address could be that of one. No destination has
    /// the stand-in's id.
    pub fn ended(address: &str) -> Option<Self> {
        if !address.starts_with(TEMPORARY_PREFIX) || address.len() > ADDRESS_BYTES_MAX {
            return None;
        }
        let settings = Arc::new(Destination { address: address.into(), ..Destination::default() });
        Some(Self { id: DestinationId::NONE, settings, temporary: true, stand_in: true, named: None })
    }
}
