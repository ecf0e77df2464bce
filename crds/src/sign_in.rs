//! The fields by which a tenant has the gateway sign people in at its identity provider.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, Host, HttpUrl, RedirectUri, Scope, SecretKey, ShortText, Tls, UrlScheme};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SignIn {
    /// The url of the issuer at which people sign in. Default: the first that is an identity provider.
    pub issuer: Option<HttpUrl>,
    /// The gateway's own client at that provider. Its redirect URI is in status.signInRedirectUri.
    pub client_id: ShortText,
    /// That client's secret, in the operator's namespace.
    pub client_secret: SecretKey,
    /// The scopes to ask the provider for, beside openid. Default: profile and email.
    #[schemars(length(max = 64))]
    pub scopes: Option<Vec<Scope>>,
    /// Whether to ask for offline access where the provider offers it, as most need before they issue a refresh token.
    /// Default: true.
    pub offline_access: Option<bool>,
    /// Further parameters of the request to the provider, such as audience at Auth0.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 16))]
    pub parameters: BTreeMap<String, ShortText>,
    /// Which applications people may sign in to. Default: any that the person agrees to.
    pub clients: Option<SignInClients>,
    /// How long until a person must sign in again. Default: 720h. At most 8760h.
    pub session_lifetime: Option<Duration>,
    /// How long an access token lasts, and so how long until the provider is asked again. Default: 10m. At most 1h.
    pub token_lifetime: Option<Duration>,
    /// How long a refresh token still works after it was replaced. Later, its use ends the session. Default: 30s. At
    /// most 24h.
    pub refresh_grace: Option<Duration>,
    /// For a provider at which a person's new refresh token ends their earlier one: all their sessions then share one.
    /// Dex is recognised without this.
    #[serde(default)]
    pub one_refresh_token: bool,
    /// The scope that lets someone list and end other people's sessions. Default: toolberth:sessions.
    pub admin_scope: Option<Scope>,
    /// Gives the person an ID-JAG's scope, whatever the issuer's scopeClaims and grants give them. Otherwise that
    /// scope only limits the token.
    #[serde(default)]
    pub trust_assertion_scope: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SignInClients {
    /// The only hosts to which a browser is sent back. localhost stands for every loopback address and port.
    /// Default: any.
    #[schemars(length(max = 64))]
    pub redirect_hosts: Option<Vec<Host>>,
    /// The only schemes of applications' own, such as cursor, to which a browser is sent back. Default: none if
    /// redirectHosts is set; otherwise those of well-known editors, and any with a dot.
    #[schemars(length(max = 64))]
    pub redirect_schemes: Option<Vec<UrlScheme>>,
    /// The only hosts from which Client ID Metadata Documents are fetched, which may then be private ones. An empty list
    /// turns such documents off, as a gateway with no way to the internet needs. Default: any public host.
    #[schemars(length(max = 64))]
    pub metadata_hosts: Option<Vec<Host>>,
    /// For metadataHosts with a private certificate authority. Its Secret lives in the operator's namespace.
    pub tls: Option<Tls>,
    /// Applications that are given their client id by hand.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub registered: Vec<RegisteredClient>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RegisteredClient {
    /// Its client id: a name, or the URL of its Client ID Metadata Document, which is then not fetched.
    pub id: ShortText,
    /// What the authorization page calls it. Default: its id.
    pub name: Option<ShortText>,
    /// Its secret, of 32 or more random characters, in the operator's namespace. Default: it has none.
    pub secret: Option<SecretKey>,
    /// Where a browser may be sent back to it. With none, it can only present an ID-JAG.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub redirect_uris: Vec<RedirectUri>,
}
