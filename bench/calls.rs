//! The CPU of the call path.

use crate::harness::*;
use crate::load::{Load, peak_mb, quantile, resident_mb};
use crate::rig::{Rig, SUCCESS, callers, ticket_call, ticket_tool};

const CALLERS: usize = 256;
const ROUNDS: usize = 21;

/// The cases take turns, so that a slow minute of the machine falls on all of them.
async fn report(cases: &[(&str, &Rig, &Load)]) {
    let mut samples = vec![Vec::new(); cases.len()];
    for _ in 0..ROUNDS {
        for ((_, rig, load), samples) in cases.iter().zip(&mut samples) {
            samples.push(rig.compare(load).await);
        }
    }
    for ((what, Rig { gateway, .. }, _), samples) in cases.iter().zip(samples) {
        let (ratios, costs) = samples.into_iter().unzip();
        let [ratio, cost] = [ratios, costs].map(|figures| quantile(figures, 50));
        println!(
            "{what}: {ratio:.2} times nginx, {cost:.0} µs, {:.0} MB (peak {:.0})",
            resident_mb(gateway),
            peak_mb(gateway)
        );
    }
}

fn calls_to_one_tool(endpoint: &Endpoint) -> Load {
    Load::new(callers(endpoint, CALLERS).map(|caller| ticket_call(&caller, 0)), SUCCESS)
}

pub async fn calls() {
    in_one_process().await;
    with_limits_in_valkey().await;
}

async fn in_one_process() {
    let few = Rig::start((0..100).map(ticket_tool), &[]).await;
    let many = Rig::start((0..10_000).map(ticket_tool), &[]).await;
    report(&[
        ("call, 100 tools", &few, &calls_to_one_tool(&few.acme)),
        ("call, 100 tools, 2025-11-25", &few, &calls_to_one_tool(&few.acme.speaking("2025-11-25"))),
        ("call, 10,000 tools", &many, &calls_to_one_tool(&many.acme)),
    ])
    .await;
    let all: Vec<Endpoint> = callers(&many.acme, CALLERS).collect();
    let spread = Load::new((0..10_000).map(|number| ticket_call(&all[number % CALLERS], number)), SUCCESS);
    report(&[("call, 10,000 tools, each in turn", &many, &spread)]).await;
}

async fn with_limits_in_valkey() {
    let port = free_port().to_string();
    let valkey = Process::start(program("valkey-server").args(["--bind", "127.0.0.1", "--save", "", "--port", &port]));
    valkey.stdout.find("Ready to accept").await;
    let rig = Rig::start((0..100).map(ticket_tool), &[&format!("--valkey-url=redis://127.0.0.1:{port}")]).await;
    rig.gateway.stderr.find("connected to Valkey").await;
    let load = calls_to_one_tool(&rig.acme);
    report(&[("call, 100 tools, limits in Valkey", &rig, &load)]).await;

    let valkey_cli = |words: &str| run(program("valkey-cli").args(["-p", &port]).args(words.split(' ')), "").unwrap();
    valkey_cli("config resetstat");
    let answered = Load::finish(load.start(1)).await;
    let statistics = valkey_cli("info commandstats");
    let scripts = statistics.split_once("cmdstat_evalsha:calls=").and_then(|(_, rest)| rest.split(',').next());
    assert!(scripts.unwrap().parse::<f64>().unwrap() >= answered, "calls were limited without Valkey");
}

/// Both binaries take turns, each going first in every other round, so that the machine's moods fall on both alike.
pub async fn against_the_last_release() {
    let released = std::env::var_os("TOOLBERTH_TEST_RELEASED").expect("the path of the last release's toolberth");
    // Both run from fresh copies. Two files with the same bytes, one read from disk and one just written, measured 9% apart.
    let folder = tempfile::TempDir::new().unwrap();
    let start = async |name: &str, program: &std::ffi::OsStr| {
        std::fs::copy(program, folder.path().join(name)).unwrap();
        Rig::start_as(std::process::Command::new(folder.path().join(name)), (0..100).map(ticket_tool), &[]).await
    };
    let (old, new) = (start("old", &released).await, start("new", toolberth().get_program()).await);
    let cases = [&old, &new].map(|rig| (rig, calls_to_one_tool(&rig.acme)));
    let mut ratios = Vec::new();
    for round in 0..2 * ROUNDS {
        let mut costs = [0.0; 2];
        for index in [round % 2, 1 - round % 2] {
            let (rig, load) = &cases[index];
            costs[index] = load.cost(&rig.gateway, 1).await;
        }
        ratios.push(costs[1] / costs[0]);
    }
    let [low, median, high] = [25, 50, 75].map(|percent| quantile(ratios.clone(), percent));
    println!("call, 100 tools: {median:.3} times the last release (quartiles {low:.3} and {high:.3})");
}

pub async fn lists() {
    for tools in [100, 1000] {
        let rig = Rig::start((0..tools).map(ticket_tool), &[]).await;
        let load =
            Load::new(callers(&rig.acme, CALLERS).map(|caller| caller.request("tools/list", json!({}))), "ticket_99");
        report(&[(&format!("list, {tools} tools"), &rig, &load)]).await;
    }
}

pub async fn answers() {
    let sized =
        |bytes: usize| http_tool(&format!("sized-{bytes}"), json!({"path": format!("/sized/{bytes}")}), json!({}));
    let rig = Rig::start([sized(100_000), sized(1_000_000)], &[]).await;
    let [small, large] =
        ["sized_100000", "sized_1000000"].map(|name| Load::new([rig.acme.call_request(name, json!({}))], SUCCESS));
    let (mut ratios, mut costs) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let (small, large) = (small.cost(&rig.gateway, 2).await, large.cost(&rig.gateway, 2).await);
        ratios.push(large / small);
        costs.push(large);
    }
    println!(
        "an answer of 1 MB: {:.1} times one of 100 KB, {:.0} µs, peak {:.0} MB",
        quantile(ratios, 50),
        quantile(costs, 50),
        peak_mb(&rig.gateway)
    );
}
