//! Bridges, and the *guest* users that they log in as on the other Brokers that they name.
//!
//! A guest's password is derived from the other broker's control token. So both brokers' configurations arrive at the
//! same password independently, and nothing more is stored.

use std::collections::BTreeSet;

use weir_config::{self as config, Action, ResourceId};

use super::{
    Fault, Verifiers, is_paused,
    scope::{Accepted, Found, Scope, broker_not_found, destination_not_found, not_admitted},
    values::{self, milliseconds, positive_milliseconds},
    verdict::id_of,
    verifier::sign,
};
use crate::{
    Attached, Bridge, BridgeEnd, Broker, DestinationKind, Key, QualityOfService, names, resources::namespace_of,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Source,
    Target,
}

/// One end of one bridge.
#[derive(Clone, Copy)]
struct End<'a> {
    bridge: &'a Bridge,
    side: Side,
}

impl<'a> End<'a> {
    fn both(bridge: &'a Bridge) -> [Self; 2] {
        [Side::Source, Side::Target].map(|side| Self { bridge, side })
    }

    fn spec(self) -> &'a BridgeEnd {
        if self.side == Side::Source { &self.bridge.spec.source } else { &self.bridge.spec.target }
    }

    fn name(self) -> &'static str {
        if self.side == Side::Source { "source" } else { "target" }
    }

    fn namespace(self) -> &'a str {
        namespace_of(&self.bridge.metadata)
    }

    fn field(self, leaf: &str) -> String {
        format!("spec.{}.{leaf}", self.name())
    }

    fn stated_kind(self) -> Option<config::DestinationKind> {
        self.spec().kind.map(|kind| match kind {
            DestinationKind::Queue => config::DestinationKind::Queue,
            DestinationKind::Topic => config::DestinationKind::Topic,
        })
    }

    /// What the end's address leads to on a Broker. Only a source may name a pattern.
    fn find(self, scope: &Scope, broker: &Broker, field: &str) -> Result<Option<Found>, Fault> {
        let name = (self.spec().address.as_str(), self.stated_kind());
        let accepted = match self.side {
            Side::Source => Accepted::Pattern,
            Side::Target => Accepted::Served,
        };
        scope.find((broker, self.namespace()), name, accepted, field)
    }

    /// The guest belongs to the bridge's namespace, so the other broker's tenancy rules bind it.
    fn guest_id(self) -> ResourceId {
        let id = id_of(&self.bridge.metadata);
        ResourceId { uid: format!("{}/{}", id.uid, self.name()), ..id }
    }

    /// No User's login has a colon, so a guest's login cannot collide with one.
    fn guest_credentials(self, token: &[u8]) -> config::Credentials {
        let id = self.guest_id();
        let password = values::hex(sign(token, &format!("weir bridge {}", id.uid)).as_ref());
        config::Credentials {
            username: format!("bridge:{id}:{}", self.name()),
            password: config::Secret::new(password),
        }
    }
}

/// The bridge, and a fault if an end on a Broker is not declared there.
pub(super) fn resolve(scope: &Scope, bridge: &Bridge) -> Result<(config::Bridge, Option<Fault>), Fault> {
    let spec = &bridge.spec;
    let [source, target] = End::both(bridge).map(|end| resolve_end(scope, end));
    let ((source, source_missing), (target, target_missing)) = (source?, target?);
    if is_same_destination(scope, bridge, &source, &target) {
        return Err(Fault::new("SelfBridge", "spec.target", "is the same destination as the source"));
    }
    let reconnect = config::Reconnect {
        minimum_ms: positive_milliseconds(&spec.reconnect.minimum, "spec.reconnect.minimum")?,
        increase_ms: milliseconds(&spec.reconnect.increase, "spec.reconnect.increase")?,
        maximum_ms: milliseconds(&spec.reconnect.maximum, "spec.reconnect.maximum")?,
    };
    if reconnect.minimum_ms > reconnect.maximum_ms {
        return Err(Fault::invalid("spec.reconnect.minimum", "must not be above maximum"));
    }
    let detection = spec.target_duplicate_detection.as_ref();
    let resolved = config::Bridge {
        id: id_of(&bridge.metadata),
        source,
        target,
        selector: values::selector(&spec.selector, "spec.selector")?,
        quality_of_service: match spec.quality_of_service {
            QualityOfService::ExactlyOnce => config::QualityOfService::ExactlyOnce,
            QualityOfService::DuplicateOkay => config::QualityOfService::DuplicateOkay,
            QualityOfService::AtMostOnce => config::QualityOfService::AtMostOnce,
        },
        qos_degradation_allowed: spec.qos_degradation_allowed,
        target_duplicate_detection: detection
            .map(|it| config::DuplicateDetection { property: it.property.clone(), window: it.window }),
        source_message_ids_unique: spec.source_message_ids_unique,
        idle_time_maximum_ms: milliseconds(&spec.idle_time_maximum, "spec.idleTimeMaximum")?,
        async_enabled: spec.async_enabled,
        durability_enabled: spec.durability_enabled,
        started: spec.started,
        preserve_message_properties: spec.preserve_message_properties,
        batch: config::Batch {
            size: spec.batch.size,
            interval_ms: milliseconds(&spec.batch.interval, "spec.batch.interval")?,
        },
        reconnect,
    };
    Ok((resolved, source_missing.or(target_missing)))
}

