//! Who a client is, and what it may do.

mod crypto;
mod directory;
mod principal;
mod scram;
mod tokens;

pub use crypto::{digest, random_bytes, random_name, same_secret};
pub(crate) use directory::Directory;
pub use directory::{Credential, LoginError, Proven};
pub use principal::Principal;
pub(crate) use scram::Scram;
pub use tokens::TokenUse;
