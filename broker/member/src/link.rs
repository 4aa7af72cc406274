//! One connection to another member, and the order in which frames are sent on it.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use tokio::sync::mpsc::UnboundedSender;
use weir_engine::{Account, Blob, Chunk, ConsumerId, Engine, Reservation};
use weir_format::FORMAT_VERSION;

use crate::format::{DestinationName, Frame, Introduction, Transfer};
use crate::receiving::Receiving;
use crate::remote_subscribers::RemoteSubscribers;
use crate::scheduler::{Scheduler, SyncPoint};
use crate::sending::{Sending, WINDOW_BYTES};
use crate::served_browses::ServedBrowse;

/// Identifies one link. Ids are never reused, so frames that arrive on a link that has been replaced can be ignored.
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

pub(crate) enum LinkState {
    /// What arrived on earlier links is being synced, so that this member's account will be durable. Holds the other
    /// member's account if that arrives meanwhile.
    Syncing(SyncPoint, Option<Account>),
    AwaitingAccount,
    Up,
}

/// The other member's consumers of one queue that have one selector.
#[derive(Default)]
pub(crate) struct QueueDemand {
    /// How many messages may be in flight to those consumers.
    pub credit: u32,
    /// The engine's stand-in consumer that tracks which messages match the selector.
    pub watcher: Option<ConsumerId>,
}

enum QueuedTransfer {
    Frame(Frame),
    /// A transfer whose large body goes first, in chunks. The blob has the bytes that remain, and the last field is the
    /// position of the next chunk.
    Large(Transfer, Reservation, Blob, u64),
}

pub(crate) struct MemberLink {
    pub id: LinkId,
    /// The id of the other member's store.
    pub store: u128,
    /// The newest format that both ends read.
    pub format: u32,
    pub state: LinkState,
    pub sending: Sending,
    pub receiving: Receiving,
    pub demands: FxHashMap<DestinationName, BTreeMap<String, QueueDemand>>,
    pub subscribers: RemoteSubscribers,
    /// The browses that this member serves for the other, by the id that the other gave each.
    pub served_browses: BTreeMap<u64, ServedBrowse>,
    /// The value of the last [`Frame::DrainConfirmed`] that was sent.
    pub sent_drain_confirmed: bool,
    /// The other member has said that it is stopping cleanly.
    pub announced_shutdown: bool,
    /// Transfers and control frames are queued apart. Transfers wait for the other member's reports, so both members
    /// could deadlock if reports waited behind transfers.
    transfers: VecDeque<(SyncPoint, QueuedTransfer)>,
    control_frames: VecDeque<(SyncPoint, Frame)>,
    output: Vec<Frame>,
    /// The channel needs no bound: the flow-control windows limit what is sent, and a socket that stalls is soon
    /// closed.
    socket: UnboundedSender<Vec<Frame>>,
}

impl MemberLink {
    pub(crate) fn new(
        id: LinkId,
        other: Introduction,
        sync_point: SyncPoint,
        socket: UnboundedSender<Vec<Frame>>,
    ) -> Self {
        Self {
            id,
            store: other.store,
            format: other.newest_format.min(FORMAT_VERSION),
            state: LinkState::Syncing(sync_point, None),
            sending: Sending::default(),
            receiving: Receiving::default(),
            demands: FxHashMap::default(),
            subscribers: RemoteSubscribers::default(),
            served_browses: BTreeMap::new(),
            sent_drain_confirmed: false,
            announced_shutdown: false,
            transfers: VecDeque::new(),
            control_frames: VecDeque::new(),
            output: Vec::new(),
            socket,
        }
    }

    pub(crate) fn is_up(&self) -> bool {
        matches!(self.state, LinkState::Up)
    }

    /// Sends a frame with the next flush, ahead of every frame that waits for the disk.
    pub(crate) fn send_now(&mut self, frame: Frame) {
        self.output.push(frame);
    }

    /// Sends a frame once `sync_point` is reached. Frames sent this way keep their order.
    pub(crate) fn send_after_sync(&mut self, sync_point: SyncPoint, frame: Frame) {
        self.control_frames.push_back((sync_point, frame));
    }

    /// Announces a clean stop. The frame goes straight to the socket, because the link is about to be dropped.
    pub(crate) fn send_shutdown(&self) {
        if self.format >= 2 {
            _ = self.socket.send(vec![Frame::Shutdown]);
        }
    }

    /// Sends a frame after every transfer queued so far, and before any later one.
    pub(crate) fn send_among_transfers(&mut self, sync_point: SyncPoint, frame: Frame) {
        self.transfers.push_back((sync_point, QueuedTransfer::Frame(frame)));
    }

    pub(crate) fn transfer(&mut self, sync_point: SyncPoint, transfer: Transfer, handed: Reservation) {
        let queued = match transfer.message.as_ref().and_then(|message| message.metadata().blob) {
            Some(blob) => QueuedTransfer::Large(transfer, handed, blob, 0),
            None => QueuedTransfer::Frame(Frame::Transfer(transfer)),
        };
        self.transfers.push_back((sync_point, queued));
    }

    /// Passes every frame that no longer has to wait to the socket.
    pub(crate) fn flush(&mut self, engine: &mut Engine, scheduler: &Scheduler) {
        while let Some((_, frame)) =
            self.control_frames.pop_front_if(|(sync_point, _)| scheduler.is_synced(*sync_point))
        {
            self.output.push(frame);
        }
        while self.transfers.front().is_some_and(|(sync_point, _)| scheduler.is_synced(*sync_point))
            && self.send_chunks(engine)
        {
            let frame = match self.transfers.pop_front() {
                Some((_, QueuedTransfer::Frame(frame))) => frame,
                Some((_, QueuedTransfer::Large(transfer, ..))) => Frame::Transfer(transfer),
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

    /// Sends the chunks of the first queued transfer, as far as the window allows. Returns whether none remain.
    fn send_chunks(&mut self, engine: &mut Engine) -> bool {
        let Some((_, QueuedTransfer::Large(transfer, handed, blob, position))) = self.transfers.front_mut() else {
            return true;
        };
        while blob.bytes > 0 {
            if self.sending.sent_bytes >= self.sending.reported_bytes + WINDOW_BYTES {
                return false;
            }
            match engine.chunk(blob.id, *position) {
                Chunk::Ready(chunk, next) => {
                    let length = chunk.sections().len() as u64;
                    blob.bytes = blob.bytes.saturating_sub(length);
                    *position = next;
                    self.sending.sent_bytes += length;
                    self.output.push(Frame::Chunk(chunk));
                }
                Chunk::Reading => return false,
                Chunk::End | Chunk::Lost => {
                    let head_bytes = transfer.message.take().map_or(0, |message| message.sections().len() as u64);
                    self.sending.reserved_bytes -= head_bytes + std::mem::take(&mut blob.bytes);
                    engine.withhold_handed(handed);
                }
            }
        }
        true
    }
}
