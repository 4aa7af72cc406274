//! One connection to another member, and the order in which things are said on it.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use tokio::sync::mpsc::UnboundedSender;
use weir_engine::{Account, Blob, Chunk, ConsumerId, Engine, Handed};
use weir_format::FORMAT_VERSION;

use crate::agenda::{Agenda, Gate};
use crate::format::{Frame, Introduction, Name, Transfer};
use crate::receiving::Receiving;
use crate::seats::Seats;
use crate::sending::{Sending, WINDOW_BYTES};
use crate::showings::Showing;

/// Never used twice, so that nothing which comes on a link that has been replaced is heard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId {
    pub(crate) member: u32,
    pub(crate) serial: u64,
}

impl LinkId {
    /// The member at the other end.
    pub fn member(self) -> u32 {
        self.member
    }
}

pub(crate) enum Stage {
    /// What earlier links left is on its way to the disk. The other's account may have come meanwhile.
    Syncing(Gate, Option<Account>),
    AwaitingAccount,
    Up,
}

/// The other member's consumers of one queue that have one selector.
#[derive(Default)]
pub(crate) struct Want {
    pub room: u32,
    pub watcher: Option<ConsumerId>,
}

enum Queued {
    Frame(Frame),
    /// With what is left of the body, and where that starts.
    Large(Transfer, Handed, Blob, u64),
}

pub(crate) struct Link {
    pub id: LinkId,
    /// The other member's.
    pub store: u128,
    /// The newest format that both ends read.
    pub format: u32,
    pub stage: Stage,
    pub sending: Sending,
    pub receiving: Receiving,
    pub wants: FxHashMap<Name, BTreeMap<String, Want>>,
    pub seats: Seats,
    /// By the other member's number for each tour.
    pub showings: BTreeMap<u64, Showing>,
    pub said_clear: bool,
    /// The other member has said that it is stopping cleanly.
    pub said_farewell: bool,
    /// Transfers wait for the other member's reports, so this one's reports must never wait behind them.
    transfers: VecDeque<(Gate, Queued)>,
    words: VecDeque<(Gate, Frame)>,
    output: Vec<Frame>,
    /// The windows on what is sent bound it, and a socket that stalls is soon closed.
    socket: UnboundedSender<Vec<Frame>>,
}

impl Link {
    pub(crate) fn new(id: LinkId, other: Introduction, gate: Gate, socket: UnboundedSender<Vec<Frame>>) -> Self {
        Self {
            id,
            store: other.store,
            format: other.newest_format.min(FORMAT_VERSION),
            stage: Stage::Syncing(gate, None),
            sending: Sending::default(),
            receiving: Receiving::default(),
            wants: FxHashMap::default(),
            seats: Seats::default(),
            showings: BTreeMap::new(),
            said_clear: false,
            said_farewell: false,
            transfers: VecDeque::new(),
            words: VecDeque::new(),
            output: Vec::new(),
            socket,
        }
    }

    pub(crate) fn is_up(&self) -> bool {
        matches!(self.stage, Stage::Up)
    }

    /// Ahead of all that waits for the disk.
    pub(crate) fn say_now(&mut self, frame: Frame) {
        self.output.push(frame);
    }

    /// After all that was said this way before, and once the gate is passed.
    pub(crate) fn say(&mut self, gate: Gate, frame: Frame) {
        self.words.push_back((gate, frame));
    }

    /// It goes to the socket at once, since the link is about to be dropped.
    pub(crate) fn say_farewell(&self) {
        if self.format >= 2 {
            _ = self.socket.send(vec![Frame::Farewell]);
        }
    }

    /// After every transfer so far, and before any later one.
    pub(crate) fn say_among_transfers(&mut self, gate: Gate, frame: Frame) {
        self.transfers.push_back((gate, Queued::Frame(frame)));
    }

    pub(crate) fn transfer(&mut self, gate: Gate, transfer: Transfer, handed: Handed) {
        let queued = match transfer.message.as_ref().and_then(|message| message.facts().blob) {
            Some(blob) => Queued::Large(transfer, handed, blob, 0),
            None => Queued::Frame(Frame::Transfer(transfer)),
        };
        self.transfers.push_back((gate, queued));
    }

    /// Gives the socket all that may go.
    pub(crate) fn flush(&mut self, engine: &mut Engine, agenda: &Agenda) {
        while let Some((_, frame)) = self.words.pop_front_if(|(gate, _)| agenda.has_passed(*gate)) {
            self.output.push(frame);
        }
        while self.transfers.front().is_some_and(|(gate, _)| agenda.has_passed(*gate)) && self.send_chunks(engine) {
            let frame = match self.transfers.pop_front() {
                Some((_, Queued::Frame(frame))) => frame,
                Some((_, Queued::Large(transfer, ..))) => Frame::Transfer(transfer),
                None => break,
            };
            if let Frame::Transfer(Transfer { message: Some(message), .. }) = &frame {
                self.sending.sent_bytes += message.sections().len() as u64;
            }
            self.output.push(frame);
        }
        if !self.output.is_empty() {
            _ = self.socket.send(std::mem::take(&mut self.output));
        }
    }

    /// Returns whether the first transfer has no more chunks to send.
    fn send_chunks(&mut self, engine: &mut Engine) -> bool {
        let Some((_, Queued::Large(transfer, handed, blob, position))) = self.transfers.front_mut() else {
            return true;
        };
        while blob.bytes > 0 {
            if self.sending.sent_bytes >= self.sending.reported_bytes + WINDOW_BYTES {
                return false;
            }
            match engine.chunk(blob.id, *position) {
                Chunk::Ready(chunk, next) => {
                    let length = chunk.sections().len() as u64;
                    (blob.bytes, *position) = (blob.bytes.saturating_sub(length), next);
                    self.sending.sent_bytes += length;
                    self.output.push(Frame::Chunk(chunk));
                }
                Chunk::Reading => return false,
                Chunk::End | Chunk::Lost => {
                    let head_bytes = transfer.message.take().map_or(0, |message| message.sections().len() as u64);
                    self.sending.promised_bytes -= head_bytes + std::mem::take(&mut blob.bytes);
                    engine.withhold_handed(handed);
                }
            }
        }
        true
    }
}
