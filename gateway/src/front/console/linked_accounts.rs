//! The pages on which people link and unlink their accounts at destinations.
//!
//! Each handler acts on the account of the person who is signed in, whatever the URL says. So a forwarded link can never
//! give its sender somebody else's account.

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, RawQuery};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use maud::{Markup, html};
use toolberth_outbound::oauth::ProviderError;

use super::form::{self, Filled};
use super::layout::Section;
use super::text::{badge, moment, text};
use super::viewer::{Fields, SignedInUser, Viewer, redirect};
use super::{sign_out, tool};
use crate::credential::{Account, AuthorizationResponse, LinkError, LinkedAccount, Resumption};
use crate::front::state::Gateway;
use crate::front::web::HttpError;
use crate::store::Store;
use crate::telemetry::Outcome;

/// The name of the form field that holds the tool to go back to.
const TOOL_FIELD: &str = "tool";

/// An extractor for the person who has signed in to the console, and their account at the path's destination.
pub struct AccountOwner {
    viewer: Viewer,
    account: Account,
}

impl FromRequestParts<&'static Gateway> for AccountOwner {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &&'static Gateway) -> Result<Self, Response> {
        let SignedInUser(viewer) = SignedInUser::from_request_parts(parts, gateway).await?;
        let Path((_, name)) =
            Path::<(String, String)>::from_request_parts(parts, gateway).await.map_err(IntoResponse::into_response)?;
        let Some(account) = accounts_of(&viewer).find(|account| account.destination.name == name) else {
            let error = HttpError::new(
                StatusCode::NOT_FOUND,
                "This tenant has no such destination at which you could link an account.",
            );
            return Err(viewer.problem(Section::Account, "There is nothing to link", &error));
        };
        Ok(Self { viewer, account })
    }
}

impl AccountOwner {
    fn store(&self) -> &Store {
        &self.viewer.gateway.pipeline.store
    }

    /// Writes an audit record that the account was linked or unlinked, or that linking was refused.
    async fn audit(&self, outcome: Outcome, reason: Option<String>) {
        let Viewer { gateway, tenant, caller, .. } = &self.viewer;
        gateway.pipeline.note_account(&tenant.name, &caller.audited, &self.account, outcome, reason).await;
    }

    fn error_page(&self, title: &str, error: &LinkError) -> Response {
        let status = match error {
            LinkError::Stale | LinkError::Declined(_) => StatusCode::FORBIDDEN,
            LinkError::Destination(_) => StatusCode::BAD_GATEWAY,
            LinkError::Store => StatusCode::SERVICE_UNAVAILABLE,
        };
        let content = html! {
            h1 { (title) }
            p.card.bad { (text(&error.to_string())) }
            @if matches!(error, LinkError::Declined("redirect_uri_mismatch") | LinkError::Destination(ProviderError::Refused(_))) {
                p.quiet { "For your administrator: the client there needs the redirect URI " code { (self.account.destination.redirect_uri) } "." }
            }
            p { a href=(account_page_url(&self.viewer, &self.account)) { "Back to " (self.account.destination.name) } }
        };
        self.viewer.page_with(status, Section::Account, title, &content)
    }

    /// Audits a failed attempt to link the account, and returns the error page.
    async fn refuse(&self, error: &LinkError) -> Response {
        if let LinkError::Destination(cause) = error {
            self.account.destination.warn(cause);
        }
        self.audit(Outcome::LinkRefused, Some(error.to_string())).await;
        // After Back, a browser comes with an answer that has been used.
        if matches!(error, LinkError::Stale)
            && matches!(self.account.grant_and_tokens(self.store()).await, Ok((Some(_), _)))
        {
            let content = html! {
                h1 { "Your account is linked already" }
                p.card { "This answer from " (self.account.destination.name) " has been used, or is not for this browser. It has changed nothing." }
                p { a href=(account_page_url(&self.viewer, &self.account)) { "See the link" } " or " a href=(self.viewer.url("/tools")) { "go to the tools" } }
            };
            return self.viewer.page_with(StatusCode::FORBIDDEN, Section::Account, "Linked already", &content);
        }
        self.error_page("Nothing was linked", error)
    }
}

/// Lists the viewer's account, linked or not, at each of the tenant's destinations that can be linked.
fn accounts_of(viewer: &Viewer) -> impl Iterator<Item = Account> {
    viewer
        .tenant
        .destinations
        .linkable()
        .filter_map(|destination| viewer.tenant.account_of(&viewer.caller, destination))
}

