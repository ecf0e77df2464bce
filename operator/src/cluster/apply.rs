//! The request to the API server for one of the compiler's writes.

use kube::Client;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};
use toolberth_crds::API_VERSION;

use super::document;
use crate::compile::{Write, WriteOperation};
use crate::resource::{DEFINITION_ANNOTATION, Provenance, RECORD_ANNOTATION};

/// The label on a derived `AgentTool` that names the `AgentToolSet` which made it.
const SET_LABEL: &str = "toolberth.dev/set";

/// Sends one of the compiler's writes to the API server: it creates, replaces or deletes a derived tool, or sets the
/// record annotation of a tenant or set.
pub async fn apply(client: Client, Write { key, change }: &Write) -> kube::Result<()> {
    match change {
        WriteOperation::Create { spec, origin } => {
            let (metadata, spec) = (metadata(&key.name, origin), spec.text());
            let tool =
                format!(r#"{{"apiVersion":"{API_VERSION}","kind":"AgentTool","metadata":{metadata},"spec":{spec}}}"#);
            document::write(client, key, |tools| tools.create(&PostParams::default(), tool.into())).await
        }
        WriteOperation::Replace { uid, spec, origin } => {
            let metadata = metadata(&key.name, origin);
            let values = [
                ("/metadata/ownerReferences", &*metadata["ownerReferences"].to_string()),
                ("/metadata/annotations", &metadata["annotations"].to_string()),
                ("/spec", spec.text()),
            ];
            document::replace_parts(client, key, "", uid, &values).await
        }
        WriteOperation::Record { uid, text } => {
            let patch = json!({"metadata": {"uid": uid, "annotations": {RECORD_ANNOTATION: text}}});
            let params = PatchParams { field_manager: Some("toolberth".into()), ..PatchParams::default() };
            document::write(client, key, |owners| owners.patch(&key.name, &params, &Patch::Merge(patch))).await
        }
        WriteOperation::Delete { uid } => {
            let only_this = Preconditions { uid: Some(uid.clone()), resource_version: None };
            let api = document::api(client, key.kind, &key.namespace);
            match api.delete(&key.name, &DeleteParams::default().preconditions(only_this)).await {
                Err(kube::Error::Api(refusal)) if refusal.code == 404 => Ok(()),
                outcome => outcome.map(drop),
            }
        }
    }
}

/// Builds a derived tool's Kubernetes metadata: its name, set label, definition annotation and owner reference.
/// A tool gets none of its set's labels, or a GitOps tool would take it for its own and prune it.
fn metadata(name: &str, Provenance { set, set_uid, definition }: &Provenance) -> Value {
    json!({
        "name": name,
        "labels": {SET_LABEL: format!("{set:.63}").trim_end_matches(['-', '.'])},
        "annotations": {DEFINITION_ANNOTATION: definition},
        "ownerReferences": [{"apiVersion": API_VERSION, "kind": "AgentToolSet", "name": set, "uid": set_uid, "controller": true}],
    })
}
