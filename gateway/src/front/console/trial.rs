//! Tries a tool from its page. It is an ordinary call, and anything but a plain read asks first.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use maud::{Markup, html};
use serde_json::Value;
use toolberth_table::{Consent, Risk};

use super::layout::{Section, refusal_page};
use super::text::{self, risk, text};
use super::viewer::{Fields, SignedInUser, Viewer, redirect};
use super::{form, tool};
use crate::backend::{Cause, Content, Ending, ToolResult};
use crate::call::read_arguments;
use crate::call::{self, CallOutcome, CallRequest, IdempotencyKey, Refusal, Unsent};
use crate::credential::CredentialError;
use crate::front::web::HttpError;
use crate::front::web::reviewer::why_closed;
use crate::limits::BodyCharge;
use crate::runtime::random_id;
use crate::telemetry::{CallId, Trace};
use crate::writes::approval::{ConsentError, ParkedCall};
use crate::writes::idempotency::Receipt;

/// The name of the form field that says that the user has agreed to run the call. Only a form that asks first has it.
/// Its value is also the idempotency key, so that a second click runs nothing.
const CONFIRMATION_FIELD: &str = "agreed";
/// The name of the "Change it" button, which leads from the confirmation page back to the filled form.
const CHANGE_BUTTON: &str = "change";
/// The name of the form field that holds the request whose approval "Run it now" is to use.
const REQUEST_FIELD: &str = "request";
const MAX_SHOWN_RESULT_BYTES: usize = 64 << 10;

/// A tool call that a user makes from the console's "Try it" form.
struct Trial<'a> {
    viewer: &'a Viewer,
    name: &'a str,
    json: &'a str,
    key: Option<&'a str>,
    approval: Option<&'a str>,
    charge: &'a BodyCharge,
}

/// Handles the "Try it" form: runs the tool and shows its result. Anything but a plain read is confirmed first.
pub async fn try_tool(
    Path((_, name)): Path<(String, String)>,
    SignedInUser(viewer): SignedInUser,
    body: Body,
) -> Result<Response, Response> {
    let filled = viewer.read_form(body).await?;
    let tasks = &viewer.gateway.pipeline.tasks;
    let is_heavy = filled.is_heavy;
    let answer = Box::pin(answer_form(viewer, name, filled));
    Ok(if is_heavy { tasks.off_thread(answer).await } else { answer.await })
}

