//! The one tree that every kind of file is parsed into. It knows which of its nodes a reader has dealt with.

pub(crate) mod conf;
pub(crate) mod mqsc;
pub(crate) mod xml;
pub(crate) mod yaml;

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::rc::Rc;

/// No real configuration nests a tenth as deep.
const DEPTH_MAX: usize = 100;

/// A line of a file. Line 0 stands for the whole file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

impl Place {
    pub fn of_file(file: &str) -> Self {
        Self { file: file.into(), line: 0 }
    }

    pub(crate) fn at(&self, line: usize) -> Self {
        Self { file: self.file.clone(), line }
    }

    pub(crate) fn bad(&self, cause: impl fmt::Display) -> BadInput {
        BadInput { place: self.to_string(), cause: cause.to_string() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line == 0 {
            write!(formatter, "{}", self.file)
        } else {
            write!(formatter, "{}:{}", self.file, self.line)
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct BadInput {
    place: String,
    cause: String,
}

/// An element, an attribute, a key or a parameter.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// As the file spells it.
    pub name: String,
    pub value: String,
    pub place: Place,
    pub children: Vec<Node>,
    /// A variable in the value that nothing defines. That is a fault only if the value is needed.
    pub undefined: Option<Box<str>>,
    state: Cell<State>,
    fault: OnceCell<Box<BadInput>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Unread,
    /// A reader knows this node, and may know some of its children.
    Read,
    /// The node is accounted for, with all that is in it.
    Closed,
}

/// The letters and digits of a name, so that `JNDIName`, `jndi-name` and `jndi_name` are the same.
fn spelling(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

pub(crate) fn is_same_word(one: &str, other: &str) -> bool {
    spelling(one).eq(spelling(other))
}

impl Node {
    pub fn new(name: impl Into<String>, value: impl Into<String>, place: Place) -> Self {
        let (state, fault) = (Cell::new(State::Unread), OnceCell::new());
        Self { name: name.into(), value: value.into(), place, children: Vec::new(), undefined: None, state, fault }
    }

    pub fn is(&self, name: &str) -> bool {
        is_same_word(&self.name, name)
    }

    pub fn is_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.is(name))
    }

    pub fn state(&self) -> State {
        self.state.get()
    }

    pub fn mark_read(&self) -> &Self {
        if self.state.get() == State::Unread {
            self.state.set(State::Read);
        }
        self
    }

    pub fn close(&self) {
        self.state.set(State::Closed);
    }

    /// A child, without counting it as dealt with.
    pub fn peek(&self, name: &str) -> Option<&Node> {
        self.children.iter().find(|child| child.is(name))
    }

    /// The first child of this name, which is then dealt with. A second one stays to be listed.
    pub fn child(&self, name: &str) -> Option<&Node> {
        self.peek(name).map(Node::mark_read)
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        self.children.iter().filter(move |child| child.is(name)).map(Node::mark_read)
    }

    /// The descendant at a path such as `thresholds/bytes-high`, unless its value is empty.
    pub fn get(&self, path: &str) -> Option<&Node> {
        path.split('/').try_fold(self, |node, name| node.child(name)).filter(|node| !node.value.trim().is_empty())
    }

    pub fn text_of(&self, path: &str) -> Option<&str> {
        self.get(path).map(Node::text)
    }

    pub fn text(&self) -> &str {
        if let Some(variable) = &self.undefined {
            self.fail(format!(
                "needs the variable {variable}; give the file that defines it too, or write its value here"
            ));
        } else if self.value.contains(char::REPLACEMENT_CHARACTER) {
            self.fail("is not UTF-8; save the file as UTF-8");
        }
        self.value.trim()
    }

    pub fn integer(&self) -> Option<i64> {
        self.parsed("a whole number", |text| text.parse().ok())
    }

    /// The number, unless it is negative or so large that it stands for no limit.
    pub fn limit(&self) -> Option<i64> {
        self.integer().filter(|number| (0..i64::MAX).contains(number))
    }

    pub fn flag(&self) -> Option<bool> {
        self.choice(&[("true", true), ("false", false), ("1", true), ("0", false)])
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        let find = |text: &str| choices.iter().find(|(word, _)| is_same_word(word, text) && !text.starts_with('-'));
        self.parsed(&format!("one of {}", words.join(", ")), |text| Some(find(text)?.1))
    }

    /// A whole number with one of these units after it, times that unit's factor. The unit may be the empty one.
    /// Several add up, as in `1m30s`.
    pub fn amount(&self, units: &[(&str, i64)]) -> Option<i64> {
        let names: Vec<&str> = units.iter().map(|(unit, _)| *unit).filter(|unit| !unit.is_empty()).collect();
        self.parsed(&format!("a whole number, perhaps with one of {}", names.join(", ")), |text| {
            let (mut rest, mut sum) = (text, 0_i64);
            loop {
                let (digits, after) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
                let (unit, later) = after.split_at(after.find(|it: char| !it.is_alphabetic()).unwrap_or(after.len()));
                let (_, factor) = units.iter().find(|(known, _)| known.eq_ignore_ascii_case(unit))?;
                sum = sum.checked_add(digits.trim().parse::<i64>().ok()?.checked_mul(*factor)?)?;
                if later.is_empty() {
                    return Some(sum);
                }
                rest = later;
            }
        })
    }

    pub fn parsed<T>(&self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(self.text());
        if parsed.is_none() {
            self.fail(format!("must be {expected}, not {:?}", self.value.trim()));
        }
        parsed
    }

    /// Records a fault of the input, which fails the migration once all has been read.
    pub fn fail(&self, cause: impl fmt::Display) {
        _ = self.fault.set(Box::new(self.place.bad(format!("{} {cause}", self.name))));
    }

    pub fn faults(&self) -> Vec<BadInput> {
        self.walk().filter_map(|node| Some(BadInput::clone(node.fault.get()?))).collect()
    }

    /// This node and all below it, in the order of the file.
    pub fn walk(&self) -> impl Iterator<Item = &Node> {
        let mut open = vec![self];
        std::iter::from_fn(move || {
            let node = open.pop()?;
            open.extend(node.children.iter().rev());
            Some(node)
        })
    }

    pub fn change_all(&mut self, change: &mut impl FnMut(&mut Node)) {
        change(self);
        for child in &mut self.children {
            child.change_all(change);
        }
    }
}
