//! What a tenant knows of its parked calls and tasks, which name their tool by version.

use std::sync::Arc;
use std::time::Duration;

use super::route::Route;
use super::tenant::ServedTenant;
use crate::store::{Store, TenantStore, Unavailable};
use crate::writes::approval::{ApprovalQueue, ApprovalRequest, ParkedCall, QueueOwner};

impl ServedTenant {
    /// Opens the tenant's queue of requests for consent.
    pub async fn approvals(self: &Arc<Self>, store: &Arc<Store>) -> Result<ApprovalQueue, Unavailable> {
        Ok(ApprovalQueue::new(TenantStore::open(store, &self.vault).await?, self.clone()))
    }

    /// One version of a tool, if it is still published.
    pub fn version_of(&self, tool: &str, namespace: &str, version: &str) -> Option<&Arc<Route>> {
        let mut versions = self.routes.get(tool)?.0.iter();
        versions.find(|route| route.tool.spec.version == version && route.tool.namespace == namespace)
    }

    /// The version of the tool that a parked call is for, if it is still published.
    pub fn route_of(&self, call: &ParkedCall) -> Option<&Arc<Route>> {
        self.version_of(&call.tool, call.namespace.as_ref()?, &call.version)
    }

    /// Whether some call may have to wait for a person.
    pub fn may_demand_consent(&self) -> bool {
        self.enforced_guards().next().is_some()
            || self
                .all_routes()
                .any(|route| self.has_consent_rules(route) || self.consent_for_risk(route).consent.is_some())
    }
}

impl QueueOwner for ServedTenant {
    fn target_of(&self, request: &ApprovalRequest) -> Option<String> {
        let route = self.route_of(&request.call)?;
        let arguments = serde_json::from_str(request.arguments.get()).ok()?;
        route.tool.endpoint.target_of(&self.audit_redaction.apply(&arguments))
    }

    fn decision_lifetime(&self) -> Duration {
        self.spec.approval.expires_after
    }
}
