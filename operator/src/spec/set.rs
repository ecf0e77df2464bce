//! What can be said of a set on its own.

use std::sync::LazyLock;
use std::time::Duration;

use jsonschema::Validator;
use serde_json::Value;
use toolberth_crds::{AgentToolSetSpec, AuthMode, BackendAuth, BackendTemplate, ConfigMapKey, Include, ToolOverride};
use toolberth_table::text::quoted;

use super::destination::CallTarget;
use super::fields::{self, require};
use super::{backend, headers};
use crate::report::Finding;

const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_mins(1);

/// The validator of the JSON Schema that is generated for an `AgentToolSet`'s spec.
static SPEC_VALIDATOR: LazyLock<Validator> = LazyLock::new(fields::bounds_of::<AgentToolSetSpec>);

/// Decodes and validates an `AgentToolSet`'s spec.
/// It repeats the CRD's CEL rules, since no API server applies them to specs that are read from files.
pub fn check(mut spec: Value) -> Result<AgentToolSetSpec, Finding> {
    let spec: AgentToolSetSpec = fields::decode(&mut spec, &SPEC_VALIDATOR)?;
    call_target(&spec).check()?;
    let names_a_mode = backends(&spec).any(|backend| backend.auth.as_ref().is_some_and(|auth| auth.mode.is_some()));
    require(
        spec.destination.is_none() || names_a_mode,
        "spec.template.backend.auth.mode: at a destination, name one of its authModes",
    )?;
    let is_openapi = spec.openapi.is_some();
    let is_mcp = spec.mcp.is_some();
    let is_grpc = spec.grpc.is_some();
    require(
        [is_openapi, is_mcp, is_grpc].iter().filter(|is_given| **is_given).count() == 1,
        "spec: set one of openapi, mcp and grpc",
    )?;
    require(!is_mcp || !spec.include.is_empty(), "spec: mcp needs include, such as [{tools: [\"*\"]}]")?;
    require(
        !is_grpc || !spec.include.is_empty(),
        "spec: grpc needs include, such as [{operations: [\"billing.v1.Refunds/*\"]}]",
    )?;
    let fits = |entry: &Include| match (is_mcp, is_grpc) {
        (true, _) => *entry == Include { tools: entry.tools.clone(), ..Include::default() },
        (_, true) => *entry == Include { operations: entry.operations.clone(), ..Include::default() },
        (false, false) => entry.tools.is_none(),
    };
    for (field, entries) in [("include", &spec.include), ("exclude", &spec.exclude)] {
        require(
            entries.iter().all(fits),
            &format!(
                "spec.{field}: use tools with mcp, operations with grpc, and operations, tags, methods and marked with openapi"
            ),
        )?;
    }
    for (key, own) in spec.overrides.iter().filter(|(key, _)| ToolOverride::is_pattern(key)) {
        require(
            own.name.is_none() && own.accept_digest.is_none(),
            &format!(
                "spec.overrides: the pattern {} cannot set name or acceptDigest, which are for one tool",
                quoted(key, 100)
            ),
        )?;
    }
    require(
        !is_mcp || spec.readable_names.is_none(),
        "spec.readableNames: an MCP server names its tools itself; remove it",
    )?;
    require(
        config_map(&spec).is_none() || spec.discovery_auth.is_none(),
        "spec.discoveryAuth: a ConfigMap needs no credential; remove it",
    )?;
    if let Some(openapi) = &spec.openapi {
        require(openapi.path.is_some() != openapi.config_map.is_some(), "spec.openapi: set one of path and configMap")?;

        for header in &openapi.headers {
            require(
                headers::may_be_argument(header),
                &format!("spec.openapi.headers: the model may not set {header}"),
            )?;
        }
    }
    if let Some(template) = spec.template.as_ref().and_then(|template| template.backend.as_ref()) {
        backend::check_host("spec.template.backend", template.host.as_ref(), template.tls.as_ref())?;
    }
    require(
        is_openapi || backends(&spec).all(|backend| backend.http.is_none()),
        "spec: backend.http in a template or an override needs openapi",
    )?;
    require(
        is_mcp || backends(&spec).all(|backend| backend.mcp.is_none()),
        "spec: backend.mcp in a template or an override needs mcp",
    )?;
    if let Some(auth) = &spec.discovery_auth {
        let mode = Some(toolberth_crds::AuthMode::Secret);
        backend::check_auth(&BackendAuth { mode, secret: Some(auth.secret.clone()), ..BackendAuth::default() })?;
    }
    require(refresh(&spec)? >= Duration::from_secs(1), "spec.refreshEvery is at least 1s")?;
    Ok(spec)
}

/// The `backend` settings of a set's template and of each of its overrides.
fn backends(spec: &AgentToolSetSpec) -> impl Iterator<Item = &BackendTemplate> {
    let of_overrides = spec.overrides.values().filter_map(|own| own.backend.as_ref());
    spec.template.iter().filter_map(|template| template.backend.as_ref()).chain(of_overrides)
}

/// Gathers the fields of a set's spec that say which Service or destination it calls, and how.
fn call_target(spec: &AgentToolSetSpec) -> CallTarget<'_> {
    let of_document = spec.openapi.as_ref().and_then(|source| source.path.as_deref());
    CallTarget {
        field: "spec",
        has_service: spec.service.is_some(),
        destination: spec.destination.as_ref(),
        tenants: spec.tenants.len(),
        sets_host_or_tls: backends(spec).any(|backend| backend.host.is_some() || backend.tls.is_some()),
        uses_oauth: backends(spec).filter_map(|backend| backend.auth.as_ref()?.mode).any(AuthMode::needs_oauth),
        credential_headers: spec.discovery_auth.iter().map(|auth| headers::of_key(&auth.secret).0).collect(),
        path: of_document.or(spec.mcp.as_ref().and_then(|source| source.path.as_deref())),
    }
}

/// The `ConfigMap` key that holds a set's OpenAPI document or gRPC descriptors, unless they are fetched from its
/// backend.
pub fn config_map(spec: &AgentToolSetSpec) -> Option<&ConfigMapKey> {
    let of_openapi = spec.openapi.as_ref().and_then(|source| source.config_map.as_ref());
    of_openapi.or(spec.grpc.as_ref().and_then(|source| source.config_map.as_ref()))
}

/// How often a set's source is polled: `spec.refreshEvery`, or the default.
pub fn refresh(spec: &AgentToolSetSpec) -> Result<Duration, Finding> {
    spec.refresh_every.as_ref().map_or(Ok(DEFAULT_REFRESH_INTERVAL), |every| {
        fields::duration("spec.refreshEvery", every, Duration::from_hours(24))
    })
}