fn account_page_url(viewer: &Viewer, account: &Account) -> String {
    viewer.url(&format!("/accounts/{}", account.destination.name))
}

/// Renders the "Your linked accounts" section of the account page. It is empty if there is no destination to link.
pub async fn list(viewer: &Viewer) -> Markup {
    let cards =
        futures::future::join_all(accounts_of(viewer).map(async |account| card(viewer, &account, None, None).await))
            .await;
    html! { @if !cards.is_empty() { h2 { "Your linked accounts" } @for card in cards { (card) } } }
}

/// Renders one account's card: whether it is linked, and how to link and unlink it. Only a card that shows the `asked`
/// scopes has the button to link. Any other leads to the account's own page, since those may take discovery.
async fn card(
    viewer: &Viewer,
    account: &Account,
    asked: Option<Result<Vec<String>, LinkError>>,
    resumption: Option<&Resumption>,
) -> Markup {
    let name = &account.destination.name;
    let page = account_page_url(viewer, account);
    let store = &viewer.gateway.pipeline.store;
    let Ok((grant, has_tokens)) = account.grant_and_tokens(store).await else {
        return html! { p.card.bad { (name) ": " (LinkError::Store) } };
    };
    let action = format!("Link {name}{}", if grant.is_some() { " again" } else { "" });
    html! {
        div.card {
            p { strong { (name) } " " @if grant.is_some() { (badge("good", "Linked")) } @else { (badge("warn", "Not linked")) } }
            dl.facts {
                div { dt { "At" } dd { (text(&account.destination.client.spec.url)) } }
                @if let Some(Ok(asked)) = &asked { div { dt { "It asks for" } dd { (scope_list(asked)) } } }
                @if let Some(grant) = &grant { (facts_of(grant)) }
            }
            @if let Some(Err(error)) = &asked { p.bad { "No new link can be made. " (text(&error.to_string())) } }
            form.choices method="post" action=(page) {
                (viewer.form_token())
                @if let Some(Resumption { tool, json, is_from_fields }) = resumption {
                    input type="hidden" name=(TOOL_FIELD) value=(tool);
                    (form::hidden(json, *is_from_fields))
                }
                @match asked {
                    Some(Ok(_)) => button.main[grant.is_none()] { (action) },
                    Some(Err(_)) => {},
                    None => a href=(page) { (action) },
                }
                @if has_tokens { button formaction={ (page) "/unlink" } { "Unlink " (name) } }
            }
        }
    }
}

fn facts_of(grant: &LinkedAccount) -> Markup {
    html! {
        @if let Some(scopes) = &grant.scopes { div { dt { "You have allowed" } dd { (scope_list(&scopes.granted)) } } }
        div { dt { "Linked" } dd { (moment(grant.linked)) } }
        @if let Some(end) = grant.ends() {
            div { dt { "Ends" } dd { (moment(end)) ", since the destination gave no way to renew it" } }
        }
    }
}

fn scope_list(scopes: &[String]) -> Markup {
    if scopes.is_empty() {
        html! { "No named scope: the destination's defaults" }
    } else {
        text(&scopes.join(", "))
    }
}

/// Serves the page for linking the user's account at one destination. It refuses a URL that was made for someone else.
pub async fn show(holder: AccountOwner, RawQuery(query): RawQuery) -> Response {
    let AccountOwner { viewer, account } = &holder;
    let query = Fields::of_query(query);
    let you = name_of(viewer);
    if query.get("for").is_some_and(|mark| mark != account.mark()) {
        holder.audit(Outcome::LinkRefused, Some("The link was made for someone else.".into())).await;
        let content = html! {
            h1 { "This link is for someone else" }
            p.card.bad { "You are signed in as " (you) ", and the call that gave this link was not yours. Nothing was linked." }
            p { "If you made it under another name, sign out, use that account, and open the link again." }
            @if let Some((oauth, _)) = &viewer.session { (sign_out::button(oauth)) }
        };
        return viewer.page_with(StatusCode::FORBIDDEN, Section::Account, "This link is for someone else", &content);
    }
    account_page(viewer, account, None).await
}

/// The page for a person whose call from the console needs an account that is not linked.
pub async fn ask_to_link(viewer: &Viewer, destination: &str, resumption: &Resumption) -> Response {
    match accounts_of(viewer).find(|account| account.destination.name == destination) {
        Some(account) => account_page(viewer, &account, Some(resumption)).await,
        None => redirect(&viewer.url(&format!("/accounts/{destination}"))),
    }
}

