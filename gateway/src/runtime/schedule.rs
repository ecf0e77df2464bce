//! The order in which calls on one thread take their steps.

use std::pin::pin;
use std::task::Poll;

use tokio::time::{Instant, timeout_at};

/// Awaits `work` with a deadline, and returns `None` if the deadline passes first. No timer is made for work that is
/// ready at once, such as a small body that has arrived with its head.
pub async fn before<T>(deadline: impl FnOnce() -> Instant, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    match futures::poll!(&mut work) {
        Poll::Ready(outcome) => Some(outcome),
        Poll::Pending => Box::pin(timeout_at(deadline(), work)).await.ok(),
    }
}

/// Yields once to the thread's other tasks, and is called before a write to a socket. Under load, calls then take each
/// step in groups, and find its code in the processor's caches, from which the kernel's network code would have driven
/// it. Tokio's own yield would also wait for the next poll of the sockets.
pub async fn let_others_catch_up() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Awaits a request that a connection's own task sends, and lets the thread's other calls hand in theirs first, so that
/// all go out in one write. Tokio runs next whichever task was woken last, which would be the connection's, for this one
/// request. An empty task takes that place, and so sends the connection's to the back of the queue.
pub async fn sent_with_others<T>(request: impl Future<Output = T>) -> T {
    let mut request = pin!(request);
    if let Poll::Ready(outcome) = futures::poll!(&mut request) {
        return outcome;
    }
    tokio::spawn(async {});
    request.await
}
