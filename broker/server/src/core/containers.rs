//! The container ids that connections hold. JMS calls them client ids.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

/// The connections that use one id.
#[derive(Default)]
struct Container {
    connections: u32,
    sole: bool,
}

/// Each namespace has ids of its own.
#[derive(Default)]
pub(crate) struct Containers(FxHashMap<(String, Arc<str>), Container>);

impl Containers {
    /// Whether one more connection may not have the id, which it may want for itself alone.
    pub(crate) fn exclude(&self, namespace: &str, id: &str, sole: bool) -> bool {
        self.0.get(&(namespace.into(), id.into())).is_some_and(|container| sole || container.sole)
    }

    /// Returns whether the connection has got the id.
    pub(crate) fn take(&mut self, namespace: &str, id: &Arc<str>, sole: bool) -> bool {
        if self.exclude(namespace, id, sole) {
            return false;
        }
        let container = self.0.entry((namespace.into(), id.clone())).or_default();
        (container.connections, container.sole) = (container.connections + 1, sole);
        true
    }

    pub(crate) fn give_back(&mut self, namespace: String, id: &Arc<str>) {
        if let Entry::Occupied(mut container) = self.0.entry((namespace, id.clone())) {
            container.get_mut().connections -= 1;
            if container.get().connections == 0 {
                container.remove();
            }
        }
    }
}
