//! Rules, fixed arguments and the shaping of answers, as the table carries them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Claim;

/// An authorization rule: a CEL condition that a call must meet, and the message for a call that does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// `None` for a rule that is called by its place in this list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub expression: String,
    pub message: Option<String>,
}

/// A tenant's audit settings: which arguments are recorded, what is redacted, and which scope may read the trail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditPolicy {
    pub keeps_arguments_of_reads: bool,
    pub keeps_arguments_of_writes: bool,
    /// JSONPath.
    pub redact: Vec<String>,
    pub reader_scope: Option<String>,
}

impl AuditPolicy {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// The OAuth scope that a caller needs to read the tenant's audit trail.
    pub fn reader_scope(&self) -> &str {
        self.reader_scope.as_deref().unwrap_or("toolberth:audit")
    }
}

/// The kind of human consent that a call needs: its caller's confirmation, or an approval. The stricter is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Consent {
    Confirm,
    Approve,
}

/// A rule that requires confirmation or approval of the calls that meet its condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConsentRule {
    /// `None` for a rule that is called by its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// CEL. `None` for every call.
    pub when: Option<String>,
    pub require: Consent,
}

impl ConsentRule {
    /// Where the spec has a tool's one rule, or the tenant's with this index.
    pub fn place(is_of_tool: bool, index: usize) -> String {
        if is_of_tool { "approval".into() } else { format!("approval.rules[{index}]") }
    }
}

/// A rule with `mode: Audit`. Such rules stand apart from the enforced ones, so that nothing decides by them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrialRule {
    pub name: String,
    /// CEL, which need not compile.
    pub expression: String,
    /// What an approval rule would demand of the calls that meet its expression. Any other would refuse those that do
    /// not.
    pub require: Option<Consent>,
}

/// The value of an argument that the gateway sets and the model cannot: a constant, or a claim of the caller's token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FixedArgument {
    Value(Value),
    Claim(Claim),
}

/// A tool's settings for its backend's responses: the size limit, what counts as an error, and what to keep or redact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResponsePolicy {
    pub max_bytes: usize,
    pub error_when: Option<String>,
    pub error_message: Option<String>,
    pub select: Option<String>,
    pub redact: Vec<String>,
}
