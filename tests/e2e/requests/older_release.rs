//! A gateway of the last release beside one of this, on the same Valkey.

use std::process::Command;

use futures::future::join_all;
use tempfile::TempDir;

use super::story::{decide, read, steps};
use crate::harness::*;
use crate::tasks::{cancel, finished, request_of, start, text_of};
use crate::writes::approval::{asking, lead, park_as, wipe};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the last release; see docs/development.md"]
async fn in_an_upgrade_from_the_last_release_each_approval_is_used_once_and_no_refused_one_at_all() {
    let released = std::env::var_os("TOOLBERTH_TEST_RELEASED").expect("the path of the last release's toolberth");
    let valkey = Valkey::start().await;
    let data = TempDir::new().unwrap();
    let flags = [&*valkey.flag(), &format!("--data={}", data.path().display())];
    let resources = [asking("Approve", json!({})), wipe(json!({"deduplicate": {"window": "0s"}}))];
    let as_released = |command: &mut Command| Process::start(Command::new(&released).args(command.get_args()));
    let old = Served::start_by(as_released, &resources, &flags).await;
    let new = Served::start_with(&resources, &flags).await;
    let both = [&old.acme, &new.acme];
    let runs = || old.backend.seen().len() + new.backend.seen().len();

    // Each of the two parks, approves and denies, in every combination.
    for case in 0..12 {
        let arguments = json!({"case": case});
        let callers = both.map(|gateway| gateway.with_claims(json!({"sub": format!("u{case}")})));
        let id = park_as(&callers[case % 2], arguments.clone()).await;
        assert_has(read(&new.acme.with_claims(lead()), "").await.raw, &id);
        assert_eq!(decide(both[case / 2 % 2], &id, "approve").await.status, 200);
        let denier = both.get(case / 4);
        if let Some(denier) = denier {
            assert_eq!(decide(denier, &id, "deny").await.status, 200);
        }
        let before = runs();
        join_all((0..8).map(|turn| callers[turn % 2].call("wipe", arguments.clone()))).await;
        assert_eq!(runs() - before, usize::from(denier.is_none()), "case {case}");
        let state = read(&callers[1], &format!("/{id}")).await.body["state"].take();
        assert!(if denier.is_some() { state == "denied" } else { state == "done" || state == "unknown" }, "{state}");
    }

    let agent = new.acme.taking_tasks();
    let task = start(&agent, "wipe", json!({"n": 1})).await;
    decide(&old.acme, &request_of(&task), "approve").await;
    cancel(&agent, &task).await;
    assert_has(old.acme.call("wipe", json!({"n": 1})).await.failure(), "must approve");

    let task = start(&agent, "wipe", json!({"n": 2})).await;
    decide(&old.acme, &request_of(&task), "approve").await;
    assert_eq!(steps(&read(&agent, &format!("/{}", request_of(&task))).await.body), ["asked", "approved"]);
    old.acme.call("wipe", json!({"n": 2})).await.success();
    assert_has(text_of(&finished(&agent, &task).await, true), "an identical call");
    assert_eq!(runs(), 5);

    // A repeat at the old gateway leaves nothing of the request that it has run.
    let id = park_as(&new.acme, json!({"n": 3})).await;
    decide(&old.acme, &id, "approve").await;
    old.acme.call("wipe", json!({"n": 3})).await.success();
    assert_ne!(park_as(&old.acme, json!({"n": 3})).await, id);
    assert_eq!(read(&new.acme, &format!("/{id}")).await.body["state"], "unknown");
}
