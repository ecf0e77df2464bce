//! Keeps asking each set's source what it offers.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::header::{ACCEPT, AUTHORIZATION};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use toolberth_crds::{ConfigMapKey, Reason};
use toolberth_outbound::Client;
use toolberth_outbound::mcp::upstream::Upstream;

use super::mcp;
use super::own_token::OwnToken;
use super::source::{SourceEndpoint, SourceLocation, SourceSettings};
use crate::offer::{MAX_DOCUMENT_BYTES, Offer, has_volatile_samples, hex_digest, without_samples};
use crate::report::Finding;
use crate::resource::Key;

const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
/// The longest wait before a source is polled again after a failed poll.
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// How many fetches in a row, each on a new connection, must agree before a set adopts a change of its source.
/// During a rolling update, old and new pods serve different documents, and tools must not flap.
const AGREEING_FETCHES_TO_ADOPT: usize = 5;
/// How many refreshes in a row must see a recently replaced document before a set adopts that document again.
/// Such a return may only be an old pod's answer.
const REFRESHES_TO_GO_BACK: usize = 6;
/// How many recently adopted offers a poller remembers, to notice that a source has gone back to one of them.
const REMEMBERED_OFFERS: usize = 4;
/// The permit to parse a source's document.
/// Documents are parsed one at a time, since each can take a hundred megabytes.
static PARSING: Semaphore = Semaphore::const_new(1);

/// The result of polling an `AgentToolSet`'s source once: what it offers, or why it cannot be read.
pub struct Offered {
    pub set: Key,
    pub discovery: Arc<SourceSettings>,
    pub offer: Result<Arc<Offer>, Finding>,
}

/// The background tasks that poll the sources of `AgentToolSet` resources, one for each set.
pub struct Followers {
    cluster: Option<kube::Client>,
    sender: mpsc::Sender<Offered>,
    tasks: HashMap<Key, AbortOnDropHandle<()>>,
}

impl Followers {
    pub fn new(cluster: Option<kube::Client>) -> (Self, mpsc::Receiver<Offered>) {
        let (sender, offers) = mpsc::channel(16);
        (Self { cluster, sender, tasks: HashMap::new() }, offers)
    }

    /// Restarts the polling task of each changed set with its new settings, or stops the task where they are `None`.
    pub fn update(&mut self, changes: Vec<(Key, Option<Arc<SourceSettings>>)>) {
        for (set, discovery) in changes {
            self.tasks.remove(&set);
            if let Some(discovery) = discovery {
                let follower = SourcePoller {
                    set: set.clone(),
                    discovery,
                    cluster: self.cluster.clone(),
                    read: None,
                    adopted: VecDeque::new(),
                    returns: 0,
                    token: OwnToken::default(),
                };
                self.tasks.insert(set, AbortOnDropHandle::new(tokio::spawn(follower.run(self.sender.clone()))));
            }
        }
    }
}

/// The state of the background task that polls one `AgentToolSet`'s source.
struct SourcePoller {
    set: Key,
    discovery: Arc<SourceSettings>,
    cluster: Option<kube::Client>,
    /// The digest of the bytes that were last parsed, and the offer made from them.
    read: Option<(String, Arc<Offer>)>,
    /// The fingerprints of recently adopted offers, newest first.
    adopted: VecDeque<String>,
    /// How many refreshes in a row have seen the source go back to an earlier offer.
    returns: usize,
    token: OwnToken,
}

impl SourcePoller {
    /// Polls the source for ever, and sends each result that differs from the last one sent.
    async fn run(mut self, sender: mpsc::Sender<Offered>) {
        let mut current = None;
        let mut sent = None;
        loop {
            let offer = self.poll_debounced(current.as_ref()).await;
            current = offer.clone().ok().or(current);
            let delay = if offer.is_ok() { self.discovery.every } else { self.discovery.every.min(RETRY_AFTER) };
            if sent.replace(offer.clone()).as_ref() != Some(&offer) {
                let _ = sender.send(Offered { set: self.set.clone(), discovery: self.discovery.clone(), offer }).await;
            }
            tokio::time::sleep(delay).await;
        }
    }

    /// Polls the source, and returns its new offer once repeated fetches agree on it. Until then, returns `current`.
    async fn poll_debounced(&mut self, current: Option<&Arc<Offer>>) -> Result<Arc<Offer>, Finding> {
        let offer = self.fetch_offer().await?;
        let shape = fingerprint(&offer);
        let returns = std::mem::take(&mut self.returns);
        if let Some(current) = current.filter(|_| {
            matches!(
                self.discovery.place,
                SourceLocation::Document(_) | SourceLocation::Mcp(..) | SourceLocation::Reflection(_)
            )
        }) {
            if self.adopted.front() == Some(&shape) {
                return Ok(current.clone());
            }
            for _ in 1..AGREEING_FETCHES_TO_ADOPT {
                if fingerprint(&*self.fetch_offer().await?) != shape {
                    return Ok(current.clone());
                }
            }
            if self.adopted.contains(&shape) && returns + 1 < REFRESHES_TO_GO_BACK {
                self.returns = returns + 1;
                return Ok(current.clone());
            }
        }
        self.adopted.push_front(shape);
        self.adopted.truncate(REMEMBERED_OFFERS);
        Ok(offer)
    }

