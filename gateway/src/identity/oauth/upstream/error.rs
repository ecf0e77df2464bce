//! Why the tenant's provider has not vouched for someone.

use toolberth_outbound::oauth::ProviderError;

use crate::identity::auth::AuthError;
use crate::store::Unavailable;

/// Why a sign-in or a refresh at the tenant's identity provider has failed.
/// Each message reads as the end of a sentence that starts with the provider's name.
#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error("is being sent too many sign-ins")]
    Busy,
    #[error("cannot be asked while the gateway's store is unavailable")]
    Store,
    /// The authorization response's `iss` (RFC 9207) names another issuer, or is missing although the provider promises
    /// it.
    #[error("is not the one that sent this browser back")]
    OtherSender,
    /// The provider's tokens or claims cannot be trusted to identify one person.
    #[error("{0}")]
    Unidentified(String),
}

impl From<Unavailable> for UpstreamError {
    fn from(Unavailable: Unavailable) -> Self {
        Self::Store
    }
}

impl From<AuthError> for UpstreamError {
    fn from(error: AuthError) -> Self {
        let words = match error {
            AuthError::Invalid(words) => format!("gives a token that cannot be accepted: {words}"),
            AuthError::KeysUnavailable => "does not give its signing keys".to_owned(),
            AuthError::IssuerUnavailable | AuthError::StoreUnavailable | AuthError::Missing | AuthError::Malformed => {
                "cannot be asked about its token".to_owned()
            }
        };
        ProviderError::Unusable(words).into()
    }
}

/// The error for a provider's answer that does not reliably identify one person.
pub fn identity_missing(words: &str) -> UpstreamError {
    UpstreamError::Unidentified(words.to_owned())
}
