//! A connection that carries many requests at once. It runs on its own, so an asker may give up at any moment.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::call::call;
use crate::context::Context;
use crate::format::{Purpose, ReplicaId, Reply, Request};

/// A connection that owes a reply for this long is given up, since a new one may well get through.
pub(super) const REPLY_TIME_MAX: Duration = Duration::from_secs(5);
const REDIAL_PAUSE: Duration = Duration::from_millis(150);

type Question = (Request, oneshot::Sender<Reply>);

pub(super) struct Pipe {
    /// Appends have a window, and heartbeats that pile up end the connection.
    questions: mpsc::UnboundedSender<Question>,
    task: JoinHandle<io::Result<()>>,
    /// Its hello names this format or a later one.
    pub format: u32,
}

impl Pipe {
    pub(super) fn open(context: Arc<Context>, to: ReplicaId) -> Self {
        let (questions, waiting) = mpsc::unbounded_channel();
        Self { questions, format: context.volume.format(), task: tokio::spawn(run(context, to, waiting)) }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.questions.is_closed()
    }

    /// The request takes its place in line now, not when the future is polled.
    pub(super) fn ask(&self, request: Request) -> impl Future<Output = Option<Reply>> + use<> {
        let (reply, answer) = oneshot::channel();
        _ = self.questions.send((request, reply));
        async { answer.await.ok() }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn run(context: Arc<Context>, to: ReplicaId, mut waiting: mpsc::UnboundedReceiver<Question>) -> io::Result<()> {
    let Ok(connection) = call(&context, to, Purpose::Raft { to }).await else {
        sleep(REDIAL_PAUSE).await;
        return Ok(());
    };
    let ((mut reading, mut writing), (asked, mut owed)) = (connection.split(), mpsc::unbounded_channel());
    let write = async {
        while let Some((request, reply)) = waiting.recv().await {
            _ = asked.send(reply);
            writing.send(request).await?;
        }
        Ok(())
    };
    let read = async {
        while let Some(reply) = owed.recv().await {
            let answer = timeout(REPLY_TIME_MAX, reading.receive()).await??;
            if context.state().heard.insert(to, Instant::now()).is_none() {
                context.publish();
            }
            _ = reply.send(answer);
        }
        Ok(())
    };
    tokio::select! { biased; ended = write => ended, ended = read => ended }
}
