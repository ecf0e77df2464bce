//! The first page of each search among a million records in PostgreSQL.

use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::harness::*;
use crate::load::quantile;

/// Copies of a real record of a write, each a call of its own: 30 days, 5,000 people, 200 tools. They are in no chain, which a search does not read.
const FILL: &str = "
    INSERT INTO audit_records
    SELECT n + 2, time_ms - (1000000 - n) * 2592::bigint, tenant, 'user-' || n % 5000, 'tool_' || n % 200, outcome,
        replace(replace(replace(record, '/orders/0', '/orders/' || n), 'Person 0', 'Person ' || n % 5000),
            record::json ->> 'call_id', substr(md5(n::text), 1, 16)), hash
    FROM audit_records, generate_series(1, 1000000) AS n WHERE seq = 2";

pub async fn search() {
    let postgres = Postgres::start().await;
    let folder = TempDir::new().unwrap();
    let flags = [format!("--audit-url={}", postgres.url), format!("--data={}", folder.path().display())];
    let query = |filter: &str| {
        let mut command = toolberth();
        let started = Instant::now();
        command.arg("audit").args(if filter == "usage" { vec![filter] } else { vec!["query", "--limit=50", filter] });
        command.args(["--tenant=acme", "--output=json"]).args(&flags);
        (run(&mut command, "").unwrap().lines().count(), started.elapsed().as_secs_f64() * 1e3)
    };
    let schema = json!({"required": ["id"], "properties": {"id": {"type": "string"}}});
    let wipe = http_tool("wipe", json!({"method": "DELETE", "path": "/orders/{id}"}), schema);
    let provider = Provider::start().await;
    let tools = (0..200).map(|number| tool(&format!("tool-{number}"), json!({})));
    let resources: Vec<_> =
        provider.resources(json!({"audit": {"arguments": "All"}})).into_iter().chain([wipe]).chain(tools).collect();
    let served = Served::start_with(&resources, &[&flags[0], &flags[1]]).await;
    served
        .acme
        .with_claims(json!({"iss": provider.url, "name": "Person 0", "email": "p@example.com"}))
        .call("wipe", json!({"id": "0"}))
        .await
        .success();
    eventually("its records", async || query("--outcome=ok").0 == 1).await;

    postgres.sql(FILL);
    let started = Instant::now();
    let last = || postgres.value("SELECT MAX(seq) FROM audit_index");
    while !last().is_ok_and(|seq| seq.trim() == "1000002") {
        assert!(started.elapsed() < Duration::from_mins(15), "the index is not built");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    println!("building the index: {:.0} s", started.elapsed().as_secs_f64());
    for filter in [
        "--since=1h",
        "--until=29d",
        "--caller=user-7",
        "--person=Person 4999",
        "--person=nobody",
        "--tool=tool_7",
        "--tool=absent",
        "--outcome=timeout",
        "--call-id=8f14e45fceea167a",
        "--target=delete order 7",
        "--target=absent",
        "--text=order 7",
        "--text=A-77",
        "--subject=user-7",
        "--client=nobody",
        "--risk=Read",
        "--namespace=absent",
        "--state=failed",
        "usage",
        "--group-by=tool",
        "--group-by=caller",
        "--group-by=outcome",
    ] {
        let (counts, times): (Vec<_>, Vec<_>) = (0..5).map(|_| query(filter)).unzip();
        report(&format!("{filter}, {} rows", counts[0]), times);
    }

    provider.state().id_token = json!({"sub": "carol", "roles": ["toolberth:audit"]});
    let mut browser = Visitor::default();
    browser.follow(&served.acme.beside("/console/account")).await;
    for page in [
        "audit",
        "audit?text=A-77",
        "audit?person=Person+4999",
        "audit?tool=absent",
        "audit?group=tool",
        "tools/tool_7",
        "access",
        "usage",
    ] {
        let mut times = Vec::new();
        for _ in 0..5 {
            let started = Instant::now();
            assert_eq!(browser.open(&served.acme.beside(&format!("/console/{page}"))).await.status, 200);
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
        report(&format!("the page {page}"), times);
    }
}

fn report(what: &str, times: Vec<f64>) {
    println!("{what}: {:.0} ms, at most {:.0}", quantile(times.clone(), 50), times.into_iter().fold(0.0, f64::max));
}
