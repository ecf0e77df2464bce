//! `toolberth login` and `logout`: a sign-in through the browser, whose tokens the other commands then use.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::{Method, Request, StatusCode, Uri};
use maud::html;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use toolberth_gateway::{Page, challenge_of, random_text};
use toolberth_operator::report::printable;

use crate::saved_login::{SavedLogin, SavedTokens};
use crate::tenant_url::{TenantUrl, form_urlencode};
use crate::{options, process};

const BROWSER_SIGN_IN_TIMEOUT: Duration = Duration::from_mins(15);
/// How long `toolberth login` waits for the browser to receive the result page, before it exits.
const RESULT_PAGE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct EndpointUrlArg {
    /// The tenant's endpoint, which ends in /t/TENANT/mcp, or a view's
    #[arg(value_parser = options::parse_http_url)]
    url: Uri,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    endpoint: EndpointUrlArg,
    /// Ask only for these scopes, separated by spaces [default: all that the tenant's tools, approvals and sessions need]
    #[arg(long, value_name = "SCOPES")]
    scope: Option<String>,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// The loopback port to which the browser comes back, as for `ssh -L` [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

/// The query parameters of the browser's OAuth redirect, and a channel for the page to answer it with.
type Callback = (HashMap<String, String>, oneshot::Sender<Page>);

pub async fn login(Args { endpoint, scope, no_browser, port }: Args) -> anyhow::Result<()> {
    let saved = SavedLogin::of(TenantUrl::new(&endpoint.url))?;
    let tenant = &saved.tenant;
    let metadata = fetch_openid_configuration(tenant).await?;
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await.context("cannot listen for the browser")?;
    let redirect_uri = format!("http://{}/callback", listener.local_addr()?);
    let client_id = register_oauth_client(tenant, &redirect_uri).await?;

    let state = random_text();
    let verifier = random_text();
    let query = form_urlencode(&[
        ("response_type", "code"),
        ("client_id", &client_id),
        ("redirect_uri", &redirect_uri),
        ("scope", &scope.clone().unwrap_or_else(|| all_scopes(&metadata))),
        ("state", &state),
        ("code_challenge", &challenge_of(&verifier)),
        ("code_challenge_method", "S256"),
        ("resource", &tenant.endpoint()),
    ]);
    open_sign_in_url(tenant.join(&format!("/oauth/authorize?{query}")), no_browser);

    let (sender, mut returns) = mpsc::channel::<Callback>(1);
    let (stop, stopped) = oneshot::channel::<()>();
    let server =
        axum::serve(listener, callback_router(state, sender)).with_graceful_shutdown(async { drop(stopped.await) });
    let server = tokio::spawn(server.into_future());
    let came_back = tokio::time::timeout(BROWSER_SIGN_IN_TIMEOUT, returns.recv()).await.ok().flatten();
    let (answer, page) = came_back.context("the browser did not come back within 15 minutes")?;

    let outcome = async {
        ensure!(answer.get("iss") == Some(&tenant.join("/oauth")), "the browser came back from another server");
        let refusal = || printable(answer.get("error_description").map_or("the sign-in was refused", String::as_str));
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", answer.get("code").with_context(refusal)?),
            ("code_verifier", &verifier),
            ("client_id", &client_id),
            ("redirect_uri", &redirect_uri),
        ];
        let issued = tenant.post_form("/oauth/token", &grant).await?.into_success()?;
        replace_saved_login(&saved, &SavedTokens::new(tenant, &client_id, &issued)?).await?;
        Ok(issued)
    };
    let outcome = outcome.await;
    let _ = page.send(result_page(&outcome));
    drop(stop);
    let _ = tokio::time::timeout(RESULT_PAGE_TIMEOUT, server).await;
    let issued = outcome?;
    let is_held = |asked: &str| issued["scope"].as_str().unwrap_or_default().split(' ').any(|held| held == asked);
    for missing in scope.iter().flat_map(|scope| scope.split_whitespace()).filter(|asked| !is_held(asked)) {
        eprintln!("warning: you do not have the scope {missing}");
    }
    process::print(&signed_in_message(tenant, &issued))
}

async fn fetch_openid_configuration(tenant: &TenantUrl) -> anyhow::Result<Value> {
    let answer = tenant.send_json(Request::builder(), "/oauth/.well-known/openid-configuration", None).await?;
    let metadata = answer.into_success().with_context(|| format!("cannot sign in at {}", tenant.endpoint()))?;
    let issuer = metadata["issuer"].as_str().unwrap_or_default();
    if issuer != tenant.join("/oauth") {
        bail!(
            "the gateway gives this tenant's endpoint as {}/mcp; use that URL",
            printable(issuer.trim_end_matches("/oauth"))
        );
    }
    Ok(metadata)
}

