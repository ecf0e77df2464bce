//! The lists of requests: those that wait for the viewer, and those that they have made or decided.

use axum::extract::RawQuery;
use axum::response::Response;
use maud::{Markup, html};
use toolberth_table::Consent;
use url::form_urlencoded;

use super::layout::{Section, empty};
use super::review::MAX_AT_ONCE;
use super::text::{ending, moment, outcome, risk, text};
use super::viewer::{Fields, SignedInUser, Viewer};
use crate::front::web::HttpError;
use crate::front::web::reviewer::{ReviewAction, ReviewList};
use crate::writes::approval::{List, ListPage, Story};

const WAITING_PER_PAGE: usize = 50;
const HISTORY_PER_PAGE: usize = 20;

/// Serves the approvals page. Each list has a field in the query, which says after which entry it starts.
pub async fn list(RawQuery(query): RawQuery, SignedInUser(viewer): SignedInUser) -> Response {
    match lists(&viewer, &Fields::of_query(query)).await {
        Ok(content) => viewer.page(Section::Approvals, "Approvals", &content),
        Err(error) => viewer.problem(Section::Approvals, "Approvals", &error),
    }
}

async fn lists(viewer: &Viewer, query: &Fields) -> Result<Markup, HttpError> {
    let reviewer = viewer.reviewer();
    let is_approver = reviewer.check_scopes(None).is_ok();
    let of_approver = async |list, field, length| {
        if is_approver { reviewer.list(list, query.get(field), length).await } else { Ok(ListPage::default()) }
    };
    let mut waiting = of_approver(ReviewList::Waiting, "waiting", WAITING_PER_PAGE).await?;
    waiting.stories.retain(|story| reviewer.check_may_give(ReviewAction::Approve, &story.call).is_ok());
    let decided = of_approver(ReviewList::Decided, "decided", HISTORY_PER_PAGE).await?;
    let mut asked = reviewer.list(ReviewList::Asked, query.get("asked"), HISTORY_PER_PAGE).await?;
    let subject = viewer.caller.signature().subject;
    let is_confirmation = |story: &Story| story.call.kind == Consent::Confirm;
    let unconfirmed =
        reviewer.queue().await?.page(List::PendingOf(&subject), None, WAITING_PER_PAGE, is_confirmation).await?.stories;
    asked.stories.retain(|story| unconfirmed.iter().all(|other| other.call.id != story.call.id));
    let can_choose = waiting.stories.len() > 1;
    Ok(html! {
        h1 { "Approvals" }
        p.lead { "Some calls run only once a person has agreed to them." }
        h2 { "Waiting for you" }
        @if !unconfirmed.is_empty() { (rows(viewer, &unconfirmed, false)) }
        @if can_choose {
            form action=(viewer.url("/approvals/review")) {
                (rows(viewer, &waiting.stories, true))
                p { button { "Review the ticked ones" } small { "Up to " (MAX_AT_ONCE) " at once." } }
            }
        }
        @else if !waiting.stories.is_empty() { (rows(viewer, &waiting.stories, false)) }
        @else if unconfirmed.is_empty() && waiting.next.is_none() {
            (empty(if query.get("waiting").is_some() { "Nothing more waits for you" } else { "Nothing waits for you" }, &html! {
                @if is_approver { "Calls that you may approve will appear here." }
                @else { "Approving other people's calls takes the scope " code { (viewer.tenant.spec.approval.approver_scope) } "." }
            }))
        }
        (link_to_next(&waiting, "waiting", "More that wait"))
        h2 #asked { "Asked by you" }
        @if asked.stories.is_empty() { (empty("You have no requests", &html! { "One stays here until a day after its end." })) }
        @else { (rows(viewer, &asked.stories, false)) }
        (link_to_next(&asked, "asked", "Older ones that you asked"))
        @if !decided.stories.is_empty() { h2 #decided { "Decided by you" } (rows(viewer, &decided.stories, false)) }
        (link_to_next(&decided, "decided", "Older ones that you decided"))
    })
}

fn link_to_next(page: &ListPage, field: &str, words: &str) -> Markup {
    html! {
        @if let Some(next) = &page.next {
            @let query = form_urlencoded::Serializer::new(String::new()).append_pair(field, &next.to_string()).finish();
            p { a href={ "?" (query) "#" (field) } { (words) } }
        }
    }
}

fn rows(viewer: &Viewer, stories: &[Story], has_boxes: bool) -> Markup {
    html! {
        ul.rows {
            @for story @ Story { call, target, expires, .. } in stories {
                @let caller = call.caller_name.as_ref().unwrap_or(&call.caller);
                li.ticked[has_boxes] {
                    @if has_boxes {
                        label { input type="checkbox" name="id" value=(call.id) aria-label={ "Review " (call.tool) " by " (caller) }; }
                    }
                    a.row href=(viewer.url(&format!("/approvals/{}", call.id))) {
                        div {
                            strong { (call.tool) } " " (risk(call.risk))
                            @if let Some(target) = target { small { (text(target)) } }
                            @if let Some((run, status)) = story.last_run().filter(|(run, _)| run.is_error()) {
                                small { (ending(run)) @if let Some(status) = status { " (HTTP " (status) ")" } }
                            }
                            small { (text(caller)) " · " (moment(call.requested)) }
                        }
                        @if story.state().is_open() { small { "Expires " (moment(*expires)) } }
                        (outcome(story.state_name()))
                    }
                }
            }
        }
    }
}
