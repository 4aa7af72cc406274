//! openraft's calls to another replica.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, StreamAppendError, StreamAppendResult,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};

use super::checkpoint;
use super::pipeline::Pipeline;
use crate::context::Context;
use crate::format::{ReplicaId, Reply, Request};
use crate::state_machine::Checkpoint;
use crate::types::{Types, to_logged};

/// The most appends in flight to one follower. While the window is full, entries accumulate, and the next append
/// carries them together.
pub(super) const WINDOW: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

type RpcResult<T> = Result<T, RPCError<Types>>;

pub(crate) struct Network(pub Arc<Context>);

impl RaftNetworkFactory<Types> for Network {
    type Network = RaftClient;

    async fn new_client(&mut self, to: ReplicaId, _: &EmptyNode) -> RaftClient {
        RaftClient { context: self.0.clone(), to, pipeline: None, sends_entries: true }
    }

    async fn new_heartbeat_client(&mut self, to: ReplicaId, node: &EmptyNode) -> RaftClient {
        RaftClient { sends_entries: false, ..self.new_client(to, node).await }
    }
}

/// A client of one other replica. openraft makes one each for entries, heartbeats, votes and checkpoints, so that none
/// waits behind another.
pub(crate) struct RaftClient {
    context: Arc<Context>,
    to: ReplicaId,
    pipeline: Option<Pipeline>,
    sends_entries: bool,
}

fn no_answer() -> Unreachable<Types> {
    Unreachable::from_string("the replica does not answer")
}

/// Tells a replica that it has lost entries which it had acknowledged, so that it is rebuilt under a new identity.
/// openraft is not told, because Raft's safety rests on acknowledged entries never being lost.
async fn tell_reverted(context: Arc<Context>, to: ReplicaId) {
    if context.volume.format() >= 2 {
        let pipeline = Pipeline::open(context, to);
        pipeline.request(Request::Reverted).await;
    }
}

impl RaftClient {
    fn pipeline(&mut self) -> &Pipeline {
        // Only a new hello tells the other end that entries of a newer format are coming.
        if let Some(pipeline) = &self.pipeline
            && (pipeline.is_closed() || pipeline.format < self.context.volume.format())
        {
            self.pipeline = None;
        }
        self.pipeline.get_or_insert_with(|| Pipeline::open(self.context.clone(), self.to))
    }

    fn append(
        &mut self,
        append: AppendEntriesRequest<Types>,
    ) -> impl Future<Output = RpcResult<StreamAppendResult<Types>>> + use<> {
        let previous = append.prev_log_id;
        let last = append.entries.last().map(|entry| entry.log_id).or(previous);
        // openraft purges no entry that it is sending, and falls back to a checkpoint only after a failure. So an
        // append of entries that are due to be purged is made to fail.
        let is_too_old = self.sends_entries && previous.map_or(0, |id| id.index) < self.context.state().purge_target;
        let acknowledged = self.context.state().acknowledged_by(self.to, append.vote.leader_id.term);
        let request = Request::Append {
            ballot: append.vote.into(),
            previous: previous.map(Into::into),
            committed: append.leader_commit.map(Into::into),
            entries: append.entries.into_iter().map(to_logged).collect(),
        };
        let reply = if is_too_old { None } else { Some(self.pipeline().request(request)) };
        let (context, to) = (self.context.clone(), self.to);
        async move {
            let reply = reply.ok_or_else(no_answer)?;
            match (reply.await, previous) {
                (Some(Reply::Done), _) => Ok(Ok(last)),
                (Some(Reply::Conflict), Some(previous)) if previous.index <= acknowledged => {
                    tell_reverted(context, to).await;
                    Err(no_answer().into())
                }
                (Some(Reply::Conflict), Some(previous)) => Ok(Err(StreamAppendError::Conflict(previous))),
                (Some(Reply::Ballot(higher)), _) => Ok(Err(StreamAppendError::HigherVote(higher.into()))),
                _ => Err(no_answer().into()),
            }
        }
    }

    async fn request_vote(&mut self, vote: VoteRequest<Types>, pre_vote: bool) -> RpcResult<VoteResponse<Types>> {
        let (ballot, last) = (vote.vote.into(), vote.last_log_id.map(Into::into));
        match self
            .pipeline()
            .request(Request::Vote { ballot, last, pre_vote, handed_over: vote.leadership_transfer })
            .await
        {
            Some(Reply::Voted { ballot, last, granted }) => {
                Ok(VoteResponse { vote: ballot.into(), vote_granted: granted, last_log_id: last.map(Into::into) })
            }
            _ => Err(no_answer().into()),
        }
    }
}

impl RaftNetworkV2<Types> for RaftClient {
    type SnapshotData = Checkpoint;

    async fn append_entries(
        &mut self,
        append: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<Types>> {
        Ok(match self.append(append).await? {
            Ok(_) => AppendEntriesResponse::Success,
            Err(StreamAppendError::Conflict(_)) => AppendEntriesResponse::Conflict,
            Err(StreamAppendError::HigherVote(higher)) => AppendEntriesResponse::HigherVote(higher),
        })
    }

    fn stream_append<'s, S>(
        &'s mut self,
        appends: S,
        _: RPCOption,
    ) -> BoxFuture<'s, RpcResult<BoxStream<'s, RpcResult<StreamAppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move { Ok(appends.map(move |append| self.append(append)).buffered(WINDOW).boxed()) })
    }

    async fn vote(&mut self, vote: VoteRequest<Types>, _: RPCOption) -> RpcResult<VoteResponse<Types>> {
        self.request_vote(vote, false).await
    }

    async fn pre_vote(&mut self, vote: VoteRequest<Types>, _: RPCOption) -> RpcResult<VoteResponse<Types>> {
        self.request_vote(vote, true).await
    }

    async fn transfer_leader(
        &mut self,
        transfer: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<Types>> {
        let (ballot, to) = ((*transfer.from_leader()).into(), *transfer.to_node_id());
        let last = transfer.last_log_id().copied().map(Into::into);
        match self.pipeline().request(Request::HandOver { ballot, to, last }).await {
            Some(_) => Ok(Ok(())),
            None => Err(no_answer().into()),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Checkpoint>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Checkpoint::Outgoing(export) = snapshot.snapshot else { return Err(no_answer().into()) };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = checkpoint::send(&self.context, self.to, vote.into(), export) => {
                sent.map(|ballot| SnapshotResponse::new(ballot.into())).map_err(|_| no_answer().into())
            }
        }
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(RETRY_PAUSE)))
    }
}
