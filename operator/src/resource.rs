//! The compiler's inputs, read the same way from a file and from the API server.

mod key;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolberth_crds::CREDENTIAL_LABEL;
use toolberth_table::Secret;
use toolberth_table::json::{Bounded, Compact};

pub use key::{Key, Kind};

/// The labels of a Kubernetes object.
pub type Labels = BTreeMap<String, String>;

/// Returns a parser of JSON documents that cuts off whatever is nested deeper than `READ_DEPTH`.
/// The API server stores documents deeper than parsers will recurse. They are cut well below the deepest schema
/// that is allowed, so such a resource is refused on its own instead of failing a whole list.
pub fn document_reader() -> Bounded<'static> {
    Bounded::cutting_past(READ_DEPTH)
}

/// The annotation on a tenant or set that holds what the operator must still know after a restore, which drops
/// statuses.
pub const RECORD_ANNOTATION: &str = "toolberth.dev/record";
/// The depth of nesting to which a resource's document is read. Anything deeper is cut off.
pub const READ_DEPTH: usize = 2 * toolberth_table::schema::MAX_DEPTH;
/// The annotation on a derived tool that holds the definition from which its set made it.
pub const DEFINITION_ANNOTATION: &str = "toolberth.dev/definition";

/// A resource's UID, generation and age, which tell it from earlier edits and from earlier resources of its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Incarnation {
    pub uid: String,
    pub generation: i64,
    pub seniority: Seniority,
}

/// A resource's age, which decides between two that claim the same name. Lower is older.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seniority {
    /// Its file, and its place in that file. Neither changes when another file does.
    InFile(Arc<ListedFile>, usize),
    /// The time of its creation in a cluster, in Unix seconds.
    Created(i64),
}

/// A manifest file, and the index of the path argument that names it.
/// Files are ordered as they are listed: by that argument, and then by their own path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListedFile {
    pub argument: usize,
    pub path: PathBuf,
}

impl Default for Seniority {
    fn default() -> Self {
        Self::Created(0)
    }
}

/// A Kubernetes resource as the compiler reads it, from a file or from the API server.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub key: Key,
    pub identity: Incarnation,
    pub content: ResourceContent,
}

/// The part of a resource that the compiler uses, which depends on its kind.
#[derive(Clone, Debug, PartialEq)]
pub enum ResourceContent {
    /// Left undecoded, since a spec that cannot be decoded still gets a status.
    Ours {
        spec: Compact,
        status: Compact,
        origin: Option<Provenance>,
    },
    Namespace(Labels),
    Service(Box<ServiceSpec>),
    Secret(SecretData),
    /// Its `data` and `binaryData`.
    ConfigMap(BTreeMap<String, Arc<[u8]>>),
    /// The Service for which the slice has a ready endpoint, if it has one.
    Endpoints(Option<String>),
}

/// The origin of a derived tool: the `AgentToolSet` that owns it, and the definition that it was made from.
#[derive(Clone, Debug, PartialEq)]
pub struct Provenance {
    pub set: String,
    pub set_uid: String,
    pub definition: Arc<str>,
}

impl Provenance {
    /// Reads from a tool's metadata which set derived it, and from which definition. `None` if no set did.
    /// A restore drops owner references. The tool's name then shows its set, and the uid is empty.
    fn of(metadata: &ObjectMeta) -> Option<Self> {
        let definition = metadata.annotations.as_ref().and_then(|annotations| annotations.get(DEFINITION_ANNOTATION));
        let mut owners = metadata.owner_references.iter().flatten();
        let (set, set_uid) = match owners.find(|owner| owner.controller == Some(true)) {
            Some(owner) if owner.kind == Kind::AgentToolSet.to_string() => (owner.name.clone(), owner.uid.clone()),
            Some(_) => return None,
            None => (set_name_from_tool_name(metadata.name.as_ref()?, definition?)?.to_owned(), String::new()),
        };
        Some(Self { set, set_uid, definition: definition.map_or("", String::as_str).into() })
    }
}

/// What a derived tool's name ends in: a digest of its set's name and its operation's key.
pub fn derived_suffix(set: &str, operation: &str) -> String {
    hex::encode(&digest::digest(&digest::SHA256, format!("{set}/{operation}").as_bytes()).as_ref()[..4])
}

