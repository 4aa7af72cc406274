//! Messages byte for byte, in any state. A large body is fetched a piece at a time.

use std::time::Duration;

use base64::prelude::*;
use http::StatusCode;
use tokio::time::{Instant, sleep};
use weir_config::Action;
use weir_config::admin::{Page, RawMessage, Selection};
use weir_config::audit::{self, AuditRecord};
use weir_engine::{BlobId, Chunk, JobAction, Listed, Message};

use super::audit::summary;
use super::caller::Caller;
use super::input::{self, Query};
use super::reply::{self, Failure, Response};
use super::selection;

const PAGE_MAX: u64 = 1000;
/// One piece joins chunks up to about this size.
const PIECE_BYTES: usize = 1 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn messages(caller: &Caller, selection: Selection) -> Result<Response, Failure> {
    let found = selection::locate(caller, &selection, Action::Browse).await?;
    let limit = selection.limit.unwrap_or(PAGE_MAX).clamp(1, PAGE_MAX);
    let report = found.run(caller, &selection, JobAction::List { bodies: true }, limit).await?;
    let record = caller.record(audit::EXPORT, summary(&serde_json::json!(selection)));
    caller.handle.audit(AuditRecord { messages: report.listed.len() as u64, ..record });
    let raw = |listed: Listed| {
        let amqp = BASE64_STANDARD.encode(listed.message?.sections());
        Some(RawMessage { sequence: listed.sequence, amqp, position: listed.metadata.blob.map(|_| 0) })
    };
    Ok(reply::json(&Page { items: report.listed.into_iter().filter_map(raw).collect(), next: report.next }))
}

pub(super) async fn piece(caller: &Caller, mut query: Query) -> Result<Response, Failure> {
    let mut number = |name| input::number(name, &query.take(name).unwrap_or_default());
    let (sequence, mut position) = (number("sequence")?, Some(number("position")?));
    let selection = Selection { sequences: Some(vec![sequence]), ..query.selection()? };
    let found = selection::locate(caller, &selection, Action::Browse).await?;
    let gone = || Failure::new(StatusCode::GONE, format!("no large message with the sequence {sequence} is there"));
    let report = found.run(caller, &selection, JobAction::List { bodies: false }, 1).await?;
    let blob = report.listed.first().and_then(|listed| listed.metadata.blob).ok_or_else(gone)?;
    caller.handle.add_to_trail(caller.record(audit::BROWSE, &selection.address));
    let mut bytes = Vec::new();
    while bytes.len() < PIECE_BYTES
        && let Some(at) = position
    {
        position = match read(caller, blob.id, at).await? {
            Chunk::Ready(chunk, next) => {
                bytes.extend_from_slice(chunk.body());
                Some(next)
            }
            Chunk::End => None,
            Chunk::Lost | Chunk::Reading => return Err(gone()),
        };
    }
    Ok(reply::json(&RawMessage { sequence, amqp: BASE64_STANDARD.encode(bytes), position }))
}

/// The chunk at `position`, and the position of the next.
pub(super) async fn chunk(caller: &Caller, blob: BlobId, position: u64) -> Result<Option<(Message, u64)>, Failure> {
    Ok(if let Chunk::Ready(chunk, next) = read(caller, blob, position).await? { Some((chunk, next)) } else { None })
}

async fn read(caller: &Caller, blob: BlobId, position: u64) -> Result<Chunk, Failure> {
    let began = Instant::now();
    loop {
        match caller.handle.call(move |core| core.engine_mut().browse_chunk(blob, position)).await? {
            Chunk::Reading if began.elapsed() < READ_TIMEOUT => sleep(began.elapsed() / 4).await,
            Chunk::Reading => return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the disk does not answer")),
            other => return Ok(other),
        }
    }
}
