//! Every reason for which a call is not run.
//!
//! A refusal displays as a plain sentence, which the audit record keeps and a front may pass on. Its audit outcome and
//! metric label come from [`Refusal::outcome`].

use std::sync::Arc;
use std::time::Duration;

use toolberth_table::{Risk, Tool};

use crate::backend::RequestError;
use crate::catalog::{ServedView, deprecation_advice};
use crate::credential::CredentialError;
use crate::identity::auth::{Challenge, EXPIRED};
use crate::limits::Limited;
use crate::policy::{ArgumentError, Blocked, Denied, GuardStop};
use crate::runtime::Busy;
use crate::store::Unavailable;
use crate::telemetry::{Control, Outcome};
use crate::writes::approval::ConsentError;
use crate::writes::idempotency::NotStarted;

/// The longest idempotency key that a client may send.
pub const MAX_KEY_BYTES: usize = 256;

/// The reason why the gateway refuses to run a tool call.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The token has expired since it was checked, and would have to be passed on.
    #[error("{}", .0.words)]
    TokenExpired(Challenge),
    /// The store is away, so the caller's session cannot be checked as anything but a Read needs.
    #[error("{}", .0.words)]
    SessionUnchecked(Challenge),
    #[error("{}", .0.words)]
    InsufficientScope(Challenge),
    #[error("Unknown tool: {0:.128}. List the tools to see what is available.")]
    UnknownTool(String),
    #[error("Not run. {0} Do not retry; tell the user.")]
    Blocked(#[from] Blocked),
    #[error("Not run: {0}")]
    TenantRule(Denied),
    #[error(
        "Not run: {tool} is a {risk:?} tool, and tenant {tenant} refuses {risk:?} tools. Do not retry; tell the user \
         that an administrator would have to allow them."
    )]
    RiskRefused { tool: String, risk: Risk, tenant: Arc<str> },
    #[error("Not run: {tool} is a {risk:?} tool, and was called as one of a lower risk.")]
    RiskAboveRequest { tool: String, risk: Risk },
    #[error("Not run: {} has been retired.{}", .0.published_name, deprecation_advice(.0))]
    Retired(Arc<Tool>),

    /// Two parts of the request disagree, in the front's own words.
    #[error("{0}")]
    Contradictory(String),
    #[error("Send one idempotency key, a string of 1 to {MAX_KEY_BYTES} bytes.")]
    UnusableKey,
    #[error("An idempotency key needs a caller with a token; anonymous callers cannot be told apart.")]
    AnonymousKey,
    #[error("The state of the previous round has expired, was altered, or belongs to another call.")]
    StaleState,

    #[error("Not run: {0}")]
    Arguments(#[from] ArgumentError),
    #[error("Not run: invalid arguments: {0}. Correct them and call again.")]
    Unsendable(#[from] RequestError),
    #[error("Not run: {0}.")]
    Credential(CredentialError),

    #[error("Not run: this idempotency key was used with other arguments. Use a new key for a new call.")]
    KeyReused,
    /// The call repeats one whose result is not for this caller. Holds what to tell the model.
    #[error("Not run: {0}")]
    ResultWithheld(String),
    #[error("Not run: {0} {advice}", advice = .0.advice())]
    Guard(GuardStop),
    #[error("Not run: {0}")]
    Consent(#[from] ConsentError),
    #[error("Not run: {0}")]
    Limit(#[from] Limited),

    #[error(
        "Not run: the gateway's store is unavailable, so it cannot make sure that this call runs only once, or is \
         approved. Try again later."
    )]
    StoreUnavailable,
    #[error(
        "Not run: this call must be recorded first, and the audit store is unavailable or the audit log cannot be \
         written. Try again later."
    )]
    Unrecorded,
}

