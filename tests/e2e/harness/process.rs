//! Child processes, and their output.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use super::{Value, documents, until};

pub fn toolberth() -> Command {
    Command::new(std::env::var_os("TOOLBERTH_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_toolberth").into()))
}

pub fn in_tools(path: &str) -> PathBuf {
    let tools =
        std::env::var_os("TOOLBERTH_TEST_TOOLS").expect("run this test with tests/run, which installs its tools");
    PathBuf::from(tools).join(path)
}

/// The file of a certificate that the clients in JavaScript and the browser trust, while the test that made it keeps it.
pub static TRUSTED_CERTIFICATE: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();

/// One of the pinned programs.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(in_tools("bin").join(name));
    // These spare programs in Go and in JavaScript work that they would repeat in every test.
    command.env("GOGC", "400").env("NODE_COMPILE_CACHE", in_tools("node-cache"));
    let trusted = TRUSTED_CERTIFICATE.get().filter(|file| file.exists());
    command.envs(trusted.map(|file| ("NODE_EXTRA_CA_CERTS", file)));
    command
}

/// For programs that cannot choose a port and say which. It lies below the range that the kernel hands out. No port is
/// given twice, since a program may take seconds to bind its own, or be stopped for a while.
pub fn free_port() -> u16 {
    static TURN: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(..12_000)));
    std::iter::repeat_with(|| 20_000 + TURN.fetch_add(1, Ordering::Relaxed) % 12_000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Runs a command to its end. Both outcomes hold stdout; a failure adds stderr.
pub fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    if output.status.success() { Ok(stdout) } else { Err(stdout + &String::from_utf8_lossy(&output.stderr)) }
}

/// What `toolberth check` says of the resources.
pub fn check(resources: &[Value]) -> Result<String, String> {
    run(toolberth().args(["check", "-f", "/dev/stdin", "--service=orders=127.0.0.1:1"]), &documents(resources))
}

#[derive(Clone, Default)]
pub struct Lines {
    lines: Arc<Mutex<Vec<String>>>,
    has_ended: Arc<AtomicBool>,
}

impl Lines {
    fn of(pipe: impl Read + Send + 'static) -> Self {
        let lines = Self::default();
        let collected = lines.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(pipe).lines().map_while(Result::ok) {
                collected.lines.lock().unwrap().push(line);
            }
            collected.has_ended.store(true, Ordering::SeqCst);
        });
        lines
    }

    pub fn all(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    pub fn count(&self, part: &str) -> usize {
        self.all().iter().filter(|line| line.contains(part)).count()
    }

    pub async fn find(&self, part: &str) -> String {
        self.wait_for(&format!("a line with {part:?}"), |lines| lines.iter().find(|line| line.contains(part)).cloned())
            .await
    }

    pub async fn nth(&self, index: usize) -> String {
        self.wait_for(&format!("line {index}"), |lines| lines.get(index).cloned()).await
    }

    /// Fails at once if the process ends without printing it.
    async fn wait_for(&self, what: &str, pick: impl Fn(&[String]) -> Option<String>) -> String {
        until(what, async || {
            let has_ended = self.has_ended.load(Ordering::SeqCst);
            let line = pick(&self.lines.lock().unwrap());
            assert!(line.is_some() || !has_ended, "the output ended without {what}");
            line
        })
        .await
    }
}

/// Killed when dropped, and shows its log if the test failed.
pub struct Process {
    child: Child,
    name: String,
    pub stdout: Lines,
    pub stderr: Lines,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command.stdout(Stdio::piped()))
    }

    /// Starts a server that tests share. A static is never dropped, so a shell waits for the end of its input, which comes
    /// with the end of this process. It then ends the server with all its children, and removes the server's folder.
    pub fn start_for_all_tests(server: &Command, folder: &Path) -> Self {
        const KEEPER: &str = r#"setsid "$@" & read -r _; kill -TERM -$!; wait; rm -r "$0""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", KEEPER]).arg(folder).arg(server.get_program()).args(server.get_args()).current_dir(folder);
        // In a process group of its own, the shell outlives a Ctrl-C that ends the tests.
        Self::start(shell.envs(server.get_envs().filter_map(|(name, value)| Some((name, value?)))).process_group(0))
    }

    /// Its stdout is discarded.
    #[allow(dead_code, reason = "for the benchmark")]
    pub fn start_unread(command: &mut Command) -> Self {
        Self::spawn(command.stdout(Stdio::null()))
    }

    /// Nothing can be written to its stdout.
    pub fn start_with_full_stdout(command: &mut Command) -> Self {
        Self::spawn(command.stdout(std::fs::File::create("/dev/full").unwrap()))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = child.stdout.take().map(Lines::of).unwrap_or_default();
        let stderr = Lines::of(child.stderr.take().unwrap());
        Self { child, name: command.get_program().display().to_string(), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn peak_mib(&self) -> u64 {
        peak_mib_of(self.id())
    }

    /// The loopback address on the first log line that has these words.
    pub async fn address(&self, purpose: &str) -> String {
        loopback_address(&self.stderr.find(&format!("\"{purpose}\"")).await)
    }

    pub fn send_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]), "").unwrap();
    }

    pub async fn exits_successfully(&mut self) -> bool {
        until("the process to end", async || self.child.try_wait().unwrap()).await.success()
    }
}

/// The most memory that a process has held, in MiB.
pub fn peak_mib_of(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

pub fn loopback_address(line: &str) -> String {
    let from = &line[line.find("127.0.0.1:").unwrap()..];
    from.chars().take_while(|character| character.is_ascii_digit() || ".:".contains(*character)).collect()
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = Some(self.stderr.all()).filter(|log| !log.is_empty()).unwrap_or_else(|| self.stdout.all());
            eprintln!("--- {}\n{}", self.name, log[log.len().saturating_sub(15)..].join("\n"));
        }
    }
}
