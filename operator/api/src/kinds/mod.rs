//! The resource types, one file for each kind or family.

#![allow(clippy::duplicated_attributes, reason = "two printer columns of one type are not a duplicate")]

mod bridge;
mod broker;
mod condition;
mod destination;
mod factory;
mod listener;
mod quota;
mod reference;
mod relay;
mod site;
mod user;
mod workload;

pub use bridge::*;
pub use broker::*;
pub use condition::*;
pub use destination::*;
pub use factory::*;
pub use listener::*;
pub use quota::*;
pub use reference::*;
pub use relay::*;
pub use site::*;
pub use user::*;
pub use workload::*;

fn enabled() -> bool {
    true
}

fn unlimited() -> i64 {
    -1
}
