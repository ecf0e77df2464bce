//! The gateway as a client of the tenant's provider: it sends a browser there, and learns who came back.

mod error;
mod person;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolberth_outbound::Clients;
use toolberth_outbound::oauth::{Metadata, Object, ProviderError, Vendor, split_scopes};
use toolberth_table::{Dialect, SignIn};
use url::Url;

pub use error::UpstreamError;

use super::code_flow::{CodeFlow, is_from_issuer};
use super::pkce::random_text;
use crate::identity::auth::{Authenticator, DiscoveryCache, SignedIn};
use crate::identity::session::{Person, ProviderTokens};
use crate::runtime::Throttle;
use error::identity_missing;

/// The rate limit on redeeming authorization codes. Anyone can bring a made-up code, and each costs a request to the
/// identity provider.
const CODES_PER_SECOND: u32 = 50;
/// The burst of the rate limit on authorization codes that are redeemed at the provider.
const CODE_BURST: u32 = 100;
const STORE_RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(200)).without_max_times();

/// The secrets of one authorization request to the identity provider: `state`, `nonce` and the PKCE verifier.
#[derive(Clone, Serialize, Deserialize)]
pub struct AuthorizationSecrets {
    #[serde(flatten)]
    pub flow: CodeFlow,
    nonce: String,
}

impl AuthorizationSecrets {
    pub fn new() -> Self {
        Self { flow: CodeFlow::new(), nonce: random_text() }
    }
}

/// The gateway's OpenID Connect client at a tenant's identity provider.
pub struct ProviderClient {
    spec: SignIn,
    redirect_uri: String,
    discovery: DiscoveryCache,
    authenticator: Arc<Authenticator>,
    signed_in: SignedIn,
    codes: Throttle,
}

impl ProviderClient {
    pub fn new(
        spec: &SignIn,
        redirect_uri: String,
        authenticator: &Arc<Authenticator>,
        signed_in: &SignedIn,
        clients: &Clients,
    ) -> Self {
        Self {
            spec: spec.clone(),
            redirect_uri,
            discovery: DiscoveryCache::new(&signed_in.verifier.reader.issuer, clients),
            authenticator: authenticator.clone(),
            signed_in: signed_in.clone(),
            codes: Throttle::new(CODES_PER_SECOND, CODE_BURST),
        }
    }

    /// What the provider is, by its URL or else by its metadata, if that can be had.
    pub async fn vendor(&self) -> Option<Vendor> {
        match Vendor::of_url(&Url::parse(&self.spec.issuer).ok()?) {
            None => Vendor::of_metadata(&*self.discovery.metadata().await.ok()?),
            known => known,
        }
    }

    /// Whether a person's new refresh token ends their earlier one.
    pub async fn keeps_one_refresh_token(&self) -> Result<bool, ProviderError> {
        Ok(self.keeps_one_refresh_token_by(&*self.discovery.metadata().await?))
    }

    fn keeps_one_refresh_token_by(&self, metadata: &Metadata) -> bool {
        self.spec.has_one_refresh_token || Vendor::of_metadata(metadata) == Some(Vendor::Dex)
    }

    /// The URL of the provider's authorization endpoint, with the parameters of this sign-in, to send the browser to.
    pub async fn authorization_url(
        &self,
        attempt: &AuthorizationSecrets,
        wants_other_account: bool,
    ) -> Result<Url, UpstreamError> {
        let metadata = self.discovery.metadata().await?;
        let own = [
            ("client_id", &*self.spec.client.id),
            ("redirect_uri", &self.redirect_uri),
            ("scope", &Vec::from_iter(self.scopes(&metadata)).join(" ")),
            ("nonce", &attempt.nonce),
            ("prompt", &if wants_other_account { self.prompt_for_other_account(&metadata) } else { String::new() }),
        ];
        let configured = self.spec.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Ok(attempt.flow.start(&metadata.endpoint("authorization_endpoint")?, &[], configured.chain(own)))
    }

    /// The `prompt` with which the provider lets a person who is signed in there choose another account. Several
    /// providers refuse `select_account`, and Entra ID refuses two values.
    fn prompt_for_other_account(&self, metadata: &Metadata) -> String {
        let has_chooser = matches!(self.spec.dialect, Dialect::Entra | Dialect::Google)
            || metadata.list("prompt_values_supported").any(|value| value == "select_account");
        let needs_consent = self.spec.dialect != Dialect::Entra
            && self.spec.parameters.get("prompt").is_some_and(|prompt| prompt.contains("consent"));
        format!(
            "{}{}",
            if has_chooser { "select_account" } else { "login" },
            if needs_consent { " consent" } else { "" }
        )
    }

    /// The scopes to ask the provider for: the tenant's, `openid`, and `offline_access` if wanted and supported.
    fn scopes(&self, metadata: &Metadata) -> BTreeSet<String> {
        let offline =
            (self.spec.asks_for_offline_access && metadata.lists_offline_access()).then_some("offline_access");
        self.spec.scopes.iter().map(String::as_str).chain(offline).chain(["openid"]).map(str::to_owned).collect()
    }

