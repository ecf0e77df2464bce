//! The fields by which a tenant says whose tokens it accepts.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClaimName, DnsLabel, Expression, HttpUrl, ObjectName, Scope, SecretKey, ShortText, SignIn, Time, Tls};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("(has(self.anonymous) && self.anonymous) != (has(self.issuers) && size(self.issuers) > 0)")
    .message("set either issuers or anonymous: true"))]
pub struct Authentication {
    /// The identity providers whose tokens this tenant accepts.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub issuers: Vec<Issuer>,
    /// Lets in anyone who can reach the gateway, with no subject and no scopes. Backends get no assertion.
    #[serde(default)]
    pub anonymous: bool,
    /// Has the gateway sign people in at one of the issuers, so that a client needs only the endpoint's URL.
    pub sign_in: Option<SignIn>,
    /// The scopes that clients are told to ask for. Default: the scopes of the tenant and of its tools, without those
    /// that the provider is known to lack. With signIn, clients are told to ask for all of those, and for these too.
    #[schemars(length(max = 64))]
    pub advertised_scopes: Option<Vec<Scope>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("[has(self.jwksUrl), has(self.jwks), has(self.sharedSecret)].filter(set, set).size() <= 1")
    .message("set at most one of jwksUrl, jwks and sharedSecret"))]
#[x_kube(validation = Rule::new("has(self.url) || has(self.serviceAccounts) || has(self.apiKeys)")
    .message("set url or serviceAccounts, or apiKeys"))]
pub struct Issuer {
    /// Must equal the `iss` claim of tokens. By default, keys come from this URL's OpenID discovery document.
    pub url: Option<HttpUrl>,
    /// Accepts the projected tokens of these service accounts: this cluster's own, or with url, another cluster's.
    pub service_accounts: Option<ServiceAccounts>,
    /// In place of url: keys that agents with no provider send as bearer tokens.
    #[schemars(length(min = 1, max = 256))]
    pub api_keys: Option<Vec<CallerKey>>,
    /// A token's `aud` claim must hold one of these. Default: this tenant's endpoint URL.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub audiences: Vec<ShortText>,
    /// The claim that names the caller, plainly or by JSON Pointer. Default: sub.
    pub subject_claim: Option<ClaimName>,
    /// Put before each subject. No two issuers of a tenant may have the same prefix, so one at most goes without.
    pub subject_prefix: Option<ShortText>,
    /// The claims that hold scopes, as a space-separated string or an array. Default: scope and scp.
    #[schemars(length(max = 8))]
    pub scope_claims: Option<Vec<ClaimName>>,
    /// Put before scopes when clients are told what to ask for, as Entra ID needs: api://APP/. It is taken off the
    /// scopes in tokens.
    pub scope_prefix: Option<Scope>,
    /// Scopes that every caller from this issuer has, beside those in its token.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub grant_scopes: Vec<Scope>,
    /// Scopes for some of its callers, for a provider that cannot issue them.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub grants: Vec<ScopeGrant>,
    /// For an issuer with a private certificate authority. Its Secret lives in the operator's namespace.
    pub tls: Option<Tls>,
    /// Asks this issuer about tokens that are not JWTs. At most one issuer of a tenant may have it.
    pub introspection: Option<Introspection>,
    /// Where to fetch the signing keys, in place of discovery.
    pub jwks_url: Option<HttpUrl>,
    /// The signing keys as a JSON Web Key Set, in place of discovery.
    #[schemars(length(max = 65536))]
    pub jwks: Option<String>,
    /// An HS256 secret of 32 bytes or more, in place of discovery. The Secret lives in the operator's namespace and
    /// carries the label toolberth.dev/credential: "true".
    pub shared_secret: Option<SecretKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccounts {
    /// Their namespaces.
    #[schemars(length(min = 1, max = 256))]
    pub namespaces: Vec<DnsLabel>,
    /// Their names. Default: every service account in those namespaces.
    #[schemars(length(min = 1, max = 256))]
    pub names: Option<Vec<ObjectName>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScopeGrant {
    /// CEL over `caller`, such as: "support" in caller.claims.groups. One that ends in an error gives no scope.
    pub when: Expression,
    /// The scopes that such a caller has.
    #[schemars(length(min = 1, max = 64))]
    pub scopes: Vec<Scope>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallerKey {
    /// Who calls with this key. Two keys may have one subject, as while a key is being replaced.
    pub subject: ShortText,
    /// The key, of 32 or more random characters. The Secret lives in the operator's namespace.
    pub secret: SecretKey,
    /// The scopes of that caller.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub scopes: Vec<Scope>,
    /// When the key stops working, such as 2027-06-30T00:00:00Z. Default: never.
    pub expires: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Introspection {
    /// The gateway's own client at the identity provider.
    pub client_id: ShortText,
    /// That client's secret, in the operator's namespace.
    pub client_secret: SecretKey,
}
