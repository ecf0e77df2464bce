//! One HTTP request to a tenant's endpoint: a message, a batch of them, or a stream to listen on.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use http::StatusCode;
use http::header::ACCEPT;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;
use toolberth_table::Risk;

use super::dispatch::Dispatch;
use super::error::RpcError;
use super::message::{self, Envelope, Message};
use super::progress::ProgressSource;
use super::rendering::Rendering;
use super::reply::Reply;
use super::revision::{self, Revision};
use super::search_view::FIND_TOOLS;
use super::truncator::Truncator;
use super::{call_request, find_tools, methods, notifications, progress};
use crate::call::{self, CallOutcome, Refusal, Unsent};
use crate::catalog::Route;
use crate::front::web::{Access, RequestBody};
use crate::identity::auth::Caller;
use crate::limits::BodyCharge;
use crate::telemetry::{Outcome, Record, Trace};
use crate::writes::idempotency::{ASSUMED_CLIENT_TIMEOUT, Receipt};

/// The total size of a batch's replies beyond which its remaining requests are refused without being run.
const MAX_BATCH_ANSWER_BYTES: usize = 1 << 20;

/// Whether a JSON-RPC message came alone or in a batch, which decides how its answer goes back.
enum Framing<'a> {
    Alone {
        may_stream: bool,
    },
    /// Holds the idempotency receipts of the batch's calls, since no answer is delivered until all are.
    InBatch(&'a mut Vec<Receipt>),
}

/// The handler of one HTTP request to a tenant's MCP endpoint.
pub struct Exchange<'a> {
    pub access: &'a Access,
}

