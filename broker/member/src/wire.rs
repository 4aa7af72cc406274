//! Sends and receives length-prefixed frames on a socket. An empty frame is a heartbeat.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use weir_format::Framing;

use crate::Frame;

/// The largest frame accepted. A message or a chunk takes under 1 MiB, so only an account of a million borrowed
/// messages comes near this.
const FRAME_BYTES_MAX: usize = 16 << 20;
const FRAMING: Framing = Framing::BigEndian;
const READ_BYTES: usize = 256 << 10;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Long enough for a busy machine, and short enough to find a member's new leader soon after its old one froze.
pub const SILENCE_MAX: Duration = Duration::from_secs(6);

/// Carries frames both ways until either fails. `deliver` returns whether to go on; nothing is read until it has.
pub async fn carry<F: Future<Output = bool>>(
    socket: impl AsyncRead + AsyncWrite,
    outgoing: UnboundedReceiver<Vec<Frame>>,
    deliver: impl Fn(Vec<Frame>) -> F,
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(socket);
    tokio::select! {
        read = read(reader, deliver) => read,
        written = write(writer, outgoing) => written,
    }
}

async fn write(mut socket: impl AsyncWrite + Unpin, mut outgoing: UnboundedReceiver<Vec<Frame>>) -> io::Result<()> {
    loop {
        let mut bytes = Vec::new();
        match timeout(HEARTBEAT, outgoing.recv()).await {
            Ok(Some(frames)) => {
                for frame in &frames {
                    encode(frame, &mut bytes);
                }
            }
            Ok(None) => return Ok(()),
            Err(_) => bytes.extend(0u32.to_be_bytes()),
        }
        socket.write_all(&bytes).await?;
        socket.flush().await?;
    }
}

pub fn encode(frame: &Frame, bytes: &mut Vec<u8>) {
    FRAMING.append(frame, bytes);
}

async fn read<F: Future<Output = bool>>(
    mut socket: impl AsyncRead + Unpin,
    deliver: impl Fn(Vec<Frame>) -> F,
) -> io::Result<()> {
    let mut input = Vec::new();
    loop {
        input.reserve(READ_BYTES);
        let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("it said nothing for {SILENCE_MAX:?}"));
        if timeout(SILENCE_MAX, socket.read_buf(&mut input)).await.map_err(silent)?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // TLS gives one record at a time, so read all that is ready and wake the core thread only once.
        while input.len() < READ_BYTES {
            tokio::select! {
                biased;
                more = socket.read_buf(&mut input) => if !matches!(more, Ok(1..)) { break },
                () = std::future::ready(()) => break,
            }
        }
        let (frames, used) = decode(&input)?;
        input.drain(..used);
        if !frames.is_empty() && !deliver(frames).await {
            return Ok(());
        }
    }
}

/// Decodes the complete frames at the front of `input`, and returns them with the number of bytes that they take.
pub fn decode(input: &[u8]) -> io::Result<(Vec<Frame>, usize)> {
    let (mut frames, mut rest) = (Vec::new(), input);
    while let Some((prefix, after)) = rest.split_first_chunk() {
        let length = FRAMING.length(*prefix);
        if length > FRAME_BYTES_MAX {
            return Err(io::Error::other(format!("a frame of {length} bytes is over the limit of {FRAME_BYTES_MAX}")));
        }
        let Some((body, after)) = after.split_at_checked(length) else { break };
        if length > 0 {
            frames.push(weir_format::decode(body).map_err(|_| io::Error::other("a frame is malformed"))?);
        }
        rest = after;
    }
    Ok((frames, input.len() - rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frame_is_taken_only_once_it_is_whole() {
        let mut bytes = vec![0; 4];
        encode(&Frame::Forget(vec![7, 300]), &mut bytes);
        let (frames, used) = decode(&bytes[..bytes.len() - 1]).unwrap();
        assert_eq!((frames.len(), used), (0, 4));
        let (frames, used) = decode(&bytes).unwrap();
        assert!(matches!(&frames[..], [Frame::Forget(numbers)] if *numbers == [7, 300]));
        assert_eq!(used, bytes.len());
    }

    #[test]
    fn oversized_or_malformed_frame_is_an_error() {
        assert!(decode(&[0x7f, 0, 0, 0]).unwrap_err().to_string().contains("over the limit"));
        assert!(decode(&[0, 0, 0, 1, 0x7f]).unwrap_err().to_string().contains("malformed"));
    }
}
