//! The certificate that the operator issues for a broker, and the authority that signs it.
//!
//! The authority stays the same, so what clients trust outlives every renewal. Each broker has its own.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use weir_api::{Key, names};

use super::{Entries, entries, entry};

/// A new certificate must be valid for a client whose clock is behind.
const BACKDATING: Duration = Duration::from_secs(3600);

/// When the certificate is due for renewal: halfway through its own life, or through `lifetime` if that is shorter.
/// `None` means that the Secret is incomplete and has to be written anew.
pub fn renewal_time(secret: &Secret, lifetime: Duration) -> Option<Timestamp> {
    for key in ["ca.crt", "ca.key", "tls.crt", "tls.key"] {
        entry(secret, key)?;
    }
    let time = |key| entry(secret, key)?.parse::<Timestamp>().ok();
    let (issued, expires) = (time("issued")?, time("expires")?);
    issued.checked_add(lifetime.min(expires.duration_since(issued).unsigned_abs()) / 2).ok()
}

/// A new certificate from the authority in `found`, or from a new one.
pub fn certificate_entries(
    broker: &Key,
    found: Option<&Secret>,
    now: Timestamp,
    lifetime: Duration,
) -> Result<Entries, rcgen::Error> {
    let known =
        found.and_then(|it| Some((entry(it, "ca.crt")?.to_owned(), KeyPair::from_pem(entry(it, "ca.key")?).ok()?)));
    let (authority, authority_key) = match known {
        Some(known) => known,
        None => {
            let key = KeyPair::generate()?;
            (authority_parameters(broker).self_signed(&key)?.pem(), key)
        }
    };
    let (key, mut parameters) = (KeyPair::generate()?, CertificateParams::new(host_names(broker))?);
    let issued = rcgen::date_time_ymd(1970, 1, 1) + now.as_duration().unsigned_abs();
    parameters.not_before = issued - BACKDATING;
    parameters.not_after = issued + lifetime;
    parameters.distinguished_name.push(DnType::CommonName, broker.name.as_str());
    parameters.is_ca = IsCa::ExplicitNoCa;
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    parameters.use_authority_key_identifier_extension = true;
    let certificate = parameters.signed_by(&key, &Issuer::new(authority_parameters(broker), &authority_key))?;
    Ok(entries([
        ("ca.crt", authority),
        ("ca.key", authority_key.serialize_pem()),
        ("tls.crt", certificate.pem()),
        ("tls.key", key.serialize_pem()),
        ("issued", now.to_string()),
        ("expires", now.saturating_add(lifetime).unwrap_or(Timestamp::MAX).to_string()),
    ]))
}

/// The authority's parameters must never change, because a renewed certificate names its issuer by them.
fn authority_parameters(broker: &Key) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "Weir authority");
    parameters.distinguished_name.push(DnType::OrganizationName, broker.namespace.as_str());
    parameters.distinguished_name.push(DnType::OrganizationalUnitName, broker.name.as_str());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    parameters
}

/// Every name of the broker's Services and pods, and `localhost` for a port-forward.
fn host_names(Key { namespace, name }: &Key) -> Vec<String> {
    let mut all = vec!["localhost".into()];
    for service in [name.clone(), names::home_service(name)] {
        all.extend(["", ".svc", ".svc.cluster.local"].map(|domain| format!("{service}.{namespace}{domain}")));
        all.push(service);
    }
    all.extend(
        ["svc", "svc.cluster.local"].map(|domain| format!("*.{}.{namespace}.{domain}", names::headless_service(name))),
    );
    all
}

/// The certificates of a PEM text as a Java key store, which every JVM reads with no password or with `changeit`.
pub fn java_trust_store(pem: &str) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
    let mut store: Vec<u8> =
        [MAGIC, VERSION, certificates.len() as u32].into_iter().flat_map(u32::to_be_bytes).collect();
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("weir-{index}")));
        // The time of creation is left at zero, so that one text always gives the same store.
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate.as_ref());
    }
    // The format prescribes this phrase between the password and the contents.
    let password: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password, &b"Mighty Aphrodite"[..], &store].concat());
    store.extend(checksum.as_ref());
    store
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewal_comes_halfway_and_keeps_the_authority() {
        let (broker, hour) = (Key::new("home", "main"), Duration::from_secs(3600));
        let issue = |found, now| Secret {
            data: Some(certificate_entries(&broker, found, now, 4 * hour).unwrap()),
            ..Secret::default()
        };
        let now: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
        let first = issue(None, now);
        assert_eq!([8, 2].map(|hours| renewal_time(&first, hours * hour)), [Some(now + 2 * hour), Some(now + hour)]);
        let second = issue(Some(&first), now + 2 * hour);
        assert_eq!(entry(&second, "ca.crt"), entry(&first, "ca.crt"));
        assert_ne!(entry(&second, "tls.key"), entry(&first, "tls.key"));
        assert_eq!(renewal_time(&Secret::default(), hour), None);
    }
}
