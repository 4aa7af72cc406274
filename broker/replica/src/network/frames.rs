//! Sends and receives length-prefixed frames on a socket.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use weir_format::Framing;

/// The largest frame is a manifest, which takes about 50 bytes for each page of a backlog.
const FRAME_BYTES_MAX: usize = 1 << 30;
const FRAMING: Framing = Framing::LittleEndian;
/// A buffer that has grown past this is not kept.
const BUFFER_BYTES_MAX: usize = 4 << 20;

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
        let length = FRAMING.append(&value, &mut buffer);
        drop(value);
        check_length(length)?;
        self.socket.write_all(&buffer).await?;
        self.keep_buffer(buffer);
        self.socket.flush().await
    }
}

impl<S: AsyncRead + Unpin> Frames<S> {
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let prefix = self.socket.read_u32().await?.to_be_bytes();
        let length = FRAMING.length(prefix);
        check_length(length)?;
        let mut buffer = self.take_buffer();
        buffer.reserve(length.min(BUFFER_BYTES_MAX));
        while buffer.len() < length {
            if (&mut self.socket).take((length - buffer.len()) as u64).read_buf(&mut buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let value = weir_format::decode(&buffer).map_err(io::Error::other);
        self.keep_buffer(buffer);
        value
    }
}

fn check_length(length: usize) -> io::Result<()> {
    if length > FRAME_BYTES_MAX {
        return Err(io::Error::other(format!("a frame has {length} bytes, and may have {FRAME_BYTES_MAX}")));
    }
    Ok(())
}

pub(super) fn unexpected() -> io::Error {
    io::Error::other("the other replica has said something out of turn")
}
