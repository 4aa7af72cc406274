use std::fmt;

use serde::{Deserialize, Serialize};

/// Text that must not be logged. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// A certificate chain and its private key, both PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyPair {
    pub certificate: String,
    pub key: Secret,
}

/// TLS for the broker's own ports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerTls {
    pub key_pair: KeyPair,
    /// PEM authorities whose client certificates may log in, as the user that their common name gives.
    pub client_authority: Option<String>,
    /// Refuse AMQP connections that do not use TLS.
    #[serde(default)]
    pub required: bool,
}

/// TLS for a connection that the broker makes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClientTls {
    /// PEM authorities to trust instead of the system's.
    pub authority: Option<String>,
    pub key_pair: Option<KeyPair>,
    /// The name to verify, where it is not the URL's host.
    pub server_name: Option<String>,
}

/// Whether a URL's host is this machine by its very name, so that nothing sent to it crosses a network.
pub fn is_loopback_host(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<std::net::IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}
