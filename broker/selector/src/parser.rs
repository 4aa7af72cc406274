//! Recursive descent, with one function for each level of precedence:
//!
//! ```text
//! disjunction = conjunction {OR conjunction}
//! conjunction = negation {AND negation}
//! negation    = NOT negation | predicate
//! predicate   = sum [comparison sum | IS [NOT] NULL | [NOT] BETWEEN sum AND sum
//!                    | [NOT] IN (string {, string}) | [NOT] LIKE (string | (string)) [ESCAPE string]]
//! sum         = product {(+ | -) product}
//! product     = signed {(* | / | %) signed}
//! signed      = (+ | -) signed | literal | identifier | (disjunction)
//! ```
//!
//! An operand that no message could make the right type, as in `'a' + 1`, is refused here.

use crate::error::{Cause, UnlocatedError};
use crate::expression::{Condition, Expression};
use crate::lexer::{Lexer, Token};
use crate::like::Pattern;
use crate::value::{Arithmetic, Value};
use crate::{DEPTH_MAX, TEXT_BYTES_MAX};

/// `None` for blank text.
pub(crate) fn parse(text: &str) -> Result<Option<Expression>, UnlocatedError> {
    if text.len() > TEXT_BYTES_MAX {
        return Err(Cause::TooLong.at(TEXT_BYTES_MAX));
    }
    let mut lexer = Lexer::new(text);
    let (token, offset) = lexer.next_token()?;
    if token == Token::End {
        return Ok(None);
    }
    let mut parser = Parser { lexer, token, offset, depth: 0 };
    let whole = parser.disjunction()?;
    parser.expect(&Token::End, "an operator or the end")?;
    whole.of_kind(Kind::Condition).map(Some)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Condition,
    Number,
    String,
}

impl Kind {
    fn description(self) -> &'static str {
        match self {
            Kind::Condition => "a condition",
            Kind::Number => "a number",
            Kind::String => "a string",
        }
    }
}

/// An expression, and the byte offset at which it starts.
struct Operand {
    expression: Expression,
    offset: usize,
}

impl Operand {
    fn of_kind(self, wanted: Kind) -> Result<Expression, UnlocatedError> {
        let kind = match self.expression {
            Expression::Identifier(_) => wanted,
            Expression::Condition(_) | Expression::Literal(Value::Bool(_)) => Kind::Condition,
            Expression::Literal(Value::String(_)) => Kind::String,
            Expression::Literal(_) | Expression::Arithmetic(..) => Kind::Number,
        };
        if kind != wanted {
            return Err(Cause::Expected { expected: wanted.description(), found: kind.description() }.at(self.offset));
        }
        Ok(self.expression)
    }
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    /// The first token not yet taken, and its offset.
    token: Token,
    offset: usize,
    depth: usize,
}

type Rule<'t> = fn(&mut Parser<'t>) -> Result<Operand, UnlocatedError>;

impl<'t> Parser<'t> {
    fn disjunction(&mut self) -> Result<Operand, UnlocatedError> {
        self.logical_chain(&Token::Or, Self::conjunction, Condition::Or)
    }

    fn conjunction(&mut self) -> Result<Operand, UnlocatedError> {
        self.logical_chain(&Token::And, Self::negation, Condition::And)
    }

    fn logical_chain(
        &mut self,
        operator: &Token,
        term: Rule<'t>,
        join: fn(Vec<Expression>) -> Condition,
    ) -> Result<Operand, UnlocatedError> {
        let first = term(self)?;
        if self.token != *operator {
            return Ok(first);
        }
        let offset = first.offset;
        let mut terms = vec![first.of_kind(Kind::Condition)?];
        while self.accept(operator)? {
            terms.push(term(self)?.of_kind(Kind::Condition)?);
        }
        Ok(Operand { expression: join(terms).into(), offset })
    }

    fn negation(&mut self) -> Result<Operand, UnlocatedError> {
        if self.token != Token::Not {
            return self.predicate();
        }
        let offset = self.offset;
        let term = self.nested(Self::negation)?.of_kind(Kind::Condition)?;
        Ok(Operand { expression: Condition::Not(term).into(), offset })
    }

    fn predicate(&mut self) -> Result<Operand, UnlocatedError> {
        let subject = self.sum()?;
        let offset = subject.offset;
        let condition = match self.token {
            Token::Comparison(comparison) => {
                self.advance()?;
                let other = self.sum()?;
                if comparison.is_ordering() {
                    Condition::Compare(subject.of_kind(Kind::Number)?, comparison, other.of_kind(Kind::Number)?)
                } else {
                    Condition::Compare(subject.expression, comparison, other.expression)
                }
            }
            Token::Is | Token::Not | Token::Between | Token::In | Token::Like => self.keyword_test(subject)?,
            _ => return Ok(subject),
        };
        Ok(Operand { expression: condition.into(), offset })
    }

    fn keyword_test(&mut self, subject: Operand) -> Result<Condition, UnlocatedError> {
        let is = self.accept(&Token::Is)?;
        let negated = self.accept(&Token::Not)?;
        if is {
            self.expect(&Token::Null, "NULL")?;
            let is_null = Condition::IsNull(subject.expression);
            Ok(if negated { Condition::Not(is_null.into()) } else { is_null })
        } else if self.accept(&Token::In)? {
            Ok(Condition::In { subject: subject.of_kind(Kind::String)?, members: self.members()?, negated })
        } else if self.accept(&Token::Like)? {
            Ok(Condition::Like { subject: subject.of_kind(Kind::String)?, pattern: self.pattern()?, negated })
        } else {
            self.expect(&Token::Between, "BETWEEN, IN or LIKE")?;
            let subject = subject.of_kind(Kind::Number)?;
            let low = self.sum()?.of_kind(Kind::Number)?;
            self.expect(&Token::And, "AND")?;
            let high = self.sum()?.of_kind(Kind::Number)?;
            Ok(Condition::Between { subject, low, high, negated })
        }
    }

