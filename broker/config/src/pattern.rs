//! Address patterns, and the other ways in which a name says more than one address.
//!
//! An address has parts, with dots between them. In a pattern `*` stands for one part, and a last `>` or `#` for one or
//! more. A plain address is a pattern that matches only itself.

use std::collections::HashMap;

use crate::DestinationKind;

const ONE: &str = "*";
const REST: &str = ">";

/// Takes `queue://` or `topic://` off a name, and returns the kind that it states.
pub fn split_kind(name: &str) -> (Option<DestinationKind>, &str) {
    if let Some(rest) = name.strip_prefix("queue://") {
        return (Some(DestinationKind::Queue), rest);
    }
    match name.strip_prefix("topic://") {
        Some(rest) => (Some(DestinationKind::Topic), rest),
        None => (None, name),
    }
}

/// The parts of an address or a pattern, with `>` in place of `#`.
fn parts(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split('.').map(|part| if part == "#" { REST } else { part })
}

fn is_wildcard(part: &str) -> bool {
    part == ONE || part == REST
}

pub fn has_wildcard(text: &str) -> bool {
    parts(text).any(is_wildcard)
}

/// The parts before the first wildcard, with the dot after each.
pub fn literal_start(pattern: &str) -> &str {
    let length: usize = parts(pattern).take_while(|part| !is_wildcard(part)).map(|part| part.len() + 1).sum();
    &pattern[..length.min(pattern.len())]
}

/// The pattern as a permission would write it, in which `*` is any text.
pub fn as_permission(pattern: &str) -> String {
    parts(pattern).map(|part| if is_wildcard(part) { ONE } else { part }).collect::<Vec<_>>().join(".")
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("it has no wildcard; write * for one part between dots, or a last > for all the rest")]
    NoWildcard,
    #[error("the part {0:?} mixes a wildcard with other text; a wildcard must stand alone between dots")]
    Mixed(String),
    #[error("> and # stand for all the rest, so they must come last")]
    RestNotLast,
    #[error("it has an empty part")]
    EmptyPart,
}

/// Checks a pattern, and returns its one spelling, which has `>` for `#`.
pub fn parse(text: &str) -> Result<String, PatternError> {
    let parts: Vec<&str> = parts(text).collect();
    for (position, part) in parts.iter().enumerate() {
        if part.is_empty() {
            return Err(PatternError::EmptyPart);
        }
        if !is_wildcard(part) && part.contains(['*', '>', '#']) {
            return Err(PatternError::Mixed((*part).into()));
        }
        if *part == REST && position + 1 < parts.len() {
            return Err(PatternError::RestNotLast);
        }
    }
    if has_wildcard(text) { Ok(parts.join(".")) } else { Err(PatternError::NoWildcard) }
}

/// Whether some address matches both patterns.
pub fn overlap(one: &str, other: &str) -> bool {
    let (mut one, mut other) = (parts(one), parts(other));
    loop {
        match (one.next(), other.next()) {
            (None, None) | (Some(REST), Some(_)) | (Some(_), Some(REST)) => return true,
            (Some(left), Some(right)) if left == right || left == ONE || right == ONE => {}
            _ => return false,
        }
    }
}

/// A value for each of many patterns. Finding those that match an address does not look at the others.
#[derive(Clone, Debug)]
pub struct PatternMap<T> {
    value: Option<T>,
    children: HashMap<Box<str>, PatternMap<T>>,
}

impl<T> Default for PatternMap<T> {
    fn default() -> Self {
        Self { value: None, children: HashMap::new() }
    }
}

impl<T> PatternMap<T> {
    pub fn is_empty(&self) -> bool {
        self.value.is_none() && self.children.is_empty()
    }

    /// The value of exactly this pattern, which is added if there is none.
    pub fn entry(&mut self, pattern: &str) -> &mut T
    where
        T: Default,
    {
        let node = parts(pattern).fold(self, |node, part| node.children.entry(part.into()).or_default());
        node.value.get_or_insert_default()
    }

