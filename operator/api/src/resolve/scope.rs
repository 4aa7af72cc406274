//! What the resources of one broker can refer to, and the tenancy rules for doing so.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use http::Uri;
use weir_config::{ClientTls, DestinationKind, is_loopback_host};

use super::{Fault, Secrets, claims::Claims};
use crate::{Attached, Broker, Key, LocalRef, Resources, resources::namespace_of};

pub(super) struct Scope<'a> {
    pub key: &'a Key,
    pub broker: &'a Broker,
    pub resources: &'a Resources,
    pub secrets: &'a Secrets,
    claims: RefCell<HashMap<Key, Rc<Claims<'a>>>>,
}

impl<'a> Scope<'a> {
    pub fn new(key: &'a Key, broker: &'a Broker, resources: &'a Resources, secrets: &'a Secrets) -> Self {
        Self { key, broker, resources, secrets, claims: RefCell::default() }
    }

    /// Who holds which address on this or another broker.
    pub fn claims(&self, broker: &Broker) -> Rc<Claims<'a>> {
        let mut known = self.claims.borrow_mut();
        known.entry(Key::of(&broker.metadata)).or_insert_with(|| Rc::new(Claims::new(broker, self.resources))).clone()
    }

    /// The kind of the destination that a resource in the namespace `from` finds at `address`, if there is one.
    pub fn destination(
        &self,
        broker: &Broker,
        from: &str,
        address: &str,
        field: &str,
    ) -> Result<Option<DestinationKind>, Fault> {
        let claims = self.claims(broker);
        let Some(holder) = claims.holder(address).filter(|holder| holder.metadata.deletion_timestamp.is_none()) else {
            return Ok(None);
        };
        if from == namespace_of(&broker.metadata) || from == namespace_of(holder.metadata) {
            return Ok(Some(holder.kind));
        }
        let message = format!("address {address:?} belongs to another namespace, which {from} may not reach");
        Err(Fault::new("Forbidden", field, message))
    }

    /// Qualifies the host in a URL of a resource in the namespace `from`. The broker's pod would otherwise look a bare
    /// name up in its own namespace. The server's certificate is still checked against the name as it was written.
    pub fn qualify(&self, from: &str, url: &str, tls: &mut ClientTls) -> String {
        let parsed: Uri = url.parse().unwrap_or_default();
        let host = parsed.host().unwrap_or_default();
        if from == self.key.namespace || host.contains(['.', ':']) || is_loopback_host(host) {
            return url.into();
        }
        if tls.server_name.is_none() {
            tls.server_name = Some(host.into());
        }
        url.replacen(&format!("://{host}"), &format!("://{host}.{from}.svc"), 1)
    }

    /// The uid of the quota or factory that a resource in the namespace `from` names.
    pub fn uid_of<T: Attached>(
        &self,
        from: &str,
        reference: Option<&LocalRef>,
        reason: &'static str,
        field: &str,
    ) -> Result<Option<String>, Fault> {
        let Some(LocalRef { name }) = reference else { return Ok(None) };
        let message = match self.resources.live::<T>(from, name) {
            Some(found) if found.belongs_to(self.key) => return Ok(found.meta().uid.clone()),
            Some(found) => format!("{} {name:?} belongs to Broker {}, not {}", T::KIND, found.broker(), self.key),
            None => format!("there is no {} {name:?} in namespace {from}", T::KIND),
        };
        Err(Fault::new(reason, field, message))
    }
}

pub(super) fn broker_not_found(field: &str, broker: &Key) -> Fault {
    Fault::new(
        "BrokerNotFound",
        field,
        format!("there is no Broker {:?} in namespace {}", broker.name, broker.namespace),
    )
}

pub(super) fn not_admitted(field: &str, broker: &Broker, namespace: &str) -> Fault {
    let message = format!("Broker {} does not list {namespace} in allowedNamespaces", Key::of(&broker.metadata));
    Fault::new("NamespaceNotAllowed", field, message)
}

pub(super) fn destination_not_found(field: &str, broker: &Broker, address: &str) -> Fault {
    let message = format!("no Queue or Topic of Broker {} has the address {address:?}", Key::of(&broker.metadata));
    Fault::new("DestinationNotFound", field, message)
}