impl Exchange<'_> {
    /// Returns the authentication error if the caller's token was refused, and otherwise `error`. A refused token is
    /// reported before any fault in the message.
    pub fn refusal(&self, error: RpcError) -> RpcError {
        self.access.reader().err().map_or(error, RpcError::from)
    }

    /// Parses a POST body as one JSON-RPC message or a batch, and answers it.
    pub async fn post(&self, RequestBody { text, charge, is_heavy }: RequestBody) -> Response {
        let parsed = self.access.tenant.capacity.cpu_queue.offload_if(is_heavy, move || Envelope::parse(&text)).await;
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

    /// Returns the caller, if it is authenticated and has the scopes that the tenant demands of everyone.
    fn member(&self) -> Result<&Arc<Caller>, RpcError> {
        Ok(self.access.member()?)
    }

    /// Whether the request's `Accept` header names `text/event-stream`.
    fn accepts_streams(&self) -> bool {
        self.access
            .headers
            .get_all(ACCEPT)
            .iter()
            .any(|accept| memchr::memmem::find(accept.as_bytes(), b"text/event-stream").is_some())
    }

    /// Answers one JSON-RPC message: a `tools/call`, another request, or a notification.
    async fn answer(&self, mut message: Message, charge: BodyCharge, framing: Framing<'_>) -> Reply {
        let id = message.id.take();
        let reply = match (&id, message.method.as_str()) {
            (Some(id), "tools/call") => match framing {
                Framing::Alone { may_stream } if self.may_take_long(&message) => {
                    Ok(Box::pin(self.call_with_progress(id.clone(), message, charge, may_stream)).await)
                }
                Framing::Alone { .. } => self.call(id, message, charge, None, None).await,
                Framing::InBatch(receipts) => self.call(id, message, charge, None, Some(receipts)).await,
            },
            (Some(id), method) => {
                let started = Instant::now();
                let is_alone = matches!(framing, Framing::Alone { .. });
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

    /// Whether a call may need a streamed answer: the client asked for progress, or the tool may outlast a proxy's
    /// timeout.
    fn may_take_long(&self, message: &Message) -> bool {
        message.params["_meta"].get("progressToken").is_some()
            || self.access.tenant.has_slow_tools && self.called_tool(message).1.is_some_and(Route::is_slow)
    }

    /// Runs a `tools/call` while sending progress or keep-alives. The call goes on after the response has begun, so its
    /// future owns all that it needs.
    async fn call_with_progress(
        &self,
        id: Value,
        message: Message,
        charge: BodyCharge,
        accepts_streams: bool,
    ) -> Reply {
        let token = message.params["_meta"]
            .get("progressToken")
            .filter(|token| accepts_streams && message::is_id(token))
            .cloned();
        let has_own_progress = self.called_tool(&message).1.is_some_and(|route| route.tool.endpoint.reports_progress());
        let (progress, reports) = mpsc::channel(progress::MAX_QUEUED_REPORTS);
        let access = self.access.clone();
        let progress = token.is_some().then_some(progress);
        let call = async move {
            let reply = Exchange { access: &access }.call(&id, message, charge, progress, None).await;
            reply.unwrap_or_else(|error| Reply::Error(Some(id), error))
        };
        progress::follow(ProgressSource { accepts_streams, token, has_own_progress, reports }, call.boxed()).await
    }

    /// Handles a `tools/call`: admits and runs it, truncates its result and renders the reply. In a batch, `receipts`
    /// collects the call's idempotency receipt.
    async fn call(
        &self,
        id: &Value,
        mut message: Message,
        charge: BodyCharge,
        progress: Option<mpsc::Sender<Value>>,
        receipts: Option<&mut Vec<Receipt>>,
    ) -> Result<Reply, RpcError> {
        let checked = self.access.reader().map_err(RpcError::from).and_then(|caller| {
            let revision = revision::negotiate(&self.access.headers, &message)?;
            Ok((caller, revision, message.take_arguments()?))
        });
        let (caller, revision, arguments) = match checked {
            Ok(checked) => checked,
            Err(error) => return Err(self.refuse_call(&message, error).await),
        };
        let is_search = self.access.view().spec.is_search;
        let outer_name = message.name().unwrap_or_default();
        if is_search && outer_name == FIND_TOOLS {
            return Ok(Box::pin(self.find_tools(id, caller, &message, revision, &arguments)).await);
        }
        let dispatch = is_search.then(|| Dispatch::of(&message, &arguments));
        let name = dispatch.as_ref().map_or(outer_name, |dispatch| &dispatch.name);
        let mut request = call_request::read(self.access, caller, &message, revision, name, arguments);
        let meta = &message.params["_meta"];
        request.dialogue.progress = progress;
        request.charge = charge;

        let fields = dispatch.as_ref().and_then(|dispatch| dispatch.unwrap(&mut request));
        let tool = request.route.map(|route| route.tool.clone());
        if tool.as_ref().is_some_and(|tool| tool.spec.risk != Risk::Read)
            && let Err(challenge) = self.access.caller()
        {
            request.flaw = Some(Refusal::SessionUnchecked(challenge));
        }
        let truncator =
            request.route.and_then(|route| Truncator::new(request.tenant, request.view, route, fields.clone()));
        request.tasking.fields = fields.as_ref().map(|fields| &*fields.0);
        let tenant = &self.access.tenant;
        let hides_tools = is_search
            && tenant.has_scopes(caller, None)
            && !request.route.is_some_and(|route| tenant.is_withheld(caller, route));
        let admission =
            call::admit(&self.access.gateway.pipeline, request, Trace::of(&self.access.headers, meta)).await;
        let rendering = Rendering { id: id.clone(), call_id: admission.call_id(), revision, tool, hides_tools };
        // Free the parsed message: from here on, the call is charged only for the memory that it has kept.
        drop(message);
        let mut outcome = admission.run().await;
        if let Some((truncator, result)) = truncator.zip(outcome.result_mut()) {
            Box::pin(truncator.fit(result)).await;
        }
        if let Some(receipts) = receipts {
            receipts.extend(outcome.take_receipt());
        }
        Ok(rendering.reply(outcome))
    }

    /// Answers a call of a search view's `find_tools` tool. The search is audited as a call of no resource, and its
    /// query is recorded if the tenant records the arguments of reads.
    async fn find_tools(
        &self,
        id: &Value,
        caller: &Caller,
        message: &Message,
        revision: Revision,
        arguments: &Value,
    ) -> Reply {
        let tenant = &self.access.tenant;
        let mut record = self.begin_record(message, FIND_TOOLS, None).await;
        let rendering = Rendering { id: id.clone(), call_id: record.id, revision, tool: None, hides_tools: false };
        rendering.reply(match find_tools::answer(self.access, caller, arguments).await {
            Ok(result) => {
                let kept = tenant.spec.audit.keeps_arguments_of_reads.then(|| tenant.audit_redaction.apply(arguments));
                record.note_arguments(tenant.digest_of(arguments), kept.as_deref());
                record.finish(Outcome::Ok);
                CallOutcome::Answered { result, receipt: None }
            }
            Err(refusal) => Unsent::Refused(refusal).conclude(record),
        })
    }

    /// Opens the audit record of a call that does not go through `call::admit`: a search, or a call refused early.
    async fn begin_record(&self, message: &Message, name: &str, route: Option<&Route>) -> Box<Record> {
        let trace = Trace::of(&self.access.headers, &message.params["_meta"]);
        let Access { gateway, tenant, .. } = self.access;
        let caller = self.access.reader().ok().map(Arc::as_ref);
        let mut record = gateway.pipeline.begin_record(tenant, caller, name, route, trace).await;
        record.view.clone_from(&self.access.view().name);
        record
    }

    /// Returns the name and route of the tool that a `tools/call` is for, looking through a search view's dispatcher.
    fn called_tool(&self, message: &Message) -> (String, Option<&Route>) {
        let view = self.access.view();
        let caller = self.access.reader().ok().map(Arc::as_ref);
        let (name, names_tool) = if view.spec.is_search {
            let Dispatch { name, max_risk } = Dispatch::of(message, &message.params["arguments"]);
            (name, max_risk.is_some())
        } else {
            (message.name().unwrap_or_default().to_owned(), true)
        };
        let route = self.access.tenant.route(view, &name, caller).filter(|_| names_tool);
        (name, route.map(Arc::as_ref))
    }

    /// Audits a `tools/call` that is refused before admission, and adds its call id to the error.
    async fn refuse_call(&self, message: &Message, error: RpcError) -> RpcError {
        let (name, route) = self.called_tool(message);
        let mut record = Box::pin(self.begin_record(message, &name, route)).await;
        record.note_reason(error.message());
        let error = error.with_call_id(record.id);
        record.finish(self.access.refused_outcome().unwrap_or(Outcome::InvalidRequest));
        error
    }

    /// Answers a JSON-RPC batch, which only revision 2025-03-26 has. Each message is checked and limited as if it had
    /// come alone.
    async fn answer_batch(&self, messages: Vec<Result<Message, RpcError>>, charge: BodyCharge) -> Reply {
        let refusal =
            self.member().and_then(|_| revision::check_batch(&self.access.headers, messages.iter().flatten())).err();
        if let Some(mut error) = refusal {
            for message in messages.iter().flatten().filter(|message| message.method == "tools/call") {
                error = self.refuse_call(message, error).await;
            }
            return Reply::Error(None, error);
        }
        let started = Instant::now();
        let mut replies = Vec::new();
        let mut receipts = Vec::new();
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
            if started.elapsed() > ASSUMED_CLIENT_TIMEOUT { receipt.may_be_lost().await } else { receipt.delivered() }
        }
        Reply::batch(replies)
    }
}
