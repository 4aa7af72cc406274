//! The engine as openraft's state machine, and the store's checkpoints as its snapshots.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{RaftSnapshotBuilder, Snapshot};
use weir_store::{Coverage, Export, Import};

use crate::context::Context;
use crate::types::{Types, to_logged, to_meta};

/// The engine is given this much to apply at a time, so that its thread never neglects its clients for long.
const APPLY_BYTES: usize = 1 << 20;

pub(crate) enum Checkpoint {
    /// The engine takes checkpoints by its own rules, and openraft is only told how far they reach.
    InStore,
    Outgoing(Box<Export>),
    Incoming(Box<Import>),
}

#[derive(Clone)]
pub(crate) struct StateMachine {
    context: Arc<Context>,
    applied: Coverage,
}

impl StateMachine {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { applied: context.host.store().checkpoint, context }
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Checkpoint;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        to_meta(&self.applied).map(|meta| (meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut committed: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut more = true;
        while more {
            let (mut entries, mut responders, mut bytes) = (Vec::new(), Vec::new(), 0);
            while more && bytes < APPLY_BYTES {
                let next = committed.try_next().await?;
                more = next.is_some();
                if let Some((entry, responder)) = next {
                    let entry = to_logged(entry);
                    self.applied.advance(&entry);
                    bytes += entry.length();
                    entries.push(entry);
                    if let Some(responder) = responder {
                        responders.push(responder);
                    }
                }
            }
            if !entries.is_empty() {
                self.context.host.apply(entries).await?;
            }
            for responder in responders {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, checkpoint: Checkpoint) -> io::Result<()> {
        let Checkpoint::Incoming(import) = checkpoint else {
            return Err(io::Error::other("the store's checkpoint is ahead of its engine"));
        };
        self.applied = import.covers().clone();
        self.context.host.install(*import).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Checkpoint>>> {
        let export = self.context.on_disk(Export::open).await?.map_err(io::Error::other)?;
        let meta = to_meta(&export.manifest.covers)?;
        if meta.last_log_id.is_none() {
            return Ok(None);
        }
        Ok(Some(Snapshot { meta, snapshot: Checkpoint::Outgoing(Box::new(export)) }))
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Checkpoint;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Checkpoint>> {
        // The engine may have taken a later checkpoint since this builder was made. openraft must not be told of
        // entries beyond those that the builder had applied.
        let checkpoint = self.context.host.store().checkpoint;
        let covers = if checkpoint.index <= self.applied.index { &checkpoint } else { &self.applied };
        Ok(Snapshot { meta: to_meta(covers)?, snapshot: Checkpoint::InStore })
    }
}
