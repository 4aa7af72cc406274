//! A set of resources, found by kind, namespace and name.

use std::{collections::BTreeMap, fmt, sync::Arc};

use kube::{Resource, api::ObjectMeta};
use serde::de::DeserializeOwned;

use crate::{
    Bridge, Broker, BrokerRef, ConnectionFactory, DestinationTemplate, Listener, MessageQuota, Queue, Topic, User,
};

/// A namespace and a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(namespace_of(metadata), name_of(metadata))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

pub(crate) fn namespace_of(metadata: &ObjectMeta) -> &str {
    metadata.namespace.as_deref().unwrap_or_default()
}

pub(crate) fn name_of(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}

/// The resources of one kind.
#[derive(Clone, Debug)]
pub struct Table<T>(BTreeMap<String, BTreeMap<String, Row<T>>>);

#[derive(Clone, Debug)]
struct Row<T> {
    arrival: u64,
    object: Arc<T>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        Some(&self.0.get(namespace)?.get(name)?.object)
    }

    /// Ordered by namespace, then name.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.arrivals().map(|(_, object)| object)
    }

    /// Each resource with a number that rises in the order in which resources were first seen. Creation times count
    /// whole seconds, which cannot tell apart two resources that were applied together.
    pub(crate) fn arrivals(&self) -> impl Iterator<Item = (u64, &T)> {
        self.0.values().flat_map(BTreeMap::values).map(|row| (row.arrival, &*row.object))
    }
}

/// One of Weir's kinds.
pub trait Stored: Resource<DynamicType = ()> + Clone + fmt::Debug + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    fn table(resources: &Resources) -> &Table<Self>;
    fn table_mut(resources: &mut Resources) -> &mut Table<Self>;
}

/// A kind that belongs to a broker.
pub trait Attached: Stored {
    fn broker_ref(&self) -> &BrokerRef;

    fn broker(&self) -> Key {
        self.broker_ref().key(namespace_of(self.meta()))
    }

    fn belongs_to(&self, broker: &Key) -> bool {
        self.broker_ref().names(namespace_of(self.meta()), broker)
    }
}

macro_rules! kinds {
    ($($kind:ident: $table:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($kind),*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => stringify!($kind)),*
                }
            }

            pub fn plural(self) -> String {
                match self {
                    $(Self::$kind => $kind::plural(&()).into_owned()),*
                }
            }
        }

        /// Every resource that is known, of every broker. A clone shares the resources themselves.
        #[derive(Clone, Debug, Default)]
        pub struct Resources {
            $(pub $table: Table<$kind>,)*
            /// Uids of resources that exist but could not be decoded. They count as faulty.
            pub unreadable: BTreeMap<(Kind, Key), String>,
            /// Who signs the tokens of ServiceAccounts, or why that cannot be read. It is `None` with no cluster.
            pub cluster_issuer: Option<Result<weir_config::ClusterIssuer, String>>,
            arrivals: u64,
        }

        impl Resources {
            pub fn insert_json(&mut self, kind: Kind, object: &serde_json::Value) -> serde_json::Result<()> {
                match kind {
                    $(Kind::$kind => drop(self.insert(<$kind as serde::Deserialize>::deserialize(object)?))),*
                }
                Ok(())
            }

            pub fn remove_kind(&mut self, kind: Kind, key: &Key) {
                match kind {
                    $(Kind::$kind => drop(self.remove::<$kind>(key))),*
                }
            }
        }

        $(impl Stored for $kind {
            const KIND: Kind = Kind::$kind;

            fn table(resources: &Resources) -> &Table<Self> {
                &resources.$table
            }

            fn table_mut(resources: &mut Resources) -> &mut Table<Self> {
                &mut resources.$table
            }
        })*
    };
}

kinds!(
    Broker: brokers,
    Queue: queues,
    Topic: topics,
    DestinationTemplate: templates,
    MessageQuota: quotas,
    User: users,
    ConnectionFactory: factories,
    Bridge: bridges,
    Listener: listeners
);

macro_rules! attached {
    ($($kind:ident),*) => {
        $(impl Attached for $kind {
            fn broker_ref(&self) -> &BrokerRef {
                &self.spec.broker_ref
            }
        })*
    };
}

attached!(Queue, Topic, MessageQuota, User, ConnectionFactory, Bridge, Listener);

impl Kind {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Resources {
    /// Adds or replaces a resource, and returns the one that had its name.
    pub fn insert<T: Stored>(&mut self, object: T) -> Option<Arc<T>> {
        self.arrivals += 1;
        let fresh = self.arrivals;
        let Key { namespace, name } = Key::of(object.meta());
        let rows = T::table_mut(self).0.entry(namespace).or_default();
        let same = rows.get(&name).filter(|row| row.object.meta().uid == object.meta().uid);
        let arrival = same.map_or(fresh, |row| row.arrival);
        rows.insert(name, Row { arrival, object: Arc::new(object) }).map(|row| row.object)
    }

    pub fn remove<T: Stored>(&mut self, key: &Key) -> Option<Arc<T>> {
        let namespaces = &mut T::table_mut(self).0;
        let rows = namespaces.get_mut(&key.namespace)?;
        let removed = rows.remove(&key.name);
        if rows.is_empty() {
            namespaces.remove(&key.namespace);
        }
        removed.map(|row| row.object)
    }

    /// A resource that exists and is not being deleted.
    pub fn live<T: Stored>(&self, namespace: &str, name: &str) -> Option<&T> {
        T::table(self).get(namespace, name).filter(|object| object.meta().deletion_timestamp.is_none())
    }

    pub fn attached<'a, T: Attached>(&'a self, broker: &'a Key) -> impl Iterator<Item = &'a T> {
        T::table(self).iter().filter(move |object| object.belongs_to(broker))
    }
}
