//! Reading Secrets. A resource can name only those of its own namespace, and no fault quotes their contents.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::Secret;
use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, ServerName},
    sign::CertifiedKey,
};
use weir_config as config;

use super::{Fault, scope::Scope};
use crate::{Attached, Bridge, Broker, ClientTls, Key, Listener, Resources, User, names, resources::namespace_of};

/// The largest value in a Secret that is read. It is enough for a full bundle of public authorities.
const VALUE_BYTES_MAX: usize = 256 << 10;
const CREDENTIAL_BYTES_MAX: usize = 1024;

/// The reason of a fault that a running operator resolves by itself, by issuing the certificate.
pub const CERTIFICATE_NOT_ISSUED: &str = "CertificateNotIssued";

pub type Secrets = BTreeMap<Key, Arc<Secret>>;

/// The Secrets that resolving this broker may read.
pub fn secrets_needed(key: &Key, resources: &Resources) -> BTreeSet<Key> {
    let mut needed = BTreeSet::new();
    let Some(broker) = resources.live::<Broker>(&key.namespace, &key.name) else { return needed };
    needed.insert(names::control_secret(key));
    needed.insert(broker.tls_secret());
    let spec = &broker.spec;
    let references = [
        spec.backup.as_ref().and_then(|backup| backup.bucket.credentials_secret_ref.as_ref()),
        spec.restore_from.as_ref().and_then(|restore| restore.bucket.credentials_secret_ref.as_ref()),
        spec.standby_of.as_ref().and_then(|primary| primary.credentials_secret_ref.as_ref()),
    ];
    let names = [
        spec.tls.as_ref().and_then(|tls| tls.client_authority_secret_name.as_ref()),
        spec.oidc.as_ref().and_then(|oidc| oidc.secret_name.as_ref()),
        spec.standby_of.as_ref().and_then(|primary| tls_secret(&primary.tls)),
    ];
    let names = names.into_iter().flatten().chain(references.into_iter().flatten().map(|it| &it.name));
    needed.extend(names.map(|name| Key::new(&key.namespace, name)));

    fn admitted<'a, T: Attached>(key: &'a Key, broker: &'a Broker, all: &'a Resources) -> impl Iterator<Item = &'a T> {
        all.attached::<T>(key).filter(|it| broker.admits(namespace_of(it.meta())))
    }
    needed.extend(admitted::<User>(key, broker, resources).filter_map(User::secret));
    for listener in admitted::<Listener>(key, broker, resources) {
        let endpoint = &listener.spec.endpoint;
        let names = [endpoint.headers_secret_ref.as_ref().map(|it| &it.name), tls_secret(&endpoint.tls)];
        needed.extend(names.into_iter().flatten().map(|name| Key::new(namespace_of(&listener.metadata), name)));
    }
    for bridge in admitted::<Bridge>(key, broker, resources) {
        let namespace = namespace_of(&bridge.metadata);
        for end in [&bridge.spec.source, &bridge.spec.target] {
            let of_jndi = end.jms.as_ref().and_then(|jms| Some(&jms.properties_secret_ref.as_ref()?.name));
            let names = [end.credentials_secret_ref.as_ref().map(|it| &it.name), tls_secret(&end.tls), of_jndi];
            needed.extend(names.into_iter().flatten().map(|name| Key::new(namespace, name)));
        }
        for key in bridge.other_brokers() {
            if let Some(other) = resources.live::<Broker>(&key.namespace, &key.name).filter(|it| it.admits(namespace)) {
                needed.insert(names::control_secret(&key));
                needed.insert(other.tls_secret());
            }
        }
    }
    needed
}

fn tls_secret(tls: &Option<ClientTls>) -> Option<&String> {
    tls.as_ref()?.secret_name.as_ref()
}

/// A Secret that a field names.
pub(super) struct NamedSecret<'a> {
    secret: &'a Secret,
    field: String,
}

