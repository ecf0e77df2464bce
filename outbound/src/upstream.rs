//! A client of an MCP server of either era.

mod rejection;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::AnswerBody;
use crate::sse::{Messages, ReadError};
use crate::{Client, SendError, Server, mcp};
use rejection::Rejection;

const LEGACY: &str = "2025-11-25";
/// Behind a proxy that picks a pod for each request, only some requests reach the one that knows the session.
const SESSION_ATTEMPTS: usize = 24;
const ASIDE_TIME: Duration = Duration::from_secs(5);
const MAX_FIRST_EVENT_BYTES: usize = 4 << 10;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// What is known of a server, as one caller sees it.
#[derive(Clone, Debug, Default)]
pub enum Link {
    #[default]
    Unknown,
    Modern,
    /// The headers that `initialize` settled.
    Legacy(HeaderMap),
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("it answered HTTP {0}")]
    Status(StatusCode),
    #[error("it answered HTTP {0}, and does not know the session")]
    NoSession(StatusCode),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("it does not answer as an MCP server does")]
    NotMcp,
}

pub struct Question<'a> {
    pub method: &'a str,
    pub params: Value,
    /// Parameters that only a server of 2026-07-28 gets.
    pub continuation: Value,
    pub capabilities: Value,
    pub arguments: Option<&'a mcp::Arguments>,
    pub on_progress: &'a (dyn Fn(Value) + Sync),
    pub has_room: &'a (dyn Fn(usize) -> bool + Sync),
}

impl Question<'_> {
    pub fn plain(method: &str, params: Value) -> Question<'_> {
        Question {
            method,
            params,
            continuation: Value::Null,
            capabilities: json!({}),
            arguments: None,
            on_progress: &drop,
            has_room: &|_| true,
        }
    }
}

/// The JSON-RPC response, as it came.
pub struct Reply {
    pub status: StatusCode,
    pub json: Vec<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    id: Value,
    method: Option<String>,
    params: Value,
    error: Value,
}

pub struct Upstream {
    client: Client,
    uri: Uri,
    headers: HeaderMap,
    max_message_bytes: usize,
    pub link: Link,
    /// Whether the last question may have reached the server's handler.
    pub may_have_run: bool,
    /// From the last answer.
    pub retry_after: Option<Duration>,
    pinned: Option<Server>,
    /// Whether to call off a request that is still awaited when this is dropped.
    pub cancels: bool,
    /// A server of 2026-07-28 needs no word, as it sees its connection close.
    awaited: Option<Value>,
}

impl Upstream {
    pub fn new(client: Client, uri: Uri, headers: HeaderMap, max_message_bytes: usize, link: Link) -> Self {
        Self {
            client,
            uri,
            headers,
            max_message_bytes,
            link,
            may_have_run: false,
            retry_after: None,
            pinned: None,
            cancels: false,
            awaited: None,
        }
    }

    /// A request is sent again only after an answer which shows that the server does not know its session.
    pub async fn ask(&mut self, question: &Question<'_>) -> Result<Reply, Fault> {
        let mut outcome = Err(Fault::NoSession(StatusCode::NOT_FOUND));
        if !matches!(self.link, Link::Unknown) {
            outcome = self.send(question).await;
        }
        if matches!(outcome, Err(Fault::NoSession(_))) {
            self.link = Link::Unknown;
            self.open().await?;
            for _ in 0..if self.has_session() { SESSION_ATTEMPTS } else { 1 } {
                outcome = self.send(question).await;
                if !matches!(outcome, Err(Fault::NoSession(_))) {
                    break;
                }
            }
            // A server that never knows the session which it has just opened may mean something else by its 404.
            self.may_have_run |= self.has_session() && matches!(outcome, Err(Fault::NoSession(_)));
        }
        // The server may have been replaced by one of another era, or have lost the session without saying so.
        if let Ok(Reply { status, .. }) | Err(Fault::Status(status)) = &outcome
            && !status.is_success()
            && (!self.has_session() || *status == StatusCode::NOT_FOUND || (may_reject(*status) && outcome.is_err()))
        {
            self.link = Link::Unknown;
        }
        outcome
    }

