//! Searching the audit trail, in SQLite, and in PostgreSQL with and without its index.

use tempfile::TempDir;

use crate::harness::*;

struct Trail {
    served: Served,
    flags: Vec<String>,
    call_id: String,
    _folder: TempDir,
}

impl Trail {
    /// Ada deletes the orders 7, 17 and `José 100%`, and Émilie fails to read one.
    async fn start(url: Option<&str>) -> Self {
        let folder = TempDir::new().unwrap();
        let flags: Vec<_> = url
            .iter()
            .map(|url| format!("--audit-url={url}"))
            .chain([format!("--data={}", folder.path().display())])
            .collect();
        let schema = json!({"required": ["id"], "properties": {"id": {"type": "string"}, "note": {"type": "string"}, "pin": {}}});
        let wipe = http_tool("wipe", json!({"method": "DELETE", "path": "/orders/{id}"}), schema);
        let resources = [
            tenant("acme", json!({"audit": {"arguments": "All", "redact": ["$.pin"]}})),
            wipe,
            write_tool("read", json!({"risk": "Read"})),
        ];
        let served = Served::start_with(&resources, &flags.iter().map(String::as_str).collect::<Vec<_>>()).await;
        served.backend.answer("/read", reqwest::StatusCode::NOT_FOUND);
        let ada = served.acme.with_claims(json!({"sub": "1", "name": "=Ada Lovelace", "azp": "desk"}));
        let first = ada.call("wipe", json!({"id": "7", "note": "\0 \\u0000 for A-77", "pin": "4321"})).await;
        for id in ["17", "José 100%"] {
            ada.call("wipe", json!({"id": id})).await.success();
        }
        let bob = served.acme.with_claims(json!({"sub": "2", "name": "Émilie Adams"}));
        bob.call("read", json!({"target": "DELETE /orders/7", "caller_name": "Ada"})).await.failure();
        let call_id = first.body["result"]["_meta"]["toolberth.dev/callId"].as_str().unwrap().to_owned();
        let trail = Self { served, flags, call_id, _folder: folder };
        eventually("the records", async || trail.audit(&["verify"]).is_ok_and(|words| words.starts_with("7 records")))
            .await;
        trail
    }

    fn audit(&self, words: &[&str]) -> Result<String, String> {
        run(toolberth().arg("audit").args(words).args(&self.flags), "")
    }

    fn find(&self, filter: &[&str]) -> Vec<Value> {
        let printed = self.audit(&[&["query", "--output=json"], filter].concat()).unwrap();
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn assert_searches(&self) {
        let call = format!("--call-id={}", self.call_id);
        for (filter, count) in [
            ("--target=Delete order 7", 1),
            ("--target=/orders/17", 1),
            ("--target=orders 1", 0),
            ("--target=JOSÉ 100%", 1),
            ("--target=read", 0),
            ("--text=post read", 1),
            ("--text=wipe a-77", 1),
            ("--text=77", 0),
            ("--text=4321", 0),
            ("--text=order 7", 2),
            ("--person=lovelace", 3),
            ("--person=ada", 4),
            ("--person=éMILIE", 1),
            ("--person=2", 1),
            ("--person=_", 0),
            ("--subject=1", 3),
            ("--client=desk", 3),
            ("--risk=read", 1),
            ("--namespace=support", 4),
            ("--namespace=other", 0),
            ("--tool=wip", 0),
            ("--tool=WIP*", 3),
            ("--state=failed", 1),
            ("--outcome=started", 0),
            (&call, 1),
            ("--since=yesterday", 4),
            ("--until=now", 4),
            ("--until=yesterday", 0),
            ("--before=3", 1),
            ("--raw", 7),
        ] {
            assert_eq!(self.find(&[filter]).len(), count, "{filter}");
        }
        assert_eq!(self.find(&["--raw", &call]).len(), 2);
        assert_eq!(self.find(&["--raw", "--outcome=started"]).len(), 3);
        let groups = self.find(&["--group-by=caller", "--tenant=acme"]);
        let counted = groups
            .iter()
            .map(|group| json!([group["caller_name"], group["calls"], group["failures"], group["mean_ms"].is_f64()]));
        assert_eq!(counted.collect::<Value>(), json!([["=Ada Lovelace", 3, 0, true], ["Émilie Adams", 1, 1, true]]));
        assert_eq!(self.find(&["--group-by=tool", "--outcome=ok"])[0]["tool"], "wipe");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sqlite_is_searched_by_target_person_call_and_time_and_grouped() {
    let trail = Trail::start(None).await;
    trail.assert_searches();
    let csv = trail.audit(&["query", "--output=csv", "--outcome=ok", "--limit=1"]).unwrap();
    assert!(csv.starts_with("time,event,tenant,caller,caller_name,") && csv.lines().count() == 2, "{csv}");
    assert_has(csv, r#","1","'=Ada Lovelace","#);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_says_whom_it_has_matched_and_why_it_may_have_found_nothing() {
    let trail = Trail::start(None).await;
    for (filter, words) in [
        (
            "--person=ada",
            "matched 2. To choose one, give:\n  --subject 1  =Ada Lovelace\n  --subject 2  Émilie Adams\n",
        ),
        ("--text=absent", "records no arguments"),
        ("--tool=wip", "it finds wipe."),
        ("--outcome=fine", "expected one of account_linked, "),
        ("--text=%", "expected 1 to 32 words"),
        ("--since=today --until=today", "the period is empty"),
    ] {
        let output = toolberth().args(["audit", "query"]).args(filter.split(' ')).args(&trail.flags).output().unwrap();
        assert_has(String::from_utf8(output.stderr).unwrap(), words);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn postgres_gives_the_same_with_all_or_part_or_none_of_its_index_and_verify_notices_a_change_of_that() {
    let postgres = Postgres::new_database().await;
    let mut trail = Trail::start(Some(&postgres.url)).await;
    eventually("the index", async || {
        postgres.value("SELECT MAX(seq) FROM audit_index").is_ok_and(|last| last.trim() == "7")
    })
    .await;
    trail.served.process.signal("TERM");
    assert!(trail.served.process.exits_successfully().await);
    trail.assert_searches();

    postgres.sql("CREATE TABLE forged AS SELECT * FROM audit_index WHERE seq = 2; UPDATE forged SET seq = -1; INSERT INTO audit_index TABLE forged");
    trail.assert_searches();
    postgres.sql("CREATE TABLE whole AS TABLE audit_index");
    for (change, record) in [
        ("UPDATE audit_index SET words = '' WHERE seq = 2", 2),
        ("UPDATE audit_index SET next_seq = 99 WHERE seq = 7", 7),
        ("DELETE FROM audit_index WHERE seq = 4", 4),
        ("UPDATE audit_index SET seq = 99 WHERE seq = 7", 7),
    ] {
        postgres.sql(change);
        assert_has(trail.audit(&["verify"]).unwrap_err(), &format!("may hide record {record};"));
        postgres.sql("TRUNCATE audit_index; INSERT INTO audit_index TABLE whole");
    }
    postgres.sql("DELETE FROM audit_index WHERE seq > 3; UPDATE audit_index SET next_seq = 9223372036854775807 WHERE next_seq > 3");
    trail.assert_searches();
    trail.audit(&["verify"]).unwrap();
    postgres.sql("DROP TABLE audit_index");
    trail.assert_searches();
}
