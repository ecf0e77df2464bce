//! What every command needs from its process: logs, sockets, signals and stdout.

use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const LISTEN_BACKLOG: u32 = 4096;
/// How long the allocator keeps freed memory before it returns it to the operating system.
const MIMALLOC_PURGE_DELAY_MS: std::ffi::c_long = 10;

/// The answer of a command that is asked a question. Such a command exits with 0 for yes, 1 for no, and 2 if it cannot
/// tell, so that a script does not take a slip for a no.
pub enum Answer {
    Yes,
    No(String),
}

impl Answer {
    pub fn exit_code(answer: anyhow::Result<Self>) -> ExitCode {
        let (words, code) = match answer {
            Ok(Self::Yes) => return ExitCode::SUCCESS,
            Ok(Self::No(words)) => (words, 1),
            Err(error) => (format!("{error:#}"), 2),
        };
        eprintln!("error: {words}");
        ExitCode::from(code)
    }
}

/// The exit code of a report, which is 2 if it could not be made whole.
pub fn report_exit_code(report: anyhow::Result<()>) -> ExitCode {
    Answer::exit_code(report.map(|()| Answer::Yes))
}

/// Sets up the process at its start: logging, the allocator, the TLS crypto provider and the limit on open files.
pub fn prepare(level: LevelFilter, log_as_json: bool) {
    // Libraries may log what passes through them, tokens and Secrets included, so only their errors are let out.
    let targets = Targets::new().with_target("toolberth", level).with_default(level.min(LevelFilter::ERROR));
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = if log_as_json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(io::stderr().is_terminal()).boxed()
    };
    tracing_subscriber::registry().with(lines).with(targets).init();

    // By default mimalloc keeps freed memory for seconds, which under a flood of large bodies is a third more than is held.
    if std::env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, MIMALLOC_PURGE_DELAY_MS);
    }
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // Raise the limit on open files, which often starts at 1,024, far below the gateway's own limit on connections.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if address.is_ipv6() {
        socket2::SockRef::from(&socket).set_only_v6(false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// Binds a TCP listener, and logs its address and purpose. `[::]` stands for every address of both families, and so for
/// IPv4 alone under a kernel that has no IPv6.
pub fn listen(purpose: &str, mut address: SocketAddr) -> anyhow::Result<TcpListener> {
    if address.ip() == Ipv6Addr::UNSPECIFIED && TcpSocket::new_v6().is_err() {
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
    }
    let listener = bind(address).with_context(|| format!("cannot listen on {address} for {purpose}"))?;
    tracing::info!(purpose, address = %listener.local_addr()?, "listening");
    Ok(listener)
}

/// Resolves on SIGTERM or Ctrl-C. The handlers are in place from this call on.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Resolves once a stopping process has waited `grace` for its running calls, or on another Ctrl-C.
pub async fn grace_period(grace: Duration) {
    /// Most calls end within this, and a stop that waits no longer needs no explanation.
    const USUAL_WAIT: Duration = Duration::from_secs(1);
    let interrupted = async {
        tokio::time::sleep(USUAL_WAIT).await;
        let Ok(mut interrupt) = signal(SignalKind::interrupt()) else { return std::future::pending().await };
        tracing::info!("waiting for running calls to finish; Ctrl-C cuts them off");
        interrupt.recv().await
    };
    let _ = tokio::time::timeout(grace, interrupted).await;
}

/// Writes text to stdout. A broken pipe is no error: it means that the reader, such as `head`, has seen enough.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write to stdout"),
        _ => Ok(()),
    }
}

/// Makes a Prometheus registry, which starts with the program's version and, on Linux, with the process's own metrics,
/// such as CPU and memory.
pub fn registry() -> prometheus::Registry {
    let registry = prometheus::Registry::new();
    let build = prometheus::Opts::new("toolberth_build_info", "Always 1; its labels say which program runs")
        .const_label("version", env!("CARGO_PKG_VERSION"))
        .const_label("commit", env!("TOOLBERTH_BUILT_FROM"));
    let build = prometheus::IntGauge::with_opts(build).expect("its names are valid");
    build.set(1);
    registry.register(Box::new(build)).expect("the registry is empty");
    #[cfg(target_os = "linux")]
    registry
        .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
        .expect("its names are new");
    registry
}
