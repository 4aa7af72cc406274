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
}

impl DestinationInfo {
    /// A stand-in for a temporary destination that has ended, if the address could be that of one. No destination has
    /// the stand-in's id.
    pub fn ended(address: &str) -> Option<Self> {
        if !address.starts_with(TEMPORARY_PREFIX) || address.len() > ADDRESS_BYTES_MAX {
            return None;
        }
        let settings = Arc::new(Destination { address: address.into(), ..Destination::default() });
        Some(Self { id: DestinationId(u64::MAX), settings, temporary: true, stand_in: true })
    }
}
