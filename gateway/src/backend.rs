//! From validated arguments to an HTTP request, and from its answer to a tool result.

mod answer;
mod exchange;
mod media;
mod query;
mod request;
mod shaping;

pub use answer::{OUTCOME_UNKNOWN, shape};
pub use exchange::send;
pub use request::{Prepared, prepare, same_name};
pub use shaping::Shaping;
