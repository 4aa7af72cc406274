//! Lets the engine lead while this replica is the leader and a majority answers.
//!
//! The engine applies its own entries from memory, so the log must get all of them, in order, and no others. The engine
//! therefore starts to lead only once an empty entry has been applied, which shows that every earlier entry has been
//! too. It stops leading as soon as any proposal may have been lost.

use std::time::Duration;

use bytes::Bytes;
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::vote::leader_id_std::CommittedLeaderId;
use openraft::{Instant as _, ServerState};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use crate::context::{Context, LEASE, SILENCE_MAX};
use crate::types::{Batch, Raft};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub(crate) async fn run(context: &Context, raft: &Raft) {
    let mut server = raft.server_metrics();
    loop {
        let term = match leading_term(raft) {
            Some(term) if !context.state().stopping => term,
            _ => {
                if server.changed().await.is_err() {
                    return;
                }
                continue;
            }
        };
        tokio::select! {
            () = until_deposed(context, raft, term) => {}
            _ = lead(context, raft, term) => {}
        }
        context.host.follow();
        if context.state().serving_term.take().is_some() {
            context.publish_status();
        }
        sleep(RETRY_PAUSE).await;
    }
}

fn leading_term(raft: &Raft) -> Option<u64> {
    let server = raft.server_metrics();
    let server = server.borrow_watched();
    (server.state == ServerState::Leader && server.vote.committed).then_some(server.vote.leader_id.term)
}

/// Renews the engine's lease while a majority answers. Returns when this replica loses leadership or is cut off.
async fn until_deposed(context: &Context, raft: &Raft, term: u64) {
    let (mut server, began, mut confirmed) = (raft.server_metrics(), Instant::now(), None);
    while leading_term(raft) == Some(term) {
        let now = Instant::now();
        let silence = {
            let metrics = raft.metrics();
            let metrics = metrics.borrow_watched();
            let is_sole = metrics.membership_config.voter_ids().eq([context.id]);
            if is_sole { Some(Duration::ZERO) } else { metrics.last_quorum_acked.map(|at| at.elapsed()) }
        };
        confirmed = confirmed.max(silence.and_then(|silence| now.checked_sub(silence)));
        if let Some(confirmed) = confirmed
            && context.state().handed_over != Some(term)
        {
            context.host.renew_lease(confirmed + LEASE);
        }
        let is_cut_off = confirmed.unwrap_or(began).elapsed() > SILENCE_MAX;
        if is_cut_off || matches!(timeout(CHECK_INTERVAL, server.changed()).await, Ok(Err(_))) {
            return;
        }
    }
}

/// Makes the engine lead and forwards its proposals to Raft, until either of them stops.
async fn lead(context: &Context, raft: &Raft, term: u64) -> Option<()> {
    let applied = propose(raft, term, Bytes::new()).await?;
    if !applied.await {
        return None;
    }
    let (proposals, mut proposed) = mpsc::unbounded_channel();
    let begin = async {
        context.host.lead(term, proposals).await.ok()?;
        context.state().leader = None;
        context.state().serving_term = Some(term);
        context.publish_status();
        std::future::pending().await
    };
    let forward = async {
        loop {
            drop(propose(raft, term, proposed.recv().await?).await?);
        }
    };
    tokio::select! { ended = begin => ended, ended = forward => ended }
}

/// Completes when the entry is in the log, with a future that says whether the entry was applied.
///
/// openraft refuses an entry while it has not heard from a majority, but might accept the next one. So each entry must
/// be in the log before another is proposed.
async fn propose(raft: &Raft, term: u64, payload: Bytes) -> Option<impl Future<Output = bool> + use<>> {
    loop {
        let (responder, mut outcome) = ProgressResponder::complete_only();
        raft.write(Batch(payload.clone())).with_leader(CommittedLeaderId::new(term)).responder(responder).await.ok()?;
        // Requests are served in order, so after this one a refusal has been sent.
        raft.with_raft_state(|_| ()).await.ok()?;
        let early = futures::poll!(tokio::task::unconstrained(&mut outcome));
        match early {
            std::task::Poll::Ready(Ok(Err(_))) => sleep(RETRY_PAUSE).await,
            std::task::Poll::Ready(Err(_)) => return None,
            early => return Some(async move { early.is_ready() || matches!(outcome.await, Ok(Ok(_))) }),
        }
    }
}
