//! What can be said of a tool on its own, before any other resource is looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use jsonschema::Validator;
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};
use toolberth_crds::{AgentToolSpec, AuthMode, Reason, Risk, UrlPath};
use toolberth_table::names::{could_pass_for, is_portable_argument};
use toolberth_table::schema::InputSchema;
use toolberth_table::text::quoted;
use toolberth_table::{self as table, Credential, FixedArgument, Tool};

use super::backend::{self, References};
use super::destination::{CallTarget, OWN_URL, keep_method};
use super::http::ArgumentNames;
use super::names::Name;
use super::protocol::Protocol;
use super::rules::{Rules, Scope};
use super::{fields, grpc, headers, output, overlap, policy};
use crate::report::Finding;
use crate::resource::Key;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_mins(10);

/// The validator of the JSON Schema that is generated for an `AgentTool`'s spec.
static SPEC_VALIDATOR: LazyLock<Validator> = LazyLock::new(fields::bounds_of::<AgentToolSpec>);

/// The result of checking an `AgentTool`'s spec on its own, before any other resource is looked at.
pub struct CheckedTool {
    /// The name that the tool asks for. A faulty tool still claims it, so that a typo does not hand it to someone else.
    pub claim: Option<NameClaim>,
    /// What the tool's backend refers to. `None` if the spec cannot be decoded.
    pub references: Option<References>,
    pub risk: Option<Risk>,
    pub draft: Result<Draft, Finding>,
}

impl CheckedTool {
    /// The tool's draft entry for the routing table, if its spec is valid.
    pub fn tool(&self) -> Option<&Tool> {
        self.draft.as_ref().ok().map(|draft| &draft.tool)
    }
}

/// A tool's request for a name: the name, its version, and the tenants in which it wants to serve.
pub struct NameClaim {
    pub tenants: Vec<String>,
    pub name: Name,
    pub version: Version,
    pub enabled: bool,
    pub canary: Option<u8>,
}

/// A tool's entry for the routing table, before its tenants and its references to other resources are resolved.
pub struct Draft {
    /// The table entry, complete but for its tenants and what comes from other resources.
    pub tool: Tool,
    pub host: Option<String>,
    pub warnings: Vec<String>,
}

/// Validates an `AgentTool`'s spec on its own, and drafts its entry for the routing table. `is_derived` says
/// that a set has made it.
pub fn check(key: &Key, mut spec: Value, is_derived: bool) -> CheckedTool {
    let decoded = fields::decode::<AgentToolSpec>(&mut spec, &SPEC_VALIDATOR);
    let claim = name_claim(key, &spec);
    CheckedTool {
        references: decoded.as_ref().ok().and_then(References::of),
        risk: decoded
            .as_ref()
            .ok()
            .and_then(|spec| spec.risk.or_else(|| Protocol::of(&spec.backend).ok()?.risk(None).ok())),
        draft: decoded.and_then(|spec| draft(spec, claim.as_ref().map_err(Clone::clone)?, is_derived)),
        claim: claim.ok(),
    }
}

/// Reads the name, version and tenants that a tool asks for. It works even if the rest of the spec is invalid.
fn name_claim(key: &Key, spec: &Value) -> Result<NameClaim, Finding> {
    #[derive(Deserialize)]
    struct Claimed {
        tenants: BTreeSet<String>,
        name: Option<String>,
        version: Option<String>,
        enabled: Option<bool>,
    }
    let claimed = Claimed::deserialize(spec).map_err(|error| fields::invalid(error.to_string()))?;
    let version = Version::parse(claimed.version.as_deref().unwrap_or("1.0.0"))
        .map_err(|error| fields::invalid(format!("spec.version: {error}")))?;
    Ok(NameClaim {
        tenants: claimed.tenants.into_iter().collect(),
        name: Name::new(claimed.name.as_deref(), &key.name, version.major).map_err(fields::invalid)?,
        version,
        enabled: claimed.enabled.unwrap_or(true),
        canary: spec["canary"]["percent"].as_u64().and_then(|percent| u8::try_from(percent.min(100)).ok()),
    })
}

