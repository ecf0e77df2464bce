//! The audit lines and the audit store.

use tempfile::TempDir;

use crate::harness::*;

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// The folder's name has characters that mean something in a URL.
fn data_flag(folder: &TempDir) -> String {
    format!("--data={}/a b?c", folder.path().display())
}

fn audit(folder: &TempDir, words: &str) -> Result<String, String> {
    run(toolberth().arg("audit").args(words.split(' ')).arg(data_flag(folder)), "")
}

/// A data folder in which two runs of `serve` have each left five records.
async fn trail_in_sqlite() -> TempDir {
    let folder = TempDir::new().unwrap();
    let data = data_flag(&folder);
    for user in ["alice", "bob"] {
        let resources =
            [acme(), write_tool("pay", json!({})), write_tool("open", json!({"audit": {"arguments": true}}))];
        let mut served = Served::start_with(&resources, &[&data]).await;
        let caller = served.acme.with_claims(json!({"sub": user, "azp": "app"}));
        send(caller.call_request("pay", json!({"card": "PRIVATE"})).header("traceparent", TRACE)).await.success();
        assert_eq!(served.backend.last().header("traceparent"), Some(TRACE));
        caller.call("open", json!({"note": "shown"})).await.success();
        served.acme.with_token(None).speaking("2025-11-25").call("a\0\u{1b}b", json!({})).await;
        served.process.signal("TERM");
        assert!(served.process.exits_successfully().await);
    }
    folder
}

