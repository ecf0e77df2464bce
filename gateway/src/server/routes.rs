//! The gateway's URLs.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::body::{Body, Incoming};
use tower_service::Service;

use http::header::{ORIGIN, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use serde_json::Value;
use tower_http::cors::{AllowHeaders, CorsLayer};

use super::{Origin, body};
use crate::Gateway;
use crate::approval::api::Approver;
use crate::catalog::ServedTenant;
use crate::mcp::{Exchange, RpcError};

type Shared = State<Arc<Gateway>>;
type Document = Result<Json<Value>, RpcError>;

/// Nearly every request is for an endpoint and not from a browser, and so needs nothing of the router.
pub fn answer<'a>(gateway: &'a Arc<Gateway>, router: &Router, request: Request<Incoming>) -> BoxFuture<'a, Response> {
    let tenant = request.uri().path().strip_prefix("/t/").and_then(|rest| rest.strip_suffix("/mcp"));
    match tenant.filter(|_| !request.headers().contains_key(ORIGIN)).and_then(|name| gateway.catalog.tenant(name)) {
        Some(tenant) => Box::pin(converse(gateway, tenant, request).map(IntoResponse::into_response)),
        None => Box::pin(router.clone().call(request).map(|Ok(response)| response)),
    }
}

pub fn router(gateway: Arc<Gateway>) -> Router {
    // Both spellings are served, since clients drop their token on a redirect.
    let mut router = Router::new()
        .route("/t/{tenant}/mcp", any(endpoint))
        .route("/t/{tenant}/mcp/", any(endpoint))
        .route("/.well-known/oauth-protected-resource/t/{tenant}/mcp", get(resource_metadata))
        .route("/.well-known/oauth-protected-resource/t/{tenant}/mcp/", get(resource_metadata))
        .route("/t/{tenant}/approvals", get(list_approvals))
        .route("/t/{tenant}/approvals/{id}", get(show_approval))
        .route("/t/{tenant}/approvals/{id}/{verb}", post(decide_approval))
        .route("/t/{tenant}/.well-known/openid-configuration", get(discovery))
        .route("/t/{tenant}/.well-known/jwks.json", get(keys))
        .fallback(async || RpcError::http(StatusCode::NOT_FOUND, "Nothing is here. MCP is served at /t/TENANT/mcp."));
    let origins: Vec<HeaderValue> =
        gateway.config.allowed_origins.iter().filter_map(|origin| origin.to_string().try_into().ok()).collect();
    if !origins.is_empty() {
        let cors = CorsLayer::new()
            .allow_origin(origins)
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([WWW_AUTHENTICATE, HeaderName::from_static("mcp-session-id")]);
        router = router.layer(cors);
    }
    router.with_state(gateway)
}

async fn endpoint(State(gateway): Shared, Path(tenant): Path<String>, request: Request) -> Result<Response, RpcError> {
    check_origin(&gateway, request.headers())?;
    converse(&gateway, find(&gateway, &tenant)?, request).await
}

async fn converse(
    gateway: &Arc<Gateway>,
    tenant: Arc<ServedTenant>,
    request: Request<impl Body<Data = Bytes> + Unpin>,
) -> Result<Response, RpcError> {
    let (head, body) = request.into_parts();
    let exchange = Exchange::new(gateway, &tenant, &head.headers).await;
    match head.method {
        Method::POST => {
            let allowance = exchange.is_authenticated().then_some(&tenant.capacity.body_bytes);
            match body::read(&gateway.config, allowance, &head.headers, body).await {
                Ok((body, _taken)) => Ok(exchange.post(body).await),
                Err(error) => Err(exchange.refusal(error)),
            }
        }
        Method::GET => exchange.get(),
        _ => Err(RpcError::http(StatusCode::METHOD_NOT_ALLOWED, "Use POST. There are no sessions to delete.")),
    }
}

async fn list_approvals(State(gateway): Shared, Path(tenant): Path<String>, headers: HeaderMap) -> Document {
    Approver::new(gateway.clone(), find(&gateway, &tenant)?, &headers).await?.list().await.map(Json)
}

async fn show_approval(
    State(gateway): Shared,
    Path((tenant, id)): Path<(String, String)>,
    headers: HeaderMap,
) -> Document {
    Approver::new(gateway.clone(), find(&gateway, &tenant)?, &headers).await?.show(&id).await.map(Json)
}

async fn decide_approval(
    State(gateway): Shared,
    Path((tenant, id, verb)): Path<(String, String, String)>,
    request: Request,
) -> Document {
    if verb != "approve" && verb != "deny" {
        return Err(RpcError::http(StatusCode::NOT_FOUND, "A request is decided at /approve or /deny."));
    }
    let ((head, body), tenant) = (request.into_parts(), find(&gateway, &tenant)?);
    check_origin(&gateway, &head.headers)?;
    let approver = Approver::new(gateway.clone(), tenant.clone(), &head.headers).await?;
    let (body, _) = body::read(&gateway.config, Some(&tenant.capacity.body_bytes), &head.headers, body).await?;
    approver.decide(&id, verb == "approve", &body).await.map(Json)
}

async fn resource_metadata(State(gateway): Shared, Path(tenant): Path<String>) -> Document {
    let metadata = find(&gateway, &tenant)?.challenges.metadata();
    metadata.map(Json).ok_or_else(|| RpcError::http(StatusCode::NOT_FOUND, "This tenant needs no token."))
}

async fn discovery(State(gateway): Shared, Path(tenant): Path<String>) -> Document {
    Ok(Json(find(&gateway, &tenant)?.signer.discovery_document()))
}

async fn keys(State(gateway): Shared, Path(tenant): Path<String>) -> Document {
    Ok(Json(find(&gateway, &tenant)?.signer.key_set()))
}

fn find(gateway: &Gateway, name: &str) -> Result<Arc<ServedTenant>, RpcError> {
    gateway.catalog.tenant(name).ok_or_else(|| {
        if gateway.has_table() {
            RpcError::http(StatusCode::NOT_FOUND, format!("There is no ready tenant {name:.64}."))
        } else {
            RpcError::http(StatusCode::SERVICE_UNAVAILABLE, "The gateway has no routing table yet. Try again shortly.")
        }
    })
}

/// Keeps a web page from using a visitor's browser to reach a gateway that only the visitor can reach.
fn check_origin(gateway: &Gateway, headers: &HeaderMap) -> Result<(), RpcError> {
    let is_allowed = |value: &HeaderValue| {
        value.to_str().ok().and_then(|text| text.parse::<Origin>().ok()).is_some_and(|origin| {
            gateway.config.allowed_origins.contains(&origin)
                || gateway
                    .catalog
                    .current()
                    .as_ref()
                    .is_some_and(|served| served.settings.public_url == origin.to_string())
        })
    };
    if headers.get_all(ORIGIN).iter().all(is_allowed) {
        Ok(())
    } else {
        Err(RpcError::http(StatusCode::FORBIDDEN, "This Origin is not among the gateway's allowed origins."))
    }
}
