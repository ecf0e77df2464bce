//! `toolberth serve` on a temporary file.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Backend, Endpoint, Process, Value, documents, eventually, get, toolberth};

/// `toolberth serve` on a file, with a recording backend in place of the Service `orders`.
pub struct Served {
    pub process: Process,
    pub backend: Backend,
    pub address: String,
    pub acme: Endpoint,
    pub admin: String,
    folder: TempDir,
}

impl Served {
    pub async fn start(resources: &[Value]) -> Self {
        Self::start_with(resources, &[]).await
    }

    pub async fn start_with(resources: &[Value], flags: &[&str]) -> Self {
        Self::start_by(Process::start, resources, flags).await
    }

    pub async fn start_by(start: impl FnOnce(&mut Command) -> Process, resources: &[Value], flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let backend = Backend::start().await;
        std::fs::write(folder.path().join("resources.yaml"), documents(resources)).unwrap();
        Self::launch(start, folder, backend, flags).await
    }

    /// Kills the process, and starts another with the same file and backend.
    pub async fn restart(self, flags: &[&str]) -> Self {
        drop(self.process);
        Self::launch(Process::start, self.folder, self.backend, flags).await
    }

    async fn launch(
        start: impl FnOnce(&mut Command) -> Process,
        folder: TempDir,
        backend: Backend,
        flags: &[&str],
    ) -> Self {
        let process = start(
            toolberth()
                .args(["serve", "--log-level=trace", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"])
                .args(["--service", &format!("orders={}", backend.address), "-f"])
                .arg(folder.path())
                .args(flags),
        );
        let address = process.address("MCP").await;
        let admin = process.address("metrics and probes").await;
        Self { acme: Endpoint::new(&address, "acme"), process, backend, address, admin, folder }
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("resources.yaml")
    }

    /// Rewrites the file, and returns once that has taken effect.
    pub async fn reload(&self, resources: &[Value]) {
        self.write_beside("resources.yaml", resources).await;
    }

    /// Writes a file in the served folder, and returns once that has taken effect.
    pub async fn write_beside(&self, name: &str, resources: &[Value]) {
        let reloads = self.process.stderr.count("reloaded");
        let draft = self.folder.path().join(".draft");
        std::fs::write(&draft, documents(resources)).unwrap();
        std::fs::rename(draft, self.folder.path().join(name)).unwrap();
        eventually("a reload", async || self.process.stderr.count("reloaded") > reloads).await;
    }

    pub fn assertion_issuer(&self) -> String {
        format!("http://{}/t/acme", self.address)
    }

    pub fn endpoint(&self, tenant: &str) -> Endpoint {
        Endpoint::new(&self.address, tenant)
    }

    pub async fn audit_line(&self, index: usize) -> Value {
        serde_json::from_str(&self.process.stdout.nth(index).await).unwrap()
    }

    pub async fn has_connections(&self, count: usize) {
        let series = format!("toolberth_connections {count}\n");
        eventually(&series, async || self.metrics().await.contains(&series)).await;
    }

    pub async fn metrics(&self) -> String {
        get(format!("http://{}/metrics", self.admin)).await.raw
    }
}
