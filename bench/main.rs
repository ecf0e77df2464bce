//! The benchmark that `bench/run` starts. It prints one line for each figure, and stops at any wrong answer.

#![allow(
    clippy::unwrap_used,
    clippy::needless_pass_by_value,
    clippy::cast_precision_loss,
    clippy::wildcard_imports,
    reason = "a benchmark"
)]

mod api;
mod approvals;
mod backends;
mod calls;
mod commands;
mod control;
mod finding;
mod floods;
mod guards;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;
mod latency;
mod load;
mod memory;
mod protocols;
mod reload;
mod rig;
mod search;
mod sets;
mod signed_in;
mod stores;
mod writes;

const PARTS: [&str; 22] = [
    "calls",
    "writes",
    "latency",
    "reload",
    "grpc",
    "backends",
    "guards",
    "approvals",
    "long-call",
    "signed-in",
    "lists",
    "find",
    "answers",
    "streams",
    "callers",
    "floods",
    "commands",
    "control",
    "set",
    "search",
    "soak",
    "regression",
];

#[tokio::main]
async fn main() {
    let mut parts: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    assert!(parts.iter().all(|part| PARTS.contains(&&**part)), "the parts are {PARTS:?}");
    if parts.is_empty() {
        parts = PARTS.into_iter().filter(|part| !["soak", "regression"].contains(part)).map(String::from).collect();
    }
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    for part in parts {
        match &*part {
            "calls" => calls::calls().await,
            "writes" => writes::writes().await,
            "latency" => latency::latency().await,
            "reload" => reload::reload().await,
            "grpc" => protocols::grpc().await,
            "approvals" => approvals::approvals().await,
            "guards" => guards::guards().await,
            "backends" => backends::backends().await,
            "long-call" => protocols::long_call().await,
            "regression" => calls::against_the_last_release().await,
            "signed-in" => signed_in::signed_in().await,
            "search" => search::search().await,
            "lists" => calls::lists().await,
            "find" => finding::find().await,
            "answers" => calls::answers().await,
            "streams" => memory::streams().await,
            "callers" => memory::callers_level_off().await,
            "floods" => floods::floods().await,
            "set" => sets::sets().await,
            "commands" => commands::commands().await,
            "control" => control::control().await,
            _ => memory::soak().await,
        }
    }
}
