//! Serves a routing table as MCP. It knows nothing of Kubernetes.
//!
//! The modules form layers, and each imports only from those below it:
//!
//! | Layer | Modules |
//! |---|---|
//! | Edge | `server`, `feed`, `fuzzing` |
//! | Fronts | `mcp`, `api`, `signin`, `console`, `explain`, on top of `web` and `state` |
//! | Core | `call` |
//! | Catalog | `catalog` |
//! | Steps | `oauth`, `auth`, `session`, `policy`, `writes`, `limits`, `credential`, `backend`, `fitting`, `search` |
//! | Ground | `store`, `telemetry`, `runtime` |
//!
//! To follow a tool call, start at `call`.

mod api;
mod auth;
mod backend;
mod call;
mod catalog;
mod console;
mod credential;
mod explain;
pub mod feed;
mod fitting;
#[doc(hidden)]
pub mod fuzzing;
mod limits;
mod mcp;
mod oauth;
mod policy;
mod runtime;
mod search;
mod server;
mod session;
mod signin;
mod state;
mod store;
mod telemetry;
mod web;
mod writes;

pub use explain::{Explanation, Proof, Step};
pub use oauth::{challenge_of, random_text};
pub use server::{TlsListener, admin};
pub use state::{Config, Gateway, Origin};
pub use store::ValkeyOptions;
pub use telemetry::otlp::{Collector, Exporter, Spans};
pub use web::Page;
pub use writes::approval::legible;
