//! One write of a status, and the Event that announces a transition.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder};
use serde_json::json;
use toolberth_crds::Reason;

use super::document;
use crate::report::Status;
use crate::resource::Key;

/// A client that writes resources' statuses to the API server, and records Kubernetes Events about them.
#[derive(Clone)]
pub struct StatusWriter {
    client: Client,
    recorder: Recorder,
}

impl StatusWriter {
    pub fn new(client: Client) -> Self {
        Self { recorder: Recorder::new(client.clone(), "toolberth-operator".into()), client }
    }

    /// Replaces a resource's whole status at the API server, unless its name now belongs to an object with another UID.
    pub async fn write(&self, key: &Key, uid: &str, status: &Status) -> kube::Result<()> {
        let status = json!(status).to_string();
        document::replace_parts(self.client.clone(), key, "/status", uid, &[("/status", &status)]).await
    }

    /// Records a Kubernetes Event for a change of a resource's Ready condition: a warning, unless it is ready or
    /// pending.
    pub async fn announce(&self, key: &Key, uid: &str, ready: &Condition) {
        let is_normal = ready.status == "True" || ready.reason == Reason::Pending.to_string();
        self.record(
            key,
            uid,
            if is_normal { EventType::Normal } else { EventType::Warning },
            ready.reason.clone(),
            ready.message.clone(),
        )
        .await;
    }

    /// Records a Kubernetes Event about a resource. A failure is only logged.
    pub async fn record(&self, key: &Key, uid: &str, type_: EventType, reason: String, note: String) {
        let event = Event { type_, reason, note: Some(note), action: "Reconcile".into(), secondary: None };
        let regarding = ObjectReference {
            api_version: Some(key.kind.api_version().into()),
            kind: Some(key.kind.to_string()),
            namespace: key.kind.is_namespaced().then(|| key.namespace.clone()),
            name: Some(key.name.clone()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        };
        if let Err(error) = self.recorder.publish(&event, &regarding).await {
            tracing::warn!(resource = %key, %error, "cannot record an Event");
        }
    }
}
