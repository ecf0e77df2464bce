use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ServiceSpec;
use toolberth_crds::{AgentTenantSpec, AgentToolStatus, CREDENTIAL_LABEL, Reason, SecretKey};
use toolberth_table::Secret;

use super::Installation;
use super::tool::CheckedTool;
use crate::report::Finding;
use crate::resource::{Identity, Key, Kind, Labels, SecretData};

/// All that compiling may depend on.
pub struct Inputs {
    pub installation: Installation,
    pub tenants: BTreeMap<String, TenantInput>,
    pub tools: BTreeMap<Key, ToolInput>,
    pub namespaces: BTreeMap<String, Labels>,
    pub services: BTreeMap<Key, Box<ServiceSpec>>,
    pub secrets: BTreeMap<Key, SecretData>,
}

pub struct TenantInput {
    pub identity: Identity,
    pub spec: Result<AgentTenantSpec, Finding>,
}

pub struct ToolInput {
    pub identity: Identity,
    pub checked: CheckedTool,
    /// The last verdicts: who owned the name, and whether this version has served.
    pub record: AgentToolStatus,
}

impl Inputs {
    pub fn new(installation: Installation) -> Self {
        Self {
            installation,
            tenants: BTreeMap::new(),
            tools: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            services: BTreeMap::new(),
            secrets: BTreeMap::new(),
        }
    }

    pub fn secret(&self, namespace: &str, SecretKey { name, key }: &SecretKey) -> Result<&Secret, Finding> {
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
        secret.values.get(&key.0).ok_or_else(|| invalid(format!("has no key {key}; add it, or name another")))
    }
}

impl TenantInput {
    pub fn uses_secret(&self, name: &str) -> bool {
        let issuers = self.spec.iter().flat_map(|spec| &spec.authentication.issuers);
        issuers.filter_map(|issuer| issuer.shared_secret.as_ref()).any(|secret| *secret.name == *name)
    }
}

impl ToolInput {
    /// A tool that claims no name is a family of its own; no name has a slash.
    pub fn family(&self, key: &Key) -> String {
        self.checked.claim.as_ref().map_or_else(|| key.tool_id().to_string(), |claim| claim.name.family.clone())
    }

    pub fn tenants(&self) -> &[String] {
        self.checked.claim.as_ref().map_or(&[], |claim| &claim.tenants)
    }
}
