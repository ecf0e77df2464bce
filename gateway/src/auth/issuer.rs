//! Verifies the tokens of one issuer.

use std::collections::BTreeSet;
use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation};
use serde_json::{Map, Value};
use toolberth_outbound::Clients;
use toolberth_table::expression::Omitted;
use toolberth_table::keys::KeySet;
use toolberth_table::{Issuer, KeySource};

use super::caller::{Caller, Identity};
use super::error::AuthError;
use super::namespace::Namespace;
use super::purpose;
use super::remote_keys::{Edition, RemoteKeys};
use crate::runtime::unique_id;

const CLOCK_SKEW_SECONDS: u64 = 30;
/// RFC 9068 and Keycloak, Auth0 and Entra 2.0, Entra 1.0, Okta.
const CLIENT_CLAIMS: [&str; 4] = ["client_id", "azp", "appid", "cid"];

type Claims = Map<String, Value>;

pub struct Verifier {
    issuer: Issuer,
    url: Arc<str>,
    keys: Keys,
    namespace: Arc<Namespace>,
}

enum Keys {
    /// `None` if they cannot be read, which the operator rules out.
    Fixed(Option<Arc<Edition>>),
    Remote(RemoteKeys),
}

impl Verifier {
    pub fn new(issuer: &Issuer, all: &[Issuer], clients: &Clients) -> Self {
        let fixed = |keys: Option<KeySet>| Keys::Fixed(keys.map(|keys| Arc::new(Edition { number: 0, keys })));
        let keys = match &issuer.keys {
            KeySource::Inline(jwks) => fixed(KeySet::parse(jwks.as_bytes()).ok()),
            KeySource::Shared(secret) => fixed(KeySet::shared(secret).ok()),
            KeySource::Url(url) => Keys::Remote(RemoteKeys::new(issuer, Some(url), clients)),
            KeySource::Discovery => Keys::Remote(RemoteKeys::new(issuer, None, clients)),
        };
        Self {
            issuer: issuer.clone(),
            url: issuer.url.as_str().into(),
            keys,
            namespace: Arc::new(Namespace::new(issuer, all)),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Changes with the keys, so that a token whose key is withdrawn stops working even if it is cached.
    pub fn keys_edition(&self) -> u64 {
        match &self.keys {
            Keys::Fixed(_) => 0,
            Keys::Remote(remote) => remote.edition_number(),
        }
    }

    pub async fn verify(&self, token: &str) -> Result<(Caller, u64), AuthError> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| AuthError::Invalid("The token is unsigned, or its header is not understood"))?;
        purpose::check_header(&header)?;
        let attempt = |edition: Option<Arc<Edition>>| {
            let edition = edition.ok_or(AuthError::KeysUnavailable)?;
            Ok((self.decode(token, &header, &edition.keys)?, edition.number))
        };
        let (claims, edition) = match &self.keys {
            Keys::Fixed(edition) => attempt(edition.clone())?,
            Keys::Remote(remote) => match attempt(remote.current()) {
                Err(UNKNOWN_KEY | AuthError::KeysUnavailable) => attempt(remote.refetch().await)?,
                verdict => verdict?,
            },
        };
        Ok((self.caller(claims)?, edition))
    }

    fn decode(&self, token: &str, header: &Header, keys: &KeySet) -> Result<Claims, AuthError> {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        validation.set_issuer(&[&self.issuer.url]);
        validation.set_audience(&self.issuer.audiences);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        for key in keys.candidates(header.kid.as_deref(), header.alg) {
            let error = match jsonwebtoken::decode(token, key, &validation) {
                Ok(verified) => return Ok(verified.claims),
                Err(error) => error,
            };
            return Err(match error.kind() {
                ErrorKind::InvalidSignature => continue,
                ErrorKind::ExpiredSignature => EXPIRED,
                ErrorKind::ImmatureSignature => EARLY,
                ErrorKind::InvalidAudience => OTHER_AUDIENCE,
                ErrorKind::MissingRequiredClaim(_) => {
                    AuthError::Invalid("The token needs the claims iss, aud, exp and sub")
                }
                _ => AuthError::Invalid("The token is malformed"),
            });
        }
        Err(UNKNOWN_KEY)
    }

