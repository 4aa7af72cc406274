//! Writes a site as Weir's resources.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use weir_config::permission_covers;
use weir_config::wording::counted;

use super::names::{Names, ResourceNames, may_be_a_name};
use super::{CopySource, Destination, DestinationKind, End, Site, Spec};
use crate::report::{Section, code};

struct Output<'a> {
    broker: &'a str,
    yaml: String,
    counts: BTreeMap<&'static str, u64>,
}

impl Output<'_> {
    fn add(&mut self, kind: &'static str, name: &str, mut spec: Spec) {
        if kind != "Broker" {
            spec.set("brokerRef.name", self.broker);
            self.yaml += "---\n";
        }
        let resource = json!({"apiVersion": "weir.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec.0});
        self.yaml += &serde_saphyr::to_string(&resource).expect("JSON is YAML");
        *self.counts.entry(kind).or_default() += 1;
    }
}

impl Site {
    /// Returns the YAML, and how many resources of each kind it has.
    pub fn write_manifests(&mut self, broker: &str) -> (String, String) {
        self.break_error_cycles();
        self.drop_refused_copies();
        let names = self.settle_names();
        let mut output = Output { broker, yaml: String::new(), counts: BTreeMap::new() };
        output.add("Broker", broker, self.broker.clone());
        self.write_users(&mut output, &names);
        self.write_factories(&mut output, &names);

        let mut quota_names = ResourceNames::default();
        let quotas: Vec<String> = self.quotas.iter().map(|quota| quota_names.claim(&quota.name)).collect();
        for (quota, name) in self.quotas.iter().zip(&quotas) {
            output.add("MessageQuota", name, quota.spec.clone());
        }
        for (destination, own) in self.destinations.iter().zip(&names) {
            let kind = if destination.kind == DestinationKind::Queue { "Queue" } else { "Topic" };
            output.add(kind, &own.resource, self.destination_spec(destination, own, &names, &quotas));
        }
        let mut bridge_names = ResourceNames::default();
        for bridge in &self.bridges {
            let mut spec = bridge.spec.clone();
            for (side, end) in ["source", "target"].into_iter().zip(&bridge.ends) {
                match end {
                    End::Local(position) => spec.set(&format!("{side}.address"), &*names[*position].address),
                    End::Foreign(end) => spec.set(side, end.0.clone()),
                }
            }
            output.add("Bridge", &bridge_names.claim(&bridge.name), spec);
        }
        for notice in &self.notices {
            let address =
                notice.destination.map(|it| format!("{}, ", code(&format!("destination={}", names[it].address))));
            let detail = address.unwrap_or_default() + &notice.detail;
            self.report.add_text(Section::Act, &notice.setting, notice.text, &notice.place, &detail);
        }
        let counts = output.counts.iter().map(|(kind, count)| counted(*count, kind).replace("Factorys", "Factories"));
        (output.yaml, counts.collect::<Vec<_>>().join(", "))
    }

    fn destination_spec(&self, destination: &Destination, own: &Names, names: &[Names], quotas: &[String]) -> Spec {
        let mut spec = destination.spec.clone();
        spec.set(if destination.is_pattern { "addressPattern" } else { "address" }, &*own.address);
        spec.set_some("aliases", Some(own.aliases.clone()).filter(|aliases| !aliases.is_empty()));
        spec.set_some("quotaRef.name", destination.quota.map(|position| &*quotas[position]));
        spec.set_some("errorDestination", destination.error_destination.map(|position| &*names[position].address));
        let copies = destination.copies.iter().map(|copy| {
            let (kind, address) = match &copy.source {
                CopySource::Destination(position) => (self.destinations[*position].kind, &names[*position].address),
                CopySource::Pattern(kind, pattern) => (*kind, pattern),
            };
            let prefix = if kind == DestinationKind::Queue { "queue://" } else { "topic://" };
            let mut entry = Spec::default();
            entry.set("address", format!("{prefix}{address}"));
            entry.set_some("selector", Some(&*copy.selector).filter(|selector| !selector.is_empty()));
            entry.0
        });
        spec.set_some("copyFrom", Some(copies.collect::<Vec<Value>>()).filter(|copies| !copies.is_empty()));
        spec
    }

    /// Without any users in the input, one that may do everything lets the site be tried.
    fn write_users(&mut self, output: &mut Output, names: &[Names]) {
        if self.users.is_empty() {
            let everything = json!([{"address": "*", "allow": ["Send", "Receive", "Browse", "Manage"]}]);
            return output.add("User", "app", Spec(json!({"permissions": everything})));
        }
        let mut logins = ResourceNames::default();
        // These are the names of the Broker's own Secrets, and a User's Secret has the User's name.
        for suffix in ["control", "certificate"] {
            logins.reserve(&format!("{}-{suffix}", output.broker));
        }
        for (login, user) in &self.users {
            let name = logins.claim_login(login);
            let text = "No password is copied. Weir generates a new one for each User, in the Secret of its name, unless you make that Secret first. Give the applications these logins.";
            self.report.add_text(Section::Act, login, text, &user.place, &format!("logs in as {}", code(&name)));

            // A permission applies to the real address, which may not be the name that the rule knew.
            let mut permissions = user.permissions.clone();
            for (rule, actions) in user.permissions.iter().filter(|(rule, _)| *rule != "*") {
                let is_meant = |it: &&Names| it.aliases.iter().any(|alias| permission_covers(rule, alias));
                for meant in names.iter().filter(is_meant).filter(|it| !permission_covers(rule, &it.address)) {
                    permissions.entry(meant.address.clone()).or_default().extend(actions);
                }
            }
            let rules = permissions.iter().filter(|(address, _)| may_be_a_name(&address.replace(['*', '>', '#'], "x")));
            let rules: Value = rules.map(|(address, allow)| json!({"address": address, "allow": allow})).collect();
            output.add("User", &name, Spec(json!({"permissions": rules})));
        }
    }

    fn write_factories(&mut self, output: &mut Output, names: &[Names]) {
        let mut resources = ResourceNames::default();
        let mut taken: HashSet<&str> =
            names.iter().flat_map(|it| it.aliases.iter().chain([&it.address])).map(String::as_str).collect();
        // A resource's name is found by JNDI too, so none may be another's alias.
        for name in self.factories.iter().flat_map(|it| &it.jndi_names) {
            resources.reserve(name);
        }
        for factory in &self.factories {
            let mut aliases = Vec::new();
            for name in &factory.jndi_names {
                if may_be_a_name(name) && taken.insert(name) {
                    aliases.push(name.as_str());
                } else if !aliases.contains(&name.as_str()) {
                    let text = "JNDI will not find these connection factories by the name that is shown, since something else has it or it cannot be a name. See what the applications mean by it.";
                    self.report.add_text(Section::Act, &factory.name, text, &factory.place, &code(name));
                }
            }
            let mut spec = factory.spec.clone();
            spec.set_some("aliases", Some(aliases).filter(|aliases| !aliases.is_empty()));
            output.add("ConnectionFactory", &resources.claim(&factory.name), spec);
        }
    }
}
