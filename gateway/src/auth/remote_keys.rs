//! An issuer's published keys: fetched when first needed, kept through outages, and refreshed.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use http::header::ACCEPT;
use http::{Request, StatusCode};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use toolberth_outbound::{Client, Clients, Reach};
use toolberth_table::Issuer;
use toolberth_table::keys::{KeyError, KeySet};
use url::Url;

use crate::runtime::unique_id;

/// How long a withdrawn key keeps working at most, while the issuer is reachable.
const REFRESH_EVERY: Duration = Duration::from_mins(5);
/// Tokens with unknown keys cause one fetch in this time, after a burst that lets a real rotation through at once.
const REFETCH_EVERY: Duration = Duration::from_secs(5);
const REFETCH_BURST: u32 = 3;
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("{0}: {1}")]
    Request(String, toolberth_outbound::FetchError),
    #[error("{0} answered {1}")]
    Status(String, StatusCode),
    #[error("the discovery document lacks issuer or a valid jwks_uri")]
    Discovery,
    #[error("the discovery document is that of issuer {0:.200?}; the tenant's url must equal it")]
    OtherIssuer(String),
    #[error("the discovery document names keys on another host without TLS; set jwksUrl to use them")]
    Insecure,
    #[error("the key set: {0}")]
    Keys(#[from] KeyError),
}

pub struct Edition {
    pub number: u64,
    pub keys: KeySet,
}

pub struct RemoteKeys {
    source: Arc<Source>,
    refresher: OnceLock<AbortOnDropHandle<()>>,
}

struct Source {
    issuer: String,
    keys_url: Option<String>,
    configured: Client,
    public: Client,
    current: ArcSwapOption<Edition>,
    fetching: Mutex<Fetches>,
}

#[derive(Default)]
struct Fetches {
    document: Bytes,
    last_ended: Option<Instant>,
    /// When the allowance for refetches is whole again.
    rested_at: Option<Instant>,
}

impl RemoteKeys {
    pub fn new(issuer: &Issuer, keys_url: Option<&str>, clients: &Clients) -> Self {
        let source = Source {
            issuer: issuer.url.clone(),
            keys_url: keys_url.map(str::to_owned),
            configured: clients.trusting(&issuer.trust, Reach::Configured),
            public: clients.trusting(&issuer.trust, Reach::Public),
            current: ArcSwapOption::empty(),
            fetching: Mutex::default(),
        };
        Self { source: Arc::new(source), refresher: OnceLock::new() }
    }

    pub fn current(&self) -> Option<Arc<Edition>> {
        self.source.current.load_full()
    }

    pub fn edition_number(&self) -> u64 {
        self.source.current.load().as_ref().map_or(0, |edition| edition.number)
    }

    /// The keys after a fetch, if one is allowed now. Concurrent requests share it.
    pub async fn refetch(&self) -> Option<Arc<Edition>> {
        self.refresher.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(self.source.clone().refresh_forever())));
        let (source, asked) = (self.source.clone(), Instant::now());
        // A task of its own, or a client could spend the allowance on fetches that it cancels.
        let fetch = tokio::spawn(async move {
            let mut fetches = source.fetching.lock().await;
            let rested_at = fetches.rested_at.map_or(asked, |at| at.max(asked)) + REFETCH_EVERY;
            if fetches.last_ended.is_none_or(|ended| ended < asked)
                && rested_at <= asked + REFETCH_EVERY * REFETCH_BURST
            {
                fetches.rested_at = Some(rested_at);
                source.update(&mut fetches).await;
            }
        });
        fetch.await.ok().and_then(|()| self.current())
    }
}

impl Source {
    async fn refresh_forever(self: Arc<Self>) {
        loop {
            sleep(REFRESH_EVERY).await;
            self.update(&mut *self.fetching.lock().await).await;
        }
    }

    async fn update(&self, fetches: &mut Fetches) {
        match self.fetch().await {
            Ok((document, keys)) if document != fetches.document => {
                if keys.is_empty() {
                    tracing::warn!(issuer = self.issuer, "an issuer publishes no usable key; its tokens are refused");
                }
                fetches.document = document;
                self.current.store(Some(Arc::new(Edition { number: unique_id(), keys })));
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(issuer = self.issuer, %error, "cannot fetch an issuer's keys; keeping the last ones");
            }
        }
        fetches.last_ended = Some(Instant::now());
    }

    async fn fetch(&self) -> Result<(Bytes, KeySet), FetchError> {
        let document = match &self.keys_url {
            Some(url) => get(&self.configured, url).await?,
            None => self.discover().await?,
        };
        let keys = KeySet::parse_published(&document)?;
        Ok((document, keys))
    }

    async fn discover(&self) -> Result<Bytes, FetchError> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
            jwks_uri: String,
        }
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let document = get(&self.configured, &url).await?;
        let Discovery { issuer, jwks_uri } = serde_json::from_slice(&document).map_err(|_| FetchError::Discovery)?;
        if issuer != self.issuer {
            return Err(FetchError::OtherIssuer(issuer));
        }
        let keys_url = Url::parse(&jwks_uri).map_err(|_| FetchError::Discovery)?;
        if Url::parse(&issuer).is_ok_and(|issuer| issuer.origin() == keys_url.origin()) {
            get(&self.configured, keys_url.as_str()).await
        } else if keys_url.scheme() == "https" {
            get(&self.public, keys_url.as_str()).await
        } else {
            Err(FetchError::Insecure)
        }
    }
}

async fn get(client: &Client, url: &str) -> Result<Bytes, FetchError> {
    let fetch = client.fetch(
        Request::get(url).header(ACCEPT, "application/json"),
        Bytes::new(),
        MAX_DOCUMENT_BYTES,
        FETCH_TIME,
    );
    match fetch.await.map_err(|error| FetchError::Request(url.to_owned(), error))? {
        (StatusCode::OK, document) => Ok(document),
        (status, _) => Err(FetchError::Status(url.to_owned(), status)),
    }
}
