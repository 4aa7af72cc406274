use tokio_util::task::AbortOnDropHandle;

/// Tasks that each wait for the one before, so that a bridge or a listener never meets an earlier self.
///
/// Dropping it ends them all where they stand, as a crash would. So nothing acts for a leader that has been deposed.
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
