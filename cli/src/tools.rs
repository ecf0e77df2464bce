//! `toolberth tools` and `toolberth call`: an endpoint's tools, as its MCP clients get them.

use anyhow::{Context, ensure};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolberth_operator::report::printable;
use toolberth_table::text::shortened;

use crate::columns::{self, OutputFormat};
use crate::mcp_request::{self, CALL_ID_META_KEY};
use crate::options::RemoteEndpointArgs;
use crate::process;

const MAX_DESCRIPTION_CHARS: usize = 80;

#[derive(clap::Args)]
pub struct ListToolsArgs {
    #[command(flatten)]
    remote: RemoteEndpointArgs,
    /// A table, or JSON with the schemas
    #[arg(long, short, value_enum, default_value_t)]
    output: OutputFormat,
}

#[derive(clap::Args)]
pub struct CallToolArgs {
    #[command(flatten)]
    remote: RemoteEndpointArgs,
    /// The tool's published name
    tool: String,
    /// The call's arguments
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = |text: &str| RawValue::from_string(text.to_owned()))]
    arguments: Box<RawValue>,
    /// Makes it safe to repeat the command: with the same key, a write runs once
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Wait through an approval, or for a job that the service has accepted, and then print the result
    #[arg(long)]
    wait: bool,
    /// The result's text, or all of it as JSON
    #[arg(long, short, value_enum, default_value_t)]
    output: OutputFormat,
}

pub async fn list(ListToolsArgs { remote, output }: ListToolsArgs) -> anyhow::Result<()> {
    let list = mcp_request::send(&remote, "tools/list", "{}").await?;
    if output == OutputFormat::Json {
        return process::print(&(toolberth_gateway::legible(&list) + "\n"));
    }
    let row = |tool: &Value| {
        let risk = match ["readOnlyHint", "destructiveHint"].map(|hint| tool["annotations"][hint] == true) {
            [true, _] => "Read",
            [false, false] => "Write",
            [false, true] => "Destructive",
        };
        let summary = tool["description"].as_str().unwrap_or_default().lines().next().unwrap_or_default();
        json!({"name": tool["name"], "version": tool["_meta"]["toolberth.dev/version"], "risk": risk, "description": shortened(summary, MAX_DESCRIPTION_CHARS)})
    };
    let rows: Vec<Value> = list["tools"].as_array().context("the answer is no list")?.iter().map(row).collect();
    process::print(&columns::table(&["name", "version", "risk", "description"], &rows))
}

pub async fn call(
    CallToolArgs { remote, tool, arguments, idempotency_key, wait, output }: CallToolArgs,
) -> anyhow::Result<()> {
    let meta = idempotency_key.map_or_else(|| json!({}), |key| json!({"toolberth.dev/idempotencyKey": key}));
    let result = if wait {
        let tell = |message: &str| eprintln!("{}", toolberth_gateway::for_people(message));
        mcp_request::call_and_wait(&remote, &tool, &arguments, meta, tell).await?
    } else {
        mcp_request::send(&remote, "tools/call", &mcp_request::call_params(&tool, &arguments, &meta)).await?
    };
    let text = match output {
        OutputFormat::Json => toolberth_gateway::legible(&result) + "\n",
        OutputFormat::Text => result["content"].as_array().into_iter().flatten().map(format_content_block).collect(),
    };
    let is_for_person = output == OutputFormat::Text && result["isError"] == true;
    process::print(&if is_for_person { toolberth_gateway::for_people(&text) } else { text })?;
    let call = result["_meta"][CALL_ID_META_KEY].as_str().map(printable);
    let named = call.as_ref().map_or("the call".to_owned(), |id| format!("call {id}"));
    ensure!(result["isError"] != true, "{named} has not succeeded");
    if result["_meta"]["toolberth.dev/replayed"] == true {
        eprintln!("This is an earlier call's result. Nothing has run again.");
    }
    eprintln!("Call {}", call.as_deref().unwrap_or("unknown"));
    Ok(())
}

/// Formats one content block of a tool's result for the terminal. Text keeps its lines and tabs, and can do nothing
/// else to a terminal.
fn format_content_block(block: &Value) -> String {
    let Some(text) = block["text"].as_str() else {
        return format!("(a block of the type {}; -o json prints it)\n", block["type"]);
    };
    text.lines().map(|line| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n").collect()
}
