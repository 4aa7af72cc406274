//! What members say to each other. Both ends of a link say the same things, each about its own messages.
//!
//! A link uses the newest format that both of its ends read. `docs/disk-format.md` says how to change one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_config::{Destination, DestinationKind};
use weir_engine::{Account, CursorId, Engine, Fate, History, Message, Place};
use weir_engine::{SubscribeError, Subscription, SubscriptionKey};
use weir_format::FIRST_FORMAT_VERSION;

/// What the control port is asked to upgrade to. The name stays the same in every format.
pub const PROTOCOL: &str = "weir-member-1";

/// What each end says of itself in the upgrade's headers, before any frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Introduction {
    pub member: u32,
    pub store: u128,
    /// The newest format that its release reads.
    pub newest_format: u32,
}

impl Introduction {
    pub const HEADERS: [&str; 2] = ["weir-member", "weir-format"];

    /// The values of [`Self::HEADERS`].
    pub fn encode(&self) -> [String; 2] {
        [format!("{} {:032x}", self.member, self.store), self.newest_format.to_string()]
    }

    /// A member that reads only the first format leaves out the second header.
    pub fn decode([identity, format]: [Option<&str>; 2]) -> Option<Self> {
        let (member, store) = identity?.split_once(' ')?;
        let newest_format = match format {
            Some(format) => format.parse().ok()?,
            None => FIRST_FORMAT_VERSION,
        };
        Some(Self { member: member.parse().ok()?, store: u128::from_str_radix(store, 16).ok()?, newest_format })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Frame {
    /// What became of every number so far. Nothing is transferred before this has come.
    Account(Account),
    /// A piece of the next transfer's large body.
    Chunk(Message),
    Transfer(Transfer),
    /// What has changed since the account or the last report. All of it is on the disk.
    Report(Report),
    /// The sender has logged that these numbers came back.
    Forget(Vec<u64>),
    /// Whether an open transaction has acknowledged the ordered copy with this number, and so may have the next.
    Acknowledged(u64, bool),
    /// So many messages that match the selector may be on their way. `None` is the end of its consumers.
    Want {
        queue: Name,
        selector: String,
        room: Option<u32>,
    },
    /// The same for a subscriber, which both ends know by its mirror.
    Room {
        mirror: CursorId,
        room: u32,
    },
    /// The subscriber has gone.
    Leave(CursorId),
    /// Its subscription has.
    Unseat(CursorId),
    Ask(u64, Box<Question>),
    Answer(u64, Box<Reply>),
    /// A connection of the sender has a client id, which the receiver may have missed being asked about.
    Holds(Box<Holder>),
    /// To a member that is leaving: whether the sender needs nothing more from it.
    Clear(bool),
    /// From format 2 on: a browser of the sender's is to see the receiver's part of a queue. The sender numbers it.
    Browse {
        tour: u64,
        queue: Name,
        selector: Option<String>,
    },
    /// Asks for one page, of at most so many messages.
    Pull {
        tour: u64,
        count: u32,
    },
    Page {
        tour: u64,
        pieces: Vec<Piece>,
        is_last: bool,
    },
    /// The browser has gone before its last page.
    EndBrowse(u64),
    /// All the annotations that consumers have added to the copy with this number, as an AMQP map.
    Annotated(u64, Vec<u8>),
    /// Asks for the note of a producer's link, whose client has failed over to the sender.
    Recall(u128),
    /// The link, and the last message that it is known to have stored.
    Recalled(u128, Option<u128>),
    /// The sender is stopping, and answers every send that it has stored.
    Farewell,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Piece {
    /// With its earlier deliveries. The chunks of a large body follow it, unless it is consumed meanwhile.
    Message(Message, u32),
    Chunk(Message),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Transfer {
    pub number: u64,
    pub target: Arc<Target>,
    /// Its cursor at the sender.
    pub origin: CursorId,
    pub lent: bool,
    /// Nothing earlier for this target is undecided, so it passes no message that was refused.
    pub fresh: bool,
    pub history: History,
    /// `None` where its large body could not be read.
    pub message: Option<Message>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub arrived: u64,
    /// Of all messages and chunks on this link so far.
    pub bytes: u64,
    /// Of lent messages, and of any that was refused.
    pub fates: Vec<(u64, Fate)>,
    pub refusal: Option<String>,
}

/// A connection and its client id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub namespace: String,
    pub container: String,
    pub sole: bool,
    /// How long it has had the id, since the members' clocks may differ. The way there only makes it seem younger.
    pub age_ms: u64,
}

/// A declared destination, as every member knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    namespace: String,
    kind: DestinationKind,
    address: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    Declared(Name),
    /// The one that the message's note names.
    Temporary,
    Mirror(CursorId),
}

/// All but `Claim` are for the home member. `login` is that of the client's user, if it has one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    /// Whether a connection may have this client id.
    Claim {
        namespace: String,
        container: String,
        sole: bool,
    },
    Join {
        mirror: CursorId,
        topic: Name,
        subscription: Subscription,
        login: Option<String>,
    },
    /// The first of these durable subscriptions that exists.
    LookUp {
        keys: Vec<SubscriptionKey>,
        login: Option<String>,
    },
    Unsubscribe(SubscriptionKey),
    /// Nothing: the answer shows that all said before has been heard.
    Flush,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// With its topic's address.
    Found(Subscription, String),
    Denied(Denial),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Denial {
    ClientIdInUse,
    Subscribe(SubscribeError),
    /// The subscription is to a topic that the user cannot receive from.
    Unauthorized,
    NoTopic,
    HomeUnreachable,
}

impl Name {
    pub fn of(settings: &Destination) -> Self {
        Self { namespace: settings.id.namespace.clone(), kind: settings.kind, address: settings.address.clone() }
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// Members get a new configuration one by one, so an address may briefly be another tenant's here.
    pub(crate) fn find(&self, engine: &Engine) -> Option<Place> {
        let is_same = |place: &Place| place.settings.kind == self.kind && place.settings.id.namespace == self.namespace;
        engine.find(&self.address).filter(is_same)
    }
}

#[cfg(test)]
mod tests {
    use weir_golden::{Encoding, Layouts};
    use weir_store::Stored;

    use super::*;

    #[test]
    fn layouts_are_those_of_the_golden_files() {
        let facts = weir_format::encode(&weir_engine::Facts::default());
        Layouts::new("member", Encoding::Postcard)
            .sample(&Stored::new(facts.clone(), facts.len()))
            .of::<DestinationKind>()
            .of::<Fate>()
            .of::<SubscribeError>()
            .of::<Denial>()
            .of::<Target>()
            .of::<Question>()
            .of::<Reply>()
            .of::<Piece>()
            .of::<Frame>()
            .check();
    }
}
