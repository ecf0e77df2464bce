//! What can be said of a tool on its own, before any other resource is looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use jsonschema::Validator;
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};
use toolberth_crds::{AgentToolSpec, AuthMode, Method, Reason, Risk, ServiceReference, Size};
use toolberth_table::schema::InputSchema;
use toolberth_table::{self as table, Credential, Tool};

use super::names::Name;
use super::{operation, spec};
use crate::report::Finding;
use crate::resource::Key;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_mins(10);
const DEFAULT_ANSWER_BYTES: usize = 1 << 20;
const MAX_ANSWER_BYTES: usize = 16 << 20;

static BOUNDS: LazyLock<Validator> = LazyLock::new(spec::bounds_of::<AgentToolSpec>);

pub struct CheckedTool {
    /// A faulty tool still claims its name, so that a typo does not hand it to someone else.
    pub claim: Option<Claim>,
    /// `None` if the spec cannot be decoded.
    pub service: Option<ServiceReference>,
    pub risk: Option<Risk>,
    pub draft: Result<Draft, Finding>,
}

pub struct Claim {
    pub tenants: Vec<String>,
    pub name: Name,
    pub version: Version,
    pub enabled: bool,
}

pub struct Draft {
    /// Complete, but for its tenants and what comes from its Service.
    pub tool: Tool,
    pub host: Option<String>,
    pub warnings: Vec<String>,
}

pub fn check(key: &Key, mut spec: Value) -> CheckedTool {
    let decoded = spec::decode::<AgentToolSpec>(&mut spec, &BOUNDS);
    let claim = claim(key, &spec);
    CheckedTool {
        service: decoded.as_ref().ok().map(|spec| spec.backend.service.clone()),
        risk: decoded.as_ref().ok().map(risk),
        draft: decoded.and_then(|spec| draft(key, spec, claim.as_ref().map_err(Clone::clone)?)),
        claim: claim.ok(),
    }
}

fn claim(key: &Key, spec: &Value) -> Result<Claim, Finding> {
    #[derive(Deserialize)]
    struct Claimed {
        tenants: BTreeSet<String>,
        name: Option<String>,
        version: Option<String>,
        enabled: Option<bool>,
    }
    let claimed = Claimed::deserialize(spec).map_err(|error| spec::invalid(error.to_string()))?;
    let version = Version::parse(claimed.version.as_deref().unwrap_or("1.0.0"))
        .map_err(|error| spec::invalid(format!("spec.version: {error}")))?;
    Ok(Claim {
        tenants: claimed.tenants.into_iter().collect(),
        name: Name::new(claimed.name.as_deref(), &key.name, version.major).map_err(spec::invalid)?,
        version,
        enabled: claimed.enabled.unwrap_or(true),
    })
}

fn risk(spec: &AgentToolSpec) -> Risk {
    spec.risk.unwrap_or(match spec.backend.http.method {
        Method::Get => Risk::Read,
        Method::Delete => Risk::Destructive,
        Method::Post | Method::Put | Method::Patch => Risk::Write,
    })
}

fn draft(key: &Key, spec: AgentToolSpec, claim: &Claim) -> Result<Draft, Finding> {
    let (method, risk) = (spec.backend.http.method, risk(&spec));
    if method == Method::Delete && risk == Risk::Read {
        return Err(spec::invalid("spec.risk: a DELETE is never Read; set risk to Write or Destructive"));
    }
    let input_schema = spec.input_schema.unwrap_or_else(|| json!({"type": "object", "properties": {}}));
    let invalid_schema = |problem: String| Finding::new(Reason::InvalidSchema, format!("spec.inputSchema: {problem}."));
    let schema = InputSchema::compile(&input_schema).map_err(|error| invalid_schema(error.to_string()))?;
    if let Some(name) = schema.declared.iter().find(|name| !is_portable_argument(name)) {
        return Err(invalid_schema(format!(
            "model APIs refuse the argument name {name:.100?}; use up to 64 letters, digits, _, . and -, and give the \
             service's own name in backend.http.parameters"
        )));
    }

    let backend = spec.backend;
    let timeout = backend.timeout.map(|timeout| spec::duration("spec.backend.timeout", &timeout, MAX_TIMEOUT));
    let credential = match backend.auth.unwrap_or_default().mode.unwrap_or_default() {
        AuthMode::Assertion => {
            Credential::Assertion { audience: format!("{}.{}", backend.service.name, key.namespace).into() }
        }
        AuthMode::None => Credential::None,
    };
    let max_size = spec.response.unwrap_or_default().max_size;
    let warnings = warnings(&input_schema, &schema);
    let tool = Tool {
        tenants: BTreeMap::new(),
        published_name: claim.name.published.clone(),
        family: claim.name.family.clone(),
        version: claim.version.to_string(),
        title: spec.title.map(|title| title.0),
        description: spec.description,
        risk: match risk {
            Risk::Read => table::Risk::Read,
            Risk::Write => table::Risk::Write,
            Risk::Destructive => table::Risk::Destructive,
        },
        idempotent: spec.idempotent.unwrap_or(matches!(method, Method::Get | Method::Put | Method::Delete)),
        scopes: spec::strings(&spec.scopes),
        rate_limits: spec::rate_limits(&spec.rate_limits)?,
        max_answer_bytes: max_size.as_ref().map_or(Ok(DEFAULT_ANSWER_BYTES), answer_bytes)?,
        backend: table::Backend {
            address: String::new(),
            host_header: String::new(),
            timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
            credential,
            operation: operation::compile(&backend.http, &input_schema, &schema)?,
        },
        input_schema,
    };
    Ok(Draft { tool, host: backend.host, warnings })
}

fn is_portable_argument(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "_.-".contains(character))
}

fn answer_bytes(size: &Size) -> Result<usize, Finding> {
    let (number, unit) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
    let unit: usize = match unit {
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "k" => 1_000,
        "M" => 1_000_000,
        _ => 1,
    };
    let bytes = number.parse::<usize>().ok().and_then(|number| number.checked_mul(unit));
    bytes
        .filter(|bytes| *bytes <= MAX_ANSWER_BYTES)
        .ok_or_else(|| spec::invalid("spec.response.maxSize is at most 16Mi"))
}

fn warnings(document: &Value, schema: &InputSchema) -> Vec<String> {
    let mut warnings = Vec::new();
    for keyword in ["oneOf", "anyOf", "allOf"].into_iter().filter(|keyword| document.get(keyword).is_some()) {
        warnings
            .push(format!("Several model APIs refuse {keyword} at the root of inputSchema; move it into a property."));
    }
    for name in ["true", "false"].into_iter().filter(|name| schema.declared.contains(*name)) {
        warnings.push(format!(
            "An argument is named {name}: kubectl reads y, n, yes, no, on and off so unless they are quoted."
        ));
    }
    warnings
}
