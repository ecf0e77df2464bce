//! A verified caller: who it is, its scopes, and its token's claims.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use toolberth_table::Claim;
use toolberth_table::expression::{Omitted, Variable};

use super::name::{BlockableNames, display_name};
use super::namespace::Namespace;
use crate::runtime::now_seconds;
use crate::telemetry::{Approver, AuditedCaller};

/// Who makes a request: a verified identity with its scopes and claims. The default is an anonymous caller.
#[derive(Default)]
pub struct Caller {
    /// The caller's verified identity. `None` for an anonymous caller.
    pub identity: Option<Identity>,
    pub scopes: BTreeSet<String>,
    /// Scopes that the person holds, and has not given this application. Rules see them, or an application could get
    /// around a rule against some role by not asking for it.
    withheld_scopes: BTreeSet<String>,
    /// The indexes of those of the issuer's `grants` whose condition could not be evaluated for this caller.
    pub undecided_grants: Vec<usize>,
    /// The one view to which the caller's token is restricted. `None` for a token that is valid throughout the tenant.
    pub only_view: Option<Arc<str>>,
    /// Whether the gateway has signed the person in, and asked the provider for all that it would ask for now.
    pub(super) is_signed_in_as_now: bool,
    /// The caller as audit records describe it.
    pub audited: Arc<AuditedCaller>,
    /// The token's claims, kept as text until a tool needs them, since many callers are cached.
    claims_json: Box<str>,
    claims: OnceLock<Map<String, Value>>,
    omitted: Omitted,
    variable: OnceLock<Variable>,
    for_guards: OnceLock<Box<RawValue>>,
    blockable_names: OnceLock<Box<BlockableNames>>,
}

/// The verified identity of a caller who is not anonymous: its subject, issuer and client, and its token's expiry.
pub struct Identity {
    /// A unique id for this verified token, which keys the caches of assertions and exchanged tokens.
    pub token_id: u64,
    /// The caller's subject, with its issuer's prefix in front, which makes it unique within the tenant.
    pub subject: Arc<str>,
    pub issuer: Arc<str>,
    pub namespace: Arc<Namespace>,
    /// The application that the token was issued to.
    pub client: Option<String>,
    /// When the token stops being accepted, in Unix seconds: its expiry plus the allowance for clock skew.
    pub valid_until: u64,
    /// The token's own `exp`, if it has one.
    pub expires: Option<u64>,
    /// Which token is passed through or exchanged on this caller's behalf.
    pub onward: OnwardToken,
}

/// The token that `Passthrough` and `Exchange` send on a caller's behalf.
pub enum OnwardToken {
    /// The bearer token that came with the request.
    Presented,
    /// The access token that the identity provider issued when the gateway signed the person in.
    Provider(String),
    /// The caller has no provider's token to send on. An API key lasts too long to be handed to a backend.
    None,
}

impl Identity {
    /// Whether the token is past its `exp`. The gateway may still accept it, within the allowance for clock skew, but a
    /// backend or provider may not.
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= now_seconds())
    }
}

impl Caller {
    /// Builds a verified caller. The `sub` claim is replaced with the prefixed subject, so that no rule or argument can
    /// confuse the callers of two issuers.
    pub fn new(identity: Identity, scopes: BTreeSet<String>, mut claims: Map<String, Value>, omitted: Omitted) -> Self {
        claims.insert("sub".into(), json!(identity.subject));
        let subject = Some(identity.subject.clone());
        let issuer = Some(identity.issuer.clone());
        Self {
            audited: Arc::new(AuditedCaller {
                subject,
                issuer,
                client: identity.client.clone(),
                name: display_name(&claims),
                application: None,
            }),
            identity: Some(identity),
            scopes,
            omitted,
            claims_json: Value::Object(claims).to_string().into(),
            ..Self::default()
        }
    }

    /// Adds the scopes from the issuer's `grants`, and records which grants could not be evaluated. One of those may
    /// have needed a claim that the token has left out, and then the scopes are marked as incomplete.
    pub(super) fn add_granted(&mut self, scopes: impl IntoIterator<Item = String>, undecided: Vec<usize>) {
        self.scopes.extend(scopes);
        self.undecided_grants = undecided;
        self.omitted.has_more_scopes |= !self.undecided_grants.is_empty() && !self.omitted.claims.is_empty();
        self.variable.take();
    }