    /// Fetches the source once and parses it. Bytes that have not changed are not parsed again.
    async fn fetch_offer(&mut self) -> Result<Arc<Offer>, Finding> {
        let name = self.discovery.place.name();
        let unavailable = |problem: String| {
            Finding::new(
                Reason::SourceUnavailable,
                format!("{name} cannot be read: {problem}. It is tried again, and any earlier tools are kept."),
            )
        };
        let fetched = tokio::time::timeout(FETCH_TIMEOUT, self.fetch())
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {FETCH_TIMEOUT:?}")));
        let bytes = fetched.map_err(unavailable)?;
        let digest = hex_digest(&bytes);
        if let Some((_, offer)) = self.read.as_ref().filter(|(known, _)| *known == digest) {
            return Ok(offer.clone());
        }
        let turn = PARSING.acquire().await;
        let discovery = self.discovery.clone();
        let reading = tokio::task::spawn_blocking(move || (discovery.read(&bytes), turn).0);
        let offer = reading.await.map_err(|_| unavailable("reading it failed".into()))??;
        Ok(self.read.insert((digest, offer)).1.clone())
    }

    /// Reads the source on a new connection, which may reach another pod.
    async fn fetch(&mut self) -> Result<Vec<u8>, String> {
        let mut place = self.discovery.place.clone();
        if let SourceLocation::Document(endpoint)
        | SourceLocation::Mcp(endpoint, _)
        | SourceLocation::Reflection(endpoint) = &mut place
            && let Some(client) = &endpoint.client
        {
            endpoint.headers.insert(AUTHORIZATION, self.token.authorization(client).await?);
        }
        self.fetch_from(&place).await.inspect_err(|_| self.token.invalidate())
    }

    /// Fetches a source's raw bytes: a document, gRPC descriptors, or an MCP server's list of tools.
    async fn fetch_from(&self, place: &SourceLocation) -> Result<Vec<u8>, String> {
        match place {
            SourceLocation::InFiles(bytes) => Ok(bytes.to_vec()),
            SourceLocation::Reflection(endpoint) => endpoint.reflect().await,
            SourceLocation::ConfigMap(ConfigMapKey { name, key }) => {
                let config_map = match &self.cluster {
                    Some(cluster) => kube::Api::<ConfigMap>::namespaced(cluster.clone(), &self.set.namespace)
                        .get_opt(name)
                        .await
                        .map_err(|_| "the API server does not give it")?,
                    None => None,
                };
                let bytes = config_map.and_then(|ConfigMap { data, binary_data, .. }| {
                    let text = data.and_then(|mut data| data.remove(&key.0));
                    text.map(String::into_bytes).or_else(|| Some(binary_data?.remove(&key.0)?.0))
                });
                bytes.ok_or_else(|| format!("there is no ConfigMap {name} with the key {key}"))
            }
            SourceLocation::Document(SourceEndpoint { uri, headers, peer, has_discovery_auth, .. }) => {
                let request = http::Request::get(uri).header(ACCEPT, "application/json, application/yaml, */*;q=0.8");
                let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
                match Client::new(peer)
                    .fetch(request, Vec::new().into(), MAX_DOCUMENT_BYTES, FETCH_TIMEOUT)
                    .await
                    .map_err(|error| error.to_string())?
                {
                    (StatusCode::OK, bytes) => Ok(bytes.into()),
                    (status, _) => Err(mcp::refusal(status, *has_discovery_auth)),
                }
            }
            SourceLocation::Mcp(SourceEndpoint { uri, headers, peer, has_discovery_auth, .. }, _) => {
                let mut server = Upstream::new(Client::new(peer), uri.clone(), headers.clone(), MAX_DOCUMENT_BYTES);
                mcp::list(&mut server, *has_discovery_auth).await
            }
        }
    }
}

/// Hashes an offer, to detect changes. Example and default values that services generate afresh are left out.
fn fingerprint(offer: &Offer) -> String {
    let digest = |part: Value| hex_digest(without_samples(part, has_volatile_samples).to_string().as_bytes());
    let definitions: Vec<String> = offer.definitions.iter().map(|definition| digest(json!(definition))).collect();
    digest(json!([definitions, offer.skipped, offer.excluded, offer.unmatched]))
}
