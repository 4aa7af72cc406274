//! WebLogic: a domain's `config.xml`, its JMS modules, and Deploy Tooling's models. A negative number means that there is no
//! limit or no override, and zero means zero.

mod bridge;
mod destination;
mod export;
mod factory;
mod model;
mod module;
mod remarks;

pub use self::export::MessageExport;
pub(crate) use self::model::model_as_domain;
use crate::input::{Document, Kind};
use crate::report::{Section, code};
use crate::site::{Site, Spec};
use crate::syntax::Node;

pub(crate) fn read(site: &mut Site, documents: &[&Document]) {
    let of_kind = |kind| documents.iter().filter(move |it| it.kind == kind).map(|it| &it.root);
    let mut files: Vec<&Node> = of_kind(Kind::WebLogicModule).collect();
    let mut remotes = bridge::Remotes::default();
    for resource in of_kind(Kind::WebLogicDomain).flat_map(|domain| domain.all("jms-system-resource")) {
        let name = resource.text_of("name").unwrap_or_default();
        let descriptor = resource.text_of("descriptor-file-name").unwrap_or_default().replace('\\', "/");
        let is_its_file =
            |file: &&Node| !descriptor.is_empty() && std::path::Path::new(&*file.place.file).ends_with(&descriptor);
        match resource.child("jms-resource").or_else(|| Some(files.remove(files.iter().position(is_its_file)?))) {
            Some(module) => module::read(site, module, name, &mut remotes),
            None => {
                let text = "The files of these JMS modules were not given, so nothing in them is carried. Give the domain's whole config folder.";
                site.report.add_about(Section::Act, resource, text, &code(&descriptor));
            }
        }
    }
    for module in files {
        let stem = std::path::Path::new(&*module.place.file).file_stem().and_then(|it| it.to_str()).unwrap_or_default();
        module::read(site, module, stem.trim_end_matches("-jms"), &mut remotes);
    }

    let domains: Vec<&Node> = of_kind(Kind::WebLogicDomain).collect();
    if let [server] = domains.iter().flat_map(|domain| domain.all("jms-server")).collect::<Vec<_>>()[..] {
        read_only_server(site, server);
    }
    for domain in &domains {
        for server in domain.all("jms-server") {
            server.child("name");
        }
        bridge::read_all(site, domain, &remotes);
    }
    for document in documents {
        site.report.add_remarks(&document.root, remarks::REMARKS);
    }
    for domain in domains {
        site.report.add_other_subjects(domain);
    }
}

/// The limits of several JMS servers would not add up to those of one Broker, so only a lone server's are carried.
fn read_only_server(site: &mut Site, server: &Node) {
    let mut spec: Spec = site.broker.clone();
    for measure in ["bytes", "messages"] {
        spec.set_some(&format!("{measure}.maximum"), server.get(&format!("{measure}-maximum")).and_then(Node::limit));
        site.set_thresholds(
            &mut spec,
            measure,
            ["high", "low"].map(|end| server.get(&format!("{measure}-threshold-{end}"))),
        );
    }
    site.broker = spec;
}
