//! The sending end of a bridge: one link to the target.

use std::time::{SystemTime, UNIX_EPOCH};

use ring::digest;
use weir_amqp::codec::{DecodeError, Encoded, Item, Map};
use weir_amqp::condition;
use weir_amqp::connection::{Connection, LinkId, Outgoing};
use weir_amqp::frame::{self, Attach, DeliveryState, SettleMode, Target};
use weir_amqp::message::{Head, jms};
use weir_client::{Client, Error, head_length};
use weir_config::{Bridge, DestinationKind};

use crate::hold::{Held, Hold, Stage};
use crate::peer::Peer;
use crate::plan::{Handover, Plan};
use crate::refusal::Refusal;
use crate::rewrite::Rewriter;

/// Nothing more is put in the connection's output while it has this much.
const OUTPUT_BYTES_MAX: usize = 256 << 10;

/// What a Weir target has stored of a bridge's numbered messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Arrivals {
    /// Names the store and the destination.
    pub target: String,
    pub last: i64,
}

/// Which messages may go now, and how.
#[derive(Clone, Copy)]
pub(crate) struct Permit<'a> {
    /// So many from the front of the hold.
    pub count: usize,
    /// Without this, a message's last frame is withheld.
    pub finish: bool,
    pub transaction: Option<&'a DeliveryState>,
}

pub(crate) struct Outlet {
    pub link: LinkId,
    pub arrivals: Option<Arrivals>,
    /// A message was refused, so no other may follow on this link.
    pub refused: bool,
    handover: Handover,
    source: Peer,
    /// Tells this bridge's stream of messages from any other.
    key: String,
    message_bytes_max: u64,
    rewriter: Rewriter,
    /// A message that gets a new id gets the same one at every send, so that the target can know a repeat.
    ids_must_last: bool,
    /// What is still to be sent of the present message's new head, and that message's tag.
    head: Vec<u8>,
    tag: Vec<u8>,
    /// How much longer the new head is than the old.
    growth: i64,
}

impl Outlet {
    pub(crate) async fn attach(
        client: &mut Client,
        bridge: &Bridge,
        identity: &str,
        plan: &Plan,
    ) -> Result<Self, Error> {
        let store_id = if let Peer::Weir { store_id } = &plan.source { store_id } else { "" };
        let key = format!("{identity} {store_id} {:?} {}", bridge.source.kind, bridge.source.address);
        let property = match plan.handover {
            Handover::Numbered => Some(("weir:stream", Encoded::string(&key))),
            Handover::Deduplicated => Some(("weir:deduplicate", Encoded::string(&key))),
            _ if plan.target.is_weir() => Some(("weir:in-order", Encoded::bool(true))),
            _ => None,
        };
        let capability = if bridge.target.kind == DestinationKind::Topic { "topic" } else { "queue" };
        let address = Some(plan.target.address(&bridge.target));
        let attach = Attach {
            name: format!("to {}", bridge.target.address),
            settle_mode: SettleMode::Unsettled,
            source: Some(frame::Source::default()),
            target: Some(Target { address, capabilities: vec![capability.into()], ..Target::default() }),
            properties: Map::from_iter(property),
            ..Attach::default()
        };
        let (link, answer) = client.attach(attach).await?;
        Ok(Self {
            link,
            arrivals: if plan.handover == Handover::Numbered { Some(arrivals(&answer.properties)?) } else { None },
            refused: false,
            handover: plan.handover.clone(),
            source: plan.source.clone(),
            key,
            message_bytes_max: if answer.max_message_size == 0 { u64::MAX } else { answer.max_message_size },
            rewriter: Rewriter::new(bridge, plan, &answer.properties),
            ids_must_last: !bridge.preserve_message_properties
                && !plan.target.is_weir()
                && (plan.source.is_weir() || bridge.source_message_ids_unique),
            head: Vec::new(),
            tag: Vec::new(),
            growth: 0,
        })
    }

