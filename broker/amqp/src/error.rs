use crate::codec::{DecodeError, Encoded, Fields, Item, Map, Writer};

/// The error conditions of the standard that Weir sends or acts on.
pub mod condition {
    pub const INTERNAL_ERROR: &str = "amqp:internal-error";
    pub const NOT_FOUND: &str = "amqp:not-found";
    pub const UNAUTHORIZED_ACCESS: &str = "amqp:unauthorized-access";
    pub const DECODE_ERROR: &str = "amqp:decode-error";
    pub const RESOURCE_LIMIT_EXCEEDED: &str = "amqp:resource-limit-exceeded";
    pub const NOT_ALLOWED: &str = "amqp:not-allowed";
    pub const INVALID_FIELD: &str = "amqp:invalid-field";
    pub const NOT_IMPLEMENTED: &str = "amqp:not-implemented";
    pub const RESOURCE_LOCKED: &str = "amqp:resource-locked";
    pub const PRECONDITION_FAILED: &str = "amqp:precondition-failed";
    pub const RESOURCE_DELETED: &str = "amqp:resource-deleted";
    pub const ILLEGAL_STATE: &str = "amqp:illegal-state";
    pub const FRAME_SIZE_TOO_SMALL: &str = "amqp:frame-size-too-small";
    pub const CONNECTION_FORCED: &str = "amqp:connection:forced";
    pub const FRAMING_ERROR: &str = "amqp:connection:framing-error";
    pub const UNATTACHED_HANDLE: &str = "amqp:session:unattached-handle";
    pub const HANDLE_IN_USE: &str = "amqp:session:handle-in-use";
    pub const TRANSFER_LIMIT_EXCEEDED: &str = "amqp:link:transfer-limit-exceeded";
    pub const MESSAGE_SIZE_EXCEEDED: &str = "amqp:link:message-size-exceeded";
    pub const LINK_STOLEN: &str = "amqp:link:stolen";
    pub const UNKNOWN_TRANSACTION: &str = "amqp:transaction:unknown-id";
    pub const TRANSACTION_ROLLBACK: &str = "amqp:transaction:rollback";
    pub const TRANSACTION_TIMEOUT: &str = "amqp:transaction:timeout";
}

/// Descriptions quote what peers send, so they are cut short.
const DESCRIPTION_BYTES_MAX: usize = 360;
/// A frame below this size may not hold a full description beside the longest condition, info and transactional state
/// that Weir sends. For such frames the description is cut to `SHORT_DESCRIPTION_BYTES_MAX`, which fits the smallest
/// frame that a peer may ask for.
const FULL_DESCRIPTION_FRAME_BYTES_MIN: u32 = 1024;
const SHORT_DESCRIPTION_BYTES_MAX: usize = 200;

/// An error as it travels on the wire.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{condition}: {description}")]
pub struct Error {
    pub condition: String,
    pub description: String,
    pub info: Map,
}

impl Error {
    pub fn new(condition: &str, description: impl Into<String>) -> Self {
        let mut description = description.into();
        description.truncate(description.floor_char_boundary(DESCRIPTION_BYTES_MAX));
        Self { condition: condition.into(), description, info: Map::default() }
    }

    pub fn with(mut self, key: &str, value: Encoded) -> Self {
        self.info.set(key, value);
        self
    }

    /// Shortens the description where the peer takes only small frames.
    pub(crate) fn fit(&mut self, frame_bytes_max: u32) {
        if frame_bytes_max < FULL_DESCRIPTION_FRAME_BYTES_MIN {
            self.description.truncate(self.description.floor_char_boundary(SHORT_DESCRIPTION_BYTES_MAX));
        }
    }

    pub(crate) fn decode(item: Item<'_>) -> Result<Option<Self>, DecodeError> {
        let Some((_, mut fields)) = Fields::of(item)? else { return Ok(None) };
        let mut error = Self::new(fields.text()?.unwrap_or_default(), fields.text()?.unwrap_or_default());
        error.info = Map::decode(fields.item()?)?;
        Ok(Some(error))
    }

    pub(crate) fn encode(error: Option<&Self>, writer: &mut Writer<'_>) {
        writer.option(error, |writer, error| {
            writer.composite(0x1d, |fields| {
                fields.symbol(&error.condition).string(&error.description).symbol_map(&error.info);
            })
        });
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::new(condition::DECODE_ERROR, error.to_string())
    }
}
