//! Passes a call to an MCP server, and its answer back.
//!
//! `request` holds the call, `sessions` gives the call its link to the server, and `response` reads the answer.

mod request;
mod response;
mod session_record;
mod sessions;

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Uri};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};
use toolberth_outbound::mcp::upstream::{self, Fault, Negotiated, Question, Upstream};
use toolberth_outbound::sse::ReadError;
use toolberth_table::{Risk, Target};

pub use request::{McpRequest, Relaying, under_own_names};
pub use sessions::{McpSessions, SessionOwner};

use super::endpoint::Endpoint;
use super::reply::{Answered, BackendReply};
use super::response::ending::{Cause, Ending};
use super::response::failure;
use super::response::received::{BodyFault, Interruption, NoAnswer, Rejection};
use super::response::result::ToolResult;
use crate::credential::CredentialHeaders;
use crate::runtime::Meter;
use crate::runtime::{Busy, FairCpuQueue};
use sessions::{NoLink, SessionUse};

/// The most `tools/call` requests that the gateway sends for one call, when an MCP server asks to be called again with
/// its `requestState` and the client cannot do that itself.
const MAX_ROUNDS: u32 = 10;
/// How much the pause grows before each further `tools/call` with which the gateway continues a call.
const ROUND_PAUSE: Duration = Duration::from_millis(50);

