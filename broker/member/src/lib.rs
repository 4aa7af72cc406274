//! Members: the servers that share one broker's load.
//!
//! [`Members`] decides which messages go to which other member, and speaks for this one on a *link* to each. A message
//! either *moves* for good, or is *lent*: the home member keeps it reserved while another has a copy for a consumer.
//! Both go by the bridges' mechanism, numbers that are logged at each end, so all that lasts is in the engine's log
//! and a new link starts from that alone. The crate knows neither AMQP nor clients, and only [`wire`] does any I/O.

mod agenda;
mod format;
mod link;
mod members;
mod parts;
mod questions;
mod recalls;
mod receiving;
mod seats;
mod sending;
mod showings;
mod status;
mod tours;
pub mod wire;

pub use agenda::{Event, SYNC_TICKET};
pub use format::{Denial, Frame, Holder, Introduction, Name, PROTOCOL, Question, Reply};
pub use link::LinkId;
pub use members::Members;
pub use tours::{Sight, TOURS_MAX, TourId};
