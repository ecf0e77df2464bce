//! `http.poll` follows a 202 to its result. The tables of answers are in `gateway/src/backend/http`.

use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::derived::openapi::{document, serving};
use crate::harness::*;

fn export(timeout: &str, changes: Value) -> Value {
    write_tool("export", merged(json!({"backend": {"timeout": timeout, "http": {"poll": true}}}), changes))
}

fn accept(backend: &Backend, header: &'static str, place: &str) {
    backend.answer("/export", (StatusCode::ACCEPTED, [(header, place.to_owned())]));
}

fn is_running(backend: &Backend) {
    accept(backend, "location", "/jobs/1");
    backend.answer("/jobs/1", StatusCode::ACCEPTED);
}

fn is_done(backend: &Backend) {
    backend.answer("/jobs/1", Json(json!({"rows": 7})));
}

fn requests(backend: &Backend) -> Vec<String> {
    backend.seen().iter().map(|seen| format!("{} {}", seen.method, seen.target)).collect()
}

fn writes(backend: &Backend) -> usize {
    backend.seen().iter().filter(|seen| seen.method == "POST").count()
}

#[tokio::test]
async fn a_location_is_followed_as_the_same_caller_through_an_outage_and_a_redirect() {
    let served = Served::start(&[acme(), export("1m", json!({"response": {"redact": ["$.owner"]}}))]).await;
    let backend = &served.backend;
    accept(backend, "location", &format!("{}/jobs/1?v=2", backend.url()));
    let statuses = std::sync::Mutex::new([202, 503, 303].into_iter());
    backend.on("/jobs/1", move |_| {
        let status = statuses.lock().unwrap().next().unwrap();
        let place = if status == 303 { "../results/1" } else { "1?v=2" };
        std::future::ready((StatusCode::from_u16(status).unwrap(), [("location", place), ("retry-after", "0")]))
    });
    backend.answer("/results/1", Json(json!({"owner": "ann"})));
    let caller = served.acme.with_claims(json!({"sub": "ann"}));
    assert_eq!(send(caller.keyed("export", json!({}), "key")).await.success(), r#"{"owner":"[redacted]"}"#);
    assert_eq!(
        requests(backend),
        ["POST /export", "GET /jobs/1?v=2", "GET /jobs/1?v=2", "GET /jobs/1?v=2", "GET /results/1"]
    );
    assert_eq!((&backend.last().claims()["sub"], backend.last().header("idempotency-key")), (&json!("ann"), None));
    assert_eq!(served.audit_line(1).await["outcome"], "ok");
}

#[tokio::test]
async fn an_operations_status_decides_how_the_call_ends() {
    let served = Served::start(&[acme(), export("1m", json!({}))]).await;
    accept(&served.backend, "operation-location", "/operations/1");
    served.backend.answer("/results/1", Json(json!({"rows": 7})));
    served.backend.answer("/gone", StatusCode::NOT_FOUND);
    for (number, (monitor, is_error, words)) in [
        (json!({"status": "Succeeded", "result": 5}), false, r#"{"result":5,"status":"Succeeded"}"#),
        (json!({"status": "succeeded", "resourceLocation": "/results/1"}), false, r#"{"rows":7}"#),
        (json!({"status": "Succeeded", "resourceLocation": "/gone"}), false, "Done: its result is not shown"),
        (json!({"status": "Failed", "error": {"code": "DiskFull"}}), true, "DiskFull"),
        (json!({"status": "Canceled"}), true, "failed or was cancelled"),
        (json!({"status": "Running", "log": "x".repeat(1 << 20)}), true, "larger than the limit"),
        (json!({"phase": "done"}), true, "may or may not have taken effect"),
    ]
    .into_iter()
    .enumerate()
    {
        let monitors = std::sync::Mutex::new([json!({"status": "Running"}), monitor].into_iter());
        served.backend.on("/operations/1", move |_| {
            std::future::ready(([("retry-after", "0")], Json(monitors.lock().unwrap().next())))
        });
        let answer = served.acme.call("export", json!({"number": number})).await;
        assert_has(if is_error { answer.failure() } else { answer.success() }, words);
    }
}

#[tokio::test]
async fn nothing_but_the_tools_own_backend_is_asked() {
    let served = Served::start(&[acme(), export("1m", json!({}))]).await;
    let other = Backend::start().await;
    let elsewhere = [
        format!("{}/jobs/1", other.url()),
        format!("//{}/jobs/1", other.address),
        format!("https://{}/", served.backend.address),
    ];
    for (number, place) in elsewhere.iter().enumerate() {
        accept(&served.backend, "location", place);
        let answer = served.acme.call("export", json!({"number": number})).await;
        assert_has(answer.success(), "may not have finished");
        assert_has(answer.raw, "The work was not followed");
    }
    accept(&served.backend, "location", "/jobs/1");
    served.backend.answer("/jobs/1", (StatusCode::SEE_OTHER, [("location", elsewhere[0].clone())]));
    let download = served.acme.call("export", json!({})).await;
    assert_has(download.success(), "Done. Its result is at another host");
    assert_has(download.raw, &format!("Location: {}", elsewhere[0]));
    assert_eq!((other.seen().len(), served.backend.seen().len()), (0, 5));
}

#[tokio::test]
async fn the_service_is_left_alone_for_as_long_as_it_asks() {
    let served = Served::start(&[acme(), export("20s", json!({}))]).await;
    let accepting = |seconds: &'static str| {
        served.backend.on("/export", move |_| async move {
            (StatusCode::ACCEPTED, [("location", "/jobs/1"), ("retry-after", seconds)]).into_response()
        });
    };
    is_done(&served.backend);
    accepting("2");
    let started = Instant::now();
    served.acme.call("export", json!({"number": 1})).await.success();
    assert!(started.elapsed() >= Duration::from_secs(2));
    accepting("25");
    let answer = served.acme.call("export", json!({"number": 2})).await;
    assert_has(answer.success(), "still running");
    assert_eq!(
        (&answer.body["result"]["_meta"]["toolberth.dev/retryAfterSeconds"], served.backend.seen().len()),
        (&json!(25), 3)
    );
}

#[tokio::test]
async fn after_the_timeout_a_keyed_retry_resumes_the_wait_with_no_second_write_limit_or_stranger() {
    let limited = json!({"rateLimits": [{"requests": 1, "period": "1h"}]});
    let served = Served::start(&[acme(), export("1s", limited)]).await;
    let call = async |claims: Value| send(served.acme.with_claims(claims).keyed("export", json!({}), "key")).await;
    is_running(&served.backend);
    for _ in 0..2 {
        assert_has(call(json!({})).await.success(), "still running, so its outcome is not known yet. To go on waiting");
    }
    is_done(&served.backend);
    assert_has(call(json!({"azp": "another"})).await.failure(), "the result of that call is withheld");
    for _ in 0..2 {
        assert_eq!(call(json!({})).await.success(), r#"{"rows":7}"#);
    }
    assert_eq!(writes(&served.backend), 1);
    for (line, outcome) in
        ["started", "still_running", "resumed", "key_reused", "resumed", "replayed"].into_iter().enumerate()
    {
        assert_eq!(served.audit_line(line).await["outcome"], outcome);
    }
}

#[tokio::test]
async fn without_a_key_the_same_call_resumes_the_wait_too_and_gets_the_plain_result_once() {
    let served = Served::start(&[acme(), export("1s", json!({"idempotent": true}))]).await;
    is_running(&served.backend);
    for _ in 0..2 {
        assert_has(served.acme.call("export", json!({})).await.success(), "again within 1h");
    }
    is_done(&served.backend);
    let answer = served.acme.call("export", json!({})).await;
    assert_eq!(answer.success(), r#"{"rows":7}"#);
    assert_has(answer.body["result"]["structuredContent"].to_string(), "the result of your earlier call");
    assert_has(served.acme.call("export", json!({})).await.suppressed().0, "That call succeeded");
    assert_eq!(writes(&served.backend), 1);
}

#[tokio::test]
async fn a_monitor_that_comes_with_200_or_201_is_followed_and_without_poll_is_named() {
    let put =
        |name, poll| write_tool(name, json!({"backend": {"http": {"method": "PUT", "path": "/disk", "poll": poll}}}));
    let served = Served::start(&[acme(), put("polled", true), put("plain", false)]).await;
    for (status, header) in [(StatusCode::CREATED, "operation-location"), (StatusCode::OK, "azure-asyncoperation")] {
        served.backend.answer("/disk", (status, [(header, "/operations/1")], Json(json!({"id": "disk-7"}))));
        served.backend.answer("/operations/1", Json(json!({"status": "Failed", "error": {"code": "NoQuota"}})));
        assert_has(served.acme.call("polled", json!({})).await.failure(), "NoQuota");
        served.backend.answer("/operations/1", Json(json!({"status": "Succeeded"})));
        let done = served.acme.call("polled", json!({})).await;
        assert!(done.success().contains("Succeeded") && done.raw.contains("disk-7"), "{}", done.raw);
        let plain = served.acme.call("plain", json!({})).await.raw;
        assert!(plain.contains("may not have finished") && plain.contains(": /operations/1"), "{plain}");
    }
}

#[tokio::test]
async fn a_location_that_reports_a_failure_is_one_but_the_status_of_what_the_job_made_is_not_the_jobs() {
    let served = Served::start(&[acme(), export("1m", json!({}))]).await;
    accept(&served.backend, "location", "/jobs/1");
    served.backend.answer("/jobs/1", Json(json!({"status": "failed", "error": "card declined"})));
    assert_has(served.acme.call("export", json!({})).await.failure(), "card declined");
    assert_eq!(served.audit_line(1).await["outcome"], "backend_error");

    served.backend.answer("/jobs/1", (StatusCode::SEE_OTHER, [("location", "/builds/7")]));
    for build in [json!({"status": "failed", "error": "tests"}), json!({"status": "pending"})] {
        served.backend.answer("/builds/7", Json(build.clone()));
        assert_eq!(served.acme.call("export", build.clone()).await.body["result"]["structuredContent"], build);
    }
}

#[tokio::test]
async fn a_job_without_an_outcome_comes_with_its_place_its_first_answer_and_its_last_state() {
    let served = Served::start(&[acme(), export("1s", json!({"response": {"redact": ["$.owner"]}}))]).await;
    let first = Json(json!({"job": "J-77", "owner": "ann"}));
    served.backend.answer("/export", (StatusCode::ACCEPTED, [("operation-location", "/operations/1")], first));
    for (status, monitor, is_error, words) in [
        (200, json!({"status": "Provisioning", "log": "x".repeat(5000)}), false, r#"Its status is \"Provisioning\""#),
        (500, json!({"status": "error", "error": "Pool exhausted."}), false, "Pool exhausted."),
        (404, json!({"owner": "ann"}), true, "may or may not"),
    ] {
        served.backend.answer("/operations/1", (StatusCode::from_u16(status).unwrap(), Json(monitor)));
        let answer = served.acme.call("export", json!({"status": status})).await;
        assert_eq!(answer.body["result"]["isError"], is_error);
        for part in [words, "The job is at /operations/1", "J-77"] {
            assert_has(&answer.raw, part);
        }
        assert!(
            !answer.raw.contains("ann\\") && answer.raw.contains("still running") == (status == 200),
            "{}",
            answer.raw
        );
    }
    served.backend.answer("/operations/1", Json(json!({"status": "Succeeded"})));
    assert_has(served.acme.call("export", json!({"status": 500})).await.success(), "Succeeded");
    assert_eq!(writes(&served.backend), 3);
}

#[tokio::test]
async fn each_question_has_the_calls_headers_but_for_those_about_the_one_request() {
    let header = |argument, name| json!({"argument": argument, "in": "Header", "name": name});
    let parameters = [header("app", "App-Id"), header("shop", "X-Shop"), header("etag", "If-Match")];
    let changes = json!({
        "fixedArguments": {"app": {"value": "planner"}},
        "inputSchema": {"properties": {"shop": {}, "etag": {}}},
        "backend": {"http": {"parameters": parameters}},
    });
    let served = Served::start(&[acme(), export("1s", changes)]).await;
    is_running(&served.backend);
    for _ in 0..2 {
        served.acme.call("export", json!({"shop": "7", "etag": "a"})).await.success();
        let poll = served.backend.last();
        assert_eq!(["app-id", "x-shop", "if-match"].map(|name| poll.header(name)), [Some("planner"), Some("7"), None]);
    }
    assert_eq!(writes(&served.backend), 1);
}

#[tokio::test]
async fn the_result_of_a_job_that_has_succeeded_is_fetched_with_no_pause() {
    let served = Served::start(&[acme(), export("20s", json!({}))]).await;
    accept(&served.backend, "operation-location", "/operations/1");
    // Waiting as long as this asks would pass the timeout.
    let monitor = Json(json!({"status": "Succeeded", "resourceLocation": "/jobs/1"}));
    served.backend.answer("/operations/1", ([("retry-after", "25")], monitor));
    is_done(&served.backend);
    assert_eq!(served.acme.call("export", json!({})).await.success(), r#"{"rows":7}"#);
}

#[tokio::test]
async fn a_set_can_have_its_tools_poll() {
    let api = document(json!({"/export": {"post": {"operationId": "export"}}}), json!({}));
    let served = serving(api, json!({"template": {"backend": {"http": {"poll": true}}}})).await;
    accept(&served.backend, "location", "/jobs/1");
    is_done(&served.backend);
    assert_eq!(served.acme.call("export", json!({})).await.success(), r#"{"rows":7}"#);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn when_a_gateway_is_killed_as_it_polls_a_retry_on_another_gets_the_result_of_the_one_write() {
    let mut fleet = Fleet::start(&[acme(), export("5m", json!({}))]).await;
    is_running(&fleet.backend);
    let first = tokio::spawn(fleet.acme(0).keyed("export", json!({}), "key").send());
    fleet.backend.has_seen(2).await;
    drop(fleet.replicas.remove(0));
    assert!(first.await.unwrap().is_err());

    is_done(&fleet.backend);
    let retry = fleet.acme(0).keyed("export", json!({}), "key").send().await.unwrap().text().await.unwrap();
    assert_has(retry, r#""structuredContent":{"rows":7}"#);
    assert!(send(fleet.acme(1).keyed("export", json!({}), "key")).await.is_replay());
    assert_eq!(writes(&fleet.backend), 1);
}

#[tokio::test]
async fn a_location_that_answers_200_about_unfinished_work_is_not_passed_on_as_done() {
    let served = Served::start(&[acme(), export("1m", json!({}))]).await;
    accept(&served.backend, "location", "/jobs/1");
    for (job, is_unfinished) in [(json!({"status": "pending"}), true), (json!({"status": "done"}), false)] {
        served.backend.answer("/jobs/1", Json(job.clone()));
        let answer = served.acme.call("export", job).await;
        assert_eq!(
            answer.raw.contains("may not have finished") && answer.raw.contains("Location: /jobs/1"),
            is_unfinished,
            "{}",
            answer.raw
        );
    }
}

#[tokio::test]
async fn the_token_that_started_the_work_is_kept_out_of_a_result_that_another_token_fetches() {
    let served = Served::start(&[acme(), export("1s", json!({}))]).await;
    is_running(&served.backend);
    let call = async |token_id: &str| {
        send(served.acme.with_claims(json!({"jti": token_id})).keyed("export", json!({}), "key")).await
    };
    assert_has(call("first").await.success(), "still running");
    let assertion = served.backend.seen()[0].bearer().to_owned();
    served.backend.answer("/jobs/1", Json(json!({"startedWith": assertion})));
    assert_has(call("second").await.raw, r#"startedWith\":\"[redacted]"#);
    assert_ne!(served.backend.last().bearer(), assertion);
}

#[tokio::test]
async fn a_redirect_to_another_host_is_named_unless_it_repeats_a_hidden_value() {
    let served = Served::start(&[acme(), export("1m", json!({"response": {"redact": ["$.key"]}}))]).await;
    accept(&served.backend, "location", "/jobs/1");
    let place = "https://files.invalid/7?key=k-123456789";
    for (status, body, shown) in
        [(303, "See Other", place), (302, "", place), (303, r#"{"key":"k-123456789"}"#, "[redacted]")]
    {
        served.backend.answer("/jobs/1", (StatusCode::from_u16(status).unwrap(), [("location", place)], body));
        assert_has(served.acme.call("export", json!({"body": body})).await.raw, &format!("Location: {shown}"));
    }
}
