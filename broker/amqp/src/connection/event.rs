use super::{LinkId, SessionId};
use crate::Error;
use crate::frame::{Attach, DeliveryState, Open, Sasl};

/// What the peer did.
#[derive(Debug)]
pub enum Event<'a> {
    Sasl(Sasl),
    /// Answer with `open`, unless ours was sent first.
    Open(Box<Open>),
    /// The peer began a session, and has been answered.
    Begin(SessionId),
    /// The peer sent an attach. Either it answers ours, or it must be answered with `accept` or `refuse`.
    Attach {
        session: SessionId,
        link: LinkId,
        attach: Box<Attach>,
    },
    /// A link's credit may have changed, or its session's window may have opened.
    Flow {
        link: Option<LinkId>,
        window_opened: bool,
        /// The peer asked for a drain. If no credit was left, the drain has been answered already.
        drain: bool,
    },
    Transfer(TransferPart<'a>),
    /// The peer ended these deliveries of ours, given by link and token.
    Disposition {
        deliveries: Vec<(LinkId, u64)>,
        /// Empty if the peer has settled. Otherwise the same deliveries, each to be answered with `confirm`.
        unconfirmed: Vec<Delivery>,
        state: Option<DeliveryState>,
    },
    /// The peer took back deliveries of its own that we had not settled.
    Withdrawn,
    /// Answer with `detach`.
    Detach {
        link: LinkId,
        closed: bool,
        error: Option<Error>,
    },
    /// The peer misused a link. Answer with `detach`, giving this error. The session's window may have opened too.
    LinkFailed {
        link: LinkId,
        error: Error,
    },
    /// The session is gone, with its links and its unsettled deliveries.
    End {
        session: SessionId,
        error: Option<Error>,
        /// The peer misused the session, and we ended it with this error.
        misused: bool,
    },
    /// Answer with `close`.
    Close(Option<Error>),
    /// The peer broke the protocol, and the connection has been closed with this error.
    Failed(Error),
}

/// Names a delivery, for settling it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub(super) session: SessionId,
    pub(super) id: u32,
}

/// One frame's worth of an incoming message.
#[derive(Debug)]
pub struct TransferPart<'a> {
    pub link: LinkId,
    pub delivery: Delivery,
    pub first: bool,
    pub last: bool,
    /// The peer aborted the message, so drop what has arrived of it. This part is the last, and needs no outcome.
    pub aborted: bool,
    pub settled: bool,
    /// The tag, `format` and `state` are only sure to be given on the first part.
    pub tag: &'a [u8],
    pub format: u32,
    pub state: Option<DeliveryState>,
    pub payload: &'a [u8],
}
