//! Applies a view's budget, and a dispatcher's `fields`, to the outcome of one call.

use std::sync::Arc;

use crate::backend::ToolResult;
use crate::catalog::{Route, ServedTenant, ServedView};
use crate::front::mcp::truncation::{Fields, Truncation};

/// Truncates one call's result to its view's size budget, and to the `fields` that the call asked for.
pub struct Truncator {
    tenant: Arc<ServedTenant>,
    truncation: Truncation,
}

impl Truncator {
    /// Makes the truncator for one call. `None` if its endpoint has no size budget. A search view always has one.
    pub fn new(
        tenant: &Arc<ServedTenant>,
        view: &ServedView,
        route: &Route,
        fields: Option<Fields>,
    ) -> Option<Box<Self>> {
        let budget = view.spec.answer_budget?;
        let truncation = Truncation { budget, risk: route.tool.spec.risk, takes_fields: view.spec.is_search, fields };
        Some(Box::new(Self { tenant: tenant.clone(), truncation }))
    }

    /// Truncates a result in place, and counts it in the metrics if it was cut.
    pub async fn fit(&self, result: &mut ToolResult) {
        if self.truncation.apply(result, &self.tenant.capacity.cpu_queue).await {
            self.tenant.metrics.answers_cut.inc();
        }
    }
}