#[tokio::test(flavor = "multi_thread")]
async fn the_trail_verifies_across_restarts_and_only_under_its_own_key() {
    let folder = trail_in_sqlite().await;
    assert_has(audit(&folder, "verify").unwrap(), "10 records are intact");
    assert_has(
        audit(&folder, &format!("verify --public-key={}", "1".repeat(64))).unwrap_err(),
        "not signed by this key",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_its_owner_can_read_the_sqlite_file() {
    let file = trail_in_sqlite().await.path().join("a b?c/audit.sqlite").metadata().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file) & 0o077, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_holds_arguments_only_where_the_tool_asks_for_that() {
    let all = audit(&trail_in_sqlite().await, "query --output=json").unwrap();
    assert!(!all.contains("PRIVATE") && all.contains(r#""arguments":{"note":"shown"}"#));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_has_the_callers_trace_and_the_same_digest_for_the_same_arguments() {
    let paid: Vec<Value> =
        audit(&trail_in_sqlite().await, "query --output=json --tool=pay --outcome=ok --tenant=acme --since=1h")
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
    assert_eq!(paid[0]["arguments_digest"], paid[1]["arguments_digest"]);
    assert_eq!([&paid[1]["caller"], &paid[1]["client"], &paid[1]["trace_id"]], ["bob", "app", &TRACE[3..35]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_is_narrowed_by_caller_time_and_limit() {
    let folder = trail_in_sqlite().await;
    assert_eq!(
        ["query --raw --caller=bob", "query --until=2001-01-01", "query --limit=1"]
            .map(|words| audit(&folder, words).unwrap().lines().count()),
        [5, 1, 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn old_records_go_and_leave_a_checkpoint() {
    let folder = trail_in_sqlite().await;
    let _pruning = Served::start_with(&[acme()], &[&data_flag(&folder), "--audit-retention=1ms"]).await;
    eventually("the records to go", async || {
        audit(&folder, "verify").unwrap().starts_with("0 records are intact. Checkpoint: 10:")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn verify_finds_every_kind_of_tampering() {
    let fleet = Fleet::start(&[acme(), write_tool("pay", json!({}))]).await;
    let pay =
        async |number: usize| drop(fleet.acme(number).call("pay", json!({"n": number})).await.success().to_owned());
    for number in 0..5 {
        pay(number).await;
    }
    eventually("every record", async || fleet.audit("verify").unwrap().starts_with("10 records")).await;
    fleet
        .postgres
        .sql("CREATE TABLE records AS TABLE audit_records; CREATE TABLE checkpoints AS TABLE audit_checkpoints");
    let restore = "TRUNCATE audit_records, audit_checkpoints; INSERT INTO audit_records TABLE records; INSERT INTO audit_checkpoints TABLE checkpoints";
    let cut = "DELETE FROM audit_records WHERE seq > 8; UPDATE audit_checkpoints SET seq = 8, hash = (SELECT hash FROM records WHERE seq = 8) WHERE name = 'last'";
    for (change, finding) in [
        ("UPDATE audit_records SET record = replace(record, 'alice', 'bob') WHERE seq = 3", "record 3 was altered"),
        ("UPDATE audit_records SET caller = 'bob' WHERE seq = 3", "record 3 was altered"),
        ("DELETE FROM audit_records WHERE seq = 4", "records 4 to 4 are missing"),
        ("DELETE FROM audit_records WHERE seq < 3", "records 1 to 2 are missing"),
        ("DELETE FROM audit_records WHERE seq = 10", "should end at record 10"),
        (
            "UPDATE audit_records SET seq = seq + 100 WHERE seq IN (5, 6); UPDATE audit_records SET seq = 111 - seq WHERE seq > 100",
            "record 5 was altered, added or moved",
        ),
        (
            "ALTER TABLE audit_records DROP CONSTRAINT audit_records_seq_check; INSERT INTO audit_records VALUES (-9223372036854775808, 0, '', '', '', '', '{}', '')",
            "1 records have no place",
        ),
        ("TRUNCATE audit_records, audit_checkpoints", "not signed"),
        (cut, "the last checkpoint is not signed"),
    ] {
        fleet.postgres.sql(&format!("{restore}; {change}"));
        assert_has(fleet.audit("verify").unwrap_err(), finding);
    }
    pay(5).await;
    let is_noted = async || fleet.audit("verify").unwrap_err().contains("a gateway found the chain changed");
    eventually("a note of the break", is_noted).await;
    assert_has(fleet.audit(&format!("verify --checkpoint=10:{}", "0".repeat(64))).unwrap_err(), "is not in the chain");
    assert_has(fleet.audit("verify --checkpoint=-1:zz").unwrap_err(), "64 hexadecimal digits");
}

#[tokio::test]
async fn a_gateway_that_is_killed_during_a_write_has_left_its_started_line() {
    let mut served = Served::start(&[acme(), write_tool("pay", json!({}))]).await;
    let _closed = served.backend.gate("/pay");
    let _client = tokio::spawn(served.acme.call_request("pay", json!({})).send());
    served.backend.has_seen(1).await;
    served.process.signal("KILL");
    assert!(!served.process.exits_successfully().await);
    let line = served.audit_line(0).await;
    assert_eq!([&line["outcome"], &line["tool"], &line["caller"]], ["started", "pay", "alice"]);
}

#[tokio::test]
async fn a_write_is_refused_if_its_started_line_cannot_be_written() {
    let resources = [acme(), write_tool("pay", json!({})), tool("get", json!({}))];
    let served = Served::start_by(Process::start_with_full_stdout, &resources, &[]).await;
    assert_has(served.acme.call("pay", json!({})).await.failure(), "Not run: this call must be recorded first");
    served.acme.call("get", json!({})).await.success();
    assert_eq!(served.backend.seen().len(), 1);
}

#[tokio::test]
async fn a_write_that_is_cut_off_by_a_shutdown_is_audited_as_unknown_and_a_read_as_cancelled() {
    let resources = [acme(), write_tool("pay", json!({})), tool("get", json!({}))];
    let mut served = Served::start_with(&resources, &["--shutdown-grace=10ms"]).await;
    let _closed = ["/pay", "/get"].map(|path| served.backend.gate(path));
    let _clients = ["pay", "get"].map(|name| tokio::spawn(served.acme.call_request(name, json!({})).send()));
    served.backend.has_seen(2).await;
    served.process.signal("TERM");
    assert!(served.process.exits_successfully().await);
    assert_has(served.process.stdout.find(r#""outcome":"cancelled""#).await, r#""tool":"get""#);
    assert_has(
        served.process.stdout.find(r#""decision":"allowed","outcome":"outcome_unknown""#).await,
        r#""tool":"pay""#,
    );
}

#[tokio::test]
async fn a_stop_waits_for_a_running_write_until_another_ctrl_c() {
    let mut served = Served::start(&[acme(), write_tool("pay", json!({"backend": {"timeout": "10m"}}))]).await;
    let _closed = served.backend.gate("/pay");
    let _client = tokio::spawn(served.acme.call_request("pay", json!({})).send());
    served.backend.has_seen(1).await;
    served.process.signal("INT");
    served.process.stderr.find("waiting for running calls").await;
    served.process.signal("INT");
    assert!(served.process.exits_successfully().await);
    served.process.stdout.find(r#""outcome":"outcome_unknown""#).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_store_keeps_a_few_refusals_of_callers_without_an_identity_and_counts_the_rest() {
    let open = tenant("open", json!({"authentication": {"issuers": null, "anonymous": true}}));
    let folder = TempDir::new().unwrap();
    let data = format!("--data={}", folder.path().display());
    let mut served = Served::start_with(&[acme(), open], &[&data]).await;
    let batch = json!(vec![json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "x"}}); 16]);
    for caller in [served.acme.with_token(None), served.endpoint("open").with_token(None), served.acme.clone()] {
        for _ in 0..10 {
            send(caller.post(&batch)).await;
        }
    }
    served.process.signal("TERM");
    assert!(served.process.exits_successfully().await);
    served.audit_line(3 * 160 - 1).await;

    let query = |filter: &str| -> Vec<Value> {
        let printed = run(
            toolberth().args(["audit", "query", "--output=json", "--limit=999", &data]).args(filter.split(' ')),
            "",
        );
        printed.unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    assert_eq!(query("--caller=alice").len(), 160);
    for (tenant, outcome) in [("acme", "unauthenticated"), ("open", "unknown_tool")] {
        assert_eq!(query(&format!("--tenant={tenant} --outcome={outcome}")).len(), 60);
        assert_eq!(query(&format!("--tenant={tenant} --outcome=refusals_omitted"))[0]["count"], 100);
    }
}

#[test]
fn a_folder_without_a_trail_is_named() {
    let folder = TempDir::new().unwrap();
    for command in ["query", "verify"] {
        assert_has(audit(&folder, command).unwrap_err(), "a b?c holds no audit trail");
    }
}
