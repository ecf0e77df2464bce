//! What a backend is sent to tell it who is calling. Each tool has exactly one mode.

mod assertion;
mod exchange;
mod parts;
mod scrub;

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use toolberth_table::{Claim, Credential};

pub use assertion::Signer;
pub use exchange::TokenEndpoints;
use scrub::Jwt;
pub use scrub::Scrubber;

use crate::auth::{Caller, Identity, bearer_token};
use crate::catalog::{ServedTenant, ServedTool};

#[derive(Clone, Debug, thiserror::Error)]
pub enum CredentialError {
    #[error("the gateway could not make a credential for you. Try again later")]
    Failed,
    #[error(
        "the service needs your name from the claim {0} of your token, which is missing or unusable. Tell the user"
    )]
    Unnamed(String),
    #[error("your token has expired, so it cannot be passed on")]
    Expired,
    #[error("this tool cannot be used with a token from your identity provider. Tell the user")]
    OtherIssuer,
    #[error("the identity provider will not issue you a token for this service ({0}). Do not retry; tell the user")]
    Refused(&'static str),
    #[error("the identity provider cannot be reached for a token for this service. Try again later")]
    Unavailable,
}

/// The headers of one request, and the means to keep them out of its answer.
#[derive(Clone, Default)]
pub struct Presented {
    secret: Option<(HeaderName, HeaderValue)>,
    caller: Option<(HeaderName, HeaderValue)>,
    /// The trace context and the idempotency key, which travel with them.
    pub context: Vec<(HeaderName, HeaderValue)>,
    pub scrubber: Scrubber,
    /// Of an exchanged token.
    rejected: Option<Arc<AtomicBool>>,
}

impl Presented {
    fn jwt(jwt: Arc<Jwt>) -> Self {
        Self {
            secret: Some((AUTHORIZATION, jwt.authorization.clone())),
            scrubber: Scrubber::Jwt(jwt),
            ..Self::default()
        }
    }

    /// The provider may have revoked it, so a fresh one is worth asking for.
    pub fn was_rejected(&self) {
        self.rejected.iter().for_each(|rejected| rejected.store(true, Ordering::Relaxed));
    }

    pub fn add_to(&self, headers: &mut HeaderMap) {
        headers.extend(self.secret.iter().chain(&self.caller).chain(&self.context).cloned());
    }
}

fn bearer(token: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub struct ApiKey {
    header: (HeaderName, HeaderValue),
    prefix_bytes: usize,
    caller: Option<(HeaderName, Claim)>,
    scrubber: OnceLock<Option<Scrubber>>,
}

impl ApiKey {
    pub fn of(credential: &Credential) -> Result<Option<Self>, Box<dyn Error>> {
        let Credential::Key { header, prefix, key, caller } = credential else { return Ok(None) };
        let mut value = HeaderValue::from_bytes(&[prefix.as_bytes(), key.expose()].concat())?;
        value.set_sensitive(true);
        let caller =
            caller.as_ref().map(|caller| caller.name.parse().map(|name| (name, caller.claim.clone()))).transpose()?;
        Ok(Some(Self {
            header: (header.parse()?, value),
            prefix_bytes: prefix.len(),
            caller,
            scrubber: OnceLock::new(),
        }))
    }

    fn present(&self, caller: &Caller) -> Result<Presented, CredentialError> {
        let named = self.caller.as_ref().map(|(header, claim)| {
            let name = caller.identity.as_ref().and_then(|identity| user_name(caller, identity, claim));
            name.map(|name| (header.clone(), name)).ok_or_else(|| CredentialError::Unnamed(claim.0.clone()))
        });
        let scrubber =
            self.scrubber.get_or_init(|| Scrubber::of_secret(&self.header.1.to_str().ok()?[self.prefix_bytes..]));
        Ok(Presented {
            secret: Some(self.header.clone()),
            caller: named.transpose()?,
            rejected: None,
            context: Vec::new(),
            scrubber: scrubber.clone().ok_or(CredentialError::Failed)?,
        })
    }
}

/// Servers read other bytes each in their own way, and a comma as the end of a value.
fn user_name(caller: &Caller, identity: &Identity, claim: &Claim) -> Option<HeaderValue> {
    let name = if identity.namespace.holds_subject(claim) {
        identity.subject.to_string()
    } else {
        identity.namespace.name(caller.claim(claim)).ok()?
    };
    Some(name).filter(|name| name.is_ascii() && !name.contains(','))?.try_into().ok()
}

pub struct Credentials {
    assertions: assertion::Assertions,
    exchanged: exchange::Exchanged,
}

/// A credential whose checks have passed. It may still have to be fetched, which a refused call must not cause.
pub enum Pending<'a> {
    Ready(Presented),
    Passthrough(Presented, &'a Identity),
    Exchange(exchange::Request<'a>),
}

impl Credentials {
    pub fn new() -> Self {
        Self { assertions: assertion::Assertions::new(), exchanged: exchange::Exchanged::new() }
    }

    pub fn choose<'a>(
        &self,
        tenant: &'a ServedTenant,
        caller: &'a Caller,
        tool: &'a ServedTool,
        headers: &'a HeaderMap,
    ) -> Result<Pending<'a>, CredentialError> {
        let token = || bearer_token(headers).map_err(|_| CredentialError::Failed);
        let presented = match (&tool.spec.backend.credential, &caller.identity) {
            (Credential::None, _) | (Credential::Assertion { .. }, None) => Some(Presented::default()),
            (Credential::Assertion { audience }, Some(identity)) => {
                self.assertions.authorization(&tenant.signer, caller, identity, audience).map(Presented::jwt)
            }
            (Credential::Key { .. }, _) => tool.api_key.as_ref().map(|key| key.present(caller)).transpose()?,
            (Credential::Passthrough, Some(identity)) => {
                check_unexpired(identity)?;
                let authorization = bearer(token()?).ok_or(CredentialError::Failed)?;
                return Ok(Pending::Passthrough(Presented::jwt(Jwt::new(authorization)), identity));
            }
            (Credential::Exchange { audience }, Some(identity)) => {
                check_unexpired(identity)?;
                let endpoint = tenant
                    .token_endpoints
                    .find(&identity.issuer, audience, &tool.namespace)
                    .ok_or(CredentialError::OtherIssuer)?;
                return Ok(Pending::Exchange(exchange::Request {
                    endpoint,
                    identity,
                    token: token()?,
                    audience: Arc::clone(audience),
                }));
            }
            (Credential::Passthrough | Credential::Exchange { .. }, None) => None,
        };
        presented.map(Pending::Ready).ok_or(CredentialError::Failed)
    }

    /// The token may have expired since [`Self::choose`], while the call waited for an earlier one or the provider.
    pub async fn obtain(&self, pending: Pending<'_>) -> Result<Presented, CredentialError> {
        match pending {
            Pending::Ready(presented) => Ok(presented),
            Pending::Passthrough(presented, identity) => check_unexpired(identity).map(|()| presented),
            Pending::Exchange(request) => {
                let identity = request.identity;
                self.exchanged.token(request).await.or_else(|error| check_unexpired(identity).and(Err(error)))
            }
        }
    }
}

/// The provider or the service would refuse an expired token, and only the client can get a new one.
fn check_unexpired(identity: &Identity) -> Result<(), CredentialError> {
    if identity.has_expired() { Err(CredentialError::Expired) } else { Ok(()) }
}
