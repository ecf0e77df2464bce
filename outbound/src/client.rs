use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri, header, request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::Instant;
use toolberth_table::Trust;
use tower_service::Service;

use crate::guard::{Guarded, Reach};

pub const USER_AGENT: &str = concat!("toolberth/", env!("CARGO_PKG_VERSION"));

/// Shorter than the keep-alive of common servers (gunicorn's is 2 s), so that a write rarely meets a connection
/// just as the other end closes it.
const IDLE_TIME: Duration = Duration::from_millis(1500);

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// All that decides whether two users may share connections.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Destination {
    pub reach: Reach,
    pub trust: Trust,
    /// The name that a certificate must have, if not the URL's host.
    pub server_name: Option<ServerName<'static>>,
}

/// A Service picks a pod for each connection, so new pods get traffic only through new connections.
const MAX_AGE: Duration = Duration::from_secs(30);

type Connections = legacy::Client<HttpsConnector<Guarded>, Full<Bytes>>;

struct Pool {
    /// With the time at which it is replaced.
    shared: ArcSwap<(Connections, Instant)>,
    connector: HttpsConnector<Guarded>,
}

/// One connection, and so one pod of a Service, for as long as the other end keeps it open.
pub struct Pinned {
    connector: HttpsConnector<Guarded>,
    sender: Option<http1::SendRequest<Full<Bytes>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", describe(&**cause))]
pub struct SendError {
    pub was_sent: bool,
    cause: Box<dyn Error + Send + Sync>,
}

impl SendError {
    pub fn is_refused(&self) -> bool {
        let mut causes = std::iter::successors(Some::<&(dyn Error + 'static)>(&*self.cause), |&error| error.source());
        causes.any(|cause| {
            cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
        })
    }
}

impl Pinned {
    pub async fn send(&mut self, mut request: Request<Full<Bytes>>) -> Result<Response<Incoming>, SendError> {
        let unsent = |cause: Box<dyn Error + Send + Sync>| SendError { was_sent: false, cause };
        let mut sender = self.sender.take();
        let is_open = if let Some(sender) = &mut sender { sender.ready().await.is_ok() } else { false };
        let sender = if let Some(sender) = sender.filter(|_| is_open) {
            sender
        } else {
            let socket = self.connector.call(request.uri().clone()).await.map_err(unsent)?;
            let (sender, connection) = http1::handshake(socket).await.map_err(|error| unsent(error.into()))?;
            tokio::spawn(connection);
            sender
        };
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        self.sender
            .insert(sender)
            .send_request(request)
            .await
            .map_err(|error| SendError { was_sent: true, cause: error.into() })
    }
}

#[derive(Clone)]
pub struct Client(Arc<Pool>);

/// Hands out one client for each kind of destination, for as long as someone holds it.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<Destination, Weak<Pool>>>);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FetchError(String);

impl Destination {
    /// With TLS, a Service's certificate must be for the name in the Host header.
    pub fn of_service(tls: Option<&Trust>, host_header: &str) -> Option<Self> {
        let Some(trust) = tls.cloned() else { return Some(Self::default()) };
        let host: http::uri::Authority = host_header.parse().ok()?;
        let server_name = ServerName::try_from(host.host().trim_matches(['[', ']']).to_owned()).ok()?;
        Some(Self { trust, server_name: Some(server_name), ..Self::default() })
    }
}

impl Clients {
    pub fn get(&self, destination: Destination) -> Client {
        let mut clients = self.0.lock();
        clients.get(&destination).and_then(Weak::upgrade).map_or_else(
            || {
                let client = Client::new(&destination);
                clients.retain(|_, pool| pool.strong_count() > 0);
                clients.insert(destination, Arc::downgrade(&client.0));
                client
            },
            Client,
        )
    }

    pub fn trusting(&self, trust: &Trust, reach: Reach) -> Client {
        self.get(Destination { reach, trust: trust.clone(), server_name: None })
    }
}

impl Client {
    pub fn new(destination: &Destination) -> Self {
        let roots = match &destination.trust {
            Trust::System => SYSTEM_ROOTS.clone(),
            Trust::Authorities(authorities) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(authorities.iter().map(|der| CertificateDer::from(der.expose())));
                Arc::new(roots)
            }
        };
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(tls_config(roots)).https_or_http();
        if let Some(name) = destination.server_name.clone() {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = tls.enable_http1().wrap_connector(Guarded(destination.reach));
        Self(Arc::new(Pool { shared: ArcSwap::new(connections(&connector)), connector }))
    }

    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, SendError> {
        let answer = {
            let shared = self.0.shared.load();
            if shared.1 <= Instant::now() {
                self.0.shared.compare_and_swap(&*shared, connections(&self.0.connector));
            }
            shared.0.request(request)
        };
        answer.await.map_err(|error| SendError { was_sent: !error.is_connect(), cause: error.into() })
    }

    pub fn pinned(&self) -> Pinned {
        Pinned { connector: self.0.connector.clone(), sender: None }
    }

    /// Sends a request and reads its whole answer, within limits on size and time.
    pub async fn fetch(
        &self,
        request: request::Builder,
        body: Bytes,
        max_bytes: usize,
        time: Duration,
    ) -> Result<(StatusCode, Bytes), FetchError> {
        let fetch = async {
            let request = request.header(header::USER_AGENT, USER_AGENT).body(Full::new(body))?;
            let (head, body) = self.send(request).await?.into_parts();
            Ok::<_, Box<dyn Error + Send + Sync>>((
                head.status,
                Limited::new(body, max_bytes).collect().await?.to_bytes(),
            ))
        };
        let answer =
            tokio::time::timeout(time, fetch).await.map_err(|_| FetchError(format!("no answer within {time:?}")))?;
        answer.map_err(|error| FetchError(describe(&*error)))
    }
}

fn connections(connector: &HttpsConnector<Guarded>) -> Arc<(Connections, Instant)> {
    let mut builder = legacy::Client::builder(TokioExecutor::new());
    Arc::new((
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIME).build(connector.clone()),
        Instant::now() + MAX_AGE,
    ))
}

pub fn tls_config(roots: impl Into<Arc<RootCertStore>>) -> ClientConfig {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

/// An error with its causes, which hold the useful part.
fn describe(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::serve::ListenerExt;

    use super::*;

    #[tokio::test]
    async fn a_busy_connection_is_replaced_when_it_is_old() {
        static ACCEPTED: AtomicUsize = AtomicUsize::new(0);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let counting = listener.tap_io(|_| {
            ACCEPTED.fetch_add(1, Ordering::Relaxed);
        });
        tokio::spawn(axum::serve(counting, axum::Router::new()).into_future());
        let client = Client::new(&Destination::default());
        for _ in 0..MAX_AGE.as_millis() * 3 / 2 / 100 {
            client.send(Request::get(&url).body(Full::default()).unwrap()).await.unwrap();
            tokio::time::pause();
            tokio::time::advance(Duration::from_millis(100)).await;
            tokio::time::resume();
        }
        assert!((2..20).contains(&ACCEPTED.load(Ordering::Relaxed)));
    }
}
