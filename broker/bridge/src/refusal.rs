use weir_amqp::codec::Item;
use weir_amqp::condition;
use weir_amqp::frame::Outcome;

/// Why a message did not get into the target.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Refusal {
    /// The target may take the message later. Holds the reason and the message for the status.
    Temporary(&'static str, String),
    /// The target can never take this message, though it may take others.
    Permanent(weir_amqp::Error),
    MissingMessageId,
}

impl Refusal {
    /// Returns `None` if the target accepted the message. A refusal counts as temporary unless it is known to be the
    /// message's own fault, because rejecting at the source may discard the message.
    pub(crate) fn from_outcome(outcome: Option<Outcome>) -> Option<Self> {
        let temporary = |words: &str| Self::Temporary("TargetRefusing", format!("target: {words}"));
        Some(match outcome {
            Some(Outcome::Accepted) => return None,
            Some(Outcome::Rejected(Some(error))) if is_permanent(&error) => Self::Permanent(*error),
            Some(Outcome::Rejected(Some(error))) => {
                let reason = match error.condition.as_str() {
                    condition::RESOURCE_LIMIT_EXCEEDED => "TargetFull",
                    condition::UNAUTHORIZED_ACCESS => "TargetUnauthorized",
                    condition::NOT_FOUND => "TargetNotFound",
                    _ => "TargetRefusing",
                };
                Self::Temporary(reason, format!("target: it rejected a message: {error}"))
            }
            Some(Outcome::Rejected(None)) => temporary("it rejected a message and gave no reason"),
            Some(Outcome::Released) => temporary("it released a message, as a broker does that has no route for it"),
            Some(Outcome::Modified { .. }) | None => temporary("it did not accept a message"),
        })
    }
}

fn is_permanent(error: &weir_amqp::Error) -> bool {
    match (error.info.get("limit"), error.info.get("retryable")) {
        (Some(_), Some(Item::Bool(retryable))) => !retryable,
        _ => [condition::DECODE_ERROR, condition::MESSAGE_SIZE_EXCEEDED].contains(&error.condition.as_str()),
    }
}
