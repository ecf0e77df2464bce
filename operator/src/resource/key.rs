//! What identifies a resource: its kind, namespace and name.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use toolberth_table::ToolId;

/// A kind of Kubernetes resource that the compiler reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    AgentTenant,
    AgentTool,
    AgentToolSet,
    AgentBlock,
    Namespace,
    Service,
    Secret,
    ConfigMap,
    EndpointSlice,
}

impl Kind {
    /// The kinds that files may hold.
    pub const ALL: [Self; 8] = [
        Self::AgentTenant,
        Self::AgentTool,
        Self::AgentToolSet,
        Self::AgentBlock,
        Self::Namespace,
        Self::Service,
        Self::Secret,
        Self::ConfigMap,
    ];

    /// The kinds that the operator watches in a cluster.
    /// A cluster's `ConfigMap`s are many and large, so the few that sets name are fetched instead.
    pub fn watched() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|kind| *kind != Self::ConfigMap).chain([Self::EndpointSlice])
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::AgentTenant | Self::AgentBlock | Self::Namespace)
    }

    /// Whether the kind is Toolberth's own, with a status to report.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::AgentTenant | Self::AgentTool | Self::AgentToolSet | Self::AgentBlock)
    }

    pub fn api_version(self) -> &'static str {
        if self.is_ours() { toolberth_crds::API_VERSION } else { "v1" }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// The kind, namespace and name that identify a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The key of the object with this kind and metadata. A missing namespace counts as `default`.
    pub fn of(kind: Kind, metadata: &ObjectMeta) -> Self {
        let namespace = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        Self::new(kind, namespace.unwrap_or("default"), metadata.name.as_deref().unwrap_or_default())
    }

    /// The id under which the `AgentTool` with this key appears in the routing table.
    pub fn tool_id(&self) -> ToolId {
        ToolId { namespace: self.namespace.clone(), resource: self.name.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ", self.kind)?;
        if self.kind.is_namespaced() {
            write!(formatter, "{}/", self.namespace.escape_debug())?;
        }
        self.name.escape_debug().fmt(formatter)
    }
}
