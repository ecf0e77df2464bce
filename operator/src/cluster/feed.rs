//! Streams the table to gateways that prove who they are.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, broadcast};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use toolberth_table::stream::{Ack, HEARTBEAT, Hello, Push, Stream, StreamError, TOKEN_AUDIENCE};
use toolberth_table::{Changes, Secret, Settings, Table, Update};

use super::Config;
use super::gateways::Gateways;

/// A gateway further behind than this starts over from a snapshot.
const BACKLOG: usize = 1024;
/// Strangers get this long, this many at a time, to show a token.
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
const HANDSHAKES: usize = 256;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
enum FeedError {
    #[error("it took too long to prove itself")]
    Slow,
    #[error("its token is not one of {0} for the audience {TOKEN_AUDIENCE}")]
    Stranger(String),
    #[error("its token cannot be reviewed: {0}")]
    Review(#[from] kube::Error),
    #[error("it fell too far behind")]
    Behind,
    #[error(transparent)]
    Stream(#[from] StreamError),
}

pub struct Feed {
    settings: Settings,
    published: Mutex<Published>,
    deltas: broadcast::Sender<(u64, Changes)>,
    gateways: Gateways,
    reviews: Api<TokenReview>,
    gateway_user: String,
}

struct Published {
    table: Table,
    revision: u64,
}

impl Feed {
    pub fn new(settings: Settings, gateways: Gateways, client: Client, config: &Config) -> Self {
        Self {
            settings,
            published: Mutex::new(Published { table: Table::default(), revision: 1 }),
            deltas: broadcast::Sender::new(BACKLOG),
            gateways,
            reviews: Api::all(client),
            gateway_user: format!("system:serviceaccount:{}:{}", config.namespace, config.gateway_service_account),
        }
    }

    /// Returns the revision that holds the changes.
    pub fn publish(&self, changes: Changes) -> u64 {
        let mut published = self.published.lock();
        if !changes.is_empty() {
            published.revision += 1;
            let changes = published.table.apply(changes);
            // It fails only when no gateway is connected, and the next one starts from a snapshot.
            let _ = self.deltas.send((published.revision, changes));
        }
        published.revision
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor) {
        let handshakes = Arc::new(Semaphore::new(HANDSHAKES));
        while let Ok(permit) = handshakes.clone().acquire_owned().await {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let (feed, tls) = (self.clone(), tls.clone());
            tokio::spawn(async move {
                let admitted = timeout(HANDSHAKE_TIME, feed.admit(socket, tls)).await.unwrap_or(Err(FeedError::Slow));
                drop(permit);
                match admitted {
                    Ok((stream, pod)) => {
                        tracing::info!(%peer, pod, "a gateway connected");
                        let Err(error) = feed.stream_to(stream, pod).await;
                        tracing::info!(%peer, %error, "a gateway disconnected");
                    }
                    Err(error) => tracing::warn!(%peer, %error, "refused a connection"),
                }
            });
        }
    }

    async fn admit(
        &self,
        socket: TcpStream,
        tls: TlsAcceptor,
    ) -> Result<(Stream<TlsStream<TcpStream>>, Option<String>), FeedError> {
        socket.set_nodelay(true).map_err(StreamError::from)?;
        let mut stream = Stream::new(tls.accept(socket).await.map_err(StreamError::from)?);
        let Hello { token } = stream.receive().await?;
        match self.review(&token).await {
            Ok(pod) => {
                stream.trust();
                Ok((stream, pod))
            }
            Err(error) => {
                stream.send(&Push::Refused("the token was not accepted; the operator's log says why".into())).await?;
                Err(error)
            }
        }
    }

    /// Returns the pod that the token is bound to, if any.
    async fn review(&self, token: &Secret) -> Result<Option<String>, FeedError> {
        let spec = TokenReviewSpec {
            audiences: Some(vec![TOKEN_AUDIENCE.to_owned()]),
            token: String::from_utf8_lossy(token.expose()).into_owned().into(),
        };
        let review =
            self.reviews.create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await?;
        let status = review.status.unwrap_or_default();
        let user = status.user.unwrap_or_default();
        let is_gateway = status.authenticated == Some(true)
            && status.audiences.unwrap_or_default().iter().any(|audience| audience == TOKEN_AUDIENCE)
            && user.username.as_ref() == Some(&self.gateway_user);
        if !is_gateway {
            return Err(FeedError::Stranger(self.gateway_user.clone()));
        }
        Ok(user
            .extra
            .unwrap_or_default()
            .remove("authentication.kubernetes.io/pod-name")
            .and_then(|mut names| names.pop()))
    }

    async fn stream_to(
        &self,
        mut stream: Stream<TlsStream<TcpStream>>,
        pod: Option<String>,
    ) -> Result<std::convert::Infallible, FeedError> {
        let connection = self.gateways.connect(pod);
        let (mut revision, mut update, mut deltas) = {
            let published = self.published.lock();
            (
                published.revision,
                Update::Snapshot(self.settings.clone(), published.table.contents()),
                self.deltas.subscribe(),
            )
        };
        loop {
            stream.send(&Push::Table { revision, update }).await?;
            connection.acknowledge(stream.receive::<Ack>().await?.revision);
            let changes;
            (revision, changes) = tokio::select! {
                delta = deltas.recv() => delta.map_err(|_| FeedError::Behind)?,
                () = sleep(HEARTBEAT) => (revision, Changes::default()),
                // A gateway only ever answers, so this is the end of its stream.
                unasked = stream.receive::<Ack>() => return Err(unasked.err().unwrap_or(StreamError::Closed).into()),
            };
            update = Update::Delta(changes);
        }
    }
}
