//! The record that decides whether a parked call may run. Gateways of other releases read and change it too.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use toolberth_table::{Consent, Risk};

use crate::identity::auth::BlockableNames;
use crate::identity::session::CONSOLE_CLIENT;
use crate::runtime::{now_ms, random_id};
use crate::store::TenantStamp;
use crate::telemetry::Outcome;
use crate::writes::migration;

/// How many hex digits of a call's fingerprint go into its request's id, and into its key in the store.
pub(super) const FINGERPRINT_DIGITS: usize = 16;

/// Who has asked to run what. This never changes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParkedCall {
    /// The start of the fingerprint, and a random part, so that a decision cannot apply to a later request.
    pub id: String,
    #[serde(default = "migration::only_kind")]
    pub kind: Consent,
    pub caller: String,
    pub issuer: Option<String>,
    pub client: Option<String>,
    pub caller_name: Option<String>,
    pub application: Option<String>,
    pub tool: String,
    /// The tool's namespace. Records of format 1 lack this field.
    pub namespace: Option<String>,
    pub version: String,
    pub risk: Risk,
    pub approver_scope: Option<String>,
    #[serde(default)]
    pub stamp: TenantStamp,
    /// When the request was made, in Unix milliseconds.
    pub requested: u64,
}

/// A stored request for a call's approval by a second person, or for its confirmation by its caller in the console.
#[derive(Clone, Serialize, Deserialize)]
pub struct ApprovalRequest {
    #[serde(flatten)]
    pub call: ParkedCall,
    pub fingerprint: String,
    /// The claims that the service will be told.
    #[serde(default)]
    pub claims: BTreeMap<String, Value>,
    /// As text, which takes a small part of the memory that they take once parsed.
    pub arguments: Box<RawValue>,
    pub expires: u64,
    pub decision: Option<Decision>,
}

/// The parts of a request that may be large, which only its own page shows.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub claims: BTreeMap<String, Value>,
    pub arguments: Box<RawValue>,
}

/// A person's decision on a request: approved or confirmed, denied, or withdrawn.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub is_approved: bool,
    #[serde(default)]
    pub is_withdrawal: bool,
    pub by: String,
    pub by_name: Option<String>,
    /// `None` in a decision of release 0.2.0, and in a story.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blockable_names: Option<BlockableNames>,
    pub reason: Option<String>,
}

impl ParkedCall {
    pub fn new_id(fingerprint: &str) -> String {
        format!("{fingerprint:.FINGERPRINT_DIGITS$}-{:.6}", random_id())
    }

    /// Whether the call was made by a person in the console, and not by an agent.
    pub fn is_from_console(&self) -> bool {
        self.client.as_deref() == Some(CONSOLE_CLIENT)
    }
}

impl ApprovalRequest {
    pub fn time_left(&self) -> Duration {
        Duration::from_millis(self.expires.saturating_sub(now_ms()))
    }

    pub fn contents(&self) -> Contents {
        Contents { claims: self.claims.clone(), arguments: self.arguments.clone() }
    }

    /// The request with a decision that holds until `expires`. One that can never run again needs no contents.
    pub(super) fn decided(&self, decision: &Decision, expires: u64) -> Self {
        let mut decided = Self { decision: Some(decision.clone()), expires, ..self.clone() };
        if !decision.is_approved {
            decided.claims.clear();
            decided.arguments = to_raw_value(&decided.claims).expect("plain data");
        }
        decided
    }
}

impl Decision {
    /// The decision as audit records name it: approved, confirmed, withdrawn or denied.
    pub fn name(&self, kind: Consent) -> &'static str {
        self.outcome(kind, true).name()
    }

    /// The outcome of the decision's audit record. Unless it `is_stored` for sure, the record says so.
    pub fn outcome(&self, kind: Consent, is_stored: bool) -> Outcome {
        let [sure, possible] = match (self.is_approved, kind) {
            (true, Consent::Approve) => [Outcome::Approved, Outcome::PossiblyApproved],
            (true, Consent::Confirm) => [Outcome::Confirmed, Outcome::PossiblyConfirmed],
            (false, _) if self.is_withdrawal => [Outcome::Withdrawn, Outcome::PossiblyWithdrawn],
            (false, _) => [Outcome::Denied, Outcome::PossiblyDenied],
        };
        if is_stored { sure } else { possible }
    }

    /// The name of the person who has decided, or else their subject.
    pub fn person(&self) -> &str {
        self.by_name.as_ref().unwrap_or(&self.by)
    }
}
