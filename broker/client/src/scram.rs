//! The client's side of SCRAM-SHA-256 (RFC 7677), which proves a password without sending it.

use std::num::NonZeroU32;

use base64::prelude::*;
use ring::{digest, hmac, pbkdf2};
use weir_config::Credentials;

pub(crate) const MECHANISM: &str = "SCRAM-SHA-256";
/// Fewer would make the password cheap to guess from the proof, and more would hold up every bridge on this thread.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=100_000;

pub(crate) struct Scram<'a> {
    credentials: &'a Credentials,
    nonce: String,
}

impl<'a> Scram<'a> {
    /// `nonce` must be unpredictable.
    pub(crate) fn new(credentials: &'a Credentials, nonce: String) -> Self {
        Self { credentials, nonce }
    }

    pub(crate) fn first_message(&self) -> String {
        format!("n,,n={},r={}", self.credentials.username.replace('=', "=3D").replace(',', "=2C"), self.nonce)
    }

    /// The answer to the server's challenge, and what the server must then say to show that it knows the password too.
    pub(crate) fn prove(&self, challenge: &[u8]) -> Option<(String, String)> {
        let challenge = str::from_utf8(challenge).ok()?;
        let attribute = |name: &str| challenge.split(',').find_map(|part| part.strip_prefix(name));
        let nonce = attribute("r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
        let iterations = attribute("i=")?.parse().ok().filter(|count| ITERATIONS.contains(count))?;
        let (salt, password) = (BASE64_STANDARD.decode(attribute("s=")?).ok()?, self.credentials.password.expose());
        let mut salted = [0; 32];
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            NonZeroU32::new(iterations)?,
            &salt,
            password.as_bytes(),
            &mut salted,
        );

        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
        let exchange = format!("{},{challenge},c=biws,r={nonce}", &self.first_message()["n,,".len()..]);
        let client_key = sign(&salted, "Client Key");
        let signature = sign(digest::digest(&digest::SHA256, client_key.as_ref()).as_ref(), &exchange);
        let proof: Vec<u8> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let server_signature = sign(sign(&salted, "Server Key").as_ref(), &exchange);
        let response = format!("c=biws,r={nonce},p={}", BASE64_STANDARD.encode(proof));
        Some((response, format!("v={}", BASE64_STANDARD.encode(server_signature))))
    }
}

#[cfg(test)]
mod tests {
    use weir_config::Secret;

    use super::*;

    #[test]
    fn exchange_is_that_of_rfc_7677_and_a_weak_or_foreign_challenge_gets_no_proof() {
        let credentials = Credentials { username: "user".into(), password: Secret::new("pencil") };
        let scram = Scram::new(&credentials, "rOprNGfwEbeRWgbNEkqO".into());
        let challenge = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
        let (response, expected) = scram.prove(challenge.as_bytes()).unwrap();
        assert!(response.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(expected, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        for (good, bad) in [("4096", "1"), ("4096", "4000000000"), ("r=rO", "r=xO"), ("s=", "t=")] {
            assert_eq!(scram.prove(challenge.replace(good, bad).as_bytes()), None, "{bad}");
        }
    }
}
