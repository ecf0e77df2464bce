//! Accepts connections, within a limit on their number and on how slowly they may speak.

mod activity;
pub mod admin;
mod connection;
mod connections;
pub mod feed;
mod routes;
mod timeouts;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

pub use tls::TlsListener;

use crate::call::{end_idle_sessions_forever, expire_requests_forever};
use crate::front::state::Gateway;
use connection::{refuse_connection, serve_connection};
use connections::Connections;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

impl Gateway {
    /// Serves until `stop` resolves, then lets running calls finish until `grace_period` does.
    pub async fn serve(
        &'static self,
        listener: TcpListener,
        tls: Option<TlsListener>,
        stop: impl Future<Output = ()>,
        grace_period: impl Future<Output = ()>,
    ) {
        // The store's upkeep outlasts the listener, since calls that are finishing still need the store.
        let pipeline = &self.pipeline;
        let store = self.pipeline.store.clone();
        let _upkeep = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move { store.maintain().await }));
        tokio::select! {
            () = listen(self, &listener, tls.as_ref()) => {}
            () = pipeline.limits.buckets.sweep_forever() => {}
            () = pipeline.audit.count_omitted_forever() => {}
            () = end_idle_sessions_forever(&pipeline.sessions, &self.catalog) => {}
            () = expire_requests_forever(pipeline, &self.catalog) => {}
            () = stop => {}
        }
        self.drain();
        drop((listener, tls));
        self.closing.release();
        pipeline.tasks.finish_within(grace_period).await;
        pipeline.audit.flush().await;
    }
}

/// Accepts connections on the plain and TLS listeners for ever, under one connection limit. It also reloads the TLS
/// certificate, and evicts excess waiting connections.
///
/// The future is boxed so that its code is compiled in this crate, which is optimized for speed, and not in the caller's.
fn listen<'a>(gateway: &'static Gateway, plain: &'a TcpListener, tls: Option<&'a TlsListener>) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        let connections = Connections::new(gateway.config.max_connections);
        let secure = async {
            if let Some(tls) = tls {
                tokio::join!(accept(gateway, &tls.listener, Some(tls), &connections), tls.reload_forever());
            }
        };
        tokio::join!(accept(gateway, plain, None, &connections), secure, connections.trim_forever());
    })
}

/// The accept loop of one listener. It spawns a task to serve each connection, or refuses it at the connection limit.
async fn accept(
    gateway: &'static Gateway,
    listener: &TcpListener,
    tls: Option<&TlsListener>,
    connections: &Arc<Connections>,
) {
    let router = routes::router(gateway);
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        let _ = socket.set_nodelay(true);
        let router = router.clone();
        // Plain and TLS connections are spawned as different futures, so that a plain one does not carry TLS state.
        match (connections.admit().await, tls.map(TlsListener::acceptor)) {
            (Some(slot), None) => _ = gateway.pipeline.tasks.spawn(serve_connection(gateway, socket, router, slot)),
            (Some(slot), Some(tls)) => {
                _ = gateway.pipeline.tasks.spawn(async move {
                    let handshake = tokio::select! {
                        handshake = timeout(gateway.config.header_timeout, tls.accept(socket)) => handshake,
                        () = slot.activity.evicted.released() => return,
                    };
                    if let Ok(Ok(socket)) = handshake {
                        serve_connection(gateway, socket, router, slot).await;
                    }
                });
            }
            (None, None) => _ = gateway.pipeline.tasks.spawn(refuse_connection(gateway, socket)),
            // At the connection limit, drop a TLS connection with no 503: its handshake would cost too much.
            (None, Some(_)) => gateway.pipeline.metrics.count_refusal(StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}
