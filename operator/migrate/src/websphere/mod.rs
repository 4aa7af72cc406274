//! WebSphere: Liberty, the traditional server, and the MQ queue managers behind either.

mod liberty;
mod mq;
mod objects;
mod traditional;

pub(crate) use self::liberty::read as read_liberty;
pub(crate) use self::mq::read as read_scripts;
pub(crate) use self::traditional::{flatten_properties, read as read_traditional};
