//! Real stores that a test can stop and start again, and several gateways that share them.

use std::os::unix::fs::MetadataExt;

use std::process::Command;

use tempfile::TempDir;

use super::{
    Backend, Endpoint, Process, Value, documents, eventually, free_port, get, in_tools, program, run, toolberth,
};

/// Makes two tests, one for each store, of a function that takes the flags for `serve`.
macro_rules! in_both_stores {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn in_memory() {
                super::$name(&[]).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs the tools that tests/run installs"]
            async fn in_valkey() {
                let valkey = crate::harness::Valkey::start().await;
                super::$name(&[&valkey.flag()]).await;
            }
        }
    )+};
}
pub(crate) use in_both_stores;

pub const VALKEY_PASSWORD: &str = "valkey-test";

pub struct Valkey {
    pub port: u16,
    pub process: Option<Process>,
    folder: TempDir,
}

impl Valkey {
    pub async fn start() -> Self {
        let mut valkey = Self { port: free_port(), process: None, folder: TempDir::new().unwrap() };
        valkey.resume().await;
        valkey
    }

    pub fn command(&self, words: &str) -> String {
        self.run(&words.split(' ').collect::<Vec<_>>())
    }

    pub fn run(&self, words: &[&str]) -> String {
        let mut client = program("valkey-cli");
        run(client.args(["-e", "-p", &self.port.to_string(), "-a", VALKEY_PASSWORD]).args(words), "").unwrap()
    }

    /// For values that are not text.
    pub fn connect(&self) -> redis::Connection {
        let url = format!("redis://:{VALKEY_PASSWORD}@127.0.0.1:{}", self.port);
        redis::Client::open(url).unwrap().get_connection().unwrap()
    }

    /// The flag that makes `serve` use it.
    pub fn flag(&self) -> String {
        format!("--valkey-url=redis://:{VALKEY_PASSWORD}@127.0.0.1:{}", self.port)
    }

    pub async fn resume(&mut self) {
        let words = format!(
            "--port {} --bind 127.0.0.1 --appendonly yes --appendfsync always --requirepass {VALKEY_PASSWORD}",
            self.port
        );
        let process = Process::start(program("valkey-server").current_dir(&self.folder).args(words.split(' ')));
        process.stdout.find("Ready to accept").await;
        self.process = Some(process);
    }
}

pub struct Postgres {
    pub url: String,
    host: String,
    pub port: u16,
    process: Option<Process>,
    folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::start_on("127.0.0.1").await
    }

    /// It trusts whoever reaches this address.
    pub async fn start_on(host: &str) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let url = format!("postgres://audit@{host}:{port}/postgres");
        let mut postgres = Self { url, host: host.to_owned(), port, process: None, folder };
        let flags = ["--username=audit", "--no-sync", "--encoding=UTF8", "--locale=C", "data"];
        run(postgres.command("initdb").args(flags), "").unwrap();
        std::fs::write(postgres.folder.path().join("data/pg_hba.conf"), "host all all all trust\n").unwrap();
        postgres.resume().await;
        postgres
    }

    /// It refuses to run as root, so root runs it under another id in a user namespace.
    fn command(&self, name: &str) -> Command {
        let mut command = program(name);
        if self.folder.path().metadata().unwrap().uid() == 0 {
            command = Command::new("unshare");
            command.args(["--map-user=65534", "--map-group=65534"]).arg(program(name).get_program());
        }
        command.current_dir(&self.folder);
        command
    }

    pub async fn resume(&mut self) {
        let process = Process::start(self.command("postgres").args([
            "-D",
            "data",
            "-h",
            &self.host,
            "-k",
            "",
            "-p",
            &self.port.to_string(),
        ]));
        process.stderr.find("ready to accept").await;
        self.process = Some(process);
    }

    pub async fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal("INT");
        assert!(process.exits_successfully().await);
    }

    /// PgBouncer in transaction mode, with its defaults and one connection to this server, and its port.
    pub async fn pooler(&self, user: &str) -> (Process, u16) {
        let port = free_port();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user={user}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
            self.port
        );
        std::fs::write(self.folder.path().join("pgbouncer.ini"), settings).unwrap();
        let process = Process::start(
            self.command("pgbouncer").arg("pgbouncer.ini").env("LD_LIBRARY_PATH", in_tools("pgbouncer-libraries")),
        );
        process.stderr.find("process up").await;
        (process, port)
    }

    /// The SQL that makes this database again.
    pub fn dump(&self) -> String {
        run(program("pg_dump").args([&self.url, "--inserts", "--no-owner"]), "").unwrap()
    }

    pub fn restore(&self, dump: &str) {
        run(program("psql").args([&self.url, "--set=ON_ERROR_STOP=1"]), dump).unwrap();
    }

    pub fn value(&self, query: &str) -> Result<String, String> {
        run(program("psql").args([&self.url, "--tuples-only", "--command", query]), "")
    }

    pub fn sql(&self, statements: &str) {
        run(program("psql").args([&self.url, "--set=ON_ERROR_STOP=1", "--command", statements]), "").unwrap();
    }
}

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
        let (folder, valkey, postgres) = (TempDir::new().unwrap(), Valkey::start().await, Postgres::start().await);
        std::fs::write(folder.path().join("resources.yaml"), documents(resources)).unwrap();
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
            "serve -f resources.yaml --data=. --replicas=3 --listen=127.0.0.1:0 --admin-listen=127.0.0.1:0 --service=orders={} {flags}",
            self.backend.address
        );
        let process = Process::start(self.toolberth(&words).env("TOOLBERTH_VALKEY_PASSWORD", VALKEY_PASSWORD));
        let (acme, admin) =
            (Endpoint::new(&process.address("MCP").await, "acme"), process.address("metrics and probes").await);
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
        self.audit(&format!("query --output=json --limit=100000 {filter}"))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
