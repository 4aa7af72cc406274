//! The audit trail's records, as brokers store them and as `GET /v1/audit` gives them.

use serde::{Deserialize, Serialize};

/// Who did what, and when. Repeats within ten minutes are counted in the first record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AuditRecord {
    pub at_ms: u64,
    pub last_at_ms: u64,
    pub times: u64,
    /// The login. For a failed login it is empty unless a User has that name, since it could be a mistyped password.
    pub user: String,
    /// The subject of the token that the user logged in with, if any.
    pub person: String,
    /// The client's IP address.
    pub client: String,
    pub action: String,
    /// What it was done to.
    pub detail: String,
    pub outcome: Outcome,
    /// Why it was refused or failed, or what came of it.
    pub result: String,
    /// How many messages it took.
    pub messages: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It was begun. The record stays only if the broker died before the end.
    Requested,
    #[default]
    Done,
    /// The user lacked the permission or the login.
    Refused,
    Failed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Requested => "requested",
            Self::Done => "done",
            Self::Refused => "refused",
            Self::Failed => "failed",
        }
    }
}

pub const LOGIN: &str = "login";
pub const CONFIGURE: &str = "configure";
pub const BACKUP: &str = "backup";
pub const EXPORT: &str = "export";
/// Reading bodies through the admin API.
pub const BROWSE: &str = "browse";
/// An AMQP connection through the admin API, as `weir send` and `weir receive` make.
pub const AMQP: &str = "amqp";
/// The user of what a broker does by itself.
pub const BROKER: &str = "broker";
