//! What a bridge asks of its producer: no message passes a refused one, and none of a *stream* is stored twice.

use std::collections::HashSet;

use weir_amqp::message::{Head, Property};
use weir_amqp::{Error, condition};
use weir_engine::{Arrivals, Engine, Message, StreamClaim, StreamMark};

use crate::security::digest;

#[derive(Default)]
pub(crate) struct Ordering {
    /// A message has been refused, so every later one on this link is refused too.
    is_broken: bool,
    stream: Option<Stream>,
}

struct Stream {
    key: u128,
    arrivals: Arrivals,
    /// The ids in `arrivals`, for looking up. It is `None` if the stream's messages have numbers and not ids.
    known_ids: Option<HashSet<u128>>,
    claim: Option<StreamClaim>,
}

impl Ordering {
    /// Goes on with a stream from where its last link left off.
    pub(crate) fn resume(key: u128, arrivals: Arrivals, is_numbered: bool, claim: Option<StreamClaim>) -> Self {
        let known_ids = if is_numbered { None } else { Some(arrivals.ids.iter().copied().collect()) };
        Self { is_broken: false, stream: Some(Stream { key, arrivals, known_ids, claim }) }
    }

    /// Returns the stream and the mark to store with the message that has this tag, and whether it is stored already.
    pub(super) fn check(&self, tag: &[u8]) -> Result<(Option<(u128, StreamMark)>, bool), Error> {
        let fault = |description: String| Error::new(condition::PRECONDITION_FAILED, description);
        if self.is_broken {
            return Err(fault("an earlier message on this link was refused".into()));
        }
        let Some(stream) = &self.stream else { return Ok((None, false)) };
        let next = stream.arrivals.last_number + 1;
        match (&stream.known_ids, tag.try_into().map(u128::from_be_bytes)) {
            (Some(known), Ok(id)) => Ok((Some((stream.key, StreamMark::Id(id))), known.contains(&id))),
            (Some(_), Err(_)) => Err(fault("the delivery tag must be an id of 16 bytes".into())),
            (None, _) if tag == next.to_be_bytes() => Ok((Some((stream.key, StreamMark::Number(next))), false)),
            (None, _) => Err(fault(format!("the delivery tag must be the stream's next number, {next}"))),
        }
    }

    /// The engine has taken the message with this mark.
    pub(super) fn record(&mut self, mark: StreamMark) {
        let Some(stream) = &mut self.stream else { return };
        let forgotten = stream.arrivals.record(mark);
        if let (Some(known), StreamMark::Id(id)) = (&mut stream.known_ids, mark) {
            if let Some(forgotten) = forgotten {
                known.remove(&forgotten);
            }
            known.insert(id);
        }
    }

    pub(super) fn handle_refusal(&mut self) {
        self.is_broken = true;
    }

    /// Marks the stream as just used, since a user at the limit loses the stream that has gone unused longest.
    pub(super) fn end(self, engine: &mut Engine) {
        if let Some(Stream { claim: Some(claim), .. }) = self.stream {
            engine.use_stream(claim);
        }
    }
}

/// What stands for the delivery tag of a relay's message, since a JMS client cannot choose its tags.
pub(super) fn message_id_tag(message: &Message) -> Result<[u8; 16], Error> {
    match Head::parse(message.head())?.property(Property::MessageId).text() {
        Some(id) => Ok(digest(id.as_bytes()).to_be_bytes()),
        None => Err(Error::new(condition::PRECONDITION_FAILED, "the message id must be a string")),
    }
}
