//! YAML, and so JSON. A list of plain values becomes one value with commas between, which is how WebLogic reads it.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Span};

use super::{BadInput, DEPTH_MAX, Node, Place};

/// Aliases may add this many nodes, so that a small file cannot grow without bound.
const ALIASED_NODES_MAX: usize = 1_000_000;

struct Loader<I> {
    events: I,
    file: Place,
    anchors: HashMap<usize, Node>,
    aliased_nodes: usize,
}

/// The keys of all the file's documents become the children of one root.
pub(crate) fn parse(text: &str, file: &Place) -> Result<Node, BadInput> {
    let mut loader =
        Loader { events: Parser::new_from_str(text), file: file.clone(), anchors: HashMap::new(), aliased_nodes: 0 };
    let mut root = Node::new("model", "", file.at(1));
    while let Some(first) = loader.next()? {
        root.children.append(&mut loader.value(first, 0)?.children);
    }
    Ok(root)
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Loader<I> {
    /// The next event that starts a value. `None` is the end of a mapping, of a list or of the file.
    fn next(&mut self) -> Result<Option<(Event<'a>, Place)>, BadInput> {
        for event in self.events.by_ref() {
            let (event, span) = event.map_err(|error| self.file.at(error.marker().line()).bad(error.info()))?;
            match event {
                Event::Scalar { .. }
                | Event::Alias { .. }
                | Event::MappingStart { .. }
                | Event::SequenceStart { .. } => {
                    return Ok(Some((event, self.file.at(span.start.line()))));
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => return Ok(None),
                _ => {}
            }
        }
        Ok(None)
    }

    fn value(&mut self, (event, place): (Event<'a>, Place), depth: usize) -> Result<Node, BadInput> {
        if depth > DEPTH_MAX {
            return Err(place.bad(format!("values are nested more than {DEPTH_MAX} deep")));
        }
        let mut node = Node::new("item", "", place);
        let anchor = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_null =
                    matches!(style, ScalarStyle::Plain { .. }) && ["~", "null", "Null", "NULL"].contains(&&*value);
                node.value = if is_null { String::new() } else { value.into() };
                anchor_id
            }
            Event::MappingStart { anchor_id, .. } => {
                self.read_mapping(&mut node, depth)?;
                anchor_id
            }
            Event::SequenceStart { anchor_id, .. } => {
                while let Some(first) = self.next()? {
                    node.children.push(self.value(first, depth + 1)?);
                }
                let plain: Vec<String> =
                    node.children.extract_if(.., |it| it.children.is_empty()).map(|it| it.value).collect();
                node.value = plain.join(",");
                anchor_id
            }
            Event::Alias { anchor_id, .. } => {
                let anchored =
                    self.anchors.get(&anchor_id).ok_or_else(|| node.place.bad("an alias refers to itself"))?;
                return self.copy(&anchored.clone());
            }
            _ => 0,
        };
        if anchor != 0 {
            let copy = self.copy(&node)?;
            self.anchors.insert(anchor, copy);
        }
        Ok(node)
    }

    fn copy(&mut self, node: &Node) -> Result<Node, BadInput> {
        self.aliased_nodes += node.walk().map(|it| 1 + it.value.len() / 100).sum::<usize>();
        if self.aliased_nodes > ALIASED_NODES_MAX || height(node) > DEPTH_MAX {
            return Err(node.place.bad(format!("anchors and aliases stand for more than {ALIASED_NODES_MAX} values")));
        }
        Ok(node.clone())
    }

    fn read_mapping(&mut self, mapping: &mut Node, depth: usize) -> Result<(), BadInput> {
        let (mut lines, mut merged) = (HashMap::new(), Vec::new());
        while let Some(first) = self.next()? {
            let key = self.value(first, depth + 1)?;
            let first = self.next()?.ok_or_else(|| key.place.bad("a key has no value"))?;
            let mut entry = self.value(first, depth + 1)?;
            if key.value == "<<" {
                let parts = if entry.peek("item").is_some() { entry.children } else { vec![entry] };
                merged.extend(parts.into_iter().flat_map(|part| part.children));
            } else if let Some(line) = lines.insert(key.value.clone(), key.place.line) {
                return Err(key.place.bad(format!("the key {:?} is on line {line} too", key.value)));
            } else {
                (entry.name, entry.place) = (key.value, key.place);
                mapping.children.push(entry);
            }
        }
        mapping.children.extend(merged.into_iter().filter(|it| lines.insert(it.name.clone(), 0).is_none()));
        Ok(())
    }
}

fn height(node: &Node) -> usize {
    1 + node.children.iter().map(height).max().unwrap_or(0)
}