    /// Sets the person's and the application's display names for audit records, from the caller's sign-in session.
    pub(super) fn with_audited_names(mut self, name: Option<&str>, application: &str) -> Self {
        let audited = Arc::get_mut(&mut self.audited).expect("a caller that is owned has shared nothing yet");
        audited.name = name.map(str::to_owned).or(audited.name.take());
        audited.application = Some(application.to_owned());
        self
    }

    /// The caller's subject and display name, as they are recorded when it confirms or approves a call.
    pub fn signature(&self) -> Approver {
        Approver {
            subject: self.subject().map(ToString::to_string).unwrap_or_default(),
            name: self.audited.name.clone(),
        }
    }

    /// Leaves the caller only those of its scopes that its application was given.
    pub fn narrowed(mut self, is_given: impl Fn(&str) -> bool) -> Self {
        self.withheld_scopes.extend(self.scopes.extract_if(.., |scope| !is_given(scope)));
        self
    }

    /// Whether the person holds this scope, given to this application or not.
    pub fn holds(&self, scope: &str) -> bool {
        self.scopes.contains(scope) || self.withheld_scopes.contains(scope)
    }

    pub fn has_withheld_scopes(&self) -> bool {
        !self.withheld_scopes.is_empty()
    }

    /// Whether a new sign-in is known not to give this scope. That is known only of people whom the gateway has signed
    /// in itself, and only while no claim that gives scopes is left out.
    pub fn cannot_get(&self, scope: &str) -> bool {
        self.is_signed_in_as_now && !self.omitted.has_more_scopes && !self.holds(scope)
    }

    pub fn blockable_names(&self) -> &BlockableNames {
        self.blockable_names.get_or_init(|| {
            let names = self.identity.as_ref().map(|Identity { subject, client, .. }| {
                BlockableNames::new(subject, self.audited.name.as_deref(), self.claims(), client.clone())
            });
            Box::new(names.unwrap_or_default())
        })
    }

    pub fn subject(&self) -> Option<&Arc<str>> {
        self.identity.as_ref().map(|identity| &identity.subject)
    }

    pub fn claims(&self) -> &Map<String, Value> {
        self.claims.get_or_init(|| serde_json::from_str(&self.claims_json).unwrap_or_default())
    }

    /// Whether the token was issued to an application for itself, with no person, going by the claims with which
    /// RFC 9068, Auth0, Entra ID and Keycloak mark that.
    pub fn is_machine(&self) -> bool {
        let text = |claim: &str| self.claims().get(claim).and_then(Value::as_str).unwrap_or_default();
        let is_own_subject = self.identity.as_ref().is_some_and(|identity| {
            identity.client.as_ref().is_some_and(|client| {
                identity.namespace.name(Some(&json!(client))).is_ok_and(|name| *name == *identity.subject)
            })
        });
        is_own_subject
            || text("gty") == "client-credentials"
            || text("idtyp") == "app"
            || text("preferred_username").starts_with("service-account-")
    }

    pub fn claim(&self, claim: &Claim) -> Option<&Value> {
        claim.find(self.claims())
    }

    /// The caller as rules and guards see it.
    fn describe(&self) -> Value {
        let mut caller = json!({"scopes": &self.scopes | &self.withheld_scopes, "claims": self.claims()});
        if let Some(Identity { subject, issuer, client, .. }) = &self.identity {
            caller["subject"] = json!(subject);
            caller["issuer"] = json!(issuer);
            if let Some(client) = client {
                caller["client"] = json!(client);
            }
        }
        caller
    }

    /// The caller as the CEL variable `caller`, which rules and the conditions of grants read.
    pub fn variable(&self) -> &Variable {
        self.variable.get_or_init(|| Variable::of_caller(&self.describe(), &self.omitted))
    }

    /// The `subject` of a request to a guard.
    pub fn for_guards(&self) -> &RawValue {
        self.for_guards.get_or_init(|| {
            let mut properties = self.describe();
            let subject = match properties.as_object_mut().and_then(|all| all.remove("subject")) {
                Some(id) => json!({"type": "user", "id": id, "properties": properties}),
                None => json!({"type": "anonymous", "id": "anonymous", "properties": properties}),
            };
            to_raw_value(&subject).expect("plain data")
        })
    }
}
