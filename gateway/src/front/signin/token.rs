//! The token endpoint. A code or an ID-JAG gets a session's first tokens here, and `refresh` the later ones.

use std::collections::BTreeSet;

use axum::body::Body;
use axum::response::Response;
use http::StatusCode;
use serde_json::{Value, json};
use toolberth_table::json::one_or_many;

use super::oauth_request::OAuthRequest;
use super::parameters::{Parameters, uncached};
use super::request::{asked_scopes, or_advertised};
use super::{refresh, resource};
use crate::catalog::ServedView;
use crate::identity::auth::{AuthError, expiry_of};
use crate::identity::oauth::{ClientProof, ErrorCode, OAuthError, challenge_of};
use crate::identity::session::Session;
use crate::runtime::now_seconds;

/// The `grant_type` (RFC 7523) with which a client redeems an ID-JAG.
pub const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// The lengths that RFC 7636 allows a PKCE code verifier.
const VERIFIER_BYTES: std::ops::RangeInclusive<usize> = 43..=128;
/// The longest remaining lifetime that an ID-JAG may have, since it gets new tokens until it expires, with no check at
/// the identity provider.
const MAX_GRANT_SECONDS: u64 = 3600;

/// Handles a token request, whose grant is an authorization code, a refresh token or an ID-JAG.
pub async fn issue(oauth: OAuthRequest, body: Body) -> Result<Response, OAuthError> {
    let form = Parameters::of_form(&oauth, body).await?;
    // A task of its own, so that what the grant does is audited even if the client has left.
    let own = oauth.clone();
    let task = oauth.gateway.pipeline.tasks.spawn(async move { grant(&own, &form).await });
    let stopped = || Err(OAuthError::unavailable("The gateway is stopping. Try again."));
    let (session, answer) = task.await.ok().flatten().unwrap_or_else(stopped)?;
    refresh::note_answered(&oauth, session).await;
    Ok(uncached(StatusCode::OK, answer))
}

/// Redeems the request's grant. Returns the session, and the answer with its tokens.
async fn grant(oauth: &OAuthRequest, form: &Parameters) -> Result<(Session, Value), OAuthError> {
    let grant_type = form.need("grant_type")?;
    let proof = || {
        let proof = form.client_proof(&oauth.headers)?;
        oauth.server.applications.check_id(&proof.id).map(|()| proof)
    };
    let asked = resource::asked(&oauth.tenant, form.get("resource"))?;
    let narrower = asked_scopes(oauth, form.get("scope"))?;
    let session = match grant_type {
        "authorization_code" => redeem_code(oauth, form, &proof()?, asked).await?,
        "refresh_token" => refresh::redeem_refresh_token(oauth, form.need("refresh_token")?, &proof()?, asked).await?,
        JWT_BEARER => redeem_identity_grant(oauth, form.need("assertion")?, &proof()?, asked).await?,
        _ => {
            let words = "The grant_type must be authorization_code, refresh_token or jwt-bearer.";
            return Err(OAuthError::new(ErrorCode::UnsupportedGrantType, words));
        }
    };
    let view = session.view.as_deref().or(asked.and_then(|view| view.name.as_deref()));
    match oauth.admit(&session) {
        Ok(scopes) => {
            let answer = token_response(
                oauth,
                &session,
                view,
                &narrower.map_or_else(|| scopes.clone(), |asked| &asked & &scopes),
            );
            Ok((session, answer))
        }
        Err(reason) => Err(oauth.end_and_refuse(&session.id, &reason).await),
    }
}

/// The JSON body of a successful token response for the session's present generation.
fn token_response(oauth: &OAuthRequest, session: &Session, view: Option<&str>, scopes: &BTreeSet<String>) -> Value {
    let tokens = &oauth.server.sessions().tokens;
    let mut answer = json!({
        "token_type": "Bearer",
        "access_token": tokens.access_token(session, view, scopes),
        "expires_in": session.token_expires.saturating_sub(now_seconds()),
        "scope": scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" "),
    });
    // Issue a refresh token only if the provider has issued one: without it, nothing could tell whether the person
    // should still have access.
    if session.person.tokens.refresh.is_some() {
        answer["refresh_token"] = tokens.ticket(session).into();
    }
    answer
}

