//! `AgentToolSet`: tools that are derived from an OpenAPI document, an MCP server or a gRPC service.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ApiKey, DnsLabel, Duration, HeaderName, Method, ObjectName, ServiceReference, ShortText, ToolOverride,
    ToolTemplate, UrlPath,
};

/// Where the operations are described, which of them to publish, and under what policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "toolberth.dev",
    version = "v1alpha1",
    kind = "AgentToolSet",
    namespaced,
    status = "AgentToolSetStatus",
    category = "toolberth",
    doc = "An AgentToolSet derives AgentTools from a Service's OpenAPI document, MCP server or gRPC descriptors, and owns them.",
    printcolumn(name = "Tools", type_ = "integer", json_path = ".status.tools"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.listBytes"),
    printcolumn(name = "Held", type_ = "string", json_path = ".status.held[0].operation"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = 1
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("[has(self.openapi), has(self.mcp), has(self.grpc)].exists_one(given, given)")
    .message("set one of openapi, mcp and grpc"))]
#[x_kube(validation = Rule::new("has(self.openapi) || (has(self.include) && size(self.include) > 0)")
    .message("grpc or mcp needs include"))]
#[x_kube(validation = Rule::new("has(self.service) != has(self.destination)").message("set one of service and destination"))]
pub struct AgentToolSetSpec {
    /// The AgentTenants to publish in. Each must admit this namespace.
    #[schemars(length(min = 1, max = 64))]
    pub tenants: Vec<DnsLabel>,
    /// The Service in this namespace that the tools call.
    pub service: Option<ServiceReference>,
    /// In place of a Service, one of the tenant's destinations outside the cluster. Paths are then under its URL.
    pub destination: Option<DnsLabel>,
    /// Derives the tools from an OpenAPI 3 or Swagger 2 document.
    pub openapi: Option<OpenApiSource>,
    /// Derives the tools from a Streamable HTTP MCP server.
    pub mcp: Option<McpSource>,
    /// Derives the tools from a gRPC service's methods. {} asks it by server reflection.
    pub grpc: Option<GrpcSource>,
    /// For a document, a list of tools or reflection that needs a credential.
    pub discovery_auth: Option<DiscoveryAuth>,
    /// What to publish. An entry matches where all of its fields do. Default: the operations marked x-agent-tool.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub include: Vec<Include>,
    /// What not to publish, whatever include says. Its entries have the same form.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub exclude: Vec<Include>,
    /// Names operations that share an operationId by that id, and gRPC methods without their service. Default: false.
    pub readable_names: Option<bool>,
    /// Put before each tool's name. Default: the Service's name and _ for names made from operations, else nothing.
    #[schemars(length(max = 24), regex(pattern = "^([A-Za-z][A-Za-z0-9_.-]*)?$"))]
    pub prefix: Option<String>,
    /// How often to look for changes. Default 1m; at least 1s.
    pub refresh_every: Option<Duration>,
    /// AgentTool fields for every derived tool. A mark in a document can add to its scopes and raise its risk.
    pub template: Option<ToolTemplate>,
    /// Fields that replace the template's for one tool: by operationId, "METHOD /path", the MCP tool's name, or the gRPC
    /// method's. A key that ends in * is a pattern for all that start so; a longer one, and then an exact name, is laid over it.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 256))]
    pub overrides: BTreeMap<String, ToolOverride>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.path) != has(self.configMap)").message("set one of path and configMap"))]
pub struct OpenApiSource {
    /// Where the Service serves the document.
    pub path: Option<UrlPath>,
    /// A ConfigMap in this namespace that holds the document.
    pub config_map: Option<ConfigMapKey>,
    /// Put before each operation's path. Default: the path of the document's first server, or its basePath.
    pub base_path: Option<UrlPath>,
    /// The header parameters that the model may fill. One that fixedArguments names is sent as a constant, whether or not
    /// the document lists it. Default: none.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub headers: Vec<HeaderName>,
    /// Holds every change of a published tool, its description included, until an override's acceptDigest accepts it.
    /// By default, only a lower risk, a dropped scope, a new name and a breaking change are held.
    pub pin: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigMapKey {
    /// The ConfigMap's name.
    pub name: ObjectName,
    /// The key within its data or binaryData.
    pub key: ShortText,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GrpcSource {
    /// A ConfigMap in this namespace that holds a descriptor set, as protoc --descriptor_set_out writes it.
    pub config_map: Option<ConfigMapKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpSource {
    /// The path of the server's endpoint. Default: /mcp.
    pub path: Option<UrlPath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscoveryAuth {
    /// A Secret in this namespace with the label toolberth.dev/credential: "true".
    pub secret: ApiKey,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("minProperties" = 1))]
pub struct Include {
    /// Operations by operationId or "METHOD /path", or gRPC methods as package.Service/Method. A * at the end stands for anything.
    #[schemars(length(min = 1, max = 256))]
    pub operations: Option<Vec<ShortText>>,
    /// Operations that have one of these tags.
    #[schemars(length(min = 1, max = 64))]
    pub tags: Option<Vec<ShortText>>,
    /// Operations that have one of these methods.
    #[schemars(length(min = 1, max = 5))]
    pub methods: Option<Vec<Method>>,
    /// Operations that the document marks with x-agent-tool, or with false those that it does not.
    pub marked: Option<bool>,
    /// An MCP server's tools by name. A * at the end stands for anything.
    #[schemars(length(min = 1, max = 256))]
    pub tools: Option<Vec<ShortText>>,
}

/// What the operator made of the set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentToolSetStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Accepted, ResolvedRefs, Programmed and their summary, Ready.
    pub conditions: Vec<Condition>,
    /// How many tools are published.
    pub tools: usize,
    /// About how much they add to a client's list of tools.
    pub list_bytes: usize,
    /// The operations that have an AgentTool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub published: Vec<PublishedOperation>,
    /// Chosen operations that cannot be served.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<OperationNote>,
    /// Changes that wait for the set's owner.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<OperationNote>,
    /// Things that work, but deserve a look.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PublishedOperation {
    /// Its key in include and overrides.
    pub operation: String,
    /// The tool's name.
    pub name: String,
    /// The AgentTool.
    pub resource: String,
    /// Of a pinned definition, for acceptDigest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperationNote {
    /// Its key in include and overrides.
    pub operation: String,
    /// Why, and what to do.
    pub reason: String,
    /// The acceptDigest that would publish the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

impl AgentToolSetSpec {
    /// The name of its Service or destination.
    pub fn backend_name(&self) -> &str {
        self.service.as_ref().map(|service| &service.name).or(self.destination.as_ref()).map_or("", |name| name)
    }
}
