//! All that compiling may depend on: the resources, and what was heard from the cluster and from providers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceSpec;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use toolberth_crds::{AgentTenantSpec, AgentToolStatus, CREDENTIAL_LABEL, Reason, SecretKey, Tls};
use toolberth_table::{ClientCredentials, Secret, Trust};

use super::blocks::Blocks;
use super::installation::Installation;
use super::ledger::{Ledger, NameOwner};
use super::tool_scopes::ToolScopes;
use crate::offer::hex_digest;
use crate::providers::{ProviderFindings, ProviderSettings};
use crate::report::Finding;
use crate::resource::{Incarnation, Key, Kind, Labels, Provenance, SecretData};
use crate::spec::tool::CheckedTool;

/// The longest key or password that a Secret may hold, which is what common servers accept in a header.
const MAX_KEY_BYTES: usize = 8 << 10;

/// The compiler's inputs: the resources, the installation's settings, providers' metadata and the time.
/// Compiling may depend on nothing else.
pub struct Inputs {
    pub installation: Installation,
    pub tenants: BTreeMap<String, TenantInput>,
    /// By tenant, in a cluster.
    pub ledgers: BTreeMap<String, Ledger>,
    pub tools: BTreeMap<Key, Box<ToolInput>>,
    pub blocks: Blocks,
    pub namespaces: BTreeMap<String, Labels>,
    pub namespaces_with_hidden_tools: BTreeSet<String>,
    pub services: BTreeMap<Key, Box<ServiceSpec>>,
    pub secrets: BTreeMap<Key, SecretData>,
    pub supposes_secrets: bool,
    pub config_maps: BTreeMap<Key, BTreeMap<String, Arc<[u8]>>>,
    /// By set, the files that stand in for documents and descriptors.
    pub source_files: BTreeMap<Key, Arc<[u8]>>,
    /// The Service of each slice that has a ready endpoint.
    pub ready_slices: BTreeMap<Key, String>,
    pub cluster_issuer: Option<ClusterIssuer>,
    /// The providers that have been asked, and the metadata of those that answered.
    pub providers: HashMap<ProviderSettings, Option<ProviderFindings>>,
    /// Follows the table's tools.
    pub tool_scopes: ToolScopes,
    pub now: jiff::Timestamp,
}

/// The issuer of the cluster's service account tokens: its URL and its JSON Web Key Set.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterIssuer {
    pub url: String,
    pub jwks: String,
}

/// An `AgentTenant` as the compiler holds it: its spec, or why that is invalid.
pub struct TenantInput {
    pub identity: Incarnation,
    pub spec: Result<AgentTenantSpec, Finding>,
    /// As the stored status has them.
    pub unadvertised: Vec<String>,
}

/// An `AgentTool` as the compiler holds it: its checked spec, and what earlier compiles decided about it.
pub struct ToolInput {
    pub identity: Incarnation,
    pub checked: CheckedTool,
    /// The last verdicts: who owned the name, and whether this version has served.
    pub record: AgentToolStatus,
    /// The set that owns it, and its stamp.
    pub origin: Option<(Provenance, String)>,
    /// Its set is about to disable or delete it.
    pub is_withdrawn: bool,
    /// From the last compile.
    pub fault: Option<Finding>,
}

impl Inputs {
    pub fn new(installation: Installation) -> Self {
        Self {
            installation,
            tenants: BTreeMap::new(),
            ledgers: BTreeMap::new(),
            tools: BTreeMap::new(),
            blocks: Blocks::default(),
            namespaces: BTreeMap::new(),
            namespaces_with_hidden_tools: BTreeSet::new(),
            services: BTreeMap::new(),
            secrets: BTreeMap::new(),
            supposes_secrets: false,
            config_maps: BTreeMap::new(),
            source_files: BTreeMap::new(),
            ready_slices: BTreeMap::new(),
            cluster_issuer: None,
            providers: HashMap::new(),
            tool_scopes: ToolScopes::default(),
            now: jiff::Timestamp::UNIX_EPOCH,
        }
    }

