//! Verifies the tokens of one issuer.

use std::collections::BTreeSet;
use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation};
use serde_json::{Map, Value};
use toolberth_table::keys::KeySet;
use toolberth_table::{Issuer, KeySource};

use super::remote_keys::{Edition, RemoteKeys};
use super::{AuthError, Caller, Identity, unique_id};
use crate::outbound::Outbound;

const CLOCK_SKEW_SECONDS: u64 = 30;
/// OpenID Connect allows 255 characters; the rest is room for longer custom claims.
const MAX_SUBJECT_BYTES: usize = 512;
/// RFC 9068 and Keycloak, Auth0 and Entra 2.0, Entra 1.0, Okta.
const CLIENT_CLAIMS: [&str; 4] = ["client_id", "azp", "appid", "cid"];

type Claims = Map<String, Value>;

pub struct Verifier {
    issuer: Issuer,
    url: Arc<str>,
    keys: Keys,
    /// Subjects that start with one of these belong to another issuer.
    foreign_prefixes: Vec<String>,
}

enum Keys {
    /// `None` if they cannot be read, which the operator rules out.
    Fixed(Option<Arc<Edition>>),
    Remote(RemoteKeys),
}

impl Verifier {
    pub fn new(issuer: &Issuer, all: &[Issuer], outbound: &Outbound) -> Self {
        let fixed = |keys: Option<KeySet>| Keys::Fixed(keys.map(|keys| Arc::new(Edition { number: 0, keys })));
        let keys = match &issuer.keys {
            KeySource::Inline(jwks) => fixed(KeySet::parse(jwks.as_bytes()).ok()),
            KeySource::Shared(secret) => fixed(KeySet::shared(secret).ok()),
            KeySource::Url(url) => Keys::Remote(RemoteKeys::new(&issuer.url, Some(url), outbound)),
            KeySource::Discovery => Keys::Remote(RemoteKeys::new(&issuer.url, None, outbound)),
        };
        let prefixes = all.iter().map(|other| &other.subject_prefix);
        let foreign_prefixes = prefixes.filter(|prefix| prefix.len() > issuer.subject_prefix.len()).cloned().collect();
        Self { issuer: issuer.clone(), url: issuer.url.as_str().into(), keys, foreign_prefixes }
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
        Ok((self.caller(&claims)?, edition))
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
            return Err(AuthError::Invalid(match error.kind() {
                ErrorKind::InvalidSignature => continue,
                ErrorKind::ExpiredSignature => "The token has expired",
                ErrorKind::ImmatureSignature => "The token is not valid yet",
                ErrorKind::InvalidAudience => "The token was issued for another audience",
                ErrorKind::MissingRequiredClaim(_) => "The token needs the claims iss, aud, exp and sub",
                _ => "The token is malformed",
            }));
        }
        Err(UNKNOWN_KEY)
    }

    fn caller(&self, claims: &Claims) -> Result<Caller, AuthError> {
        let name = match self.issuer.subject_claim.find(claims) {
            Some(Value::String(name)) => name.clone(),
            Some(Value::Number(number)) if !number.is_f64() => number.to_string(),
            _ => String::new(),
        };
        if name.is_empty() || name.len() > MAX_SUBJECT_BYTES || name.contains(char::is_control) {
            return Err(AuthError::Invalid("The claim that names the caller is missing or unusable"));
        }
        let subject = format!("{}{name}", self.issuer.subject_prefix);
        if self.foreign_prefixes.iter().any(|prefix| subject.starts_with(prefix)) {
            return Err(AuthError::Invalid("The subject starts with the prefix of another issuer"));
        }

        let mut scopes = BTreeSet::new();
        for granted in self.issuer.scope_claims.iter().filter_map(|claim| claim.find(claims)) {
            match granted {
                Value::String(list) => scopes.extend(list.split_ascii_whitespace().map(str::to_owned)),
                // A group named "team admin" must not reach a backend as the two scopes "team" and "admin".
                Value::Array(list) => scopes.extend(
                    list.iter()
                        .filter_map(Value::as_str)
                        .filter(|scope| !scope.contains(char::is_whitespace))
                        .map(str::to_owned),
                ),
                _ => {}
            }
        }

        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "saturates, and was validated")]
        let expires = claims.get("exp").and_then(Value::as_f64).unwrap_or_default() as u64;
        let identity = Identity {
            token_id: unique_id(),
            subject: subject.into(),
            issuer: self.url.clone(),
            client: CLIENT_CLAIMS.iter().find_map(|claim| claims.get(*claim)?.as_str()).map(str::to_owned),
            valid_until: expires.saturating_add(CLOCK_SKEW_SECONDS),
        };
        Ok(Caller { identity: Some(identity), scopes })
    }
}

const UNKNOWN_KEY: AuthError = AuthError::Invalid("The token was not signed by a key of its issuer");
