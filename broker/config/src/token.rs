//! Logins by a signed token, from Kubernetes or from an OpenID provider.

use serde::{Deserialize, Serialize};

use crate::Secret;

/// The audience that a ServiceAccount's token must have.
pub const SERVICE_ACCOUNT_AUDIENCE: &str = "weir";

/// Whose tokens log in as a user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TokenHolder {
    /// A ServiceAccount of the user's own namespace.
    ServiceAccount(String),
    /// The subject of a token from the broker's OpenID provider.
    Subject(String),
    /// A group in such a token.
    Group(String),
}

/// The cluster, as the signer of its ServiceAccounts' tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterIssuer {
    pub issuer: String,
    /// Its public keys, as a JSON Web Key Set.
    pub keys: String,
}

/// An OpenID provider. The broker fetches its keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    pub issuer: String,
    pub audience: String,
    pub groups_claim: String,
    /// What the provider knows the console as.
    pub client_id: String,
    #[serde(default)]
    pub client_secret: Option<Secret>,
    /// What the console asks for.
    pub scopes: Vec<String>,
    /// PEM authorities to trust instead of the system's.
    #[serde(default)]
    pub authority: Option<String>,
}

impl Oidc {
    /// The settings that decide which tokens are taken, and as whom.
    pub fn terms(&self) -> [String; 3] {
        [self.issuer.clone(), self.audience.clone(), self.groups_claim.clone()]
    }
}

/// The keys that a provider last published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProviderKeys {
    pub issuer: String,
    /// A JSON Web Key Set.
    pub keys: String,
}

impl ProviderKeys {
    /// The key of the note in which a broker stores them.
    pub const NOTE: &str = "site:provider-keys";
}
