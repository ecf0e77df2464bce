//! How a client learns where to get a token: RFC 9728 metadata, and the challenges that point to it.

use std::collections::BTreeSet;

use http::{HeaderValue, StatusCode};
use serde_json::{Value, json};
use toolberth_table::{Authentication, Settings};

use super::AuthError;
use crate::mcp::RpcError;

/// Proxies refuse long headers. Past this, clients take the scopes from the metadata instead.
const MAX_SCOPE_BYTES: usize = 2048;

pub struct Challenges {
    resource: String,
    metadata_url: String,
    issuers: Vec<String>,
    scope_prefix: String,
    advertised: Vec<String>,
}

impl Challenges {
    pub fn new(tenant: &str, settings: &Settings, authentication: &Authentication, advertised: Vec<String>) -> Self {
        let all = match authentication {
            Authentication::Anonymous => &[][..],
            Authentication::Issuers(issuers) => issuers,
        };
        // Nobody signs in at a cluster, and clients go to the first server that is listed.
        let has_provider = all.iter().any(|issuer| issuer.service_accounts.is_none());
        let offered: Vec<_> = all.iter().filter(|issuer| !has_provider || issuer.service_accounts.is_none()).collect();
        let scope_prefix = offered.first().map(|issuer| issuer.scope_prefix.clone()).unwrap_or_default();
        let mut issuers: Vec<String> = offered.iter().map(|issuer| issuer.url.clone()).collect();
        issuers.dedup();
        Self {
            resource: settings.endpoint_url(tenant),
            metadata_url: format!("{}/.well-known/oauth-protected-resource/t/{tenant}/mcp", settings.public_url),
            issuers,
            advertised: advertised.into_iter().map(|scope| prefixed(&scope_prefix, &scope)).collect(),
            scope_prefix,
        }
    }

    /// `None` for a tenant that needs no token.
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

    pub fn unauthenticated(&self, error: AuthError) -> RpcError {
        let (status, code, words) = match error {
            AuthError::Missing => {
                (StatusCode::UNAUTHORIZED, None, "Send an access token as Authorization: Bearer TOKEN")
            }
            AuthError::Invalid(words) => (StatusCode::UNAUTHORIZED, Some("invalid_token"), words),
            AuthError::Malformed => {
                (StatusCode::BAD_REQUEST, Some("invalid_request"), "Send one Authorization header, in ASCII")
            }
            AuthError::KeysUnavailable => {
                let words =
                    "The token cannot be checked, since its issuer's keys cannot be fetched. Try again shortly.";
                return RpcError::http(StatusCode::SERVICE_UNAVAILABLE, words);
            }
        };
        let scope = Some(self.advertised.join(" ")).filter(|scope| scope.len() <= MAX_SCOPE_BYTES).unwrap_or_default();
        RpcError::http(status, format!("{words}.")).with_challenge(self.header(code.map(|code| (code, words)), &scope))
    }

    pub fn insufficient_scope<'a>(&self, needed: impl Iterator<Item = &'a String>) -> RpcError {
        let scope = needed
            .map(|scope| prefixed(&self.scope_prefix, scope))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(" ");
        RpcError::http(StatusCode::FORBIDDEN, format!("This needs a token with the scopes: {scope}."))
            .with_challenge(self.header(Some(("insufficient_scope", "The token lacks a scope")), &scope))
    }

    /// Scopes and URLs were checked to hold no quote or backslash.
    fn header(&self, error: Option<(&str, &str)>, scope: &str) -> Option<HeaderValue> {
        let mut parameters = Vec::new();
        parameters.extend(error.map(|(code, words)| format!(r#"error="{code}", error_description="{words}""#)));
        parameters.push(format!(r#"resource_metadata="{}""#, self.metadata_url));
        parameters.extend((!scope.is_empty()).then(|| format!(r#"scope="{scope}""#)));
        format!("Bearer {}", parameters.join(", ")).try_into().ok()
    }
}

/// OpenID's own scopes belong to no API.
fn prefixed(prefix: &str, scope: &str) -> String {
    let is_whole = scope.starts_with(prefix) || ["openid", "profile", "email", "offline_access"].contains(&scope);
    if is_whole { scope.to_owned() } else { format!("{prefix}{scope}") }
}
