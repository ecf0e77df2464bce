use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use http::HeaderValue;
use http::uri::Authority;
use rustls::pki_types::ServerName;
use serde_json::{Value, json};
use toolberth_outbound::{Client, Clients, Destination};
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::schema::InputSchema;
use toolberth_table::{Risk, Tool, ToolId};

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
    pub schema: InputSchema,
    pub rules: Rules,
    pub shaping: Shaping,
    pub api_key: Option<ApiKey>,
    pub client: Client,
    pub authority: Authority,
    pub host: HeaderValue,
    /// The tool's JSON in `tools/list`.
    pub list_entry: Box<str>,
    pub list_digest: u64,
}

impl ServedTool {
    pub fn new(id: &ToolId, spec: Arc<Tool>, clients: &Clients) -> Result<Self, Box<dyn std::error::Error>> {
        let list_entry: Box<str> = list_entry(&spec).to_string().into();
        let mut hasher = DefaultHasher::new();
        list_entry.hash(&mut hasher);
        Ok(Self {
            resource: id.to_string(),
            limit_owner: format!("{}/{}", id.namespace, spec.family).into(),
            schema: InputSchema::compile(&spec.input_schema)?,
            namespace: id.namespace.clone(),
            rules: Rules::compile(&spec.rules, &[CALLER, ARGUMENTS]),
            shaping: Shaping::compile(&spec.response)?,
            api_key: ApiKey::of(&spec.backend.credential)?,
            client: clients.get(destination(&spec)?),
            authority: spec.backend.address.parse()?,
            host: spec.backend.host_header.parse()?,
            list_entry,
            list_digest: hasher.finish(),
            spec,
        })
    }
}

fn destination(tool: &Tool) -> Result<Destination, Box<dyn std::error::Error>> {
    let Some(trust) = tool.backend.tls.clone() else { return Ok(Destination::default()) };
    let host: Authority = tool.backend.host_header.parse()?;
    let server_name = ServerName::try_from(host.host().trim_matches(['[', ']']).to_owned())?;
    Ok(Destination { trust, server_name: Some(server_name), ..Destination::default() })
}

fn list_entry(tool: &Tool) -> Value {
    let mut schema = tool.input_schema.clone();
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
        "description": tool.description,
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": tool.risk == Risk::Read,
            "destructiveHint": tool.risk == Risk::Destructive,
            "idempotentHint": tool.idempotent,
        },
        "_meta": {"toolberth.dev/version": tool.version},
    });
    if let Some(title) = &tool.title {
        entry["title"] = json!(title);
        entry["annotations"]["title"] = json!(title);
    }
    entry
}