    /// Sends what the permit, the link's credit and the room in the output allow.
    pub(crate) fn send(&mut self, amqp: &mut Connection, hold: &mut Hold, permit: Permit<'_>) {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64);
        while !self.refused && hold.next < permit.count && amqp.can_transfer(self.link) {
            let (index, token) = (hold.next, hold.token(hold.next));
            let room = OUTPUT_BYTES_MAX.saturating_sub(amqp.output_length());
            let Some(held) = hold.messages.get_mut(index).filter(|held| held.body_at.is_some() && room > 0) else {
                return;
            };
            if let Err(refusal) = self.prepare(held, now_ms) {
                (held.stage, self.refused) = (Stage::Refused(Box::new(refusal)), true);
                return;
            }
            let rest = &held.bytes[held.offset..];
            let body = &rest[..rest.len().min(room)];
            let ends = permit.finish && held.complete && body.len() == rest.len();
            let length = self.head.len() + body.len();
            if length == 0 && !ends {
                return;
            }
            let tag = Some(self.tag.as_slice()).filter(|tag| !tag.is_empty());
            let outgoing = Outgoing { token, tag, settled: false, state: permit.transaction };
            let sent = amqp.transfer(self.link, outgoing, [&self.head, body], ends);
            let of_head = self.head.drain(..sent.min(self.head.len())).len();
            held.offset += sent - of_head;
            if ends && sent == length {
                held.stage = Stage::Sent;
                hold.next += 1;
            }
            // A Weir source delivers again at no cost, so there is no need for a copy.
            if self.source.is_weir() && self.handover != Handover::Blind {
                hold.shed(index);
            }
        }
    }

    /// Finds what can be told of a message without sending it.
    pub(crate) fn screen(&mut self, held: &mut Held) {
        let checked = read_head(held).and_then(|head| {
            let mut rewritten = Vec::new();
            self.rewriter.write(&head, None, None, 0, &mut rewritten);
            self.check_size(held, rewritten.len() as i64 - head.length() as i64)
        });
        if let Err(refusal) = checked {
            (held.stage, self.refused) = (Stage::Refused(Box::new(refusal)), true);
        }
    }

    fn prepare(&mut self, held: &mut Held, now_ms: i64) -> Result<(), Refusal> {
        if held.stage == Stage::Waiting {
            let head = read_head(held)?;
            self.head.clear();
            self.tag.clear();
            let mark = match &self.handover {
                Handover::Marked(property) => Some((property.as_str(), jms::uuid(&self.lasting_id(held, &head)?))),
                Handover::Deduplicated => {
                    self.tag.extend(self.lasting_id(held, &head)?);
                    None
                }
                Handover::Numbered => {
                    self.tag.extend(&held.tag);
                    None
                }
                _ => None,
            };
            let mark = mark.as_ref().map(|(property, id)| (*property, id.as_str()));
            let has_lasting_id = self.ids_must_last && held.delivery.is_some();
            let id = if has_lasting_id { self.lasting_id(held, &head).ok() } else { None };
            self.rewriter.write(&head, mark, id, now_ms, &mut self.head);
            self.growth = self.head.len() as i64 - head.length() as i64;
            (held.offset, held.stage) = (head.length(), Stage::Sending);
        }
        self.check_size(held, self.growth)
    }

    fn check_size(&self, held: &Held, growth: i64) -> Result<(), Refusal> {
        if held.received_bytes.saturating_add_signed(growth) <= self.message_bytes_max {
            return Ok(());
        }
        let description = format!("the target takes no message over {} bytes", self.message_bytes_max);
        Err(Refusal::ForGood(weir_amqp::Error::new(condition::MESSAGE_SIZE_EXCEEDED, description)))
    }

    /// An id that is the same at each delivery of a message, and that no other message has. At a Weir source the
    /// delivery's tag is such, whatever the message's own id.
    fn lasting_id(&self, held: &Held, head: &Head<'_>) -> Result<[u8; 16], Refusal> {
        let mut hash = digest::Context::new(&digest::SHA256);
        hash.update(self.key.as_bytes());
        hash.update(&[0]);
        match self.source {
            Peer::Weir { .. } => hash.update(&held.tag),
            _ => hash.update(jms::message_id(head).ok_or(Refusal::Unidentified)?.as_bytes()),
        }
        let hash = hash.finish();
        Ok(std::array::from_fn(|at| hash.as_ref()[at]))
    }
}

fn read_head(held: &Held) -> Result<Head<'_>, Refusal> {
    let unreadable = |error: DecodeError| Refusal::ForGood(error.into());
    if held.body_at == Some(0) {
        head_length(&held.bytes, held.complete).map_err(unreadable)?;
    }
    Head::parse(&held.bytes[..held.body_at.unwrap_or(0)]).map_err(unreadable)
}

fn arrivals(properties: &Map) -> Result<Arrivals, Error> {
    match (properties.get("weir:target").and_then(Item::text), properties.get("weir:arrived").and_then(Item::integer)) {
        (Some(target), Some(last)) => Ok(Arrivals { target: target.into(), last }),
        _ => Err(Error::Protocol(weir_amqp::Error::new(condition::INVALID_FIELD, "its attach has no weir:arrived"))),
    }
}
