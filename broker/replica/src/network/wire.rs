//! What replicas say to each other. A frame is its length in four bytes, little-endian, and then a value in postcard.
//!
//! The dialler sends a [`Hello`] and gets an [`Introduction`]. Every [`Request`] after that gets one [`Reply`], in order.

use std::io;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use weir_store::{Logged, Manifest};

use crate::identity::{GroupId, ReplicaId, ordinal};
use crate::types::{Ballot, Position};

/// It is the first field of a hello and of an introduction, whatever follows it. It also says which entries and
/// checkpoints a replica can read.
pub(super) const VERSION: u8 = 1;
const _: () = assert!(weir_store::FORMAT_VERSION == 1, "a new format needs a new version of the wire");
/// The largest frame is a manifest, which takes about 50 bytes for each page of a backlog.
const FRAME_BYTES_MAX: usize = 1 << 30;
/// A buffer that has grown past this is not kept.
const BUFFER_BYTES_MAX: usize = 4 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Hello {
    pub version: u8,
    pub group: Option<GroupId>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Purpose {
    Introduction,
    Raft { to: ReplicaId },
    Checkpoint { to: ReplicaId },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Introduction {
    pub version: u8,
    pub id: ReplicaId,
    pub group: Option<GroupId>,
    pub supersedes: Option<GroupId>,
    /// As its own list of peers has it.
    pub address: String,
    pub votes: bool,
    /// The ordinal of the leader that it hears.
    pub leader: Option<u8>,
    /// It knows of no damage to its store.
    pub sound: bool,
}

impl Introduction {
    pub(crate) fn leads(&self) -> bool {
        self.leader == Some(ordinal(self.id))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Append {
        ballot: Ballot,
        previous: Option<Position>,
        committed: Option<Position>,
        entries: Vec<Logged>,
    },
    /// A trial changes nothing, and only asks whether an election could be won.
    Vote {
        ballot: Ballot,
        last: Option<Position>,
        trial: bool,
        handed_over: bool,
    },
    HandOver {
        ballot: Ballot,
        to: ReplicaId,
        last: Option<Position>,
    },
    /// On a connection of its own, where its pages follow.
    Checkpoint {
        ballot: Ballot,
        manifest: Box<Manifest>,
    },
    Pages(Bytes),
    Install,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    /// The log does not have the previous entry.
    Conflict,
    /// The replica's own ballot: after an append, a higher one.
    Ballot(Ballot),
    Voted {
        ballot: Ballot,
        last: Option<Position>,
        granted: bool,
    },
}

/// One direction of a connection, or both.
pub(super) struct Frames<S> {
    socket: S,
    buffer: Vec<u8>,
}

impl<S> Frames<S> {
    pub(super) fn new(socket: S) -> Self {
        Self { socket, buffer: Vec::new() }
    }

    fn take_buffer(&mut self) -> Vec<u8> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        buffer
    }

    fn keep_buffer(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() <= BUFFER_BYTES_MAX {
            self.buffer = buffer;
        }
    }
}

impl<S: AsyncRead + AsyncWrite> Frames<S> {
    pub(super) fn split(self) -> (Frames<ReadHalf<S>>, Frames<WriteHalf<S>>) {
        let (reading, writing) = tokio::io::split(self.socket);
        (Frames::new(reading), Frames::new(writing))
    }
}

impl<S: AsyncWrite + Unpin> Frames<S> {
    pub(super) async fn send(&mut self, value: impl Serialize) -> io::Result<()> {
        let mut buffer = self.take_buffer();
        buffer.extend([0; 4]);
        postcard::to_io(&value, &mut buffer).map_err(io::Error::other)?;
        drop(value);
        let length = checked(buffer.len() - 4)? as u32;
        buffer[..4].copy_from_slice(&length.to_le_bytes());
        self.socket.write_all(&buffer).await?;
        self.keep_buffer(buffer);
        self.socket.flush().await
    }
}

impl<S: AsyncRead + Unpin> Frames<S> {
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let length = checked(self.socket.read_u32_le().await? as usize)?;
        let mut buffer = self.take_buffer();
        buffer.reserve(length.min(BUFFER_BYTES_MAX));
        while buffer.len() < length {
            if (&mut self.socket).take((length - buffer.len()) as u64).read_buf(&mut buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let value = postcard::from_bytes(&buffer).map_err(io::Error::other);
        self.keep_buffer(buffer);
        value
    }
}

fn checked(length: usize) -> io::Result<usize> {
    let too_long = || io::Error::other(format!("a frame has {length} bytes, and may have {FRAME_BYTES_MAX}"));
    (length <= FRAME_BYTES_MAX).then_some(length).ok_or_else(too_long)
}

pub(super) fn unexpected() -> io::Error {
    io::Error::other("the other replica has said something out of turn")
}
