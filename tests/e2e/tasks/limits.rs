//! Tasks with large results, and tasks that nobody polls.

use futures::future::join_all;

use super::{finished, poll, request_of, start, text_of};
use crate::harness::*;
use crate::requests::story::decide;
use crate::writes::approval::{asking, wipe};

async fn approved(served: &Served, number: usize) -> (Endpoint, Value) {
    let agent = served.acme.with_claims(json!({"sub": format!("u{number}")})).taking_tasks();
    let task = start(&agent, "wipe", json!({})).await;
    decide(&agent, &request_of(&task), "approve").await;
    (agent, task)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_nobody_polls_ends_with_its_request() {
    let served = Served::start(&[asking("Approve", json!({"waitFor": "1s"})), wipe(json!({}))]).await;
    start(&served.acme.taking_tasks(), "wipe", json!({})).await;
    eventually("its end", async || served.metrics().await.contains(r#"toolberth_tasks_total{status="completed"} 1"#))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_result_that_grows_much_by_escaping_is_given_at_every_poll() {
    let valkey = Valkey::start_with("--appendonly no --maxmemory 384mb").await;
    let resources = [asking("Approve", json!({})), wipe(json!({"response": {"maxSize": "16Mi"}}))];
    let served = Served::start_with(&resources, &[&valkey.flag()]).await;
    served.backend.answer("/wipe", "\u{1}".repeat(3_300_000));
    let (agent, task) = approved(&served, 0).await;
    for _ in 0..2 {
        assert!(text_of(&finished(&agent, &task).await, false).starts_with('\u{1}'));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn few_results_wait_in_memory_for_valkey_and_each_task_still_says_how_it_ended() {
    let mut valkey = Valkey::start_with("--maxmemory 1gb").await;
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], &[&valkey.flag()]).await;
    let (open, gate) = tokio::sync::watch::channel(false);
    served.backend.on("/wipe", move |_| {
        let mut gate = gate.clone();
        async move {
            gate.wait_for(|is_open| *is_open).await.unwrap();
            "x".repeat(900_000)
        }
    });
    let tasks = join_all((0..20).map(|number| approved(&served, number))).await;
    join_all(tasks.iter().map(|(agent, task)| poll(agent, task))).await;
    served.backend.has_seen(tasks.len()).await;
    valkey.process = None;
    open.send_replace(true);
    served.process.stderr.find("too many wait for the store").await;
    valkey.resume().await;
    let mut whole = 0;
    for (agent, task) in &tasks {
        let ended = finished(agent, task).await;
        let text = text_of(&ended, false);
        assert!(text.starts_with("xxx") || text.contains("is not kept"), "{text:.200}");
        whole += usize::from(text.starts_with("xxx"));
    }
    assert!((10..20).contains(&whole), "{whole}");
}
