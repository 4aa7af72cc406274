use tokio_util::task::AbortOnDropHandle;

/// Tasks that run one after another, so that two configurations of a bridge or a listener never run at once.
///
/// Dropping the chain aborts all its tasks at once, as a crash would. So nothing acts for a broker that has lost the
/// leadership.
#[derive(Default)]
pub struct TaskChain(Option<AbortOnDropHandle<()>>);

impl TaskChain {
    /// Must be called inside a tokio runtime.
    pub fn push(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        let before = std::mem::take(self);
        self.0 = Some(AbortOnDropHandle::new(tokio::spawn(async {
            before.finish().await;
            work.await;
        })));
    }

    pub fn is_busy(&self) -> bool {
        self.0.as_ref().is_some_and(|last| !last.is_finished())
    }

    pub async fn finish_all(chains: Vec<Self>) {
        for chain in chains {
            chain.finish().await;
        }
    }

    async fn finish(self) {
        if let Some(last) = self.0 {
            _ = last.await;
        }
    }
}