    fn admits_account(&self, claims: &Claims) -> bool {
        let Some(accounts) = &self.issuer.service_accounts else { return true };
        let account =
            claims.get("sub").and_then(|sub| sub.as_str()?.strip_prefix("system:serviceaccount:")?.split_once(':'));
        account.is_some_and(|(namespace, name)| {
            accounts.namespaces.contains(namespace) && accounts.names.as_ref().is_none_or(|names| names.contains(name))
        })
    }

    fn scopes(&self, claims: &Claims) -> BTreeSet<String> {
        let lists = self.issuer.scope_claims.iter().filter_map(|claim| claim.find(claims));
        let held = lists.flat_map(|list| match list {
            Value::String(list) => list.split_ascii_whitespace().collect(),
            // A group named "team admin" must not reach a backend as the two scopes "team" and "admin".
            Value::Array(list) => {
                list.iter().filter_map(Value::as_str).filter(|scope| !scope.contains(char::is_whitespace)).collect()
            }
            _ => Vec::new(),
        });
        let plain = held.map(|scope| scope.strip_prefix(&self.issuer.scope_prefix).unwrap_or(scope).to_owned());
        plain.chain(self.issuer.granted_scopes.iter().cloned()).collect()
    }

    /// OpenID Connect's `_claim_names` lists the claims that must be fetched elsewhere. Entra ID also has `hasgroups`.
    fn omitted(&self, claims: &Claims) -> Omitted {
        let elsewhere = claims.get("_claim_names").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let has_groups = claims.get("hasgroups").is_some_and(|flag| flag == true || flag == "true");
        let named = elsewhere.cloned().chain(has_groups.then(|| "groups".to_owned()));
        let omitted: Vec<String> = named.filter(|name| !claims.contains_key(name)).collect();
        let has_more_scopes = self.issuer.scope_claims.iter().any(|claim| omitted.contains(&claim.root()));
        Omitted { claims: omitted, has_more_scopes }
    }

    /// The caller that these claims describe, with no token. `aud`, `exp` and `nbf` are checked only if given.
    pub fn suppose(&self, claims: &Claims) -> Result<Caller, AuthError> {
        let is_ours = |audience: &Value| self.issuer.audiences.iter().any(|own| audience == own);
        let (time, now) =
            (|claim: &str| claims.get(claim).and_then(Value::as_u64), jsonwebtoken::get_current_timestamp());
        match claims.get("aud") {
            Some(given) if !is_ours(given) && !given.as_array().into_iter().flatten().any(is_ours) => {
                Err(OTHER_AUDIENCE)
            }
            _ if time("exp").is_some_and(|time| time < now - CLOCK_SKEW_SECONDS) => Err(EXPIRED),
            _ if time("nbf").is_some_and(|time| time > now + CLOCK_SKEW_SECONDS) => Err(EARLY),
            _ => self.caller(claims.clone()),
        }
    }

    fn caller(&self, mut claims: Claims) -> Result<Caller, AuthError> {
        purpose::check_claims(&claims)?;
        if !self.admits_account(&claims) {
            return Err(AuthError::Invalid("This tenant does not admit the service account"));
        }
        let subject = self.namespace.name(self.issuer.subject_claim.find(&claims)).map_err(AuthError::Invalid)?;
        if let Some(claim) =
            claims.get_mut(&self.issuer.subject_claim.0).filter(|_| !self.issuer.subject_prefix.is_empty())
        {
            *claim = subject.as_str().into();
        }
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "saturates, and was validated")]
        let expires = claims.get("exp").and_then(Value::as_f64).map(|seconds| seconds as u64);
        let identity = Identity {
            token_id: unique_id(),
            subject: subject.into(),
            issuer: self.url.clone(),
            namespace: self.namespace.clone(),
            client: CLIENT_CLAIMS.iter().find_map(|claim| claims.get(*claim)?.as_str()).map(str::to_owned),
            valid_until: expires.unwrap_or_default().saturating_add(CLOCK_SKEW_SECONDS),
            expires,
        };
        let (scopes, omitted) = (self.scopes(&claims), self.omitted(&claims));
        Ok(Caller::new(identity, scopes, claims, omitted))
    }
}

const UNKNOWN_KEY: AuthError = AuthError::Invalid("The token was not signed by a key of its issuer");
pub const EXPIRED: AuthError = AuthError::Invalid("The token has expired");
const EARLY: AuthError = AuthError::Invalid("The token is not valid yet");
const OTHER_AUDIENCE: AuthError = AuthError::Invalid("The token was issued for another audience");
