use std::fmt;

use serde::{Deserialize, Serialize};

/// The resource that a piece of configuration came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceId {
    pub namespace: String,
    pub name: String,
    /// Tells a resource from an earlier one of the same name.
    pub uid: String,
}

impl ResourceId {
    /// The name that clients and metrics use: bare in the broker's own namespace, otherwise `namespace/name`.
    pub fn qualified(&self, broker_namespace: &str) -> String {
        if self.namespace == broker_namespace { self.name.clone() } else { self.to_string() }
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}
