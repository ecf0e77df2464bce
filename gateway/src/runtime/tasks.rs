//! Work that a shutdown waits for: connections, and writes that outlive theirs.

use tokio::task::JoinHandle;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::heavy::{HEAVY_RUNTIME, HeavyFuture};
use super::latch::Latch;

/// The tasks that a graceful shutdown waits for, such as connections and the writes that outlive theirs.
#[derive(Default)]
pub struct Tasks {
    tracker: TaskTracker,
    stopping: Latch,
    /// Ends what is still running when the grace period is over, so that it is audited too.
    abandoned: Latch,
}

impl Tasks {
    /// Spawns a task that a graceful shutdown waits for. It yields `None` if the grace period ends before its work
    /// does.
    pub fn spawn<T: Send + 'static>(
        &'static self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        // The future is boxed, or the task would have room for it twice: as it is passed, and as it is polled.
        let work = Box::pin(work);
        self.tracker.spawn(async {
            tokio::select! {
                biased;
                () = self.abandoned.released() => None,
                outcome = work => Some(outcome),
            }
        })
    }

    /// Runs a future on the low-priority threads for heavy work, and awaits it. Dropping the returned future cancels
    /// it.
    pub async fn off_thread<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let task = AbortOnDropHandle::new(self.tracker.spawn_on(HeavyFuture::new(work), HEAVY_RUNTIME.handle()));
        task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// Resolves once a shutdown has begun, for work that should delay it less than a call may.
    pub async fn stopping(&self) {
        self.stopping.released().await;
    }

    /// Waits for all tasks to end at shutdown. Once `grace_period` resolves, it cancels those that `spawn` started.
    pub async fn finish_within(&self, grace_period: impl Future<Output = ()>) {
        self.stopping.release();
        self.tracker.close();
        tokio::select! {
            biased;
            () = self.tracker.wait() => return,
            () = grace_period => {}
        }
        tracing::warn!(running = self.tracker.len(), "stopping before every call has finished");
        self.abandoned.release();
        self.tracker.wait().await;
    }
}