    /// The spec of the tenant with this name, if it exists and is valid.
    pub fn tenant_spec(&self, name: &str) -> Option<&AgentTenantSpec> {
        self.tenants.get(name)?.spec.as_ref().ok()
    }

    /// The owner of a family's contested tool name, as the tenant's ledger records it.
    pub fn holder(&self, tenant: &str, family: &str) -> Option<&NameOwner> {
        self.ledgers.get(tenant)?.holder(family)
    }

    /// The `AgentTool`s of one namespace, with their keys.
    pub fn tools_in(&self, namespace: &str) -> impl Iterator<Item = (&Key, &ToolInput)> {
        self.tools
            .range(Key::new(Kind::AgentTool, namespace, "")..)
            .take_while(move |(key, _)| key.namespace == namespace)
            .map(|(key, tool)| (key, &**tool))
    }

    /// The `AgentTool`s that a set owns, with their keys.
    pub fn owned_by(&self, set: &Key) -> impl Iterator<Item = (&Key, &ToolInput)> {
        let is_its_own = |tool: &ToolInput| tool.origin.as_ref().is_some_and(|(origin, _)| origin.set == set.name);
        self.tools_in(&set.namespace).filter(move |(_, tool)| is_its_own(tool))
    }

    /// Whether a Service has a ready endpoint. `None` if that cannot be known: the Service is missing or an
    /// `ExternalName`, or there is no cluster.
    pub fn has_ready_endpoint(&self, namespace: &str, service: &str) -> Option<bool> {
        self.services
            .get(&Key::new(Kind::Service, namespace, service))
            .filter(|spec| self.installation.sees_endpoints && spec.external_name.is_none())?;
        let mut slices = self
            .ready_slices
            .range(Key::new(Kind::EndpointSlice, namespace, "")..)
            .take_while(|(key, _)| key.namespace == namespace);
        Some(slices.any(|(_, owner)| owner == service))
    }

    /// Reads a key or password from a Secret, as one line of ASCII text. The line break that a file or `echo` leaves is
    /// trimmed.
    pub fn one_line_secret(&self, namespace: &str, reference: &SecretKey) -> Result<Secret, Finding> {
        let secret = self.secret(namespace, reference)?;
        let value = secret.expose().trim_ascii();
        if !(1..=MAX_KEY_BYTES).contains(&value.len()) || !value.iter().all(|byte| (b' '..=b'~').contains(byte)) {
            return Err(unusable_secret(namespace, reference, "one line of ASCII text, of at most 8 KiB"));
        }
        Ok(Secret::new(value))
    }

    /// Builds the gateway's OAuth client credentials at an identity provider, reading the secret from the
    /// installation's namespace.
    pub fn client(&self, id: &str, secret: &SecretKey) -> Result<ClientCredentials, Finding> {
        Ok(ClientCredentials { id: id.to_owned(), secret: self.one_line_secret(&self.installation.namespace, secret)? })
    }

    /// Reads the key that signs a webhook's requests, in the form that Standard Webhooks gives it.
    pub fn webhook_key(&self, reference: &SecretKey) -> Result<Secret, Finding> {
        const MIN_KEY_BYTES: usize = 24;
        if self.supposes_secrets {
            return Ok(Secret::new(supposed_value(&reference.name, &reference.key)));
        }
        let namespace = &self.installation.namespace;
        let secret = self.one_line_secret(namespace, reference)?;
        let key = BASE64_STANDARD.decode(secret.expose().strip_prefix(b"whsec_").unwrap_or(secret.expose()));
        key.ok().filter(|key| key.len() >= MIN_KEY_BYTES).map(Secret::new).ok_or_else(|| {
            unusable_secret(
                namespace,
                reference,
                "whsec_ and 24 or more random bytes in base64, as `openssl rand -base64 32` gives",
            )
        })
    }

