//! A tool, with all that its calls need ready: schemas, compiled rules and its backend's endpoint.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use toolberth_outbound::Clients;
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::json::Compact;
use toolberth_table::schema::{InputSchema, SchemaError};
use toolberth_table::{Tool, ToolId};

use super::listing::{ListEntry, notice};
use crate::backend::Endpoint;
use crate::credential::ApiKey;
use crate::policy::{ArgumentPolicy, ConsentRules, Rules, Schemas, Trial};
use crate::runtime::{Busy, FairCpuQueue, inline, unique_id};
use crate::telemetry::ControlKind;

/// A version of a tool as the gateway serves it: its spec, with its schemas, compiled rules and backend endpoint.
pub struct ServedTool {
    /// A unique number for this build of the tool, which changes at every rebuild.
    pub id: u64,
    pub spec: Arc<Tool>,
    /// The resource, as `namespace/name`.
    pub resource: Arc<str>,
    pub namespace: String,
    /// The key under which the tool's rate limits are counted, whichever version serves.
    pub limit_owner: Arc<str>,
    /// The schemas, compiled at the first call, since most of a large table is seldom called.
    schemas: OnceLock<Option<Box<Schemas>>>,
    /// The sentence which says that the tool is deprecated, if it is.
    pub notice: Option<String>,
    pub(super) rules: Rules,
    pub trials: Vec<Trial>,
    pub consent_rules: ConsentRules,
    pub api_key: Option<ApiKey>,
    pub endpoint: Endpoint,
    pub list_entry: ListEntry,
    pub list_digest: u64,
}

impl ServedTool {
    pub fn new(id: &ToolId, spec: Arc<Tool>, clients: &Clients) -> Result<Self, Box<dyn std::error::Error>> {
        let list_entry = ListEntry::new(&spec);
        let mut hasher = DefaultHasher::new();
        list_entry.hash(&mut hasher);
        let resource: Arc<str> = id.to_string().into();
        let rules = Rules::compile(&spec.rules, ControlKind::ToolRule);
        rules.check_compiled()?;
        Ok(Self {
            id: unique_id(),
            endpoint: Endpoint::new(spec.clone(), resource.clone(), clients)?,
            resource,
            limit_owner: format!("{}/{}", id.namespace, spec.family).into(),
            schemas: OnceLock::new(),
            notice: notice(&spec),
            namespace: id.namespace.clone(),
            rules,
            trials: Trial::compile_all(&spec.trials, ControlKind::ToolRule),
            consent_rules: ConsentRules::compile(spec.approval.as_slice(), ControlKind::ToolRule, &[CALLER, ARGUMENTS]),
            api_key: ApiKey::of(&spec.backend.credential)?,
            list_entry,
            list_digest: hasher.finish(),
            spec,
        })
    }

    /// Returns the schemas and rules that a call's arguments must pass, and compiles the schemas at their first use.
    /// `None` if they cannot be compiled, which the operator rules out.
    pub async fn argument_policy(&self, cpu_queue: &FairCpuQueue) -> Result<Option<ArgumentPolicy<'_>>, Busy> {
        let schemas = if let Some(schemas) = self.schemas.get() {
            schemas
        } else {
            let Tool { input_schema, fixed_schema, service_schema, .. } = &*self.spec;
            let mut all = std::iter::once(input_schema).chain(fixed_schema).chain(service_schema);
            let compile = || self.schemas.get_or_init(|| compile_schemas(&self.spec).ok().map(Box::new));
            cpu_queue.offload_if(all.any(is_slow_to_compile), compile).await?
        };
        let is_ruled = !self.rules.is_empty();
        Ok(schemas.as_deref().map(|schemas| ArgumentPolicy { tool: &self.spec, schemas, rules: &self.rules, is_ruled }))
    }
}

fn compile_schemas(tool: &Tool) -> Result<Schemas, SchemaError> {
    let compile = |schema: &Compact| InputSchema::compile(&schema.value());
    Ok(Schemas {
        input: compile(&tool.input_schema)?,
        fixed: tool.fixed_schema.as_ref().map(compile).transpose()?,
        service: tool.service_schema.as_ref().map(compile).transpose()?,
    })
}

fn is_slow_to_compile(schema: &Compact) -> bool {
    let text = schema.text();
    text.len() > inline::MAX_SCHEMA_BYTES || text.contains("\"pattern") || text.contains("\"$ref")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_small_plain_schema_is_compiled_on_a_serving_thread() {
        let is_slow = |property| is_slow_to_compile(&json!({"type": "object", "properties": {"a": property}}).into());
        assert!(!is_slow(json!({"type": "string", "maxLength": 40})));
        assert!(
            [
                json!({"pattern": "a"}),
                json!({"patternProperties": {}}),
                json!({"$ref": "#"}),
                json!({"enum": vec![0; 2000]})
            ]
            .into_iter()
            .all(is_slow)
        );
    }
}
