//! What the end-to-end tests share: real peers, builders, and ways to wait for a condition.

mod api_server;
mod application;
mod backend;
mod balancer;
mod browser;
mod clock;
mod embedded;
mod endpoint;
mod fleet;
mod grpc;
mod installed;
mod keycloak;
mod kubectl;
mod manifests;
mod manual;
mod official;
mod postgres;
mod process;
mod prometheus;
mod provider;
mod replicated;
mod served;
mod services;
mod tap;
mod tls;
mod tokens;
mod valkey;
mod visitor;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use self::prometheus::*;
pub use api_server::*;
pub use application::*;
pub use backend::*;
pub use balancer::*;
pub use browser::*;
pub use clock::*;
pub use embedded::*;
pub use endpoint::*;
pub use fleet::*;
pub use grpc::*;
pub use installed::*;
pub use keycloak::*;
pub use kubectl::*;
pub use manifests::*;
pub use manual::*;
pub use official::*;
pub use postgres::*;
pub use process::*;
pub use provider::*;
pub use replicated::*;
pub use serde_json::{Value, json};
pub use served::*;
pub use services::*;
pub use tap::*;
pub use tls::*;
pub use tokens::*;
pub use valkey::*;
pub use visitor::*;

/// Long enough for a busy machine. No passing test waits it out.
pub const PATIENCE: Duration = Duration::from_mins(3);

/// Polls until the probe yields a value.
pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        let probe_started = Instant::now();
        if let Some(value) = probe().await {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        // A costly probe, such as kubectl, gets a longer pause. It is in real time, so that it also passes while a test's
        // clock is stopped.
        let pause = (started.elapsed() / 20)
            .max(2 * probe_started.elapsed())
            .clamp(Duration::from_millis(20), Duration::from_millis(500));
        tokio::task::spawn_blocking(move || std::thread::sleep(pause)).await.unwrap();
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until(what, async || holds().await.then_some(())).await;
}

/// The folder that holds the chart `toolberth`: the repository's, or one with a chart that was published.
pub fn charts() -> PathBuf {
    std::env::var_os("TOOLBERTH_TEST_CHARTS").map_or(in_repository("charts"), PathBuf::from)
}

pub fn in_repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}
