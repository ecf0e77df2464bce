//! Serves a routing table as MCP. It knows nothing of Kubernetes.
//!
//! ```text
//! client ─► server ─► mcp ─► call ─► backend ─► Service
//!                      │      ├─ arguments, policy, rate_limit, credential
//!                     auth    └─ audit, metrics
//!
//! operator ─► feed ─► catalog, which all of the above read
//! ```
//!
//! To follow a tool call, start at [`call`].

pub mod admin;
mod arguments;

mod audit;
mod auth;
mod backend;
mod call;
mod capacity;
mod catalog;
mod credential;
pub mod feed;
mod mcp;
mod metrics;
mod numbers;
mod policy;
mod rate_limit;
mod seal;
mod server;
mod tool_result;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use prometheus::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolberth_table::Update;

pub use server::Origin;

#[derive(Clone, Debug)]
pub struct Config {
    /// Web origins that may call, beside that of the public URL.
    pub allowed_origins: Vec<Origin>,
    pub max_body_bytes: usize,
    pub max_connections: usize,
    /// How long a request's head may take to arrive. Its body then has three times as long.
    pub header_timeout: Duration,
}

pub struct Gateway {
    config: Config,
    catalog: Arc<catalog::Catalog>,

    callers: auth::CallerCache,
    credentials: credential::Credentials,
    links: backend::Links,
    limiter: rate_limit::Limiter,
    audit: audit::AuditLog,
    metrics: metrics::Metrics,
    /// Connections, and writes that outlive theirs.
    tasks: TaskTracker,
    closing: CancellationToken,
    /// Ends what is still running when the grace period is over, so that it is audited too.
    abandoned: CancellationToken,
}

impl Gateway {
    pub fn new(config: Config, registry: &Registry, audit: impl Write + Send + 'static) -> Arc<Self> {
        let catalog = Arc::new(catalog::Catalog::new(capacity::Capacity::new(config.max_body_bytes)));
        let metrics = metrics::Metrics::new(registry, catalog.clone());
        Arc::new(Self {
            config,
            catalog,
            callers: auth::CallerCache::new(),
            credentials: credential::Credentials::new(),
            links: backend::Links::new(),
            limiter: rate_limit::Limiter::new(),
            audit: audit::AuditLog::new(audit, metrics.audit_lines_lost.clone()),
            metrics,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            abandoned: CancellationToken::new(),
        })
    }

    /// Swaps in the updated table. Calls that have started finish under the old one.
    pub fn apply(&self, update: Update) {
        self.catalog.apply(update);
    }

    pub fn has_table(&self) -> bool {
        self.catalog.current().is_some()
    }

    /// Serves until `stop` resolves, then gives running calls `grace` to finish.
    pub async fn serve(self: &Arc<Self>, listener: TcpListener, stop: impl Future<Output = ()>, grace: Duration) {
        tokio::select! {
            () = server::accept(self, listener) => {}
            () = self.limiter.sweep_forever() => {}
            () = stop => {}
        }
        self.closing.cancel();
        self.tasks.close();
        if tokio::time::timeout(grace, self.tasks.wait()).await.is_err() {
            tracing::warn!(running = self.tasks.len(), "stopping before every call has finished");
            self.abandoned.cancel();
            self.tasks.wait().await;
        }
        self.audit.flush().await;
    }
}
