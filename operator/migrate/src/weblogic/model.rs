//! Gives a Deploy Tooling model the shape of a `config.xml` with its modules inside, so that one reader serves both.

use crate::syntax::Node;

/// In a model each of these is a mapping from names to definitions. In XML each definition is an element that has its name in it.
const NAMED: [&str; 31] = [
    "ConnectionFactory",
    "DestinationKey",
    "DistributedQueue",
    "DistributedQueueMember",
    "DistributedTopic",
    "DistributedTopicMember",
    "FileStore",
    "ForeignConnectionFactory",
    "ForeignDestination",
    "ForeignServer",
    "GroupParams",
    "JDBCStore",
    "JMSBridgeDestination",
    "JMSServer",
    "JMSSystemResource",
    "JNDIProperty",
    "MessagingBridge",
    "PathService",
    "Queue",
    "Quota",
    "SAFAgent",
    "SAFErrorHandling",
    "SAFImportedDestinations",
    "SAFQueue",
    "SAFRemoteContext",
    "SAFTopic",
    "SubDeployment",
    "Template",
    "Topic",
    "UniformDistributedQueue",
    "UniformDistributedTopic",
];

/// Returns `None` for a file that is no model.
pub(crate) fn model_as_domain(mut model: Node) -> Option<Node> {
    if !["resources", "topology", "domainInfo", "appDeployments"].iter().any(|section| model.peek(section).is_some()) {
        return None;
    }
    let resources: Vec<Node> = model.children.extract_if(.., |section| section.is("resources")).collect();
    model.children.extend(resources.into_iter().flat_map(|section| section.children));
    model.change_all(&mut |node| {
        node.children = std::mem::take(&mut node.children).into_iter().flat_map(definitions).collect();
    });
    Some(model)
}

fn definitions(mut folder: Node) -> Vec<Node> {
    if folder.is("SAFImportedDestination") {
        folder.name.push('s');
    }
    if folder.children.is_empty() || !folder.is_any(&NAMED) {
        return vec![folder];
    }
    let define = |mut entry: Node| {
        let name = std::mem::replace(&mut entry.name, folder.name.clone());
        // A name after an exclamation mark removes what an earlier model has defined.
        if name.starts_with('!') {
            entry.name.insert(0, '!');
        }
        entry.children.insert(0, Node::new("name", name, entry.place.clone()));
        entry
    };
    std::mem::take(&mut folder.children).into_iter().map(define).collect()
}
