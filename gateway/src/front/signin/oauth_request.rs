//! A request to one tenant's authorization server, and what its endpoints all do with sessions.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::header::ACCEPT;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use toolberth_outbound::oauth::Vendor;

use super::problem::Problem;
use crate::catalog::ServedTenant;
use crate::front::state::Gateway;
use crate::front::web::{HttpError, NamedTenant, authorization_server};
use crate::identity::auth::AuthError;
use crate::identity::oauth::{AuthorizationServer, OAuthError, UpstreamError};
use crate::identity::session::{Application, CONSOLE_CLIENT, CodeTerms, Person, Session, SessionStart};
use crate::policy::Activity;
use crate::runtime::{now_seconds, random_id};
use crate::store::Unavailable;
use crate::telemetry::{Outcome, SessionEvent};

/// An extractor for an HTTP request to one tenant's OAuth authorization server.
#[derive(Clone)]
pub struct OAuthRequest {
    pub gateway: &'static Gateway,
    pub tenant: Arc<ServedTenant>,
    pub server: Arc<AuthorizationServer>,
    pub headers: HeaderMap,
}

impl FromRequestParts<&'static Gateway> for OAuthRequest {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &&'static Gateway) -> Result<Self, Response> {
        let named = NamedTenant::from_request_parts(parts, gateway).await;
        let found =
            named.and_then(NamedTenant::unless_faulty).and_then(|tenant| Ok((authorization_server(&tenant)?, tenant)));
        let headers = std::mem::take(&mut parts.headers);
        let is_browser = headers.get(ACCEPT).is_some_and(|types| types.as_bytes().starts_with(b"text/html"));
        match found {
            Ok((server, tenant)) => Ok(Self { gateway, tenant, server, headers }),
            Err(HttpError { status, message, .. }) if is_browser => {
                Err(Problem::new(status, "Nobody can sign in here", message).into_response())
            }
            Err(error) if error.status == StatusCode::SERVICE_UNAVAILABLE => {
                Err(OAuthError::unavailable(error.message).into_response())
            }
            Err(error) => Err(error.into_response()),
        }
    }
}

impl OAuthRequest {
    /// Builds a new session for a person and an application, without storing it.
    pub fn draft(
        &self,
        person: Person,
        application: Application,
        consented: BTreeSet<String>,
        code: Option<CodeTerms>,
    ) -> Session {
        let now = now_seconds();
        Session {
            id: random_id(),
            stamp: self.server.sessions().stamp(),
            person,
            application,
            consented,
            view: None,
            code,
            began: now,
            expires: now + self.server.spec.session_lifetime.as_secs(),
            generation: 0,
            issued: now,
            token_expires: now,
            leased_until: 0,
            lease_holder: None,
            previous: None,
            replaced: Vec::new(),
        }
    }

    /// Checks that the tenant's required scopes and rules admit a session's person. Returns the consented scopes that
    /// the person holds now, or the reason for the refusal as a sentence.
    pub fn admit(&self, session: &Session) -> Result<BTreeSet<String>, String> {
        let caller = self.server.signed_in.caller(session, None);
        let caller = caller.map_err(|error| match error {
            AuthError::Invalid(words) => format!("{words}."),
            _ => "The account cannot be checked.".to_owned(),
        })?;
        if let Some(scope) = self.tenant.spec.scopes.iter().find(|scope| !caller.scopes.contains(*scope)) {
            return Err(format!("The account lacks the scope {scope}, which the tenant demands of everyone."));
        }
        self.tenant.check_rules_for_any_tool(&caller).map_err(|denied| {
            let how = if denied.is_undecided { "cannot be checked, as when a claim is missing" } else { "is false" };
            let message = denied.message.map(|message| format!(" {message}")).unwrap_or_default();
            format!("A rule of the tenant keeps the account out: rules[{}] {how}.{message}", denied.index)
        })?;
        Ok(&caller.scopes & &session.consented)
    }

