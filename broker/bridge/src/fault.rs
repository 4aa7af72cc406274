use weir_amqp::condition;
use weir_client::Error;

/// The reason of a bridge that has met a message which it can neither forward nor safely reject.
pub(crate) const MESSAGE_REFUSED: &str = "MessageRefused";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Source,
    Target,
}

/// Why forwarding ended.
#[derive(Debug)]
pub(crate) enum Fault {
    Stopped,
    End(Side, Error),
    /// Both connections are sound, but the links must start over. `pause` is for a target that has no room.
    StartOver {
        pause: bool,
    },
    /// The bridge cannot run as configured. With `retry`, a change at one of the ends could put that right.
    CannotRun {
        reason: &'static str,
        message: String,
        retry: bool,
    },
    /// A message has no id, and the quality rests on ids.
    MissingMessageId,
}

impl Side {
    pub(crate) fn fault(self) -> impl Fn(Error) -> Fault {
        move |error| Fault::End(self, error)
    }

    /// The reason and the message that status shows for an error at this end.
    pub(crate) fn explain(self, error: &Error) -> (&'static str, String) {
        let [source, target] = match (error, error.condition()) {
            (Error::Settings(_), _) => ["SourceInvalid", "TargetInvalid"],
            (Error::Login(_), _) | (_, Some(condition::UNAUTHORIZED_ACCESS)) => {
                ["SourceUnauthorized", "TargetUnauthorized"]
            }
            (_, Some(condition::NOT_FOUND | condition::RESOURCE_DELETED)) => ["SourceNotFound", "TargetNotFound"],
            (Error::Tls(_), _) => ["SourceTlsFailed", "TargetTlsFailed"],
            (Error::Detached(..) | Error::Ended(_) | Error::Transaction(_) | Error::Withdrawn, _) => {
                ["SourceRefusing", "TargetRefusing"]
            }
            _ => ["SourceUnreachable", "TargetUnreachable"],
        };
        match self {
            Self::Source => (source, format!("source: {error}")),
            Self::Target => (target, format!("target: {error}")),
        }
    }
}
