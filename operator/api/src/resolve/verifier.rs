//! Passwords: making them, and deriving what a broker stores of them.

use std::{collections::HashMap, mem, num::NonZeroU32};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::{
    digest::{SHA256, digest},
    hmac, pbkdf2,
    rand::{SecureRandom, SystemRandom},
};
use weir_config::{Secret, Verifier};

use super::values::hex;

/// The fewest iterations that RFC 7677 allows. A broker repeats them for each PLAIN login, and generated passwords need
/// no stretching.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).expect("not zero");

/// 192 random bits, in characters that need no escaping anywhere.
pub fn new_password() -> String {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    hex(&bytes)
}

/// Remembers the verifiers of one broker's users, because each takes milliseconds to derive.
#[derive(Default)]
pub struct Verifiers {
    used: HashMap<Vec<u8>, Verifier>,
    unused: HashMap<Vec<u8>, Verifier>,
}

impl Verifiers {
    /// The salt comes from the uid, so that the same password gives the same verifier in every process.
    pub(super) fn get(&mut self, uid: &str, password: &str) -> Verifier {
        let salt = digest(&SHA256, format!("weir salt {uid}").as_bytes());
        let salt = &salt.as_ref()[..16];
        let key = sign(salt, password).as_ref().to_vec();
        let known = self.unused.remove(&key);
        self.used.entry(key).or_insert_with(|| known.unwrap_or_else(|| derive(salt, password))).clone()
    }

    /// Drops the verifiers that were not asked for since the last call.
    pub(super) fn forget_unused(&mut self) {
        self.unused = mem::take(&mut self.used);
    }
}

pub(super) fn sign(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

fn derive(salt: &[u8], password: &str) -> Verifier {
    let mut salted = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, salt, password.as_bytes(), &mut salted);
    Verifier {
        iterations: ITERATIONS.get(),
        salt: BASE64_STANDARD.encode(salt),
        stored_key: Secret::new(BASE64_STANDARD.encode(digest(&SHA256, sign(&salted, "Client Key").as_ref()))),
        server_key: Secret::new(BASE64_STANDARD.encode(sign(&salted, "Server Key"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verifier_signs_the_exchange_of_rfc_7677() {
        let verifier = derive(&BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap(), "pencil");
        let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let exchange = format!("n=user,r=rOprNGfwEbeRWgbNEkqO,r={nonce},s={},i=4096,c=biws,r={nonce}", verifier.salt);
        let signature = |key: &Secret| sign(&BASE64_STANDARD.decode(key.expose()).unwrap(), &exchange);
        assert_eq!(
            BASE64_STANDARD.encode(signature(&verifier.server_key)),
            "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
        );

        let proof = BASE64_STANDARD.decode("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=").unwrap();
        let client_key: Vec<u8> =
            proof.iter().zip(signature(&verifier.stored_key).as_ref()).map(|(a, b)| a ^ b).collect();
        assert_eq!(BASE64_STANDARD.encode(digest(&SHA256, &client_key)), verifier.stored_key.expose());
    }
}
