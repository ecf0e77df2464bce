//! Where a set's operations are described, and how what is found there is read.

use std::sync::Arc;
use std::time::Duration;

use http::header::HOST;
use http::{HeaderMap, Uri};
use serde_json::Value;
use toolberth_crds::{ConfigMapKey, OpenApiSource, Reason};
use toolberth_outbound::grpc::reflection::Reflection;
use toolberth_outbound::{Client, Peer};
use toolberth_table::DestinationClient;

use super::mcp;
use crate::offer::{Offer, Room, Selection, check_parsed_size};
use crate::report::Finding;
use crate::source::grpc;
use crate::source::openapi;

/// The settings for polling an `AgentToolSet`'s source: where it is, how often to read it and what to include.
/// They are all that decides what a set is offered.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceSettings {
    pub place: SourceLocation,
    /// `None` for an MCP server, and for gRPC descriptors.
    pub openapi: Option<OpenApiSource>,
    pub selection: Selection,
    pub every: Duration,
}

/// The location of an `AgentToolSet`'s source: a document's URL, an MCP server, gRPC reflection or a `ConfigMap`.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceLocation {
    Document(SourceEndpoint),
    /// An MCP server, and the path that its derived tools are to call.
    Mcp(SourceEndpoint, String),
    Reflection(SourceEndpoint),
    ConfigMap(ConfigMapKey),
    /// The content of a `ConfigMap` in local manifest files, or of a file that stands in for the source.
    InFiles(Arc<[u8]>),
}

/// The URL of an `AgentToolSet`'s source, with the headers, TLS settings and OAuth client needed to call it.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceEndpoint {
    pub uri: Uri,
    /// The `Host` header, and any credential.
    pub headers: HeaderMap,
    /// Whether the headers hold the set's `discoveryAuth`.
    pub has_discovery_auth: bool,
    pub peer: Peer,
    /// At a destination, the client whose own token the request is to carry.
    pub client: Option<Box<DestinationClient>>,
}

impl SourceSettings {
    /// Parses a source's bytes into the operations that it offers.
    /// `bytes` are an OpenAPI document, a JSON array of MCP tools, or a gRPC descriptor set.
    pub fn read(&self, bytes: &[u8]) -> Result<Arc<Offer>, Finding> {
        let offer = match (&self.place, &self.openapi) {
            (SourceLocation::Mcp(_, path), _) => check_parsed_size(bytes).and_then(|()| {
                mcp::offer(&serde_json::from_slice::<Vec<Value>>(bytes).unwrap_or_default(), path, &self.selection)
            }),
            (_, Some(source)) => openapi::offer(bytes, source, &self.selection, Room::OF_A_SET),
            (_, None) => grpc::offer(bytes, &self.selection, Room::OF_A_SET),
        };
        offer.map(Arc::new).map_err(|problem| {
            Finding::new(
                Reason::InvalidSource,
                format!("{} cannot be used: {problem}. Any earlier tools are kept.", self.place.name()),
            )
        })
    }
}

impl SourceEndpoint {
    /// Fetches the descriptors of all of a gRPC server's services by server reflection, over one connection and so from
    /// one pod.
    pub async fn reflect(&self) -> Result<Vec<u8>, String> {
        let mut credential = self.headers.clone();
        let host = credential.remove(HOST).and_then(|host| host.to_str().map(str::to_owned).ok());
        let authority = host.or(self.uri.authority().map(ToString::to_string)).unwrap_or_default();
        let origin = format!("{}://{authority}", self.uri.scheme_str().unwrap_or_default());
        Reflection::new(&Client::new(&self.peer).pinned_channel(&self.uri), &origin, &credential)
            .descriptors(None)
            .await
    }
}

impl SourceLocation {
    /// Names the source at the start of a status message, such as "The document at /openapi.json".
    pub(super) fn name(&self) -> String {
        match self {
            Self::Document(endpoint) => format!("The document at {}", endpoint.uri.path()),
            Self::Mcp(endpoint, _) => format!("The MCP server at {}", endpoint.uri.path()),
            Self::Reflection(_) => "The gRPC service".into(),
            Self::ConfigMap(_) => "The ConfigMap's document".into(),
            Self::InFiles(_) => "The document in the files".into(),
        }
    }
}
