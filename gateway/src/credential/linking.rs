//! The two steps by which a person links an account: to the destination's authorization server, and back with a code.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolberth_outbound::oauth::destination::{Endpoints, TokenEndpoint};
use toolberth_outbound::oauth::{ProviderError, known_error_code};
use url::Url;

use super::account::{Account, LinkedAccount};
use super::link_request::LinkRequest;
use crate::identity::oauth::{CodeFlow, is_from_issuer};
use crate::store::{Change, Store, Unavailable};

/// How long a person has to finish linking an account at the destination's authorization server.
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(15);

/// A pending OAuth authorization to link an account, kept in the store until the browser comes back with a code.
#[derive(Serialize, Deserialize)]
struct LinkAttempt {
    #[serde(flatten)]
    flow: CodeFlow,
    /// A secret of the browser session that began the attempt, so that no other browser can finish it.
    browser: String,
    terms: String,
    endpoint: TokenEndpoint,
    issuer: Option<String>,
    names_issuer: bool,
    #[serde(default)]
    scopes: Vec<String>,
    #[serde(default)]
    resumption: Option<Resumption>,
}

/// The console's form that a person left in order to link their account, and gets back afterwards.
#[derive(Serialize, Deserialize)]
pub struct Resumption {
    pub tool: String,
    pub json: String,
    pub is_from_fields: bool,
}

impl Resumption {
    /// Arguments longer than this are not kept in the store.
    const MAX_JSON_BYTES: usize = 32 << 10;

    pub fn new(tool: &str, json: &str, is_from_fields: bool) -> Self {
        let json = if json.len() <= Self::MAX_JSON_BYTES { json } else { "" };
        Self { tool: format!("{tool:.128}"), json: json.to_owned(), is_from_fields }
    }
}

/// The OAuth authorization response with which a destination has redirected the browser back to the gateway.
pub struct AuthorizationResponse<'a> {
    pub state: Option<&'a str>,
    pub code: Option<&'a str>,
    pub error: Option<&'a str>,
    pub issuer: Option<&'a str>,
}

/// Why an account could not be linked or unlinked, in words for the person.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The authorization response matches no current attempt of this person in this browser.
    #[error("This answer belongs to no attempt of yours in this browser, or that attempt is over. Start again.")]
    Stale,
    #[error("The destination gave no permission ({0}).")]
    Declined(&'static str),
    #[error("The destination {0}. If that lasts, tell your administrator.")]
    Destination(#[from] ProviderError),
    #[error("The gateway's store is unavailable. Try again later.")]
    Store,
}

impl From<Unavailable> for LinkError {
    fn from(Unavailable: Unavailable) -> Self {
        Self::Store
    }
}

impl Account {
    /// Prepares the request that would link this account now.
    pub async fn link_request(&self, store: &Store) -> Result<LinkRequest, LinkError> {
        let earlier = self.read(store).await?.1.and_then(|grant| grant.scopes).map(|scopes| scopes.asked);
        Ok(LinkRequest::new(&self.destination, earlier).await?)
    }

    /// Starts the authorization code flow that links this account, and returns the authorization URL to send the
    /// browser to. The new attempt replaces any earlier one for the account.
    pub async fn begin_link(
        &self,
        store: &Store,
        browser: &str,
        resumption: Option<Resumption>,
    ) -> Result<Url, LinkError> {
        let LinkRequest { flow, url, endpoints, scopes } = self.link_request(store).await?;
        let Endpoints { token: endpoint, issuer, names_issuer, .. } = endpoints;
        let browser = browser.to_owned();
        let attempt =
            LinkAttempt { flow, browser, terms: self.terms(), endpoint, issuer, names_issuer, scopes, resumption };
        let key = self.key("linking");
        let sealed = self.vault.sealer.seal(&key, &attempt);
        while !store.swap(&[&Change::set(&key, store.get::<String>(&key).await?.0, &sealed, ATTEMPT_LIFETIME)]).await? {
        }
        Ok(url)
    }

    /// Checks an authorization response against the stored attempt, redeems its code, and stores the account's tokens.
    pub async fn finish_link(
        &self,
        store: &Store,
        browser: &str,
        answer: AuthorizationResponse<'_>,
    ) -> Result<(LinkedAccount, Option<Resumption>), LinkError> {
        let key = self.key("linking");
        let (stored, attempt) = self.vault.read::<LinkAttempt>(store, &key).await?;
        let is_own = |attempt: &LinkAttempt| {
            Some(&*attempt.flow.state) == answer.state && attempt.browser == browser && attempt.terms == self.terms()
        };
        let LinkAttempt { flow, endpoint, issuer, names_issuer, scopes, resumption, .. } =
            attempt.filter(is_own).ok_or(LinkError::Stale)?;
        if !store.swap(&[&Change::remove(&key, stored)]).await? {
            return Err(LinkError::Stale);
        }
        if issuer.is_some_and(|issuer| !is_from_issuer(answer.issuer, &issuer, names_issuer)) {
            return Err(ProviderError::Unusable("has sent you back from another issuer than its own".into()).into());
        }
        let code =
            answer.code.ok_or_else(|| LinkError::Declined(known_error_code(answer.error.unwrap_or_default())))?;
        let parameters = flow.redemption(code, &self.destination.redirect_uri);
        let tokens = self.destination.client.ask(&endpoint, &parameters).await?;
        if !tokens.may_be_personal {
            let words = "has issued no bearer token of your own, but one of another type, such as a bot's";
            return Err(ProviderError::Unusable(words.into()).into());
        }
        Ok((self.store_new_grant(store, endpoint, scopes, tokens).await?, resumption))
    }
}
