//! Deploy Tooling's `@@PROP:name@@`, and the `${name}` of both WebSphere servers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};

use crate::input::{Document, Kind};
use crate::syntax::{Node, Place};

/// A variable may be defined by another, this many times over.
const SUBSTITUTIONS_MAX: usize = 8;
const VALUE_BYTES_MAX: usize = 64 << 10;

/// By name, the value that each folder gives it. Each server has a folder, and may use a name in its own way.
#[derive(Default)]
pub(crate) struct Variables(BTreeMap<String, BTreeMap<PathBuf, String>>);

fn folder_of(place: &Place) -> &Path {
    Path::new(&*place.file).parent().unwrap_or(Path::new(""))
}

impl Variables {
    pub fn define(&mut self, place: &Place, name: String, value: String) {
        self.0.entry(name).or_default().insert(folder_of(place).into(), value);
    }

    /// The traditional server's `variables.xml`.
    pub fn define_from_map(&mut self, root: &Node) {
        for entry in &root.children {
            if let (Some(name), Some(value)) = (entry.peek("symbolicName"), entry.peek("value")) {
                self.define(&root.place, name.value.clone(), value.value.clone());
            }
        }
    }

    /// The value in a file's own folder, or else the one that all others agree on. Liberty also tries a name as an environment
    /// variable would spell it.
    fn get(&self, place: &Place, name: &str) -> Option<&str> {
        let plain = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let values = [name, &plain, &plain.to_uppercase()].into_iter().find_map(|it| self.0.get(it))?;
        let agreed = || Some(values.values().collect::<BTreeSet<_>>()).filter(|all| all.len() == 1)?.pop_first();
        values.get(folder_of(place)).or_else(agreed).map(String::as_str)
    }

    pub fn substitute(&mut self, documents: &mut [Document]) {
        let servers = documents.iter().filter(|it| it.kind == Kind::Liberty);
        let declared: Vec<&Node> = servers.flat_map(|it| it.root.all("variable")).collect();
        let value_of = |variable: &Node, name: &str| variable.child(name).map(|it| it.value.clone());
        let mut defaults = Vec::new();
        for variable in &declared {
            if let (Some(name), Some(value)) = (value_of(variable, "name"), value_of(variable, "value")) {
                self.define(&variable.place, name, value);
            }
        }
        for variable in declared {
            if let (Some(name), Some(value)) = (value_of(variable, "name"), value_of(variable, "defaultValue"))
                && self.get(&variable.place, &name).is_none()
            {
                defaults.push((&variable.place, name, value));
            }
        }
        for (place, name, value) in defaults {
            self.define(place, name, value);
        }
        let [of_models, of_servers] = [r"@@(?:PROP:([^@]+)|[A-Z]+:[^@]+)@@", r"\$\{(?:env\.)?([^}]+)\}"]
            .map(|it| Regex::new(it).expect("it is valid"));
        for document in documents {
            let token = match document.kind {
                Kind::WebLogicDomain => &of_models,
                Kind::Liberty | Kind::WebSphere => &of_servers,
                _ => continue,
            };
            document.root.change_all(&mut |node| self.substitute_in(node, token));
        }
    }

    fn substitute_in(&self, node: &mut Node, token: &Regex) {
        for _ in 0..SUBSTITUTIONS_MAX {
            if node.value.len() > VALUE_BYTES_MAX || !token.is_match(&node.value) {
                break;
            }
            let mut room = VALUE_BYTES_MAX;
            let value_of = |found: &Captures| {
                let value =
                    found.get(1).and_then(|name| self.get(&node.place, name.as_str())).filter(|it| it.len() <= room);
                room -= value.map_or(0, str::len);
                value.unwrap_or(&found[0]).to_owned()
            };
            node.value = token.replace_all(&node.value, value_of).into();
        }
        node.undefined = token.find(&node.value).map(|found| found.as_str().into());
    }
}
