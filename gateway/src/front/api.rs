//! The JSON API beside MCP: approvals, sessions, and the documents by which clients and services discover a tenant.

mod approvals;
mod sessions;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query};
use axum::response::Response;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde_json::Value;

use crate::front::state::Gateway;
use crate::front::web::reviewer::ReviewAction;
use crate::front::web::{Access, HttpError, NamedTenant, NamedView};
use approvals::{ApprovalsApi, ListQuery};
use sessions::{Selection, SessionKeeper};

type JsonResult = Result<Json<Value>, HttpError>;

pub fn routes() -> Router<&'static Gateway> {
    Router::new()
        .route("/.well-known/oauth-protected-resource/t/{tenant}/mcp", get(resource_metadata))
        .route("/.well-known/oauth-protected-resource/t/{tenant}/mcp/", get(resource_metadata))
        .route("/.well-known/oauth-protected-resource/t/{tenant}/mcp/{view}", get(resource_metadata))
        .route("/.well-known/oauth-protected-resource/t/{tenant}/mcp/{view}/", get(resource_metadata))
        .route("/t/{tenant}/.well-known/openid-configuration", get(assertion_discovery))
        .route("/t/{tenant}/.well-known/jwks.json", get(assertion_keys))
        .route("/t/{tenant}/approvals", get(list_approvals))
        .route("/t/{tenant}/approvals/{id}", get(show_approval))
        .route("/t/{tenant}/approvals/{id}/{verb}", post(decide_approval))
        .route("/t/{tenant}/sessions", get(list_sessions).delete(end_sessions))
        .route("/t/{tenant}/sessions/{id}", delete(end_session))
}

/// Serves the OAuth protected resource metadata (RFC 9728) of a tenant's MCP endpoint.
async fn resource_metadata(named: NamedView) -> JsonResult {
    named.view().challenges.metadata().map(Json).ok_or_else(|| {
        HttpError::new(StatusCode::NOT_FOUND, "This tenant needs no token from an authorization server.")
    })
}

/// Serves the OpenID discovery document through which services find the keys of a tenant's signed assertions.
async fn assertion_discovery(NamedTenant(tenant): NamedTenant) -> Json<Value> {
    Json(tenant.signer.discovery_document())
}

/// Serves the JWKS with which services verify the assertions that the gateway signs for a tenant.
async fn assertion_keys(NamedTenant(tenant): NamedTenant) -> Json<Value> {
    Json(tenant.signer.key_set())
}

async fn list_approvals(query: Result<Query<ListQuery>, QueryRejection>, access: Access) -> JsonResult {
    ApprovalsApi::new(&access)?.list(query_or_bad_request(query)?).await.map(Json)
}

async fn show_approval(Path((_, id)): Path<(String, String)>, access: Access) -> Result<Response, HttpError> {
    ApprovalsApi::new(&access)?.show(&id).await
}

async fn decide_approval(
    Path((_, id, verb)): Path<(String, String, String)>,
    access: Access,
    body: Body,
) -> Result<Response, HttpError> {
    let verdict = match verb.as_str() {
        "approve" => ReviewAction::Approve,
        "deny" => ReviewAction::Deny,
        _ => return Err(HttpError::new(StatusCode::NOT_FOUND, "A request is decided at /approve or /deny.")),
    };
    let api = ApprovalsApi::new(&access)?;
    api.decide(&id, verdict, &access.read_body(body).await?.text).await
}

async fn list_sessions(query: Result<Query<Selection>, QueryRejection>, access: Access) -> JsonResult {
    SessionKeeper::new(access)?.list(query_or_bad_request(query)?).await.map(Json)
}

async fn end_sessions(query: Result<Query<Selection>, QueryRejection>, access: Access) -> JsonResult {
    SessionKeeper::new(access)?.end_all(query_or_bad_request(query)?).await.map(Json)
}

async fn end_session(Path((_, id)): Path<(String, String)>, access: Access) -> JsonResult {
    SessionKeeper::new(access)?.end_one(id).await.map(Json)
}

fn query_or_bad_request<T>(query: Result<Query<T>, QueryRejection>) -> Result<T, HttpError> {
    query.map(|query| query.0).map_err(|rejection| HttpError::new(StatusCode::BAD_REQUEST, rejection.body_text()))
}
