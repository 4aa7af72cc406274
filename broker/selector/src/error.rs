//! Why a selector is refused, and where.

use crate::like::SEARCH_CHARACTERS_MAX;
use crate::{DEPTH_MAX, TEXT_BYTES_MAX};

/// A refused selector. The position counts characters from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid selector at position {position}: {cause}")]
pub struct ParseError {
    position: usize,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("longer than {TEXT_BYTES_MAX} bytes")]
    TooLong,
    #[error("nested more than {DEPTH_MAX} deep")]
    TooDeep,
    #[error("unexpected character {0:?}")]
    Character(char),
    #[error("the quote is never closed")]
    UnclosedQuote,
    #[error("malformed number")]
    MalformedNumber,
    #[error("number out of range")]
    NumberOutOfRange,
    #[error("expected {expected}, found {found}")]
    Expected { expected: &'static str, found: &'static str },
    #[error("NULL is not a value; write IS NULL or IS NOT NULL")]
    NullOperand,
    #[error("ESCAPE takes exactly one character")]
    EscapeLength,
    #[error("the pattern ends with its escape character")]
    DanglingEscape,
    #[error("a part of the pattern between two % holds _ and is longer than {SEARCH_CHARACTERS_MAX} characters")]
    SearchTooLong,
}

/// A cause, and the byte offset at which it was found.
#[derive(Debug)]
pub(crate) struct UnlocatedError {
    offset: usize,
    cause: Cause,
}

impl Cause {
    pub(crate) fn at(self, offset: usize) -> UnlocatedError {
        UnlocatedError { offset, cause: self }
    }
}

impl UnlocatedError {
    pub(crate) fn locate(self, text: &str) -> ParseError {
        let before = text.char_indices().take_while(|(offset, _)| *offset < self.offset).count();
        ParseError { position: before + 1, cause: self.cause }
    }
}
