//! TLS, the control secret, the OpenID provider, and the encryption of stored credentials. Logins and permissions are in
//! `weir-session`.

mod control;
mod provider;
mod sealing;
pub(crate) mod tls;

pub(crate) use control::ControlSecret;
pub(crate) use provider::{AuthorizationCode, Provider};
pub(crate) use sealing::Keyring;
pub(crate) use weir_session::security::{LoginError, Principal, digest, random_bytes, random_name};

pub(crate) fn random_seed() -> u64 {
    u64::from_le_bytes(random_bytes())
}
