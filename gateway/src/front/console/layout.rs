//! The frame around every page: the tenant, the sections, and who is signed in.

use std::sync::LazyLock;

use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};

use super::text::text;
use super::viewer::Viewer;
use crate::front::web::{HttpError, PageAssets};

static ASSETS: LazyLock<PageAssets> =
    LazyLock::new(|| PageAssets::new(include_str!("console.css"), include_str!("copy.js")));

/// A section of the console's navigation.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Approvals,
    Tools,
    Audit,
    Connect,
    Account,
}

impl Viewer {
    /// Responds 200 with `content` inside the console's header and navigation.
    pub fn page(&self, section: Section, title: &str, content: &Markup) -> Response {
        self.page_with(StatusCode::OK, section, title, content)
    }

    /// Responds with `status`, and with `content` inside the console's header and navigation.
    pub fn page_with(&self, status: StatusCode, section: Section, title: &str, content: &Markup) -> Response {
        let is_signed_in = self.session.is_some();
        let sections = [
            (Section::Approvals, "/approvals", "Approvals", is_signed_in),
            (Section::Tools, "/tools", "Tools", true),
            (Section::Audit, "/audit", "Audit", is_signed_in),
            (Section::Connect, "/connect", "Connect", true),
        ];
        let current = |own: Section| (own == section).then_some("page");
        let audited = &self.caller.audited;
        let name = audited.name.as_deref().or(audited.subject.as_deref());
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header {
                a.brand href=(self.url("")) { (self.tenant.name) }
                nav aria-label="Console" {
                    @for (own, page, words, _) in sections.into_iter().filter(|(.., is_shown)| *is_shown) {
                        a href=(self.url(page)) aria-current=[current(own)] { (words) }
                    }
                }
                @if let Some(name) = name {
                    a.person href=(self.url("/account")) aria-current=[current(Section::Account)] { (text(name.split(" (").next().unwrap_or(name))) }
                }
            }
            main #main { (content) }
        };
        ASSETS.respond(status, &format!("{title} · {} · Toolberth", self.tenant.name), &body)
    }

    /// Responds with a console page that shows an error's message, under the error's HTTP status.
    pub fn problem(&self, section: Section, title: &str, error: &HttpError) -> Response {
        self.page_with(error.status, section, title, &html! { h1 { (title) } p.card { (text(&error.message)) } })
    }
}

/// Renders the placeholder card that is shown in place of an empty list.
pub fn empty(title: &str, advice: &Markup) -> Markup {
    html! { div.card.empty { strong { (title) } p { (advice) } } }
}

/// Renders a block of text with a "Copy" button, which appears only if scripts run.
pub fn snippet(what: &str, text: &str) -> Markup {
    html! {
        div.snippet {
            pre { (text) }
            button.copy type="button" hidden aria-label={ "Copy " (what) } { "Copy" }
        }
    }
}

/// The page that says why something was not done to a request, and leads back to the one with this id, or else to the lists.
pub fn refusal_page(viewer: &Viewer, title: &str, error: &HttpError, id: Option<&str>) -> Response {
    let is_id = |id: &&str| id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let content = html! {
        h1 { (title) }
        p.card { (text(&error.message)) }
        @if let Some(id) = id.filter(is_id) { p { a href=(viewer.url(&format!("/approvals/{id}"))) { "See the request" } } }
        @else { p { a href=(viewer.url("/approvals")) { "Back to the approvals" } } }
    };
    viewer.page_with(error.status, Section::Approvals, title, &content)
}
