use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use http::HeaderValue;
use http::uri::{InvalidUri, Uri};
use toolberth_table::json::Compact;

use toolberth_outbound::{Client, Clients, Destination, Server};
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::schema::InputSchema;
use toolberth_table::{Operation, Target, Tool, ToolId};

use super::listing::{list_entry, notice};
use crate::backend::Shaping;
use crate::credential::ApiKey;
use crate::policy::Rules;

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
    pub shaping: Shaping,
    pub api_key: Option<ApiKey>,
    pub client: Client,
    pub server: Server,
    pub content_type: HeaderValue,
    pub host: HeaderValue,
    /// The tool's JSON in `tools/list`.
    pub list_entry: Box<str>,
    pub list_digest: u64,
}

pub struct Schemas {
    pub input: InputSchema,
    pub fixed: Option<InputSchema>,
    pub service: Option<InputSchema>,
}

impl ServedTool {
    pub fn new(id: &ToolId, spec: Arc<Tool>, clients: &Clients) -> Result<Self, Box<dyn std::error::Error>> {
        let list_entry: Box<str> = list_entry(&spec).to_string().into();
        let mut hasher = DefaultHasher::new();
        list_entry.hash(&mut hasher);
        let destination = Destination::of_service(spec.backend.tls.as_ref(), &spec.backend.host_header);
        let client = clients.get(destination.ok_or("its host is no TLS name")?);
        Ok(Self {
            resource: id.to_string(),
            limit_owner: format!("{}/{}", id.namespace, spec.family).into(),
            schemas: OnceLock::new(),
            notice: notice(&spec),
            namespace: id.namespace.clone(),
            rules: Rules::compile(&spec.rules, &[CALLER, ARGUMENTS]),
            shaping: Shaping::compile(&spec.response)?,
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
    pub fn schemas(&self) -> Option<&Schemas> {
        let compile = |schema: &Compact| InputSchema::compile(&schema.value());
        let all = || {
            let [fixed, service] = [&self.spec.fixed_schema, &self.spec.service_schema]
                .map(|schema| schema.as_ref().map(compile).transpose());
            Some(Box::new(Schemas {
                input: compile(&self.spec.input_schema).ok()?,
                fixed: fixed.ok()?,
                service: service.ok()?,
            }))
        };
        self.schemas.get_or_init(all).as_deref()
    }
}

pub fn url(Tool { backend, .. }: &Tool, path: &str) -> Result<Uri, InvalidUri> {
    format!("{}://{}{path}", if backend.tls.is_some() { "https" } else { "http" }, backend.address).parse()
}
