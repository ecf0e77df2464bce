//! Serves a routing table as MCP. It knows nothing of Kubernetes.
//!
//! The folders are layers, and each imports only from those after it:
//!
//! | Folder | Job |
//! |---|---|
//! | `server` | Listeners, the router, and the table feed |
//! | `front` | MCP, the console, sign-in, the API and `explain`, each of which turns its own format into calls and queries |
//! | `call` | Checks, admits and runs a call |
//! | `catalog` | Tenants, views, routes and the search over them |
//! | `policy`, `writes`, `limits` | Rules for arguments; idempotency and approval; rates and capacity |
//! | `backend` | Requests to services, and how their answers end a call |
//! | `credential` | What is sent to a backend |
//! | `identity` | Who is calling |
//! | `store`, `telemetry`, `runtime` | Shared records; audit, metrics and traces; tasks, memory and time |
//!
//! To follow a tool call, start at `call`.

mod backend;
mod call;
mod catalog;
mod credential;
mod front;
#[doc(hidden)]
pub mod fuzzing;
mod identity;
mod limits;
mod policy;
mod runtime;
mod server;
mod store;
mod telemetry;
mod writes;

pub use catalog::ToolAccess;
pub use front::explain::{Absent, Explanation, ExplanationLine, Proof};
pub use front::state::{Config, Gateway, Origin};
pub use front::web::{Page, for_people};
pub use identity::oauth::{challenge_of, random_text};
pub use runtime::clock::inject_clock;
pub use server::{TlsListener, admin, feed};
pub use store::{StoreFault, ValkeyOptions, ValkeySettings};
pub use telemetry::otlp::{Collector, Exporter, Spans};
pub use writes::approval::legible;
