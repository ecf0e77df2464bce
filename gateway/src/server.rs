//! Accepts connections, within a limit on their number and on how slowly they may speak.

mod body;
mod origin;
mod paced;
mod routes;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tower_service::Service;

pub use origin::Origin;

use crate::Gateway;
use crate::mcp::RpcError;
use crate::metrics::Counted;
use paced::Paced;

/// Room for the largest tokens that identity providers issue.
const MAX_HEAD_BYTES: usize = 32 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// Closing a socket with unread input resets it, and the client would lose the refusal. So input is discarded for a
/// moment first, on this many sockets at most.
const LINGER_TIME: Duration = Duration::from_secs(1);
static LINGERING: Semaphore = Semaphore::const_new(256);

pub async fn accept(gateway: &Arc<Gateway>, listener: TcpListener) {
    let router = routes::router(gateway.clone());
    let places = Arc::new(Semaphore::new(gateway.config.max_connections));
    loop {
        let mut socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        let (place, router, shared) = (places.clone().try_acquire_owned(), router.clone(), gateway.clone());
        gateway.tasks.spawn(gateway.abandoned.clone().run_until_cancelled_owned(async move {
            let refusal = match place {
                Ok(_place) => serve(&shared, &mut socket, router).await,
                Err(_) => Some((
                    StatusCode::SERVICE_UNAVAILABLE,
                    "The gateway is at its limit of open connections. Try again shortly.".into(),
                )),
            };
            close(&shared, socket, refusal).await;
        }));
    }
}

/// Returns a refusal that the client is still owed.
async fn serve(gateway: &Gateway, socket: &mut TcpStream, router: Router) -> Option<(StatusCode, String)> {
    let _counted = Counted::new(&gateway.metrics.connections);
    socket.set_nodelay(true).ok()?;
    let (paced, phase) = Paced::new(socket, gateway.config.header_timeout);
    let service = service_fn(|request| {
        let (serving, answer) = (phase.serve(), router.clone().call(request));
        async move {
            let Ok(response) = answer.await;
            drop(serving);
            if response.status().is_client_error() || response.status().is_server_error() {
                gateway.metrics.count_refusal(response.status());
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut connection =
        pin!(http1::Builder::new().max_header_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(paced), service));
    tokio::select! {
        biased;
        _ = &mut connection => {}
        () = gateway.closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    let limit = humantime::format_duration(gateway.config.header_timeout);
    phase
        .was_too_slow()
        .then(|| (StatusCode::REQUEST_TIMEOUT, format!("The request's headers did not arrive within {limit}.")))
}

async fn close(gateway: &Gateway, mut socket: TcpStream, refusal: Option<(StatusCode, String)>) {
    let lingering = LINGERING.try_acquire();
    let farewell = async {
        if let Some((status, words)) = refusal {
            gateway.metrics.count_refusal(status);
            // Clients take an answer that comes before their request for a broken connection.
            if status == StatusCode::SERVICE_UNAVAILABLE && lingering.is_ok() {
                let _ = timeout(LINGER_TIME / 2, socket.peek(&mut [0])).await;
            }
            let body = RpcError::http(status, words).to_json(None).to_string();
            let head = format!(
                "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            );
            socket.write_all((head + &body).as_bytes()).await?;
        }
        socket.shutdown().await?;
        if lingering.is_ok() && !gateway.closing.is_cancelled() {
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
        }
        std::io::Result::Ok(())
    };
    let _ = timeout(LINGER_TIME, farewell).await;
}
