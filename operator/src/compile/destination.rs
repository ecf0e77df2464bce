//! What a tenant grants outside the cluster, and where that puts a tool's requests.

use toolberth_crds::{AuthMode, Destination, Reason, Risk};
use toolberth_table::path::PathTemplate;
use toolberth_table::{DestinationClient, DestinationId, Target, Trust};
use url::{Position, Url};

use super::inputs::Inputs;
use super::service::ResolvedAddress;
use crate::report::Finding;
use crate::spec::destination::{OWN_URL, base_url};
use crate::spec::fields;

/// A destination, which is a service outside the cluster, that its tenant allows a namespace to use.
pub struct Granted<'a> {
    pub tenant: &'a str,
    pub spec: &'a Destination,
    pub base: Base,
}

/// The base URL of a destination, which all requests to it stay under.
#[derive(Clone)]
pub struct Base(Url);

/// Looks up one of a tenant's destinations by name, and checks that the namespace may call it.
pub fn granted<'a>(inputs: &'a Inputs, tenant: &'a str, namespace: &str, name: &str) -> Result<Granted<'a>, Finding> {
    let absent = || {
        Finding::new(
            Reason::TenantNotReady,
            format!("Tenant {tenant}, which would define the destination {name}, is missing or not ready."),
        )
    };
    let destinations = &inputs.tenant_spec(tenant).ok_or_else(absent)?.destinations;
    let Some(spec) = destinations.iter().find(|destination| *destination.name == *name) else {
        return Err(refused(format!(
            "Tenant {tenant} has no destination {name}; correct the name, or ask its owner to add it to spec.destinations, with \
             {namespace} in its namespaces."
        )));
    };
    if !spec.namespaces.contains(namespace) {
        return Err(refused(format!(
            "Tenant {tenant} does not let namespace {namespace} call the destination {name}; ask its owner to add {namespace} to the \
             namespaces of {name} in spec.destinations."
        )));
    }
    Ok(Granted { tenant, spec, base: Base(base_url(spec).ok_or_else(absent)?) })
}

/// Makes a `DestinationRefused` finding with this message.
fn refused(message: String) -> Finding {
    Finding::new(Reason::DestinationRefused, message)
}

/// Builds the gateway's OAuth client settings for a destination. `None` for a destination without OAuth.
pub fn client(inputs: &Inputs, tenant: &str, destination: &Destination) -> Result<Option<DestinationClient>, Finding> {
    let (namespace, Some(oauth)) = (&inputs.installation.namespace, &destination.oauth) else { return Ok(None) };
    let document_url = || inputs.installation.settings.client_document_url(tenant, &destination.name);
    Ok(Some(DestinationClient {
        url: destination.url.0.clone(),
        trust: inputs.trust(namespace, destination.tls.as_ref())?,
        authorization_url: oauth.authorization_url.clone().map(|url| url.0),
        token_url: oauth.token_url.clone().map(|url| url.0),
        id: oauth.client_id.as_ref().map_or_else(document_url, |id| id.0.clone()),
        secret: oauth.client_secret.as_ref().map(|secret| inputs.one_line_secret(namespace, secret)).transpose()?,
        secret_in_body: oauth.secret_in_body,
        scopes: fields::strings(&oauth.scopes),
        links_accounts: destination.allowed_modes().contains(&AuthMode::User),
        resource: oauth.resource.clone(),
        parameters: oauth.parameters.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect(),
        is_online_only: oauth.offline_access == Some(false),
        token_refused_when: oauth.token_refused_when.clone().map(|condition| condition.0),
    }))
}

impl Granted<'_> {
    /// The destination's name and URL, which identify it in the routing table.
    pub fn id(&self) -> DestinationId {
        DestinationId { name: self.spec.name.0.clone(), url: self.spec.url.0.clone() }
    }

    /// The certificate authorities to trust at the destination. `None` if its URL is not HTTPS.
    pub fn trust(&self, inputs: &Inputs) -> Result<Option<Trust>, Finding> {
        (self.base.0.scheme() == "https")
            .then(|| inputs.trust(&inputs.installation.namespace, self.spec.tls.as_ref()))
            .transpose()
    }

    /// Checks that the destination allows the tool's `backend.auth.mode`.
    /// A mode must be named, so that the default never sends an assertion out of the cluster.
    pub fn check_mode(&self, mode: Option<AuthMode>) -> Result<(), Finding> {
        let tenant = self.tenant;
        let name = &self.spec.name;
        let allowed = self.spec.allowed_modes();
        if mode.is_some_and(|mode| allowed.contains(&mode)) {
            return Ok(());
        }
        let allowed = allowed.iter().map(|mode| format!("{mode:?}")).collect::<Vec<_>>().join(" or ");
        Err(refused(format!(
            "At the destination {name}, set backend.auth.mode to {allowed}, or ask the owner of tenant {tenant} to add another to its \
             authModes."
        )))
    }

    /// Checks that a Read tool whose `operation` is not a GET is among the destination's `reads`. The tool's author
    /// does not control the service, so cannot vouch that such an operation only reads.
    pub fn check_risk(&self, risk: Option<Risk>, operation: Option<&str>) -> Result<(), Finding> {
        let tenant = self.tenant;
        let name = &self.spec.name;
        let covers = |entry: &str, operation: &str| {
            entry.strip_suffix('*').map_or(entry == operation, |start| operation.starts_with(start))
        };
        match operation.filter(|_| risk == Some(Risk::Read)) {
            Some(operation) if !self.spec.reads.iter().any(|entry| covers(entry, operation)) => Err(refused(format!(
                "At the destination {name} only a GET may be Read; raise the risk, or ask the owner of tenant {tenant} to add \
                 {operation:?} to its reads."
            ))),
            _ => Ok(()),
        }
    }

    /// Checks that the destination's URL has no path, since a gRPC method cannot be under one.
    pub fn check_grpc(&self) -> Result<(), Finding> {
        let message = || {
            format!("A gRPC method cannot be under a path, and the URL of the destination {} has one.", self.spec.name)
        };
        self.base.path().is_empty().then_some(()).ok_or_else(|| refused(message()))
    }
}

impl Base {
    /// The path of the destination's base URL, with no slash at its end.
    pub fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The `host:port` address and the `Host` header of the destination's base URL.
    pub fn location(&self) -> ResolvedAddress {
        let address =
            format!("{}:{}", self.0.host_str().unwrap_or_default(), self.0.port_or_known_default().unwrap_or_default());
        ResolvedAddress { address, host_header: self.0[Position::BeforeHost..Position::AfterPort].to_owned() }
    }

    /// Puts the path of a document or an MCP server under the destination's base path. `OWN_URL` stands for the base
    /// path itself.
    pub fn join(&self, path: &str) -> String {
        if path == OWN_URL { self.0.path().to_owned() } else { format!("{}{path}", self.path()) }
    }

    /// Puts the destination's base path in front of the path of a tool's HTTP or MCP target.
    pub fn prefix_path(&self, target: &mut Target) {
        match target {
            Target::Http(operation) => {
                // An empty path is no template, and adds nothing.
                if let Ok(base) = PathTemplate::parse(self.path()) {
                    operation.path.put_under(base);
                }
            }
            Target::Mcp { path, .. } => *path = self.join(path),
            Target::Grpc { .. } => {}
        }
    }
}
