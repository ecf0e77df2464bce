//! What the API and the command line tell of a request, from when it is made until a day after its end.

use std::time::Duration;

use axum::http::StatusCode;

use crate::harness::*;
use crate::writes::approval::{approvals, asking, lead, park, park_as, wipe};

in_both_stores!(
    each_step_is_told_to_both_people_and_to_nobody_else,
    an_expiry_is_audited_once_and_wait_for_does_not_prolong_an_approval,
    lists_come_in_pages_with_names_and_targets_and_without_arguments,
    of_many_retries_only_the_one_that_gets_the_approval_has_started,
);

pub const TYPED: &str = "ไม่อนุมัติ ที่นี่ ❤️ 👩‍💻";

/// Gets what follows `/approvals`.
pub async fn read(caller: &Endpoint, rest: &str) -> Answer {
    send(http().get(caller.beside(&format!("/approvals{rest}"))).bearer_auth(caller.token())).await
}

pub async fn decide(gateway: &Endpoint, id: &str, verb: &str) -> Answer {
    send(http().post(gateway.beside(&format!("/approvals/{id}/{verb}"))).bearer_auth(KEY.token(lead()))).await
}

pub fn steps(request: &Value) -> Vec<&str> {
    request["steps"]
        .as_array()
        .unwrap_or_else(|| panic!("{request}"))
        .iter()
        .map(|step| step["step"].as_str().unwrap())
        .collect()
}

fn ids(page: &Value) -> Vec<String> {
    page["approvals"].as_array().unwrap().iter().map(|request| request["id"].as_str().unwrap().to_owned()).collect()
}

