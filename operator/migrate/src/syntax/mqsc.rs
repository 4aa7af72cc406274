//! MQSC scripts. A command's node is named by its verb and its object's type, as `DEFINE QLOCAL`, and has the object's name as its value.

use super::{BadInput, Node, Place};

const SYNONYMS: [(&str, &str); 12] = [
    ("DEF", "DEFINE"),
    ("ALT", "ALTER"),
    ("DIS", "DISPLAY"),
    ("QL", "QLOCAL"),
    ("QA", "QALIAS"),
    ("QM", "QMODEL"),
    ("QR", "QREMOTE"),
    ("CHL", "CHANNEL"),
    ("TARGQ", "TARGET"),
    ("SUBSCRIPTION", "SUB"),
    ("PRO", "PROCESS"),
    ("NL", "NAMELIST"),
];

/// Each character of a command, with the line that it is on.
type Characters = Vec<(char, usize)>;

pub(crate) fn parse(text: &str, file: &Place) -> Result<Node, BadInput> {
    let mut root = Node::new("script", "", file.clone());
    for characters in join_lines(text) {
        let mut words = words(&characters, file)?.into_iter();
        let Some(mut command) = words.next() else { continue };
        if !command.value.is_empty() {
            return Err(command.place.bad(format!("{} is no command; the line before may lack its +", command.name)));
        }
        if let Some(object) = words.next() {
            (command.name, command.value) = (format!("{} {}", command.name, object.name), object.value);
        }
        command.children.extend(words);
        root.children.push(command);
    }
    Ok(root)
}

/// A last `+` continues a command at the next line's first word, and a last `-` at its first column.
fn join_lines(text: &str) -> Vec<Characters> {
    let (mut commands, mut command, mut skips_blanks) = (Vec::new(), Characters::new(), true);
    for (line, number) in text.lines().zip(1..) {
        let line = line.trim_end();
        if line.is_empty() || line.starts_with('*') || (command.is_empty() && line.trim_start().starts_with('*')) {
            continue;
        }
        let line = if skips_blanks { line.trim_start() } else { line };
        let continued = line.strip_suffix(['+', '-']);
        command.extend(continued.unwrap_or(line).chars().map(|character| (character, number)));
        skips_blanks = !line.ends_with('-');
        if continued.is_none() {
            commands.push(std::mem::take(&mut command));
        }
    }
    commands.push(command);
    commands
}

/// Each `KEYWORD` or `KEYWORD(value)`. What is not in quotes is taken in upper case, as the queue manager takes it.
fn words(characters: &Characters, file: &Place) -> Result<Vec<Node>, BadInput> {
    let (mut words, mut rest) = (Vec::<Node>::new(), characters.iter().copied().peekable());
    while let Some((first, line)) = rest.next() {
        let place = file.at(line);
        if first == ';' {
            if rest.any(|(character, _)| !character.is_whitespace()) {
                return Err(place.bad("text follows the ; that ends a command"));
            }
        } else if first == '(' {
            let word = words.last_mut().ok_or_else(|| place.bad("a ( follows no keyword"))?;
            word.value = value(&mut rest).ok_or_else(|| place.bad("a ( or a quotation mark is never closed"))?;
        } else if first.is_ascii_alphabetic() {
            let mut keyword = String::from(first);
            keyword.extend(std::iter::from_fn(|| rest.next_if(|(it, _)| it.is_ascii_alphanumeric())).map(|(it, _)| it));
            keyword.make_ascii_uppercase();
            let synonym = SYNONYMS.iter().find(|(short, _)| *short == keyword);
            words.push(Node::new(synonym.map_or(&*keyword, |(_, long)| long), "", place));
        } else if !first.is_whitespace() && first != ',' {
            return Err(place.bad(format!("expected a keyword, not {first:?}")));
        }
    }
    Ok(words)
}

fn value(rest: &mut impl Iterator<Item = (char, usize)>) -> Option<String> {
    let (mut value, mut is_quoted, mut depth, mut previous) = (String::new(), false, 0_usize, ' ');
    for (character, _) in rest {
        match character {
            '\'' => {
                // Two in a row stand for one.
                if !is_quoted && previous == '\'' {
                    value.push('\'');
                }
                is_quoted = !is_quoted;
            }
            _ if is_quoted => value.push(character),
            ')' if depth == 0 => return Some(value.trim().into()),
            _ => {
                depth = depth + usize::from(character == '(') - usize::from(character == ')');
                value.push(character.to_ascii_uppercase());
            }
        }
        previous = character;
    }
    None
}
