//! MCP over Streamable HTTP, in the stateless 2026 revision and the three of 2025, with no state per client.

mod error;
mod headers;
mod message;
mod methods;
mod notifications;
mod progress;
mod rendering;
mod reply;
mod revision;
mod structured;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};

use futures::FutureExt;
use http::header::ACCEPT;
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc;

pub use error::RpcError;
pub use headers::check_mirrored;

use crate::Gateway;
use crate::audit::Outcome;
use crate::auth::{AuthError, Caller};
use crate::call::{self, Call};
use crate::catalog::ServedTenant;
use crate::once::{CLIENT_PATIENCE, Receipt};
use crate::tool_result::Conclusion;
use crate::trace::Trace;
pub use message::Envelope;
use message::Message;
use rendering::Rendering;
use reply::Reply;
use revision::Revision;

const MAX_BATCH_ANSWER_BYTES: usize = 1 << 20;

/// How a message came, and so how its answer goes back.
enum Framing<'a> {
    Alone {
        may_stream: bool,
    },
    /// No answer is delivered until all are, so their receipts are gathered here.
    InBatch(&'a mut Vec<Receipt>),
}

/// One HTTP request to a tenant's endpoint.
pub struct Exchange<'a> {
    gateway: &'a Arc<Gateway>,
    tenant: &'a Arc<ServedTenant>,
    headers: &'a HeaderMap,
    /// A refused token is answered once the message is read, so that a refused call is audited by name.
    caller: Result<Arc<Caller>, AuthError>,
}

impl<'a> Exchange<'a> {
    pub async fn new(gateway: &'a Arc<Gateway>, tenant: &'a Arc<ServedTenant>, headers: &'a HeaderMap) -> Self {
        Self { gateway, tenant, headers, caller: tenant.authenticator.authenticate(&gateway.callers, headers).await }
    }

    pub fn is_authenticated(&self) -> bool {
        self.caller.is_ok()
    }

    /// A refused token comes before any fault in the message.
    pub fn refusal(&self, error: RpcError) -> RpcError {
        self.caller().err().unwrap_or(error)
    }

    pub async fn post(&self, body: Vec<u8>) -> Response {
        let envelope = Envelope::parse(&body);
        drop(body);
        match envelope {
            Ok(Envelope::One(message)) => {
                self.answer(message, Framing::Alone { may_stream: self.accepts_streams() }).await.into_response()
            }
            Ok(Envelope::Batch(messages)) => Box::pin(self.answer_batch(messages)).await.into_response(),
            Err(error) => self.refusal(error).into_response(),
        }
    }

    /// Opens the stream of notifications that the 2025 revisions ask for with GET.
    pub fn get(&self) -> Result<Response, RpcError> {
        let caller = self.member()?;
        if revision::of_headers(self.headers)? == Revision::Modern {
            return Err(RpcError::http(
                StatusCode::METHOD_NOT_ALLOWED,
                "This revision has no GET; use subscriptions/listen.",
            ));
        }
        notifications::open(self, caller, None)
    }

    fn caller(&self) -> Result<&Arc<Caller>, RpcError> {
        self.caller.as_ref().map_err(|error| self.tenant.challenges.unauthenticated(*error))
    }

    /// The caller, if it has what the tenant demands of everyone.
    fn member(&self) -> Result<&Arc<Caller>, RpcError> {
        let caller = self.caller()?;
        if self.tenant.has_scopes(caller, None) {
            Ok(caller)
        } else {
            Err(self.tenant.challenges.insufficient_scope(self.tenant.needed_scopes(None)))
        }
    }

    fn accepts_streams(&self) -> bool {
        self.headers
            .get_all(ACCEPT)
            .iter()
            .any(|accept| memchr::memmem::find(accept.as_bytes(), b"text/event-stream").is_some())
    }

    async fn answer(&self, mut message: Message, framing: Framing<'_>) -> Reply {
        let id = message.id.take();
        let reply = match (&id, message.method.as_str()) {
            (Some(id), "tools/call") => self.call(id, message, framing).await,
            (Some(id), method) => {
                let started = std::time::Instant::now();
                let reply = self.member().and_then(|caller| methods::answer(self, caller, id, &message));
                self.tenant.metrics.observe_request(method, reply.is_err(), started.elapsed());
                reply
            }
            (None, "tools/call") => {
                let error = self.refusal(RpcError::invalid_request("tools/call needs an id."));
                Err(self.refuse_call(&message, error).await)
            }
            (None, _) => self.member().map(|_| Reply::Accepted),
        };
        reply.unwrap_or_else(|error| Reply::Error(id, error))
    }

