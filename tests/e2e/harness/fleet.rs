//! Several gateways that share their stores.

use std::process::Command;

use tempfile::TempDir;

use super::{
    Backend, Endpoint, Postgres, Process, VALKEY_PASSWORD, Valkey, Value, documents, eventually, get, run, toolberth,
};

pub struct Replica {
    pub process: Process,
    pub acme: Endpoint,
    admin: String,
}

impl Replica {
    pub async fn metrics(&self) -> String {
        get(format!("http://{}/metrics", self.admin)).await.raw
    }

    pub async fn sees(&self, store: &str, is_up: bool) {
        let series = format!(r#"toolberth_store_up{{store="{store}"}} {}"#, u8::from(is_up));
        eventually(&series, async || self.metrics().await.contains(&series)).await;
    }
}

/// Three gateways with one Valkey, one PostgreSQL and one backend.
pub struct Fleet {
    pub replicas: Vec<Replica>,
    pub backend: Backend,
    pub valkey: Valkey,
    pub postgres: Postgres,
    folder: TempDir,
}

impl Fleet {
    pub async fn start(resources: &[Value]) -> Self {
        Self::start_with(resources, "").await
    }

    pub async fn start_with(resources: &[Value], flags: &str) -> Self {
        Self::start_on(Postgres::new_database().await, resources, flags).await
    }

    pub async fn start_on(postgres: Postgres, resources: &[Value], flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let valkey = Valkey::start().await;
        std::fs::write(folder.path().join("resources.yaml"), documents(resources)).unwrap();
        std::fs::write(folder.path().join("blocks.yaml"), "").unwrap();
        let mut fleet = Self { replicas: Vec::new(), backend: Backend::start().await, valkey, postgres, folder };
        for _ in 0..3 {
            let replica =
                fleet.replica(format!("--valkey-url=redis://127.0.0.1:{} {flags}", fleet.valkey.port).trim_end()).await;
            fleet.replicas.push(replica);
        }
        fleet
    }

    pub async fn replica(&self, flags: &str) -> Replica {
        let words = format!(
            "serve -f resources.yaml -f blocks.yaml --data=. --replicas=3 --listen=127.0.0.1:0 --admin-listen=127.0.0.1:0 --service=orders={} {flags}",
            self.backend.address
        );
        let process = Process::start(self.toolberth(&words).env("TOOLBERTH_VALKEY_PASSWORD", VALKEY_PASSWORD));
        let acme = Endpoint::new(&process.address("MCP").await, "acme");
        let admin = process.address("metrics and probes").await;
        let replica = Replica { process, acme, admin };
        replica.sees("valkey", true).await;
        replica.sees("audit", true).await;
        replica
    }

    fn toolberth(&self, words: &str) -> Command {
        let mut command = toolberth();
        command.current_dir(&self.folder).args(words.split(' ')).env("TOOLBERTH_AUDIT_URL", &self.postgres.url);
        command
    }

    /// Replaces the blocks, which each gateway then finds in its own time.
    pub fn write_blocks(&self, blocks: &[Value]) {
        let draft = self.folder.path().join(".draft");
        std::fs::write(&draft, documents(blocks)).unwrap();
        std::fs::rename(draft, self.folder.path().join("blocks.yaml")).unwrap();
    }

    /// Gateways that start from now on sign assertions with a new key.
    pub fn forget_signing_key(&self) {
        std::fs::remove_file(self.folder.path().join("signing-seed")).unwrap();
    }

    pub fn acme(&self, index: usize) -> &Endpoint {
        &self.replicas[index % self.replicas.len()].acme
    }

    pub fn audit(&self, words: &str) -> Result<String, String> {
        run(&mut self.toolberth(&format!("audit {words} --data=.")), "")
    }

    pub fn records(&self, filter: &str) -> Vec<Value> {
        self.audit(&format!("query --raw --output=json --limit=100000 {filter}"))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
