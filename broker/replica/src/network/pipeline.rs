//! A connection with many requests in flight. It runs as its own task, so a caller may stop waiting at any moment.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::connect::connect;
use crate::context::Context;
use crate::format::{Purpose, ReplicaId, Reply, Request};

/// A connection that owes a reply for this long is given up, since a new one may well get through.
pub(super) const REPLY_TIME_MAX: Duration = Duration::from_secs(5);
const REDIAL_PAUSE: Duration = Duration::from_millis(150);

type QueuedRequest = (Request, oneshot::Sender<Reply>);

pub(super) struct Pipeline {
    /// The channel needs no bound. Appends are limited by their window, and heartbeats can pile up only until the
    /// connection times out.
    requests: mpsc::UnboundedSender<QueuedRequest>,
    task: JoinHandle<io::Result<()>>,
    /// The connection's hello states this format or a later one.
    pub format: u32,
}

impl Pipeline {
    pub(super) fn open(context: Arc<Context>, to: ReplicaId) -> Self {
        let (requests, waiting) = mpsc::unbounded_channel();
        Self { requests, format: context.volume.format(), task: tokio::spawn(run(context, to, waiting)) }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.requests.is_closed()
    }

    /// The request is queued by this call, not when the future is polled.
    pub(super) fn request(&self, request: Request) -> impl Future<Output = Option<Reply>> + use<> {
        let (reply, answer) = oneshot::channel();
        _ = self.requests.send((request, reply));
        async { answer.await.ok() }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn run(
    context: Arc<Context>,
    to: ReplicaId,
    mut waiting: mpsc::UnboundedReceiver<QueuedRequest>,
) -> io::Result<()> {
    let Ok(connection) = connect(&context, to, Purpose::Raft { to }).await else {
        sleep(REDIAL_PAUSE).await;
        return Ok(());
    };
    let (mut reading, mut writing) = connection.split();
    let (sent, mut awaiting_reply) = mpsc::unbounded_channel();
    let write = async {
        while let Some((request, reply)) = waiting.recv().await {
            _ = sent.send(reply);
            writing.send(request).await?;
        }
        Ok(())
    };
    let read = async {
        while let Some(reply) = awaiting_reply.recv().await {
            let answer = timeout(REPLY_TIME_MAX, reading.receive()).await??;
            if context.state().heard.insert(to, Instant::now()).is_none() {
                context.publish_status();
            }
            _ = reply.send(answer);
        }
        Ok(())
    };
    tokio::select! { biased; ended = write => ended, ended = read => ended }
}