impl Refusal {
    /// The outcome under which this refusal is audited and counted in the metrics.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::TokenExpired(_) => Outcome::Unauthenticated,
            Self::InsufficientScope(_) => Outcome::InsufficientScope,
            Self::UnknownTool(_) => Outcome::UnknownTool,
            Self::Blocked(_) => Outcome::Blocked,
            Self::TenantRule(_) | Self::Arguments(ArgumentError::Rule(_) | ArgumentError::MissingClaim(_)) => {
                Outcome::RuleDenied
            }
            Self::RiskRefused { .. } | Self::RiskAboveRequest { .. } => Outcome::RiskRefused,
            Self::Guard(stop) if stop.has_failed => Outcome::GuardFailed,
            Self::Guard(_) => Outcome::GuardDenied,
            Self::Retired(_) => Outcome::Sunset,
            Self::Contradictory(_) | Self::UnusableKey | Self::AnonymousKey | Self::StaleState => {
                Outcome::InvalidRequest
            }
            Self::Arguments(_) | Self::Unsendable(_) => Outcome::InvalidArguments,
            Self::Credential(CredentialError::Unlinked { .. }) => Outcome::AwaitingLink,
            Self::Credential(CredentialError::StoreUnavailable)
            | Self::SessionUnchecked(_)
            | Self::StoreUnavailable
            | Self::Unrecorded => Outcome::StoreUnavailable,
            Self::Credential(_) => Outcome::NoCredential,
            Self::KeyReused | Self::ResultWithheld(_) => Outcome::KeyReused,
            Self::Consent(ConsentError::Awaiting { .. }) => Outcome::AwaitingApproval,
            Self::Consent(ConsentError::AwaitingConfirmation { .. }) => Outcome::AwaitingConfirmation,
            Self::Consent(_) => Outcome::NotApproved,
            Self::Limit(Limited::Rate { .. } | Limited::AtOnce { .. } | Limited::Ration(_) | Limited::Churn(_)) => {
                Outcome::RateLimited
            }
            Self::Limit(Limited::Overloaded) => Outcome::Overloaded,
            Self::Limit(Limited::CircuitOpen) => Outcome::CircuitOpen,
        }
    }

    /// For invalid arguments: the one at fault if it is known, and the constraint that is broken. Neither holds a value.
    pub fn misfit(&self) -> Option<(Option<String>, String)> {
        let (argument, constraint) = match self {
            Self::Arguments(ArgumentError::Invalid(misfit) | ArgumentError::Outdated(misfit)) => {
                (misfit.argument.as_deref(), &*misfit.constraint)
            }
            Self::Arguments(ArgumentError::Rounded) => (None, "precision"),
            Self::Arguments(ArgumentError::CannotClear(_)) => (None, "null"),
            Self::Unsendable(error) => error.argument_and_constraint(),
            _ => return None,
        };
        Some((argument.map(|argument| format!("{argument:.200}")), constraint.to_owned()))
    }

    /// The block, rule or guard that this refusal comes from.
    pub fn control(&self) -> Option<Control> {
        match self {
            Self::Blocked(blocked) => Some(blocked.cause()),
            Self::Guard(stop) => Some(stop.guard.clone()),
            Self::TenantRule(denied) | Self::Arguments(ArgumentError::Rule(denied)) => Some(denied.rule.clone()),
            _ => None,
        }
    }

    /// Whether the same call may pass later, with nothing changed by its caller.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Limit(_) | Self::StoreUnavailable | Self::Unrecorded => true,
            Self::Guard(stop) => stop.has_failed,
            Self::Credential(error) => error.is_transient(),
            _ => false,
        }
    }

    /// The challenge of a refusal that the client can mend with another token.
    pub fn challenge(&self) -> Option<&Challenge> {
        match self {
            Self::TokenExpired(challenge) | Self::SessionUnchecked(challenge) => Some(challenge),
            Self::InsufficientScope(challenge) => challenge.header.is_some().then_some(challenge),
            _ => None,
        }
    }

    /// How long the client should wait before it retries, if a limit caused the refusal.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Limit(limited) = self { Some(limited.wait()) } else { None }
    }

    /// Turns a failure to get a backend credential into a refusal. Only the client can replace an expired token, so
    /// that refusal carries the endpoint's `WWW-Authenticate` challenge.
    pub fn for_credential(view: &ServedView, error: CredentialError) -> Self {
        if matches!(error, CredentialError::Expired) {
            Self::TokenExpired(view.challenges.unauthenticated(EXPIRED))
        } else {
            Self::Credential(error)
        }
    }
}

impl From<Unavailable> for Refusal {
    fn from(Unavailable: Unavailable) -> Self {
        Self::StoreUnavailable
    }
}

impl From<Busy> for Refusal {
    fn from(Busy: Busy) -> Self {
        Limited::Overloaded.into()
    }
}

impl From<NotStarted> for Refusal {
    fn from(failure: NotStarted) -> Self {
        match failure {
            NotStarted::Unavailable => Self::StoreUnavailable,
            NotStarted::LostRace => ConsentError::UsedByAnother.into(),
        }
    }
}