    /// Redeems an authorization code at the identity provider, verifies the ID token, and returns who has signed in.
    /// `iss` is the parameter of RFC 9207 that came with the code.
    pub async fn redeem(
        &self,
        attempt: &AuthorizationSecrets,
        code: &str,
        iss: Option<&str>,
    ) -> Result<Person, UpstreamError> {
        let _permit = self.codes.admit().ok_or(UpstreamError::Busy)?;
        let metadata = self.discovery.metadata().await?;
        let is_promised = metadata.has_flag("authorization_response_iss_parameter_supported");
        if !is_from_issuer(iss, &self.spec.issuer, is_promised) {
            return Err(UpstreamError::OtherSender);
        }
        let grant = attempt.flow.redemption(code, &self.redirect_uri);
        let answer = self.discovery.provider.post(&metadata, "token_endpoint", &self.spec.client, &grant).await?;
        let id_claims = self.id_claims(&answer).await?.ok_or_else(|| identity_missing("gives no ID token"))?;
        if text(&id_claims, "nonce") != Some(&attempt.nonce) {
            return Err(identity_missing("gives an ID token that is for another sign-in"));
        }
        // Okta lists every scope that it has granted. Entra ID leaves out OpenID's own, and spells others anew.
        let granted = text(&answer, "scope").filter(|_| self.spec.dialect == Dialect::Okta);
        let mut tokens = ProviderTokens {
            scopes: Some(
                granted.map_or_else(|| self.scopes(&metadata), |list| split_scopes(list).into_iter().collect()),
            ),
            refresh: text(&answer, "refresh_token").map(str::to_owned),
            sub: text(&id_claims, "sub").unwrap_or_default().to_owned(),
            ..ProviderTokens::default()
        };
        if tokens.refresh.is_some() && self.keeps_one_refresh_token_by(&metadata) {
            self.share_token(tokens.clone()).await;
        }
        let userinfo = match self.userinfo(&metadata, &answer).await {
            Err(ProviderError::Refused(_)) => None,
            other => other?,
        };
        tokens.has_userinfo = userinfo.is_some();
        self.person(&answer, id_claims, userinfo, tokens).await
    }

    /// Hands a new refresh token to the person's other sessions. The provider has ended theirs by now, however this
    /// sign-in goes on, so while the store is away the token is kept and stored later.
    async fn share_token(&self, tokens: ProviderTokens) {
        let sessions = self.signed_in.sessions.clone();
        let share = async move || sessions.share_token(&tokens).await;
        if share().await.is_err() {
            tokio::spawn(async move { (|| share()).retry(STORE_RETRIES).await });
        }
    }

    /// Uses the provider's refresh token to update a person's tokens and claims. Even on failure, `person` has the
    /// refresh token to use next time.
    pub async fn refresh(&self, person: &mut Person) -> Result<(), UpstreamError> {
        let metadata = self.discovery.metadata().await?;
        let answer = self.refresh_tokens(&metadata, &person.tokens).await?;
        if let Some(next) = text(&answer, "refresh_token") {
            person.tokens.refresh = Some(next.to_owned());
        }
        let id_claims = self.id_claims(&answer).await?.unwrap_or_else(|| self.lasting_claims(person));
        let userinfo = if person.tokens.has_userinfo { self.userinfo(&metadata, &answer).await? } else { None };
        let renewed = self.person(&answer, id_claims, userinfo, person.tokens.clone()).await?;
        if renewed.subject != person.subject {
            return Err(identity_missing("now gives this person another subject"));
        }
        *person = Person { name: renewed.name.or(person.name.take()), ..renewed };
        Ok(())
    }

    /// Presents a refresh token. Only Entra ID and Okta are sent `scope`: without it, Entra ID refuses an application's
    /// own scopes, and Okta promises no ID token. Both refuse a scope that the sign-in did not have.
    async fn refresh_tokens(&self, metadata: &Metadata, tokens: &ProviderTokens) -> Result<Object, ProviderError> {
        let mut scopes = self.scopes(metadata);
        scopes.retain(|scope| {
            matches!(self.spec.dialect, Dialect::Entra | Dialect::Okta)
                && tokens.scopes.as_ref().is_none_or(|granted| granted.contains(scope))
        });
        let scope = Vec::from_iter(scopes).join(" ");
        let token = tokens.refresh.as_deref().unwrap_or_default();
        let grant = [("grant_type", "refresh_token"), ("refresh_token", token), ("scope", &scope)];
        let provider = &self.discovery.provider;
        match provider.post(metadata, "token_endpoint", &self.spec.client, &grant).await {
            Err(ProviderError::Refused("invalid_scope")) if !scope.is_empty() => {
                provider.post(metadata, "token_endpoint", &self.spec.client, &grant[..2]).await
            }
            outcome => outcome,
        }
    }
}

/// The value of a JSON object's field, if that is a string and not empty.
fn text<'a>(object: &'a Object, field: &str) -> Option<&'a str> {
    object.get(field).and_then(Value::as_str).filter(|text| !text.is_empty())
}
