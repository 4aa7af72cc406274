//! Values, and the operators on them. Numbers are promoted as in Java, with every integer a `long`.

use std::borrow::Cow;
use std::ops::{Add, Div, Mul, Rem, Sub};

/// What an identifier stands for in one message.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// The message has no such field, or it holds null.
    Null,
    Bool(bool),
    Long(i64),
    Float(f32),
    Double(f64),
    String(Cow<'a, str>),
    /// A value of a type that selectors cannot compare. It is not null, and every comparison with it is false.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// Two numbers, brought to the wider of their types.
enum Promoted {
    Long(i64, i64),
    Float(f32, f32),
    Double(f64, f64),
}

fn promote(left: &Value, right: &Value) -> Option<Promoted> {
    use Value::{Double, Float, Long};
    Some(match (left, right) {
        (&Long(left), &Long(right)) => Promoted::Long(left, right),
        (&Long(left), &Float(right)) => Promoted::Float(left as f32, right),
        (&Float(left), &Long(right)) => Promoted::Float(left, right as f32),
        (&Float(left), &Float(right)) => Promoted::Float(left, right),
        (&Long(left), &Double(right)) => Promoted::Double(left as f64, right),
        (&Float(left), &Double(right)) => Promoted::Double(left.into(), right),
        (&Double(left), &Long(right)) => Promoted::Double(left, right as f64),
        (&Double(left), &Float(right)) => Promoted::Double(left, right.into()),
        (&Double(left), &Double(right)) => Promoted::Double(left, right),
        _ => return None,
    })
}

impl Comparison {
    pub(crate) fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// Unknown if either side is null. False for unlike types, even with `<>`, and for ordering anything but numbers.
    pub(crate) fn apply(self, left: &Value, right: &Value) -> Option<bool> {
        Some(match (left, right) {
            (Value::Null, _) | (_, Value::Null) => return None,
            (Value::String(left), Value::String(right)) => self.of_unordered(left == right),
            (Value::Bool(left), Value::Bool(right)) => self.of_unordered(left == right),
            _ => match promote(left, right) {
                Some(Promoted::Long(left, right)) => self.of_numbers(left, right),
                Some(Promoted::Float(left, right)) => self.of_numbers(left, right),
                Some(Promoted::Double(left, right)) => self.of_numbers(left, right),
                None => false,
            },
        })
    }

    fn of_unordered(self, equal: bool) -> bool {
        self == if equal { Self::Equal } else { Self::NotEqual }
    }

    fn of_numbers<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
        }
    }
}

impl Arithmetic {
    /// The result is null if either side is not a number, or if an integer is divided by zero, where Java would throw.
    pub(crate) fn apply(self, left: &Value, right: &Value) -> Value<'static> {
        match promote(left, right) {
            Some(Promoted::Long(left, right)) => self.of_integers(left, right).map_or(Value::Null, Value::Long),
            Some(Promoted::Float(left, right)) => Value::Float(self.of_floats(left, right)),
            Some(Promoted::Double(left, right)) => Value::Double(self.of_floats(left, right)),
            None => Value::Null,
        }
    }

    fn of_integers(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Self::Add => Some(left.wrapping_add(right)),
            Self::Subtract => Some(left.wrapping_sub(right)),
            Self::Multiply => Some(left.wrapping_mul(right)),
            Self::Divide => (right != 0).then(|| left.wrapping_div(right)),
            Self::Remainder => (right != 0).then(|| left.wrapping_rem(right)),
        }
    }

    fn of_floats<T>(self, left: T, right: T) -> T
    where
        T: Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T> + Rem<Output = T>,
    {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
        }
    }
}
