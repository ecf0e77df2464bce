//! What an HTTP status says of whether the request was carried out.

use http::StatusCode;

/// Whether the status shows that the request had no effect.
///
/// Most 4xx do. But Spring sends 406 once its handler has run and the result cannot be rendered, and proxies send 408
/// and 499 for a request that they have passed on.
pub fn is_refusal(status: StatusCode) -> bool {
    status.is_client_error() && ![406, 408, 499].contains(&status.as_u16())
}
