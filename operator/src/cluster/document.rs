//! An object of any kind that the operator reads or writes, and the API for it.

use std::borrow::Cow;

use http::HeaderValue;
use http::header::{ACCEPT, CONTENT_TYPE};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::Request;
use kube::core::{ApiResource, DynamicResourceScope};
use kube::{Api, Client};
use serde::de::{self, DeserializeSeed};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use toolberth_crds::{API_VERSION, AgentBlock, AgentTenant, AgentTool, AgentToolSet};
use toolberth_table::json::Compact;

use crate::resource::{DEFINITION_ANNOTATION, DecodeError, Key, Kind, RECORD_ANNOTATION, Resource, document_reader};

/// A Kubernetes object of any kind.
/// Only its metadata is decoded here, so that a fault in the rest costs no other object.
#[derive(Clone, Debug)]
pub struct RawObject {
    pub metadata: ObjectMeta,
    body: Body,
}

/// As text, since a list holds a whole page of these.
#[derive(Clone, Debug)]
enum Body {
    /// In the form that the compiler keeps, so that a large tool is parsed only once.
    Ours {
        spec: Compact,
        status: Compact,
    },
    Other(Compact),
}

impl RawObject {
    pub fn decode(self, kind: Kind) -> Result<Resource, DecodeError> {
        match self.body {
            Body::Ours { spec, status } => Ok(Resource::ours(kind, &self.metadata, spec, status)),
            Body::Other(document) => Resource::decode(kind, self.metadata, document.value()),
        }
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut body = document_reader().deserialize(deserializer)?;
        let mut metadata = body.get_mut("metadata").map(Value::take).unwrap_or_default();
        if let Some(fields) = metadata.as_object_mut() {
            fields.remove("managedFields");
            if let Some(Value::Object(annotations)) = fields.get_mut("annotations") {
                annotations.retain(|name, _| name == DEFINITION_ANNOTATION || name == RECORD_ANNOTATION);
            }
        }
        let body = if body["apiVersion"] == API_VERSION {
            Body::Ours { spec: body["spec"].take().into(), status: body["status"].take().into() }
        } else {
            Body::Other(body.into())
        };
        Ok(Self { metadata: ObjectMeta::deserialize(metadata).map_err(de::Error::custom)?, body })
    }
}

impl kube::Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Returns the Kubernetes API client for one kind in one namespace, or in the whole cluster if `namespace` is empty.
pub fn api(client: Client, kind: Kind, namespace: &str) -> Api<RawObject> {
    let resource = match kind {
        Kind::AgentTenant => ApiResource::erase::<AgentTenant>(&()),
        Kind::AgentTool => ApiResource::erase::<AgentTool>(&()),
        Kind::AgentToolSet => ApiResource::erase::<AgentToolSet>(&()),
        Kind::AgentBlock => ApiResource::erase::<AgentBlock>(&()),
        Kind::EndpointSlice => ApiResource::erase::<k8s_openapi::api::discovery::v1::EndpointSlice>(&()),
        Kind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        Kind::Namespace => ApiResource::erase::<Namespace>(&()),
        Kind::Service => ApiResource::erase::<Service>(&()),
        Kind::Secret => ApiResource::erase::<Secret>(&()),
    };
    if namespace.is_empty() {
        Api::all_with(client, &resource)
    } else {
        Api::namespaced_with(client, namespace, &resource)
    }
}

/// Sends the request that `build` makes for the object's kind and namespace. The answer would repeat the whole object,
/// so only its metadata is asked for, and that is not parsed.
pub async fn write(
    client: Client,
    key: &Key,
    build: impl FnOnce(Request) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> kube::Result<()> {
    const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    let collection = Request::new(api(client.clone(), key.kind, &key.namespace).resource_url());
    let mut request = build(collection).map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(ONLY_METADATA));
    client.request_text(request).await.map(drop)
}

/// Replaces parts of an object, or of its `subresource`, unless its name now belongs to one with another UID. Each part
/// is a JSON Pointer and its new value. The values are JSON text, since a large spec takes long to parse and print again.
pub async fn replace_parts(
    client: Client,
    key: &Key,
    subresource: &str,
    uid: &str,
    parts: &[(&str, &str)],
) -> kube::Result<()> {
    let operation = |op: &str, path: &str, value: &str| format!(r#"{{"op":"{op}","path":"{path}","value":{value}}}"#);
    let mut operations = vec![operation("test", "/metadata/uid", &Value::from(uid).to_string())];
    operations.extend(parts.iter().map(|(path, value)| operation("add", path, value)));
    write(client, key, |collection| {
        // The search for unknown fields gives only warnings, and costs the API server a tenth of its time.
        let url =
            format!("{}/{}{subresource}?fieldManager=toolberth&fieldValidation=Ignore", collection.url_path, key.name);
        let request = http::Request::patch(url).header(CONTENT_TYPE, "application/json-patch+json");
        request.body(format!("[{}]", operations.join(",")).into()).map_err(kube::core::request::Error::BuildRequest)
    })
    .await
}
