//! Random names, digests and the comparison of secrets.

use ring::rand::SecureRandom;

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// A name that nobody can guess.
pub fn random_name() -> String {
    format!("{:032x}", u128::from_le_bytes(random_bytes()))
}

/// The first half of a SHA-256. Digests are written to the store, so this function must never change.
pub fn digest(bytes: &[u8]) -> u128 {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    hash.as_ref()[..16].iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
}

/// Compares secrets in a time that tells nothing about them.
pub fn same_secret(a: &[u8], b: &[u8]) -> bool {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &random_bytes::<32>());
    ring::hmac::verify(&key, a, ring::hmac::sign(&key, b).as_ref()).is_ok()
}
