//! Tries a tool from its page. It is an ordinary call, and anything but a plain read asks first.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use maud::{Markup, html};
use serde_json::Value;
use toolberth_table::{Consent, Risk, Secret};

use super::form::{FieldError, Filled};
use super::layout::{Section, refusal_page};
use super::text::{self, risk, text};
use super::trial_result::result_card;
use super::viewer::{Fields, SignedInUser, Viewer, redirect};
use super::{form, linked_accounts, tool};
use crate::backend::{Cause, Content, Ending, ToolResult};
use crate::call::read_arguments;
use crate::call::{self, CallOutcome, CallRequest, IdempotencyKey, Refusal, Unsent};
use crate::credential::{CredentialError, Resumption};
use crate::front::web::HttpError;
use crate::front::web::reviewer::why_closed;
use crate::limits::BodyCharge;
use crate::policy::ArgumentError;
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
/// The name of the button that runs a call again that this session has sent before. Its value is a new idempotency key.
const AGAIN_BUTTON: &str = "again";

/// A tool call that a user makes from the console's "Try it" form.
#[derive(Clone, Copy)]
struct Trial<'a> {
    viewer: &'a Viewer,
    name: &'a str,
    json: &'a str,
    /// Whether the JSON was made from a field for each argument.
    is_from_fields: bool,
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
    let page = async |error, result| tool::page(&viewer, &name, &Filled { fields: &filled, error }, result).await;
    if filled.get(CHANGE_BUTTON).is_some() {
        return page(None, None).await;
    }
    let schema = route.map(|route| route.tool.spec.input_schema.value()).unwrap_or_default();
    let not_sent = |words: &str| {
        Some(html! { p.card.bad role="alert" { strong { "This call was not sent." } " " (text(words)) } })
    };
    let limit = viewer.gateway.config.max_body_bytes;
    let json = match form::read(&schema, &filled) {
        Ok(json) if json.len() <= limit => json,
        Ok(_) => {
            return page(
                None,
                not_sent(&format!("Its arguments may have {limit} bytes, and a file counts a third more.")),
            )
            .await;
        }
        Err(error) => {
            let notice = not_sent(&format!("Correct the field {}.", error.argument));
            return page(Some(error), notice).await;
        }
    };
    let trial = Trial {
        viewer: &viewer,
        name: &name,
        json: &json,
        is_from_fields: filled.get(form::ALL_ARGUMENTS_FIELD).is_none()
            || filled.get(form::FROM_FIELDS_FIELD).is_some(),
        key: filled.get(AGAIN_BUTTON).or(filled.get(CONFIRMATION_FIELD)),
        approval: filled.get(REQUEST_FIELD),
        charge: &filled.charge,
    };

    let mut flaw = None;
    if trial.key.is_none() {
        // The same arguments in the same session have the same key, so that Back and a second submission run nothing.
        let key = hex::encode(&Secret::digest_of([viewer.browser_secret(), &json].concat().as_bytes()).expose()[..16]);
        let mut draft = Trial { key: Some(&key), ..trial }.request();
        let is_read = route.is_some_and(|route| route.tool.spec.risk == Risk::Read);
        match call::check(&mut draft, None, |_, _| ())
            .await
            .and_then(|checked| Ok((checked.consent?, checked.fingerprint)))
        {
            Ok((None, _)) if is_read => {}
            Ok((consent, fingerprint)) => {
                let was_sent = fingerprint.is_known_repeat(&viewer.gateway.pipeline.store).await;
                return trial.ask_first(&draft, consent, &key, was_sent);
            }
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
    let error = field_error(&outcome);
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
            let resumption = Resumption::new(&name, &json, trial.is_from_fields);
            return linked_accounts::ask_to_link(&viewer, &destination, &resumption).await;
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
    page(error, Some(result_card(&viewer, &result, call_id))).await
}

/// The argument for which a call was refused, and why.
fn field_error(outcome: &CallOutcome) -> Option<FieldError> {
    let CallOutcome::Unsent(Unsent::Refused(Refusal::Arguments(ArgumentError::Invalid(misfit)))) = outcome else {
        return None;
    };
    let argument = misfit.argument.as_ref()?.split('/').next()?.to_owned();
    Some(FieldError { argument, words: misfit.words.clone() })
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

    /// Renders the page that asks the user to confirm a trial call. `checked` has the arguments as they would be sent.
    fn ask_first(&self, checked: &CallRequest, needed: Option<Consent>, key: &str, was_sent: bool) -> Response {
        let viewer = self.viewer;
        let own_risk = checked.route.map_or(Risk::Destructive, |route| route.tool.spec.risk);
        let schema = checked.route.map(|route| route.tool.spec.input_schema.value()).unwrap_or_default();
        let tone = if own_risk == Risk::Destructive { "danger" } else { "main" };
        let buttons = html! {
            @if was_sent {
                button.main { "Show its result" }
                button name=(AGAIN_BUTTON) value=(random_id()) { "Run it a second time" }
            } @else { button.(tone) { "Run " (self.name) } }
            button name=(CHANGE_BUTTON) value="yes" { "Change it" }
            a.cancel href=(viewer.url(&format!("/tools/{}", self.name))) { "Cancel" }
        };
        let title =
            if was_sent { format!("You have run {} already", self.name) } else { format!("Run {}?", self.name) };
        let content = html! {
            h1 { (title) " " (risk(own_risk)) }
            p.lead {
                @if was_sent { "It was sent with these very arguments since you signed in." } @else { "This is a real call, made as you. It has not run yet." }
                @if needed == Some(Consent::Approve) { " A second person must approve it first, and will be asked when you go on." }
            }
            div.card {
                (text::arguments(&form::for_review(&schema, &checked.arguments)))
                (run_form(viewer, self.name, &form::hidden(self.json, self.is_from_fields), key, &buttons))
            }
        };
        viewer.page(Section::Tools, &title, &content)
    }
}

/// Renders the "Run it now" button of an approved request with these arguments.
pub fn run_approved_form(viewer: &Viewer, call: &ParkedCall, json: &str) -> Markup {
    let button = html! { input type="hidden" name=(REQUEST_FIELD) value=(call.id); button.main { "Run it now" } };
    run_form(viewer, &call.tool, &form::hidden(json, false), &call.id, &button)
}

/// Renders a form that runs a tool with the given arguments, without asking for confirmation again.
fn run_form(viewer: &Viewer, tool: &str, arguments: &Markup, key: &str, buttons: &Markup) -> Markup {
    html! {
        form.choices method="post" action=(viewer.url(&format!("/tools/{tool}"))) enctype=(form::ENCODING) {
            (viewer.form_token())
            (arguments)
            input type="hidden" name=(CONFIRMATION_FIELD) value=(key);
            (buttons)
        }
    }
}
