//! The parsed form of a selector, and its evaluation. A truth of `None` is SQL's "unknown".

use std::borrow::Cow;

use crate::like::Pattern;
use crate::value::{Arithmetic, Comparison, Value};

#[derive(Debug)]
pub(crate) enum Expression {
    Literal(Value<'static>),
    Identifier(Box<str>),
    /// The first operand, then each operator and operand from left to right.
    Arithmetic(Box<Expression>, Vec<(Arithmetic, Expression)>),
    Condition(Box<Condition>),
}

#[derive(Debug)]
pub(crate) enum Condition {
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Not(Expression),
    Compare(Expression, Comparison, Expression),
    /// `NOT BETWEEN` is `< low OR > high`, which for a value that is not a number differs from negating `BETWEEN`.
    Between {
        subject: Expression,
        low: Expression,
        high: Expression,
        negated: bool,
    },
    /// `NOT IN` and `NOT LIKE` are comparisons too, so they are false for a value that is not a string.
    In {
        subject: Expression,
        /// The members are sorted, for a binary search.
        members: Vec<Box<str>>,
        negated: bool,
    },
    Like {
        subject: Expression,
        pattern: Pattern,
        negated: bool,
    },
    IsNull(Expression),
}

impl From<Condition> for Expression {
    fn from(condition: Condition) -> Self {
        Expression::Condition(Box::new(condition))
    }
}

impl Expression {
    pub(crate) fn truth<'a>(&self, lookup: &impl Fn(&str) -> Value<'a>) -> Option<bool> {
        match self {
            Self::Condition(condition) => condition.truth(lookup),
            _ => Comparison::Equal.apply(&self.value(lookup), &Value::Bool(true)),
        }
    }

    fn value<'s, 'a: 's>(&'s self, lookup: &impl Fn(&str) -> Value<'a>) -> Value<'s> {
        match self {
            Self::Literal(Value::String(text)) => Value::String(Cow::Borrowed(text)),
            Self::Literal(value) => value.clone(),
            Self::Identifier(name) => lookup(name),
            Self::Arithmetic(first, rest) => rest
                .iter()
                .fold(first.value(lookup), |left, (operator, right)| operator.apply(&left, &right.value(lookup))),
            Self::Condition(condition) => condition.truth(lookup).map_or(Value::Null, Value::Bool),
        }
    }

    fn test_string<'a>(&self, lookup: &impl Fn(&str) -> Value<'a>, test: impl Fn(&str) -> bool) -> Option<bool> {
        match self.value(lookup) {
            Value::Null => None,
            Value::String(text) => Some(test(&text)),
            _ => Some(false),
        }
    }
}

impl Condition {
    fn truth<'a>(&self, lookup: &impl Fn(&str) -> Value<'a>) -> Option<bool> {
        match self {
            Self::And(terms) => decided_by(false, terms.iter().map(|term| term.truth(lookup))),
            Self::Or(terms) => decided_by(true, terms.iter().map(|term| term.truth(lookup))),
            Self::Not(term) => term.truth(lookup).map(|truth| !truth),
            Self::Compare(left, comparison, right) => comparison.apply(&left.value(lookup), &right.value(lookup)),
            Self::Between { subject, low, high, negated } => {
                let subject = subject.value(lookup);
                let bounds = if *negated {
                    [(Comparison::Less, low), (Comparison::Greater, high)]
                } else {
                    [(Comparison::GreaterOrEqual, low), (Comparison::LessOrEqual, high)]
                };
                decided_by(*negated, bounds.iter().map(|(test, bound)| test.apply(&subject, &bound.value(lookup))))
            }
            Self::In { subject, members, negated } => subject.test_string(lookup, |text| {
                members.binary_search_by(|member| (**member).cmp(text)).is_ok() != *negated
            }),
            Self::Like { subject, pattern, negated } => {
                subject.test_string(lookup, |text| pattern.matches(text) != *negated)
            }
            Self::IsNull(subject) => Some(matches!(subject.value(lookup), Value::Null)),
        }
    }
}

/// `OR` is decided by one true term, `AND` by one false term. Failing that, one unknown term makes the whole unknown.
fn decided_by(decisive: bool, terms: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(!decisive);
    for term in terms {
        match term {
            Some(truth) if truth == decisive => return term,
            Some(_) => {}
            None => outcome = None,
        }
    }
    outcome
}
