//! Compiles a tenant: how its callers are recognised, and what holds for all of them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::Value;
use toolberth_crds::{self as crds, AgentTenantSpec, AgentTenantStatus, LabelOperator, Reason};
use toolberth_table::keys::KeySet;
use toolberth_table::{Authentication, Claim, Issuer, KeySource, Tenant};
use url::{Host, Url};

use super::inputs::Inputs;
use super::spec;
use crate::report::{Finding, Report, Status};
use crate::resource::{Key, Kind};

static BOUNDS: LazyLock<Validator> = LazyLock::new(spec::bounds_of::<AgentTenantSpec>);
static NAME: LazyLock<Validator> = LazyLock::new(spec::bounds_of::<crds::DnsLabel>);

/// What can be said of a tenant on its own. It repeats the definition's CEL rules, which files never meet.
pub fn check(name: &str, mut spec: Value) -> Result<AgentTenantSpec, Finding> {
    let spec: AgentTenantSpec = spec::decode(&mut spec, &BOUNDS)?;
    let require = |holds: bool, message: &str| if holds { Ok(()) } else { Err(spec::invalid(message)) };
    let (namespaces, authentication) = (&spec.namespaces, &spec.authentication);

    require(
        NAME.is_valid(&name.into()),
        "metadata.name: a tenant's name has at most 63 lower-case letters, digits and hyphens",
    )?;
    require(
        !namespaces.names.is_empty() || namespaces.selector.is_some(),
        "spec.namespaces: set names, selector or both",
    )?;
    for requirement in namespaces.selector.iter().flat_map(|selector| &selector.match_expressions) {
        require(
            matches!(requirement.operator, LabelOperator::In | LabelOperator::NotIn) != requirement.values.is_empty(),
            "spec.namespaces.selector: In and NotIn need values; Exists and DoesNotExist take none",
        )?;
    }
    require(
        authentication.anonymous == authentication.issuers.is_empty(),
        "spec.authentication: set either issuers or anonymous: true",
    )?;
    require(
        !authentication.anonymous || (spec.scopes.is_empty() && authentication.advertised_scopes.is_none()),
        "spec.authentication: anonymous callers have no scopes; remove scopes and advertisedScopes, or add issuers",
    )?;
    let (mut urls, mut prefixes) = (BTreeSet::new(), BTreeSet::new());
    for (index, issuer) in authentication.issuers.iter().enumerate() {
        let require =
            |holds: bool, problem: &str| require(holds, &format!("spec.authentication.issuers[{index}]: {problem}"));
        let sources = [issuer.jwks_url.is_some(), issuer.jwks.is_some(), issuer.shared_secret.is_some()];
        require(sources.iter().filter(|set| **set).count() <= 1, "set at most one of jwksUrl, jwks and sharedSecret")?;
        require(urls.insert(&issuer.url), "another issuer has this url; give one of them both audiences")?;
        require(
            prefixes.insert(&issuer.subject_prefix),
            "two issuers could name the same caller; give each its own subjectPrefix",
        )?;
        require(fetched_url(issuer).is_none_or(|url| Url::parse(url).is_ok()), "its URL is not valid")?;
    }
    spec::rate_limits(&spec.rate_limits)?;
    Ok(spec)
}

/// `None` if there is no such tenant.
pub fn compile(inputs: &Inputs, name: &str) -> Option<(Report, Option<Tenant>)> {
    let (input, settings) = (inputs.tenants.get(name)?, &inputs.installation.settings);
    let tenant = input.spec.as_ref().map_err(Clone::clone).and_then(|spec| build(inputs, name, spec));
    let is_reference = |fault: &&Finding| matches!(fault.reason, Reason::SecretNotFound | Reason::InvalidSecret);
    let fault = tenant.as_ref().err();
    let report = Report {
        key: Key::new(Kind::AgentTenant, "", name),
        identity: input.identity.clone(),
        refusals: fault.filter(|fault| !is_reference(fault)).into_iter().cloned().collect(),
        unresolved: input.spec.is_ok().then(|| fault.filter(is_reference).into_iter().cloned().collect()),
        standing: tenant
            .is_ok()
            .then(|| Finding::new(Reason::Serving, format!("Served at {}.", settings.endpoint_url(name)))),
        details: Status::Tenant(AgentTenantStatus {
            url: Some(settings.endpoint_url(name)),
            assertion_issuer: Some(settings.assertion_issuer(name)),
            warnings: input.spec.iter().flat_map(warnings).collect(),
            ..AgentTenantStatus::default()
        }),
    };
    Some((report, tenant.ok()))
}

fn build(inputs: &Inputs, name: &str, spec: &AgentTenantSpec) -> Result<Tenant, Finding> {
    let issuers = spec.authentication.issuers.iter().map(|issuer| build_issuer(inputs, name, issuer));
    Ok(Tenant {
        instructions: spec.instructions.clone(),
        authentication: if spec.authentication.anonymous {
            Authentication::Anonymous
        } else {
            Authentication::Issuers(issuers.collect::<Result<_, _>>()?)
        },
        advertised_scopes: spec.authentication.advertised_scopes.as_deref().map(spec::strings),
        scopes: spec::strings(&spec.scopes),
        rate_limits: spec::rate_limits(&spec.rate_limits)?,
    })
}

fn build_issuer(inputs: &Inputs, tenant: &str, issuer: &crds::Issuer) -> Result<Issuer, Finding> {
    let keys = if let Some(jwks) = &issuer.jwks {
        KeySet::parse(jwks.as_bytes()).map_err(|error| {
            Finding::new(Reason::InvalidKeys, format!("The jwks of issuer {}: {error}.", issuer.url))
        })?;
        KeySource::Inline(jwks.clone())
    } else if let Some(reference) = &issuer.shared_secret {
        let secret = inputs.secret(&inputs.installation.namespace, reference)?;
        KeySet::shared(secret)
            .map_err(|error| Finding::new(Reason::InvalidSecret, format!("Secret {}: {error}.", reference.name)))?;
        KeySource::Shared(secret.clone())
    } else {
        issuer.jwks_url.as_ref().map_or(KeySource::Discovery, |url| KeySource::Url(url.0.clone()))
    };
    let claim = |name: &str| Claim(name.to_owned());
    Ok(Issuer {
        url: issuer.url.0.clone(),
        audiences: match issuer.audiences.as_slice() {
            [] => vec![inputs.installation.settings.endpoint_url(tenant)],
            audiences => spec::strings(audiences),
        },
        subject_claim: claim(issuer.subject_claim.as_deref().unwrap_or("sub")),
        subject_prefix: issuer.subject_prefix.as_deref().unwrap_or_default().to_owned(),
        scope_claims: match &issuer.scope_claims {
            Some(names) => names.iter().map(|name| claim(name)).collect(),
            None => vec![claim("scope"), claim("scp")],
        },
        keys,
    })
}

fn fetched_url(issuer: &crds::Issuer) -> Option<&str> {
    (issuer.jwks.is_none() && issuer.shared_secret.is_none()).then(|| issuer.jwks_url.as_deref().unwrap_or(&issuer.url))
}

fn warnings(spec: &AgentTenantSpec) -> impl Iterator<Item = String> {
    let is_local = |url: &Url| match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    (spec.authentication.issuers.iter().filter_map(|issuer| Url::parse(fetched_url(issuer)?).ok()))
        .filter(move |url| url.scheme() == "http" && !is_local(url))
        .map(|url| format!("Keys come from {url} without TLS; whoever can alter that traffic can call as anyone."))
}
