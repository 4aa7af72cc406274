//! Connections between members. One that breaks may still deliver what was under way, and its ends hear of it late.

use std::collections::VecDeque;

use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use weir_member::{Frame, Introduction, LinkId};

use super::{Broker, Member};

pub(super) struct Connection([End; 2]);

struct End {
    /// Its member and its link there, until that is over.
    open: Option<(usize, LinkId)>,
    output: UnboundedReceiver<Vec<Frame>>,
    /// What it has written and the other end is yet to read.
    written: VecDeque<Vec<u8>>,
    /// Nothing more that it writes will arrive.
    broken: bool,
}

impl End {
    fn is_on(&self, index: usize) -> bool {
        self.open.is_some_and(|(member, _)| member == index)
    }

    fn write(&mut self) {
        loop {
            match self.output.try_recv() {
                Ok(_) if self.broken => {}
                Ok(frames) => self.written.extend(frames.iter().map(weir_format::encode)),
                Err(TryRecvError::Empty) => return,
                Err(TryRecvError::Disconnected) => return (self.open, self.broken) = (None, true),
            }
        }
    }
}

impl Broker<'_> {
    /// A member dials those before it, once it knows that it has no link. The other end may not know yet.
    pub(super) fn dial(&mut self, index: usize) {
        if index > 0 {
            let other = self.random.usize(..index);
            self.connect(index, other);
        }
    }

    pub(super) fn dial_missing(&mut self, index: usize) {
        (0..index).for_each(|other| self.connect(index, other));
    }

    fn connect(&mut self, dialler: usize, other: usize) {
        let reaches =
            |end: &End| end.open.is_some_and(|(member, link)| (member, link.member()) == (dialler, other as u32));
        let knows = |index: usize, other: usize| self.members[index].forwarder.check_other(other as u32).is_ok();
        if self.connections.iter().any(|it| reaches(&it.0[0])) || !knows(dialler, other) || !knows(other, dialler) {
            return;
        }
        let ends = [(dialler, other), (other, dialler)].map(|(index, other)| {
            let (serial, store) = (self.number(), self.members[other].node.store_id());
            let other = Introduction { member: other as u32, store, newest_format: weir_format::FORMAT_VERSION };
            let ((socket, output), Member { node, forwarder, .. }) = (unbounded_channel(), &mut self.members[index]);
            let link = forwarder.connect(&mut node.engine, other, serial, socket).expect("it knows the other");
            End { open: Some((index, link)), output, written: VecDeque::new(), broken: false }
        });
        self.connections.push(Connection(ends));
    }

    pub(super) fn break_connection(&mut self) {
        let Some(Connection(ends)) = self.random.choice(&mut self.connections) else { return };
        for end in ends {
            end.write();
            end.written.truncate(self.random.usize(..=end.written.len()));
            end.broken = true;
        }
        self.tally.links_broken += 1;
    }

    /// The member's process has ended.
    pub(super) fn lose_connections(&mut self, index: usize) {
        for end in self.connections.iter_mut().flat_map(|it| &mut it.0).filter(|end| end.is_on(index)) {
            end.write();
            (end.open, end.broken) = (None, true);
        }
    }

    pub(super) fn carry_some(&mut self) {
        if let Some(connection) = self.random.choice(0..self.connections.len()) {
            let (from, count) = (self.random.usize(..2), [1, 3, 50][self.random.usize(..3)]);
            let notices = self.random.u8(..4) == 0;
            self.carry(connection, from, count, notices);
        }
        self.forget_closed();
    }

    pub(super) fn carry_all(&mut self) {
        for connection in 0..self.connections.len() {
            (0..2).for_each(|from| self.carry(connection, from, usize::MAX, true));
        }
        self.forget_closed();
    }

    /// Gives the other end up to `count` frames. If no more will ever come and it `notices`, its link ends.
    fn carry(&mut self, connection: usize, from: usize, count: usize, notices: bool) {
        let ends = &mut self.connections[connection].0;
        ends.iter_mut().for_each(End::write);
        let (reader, writer) = (ends[1 - from].open, &mut ends[from]);
        let frames: Vec<Frame> = (writer.written.drain(..count.min(writer.written.len())))
            .map(|bytes| weir_format::decode(&bytes).expect("it was a frame"))
            .collect();
        let Some((index, link)) = reader else { return };
        let Member { node, forwarder, .. } = &mut self.members[index];
        self.tally.frames += frames.len() as u64;
        if !frames.is_empty() {
            let wanted = forwarder.handle_frames(&mut node.engine, (link, self.now_ms), frames, &|_, _, _| false);
            assert!(wanted, "member {index} ended a link: {:?}", forwarder.status(&node.engine, self.now_ms));
        } else if writer.broken && notices {
            forwarder.handle_fault(&mut node.engine, link.member(), Some(link), "it broke".into(), self.now_ms);
        }
        self.hear(index);
    }

    fn forget_closed(&mut self) {
        self.connections.retain(|Connection(ends)| ends.iter().any(|end| end.open.is_some()));
    }
}