async fn answer_form(viewer: Viewer, name: String, filled: Fields) -> Response {
    let route = viewer.tenant.route(viewer.tenant.whole(), &name, Some(&viewer.caller));
    if filled.get(CHANGE_BUTTON).is_some() {
        return tool::page(&viewer, &name, &filled, None).await;
    }
    let schema = route.map(|route| route.tool.spec.input_schema.value()).unwrap_or_default();
    let json = form::read(&schema, &filled);
    let trial = Trial {
        viewer: &viewer,
        name: &name,
        json: &json,
        key: filled.get(CONFIRMATION_FIELD),
        approval: filled.get(REQUEST_FIELD),
        charge: &filled.charge,
    };

    let mut flaw = None;
    if trial.key.is_none() {
        let mut draft = trial.request();
        let is_read = route.is_some_and(|route| route.tool.spec.risk == Risk::Read);
        match call::check(&mut draft, None, |_, _| ()).await.and_then(|checked| checked.consent) {
            Ok(None) if is_read => {}
            Ok(consent) => return trial.ask_first(&draft, consent, &form::hidden(&schema, &filled)),
            // Attach the refusal to the call, so that it is refused and audited. It then cannot run unconfirmed, even
            // if the refusal's cause has passed.
            Err(refusal) => flaw = Some(refusal),
        }
    }
    let mut request = trial.request();
    request.flaw = flaw.or(request.flaw);
    let (mut call_id, mut outcome) = trial.run(request).await;
    if let (CallOutcome::Unsent(Unsent::NeedsConfirmation { state, .. }), Some(_)) = (&outcome, trial.key) {
        let mut confirmed = trial.request();
        confirmed.dialogue.confirmation = Some(true);
        confirmed.dialogue.state = Some(state.as_str());
        (call_id, outcome) = trial.run(confirmed).await;
    }
    let result = match outcome {
        CallOutcome::Unsent(Unsent::Refused(Refusal::Consent(error))) if let Some(id) = trial.approval => {
            return request_has_ended(&viewer, id, &error).await;
        }
        CallOutcome::Unsent(Unsent::Refused(Refusal::Consent(ConsentError::Awaiting { id, .. }))) => {
            return redirect(&viewer.url(&format!("/approvals/{id}")));
        }
        CallOutcome::Unsent(
            Unsent::NeedsLink { destination, .. }
            | Unsent::Refused(Refusal::Credential(CredentialError::Unlinked { destination, .. })),
        ) => {
            return redirect(&viewer.url(&format!("/accounts/{destination}")));
        }
        CallOutcome::Answered { result, receipt } => {
            receipt.into_iter().for_each(Receipt::delivered);
            result
        }
        CallOutcome::Unsent(Unsent::Replayed(result)) => *result,
        CallOutcome::Unsent(Unsent::Refused(refusal)) => ToolResult::refused_by_gateway(refusal.to_string()),
        CallOutcome::Unsent(Unsent::RepeatsUnknown(words)) => {
            ToolResult::new(Ending::Unknown(Cause::Connection), Content::Text(words))
        }
        CallOutcome::Unsent(Unsent::NeedsConfirmation { .. } | Unsent::NeedsConfirmationAt(_)) => {
            ToolResult::refused_by_gateway("Not run: this call has come to need your confirmation. Try it again.")
        }
        CallOutcome::Task(_) | CallOutcome::Unsent(Unsent::Task(_)) => unreachable!("the console takes no task"),
        CallOutcome::NeedsInput { .. } | CallOutcome::NeedsCapabilities(_) => ToolResult::refused_by_gateway(
            "This tool asks its client questions, which the console cannot answer. Use an MCP client.",
        ),
    };
    tool::page(&viewer, &name, &filled, Some(result_card(&viewer, &result, call_id))).await
}

/// The page for "Run it now" on a request that can no longer be run.
async fn request_has_ended(viewer: &Viewer, id: &str, error: &ConsentError) -> Response {
    let cause = match (error, viewer.reviewer().read(id).await) {
        (ConsentError::Void, _) => {
            "Its approval no longer counts, since the tool has changed or the approver is blocked.".into()
        }
        (_, Ok((story, _))) => why_closed(&story),
        (_, Err(error)) => error.message.into_owned(),
    };
    let words = format!("{cause} Nothing was run now, and no new request was made.");
    refusal_page(viewer, "This request cannot be run", &HttpError::new(StatusCode::CONFLICT, words), Some(id))
}

impl<'a> Trial<'a> {
    /// Builds the `CallRequest` for this trial from the form's JSON arguments and idempotency key.
    fn request(&self) -> CallRequest<'a> {
        let mut request = self.viewer.call_request(self.name);
        request.approval = self.approval;
        match read_arguments(self.json) {
            _ if self.approval.is_some() => request.take_parked_arguments(self.json),
            Ok(read) => (request.arguments, request.has_whole_float) = read,
            Err(flaw) => request.flaw = Some(flaw),
        }
        request.idempotency_key = self.key.map_or(IdempotencyKey::Absent, IdempotencyKey::Given);
        request.dialogue.can_confirm = true;
        request.charge = self.charge.clone();
        request
    }

    /// Admits and runs a call through the gateway's ordinary pipeline.
    async fn run(&self, request: CallRequest<'_>) -> (CallId, CallOutcome) {
        let admission =
            call::admit(&self.viewer.gateway.pipeline, request, Trace::of(&HeaderMap::new(), &Value::Null)).await;
        (admission.call_id(), admission.run().await)
    }

    /// Renders the page that asks the user to confirm a trial call. `checked` has the arguments as they would be sent,
    /// and `typed` the form's fields.
    fn ask_first(&self, checked: &CallRequest, needed: Option<Consent>, typed: &Markup) -> Response {
        let viewer = self.viewer;
        let own_risk = checked.route.map_or(Risk::Destructive, |route| route.tool.spec.risk);
        let needs_approval = needed == Some(Consent::Approve);
        let page = viewer.url(&format!("/tools/{}", self.name));
        let buttons = html! {
            button.(if own_risk == Risk::Destructive { "danger" } else { "main" }) { "Run " (self.name) }
            button form=(CHANGE_BUTTON) name=(CHANGE_BUTTON) value="yes" { "Change it" }
            a.cancel href=(page) { "Cancel" }
        };
        let content = html! {
            h1 { "Run " (self.name) "? " (risk(own_risk)) }
            p.lead {
                "This is a real call, made as you. It has not run yet."
                @if needs_approval { " A second person must approve it first, and will be asked when you go on." }
            }
            form id=(CHANGE_BUTTON) method="post" action=(page) { (viewer.form_token()) (typed) }
            div.card { (text::arguments(&checked.arguments)) (run_form(viewer, self.name, self.json, &random_id(), &buttons)) }
        };
        viewer.page(Section::Tools, &format!("Run {}?", self.name), &content)
    }
}

