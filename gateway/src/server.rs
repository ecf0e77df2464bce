//! Accepts connections, within a limit on their number and on how slowly they may speak.

pub mod admin;
mod routes;
mod timeouts;
mod tls;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tower_service::Service;

pub use tls::TlsListener;

use crate::runtime::let_others_catch_up;
use crate::state::Gateway;
use crate::telemetry::metrics::Counted;
use crate::web::HttpError;
use timeouts::TimedSocket;

/// Room for the largest tokens that identity providers issue.
const MAX_HEAD_BYTES: usize = 32 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// Closing a socket with unread input resets it, and the client would lose the refusal. So input is discarded for a
/// moment first, on this many sockets at most.
const LINGER_TIME: Duration = Duration::from_secs(1);
static LINGERING: Semaphore = Semaphore::const_new(256);

/// A connection is asked to close after one to two times this, so that new gateways get some of the traffic.
const MAX_AGE: Duration = Duration::from_mins(2);

impl Gateway {
    /// Serves until `stop` resolves, then gives running calls `grace` to finish.
    pub async fn serve(
        &'static self,
        listener: TcpListener,
        tls: Option<TlsListener>,
        stop: impl Future<Output = ()>,
        grace: Duration,
    ) {
        // The store's upkeep outlasts the listener, since calls that are finishing still need the store.
        let (pipeline, store) = (&self.pipeline, self.pipeline.store.clone());
        let _upkeep = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move { store.maintain().await }));
        tokio::select! {
            () = listen(self, &listener, tls.as_ref()) => {}
            () = pipeline.limits.buckets.sweep_forever() => {}
            () = pipeline.audit.count_omitted_forever() => {}
            () = stop => {}
        }
        self.drain();
        drop((listener, tls));
        self.closing.release();
        pipeline.tasks.finish_within(grace).await;
        pipeline.audit.flush().await;
    }
}

async fn listen(gateway: &'static Gateway, plain: &TcpListener, tls: Option<&TlsListener>) {
    let places = Arc::new(Semaphore::new(gateway.config.max_connections));
    let secure = async {
        if let Some(tls) = tls {
            tokio::join!(accept(gateway, &tls.listener, Some(tls), &places), tls.reload_forever());
        }
    };
    tokio::join!(accept(gateway, plain, None, &places), secure);
}

async fn accept(gateway: &'static Gateway, listener: &TcpListener, tls: Option<&TlsListener>, places: &Arc<Semaphore>) {
    let router = routes::router(gateway);
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        let _ = socket.set_nodelay(true);
        let router = router.clone();
        // Each kind is a task of its own, so that a plain connection does not carry the state of TLS.
        match (places.clone().try_acquire_owned(), tls.map(TlsListener::acceptor)) {
            (Ok(place), None) => _ = gateway.pipeline.tasks.spawn(attend(gateway, socket, router, place)),
            (Ok(place), Some(tls)) => {
                _ = gateway.pipeline.tasks.spawn(async move {
                    if let Ok(Ok(socket)) = timeout(gateway.config.header_timeout, tls.accept(socket)).await {
                        attend(gateway, socket, router, place).await;
                    }
                });
            }
            (Err(_), None) => _ = gateway.pipeline.tasks.spawn(turn_away(gateway, socket)),
            // A handshake would cost more than a full gateway can spare.
            (Err(_), Some(_)) => gateway.pipeline.metrics.count_refusal(StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}

async fn attend(
    gateway: &'static Gateway,
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    place: OwnedSemaphorePermit,
) {
    let refusal = serve(gateway, &mut socket, router).await;
    drop(place);
    close(gateway, socket, refusal).await;
}

async fn turn_away(gateway: &'static Gateway, socket: TcpStream) {
    // Clients take an answer that comes before their request for a broken connection.
    if let Ok(_lingering) = LINGERING.try_acquire() {
        let _ = timeout(LINGER_TIME, socket.peek(&mut [0])).await;
    }
    let words = "The gateway is at its limit of open connections. Try again shortly.";
    close(gateway, socket, Some((StatusCode::SERVICE_UNAVAILABLE, words.into()))).await;
}

/// Returns a refusal that the client is still owed.
async fn serve(
    gateway: &'static Gateway,
    socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
    router: Router,
) -> Option<(StatusCode, String)> {
    let _counted = Counted::new(&gateway.pipeline.metrics.connections);
    let retires = Instant::now() + MAX_AGE.mul_f64(1.0 + fastrand::f64());
    let (timed, phase) = TimedSocket::new(socket, gateway.config.header_timeout);
    let service = service_fn(|request| {
        let (serving, answer) = (phase.serve(), router.clone().call(request));
        async move {
            let Ok(mut response) = answer.await;
            let_others_catch_up().await;
            drop(serving);
            // Told in an answer, a client cannot send its next request into a connection that is closing.
            if gateway.is_draining() || retires <= Instant::now() {
                response.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
            }
            if response.status().is_client_error() || response.status().is_server_error() {
                gateway.pipeline.metrics.count_refusal(response.status());
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut connection =
        pin!(http1::Builder::new().max_header_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(timed), service));
    tokio::select! {
        biased;
        _ = &mut connection => {}
        () = gateway.closing.released() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    let limit = humantime::format_duration(gateway.config.header_timeout);
    phase
        .was_too_slow()
        .then(|| (StatusCode::REQUEST_TIMEOUT, format!("The request's headers did not arrive within {limit}.")))
}

async fn close(
    gateway: &Gateway,
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    refusal: Option<(StatusCode, String)>,
) {
    let lingering = LINGERING.try_acquire();
    let farewell = async {
        if let Some((status, words)) = refusal {
            gateway.pipeline.metrics.count_refusal(status);
            let body = HttpError::new(status, words).to_json().to_string();
            let head = format!(
                "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            );
            socket.write_all((head + &body).as_bytes()).await?;
        }
        socket.shutdown().await?;
        if lingering.is_ok() && !gateway.closing.is_released() {
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
        }
        std::io::Result::Ok(())
    };
    let _ = timeout(LINGER_TIME, farewell).await;
}
