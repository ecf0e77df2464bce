//! Asks the identity providers at which people sign in which scopes they know.
//!
//! Clients ask the provider for every scope that a tenant advertises, and most providers refuse a sign-in over one that
//! they do not know. The compiler uses the answers to leave such scopes out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use http::header::ACCEPT;
use http::{Request, StatusCode};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use toolberth_outbound::{Client, Destination};
use toolberth_table::Trust;

const REFRESH_EVERY: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Provider {
    pub issuer: String,
    pub trust: Trust,
}

/// The parts of an OpenID discovery document that say which scopes exist.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub scopes_supported: BTreeSet<String>,
    token_endpoint: String,
}

impl Metadata {
    /// Keycloak lists every scope of its realm. Other providers may list only OpenID's own.
    pub fn is_keycloaks(&self) -> bool {
        self.token_endpoint.ends_with("/protocol/openid-connect/token") && !self.scopes_supported.is_empty()
    }
}

/// A provider's metadata, or `None` if the first attempt to read it has failed.
pub type Answer = (Provider, Option<Metadata>);

/// One task for each provider, however many tenants share it.
pub struct ProviderWatch {
    sender: mpsc::Sender<Answer>,
    tasks: HashMap<Provider, AbortOnDropHandle<()>>,
}

impl ProviderWatch {
    pub fn new() -> (Self, mpsc::Receiver<Answer>) {
        let (sender, answers) = mpsc::channel(16);
        (Self { sender, tasks: HashMap::new() }, answers)
    }

    pub fn follow_only(&mut self, providers: HashSet<Provider>) {
        self.tasks.retain(|provider, _| providers.contains(provider));
        for provider in providers {
            let start = |provider: &Provider| {
                AbortOnDropHandle::new(tokio::spawn(follow(provider.clone(), self.sender.clone())))
            };
            self.tasks.entry(provider).or_insert_with_key(start);
        }
    }
}

/// Reports each change. The last metadata is kept through an outage.
async fn follow(provider: Provider, sender: mpsc::Sender<Answer>) {
    let client = Client::new(&Destination { trust: provider.trust.clone(), ..Destination::default() });
    let mut reported: Option<Option<Metadata>> = None;
    loop {
        let fetched = fetch(&client, &provider.issuer).await;
        if let (Err(error), None) = (&fetched, &reported) {
            tracing::warn!(issuer = provider.issuer, error, "cannot read which scopes a provider knows; retrying");
        }
        let delay = if fetched.is_ok() { REFRESH_EVERY } else { RETRY_AFTER };
        let metadata = fetched.ok().or_else(|| reported.clone().flatten());
        if reported.replace(metadata.clone()).as_ref() != Some(&metadata) {
            let _ = sender.send((provider.clone(), metadata)).await;
        }
        tokio::time::sleep(delay).await;
    }
}

async fn fetch(client: &Client, issuer: &str) -> Result<Metadata, String> {
    let request = Request::get(format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')));
    let answer =
        client.fetch(request.header(ACCEPT, "application/json"), Vec::new().into(), MAX_DOCUMENT_BYTES, FETCH_TIME);
    match answer.await.map_err(|error| error.to_string())? {
        (StatusCode::OK, document) => serde_json::from_slice(&document).map_err(|error| error.to_string()),
        (status, _) => Err(format!("it answered HTTP {status}")),
    }
}
