//! Two scripted agents, which give the demo a trail to search and a request to approve.
//!
//! They stand in for models. Their calls are real, and pass the gateway as any client's do.

use std::path::Path;

use anyhow::Context;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::mcp_request;
use crate::options::RemoteEndpointArgs;
use crate::process;

/// The client application that the agents' tokens name.
pub const CLIENT_ID: &str = "demo-agent";

/// An agent that acts for one person.
pub struct Agent(RemoteEndpointArgs);

impl Agent {
    pub fn new(endpoint: &str, token: &str, token_file: &Path) -> anyhow::Result<Self> {
        std::fs::write(token_file, token).context("cannot keep an agent's token")?;
        Ok(Self(RemoteEndpointArgs::with_token_file(endpoint.parse()?, token_file.to_owned())))
    }

    async fn call(&self, tool: &str, arguments: Value) -> anyhow::Result<()> {
        let params = json!({"name": tool, "arguments": arguments}).to_string();
        mcp_request::send(&self.0, "tools/call", &params).await.map(drop)
    }

    /// Asks to delete a work order, waits for a second person's decision, and prints how the call has ended. It
    /// prints `welcome` once the request is parked, so that no line of the calls before it follows.
    pub async fn delete_when_approved(&self, order: &str, welcome: String) -> anyhow::Result<()> {
        let arguments = RawValue::from_string(json!({"id": order}).to_string())?;
        let mut welcome = Some(welcome);
        let on_waiting = |_: &str| _ = welcome.take().map(|text| process::print(&text));
        let result = mcp_request::call_and_wait(&self.0, "workorder_delete", &arguments, json!({}), on_waiting).await?;
        let told = toolberth_operator::report::printable(result["content"][0]["text"].as_str().unwrap_or_default());
        let ending = if result["isError"] == true { "has not deleted" } else { "has deleted" };
        process::print(&format!("\nThe dispatcher's agent {ending} {order}. It was told: {told}\n\n"))
    }
}

/// Makes calls that end in several ways, so that the audit trail has questions to answer.
pub async fn work_a_shift(dispatcher: &Agent, technician: &Agent) -> anyhow::Result<()> {
    dispatcher.call("workorder_list", json!({})).await?;
    dispatcher.call("workorder_escalate", json!({"id": "WO-2003", "priority": 3})).await?;
    technician.call("workorder_get", json!({"id": "WO-2001"})).await?;
    // The service refuses this one, since the order is someone else's.
    technician.call("workorder_get", json!({"id": "WO-2002"})).await?;
    // The schema refuses the first of these. The second runs, and the rule on trial would have stopped it.
    technician.call("workorder_escalate", json!({"id": "WO-2001", "priority": "urgent"})).await?;
    technician.call("workorder_escalate", json!({"id": "WO-2001", "priority": 1})).await
}
