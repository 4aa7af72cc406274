//! Requests as messages, and answers as outcomes.
//!
//! Qpid JMS shows its caller nothing of an outcome but a rejection's condition and description. So plain success is
//! `accepted`, and every other answer is a rejection, even one that carries a value.

use weir_amqp::codec::Item;
use weir_amqp::frame::Outcome;
use weir_amqp::message::Head;
use weir_amqp::{Error, condition};
use weir_config::status::RelayReport;
use weir_engine::{
    BRANCH_SESSIONS_MAX, BRANCHES_MAX, BranchAnswer, BranchEnd, BranchRequest, Completion, Heuristic, Xid,
};

pub(super) enum Request {
    /// Asks which store this is. The answer also shows the client that its peer is Weir.
    Identify,
    LookUp {
        name: String,
    },
    RelayReport(RelayReport),
    RelayState {
        target: String,
        offered: Option<String>,
    },
    Start {
        xid: Xid,
        session: u64,
        timeout_ms: u64,
    },
    Join {
        xid: Xid,
        session: u64,
    },
    Resume {
        xid: Xid,
        session: u64,
    },
    /// The session has no work to hand over.
    End(Ended),
    /// This comes in a local transaction, just before its commit.
    Marker {
        receives: u64,
        ended: Option<Ended>,
    },
    Branch(BranchRequest),
}

/// A session stops working in a branch.
pub(super) struct Ended {
    pub xid: Xid,
    pub session: u64,
    pub end: BranchEnd,
}

impl Request {
    pub(super) fn decode(message: &[u8]) -> Result<Self, Error> {
        let fields = Fields(Head::parse(message)?);
        let complete = |completion| Ok(Self::Branch(BranchRequest::Complete(fields.xid("xid")?, completion)));
        match fields.text("request")? {
            "identify" => Ok(Self::Identify),
            "look-up" => Ok(Self::LookUp { name: fields.text("name")?.into() }),
            "relay-report" => Ok(Self::RelayReport(fields.relay_report()?)),
            "relay-state" => {
                let offered = if fields.has("id") { Some(fields.text("id")?.into()) } else { None };
                Ok(Self::RelayState { target: fields.text("target")?.into(), offered })
            }
            "start" => {
                let timeout_ms = if fields.has("timeout") { fields.number("timeout")? } else { u64::MAX };
                Ok(Self::Start { xid: fields.xid("xid")?, session: fields.number("session")?, timeout_ms })
            }
            "join" => Ok(Self::Join { xid: fields.xid("xid")?, session: fields.number("session")? }),
            "resume" => Ok(Self::Resume { xid: fields.xid("xid")?, session: fields.number("session")? }),
            "end" => Ok(Self::End(fields.ended()?)),
            "marker" => {
                let ended = if fields.has("xid") { Some(fields.ended()?) } else { None };
                Ok(Self::Marker { receives: fields.number("receives")?, ended })
            }
            "prepare" => complete(Completion::Prepare),
            "commit" => complete(Completion::Commit),
            "commit-one-phase" => complete(Completion::CommitOnePhase),
            "rollback" => complete(Completion::Rollback),
            "forget" => complete(Completion::Forget),
            "recover" => {
                let after = if fields.has("after") { Some(fields.xid("after")?) } else { None };
                Ok(Self::Branch(BranchRequest::Recover { after }))
            }
            other => Err(Error::new(condition::NOT_IMPLEMENTED, format!("there is no request {other:?}"))),
        }
    }
}

/// A request's application properties.
struct Fields<'a>(Head<'a>);

impl<'a> Fields<'a> {
    fn has(&self, name: &str) -> bool {
        self.0.application_property(name).is_some()
    }

    fn text(&self, name: &str) -> Result<&'a str, Error> {
        self.0.application_property(name).and_then(Item::text).ok_or_else(|| invalid(name, "must be a string"))
    }

    fn number(&self, name: &str) -> Result<u64, Error> {
        let number = self.0.application_property(name).and_then(|item| item.integer()?.try_into().ok());
        number.ok_or_else(|| invalid(name, "must be an integer that is not negative"))
    }

    fn xid(&self, name: &str) -> Result<Xid, Error> {
        self.text(name)?.parse().map_err(|error| invalid(name, &format!("is not valid: {error}")))
    }

    fn relay_report(&self) -> Result<RelayReport, Error> {
        let reason = self.text("reason")?;
        let state = RelayReport::REASONS.into_iter().find(|(_, known)| *known == reason);
        Ok(RelayReport {
            state: state.ok_or_else(|| invalid("reason", "is not known"))?,
            message: self.text("message")?.into(),
            forwarded: self.number("forwarded")?,
            lag: self.number("lag")?,
        })
    }

    fn ended(&self) -> Result<Ended, Error> {
        let end = match self.text("end")? {
            "success" => BranchEnd::Success,
            "suspend" => BranchEnd::Suspend,
            "fail" => BranchEnd::Fail,
            _ => return Err(invalid("end", "must be success, suspend or fail")),
        };
        Ok(Ended { xid: self.xid("xid")?, session: self.number("session")?, end })
    }
}

fn invalid(name: &str, fault: &str) -> Error {
    Error::new(condition::INVALID_FIELD, format!("the property {name} of a request {fault}"))
}

/// An answer with these lines. A last line of one dot shows that nothing was cut off to fit a small frame.
pub(super) fn value_outcome<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Outcome {
    let mut answer = Error::new("weir:value", "");
    for line in lines {
        answer.description.push_str(line.as_ref());
        answer.description.push('\n');
    }
    answer.description.push('.');
    Outcome::rejected(answer)
}

pub(super) fn branch_outcome(answer: BranchAnswer) -> Outcome {
    let (condition, description) = match answer {
        BranchAnswer::Done => return Outcome::Accepted,
        BranchAnswer::Recovered(xids) => return value_outcome(xids.iter().map(Xid::to_string)),
        BranchAnswer::ReadOnly => ("weir:xa:read-only", "the branch has done nothing, and has ended".into()),
        BranchAnswer::Unknown => ("weir:xa:unknown", "this user has no such branch".into()),
        BranchAnswer::Duplicate => ("weir:xa:duplicate", "this user has a branch with that Xid already".into()),
        BranchAnswer::AlreadyPrepared => ("weir:xa:prepared", "the branch is prepared already".into()),
        BranchAnswer::NotPrepared => ("weir:xa:protocol", "the branch has not been prepared".into()),
        BranchAnswer::NotEnded => ("weir:xa:protocol", "a session has not ended its work in the branch".into()),
        BranchAnswer::WrongAssociation => {
            ("weir:xa:protocol", "this does not follow from the session's last start or end in the branch".into())
        }
        BranchAnswer::TimedOut => (condition::TRANSACTION_TIMEOUT, "the branch has timed out".into()),
        BranchAnswer::RolledBack(why) => ("weir:xa:rolled-back", why),
        BranchAnswer::Heuristic(Heuristic::Committed) => {
            ("weir:xa:heuristic-commit", "an administrator has committed the branch".into())
        }
        BranchAnswer::Heuristic(Heuristic::RolledBack) => {
            ("weir:xa:heuristic-rollback", "an administrator has rolled the branch back".into())
        }
        BranchAnswer::TooMany => (
            condition::RESOURCE_LIMIT_EXCEEDED,
            format!("a user may have {BRANCHES_MAX} branches, and a branch {BRANCH_SESSIONS_MAX} sessions"),
        ),
        BranchAnswer::Unavailable(why) => ("weir:xa:unavailable", why),
    };
    Outcome::rejected(Error::new(condition, description))
}
