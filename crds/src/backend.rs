//! The fields that say which Service a tool calls, and how.

use std::borrow::Cow;
use std::fmt;

use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{BackendAuth, DnsLabel, Duration, GrpcMethodName, Host, MediaType, ShortText, Tls, UrlPath};

/// The longest `grpc.descriptors`.
pub const MAX_DESCRIPTOR_CHARACTERS: usize = 131_072;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(deny_unknown_fields)]
#[x_kube(validation = Rule::new("[has(self.http), has(self.mcp), has(self.grpc)].exists_one(given, given)")
    .message("set one of http, mcp and grpc"))]
#[x_kube(validation = Rule::new("has(self.service) != has(self.destination)").message("set one of service and destination"))]
pub struct Backend {
    /// A Service in this tool's namespace.
    pub service: Option<ServiceReference>,
    /// In place of a Service, one of the tenant's destinations outside the cluster. Paths are then under its URL.
    pub destination: Option<DnsLabel>,
    /// How long the whole answer may take. Default 30s; at most 10m.
    pub timeout: Option<Duration>,
    /// The HTTP request that a call makes.
    pub http: Option<HttpOperation>,
    /// The tool of an MCP server that a call is passed to.
    pub mcp: Option<McpTool>,
    /// The gRPC method that a call is passed to.
    pub grpc: Option<GrpcMethod>,
    /// The Host header. It does not change where the request goes. Default: SERVICE.NAMESPACE.svc and the port.
    pub host: Option<Host>,
    /// Calls the service over TLS. Its certificate must be for the name in the Host header.
    pub tls: Option<Tls>,
    /// How the service learns who is calling.
    pub auth: Option<BackendAuth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceReference {
    /// The Service's name.
    pub name: DnsLabel,
    /// One of the Service's ports, by number or name. Default: its only TCP port.
    pub port: Option<Port>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a port number up to 65535, or a port name")]
pub enum Port {
    Number(u16),
    Name(String),
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Name(name) => name.fmt(formatter),
        }
    }
}

impl JsonSchema for Port {
    fn schema_name() -> Cow<'static, str> {
        "Port".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "maximum": 65535, "maxLength": 63})
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrpcMethod {
    /// Such as billing.v1.Refunds/Create. The arguments are its request, in protobuf's JSON form.
    pub method: GrpcMethodName,
    /// A descriptor set that has the method, in base64, as `toolberth import grpc` prints it. Default: the gateway asks the
    /// service by reflection.
    #[schemars(length(max = MAX_DESCRIPTOR_CHARACTERS))]
    pub descriptors: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpTool {
    /// The path of the server's Streamable HTTP endpoint. Default: /mcp.
    pub path: Option<UrlPath>,
    /// The tool's name at the server.
    pub tool: ShortText,
    /// Sends arguments under other names, such as those that model APIs refuse.
    #[serde(default)]
    #[schemars(length(max = 256))]
    pub parameters: Vec<McpParameter>,
    /// The server keeps nothing in its sessions, so when one is lost, a call is sent again in a new one. Default: false, with
    /// which the caller's next write is refused once, since it may rely on what earlier calls set up.
    pub stateless: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpParameter {
    /// A property of inputSchema.
    pub argument: ShortText,
    /// The name that the server knows.
    pub name: ShortText,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpOperation {
    /// GET, POST, PUT, PATCH or DELETE.
    pub method: Method,
    /// The path, in which each {name} is filled by the argument of that name. The other arguments go to the query for
    /// GET and DELETE, and otherwise into a JSON body.
    #[schemars(length(max = 2048), regex(pattern = "^/"))]
    pub path: String,
    /// Sends arguments somewhere else, under another name or in another style. An argument may be listed twice.
    #[serde(default)]
    #[schemars(length(max = 256))]
    pub parameters: Vec<Parameter>,
    /// The body's type: a JSON type, application/x-www-form-urlencoded, multipart/form-data, or any other for a WholeBody
    /// that is a string. Default: application/json.
    pub content_type: Option<MediaType>,
    /// The types of answer to ask for, the preferred one first. Any other is accepted last. Default: application/json.
    #[serde(default)]
    #[schemars(length(max = 8))]
    pub accept: Vec<MediaType>,
    /// Follows a 202 to its result, by Operation-Location or Location, for as long as the timeout allows. Default: false.
    pub poll: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    /// A property of inputSchema.
    pub argument: ShortText,
    /// Path, Query, Header, Body (a field of the body) or WholeBody (the body itself).
    #[serde(rename = "in")]
    pub location: Location,
    /// The name that the service knows. Default: the argument's.
    pub name: Option<ShortText>,
    /// As in OpenAPI. In a query or a form: Form, SpaceDelimited, PipeDelimited, TabDelimited or DeepObject; by default
    /// DeepObject for objects, else Form. In a path: Label or Matrix. Json, anywhere, sends the value as JSON text.
    /// File, for the WholeBody or a field of a multipart one, uploads {name, mediaType, and text or base64}, or a list of those.
    pub style: Option<Style>,
    /// Whether each item of an array repeats the name. Default: true for Form and DeepObject.
    pub explode: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Location {
    Path,
    Query,
    Header,
    Body,
    WholeBody,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Style {
    Form,
    SpaceDelimited,
    PipeDelimited,
    TabDelimited,
    DeepObject,
    Label,
    Matrix,
    Json,
    File,
}
