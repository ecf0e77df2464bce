//! The page of one request, which tells its story and on which it is decided. Only a posted form decides.

use axum::body::Body;
use axum::extract::Path;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use serde_json::Value;
use toolberth_table::Consent;
use toolberth_table::json::parsed_size;
use toolberth_table::text::shortened;
use url::form_urlencoded;

use super::layout::{Section, refusal_page};
use super::text::{self, moment, outcome, person, risk, text};
use super::trial;
use super::viewer::{Fields, SignedInUser, Viewer, redirect};
use crate::backend::Ending;
use crate::front::web::HttpError;
use crate::front::web::request_steps::{Step, steps};
use crate::front::web::reviewer::{MAX_REASON_CHARACTERS, ReviewAction};
use crate::runtime::{Busy, inline, now_ms};
use crate::writes::approval::{Contents, RequestState, Story, format_time, legible};

const MAX_DESCRIPTION_CHARACTERS: usize = 300;

/// Serves the page of one request, to its requester or an approver.
pub async fn show(
    Path((_, id)): Path<(String, String)>,
    SignedInUser(viewer): SignedInUser,
) -> Result<Response, Response> {
    let problem = |error: HttpError| match error.status {
        StatusCode::NOT_FOUND => forgotten(&viewer, &id, &error),
        StatusCode::FORBIDDEN => viewer.problem(Section::Approvals, "This request is not for you", &error),
        _ => viewer.problem(Section::Approvals, "This request cannot be shown", &error),
    };
    let (story, contents) = viewer.reviewer().read(&id).await.map_err(problem)?;
    let details = details(&viewer, &story, contents.as_ref(), true).await.map_err(|busy| problem(busy.into()))?;
    let call = &story.call;
    let content = html! {
        h1 { (call.tool) " " (risk(call.risk)) }
        (description(&viewer, &story))
        (status_card(&viewer, &story, contents.as_ref()))
        (details)
        @if story.state().is_open() { (decision_form(&viewer, &story)) }
        h2 { "What has happened" }
        ol.rows { @for step in steps(&viewer.tenant, &story) { (step_row(&viewer, &step)) } }
    };
    Ok(viewer.page(Section::Approvals, &format!("Request to run {}", call.tool), &content))
}

/// The page of a request that is not kept, which leads to what the audit trail has of it.
fn forgotten(viewer: &Viewer, id: &str, error: &HttpError) -> Response {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("request", id).finish();
    let content = html! {
        h1 { "This request is not kept" }
        div.card {
            p { (error.message) }
            p { a href=(viewer.url(&format!("/audit?{query}"))) { "See its records in the audit trail" } }
        }
    };
    viewer.page_with(error.status, Section::Approvals, "This request is not kept", &content)
}

pub fn description(viewer: &Viewer, story: &Story) -> Markup {
    let whole = viewer.tenant.route_of(&story.call).map_or("", |route| &route.tool.spec.description);
    let start = shortened(whole, MAX_DESCRIPTION_CHARACTERS);
    html! {
        p.lead.prose { (text(&start)) }
        @if start != whole { details.more { summary { "This description is cut. Show all of it" } p.prose { (text(whole)) } } }
    }
}

