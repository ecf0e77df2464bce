//! Serves a routing table as MCP. It knows nothing of Kubernetes.
//!
//! ```text
//! client ─► server ─► mcp ─► call ─► backend ─► Service
//!                      │      ├─ arguments, policy, credential
//!                      │      ├─ limits, once, approval ─► store
//!                     auth    └─ audit, metrics
//!
//! operator ─► feed ─► catalog, which all of the above read
//! ```
//!
//! To follow a tool call, start at [`call`].

pub mod admin;
mod arguments;

mod approval;
mod audit;
mod auth;
mod backend;
mod breaker;
mod call;
mod capacity;
mod catalog;
mod credential;
mod explain;
pub mod feed;
#[doc(hidden)]
pub mod fuzzing;
mod limits;
mod mcp;
mod metrics;
mod numbers;
mod once;
pub mod otlp;
mod policy;
mod schedule;
mod seal;
mod server;
mod store;
mod tool_result;
mod trace;

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use prometheus::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolberth_table::Update;

pub use approval::legible;
pub use explain::{Proof, Step};
pub use server::{Origin, TlsListener};
pub use store::ValkeyOptions;

#[derive(Clone, Default)]
pub struct Config {
    /// Web origins that may call, beside that of the public URL.
    pub allowed_origins: Vec<Origin>,
    pub max_body_bytes: usize,
    pub max_connections: usize,
    /// How long a request's head may take to arrive. Its body then has three times as long.
    pub header_timeout: Duration,
    /// Without it, state is kept in this process.
    pub valkey: Option<ValkeyOptions>,
    /// Its URL, and how long records are kept.
    pub audit_store: Option<(String, Duration)>,
    pub traces: Option<otlp::Spans>,
}

pub struct Gateway {
    config: Config,
    catalog: Arc<catalog::Catalog>,

    callers: auth::CallerCache,
    credentials: credential::Credentials,
    links: backend::Links,
    store: Arc<store::Store>,
    limits: limits::Limits,
    audit: audit::AuditLog,
    metrics: metrics::Metrics,
    /// Connections, and writes that outlive theirs.
    tasks: TaskTracker,
    is_draining: AtomicBool,
    closing: CancellationToken,
    /// Ends what is still running when the grace period is over, so that it is audited too.
    abandoned: CancellationToken,
}

impl Gateway {
    pub fn new(config: Config, registry: &Registry, audit: impl Write + Send + 'static) -> Arc<Self> {
        let catalog = Arc::new(catalog::Catalog::new(capacity::Capacity::new(&config)));
        let metrics = metrics::Metrics::new(registry, catalog.clone());
        let valkey =
            config.valkey.clone().map(|options| store::Valkey::new(options, metrics::store_gauge(registry, "valkey")));
        let store = Arc::new(valkey.map(Box::new).map_or_else(store::Store::in_memory, store::Store::Valkey));
        let (traces, records_lost) = (config.traces.clone(), metrics::audit_records_lost(registry));
        let audit_store = config.audit_store.clone().map(|(url, retention)| {
            toolberth_audit::Writer::start(url, retention, metrics::store_gauge(registry, "audit"), records_lost)
        });
        Arc::new(Self {
            config,
            catalog,
            callers: auth::CallerCache::new(),
            credentials: credential::Credentials::new(),
            links: backend::Links::new(),
            limits: limits::Limits::new(store.clone()),
            store,
            audit: audit::AuditLog::new(audit, metrics.audit_lines_lost.clone(), audit_store, traces),
            metrics,
            tasks: TaskTracker::new(),
            is_draining: AtomicBool::new(false),
            closing: CancellationToken::new(),
            abandoned: CancellationToken::new(),
        })
    }

    /// Swaps in the updated table. Calls that have started finish under the old one.
    pub fn apply(&self, update: Update) {
        if let (Update::Snapshot(settings, _), Some(store)) = (&update, &self.audit.store) {
            store.writer.sign_with(toolberth_audit::SigningKey::derive(settings.audit_seed.expose()));
        }
        self.catalog.apply(update);
    }

    /// Ends the results, requests and grants of a tenant that has been deleted, for every gateway that shares the store.
    /// In a cluster, its successor's uid does that.
    pub async fn note_deleted_tenant(&self, tenant: &str) {
        store::note_deletion(self.store.clone(), tenant).await;
    }

    /// Fails readiness and asks clients to reconnect, while it goes on serving them.
    pub fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn is_ready(&self) -> bool {
        self.has_table() && !self.is_draining.load(Ordering::Relaxed)
    }

    pub fn has_table(&self) -> bool {
        self.catalog.current().is_some()
    }

    /// The gateway waits for it when it stops, until the grace period is over. It then yields `None`.
    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        self.tasks.spawn(self.abandoned.child_token().run_until_cancelled_owned(Box::pin(work)))
    }

    /// Serves until `stop` resolves, then gives running calls `grace` to finish.
    pub async fn serve(
        self: &Arc<Self>,
        listener: TcpListener,
        tls: Option<TlsListener>,
        stop: impl Future<Output = ()>,
        grace: Duration,
    ) {
        // It outlasts the listener, since calls that are finishing still need the store.
        let store = self.store.clone();
        let _tending = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move { store.tend().await }));
        tokio::select! {
            () = server::listen(self, &listener, tls.as_ref()) => {}
            () = self.limits.buckets.sweep_forever() => {}
            () = self.audit.count_omitted_forever() => {}
            () = stop => {}
        }
        self.drain();
        drop((listener, tls));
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
