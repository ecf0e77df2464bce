//! The one router, through which every request goes. Each front brings its own routes.

use axum::Router;
use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{ACCEPT, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use maud::html;
use tower_http::cors::{AllowHeaders, CorsLayer};

use crate::front::api;
use crate::front::console;
use crate::front::mcp;
use crate::front::signin;
use crate::front::state::Gateway;
use crate::front::web::{HttpError, Page, charge_answer};

pub fn router(gateway: &'static Gateway) -> Router {
    let pages = api::routes().merge(signin::routes()).merge(console::routes());
    let mut router = Router::new()
        .route("/", get(readiness))
        .route("/readyz", get(readiness))
        .route("/healthz", get("ok\n"))
        .merge(mcp::routes())
        .merge(pages.route_layer(from_fn_with_state(gateway, charge_answer)))
        .fallback(not_found);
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

/// Answers a path that nothing is served at: a browser with a page, and any other client in JSON-RPC.
async fn not_found(uri: Uri, headers: HeaderMap) -> Response {
    let takes_pages =
        headers.get(ACCEPT).and_then(|types| types.to_str().ok()).is_some_and(|types| types.contains("text/html"));
    if !takes_pages && !uri.path().contains("/console") {
        return HttpError::new(StatusCode::NOT_FOUND, "Nothing is here. MCP is served at /t/TENANT/mcp.")
            .into_response();
    }
    let tenant = uri.path().strip_prefix("/t/").and_then(|rest| rest.split('/').next()).filter(|name| !name.is_empty());
    let content = html! {
        @if let Some(tenant) = tenant { p { "Check the address, or " a href={ "/t/" (tenant) "/console" } { "go to the console" } "." } }
        @else { p { "A tenant's console is at " code { "/t/TENANT/console" } "." } }
    };
    Page { status: StatusCode::NOT_FOUND, title: "There is no such page".into(), content }.into_response()
}

/// Answers the readiness probe at `/` and `/readyz`, with 200 or 503. Several clouds' load balancers ask the serving
/// port for `/`, and take anything but 200 for a gateway that is down.
async fn readiness(State(gateway): State<&'static Gateway>) -> (StatusCode, &'static str) {
    if gateway.is_ready() {
        (StatusCode::OK, "Ready. MCP is served at /t/TENANT/mcp.\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "Not ready.\n")
    }
}
