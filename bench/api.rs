//! Requests to the API server, without the time that kubectl takes to start.

use axum::http::{Method, Request};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use toolberth_outbound::{Client, Peer};
use toolberth_table::{Secret, Trust};

use crate::harness::*;

pub struct Api {
    url: String,
    client: Client,
}

impl Api {
    pub fn of(server: &ApiServer) -> Self {
        let certificates = CertificateDer::pem_file_iter(server.folder.path().join("apiserver.crt")).unwrap();
        let trust = Trust::Authorities(certificates.map(|certificate| Secret::new(&*certificate.unwrap())).collect());
        Self { url: server.url.clone(), client: Client::new(&Peer { trust, ..Peer::default() }) }
    }

    async fn send(&self, method: Method, resource: &Value, body: String) -> Value {
        let kind = if resource["kind"] == "AgentTenant" { "agenttenants" } else { "namespaces/support/agenttools" };
        let name = resource["metadata"]["name"].as_str().unwrap();
        let url = format!("{}/apis/toolberth.dev/v1alpha1/{kind}/{name}?fieldManager=bench", self.url);
        let request = Request::builder().method(method).uri(url).header("authorization", "Bearer admin-token");
        let request = request.header("content-type", "application/apply-patch+yaml");
        let (status, body) = self.client.fetch(request, body.into(), 1 << 20, PATIENCE).await.unwrap();
        assert!(status.is_success(), "{body:?}");
        serde_json::from_slice(&body).unwrap()
    }

    pub async fn apply(&self, resource: &Value) {
        self.send(Method::PATCH, resource, resource.to_string()).await;
    }

    pub async fn is_reported(&self, resource: &Value) -> bool {
        let stored = self.send(Method::GET, resource, String::new()).await;
        condition(&stored["status"], "Ready")["observedGeneration"] == stored["metadata"]["generation"]
    }
}
