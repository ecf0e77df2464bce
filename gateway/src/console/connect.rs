//! The settings with which each common client reaches this tenant.

use axum::response::Response;
use maud::html;
use serde_json::json;

use super::layout::{Section, snippet};
use super::viewer::Viewer;

pub async fn show(viewer: Viewer) -> Response {
    let (name, url, signs_in) = (&*viewer.tenant.name, &viewer.tenant.whole().url, viewer.session.is_some());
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
                if signs_in { format!("If no browser opens, run: codex mcp login {name}") } else { String::new() }
            ),
            format!("codex mcp add {name} --url {url}"),
        ),
        ("Python", "With the package mcp.".to_owned(), python(url, signs_in)),
        (
            "TypeScript",
            format!(
                "With the package @modelcontextprotocol/client. {}",
                then("This goes through the command line, so first run: toolberth login ")
            ) + if signs_in { url } else { "" },
            typescript(url, signs_in),
        ),
    ];
    let content = html! {
        h1 { "Connect" }
        p.lead { "Your client needs only this address." @if signs_in { " It opens a browser for you to sign in." } }
        div.card { (snippet("the address", url)) }
        @for (client, advice, settings) in &clients {
            h2 { (client) }
            div.card { p.quiet { (advice) } (snippet(&format!("the settings for {client}"), settings)) }
        }
    };
    viewer.page(Section::Connect, "Connect", &content)
}

fn python(url: &str, signs_in: bool) -> String {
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

/// The SDK leaves opening a browser, and keeping tokens, to each application. `toolberth connect` does both.
fn typescript(url: &str, signs_in: bool) -> String {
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
