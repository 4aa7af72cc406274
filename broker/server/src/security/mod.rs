//! Who a client is, and what it may do.

mod control;
mod directory;
mod principal;
mod scram;
mod sealing;
pub(crate) mod tls;

pub(crate) use control::ControlSecret;
pub(crate) use directory::{Directory, LoginError};
pub(crate) use principal::Principal;
use ring::rand::SecureRandom;
pub(crate) use scram::Scram;
pub(crate) use sealing::Keyring;

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub(crate) fn random_seed() -> u64 {
    u64::from_le_bytes(random_bytes())
}

/// A name that nobody can guess.
pub(crate) fn random_name() -> String {
    format!("{:032x}", u128::from_le_bytes(random_bytes()))
}

/// Half of a SHA-256. It is stored, so it must never change.
pub(crate) fn digest(bytes: &[u8]) -> u128 {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    hash.as_ref()[..16].iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
}

/// Compares secrets in a time that tells nothing about them.
pub(crate) fn same_secret(a: &[u8], b: &[u8]) -> bool {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &random_bytes::<32>());
    ring::hmac::verify(&key, a, ring::hmac::sign(&key, b).as_ref()).is_ok()
}
