//! The broker's `listenerThreads`: a pool of permits that can be resized while in use, and that serves waiters in
//! order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

#[derive(Clone, Default)]
pub(crate) struct Threads(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    size: u32,
    used: u32,
    waiters: VecDeque<oneshot::Sender<Thread>>,
}

/// A permit from the pool, which is returned when this is dropped.
pub(crate) struct Thread(Option<Threads>);

impl Threads {
    /// Shrinking interrupts nothing: permits in use beyond the new size disappear as they are returned.
    pub(crate) fn resize(&self, size: u32) {
        let mut pool = self.lock();
        pool.size = size;
        self.serve(&mut pool);
    }

    pub(crate) fn used(&self) -> u32 {
        self.lock().used
    }

    pub(crate) fn free(&self) -> u32 {
        let pool = self.lock();
        pool.size.saturating_sub(pool.used)
    }

    /// Queues for a permit. The receiver has it at once if one is free, and dropping the receiver leaves the queue.
    pub(crate) fn acquire(&self) -> oneshot::Receiver<Thread> {
        let (waiter, answer) = oneshot::channel();
        let mut pool = self.lock();
        pool.waiters.retain(|waiter| !waiter.is_closed());
        pool.waiters.push_back(waiter);
        self.serve(&mut pool);
        answer
    }

    fn serve(&self, pool: &mut Pool) {
        while pool.used < pool.size
            && let Some(waiter) = pool.waiters.pop_front()
        {
            match waiter.send(Thread(Some(self.clone()))) {
                Ok(()) => pool.used += 1,
                // The waiter has left. This permit was never counted, and its `Drop` would take the lock that is held
                // here.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Pool> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some(threads) = &self.0 {
            let mut pool = threads.lock();
            pool.used -= 1;
            threads.serve(&mut pool);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_thread_goes_to_the_first_who_still_waits_and_only_within_the_size() {
        let threads = Threads::default();
        threads.resize(2);
        let [mut first, mut second, gone, mut third, mut fourth] = std::array::from_fn(|_| threads.acquire());
        let (first, second) = (first.try_recv().unwrap(), second.try_recv().unwrap());
        drop(gone);
        threads.resize(1);
        drop(first);
        assert!(third.try_recv().is_err());
        drop(second);
        assert!(fourth.try_recv().is_err());
        drop(third);
        assert!(fourth.try_recv().is_ok());
        assert_eq!((threads.used(), threads.free()), (0, 1));
    }
}
