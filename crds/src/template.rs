//! The AgentTool fields that a set may give its tools.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Audit, BackendAuth, Deduplicate, Deprecation, Duration, FixedArgument, Host, PolicyRule, RateLimit, Response, Risk,
    Scope, ShortText, Tag, Tls, ToolApproval, ToolName, Version,
};

/// Serde cannot both flatten a struct and refuse unknown fields.
macro_rules! with_policy_fields {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($own)*
            /// As in an AgentTool.
            pub version: Option<Version>,
            /// As in an AgentTool.
            pub deprecation: Option<Deprecation>,
            /// Replaces the tags that an OpenAPI operation has.
            #[schemars(length(max = crate::MAX_TAGS))]
            pub tags: Option<Vec<Tag>>,
            /// As in an AgentTool.
            #[schemars(length(max = crate::MAX_TAGS))]
            pub keywords: Option<Vec<Tag>>,
            /// As in an AgentTool.
            pub risk: Option<Risk>,
            /// As in an AgentTool.
            pub idempotent: Option<bool>,
            /// As in an AgentTool.
            pub enabled: Option<bool>,
            /// As in an AgentTool.
            #[schemars(length(max = 32))]
            pub scopes: Option<Vec<Scope>>,
            /// Replaces the derived one, which every conversation pays for. {} leaves it out.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            #[schemars(schema_with = "crate::scalars::free_form_object")]
            pub output_schema: Option<Value>,
            /// As in an AgentTool.
            #[schemars(extend("maxProperties" = 32))]
            pub fixed_arguments: Option<BTreeMap<String, FixedArgument>>,
            /// As in an AgentTool.
            #[schemars(length(max = 16))]
            pub rules: Option<Vec<PolicyRule>>,
            /// As in an AgentTool.
            #[schemars(length(max = 8))]
            pub rate_limits: Option<Vec<RateLimit>>,
            /// As in an AgentTool.
            #[schemars(range(min = 1, max = 100_000))]
            pub max_concurrent_calls: Option<u32>,
            /// As in an AgentTool.
            pub deduplicate: Option<Deduplicate>,
            /// As in an AgentTool.
            pub approval: Option<ToolApproval>,
            /// As in an AgentTool.
            pub approver_scope: Option<Scope>,
            /// As in an AgentTool.
            pub audit: Option<Audit>,
            /// As in an AgentTool.
            pub response: Option<Response>,
            /// How the Service is called. The template's host and tls also apply to discovery.
            pub backend: Option<BackendTemplate>,
        }
    };
}

with_policy_fields!(ToolTemplate {});

with_policy_fields!(ToolOverride {
    /// The tool's whole name; the prefix is not added.
    pub name: Option<ToolName>,
    /// As in an AgentTool.
    pub title: Option<ShortText>,
    /// As in an AgentTool.
    #[schemars(length(min = 1, max = 8192))]
    pub description: Option<String>,
    /// A JSON merge patch of the derived schema: objects merge, null removes, and anything else replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::scalars::free_form_object")]
    pub input_schema: Option<Value>,
    /// Accepts the held change with this digest, as the set's status gives it. Of an MCP tool, no other definition is
    /// then published.
    #[schemars(length(max = 71), regex(pattern = "^sha256:[0-9a-f]{64}$"))]
    pub accept_digest: Option<String>,
});

impl ToolOverride {
    /// Whether a key of a set's `overrides` stands for all operations that start like it.
    pub fn is_pattern(key: &str) -> bool {
        key.ends_with('*')
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BackendTemplate {
    /// As in an AgentTool.
    pub timeout: Option<Duration>,
    /// As in an AgentTool.
    pub host: Option<Host>,
    /// As in an AgentTool.
    pub tls: Option<Tls>,
    /// As in an AgentTool.
    pub auth: Option<BackendAuth>,
    /// For tools from OpenAPI.
    pub http: Option<HttpTemplate>,
    /// For tools of an MCP server.
    pub mcp: Option<McpTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpTemplate {
    /// As in an AgentTool.
    pub stateless: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpTemplate {
    /// As in an AgentTool.
    pub poll: Option<bool>,
}
