//! What a new configuration changes, for the audit trail. Only names are recorded, because settings can hold secrets.

use std::collections::{BTreeSet, HashMap};

use weir_config::audit::{self, AuditRecord};
use weir_config::{Configuration, ResourceId};

/// Kubernetes' own audit log has the person behind a change of a resource.
const USER: &str = "operator";
/// A record has room for about this many names.
const NAMES_PER_RECORD: usize = 16;
/// The first configuration of a large broker would otherwise fill the trail.
const NAMES_MAX: usize = 16 * NAMES_PER_RECORD;

#[derive(Default)]
struct Changes {
    configured: Vec<String>,
    destroyed: Vec<String>,
}

impl Changes {
    fn compare<T: PartialEq>(&mut self, [old, new]: [&[T]; 2], destroy: &BTreeSet<String>, name: fn(&T) -> Name<'_>) {
        let mut before: HashMap<&ResourceId, &T> = old.iter().map(|it| (name(it).1, it)).collect();
        for item in new {
            let (kind, id) = name(item);
            match before.remove(id) {
                None => self.configured.push(format!("added {kind} {id}")),
                Some(earlier) if earlier != item => self.configured.push(format!("changed {kind} {id}")),
                Some(_) => {}
            }
        }
        for (kind, id) in old.iter().map(name).filter(|(_, id)| before.contains_key(id)) {
            if destroy.contains(&id.uid) {
                self.destroyed.push(format!("{kind} {id}"));
            } else {
                self.configured.push(format!("removed {kind} {id}"));
            }
        }
    }
}

/// A resource's kind and id.
type Name<'a> = (&'static str, &'a ResourceId);

/// `destroy` has the uids of the resources that go with their messages.
pub(super) fn records(old: &Configuration, new: &Configuration, destroy: &BTreeSet<String>) -> Vec<AuditRecord> {
    let mut changes = Changes::default();
    if old.broker != new.broker {
        changes.configured.push(format!("changed Broker {}/{}", new.broker.namespace, new.broker.name));
    }
    changes.compare([&old.users, &new.users], destroy, |it| ("User", &it.id));
    changes.compare([&old.bridges, &new.bridges], destroy, |it| ("Bridge", &it.id));
    changes.compare([&old.listeners, &new.listeners], destroy, |it| ("Listener", &it.id));
    changes.compare([&old.quotas, &new.quotas], destroy, |it| ("MessageQuota", &it.id));
    changes.compare([&old.factories, &new.factories], destroy, |it| ("ConnectionFactory", &it.id));
    changes.compare([&old.destinations, &new.destinations], destroy, |it| match it.kind {
        weir_config::DestinationKind::Queue => ("Queue", &it.id),
        weir_config::DestinationKind::Topic => ("Topic", &it.id),
    });
    let mut records = Vec::new();
    for (action, mut names) in [(audit::CONFIGURE, changes.configured), ("destroy", changes.destroyed)] {
        if names.len() > NAMES_MAX {
            let more = format!("and {} more", names.len() - NAMES_MAX);
            names.splice(NAMES_MAX.., [more]);
        }
        for names in names.chunks(NAMES_PER_RECORD) {
            let (user, action, detail) = (USER.into(), action.into(), names.join(", "));
            records.push(AuditRecord { user, action, detail, ..AuditRecord::default() });
        }
    }
    records
}
