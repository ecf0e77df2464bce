//! The demo's throwaway OpenID provider. It asks for no password, and so listens only on loopback.
//!
//! It stores nothing: its codes and refresh tokens are JWTs, signed like its other tokens with the demo's secret.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation, get_current_timestamp};
use maud::html;
use serde_json::{Value, json};
use toolberth_gateway::{Page, challenge_of};
use toolberth_outbound::oauth::basic_authorization;
use toolberth_table::Secret;

use crate::tenant_url::form_urlencode;

/// The gateway's OAuth client id at the demo's OpenID provider.
pub const CLIENT_ID: &str = "toolberth";
/// The `aud` claim of the demo's access tokens.
const AUDIENCE: &str = "toolberth-acme";
/// The OAuth scopes that the demo's work-order tools need.
pub const SCOPES: &str = "workorder:read workorder:write";
const TOKEN_LIFETIME: Duration = Duration::from_hours(8);
/// The demo's two made-up users. Each has a name, a description for the sign-in page, and the scopes that they have
/// beside those of the tools.
const PEOPLE: [(&str, &str, &str); 2] = [
    (
        "dispatcher",
        "Sees and deletes every work order, and reads the whole audit trail.",
        "toolberth:approve toolberth:audit toolberth:sessions",
    ),
    (
        "technician",
        "Sees only the work orders assigned to them, and approves the dispatcher's calls.",
        "toolberth:approve",
    ),
];
const AUTHORIZATION_CODE_LIFETIME_SECONDS: u64 = 15 * 60;
const REFRESH_TOKEN_LIFETIME_SECONDS: u64 = 30 * 24 * 3600;

/// Signs `claims` as an access token that the quickstart's tenant accepts.
pub fn sign_access_token(secret: &Secret, mut claims: Value) -> anyhow::Result<String> {
    claims["aud"] = AUDIENCE.into();
    claims["exp"] = (get_current_timestamp() + TOKEN_LIFETIME.as_secs()).into();
    Ok(jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.expose())?)?)
}

/// The demo's throwaway OpenID provider: its URL, and the settings of its one client.
pub struct Login {
    pub url: String,
    /// The gateway's callback, which is the only place that a code is sent to.
    pub redirect_uri: String,
    /// Signs the tokens, and is also the client's secret.
    pub secret: Secret,
}

/// The axum extractor through which handlers get the demo provider's settings.
type LoginState = State<Arc<Login>>;
type OAuthErrorResponse = (StatusCode, Json<Value>);

impl Login {
    pub fn router(self) -> Router {
        Router::new()
            .route("/.well-known/openid-configuration", get(openid_configuration))
            .route("/authorize", get(choose_person))
            .route("/token", post(token_endpoint))
            .with_state(Arc::new(self))
    }

    /// Signs `claims` as a JWT that expires in `seconds`. `purpose` is the audience, which keeps the kinds of token
    /// apart.
    fn sign_jwt(&self, purpose: &str, seconds: u64, mut claims: Value) -> String {
        claims["iss"] = self.url.as_str().into();
        claims["aud"] = purpose.into();
        claims["exp"] = (get_current_timestamp() + seconds).into();
        let key = EncodingKey::from_secret(self.secret.expose()).expect("a generated secret is long enough");
        jsonwebtoken::encode(&Header::default(), &claims, &key).expect("plain data, and a key that fits")
    }

    /// Returns the claims of a JWT that this provider signed for `purpose`, or `None` if it is invalid or expired.
    fn verify_jwt(&self, purpose: &str, token: &str) -> Option<Value> {
        let mut validation = Validation::default();
        validation.set_audience(&[purpose]);
        Some(
            jsonwebtoken::decode(token, &DecodingKey::from_secret(self.secret.expose()).ok()?, &validation)
                .ok()?
                .claims,
        )
    }
}

async fn openid_configuration(State(login): LoginState) -> Json<Value> {
    let url = &login.url;
    Json(
        json!({"issuer": url, "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token")}),
    )
}

/// The OAuth authorization endpoint: a page with a sign-in link for each demo user, which carries an authorization
/// code.
async fn choose_person(State(login): LoginState, Query(query): Query<HashMap<String, String>>) -> Page {
    let link = |person: &str| {
        let terms = json!({"sub": person, "nonce": query.get("nonce"), "challenge": query.get("code_challenge")});
        let code = login.sign_jwt("code", AUTHORIZATION_CODE_LIFETIME_SECONDS, terms);
        let state = query.get("state").map_or("", String::as_str);
        format!("{}?{}", login.redirect_uri, form_urlencode(&[("code", &code), ("state", state)]))
    };
    let content = html! {
        p { "This page stands in for your company's identity provider. Both accounts are made up." }
        @for (person, rights, _) in PEOPLE {
            p { a href=(link(person)) { "Sign in as the " (person) } small { (rights) } }
        }
    };
    Page { status: StatusCode::OK, title: "Demo login".into(), content }
}

/// The demo's OAuth token endpoint, which exchanges an authorization code or a refresh token for new tokens.
async fn token_endpoint(
    State(login): LoginState,
    headers: HeaderMap,
    form: String,
) -> Result<Json<Value>, OAuthErrorResponse> {
    let refusal = |status: StatusCode, error: &str| (status, Json(json!({"error": error})));
    if headers.get(AUTHORIZATION).is_none_or(|given| *given != basic_authorization(CLIENT_ID, login.secret.expose())) {
        return Err(refusal(StatusCode::UNAUTHORIZED, "invalid_client"));
    }
    let form: HashMap<_, _> = url::form_urlencoded::parse(form.as_bytes()).collect();
    let granted = match (form.get("code").zip(form.get("code_verifier")), form.get("refresh_token")) {
        (Some((code, verifier)), _) => {
            login.verify_jwt("code", code).filter(|terms| terms["challenge"] == challenge_of(verifier))
        }
        (None, token) => token.and_then(|token| login.verify_jwt("refresh", token)),
    };
    let granted = granted.ok_or_else(|| refusal(StatusCode::BAD_REQUEST, "invalid_grant"))?;
    let person = &granted["sub"];
    let lifetime = TOKEN_LIFETIME.as_secs();
    let own_scopes = PEOPLE.into_iter().find(|(name, ..)| person == name).map_or("", |(.., scopes)| scopes);
    let scope = format!("{SCOPES} {own_scopes}");
    Ok(Json(json!({
        "token_type": "Bearer",
        "expires_in": lifetime,
        "access_token": login.sign_jwt(AUDIENCE, lifetime, json!({"sub": person, "scope": scope})),
        "id_token": login.sign_jwt(CLIENT_ID, lifetime, json!({"sub": person, "name": person, "nonce": granted["nonce"]})),
        "refresh_token": login.sign_jwt("refresh", REFRESH_TOKEN_LIFETIME_SECONDS, json!({"sub": person})),
    })))
}
