use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue, Uri};
use weir_config as config;

use super::{
    Fault,
    scope::{Accepted, Scope, destination_not_found},
    secrets::NamedSecret,
    values,
    verdict::id_of,
};
use crate::{ConnectionFactory, Listener};

/// The total size of headers that common HTTP servers accept.
const HEADER_BYTES_MAX: usize = 16 << 10;
/// Headers that frame the request or describe the message. Those that start with `ce-` are the broker's too.
const RESERVED_HEADERS: [&str; 8] =
    ["connection", "content-length", "content-type", "expect", "host", "te", "transfer-encoding", "upgrade"];

/// The listener, and a fault if its source is not declared.
pub(super) fn resolve(scope: &Scope, listener: &Listener) -> Result<(config::Listener, Option<Fault>), Fault> {
    const SOURCE: &str = "spec.source.address";
    let (id, spec, endpoint) = (id_of(&listener.metadata), &listener.spec, &listener.spec.endpoint);
    let address = &spec.source.address;
    values::address(address, SOURCE)?;
    let source = scope.find((scope.broker, &id.namespace), (address, None), Accepted::Pattern, SOURCE)?;
    let secure = values::url_is_secure(&endpoint.url, "http", "spec.endpoint.url")?;
    let headers = match &endpoint.headers_secret_ref {
        Some(secret) => headers(&scope.secret(&id.namespace, &secret.name, "spec.endpoint.headersSecretRef")?)?,
        None => BTreeMap::new(),
    };
    let is_local = endpoint.url.parse::<Uri>().is_ok_and(|url| url.host().is_some_and(config::is_loopback_host));
    if !headers.is_empty() && !secure && !is_local && !endpoint.allow_cleartext_headers {
        let message = "its headers would cross the network unencrypted; use https://, or set allowCleartextHeaders";
        return Err(Fault::new("CleartextRefused", "spec.endpoint.headersSecretRef", message));
    }
    let mut tls = scope.client_tls(&id.namespace, endpoint.tls.as_ref(), secure, "spec.endpoint.tls")?;
    let resolved = config::Listener {
        address: source.as_ref().map_or(address, |found| &found.address).clone(),
        selector: values::selector(&spec.selector, "spec.selector")?,
        endpoint: config::Endpoint {
            url: scope.qualify(&id.namespace, &endpoint.url, &mut tls),
            timeout_ms: values::positive_milliseconds(&endpoint.timeout, "spec.endpoint.timeout")?,
            headers,
            tls,
        },
        factory: scope.uid_of::<ConnectionFactory>(
            &id.namespace,
            spec.connection_factory_ref.as_ref(),
            "FactoryNotFound",
            "spec.connectionFactoryRef",
        )?,
        max_sessions: spec.max_sessions,
        max_retries: values::bounded(spec.max_retries),
        started: spec.started,
        id,
    };
    Ok((resolved, source.is_none().then(|| destination_not_found(SOURCE, scope.broker, address))))
}

fn headers(secret: &NamedSecret) -> Result<BTreeMap<String, config::Secret>, Fault> {
    let (mut headers, mut total_bytes) = (BTreeMap::new(), 0);
    for key in secret.keys() {
        let name = HeaderName::try_from(key).map_err(|_| secret.fault(format_args!("{key:?} is not a header name")))?;
        if name.as_str().starts_with("ce-") || RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(secret.fault(format_args!("{key} is a header that the broker sets")));
        }
        // A value made from a file usually ends in a line break.
        let value = secret.text(key)?.trim();
        HeaderValue::try_from(value).map_err(|_| secret.fault(format_args!("{key} holds a control character")))?;
        total_bytes += key.len() + value.len();
        if total_bytes > HEADER_BYTES_MAX {
            return Err(secret.fault(format_args!("the headers are longer than {HEADER_BYTES_MAX} bytes")));
        }
        headers.insert(key.clone(), config::Secret::new(value));
    }
    Ok(headers)
}
