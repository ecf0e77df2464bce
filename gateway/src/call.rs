//! The path of every tool call, whichever front it came through and whichever protocol its backend speaks.
//!
//! ```text
//! CallRequest ─► check ─► admit ─► run ─► CallOutcome
//! ```
//!
//! - [`check`](fn@check) decides from the request alone, and changes nothing. `explain` stops there.
//! - [`admit`] takes what the call needs: its idempotency record, the word of its guards, consent, capacity, rate limits and a credential.
//! - [`Admission::run`] records the intent, sends the call, and records how it ended. `polling` follows a 202,
//!   and `screening` shows the result to guards.
//!
//! A client that takes MCP tasks gets a `task` in place of a wait, and its polls later take these same steps.
//!
//! Any of them may end the call with a [`Refusal`]. This layer knows no JSON-RPC and no HTTP status.

mod account;
mod admit;
mod arguments;
mod check;
mod consent;
mod facts;
mod fingerprint;
mod guards;
mod idle_sessions;
mod outcome;
mod page_wait;
mod pipeline;
mod polling;
mod refusal;
mod repeat;
mod request;
mod request_events;
mod resumption;
mod rounds;
mod run;
mod screening;
pub mod task;
mod trial;

pub use admit::admit;
pub use arguments::{MAX_ARGUMENT_NESTING, read_arguments};
pub use check::{check, check_access, check_without_arguments};
pub use idle_sessions::end_idle_sessions_forever;
pub use outcome::{CallOutcome, Unsent};
pub use pipeline::Pipeline;
pub use refusal::Refusal;
pub use request::{CallRequest, Dialogue, IdempotencyKey, Mirrors};
pub use request_events::{announce_decision, audit_decision, expire_requests_forever};
