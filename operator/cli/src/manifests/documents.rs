//! Splitting a file into the documents that concern Weir.

use std::{fmt, path::PathBuf};

use serde_json::Value;
use weir_api::{Kind, names::API_VERSION};

use super::{File, Problem, schema::suggestion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Resource(Kind),
    Secret,
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(kind) => kind.fmt(formatter),
            Self::Secret => formatter.write_str("Secret"),
        }
    }
}

pub struct Document {
    pub file: PathBuf,
    pub subject: Subject,
    pub value: Value,
}

impl Document {
    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or("without a name")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.value["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub fn problem(&self, text: impl fmt::Display) -> Problem {
        let namespace = self.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        Problem::new(&self.file, format_args!("{} {namespace}{}: {text}", self.subject, self.name()))
    }
}

pub fn parse(file: &File, problems: &mut Vec<Problem>) -> Vec<Document> {
    let values = file.text().and_then(|text| values(&text)).unwrap_or_else(|cause| {
        problems.push(Problem::new(&file.path, cause));
        Vec::new()
    });
    let mut items = Vec::new();
    for value in values {
        flatten(value, &mut items);
    }
    let mut documents = Vec::new();
    for (index, value) in items.into_iter().enumerate() {
        match subject(&value) {
            Ok(Some(subject)) => documents.push(Document { file: file.path.clone(), subject, value }),
            Ok(None) => {}
            Err(cause) => {
                let name = value["metadata"]["name"].as_str().map(|name| format!(" ({name})")).unwrap_or_default();
                problems.push(Problem::new(&file.path, format_args!("document {}{name}: {cause}", index + 1)));
            }
        }
    }
    documents
}

fn values(text: &str) -> Result<Vec<Value>, String> {
    // Scalars are read as kubectl reads them. No snippet is quoted, because the line may hold a password.
    let options = serde_saphyr::options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_nodes: 4_000_000,
            max_events: 8_000_000,
            max_merge_keys: 100_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).or_else(|error| {
        // JSON objects one after another, as jq prints them, are not YAML.
        let stream: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
        let cause = || error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        stream.ok().filter(|values| values.len() > 1).ok_or_else(cause)
    })
}

/// Opens lists, and drops empty documents.
fn flatten(mut value: Value, items: &mut Vec<Value>) {
    if value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value.get("items").is_some() {
        value = value["items"].take();
    }
    match value {
        Value::Null => {}
        Value::Array(values) => {
            for value in values {
                flatten(value, items);
            }
        }
        value => items.push(value),
    }
}

/// `None` for what belongs to something else. What looks like a slip in one of ours is an error instead.
fn subject(value: &Value) -> Result<Option<Subject>, String> {
    if !value.is_object() {
        return Err("is not a mapping with apiVersion and kind".into());
    }
    let text = |field: &str| value[field].as_str().ok_or_else(|| format!("{field}: is missing"));
    let (api_version, kind) = (text("apiVersion")?, text("kind")?);
    let near_ours = api_version.to_ascii_lowercase().contains("weir") || value["spec"].get("brokerRef").is_some();
    match Kind::from_name(kind) {
        Some(kind) if api_version == API_VERSION => Ok(Some(Subject::Resource(kind))),
        None if api_version == API_VERSION => {
            let hint = suggestion(kind, Kind::ALL.iter().map(|kind| kind.name()));
            Err(format!("kind: {API_VERSION} has no {kind:?}{hint}"))
        }
        None if (api_version, kind) == ("v1", "Secret") => Ok(Some(Subject::Secret)),
        None if api_version == "v1" && kind.eq_ignore_ascii_case("Secret") => Err("kind: must be Secret".into()),
        // Other operators define Queues and Users too, but always in a group with a dot.
        Some(_) if near_ours || !api_version.contains('.') => {
            Err(format!("apiVersion: must be {API_VERSION}, not {api_version:?}"))
        }
        _ => Ok(None),
    }
}
