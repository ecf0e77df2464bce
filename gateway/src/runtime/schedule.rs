//! The order in which calls on one thread take their steps.

use std::task::Poll;

/// Goes to the back of the queue, before a write to a socket. Under load, calls then take each step in groups, and find
/// its code in the processor's caches, from which the kernel's network code would have driven it. Tokio's own yield would
/// also wait for the next poll of the sockets.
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
