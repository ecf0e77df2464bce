//! Services outside the cluster, and who may point tools at them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AuthMode, DnsLabel, HttpUrl, NamespaceList, Scope, SecretKey, ShortText, Tls};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Destination {
    /// What tools and sets call it.
    pub name: DnsLabel,
    /// Every request stays under this URL. It must be https, except on loopback.
    pub url: HttpUrl,
    /// The namespaces whose tools may call it.
    pub namespaces: NamespaceList,
    /// The values of auth.mode that its tools may have. Default: User with oauth, and otherwise None and Secret.
    #[schemars(length(min = 1, max = 7))]
    pub auth_modes: Option<Vec<AuthMode>>,
    /// What may be a Read beside a GET: "METHOD /path", an MCP tool's name, or a gRPC method. A * at the end stands for
    /// anything.
    #[serde(default)]
    #[schemars(length(max = 256))]
    pub reads: Vec<ShortText>,
    /// The gateway's client there, for User and ClientCredentials.
    pub oauth: Option<DestinationOAuth>,
    /// For a destination, and its token endpoint, with a private certificate authority.
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DestinationOAuth {
    /// Where people agree to link their account. Leave out both URLs for an MCP server, whose metadata names them.
    pub authorization_url: Option<HttpUrl>,
    /// Where the gateway gets tokens.
    pub token_url: Option<HttpUrl>,
    /// The client's id.
    pub client_id: ShortText,
    /// The client's secret, in the operator's namespace. A public client has none.
    pub client_secret: Option<SecretKey>,
    /// Sends the secret in the form, where HTTP Basic is refused.
    #[serde(default)]
    pub secret_in_body: bool,
    /// The scopes to ask for. Default: for an MCP server those that its metadata lists, and otherwise none.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub scopes: Vec<Scope>,
}

impl Destination {
    pub fn allowed_modes(&self) -> &[AuthMode] {
        match (&self.auth_modes, &self.oauth) {
            (Some(listed), _) => listed,
            (None, Some(_)) => &[AuthMode::User],
            (None, None) => &[AuthMode::None, AuthMode::Secret],
        }
    }
}
