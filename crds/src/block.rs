//! `AgentBlock`: the emergency stop.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClientId, DnsLabel, Risk, ShortText, TenantPattern, Time, ToolPattern};

/// A call is blocked if every field that is given matches, and within a list, any one entry. A block that names no
/// tools, namespaces or risk shuts its callers out altogether.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "toolberth.dev",
    version = "v1alpha1",
    kind = "AgentBlock",
    status = "AgentBlockStatus",
    doc = "An AgentBlock stops callers, applications or tools at once, whatever the other resources say.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Blocks", type_ = "string", json_path = ".status.blocks"),
    printcolumn(name = "Until", type_ = "string", json_path = ".status.until"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Why", type_ = "string", json_path = ".spec.reason", priority = 1)
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentBlockSpec {
    /// The tenants in which it applies. "*" is all of them.
    #[schemars(length(min = 1, max = 64))]
    pub tenants: Vec<TenantPattern>,
    /// Callers by subject, as the audit trail shows it, or by their email or preferred_username, in any letter case.
    #[schemars(length(min = 1, max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callers: Option<Vec<ShortText>>,
    /// Applications by client id, as the audit trail shows it.
    #[schemars(length(min = 1, max = 64))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<Vec<ClientId>>,
    /// Tools by name, with all of their versions. A * may end a name.
    #[schemars(length(min = 1, max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<ToolPattern>>,
    /// Tools from one of these namespaces.
    #[schemars(length(min = 1, max = 64))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<DnsLabel>>,
    /// Tools of at least this risk: Read, Write or Destructive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_risk: Option<Risk>,
    /// When it ends by itself, such as 2030-01-01T08:00:00Z. Default: when it is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// For the audit trail. The caller is not told it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<ShortText>,
}

/// What the operator made of the block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentBlockStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Accepted, ResolvedRefs, Programmed and their summary, Ready.
    pub conditions: Vec<Condition>,
    /// What is in force, in words. Absent once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks: Option<String>,
    /// When that ends: a time, or "deleted".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// The last valid spec, as JSON. It stays in force while an edit is faulty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_valid_spec: Option<String>,
    /// Parts that may stop nobody.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
