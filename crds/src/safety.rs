//! What makes writes safe to allow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DnsLabel, Duration, Expression, HttpUrl, Mode, Scope, SecretKey, ShortText, Tls};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approval {
    /// Demand consent for some calls, beside what risk demands. The strictest that applies wins.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub rules: Vec<ApprovalRule>,
    /// What an approver's token needs. Default: toolberth:approve.
    pub approver_scope: Option<Scope>,
    /// How long an approval waits for its use, and a denial lasts. Default 15m; at most 168h.
    pub expires_after: Option<Duration>,
    /// How long a request waits for its decision. Default: expiresAfter; at most 168h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_for: Option<Duration>,
    /// Gets a POST for each call that waits for approval, and for other events. It is not told the arguments.
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalRule {
    /// Stands for the rule in audit records and metrics. Default: its place, such as approval.rules[0].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<DnsLabel>,
    /// CEL over `caller`, `tool` and `arguments`. One that ends in an error applies too, so test tool.name first.
    pub when: Expression,
    /// Confirm (by the calling person) or Approve (by a second person).
    pub require: Consent,
    /// Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolApproval {
    /// Stands for the rule in audit records and metrics. Default: approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<DnsLabel>,
    /// Confirm (by the calling person) or Approve (by a second person). It never loosens what the tenant demands.
    pub require: Consent,
    /// CEL over `caller` and `arguments`, such as: arguments.amount > 100. One that ends in an error applies too.
    /// Default: every call.
    pub when: Option<Expression>,
    /// Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Consent {
    Confirm,
    Approve,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Webhook {
    /// Where to send it.
    pub url: Option<HttpUrl>,
    /// In place of url, for one that is itself a secret. The Secret lives in the operator's namespace.
    pub url_secret: Option<SecretKey>,
    /// For a private certificate authority.
    pub tls: Option<Tls>,
    /// Signs each POST as Standard Webhooks describes: whsec_ and 24 or more random bytes in base64. The Secret lives in
    /// the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_secret: Option<SecretKey>,
    /// What it is told of: Requested, Decided and Expired. Default: Requested.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 3))]
    pub events: Option<Vec<WebhookEvent>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum WebhookEvent {
    Requested,
    Decided,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deduplicate {
    /// How long a caller's identical call is not run, and is told the first one's outcome. With 0s, not even a retry is
    /// suppressed. At most 24h.
    pub window: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    /// Records the arguments themselves, beside their keyed digest.
    pub arguments: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TenantAudit {
    /// The tools whose arguments are recorded, beside those that ask for it themselves: None (default), Writes or All.
    pub arguments: Option<AuditedArguments>,
    /// JSONPath (RFC 9535) of values to hide in recorded arguments and paths, such as $..password.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub redact: Vec<ShortText>,
    /// The scope that lets someone read everyone's records in the console. Default: toolberth:audit.
    pub reader_scope: Option<Scope>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AuditedArguments {
    #[default]
    None,
    Writes,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Risk {
    Read,
    Write,
    Destructive,
}
