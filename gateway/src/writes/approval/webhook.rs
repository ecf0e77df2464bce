//! Tells a tenant's webhook of requests for approval, and of what becomes of them.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use backon::{ExponentialBuilder, Retryable};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::header::CONTENT_TYPE;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use toolberth_outbound::{Client, Clients, Reach};
use toolberth_table::{Approval, Secret, WebhookEvent};

use super::announcement::announcement;
use super::story::Story;
use crate::runtime::{Allowance, Tasks, now_seconds, random_id};

/// The retry policy for a failed webhook request: two more tries, after two seconds and after ten more.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_secs(2)).with_factor(5.0).with_max_times(2);
const SEND_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an event may delay a shutdown. It is enough for both retries, unless the webhook hangs.
const TIME_AT_SHUTDOWN: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 64 << 10;
const MAX_POSTS_AT_ONCE: usize = 16;
/// The most events that may wait to be delivered. It is enough for all of a tenant's requests to expire at once.
const MAX_UNDELIVERED: usize = 4096;

/// A tenant's approval webhook.
#[derive(Clone)]
pub struct Webhook {
    url: Secret,
    client: Client,
    key: Option<hmac::Key>,
    events: Arc<[WebhookEvent]>,
    posts: Arc<Semaphore>,
    undelivered: Allowance,
}

impl Webhook {
    pub fn new(approval: &Approval, clients: &Clients) -> Option<Self> {
        let (url, trust) = approval.webhook.as_ref()?;
        Some(Self {
            url: url.clone(),
            client: clients.trusting(trust, Reach::Configured),
            key: approval.webhook_key.as_ref().map(|key| hmac::Key::new(hmac::HMAC_SHA256, key.expose())),
            events: approval.webhook_events.as_deref().unwrap_or(&[WebhookEvent::Requested]).into(),
            posts: Arc::new(Semaphore::new(MAX_POSTS_AT_ONCE)),
            undelivered: Allowance::new(MAX_UNDELIVERED),
        })
    }

    /// Posts an event of a request to the webhook, if it asks for that kind, in the background and with retries. A
    /// shutdown waits for that.
    pub fn announce(
        &self,
        tasks: &'static Tasks,
        tenant: &str,
        event: WebhookEvent,
        story: &Story,
        link: Option<&str>,
    ) {
        if !self.events.contains(&event) {
            return;
        }
        let Some(place) = self.undelivered.take(1) else {
            tracing::error!(tenant, "the approval webhook is too far behind, and is not told of an event");
            return;
        };
        let body = announcement(self.url.expose(), tenant, event, story, link).to_string();
        let webhook = self.clone();
        let tenant = tenant.to_owned();
        tasks.spawn(async move {
            let _place = place;
            let id = format!("msg_{}", random_id());
            let attempts = (|| webhook.post(&id, &body)).retry(RETRIES);
            let attempts = attempts.notify(|error, _| tracing::warn!(tenant, error, "the approval webhook failed"));
            let outcome = tokio::select! {
                outcome = attempts => outcome,
                () = tasks.stopping().then(|()| sleep(TIME_AT_SHUTDOWN)) => Err("the gateway is stopping".into()),
            };
            if let Err(error) = outcome {
                tracing::error!(tenant, error, "the approval webhook failed for the last time");
            }
        });
    }

    /// Makes one attempt. All attempts for an event have its `id`, by which a receiver knows a repeat.
    async fn post(&self, id: &str, body: &str) -> Result<(), String> {
        let _turn = self.posts.acquire().await;
        let mut request = http::Request::post(self.url.expose()).header(CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            let time = now_seconds();
            let signature = BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{time}.{body}").as_bytes()));
            request = request.header("webhook-id", id).header("webhook-timestamp", time);
            request = request.header("webhook-signature", format!("v1,{signature}"));
        }
        let answer = self.client.fetch(request, body.to_owned().into(), MAX_ANSWER_BYTES, SEND_TIMEOUT).await;
        let (status, _) = answer.map_err(|error| error.to_string())?;
        if status.is_success() { Ok(()) } else { Err(status.to_string()) }
    }
}
