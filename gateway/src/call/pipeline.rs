//! The caches, stores and sinks that all calls share.

use std::sync::Arc;

use serde_json::json;

use crate::backend::McpSessions;
use crate::catalog::{Route, ServedTenant};
use crate::credential::{Account, Credentials};
use crate::identity::auth::Caller;
use crate::limits::Limits;
use crate::runtime::Tasks;
use crate::store::Store;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::{AccountEvent, AuditLog, AuditedCaller, Outcome, Record, SessionEvent, Trace};

/// The services that all tool calls share: credentials, MCP sessions, the store, limits, audit log, metrics and tasks.
pub struct Pipeline {
    pub credentials: Credentials,
    pub sessions: McpSessions,
    pub store: Arc<Store>,
    pub limits: Limits,
    pub audit: AuditLog,
    pub metrics: Metrics,
    pub tasks: Tasks,
}

impl Pipeline {
    pub fn new(store: Arc<Store>, audit: AuditLog, metrics: Metrics) -> Self {
        Self {
            credentials: Credentials::new(),
            sessions: McpSessions::new(store.clone()),
            limits: Limits::new(store.clone()),
            store,
            audit,
            metrics,
            tasks: Tasks::default(),
        }
    }

    /// Records an event of a person's sign-in session in the metrics and the audit log.
    pub async fn note_session(&self, tenant: &ServedTenant, event: &SessionEvent) {
        self.metrics.count_sign_in_event(event.outcome.name());
        self.audit.note_event(&tenant.name, "session", json!(event)).await;
    }

    /// Records an event of a linked account, such as its revocation, in the metrics and the audit log.
    pub async fn note_account(
        &self,
        tenant: &str,
        person: &AuditedCaller,
        account: &Account,
        outcome: Outcome,
        reason: Option<String>,
    ) {
        let event = AccountEvent {
            outcome,
            destination: account.destination.name.clone(),
            caller: person.subject.clone(),
            caller_name: person.name.clone(),
            issuer: person.issuer.clone(),
            reason,
        };
        self.metrics.account_events.with_label_values(&[outcome.name()]).inc();
        self.audit.note_event(tenant, "account", json!(event)).await;
    }

    /// Opens a call's audit record. `caller` is `None` if its token was refused, and `route` if `name` is no tool.
    pub async fn begin_record(
        &self,
        tenant: &ServedTenant,
        caller: Option<&Caller>,
        name: &str,
        route: Option<&Route>,
        trace: Trace,
    ) -> Box<Record> {
        let tool = route.map(|route| &route.audited).ok_or(name);
        self.audit.begin(&tenant.metrics, caller.map(|caller| &caller.audited), tool, trace).await
    }
}
