//! Who is looking at the console, and the forms that they send.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Redirect, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HOST};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use maud::{Markup, html};
use toolberth_table::{Authentication, is_loopback};
use url::{Url, form_urlencoded};

use super::sign_out;
use crate::call::CallRequest;
use crate::catalog::ServedTenant;
use crate::front::signin::{ConsoleCookie, OAuthRequest, console};
use crate::front::state::Gateway;
use crate::front::web::reviewer::Reviewer;
use crate::front::web::{HttpError, NamedTenant, Page, RequestBody, body, is_from_own_page};
use crate::identity::auth::Caller;
use crate::limits::BodyCharge;
use crate::policy::Activity;

/// An extractor for the user of the console: someone who has signed in, or anyone at all in an anonymous tenant.
pub struct Viewer {
    pub gateway: &'static Gateway,
    pub tenant: Arc<ServedTenant>,
    pub caller: Arc<Caller>,
    /// The request's sign-in context, and its cookie. `None` in an anonymous tenant.
    pub session: Option<(OAuthRequest, ConsoleCookie)>,
}

/// An extractor for a user of the console who has signed in.
pub struct SignedInUser(pub Viewer);

/// The fields of a query or a form.
pub struct Fields {
    values: HashMap<String, String>,
    /// The memory that is reserved for a form.
    pub charge: BodyCharge,
    /// Whether work on the fields must leave the serving threads.
    pub is_heavy: bool,
}

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self {
            values: form_urlencoded::parse(encoded).into_owned().collect(),
            charge: BodyCharge::default(),
            is_heavy: false,
        }
    }

    pub fn of_query(query: Option<String>) -> Self {
        Self::parse(query.unwrap_or_default().as_bytes())
    }

    /// A copy with only these fields.
    pub fn only(&self, kept: &[&str]) -> Self {
        let values = kept.iter().filter_map(|name| Some(((*name).to_owned(), self.get(name)?.to_owned())));
        Self { values: values.collect(), ..Self::of_query(None) }
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.to_owned(), value);
    }

    /// The query string with the fields named in `kept`, and with `changes` in place of any of them.
    pub fn link(&self, kept: &[&str], changes: &[(&str, &str)]) -> String {
        let kept = kept.iter().filter(|name| changes.iter().all(|(changed, _)| changed != *name));
        let pairs = kept.filter_map(|name| Some((*name, self.get(name)?))).chain(changes.iter().copied());
        let pairs = pairs.filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
    }

    /// Returns a field's value. An empty field counts as absent, since a browser also sends fields that were left
    /// blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Returns a field's value without surrounding white space, or `None` if nothing is left.
    pub fn trimmed(&self, name: &str) -> Option<&str> {
        self.get(name).map(str::trim).filter(|value| !value.is_empty())
    }
}

impl FromRequestParts<&'static Gateway> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &&'static Gateway) -> Result<Self, Response> {
        let named = NamedTenant::from_request_parts(parts, gateway).await;
        let tenant = named.and_then(NamedTenant::unless_faulty).map_err(console_unavailable_page)?;
        let headers = std::mem::take(&mut parts.headers);
        let Some(server) = tenant.auth.authorization_server.clone() else {
            return match tenant.spec.authentication {
                Authentication::Issuers(_) => Err(sign_in_setup_page(&tenant)),
                Authentication::Anonymous if is_dns_rebinding(&tenant, &headers) => Err(console_unavailable_page(
                    HttpError::new(StatusCode::FORBIDDEN, "Open the console at the gateway's own address."),
                )),
                Authentication::Anonymous => Ok(Self { gateway, tenant, caller: Arc::default(), session: None }),
            };
        };
        let is_reading = [Method::GET, Method::HEAD].contains(&parts.method);
        if !is_reading && !is_from_own_page(&headers, &server.public_url) {
            return Err(form_rejected_page("The form came from another site, or from a frame."));
        }
        let oauth = OAuthRequest { gateway, tenant: tenant.clone(), server, headers };
        match console::signed_in_user(&oauth).await {
            Ok(Some(user)) if let Err(blocked) = tenant.check_blocks(&user.caller, Activity::Oversight) => {
                let content = html! { p { (blocked) } (sign_out::button(&oauth)) };
                Err(Page { status: StatusCode::FORBIDDEN, title: "You are blocked".into(), content }.into_response())
            }
            Ok(Some(user)) => {
                Ok(Self { gateway, tenant, caller: Arc::new(user.caller), session: Some((oauth, user.cookie)) })
            }
            Ok(None) if is_reading => Err(redirect_to_sign_in(&oauth, parts)),
            Ok(None) => Err(form_rejected_page("You are not signed in to the console, or your session has ended.")),
            Err(error) => {
                let content = html! {
                    p { (error.description) }
                    p { "You are still signed in. " a href=(oauth.tenant.console_path("")) { "Try again" } }
                    (sign_out::button(&oauth))
                };
                let title = "The console cannot be shown".into();
                Err(Page { status: StatusCode::SERVICE_UNAVAILABLE, title, content }.into_response())
            }
        }
    }
}