/// Renders who has asked for what, with the whole arguments. Parsing those takes memory, and may wait for it.
pub async fn details(
    viewer: &Viewer,
    story: &Story,
    contents: Option<&Contents>,
    has_json: bool,
) -> Result<Markup, Busy> {
    let capacity = &viewer.tenant.capacity;
    let size = contents.map_or(0, |contents| parsed_size(contents.arguments.get().as_bytes()));
    let _charge = capacity.parsed_bodies.take(size, None).await?;
    let render = || {
        let call = &story.call;
        let arguments: Option<Value> =
            contents.and_then(|contents| serde_json::from_str(contents.arguments.get()).ok());
        let sent_to = viewer.tenant.route_of(call).zip(arguments.as_ref());
        let target =
            sent_to.and_then(|(route, arguments)| route.tool.endpoint.target_of(arguments)).or(story.target.clone());
        html! {
            div.card { dl.facts {
                div { dt { "Asked by" } dd { (person(call.caller_name.as_deref(), &call.caller)) } }
                div { dt { "Through" } dd { (person(call.application.as_deref(), call.client.as_deref().unwrap_or("An unnamed application"))) } }
                div { dt { "Call" } dd { strong { (text(target.as_deref().unwrap_or(&call.tool))) } small { "Version " (call.version) } } }
                @if story.state().is_open() {
                    div { dt { "Expires" } dd { strong { (moment(story.expires)) } small { (text::utc(&format_time(story.expires))) } } }
                }
            } }
            h2 { "Arguments" }
            div.card {
                @if let Some(arguments) = &arguments {
                    (text::arguments(arguments))
                    @if has_json { details.more { summary { "As JSON" } pre { (legible(arguments)) } } }
                } @else { p.quiet { "They are no longer kept, since the gateway's store needed the room." } }
            }
            @if let Some(claims) = contents.map(|contents| &contents.claims).filter(|claims| !claims.is_empty()) {
                h2 { "What the service is told of the caller" }
                div.card { (text::value(&serde_json::json!(claims))) }
            }
        }
    };
    capacity.cpu_queue.offload_if(size > inline::MAX_BODY_PARSED_BYTES, render).await
}

/// Renders how a request stands, and what happens next.
fn status_card(viewer: &Viewer, story: &Story, contents: Option<&Contents>) -> Markup {
    let call = &story.call;
    let is_own = viewer.reviewer().is_requester(call);
    let state = story.state();
    let last_run = story.last_run();
    let tone = match state {
        RequestState::Approved if last_run.is_none() => "good",
        RequestState::Ended(Some(Ending::Done | Ending::DoneWithoutAnswer)) => "good",
        RequestState::Denied | RequestState::Withdrawn | RequestState::Ended(Some(Ending::Failed(_))) => "bad",
        _ => "warn",
    };
    html! {
        div.card.(tone) role="status" {
            @if let Some(decision) = story.decision() {
                p { (outcome(story.state_name())) " It was " (decision.name(call.kind)) " by " strong { (text(decision.person())) } }
                @if let Some(reason) = &decision.reason { p.prose { (text(reason)) } }
            }
            p {
                @match (state, last_run) {
                    (RequestState::Running, _) => "The call is running.",
                    (RequestState::Ended(None), _) => "The call was sent, and how it ended is not known here.",
                    (_, Some((ending, status))) => { (text::ending(ending)) @if let Some(status) = status { " (HTTP " (status) ")" } "." },
                    (RequestState::Approved, None) => "It has not run yet.",
                    (RequestState::Pending, None) if call.kind == Consent::Confirm => "Your agent wants to make this call as you. It has not run.",
                    (RequestState::Pending, None) if is_own => "This call waits for a second person. Send them the address of this page.",
                    (RequestState::Pending, None) => "This call waits for approval. It has not run.",
                    (_, None) => "The call has not run.",
                }
                @match state {
                    RequestState::Approved if is_own && call.is_from_console() => {},
                    RequestState::Approved if last_run.is_some() => " That had no effect, so the same call may be made again until this expires.",
                    RequestState::Approved if is_own => " An agent that waits for it runs it now. If yours has stopped, tell it to make the call again.",
                    RequestState::Approved => " It runs once, when its caller next asks for it, which an agent that waits does within seconds. Reload to see that.",
                    RequestState::Expired => " The request has expired.",
                    RequestState::Ended(None | Some(Ending::Unknown(_))) => " Check at the service before it is made again.",
                    RequestState::Withdrawn if call.is_from_console() => {},
                    RequestState::Denied | RequestState::Withdrawn if now_ms() < story.expires => {
                        " The same call is refused until " (text::utc(&format_time(story.expires))) "."
                    },
                    _ => {},
                }
            }
            @if let Some(contents) = contents.filter(|_| is_own && state == RequestState::Approved && call.is_from_console()) {
                // A call that was tried in the console has no agent to make it again.
                (trial::run_approved_form(viewer, call, contents.arguments.get()))
            }
        }
    }
}