/// Checks where the tool calls, and gives an MCP server at a destination its default path.
fn check_target(backend: &mut toolberth_crds::Backend, claim: &NameClaim) -> Result<(), Finding> {
    if let Some(mcp) = backend.mcp.as_mut().filter(|_| backend.destination.is_some()) {
        mcp.path.get_or_insert_with(|| UrlPath(OWN_URL.into()));
    }
    let aim = CallTarget {
        field: "spec.backend",
        has_service: backend.service.is_some(),
        destination: backend.destination.as_ref(),
        tenants: claim.tenants.len(),
        sets_host_or_tls: backend.host.is_some() || backend.tls.is_some(),
        uses_oauth: backend.auth.as_ref().and_then(|auth| auth.mode).is_some_and(AuthMode::needs_oauth),
        credential_headers: backend.auth.iter().flat_map(headers::of).collect(),
        path: backend.mcp.as_ref().and_then(|mcp| mcp.path.as_deref()),
    };
    aim.check()
}

/// Validates a decoded `AgentTool` spec and converts it to a routing table entry, with tenants, address and credential
/// left empty.
fn draft(mut spec: AgentToolSpec, claim: &NameClaim, is_derived: bool) -> Result<Draft, Finding> {
    check_target(&mut spec.backend, claim)?;
    let protocol = Protocol::of(&spec.backend)?;
    let risk = protocol.risk(spec.risk)?;
    let auth = spec.backend.auth.clone().unwrap_or_default();
    backend::check_auth(&auth)?;
    backend::check_host("spec.backend", spec.backend.host.as_ref(), spec.backend.tls.as_ref())?;

    let fixed_arguments = policy::fixed_arguments(spec.fixed_arguments)?;
    let mut input_schema = spec.input_schema.unwrap_or_else(|| json!({"type": "object", "properties": {}}));
    let fixed_schema = policy::hide(&mut input_schema, &fixed_arguments)?;
    let invalid_schema = |problem: String| Finding::new(Reason::InvalidSchema, format!("spec.inputSchema: {problem}."));
    let (schema, enforced) =
        InputSchema::with_enforced(&input_schema).map_err(|error| invalid_schema(error.to_string()))?;
    if let Some(name) = schema.declared.iter().find(|name| !is_portable_argument(name)) {
        return Err(invalid_schema(format!(
            "model APIs refuse the argument name {}; use up to 64 letters, digits, _, . and -, and give the \
             service's own name in the backend's parameters. A set's override uses the name that the tool lists",
            quoted(name, 100)
        )));
    }

    check_no_fixed_lookalike(&schema.declared, &fixed_arguments).map_err(invalid_schema)?;
    let known: Vec<&str> = schema.declared.iter().chain(fixed_arguments.keys()).map(String::as_str).collect();
    let scope = Scope::Tool { arguments: (!schema.is_open).then_some(&known), is_derived };
    let Rules { enforced: rules, mut of_approval, trials, mut warnings, .. } =
        Rules::new(&spec.rules, scope)?.with_approval(spec.approval)?;
    let mut service_schema = spec.service_schema;
    let accepted = service_schema.as_mut().map(|document| {
        policy::hide(document, &fixed_arguments)?;
        check_service_schema(document, &enforced, rules.is_empty(), &claim.version)
    });
    let accepted = accepted.transpose()?;
    let (sent, sent_document) = accepted.as_ref().zip(service_schema.as_ref()).unwrap_or((&schema, &input_schema));
    let required = sent_document["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let fixed = || fixed_arguments.keys().map(String::as_str);
    let arguments = ArgumentNames {
        known: sent.declared.iter().map(String::as_str).chain(fixed()).collect(),
        always_present: required.chain(fixed()).collect(),
        fixed: fixed().collect(),
        admits_others: sent.is_open,
    };
    let mut target = protocol.target(&arguments, &auth)?;
    if let (table::Target::Http(operation), Some(_)) = (&mut target, &spec.backend.destination) {
        keep_method(operation)?;
    }
    let idempotent = spec.idempotent.unwrap_or(protocol.is_idempotent_by_default(risk));
    let backend = spec.backend;
    let timeout = backend.timeout.map(|timeout| fields::duration("spec.backend.timeout", &timeout, MAX_TIMEOUT));
    warnings.extend(input_schema_warnings(&input_schema, &schema));
    let mut response = policy::response(spec.response.unwrap_or_default())?;
    if backend.grpc.is_some() {
        grpc::redact_json_names(&mut response.redact);
    }
    let tool = Tool {
        tenants: BTreeMap::new(),
        published_name: claim.name.published.clone(),
        family: claim.name.family.clone(),
        version: claim.version.to_string(),
        title: spec.title.map(|title| title.0),
        description: spec.description,
        tags: fields::strings(&spec.tags),
        keywords: fields::strings(&spec.keywords),
        risk: fields::risk(risk),
        idempotent,
        max_concurrent_calls: spec.max_concurrent_calls,
        deduplicate: policy::window(spec.deduplicate.as_ref(), risk != Risk::Read && !idempotent)?,
        holds_only_retries: risk != Risk::Read && spec.deduplicate.is_none(),
        approval: of_approval.pop(),
        approver_scope: spec.approver_scope.map(|scope| scope.0),
        audits_arguments: spec.audit.is_some_and(|audit| audit.arguments),
        scopes: fields::strings(&spec.scopes),
        rate_limits: fields::rate_limits(&spec.rate_limits)?,
        response,
        rules,
        trials,
        fixed_arguments,
        fixed_schema: fixed_schema.map(Into::into),
        backend: table::Backend {
            address: String::new(),
            host_header: String::new(),
            timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
            credential: Credential::None,
            destination_path: None,
            tls: None,
            target,
        },
        input_schema: input_schema.into(),
        service_schema: service_schema.map(Into::into),
        deprecation: spec.deprecation.map(policy::deprecation).transpose()?,
        output_schema: spec.output_schema.map(|schema| output::listed(&schema).into()),
    };
    warnings.extend(policy::warn_of_dynamic_ids(tool.conditions()));
    Ok(Draft { tool, host: backend.host.map(|host| host.0), warnings })
}

/// Compiles `spec.serviceSchema`, and fails if no call can fit both it and the published input schema.
/// Such a tool is not Ready.
fn check_service_schema(
    document: &Value,
    published: &Value,
    may_coerce: bool,
    version: &Version,
) -> Result<InputSchema, Finding> {
    let (schema, enforced) = InputSchema::with_enforced(document)
        .map_err(|error| Finding::new(Reason::InvalidSchema, format!("spec.serviceSchema: {error}.")))?;
    let Some(problem) = overlap::contradiction(published, &enforced, may_coerce, "") else { return Ok(schema) };
    let message = format!(
        "No call can fit both inputSchema and serviceSchema: {problem}. Publish the change as version {}.0.0; for a set's \
         tool, in spec.overrides.",
        version.major.max(1) + 1
    );
    Err(Finding::new(Reason::BreakingChange, message))
}

/// Refuses a declared argument whose name a server could take for a fixed argument's.
/// The gateway would refuse every call that gives it.
fn check_no_fixed_lookalike(
    declared: &BTreeSet<String>,
    fixed: &BTreeMap<String, FixedArgument>,
) -> Result<(), String> {
    let mut pairs = declared.iter().flat_map(|name| fixed.keys().map(move |fixed| (name, fixed)));
    match pairs.find(|(name, fixed)| could_pass_for(name, fixed)) {
        None => Ok(()),
        Some((name, fixed)) if name == fixed => {
            Err(format!("{name} is a fixed argument; take it out of the branch that declares it"))
        }
        Some((name, fixed)) => Err(format!(
            "a server could take the argument {name} for the fixed argument {fixed}; remove it or fix it too, or if \
             this service cannot, rename it and give its own name in backend.http.parameters"
        )),
    }
}

/// Warns of a valid input schema's likely problems: a union or `allOf` at its root, or an argument named `true` or
/// `false`.
fn input_schema_warnings(document: &Value, schema: &InputSchema) -> Vec<String> {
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
