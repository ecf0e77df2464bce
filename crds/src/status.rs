//! The statuses of tenants and tools, and the reasons that their conditions give.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Risk;

pub const ACCEPTED: &str = "Accepted";
pub const RESOLVED_REFS: &str = "ResolvedRefs";
pub const PROGRAMMED: &str = "Programmed";
pub const READY: &str = "Ready";

/// What the operator made of the tenant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentTenantStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Accepted, ResolvedRefs, Programmed and their summary, Ready.
    pub conditions: Vec<Condition>,
    /// The endpoint to give MCP clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// How many tools the endpoint lists for a caller who may use them all.
    pub tools: usize,
    /// About how long that list is before compression. Every conversation pays for it.
    pub list_bytes: usize,
    /// The tenant's views, the built-in ones included.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<ViewStatus>,
    /// Where people approve calls, find tools and read the audit trail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console_url: Option<String>,
    /// The `iss` of the assertions that backends receive. It serves OpenID discovery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assertion_issuer: Option<String>,
    /// With signIn, the redirect URI to give the gateway's client at the identity provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign_in_redirect_uri: Option<String>,
    /// The redirect URI to give the gateway's client at each destination where people link their accounts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub destination_redirect_uris: Vec<String>,
    /// Scopes of tools that the identity provider does not know, and that clients are therefore not told to ask for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unadvertised_scopes: Vec<String>,
    /// Things that work, but deserve a look.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ViewStatus {
    /// The view.
    pub name: String,
    /// Its endpoint.
    pub url: String,
    /// How many tools it has.
    pub tools: usize,
    /// About how long its list is. Absent for a view that searches, whose list is always short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list_bytes: Option<usize>,
}

/// What the operator made of the tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentToolStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Accepted, ResolvedRefs, Programmed and their summary, Ready.
    pub conditions: Vec<Condition>,
    /// The name that clients see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published_name: Option<String>,
    /// The version, with its default applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The risk, with its default applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    /// Available, or NoEndpoints while the Service has no ready pod. The tool stays listed either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// The verdict of each tenant that the tool names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<TenantVerdict>,
    /// Things that work, but deserve a look.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TenantVerdict {
    /// The tenant.
    pub name: String,
    /// Serving, Canary, Superseded, NotPinned, Sunset, Disabled, or why the tool is not published there.
    pub reason: String,
    /// The reason in words.
    pub message: String,
    /// The namespace that holds the tool's name in this tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Whether this version has served here. If it then turns faulty, no older version takes its place.
    pub has_served: bool,
}

/// Every reason that a condition or a verdict can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Accepted,
    ResolvedRefs,
    Programmed,
    Serving,
    Canary,
    Superseded,
    NotPinned,
    Sunset,
    Disabled,
    InForce,
    Expired,
    BreakingChange,
    PinUnmatched,
    Pending,
    NotPublished,
    GatewayRefused,
    Terminating,
    AwaitingRestore,
    /// Only an Event gives this one.
    PolicyLoosened,

    InvalidSpec,
    InvalidSchema,
    InvalidRequest,
    InvalidPolicy,
    InvalidKeys,
    UnsafeSignIn,
    TenantNotFound,
    TenantNotReady,
    NamespaceNotFound,
    NamespaceNotAdmitted,
    NameConflict,
    VersionConflict,
    RiskRefused,
    CallerRequired,
    DelegationRefused,
    DestinationRefused,
    CallerNameConflict,

    ServiceNotFound,
    PortNotFound,
    ServiceNotAllowed,
    SecretNotFound,
    InvalidSecret,
    ClusterIssuerNotFound,
    ProviderUnavailable,
    ClientRefused,
    SourceUnavailable,
    InvalidSource,
    NoTools,
    WriteRefused,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}