/// Renders the "Run it now" button of an approved request with these arguments.
pub fn run_approved_form(viewer: &Viewer, call: &ParkedCall, json: &str) -> Markup {
    let button = html! { input type="hidden" name=(REQUEST_FIELD) value=(call.id); button.main { "Run it now" } };
    run_form(viewer, &call.tool, json, &call.id, &button)
}

/// Renders a form that runs a tool with the given arguments, without asking for confirmation again.
fn run_form(viewer: &Viewer, tool: &str, json: &str, key: &str, buttons: &Markup) -> Markup {
    html! {
        form.choices method="post" action=(viewer.url(&format!("/tools/{tool}"))) {
            (viewer.form_token())
            input type="hidden" name=(form::ALL_ARGUMENTS_FIELD) value=(json);
            input type="hidden" name=(CONFIRMATION_FIELD) value=(key);
            (buttons)
        }
    }
}

/// Renders the result of a trial call, with a link to its audit record.
fn result_card(viewer: &Viewer, result: &ToolResult, call_id: CallId) -> Markup {
    let body = match &result.content {
        // Pretty-print JSON only if it has no `structured` form. If it has one, parsing would round a number in it.
        Content::Json { text, structured: None } if text.len() <= MAX_SHOWN_RESULT_BYTES => {
            serde_json::from_str::<Value>(text).map_or_else(|_| text.clone(), |json| format!("{json:#}"))
        }
        Content::Text(text) | Content::Json { text, .. } => text.clone(),
        Content::Binary { media_type, base64 } => {
            format!("About {} bytes of {media_type}, which are not shown.", base64.len() / 4 * 3)
        }
        Content::Blocks { blocks, .. } => {
            let each = blocks.iter().map(|block| {
                block["text"].as_str().map_or_else(|| format!("(A block of the type {})", block["type"]), str::to_owned)
            });
            each.collect::<Vec<_>>().join("\n\n")
        }
    };
    let tone = match result.ending {
        Ending::NotSent(_) | Ending::Refused | Ending::NeedsInput | Ending::Failed(_) => "bad",
        Ending::Unknown(_) | Ending::Running => "warn",
        Ending::Done | Ending::DoneWithoutAnswer => "good",
    };
    html! {
        div.card.(tone) role="status" {
            p { strong { (text::ending(result.ending)) } }
            @if result.replay.is_some() { p { "This is the result of the same call before. It was not run again." } }
            pre { (text(&body[..body.floor_char_boundary(MAX_SHOWN_RESULT_BYTES)])) }
            @if body.len() > MAX_SHOWN_RESULT_BYTES { p.quiet { "Only the first 64 KiB are shown." } }
            @for note in &result.notes { p.prose { (text(note)) } }
            small { "Call " a href=(viewer.url(&format!("/audit?call_id={}", call_id.as_str()))) { (call_id.as_str()) } }
        }
    }
}