impl FromRequestParts<&'static Gateway> for SignedInUser {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &&'static Gateway) -> Result<Self, Response> {
        let viewer = Viewer::from_request_parts(parts, gateway).await?;
        if viewer.session.is_some() { Ok(Self(viewer)) } else { Err(sign_in_setup_page(&viewer.tenant)) }
    }
}

impl Viewer {
    /// The URL of one of the console's pages, without the origin.
    pub fn url(&self, page: &str) -> String {
        self.tenant.console_path(page)
    }

    /// Builds the viewer's `CallRequest` for a tool, with no arguments yet.
    pub fn call_request<'a>(&'a self, tool: &'a str) -> CallRequest<'a> {
        CallRequest::new(&self.tenant, self.tenant.whole(), &self.caller, tool, serde_json::Value::Null)
    }

    /// Returns the viewer as a `Reviewer`, who reads and decides approval requests.
    pub fn reviewer(&self) -> Reviewer {
        Reviewer { pipeline: &self.gateway.pipeline, tenant: self.tenant.clone(), caller: self.caller.clone() }
    }

    pub fn may_read_whole_trail(&self) -> bool {
        self.caller.scopes.contains(self.tenant.spec.audit.reader_scope())
    }

    /// Renders the hidden input with the session's CSRF token. Every form that posts must hold it.
    pub fn form_token(&self) -> Markup {
        self.session.as_ref().map(|(_, cookie)| cookie.input()).unwrap_or_default()
    }

    /// A secret of this browser's session: its CSRF form token.
    pub fn browser_secret(&self) -> &str {
        self.session.as_ref().map_or("", |(_, cookie)| &cookie.form_token)
    }

    /// Reads a posted form, within limits on size, time and memory, and checks its CSRF token.
    pub async fn read_form(&self, body: Body) -> Result<Fields, Response> {
        let content_type = self.session.as_ref().and_then(|(oauth, _)| oauth.headers.get(CONTENT_TYPE));
        let reading = body::read_form(&self.gateway.config, &self.tenant.capacity, content_type, body).await;
        let RequestBody { text, charge, is_heavy } =
            reading.map_err(|error| nothing_done_page(error.status, &error.message))?;
        let form = Fields { charge, is_heavy, ..Fields::parse(&text) };
        if self.session.as_ref().is_some_and(|(_, cookie)| cookie.accepts(form.get(ConsoleCookie::FIELD))) {
            Ok(form)
        } else {
            Err(form_rejected_page("The form is from an earlier session, or is not the console's own."))
        }
    }
}

pub fn redirect(url: &str) -> Response {
    ([(CACHE_CONTROL, "no-store")], Redirect::to(url)).into_response()
}

fn redirect_to_sign_in(oauth: &OAuthRequest, parts: &Parts) -> Response {
    let asked = parts.uri.path_and_query().map_or("", |target| target.as_str());
    let page = asked.strip_prefix(&oauth.tenant.console_path("")).unwrap_or_default();
    redirect(&console::start_url(oauth, page, false))
}

/// Whether a request to a gateway on a loopback address has a `Host` that is not a loopback one. A web site can point
/// its own name at a loopback address, and then read what a gateway on that computer serves.
fn is_dns_rebinding(tenant: &ServedTenant, headers: &HeaderMap) -> bool {
    let is_local = |url: &str| Url::parse(url).is_ok_and(|url| is_loopback(&url));
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    is_local(&tenant.whole().url) && !is_local(&format!("http://{host}"))
}

fn console_unavailable_page(HttpError { status, message, .. }: HttpError) -> Response {
    Page { status, title: "The console cannot be shown".into(), content: html! { p { (message) } } }.into_response()
}

fn form_rejected_page(cause: &str) -> Response {
    nothing_done_page(StatusCode::FORBIDDEN, cause)
}

fn nothing_done_page(status: StatusCode, cause: &str) -> Response {
    let content = html! { p { (cause) } p { "Go back, load the page again, and repeat what you did." } };
    Page { status, title: "Nothing was done".into(), content }.into_response()
}

/// Renders the page that says that the tenant has no sign-in configured, and how its administrator can add it.
fn sign_in_setup_page(tenant: &ServedTenant) -> Response {
    let public_url = tenant.whole().url.trim_end_matches("mcp");
    let content = html! {
        p { "This page must know who you are, and the tenant " strong { (tenant.name) } " signs nobody in yet. Its administrator can change that:" }
        ol {
            li { "At the identity provider, register a client with the redirect URI " code { (public_url) "oauth/callback" } "." }
            li { "Put its secret in a Secret with the label " code { "toolberth.dev/credential: \"true\"" } ", in the operator's namespace." }
            li { "In the AgentTenant, list the provider in " code { "authentication.issuers" } ", and add beside that:" }
        }
        pre { "signIn:\n  clientId: toolberth\n  clientSecret:\n    name: login-client\n    key: secret" }
        p { "The manual's page " em { "Signing in" } " has the steps for each provider." }
    };
    Page { status: StatusCode::NOT_FOUND, title: "Add sign-in to use the console".into(), content }.into_response()
}
