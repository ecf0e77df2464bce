//! How a service learns who is calling: the tool's choice, and what its tenant allows.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClaimName, DnsLabel, HeaderName, HttpUrl, ObjectName, SecretKey, ShortText, Tls};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.exchange) == (has(self.mode) && self.mode == 'Exchange')")
    .message("exchange and mode: Exchange go together"))]
#[x_kube(validation = Rule::new("has(self.secret) == (has(self.mode) && self.mode == 'Secret')")
    .message("secret and mode: Secret go together"))]
#[x_kube(validation = Rule::new("!has(self.callerHeader) || has(self.secret)").message("callerHeader needs mode: Secret"))]
pub struct BackendAuth {
    /// Assertion (default): a short-lived JWT, signed by the gateway, that names the caller. Exchange: a token for the
    /// caller from the identity provider. Passthrough: the caller's own token. Secret: an API key. None: nothing. At a
    /// destination also ClientCredentials: the gateway's own token; and User: that of the caller's linked account.
    pub mode: Option<AuthMode>,
    /// For Exchange.
    pub exchange: Option<ExchangeFor>,
    /// For Secret: a Secret in this namespace with the label toolberth.dev/credential: "true".
    pub secret: Option<ApiKey>,
    /// For Secret: names the caller to a service that lets its key act as a user.
    pub caller_header: Option<CallerHeader>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AuthMode {
    #[default]
    Assertion,
    Exchange,
    Passthrough,
    Secret,
    None,
    ClientCredentials,
    User,
}

impl AuthMode {
    /// Whether its tokens come from a destination's own authorization server.
    pub fn needs_oauth(self) -> bool {
        matches!(self, Self::ClientCredentials | Self::User)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExchangeFor {
    /// The audience to ask for. The tenant's tokenExchange must allow this namespace to use it.
    pub audience: ShortText,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiKey {
    /// The Secret's name.
    pub name: ObjectName,
    /// The key within the Secret's data.
    pub key: ShortText,
    /// The header to send it in. Default: Authorization.
    pub header: Option<HeaderName>,
    /// Put before it. Default: "Bearer " for Authorization, and otherwise nothing.
    #[schemars(length(max = 64), regex(pattern = "^[ -~]*$"))]
    pub prefix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallerHeader {
    /// The header, such as Sudo.
    pub name: HeaderName,
    /// The claim that holds the user's name; its issuer's subjectPrefix is put before it. A caller without it is
    /// refused. Use one that users cannot edit. Default: sub.
    pub claim: Option<ClaimName>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assertion {
    /// Claims to pass on: the name in the assertion, and the claim of the caller's token. Default: none.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 32))]
    pub claims: BTreeMap<String, ClaimName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenPassthrough {
    /// Their services get callers' own tokens, with which they can do all that those callers can.
    pub namespaces: NamespaceList,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceList(#[schemars(length(max = 256))] pub Vec<DnsLabel>);

impl NamespaceList {
    pub fn contains(&self, namespace: &str) -> bool {
        self.0.iter().any(|listed| **listed == *namespace)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TokenExchange {
    /// The identity provider's token endpoint.
    pub token_url: HttpUrl,
    /// TokenExchange (default) for RFC 8693, or OnBehalfOf for Entra ID.
    pub grant: Option<Grant>,
    /// The url of the issuer whose tokens are sent there. Needed only if the tenant has several identity providers.
    pub issuer: Option<HttpUrl>,
    /// The gateway's own client at the identity provider.
    pub client_id: ShortText,
    /// That client's secret, in the operator's namespace.
    pub client_secret: SecretKey,
    /// Each audience, and the namespaces whose tools may ask for it.
    #[schemars(extend("maxProperties" = 256))]
    pub audiences: BTreeMap<String, NamespaceList>,
    /// For a token endpoint with a private certificate authority.
    pub tls: Option<Tls>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Grant {
    #[default]
    TokenExchange,
    OnBehalfOf,
}
