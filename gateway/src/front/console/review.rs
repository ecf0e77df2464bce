//! The page on which an approver reads several requests in full, and decides them together.

use axum::body::Body;
use axum::extract::RawQuery;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use url::form_urlencoded;

use super::layout::{Section, refusal_page};
use super::request::{decision_in, description, details, reason_field};
use super::text::{badge, outcome, risk, text};
use super::viewer::{SignedInUser, Viewer};
use crate::front::web::HttpError;
use crate::front::web::reviewer::{ReviewAction, why_closed};
use crate::runtime::{Busy, Meter};
use crate::writes::approval::RequestState;

/// The most requests that one form decides. More than this, nobody reads.
pub const MAX_AT_ONCE: usize = 20;
/// How many times its length a page takes while it is put together.
const COPIES_OF_A_PAGE: usize = 6;

/// The ids without repeats, if their number is within the limit.
fn distinct<Id: AsRef<str>>(given: impl Iterator<Item = Id>) -> Result<Vec<String>, HttpError> {
    let mut ids: Vec<String> = Vec::new();
    for id in given {
        if ids.len() <= MAX_AT_ONCE && !ids.iter().any(|known| known == id.as_ref()) {
            ids.push(id.as_ref().to_owned());
        }
    }
    if (1..=MAX_AT_ONCE).contains(&ids.len()) {
        Ok(ids)
    } else {
        Err(HttpError::new(StatusCode::BAD_REQUEST, format!("Tick from 1 to {MAX_AT_ONCE} requests.")))
    }
}

/// Serves the requests that the query names, each as an `id`.
pub async fn show(RawQuery(query): RawQuery, SignedInUser(viewer): SignedInUser) -> Response {
    match review(&viewer, &query.unwrap_or_default()).await {
        Ok(content) => viewer.page(Section::Approvals, "Review requests", &content),
        Err(error) => refusal_page(&viewer, "These requests cannot be shown", &error, None),
    }
}

async fn review(viewer: &Viewer, query: &str) -> Result<Markup, HttpError> {
    let named = form_urlencoded::parse(query.as_bytes()).filter(|(field, _)| field == "id").map(|(_, id)| id);
    // The page can be many times as long as the arguments, so it is charged as it grows.
    let meter = Meter::new(Some(&viewer.tenant.capacity.answer_bytes));
    let mut sections = Vec::new();
    let mut shown = Vec::new();
    let mut left_out = Vec::new();
    for id in distinct(named)? {
        match section(viewer, &id).await {
            Ok(section) if !meter.admits(COPIES_OF_A_PAGE * section.0.len()) => return Err(Busy.into()),
            Ok(section) => {
                sections.push(section);
                shown.push(id);
            }
            Err(error) if error.status.is_server_error() => return Err(error),
            Err(error) => left_out.push((id, error)),
        }
    }
    Ok(html! {
        h1 { "Review " (shown.len()) @if shown.len() == 1 { " request" } @else { " requests" } }
        @for (id, error) in &left_out { p.card.warn { "Request " (text(&format!("{id:.64}"))) " is left out. " (text(&error.message)) } }
        @if shown.is_empty() { p { a href=(viewer.url("/approvals")) { "Back to the approvals" } } } @else {
            p.lead { "None of the calls below has run. The buttons at the end decide all of them." }
            @for section in sections { (section) }
            form.card method="post" action=(viewer.url("/approvals/review")) {
                (viewer.form_token())
                input type="hidden" name="ids" value=(shown.join(" "));
                (reason_field())
                div.choices {
                    button.main name="verdict" value="approve" { "Approve these " (shown.len()) }
                    button name="verdict" value="deny" { "Deny these " (shown.len()) }
                }
            }
        }
    })
}

/// Renders one request with its whole arguments, if it waits for this viewer's decision.
async fn section(viewer: &Viewer, id: &str) -> Result<Markup, HttpError> {
    let reviewer = viewer.reviewer();
    let (story, contents) = reviewer.read(id).await?;
    reviewer.check_may_give(ReviewAction::Approve, &story.call)?;
    if story.state() != RequestState::Pending {
        return Err(HttpError::new(StatusCode::CONFLICT, why_closed(&story)));
    }
    let details = details(viewer, &story, contents.as_ref(), false).await?;
    Ok(html! {
        section.request {
            h2 { a href=(viewer.url(&format!("/approvals/{id}"))) { (story.call.tool) } " " (risk(story.call.risk)) }
            (description(viewer, &story))
            (details)
        }
    })
}

/// Decides each request of the posted form on its own, and says what has come of each.
pub async fn decide(SignedInUser(viewer): SignedInUser, body: Body) -> Result<Response, Response> {
    let form = viewer.read_form(body).await?;
    let refusal = |error| viewer.problem(Section::Approvals, "Nothing was decided", &error);
    let (verdict, reason) = decision_in(&form).map_err(refusal)?;
    let ids = distinct(form.get("ids").unwrap_or_default().split_whitespace()).map_err(refusal)?;
    // A task of its own decides all of them, even if the approver's phone loses its connection halfway.
    let reviewer = viewer.reviewer();
    let deciding = viewer.gateway.pipeline.tasks.spawn(async move {
        let mut answers = Vec::new();
        for id in ids {
            answers.push(match reviewer.decide(&id, verdict, reason.clone(), true).await {
                Ok(story) => (id, Some(story), None),
                Err(error) => (id.clone(), reviewer.read(&id).await.ok().map(|(story, _)| story), Some(error)),
            });
        }
        answers
    });
    let answers = deciding.await.ok().flatten().unwrap_or_default();
    let content = html! {
        h1 { (answers.iter().filter(|(.., error)| error.is_none()).count()) " of " (answers.len()) " decided" }
        ul.rows { @for (id, story, error) in &answers { li {
            @let problem = html! { @if let Some(error) = error { div { (badge("bad", "Not decided")) " " (text(&error.message)) } } };
            @match story {
                Some(story) => a.row href=(viewer.url(&format!("/approvals/{}", story.call.id))) {
                    div { strong { (story.call.tool) } @if let Some(target) = &story.target { small { (text(target)) } } (problem) }
                    (outcome(story.state_name()))
                },
                None => div.row { div { strong { "Request " (text(&format!("{id:.64}"))) } (problem) } },
            }
        } } }
        p { a href=(viewer.url("/approvals")) { "Back to the approvals" } }
    };
    Ok(viewer.page(Section::Approvals, "Decisions", &content))
}
