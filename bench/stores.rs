//! Valkey and PostgreSQL, and gateways that share them.

use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;
use crate::load::UNIQUE_KEY;
use crate::rig::{Rig, ticket_tool};

pub struct Stores {
    pub valkey: Valkey,
    pub postgres: Postgres,
    /// Gateways that share an audit chain need the same keys.
    data: TempDir,
}

impl Stores {
    /// Both put each change on disk before they answer, as the chart's Valkey does.
    pub async fn start() -> Self {
        Self { valkey: Valkey::start().await, postgres: Postgres::start().await, data: TempDir::new().unwrap() }
    }

    /// It serves 100 tools that read, and `note`, which writes.
    pub async fn gateway(&self) -> Rig {
        self.gateway_at(self.valkey.port, self.postgres.port).await
    }

    /// Each of its round trips to a store takes this much longer.
    pub async fn distant_gateway(&self, delay: Duration) -> Rig {
        self.gateway_at(delayed(self.valkey.port, delay).await, delayed(self.postgres.port, delay).await).await
    }

    async fn gateway_at(&self, valkey: u16, postgres: u16) -> Rig {
        let flags = [
            format!("--valkey-url=redis://:{VALKEY_PASSWORD}@127.0.0.1:{valkey}"),
            format!("--audit-url=postgres://audit@127.0.0.1:{postgres}/postgres"),
            format!("--data={}", self.data.path().display()),
        ];
        let rig = Rig::start((0..100).map(ticket_tool).chain([note_tool()]), &[&flags[0], &flags[1], &flags[2]]).await;
        let caller = rig.acme.with_claims(json!({"scope": "tickets:read"}));
        caller.call("note", json!({"id": "T-1", "text": "The first."})).await.success();
        rig
    }

    /// How many records the chain has, once it verifies.
    pub fn verified_records(&self) -> usize {
        let mut verify = toolberth();
        verify.args(["audit", "verify", "--audit-url", &self.postgres.url, "--data"]).arg(self.data.path());
        run(&mut verify, "").unwrap().split(' ').next().unwrap().parse().unwrap()
    }
}

/// As a tool that reads, it checks a scope, its arguments and a rate limit.
fn note_tool() -> Value {
    let text = json!({"type": "string", "maxLength": 200});
    let spec = json!({
        "description": "Add a note to a ticket.",
        "inputSchema": {"properties": {"text": text}},
        "backend": {"http": {"method": "POST", "path": "/queues/0/{id}/notes"}},
    });
    merged(ticket_tool(0), json!({"metadata": {"name": "note"}, "spec": spec}))
}

pub fn keyed_write(caller: &Endpoint) -> reqwest::RequestBuilder {
    caller.keyed("note", json!({"id": "T-1", "text": "Swapped the worn belt and tested it."}), UNIQUE_KEY)
}

/// As models send it: the gateway itself must tell a repeat, so each has a text of its own.
pub fn keyless_write(caller: &Endpoint) -> reqwest::RequestBuilder {
    caller.call_request("note", json!({"id": "T-1", "text": format!("Swapped belt {UNIQUE_KEY} and tested it.")}))
}

/// A port that leads to this one, and holds back all that the client sends.
async fn delayed(port: u16, delay: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, port, delay));
        }
    });
    own
}

async fn relay(client: TcpStream, port: u16, delay: Duration) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", port)).await?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_server, mut to_server) = server.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
    let (sender, mut under_way) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut bytes = Vec::with_capacity(1 << 16);
        while from_client.read_buf(&mut bytes).await.is_ok_and(|length| length > 0) {
            let _ = sender.send((tokio::time::Instant::now() + delay, bytes.split_off(0)));
        }
    });
    while let Some((arrival, bytes)) = under_way.recv().await {
        tokio::time::sleep_until(arrival).await;
        to_server.write_all(&bytes).await?;
    }
    Ok(())
}
