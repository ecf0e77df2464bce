//! A polled job as a task.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;

use super::{cancel, finished, poll, request_of, start, task_in, text_of};
use crate::harness::*;
use crate::requests::story::{decide, read, steps};

in_both_stores!(a_job_is_asked_about_only_when_its_task_is_polled_and_its_repeats_follow_the_usual_rules);

fn export(changes: Value) -> Value {
    write_tool("export", merged(json!({"backend": {"http": {"poll": true}}}), changes))
}

fn is_running(backend: &Backend) {
    backend.answer("/export", (StatusCode::ACCEPTED, [("location", "/jobs/1")]));
    backend.answer("/jobs/1", StatusCode::ACCEPTED);
}

fn is_done(backend: &Backend) {
    backend.answer("/jobs/1", Json(json!({"rows": 7})));
}

fn writes(backend: &Backend) -> usize {
    backend.seen().iter().filter(|seen| seen.method == "POST").count()
}

async fn a_job_is_asked_about_only_when_its_task_is_polled_and_its_repeats_follow_the_usual_rules(store: &[&str]) {
    let served = Served::start_with(&[acme(), export(json!({}))], store).await;
    let Served { backend, .. } = &served;
    let agent = served.acme.taking_tasks();
    is_running(backend);
    let at_once = futures::future::join_all((0..8).map(|_| start(&agent, "export", json!({})))).await;
    let task = &at_once[0];
    assert!(at_once.iter().all(|other| other["taskId"] == task["taskId"]) && backend.seen().len() == 1);
    let keyed = task_in(send(agent.keyed("export", json!({}), "K")).await);

    backend.answer("/jobs/1", (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]));
    eventually("a poll", async || poll(&agent, task).await.raw.contains("did not say how the work stands")).await;
    is_done(backend);
    for task in [task, &keyed] {
        assert_eq!(text_of(&finished(&agent, task).await, false), r#"{"rows":7}"#);
    }
    assert_has(served.process.stdout.find(r#""outcome":"resumed""#).await, r#""ending":"done""#);
    let requests = backend.seen().len();
    assert!(send(agent.keyed("export", json!({}), "K")).await.is_replay() && backend.seen().len() == requests);
    assert_ne!(start(&agent, "export", json!({})).await["taskId"], task["taskId"]);
    assert_eq!(writes(backend), 3);
}

#[tokio::test]
async fn polls_that_come_sooner_than_the_service_has_asked_do_not_reach_it() {
    let served = Served::start(&[acme(), export(json!({}))]).await;
    served.backend.answer("/export", (StatusCode::ACCEPTED, [("location", "/jobs/1"), ("retry-after", "3600")]));
    let agent = served.acme.taking_tasks();
    let task = start(&agent, "export", json!({})).await;
    assert!((20_000..=30_000).contains(&task["pollIntervalMs"].as_u64().unwrap()), "{task}");
    for _ in 0..5 {
        poll(&agent, &task).await;
    }
    assert_eq!(served.backend.seen().len(), 1);
}

#[tokio::test]
async fn cancelling_ends_the_wait_and_never_claims_that_the_work_has_stopped() {
    let served = Served::start(&[acme(), export(json!({}))]).await;
    let agent = served.acme.taking_tasks();
    is_running(&served.backend);
    let task = start(&agent, "export", json!({})).await;
    cancel(&agent, &task).await;
    let ended = finished(&agent, &task).await;
    assert_has(text_of(&ended, false), "but not the work");
    assert_has(ended.to_string(), "The job is at /jobs/1");
    is_done(&served.backend);
    assert_eq!(text_of(&finished(&agent, &start(&agent, "export", json!({})).await).await, false), r#"{"rows":7}"#);
    assert_eq!(writes(&served.backend), 1);
}

#[tokio::test]
async fn an_approved_call_stays_one_task_and_its_story_tells_how_the_job_ends() {
    let served =
        Served::start(&[acme(), export(json!({"approval": {"require": "Approve"}, "backend": {"timeout": "1s"}}))])
            .await;
    let agent = served.acme.taking_tasks();
    let story = async |id: &str| steps(&read(&agent, &format!("/{id}")).await.body).join(" ");
    is_running(&served.backend);
    let task = start(&agent, "export", json!({})).await;
    decide(&agent, &request_of(&task), "approve").await;
    eventually("the job", async || poll(&agent, &task).await.raw.contains("has accepted the work")).await;
    assert_eq!(story(&request_of(&task)).await, "asked approved running accepted");
    served.backend.answer("/jobs/1", Json(json!({"status": "Failed"})));
    assert_has(text_of(&finished(&agent, &task).await, true), "it failed");
    assert_eq!(story(&request_of(&task)).await, "asked approved running accepted failed");

    // A client without tasks waits by calling again.
    is_running(&served.backend);
    let call = async || served.acme.call("export", json!({"n": 2})).await;
    let id = request_of(&json!({"statusMessage": call().await.failure()}));
    decide(&agent, &id, "approve").await;
    assert_has(call().await.success(), "still running");
    is_done(&served.backend);
    call().await.success();
    assert_eq!(story(&id).await, "asked approved running accepted done");
}

#[tokio::test]
async fn a_read_becomes_a_task_but_an_anonymous_callers_call_does_not() {
    let open = tenant("open", json!({"authentication": {"issuers": null, "anonymous": true}}));
    let served = Served::start(&[
        acme(),
        open,
        export(json!({"tenants": ["acme", "open"], "backend": {"http": {"method": "GET"}}})),
    ])
    .await;
    is_running(&served.backend);
    is_done(&served.backend);
    let agent = served.acme.taking_tasks();
    let task = start(&agent, "export", json!({})).await;
    assert_eq!(text_of(&finished(&agent, &task).await, false), r#"{"rows":7}"#);
    let anonymous = served.endpoint("open").with_token(None).taking_tasks();
    assert_eq!(anonymous.call("export", json!({})).await.success(), r#"{"rows":7}"#);
    assert_eq!(poll(&anonymous, &task).await.error(), (200, -32602));
}

#[tokio::test]
async fn a_job_is_given_up_as_unknown_after_a_day_and_its_task_forgotten_a_day_later() {
    let clock = Clock::stop();
    let gateway = Embedded::start(&[acme(), export(json!({}))]).await;
    let agent = || gateway.acme.with_claims(json!({})).taking_tasks();
    is_running(&gateway.backend);
    let task = start(&agent(), "export", json!({})).await;
    let day = Duration::from_hours(24);
    clock.advance(day).await;
    assert_has(text_of(&finished(&agent(), &task).await, true), "may or may not have taken effect");
    let errors = clock.around(day, async || poll(&agent(), &task).await.error().1).await;
    assert_eq!(errors, [0, -32602]);
}

#[tokio::test]
async fn a_block_of_the_tool_keeps_a_task_from_its_job_and_from_its_result() {
    let served = Served::start(&[acme(), export(json!({}))]).await;
    let blocked = [acme(), export(json!({})), block("stop", json!({"tools": ["export"]}))];
    let agent = served.acme.taking_tasks();
    is_running(&served.backend);
    let task = start(&agent, "export", json!({})).await;
    served.reload(&blocked).await;
    is_done(&served.backend);
    eventually("a poll", async || poll(&agent, &task).await.raw.contains("has blocked the tool")).await;
    assert_eq!(served.backend.seen().len(), 1);
    served.reload(&blocked[..2]).await;
    assert_eq!(text_of(&finished(&agent, &task).await, false), r#"{"rows":7}"#);
    served.reload(&blocked).await;
    assert_has(text_of(&finished(&agent, &task).await, false), "is withheld");
}
