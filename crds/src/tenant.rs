//! `AgentTenant`: one MCP endpoint, who may call it and who may publish there.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AgentTenantStatus, Approval, Assertion, Authentication, DnsLabel, PolicyRule, RateLimit, Scope, ShortText,
    TokenExchange, TokenPassthrough, ToolName,
};

/// Who may publish tools here, and who may call them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "toolberth.dev",
    version = "v1alpha1",
    kind = "AgentTenant",
    status = "AgentTenantStatus",
    category = "toolberth",
    doc = "An AgentTenant is one MCP endpoint, served at <public URL>/t/<name>/mcp.",
    validation = Rule::new("self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')")
        .message("a tenant's name has at most 63 lower-case letters, digits and hyphens"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Tools", type_ = "integer", json_path = ".status.tools", priority = 1),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = 1
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentTenantSpec {
    /// Told to the model when a client connects.
    #[schemars(length(max = 8192))]
    pub instructions: Option<String>,
    /// The namespaces that may publish tools here: those named, and those that the selector matches.
    pub namespaces: Namespaces,
    /// Reserves tool names for a namespace. The longest matching prefix decides. A name without an owner belongs to
    /// the namespace that claimed it first.
    #[serde(default)]
    #[schemars(length(max = 256))]
    pub owners: Vec<Owner>,
    /// How callers prove who they are.
    pub authentication: Authentication,
    /// Every caller needs all of these, to list or to call.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub scopes: Vec<Scope>,
    /// CEL over `caller` (subject, issuer, client, scopes, claims), `tool` (name, version, namespace, risk, tags,
    /// method, path) and `arguments`. All must hold for a call to run. Those that do not read `arguments` decide who
    /// sees a tool too.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub rules: Vec<PolicyRule>,
    /// Services that are asked about calls and results, such as OPA or a scanner for secrets. All must agree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub guards: Vec<crate::Guard>,
    /// What the assertions that backends receive carry, beside the caller's name and scopes.
    pub assertion: Option<Assertion>,
    /// Who may use `auth.mode: Passthrough`. Default: nobody.
    pub token_passthrough: Option<TokenPassthrough>,
    /// What `auth.mode: Exchange` may ask for, and where. Default: nothing.
    #[serde(default)]
    #[schemars(length(max = 8))]
    pub token_exchange: Vec<TokenExchange>,
    /// Services outside the cluster that tools may call. Default: none.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub destinations: Vec<crate::Destination>,
    /// What happens to tools that change things. Read tools run unless an approval rule says otherwise.
    pub risk: Option<RiskPolicy>,
    /// For Confirm and Approve.
    pub approval: Option<Approval>,
    /// What the audit trail holds of this tenant's calls, and who may read it.
    pub audit: Option<crate::TenantAudit>,
    /// Pins a tool, by name, to a range of versions, such as "~1.2" or ">=1.0, <3". No other version of it serves here.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 256))]
    pub pins: BTreeMap<String, ShortText>,
    /// Limits on calls to all tools of this tenant together, beside each tool's own.
    #[serde(default)]
    #[schemars(length(max = 8))]
    pub rate_limits: Vec<RateLimit>,
    /// Parts of the tenant's tools, each served at <endpoint>/<name>. A name has up to 63 lower-case letters, digits and
    /// hyphens. Every tenant has the views `read` and `search` without being told.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 32))]
    pub views: BTreeMap<String, crate::View>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(deny_unknown_fields)]
#[x_kube(validation = Rule::new("(has(self.names) && size(self.names) > 0) || has(self.selector)")
    .message("set names, selector or both"))]
pub struct Namespaces {
    /// Namespaces by name.
    #[serde(default)]
    #[schemars(length(max = 1024))]
    pub names: Vec<DnsLabel>,
    /// Namespaces by label. An empty selector matches every namespace.
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    /// Labels that must all have these values.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 64))]
    pub match_labels: BTreeMap<String, LabelValue>,
    /// Requirements that must all hold.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<LabelRequirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelValue(#[schemars(length(max = 63))] pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(deny_unknown_fields)]
#[x_kube(validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)")
    .message("In and NotIn need values; Exists and DoesNotExist take none"))]
pub struct LabelRequirement {
    /// The label's key.
    pub key: ShortText,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: LabelOperator,
    /// The values for In and NotIn.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub values: Vec<LabelValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    /// The start of the tool names. Case is ignored, and a dot or hyphen equals an underscore.
    pub prefix: ToolName,
    /// The only namespace that may publish them.
    pub namespace: DnsLabel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RiskPolicy {
    /// For Write tools: Refuse (default), Confirm (by the calling person), Approve (by a second person) or Allow.
    pub write: Option<RiskAction>,
    /// For Destructive tools: the same choices.
    pub destructive: Option<RiskAction>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum RiskAction {
    #[default]
    Refuse,
    Confirm,
    Approve,
    Allow,
}
