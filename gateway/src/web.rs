//! What all HTTP fronts share: finding a request's tenant and caller, reading its body, and refusing it.

mod access;
mod body;
mod error;

pub use access::{Access, NamedTenant};
pub use body::RequestBody;
pub use error::HttpError;
