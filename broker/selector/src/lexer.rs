//! Cuts a selector into tokens. Numbers and identifiers are written as in Java.

use std::num::IntErrorKind;

use crate::error::{Cause, UnlocatedError};
use crate::value::{Arithmetic, Comparison};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token {
    Identifier(String),
    String(String),
    /// Wider than `i64`, because 2^63 is allowed after a minus sign.
    Integer(i128),
    Float(f32),
    Double(f64),
    Bool(bool),
    Comparison(Comparison),
    Arithmetic(Arithmetic),
    Open,
    Close,
    Comma,
    And,
    Between,
    Escape,
    In,
    Is,
    Like,
    Not,
    Null,
    Or,
    End,
}

/// Keywords and symbols. A symbol comes before any other symbol that is its prefix, so that the longest match wins.
static SPELLINGS: [(&str, Token); 25] = [
    ("<>", Token::Comparison(Comparison::NotEqual)),
    ("<=", Token::Comparison(Comparison::LessOrEqual)),
    (">=", Token::Comparison(Comparison::GreaterOrEqual)),
    ("=", Token::Comparison(Comparison::Equal)),
    ("<", Token::Comparison(Comparison::Less)),
    (">", Token::Comparison(Comparison::Greater)),
    ("+", Token::Arithmetic(Arithmetic::Add)),
    ("-", Token::Arithmetic(Arithmetic::Subtract)),
    ("*", Token::Arithmetic(Arithmetic::Multiply)),
    ("/", Token::Arithmetic(Arithmetic::Divide)),
    ("%", Token::Arithmetic(Arithmetic::Remainder)),
    ("(", Token::Open),
    (")", Token::Close),
    (",", Token::Comma),
    ("AND", Token::And),
    ("BETWEEN", Token::Between),
    ("ESCAPE", Token::Escape),
    ("FALSE", Token::Bool(false)),
    ("IN", Token::In),
    ("IS", Token::Is),
    ("LIKE", Token::Like),
    ("NOT", Token::Not),
    ("NULL", Token::Null),
    ("OR", Token::Or),
    ("TRUE", Token::Bool(true)),
];

impl Token {
    /// What an error calls this token. It never repeats the user's text.
    pub(crate) fn description(&self) -> &'static str {
        match self {
            Token::Identifier(_) => "an identifier",
            Token::String(_) => "a string",
            Token::Integer(_) | Token::Float(_) | Token::Double(_) => "a number",
            _ => SPELLINGS.iter().find(|(_, token)| token == self).map_or("the end", |(spelling, _)| spelling),
        }
    }
}

pub(crate) struct Lexer<'t> {
    text: &'t str,
    rest: &'t str,
}

impl<'t> Lexer<'t> {
    pub(crate) fn new(text: &'t str) -> Self {
        Lexer { text, rest: text }
    }

    /// The next token and its byte offset. After the last, `Token::End` for ever.
    pub(crate) fn next_token(&mut self) -> Result<(Token, usize), UnlocatedError> {
        self.rest = self.rest.trim_start();
        let offset = self.text.len() - self.rest.len();
        let mut ahead = self.rest.chars();
        let token = match (ahead.next(), ahead.next()) {
            (None, _) => Ok(Token::End),
            (Some('\''), _) => self.quoted('\'').map(Token::String),
            (Some('"'), _) => self.quoted('"').map(Token::Identifier),
            (Some('0'..='9'), _) | (Some('.'), Some('0'..='9')) => self.number(),
            (Some(first), _) if is_identifier_part(first) => Ok(self.word()),
            (Some(first), _) => self.symbol().ok_or(Cause::Character(first)),
        };
        token.map(|token| (token, offset)).map_err(|cause| cause.at(offset))
    }

    fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'t str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !wanted(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Text between quotes, in which a doubled quote stands for one.
    fn quoted(&mut self, quote: char) -> Result<String, Cause> {
        let mut pieces = Vec::new();
        while let Some(inside) = self.rest.strip_prefix(quote) {
            let (piece, rest) = inside.split_once(quote).ok_or(Cause::UnclosedQuote)?;
            pieces.push(piece);
            self.rest = rest;
        }
        Ok(pieces.join(quote.encode_utf8(&mut [0; 4])))
    }

    fn word(&mut self) -> Token {
        let word = self.take_while(is_identifier_part);
        match SPELLINGS.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(word)) {
            Some((_, keyword)) => keyword.clone(),
            None => Token::Identifier(word.to_owned()),
        }
    }

    fn symbol(&mut self) -> Option<Token> {
        let (spelling, token) = SPELLINGS.iter().find(|(spelling, _)| self.rest.starts_with(spelling))?;
        self.rest = &self.rest[spelling.len()..];
        Some(token.clone())
    }

    fn number(&mut self) -> Result<Token, Cause> {
        for (prefix, radix) in [("0x", 16), ("0X", 16), ("0b", 2), ("0B", 2)] {
            if let Some(rest) = self.rest.strip_prefix(prefix) {
                self.rest = rest;
                let digits = self.take_while(|next| next.is_digit(radix) || next == '_');
                return self.integer(&without_underscores(digits, radix)?, radix);
            }
        }
        let mut previous = ' ';
        let digits = self.take_while(|next| {
            let in_exponent = matches!(std::mem::replace(&mut previous, next), 'e' | 'E');
            matches!(next, '0'..='9' | '_' | '.' | 'e' | 'E') || in_exponent && matches!(next, '+' | '-')
        });
        let digits = &without_underscores(digits, 10)?;
        if self.suffix('f') {
            let value: f32 = digits.parse().map_err(|_| Cause::MalformedNumber)?;
            if value.is_finite() { Ok(Token::Float(value)) } else { Err(Cause::NumberOutOfRange) }
        } else if self.suffix('d') || digits.contains(['.', 'e', 'E']) {
            let value: f64 = digits.parse().map_err(|_| Cause::MalformedNumber)?;
            if value.is_finite() { Ok(Token::Double(value)) } else { Err(Cause::NumberOutOfRange) }
        } else {
            self.integer(digits, if digits.starts_with('0') { 8 } else { 10 })
        }
    }

    fn integer(&mut self, digits: &str, radix: u32) -> Result<Token, Cause> {
        self.suffix('l');
        match u64::from_str_radix(digits, radix) {
            Ok(value) if radix == 10 => Ok(Token::Integer(value.into())),
            Ok(bits) => Ok(Token::Integer(bits.cast_signed().into())),
            Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(Cause::NumberOutOfRange),
            Err(_) => Err(Cause::MalformedNumber),
        }
    }

    /// Consumes a number's type suffix, and returns whether there was one. The `L` of `1LIKE` is not a suffix.
    fn suffix(&mut self, letter: char) -> bool {
        let Some(rest) = self.rest.strip_prefix([letter, letter.to_ascii_uppercase()]) else { return false };
        if rest.starts_with(is_identifier_part) {
            return false;
        }
        self.rest = rest;
        true
    }
}

/// Java allows underscores in a number, but only between digits.
fn without_underscores(number: &str, radix: u32) -> Result<String, Cause> {
    let mut runs = number.split(|character: char| !character.is_digit(radix) && character != '_');
    if runs.any(|run| run.starts_with('_') || run.ends_with('_')) {
        return Err(Cause::MalformedNumber);
    }
    Ok(number.replace('_', ""))
}

/// Letters, digits, `_`, currency signs and combining accents, as Java allows. The caller rules out a leading digit.
fn is_identifier_part(character: char) -> bool {
    character.is_alphanumeric()
        || matches!(character, '_' | '$' | '¢'..='¥' | '\u{20a0}'..='\u{20c0}' | '\u{300}'..='\u{36f}')
}