impl<'a> Scope<'a> {
    pub fn secret(&self, namespace: &str, name: &str, field: &str) -> Result<NamedSecret<'a>, Fault> {
        match self.secrets.get(&Key::new(namespace, name)) {
            Some(secret) => Ok(NamedSecret { secret, field: field.into() }),
            None => Err(Fault::new(
                "SecretNotFound",
                field,
                format!("there is no Secret {name:?} in namespace {namespace}"),
            )),
        }
    }

    /// The token of a broker's control port.
    pub fn token(&self, broker: &Key) -> Option<&'a [u8]> {
        Some(&self.secrets.get(&names::control_secret(broker))?.data.as_ref()?.get(names::TOKEN_KEY)?.0)
    }

    /// `None` where the Broker asks for nothing and no operator has issued a certificate, as under `weir run`.
    pub fn server_tls(&self) -> Result<Option<config::ServerTls>, Fault> {
        const FIELD: &str = "spec.tls.secretName";
        let (client_authority, key) = (self.client_authority()?, self.broker.tls_secret());
        if self.broker.has_issued_certificate() && !self.secrets.contains_key(&key) {
            if self.broker.spec.tls.is_none() {
                return Ok(None);
            }
            return Err(Fault::new(
                CERTIFICATE_NOT_ISSUED,
                FIELD,
                "is not set, and no operator has issued a certificate",
            ));
        }
        let key_pair = self.secret(&key.namespace, &key.name, FIELD)?.key_pair()?;
        Ok(Some(config::ServerTls { key_pair, client_authority, required: self.broker.requires_tls() }))
    }

    pub fn client_authority(&self) -> Result<Option<String>, Fault> {
        let name = self.broker.spec.tls.as_ref().and_then(|tls| tls.client_authority_secret_name.as_ref());
        let Some(name) = name else { return Ok(None) };
        self.secret(&self.key.namespace, name, "spec.tls.clientAuthoritySecretName")?.authority().map(Some)
    }

    /// The settings under `field` for a connection, which is `secure` if it uses TLS at all.
    pub fn client_tls(
        &self,
        namespace: &str,
        tls: Option<&ClientTls>,
        secure: bool,
        field: &str,
    ) -> Result<config::ClientTls, Fault> {
        let Some(tls) = tls else { return Ok(config::ClientTls::default()) };
        if !secure {
            return Err(Fault::invalid(field, "is set, but the URL's scheme does not use TLS"));
        }
        if tls.server_name.as_deref().is_some_and(|name| ServerName::try_from(name).is_err()) {
            return Err(Fault::invalid(format!("{field}.serverName"), "is not a DNS name or an IP address"));
        }
        let mut resolved = config::ClientTls { server_name: tls.server_name.clone(), ..config::ClientTls::default() };
        if let Some(name) = &tls.secret_name {
            let secret = self.secret(namespace, name, &format!("{field}.secretName"))?;
            if secret.has("tls.crt") || secret.has("tls.key") {
                resolved.key_pair = Some(secret.key_pair()?);
            }
            if secret.has("ca.crt") || resolved.key_pair.is_none() {
                resolved.authority = Some(secret.authority()?);
            }
        }
        Ok(resolved)
    }
}

impl<'a> NamedSecret<'a> {
    pub fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        let name = self.secret.metadata.name.as_deref().unwrap_or_default();
        Fault::new("InvalidSecret", &self.field, format!("in Secret {name:?}, {cause}"))
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        self.secret.data.iter().flat_map(BTreeMap::keys)
    }

    fn bytes(&self, key: &str) -> Option<&'a [u8]> {
        self.secret.data.as_ref()?.get(key).map(|value| value.0.as_slice()).filter(|value| !value.is_empty())
    }

    pub fn has(&self, key: &str) -> bool {
        self.bytes(key).is_some()
    }

    pub fn text(&self, key: &str) -> Result<&'a str, Fault> {
        let bytes = self.bytes(key).ok_or_else(|| self.fault(format_args!("{key} is missing or empty")))?;
        if bytes.len() > VALUE_BYTES_MAX {
            return Err(self.fault(format_args!("{key} is longer than {VALUE_BYTES_MAX} bytes")));
        }
        str::from_utf8(bytes).map_err(|_| self.fault(format_args!("{key} is not UTF-8 text")))
    }

    /// A user name or a password, which SASL PLAIN must be able to carry.
    pub fn credential(&self, key: &str) -> Result<&'a str, Fault> {
        let text = self.text(key)?;
        if text.len() > CREDENTIAL_BYTES_MAX || text.contains('\0') {
            return Err(self.fault(format_args!("{key} is longer than {CREDENTIAL_BYTES_MAX} bytes or holds a NUL")));
        }
        Ok(text)
    }

    fn certificates(&self, key: &str) -> Result<Vec<CertificateDer<'static>>, Fault> {
        weir_tls::certificates(self.text(key)?)
            .ok_or_else(|| self.fault(format_args!("{key} holds no PEM certificate")))
    }

    pub fn authority(&self) -> Result<String, Fault> {
        weir_tls::trust_store(self.certificates("ca.crt")?)
            .map_err(|error| self.fault(format_args!("ca.crt holds a certificate that is unusable: {error}")))?;
        Ok(self.text("ca.crt")?.into())
    }

    fn key_pair(&self) -> Result<config::KeyPair, Fault> {
        let (chain, key) = (self.certificates("tls.crt")?, self.text("tls.key")?);
        let parsed = weir_tls::private_key(key).ok_or_else(|| self.fault("tls.key holds no PEM private key"))?;
        any_supported_type(&parsed)
            .and_then(|key| CertifiedKey::new(chain, key).keys_match())
            .map_err(|error| self.fault(format_args!("tls.crt and tls.key are not a usable pair: {error}")))?;
        Ok(config::KeyPair { certificate: self.text("tls.crt")?.into(), key: config::Secret::new(key) })
    }
}
