//! The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), without channel binding.

use std::num::NonZeroU32;

use base64::prelude::*;
use ring::{digest, hmac, pbkdf2};
use weir_config::{Secret, Verifier};

use super::crypto::same_secret;

/// An exchange that waits for the client's proof.
pub(crate) struct Scram {
    pub login: String,
    pub verifier: Verifier,
    /// How the client's final message must start.
    expected: String,
    /// The first two messages of the exchange, which both sides sign.
    transcript: String,
}

impl Scram {
    /// Reads the client's first message. Returns the exchange, and the challenge to send.
    pub(crate) fn start(
        first: &[u8],
        our_nonce: &str,
        verifier: impl FnOnce(&str) -> Verifier,
    ) -> Option<(Self, String)> {
        let first = str::from_utf8(first).ok()?;
        let (acting_as, bare) = first.strip_prefix("n,").or(first.strip_prefix("y,"))?.split_once(',')?;
        let mut attributes = bare.split(',');
        let (name, their_nonce) = (attributes.next()?.strip_prefix("n=")?, attributes.next()?.strip_prefix("r=")?);
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(name) {
            return None;
        }
        let login = name.replace("=2C", ",").replace("=3D", "=");
        let verifier = verifier(&login);
        let challenge = format!("r={their_nonce}{our_nonce},s={},i={}", verifier.salt, verifier.iterations);
        let binding = BASE64_STANDARD.encode(&first[..first.len() - bare.len()]);
        let expected = format!("c={binding},r={their_nonce}{our_nonce},");
        Some((Self { login, verifier, expected, transcript: format!("{bare},{challenge}") }, challenge))
    }

    /// Checks the client's final message, and returns ours.
    pub(crate) fn finish(&self, last: &[u8]) -> Option<String> {
        let last = str::from_utf8(last).ok().filter(|last| last.starts_with(&self.expected))?;
        let (signed, proof) = last.rsplit_once(",p=")?;
        let transcript = format!("{},{signed}", self.transcript);
        let signature = sign(&decode(&self.verifier.stored_key), transcript.as_bytes());
        let proof = BASE64_STANDARD.decode(proof).ok().filter(|proof| proof.len() == signature.as_ref().len())?;
        let client_key: Vec<u8> = proof.iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let ours = sign(&decode(&self.verifier.server_key), transcript.as_bytes());
        if is_client_key(&self.verifier, &client_key) {
            Some(format!("v={}", BASE64_STANDARD.encode(ours)))
        } else {
            None
        }
    }
}

pub(super) fn is_password(verifier: &Verifier, password: &[u8]) -> bool {
    let (Ok(salt), Some(iterations)) = (BASE64_STANDARD.decode(&verifier.salt), NonZeroU32::new(verifier.iterations))
    else {
        return false;
    };
    let mut salted = [0; digest::SHA256_OUTPUT_LEN];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, &salt, password, &mut salted);
    is_client_key(verifier, sign(&salted, b"Client Key").as_ref())
}

fn is_client_key(verifier: &Verifier, client_key: &[u8]) -> bool {
    same_secret(digest::digest(&digest::SHA256, client_key).as_ref(), &decode(&verifier.stored_key))
}

fn sign(key: &[u8], message: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message)
}

fn decode(key: &Secret) -> Vec<u8> {
    BASE64_STANDARD.decode(key.expose()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of RFC 7677, section 3, whose password is "pencil".
    fn verifier() -> Verifier {
        Verifier {
            iterations: 4096,
            salt: "W22ZaJ0SNY7soEsUEjb6gQ==".into(),
            stored_key: Secret::new("WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY="),
            server_key: Secret::new("wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="),
        }
    }

    #[test]
    fn exchange_of_the_standard_succeeds_and_a_changed_proof_fails() {
        let nonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let (scram, _) = Scram::start(b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO", nonce, |_| verifier()).unwrap();
        let last = format!("c=biws,r=rOprNGfwEbeRWgbNEkqO{nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        assert_eq!(scram.finish(last.as_bytes()).unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert_eq!(scram.finish(last.replace("dHzb", "dHzc").as_bytes()), None);
    }

    #[test]
    fn plain_password_is_checked_against_the_same_verifier() {
        assert!(is_password(&verifier(), b"pencil"));
        assert!(!is_password(&verifier(), b"pen"));
    }
}
