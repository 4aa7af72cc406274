//! The TLS set-up that the broker, the operator and the command line share: the choice of cryptography, reading PEM,
//! and trusting authorities.
//!
//! The operator checks a Secret with the same functions that a broker later reads it with, so the two cannot disagree.
//! The crate opens no sockets. Callers word the errors, because only they know which file or Secret was at fault.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, Error, RootCertStore, ServerConfig, WantsVerifier};

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds without cmake in a fraction of the time"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

pub fn server_builder() -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, Error> {
    ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

/// A client that trusts only `authority` and shows no certificate of its own, as the clients of a control port do.
pub fn client_trusting(authority: CertificateDer<'_>) -> Result<Arc<ClientConfig>, Error> {
    let trusted = trust_store([authority])?;
    Ok(Arc::new(client_builder()?.with_root_certificates(trusted).with_no_client_auth()))
}

/// Fails at the first certificate that cannot serve as an authority.
pub fn trust_store<'a>(authorities: impl IntoIterator<Item = CertificateDer<'a>>) -> Result<RootCertStore, Error> {
    let mut store = RootCertStore::empty();
    for authority in authorities {
        store.add(authority)?;
    }
    Ok(store)
}

/// Returns `None` if the text holds no certificate, or if any of its PEM is malformed.
pub fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok()?;
    if found.is_empty() { None } else { Some(found) }
}

/// Returns `None` if the text holds no private key. The parser's error is withheld, because it may quote the key.
pub fn private_key(pem: &str) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()
}
