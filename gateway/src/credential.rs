//! What a backend is sent to tell it who is calling. Each tool has exactly one mode.

mod account;
mod api_key;
mod assertion;
mod destination;
mod error;
mod exchange;
mod fetched;
mod headers;
mod link_request;
mod linking;
mod parts;
mod reissue;
mod renewal;
mod scrub;

use std::sync::Arc;

use quick_cache::sync::Cache;
use toolberth_table::{Credential, DestinationId};

pub use account::{Account, LinkedAccount};
pub use api_key::ApiKey;
pub use assertion::Signer;
pub use destination::{Destination, Destinations};
pub use error::CredentialError;
pub use exchange::TokenEndpoints;
pub use headers::CredentialHeaders;
pub use linking::{AuthorizationResponse, LinkError, Resumption};
pub use reissue::Reissue;
pub use renewal::LinkStatus;
pub use scrub::Scrubber;

use crate::identity::auth::{Caller, Identity, OnwardToken};
use headers::bearer;
use scrub::Jwt;

const MAX_CACHED_ACCOUNT_TOKENS: usize = 2000;

/// Obtains the credentials that backends are sent, and caches assertions and tokens for reuse.
pub struct Credentials {
    /// The headers for linked accounts, by access token. They are cached since a token's scrubber takes long to build.
    of_accounts: Cache<String, CredentialHeaders>,
    assertions: assertion::Assertions,
    exchanged: exchange::ExchangedTokenCache,
}

/// The keys, token endpoints and accounts from which a call's backend credential can be made.
pub struct CredentialSources<'a, 'b> {
    pub signer: &'a Signer,
    pub token_endpoints: &'a TokenEndpoints,
    pub destinations: &'a Destinations,
    /// Returns the caller's account at a destination, if the caller is a person who can link one.
    pub account_at: &'b dyn Fn(&Arc<Destination>) -> Option<Account>,
    pub api_key: Option<&'a ApiKey>,
    /// The tool's namespace, to which the tenant grants audiences.
    pub namespace: &'a str,
}

/// A credential whose checks have passed. It may still have to be signed or fetched, which a refused call must not cause.
pub enum PendingCredential<'a> {
    /// Headers that need no more work: an API key, or no credential.
    Ready(CredentialHeaders),
    Assertion {
        signer: &'a Signer,
        caller: &'a Caller,
        identity: &'a Identity,
        audience: &'a Arc<str>,
    },
    Passthrough(CredentialHeaders, &'a Identity),
    Exchange(exchange::ExchangeRequest<'a>),
    /// The gateway's own token at a destination, from the client credentials grant.
    Client(&'a Arc<Destination>),
}

/// The backend credential that has been chosen for a call, before it is obtained.
/// A linked account is a separate case, since its token needs the store, and its revocation an audit record.
pub enum ChosenCredential<'a> {
    Pending(PendingCredential<'a>),
    Account(Account),
}

/// Chooses the backend credential that a tool's `mode` asks for, and checks that this caller can have it, without
/// signing or fetching anything. `token` is the caller's own bearer token.
pub fn choose<'a>(
    mode: &'a Credential,
    sources: &CredentialSources<'a, '_>,
    caller: &'a Caller,
    token: Option<&'a str>,
) -> Result<ChosenCredential<'a>, CredentialError> {
    let destination = |id: &DestinationId| sources.destinations.find(id).ok_or(CredentialError::Failed);
    let pending = match (mode, &caller.identity) {
        (Credential::User(id), _) => {
            let account = (sources.account_at)(destination(id)?);
            return account.map(ChosenCredential::Account).ok_or_else(|| CredentialError::NoPerson(id.name.clone()));
        }
        (Credential::Client(id), _) => destination(id).map(PendingCredential::Client),
        (Credential::None, _) | (Credential::Assertion { .. }, None) => {
            Ok(PendingCredential::Ready(CredentialHeaders::default()))
        }
        (Credential::Assertion { audience }, Some(identity)) => {
            Ok(PendingCredential::Assertion { signer: sources.signer, caller, identity, audience })
        }
        (Credential::Key { .. }, _) => {
            sources.api_key.ok_or(CredentialError::Failed)?.present(caller).map(PendingCredential::Ready)
        }
        (Credential::Passthrough, Some(identity)) => {
            let authorization = bearer(onward_token(identity, token)?).ok_or(CredentialError::Failed)?;
            Ok(PendingCredential::Passthrough(CredentialHeaders::jwt(Jwt::new(authorization)), identity))
        }
        (Credential::Exchange { audience }, Some(identity)) => {
            let token = onward_token(identity, token)?;
            let endpoint = sources.token_endpoints.find(&identity.issuer, audience, sources.namespace);
            Ok(PendingCredential::Exchange(exchange::ExchangeRequest {
                endpoint: endpoint.ok_or(CredentialError::OtherIssuer)?,
                identity,
                token,
                audience: Arc::clone(audience),
            }))
        }
        (Credential::Passthrough | Credential::Exchange { .. }, None) => Err(CredentialError::Failed),
    };
    pending.map(ChosenCredential::Pending)
}

impl Credentials {
    pub fn new() -> Self {
        Self {
            assertions: assertion::Assertions::new(),
            exchanged: exchange::ExchangedTokenCache::new(),
            of_accounts: Cache::new(MAX_CACHED_ACCOUNT_TOKENS),
        }
    }

    /// Returns the credential headers for a linked account's access token.
    pub fn of_account(&self, token: &str) -> Result<CredentialHeaders, CredentialError> {
        self.of_accounts.get_or_insert_with(token, || CredentialHeaders::of_token(token).ok_or(CredentialError::Failed))
    }

    /// Signs or fetches a chosen credential, and returns its headers. The caller's token may have expired since
    /// [`choose`], while the call waited for an earlier one or the provider, so passthrough and a failed exchange check
    /// that again.
    pub async fn obtain(&self, pending: PendingCredential<'_>) -> Result<CredentialHeaders, CredentialError> {
        match pending {
            PendingCredential::Ready(presented) => Ok(presented),
            PendingCredential::Assertion { signer, caller, identity, audience } => {
                let jwt = self.assertions.authorization(signer, caller, identity, audience);
                jwt.map(CredentialHeaders::jwt).ok_or(CredentialError::Failed)
            }
            PendingCredential::Passthrough(presented, identity) => check_unexpired(identity).map(|()| presented),
            PendingCredential::Client(destination) => Box::pin(destination.own_token()).await,
            PendingCredential::Exchange(request) => {
                let identity = request.identity;
                Box::pin(self.exchanged.token(request)).await.or_else(|error| check_unexpired(identity).and(Err(error)))
            }
        }
    }
}

/// The caller's unexpired token to pass through or exchange: the request's own, or the provider's from the sign-in.
fn onward_token<'a>(identity: &'a Identity, presented: Option<&'a str>) -> Result<&'a str, CredentialError> {
    check_unexpired(identity)?;
    match &identity.onward {
        OnwardToken::Presented => presented.ok_or(CredentialError::Failed),
        OnwardToken::Provider(token) => Ok(token),
        OnwardToken::None => Err(CredentialError::NoToken),
    }
}

/// Fails if the caller's token has expired. The provider or the backend would refuse it, and only the client can get a
/// new one.
fn check_unexpired(identity: &Identity) -> Result<(), CredentialError> {
    if identity.has_expired() { Err(CredentialError::Expired) } else { Ok(()) }
}
