//! `AgentTool`: one version of one tool.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentToolStatus, Audit, Backend, Deduplicate, DnsLabel, FixedArgument, PolicyRule, RateLimit, Response, Risk,
    Scope, ShortText, Tag, Time, ToolName, Version,
};

pub const MAX_TAGS: usize = 16;

/// What the tool does, who may use it, and the request that it makes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "toolberth.dev",
    version = "v1alpha1",
    kind = "AgentTool",
    namespaced,
    status = "AgentToolStatus",
    category = "toolberth",
    doc = "An AgentTool publishes one operation of a Service in its namespace as an MCP tool.",
    printcolumn(name = "Tool", type_ = "string", json_path = ".status.publishedName"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Risk", type_ = "string", json_path = ".status.risk"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Backend", type_ = "string", json_path = ".status.backend"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Tenants", type_ = "string", json_path = ".spec.tenants", priority = 1),
    printcolumn(name = "Service", type_ = "string", json_path = ".spec.backend.service.name", priority = 1),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = 1
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!(has(self.risk) && self.risk == 'Read' && has(self.backend.http) && self.backend.http.method == 'DELETE')")
    .message("a DELETE is never Read; set risk to Write or Destructive"))]
pub struct AgentToolSpec {
    /// The AgentTenants to publish in. Each must admit this namespace.
    #[schemars(length(min = 1, max = 64))]
    pub tenants: Vec<DnsLabel>,
    /// The tool's name. Dots are published as underscores, since clients reject them. Default: metadata.name, with
    /// hyphens as underscores.
    pub name: Option<ToolName>,
    /// A semantic version; default 1.0.0. Majors 0 and 1 are published as NAME, and major N as NAME_vN. Within a
    /// published name, the newest version serves. A prerelease serves only where it is pinned.
    pub version: Option<Version>,
    /// Gives this version to only some callers. The rest keep the version before it.
    pub canary: Option<Canary>,
    /// Tells callers that the tool is going away.
    pub deprecation: Option<Deprecation>,
    /// A name for people, which clients may show.
    pub title: Option<ShortText>,
    /// Tells the model what the tool does and when to use it.
    #[schemars(length(min = 1, max = 8192))]
    pub description: String,
    /// Subjects by which a tenant's views choose the tool, and a search finds it.
    #[serde(default)]
    #[schemars(length(max = MAX_TAGS))]
    pub tags: Vec<Tag>,
    /// More words by which a search finds the tool. No model is shown them.
    #[serde(default)]
    #[schemars(length(max = MAX_TAGS))]
    pub keywords: Vec<Tag>,
    /// Read, Write or Destructive. Default: GET is Read, DELETE, MCP and gRPC are Destructive, the rest Write.
    pub risk: Option<Risk>,
    /// Whether repeating a call has no further effect. Default: true for GET, PUT and DELETE, and for a gRPC Read.
    pub idempotent: Option<bool>,
    /// Set to false to withdraw this version and keep its name. Default: true.
    pub enabled: Option<bool>,
    /// The caller needs all of these, beside the tenant's, to see or call the tool.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub scopes: Vec<Scope>,
    /// A JSON Schema of `type: object` for the arguments; default: no arguments. Arguments that it does not declare are
    /// refused, unless it sets additionalProperties. At most 64 KiB and 32 levels; $ref may only point within it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::scalars::free_form_object")]
    pub input_schema: Option<Value>,
    /// A JSON Schema of the answer. Clients get its names and descriptions only, so that it cannot fail a good answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::scalars::free_form_object")]
    pub output_schema: Option<Value>,
    /// What the service accepts now, where that is no longer inputSchema; a call must fit both. An AgentToolSet sets it
    /// while it holds a breaking change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::scalars::free_form_object")]
    pub service_schema: Option<Value>,
    /// Arguments that the gateway sets, each from a value or a claim. The model neither sees nor overrides them.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 32))]
    pub fixed_arguments: BTreeMap<String, FixedArgument>,
    /// CEL over `caller` (subject, issuer, client, scopes, claims) and `arguments`. All must hold for a call to run.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub rules: Vec<PolicyRule>,
    /// Limits on calls. All versions of a tool name share their buckets.
    #[serde(default)]
    #[schemars(length(max = 8))]
    pub rate_limits: Vec<RateLimit>,
    /// The most calls that may run at once, for all tenants and gateways together.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_concurrent_calls: Option<u32>,
    /// Suppresses every identical call for a while. By default only likely retries are suppressed, and only for a tool
    /// that changes things and is not idempotent, or that needs approval.
    pub deduplicate: Option<Deduplicate>,
    /// Demands a person's consent for its calls, or for some of them.
    pub approval: Option<crate::ToolApproval>,
    /// Needed by whoever approves a call, beside the tenant's approver scope. It does not itself demand approval.
    pub approver_scope: Option<Scope>,
    /// What the audit trail holds of a call.
    pub audit: Option<Audit>,
    /// How the service's answer is treated.
    pub response: Option<Response>,
    /// The Service to call, and how.
    pub backend: Backend,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Canary {
    /// The share of callers. Raising it only adds callers.
    #[schemars(range(min = 0, max = 100))]
    pub percent: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Deprecation {
    /// Told to the model, in the description and with each result.
    pub message: Option<ShortText>,
    /// The published name of the tool to use instead.
    pub replaced_by: Option<ToolName>,
    /// From this time on, such as 2027-06-30T00:00:00Z, the tool is neither listed nor run.
    pub sunset: Option<Time>,
}
