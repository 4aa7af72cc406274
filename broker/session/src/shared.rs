//! All that connections have in common.

use crate::admission::Admission;
use crate::backend::Backend;
use crate::links::LinkRegistry;

/// The frontend owns this and lends it to one connection at a time. A connection hands on only the parts.
pub(crate) struct Shared {
    pub backend: Backend,
    pub admission: Admission,
    pub registry: LinkRegistry,
}
