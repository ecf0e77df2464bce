//! Every `outcome` that an audit record can have. Metrics and traces use the same names.

use std::str::FromStr;

/// What a record with some outcome is about. The first four are the `decision` of a call's record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutcomeKind {
    Allowed,
    Replayed,
    Deferred,
    Refused,
    /// A request for consent was decided, or has expired.
    Consent,
    /// A rule or guard with `mode: Audit` would have stopped a call.
    Trial,
    /// Something has happened to a session, a linked account or the audit store.
    Event,
}

/// Defines [`Outcome`] from a list of its variants and their names, grouped by their kind.
macro_rules! outcomes {
    ($($kind:ident: $($variant:ident $name:literal),+;)+) => {
        /// How a call ended, or what else an audit record tells of.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Outcome {
            $($($variant,)+)+
        }

        impl Outcome {
            /// All outcomes in the order of the variants, which starts with those of calls.
            pub const ALL: &[Self] = &[$($(Self::$variant,)+)+];

            /// The name in audit records and metric labels. `CutOff` and `Unknown` share theirs.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $name,)+)+
                }
            }

            pub fn kind(self) -> OutcomeKind {
                match self {
                    $($(Self::$variant)|+ => OutcomeKind::$kind,)+
                }
            }
        }
    };
}

outcomes! {
    Allowed: Started "started", Ok "ok", BackendError "backend_error", BackendUnavailable "backend_unavailable",
        Timeout "timeout", AnswerWithheld "answer_withheld", InputRequired "input_required", Cancelled "cancelled",
        StillRunning "still_running", CutOff "outcome_unknown";
    Replayed: Replayed "replayed", Resumed "resumed", Unknown "outcome_unknown";
    Deferred: AwaitingConfirmation "awaiting_confirmation", AwaitingApproval "awaiting_approval", AwaitingLink "awaiting_link";
    Refused: Unauthenticated "unauthenticated", InsufficientScope "insufficient_scope", InvalidRequest "invalid_request",
        UnknownTool "unknown_tool", Sunset "sunset", RiskRefused "risk_refused", InvalidArguments "invalid_arguments",
        RuleDenied "rule_denied", RateLimited "rate_limited", Overloaded "overloaded", CircuitOpen "circuit_open", NoCredential "no_credential",
        KeyReused "key_reused", NotApproved "not_approved", StoreUnavailable "store_unavailable", SessionLost "session_lost",
        Blocked "blocked", GuardDenied "guard_denied", GuardFailed "guard_failed";
    Consent: Approved "approved", Confirmed "confirmed", Denied "denied", Withdrawn "withdrawn", Expired "expired",
        PossiblyApproved "possibly_approved", PossiblyConfirmed "possibly_confirmed", PossiblyDenied "possibly_denied",
        PossiblyWithdrawn "possibly_withdrawn";
    Trial: WouldRefuse "would_refuse", WouldRequire "would_require";
    Event: SignedIn "signed_in", SignInRefused "sign_in_refused", SessionEnded "session_ended",
        PossiblySessionEnded "possibly_session_ended", AccountLinked "account_linked", LinkRefused "link_refused",
        AccountUnlinked "account_unlinked", AccountRevoked "account_revoked", RecordsLost "records_lost",
        RefusalsOmitted "refusals_omitted", ChainBroken "chain_broken";
}

impl Outcome {
    /// The outcomes that a call can have.
    pub const OF_CALLS: &[Self] = Self::ALL.split_at(Self::Approved as usize).0;

    /// The `decision` of a call's record with this outcome, or `None` if no call has it.
    pub fn decision(self) -> Option<&'static str> {
        match self.kind() {
            OutcomeKind::Allowed => Some("allowed"),
            OutcomeKind::Replayed => Some("replayed"),
            OutcomeKind::Deferred => Some("deferred"),
            OutcomeKind::Refused => Some("refused"),
            OutcomeKind::Consent | OutcomeKind::Trial | OutcomeKind::Event => None,
        }
    }

    /// The value of OpenTelemetry's `error.type` for a call with this outcome, or `None` if it is no error. `tool_error`
    /// comes from the conventions for MCP.
    pub fn error_type(self) -> Option<&'static str> {
        match (self, self.kind()) {
            (Self::Ok | Self::StillRunning | Self::Replayed | Self::Resumed | Self::InputRequired, _)
            | (_, OutcomeKind::Deferred) => None,
            (_, OutcomeKind::Refused) => Some("refused"),
            _ => Some("tool_error"),
        }
    }
}

impl FromStr for Outcome {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|outcome| outcome.name() == name).ok_or_else(|| {
            let known: std::collections::BTreeSet<_> = Self::ALL.iter().map(|outcome| outcome.name()).collect();
            format!("expected one of {}", Vec::from_iter(known).join(", "))
        })
    }
}

impl serde::Serialize for Outcome {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
