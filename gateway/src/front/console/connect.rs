//! The settings with which each common client reaches this tenant, or one of its views.

use axum::extract::RawQuery;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use serde_json::json;
use toolberth_table::{Risk, View};

use super::layout::{Section, snippet};
use super::text::badge;
use super::viewer::{Fields, Viewer};
use crate::catalog::ServedView;
use crate::front::web::HttpError;

/// Serves the "Connect" page: the MCP endpoint's URL, and settings to copy for each common client.
pub async fn show(RawQuery(query): RawQuery, viewer: Viewer) -> Response {
    let Some(view) = viewer.tenant.view(Fields::of_query(query).get("view")) else {
        let error = HttpError::new(StatusCode::NOT_FOUND, "This tenant has no such view.");
        return viewer.problem(Section::Connect, "Connect", &error);
    };
    let name = &view.name.iter().fold(viewer.tenant.name.to_string(), |tenant, view| format!("{tenant}-{view}"));
    let url = &view.url;
    let signs_in = viewer.session.is_some();
    let then = |words: &'static str| if signs_in { words } else { "" };
    let clients = [
        (
            "Claude Code",
            format!("Run this in a terminal. {}", then("Then type /mcp in Claude Code, and sign in.")),
            format!("claude mcp add --transport http {name} {url}"),
        ),
        (
            "VS Code",
            "Put this in .vscode/mcp.json, and start the server there.".to_owned(),
            format!("{:#}", json!({"servers": {name: {"type": "http", "url": url}}})),
        ),
        (
            "Cursor",
            "Put this in ~/.cursor/mcp.json, and turn the server on in Cursor's settings.".to_owned(),
            format!("{:#}", json!({"mcpServers": {name: {"url": url}}})),
        ),
        (
            "Codex",
            format!(
                "Run this in a terminal. {}",
                if signs_in {
                    format!(
                        "If no browser opens, run: codex mcp login {name} (and if the gateway cannot fetch its document, add \
                     --oauth-client-registration dcr)"
                    )
                } else {
                    String::new()
                }
            ),
            format!("codex mcp add {name} --url {url}"),
        ),
        (
            "Gemini CLI",
            format!(
                "Run this in a terminal. {}",
                if signs_in { format!("Then start gemini, and type: /mcp auth {name}") } else { String::new() }
            ),
            format!("gemini mcp add --scope user --transport http {name} {url}"),
        ),
        ("Python", "With the package mcp.".to_owned(), python_example(url, signs_in)),
        (
            "TypeScript",
            format!(
                "With the package @modelcontextprotocol/client. {}",
                then("This goes through the command line, so first run: toolberth login ")
            ) + if signs_in { url } else { "" },
            typescript_example(url, signs_in),
        ),
    ];
    let tenant = &viewer.tenant;
    let count = || tenant.views.iter().map(|view| tenant.listed_for(view, &viewer.caller).count()).collect::<Vec<_>>();
    let counts = match tenant.capacity.cpu_queue.offload_if(true, count).await {
        Ok(counts) => counts,
        Err(busy) => return viewer.problem(Section::Connect, "Connect", &busy.into()),
    };
    let content = html! {
        h1 { "Connect" }
        p.lead { "Your client needs only this address." @if signs_in { " It opens a browser for you to sign in." } }
        (view_selector(&viewer, view, &counts))
        div.card { (snippet("the address", url)) }
        @for (client, advice, settings) in &clients {
            h2 { (client) }
            div.card { p.quiet { (advice) } (snippet(&format!("the settings for {client}"), settings)) }
        }
    };
    viewer.page(Section::Connect, "Connect", &content)
}

/// Renders a link to the settings of each view. With a list to choose from, the settings below would be another view's until
/// the form was sent.
fn view_selector(viewer: &Viewer, chosen: &ServedView, counts: &[usize]) -> Markup {
    html! {
        ul.rows aria-label="Which tools" { @for (view, count) in viewer.tenant.views.iter().zip(counts) {
            @let is_chosen = view.name == chosen.name;
            li { a.row href={ "?view=" (view.name.as_deref().unwrap_or_default()) } aria-current=[is_chosen.then_some("page")] {
                div { @if let Some(name) = &view.name { strong { (name) } ": " (describe_view(&view.spec)) } @else { strong { "All of your tools" } } }
                @if is_chosen { (badge("good", "Shown below")) }
                small { (count) @if *count == 1 { " tool" } @else { " tools" } }
            } }
        } }
        p.quiet { "Many clients take only 40 to 128 tools. If you have more, choose a view that searches." }
    }
}

/// Describes a view in a phrase, such as "some tools that only read". The phrase names no tag, namespace or tool, since
/// the viewer may not be meant to know of those.
fn describe_view(view: &View) -> String {
    let is_part = [&view.tags, &view.namespaces, &view.tools].iter().any(|choices| !choices.is_empty());
    let tools = match view.max_risk {
        Some(Risk::Read) => "tools that only read",
        Some(Risk::Write) => "tools that destroy nothing",
        Some(Risk::Destructive) | None => "tools",
    };
    let how = if view.is_search { ", found by searching" } else { "" };
    format!("{} {tools}{how}", if is_part { "some" } else { "all" })
}

fn python_example(url: &str, signs_in: bool) -> String {
    let (import, auth) = if signs_in {
        ("from mcp.client.oauth import BrowserAuth\n", r#"auth=BrowserAuth("My agent"), "#)
    } else {
        ("", "")
    };
    format!(
        r#"import anyio, httpx2
from mcp import Client
{import}from mcp.client.streamable_http import streamable_http_client

async def main():
    url = "{url}"
    async with httpx2.AsyncClient({auth}timeout=60) as http:
        async with Client(streamable_http_client(url, http_client=http)) as client:
            print(await client.list_tools())

anyio.run(main)"#
    )
}

/// Returns sample TypeScript that connects to the MCP endpoint. With sign-in it goes through `toolberth connect`, since
/// the SDK leaves opening a browser and keeping tokens to each application.
fn typescript_example(url: &str, signs_in: bool) -> String {
    let (imports, transport) = if signs_in {
        (
            "{ Client } from \"@modelcontextprotocol/client\";\nimport { StdioClientTransport } from \"@modelcontextprotocol/client/stdio\"",
            r#"new StdioClientTransport({ command: "toolberth", args: ["connect", url] })"#,
        )
    } else {
        (
            r#"{ Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client""#,
            "new StreamableHTTPClientTransport(new URL(url))",
        )
    };
    format!(
        r#"import {imports};

const url = "{url}";
const client = new Client({{ name: "my-agent", version: "1" }});
await client.connect({transport});
console.log(await client.listTools());
await client.close();"#
    )
}