    /// The certificate authorities to trust for a TLS connection: those in the Secret that `tls` names, or else the
    /// system's.
    pub fn trust(&self, namespace: &str, tls: Option<&Tls>) -> Result<Trust, Finding> {
        let reference = tls.and_then(|tls| tls.ca_secret.as_ref()).filter(|_| !self.supposes_secrets);
        let Some(reference) = reference else { return Ok(Trust::System) };
        let secret = self.secret(namespace, reference)?;
        let certificates = CertificateDer::pem_slice_iter(secret.expose()).flatten();
        let usable = certificates.filter(|certificate| rustls::RootCertStore::empty().add(certificate.clone()).is_ok());
        let authorities: Vec<Secret> = usable.map(|certificate| Secret::new(&*certificate)).collect();
        if authorities.is_empty() {
            Err(unusable_secret(namespace, reference, "certificates in PEM"))
        } else {
            Ok(Trust::Authorities(authorities))
        }
    }

    /// Reads one value of a Kubernetes Secret, which must have the label that marks it as a credential.
    pub fn secret(&self, namespace: &str, SecretKey { name, key }: &SecretKey) -> Result<Secret, Finding> {
        if self.supposes_secrets {
            // Make up a random value in the form of a URL, which is valid as a key, a password and a webhook's URL
            // alike.
            return Ok(Secret::new(format!("https://supposed.invalid/{}", supposed_value(name, key))));
        }
        let label = format!("{CREDENTIAL_LABEL}=true");
        let Some(secret) = self.secrets.get(&Key::new(Kind::Secret, namespace, name)) else {
            let message = format!("No Secret {namespace}/{name} has the label {label}; create it, or add the label.");
            return Err(Finding::new(Reason::SecretNotFound, message));
        };
        let invalid =
            |problem: String| Finding::new(Reason::InvalidSecret, format!("Secret {namespace}/{name} {problem}."));
        if !secret.is_credential {
            return Err(invalid(format!("needs the label {label}")));
        }
        secret.values.get(&key.0).cloned().ok_or_else(|| invalid(format!("has no key {key}; add it, or name another")))
    }
}

/// Makes the `InvalidSecret` finding for a Secret's value that is not what is `wanted`.
fn unusable_secret(namespace: &str, SecretKey { name, key }: &SecretKey, wanted: &str) -> Finding {
    Finding::new(Reason::InvalidSecret, format!("The key {key} of Secret {namespace}/{name} must hold {wanted}."))
}

impl ToolInput {
    /// The Service or destination to which the tool sends a key together with the caller's name.
    pub fn impersonated_service(&self) -> Option<&str> {
        let references = self.checked.references.as_ref()?;
        references.auth.caller_header.as_ref().map(|_| references.callee.name())
    }

    /// The name of the tool's family, which is the tools that could claim the same name. A tool that claims no name is
    /// a family of its own, under its id, which has a slash as no name does.
    pub fn family(&self, key: &Key) -> String {
        self.checked.claim.as_ref().map_or_else(|| key.tool_id().to_string(), |claim| claim.name.family.clone())
    }

    /// The key of the `AgentToolSet` from which this tool is derived, if any.
    pub fn set(&self, key: &Key) -> Option<Key> {
        self.origin.as_ref().map(|(origin, _)| Key::new(Kind::AgentToolSet, &key.namespace, &origin.set))
    }

    /// The names of the tenants in which the tool asks to be published.
    pub fn tenants(&self) -> &[String] {
        self.checked.claim.as_ref().map_or(&[], |claim| &claim.tenants)
    }
}

/// A value for a Secret that is only supposed to exist. Nobody can know it, and it is the same in each compilation, since
/// what was learned with a value, as from a provider, is found again by it.
fn supposed_value(name: &str, key: &str) -> String {
    static SEED: LazyLock<Secret> = LazyLock::new(Secret::generate);
    hex_digest(&[SEED.expose(), name.as_bytes(), b"/", key.as_bytes()].concat())
}
