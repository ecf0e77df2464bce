//! What the store keeps of a session, sealed as a whole.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::runtime::now_seconds;
use crate::store::TenantStamp;
use crate::telemetry::{Outcome, SessionEvent};

/// The client id of the gateway's own console.
/// No other application can have an id with a colon and no slash, but for `dynamic:`.
pub const CONSOLE_CLIENT: &str = "toolberth:console";

/// Into how many parts the grace period is divided, each with at most one [`Replacement`]. That bounds a record's size,
/// however often a client refreshes.
const GRACE_PARTS: u64 = 128;

/// A person's sign-in session with one application, as the store keeps it. Times are in Unix seconds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: String,
    pub stamp: TenantStamp,
    pub person: Person,
    pub application: Application,
    /// The scopes that the person agreed to. The application has those of them that the person holds at the time.
    pub consented: BTreeSet<String>,
    /// The one view that the person agreed to. `None` for the whole tenant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// What the redemption of the authorization code must match. `None` for a session of the console or from an ID-JAG.
    pub code: Option<CodeTerms>,
    pub began: u64,
    pub expires: u64,
    /// Counts the times that tokens were issued. The code belongs to generation 0, and each refresh token to a later one.
    pub generation: u32,
    /// When this generation's tokens were issued, and when its access token expires.
    pub issued: u64,
    pub token_expires: u64,
    /// The two parts of the [`Lease`](crate::store::Lease) of a refresh in progress.
    pub leased_until: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease_holder: Option<String>,
    /// Read it through [`Self::previous_token`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<PreviousToken>,
    /// When the refresh tokens before the previous one were replaced, oldest first, as far back as the grace period.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<Replacement>,
}

/// When a refresh token was replaced. It also stands for the later generations that have no entry of their own.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Replacement {
    generation: u32,
    at: u64,
}

/// The refresh token for which a session's present tokens were issued. For a while, it gets those tokens again.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PreviousToken {
    pub generation: u32,
    /// When it was first answered with its successor. Until then the application has no other, so it is not spent.
    pub answered: Option<u64>,
}

/// A person whom the identity provider has authenticated, with their claims and the provider's tokens.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Person {
    pub issuer: String,
    /// The caller's subject, with its issuer's prefix.
    pub subject: String,
    /// The person's name for display. Nothing is decided by it.
    pub name: Option<String>,
    pub claims: Map<String, Value>,
    pub tokens: ProviderTokens,
    /// The `scope` of the ID-JAG that names the person, if it has one. It is kept out of the claims, where it would
    /// count as held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asserted_scopes: Option<BTreeSet<String>>,
}

/// The tokens that the identity provider has issued to the gateway for one session.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderTokens {
    /// The provider's access token, kept only where the tenant has a use for it.
    pub access: Option<String>,
    pub access_expires: Option<u64>,
    pub refresh: Option<String>,
    /// The ID token's `sub`, which every later answer of the provider must repeat.
    pub sub: String,
    /// Whether `userinfo` takes these tokens. Entra ID's takes none that is for another API.
    pub has_userinfo: bool,
    /// The scopes of the sign-in, beyond which a refresh must not ask. `None` in a session of release 0.2.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<BTreeSet<String>>,
}

/// The OAuth client that a person signs in to, as a session records it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    /// The client id as rules and the audit trail see it. For a client that registered itself, it is a digest.
    pub client: String,
    pub name: String,
    /// Whether the client has a secret or a key, which it must then use at each request for tokens.
    pub is_confidential: bool,
}

/// The redirect URI and PKCE challenge that the redemption of an authorization code must match.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodeTerms {
    pub redirect_uri: String,
    pub challenge: String,
}

impl Session {
    /// Moves the session to its next generation of tokens. The new access token lasts `lifetime` seconds, but no longer
    /// than the session or the provider's access token, if that is kept.
    pub fn advance(&mut self, lifetime: u64) {
        let now = now_seconds();
        let tokens = &self.person.tokens;
        let of_provider = tokens.access.as_ref().and(tokens.access_expires).unwrap_or(u64::MAX);
        self.token_expires = (now + lifetime).min(of_provider).min(self.expires);
        if tokens.refresh.is_none() {
            self.expires = self.token_expires;
        }
        self.generation += 1;
        self.issued = now;
    }

    /// The refresh token before the present one. A record that does not name it was answered as it was issued.
    pub fn previous_token(&self) -> PreviousToken {
        let last = PreviousToken { generation: self.generation.saturating_sub(1), answered: Some(self.issued) };
        self.previous.unwrap_or(last)
    }

    /// Whether an earlier generation's refresh token still works: it was replaced at most `grace` seconds ago, or the
    /// application has not got its successor.
    pub fn is_in_grace(&self, generation: u32, grace: u64) -> bool {
        let is_recent = |replaced_at: u64| now_seconds() <= replaced_at + grace;
        let previous = self.previous_token();
        if generation >= previous.generation {
            previous.answered.is_none_or(is_recent)
        } else {
            self.replaced.iter().rfind(|entry| entry.generation <= generation).is_some_and(|entry| is_recent(entry.at))
        }
    }

    /// Notes that the present refresh token is about to be replaced, at the request of the generation `presented`.
    pub fn retire_refresh_token(&mut self, presented: u32, grace: u64) {
        let now = now_seconds();
        let previous = self.previous_token();
        // The present token has never gone out, so the previous one is still the application's latest.
        if presented == previous.generation && previous.answered.is_none() {
            return;
        }
        let at = previous.answered.unwrap_or(now);
        if self.replaced.last().is_none_or(|last| at > last.at + grace / GRACE_PARTS) {
            self.replaced.push(Replacement { generation: previous.generation, at });
        }
        self.replaced.retain(|entry| now <= entry.at + grace);
        self.previous = Some(PreviousToken { generation: self.generation, answered: None });
    }

    /// The audit event that records an outcome for this session, such as a sign-in or its end.
    pub fn event(&self, outcome: Outcome, reason: Option<String>) -> SessionEvent {
        SessionEvent {
            outcome,
            session: Some(self.id.clone()),
            caller: self.person.subject.clone(),
            caller_name: self.person.name.clone(),
            issuer: self.person.issuer.clone(),
            client: self.application.client.clone(),
            application: self.application.name.clone(),
            view: self.view.clone(),
            reason,
            by: None,
            block: None,
        }
    }
}
