//! What the engine does with a message's contents: building it, editing it and matching it against selectors.

mod compose;
mod routing_note;
mod selection;

pub(crate) use self::compose::ORIGINAL_SUBSCRIPTION;
pub use self::compose::{ORIGINAL_DESTINATION, REDELIVERY_LIMIT, REDIRECT_REASON};
pub(crate) use self::routing_note::Audience;
pub use self::selection::matches;