/// A callback that gives the caller's current credential for the backend. The credential that a call began with may
/// expire while the call lasts.
pub type RenewCredential<'a> = &'a (dyn Fn() -> BoxFuture<'a, Option<CredentialHeaders>> + Sync);

/// Makes a client for the tool's MCP server, which sends the Host header and the credential.
fn upstream(endpoint: &Endpoint, uri: Uri, credential: &CredentialHeaders) -> Upstream {
    let mut headers = HeaderMap::from_iter([
        (HOST, endpoint.host.clone()),
        (USER_AGENT, HeaderValue::from_static(toolberth_outbound::USER_AGENT)),
    ]);
    credential.add_to(&mut headers);
    Upstream::new(endpoint.client.clone(), uri, headers, endpoint.tool.response.max_bytes)
}

/// Tells a tool's MCP server that a session is over.
pub async fn end_session(endpoint: &Endpoint, credential: &CredentialHeaders, link: Negotiated) {
    if let Target::Mcp { path, .. } = &endpoint.tool.backend.target
        && let Ok(uri) = endpoint.url(path)
    {
        let mut server = upstream(endpoint, uri, credential);
        server.share(link);
        server.end_session().await;
    }
}

/// Sends a `tools/call` to the tool's MCP server in the caller's session, and returns its reply. For a client that
/// cannot continue a call of several rounds, it sends the further rounds itself.
pub async fn send(
    sessions: &McpSessions,
    endpoint: &Endpoint,
    request: &McpRequest,
    credential: &CredentialHeaders,
    renew: RenewCredential<'_>,
    meter: &Meter<'_>,
    cpu_queue: &FairCpuQueue,
) -> Answered {
    let relaying = &request.relaying;
    let deadline = Instant::now() + endpoint.tool.backend.timeout;
    let mut server = upstream(endpoint, request.uri.clone(), credential);
    server.cancels = endpoint.tool.risk == Risk::Read;
    let mut session = sessions.for_call(&relaying.owner, endpoint, credential);

    // The call's latest credential. Its scrubber removes from answers every token that the call has sent.
    let latest = Mutex::new(credential.clone());
    let scrubber = || latest.lock().scrubber.clone();
    let renew_credential = || {
        let keep = |fresh: Option<CredentialHeaders>| {
            let Some(mut fresh) = fresh else { return HeaderMap::new() };
            let mut latest = latest.lock();
            fresh.also_scrub(&latest);
            *latest = fresh;
            latest.secret.iter().cloned().collect()
        };
        renew().map(keep).boxed()
    };
    let mut question = Question {
        method: "tools/call",
        params: request.params(credential),
        continuation: continuation(relaying.input_responses.clone(), relaying.state.clone()),
        capabilities: relaying.relayed_capabilities(),
        arguments: Some(&request.arguments),
        has_room: &|bytes| meter.admits(bytes),
        on_progress: &|report| relaying.report(endpoint, &scrubber(), &report),
        renew_credential: &renew_credential,
    };
    let may_ask = relaying.capabilities.is_some();
    let mut last_refusal = None;
    for round in 1..=MAX_ROUNDS {
        let mut answered = match timeout_at(deadline, ask_in_session(&mut session, &mut server, &question)).await {
            Ok(Ok(reply)) if credential.is_refused_by(&reply.json) => Answered::token_refused(reply.status),
            Ok(Ok(reply)) => {
                let reading = || response::read(endpoint, &scrubber(), &reply, may_ask);
                // Unlike an HTTP status, an unread MCP result does not say whether a write has worked.
                let unread = |Busy| BackendReply::Result(failure::unread(endpoint, BodyFault::NoRoom));
                let read = cpu_queue.offload_if(endpoint.shaping.is_heavy_for(reply.json.len()), reading).await;
                Answered::new(read.unwrap_or_else(unread), Some(reply.status))
            }
            Ok(Err(failure)) => without_reply(endpoint, &server, failure),
            Err(_) => Answered::ended(unanswered(endpoint, &server, Interruption::Timeout), None),
        };
        if let (Some(status), Some(scopes)) = (answered.status, server.missing_scopes.take()) {
            answered.rejection = Rejection::of(status, Some(scopes));
        }
        match &mut answered.reply {
            BackendReply::Input { state, .. } if !may_ask => question.continuation = continuation(None, state.take()),
            BackendReply::Result(result) if round > 1 && !result.ending.uses_key(Risk::Write) => {
                last_refusal = result.quoted().map(str::to_owned);
                break;
            }
            BackendReply::Result(result) => {
                result.notes.extend(session.note().filter(|_| server.may_have_run).map(str::to_owned));
                return answered;
            }
            BackendReply::Input { .. } | BackendReply::MissingCapabilities(_) | BackendReply::Pending(_) => {
                return answered;
            }
        }
        if round == MAX_ROUNDS || timeout_at(deadline, sleep(ROUND_PAUSE * (round - 1))).await.is_err() {
            break;
        }
    }
    // The call did not finish, and its outcome is uncertain: its earlier rounds may have done some of the work.
    let problem = "The service asked to be called again to go on with this call, and then did not finish it.";
    Answered::ended(failure::uncertain(endpoint, Cause::Reported, problem).quoting(last_refusal.as_deref()), None)
}

/// Sends one request to the MCP server in the caller's session. If the server has lost the session and so did not run
/// the call, it tries once more, unless `session` refuses that.
async fn ask_in_session(
    session: &mut SessionUse<'_>,
    server: &mut Upstream,
    question: &Question<'_>,
) -> Result<upstream::RpcResponse, NoLink> {
    let mut may_ask_again = true;
    loop {
        server.may_have_run = false;
        session.enter(server).await?;
        let link = server.link().clone();
        let outcome = server.ask(question).await;
        if *server.link() == Negotiated::Unknown {
            Box::pin(session.lose(&link)).await;
        }
        let was_turned_away = matches!(outcome, Err(Fault::NoSession(_))) && !server.may_have_run;
        if !(was_turned_away && std::mem::take(&mut may_ask_again)) {
            return outcome.map_err(NoLink::Server);
        }
    }
}

/// Makes the error result for an MCP call that got no JSON-RPC response, as after a lost session or an HTTP error.
fn without_reply(endpoint: &Endpoint, server: &Upstream, failure: NoLink) -> Answered {
    let result = match failure {
        NoLink::SessionLost => ToolResult::not_sent(
            Cause::SessionLost,
            "your session at this service was lost or has ended, and with it whatever earlier calls selected, opened or signed in \
             to there. Set that up again if this call relies on it, and then call again; any approval must be given anew. A call \
             that is replayed or suppressed as a repeat sets nothing up. If the service keeps nothing in its sessions, the tool's owner can set backend.mcp.stateless to true.",
        ),
        NoLink::StoreUnavailable => ToolResult::not_sent(
            Cause::Store,
            "the gateway's store is unavailable, so it cannot find your session at this service. Try again later.",
        ),
        NoLink::Server(Fault::Status(status) | Fault::NoSession(status)) => {
            let ending = match Ending::of_status(endpoint.tool.risk, status, false) {
                _ if server.may_have_run && toolberth_outbound::is_refusal(status) => {
                    Ending::uncertain(endpoint.tool.risk, Cause::Reported)
                }
                ending if server.may_have_run => ending,
                _ => Ending::Refused,
            };
            return Answered::ended(failure::with_status(ending, status, server.retry_after), Some(status));
        }
        NoLink::Server(Fault::Read(ReadError::TooLarge)) if server.may_have_run => {
            failure::unread(endpoint, BodyFault::TooLarge)
        }
        NoLink::Server(Fault::Read(ReadError::NoRoom)) if server.may_have_run => {
            failure::unread(endpoint, BodyFault::NoRoom)
        }
        NoLink::Server(fault) => {
            tracing::warn!(tool = &*endpoint.resource, %fault, "an MCP server gave no answer");
            unanswered(endpoint, server, Interruption::Broken)
        }
    };
    Answered::ended(result, None)
}

/// Makes the error result for an MCP call that timed out or lost its connection, by whether the server may have run it.
fn unanswered(endpoint: &Endpoint, server: &Upstream, interruption: Interruption) -> ToolResult {
    failure::unanswered(
        endpoint,
        if server.may_have_run { NoAnswer::Interrupted(interruption) } else { NoAnswer::NotSent },
    )
}

/// The `inputResponses` and `requestState` parameters, which carry an MCP call from one round to the next.
fn continuation(input_responses: Option<Value>, state: Option<String>) -> Value {
    let parts = [("inputResponses", input_responses), ("requestState", state.map(Value::from))];
    parts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