    /// Whether a GET opens the stream of the HTTP+SSE transport of 2024, whose first event names where to post.
    pub async fn has_early_transport(&self) -> bool {
        let mut request = self.request(Method::GET, &Value::Null, None);
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let first_event = async {
            let (mut body, mut text) =
                (self.client.pinned(&self.uri).send(request).await.ok()?.into_body(), Vec::new());
            while text.len() < MAX_FIRST_EVENT_BYTES {
                text.extend(body.frame().await?.ok()?.into_data().ok()?);
                let lines = String::from_utf8_lossy(&text);
                if lines.lines().any(|line| line.strip_prefix("event:").is_some_and(|name| name.trim() == "endpoint")) {
                    return Some(());
                }
            }
            None
        };
        matches!(tokio::time::timeout(ASIDE_TIME, first_event).await, Ok(Some(())))
    }

    pub fn end_session(&mut self) {
        if self.has_session() {
            self.aside(Method::DELETE, &Value::Null);
            self.link = Link::Unknown;
        }
    }

    fn has_session(&self) -> bool {
        matches!(&self.link, Link::Legacy(headers) if headers.contains_key(mcp::SESSION))
    }

    async fn open(&mut self) -> Result<(), Fault> {
        self.pinned = Some(self.client.pinned(&self.uri));
        let probe = modern(message("server/discover", json!({})), &Question::plain("", Value::Null));
        match self.result_of(&probe).await {
            Ok((result, _))
                if result["supportedVersions"].as_array().is_some_and(|all| all.contains(&mcp::MODERN.into())) =>
            {
                self.link = Link::Modern;
                return Ok(());
            }
            Err(fault @ Fault::Send(_)) => return Err(fault),
            _ => {}
        }
        let hello = json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "toolberth", "version": env!("CARGO_PKG_VERSION")}});
        let (result, session) = self.result_of(&message("initialize", hello)).await?;
        let version =
            result["protocolVersion"].as_str().and_then(|version| version.parse().ok()).ok_or(Fault::NotMcp)?;
        self.link =
            Link::Legacy([(mcp::VERSION, version)].into_iter().chain(session.map(|id| (mcp::SESSION, id))).collect());
        for _ in 0..SESSION_ATTEMPTS {
            let response = self.post(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
            let status = response.status();
            finish(Messages::new(response, self.max_message_bytes)).await;
            if !may_reject(status) {
                break;
            }
        }
        Ok(())
    }

    async fn result_of(&mut self, message: &Value) -> Result<(Value, Option<HeaderValue>), Fault> {
        let response = self.post(message).await?;
        let session = response.headers().get(mcp::SESSION).cloned();
        let Reply { json, status } = self.read(response, &message["id"], &Question::plain("", Value::Null)).await?;
        if !status.is_success() {
            return Err(Fault::Status(status));
        }
        Ok((serde_json::from_slice::<Value>(&json).map_err(|_| Fault::NotMcp)?["result"].take(), session))
    }

    async fn send(&mut self, question: &Question<'_>) -> Result<Reply, Fault> {
        let mut message = message(question.method, question.params.clone());
        if matches!(self.link, Link::Modern) {
            message = modern(message, question);
        } else {
            self.awaited = Some(message["id"].clone());
        }
        let request = self.request(Method::POST, &message, question.arguments);
        let outcome = match self.server().send_noting(request, &mut self.may_have_run).await {
            Ok(response) => self.read(response, &message["id"], question).await,
            Err(error) => Err(error.into()),
        };
        self.awaited = None;
        self.may_have_run = match &outcome {
            Err(Fault::Send(error)) => error.was_sent,
            Err(Fault::NoSession(_)) => false,
            // An MCP server reports a tool's refusal in a result, so these two may come from a tool that has failed.
            Err(Fault::Status(status)) => may_reject(*status) || !crate::is_refusal(*status),
            _ => true,
        };
        outcome
    }

    fn request(
        &self,
        method: Method,
        message: &Value,
        arguments: Option<&mcp::Arguments>,
    ) -> Request<Full<bytes::Bytes>> {
        let (headers, body) = match arguments {
            Some(arguments) => arguments.add_to(message),
            None => (mcp::headers(message, &[]), if message.is_null() { String::new() } else { message.to_string() }),
        };
        let mut request = Request::new(body.into());
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, self.uri.clone(), headers);
        request.headers_mut().extend(self.headers.clone());
        if let Link::Legacy(settled) = &self.link {
            request.headers_mut().extend(settled.clone());
        }
        request
    }

    fn server(&self) -> Server {
        self.pinned.clone().unwrap_or_else(|| self.client.server(&self.uri))
    }

    async fn post(&self, message: &Value) -> Result<Response<AnswerBody>, SendError> {
        self.server().send(self.request(Method::POST, message, None)).await
    }

    async fn read(
        &mut self,
        response: Response<AnswerBody>,
        id: &Value,
        question: &Question<'_>,
    ) -> Result<Reply, Fault> {
        let status = response.status();
        self.retry_after = crate::retry_after(response.headers());
        let mut messages = Messages::new(response, self.max_message_bytes);
        let (mut reply, mut error, mut body) = (None, Value::Null, Vec::new());
        while reply.is_none()
            && let Some(json) = messages.next_within(question.has_room).await?
        {
            if may_reject(status) {
                body.clone_from(&json);
            }
            let Ok(envelope) = serde_json::from_slice::<Envelope>(&json) else { break };
            match envelope.method.as_deref() {
                Some("notifications/progress") => (question.on_progress)(envelope.params),
                Some(_) if envelope.id.is_null() => {}
                Some("ping") => self.aside(Method::POST, &json!({"jsonrpc": "2.0", "id": envelope.id, "result": {}})),
                Some(_) => {
                    let error = json!({"code": -32601, "message": "The gateway relays no requests to clients."});
                    self.aside(Method::POST, &json!({"jsonrpc": "2.0", "id": envelope.id, "error": error}));
                }
                None => (reply, error) = ((envelope.id == *id).then_some(Reply { status, json }), envelope.error),
            }
        }
        finish(messages).await;
        let (is_for_request, had_session) = (reply.is_some(), self.has_session());
        let rejection = Rejection { status, error: &error, is_for_request, body: &body, had_session };
        if may_reject(status) && rejection.is_about_session() {
            return Err(Fault::NoSession(status));
        }
        reply.ok_or(if status.is_success() { Fault::NotMcp } else { Fault::Status(status) })
    }

    /// Sends a message whose answer nobody waits for.
    fn aside(&mut self, method: Method, message: &Value) {
        let pinned = if method == Method::DELETE { self.pinned.take() } else { None };
        let (connection, request) =
            (pinned.unwrap_or_else(|| self.client.pinned(&self.uri)), self.request(method, message, None));
        tokio::spawn(async move { drop(tokio::time::timeout(ASIDE_TIME, connection.send(request)).await) });
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        if let Some(id) = self.awaited.take().filter(|_| self.cancels) {
            self.aside(
                Method::POST,
                &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}),
            );
        }
    }
}

/// The statuses with which servers turn away a request whose session they do not know.
fn may_reject(status: StatusCode) -> bool {
    matches!(status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND)
}

fn message(method: &str, params: Value) -> Value {
    let mut message = json!({"jsonrpc": "2.0", "id": NEXT_ID.fetch_add(1, Ordering::Relaxed), "method": method});
    message["params"] = params;
    message
}

fn modern(mut message: Value, question: &Question) -> Value {
    let params = &mut message["params"];
    params["_meta"][mcp::VERSION_KEY] = mcp::MODERN.into();
    params["_meta"][mcp::CAPABILITIES_KEY] = question.capabilities.clone();
    for (name, value) in question.continuation.as_object().into_iter().flatten() {
        params[name] = value.clone();
    }
    message
}

/// A connection can carry the next request only once this answer has ended.
async fn finish(mut messages: Messages) {
    const PATIENCE: Duration = Duration::from_millis(100);
    let _ = tokio::time::timeout(PATIENCE, async { while let Ok(Some(_)) = messages.next().await {} }).await;
}