fn name_of(viewer: &Viewer) -> Markup {
    let audited = &viewer.caller.audited;
    text(audited.name.as_deref().or(audited.subject.as_deref()).unwrap_or_default())
}

async fn account_page(viewer: &Viewer, account: &Account, resumption: Option<&Resumption>) -> Response {
    let (name, you) = (&account.destination.name, name_of(viewer));
    let asked = account.link_request(&viewer.gateway.pipeline.store).await.map(|request| request.all_scopes());
    let title = format!("Your account at {name}");
    let content = html! {
        h1 { (title) }
        p.lead { "You are signed in as " (you) ". While this is linked, this tenant's tools for " (name) " act there as you, from any application that you connect." }
        @if let Some(Resumption { tool, json, .. }) = resumption { p.card.warn {
            (text(tool)) " has not run, since it needs this link. Afterwards you come back to its form."
            @if json.is_empty() { " What you have entered is too large to keep, so it will be empty." }
        } }
        (card(viewer, account, Some(asked), resumption).await)
        p.quiet { "While it is linked, you can go back to your application and ask again. Unlinking deletes the gateway's tokens; to end the permission itself, revoke it at " (name) " too." }
    };
    viewer.page(Section::Account, &title, &content)
}

/// Starts linking an account, by redirecting to the destination's OAuth authorization endpoint.
pub async fn link(holder: AccountOwner, body: Body) -> Result<Response, Response> {
    let fields = holder.viewer.read_form(body).await?;
    let json = fields.get(form::ALL_ARGUMENTS_FIELD).unwrap_or_default();
    let resumption =
        fields.get(TOOL_FIELD).map(|tool| Resumption::new(tool, json, fields.get(form::FROM_FIELDS_FIELD).is_some()));
    match holder.account.begin_link(holder.store(), holder.viewer.browser_secret(), resumption).await {
        Ok(url) => Ok(redirect(url.as_str())),
        Err(error) => Err(holder.refuse(&error).await),
    }
}

/// Handles the OAuth redirect back from a destination, and finishes linking the account. It runs in a task of its own,
/// so that no link is made without its audit record.
pub async fn callback(holder: AccountOwner, RawQuery(query): RawQuery) -> Response {
    let task = holder.viewer.gateway.pipeline.tasks.spawn(async move {
        let query = Fields::of_query(query);
        let answer = AuthorizationResponse {
            state: query.get("state"),
            code: query.get("code"),
            error: query.get("error"),
            issuer: query.get("iss"),
        };
        let (grant, resumption) = match holder.account.finish_link(holder.store(), holder.viewer.browser_secret(), answer).await {
            Ok(linked) => linked,
            Err(error) => return holder.refuse(&error).await,
        };
        let granted = grant.scopes.map(|scopes| scopes.granted.join(" ")).filter(|list| !list.is_empty());
        holder.audit(Outcome::AccountLinked, granted.map(|list| format!("With the scopes {list:.2000}."))).await;
        let Some(Resumption { tool, json, is_from_fields }) = resumption else {
            return redirect(&account_page_url(&holder.viewer, &holder.account));
        };
        let mut fields = Fields::of_query(None);
        fields.set(form::ALL_ARGUMENTS_FIELD, json);
        fields.set(form::FROM_FIELDS_FIELD, if is_from_fields { "yes" } else { "" }.into());
        let notice = html! { p.card.good role="status" { "Your account at " (holder.account.destination.name) " is linked. The call has not run yet." } };
        Box::pin(tool::page(&holder.viewer, &tool, &Filled { fields: &fields, error: None }, Some(notice))).await
    });
    task.await.ok().flatten().unwrap_or_else(|| StatusCode::SERVICE_UNAVAILABLE.into_response())
}

pub async fn unlink(holder: AccountOwner, body: Body) -> Result<Response, Response> {
    holder.viewer.read_form(body).await?;
    let task = holder.viewer.gateway.pipeline.tasks.spawn(async move {
        match holder.account.unlink(holder.store()).await {
            Ok(true) => holder.audit(Outcome::AccountUnlinked, None).await,
            Ok(false) => {}
            Err(away) => return holder.error_page("It is still linked", &away.into()),
        }
        redirect(&account_page_url(&holder.viewer, &holder.account))
    });
    task.await.ok().flatten().ok_or_else(|| StatusCode::SERVICE_UNAVAILABLE.into_response())
}