fn step_row(viewer: &Viewer, step: &Step) -> Markup {
    html! {
        li.row {
            div {
                (outcome(step.name))
                @if let Some(person) = step.by_name.or(step.by) { " by " strong { (text(person)) } }
                @if let Some(status) = step.backend_status { " HTTP " (status) }
                @if let Some(reason) = step.reason { div.prose { (text(reason)) } }
                @if let Some(note) = step.note { small { (note) } }
                @if let Some(id) = step.call_id { small { a href=(viewer.url(&format!("/audit?call_id={id}"))) { "Audit record " (id) } } }
            }
            small { (text::utc(&format_time(step.at))) }
        }
    }
}

/// Renders the form with the buttons that this viewer may press: approve, deny, confirm or withdraw.
fn decision_form(viewer: &Viewer, story: &Story) -> Markup {
    let is_pending = story.state() == RequestState::Pending;
    html! {
        form.card method="post" action=(viewer.url(&format!("/approvals/{}", story.call.id))) {
            (viewer.form_token())
            (reason_field())
            div.choices {
                @if !viewer.reviewer().is_requester(&story.call) {
                    @if is_pending { button.main name="verdict" value="approve" { "Approve" } }
                    button name="verdict" value="deny" { "Deny" }
                } @else {
                    @if is_pending && story.call.kind == Consent::Confirm { button.main name="verdict" value="confirm" { "Confirm" } }
                    button name="verdict" value="withdraw" { "Withdraw" }
                }
            }
        }
    }
}

/// The reason is a text area, since Enter in a one-line field would press the first button.
pub fn reason_field() -> Markup {
    html! { label { "Reason " span.quiet { "(optional)" } textarea name="reason" rows="2" maxlength=(MAX_REASON_CHARACTERS) {} } }
}

/// The decision and the reason in a posted form.
pub fn decision_in(form: &Fields) -> Result<(ReviewAction, Option<String>), HttpError> {
    let verdict = match form.get("verdict") {
        Some("approve") => ReviewAction::Approve,
        Some("deny") => ReviewAction::Deny,
        Some("confirm") => ReviewAction::Confirm,
        Some("withdraw") => ReviewAction::Withdraw,
        _ => return Err(HttpError::new(StatusCode::BAD_REQUEST, "The form names no decision.")),
    };
    Ok((verdict, form.trimmed("reason").map(|reason| reason.replace("\r\n", "\n"))))
}

/// Handles the posted form that approves, denies, confirms or withdraws a request.
pub async fn decide(
    Path((_, id)): Path<(String, String)>,
    SignedInUser(viewer): SignedInUser,
    body: Body,
) -> Result<Response, Response> {
    let form = viewer.read_form(body).await?;
    let refusal = |error: HttpError| match error.status {
        StatusCode::NOT_FOUND => forgotten(&viewer, &id, &error),
        StatusCode::SERVICE_UNAVAILABLE => {
            viewer.problem(Section::Approvals, "Check whether your decision was taken", &error)
        }
        _ => refusal_page(&viewer, "Your decision was not taken", &error, Some(&id)),
    };
    let (verdict, reason) = decision_in(&form).map_err(refusal)?;
    let decided = viewer.reviewer().decide(&id, verdict, reason, true).await.map_err(refusal)?;
    let page = viewer.url(&format!("/approvals/{}", decided.call.id));
    if verdict != ReviewAction::Confirm || !decided.state().is_open() {
        return Ok(redirect(&page));
    }
    let content = html! {
        h1 { "Confirmed" }
        p.card.good role="status" { strong { (decided.call.tool) } " may run once. Go back to your agent; if it has stopped, tell it to make the call again." }
        p { a href=(page) { "See what becomes of it" } }
    };
    Ok(viewer.page(Section::Approvals, "Confirmed", &content))
}
