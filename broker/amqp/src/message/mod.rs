//! The sections of a message. The *head* is every section before the body.

mod annotations;
mod draft;
mod head;
pub mod jms;
mod lookup;
mod meter;

pub use draft::Draft;
pub use head::{Head, Header, Property};
pub use lookup::PropertyLookup;
pub use meter::BodyMeter;

/// The descriptors of the sections.
pub mod section {
    pub const HEADER: u64 = 0x70;
    pub const DELIVERY_ANNOTATIONS: u64 = 0x71;
    pub const MESSAGE_ANNOTATIONS: u64 = 0x72;
    pub const PROPERTIES: u64 = 0x73;
    pub const APPLICATION_PROPERTIES: u64 = 0x74;
    pub const DATA: u64 = 0x75;
    pub const SEQUENCE: u64 = 0x76;
    pub const VALUE: u64 = 0x77;
    pub const FOOTER: u64 = 0x78;
}

#[cfg(test)]
mod tests;
