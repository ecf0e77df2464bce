//! Load from wrk, and what it costs a process.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use tempfile::TempDir;

use crate::harness::*;

const TICKS_PER_SECOND: f64 = 100.0;

pub fn cpu_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let times = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

fn megabytes(process: &Process, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub fn resident_mb(process: &Process) -> f64 {
    megabytes(process, "VmRSS:")
}

pub fn peak_mb(process: &Process) -> f64 {
    megabytes(process, "VmHWM:")
}

pub fn quantile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

/// In a request, it stands for a text of the same length that no other request has.
pub const UNIQUE_KEY: &str = "UNIQUE-KEY-000000000";

/// A name of ten characters that no earlier call of this function has given.
pub fn fresh_name() -> String {
    static GIVEN: AtomicU64 = AtomicU64::new(0);
    format!("run{:07}", GIVEN.fetch_add(1, Ordering::Relaxed))
}

/// The request as HTTP/1.1 sends it.
pub fn on_the_wire(request: &reqwest::Request) -> Vec<u8> {
    let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
    let mut bytes = format!("{} {} HTTP/1.1\r\nhost: bench\r\n", request.method(), request.url().path()).into_bytes();
    for (name, value) in request.headers() {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    bytes.extend([format!("content-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat());
    bytes
}

/// Requests that are sent in turn, and words that each answer must have.
pub struct Load {
    url: String,
    words: &'static str,
    pub pause_ms: u32,
    pub connections: u32,
    folder: TempDir,
}

impl Load {
    pub fn new(requests: impl IntoIterator<Item = reqwest::RequestBuilder>, words: &'static str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut url = String::new();
        let mut all = Vec::new();
        for request in requests.into_iter().map(|request| request.build().unwrap()) {
            all.extend(on_the_wire(&request));
            all.push(b'\x1e');
            url = request.url().to_string();
        }
        std::fs::write(folder.path().join("requests"), all).unwrap();
        Self { url, words, pause_ms: 0, connections: 32, folder }
    }

    /// It goes on until its time is up, or until it gets SIGINT.
    pub fn start(&self, seconds: u32) -> Process {
        let mut wrk = Command::new("wrk");
        wrk.args([
            "--threads=1",
            &format!("--connections={}", self.connections),
            "--timeout=30s",
            &format!("--duration={seconds}s"),
            "--script",
        ]);
        wrk.arg(in_repository("bench/load.lua")).args([&self.url, "--", self.words, &self.pause_ms.to_string()]);
        Process::start(wrk.arg(fresh_name()).current_dir(&self.folder))
    }

    /// Returns how many requests were answered.
    pub async fn finish(wrk: Process) -> f64 {
        let line = wrk.stdout.find("answered ").await;
        let count = line.strip_suffix(", failed 0").unwrap_or_else(|| panic!("{line}"));
        count["answered ".len()..].parse().unwrap()
    }

    /// In microseconds of the process's CPU for each request.
    pub async fn cost(&self, process: &Process, seconds: u32) -> f64 {
        let before = cpu_seconds(process);
        let answered = Self::finish(self.start(seconds)).await;
        (cpu_seconds(process) - before) * 1e6 / answered
    }
}

/// The geometric mean of the ratios, and how sure that is.
pub fn ratio_with_margin(ratios: &[f64]) -> String {
    let logarithms = ratios.iter().map(|ratio| ratio.ln());
    let count = ratios.len() as f64;
    let mean = logarithms.clone().sum::<f64>() / count;
    let variance = logarithms.map(|one| (one - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = 2.0 * (variance / count).sqrt();
    let [low, ratio, high] = [mean - margin, mean, mean + margin].map(f64::exp);
    format!("{ratio:.3} times ({low:.3} to {high:.3} within two standard errors)")
}
