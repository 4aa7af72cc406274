use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    Bridge, ConnectionFactory, Destination, DestinationKind, HOME_MEMBER, Limits, Listener, Members, Names, Quota,
    Secret, ServerTls, User, pattern,
};

/// Everything that one broker serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Configuration {
    pub broker: BrokerSettings,
    pub destinations: Vec<Destination>,
    pub quotas: Vec<Quota>,
    pub users: Vec<User>,
    pub factories: Vec<ConnectionFactory>,
    pub bridges: Vec<Bridge>,
    pub listeners: Vec<Listener>,
    /// `None` is a broker of one member.
    pub members: Option<Members>,
    /// The id of the store that this one has replaced, until somebody acknowledges that its messages are gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_store: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BrokerSettings {
    pub name: String,
    /// Resources of this namespace reach every destination; others reach only their own namespace's.
    pub namespace: String,
    pub message_buffer_bytes: u64,
    pub swapping: bool,
    pub bytes: Limits,
    pub messages: Limits,
    pub listener_threads: u32,
    pub allow_anonymous: bool,
    pub tls: Option<ServerTls>,
    /// A password or a token is taken only over TLS or from loopback.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refuse_cleartext_passwords: bool,
    /// The uid of the factory for users and listeners that name none.
    pub default_factory: Option<String>,
    /// A transaction open for longer is rolled back.
    pub transaction_timeout_ms: u64,
}

impl Default for BrokerSettings {
    fn default() -> Self {
        Self {
            name: String::new(),
            namespace: String::new(),
            message_buffer_bytes: 64 << 20,
            swapping: true,
            bytes: Limits::default(),
            messages: Limits::default(),
            listener_threads: 50,
            allow_anonymous: false,
            tls: None,
            refuse_cleartext_passwords: false,
            default_factory: None,
            transaction_timeout_ms: 300_000,
        }
    }
}

impl BrokerSettings {
    /// Whether a resource declared in `from` may use a destination declared in `to`.
    pub fn reaches(&self, from: &str, to: &str) -> bool {
        from == self.namespace || from == to
    }
}

impl Configuration {
    /// The factory with this uid, or else the broker's default one.
    pub fn factory(&self, uid: Option<&str>) -> Option<&ConnectionFactory> {
        let find = |uid: &str| self.factories.iter().find(|factory| factory.id.uid == uid);
        uid.and_then(find).or_else(|| self.broker.default_factory.as_deref().and_then(find))
    }

    /// The settings that bind a receiver of the namespace which names this address or pattern, if it can receive there.
    pub fn source_at(&self, address: &str, namespace: &str) -> Option<Cow<'_, Destination>> {
        let declared = self.destinations.iter().find(|it| it.address == address && it.address_pattern.is_none());
        if declared.is_none() && pattern::has_wildcard(address) {
            let names = Names::new(&self.destinations);
            let holder =
                names.topics_covering(address).map(|it| &self.destinations[it]).find(|it| it.id.namespace == namespace);
            let unlimited = || Cow::Owned(Destination { kind: DestinationKind::Topic, ..Destination::default() });
            return Some(holder.map_or_else(unlimited, Cow::Borrowed));
        }
        let found =
            declared.or_else(|| Some(&self.destinations[Names::new(&self.destinations).by_pattern(address, None)?]))?;
        if self.broker.reaches(namespace, &found.id.namespace) { Some(Cow::Borrowed(found)) } else { None }
    }

    /// Calls `change` on every secret, which it may alter. If it returns false, the user, bridge, listener or TLS
    /// setting that has the secret is removed.
    pub fn retain_by_secrets(&mut self, mut change: impl FnMut(&mut Secret) -> bool) {
        if let Some(tls) = &mut self.broker.tls
            && !change(&mut tls.key_pair.key)
        {
            self.broker.tls = None;
        }
        self.users.retain_mut(|user| change(&mut user.verifier.stored_key) && change(&mut user.verifier.server_key));
        self.bridges.retain_mut(|bridge| {
            let remotes = [&mut bridge.source.remote, &mut bridge.target.remote];
            remotes.into_iter().flatten().all(|remote| {
                remote.credentials.iter_mut().all(|credentials| change(&mut credentials.password))
                    && remote.tls.key_pair.iter_mut().all(|pair| change(&mut pair.key))
            })
        });
        self.listeners.retain_mut(|listener| {
            listener.endpoint.headers.values_mut().all(&mut change)
                && listener.endpoint.tls.key_pair.iter_mut().all(|pair| change(&mut pair.key))
        });
    }

    /// Whether this configuration is for a member other than the home member.
    pub fn is_away(&self) -> bool {
        self.members.as_ref().is_some_and(|members| members.index != HOME_MEMBER)
    }
}
