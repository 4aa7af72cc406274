//! The commands that the log holds.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_amqp::codec::{Map, Reader};
use weir_config::audit::AuditRecord;
use weir_config::{Configuration, DestinationKind};
use weir_format::{DecodeError, FORMAT_VERSION};
use weir_store::Sequences;

use super::branch::{BranchKey, Heuristic, PreparedBranch};
use super::ids::{BlobId, CursorId, DestinationId, TransactionId};
use super::message::Message;
use super::routing::Batch;
use super::site::SiteCommand;
use super::values::{AddressFilter, Assignment, CursorRef, History, LinkNote, StreamClaim, StreamMark, Subscription};

/// One change to the ledger. An entry of the log holds several, which take effect together or not at all.
///
/// Variants are numbered by position, so add new ones last and change none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// The broker started, so all that lived only as long as a connection ends.
    Restart,
    /// New destinations take ids from `first_id` on.
    Configure {
        json: Bytes,
        digest: String,
        destroy: Vec<String>,
        first_id: u64,
        /// What `json` says. [`decode_entry`] fills it in.
        #[serde(skip)]
        configuration: Arc<Configuration>,
    },
    CreateTemporary {
        id: DestinationId,
        kind: DestinationKind,
        address: String,
        namespace: String,
    },
    Destroy {
        id: DestinationId,
    },
    /// Makes the subscription, or changes it and keeps its messages.
    Subscribe {
        at: CursorRef,
        subscription: Box<Subscription>,
    },
    /// The subscription takes no more messages, and goes once it has been emptied.
    Unsubscribe {
        at: CursorRef,
    },
    Publish {
        destination: DestinationId,
        sequence: u64,
        message: Message,
        /// The message stays hidden until this transaction commits.
        transaction: Option<TransactionId>,
        /// For a queue, this has the effect of an `Expose` command for the message.
        exposed: bool,
        /// For a topic, these are the subscriptions that get the message, each with whether it is exposed there.
        subscriptions: Vec<(CursorId, bool)>,
    },
    Remove {
        at: CursorRef,
        sequence: u64,
        size: u64,
    },
    /// A consumer may see these messages from now on, so after a crash they count as redelivered.
    Expose {
        at: CursorRef,
        sequences: Sequences,
    },
    /// Undoes `Expose` for the messages that no consumer got, which are all but these.
    Conceal {
        at: CursorRef,
        except: Sequences,
    },
    Return {
        at: CursorRef,
        sequence: u64,
        how: Return,
    },
    /// Redelivery delays up to this time are over.
    RetriesDue {
        at: CursorRef,
        until_ms: u64,
    },
    /// These messages' delivery times have come.
    Due {
        destination: DestinationId,
        sequences: Sequences,
    },
    /// The message is as new again: no failures, delay, hold or assignment.
    Revive {
        at: CursorRef,
        sequence: u64,
    },
    Commit {
        transaction: TransactionId,
    },
    Rollback {
        transaction: TransactionId,
    },
    Chunk {
        blob: BlobId,
        sequence: u64,
        chunk: Message,
    },
    /// The blob's message was never published.
    Abandon {
        blob: BlobId,
    },
    /// A bridge is about to send the message under this number, and it is in doubt until that is resolved.
    Assign {
        at: CursorRef,
        sequence: u64,
        assignment: Assignment,
    },
    /// The bridge's target has everything up to `arrived`, and nothing later.
    Resolve {
        at: CursorRef,
        bridge: u128,
        target: u128,
        arrived: u64,
    },
    /// The message published just before came in a bridge's stream.
    Arrive {
        destination: DestinationId,
        stream: u128,
        mark: StreamMark,
    },
    /// A message moves between this member and another.
    Forwarding(Box<ForwardingCommand>),
    /// Which thresholds of a destination, or of the broker, are armed. Between low and high, nothing else can tell.
    Arm {
        destination: Option<DestinationId>,
        messages: bool,
        bytes: bool,
    },
    /// The commands and settings of this format may be used from here on.
    Upgrade {
        format: u32,
        at_ms: u64,
    },
    /// What the client's link is to find if it attaches again.
    NoteLink(LinkNote),
    /// The link has ended, and its client knows.
    ForgetLink {
        link: u128,
    },
    /// All that consumers have added to the message's annotations, as an AMQP map.
    Annotate {
        at: CursorRef,
        sequence: u64,
        annotations: Bytes,
    },
    /// The stream counts toward its user's limit, and was in use at this time.
    ClaimStream {
        claim: StreamClaim,
        used_ms: u64,
    },
    /// The claim ends, and what came in its stream is forgotten.
    ForgetStream(StreamClaim),
    /// Like `Resolve`, but what the bridge has in doubt toward any other target stays so.
    ResolveTarget {
        at: CursorRef,
        bridge: u128,
        target: u128,
        arrived: u64,
    },
    /// What a bridge or a listener is to find after a restart. `None` removes it.
    NoteService {
        key: String,
        value: Option<Bytes>,
    },
    /// The branch's sends stay staged, and its receives stay reserved, whatever restarts until it ends.
    PrepareBranch {
        key: Box<BranchKey>,
        branch: Box<PreparedBranch>,
    },
    /// The commands just before have committed the branch or rolled it back. With a heuristic outcome the branch is
    /// remembered until another such command comes without one.
    EndBranch {
        key: Box<BranchKey>,
        heuristic: Option<Heuristic>,
    },
    /// Like `Subscribe`, for a subscription with a filter.
    SubscribeByAddress {
        at: CursorRef,
        subscription: Box<Subscription>,
        filter: Box<AddressFilter>,
    },
    /// Like `Publish`, for a message with copies or with a deduplication id.
    PublishBatch(Box<Batch>),
    /// Checks the guards of what the transaction has sent. Its `Commit` follows.
    CheckGuards {
        transaction: TransactionId,
        at_ms: u64,
    },
    /// The destination forgets the deduplication ids that came up to this time.
    ForgetIds {
        destination: DestinationId,
        until_ms: u64,
    },
    /// Makes a destination that a pattern of the namespace serves. `revision` is that of the configuration in which its
    /// address was found to be free.
    MakeOnDemand {
        id: DestinationId,
        address: String,
        namespace: String,
        revision: u64,
    },
    Site(Box<SiteCommand>),
    Audit(Box<AuditRecord>),
}