/// Handles the `authorization_code` grant: checks the client, redirect URI and PKCE verifier, and advances the session.
/// A second use of the code ends the session.
async fn redeem_code(
    oauth: &OAuthRequest,
    form: &Parameters,
    proof: &ClientProof,
    asked: Option<&ServedView>,
) -> Result<Session, OAuthError> {
    let sessions = oauth.server.sessions();
    let verifier = form.need("code_verifier")?;
    let unknown = || OAuthError::invalid_grant("The code has expired, or is not one of this tenant's.");
    let ticket =
        sessions.tokens.open_ticket(form.need("code")?).filter(|ticket| ticket.generation == 0).ok_or_else(unknown)?;
    loop {
        let mut found = sessions.find(&ticket.session).await?.ok_or_else(unknown)?;
        let terms = found.session.code.as_ref().ok_or_else(unknown)?;
        oauth.server.applications.check_owner(proof, &found.session).await?;
        if form.get("redirect_uri").is_some_and(|uri| uri != terms.redirect_uri) {
            return Err(OAuthError::invalid_grant("The code was issued for another redirect_uri."));
        } else if !VERIFIER_BYTES.contains(&verifier.len()) || challenge_of(verifier) != terms.challenge {
            return Err(OAuthError::invalid_grant("The code_verifier does not fit the code_challenge."));
        } else if found.session.generation > 0 {
            return Err(oauth.end_and_refuse(&ticket.session, "The code was used a second time.").await);
        }
        resource::check_within(&found.session, asked)?;
        oauth.check_blocks(&found.session).await?;
        found.session.advance(oauth.server.spec.token_lifetime.as_secs());
        if sessions.update(&mut found).await? {
            return Ok(found.session);
        }
    }
}

/// Begins a session from an ID-JAG. This is enterprise-managed authorization, in which the provider's administrator has
/// consented in the person's place.
async fn redeem_identity_grant(
    oauth: &OAuthRequest,
    assertion: &str,
    proof: &ClientProof,
    asked: Option<&ServedView>,
) -> Result<Session, OAuthError> {
    let server = &oauth.server;
    let sessions = oauth.server.sessions();
    let person = server.upstream.accept_grant(assertion, &proof.id).await.map_err(|error| match error {
        AuthError::Invalid(words) => OAuthError::invalid_grant(format!("{words}.")),
        _ => OAuthError::unavailable("The identity provider's keys cannot be fetched. Try again shortly."),
    })?;
    if expiry_of(&person.claims).is_none_or(|expires| expires > now_seconds() + MAX_GRANT_SECONDS) {
        return Err(OAuthError::invalid_grant("The assertion lasts longer than an hour."));
    }
    oauth.check_admission_is_stated().await?;
    let application = server.applications.find(&proof.id).await?.application;
    server.applications.authenticate(proof, application.is_confidential).await?;
    let view = granted_view(oauth, person.claims.get("resource"), asked)?;
    let consented = or_advertised(oauth, person.asserted_scopes.clone());

    let mut session = Session { view, ..oauth.draft(person, application, consented, None) };
    session.advance(server.spec.token_lifetime.as_secs());
    oauth.check_blocks(&session).await?;
    oauth.admit_new_session(&session).await.map_err(OAuthError::invalid_grant)?;
    // A client may send an assertion again. Within each period of a token's lifetime, that begins only one session.
    let period = now_seconds() / server.spec.token_lifetime.as_secs();
    let proof = format!("{period}.{}.{assertion}", session.view.as_deref().unwrap_or_default());
    if oauth.begin(&session, &proof).await? {
        return Ok(session);
    }
    let earlier = sessions.find(&sessions.begun_with(&proof).await?.unwrap_or_default()).await?;
    earlier
        .map(|found| found.session)
        .ok_or_else(|| OAuthError::invalid_grant("The assertion's session has been ended."))
}

/// The view to which an ID-JAG's `resource` claim restricts its session. `None` if it grants the whole tenant.
fn granted_view(
    oauth: &OAuthRequest,
    claim: Option<&Value>,
    asked: Option<&ServedView>,
) -> Result<Option<String>, OAuthError> {
    let Some(claim) = claim else { return Ok(None) };
    let resources = one_or_many(claim).iter();
    let granted = resources.filter_map(|resource| resource::named(&oauth.tenant, resource.as_str()?));
    let covers_request = |view: &&ServedView| view.name.is_none() || asked.is_none_or(|asked| asked.name == view.name);
    let widest = granted.filter(covers_request).min_by_key(|view| view.name.is_some());
    let view =
        widest.ok_or_else(|| OAuthError::new(ErrorCode::InvalidTarget, "The assertion is for another resource."))?;
    Ok(view.name.as_deref().map(str::to_owned))
}
