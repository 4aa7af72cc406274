//! Copies the leader's checkpoint to a replica that the log can no longer bring up to date.

use std::io;
use std::time::Duration;

use openraft::Snapshot;
use tokio::time::{sleep, timeout};
use weir_store::{Export, Import, StoreError};

use super::connect::{Connection, connect};
use super::frames::unexpected;
use crate::context::Context;
use crate::format::{Ballot, Purpose, ReplicaId, Reply, Request};
use crate::identity::ordinal;
use crate::state_machine::Checkpoint;
use crate::types::{Raft, to_meta};

const RUN_BYTES: usize = 1 << 20;
/// The time allowed for one run of pages, which may include the sync of a segment on a busy disk.
const STEP_TIME_MAX: Duration = Duration::from_secs(20);
const INSTALL_TIME_MAX: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Returns the receiver's ballot once the receiver has installed the checkpoint, or has declined to.
pub(super) async fn send(context: &Context, to: ReplicaId, ballot: Ballot, export: Box<Export>) -> io::Result<Ballot> {
    context.state().checkpoint_copies.insert(to, export.manifest.covers.index);
    let dial = || connect(context, to, Purpose::Checkpoint { to });
    let Ok(connection) = dial().await else {
        // Holding the export while waiting would keep its segments from being deleted. Failing at once would be costly
        // too, because each new attempt reads the manifest.
        drop(export);
        while dial().await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
        return Err(io::Error::other("the checkpoint is out of date"));
    };
    tracing::info!(replica = ordinal(to), index = export.manifest.covers.index, "sending a checkpoint");
    let sent = stream(context, connection, ballot, export).await;
    if let Err(error) = &sent {
        context.state().checkpoint_copies.remove(&to);
        tracing::warn!(replica = ordinal(to), %error, "could not send the checkpoint");
        sleep(4 * RETRY_PAUSE).await;
    }
    sent
}

async fn stream(
    context: &Context,
    mut connection: Connection,
    ballot: Ballot,
    mut export: Box<Export>,
) -> io::Result<Ballot> {
    let mut request = Request::Checkpoint { ballot, manifest: Box::new(std::mem::take(&mut export.manifest)) };
    loop {
        timeout(STEP_TIME_MAX, connection.send(request)).await??;
        let run;
        (run, export) = context.on_disk(move |_| (export.read(RUN_BYTES), export)).await?;
        match run {
            Ok(run) if run.is_empty() => break,
            Ok(run) => request = Request::Pages(run.into()),
            Err(error) => {
                if let StoreError::Damaged { file, .. } = &error {
                    context.state().rebuild_cause = Some(format!("{file} is damaged"));
                }
                return Err(io::Error::other(error));
            }
        }
    }
    timeout(STEP_TIME_MAX, connection.send(Request::Install)).await??;
    match timeout(INSTALL_TIME_MAX, connection.receive()).await?? {
        Reply::Ballot(ballot) => Ok(ballot),
        _ => Err(unexpected()),
    }
}

pub(super) async fn receive(context: &Context, raft: &Raft, mut connection: Connection) -> io::Result<()> {
    let Request::Checkpoint { ballot, manifest } = timeout(STEP_TIME_MAX, connection.receive()).await?? else {
        return Err(unexpected());
    };
    let _only_one = timeout(STEP_TIME_MAX, context.importing.lock()).await?;
    let (meta, mut import) = (to_meta(&manifest.covers)?, Box::new(Import::new(&context.volume, *manifest)));
    let received = loop {
        let run = match timeout(STEP_TIME_MAX, connection.receive()).await {
            Ok(Ok(Request::Pages(run))) => run,
            Ok(Ok(Request::Install)) if import.is_complete() => break Ok(()),
            Ok(Err(error)) => break Err(error),
            Ok(Ok(_)) | Err(_) => break Err(unexpected()),
        };
        let written;
        (written, import) = context.on_disk(move |_| (import.write(&run), import)).await?;
        match written {
            Ok(()) => continue,
            Err(StoreError::Full { .. }) if context.host.store().checkpoint.index > 0 => {
                context.state().rebuild_cause =
                    Some("the volume has no room for the leader's messages beside its own".into())
            }
            Err(ref error) => context.note_fault(format!("cannot copy the leader's messages: {error}")),
        }
        break written.map_err(io::Error::other);
    };
    if received.is_err() {
        // Dropping the import deletes its files, which blocks on the disk.
        context.on_disk(move |_| drop(import)).await?;
        return received;
    }
    let snapshot = Snapshot { meta, snapshot: Checkpoint::Incoming(import) };
    let installed = raft.install_full_snapshot(ballot.into(), snapshot).await.map_err(io::Error::other)?;
    connection.send(Reply::Ballot(installed.vote.into())).await
}
