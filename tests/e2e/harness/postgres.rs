//! Real PostgreSQL: a database in the server that all tests share, or a server of a test's own.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{Process, free_port, in_tools, program, run};

pub struct Postgres {
    pub url: String,
    host: String,
    pub port: u16,
    /// `None` for a database in the shared server, and while a test's own server is stopped.
    process: Option<Process>,
    folder: TempDir,
}

impl Postgres {
    /// An empty database in the shared server.
    pub async fn new_database() -> Self {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        let shared = SHARED.get_or_init(Self::start_shared).await;
        let name = format!("test_{}", fastrand::u64(..));
        shared.sql(&format!("CREATE DATABASE {name}"));
        Self { url: format!("postgres://audit@127.0.0.1:{}/{name}", shared.port), ..Self::at("127.0.0.1", shared.port) }
    }

    /// A server for one test, which may stop it, or change its roles and settings.
    pub async fn start() -> Self {
        Self::start_on("127.0.0.1").await
    }

    /// It trusts whoever reaches this address.
    pub async fn start_on(host: &str) -> Self {
        let mut postgres = Self::initialized(host);
        postgres.resume().await;
        postgres
    }

    async fn start_shared() -> Self {
        let mut postgres = Self::initialized("127.0.0.1");
        let mut server = postgres.server();
        server.args(["--max_connections=400", "--fsync=off"]);
        let process = Process::start_for_all_tests(&server, postgres.folder.path());
        process.stderr.find("ready to accept").await;
        postgres.process = Some(process);
        postgres
    }

    fn at(host: &str, port: u16) -> Self {
        let url = format!("postgres://audit@{host}:{port}/postgres");
        Self { url, host: host.to_owned(), port, process: None, folder: TempDir::new().unwrap() }
    }

    fn initialized(host: &str) -> Self {
        let postgres = Self::at(host, free_port());
        let flags = ["--username=audit", "--no-sync", "--encoding=UTF8", "--locale=C", "data"];
        run(postgres.command("initdb").args(flags), "").unwrap();
        std::fs::write(postgres.folder.path().join("data/pg_hba.conf"), "host all,replication all all trust\n")
            .unwrap();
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

    fn server(&self) -> Command {
        let mut server = self.command("postgres");
        server.args(["-D", "data", "-h", &self.host, "-k", "", "-p", &self.port.to_string()]);
        server
    }

    pub async fn resume(&mut self) {
        let process = Process::start(&mut self.server());
        process.stderr.find("ready to accept").await;
        self.process = Some(process);
    }

    pub async fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal("INT");
        assert!(process.exits_successfully().await);
    }

    /// A standby that has all that this server has now, and follows it no further.
    pub async fn lagging_standby(&self) -> Self {
        let mut standby = Self::at(&self.host, free_port());
        run(
            standby.command("pg_basebackup").args(["-d", &self.url, "-D", "data", "--checkpoint=fast", "--no-sync"]),
            "",
        )
        .unwrap();
        std::fs::write(standby.folder.path().join("data/standby.signal"), "").unwrap();
        standby.resume().await;
        standby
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

    /// Runs the statements as one transaction. One that locks several tables can lose a deadlock to a running gateway, and
    /// is then run again.
    pub fn sql(&self, statements: &str) {
        const MAX_ATTEMPTS: usize = 10;
        let attempt = |_| run(program("psql").args([&self.url, "--set=ON_ERROR_STOP=1", "--command", statements]), "");
        let is_final =
            |outcome: &Result<_, String>| !outcome.as_ref().is_err_and(|error| error.contains("deadlock detected"));
        (0..MAX_ATTEMPTS).map(attempt).find(is_final).expect("an attempt without a deadlock").unwrap();
    }
}
