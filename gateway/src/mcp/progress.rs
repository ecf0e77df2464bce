//! Answers a call with a stream, once there is progress to report.

use std::convert::Infallible;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::reply::Reply;

pub const QUEUE: usize = 32;

/// A call that reports nothing gets plain JSON, and keeps the HTTP status of its error.
pub async fn follow(token: Value, mut reports: mpsc::Receiver<Value>, mut call: BoxFuture<'static, Reply>) -> Reply {
    let (first, call) = tokio::select! {
        biased;
        Some(report) = reports.recv() => (report, call),
        reply = &mut call => match reports.try_recv() {
            Ok(report) => (report, Box::pin(std::future::ready(reply)) as BoxFuture<_>),
            Err(_) => return reply,
        },
    };
    let notification = move |mut report: Value| {
        report["progressToken"] = token.clone();
        Some(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": report}).to_string().into())
    };
    // The reports end when the call does, and its result must come after the last of them.
    let (done, result) = tokio::sync::oneshot::channel();
    let running = stream::once(async move { drop(done.send(call.await.into_json())) }).map(|()| None);
    let reported =
        stream::iter([first]).chain(stream::poll_fn(move |context| reports.poll_recv(context))).map(notification);
    let messages = stream::select(running, reported).chain(stream::once(async { result.await.ok().flatten() }));
    let events = messages
        .filter_map(std::future::ready)
        .map(|json| Event::default().event("message").data(String::from_utf8_lossy(&json).replace('\r', "")));
    Reply::Other(
        ([("x-accel-buffering", "no")], Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new()))
            .into_response(),
    )
}
