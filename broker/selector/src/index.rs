//! Finds which of many selectors take a message, without evaluating those that cannot.
//!
//! A selector such as `region = 'eu' AND total > 100` can be true only where `region` is `'eu'`, so it is filed under that
//! *key*. A message looks its own values up, and only the selectors found there are evaluated, in full. So the index
//! decides what is worth evaluating and never what is true.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::Selector;
use crate::expression::{Condition, Expression};
use crate::value::{Comparison, Value};

/// With up to this many identifiers, asking the message for each is cheaper than going through all that it has.
const FEW_IDENTIFIERS: usize = 8;
/// Below these, a floating-point number equals at most one integer.
const FLOAT_EXACT: f32 = (1 << 24) as f32;
const DOUBLE_EXACT: f64 = (1_u64 << 53) as f64;

/// What a message offers to selectors.
pub trait Fields<'a> {
    fn get(&self, identifier: &str) -> Value<'a>;

    /// Shows `visit` at least every identifier that is not null.
    fn identifiers(&self, visit: impl FnMut(&str));
}

/// An identifier, and a value that it must have.
type Key<'s> = (&'s str, Constant<'s>);

#[derive(Clone, Copy)]
enum Constant<'s> {
    Text(&'s str),
    /// True and false are filed as 1 and 0. Evaluation tells them from numbers.
    Integer(i64),
}

/// Selectors, each under an id of the caller's.
#[derive(Debug)]
pub struct SelectorIndex<T> {
    indexed: BTreeMap<T, (Selector, Vec<usize>)>,
    unindexed: BTreeMap<T, Selector>,
    by_identifier: HashMap<Box<str>, Buckets<T>>,
}

#[derive(Debug)]
struct Buckets<T> {
    texts: HashMap<Box<str>, BTreeSet<T>>,
    integers: HashMap<i64, BTreeSet<T>>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { indexed: BTreeMap::new(), unindexed: BTreeMap::new(), by_identifier: HashMap::new() }
    }
}

impl<T: Copy + Ord> SelectorIndex<T> {
    pub fn is_empty(&self) -> bool {
        self.indexed.is_empty() && self.unindexed.is_empty()
    }

    /// Adds a selector, in place of any that has this id.
    pub fn insert(&mut self, id: T, selector: Selector) {
        self.remove(id);
        let mut choices = Vec::new();
        let Some(keys) = selector.condition.as_deref().and_then(|it| self.choose_keys(it, &mut choices)) else {
            self.unindexed.insert(id, selector);
            return;
        };
        for (identifier, constant) in keys {
            let empty = || Buckets { texts: HashMap::new(), integers: HashMap::new() };
            let buckets = self.by_identifier.entry(identifier.into()).or_insert_with(empty);
            let bucket = match constant {
                Constant::Text(text) => buckets.texts.entry(text.into()).or_default(),
                Constant::Integer(integer) => buckets.integers.entry(integer).or_default(),
            };
            bucket.insert(id);
        }
        self.indexed.insert(id, (selector, choices));
    }

    pub fn remove(&mut self, id: T) -> Option<Selector> {
        let Some((selector, choices)) = self.indexed.remove(&id) else { return self.unindexed.remove(&id) };
        let mut keys = Vec::new();
        chosen_keys(selector.condition.as_deref()?, &mut choices.into_iter(), &mut keys);
        for (identifier, constant) in keys {
            let Some(buckets) = self.by_identifier.get_mut(identifier) else { continue };
            let empties = |bucket: &mut BTreeSet<T>| bucket.remove(&id) && bucket.is_empty();
            match constant {
                Constant::Text(text) if buckets.texts.get_mut(text).is_some_and(empties) => {
                    buckets.texts.remove(text);
                }
                Constant::Integer(integer) if buckets.integers.get_mut(&integer).is_some_and(empties) => {
                    buckets.integers.remove(&integer);
                }
                _ => {}
            }
            if buckets.texts.is_empty() && buckets.integers.is_empty() {
                self.by_identifier.remove(identifier);
            }
        }
        Some(selector)
    }

