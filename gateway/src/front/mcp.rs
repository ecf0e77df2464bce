//! The MCP front: Streamable HTTP in the stateless 2026 revision and the three of 2025, with no state per client.
//!
//! `exchange` takes a request apart into `message`s. A `tools/call` goes through `call_request` to the core, and its
//! outcome comes back through `rendering` and `refusal`. `tasks` answers the polls of a call that has become a
//! task, and `methods` all others from the catalog. At a search view, `find_tools` answers a search, and `dispatch` turns any other call into one of the tool that it names.

mod call_request;
mod confirmation;
mod dispatch;
mod error;
mod exchange;
mod find_tools;
mod headers;
mod list;
mod message;
mod methods;
mod notifications;
mod pieces;
mod progress;
mod refusal;
mod rendering;
mod reply;
mod revision;
mod search_view;
mod structured;
mod task_fields;
mod tasks;
pub mod truncation;
mod truncator;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use axum::routing::any;
use futures::future::BoxFuture;
use http::{Method, StatusCode};

pub use error::RpcError;
pub use exchange::Exchange;
pub use message::Envelope;

use crate::front::state::Gateway;
use crate::front::web::{Access, RequestBody};

pub fn routes() -> Router<&'static Gateway> {
    // Serve each path with and without a trailing slash, since clients drop their token on a redirect.
    let paths = ["/t/{tenant}/mcp", "/t/{tenant}/mcp/", "/t/{tenant}/mcp/{view}", "/t/{tenant}/mcp/{view}/"];
    paths.into_iter().fold(Router::new(), |router, path| router.route(path, any(endpoint)))
}

/// Handles an HTTP request to a tenant's MCP endpoint: a POST of messages, or a GET for notifications.
async fn endpoint(method: Method, access: Access, body: Body) -> Result<Response, RpcError> {
    let exchange = Exchange { access: &access };
    match method {
        Method::POST => match access.read_body(body).await {
            Ok(body) if body.is_heavy => Ok(post_off_thread(access, body).await),
            Ok(body) => Ok(exchange.post(body).await),
            Err(error) => Err(exchange.refusal(error.into())),
        },
        Method::GET => Box::pin(exchange.get()).await,
        _ => Err(RpcError::http(StatusCode::METHOD_NOT_ALLOWED, "Use POST. There are no sessions to delete.")),
    }
}

/// Handles a POST with a large body away from the serving threads. The future is boxed, so that the usual request does
/// not carry the state of a second exchange.
fn post_off_thread(access: Access, body: RequestBody) -> BoxFuture<'static, Response> {
    let tasks = &access.gateway.pipeline.tasks;
    Box::pin(tasks.off_thread(async move { Exchange { access: &access }.post(body).await }))
}
