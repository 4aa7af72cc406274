//! A stored message: the facts that the broker acts on, then the AMQP head, then the body.

use std::sync::Arc;

use weir_amqp::codec::{Encoded, Item, Map};
use weir_amqp::message::{Draft, Head, Property, jms, section};
use weir_config::{DeliveryMode, Overrides};
use weir_format::DecodeError;
use weir_store::Stored;

use crate::format::{self, Blob, Facts};

/// The application property that holds a message's own redelivery limit.
pub const REDELIVERY_LIMIT: &str = "weir_redelivery_limit";
/// The application properties that a redirected message gains.
pub const ORIGINAL_DESTINATION: &str = "weir_original_destination";
pub const REDIRECT_REASON: &str = "weir_redirect_reason";
pub(crate) const ORIGINAL_SUBSCRIPTION: &str = "weir_original_subscription";

/// The year 10000. Later times mean "never" to everyone, and this leaves timers bits to spare.
const TIME_MS_MAX: u64 = 253_402_300_800_000;

impl Facts {
    pub(crate) fn has_expired(&self, now_ms: u64) -> bool {
        self.expires_at_ms.is_some_and(|expiry| expiry <= now_ms)
    }

    fn read(head: &Head<'_>, size: u64, blob: Option<Blob>, now_ms: u64) -> Self {
        let header = head.header();
        // Several clients write zero for "none".
        let positive = |item: Item<'_>| u64::try_from(item.integer()?).ok().filter(|value| *value > 0);
        let after = |delay_ms: u64| now_ms.saturating_add(delay_ms);
        let ttl = header.ttl_ms.filter(|ttl| *ttl > 0).map(|ttl| after(ttl.into()));
        let delay = || head.annotation(jms::DELIVERY_DELAY).and_then(positive).map(after);
        let due = head.annotation(jms::DELIVERY_TIME).and_then(positive).or_else(delay);
        Self {
            size,
            durable: header.durable,
            priority: jms::priority(header.priority),
            ordered: head.property(Property::GroupId).text().is_some_and(|group| !group.is_empty()),
            stored_at_ms: now_ms,
            expires_at_ms: positive(head.property(Property::AbsoluteExpiryTime)).or(ttl).map(|at| at.min(TIME_MS_MAX)),
            due_at_ms: due.filter(|due| *due > now_ms).map(|at| at.min(TIME_MS_MAX)),
            redelivery_limit: head
                .application_property(REDELIVERY_LIMIT)
                .and_then(|limit| limit.integer()?.try_into().ok()),
            blob,
        }
    }
}

/// Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Message(Arc<Parsed>);

#[derive(Debug, PartialEq)]
struct Parsed {
    facts: Facts,
    /// Where the AMQP sections start.
    facts_bytes: usize,
    stored: Stored,
}

impl TryFrom<Stored> for Message {
    type Error = DecodeError;

    fn try_from(stored: Stored) -> Result<Self, DecodeError> {
        let (facts, head) = format::decode_head(stored.head())?;
        Ok(Self(Arc::new(Parsed { facts, facts_bytes: stored.head().len() - head.len(), stored })))
    }
}

impl Message {
    /// Makes a message of what a client sent. `bytes` starts with `head`; a body that is in `blob` is not in `bytes`.
    pub fn compose(
        head: &Head<'_>,
        bytes: &[u8],
        blob: Option<Blob>,
        size: u64,
        overrides: &Overrides,
        now_ms: u64,
    ) -> Self {
        let (head_bytes, body) = bytes.split_at(head.length());
        if *overrides == Overrides::default() && head.section(section::DELIVERY_ANNOTATIONS).is_empty() {
            return Self::assemble(&Facts::read(head, size, blob, now_ms), head_bytes, body);
        }
        let mut draft = Draft::new(head);
        draft.header.priority = overrides.priority.or(draft.header.priority);
        if let Some(mode) = overrides.delivery_mode {
            draft.header.durable = mode == DeliveryMode::Persistent;
        }
        if let Some(ttl_ms) = overrides.time_to_live_ms {
            clear_expiry(&mut draft);
            if ttl_ms > 0 {
                draft.header.ttl_ms = ttl_ms.try_into().ok();
                draft.set(Property::AbsoluteExpiryTime, Encoded::timestamp(now_ms.saturating_add(ttl_ms)));
            }
        }
        if let Some(delay_ms) = overrides.time_to_deliver_ms {
            clear_delay(&mut draft);
            draft.annotations.set(jms::DELIVERY_TIME, Encoded::timestamp(now_ms.saturating_add(delay_ms)));
        }
        Self::from_draft(&draft, body, blob, size, now_ms)
    }

