//! The routing table: the one contract between the operator and its gateways.
//!
//! ```text
//! operator ── Update ──► stream ──► gateway
//!    │                                 │
//!    └── schema, expression, keys ─────┘   read by both, so that what one accepts the other can serve
//! ```
//!
//! Every entry refuses unknown fields. A gateway older than its operator then withdraws that entry, instead of serving
//! a tool without a rule that it does not know. So a new field is left out of the JSON while it has its default.

mod delegation;
mod destination;
pub mod expression;
pub mod json;
pub mod json_path;
pub mod keys;
pub mod names;
mod operation;
pub mod path;
mod policy;
pub mod protobuf;
pub mod schema;
mod secret;
mod sign_in;
pub mod stream;
mod tenant;
mod tool;
mod update;
mod view;

pub use delegation::*;
pub use destination::*;
pub use operation::*;
pub use policy::*;
pub use secret::Secret;
pub use sign_in::*;
pub use tenant::*;
pub use tool::*;
pub use update::*;
pub use view::View;