/// Recovers the name of a derived tool's set from the tool's name and definition, by the digest that ends the name. A
/// copy under another name has no set.
fn set_name_from_tool_name<'a>(name: &'a str, definition: &str) -> Option<&'a str> {
    let definition: Value = serde_json::from_str(definition).ok()?;
    let operation = definition["identity"]["key"].as_str()?;
    let suffix = name.rsplit('-').next()?;
    name.match_indices('-').map(|(end, _)| &name[..end]).find(|set| derived_suffix(set, operation) == suffix)
}

/// The values of a Kubernetes Secret, and whether it is marked for use as a credential.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretData {
    pub is_credential: bool,
    pub values: BTreeMap<String, Secret>,
}

/// The reason why a document cannot be decoded as a resource.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(pub String);

impl Resource {
    /// Extracts from a Kubernetes object's JSON the parts that the compiler uses for its kind.
    pub fn decode(kind: Kind, mut metadata: ObjectMeta, mut document: Value) -> Result<Self, DecodeError> {
        let labels = metadata.labels.take().unwrap_or_default();
        let content = match kind {
            Kind::AgentTenant | Kind::AgentTool | Kind::AgentToolSet | Kind::AgentBlock => {
                return Ok(Self::ours(
                    kind,
                    &metadata,
                    document["spec"].take().into(),
                    document["status"].take().into(),
                ));
            }
            Kind::ConfigMap => {
                let entries = document["data"].as_object().into_iter().flatten();
                let texts = entries.filter_map(|(key, text)| Some((key.clone(), text.as_str()?.as_bytes().into())));
                let binary: Option<BTreeMap<String, k8s_openapi::ByteString>> =
                    decode_field("binaryData", &document["binaryData"])?;
                ResourceContent::ConfigMap(
                    texts.chain(binary.into_iter().flatten().map(|(key, bytes)| (key, bytes.0.into()))).collect(),
                )
            }
            Kind::EndpointSlice => {
                let is_ready = document["endpoints"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|endpoint| endpoint["conditions"]["ready"] != false);
                ResourceContent::Endpoints(labels.get("kubernetes.io/service-name").filter(|_| is_ready).cloned())
            }
            Kind::Namespace => ResourceContent::Namespace(labels),
            Kind::Service => {
                ResourceContent::Service(decode_field::<Option<_>>("spec", &document["spec"])?.unwrap_or_default())
            }
            Kind::Secret => ResourceContent::Secret(SecretData {
                is_credential: labels.get(CREDENTIAL_LABEL).is_some_and(|value| value == "true"),
                values: secret_values(&document)?,
            }),
        };
        Ok(Self::new(kind, &metadata, content))
    }

    /// A resource of one of Toolberth's own kinds.
    pub fn ours(kind: Kind, metadata: &ObjectMeta, spec: Compact, status: Compact) -> Self {
        Self::new(kind, metadata, ResourceContent::Ours { spec, status, origin: Provenance::of(metadata) })
    }

    fn new(kind: Kind, metadata: &ObjectMeta, content: ResourceContent) -> Self {
        let identity = Incarnation {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or(1),
            seniority: Seniority::Created(metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second())),
        };
        Self { key: Key::of(kind, metadata), identity, content }
    }
}

/// Decodes a top-level field, with an error that names the place within it.
pub fn decode_field<T: DeserializeOwned>(field: &str, value: &Value) -> Result<T, DecodeError> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().to_string().as_str() {
        "." => DecodeError(format!("{field}: {}", error.inner())),
        path => DecodeError(format!("{field}.{path}: {}", error.inner())),
    })
}

/// Reads a Kubernetes Secret's values, from its base64 `data` and its `stringData`.
fn secret_values(document: &Value) -> Result<BTreeMap<String, Secret>, DecodeError> {
    let entries = |field: &'static str| document[field].as_object().into_iter().flatten();
    let mut values = BTreeMap::new();
    for (key, value) in entries("data") {
        let bytes = value.as_str().and_then(|text| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok());
        values.insert(
            key.clone(),
            Secret::new(bytes.ok_or_else(|| DecodeError(format!("data.{key}: expected base64")))?),
        );
    }
    for (key, value) in entries("stringData") {
        let text = value.as_str().ok_or_else(|| DecodeError(format!("stringData.{key}: expected a string")))?;
        values.insert(key.clone(), Secret::new(text));
    }
    Ok(values)
}