impl Command {
    /// The first format that has it. The match names every command, so that a new one cannot be left out.
    pub(crate) fn format(&self) -> u32 {
        match self {
            Self::Restart
            | Self::Configure { .. }
            | Self::CreateTemporary { .. }
            | Self::Destroy { .. }
            | Self::Subscribe { .. }
            | Self::Unsubscribe { .. }
            | Self::Publish { .. }
            | Self::Remove { .. }
            | Self::Expose { .. }
            | Self::Conceal { .. }
            | Self::Return { .. }
            | Self::RetriesDue { .. }
            | Self::Due { .. }
            | Self::Revive { .. }
            | Self::Commit { .. }
            | Self::Rollback { .. }
            | Self::Chunk { .. }
            | Self::Abandon { .. }
            | Self::Assign { .. }
            | Self::Resolve { .. }
            | Self::Arrive { .. }
            | Self::Forwarding(_)
            | Self::Arm { .. } => 1,
            Self::Upgrade { .. }
            | Self::NoteLink(_)
            | Self::ForgetLink { .. }
            | Self::Annotate { .. }
            | Self::ClaimStream { .. }
            | Self::ForgetStream(_)
            | Self::ResolveTarget { .. }
            | Self::NoteService { .. }
            | Self::PrepareBranch { .. }
            | Self::EndBranch { .. }
            | Self::SubscribeByAddress { .. }
            | Self::PublishBatch(_)
            | Self::CheckGuards { .. }
            | Self::ForgetIds { .. }
            | Self::MakeOnDemand { .. }
            | Self::Site(_)
            | Self::Audit(_) => 2,
        }
    }
}

/// The commands of one entry of the log.
pub(crate) fn decode_entry(mut payload: &[u8]) -> Result<Vec<Command>, DecodeError> {
    let mut commands = Vec::new();
    while !payload.is_empty() {
        let mut command = weir_format::take(&mut payload)?;
        match &mut command {
            Command::Configure { json, configuration, .. } => *configuration = decode_configuration(json)?,
            Command::Subscribe { subscription, .. } | Command::SubscribeByAddress { subscription, .. } => {
                subscription.check()?
            }
            Command::Annotate { annotations, .. } => _ = decode_annotations(annotations)?,
            Command::Upgrade { format, .. } if *format > FORMAT_VERSION => return Err(DecodeError::TooNew(*format)),
            _ => {}
        }
        commands.push(command);
    }
    Ok(commands)
}

pub(crate) fn decode_configuration(json: &[u8]) -> Result<Arc<Configuration>, DecodeError> {
    weir_config::format::from_json(json).map_err(|error| DecodeError::Malformed(format!("its configuration: {error}")))
}

pub(crate) fn decode_annotations(bytes: &[u8]) -> Result<Map, DecodeError> {
    let decoded = Reader::new(bytes).item().and_then(Map::decode);
    decoded.map_err(|error| DecodeError::Malformed(format!("a message's added annotations: {error}")))
}

/// How a message came back from a consumer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Return {
    /// It counts as redelivered, but not toward its limit.
    Seen,
    Failed {
        retry_at_ms: Option<u64>,
    },
    Exhausted,
    Rejected,
}

/// A command that moves a message between members.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ForwardingCommand {
    /// The message is reserved, and about to be sent under this number.
    Hand { at: CursorRef, sequence: u64, assignment: Assignment },
    /// The message is no longer reserved.
    Reclaim { at: CursorRef, sequence: u64, history: Option<History> },
    /// The number has come from the member with this store.
    Receive { source: u128, number: u64, receipt: Receipt },
    /// The borrowed copy goes, and its lender is to have the message back.
    GiveBack { at: CursorRef, sequence: u64, size: u64 },
    /// The sender has logged that these came back.
    Forget { source: u128, numbers: Vec<u64> },
}

/// What this member did with a message that another member sent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Receipt {
    Refused,
    /// It was published to a topic just before, or its temporary destination is gone.
    Passed,
    /// It was published just before. A borrowed one has its size, and its cursor at the lender.
    Stored {
        at: CursorRef,
        sequence: u64,
        history: History,
        borrowed: Option<(u64, CursorId)>,
    },
}
