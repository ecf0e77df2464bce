//! `toolberth approvals`: lists, shows and decides parked calls through a gateway's API.

use std::io::BufRead;

use anyhow::{Context, bail, ensure};
use http::Method;
use serde_json::{Value, json};
use toolberth_gateway::legible;

use crate::columns::{self, OutputFormat};
use crate::options::{self, RemoteEndpointArgs};
use crate::process;
use crate::tenant_url::{TenantUrl, form_urlencode};

/// The most requests that one command decides. More than this, nobody reads.
const MAX_AT_ONCE: usize = 20;

#[derive(clap::Args)]
pub struct ApprovalDecisionArgs {
    #[command(flatten)]
    remote: RemoteEndpointArgs,
    /// The request, as `list` gives it. Several, up to 20, are shown in full and decided once you answer yes
    #[arg(value_name = "ID", required = true, value_parser = options::parse_listed_id)]
    ids: Vec<String>,
    /// Recorded in the audit trail; the model is told the reason for a denial
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the calls that wait for you
    List {
        #[command(flatten)]
        remote: RemoteEndpointArgs,
        /// List your own requests instead, the latest first
        #[arg(long)]
        asked: bool,
        /// List the requests that you have decided instead, the latest first
        #[arg(long, conflicts_with = "asked")]
        decided: bool,
        /// A table, or JSON with more fields
        #[arg(long, short, value_enum, default_value_t)]
        output: OutputFormat,
    },
    /// Print a request with its exact arguments, and each step that it has taken
    Show {
        #[command(flatten)]
        remote: RemoteEndpointArgs,
        /// The request, as `list` gives it
        #[arg(value_parser = options::parse_listed_id)]
        id: String,
    },
    /// Let a call run once
    Approve(ApprovalDecisionArgs),
    /// Refuse a call
    Deny(ApprovalDecisionArgs),
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { remote, asked: true, output, .. } => list(&remote, "asked", output).await,
        Command::List { remote, decided: true, output, .. } => list(&remote, "decided", output).await,
        Command::List { remote, output, .. } => list(&remote, "waiting", output).await,
        Command::Show { remote, id } => print_json(&call_approvals_api(&remote, &format!("/{id}"), None).await?),
        Command::Approve(args) => decide(args, "approve").await,
        Command::Deny(args) => decide(args, "deny").await,
    }
}

/// Prints all pages of one of the API's lists.
async fn list(remote: &RemoteEndpointArgs, name: &str, output: OutputFormat) -> anyhow::Result<()> {
    let mut requests = Vec::new();
    let mut query = form_urlencode(&[("list", name)]);
    loop {
        let mut page = call_approvals_api(remote, &format!("?{query}"), None).await?;
        requests.append(page["approvals"].as_array_mut().context("the answer is no list")?);
        let Some(next) = page["next"].as_str() else { break };
        query = form_urlencode(&[("list", name), ("after", next)]);
    }
    if output == OutputFormat::Json {
        return print_json(&json!({"approvals": requests}));
    }
    let when: &[&str] = if name == "waiting" { &["expiresAt"] } else { &["requestedAt", "state"] };
    let fields = [&["id", "caller", "tool", "version", "risk"], when, &["callerName", "target"]].concat();
    process::print(&columns::table(&fields, &requests))
}

async fn decide(
    ApprovalDecisionArgs { remote, ids: given, reason }: ApprovalDecisionArgs,
    verb: &str,
) -> anyhow::Result<()> {
    let post =
        async |id: &str| call_approvals_api(&remote, &format!("/{id}/{verb}"), Some(json!({"reason": reason}))).await;
    if let [id] = &*given {
        return print_json(&post(id).await?);
    }
    ensure!(given.len() <= MAX_AT_ONCE, "decide at most {MAX_AT_ONCE} requests at once");
    let mut shown: Vec<&String> = Vec::new();
    let mut failures = 0;
    for id in &given {
        match call_approvals_api(&remote, &format!("/{id}"), None).await {
            Ok(_) if shown.contains(&id) => {}
            Ok(request)
                if request["state"] != "pending" && (verb, request["state"].as_str()) != ("deny", Some("approved")) =>
            {
                eprintln!("{id} is left out: its state is {}", legible(&request["state"]));
                failures += 1;
            }
            Ok(request) => {
                // The prompt and what it asks about go to the terminal, wherever stdout goes.
                eprintln!("{}", describe(&request));
                shown.push(id);
            }
            Err(error) => {
                eprintln!("{id} is left out: {error:#}");
                failures += 1;
            }
        }
    }
    ensure!(!shown.is_empty() && is_confirmed(verb, shown.len())?, "nothing was decided");
    for id in shown {
        match post(id).await {
            Ok(decided) => process::print(&format!("{id} {}\n", legible(&decided["state"]).trim_matches('"')))?,
            Err(error) => {
                eprintln!("{id} is not decided: {error:#}");
                failures += 1;
            }
        }
    }
    if failures > 0 {
        bail!("{failures} of the requests could not be decided");
    }
    Ok(())
}

/// A request as an approver needs to read it: who asks for what, and then the whole arguments.
fn describe(request: &Value) -> String {
    let heading = columns::table(
        &["id", "tool", "risk", "caller", "callerName", "application", "target"],
        std::slice::from_ref(request),
    );
    let claims = Some(&request["claims"]).filter(|claims| claims.as_object().is_some_and(|claims| !claims.is_empty()));
    let claims = claims.map(|claims| format!("The service is told of the caller: {}\n", legible(claims)));
    format!("{heading}{}\n{}", legible(&request["arguments"]), claims.unwrap_or_default())
}

fn is_confirmed(verb: &str, count: usize) -> anyhow::Result<bool> {
    eprint!("Type yes to {verb} the {count} shown above: ");
    let answer = std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn print_json(value: &Value) -> anyhow::Result<()> {
    process::print(&(legible(value) + "\n"))
}

async fn call_approvals_api(remote: &RemoteEndpointArgs, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
    let method = if body.is_some() { Method::POST } else { Method::GET };
    remote.token().await?.call_api(&TenantUrl::new(&remote.url), method, &format!("/approvals{path}"), body).await
}
