//! How a client learns where to get a token: RFC 9728 metadata, and the challenges that point to it.

use std::collections::BTreeSet;

use http::HeaderValue;
use serde_json::{Value, json};
use toolberth_table::{Authentication, Claim, Issuer, Settings, Tenant};

use super::caller::Caller;
use super::error::AuthError;

/// The longest list of advertised scopes that a challenge carries, since proxies refuse long headers. Past this,
/// clients take the scopes from the protected resource metadata instead.
const MAX_SCOPE_BYTES: usize = 2048;

/// The refusal of a request's access token: a message, and the `WWW-Authenticate` header that says how to get a token
/// that will do.
#[derive(Clone, Debug)]
pub struct Challenge {
    pub problem: TokenProblem,
    pub words: String,
    pub header: Option<HeaderValue>,
}

/// The kind of problem with a request's access token, which decides the HTTP status of the refusal.
#[derive(Clone, Copy, Debug)]
pub enum TokenProblem {
    MissingOrInvalid,
    Malformed,
    /// The token cannot be checked, since its issuer, the issuer's keys or the store is unavailable.
    Uncheckable,
    InsufficientScope,
}

/// Builds one endpoint's `WWW-Authenticate` challenges and its OAuth protected resource metadata (RFC 9728).
pub struct Challenges {
    resource: String,
    metadata_url: String,
    issuers: Vec<String>,
    /// The first advertised issuer, if clients get their tokens directly from it and not through the gateway's sign-in.
    provider: Option<Issuer>,
    unknown_scopes: BTreeSet<String>,
    advertised: Vec<String>,
    /// Whether an `insufficient_scope` challenge names only the advertised scopes. True if the tenant lists those
    /// itself, and tokens get their scopes from roles, which no client can ask for.
    asks_only_for_advertised: bool,
    /// Whether the gateway is the tenant's authorization server. Its challenges then name the advertised scopes too,
    /// since some clients replace their scopes with a challenge's, and the gateway drops any that a person lacks.
    signs_people_in: bool,
}

impl Challenges {
    /// Prepares the challenges for the endpoint at `url`, which is the tenant's own or that of one of its views.
    pub fn new(tenant: &str, url: &str, settings: &Settings, spec: &Tenant, advertised: &[String]) -> Self {
        let all = match &spec.authentication {
            Authentication::Anonymous => &[][..],
            Authentication::Issuers(issuers) => issuers,
        };
        // Offer a cluster's issuer only if there is no provider: nobody signs in at a cluster, and clients go to the
        // first server listed.
        let has_provider = all.iter().any(Issuer::is_provider);
        let is_offered = |issuer: &&Issuer| issuer.is_provider() || !has_provider && issuer.service_accounts.is_some();
        let offered: Vec<_> = all.iter().filter(is_offered).collect();
        let mut issuers: Vec<String> = offered.iter().map(|issuer| issuer.url.clone()).collect();
        issuers.dedup();
        let signs_people_in = spec.sign_in.is_some();
        issuers.splice(..0, signs_people_in.then(|| settings.sign_in_issuer(tenant)));
        let names_scopes = |claim: &Claim| ["scope", "scp"].iter().any(|word| claim.0.to_lowercase().contains(word));
        let reads_only_roles = offered.first().is_some_and(|first| !first.scope_claims.iter().any(names_scopes));
        let origin = &settings.public_url;
        let mut challenges = Self {
            asks_only_for_advertised: reads_only_roles && spec.advertised_scopes.is_some() && !signs_people_in,
            signs_people_in,
            // A provider knows one audience for the tenant, so only the gateway can issue a token for a view.
            resource: if signs_people_in { url.to_owned() } else { settings.endpoint_url(tenant) },
            metadata_url: format!("{origin}/.well-known/oauth-protected-resource{}", &url[origin.len()..]),
            issuers,
            provider: offered.first().filter(|_| !signs_people_in).copied().cloned(),
            unknown_scopes: spec.unknown_scopes.iter().cloned().collect(),
            advertised: Vec::new(),
        };
        challenges.advertised = challenges.to_ask_for(advertised.iter()).collect();
        challenges
    }

