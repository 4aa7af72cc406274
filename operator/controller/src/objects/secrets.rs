use std::collections::BTreeMap;

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use serde_json::json;
use weir_api::{Broker, Key, Stored, User, names};

use super::{java_trust_store, labels, owner_references};

pub type Entries = BTreeMap<String, ByteString>;

/// An entry that is text and not empty.
pub fn entry<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok().filter(|text| !text.is_empty())
}

pub fn secret(key: &Key, owner: &impl Stored, broker: &str, data: Entries) -> Secret {
    let (labels, owners) = (labels(broker, None), owner_references(owner));
    let metadata = json!({"namespace": key.namespace, "name": key.name, "labels": labels, "ownerReferences": owners});
    let metadata = serde_json::from_value(metadata).expect("the fields above are metadata");
    Secret { metadata, data: Some(data), ..Secret::default() }
}

pub(super) fn entries<const N: usize>(entries: [(&str, String); N]) -> Entries {
    entries.into_iter().map(|(key, value)| (key.into(), ByteString(value.into()))).collect()
}

/// A new token and certificate for a control port. The operator trusts that one certificate, so it need never expire.
pub fn control_entries(broker: &Key) -> Result<Entries, rcgen::Error> {
    let pair = rcgen::generate_simple_self_signed([names::host(broker)])?;
    let token = weir_api::new_password();
    Ok(entries([
        ("tls.crt", pair.cert.pem()),
        ("tls.key", pair.signing_key.serialize_pem()),
        (names::TOKEN_KEY, token),
    ]))
}

/// All that a client needs to connect.
pub fn user_entries(user: &User, broker: &Broker, password: &str, tls: bool) -> Entries {
    let key = Key::of(&broker.metadata);
    let (login, host) = (user.login(&key), names::host(&key));
    let (scheme, port) = if tls { ("amqps", names::AMQPS_PORT) } else { ("amqp", names::AMQP_PORT) };
    let uri = format!("{scheme}://{}:{}@{host}:{port}", escape(&login), escape(password));
    entries([
        ("username", login),
        ("password", password.into()),
        ("host", host),
        ("port", port.to_string()),
        ("uri", uri),
    ])
}

/// What a pod that logs in by its token needs beside that. None of it is secret.
pub fn config_map(user: &User, broker: &Broker, trust: &Entries) -> ConfigMap {
    let key = Key::of(&broker.metadata);
    let (host, port) = (names::host(&key), names::AMQPS_PORT.to_string());
    let uri = format!("amqps://{host}:{port}");
    let mut all = entries([("username", user.login(&key)), ("host", host), ("port", port), ("uri", uri)]);
    all.extend(trust.clone());
    let mut map = ConfigMap {
        metadata: secret(&Key::of(&user.metadata), user, &key.name, Entries::new()).metadata,
        ..ConfigMap::default()
    };
    for (name, value) in all {
        match String::from_utf8(value.0) {
            Ok(text) => _ = map.data.get_or_insert_default().insert(name, text),
            Err(error) => _ = map.binary_data.get_or_insert_default().insert(name, ByteString(error.into_bytes())),
        }
    }
    map
}

/// The keys of [`trust_entries`].
pub const TRUST_KEYS: [&str; 2] = ["ca.crt", "truststore.jks"];

/// What a client needs to trust the certificate in a broker's Secret. A certificate from a public authority needs no
/// entries.
pub fn trust_entries(served: &Secret) -> Entries {
    let Some(authority) = entry(served, "ca.crt") else { return Entries::new() };
    let values = [authority.as_bytes().to_vec(), java_trust_store(authority)];
    TRUST_KEYS.map(String::from).into_iter().zip(values.map(ByteString)).collect()
}

fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    text.bytes().map(|byte| if plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::tests::broker;

    #[test]
    fn uri_escapes_a_tenants_login_and_any_password() {
        let user = json!({"metadata": {"namespace": "red", "name": "app"}, "spec": {"brokerRef": {"name": "main"}}});
        let entries = user_entries(&serde_json::from_value(user).unwrap(), &broker(json!({})), "p@ss:é", false);
        assert_eq!(entries["uri"].0, b"amqp://red%2Fapp:p%40ss%3A%C3%A9@main.home.svc:5672");
    }
}
