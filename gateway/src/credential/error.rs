//! Why a call gets no credential, in words for the model.

use crate::store::Unavailable;

/// Why a call gets no credential for its backend, in words for the model.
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
    #[error("this tool needs an access token from your identity provider, and you came without one. Tell the user")]
    NoToken,
    #[error("the identity provider will not issue you a token for this service ({0}). Do not retry; tell the user")]
    Refused(&'static str),
    #[error("the identity provider cannot be reached for a token for this service. Try again later")]
    Unavailable,
    #[error("the destination {0} cannot be reached for a token. Try again later")]
    DestinationUnavailable(String),
    #[error(
        "the destination {0} gives the gateway no token. Do not retry; tell the user that an administrator must check its settings"
    )]
    DestinationRefuses(String),
    #[error(
        "the destination {destination} will not renew the user's token ({code}). Do not retry; tell the user that they can link again at \
         {link}, and that if this fails too, an administrator must check the destination's settings"
    )]
    RefreshRefused { destination: String, code: &'static str, link: String },
    #[error(
        "this tool acts with a person's own account at {0}, and you are no person who can sign in here. Do not retry; tell the user"
    )]
    NoPerson(String),
    #[error(
        "this tool acts with the user's own account at {destination}, which is not linked. Ask the user to open {link} and link it. \
         You cannot do that for them. Then call again"
    )]
    Unlinked { destination: String, link: String },
    #[error("the gateway's store, which holds linked accounts, is unavailable. Try again later")]
    StoreUnavailable,
}

impl CredentialError {
    /// Whether the same call may get a credential later, by waiting or once the user has linked their account.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Failed
                | Self::Unavailable
                | Self::DestinationUnavailable(_)
                | Self::Unlinked { .. }
                | Self::StoreUnavailable
        )
    }
}

impl From<Unavailable> for CredentialError {
    fn from(Unavailable: Unavailable) -> Self {
        Self::StoreUnavailable
    }
}
