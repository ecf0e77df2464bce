//! `toolberth approvals`: lists, shows and decides parked calls through a gateway's API.

use std::time::Duration;

use anyhow::{Context, bail};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, Request};
use serde_json::{Value, json};
use toolberth_operator::report::printable;
use toolberth_outbound::{Client, Destination};

use crate::columns::{self, Output};
use crate::options::Remote;
use crate::process;

const MAX_ANSWER_BYTES: usize = 128 << 20;

#[derive(clap::Args)]
pub struct One {
    #[command(flatten)]
    remote: Remote,
    /// The request, as `list` gives it
    #[arg(value_parser = id)]
    id: String,
}

#[derive(clap::Args)]
pub struct Decision {
    #[command(flatten)]
    request: One,
    /// Recorded in the audit trail; the model is told the reason for a denial
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the calls that wait for you
    List {
        #[command(flatten)]
        remote: Remote,
        /// A table, or JSON with the arguments
        #[arg(long, short, value_enum, default_value_t)]
        output: Output,
    },
    /// Print a call with its exact arguments
    Show(One),
    /// Let a call run once
    Approve(Decision),
    /// Refuse a call
    Deny(Decision),
}

fn id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_id.then(|| text.to_owned()).ok_or("expected an id as `toolberth approvals list` prints it")
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    let verb = if matches!(command, Command::Approve(_)) { "approve" } else { "deny" };
    let answer = match command {
        Command::List { remote, output } => {
            let list = ask(&remote, "", None).await?;
            if output == Output::Text {
                let fields = ["id", "caller", "tool", "version", "risk", "expiresAt"];
                return process::print(&columns::table(
                    &fields,
                    list["approvals"].as_array().context("the answer is no list")?,
                ));
            }
            list
        }
        Command::Show(One { remote, id }) => ask(&remote, &format!("/{id}"), None).await?,
        Command::Approve(Decision { request, reason }) | Command::Deny(Decision { request, reason }) => {
            ask(&request.remote, &format!("/{}/{verb}", request.id), Some(json!({"reason": reason}))).await?
        }
    };
    process::print(&(toolberth_gateway::legible(&answer) + "\n"))
}

async fn ask(remote: &Remote, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
    let url = format!("{}/approvals{path}", remote.url.to_string().trim_end_matches('/').trim_end_matches("/mcp"));
    let token = remote
        .token
        .get()
        .await?
        .header()
        .await
        .map_err(anyhow::Error::msg)?
        .context("set TOOLBERTH_TOKEN, or give --token-file")?;
    let request = Request::builder().method(if body.is_some() { Method::POST } else { Method::GET }).uri(&url);
    let (request, body) = (
        request.header(AUTHORIZATION, token).header(CONTENT_TYPE, "application/json"),
        body.map(|body| body.to_string()).unwrap_or_default(),
    );
    let fetched = Client::new(&Destination::default())
        .fetch(request, body.into(), MAX_ANSWER_BYTES, Duration::from_secs(30))
        .await;
    let (status, bytes) = fetched.with_context(|| format!("no answer from {url}"))?;
    match serde_json::from_slice::<Value>(&bytes) {
        Ok(answer) if status.is_success() => Ok(answer),
        answer => bail!(
            "{status}: {}",
            printable(
                answer.unwrap_or_default()["error"]["message"].as_str().unwrap_or("this is no Toolberth endpoint")
            )
        ),
    }
}
