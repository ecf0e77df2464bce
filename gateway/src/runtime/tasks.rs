//! Work that a shutdown waits for: connections, and writes that outlive theirs.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Default)]
pub struct Tasks {
    tracker: TaskTracker,
    /// Ends what is still running when the grace period is over, so that it is audited too.
    abandoned: CancellationToken,
}

impl Tasks {
    /// The task yields `None` if the grace period ends before its work does.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        self.tracker.spawn(self.abandoned.child_token().run_until_cancelled_owned(Box::pin(work)))
    }

    pub async fn finish_within(&self, grace: Duration) {
        self.tracker.close();
        if tokio::time::timeout(grace, self.tracker.wait()).await.is_err() {
            tracing::warn!(running = self.tracker.len(), "stopping before every call has finished");
            self.abandoned.cancel();
            self.tracker.wait().await;
        }
    }
}
