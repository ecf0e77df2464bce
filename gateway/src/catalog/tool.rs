use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use http::HeaderValue;
use http::uri::{InvalidUri, Uri};
use toolberth_table::json::Compact;

use toolberth_outbound::{Client, Clients, Destination, Server};
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::schema::{InputSchema, SchemaError};
use toolberth_table::{Operation, Target, Tool, ToolId};

use super::listing::{ListEntry, notice};
use crate::backend::Shaping;
use crate::credential::ApiKey;
use crate::policy::Rules;
use crate::schedule::compute;

const MAX_INLINE_SCHEMA_BYTES: usize = 2 << 10;

pub struct ServedTool {
    pub spec: Arc<Tool>,
    /// The resource, as `namespace/name`.
    pub resource: String,
    pub namespace: String,
    /// What its rate limits are kept under, whichever version serves.
    pub limit_owner: Arc<str>,
    /// Compiled at the first call, since most of a large table is seldom called.
    schemas: OnceLock<Option<Box<Schemas>>>,
    /// Of its deprecation.
    pub notice: Option<String>,
    pub rules: Rules,
    pub shaping: Arc<Shaping>,
    pub api_key: Option<ApiKey>,
    /// Held so that tools share connections, and for the sessions of an MCP server.
    pub client: Client,
    pub server: Server,
    pub content_type: HeaderValue,
    pub host: HeaderValue,
    pub list_entry: ListEntry,
    pub list_digest: u64,
}

pub struct Schemas {
    pub input: InputSchema,
    pub fixed: Option<InputSchema>,
    pub service: Option<InputSchema>,
}

impl ServedTool {
    pub fn new(id: &ToolId, spec: Arc<Tool>, clients: &Clients) -> Result<Self, Box<dyn std::error::Error>> {
        let list_entry = ListEntry::new(&spec);
        let mut hasher = DefaultHasher::new();
        list_entry.hash(&mut hasher);
        let destination = Destination::of_service(spec.backend.tls.as_ref(), &spec.backend.host_header);
        let client = clients.get(&destination.ok_or("its host is no TLS name")?);
        Ok(Self {
            resource: id.to_string(),
            limit_owner: format!("{}/{}", id.namespace, spec.family).into(),
            schemas: OnceLock::new(),
            notice: notice(&spec),
            namespace: id.namespace.clone(),
            rules: Rules::compile(&spec.rules, &[CALLER, ARGUMENTS]),
            shaping: Arc::new(Shaping::compile(&spec.response)?),
            api_key: ApiKey::of(&spec.backend.credential)?,
            server: client.server(&url(&spec, "/")?),
            client,
            content_type: match &spec.backend.target {
                Target::Http(Operation { content_type: Some(declared), .. }) => declared.parse()?,
                _ => HeaderValue::from_static("application/json"),
            },
            host: spec.backend.host_header.parse()?,
            list_entry,
            list_digest: hasher.finish(),
            spec,
        })
    }

    /// `None` if they cannot be compiled, which the operator rules out.
    pub async fn schemas(&self) -> Option<&Schemas> {
        if let Some(schemas) = self.schemas.get() {
            return schemas.as_deref();
        }
        let Tool { input_schema, fixed_schema, service_schema, .. } = &*self.spec;
        let is_heavy = std::iter::once(input_schema).chain(fixed_schema).chain(service_schema).any(is_slow_to_compile);
        compute(is_heavy, || self.schemas.get_or_init(|| Schemas::compile(&self.spec).ok().map(Box::new)))
            .await
            .as_deref()
    }
}

impl Schemas {
    fn compile(tool: &Tool) -> Result<Self, SchemaError> {
        let compile = |schema: &Compact| InputSchema::compile(&schema.value());
        Ok(Self {
            input: compile(&tool.input_schema)?,
            fixed: tool.fixed_schema.as_ref().map(compile).transpose()?,
            service: tool.service_schema.as_ref().map(compile).transpose()?,
        })
    }
}

fn is_slow_to_compile(schema: &Compact) -> bool {
    let text = schema.text();
    text.len() > MAX_INLINE_SCHEMA_BYTES || text.contains("\"pattern") || text.contains("\"$ref")
}

pub fn url(Tool { backend, .. }: &Tool, path: &str) -> Result<Uri, InvalidUri> {
    format!("{}://{}{path}", if backend.tls.is_some() { "https" } else { "http" }, backend.address).parse()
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
