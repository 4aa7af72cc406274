//! `LIKE` patterns, matched in one pass over the text.
//!
//! The `%` signs cut a pattern into parts of fixed length. The first must start the text and the last must end it.
//! Taking the leftmost place for each part between them leaves the most text for the rest, so nothing is tried twice.

use std::collections::BTreeMap;

use crate::error::Cause;

/// The longest part between two `%` that may hold `_`. Its search keeps one bit for each character in one integer.
pub(crate) const SEARCH_CHARACTERS_MAX: usize = u128::BITS as usize;

/// Characters to match, with `None` for `_`.
type PatternPart = Vec<Option<char>>;

#[derive(Debug)]
pub(crate) struct Pattern {
    first: PatternPart,
    between: Vec<Search>,
    /// Absent when the pattern has no `%`.
    last: Option<PatternPart>,
}

impl Pattern {
    pub(crate) fn compile(pattern: &str, escape: Option<char>) -> Result<Pattern, Cause> {
        let mut closed = Vec::new();
        let mut open = PatternPart::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => open.push(Some(characters.next().ok_or(Cause::DanglingEscape)?)),
                '%' => closed.push(std::mem::take(&mut open)),
                '_' => open.push(None),
                _ => open.push(Some(character)),
            }
        }
        let mut closed = closed.into_iter();
        let Some(first) = closed.next() else {
            return Ok(Pattern { first: open, between: Vec::new(), last: None });
        };
        let between = closed.filter(|part| !part.is_empty()).map(Search::compile).collect::<Result<_, _>>()?;
        Ok(Pattern { first, between, last: Some(open) })
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        let mut rest = text.chars();
        if !self.first.iter().all(|wanted| fits(*wanted, rest.next())) {
            return false;
        }
        let Some(last) = &self.last else {
            return rest.next().is_none();
        };
        last.iter().rev().all(|wanted| fits(*wanted, rest.next_back()))
            && self.between.iter().try_fold(rest.as_str(), |rest, search| search.skip_past(rest)).is_some()
    }
}

fn fits(wanted: Option<char>, found: Option<char>) -> bool {
    found.is_some() && (wanted.is_none() || wanted == found)
}

#[derive(Debug)]
enum Search {
    Literal(String),
    /// The shift-and algorithm. Bit `n` of a mask is set where the character fits place `n` of the part.
    Wildcards {
        masks: Vec<(char, u128)>,
        any: u128,
        complete: u128,
    },
}

impl Search {
    fn compile(part: PatternPart) -> Result<Search, Cause> {
        if let Some(literal) = part.iter().copied().collect() {
            return Ok(Search::Literal(literal));
        }
        if part.len() > SEARCH_CHARACTERS_MAX {
            return Err(Cause::SearchTooLong);
        }
        let mut masks = BTreeMap::new();
        let mut any = 0;
        for (place, wanted) in part.iter().enumerate() {
            match wanted {
                Some(character) => *masks.entry(*character).or_default() |= 1 << place,
                None => any |= 1 << place,
            }
        }
        Ok(Search::Wildcards { masks: masks.into_iter().collect(), any, complete: 1 << (part.len() - 1) })
    }

    /// The text after the leftmost match.
    fn skip_past<'t>(&self, text: &'t str) -> Option<&'t str> {
        match self {
            Search::Literal(literal) => text.split_once(literal.as_str()).map(|(_, rest)| rest),
            Search::Wildcards { masks, any, complete } => {
                let mut rest = text.chars();
                let mut begun: u128 = 0;
                while begun & complete == 0 {
                    let character = rest.next()?;
                    let mask = masks.binary_search_by_key(&character, |entry| entry.0).map_or(0, |at| masks[at].1);
                    begun = (begun << 1 | 1) & (mask | any);
                }
                Some(rest.as_str())
            }
        }
    }
}
