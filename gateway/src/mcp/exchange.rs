//! One HTTP request to a tenant's endpoint: a message, a batch of them, or a stream to listen on.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use http::StatusCode;
use http::header::ACCEPT;
use serde_json::Value;
use tokio::sync::mpsc;

use super::error::RpcError;
use super::message::{self, Envelope, Message};
use super::rendering::Rendering;
use super::reply::Reply;
use super::revision::{self, Revision};
use super::{call_request, methods, notifications, progress};
use crate::auth::Caller;
use crate::call::{self, CallOutcome};
use crate::catalog::ServedTenant;
use crate::fitting::Fitting;
use crate::limits::BodyCharge;
use crate::telemetry::{Outcome, Trace};
use crate::web::{Access, RequestBody};
use crate::writes::idempotency::{CLIENT_PATIENCE, Receipt};

const MAX_BATCH_ANSWER_BYTES: usize = 1 << 20;

/// How a message came, and so how its answer goes back.
enum Framing<'a> {
    Alone {
        may_stream: bool,
    },
    /// No answer is delivered until all are, so their receipts are gathered here.
    InBatch(&'a mut Vec<Receipt>),
}

pub struct Exchange<'a> {
    pub access: &'a Access,
}

impl Exchange<'_> {
    /// A refused token comes before any fault in the message.
    pub fn refusal(&self, error: RpcError) -> RpcError {
        self.access.caller().err().map_or(error, RpcError::from)
    }

    pub async fn post(&self, RequestBody { text, charge, is_heavy }: RequestBody) -> Response {
        let parsed = self.access.tenant.capacity.turns.compute(is_heavy, move || Envelope::parse(&text)).await;
        match parsed.unwrap_or_else(|busy| Err(busy.into())) {
            Ok(Envelope::One(message)) => {
                let framing = Framing::Alone { may_stream: self.accepts_streams() };
                self.answer(message, charge, framing).await.into_response()
            }
            Ok(Envelope::Batch(messages)) => Box::pin(self.answer_batch(messages, charge)).await.into_response(),
            Err(error) => self.refusal(error).into_response(),
        }
    }

    /// Opens the stream of notifications that the 2025 revisions ask for with GET.
    pub async fn get(&self) -> Result<Response, RpcError> {
        let caller = self.member()?;
        if revision::of_headers(&self.access.headers)? == Revision::Modern {
            return Err(RpcError::http(
                StatusCode::METHOD_NOT_ALLOWED,
                "This revision has no GET; use subscriptions/listen.",
            ));
        }
        notifications::open(self.access, caller, None).await
    }

    fn member(&self) -> Result<&Arc<Caller>, RpcError> {
        Ok(self.access.member()?)
    }

    fn accepts_streams(&self) -> bool {
        self.access
            .headers
            .get_all(ACCEPT)
            .iter()
            .any(|accept| memchr::memmem::find(accept.as_bytes(), b"text/event-stream").is_some())
    }

    async fn answer(&self, mut message: Message, charge: BodyCharge, framing: Framing<'_>) -> Reply {
        let id = message.id.take();
        let reply = match (&id, message.method.as_str()) {
            (Some(id), "tools/call") => self.call(id, message, charge, framing).await,
            (Some(id), method) => {
                let (started, is_alone) = (std::time::Instant::now(), matches!(framing, Framing::Alone { .. }));
                let reply = match self.member() {
                    Ok(caller) => Box::pin(methods::answer(self.access, caller, id, &message, is_alone)).await,
                    Err(error) => Err(error),
                };
                self.access.tenant.metrics.observe_request(method, reply.is_err(), started.elapsed());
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

    async fn call(
        &self,
        id: &Value,
        mut message: Message,
        charge: BodyCharge,
        framing: Framing<'_>,
    ) -> Result<Reply, RpcError> {
        let checked = self.access.caller().map_err(RpcError::from).and_then(|caller| {
            let revision = revision::negotiate(&self.access.headers, &message)?;
            Ok((caller, revision, message.take_arguments()?))
        });
        let (caller, revision, arguments) = match checked {
            Ok(checked) => checked,
            Err(error) => return Err(self.refuse_call(&message, error).await),
        };
        let mut request = call_request::read(self.access, caller, &message, revision, arguments);
        let (meta, may_stream) = (&message.params["_meta"], matches!(framing, Framing::Alone { may_stream: true }));
        let token = meta.get("progressToken").filter(|token| may_stream && message::is_id(token)).cloned();
        let (progress, reports) = token.as_ref().map(|_| mpsc::channel(progress::QUEUE)).unzip();
        (request.dialogue.progress, request.charge) = (progress, charge);

        let tool = request.route.map(|route| route.tool.clone());
        let budget = self.access.view().spec.answer_budget;
        let fitting = budget
            .zip(tool.as_ref())
            .map(|(budget, tool)| Box::new((Fitting { budget, risk: tool.spec.risk }, self.access.tenant.clone())));
        let admission =
            call::admit(&self.access.gateway.pipeline, request, Trace::of(&self.access.headers, meta)).await;
        let rendering = Rendering { id: id.clone(), call_id: admission.call_id(), revision, tool };
        // From here on, the call is charged only for what it has kept.
        drop(message);
        if let Some((token, reports)) = token.zip(reports) {
            let replying = async move {
                let mut outcome = admission.run().await;
                if let Some(fitting) = fitting {
                    fit(fitting, &mut outcome).await;
                }
                rendering.reply(outcome)
            };
            return Ok(Box::pin(progress::follow(token, reports, replying.boxed())).await);
        }
        let mut outcome = admission.run().await;
        if let Some(fitting) = fitting {
            Box::pin(fit(fitting, &mut outcome)).await;
        }
        if let Framing::InBatch(receipts) = framing {
            receipts.extend(outcome.take_receipt());
        }
        Ok(rendering.reply(outcome))
    }

    async fn refuse_call(&self, message: &Message, error: RpcError) -> RpcError {
        let trace = Trace::of(&self.access.headers, &message.params["_meta"]);
        let Access { gateway, tenant, .. } = self.access;
        let (caller, name) = (self.access.caller().ok().map(Arc::as_ref), message.name().unwrap_or_default());
        let view = self.access.view();
        let route = tenant.route(view, name, caller).map(Arc::as_ref);
        let mut record = Box::pin(gateway.pipeline.begin_record(tenant, caller, name, route, trace)).await;
        record.view.clone_from(&view.name);
        record.note_reason(error.message());
        let error = error.of_call(record.id);
        record.finish(if caller.is_some() { Outcome::InvalidRequest } else { Outcome::Unauthenticated });
        error
    }

    /// Only 2025-03-26 has batches. Each element is checked and limited as if it had come alone.
    async fn answer_batch(&self, messages: Vec<Result<Message, RpcError>>, charge: BodyCharge) -> Reply {
        let refusal =
            self.member().and_then(|_| revision::check_batch(&self.access.headers, messages.iter().flatten())).err();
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
                Ok(message) => self.answer(message, charge.clone(), Framing::InBatch(&mut receipts)).await,
                Err(error) => Reply::Error(None, error),
            });
        }
        for receipt in receipts {
            if started.elapsed() > CLIENT_PATIENCE { receipt.may_be_lost().await } else { receipt.delivered() }
        }
        Reply::batch(replies)
    }
}

async fn fit(fitting: Box<(Fitting, Arc<ServedTenant>)>, outcome: &mut CallOutcome) {
    let (fitting, tenant) = *fitting;
    if let Some(result) = outcome.result_mut()
        && fitting.apply(result, &tenant.capacity.turns).await
    {
        tenant.metrics.answers_cut.inc();
    }
}
