//! Where a set's operations come from, and how to ask there.

use http::{HeaderMap, HeaderValue};
use toolberth_crds::{AgentToolSetSpec, AuthMode, SecretKey, ServiceReference};
use toolberth_outbound::Peer;

use super::destination::{self, Granted};
use super::inputs::Inputs;
use super::service;
use crate::offer::Selection;
use crate::report::Finding;
use crate::resource::{Key, Kind};
use crate::sets::{SourceEndpoint, SourceLocation, SourceSettings};
use crate::spec::destination::OWN_URL;
use crate::spec::{DEFAULT_MCP_PATH, fields, headers, set};

/// Works out where and how often a set fetches its operations: from a `ConfigMap`, an OpenAPI document's URL, an MCP
/// server or gRPC reflection.
pub fn discovery(inputs: &Inputs, key: &Key, spec: &AgentToolSetSpec) -> Result<SourceSettings, Finding> {
    let named = spec.destination.as_ref().zip(spec.tenants.first());
    let granted = named.map(|(name, tenant)| destination::granted(inputs, tenant, &key.namespace, name)).transpose()?;
    let at = |path: &str| match (&granted, &spec.service) {
        (Some(granted), _) => at_destination(inputs, &key.namespace, spec, granted, path),
        (None, Some(service)) => at_service(inputs, &key.namespace, spec, service, path),
        (None, None) => Err(no_url()),
    };
    let mut openapi = spec.openapi.clone();
    if let Some(granted) = &granted {
        spec.grpc.iter().try_for_each(|_| granted.check_grpc())?;
        // A destination with a path stands for the document's own server, whose path would otherwise come twice.
        if let Some(source) =
            openapi.as_mut().filter(|source| source.base_path.is_none() && !granted.base.path().is_empty())
        {
            source.base_path = Some(toolberth_crds::UrlPath("/".into()));
        }
    }
    let place = match (set::config_map(spec), openapi.as_ref().and_then(|source| source.path.as_ref()), &spec.mcp) {
        _ if let Some(bytes) = inputs.source_files.get(key) => SourceLocation::InFiles(bytes.clone()),
        (Some(reference), ..) => {
            let in_files = inputs.config_maps.get(&Key::new(Kind::ConfigMap, &key.namespace, &reference.name));
            let bytes = in_files.and_then(|data| data.get(&reference.key.0));
            bytes.map_or_else(
                || SourceLocation::ConfigMap(reference.clone()),
                |bytes| SourceLocation::InFiles(bytes.clone()),
            )
        }
        (None, Some(path), _) => SourceLocation::Document(at(path)?),
        (None, None, Some(mcp)) => {
            let path = mcp.path.as_deref().unwrap_or(if granted.is_some() { OWN_URL } else { DEFAULT_MCP_PATH });
            SourceLocation::Mcp(at(path)?, path.to_owned())
        }
        (None, None, None) => SourceLocation::Reflection(at("/")?),
    };
    Ok(SourceSettings { place, openapi, selection: Selection::of(spec), every: set::refresh(spec)? })
}

/// Builds the URL, TLS settings and headers with which a set's operations are fetched from a Service.
fn at_service(
    inputs: &Inputs,
    namespace: &str,
    spec: &AgentToolSetSpec,
    service: &ServiceReference,
    path: &str,
) -> Result<SourceEndpoint, Finding> {
    let template = spec.template.as_ref().and_then(|template| template.backend.clone()).unwrap_or_default();
    let trust = template.tls.as_ref().map(|tls| inputs.trust(namespace, Some(tls))).transpose()?;
    let (scheme, default_port) = if trust.is_some() { ("https", 443) } else { ("http", 80) };
    let location = service::resolve(inputs, namespace, service, default_port)?;
    let host = location.host(template.host.as_deref(), spec.mcp.is_some());
    Ok(SourceEndpoint {
        uri: format!("{scheme}://{}{path}", location.address).parse().map_err(|_| no_url())?,
        peer: Peer::of_service(trust.as_ref(), &host).ok_or_else(no_url)?,
        headers: request_headers(inputs, namespace, spec, &host)?,
        has_discovery_auth: spec.discovery_auth.is_some(),
        client: None,
    })
}

/// Builds the URL, TLS settings, headers and OAuth client with which a set's operations are fetched from a destination.
fn at_destination(
    inputs: &Inputs,
    namespace: &str,
    spec: &AgentToolSetSpec,
    granted: &Granted,
    path: &str,
) -> Result<SourceEndpoint, Finding> {
    let trust = granted.trust(inputs)?;
    let location = granted.base.location();
    let scheme = if trust.is_some() { "https" } else { "http" };
    let uses_own_token =
        spec.discovery_auth.is_none() && granted.spec.allowed_modes().contains(&AuthMode::ClientCredentials);
    Ok(SourceEndpoint {
        uri: format!("{scheme}://{}{}", location.address, granted.base.join(path)).parse().map_err(|_| no_url())?,
        peer: Peer::of_destination(trust.as_ref()),
        headers: request_headers(inputs, namespace, spec, &location.host_header)?,
        has_discovery_auth: spec.discovery_auth.is_some(),
        client: if uses_own_token {
            destination::client(inputs, granted.tenant, granted.spec)?.map(Box::new)
        } else {
            None
        },
    })
}

/// The headers of a request for a set's operations: `Host`, and the key from `discoveryAuth` if there is one.
fn request_headers(
    inputs: &Inputs,
    namespace: &str,
    spec: &AgentToolSetSpec,
    host: &str,
) -> Result<HeaderMap, Finding> {
    let mut all = vec![("host".to_owned(), host.as_bytes().to_vec())];
    if let Some(secret) = spec.discovery_auth.as_ref().map(|auth| &auth.secret) {
        let (header, prefix) = headers::of_key(secret);
        let key =
            inputs.one_line_secret(namespace, &SecretKey { name: secret.name.clone(), key: secret.key.clone() })?;
        all.push((header, [prefix.as_bytes(), key.expose()].concat()));
    }
    let sensitive = |(name, value): &(String, Vec<u8>)| {
        let mut value = HeaderValue::from_bytes(value).ok()?;
        value.set_sensitive(true);
        Some((name.parse().ok()?, value))
    };
    all.iter().map(sensitive).collect::<Option<_>>().ok_or_else(no_url)
}

/// The finding for a set whose path or host does not make a valid URL.
fn no_url() -> Finding {
    fields::invalid("spec: its path or host does not make a URL")
}