    /// Maps scopes to the names by which a client requests them from the identity provider. Leaves out those that the
    /// provider does not know, for which it would refuse the whole sign-in.
    fn to_ask_for<'a>(&self, scopes: impl Iterator<Item = &'a String>) -> impl Iterator<Item = String> {
        let known = scopes.filter(|scope| !self.unknown_scopes.contains(*scope));
        known.map(|scope| {
            self.provider.as_ref().map_or_else(|| scope.clone(), |provider| provider.scope_to_ask_for(scope))
        })
    }

    /// The endpoint's protected resource metadata (RFC 9728). `None` for a tenant that needs no token, or accepts only
    /// API keys.
    pub fn metadata(&self) -> Option<Value> {
        let mut metadata = json!({
            "resource": self.resource,
            "authorization_servers": self.issuers,
            "bearer_methods_supported": ["header"],
        });
        if !self.advertised.is_empty() {
            metadata["scopes_supported"] = json!(self.advertised);
        }
        (!self.issuers.is_empty()).then_some(metadata)
    }

    /// The challenge for a request whose token is missing, invalid or cannot be checked.
    pub fn unauthenticated(&self, error: AuthError) -> Challenge {
        let (problem, code, words) = match error {
            AuthError::Missing => {
                (TokenProblem::MissingOrInvalid, None, "Send an access token as Authorization: Bearer TOKEN")
            }
            AuthError::Invalid(words) => (TokenProblem::MissingOrInvalid, Some("invalid_token"), words),
            AuthError::Malformed => {
                (TokenProblem::Malformed, Some("invalid_request"), "Send one Authorization header, in ASCII")
            }
            AuthError::KeysUnavailable => return uncheckable("its issuer's keys cannot be fetched"),
            AuthError::StoreUnavailable => return uncheckable("the gateway's store is unavailable"),
            AuthError::IssuerUnavailable => return uncheckable("its issuer cannot be asked about it"),
        };
        let scope = Some(self.advertised.join(" ")).filter(|scope| scope.len() <= MAX_SCOPE_BYTES).unwrap_or_default();
        Challenge { problem, words: format!("{words}."), header: self.header(code.map(|code| (code, words)), &scope) }
    }

    /// The `insufficient_scope` challenge for a token that lacks some of the `needed` scopes. It has no header if the
    /// person does not hold them, since a client would then send them through one sign-in after another.
    pub fn insufficient_scope<'a>(&self, caller: &Caller, needed: impl Iterator<Item = &'a String>) -> Challenge {
        let needed: BTreeSet<&String> = needed.collect();
        let lacking: Vec<&str> =
            needed.iter().map(|scope| scope.as_str()).filter(|scope| caller.cannot_get(scope)).collect();
        if !lacking.is_empty() {
            let words = format!(
                "The signed-in account lacks the scopes: {}. Signing in again does not help until an administrator gives them.",
                lacking.join(" ")
            );
            return Challenge { problem: TokenProblem::InsufficientScope, words, header: None };
        }
        let to_ask_for: BTreeSet<String> = self.to_ask_for(needed.iter().copied()).collect();
        let scope = if self.asks_only_for_advertised {
            self.advertised.join(" ")
        } else {
            let fits = self.advertised.iter().map(|scope| scope.len() + 1).sum::<usize>() <= MAX_SCOPE_BYTES;
            let kept =
                self.advertised.iter().filter(|scope| self.signs_people_in && fits && !to_ask_for.contains(*scope));
            to_ask_for.iter().chain(kept).map(String::as_str).collect::<Vec<_>>().join(" ")
        };
        let unknown = needed.into_iter().filter(|scope| self.unknown_scopes.contains(*scope));
        let all = to_ask_for.iter().chain(unknown).map(String::as_str).collect::<Vec<_>>().join(" ");
        Challenge {
            problem: TokenProblem::InsufficientScope,
            words: format!("This needs a token with the scopes: {all}."),
            header: self.header(Some(("insufficient_scope", "The token lacks a scope")), &scope),
        }
    }

    /// Formats a `WWW-Authenticate: Bearer` header. Nothing is escaped, since scopes and URLs were checked to hold no
    /// quote or backslash.
    fn header(&self, error: Option<(&str, &str)>, scope: &str) -> Option<HeaderValue> {
        let mut parameters = Vec::new();
        parameters.extend(error.map(|(code, words)| format!(r#"error="{code}", error_description="{words}""#)));
        parameters.push(if self.issuers.is_empty() {
            format!(r#"realm="{}""#, self.resource)
        } else {
            format!(r#"resource_metadata="{}""#, self.metadata_url)
        });
        parameters.extend((!scope.is_empty()).then(|| format!(r#"scope="{scope}""#)));
        format!("Bearer {}", parameters.join(", ")).try_into().ok()
    }
}

/// The refusal, without a `WWW-Authenticate` header, for a token that cannot be checked during an outage.
fn uncheckable(cause: &str) -> Challenge {
    let words = format!("The token cannot be checked, since {cause}. Try again shortly.");
    Challenge { problem: TokenProblem::Uncheckable, words, header: None }
}