    async fn call(&self, id: &Value, mut message: Message, framing: Framing<'_>) -> Result<Reply, RpcError> {
        let checked = self.caller().and_then(|caller| {
            let revision = revision::negotiate(self.headers, &message)?;
            Ok((caller, revision, message.take_arguments()?))
        });
        let (caller, revision, arguments) = match checked {
            Ok(checked) => checked,
            Err(error) => return Err(self.refuse_call(&message, error).await),
        };
        let (name, params) = (message.name().unwrap_or_default(), &message.params);
        let route = self.tenant.route(name, Some(caller));
        let mut record = self
            .gateway
            .audit
            .begin(self.tenant, Some(caller), route.ok_or(name), Trace::of(self.headers, &params["_meta"]))
            .await;
        let may_stream = matches!(framing, Framing::Alone { may_stream: true });
        let token = params["_meta"].get("progressToken").filter(|token| may_stream && message::is_id(token));
        let (progress, reports) = token.map(|_| mpsc::channel(progress::QUEUE)).unzip();
        let (tenant, headers, is_rounded, is_modern) =
            (self.tenant, self.headers, message.is_rounded, revision == Revision::Modern);
        let call = Call { tenant, caller, name, route, arguments, is_rounded, headers, params, is_modern, progress };

        let admission = call::admit(self.gateway, call, &mut record).await;
        let rendering = Rendering { id: id.clone(), revision, tool: record.tool().cloned() };
        let running = call::run(self.gateway.clone(), admission, record);
        if let Some((token, reports)) = token.zip(reports) {
            let replying = running.map(move |conclusion| rendering.reply(conclusion));
            return Ok(Box::pin(progress::follow(token.clone(), reports, replying.boxed())).await);
        }
        let mut conclusion = running.await;
        if let Framing::InBatch(receipts) = framing {
            receipts.extend(conclusion.as_mut().ok().and_then(Conclusion::take_receipt));
        }
        Ok(rendering.reply(conclusion))
    }

    async fn refuse_call(&self, message: &Message, error: RpcError) -> RpcError {
        let trace = Trace::of(self.headers, &message.params["_meta"]);
        let (caller, name) = (self.caller.as_ref().ok(), message.name().unwrap_or_default());
        let tool = self.tenant.route(name, caller.map(Arc::as_ref)).ok_or(name);
        let mut record = self.gateway.audit.begin(self.tenant, caller, tool, trace).await;
        record.note_reason(error.message());
        record.finish(if self.caller.is_ok() { Outcome::InvalidRequest } else { Outcome::Unauthenticated });
        error
    }

    /// Only 2025-03-26 has batches. Each element is checked and limited as if it had come alone.
    async fn answer_batch(&self, messages: Vec<Result<Message, RpcError>>) -> Reply {
        let refusal = self.member().and_then(|_| revision::check_batch(self.headers, messages.iter().flatten())).err();
        if let Some(mut error) = refusal {
            for message in messages.iter().flatten().filter(|message| message.method == "tools/call") {
                error = self.refuse_call(message, error).await;
            }
            return Reply::Error(None, error);
        }
        let (started, mut replies, mut receipts) = (std::time::Instant::now(), Vec::new(), Vec::new());
        for message in messages {
            let is_full = replies.iter().map(Reply::size).sum::<usize>() > MAX_BATCH_ANSWER_BYTES;
            replies.push(match message {
                Ok(message) if is_full && message.id.is_some() => {
                    let mut error =
                        RpcError::invalid_request("Not run: the batch's answer is too large already. Send this alone.");
                    if message.method == "tools/call" {
                        error = self.refuse_call(&message, error).await;
                    }
                    Reply::Error(message.id, error)
                }
                Ok(message) => self.answer(message, Framing::InBatch(&mut receipts)).await,
                Err(error) => Reply::Error(None, error),
            });
        }
        for receipt in receipts {
            if started.elapsed() > CLIENT_PATIENCE { receipt.may_be_lost().await } else { receipt.delivered() }
        }
        Reply::batch(replies)
    }
}