    /// Adds the id of each selector that takes the message to `selected`, once. Returns the sum of the
    /// [costs](Selector::cost) of the selectors that it evaluated.
    pub fn select<'a>(&self, fields: &impl Fields<'a>, selected: &mut Vec<T>) -> u64 {
        let mut candidates = Vec::new();
        if self.by_identifier.len() <= FEW_IDENTIFIERS {
            for (identifier, buckets) in &self.by_identifier {
                buckets.find(&fields.get(identifier), &mut candidates);
            }
        } else {
            fields.identifiers(|identifier| {
                if let Some(buckets) = self.by_identifier.get(identifier) {
                    buckets.find(&fields.get(identifier), &mut candidates);
                }
            });
        }
        candidates.sort_unstable();
        candidates.dedup();

        let mut cost = 0;
        let candidates = candidates.iter().map(|id| (id, &self.indexed[id].0));
        for (id, selector) in candidates.chain(&self.unindexed) {
            cost += selector.cost();
            if selector.matches(|identifier| fields.get(identifier)) {
                selected.push(*id);
            }
        }
        cost
    }

    /// Keys of which a message must have one for the expression to be true, if there are such.
    ///
    /// Any term of an `AND` would do. The one whose keys are least crowded is taken, so that thousands of selectors such as
    /// `type = 'order' AND customer = '17'` are told apart by the customer. `choices` records that for [`chosen_keys`].
    fn choose_keys<'s>(&self, expression: &'s Expression, choices: &mut Vec<usize>) -> Option<Vec<Key<'s>>> {
        match condition_of(expression) {
            Some(Condition::And(terms)) => {
                let keys_of = |(position, term)| {
                    let mut choices = vec![position];
                    Some((self.choose_keys(term, &mut choices)?, choices))
                };
                let crowd = |keys: &[Key<'_>]| keys.iter().map(|key| self.crowd(*key)).sum::<usize>();
                let (keys, chosen) =
                    terms.iter().enumerate().filter_map(keys_of).min_by_key(|(keys, _)| crowd(keys))?;
                choices.extend(chosen);
                Some(keys)
            }
            Some(Condition::Or(terms)) => {
                let keys: Option<Vec<_>> = terms.iter().map(|term| self.choose_keys(term, choices)).collect();
                Some(keys?.concat())
            }
            _ => keys_of_test(expression),
        }
    }

    /// How many selectors are filed under the key.
    fn crowd(&self, (identifier, constant): Key<'_>) -> usize {
        let bucket = self.by_identifier.get(identifier).and_then(|buckets| match constant {
            Constant::Text(text) => buckets.texts.get(text),
            Constant::Integer(integer) => buckets.integers.get(&integer),
        });
        bucket.map_or(0, BTreeSet::len)
    }
}

impl<T: Copy> Buckets<T> {
    fn find(&self, value: &Value<'_>, found: &mut Vec<T>) {
        let bucket = match value {
            Value::String(text) => self.texts.get(&**text),
            Value::Bool(truth) => self.integers.get(&i64::from(*truth)),
            Value::Long(integer) => self.integers.get(integer),
            Value::Float(number) if number.abs() < FLOAT_EXACT => self.integers.get(&(*number as i64)),
            Value::Double(number) if number.abs() < DOUBLE_EXACT => self.integers.get(&(*number as i64)),
            // Many integers round to a number this large.
            Value::Float(_) | Value::Double(_) => return found.extend(self.integers.values().flatten()),
            Value::Null | Value::Other => None,
        };
        found.extend(bucket.into_iter().flatten());
    }
}

/// The keys that [`SelectorIndex::choose_keys`] gave when it made these choices.
fn chosen_keys<'s>(expression: &'s Expression, choices: &mut impl Iterator<Item = usize>, keys: &mut Vec<Key<'s>>) {
    match condition_of(expression) {
        Some(Condition::And(terms)) => {
            let position = choices.next().expect("a choice was recorded for each AND");
            chosen_keys(&terms[position], choices, keys);
        }
        Some(Condition::Or(terms)) => {
            for term in terms {
                chosen_keys(term, choices, keys);
            }
        }
        _ => keys.extend(keys_of_test(expression).into_iter().flatten()),
    }
}

fn condition_of(expression: &Expression) -> Option<&Condition> {
    if let Expression::Condition(condition) = expression { Some(condition) } else { None }
}

/// The keys of a test for equality, of an `IN`, or of an identifier that stands alone as a condition.
fn keys_of_test(expression: &Expression) -> Option<Vec<Key<'_>>> {
    use Expression::{Identifier, Literal};
    if let Identifier(name) = expression {
        return Some(vec![(name, Constant::Integer(1))]);
    }
    match condition_of(expression)? {
        Condition::Compare(Identifier(name), Comparison::Equal, Literal(value))
        | Condition::Compare(Literal(value), Comparison::Equal, Identifier(name)) => {
            let constant = match value {
                Value::String(text) => Constant::Text(text),
                Value::Long(integer) => Constant::Integer(*integer),
                Value::Bool(truth) => Constant::Integer(i64::from(*truth)),
                _ => return None,
            };
            Some(vec![(name, constant)])
        }
        Condition::In { subject: Identifier(name), members, negated: false } => {
            Some(members.iter().map(|member| (&**name, Constant::Text(member))).collect())
        }
        _ => None,
    }
}
