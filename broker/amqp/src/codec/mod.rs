//! The AMQP type system: a borrowing reader, a writer, and owned values kept in their encoded form.

mod descriptor;
mod fields;
mod owned;
mod reader;
mod writer;

pub use descriptor::UNKNOWN_DESCRIPTOR;
pub use fields::Fields;
pub use owned::{Encoded, Map};
pub(crate) use reader::Width;
pub use reader::{DEPTH_MAX, DecodeError, Described, Item, Items, Reader};
pub use writer::Writer;

#[cfg(test)]
mod tests;