/// Whether the two ends are the same destination, as far as their spelling shows. A URL with the name of a Broker's
/// Service counts as that Broker.
fn is_same_destination(scope: &Scope, bridge: &Bridge, source: &config::BridgeEnd, target: &config::BridgeEnd) -> bool {
    if let [Some(one), Some(other)] = [&bridge.spec.source.jms, &bridge.spec.target.jms] {
        return source == target && (&one.url, &one.properties) == (&other.url, &other.properties);
    }
    let location = |end: &config::BridgeEnd, spec| {
        if let Some(other) = bridge.other_broker(spec) {
            return names::host(&other);
        }
        let Some(remote) = &end.remote else { return names::host(scope.key) };
        let url = remote.url.to_ascii_lowercase();
        let location = url.split_once("://").map_or(&*url, |(_, rest)| rest).trim_end_matches('/');
        let host = location.strip_suffix(":5672").or(location.strip_suffix(":5671")).unwrap_or(location);
        let host = host.trim_end_matches('.').trim_end_matches(".cluster.local");
        named_broker(scope, host).map_or(host.into(), |broker| names::host(&broker))
    };
    // A foreign broker may have a queue and a topic of one name.
    let foreign = bridge.spec.source.url.is_some() && bridge.spec.target.url.is_some();
    // A source that names a pattern would get back all that it sends to a topic which matches.
    let are_topics = [source.kind, target.kind] == [config::DestinationKind::Topic; 2];
    let is_declared = source.remote.is_none() && scope.claims(scope.broker).position(&source.address).is_some();
    let is_read_back =
        !foreign && are_topics && !is_declared && config::pattern::overlap(&source.address, &target.address);
    (source.address == target.address || is_read_back)
        && location(source, &bridge.spec.source) == location(target, &bridge.spec.target)
        && (!foreign || source.kind == target.kind)
}

/// The Broker that has a Service of this name, as a pod of the scope's broker would look it up.
fn named_broker(scope: &Scope, host: &str) -> Option<Key> {
    let (service, namespace) = host.trim_end_matches(".svc").split_once('.').unwrap_or((host, &scope.key.namespace));
    let stem = service.rsplit_once('-').map(|(stem, _)| stem);
    let stem = stem.filter(|stem| [names::home_service(stem), names::headless_service(stem)].contains(&service.into()));
    let exists = |name: &&str| scope.resources.live::<Broker>(namespace, name).is_some();
    [service].into_iter().chain(stem).find(exists).map(|name| Key::new(namespace, name))
}

fn resolve_end(scope: &Scope, end: End) -> Result<(config::BridgeEnd, Option<Fault>), Fault> {
    let spec = end.spec();
    let stated = end.stated_kind();
    let address = spec.address.clone();
    if let Some(jms) = &spec.jms {
        let remote =
            config::Remote { url: format!("{}{}", config::JMS_SCHEME, jms.connection_factory), ..Default::default() };
        return Ok((config::BridgeEnd { address, kind: stated.unwrap_or_default(), remote: Some(remote) }, None));
    }
    if let Some(url) = &spec.url {
        let secure = values::url_is_secure(url, "amqp", &end.field("url"))?;
        let mut tls = scope.client_tls(end.namespace(), spec.tls.as_ref(), secure, &end.field("tls"))?;
        let remote = config::Remote {
            url: scope.qualify(end.namespace(), url, &mut tls),
            credentials: stated_credentials(scope, end)?,
            tls,
            refuse_cleartext_password: !spec.allow_cleartext_password,
        };
        return Ok((config::BridgeEnd { address, kind: stated.unwrap_or_default(), remote: Some(remote) }, None));
    }

    let (broker, remote) = match end.bridge.other_broker(spec) {
        Some(key) => {
            let field = end.field("brokerRef");
            let other = scope.resources.live::<Broker>(&key.namespace, &key.name);
            let other = other.ok_or_else(|| broker_not_found(&field, &key))?;
            if !other.admits(end.namespace()) {
                return Err(not_admitted(&field, other, end.namespace()));
            }
            (other, Some(remote_broker(scope, end, other, &key)?))
        }
        None if spec.credentials_secret_ref.is_some() || spec.tls.is_some() => {
            let field = end.field(if spec.tls.is_some() { "tls" } else { "credentialsSecretRef" });
            return Err(Fault::invalid(field, "is set, but this end is on the bridge's own broker"));
        }
        None => (scope.broker, None),
    };
    let field = end.field("address");
    values::address(&address, &field)?;
    let Some(found) = end.find(scope, broker, &field)? else {
        let missing = destination_not_found(&field, broker, &address);
        return Ok((config::BridgeEnd { address, kind: stated.unwrap_or_default(), remote }, Some(missing)));
    };
    if let Some(stated) = stated.filter(|stated| *stated != found.kind) {
        return Err(Fault::invalid(end.field("kind"), format!("is {stated:?}, but {address:?} is a {:?}", found.kind)));
    }
    Ok((config::BridgeEnd { address: found.address, kind: found.kind, remote }, None))
}