async fn register_oauth_client(tenant: &TenantUrl, redirect_uri: &str) -> anyhow::Result<String> {
    let client = json!({"client_name": "Toolberth command line", "redirect_uris": [redirect_uri]});
    let answer = tenant.send_json(Request::builder().method(Method::POST), "/oauth/register", Some(client)).await?;
    let registered = answer.into_success().context("the tenant does not accept this command as an application")?;
    Ok(registered["client_id"].as_str().context("the gateway gave no client id")?.to_owned())
}

/// Every scope that the tenant's OpenID configuration lists, staff scopes included, separated by spaces.
fn all_scopes(metadata: &Value) -> String {
    let lists = ["scopes_supported", "toolberth_staff_scopes"].map(|field| metadata[field].as_array());
    lists.into_iter().flatten().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

fn open_sign_in_url(url: String, no_browser: bool) {
    eprintln!("To sign in, open this address in a browser on this computer:\n\n{url}\n");
    if !no_browser {
        // Open the browser on a detached thread, since a text browser returns only when it is closed.
        std::thread::spawn(move || webbrowser::open(&url));
    }
}

/// The router for the loopback OAuth redirect. Any page or program may send a request to this port, so only a request
/// with the right `state` is passed on to `returns`.
fn callback_router(state: String, returns: mpsc::Sender<Callback>) -> Router {
    let handler = async move |Query(query): Query<HashMap<String, String>>| {
        if query.get("state") != Some(&state) {
            return Err(StatusCode::BAD_REQUEST);
        }
        let (sender, page) = oneshot::channel();
        returns.send((query, sender)).await.map_err(|_| StatusCode::GONE)?;
        page.await.map_err(|_| StatusCode::GONE)
    };
    Router::new().route("/callback", get(handler))
}

/// Saves new tokens, and revokes the login that they replace, which nobody could use or see the end of otherwise.
async fn replace_saved_login(saved: &SavedLogin, tokens: &SavedTokens) -> anyhow::Result<()> {
    let _lock = saved.lock().await?;
    let earlier = saved.read().ok().flatten();
    saved.write(tokens)?;
    if let Some(earlier) = earlier {
        let _ = revoke_tokens(&saved.tenant, &earlier).await;
    }
    Ok(())
}

async fn revoke_tokens(tenant: &TenantUrl, tokens: &SavedTokens) -> anyhow::Result<()> {
    let token = tokens.refresh_token.as_ref().unwrap_or(&tokens.access_token);
    let answer = tenant.post_form("/oauth/revoke", &[("token", token), ("client_id", &tokens.client_id)]).await?;
    ensure!(answer.status.is_success(), answer.problem());
    Ok(())
}

/// The page that tells the person in the browser whether the sign-in has succeeded.
fn result_page(outcome: &anyhow::Result<Value>) -> Page {
    let (title, words) = match outcome {
        Ok(_) => ("You are signed in", "You can close this tab, and go back to the terminal.".to_owned()),
        Err(error) => ("You are not signed in", format!("{error:#}")),
    };
    Page { status: StatusCode::OK, title: title.to_owned(), content: html! { p { (words) } } }
}

fn signed_in_message(tenant: &TenantUrl, issued: &Value) -> String {
    let token = issued["access_token"].as_str().unwrap_or_default();
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).unwrap_or_default();
    let text = |value: &Value| printable(value.as_str().filter(|text| !text.is_empty()).unwrap_or("none"));
    format!("Signed in to {} as {}.\nScopes: {}\n", tenant.endpoint(), text(&claims["sub"]), text(&issued["scope"]))
}

pub async fn logout(EndpointUrlArg { url }: EndpointUrlArg) -> anyhow::Result<()> {
    let saved = SavedLogin::of(TenantUrl::new(&url))?;
    let _lock = saved.lock().await?;
    let Some(tokens) = saved.read()? else {
        return process::print(&format!("Nobody is signed in to {}.\n", saved.tenant.endpoint()));
    };
    let revoked = revoke_tokens(&saved.tenant, &tokens).await;
    saved.remove()?;
    revoked
        .context("the tokens are deleted here, but the session goes on until `toolberth sessions revoke` ends it")?;
    process::print(&format!("Signed out of {}.\n", saved.tenant.endpoint()))
}