    pub(crate) fn chunk(bytes: &[u8]) -> Self {
        Self::assemble(&Facts::default(), &[], bytes)
    }

    /// This message for an error destination: it loses its expiry and delay, and says where it came from and why.
    pub(crate) fn redirected(&self, address: &str, subscription: Option<&str>, reason: &str, now_ms: u64) -> Self {
        self.edited(now_ms, |draft| {
            clear_expiry(draft);
            clear_delay(draft);
            clear_redirection(draft);
            draft.application.set(ORIGINAL_DESTINATION, Encoded::string(address));
            draft.application.set(REDIRECT_REASON, Encoded::string(reason));
            subscription.inspect(|name| draft.application.set(ORIGINAL_SUBSCRIPTION, Encoded::string(name)));
        })
    }

    /// Its facts stay as they are, since what a consumer adds is no directive to the broker.
    pub(crate) fn annotated(&self, added: &Map) -> Self {
        let mut draft = Draft::new(&Head::parse(self.head()).unwrap_or_default());
        draft.annotations.merge(added);
        Self::assemble(self.facts(), &draft.encode(), self.body())
    }

    /// A redirected message, to go back where it came from.
    pub(crate) fn returned(&self, now_ms: u64) -> Self {
        self.edited(now_ms, clear_redirection)
    }

    pub fn facts(&self) -> &Facts {
        &self.0.facts
    }

    pub(crate) fn stored(&self) -> &Stored {
        &self.0.stored
    }

    /// The AMQP sections before the body.
    pub fn head(&self) -> &[u8] {
        &self.0.stored.head()[self.0.facts_bytes..]
    }

    /// Empty where the body is in a blob.
    pub fn body(&self) -> &[u8] {
        self.0.stored.body()
    }

    /// The head and the body together.
    pub fn sections(&self) -> &[u8] {
        &self.0.stored.bytes()[self.0.facts_bytes..]
    }

    /// What holding it costs, with the allocator's and the index's share.
    pub fn memory_bytes(&self) -> u64 {
        self.0.stored.bytes().len() as u64 + 240
    }

    fn edited(&self, now_ms: u64, edit: impl FnOnce(&mut Draft)) -> Self {
        let (facts, head) = (self.facts(), Head::parse(self.head()).unwrap_or_default());
        let mut draft = Draft::new(&head);
        edit(&mut draft);
        let counted = Head::parse(&draft.encode()).unwrap_or_default().counted_bytes();
        let size = facts.size.saturating_sub(head.counted_bytes()) + counted;
        Self::from_draft(&draft, self.body(), facts.blob, size, now_ms)
    }

    fn from_draft(draft: &Draft, body: &[u8], blob: Option<Blob>, size: u64, now_ms: u64) -> Self {
        let head = draft.encode();
        Self::assemble(&Facts::read(&Head::parse(&head).unwrap_or_default(), size, blob, now_ms), &head, body)
    }

    pub(crate) fn assemble(facts: &Facts, head: &[u8], body: &[u8]) -> Self {
        let stored = format::encode_message(facts, head, body);
        Self(Arc::new(Parsed { facts: *facts, facts_bytes: stored.head().len() - head.len(), stored }))
    }
}

fn clear_expiry(draft: &mut Draft) {
    draft.header.ttl_ms = None;
    draft.clear(Property::AbsoluteExpiryTime);
}

fn clear_delay(draft: &mut Draft) {
    draft.annotations.retain(|key, _| key != jms::DELIVERY_TIME && key != jms::DELIVERY_DELAY);
}

fn clear_redirection(draft: &mut Draft) {
    draft.application.retain(|key, _| ![ORIGINAL_DESTINATION, ORIGINAL_SUBSCRIPTION, REDIRECT_REASON].contains(&key));
}
