//! JMS message selectors: the language of Jakarta Messaging 3.1, with its three-valued logic.
//!
//! This crate does no I/O and knows nothing of AMQP: the caller says what each identifier stands for. Evaluation
//! allocates nothing, and each operator takes time linear in the size of its operands.
//!
//! Beyond the standard it accepts two things that Qpid JMS lets through, `"quoted identifiers"` and the remainder
//! operator `%`, and one that TIBCO EMS does: `LIKE ('x%')`.
//!
//! ```
//! use weir_selector::{Selector, Value};
//!
//! let selector = Selector::parse("region LIKE 'eu-%' AND total > 100")?;
//! assert!(selector.matches(|name| match name {
//!     "region" => Value::String("eu-west".into()),
//!     "total" => Value::Long(250),
//!     _ => Value::Null,
//! }));
//! # Ok::<(), weir_selector::ParseError>(())
//! ```

mod error;
mod expression;
mod index;
mod lexer;
mod like;
mod parser;
mod value;

use std::sync::Arc;

pub use error::ParseError;
use expression::Expression;
pub use index::{Fields, SelectorIndex};
pub use value::Value;

/// Room for an `IN` list of some 1,600 UUIDs.
const TEXT_BYTES_MAX: usize = 64 * 1024;

/// How deep parentheses, `NOT` and signs may nest. Parsing and evaluation recurse this far and no further; a chain of
/// one operator is a flat list, however long.
const DEPTH_MAX: usize = 100;

/// A parsed selector. Clones share it, and the default takes every message.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    condition: Option<Arc<Expression>>,
    text_bytes: usize,
}

impl Selector {
    /// Parses `text`. Blank text matches every message.
    pub fn parse(text: &str) -> Result<Selector, ParseError> {
        let condition = parser::parse(text).map_err(|error| error.locate(text))?;
        Ok(Selector { condition: condition.map(Arc::new), text_bytes: text.len() })
    }

    /// An estimate of the work of one evaluation, in which one simple comparison is 1.
    pub fn cost(&self) -> u64 {
        1 + self.text_bytes as u64 / 32
    }

    /// Whether the selector is true, rather than false or unknown, of the message whose fields `lookup` gives.
    pub fn matches<'a>(&self, lookup: impl Fn(&str) -> Value<'a>) -> bool {
        self.condition.as_ref().is_none_or(|condition| condition.truth(&lookup) == Some(true))
    }
}
