//! Tells a tenant's webhook that a call waits for approval.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use serde_json::json;
use toolberth_outbound::{Client, Clients, Reach};
use toolberth_table::{Secret, Trust};

use super::legible::format_time;
use super::queue::Request;

const DELAYS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(2), Duration::from_secs(10)];
const SEND_TIME: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Webhook {
    url: Secret,
    client: Client,
}

impl Webhook {
    pub fn new((url, trust): &(Secret, Trust), clients: &Clients) -> Self {
        Self { url: url.clone(), client: clients.trusting(trust, Reach::Configured) }
    }

    /// `text` is what chat services show, and they read these three characters as markup.
    pub fn announce(&self, tenant: &str, Request { id, caller, tool, version, expires, .. }: &Request) {
        let name = caller.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'");
        let text = format!("`{name}` asks to run {tool} in tenant {tenant}. Request {id} waits for approval.");
        let body = json!({"text": text, "id": id, "tenant": tenant, "caller": caller, "tool": tool, "version": version, "expiresAt": format_time(*expires)}).to_string();
        let (Self { url, client }, tenant) = (self.clone(), tenant.to_owned());
        tokio::spawn(async move {
            for delay in DELAYS {
                tokio::time::sleep(delay).await;
                let request = http::Request::post(url.expose()).header(CONTENT_TYPE, "application/json");
                match client.fetch(request, body.clone().into(), MAX_ANSWER_BYTES, SEND_TIME).await {
                    Ok((status, _)) if status.is_success() => return,
                    outcome => tracing::warn!(
                        tenant,
                        error = outcome.map_or_else(|error| error.to_string(), |(status, _)| status.to_string()),
                        "the approval webhook failed"
                    ),
                }
            }
            tracing::error!(tenant, "the approval webhook failed for the last time");
        });
    }
}
