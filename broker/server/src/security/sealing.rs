//! Encrypts the keys and credentials of a configuration before it is stored.
//!
//! The key comes from the control secret, which every pod of a broker mounts and no volume holds. So a broker restarts
//! without its operator, while a copy of its volume gives nothing away.

use base64::prelude::*;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use weir_config::{Configuration, Secret};
use weir_session::security::random_bytes;

use super::control::ControlSecret;

/// Marks an encrypted secret. The first format stored secrets in the clear, and none of those can be taken for an
/// encrypted one, because no key, password or header holds a NUL.
const SEALED: &str = "\0sealed:";

pub(crate) struct Keyring {
    secret: Option<ControlSecret>,
    /// The newest is last. Older keys are kept after a rotation, to open what has not been stored again since.
    keys: Vec<[u8; 32]>,
}

impl Keyring {
    pub(crate) fn of(secret: ControlSecret) -> Self {
        Self { secret: Some(secret), keys: Vec::new() }
    }

    /// For a broker that is given its whole configuration at each start.
    pub(crate) fn with_key(key: [u8; 32]) -> Self {
        Self { secret: None, keys: vec![key] }
    }

    pub(crate) fn seal(&mut self, configuration: &mut Configuration) -> Result<(), String> {
        self.read_key()?;
        let key = cipher(self.keys.last().expect("a key has just been read"));
        configuration.retain_by_secrets(|secret| {
            let (nonce, mut sealed) = (random_bytes::<NONCE_LEN>(), secret.expose().as_bytes().to_vec());
            key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
                .expect("a secret is far shorter than the cipher's limit");
            *secret = Secret::new(format!("{SEALED}{}", BASE64_STANDARD.encode([&nonce[..], &sealed].concat())));
            true
        });
        Ok(())
    }

    /// Returns the configuration without the resources whose secrets no key opens, and whether nothing had to be left
    /// out.
    pub(crate) fn open(&mut self, stored: &Configuration) -> (Configuration, bool) {
        if let Err(error) = self.read_key() {
            tracing::warn!(error, "cannot read the key of the stored configuration");
        }
        let keys: Vec<LessSafeKey> = self.keys.iter().rev().map(cipher).collect();
        let (mut configuration, mut is_whole) = (stored.clone(), true);
        configuration.retain_by_secrets(|secret| {
            let Some(sealed) = secret.expose().strip_prefix(SEALED) else { return true };
            let Some(opened) = keys.iter().find_map(|key| open(key, sealed)) else {
                is_whole = false;
                return false;
            };
            *secret = opened;
            true
        });
        (configuration, is_whole)
    }

    fn read_key(&mut self) -> Result<(), String> {
        let Some(secret) = &self.secret else { return Ok(()) };
        let token = hmac::Key::new(hmac::HMAC_SHA256, secret.token()?.expose().as_bytes());
        let key = hmac::sign(&token, b"weir stored configuration").as_ref().try_into().expect("SHA-256 has 32 bytes");
        self.keys.retain(|known| *known != key);
        self.keys.push(key);
        Ok(())
    }
}

fn cipher(key: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key).expect("the key has the cipher's length"))
}

fn open(key: &LessSafeKey, sealed: &str) -> Option<Secret> {
    let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
    let (nonce, rest) = bytes.split_first_chunk_mut()?;
    let opened = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), rest).ok()?;
    Some(Secret::new(str::from_utf8(opened).ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_secret_stays_readable_and_only_the_right_key_brings_them_back() {
        let (id, pair) =
            (json!({"namespace": "n", "name": "a", "uid": "1"}), json!({"certificate": "c", "key": "hunter2"}));
        let verifier = json!({"iterations": 1, "salt": "s", "storedKey": "hunter2", "serverKey": "hunter2"});
        let end =
            json!({"remote": {"credentials": {"username": "u", "password": "hunter2"}, "tls": {"keyPair": pair}}});
        let plain: Configuration = serde_json::from_value(json!({
            "broker": {"tls": {"keyPair": pair}},
            "users": [{"id": id, "login": "a", "verifier": verifier, "permissions": []}],
            "bridges": [{"source": end, "target": end}, {}],
            "listeners": [{"endpoint": {"headers": {"Authorization": "hunter2"}, "tls": {"keyPair": pair}}}],
        }))
        .unwrap();
        let (mut keyring, mut sealed) = (Keyring::with_key([1; 32]), plain.clone());
        keyring.seal(&mut sealed).unwrap();
        assert!(!serde_json::to_string(&sealed).unwrap().contains("hunter2"));
        assert_eq!(keyring.open(&sealed), (plain.clone(), true));
        assert_eq!(keyring.open(&plain), (plain.clone(), true));
        let without_secrets = Configuration { bridges: plain.bridges[1..].into(), ..Configuration::default() };
        assert_eq!(Keyring::with_key([2; 32]).open(&sealed), (without_secrets, false));
    }
}
