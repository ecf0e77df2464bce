use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use http::HeaderValue;
use http::uri::{InvalidUri, Uri};
use toolberth_table::json::{Compact, MAX_SAFE_INTEGER};

use serde_json::{Value, json};
use toolberth_outbound::{Client, Clients, Destination, Server};
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::schema::InputSchema;
use toolberth_table::{Operation, Risk, Target, Tool, ToolId};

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

/// JavaScript rounds a long id as it reads the model's number, but leaves a string alone.
fn offer_long_integers_as_strings(schema: &mut Value) {
    let is_safe = schema["maximum"].as_u64().is_some_and(|maximum| maximum <= MAX_SAFE_INTEGER);
    if (schema["format"] == "int64" || schema["format"] == "uint64")
        && !is_safe
        && schema.get("enum").or(schema.get("x-mcp-header")).is_none()
    {
        let mut types = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
        if types.contains(&json!("integer")) && !types.contains(&json!("string")) {
            types.push(json!("string"));
            (schema["type"], schema["pattern"]) = (types.into(), json!("^-?[0-9]+$"));
        }
    }
    match schema {
        Value::Object(keywords) => keywords.values_mut().for_each(offer_long_integers_as_strings),
        Value::Array(branches) => branches.iter_mut().for_each(offer_long_integers_as_strings),
        _ => {}
    }
}

fn notice(tool: &Tool) -> Option<String> {
    let end =
        tool.deprecation.as_ref()?.sunset.map(|sunset| format!(", and stops working at {sunset}")).unwrap_or_default();
    Some(format!("{} is deprecated{end}.{}", tool.published_name, way_forward(tool)))
}

/// Sentences that each start with a space.
pub fn way_forward(tool: &Tool) -> String {
    let sentences = tool.deprecation.iter().flat_map(|deprecation| {
        [
            deprecation.replaced_by.as_ref().map(|name| format!(" Use {name} instead.")),
            deprecation.message.as_ref().map(|message| format!(" {message}")),
        ]
    });
    sentences.flatten().collect()
}

fn list_entry(tool: &Tool) -> Value {
    let mut schema = tool.input_schema.value();
    offer_long_integers_as_strings(&mut schema);
    // One boolean schema here fails the whole list in the 1.x TypeScript client.
    for property in
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut())
    {
        if let Value::Bool(admits) = *property {
            *property = if admits { json!({}) } else { json!({"not": {}}) };
        }
    }
    let mut entry = json!({
        "name": tool.published_name,
        "description": notice(tool).map_or_else(|| tool.description.clone(), |notice| format!("{notice}\n\n{}", tool.description)),
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": tool.risk == Risk::Read,
            "destructiveHint": tool.risk == Risk::Destructive,
            "idempotentHint": tool.idempotent,
        },
        "_meta": {"toolberth.dev/version": tool.version},
    });
    if let Some(schema) = &tool.output_schema {
        entry["outputSchema"] = schema.value();
    }
    if let Some(title) = &tool.title {
        entry["title"] = json!(title);
        entry["annotations"]["title"] = json!(title);
    }
    entry
}