async fn each_step_is_told_to_both_people_and_to_nobody_else(store: &[&str]) {
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], store).await;
    let acme = &served.acme;
    let id = park(&served, json!({"n": 1})).await;
    let own = async || read(acme, &format!("/{id}")).await.body;
    assert_eq!([&own().await["state"], &own().await["arguments"]], [&json!("pending"), &json!({"n": 1})]);
    assert_eq!(read(&acme.with_claims(json!({"sub": "eve"})), &format!("/{id}")).await.status, 403);

    approvals(&served, lead(), &format!("approve {id} --reason=Fine")).await.unwrap();
    served.backend.answer("/wipe", StatusCode::FORBIDDEN);
    acme.call("wipe", json!({"n": 1})).await.failure();
    assert_eq!([&own().await["state"], &own().await["steps"][3]["backendStatus"]], [&json!("approved"), &json!(403)]);

    let gate = served.backend.gate("/wipe");
    let call = tokio::spawn(send(acme.call_request("wipe", json!({"n": 1}))));
    served.backend.has_seen(2).await;
    assert_eq!(own().await["state"], "running");
    decide(acme, &id, "deny").await.assert_refused(409, "the call is running");
    gate.send_replace(true);
    let call_id = call.await.unwrap().body["result"]["_meta"]["toolberth.dev/callId"].take();

    let shown: Value = approvals(&served, lead(), &format!("show {id}")).await.unwrap().parse().unwrap();
    assert_eq!(steps(&shown), ["asked", "approved", "running", "refused", "running", "done"]);
    assert_eq!([&shown["steps"][1]["by"], &shown["steps"][1]["reason"], &shown["state"]], ["lead", "Fine", "done"]);
    assert_eq!([&shown["steps"][5]["callId"], &shown["arguments"]], [&call_id, &json!({"n": 1})]);
    assert_has(served.process.stdout.find(r#""outcome":"ok""#).await, &format!(r#""request":"{id}""#));
    assert_has(approvals(&served, lead(), "list --decided").await.unwrap(), "done");
    assert_eq!(ids(&read(acme, "?list=asked").await.body), [id]);
}

async fn an_expiry_is_audited_once_and_wait_for_does_not_prolong_an_approval(store: &[&str]) {
    let served = Served::start_with(
        &[asking("Approve", json!({"waitFor": "4h", "expiresAfter": "1s"})), wipe(json!({}))],
        store,
    )
    .await;
    let waiting = park(&served, json!({"n": 1})).await;
    let unused = park(&served, json!({"n": 2})).await;
    decide(&served.acme, &unused, "approve").await;
    assert_has(served.process.stdout.find(r#""outcome":"expired""#).await, &unused);
    let request = read(&served.acme, &format!("/{unused}")).await.body;
    assert_eq!((steps(&request), &request["arguments"]), (vec!["asked", "approved", "expired"], &json!({"n": 2})));
    assert_ne!(park(&served, json!({"n": 2})).await, unused);
    assert_eq!(park(&served, json!({"n": 1})).await, waiting);
    assert_eq!(served.process.stdout.count(r#""outcome":"expired""#), 1);
    assert_has(served.metrics().await, r#"toolberth_approvals_total{state="expired"} 1"#);
}

async fn lists_come_in_pages_with_names_and_targets_and_without_arguments(store: &[&str]) {
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], store).await;
    let mut parked = Vec::new();
    for number in 0..120 {
        let caller = served.acme.with_claims(json!({"sub": format!("u{}", number % 6), "name": "Ada"}));
        parked.push(park_as(&caller, json!({"PRIVATE": number})).await);
    }
    let approver = served.acme.with_claims(lead());
    let first = read(&approver, "").await;
    assert!(!first.raw.contains("PRIVATE"));
    assert_eq!(
        [&first.body["approvals"][0]["callerName"], &first.body["approvals"][0]["target"]],
        ["Ada", "POST /wipe"]
    );
    // A decision between two pages moves no other request from one to the other.
    decide(&approver, &ids(&first.body)[0], "approve").await;
    let second = read(&approver, &format!("?after={}", first.body["next"].as_str().unwrap())).await.body;
    let mut listed = [ids(&first.body), ids(&second)].concat();
    listed.sort();
    parked.sort();
    assert_eq!((listed, ids(&second).len(), &second["next"]), (parked, 20, &Value::Null));
    let table = approvals(&served, lead(), "list").await.unwrap();
    assert_eq!(table.lines().filter(|line| line.ends_with("Ada         POST /wipe")).count(), 119, "{table}");
    for (query, words) in [
        ("?after=x", "`after`"),
        ("?limit=0", "`limit`"),
        ("?list=all", "unknown variant"),
        ("?page=2", "unknown field"),
    ] {
        read(&approver, query).await.assert_refused(400, words);
    }
    assert_eq!(read(&served.acme, "?list=decided").await.status, 403);
}

async fn of_many_retries_only_the_one_that_gets_the_approval_has_started(store: &[&str]) {
    let unheld = wipe(json!({"deduplicate": {"window": "0s"}}));
    let served = Served::start_with(&[asking("Approve", json!({})), unheld], store).await;
    for round in 1..=10 {
        let arguments = json!({"round": round});
        decide(&served.acme, &park(&served, arguments.clone()).await, "approve").await;
        futures::future::join_all((0..16).map(|_| served.acme.call("wipe", arguments.clone()))).await;
        assert_eq!(
            (served.backend.seen().len(), served.process.stdout.count(r#""outcome":"started""#)),
            (round, round)
        );
    }
}

#[tokio::test]
async fn a_story_is_kept_for_a_day_after_its_end() {
    let clock = Clock::stop();
    let gateway = Embedded::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let id = park_as(&gateway.acme, json!({})).await;
    decide(&gateway.acme, &id, "deny").await;
    let status = async || read(&gateway.acme.with_claims(json!({})), &format!("/{id}")).await.status;
    clock.advance(Duration::from_hours(24) - TICK).await;
    assert_eq!(status().await, 200);
    clock.advance(Duration::from_mins(1)).await;
    eventually("it to be forgotten", async || status().await == 404).await;
}

#[tokio::test]
async fn a_reason_arrives_as_typed_and_a_late_one_is_not_dropped_in_silence() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let id = park(&served, json!({})).await;
    let deny = async |reason: &str| {
        let request = http().post(served.acme.beside(&format!("/approvals/{id}/deny"))).bearer_auth(KEY.token(lead()));
        send(request.json(&json!({"reason": reason}))).await
    };
    deny(TYPED).await;
    assert_has(served.acme.call("wipe", json!({})).await.failure(), TYPED);
    assert_has(approvals(&served, lead(), &format!("show {id}")).await.unwrap(), TYPED);
    deny("And more.")
        .await
        .assert_refused(409, "denied by lead, and so is decided already. Your reason was not recorded.");
}

#[tokio::test(flavor = "multi_thread")]
async fn several_requests_are_shown_whole_and_decided_each_on_its_own_after_a_yes() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let first = park(&served, json!({"path": "FIRST"})).await;
    let second = park(&served, json!({"path": "SECOND"})).await;
    let own = park_as(&served.acme.with_claims(lead()), json!({})).await;
    let approve = |ids: &[&str], typed: &str| {
        run(
            toolberth()
                .args(["approvals", "approve", &served.acme.url])
                .args(ids)
                .env("TOOLBERTH_TOKEN", KEY.token(lead())),
            typed,
        )
    };
    for typed in ["", "no\n"] {
        let printed = approve(&[&first, &second], typed).unwrap_err();
        for part in ["FIRST", "SECOND", "nothing was decided"] {
            assert_has(&printed, part);
        }
    }
    assert_has(approve(&[&*first; 21], "yes\n").unwrap_err(), "at most 20");
    assert_has(approve(&["--all"], "yes\n").unwrap_err(), "unexpected argument");
    let printed = approve(&[&first, &own, "abc", &second], "yes\n").unwrap_err();
    for part in [
        &*format!("{first} approved\n{second} approved"),
        "Nobody approves their own call",
        "no such request",
        "2 of the requests",
    ] {
        assert_has(&printed, part);
    }
    eventually("two records", async || served.process.stdout.count(r#""outcome":"approved""#) == 2).await;
}

#[tokio::test]
async fn the_record_of_a_parked_call_names_the_rule_that_has_parked_it() {
    let rule = |when: &str, changes: Value| merged(json!({"when": when, "require": "Approve"}), changes);
    let rules = [
        rule("false", json!({"mode": "Audit"})),
        rule("arguments.n == 1", json!({"name": "large"})),
        rule("arguments.n == 2", json!({})),
    ];
    let own = wipe(json!({"approval": {"require": "Approve"}}));
    let served = Served::start(&[asking("Allow", json!({"rules": rules})), own]).await;
    for (number, name) in [(1, "large"), (2, "approval.rules[2]"), (3, "approval")] {
        let id = park(&served, json!({"n": number})).await;
        assert_has(served.process.stdout.find(&id).await, &format!(r#""rule":"{name}""#));
    }
}

#[tokio::test]
async fn another_application_of_the_same_person_is_not_shown_the_arguments() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let id = park_as(&served.acme.with_claims(json!({"azp": "bank"})), json!({"card": "4111"})).await;
    for (client, is_shown) in [("bank", true), ("other", false)] {
        let shown = read(&served.acme.with_claims(json!({"azp": client})), &format!("/{id}")).await;
        assert_eq!((&shown.body["state"], shown.raw.contains("card")), (&json!("pending"), is_shown));
    }
}
