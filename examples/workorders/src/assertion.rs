//! Learns who is calling from the gateway's assertion, as any OAuth resource server would.

use std::time::{Duration, Instant};

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use parking_lot::Mutex;
use serde::Deserialize;

const FETCH_TIME: Duration = Duration::from_secs(5);
/// How long fetched keys are trusted, and how soon an unknown key may cause another fetch.
const KEEP_KEYS: Duration = Duration::from_mins(5);
const REFETCH_AFTER: Duration = Duration::from_secs(1);

pub struct Verifier {
    issuer: String,
    validation: Validation,
    client: reqwest::Client,
    keys: Mutex<Option<(JwkSet, Instant)>>,
}

impl Verifier {
    pub fn new(issuer: &str, audience: &str) -> Self {
        let mut validation = Validation::new(Algorithm::ES256);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[audience]);
        Self { issuer: issuer.to_owned(), validation, client: reqwest::Client::new(), keys: Mutex::default() }
    }

    /// The user that a valid token names.
    pub async fn user(&self, token: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct Claims {
            sub: String,
        }
        let key = self.key(&jsonwebtoken::decode_header(token).ok()?.kid?).await?;
        Some(jsonwebtoken::decode::<Claims>(token, &key, &self.validation).ok()?.claims.sub)
    }

    async fn key(&self, id: &str) -> Option<DecodingKey> {
        let is_fresh = |(keys, fetched): &(JwkSet, Instant)| {
            fetched.elapsed() < if keys.find(id).is_some() { KEEP_KEYS } else { REFETCH_AFTER }
        };
        if !self.keys.lock().as_ref().is_some_and(is_fresh) {
            let keys = self.fetch_keys().await.ok()?;
            *self.keys.lock() = Some((keys, Instant::now()));
        }
        DecodingKey::from_jwk(self.keys.lock().as_ref()?.0.find(id)?).ok()
    }

    async fn fetch_keys(&self) -> reqwest::Result<JwkSet> {
        #[derive(Deserialize)]
        struct Discovery {
            jwks_uri: String,
        }
        let get = |url: String| self.client.get(url).timeout(FETCH_TIME).send();
        let discovery: Discovery =
            get(format!("{}/.well-known/openid-configuration", self.issuer)).await?.json().await?;
        get(discovery.jwks_uri).await?.json().await
    }
}