    /// Fails, with an audit record, if a block shuts out the session's person or application. The error is one that may
    /// pass, so that an application keeps its tokens for when the block is lifted.
    pub async fn check_blocks(&self, session: &Session) -> Result<(), OAuthError> {
        let activity = if session.application.client == CONSOLE_CLIENT { Activity::Oversight } else { Activity::Use };
        let Ok(caller) = self.server.signed_in.caller(session, None) else { return Ok(()) };
        let Err(blocked) = self.tenant.check_blocks(&caller, activity) else { return Ok(()) };
        let event = session.event(Outcome::Blocked, blocked.0.reason.clone());
        self.note(&SessionEvent { block: Some(blocked.0.name.clone()), ..event }).await;
        Err(OAuthError::unavailable(blocked.to_string()))
    }

    /// Fails while anyone at all could sign in: strangers can get an account at the provider, and the tenant does not
    /// say whom it admits. Sessions that have begun go on.
    pub async fn check_admission_is_stated(&self) -> Result<(), OAuthError> {
        if self.tenant.says_whom_it_admits() {
            return Ok(());
        }
        match self.server.upstream.vendor().await.and_then(Vendor::name_if_open_to_strangers) {
            Some(vendor) => Err(OAuthError::unavailable(format!(
                "Nobody can sign in, since anyone can get an account at {vendor}, and the tenant does not say whom it admits."
            ))),
            None => Ok(()),
        }
    }

    /// Runs [`Self::admit`] on a session that is not stored yet, and writes an audit event if the person is refused.
    pub async fn admit_new_session(&self, session: &Session) -> Result<(), String> {
        let Err(reason) = self.admit(session) else { return Ok(()) };
        self.note(&SessionEvent { session: None, ..session.event(Outcome::SignInRefused, Some(reason.clone())) }).await;
        Err(reason)
    }

    /// Stores a new session, and writes the audit event of the sign-in. Returns false if a session has already begun
    /// with this `proof`, which is the sign-in's `state` or is made from its ID-JAG.
    pub async fn begin(&self, session: &Session, proof: &str) -> Result<bool, Unavailable> {
        let SessionStart::Now { displaced } = self.server.sessions().begin(session, proof).await? else {
            return Ok(false);
        };
        self.note(&session.event(Outcome::SignedIn, None)).await;
        if let Some(old) = displaced {
            self.note(&old.event(Outcome::SessionEnded, Some("The person has too many sessions.".into()))).await;
        }
        Ok(true)
    }

    /// Ends a session, and writes an audit event with the reason, unless it had ended already.
    pub async fn end(&self, id: &str, reason: &str) -> Result<(), Unavailable> {
        let Some(end) = self.server.sessions().end(id).await? else { return Ok(()) };
        self.note(&end.event(reason)).await;
        if end.is_in_doubt { Err(Unavailable) } else { Ok(()) }
    }

    /// Ends a session, and returns an `invalid_grant` error that gives the reason.
    pub async fn end_and_refuse(&self, id: &str, reason: &str) -> OAuthError {
        match self.end(id, reason).await {
            Ok(()) => OAuthError::invalid_grant(format!("{reason} The session has ended; sign in again.")),
            Err(unavailable) => unavailable.into(),
        }
    }

    /// Logs and counts a failure of the provider, and returns it as a sentence.
    pub fn note_failure(&self, error: &UpstreamError) -> String {
        let words = format!("The identity provider {} {error}.", self.server.spec.issuer);
        self.gateway.pipeline.metrics.count_sign_in_event(SessionEvent::PROVIDER_FAILED);
        self.warn(&words);
        words
    }

    /// Logs a warning about this tenant's sign-in, within a rate limit.
    pub fn warn(&self, words: &str) {
        if self.server.warnings.admit().is_some() {
            tracing::warn!(tenant = &*self.tenant.name, "{words}");
        }
    }

    /// Records a session's event, such as its start or end, in the audit trail.
    async fn note(&self, event: &SessionEvent) {
        self.gateway.pipeline.note_session(&self.tenant, event).await;
    }
}