    pub fn remove(&mut self, pattern: &str) {
        self.remove_below(parts(pattern));
    }

    fn remove_below<'a>(&mut self, mut rest: impl Iterator<Item = &'a str>) {
        let Some(part) = rest.next() else {
            self.value = None;
            return;
        };
        let Some(child) = self.children.get_mut(part) else { return };
        child.remove_below(rest);
        if child.is_empty() {
            self.children.remove(part);
        }
    }

    /// The values of the patterns that match the address. Given a pattern, it finds those that match all that it does.
    ///
    /// The most specific comes first. At the first part in which two differ, text wins over `*`, and `*` over `>`.
    pub fn matching(&self, address: &str) -> Vec<&T> {
        let mut found = Vec::new();
        self.collect(parts(address), &mut found);
        found
    }

    fn collect<'a, 'p>(&'a self, mut rest: impl Iterator<Item = &'p str> + Clone, found: &mut Vec<&'a T>) {
        let Some(part) = rest.next() else {
            found.extend(&self.value);
            return;
        };
        if !is_wildcard(part)
            && let Some(child) = self.children.get(part)
        {
            child.collect(rest.clone(), found);
        }
        if part != REST
            && let Some(child) = self.children.get(ONE)
        {
            child.collect(rest, found);
        }
        if let Some(child) = self.children.get(REST) {
            found.extend(&child.value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(patterns: &[&'static str]) -> PatternMap<&'static str> {
        let mut map = PatternMap::default();
        for pattern in patterns {
            *map.entry(pattern) = *pattern;
        }
        map
    }

    #[test]
    fn matches_come_with_the_most_specific_first() {
        let map = map(&[">", "a.#", "a.*", "*.b", "a.b", "a.b.>", "a.*.c", "a"]);
        assert_eq!(map.matching("a.b"), [&"a.b", &"a.*", &"a.#", &"*.b", &">"]);
        assert_eq!(map.matching("a.b.c"), [&"a.b.>", &"a.*.c", &"a.#", &">"]);
        assert_eq!(map.matching("a"), [&"a", &">"]);
    }

    #[test]
    fn pattern_finds_only_those_that_cover_it() {
        let map = map(&["a.>", "a.*", "a.b"]);
        assert_eq!(map.matching("a.*"), [&"a.*", &"a.>"]);
        assert_eq!(map.matching("a.#"), [&"a.>"]);
        assert!(map.matching("*.b").is_empty());
    }

    #[test]
    fn removing_every_pattern_leaves_nothing_behind() {
        let mut map = map(&["a.b.c", "a.b", "a.>"]);
        map.remove("a.b");
        assert_eq!(map.matching("a.b.c"), [&"a.b.c", &"a.>"]);
        map.remove("a.b.c");
        map.remove("a.#");
        assert!(map.is_empty());
    }

    #[test]
    fn bad_pattern_is_refused_with_its_cause() {
        assert_eq!(parse("prices.*.#"), Ok("prices.*.>".into()));
        assert_eq!(parse("prices"), Err(PatternError::NoWildcard));
        assert_eq!(parse("prices*"), Err(PatternError::Mixed("prices*".into())));
        assert_eq!(parse("prices.>.eu"), Err(PatternError::RestNotLast));
        assert_eq!(parse("prices..*"), Err(PatternError::EmptyPart));
    }

    #[test]
    fn patterns_overlap_where_one_address_matches_both() {
        for (one, other) in [("a.*", "*.b"), ("a.>", "a.b.c"), ("a.b", "a.b"), (">", "a")] {
            assert!(overlap(one, other) && overlap(other, one), "{one} {other}");
        }
        for (one, other) in [("a.*", "a.b.c"), ("a.>", "a"), ("a.*", "b.*")] {
            assert!(!overlap(one, other) && !overlap(other, one), "{one} {other}");
        }
    }
}