fn stated_credentials(scope: &Scope, end: End) -> Result<Option<config::Credentials>, Fault> {
    let Some(reference) = &end.spec().credentials_secret_ref else { return Ok(None) };
    let secret = scope.secret(end.namespace(), &reference.name, &end.field("credentialsSecretRef"))?;
    let (username, password) = (secret.credential("username")?, secret.credential("password")?);
    Ok(Some(config::Credentials { username: username.into(), password: config::Secret::new(password) }))
}

fn remote_broker(scope: &Scope, end: End, other: &Broker, key: &Key) -> Result<config::Remote, Fault> {
    let spec = end.spec();
    let credentials = match stated_credentials(scope, end)? {
        Some(credentials) => credentials,
        None if spec.address.contains('*') => {
            let message = "holds a *, which a permission would read as any text; give credentialsSecretRef";
            return Err(Fault::invalid(end.field("address"), message));
        }
        None => end.guest_credentials(scope.token(key).ok_or_else(|| {
            Fault::new("BrokerUnavailable", end.field("brokerRef"), format!("Broker {key} has no control Secret yet"))
        })?),
    };

    let mut tls = scope.client_tls(end.namespace(), spec.tls.as_ref(), true, &end.field("tls"))?;
    if tls.server_name.is_none() {
        tls.server_name = Some(names::host(key));
    }
    // Only the authority's certificate is taken from the other broker's Secret, and that certificate is public.
    if tls.authority.is_none()
        && let Ok(secret) = scope.secret(&key.namespace, &other.tls_secret().name, &end.field("brokerRef"))
        && secret.has("ca.crt")
    {
        tls.authority = Some(secret.authority()?);
    }
    // Only the home member serves bridges. A broker with one member is reached through the same Service, because a
    // bridge treats a new URL as a new end, and adding members must not cause that.
    let host = names::host(&Key::new(&key.namespace, &names::home_service(&key.name)));
    let url = format!("amqps://{host}:{}", names::AMQPS_PORT);
    Ok(config::Remote { url, credentials: Some(credentials), tls, refuse_cleartext_password: true })
}

/// The guest users that bridges on other brokers need on this one. The uids of guests that the broker should leave
/// unchanged are added to `keep`.
pub(super) fn guests(scope: &Scope, verifiers: &mut Verifiers, keep: &mut BTreeSet<String>) -> Vec<config::User> {
    let mut guests = Vec::new();
    for end in scope.resources.bridges.iter().flat_map(End::both) {
        let spec = end.spec();
        if end.bridge.broker() == *scope.key || !scope.broker.admits(end.namespace()) {
            continue;
        }
        let id = end.guest_id();
        let found = end.find(scope, scope.broker, "");
        let usable = end.bridge.other_broker(spec).as_ref() == Some(scope.key)
            && spec.credentials_secret_ref.is_none()
            && !is_paused(&end.bridge.metadata)
            && !spec.address.contains('*')
            && found.is_ok();
        let token = if usable { scope.token(scope.key) } else { None };
        let Some(token) = token else {
            // The login is kept because, after an edit, the bridge connects to its old ends once more. Only the
            // bridge's own broker knows the password.
            keep.insert(id.uid);
            continue;
        };
        let allow = match end.side {
            Side::Source => vec![Action::Receive],
            Side::Target if end.bridge.spec.preserve_message_properties => vec![Action::Send, Action::Impersonate],
            Side::Target => vec![Action::Send],
        };
        let address = match found {
            Ok(Some(found)) if found.is_pattern => config::pattern::as_permission(&found.address),
            Ok(Some(found)) => found.address,
            _ => spec.address.clone(),
        };
        let credentials = end.guest_credentials(token);
        guests.push(config::User {
            login: credentials.username,
            verifier: Some(verifiers.get(&id.uid, credentials.password.expose())),
            token_holder: None,
            factory: None,
            permissions: vec![config::Permission { address, allow }],
            id,
        });
    }
    guests
}
