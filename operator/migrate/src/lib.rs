//! Turns other products' configuration into Weir's resources, and a report of all that could not be carried over.
//!
//! `syntax` parses every kind of file into a tree of nodes. A reader for each product takes from that tree what it knows,
//! and adds it to one `Site`, which becomes the manifests. Whatever no reader has taken or explained is then listed as unknown,
//! so nothing in the input can go unmentioned.

mod ems;
mod input;
mod report;
mod site;
mod syntax;
mod variables;
mod weblogic;
mod websphere;

use std::path::PathBuf;

use self::input::{Document, Kind};
use self::site::Site;
pub use self::syntax::{BadInput, Place};
pub use self::weblogic::MessageExport;

pub struct Migration {
    /// YAML documents, one for each resource.
    pub manifests: String,
    /// Markdown.
    pub report: String,
    /// How many resources of each kind there are, in words.
    pub summary: String,
}

/// Whether a Broker can have this name.
pub fn is_broker_name(name: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    name.len() <= 40
        && name.starts_with(|it: char| it.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(is_allowed)
}

/// Converts files and folders into the resources of one Broker. It fails with every fault that it has found in them.
pub fn migrate(paths: &[PathBuf], broker: &str) -> Result<Migration, Vec<BadInput>> {
    let mut site = Site::default();
    let documents = input::read(paths, &mut site.report)?;
    let of_kind = |kinds: &[Kind]| documents.iter().filter(|it| kinds.contains(&it.kind)).collect::<Vec<&Document>>();
    weblogic::read(&mut site, &of_kind(&[Kind::WebLogicDomain, Kind::WebLogicModule]));
    ems::read(&mut site, &documents);
    // A queue manager's queues come first, since an application server only gives names to them.
    websphere::read_scripts(&mut site, &of_kind(&[Kind::MqScript]));
    websphere::read_liberty(&mut site, &of_kind(&[Kind::Liberty]));
    websphere::read_traditional(&mut site, &of_kind(&[Kind::WebSphere]));

    let faults: Vec<BadInput> = documents.iter().flat_map(|it| it.root.faults()).collect();
    if !faults.is_empty() {
        return Err(faults);
    }
    let (manifests, summary) = site.write_manifests(broker);
    for document in &documents {
        site.report.add_unread(&document.root);
    }
    Ok(Migration { manifests, report: site.report.to_markdown(&summary), summary })
}
