//! TLS for the broker's own ports, and between its pods.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use weir_config::KeyPair;

/// With `client_authority`, a client may show a certificate that it has signed. Errors quote nothing of the key.
pub(crate) fn server(key_pair: &KeyPair, client_authority: Option<&str>) -> Result<Arc<ServerConfig>, String> {
    let verifier = match client_authority {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(pem, "the client authority")?);
            let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), weir_tls::provider());
            builder
                .allow_unauthenticated()
                .build()
                .map_err(|error| format!("the client authority is unusable: {error}"))?
        }
    };
    let chain = certificates(&key_pair.certificate, "tls.crt")?;
    let key = weir_tls::private_key(key_pair.key.expose()).ok_or("tls.key holds no PEM private key")?;
    let builder = weir_tls::server_builder();
    let built = builder.and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key));
    built.map(Arc::new).map_err(|error| format!("tls.crt and tls.key are unusable: {error}"))
}

/// A client that trusts one certificate, whatever its names and dates.
pub(super) fn pinned_client(pem: &str) -> Result<Arc<ClientConfig>, String> {
    let provider = weir_tls::provider();
    let certificate = certificates(pem, "tls.crt")?.swap_remove(0);
    let pinned = Arc::new(Pinned { certificate, algorithms: provider.signature_verification_algorithms });
    let builder = weir_tls::client_builder().map_err(|error| error.to_string())?;
    Ok(Arc::new(builder.dangerous().with_custom_certificate_verifier(pinned).with_no_client_auth()))
}

#[derive(Debug)]
struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if *shown == self.certificate {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn certificates(pem: &str, name: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    weir_tls::certificates(pem).ok_or_else(|| format!("{name} holds no PEM certificate"))
}

/// The common name of a certificate's subject, if it has exactly one.
pub(crate) fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    subject_common_name(webpki::EndEntityCert::try_from(certificate).ok()?.subject())
}

pub(crate) fn subject_common_name(subject: &[u8]) -> Option<String> {
    const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];
    let mut names = der_contents(subject).flat_map(der_contents).filter_map(|attribute| {
        let mut parts = der_contents(attribute);
        if parts.next()? == COMMON_NAME { parts.next() } else { None }
    });
    let (Some(name), None) = (names.next(), names.next()) else { return None };
    String::from_utf8(name.to_vec()).ok()
}

/// The contents of each DER value in `bytes`.
fn der_contents(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = match *bytes {
            [_, length @ 0..=0x7f, ref rest @ ..] | [_, 0x81, length, ref rest @ ..] => (usize::from(length), rest),
            [_, 0x82, high, low, ref rest @ ..] => (usize::from(u16::from_be_bytes([high, low])), rest),
            _ => return None,
        };
        let content;
        (content, bytes) = rest.split_at_checked(length)?;
        Some(content)
    })
}
