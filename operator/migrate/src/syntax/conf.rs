//! The files of TIBCO EMS. Each is lines, of which those that start with `#` are comments.

use super::{BadInput, Node, Place};

fn lines<'a>(text: &'a str, file: &'a Place) -> impl Iterator<Item = (&'a str, Place)> {
    let numbered = text.lines().zip(1..).map(|(line, number)| (line, file.at(number)));
    numbered.filter(|(line, _)| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
}

fn root(file: &Place, children: Vec<Node>) -> Node {
    let mut root = Node::new("file", "", file.clone());
    root.children = children;
    root
}

/// Splits a line at blanks, and perhaps at commas, except inside double quotes and around `=`. A word that starts with `#` ends it.
fn words(line: &str, place: &Place, splits_at_commas: bool) -> Result<Vec<String>, BadInput> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    for (offset, character) in line.char_indices() {
        let is_gap = character.is_whitespace() || (splits_at_commas && character == ',');
        if character == '"' {
            is_quoted = !is_quoted;
        } else if !is_quoted && character == '#' && word.is_empty() {
            break;
        } else if is_quoted || !is_gap {
            word.push(character);
        } else {
            let is_beside_sign = word.ends_with('=') || line[offset..].trim_start().starts_with('=');
            let is_in_list = word.ends_with(',') || line[offset..].trim_start().starts_with(',');
            if character == ',' || !(is_beside_sign || (is_in_list && !splits_at_commas)) {
                words.push(std::mem::take(&mut word));
            }
        }
    }
    if is_quoted {
        return Err(place.bad("a quotation mark is never closed"));
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    Ok(words)
}

/// A word without a value is a flag that is on.
fn setting(word: &str, place: &Place) -> Node {
    let (name, value) = word.split_once('=').unwrap_or((word, "true"));
    Node::new(name.trim(), value.trim(), place.clone())
}

/// `NAME... property,property=value`, with this many names. The node's value is the first of them.
pub(crate) fn parse_entries(text: &str, file: &Place, what: &str, names: usize) -> Result<Node, BadInput> {
    let entry = |(line, place): (&str, Place)| {
        let words = words(line, &place, true)?;
        if words.len() < names || words[..names].iter().any(|name| name.contains('=')) {
            return Err(place.bad(format!("the line of a {what} must start with its name")));
        }
        let mut entry = Node::new(what, &words[0], place.clone());
        entry.children.extend(words[1..names].iter().map(|name| Node::new("name", name, place.clone())));
        entry.children.extend(words[names..].iter().map(|word| setting(word, &place)));
        Ok(entry)
    };
    Ok(root(file, lines(text, file).map(entry).collect::<Result<_, _>>()?))
}

/// `KEY=value KEY=value,value`.
pub(crate) fn parse_rules(text: &str, file: &Place) -> Result<Node, BadInput> {
    let rule = |(line, place): (&str, Place)| {
        let mut rule = Node::new("rule", "", place.clone());
        rule.children = words(line, &place, false)?.iter().map(|word| setting(word, &place)).collect();
        Ok(rule)
    };
    Ok(root(file, lines(text, file).map(rule).collect::<Result<_, _>>()?))
}

/// `key = value`, each perhaps under a `[section]`. With `has_several`, a line has more settings after its first.
pub(crate) fn parse_sections(text: &str, file: &Place, what: &str, has_several: bool) -> Result<Node, BadInput> {
    let (mut entries, mut is_in_section) = (Vec::<Node>::new(), false);
    for (line, place) in lines(text, file) {
        if let Some(rest) = line.trim().strip_prefix('[') {
            let (name, _) = rest.split_once(']').ok_or_else(|| place.bad("a [ is never closed"))?;
            entries.push(Node::new(what, name.trim(), place));
            is_in_section = true;
            continue;
        }
        if !line.contains('=') {
            return Err(place.bad("expected [name] or key = value"));
        }
        let mut entry = setting(line, &place);
        if has_several {
            let mut settings = words(line, &place, false)?.into_iter().map(|word| setting(&word, &place));
            entry = settings.next().unwrap_or(entry);
            entry.children.extend(settings);
        }
        match entries.last_mut() {
            Some(section) if is_in_section => section.children.push(entry),
            _ => entries.push(entry),
        }
    }
    Ok(root(file, entries))
}

/// `name:password:description`. Only the name is kept.
pub(crate) fn parse_users(text: &str, file: &Place) -> Node {
    let user =
        |(line, place): (&str, Place)| Node::new("user", line.split(':').next().unwrap_or_default().trim(), place);
    root(file, lines(text, file).map(user).collect())
}

/// `name:description`, and then a line for each member.
pub(crate) fn parse_groups(text: &str, file: &Place) -> Result<Node, BadInput> {
    let mut groups = Vec::<Node>::new();
    for (line, place) in lines(text, file) {
        match (line.split_once(':'), groups.last_mut()) {
            (Some((name, _)), _) => groups.push(Node::new("group", name.trim(), place)),
            (None, Some(group)) => group.children.push(Node::new("user", line.trim(), place)),
            (None, None) => return Err(place.bad("expected a group, as name:description")),
        }
    }
    Ok(root(file, groups))
}
