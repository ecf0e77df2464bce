//! Runs the official MCP clients and servers.

use super::{MODERN, Process, Value, in_repository, json, program};

/// Each official client, in each era that it speaks.
pub const OFFICIAL_CLIENTS: [(&str, &str); 5] =
    [("node", "modern"), ("node", "legacy"), ("node", "v1"), ("python", "modern"), ("python", "legacy")];

pub struct OfficialClient {
    process: Process,
    answers: usize,
}

impl OfficialClient {
    pub async fn connect((runtime, era): (&str, &str), url: &str, token: &str) -> Self {
        let script =
            in_repository(if runtime == "node" { "tests/clients/client.mjs" } else { "tests/clients/client.py" });
        let process = Process::start(program(runtime).arg(script).args([url, era]).env("TOKEN", token));
        let mut client = Self { process, answers: 0 };
        assert_eq!(client.answer().await["version"], if era == "modern" { MODERN } else { "2025-11-25" });
        client
    }

    async fn answer(&mut self) -> Value {
        self.answers += 1;
        serde_json::from_str(&self.process.stdout.nth(self.answers - 1).await).unwrap()
    }

    async fn ask(&mut self, command: Value) -> Value {
        self.process.send_line(&command.to_string());
        self.answer().await
    }

    pub async fn list(&mut self) -> Value {
        self.ask(json!({"do": "list"})).await
    }

    pub async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask(json!({"do": "call", "name": name, "arguments": arguments})).await
    }

    pub async fn hears_of_a_change(&mut self) {
        assert_eq!(self.ask(json!({"do": "changed"})).await, json!({"changed": true}));
    }
}
