//! A tenant's entry in the table.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    AuditPolicy, Block, Claim, ClientCredentials, Consent, ConsentRule, DestinationClient, Guard, RateLimit, Risk,
    Rule, Secret, SignIn, TokenEndpoint, TrialRule, Trust, View,
};

/// A tenant's entry in the routing table: how its callers authenticate, and the policies for their calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tenant {
    /// Tells the tenant from an earlier one of its name. Empty where the resource has none, as in most files.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// It serves nobody, and only its keys stay published, since services still hold assertions that they signed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_faulty: bool,
    pub instructions: Option<String>,
    pub authentication: Authentication,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_in: Option<SignIn>,
    pub advertised_scopes: Option<Vec<String>>,
    /// Scopes of tools that the provider does not know. Clients are never told to ask for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_scopes: Vec<String>,
    pub scopes: Vec<String>,
    pub rules: Vec<Rule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<TrialRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<Guard>,
    pub rate_limits: Vec<RateLimit>,
    pub assertion_claims: BTreeMap<String, Claim>,
    pub token_endpoints: Vec<TokenEndpoint>,
    /// By name, for the destinations that have OAuth.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub destinations: BTreeMap<String, DestinationClient>,
    pub approval: Approval,
    #[serde(default, skip_serializing_if = "AuditPolicy::is_default")]
    pub audit: AuditPolicy,
    /// Only those that the tenant defines itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub views: BTreeMap<String, View>,
    /// A gateway that does not know this field withdraws the tenant, and so still stops what it should.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
}

impl Tenant {
    /// The tenant's own views and the built-in ones, by name.
    pub fn all_views(&self) -> BTreeMap<String, View> {
        View::built_in().map(|(name, view)| (name.to_owned(), view)).into_iter().chain(self.views.clone()).collect()
    }

    /// The CEL of all its rules and guards, those on trial included.
    pub fn conditions(&self) -> impl Iterator<Item = &str> {
        let of_approval = self.approval.rules.iter().filter_map(|rule| rule.when.as_deref());
        let on_trial = self.trials.iter().map(|trial| &*trial.expression);
        let of_guards = self.guards.iter().filter_map(|guard| guard.when.as_deref());
        self.rules.iter().map(|rule| &*rule.expression).chain(of_approval).chain(on_trial).chain(of_guards)
    }

    /// The issuer at which `sign_in` signs people in.
    pub fn sign_in_provider(&self) -> Option<&Issuer> {
        let (Authentication::Issuers(issuers), Some(sign_in)) = (&self.authentication, &self.sign_in) else {
            return None;
        };
        issuers.iter().find(|issuer| issuer.url == sign_in.issuer)
    }

    /// Creates the placeholder entry of a misconfigured tenant, which serves nobody. It trusts no issuer, so it would
    /// admit no caller even where `is_faulty` was overlooked.
    pub fn faulty(uid: String) -> Self {
        let approval = Approval {
            write: None,
            destructive: None,
            rules: Vec::new(),
            approver_scope: String::new(),
            expires_after: Duration::ZERO,
            wait_for: None,
            webhook: None,
            webhook_key: None,
            webhook_events: None,
        };
        Self {
            uid,
            is_faulty: true,
            instructions: None,
            authentication: Authentication::Issuers(Vec::new()),
            sign_in: None,
            advertised_scopes: None,
            unknown_scopes: Vec::new(),
            scopes: Vec::new(),
            rules: Vec::new(),
            trials: Vec::new(),
            guards: Vec::new(),
            rate_limits: Vec::new(),
            assertion_claims: BTreeMap::new(),
            token_endpoints: Vec::new(),
            destinations: BTreeMap::new(),
            approval,
            audit: AuditPolicy::default(),
            views: BTreeMap::new(),
            blocks: Vec::new(),
        }
    }
}

/// The way in which a tenant's callers authenticate: not at all, or with a bearer token from one of its issuers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Authentication {
    Anonymous,
    Issuers(Vec<Issuer>),
}

/// An issuer of bearer tokens that a tenant trusts: how to verify its tokens, and read their subject and scopes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    pub url: String,
    pub audiences: Vec<String>,
    pub subject_claim: Claim,
    pub subject_prefix: String,
    pub scope_claims: Vec<Claim>,
    pub scope_prefix: String,
    pub granted_scopes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<ScopeGrant>,
    /// The client that may ask the issuer about an opaque token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub introspection: Option<ClientCredentials>,
    pub service_accounts: Option<ServiceAccounts>,
    pub keys: KeySource,
    pub trust: Trust,
}

impl Issuer {
    /// The `url` of the issuer that holds a tenant's API keys.
    pub const OF_API_KEYS: &str = "urn:toolberth:api-keys";

    /// Whether the issuer is an identity provider at which people can get a token, and not a Kubernetes cluster or a
    /// list of API keys.
    pub fn is_provider(&self) -> bool {
        self.service_accounts.is_none() && !matches!(self.keys, KeySource::ApiKeys(_))
    }

    /// The scope as a client must name it to this issuer. OpenID's own scopes belong to no API, so get no prefix.
    pub fn scope_to_ask_for(&self, scope: &str) -> String {
        let is_whole =
            scope.starts_with(&self.scope_prefix) || ["openid", "profile", "email", "offline_access"].contains(&scope);
        if is_whole { scope.to_owned() } else { format!("{}{scope}", self.scope_prefix) }
    }
}

/// A rule that grants scopes to the callers who meet a CEL condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScopeGrant {
    pub when: String,
    pub scopes: Vec<String>,
}

/// The Kubernetes service accounts whose tokens are accepted, by namespace and optionally by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccounts {
    pub namespaces: BTreeSet<String>,
    pub names: Option<BTreeSet<String>>,
}

/// The source of the keys that verify an issuer's tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeySource {
    Discovery,
    Url(String),
    Inline(String),
    Shared(Secret),
    /// The issuer signs nothing, and its callers present one of these.
    ApiKeys(Vec<CallerKey>),
}

/// An API key that a caller may send as a bearer token, with the subject and scopes that it gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallerKey {
    pub subject: String,
    /// The key's SHA-256, so that no gateway holds the key itself.
    pub digest: Secret,
    pub scopes: Vec<String>,
    /// In Unix seconds.
    pub expires: Option<u64>,
}

/// A tenant's approval policy: which calls need confirmation or approval, who may approve, and which webhook is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub write: Option<Consent>,
    pub destructive: Option<Consent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<ConsentRule>,
    pub approver_scope: String,
    pub expires_after: Duration,
    /// How long a request waits for its decision, if that is not `expires_after`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for: Option<Duration>,
    pub webhook: Option<(Secret, Trust)>,
    /// The HMAC key with which the webhook's requests are signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook_key: Option<Secret>,
    /// `None` for new requests alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook_events: Option<Vec<WebhookEvent>>,
}

/// What an approval webhook can be told of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WebhookEvent {
    Requested,
    Decided,
    Expired,
}

impl Approval {
    /// The confirmation or approval that calls of this risk level need, if any.
    pub fn needed_for(&self, risk: Risk) -> Option<Consent> {
        match risk {
            Risk::Read => None,
            Risk::Write => self.write,
            Risk::Destructive => self.destructive,
        }
    }
}