    fn members(&mut self) -> Result<Vec<Box<str>>, UnlocatedError> {
        self.expect(&Token::Open, "(")?;
        let mut members = vec![self.string()?];
        while self.accept(&Token::Comma)? {
            members.push(self.string()?);
        }
        self.expect(&Token::Close, "a comma or )")?;
        members.sort_unstable();
        Ok(members)
    }

    fn pattern(&mut self) -> Result<Pattern, UnlocatedError> {
        let is_bracketed = self.accept(&Token::Open)?;
        let offset = self.offset;
        let pattern = self.string()?;
        if is_bracketed {
            self.expect(&Token::Close, ")")?;
        }
        let escape = if self.accept(&Token::Escape)? { Some(self.escape_character()?) } else { None };
        Pattern::compile(&pattern, escape).map_err(|cause| cause.at(offset))
    }

    fn escape_character(&mut self) -> Result<char, UnlocatedError> {
        let offset = self.offset;
        self.string()?.parse().map_err(|_| Cause::EscapeLength.at(offset))
    }

    fn sum(&mut self) -> Result<Operand, UnlocatedError> {
        self.arithmetic_chain(&[Arithmetic::Add, Arithmetic::Subtract], Self::product)
    }

    fn product(&mut self) -> Result<Operand, UnlocatedError> {
        self.arithmetic_chain(&[Arithmetic::Multiply, Arithmetic::Divide, Arithmetic::Remainder], Self::signed)
    }

    fn arithmetic_chain(&mut self, operators: &[Arithmetic], term: Rule<'t>) -> Result<Operand, UnlocatedError> {
        let first = term(self)?;
        let mut rest = Vec::new();
        while let Token::Arithmetic(operator) = self.token
            && operators.contains(&operator)
        {
            self.advance()?;
            rest.push((operator, term(self)?.of_kind(Kind::Number)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        let offset = first.offset;
        Ok(Operand { expression: Expression::Arithmetic(Box::new(first.of_kind(Kind::Number)?), rest), offset })
    }

    fn signed(&mut self) -> Result<Operand, UnlocatedError> {
        let offset = self.offset;
        let expression = match self.token {
            Token::Arithmetic(Arithmetic::Add) => scaled(self.nested(Self::signed)?, 1)?,
            Token::Arithmetic(Arithmetic::Subtract) => scaled(self.nested(Self::after_minus)?, -1)?,
            Token::Open => {
                let inner = self.nested(Self::disjunction)?;
                self.expect(&Token::Close, "an operator or )")?;
                inner.expression
            }
            _ => self.atom()?,
        };
        Ok(Operand { expression, offset })
    }

    /// `i64::MIN` has no positive counterpart. It is its own negation in wrapping arithmetic, so it can stand in for
    /// 2^63 here.
    fn after_minus(&mut self) -> Result<Operand, UnlocatedError> {
        if self.token == Token::Integer(1 << 63) {
            self.token = Token::Integer(i64::MIN.into());
        }
        self.signed()
    }

    fn atom(&mut self) -> Result<Expression, UnlocatedError> {
        let expression = match &self.token {
            Token::Identifier(name) => Expression::Identifier(name.as_str().into()),
            Token::String(text) => Expression::Literal(Value::String(text.clone().into())),
            Token::Integer(value) => {
                let value = i64::try_from(*value).map_err(|_| Cause::NumberOutOfRange.at(self.offset))?;
                Expression::Literal(Value::Long(value))
            }
            Token::Float(value) => Expression::Literal(Value::Float(*value)),
            Token::Double(value) => Expression::Literal(Value::Double(*value)),
            Token::Bool(value) => Expression::Literal(Value::Bool(*value)),
            Token::Null => return Err(Cause::NullOperand.at(self.offset)),
            _ => return Err(self.unexpected("a value")),
        };
        self.advance()?;
        Ok(expression)
    }

    fn string(&mut self) -> Result<Box<str>, UnlocatedError> {
        let Token::String(text) = &self.token else {
            return Err(self.unexpected("a string"));
        };
        let text = text.as_str().into();
        self.advance()?;
        Ok(text)
    }

    /// Takes the token that opens a level, and parses what follows it. All recursion passes through here.
    fn nested(&mut self, rule: Rule<'t>) -> Result<Operand, UnlocatedError> {
        if self.depth == DEPTH_MAX {
            return Err(Cause::TooDeep.at(self.offset));
        }
        self.advance()?;
        self.depth += 1;
        let operand = rule(self);
        self.depth -= 1;
        operand
    }

    fn advance(&mut self) -> Result<(), UnlocatedError> {
        (self.token, self.offset) = self.lexer.next_token()?;
        Ok(())
    }

    fn accept(&mut self, token: &Token) -> Result<bool, UnlocatedError> {
        let found = self.token == *token;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, token: &Token, expected: &'static str) -> Result<(), UnlocatedError> {
        if self.accept(token)? { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn unexpected(&self, expected: &'static str) -> UnlocatedError {
        Cause::Expected { expected, found: self.token.description() }.at(self.offset)
    }
}

/// A sign is a multiplication by 1 or -1, which is exact for every type of number.
fn scaled(operand: Operand, factor: i64) -> Result<Expression, UnlocatedError> {
    let factor = Value::Long(factor);
    Ok(match operand.of_kind(Kind::Number)? {
        Expression::Literal(value) => Expression::Literal(Arithmetic::Multiply.apply(&value, &factor)),
        other => Expression::Arithmetic(Box::new(other), vec![(Arithmetic::Multiply, Expression::Literal(factor))]),
    })
}
