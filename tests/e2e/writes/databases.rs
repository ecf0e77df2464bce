//! The audit store in databases as people run them: pooled, restricted, slow, or behind a faulty network.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, stream};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;

/// A data folder, and the database that its trail is in if that is not the folder's own SQLite.
struct Trail {
    folder: TempDir,
    url: Option<String>,
}

impl Trail {
    fn at(url: Option<&str>) -> Self {
        Self { folder: TempDir::new().unwrap(), url: url.map(str::to_owned) }
    }

    fn flags(&self) -> Vec<String> {
        let url = self.url.iter().map(|url| format!("--audit-url={url}"));
        url.chain([format!("--data={}", self.folder.path().display())]).collect()
    }

    async fn gateway(&self) -> Served {
        let with_arguments = write_tool("read", json!({"risk": "Read", "audit": {"arguments": true}}));
        let flags = self.flags();
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        Served::start_with(&[acme(), write_tool("pay", json!({})), with_arguments], &flags).await
    }

    fn command(&self, words: &str) -> std::process::Command {
        let mut command = toolberth();
        command.arg("audit").args(words.split(' ')).args(self.flags());
        command
    }

    fn audit(&self, words: &str) -> String {
        run(&mut self.command(words), "").unwrap()
    }

    async fn holds(&self, records: usize) {
        eventually("the records", async || self.audit("verify").contains(&format!("{records} records are intact")))
            .await;
    }
}

async fn pay_through(gateways: &[Served; 2], calls: usize) {
    let pay = async |number: usize| {
        drop(gateways[number % 2].acme.call("pay", json!({"n": number})).await.success().to_owned());
    };
    stream::iter(0..calls).for_each_concurrent(8, pay).await;
}

