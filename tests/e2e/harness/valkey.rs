//! A real Valkey that a test can stop and start again.

use tempfile::TempDir;

use super::{Process, free_port, program, run};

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
    pub(super) folder: TempDir,
    pub(super) flags: String,
}

impl Valkey {
    pub async fn start() -> Self {
        Self::start_with("").await
    }

    pub async fn start_with(flags: &str) -> Self {
        let mut valkey =
            Self { port: free_port(), process: None, folder: TempDir::new().unwrap(), flags: flags.to_owned() };
        valkey.resume().await;
        valkey
    }

    pub fn command(&self, words: &str) -> String {
        self.run(&words.split(' ').collect::<Vec<_>>())
    }

    pub fn run(&self, words: &[&str]) -> String {
        self.try_run(words).unwrap()
    }

    /// Sentinel closes all client connections of a server whose role it changes, so a command to one may fail.
    pub fn try_run(&self, words: &[&str]) -> Result<String, String> {
        let mut client = program("valkey-cli");
        run(client.args(["-e", "-p", &self.port.to_string(), "-a", VALKEY_PASSWORD]).args(words), "")
    }

    pub fn url(&self) -> String {
        format!("redis://:{VALKEY_PASSWORD}@127.0.0.1:{}", self.port)
    }

    /// For values that are not text.
    pub fn connect(&self) -> redis::Connection {
        redis::Client::open(self.url()).unwrap().get_connection().unwrap()
    }

    /// The flag that makes `serve` use it.
    pub fn flag(&self) -> String {
        format!("--valkey-url={}", self.url())
    }

    pub async fn resume(&mut self) {
        let words = format!(
            "--port {} --bind 127.0.0.1 --appendonly yes --appendfsync always --requirepass {VALKEY_PASSWORD} {}",
            self.port, self.flags
        );
        let process = Process::start(program("valkey-server").current_dir(&self.folder).args(words.split_whitespace()));
        process.stdout.find("Ready to accept").await;
        self.process = Some(process);
    }
}
