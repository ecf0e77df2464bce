//! Three gateways, with real Valkey and PostgreSQL.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::approval::wipe;
use super::confirmation::{confirming, round};
use crate::harness::*;

fn successes(answers: &[Answer]) -> usize {
    answers.iter().filter(|answer| answer.body["result"]["isError"] == false).count()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn limits_hold_across_replicas() {
    let daily = |requests: u32, per: &str| json!([{"requests": requests, "period": "744h", "per": per}]);
    let slow = tool("slow", json!({"maxConcurrentCalls": 4}));
    let fleet = Fleet::start(&[
        tenant("acme", json!({"rateLimits": daily(110, "Tenant")})),
        tool("get", json!({"rateLimits": daily(100, "Caller")})),
        slow,
        tool("free", json!({})),
    ])
    .await;
    let answers = join_all((0..1000).map(|index| fleet.acme(index).call("get", json!({})))).await;
    assert_eq!((successes(&answers), fleet.backend.seen().len()), (100, 100));
    assert_has(fleet.acme(0).call("get", json!({})).await.failure(), "limited to 100 per");

    fleet.backend.on("/slow", |_| std::future::pending::<()>());
    let running: tokio::task::JoinSet<_> =
        (0..4).map(|index| fleet.acme(index).call_request("slow", json!({})).send()).collect();
    eventually("four to run", async || fleet.backend.seen().len() == 104).await;
    assert_has(fleet.acme(1).call("slow", json!({})).await.failure(), "limited to 4 at once");
    fleet.backend.answer("/slow", "done");
    drop(running);
    eventually("a place", async || successes(&[fleet.acme(2).call("slow", json!({})).await]) == 1).await;
    let rest = join_all((0..20).map(|index| fleet.acme(index).call("free", json!({})))).await;
    assert_eq!(successes(&rest), 5, "no refused call has used the tenant's limit");

    let front = TlsFront::start("127.0.0.1", &format!("127.0.0.1:{}", fleet.valkey.port)).await;
    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, &front.authority).unwrap();
    let secure = fleet
        .replica(&format!("--valkey-url=rediss://{} --valkey-ca-file={}", front.address, authority.path().display()))
        .await;
    assert_has(secure.acme.call("free", json!({})).await.failure(), "limited to 110 per");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn concurrent_retries_reach_the_backend_once() {
    let fleet =
        Fleet::start(&[acme(), write_tool("pay", json!({"rateLimits": [{"requests": 2, "period": "1h"}]}))]).await;
    let keyed = join_all((0..200).map(|index| send(fleet.acme(index).keyed("pay", json!({"n": 1}), "K")))).await;
    assert_eq!((successes(&keyed), fleet.backend.seen().len()), (200, 1));
    assert_eq!(keyed.iter().filter(|answer| answer.is_replay()).count(), 199);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn without_a_key_any_gateway_holds_back_a_likely_retry_and_runs_any_other_repeat() {
    let fleet = Fleet::start(&[acme(), write_tool("pay", json!({}))]).await;
    for index in 0..6 {
        fleet.acme(index).call("pay", json!({})).await.success();
    }
    let gate = fleet.backend.gate("/pay");
    let first = tokio::spawn(fleet.acme(0).call_request("pay", json!({})).send());
    fleet.backend.has_seen(7).await;
    first.abort();
    eventually("the client to be gone", async || fleet.replicas[0].metrics().await.contains("toolberth_connections 0"))
        .await;
    gate.send_replace(true);
    assert_eq!(fleet.acme(1).call("pay", json!({})).await.suppressed().1, "done");
    assert_eq!(fleet.backend.seen().len(), 7);

    gate.send_replace(false);
    let _cut_off = tokio::spawn(fleet.acme(0).call_request("pay", json!({"n": 2})).send());
    fleet.backend.has_seen(8).await;
    fleet.replicas[0].process.signal("KILL");
    for index in [1, 2] {
        assert_has(fleet.acme(index).call("pay", json!({"n": 2})).await.failure(), "its outcome is unknown");
    }
    assert_eq!(fleet.backend.seen().len(), 8);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn with_gateways_killed_at_random_no_write_runs_twice_or_unrecorded() {
    let mut fleet = Fleet::start(&[acme(), write_tool("pay", json!({"audit": {"arguments": true}}))]).await;
    let mut replicas = std::mem::take(&mut fleet.replicas);
    let endpoints = Mutex::new(replicas.iter().map(|replica| replica.acme.clone()).collect::<Vec<_>>());
    let finished = AtomicUsize::new(0);
    let write = async |number: usize| {
        let mut attempt = number;
        let text = until("an answer", async || {
            attempt += 1;
            let request =
                endpoints.lock().unwrap()[attempt % 3].keyed("pay", json!({"n": number}), &number.to_string());
            request.send().await.ok()?.text().await.ok().filter(|text| !text.contains("Not run"))
        });
        (number, (text.await, finished.fetch_add(1, Ordering::Relaxed)).0)
    };
    let killing = async {
        let mut random = fastrand::Rng::with_seed(5);
        for kill in 1..9 {
            eventually("progress", async || finished.load(Ordering::Relaxed) >= kill * 100).await;
            let victim = random.usize(..3);
            replicas[victim].process.signal("KILL");
            replicas[victim] = fleet.replica(&format!("--valkey-url=redis://127.0.0.1:{}", fleet.valkey.port)).await;
            endpoints.lock().unwrap()[victim] = replicas[victim].acme.clone();
        }
    };
    let (answers, ()) =
        tokio::join!(stream::iter(0..1000).map(write).buffer_unordered(32).collect::<HashMap<_, _>>(), killing);

    let ran: Vec<Value> = fleet.backend.seen().iter().map(|seen| serde_json::from_str(&seen.body).unwrap()).collect();
    let recorded: HashSet<Value> =
        fleet.records("--outcome=started").into_iter().map(|mut record| record["arguments"].take()).collect();
    assert_eq!(ran.iter().collect::<HashSet<_>>().len(), ran.len());
    assert!(ran.iter().all(|arguments| recorded.contains(arguments)));
    for (number, answer) in &answers {
        assert!(answer.contains("outcome is unknown") || ran.contains(&json!({"n": number})), "{answer}");
    }
    println!("{} ran, {} unknown", ran.len(), answers.values().filter(|answer| answer.contains("unknown")).count());
    fleet.audit("verify").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_call_is_confirmed_on_one_replica_and_completed_on_another() {
    let brief = tenant("brief", json!({"risk": {"destructive": "Confirm"}, "approval": {"expiresAfter": "1s"}}));
    let fleet = Fleet::start(&[
        tenant("acme", json!({"risk": {"destructive": "Confirm"}})),
        brief,
        wipe(json!({"tenants": ["acme", "brief"]})),
    ])
    .await;
    let urls = format!("{} {}", fleet.acme(0).url, fleet.acme(1).url);
    let mut client = OfficialClient::connect(("node", "modern"), &urls, &KEY.token(json!({}))).await;
    assert_eq!(client.call("wipe", json!({"n": 1})).await["isError"], false);
    fleet.replicas[0].process.stdout.find("awaiting_confirmation").await;
    fleet.replicas[1].process.stdout.find(r#""outcome":"ok""#).await;

    let yes = confirming(&round(fleet.acme(0), json!({"n": 2}), json!({})).await);
    let altered = merged(
        yes.clone(),
        json!({"requestState": yes["requestState"].as_str().unwrap().replacen(char::is_lowercase, "X", 1)}),
    );
    assert_eq!(
        [
            round(fleet.acme(1), json!({"n": 2}), altered).await.error(),
            round(fleet.acme(1), json!({"n": 3}), yes.clone()).await.error()
        ],
        [(200, -32602); 2]
    );
    assert_eq!(
        successes(&join_all((0..30).map(|index| round(fleet.acme(index), json!({"n": 2}), yes.clone()))).await),
        1
    );

    let mut brief = fleet.acme(2).clone();
    brief.url = brief.url.replace("acme", "brief");
    let yes = confirming(&round(&brief, json!({}), json!({})).await);
    fleet.backend.answer("/wipe", axum::http::StatusCode::CONFLICT);
    eventually("it to expire", async || round(&brief, json!({}), yes.clone()).await.failure().contains("has expired"))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn while_a_store_is_down_reads_go_on_and_guarded_writes_are_refused() {
    let limited = tool("get", json!({"rateLimits": [{"requests": 30, "period": "24h"}]}));
    let resources = [
        tenant("acme", json!({"risk": {"destructive": "Approve"}})),
        limited,
        tool("free", json!({})),
        write_tool("pay", json!({"rateLimits": [{"requests": 2, "period": "24h"}]})),
        wipe(json!({})),
    ];
    let mut fleet = Fleet::start_on(Postgres::start().await, &resources, "").await;
    let all_see = async |fleet: &Fleet, store: &str, is_up: bool| {
        join_all(fleet.replicas.iter().map(|replica| replica.sees(store, is_up))).await;
    };
    send(fleet.acme(0).keyed("pay", json!({}), "K")).await.success();

    fleet.valkey.process = None;
    all_see(&fleet, "valkey", false).await;
    assert_eq!(successes(&join_all((0..50).map(|_| fleet.acme(0).call("get", json!({})))).await), 10);
    for name in ["pay", "wipe"] {
        assert_has(fleet.acme(1).call(name, json!({})).await.failure(), "store is unavailable");
    }
    fleet.valkey.resume().await;
    all_see(&fleet, "valkey", true).await;
    assert!(send(fleet.acme(1).keyed("pay", json!({}), "K")).await.is_replay());

    fleet.postgres.stop().await;
    assert_has(fleet.acme(2).call("pay", json!({"n": 1})).await.failure(), "the audit store is unavailable");
    fleet.acme(2).call("free", json!({})).await.success();
    fleet.replicas[2].sees("audit", false).await;
    fleet.postgres.resume().await;
    let retried = fleet.acme(0).call("pay", json!({"n": 1})).await;
    assert_eq!((retried.success(), retried.is_replay()), (r#"{"ok":true}"#, false));
    eventually("the read's record", async || fleet.records("--tool=free").len() == 1).await;
    assert_eq!(fleet.backend.seen().iter().filter(|seen| seen.target == "/pay").count(), 2);
    fleet.audit("verify").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn one_caller_cannot_fill_the_store_for_the_others() {
    let fleet = Fleet::start(&[acme(), write_tool("pay", json!({}))]).await;
    fleet.valkey.command("CONFIG SET maxmemory 32mb");
    fleet.backend.answer("/pay", "x".repeat(40_000));
    for key in 0.. {
        let answer = send(fleet.acme(0).keyed("pay", json!({}), &key.to_string())).await;
        if answer.raw.contains("its share of idempotency keys") {
            let last = send(fleet.acme(0).keyed("pay", json!({}), &(key - 1).to_string())).await;
            assert_has(last.success(), "too large to keep");
            break;
        }
        answer.success();
    }
    assert!(send(fleet.acme(0).keyed("pay", json!({}), "0")).await.is_replay());
    send(fleet.acme(0).with_claims(json!({"sub": "bob"})).keyed("pay", json!({}), "0")).await.success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn processes_that_share_only_valkey_know_each_others_calls_and_confirmations() {
    let valkey = Valkey::start().await;
    let resources =
        [tenant("acme", json!({"risk": {"destructive": "Confirm"}})), write_tool("pay", json!({})), wipe(json!({}))];
    let flags = [&*valkey.flag()];
    let first = Served::start_with(&resources, &flags).await;
    let second = Served::start_with(&resources, &flags).await;
    send(first.acme.keyed("pay", json!({}), "K")).await.success();
    assert!(send(second.acme.keyed("pay", json!({}), "K")).await.is_replay());
    round(&second.acme, json!({}), confirming(&round(&first.acme, json!({}), json!({})).await)).await.success();
}