async fn read_large(gateway: &Served, calls: usize) {
    let arguments = json!({"text": "x".repeat(200_000)});
    stream::iter(0..calls)
        .for_each_concurrent(4, async |_| drop(gateway.acme.call("read", arguments.clone()).await.success().to_owned()))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn through_pgbouncer_a_role_that_cannot_create_tables_writes_and_leaves_no_session_state() {
    let postgres = Postgres::start().await;
    let mut trail = Trail::at(Some(&postgres.url));
    trail.gateway().await.acme.call("pay", json!({})).await.success();
    postgres
        .sql("CREATE ROLE writer LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO writer");
    let (_pooler, port) = postgres.pooler("writer").await;
    let pooled = trail.url.insert(format!("postgres://writer@127.0.0.1:{port}/postgres")).clone();

    pay_through(&[trail.gateway().await, trail.gateway().await], 20).await;
    assert_eq!(trail.audit("query --raw --output=json --outcome=started").lines().count(), 21);
    trail.audit("verify");
    let state = "SELECT current_setting('idle_in_transaction_session_timeout'), COUNT(*) FROM pg_prepared_statements";
    assert_eq!(run(program("psql").args([&pooled, "-At", "-c", state]), "").unwrap(), "0|0\n");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn gateways_do_not_collide_where_transactions_are_repeatable_read_by_default() {
    let postgres = Postgres::start().await;
    postgres.sql("ALTER DATABASE postgres SET default_transaction_isolation = 'repeatable read'");
    let trail = Trail::at(Some(&postgres.url));
    let gateways = [trail.gateway().await, trail.gateway().await];
    pay_through(&gateways, 200).await;
    trail.holds(400).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_database_that_cannot_hold_every_name_is_refused_from_the_start() {
    let postgres = Postgres::start().await;
    postgres.sql("CREATE DATABASE old ENCODING 'LATIN1' TEMPLATE template0");
    let gateway = Trail::at(Some(&format!("postgres://audit@127.0.0.1:{}/old", postgres.port))).gateway().await;
    assert_has(gateway.acme.call("pay", json!({})).await.failure(), "must be recorded first");
    gateway.process.stderr.find("encoding is LATIN1").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn no_single_record_blocks_the_rest() {
    let postgres = Postgres::new_database().await;
    let trail = Trail::at(Some(&postgres.url));
    let gateway = trail.gateway().await;
    gateway.acme.call("pay", json!({})).await.success();
    for table in ["audit_records", "audit_intents"] {
        postgres.sql(&format!("ALTER TABLE {table} ADD CHECK (caller <> 'banned')"));
    }
    let [odd, banned] = ["张伟", "banned"].map(|subject| gateway.acme.with_claims(json!({"sub": subject})));
    for caller in [&gateway.acme, &banned, &odd, &gateway.acme] {
        caller.call("read", json!({})).await.success();
    }
    assert_has(banned.call("pay", json!({})).await.failure(), "must be recorded first");
    gateway.acme.call("pay", json!({})).await.success();
    trail.holds(10).await;
    assert_eq!(trail.audit("query --raw --output=json --tool=read").lines().count(), 3);
    assert_has(gateway.metrics().await, "toolberth_audit_records_lost_total 3");
}

/// Passes everything on. Once `cuts` is set, it passes on the next COMMIT of records, and closes in place of the answer.
async fn lose_a_commits_answer(mut client: TcpStream, port: u16, cuts: Arc<AtomicBool>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    let mut asked = Vec::new();
    let mut answered = Vec::new();
    // The index is kept on a connection of its own, which commits too.
    let mut stores_records = false;
    loop {
        let length = tokio::select! {
            length = client.read_buf(&mut asked) => length?,
            length = server.read_buf(&mut answered) => length?,
        };
        stores_records |= String::from_utf8_lossy(&asked).contains("INSERT INTO audit_records");
        let is_commit = stores_records && String::from_utf8_lossy(&answered).contains("COMMIT");
        if length == 0 || (is_commit && cuts.swap(false, Ordering::SeqCst)) {
            return Ok(());
        }
        server.write_all(&std::mem::take(&mut asked)).await?;
        client.write_all(&std::mem::take(&mut answered)).await?;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_batch_whose_commit_got_no_answer_is_not_stored_twice() {
    let postgres = Postgres::start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut trail = Trail::at(Some(&format!("postgres://audit@{}/postgres", listener.local_addr().unwrap())));
    let cuts = Arc::new(AtomicBool::new(false));
    let port = postgres.port;
    let shared = cuts.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(lose_a_commits_answer(client, port, shared.clone()));
        }
    });
    let gateway = trail.gateway().await;
    trail.url = Some(postgres.url.clone());
    gateway.acme.call("pay", json!({})).await.success();
    trail.holds(2).await;

    cuts.store(true, Ordering::SeqCst);
    gateway.acme.call("read", json!({})).await.success();
    gateway.process.stderr.find("cannot use the audit store").await;
    gateway.acme.call("pay", json!({"n": 2})).await.success();
    let records = trail.audit("query --raw --output=json");
    assert_has(&records, r#""tool":"read""#);
    assert_eq!(records.lines().collect::<std::collections::HashSet<_>>().len(), records.lines().count());
}

/// Holds the chain's lock, as a gateway does while it appends, until it is dropped.
async fn hold_the_chain(postgres: &Postgres) -> Process {
    let mut holder = Process::start(program("psql").arg(&postgres.url));
    holder.send_line("BEGIN; SELECT 'held' FROM pg_advisory_xact_lock(8390045993705366898);");
    holder.stdout.find("held").await;
    holder
}

/// A gateway that has stored one write, and then sent another while the chain was held by the process that is returned.
async fn with_a_waiting_intent(postgres: &Postgres, trail: &Trail) -> (Served, Process) {
    let gateway = trail.gateway().await;
    gateway.acme.call("pay", json!({})).await.success();
    trail.holds(2).await;
    let holder = hold_the_chain(postgres).await;
    gateway.acme.with_claims(json!({"sub": "o'brien\\"})).call("pay", json!({})).await.success();
    (gateway, holder)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_write_does_not_wait_for_the_chain_and_its_record_is_found_and_adopted_when_its_gateway_dies() {
    let postgres = Postgres::new_database().await;
    let trail = Trail::at(Some(&postgres.url));
    drop(with_a_waiting_intent(&postgres, &trail).await);
    let started = || trail.audit("query --raw --output=json --outcome=started --caller=o'brien\\");
    let while_waiting = started();
    assert_eq!(while_waiting.lines().count(), 1);
    assert_has(trail.audit("verify"), "Not checked: 1 more");

    let _next = trail.gateway().await;
    trail.holds(3).await;
    assert_eq!(started(), while_waiting);
    assert_eq!(postgres.value("SELECT COUNT(*) FROM audit_intents").unwrap().trim(), "0");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_waiting_record_that_is_deleted_still_reaches_the_chain() {
    let postgres = Postgres::new_database().await;
    let trail = Trail::at(Some(&postgres.url));
    let (_gateway, holder) = with_a_waiting_intent(&postgres, &trail).await;
    postgres.sql("DELETE FROM audit_intents");
    drop(holder);
    trail.holds(4).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_waiting_record_is_chained_once_though_it_is_adopted_from_a_living_gateway_or_put_back() {
    let postgres = Postgres::new_database().await;
    let trail = Trail::at(Some(&postgres.url));
    let (slow, holder) = with_a_waiting_intent(&postgres, &trail).await;
    postgres.sql("CREATE TABLE copies AS TABLE audit_intents");
    slow.process.signal("STOP");
    drop(holder);
    let _adopter = trail.gateway().await;
    trail.holds(3).await;
    slow.process.signal("CONT");
    trail.holds(4).await;

    postgres.sql("INSERT INTO audit_intents TABLE copies");
    let _next = trail.gateway().await;
    eventually("its adoption", async || postgres.value("SELECT COUNT(*) FROM audit_intents").unwrap().trim() == "0")
        .await;
    assert_eq!(trail.audit("query --raw --output=json --outcome=started").lines().count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn an_altered_waiting_record_is_not_chained_and_fails_the_verification() {
    let postgres = Postgres::new_database().await;
    let trail = Trail::at(Some(&postgres.url));
    drop(with_a_waiting_intent(&postgres, &trail).await);
    postgres.sql(
        "UPDATE audit_intents SET caller = 'framed';
         INSERT INTO audit_intents SELECT 'forged', time_ms * 2, tenant, caller, tool, record FROM audit_intents",
    );
    let _next = trail.gateway().await;
    let problems = until("the break", async || run(&mut trail.command("verify"), "").err()).await;
    assert_has(problems, "a gateway found the chain changed");
    assert_eq!(trail.audit("query --raw --output=json --caller=framed"), "");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_role_that_cannot_make_the_table_of_intents_writes_to_the_chain_and_says_so() {
    let postgres = Postgres::start().await;
    let mut trail = Trail::at(Some(&postgres.url));
    trail.gateway().await.acme.call("pay", json!({})).await.success();
    postgres.sql(
        "DROP TABLE audit_intents; CREATE ROLE writer LOGIN;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO writer",
    );
    trail.url = Some(format!("postgres://writer@127.0.0.1:{}/postgres", postgres.port));
    let gateway = trail.gateway().await;
    gateway.acme.with_claims(json!({"sub": "bob"})).call("pay", json!({})).await.success();
    gateway.process.stderr.find("may not create or use the table audit_intents").await;
    assert_eq!(trail.audit("query --raw --output=json --outcome=started --caller=bob").lines().count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_store_that_is_only_slow_slows_calls_and_loses_nothing() {
    let postgres = Postgres::new_database().await;
    let trail = Trail::at(Some(&postgres.url));
    let gateway = trail.gateway().await;
    gateway.acme.call("pay", json!({})).await.success();
    postgres.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger AS $$ BEGIN PERFORM pg_sleep(0.1); RETURN NEW; END $$ LANGUAGE plpgsql;
         CREATE TRIGGER dawdle BEFORE INSERT ON audit_records FOR EACH ROW EXECUTE FUNCTION dawdle()",
    );
    read_large(&gateway, 250).await;
    assert_has(gateway.metrics().await, "toolberth_audit_records_lost_total 0");
    trail.holds(252).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_pruning_nor_a_query_holds_a_trail_of_large_records() {
    let trail = Trail::at(None);
    let mut gateway = trail.gateway().await;
    read_large(&gateway, 300).await;
    gateway.process.signal("TERM");
    assert!(gateway.process.exits_successfully().await);

    // A gateway looks for records to prune before it stores its second batch.
    let empty = Trail::at(None);
    let mut peaks = Vec::new();
    for trail in [&empty, &trail] {
        let gateway = trail.gateway().await;
        for _ in 0..2 {
            gateway.acme.call("pay", json!({})).await.success();
        }
        peaks.push(gateway.process.peak_mib());
    }
    assert!(peaks[1] < peaks[0] + 30, "{peaks:?} MiB");

    // Its reader takes only the first byte, so the query stays where it then is.
    let mut query =
        trail.command("query --raw --output=json --limit=1000").stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(query.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let peak = peak_mib_of(query.id());
    query.stdout = None;
    assert!(query.wait().unwrap().success());
    assert!(peak < peaks[0] + 30, "{peak} MiB");
}
