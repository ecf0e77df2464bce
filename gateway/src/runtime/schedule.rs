//! When, and on which threads, a call's work is done.

use std::task::Poll;

use tokio::sync::Semaphore;

static HEAVY_WORK: Semaphore = Semaphore::const_new(2);

/// Heavy work leaves the threads that serve other calls, and waits for one of a few of its own.
pub async fn compute<T>(is_heavy: bool, work: impl FnOnce() -> T) -> T {
    if !is_heavy {
        return work();
    }
    let _turn = HEAVY_WORK.acquire().await;
    tokio::task::block_in_place(work)
}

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
