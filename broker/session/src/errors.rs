//! The AMQP errors that more than one module sends, and those for the refusals of the engine and of other members.

use weir_amqp::codec::Encoded;
use weir_amqp::{Error, condition};
use weir_engine::{Abort, Refusal, SubscribeError};
use weir_member::Denial;

pub(crate) fn limit_error(limit: &str, description: String) -> Error {
    Error::new(condition::RESOURCE_LIMIT_EXCEEDED, description)
        .with("limit", Encoded::string(limit))
        .with("retryable", Encoded::bool(true))
}

pub(crate) fn client_id_error(description: String) -> Error {
    Error::new(condition::INVALID_FIELD, description).with("invalid-field", Encoded::symbol("container-id"))
}

pub(crate) fn deleted_error() -> Error {
    Error::new(condition::RESOURCE_DELETED, "the destination has been deleted")
}

pub(crate) fn displaced_error() -> Error {
    Error::new(condition::LINK_STOLEN, "another connection has taken this subscription over")
}

pub(crate) fn refusal_error(refusal: &Refusal) -> Error {
    let error = |condition| Error::new(condition, refusal.to_string());
    match refusal {
        Refusal::Limit { limit, retryable, .. } => error(condition::RESOURCE_LIMIT_EXCEEDED)
            .with("limit", Encoded::string(limit.name()))
            .with("retryable", Encoded::bool(*retryable)),
        Refusal::Paused(_) => error(condition::PRECONDITION_FAILED).with("retryable", Encoded::bool(true)),
        Refusal::Missing => error(condition::NOT_FOUND),
        Refusal::Aborted(Abort::TimedOut) => error(condition::TRANSACTION_TIMEOUT),
        Refusal::Aborted(Abort::Unknown) => error(condition::UNKNOWN_TRANSACTION),
        Refusal::Aborted(_) => error(condition::TRANSACTION_ROLLBACK),
    }
}

pub(crate) fn subscribe_error(error: SubscribeError) -> Error {
    let condition = match error {
        SubscribeError::InUse | SubscribeError::Differs | SubscribeError::SharingDiffers | SubscribeError::Stranded => {
            condition::RESOURCE_LOCKED
        }
        SubscribeError::Unknown => condition::NOT_FOUND,
        SubscribeError::TooMany => condition::RESOURCE_LIMIT_EXCEEDED,
    };
    Error::new(condition, error.to_string())
}

pub(crate) fn denial_error(denial: Denial) -> Error {
    match denial {
        Denial::Subscribe(error) => subscribe_error(error),
        Denial::ClientIdInUse => client_id_error("the client id is in use".into()),
        Denial::Unauthorized => Error::new(
            condition::UNAUTHORIZED_ACCESS,
            "the user lacks the permission Receive on the subscription's topic",
        ),
        Denial::NoTopic => Error::new(condition::NOT_FOUND, "the home member does not have this topic in service"),
        Denial::HomeUnreachable => {
            Error::new(condition::PRECONDITION_FAILED, "the home member, which keeps subscriptions, cannot be reached")
                .with("retryable", Encoded::bool(true))
        }
    }
}

/// Qpid JMS takes a rejection with `amqp:transaction:rollback` to mean that the commit is in doubt, and one with any
/// other condition to mean that it was rolled back.
pub(crate) fn reword_rollback(mut error: Error, is_jms: bool) -> Error {
    if is_jms && error.condition == condition::TRANSACTION_ROLLBACK {
        error.condition = condition::PRECONDITION_FAILED.into();
    }
    error
}
