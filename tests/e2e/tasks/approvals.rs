//! A call that waits for its approval as a task.

use axum::Json;
use axum::http::StatusCode;

use super::{cancel, finished, poll, request_of, start, task_in, text_of};
use crate::derived::mcp::answering;
use crate::harness::*;
use crate::requests::story::{decide, read, steps};
use crate::writes::approval::{asking, wipe};

in_both_stores!(
    the_first_poll_after_the_approval_runs_the_call_once,
    a_denial_an_expiry_and_a_refusal_by_the_service_each_end_the_task,
    cancelling_withdraws_the_request_and_holds_back_no_later_one,
    a_plain_retry_that_uses_the_approval_gives_the_task_its_result_too,
);

async fn serving(tenant: Value, tool: Value, flags: &[&str]) -> (Served, Endpoint) {
    let served =
        Served::start_with(&[merged(asking("Approve", json!({})), json!({"spec": tenant})), wipe(tool)], flags).await;
    let agent = served.acme.taking_tasks();
    (served, agent)
}

async fn approved(agent: &Endpoint, arguments: Value) -> Value {
    let task = start(agent, "wipe", arguments).await;
    assert_eq!(decide(agent, &request_of(&task), "approve").await.status, 200);
    task
}

async fn the_first_poll_after_the_approval_runs_the_call_once(store: &[&str]) {
    let tenant = json!({"tokenPassthrough": {"namespaces": ["support"]}});
    let (served, agent) = serving(tenant, json!({"backend": {"auth": {"mode": "Passthrough"}}}), store).await;
    let task = start(&agent, "wipe", json!({"n": 1})).await;
    assert_eq!(poll(&agent, &task).await.body["result"]["status"], "working");
    decide(&agent, &request_of(&task), "approve").await;
    assert_eq!(start(&agent, "wipe", json!({"n": 1})).await["taskId"], task["taskId"]);
    assert!(served.backend.seen().is_empty(), "nothing runs for an agent that does not poll");

    let gate = served.backend.gate("/wipe");
    let refreshed = agent.with_claims(json!({"jti": "later"}));
    assert_eq!(poll(&refreshed, &task).await.body["result"]["status"], "working");
    served.backend.has_seen(1).await;
    assert_eq!((served.backend.last().bearer(), &*served.backend.last().body), (refreshed.token(), r#"{"n":1}"#));
    cancel(&agent, &task).await;
    gate.send_replace(true);
    let ended = finished(&agent, &task).await;
    assert_eq!((text_of(&ended, false), &finished(&agent, &task).await), ("done", &ended));
    assert_eq!(served.backend.seen().len(), 1);
    assert_has(served.process.stdout.find(r#""outcome":"ok""#).await, r#""approver":"lead""#);
    assert_has(served.metrics().await, r#"toolberth_tasks_total{status="completed"} 1"#);
}

async fn a_denial_an_expiry_and_a_refusal_by_the_service_each_end_the_task(store: &[&str]) {
    let (served, agent) = serving(json!({}), json!({}), store).await;
    let denied = approved(&agent, json!({"n": 1})).await;
    decide(&agent, &request_of(&denied), "deny").await;
    assert_has(agent.call("wipe", json!({"n": 1})).await.failure(), "has denied");
    assert_has(text_of(&finished(&agent, &denied).await, true), "Not run: an approver has denied");

    served.backend.answer("/wipe", StatusCode::CONFLICT);
    let refused = approved(&agent, json!({"n": 2})).await;
    assert_has(text_of(&finished(&agent, &refused).await, true), "HTTP 409");
    served.backend.answer("/wipe", "done");
    assert_has(text_of(&finished(&agent, &refused).await, true), "HTTP 409");
    assert_eq!(served.backend.seen().len(), 1);
    assert_eq!(agent.call("wipe", json!({"n": 2})).await.success(), "done");

    served.reload(&[asking("Approve", json!({"waitFor": "1s"})), wipe(json!({}))]).await;
    assert_has(text_of(&finished(&agent, &start(&agent, "wipe", json!({})).await).await, true), "has expired");
}

async fn cancelling_withdraws_the_request_and_holds_back_no_later_one(store: &[&str]) {
    let (served, agent) = serving(json!({}), json!({}), store).await;
    let task = approved(&agent, json!({})).await;
    cancel(&agent, &task).await;
    assert_eq!(finished(&agent, &task).await["status"], "cancelled");
    assert_eq!(steps(&read(&agent, &format!("/{}", request_of(&task))).await.body), ["asked", "approved", "withdrawn"]);
    served.process.stdout.find(r#""outcome":"withdrawn""#).await;
    assert_ne!(request_of(&start(&agent, "wipe", json!({})).await), request_of(&task));
    assert!(served.backend.seen().is_empty());
}

async fn a_plain_retry_that_uses_the_approval_gives_the_task_its_result_too(store: &[&str]) {
    let (served, agent) = serving(json!({}), json!({}), store).await;
    let task = approved(&agent, json!({})).await;
    let under_key = task_in(send(agent.keyed("wipe", json!({"n": 1}), "K")).await);
    decide(&agent, &request_of(&under_key), "approve").await;
    for arguments in [json!({}), json!({"n": 1})] {
        served.acme.call("wipe", arguments).await.success();
    }
    assert_eq!(text_of(&finished(&agent, &task).await, false), r#"{"ok":true}"#);
    assert_has(text_of(&finished(&agent, &under_key).await, true), "Not run by this task");
    assert_eq!(served.backend.seen().len(), 2);
}

#[tokio::test]
async fn a_task_that_is_cancelled_while_another_call_has_its_approval_never_runs() {
    let (served, agent) = serving(json!({}), json!({}), &[]).await;
    let task = task_in(send(agent.keyed("wipe", json!({}), "K")).await);
    decide(&agent, &request_of(&task), "approve").await;
    assert_has(task_in(send(agent.keyed("wipe", json!({}), "K")).await)["statusMessage"].to_string(), "Approved.");
    let _gate = served.backend.gate("/wipe");
    let _other = tokio::spawn(send(served.acme.keyed("wipe", json!({}), "other")));
    served.backend.has_seen(1).await;
    cancel(&agent, &task).await;
    assert_eq!(poll(&agent, &task).await.body["result"]["status"], "cancelled");
}

#[tokio::test]
async fn a_task_is_only_for_its_caller_and_for_a_client_that_declares_tasks() {
    let (served, agent) = serving(json!({"assertion": {"claims": {"org": "org"}}}), json!({}), &[]).await;
    let owner = agent.with_claims(json!({"org": "a", "scope": "extra"}));
    let task = approved(&owner, json!({})).await;
    for claims in [json!({"org": "b"}), json!({"org": "a", "sub": "bob"}), json!({"org": "a", "azp": "other"})] {
        for method in ["tasks/get", "tasks/cancel", "tasks/update"] {
            let request = agent
                .with_claims(claims.clone())
                .request(method, json!({"taskId": task["taskId"], "inputResponses": {}}));
            assert_eq!(send(request).await.error(), (200, -32602));
        }
    }
    assert_eq!(poll(&served.acme.with_token(owner.token().to_owned()), &task).await.error(), (400, -32021));
    assert!(served.backend.seen().is_empty());
    assert_eq!(text_of(&finished(&owner, &task).await, false), r#"{"ok":true}"#);
    assert_has(text_of(&finished(&agent.with_claims(json!({"org": "a"})), &task).await, false), "is withheld");
}

#[tokio::test]
async fn a_task_runs_under_its_key_view_and_fields() {
    let (served, agent) = serving(json!({}), json!({}), &[]).await;
    served.backend.answer("/wipe", Json(json!({"id": 7, "text": "x".repeat(100_000)})));
    let search = agent.view("search");
    let dispatched =
        |fields: Value| search.keyed("call_destructive_tool", json!({"name": "wipe", "fields": fields}), "K");
    let task = task_in(send(dispatched(json!(["id"]))).await);
    decide(&agent, &request_of(&task), "approve").await;
    for _ in 0..2 {
        assert_eq!(text_of(&finished(&agent, &task).await, false), r#"{"id":7}"#);
    }
    assert_has(served.process.stdout.find(r#""outcome":"ok""#).await, r#""view":"search""#);
    assert!(send(dispatched(json!([]))).await.is_replay() && served.backend.seen().len() == 1);
}

#[tokio::test]
async fn a_result_is_kept_up_to_the_tools_size_and_is_not_shown_under_other_settings() {
    let large = json!({"response": {"maxSize": "4Mi"}});
    let (served, agent) = serving(json!({}), large, &[]).await;
    served.backend.answer("/wipe", Json(json!({"text": "x".repeat(4_000_000)})));
    let task = approved(&agent, json!({})).await;
    for _ in 0..2 {
        assert!(text_of(&finished(&agent, &task).await, false).len() > 4_000_000);
    }
    served.reload(&[asking("Approve", json!({})), wipe(json!({"response": {"redact": ["$.text"]}}))]).await;
    assert_has(text_of(&finished(&agent, &task).await, false), "Done: the call succeeded, but its result is withheld");
}

#[tokio::test]
async fn what_has_changed_since_the_approval_is_checked_when_the_call_would_run() {
    let (served, agent) = serving(json!({}), json!({}), &[]).await;
    let acme = asking("Approve", json!({}));
    let changed = |tool: Value| vec![acme.clone(), wipe(tool)];
    let blocked = |fields: Value| vec![acme.clone(), wipe(json!({})), block("stop", fields)];
    for (number, (resources, words)) in [
        (changed(json!({"version": "2.0.0"})), "no longer served"),
        (changed(json!({"approverScope": "wipe:approve"})), "no longer counts"),
        (changed(json!({"rules": [{"expression": "false"}]})), "a rule forbids"),
        (blocked(json!({"callers": ["lead"]})), "no longer counts"),
        (blocked(json!({"tools": ["wipe"]})), "has blocked"),
    ]
    .into_iter()
    .enumerate()
    {
        let task = approved(&agent, json!({"n": number})).await;
        served.reload(&resources).await;
        assert_has(text_of(&finished(&agent, &task).await, true), words);
        served.reload(&changed(json!({}))).await;
        assert_has(text_of(&finished(&agent, &task).await, true), words);
    }

    // Another token, or the end of a block on the caller, lets the same task run.
    let task = approved(&agent, json!({})).await;
    served.reload(&blocked(json!({"callers": ["alice"]}))).await;
    poll(&agent, &task).await.assert_refused(403, "has blocked");
    served.reload(&changed(json!({"scopes": ["wipe"]}))).await;
    poll(&agent, &task).await.assert_refused(403, "insufficient_scope");
    assert!(served.backend.seen().is_empty());
    text_of(&finished(&agent.with_claims(json!({"scope": "wipe"})), &task).await, false);
}

#[tokio::test]
async fn a_guards_fault_leaves_the_task_working_and_guards_see_its_result_at_each_poll() {
    let mock = Backend::start().await;
    let guard =
        |name: &str, stage: &str| json!({"name": name, "url": format!("{}/{name}", mock.url()), "stages": [stage]});
    let says = |name: &str, verdict: Value| mock.answer(name, Json(verdict));
    let (served, agent) =
        serving(json!({"guards": [guard("opa", "Call"), guard("dlp", "Result")]}), json!({}), &[]).await;
    served.backend.answer("/wipe", "a SECRET");
    says("/opa", json!({"decision": true}));
    says("/dlp", json!({"decision": true, "context": {"redact": ["SECRET"]}}));
    let task = approved(&agent, json!({"n": 1})).await;
    mock.answer("/opa", StatusCode::BAD_GATEWAY);
    eventually("a fault", async || poll(&agent, &task).await.raw.contains("a later poll tries again")).await;
    says("/opa", json!({"decision": true}));
    for _ in 0..2 {
        assert_eq!(text_of(&finished(&agent, &task).await, false), "a [redacted]");
    }
    assert_has(mock.last().body, r#""arguments":{"n":1}"#);
    says("/dlp", json!({"decision": false}));
    assert_has(text_of(&finished(&agent, &task).await, false), "Done: the result is withheld");
    served.process.stdout.find(r#""outcome":"replayed","guard":"dlp","reason":"The result is withheld"#).await;
}

#[tokio::test]
async fn an_mcp_servers_questions_are_answered_through_the_task() {
    let relayed = merged(wipe(json!({})), json!({"spec": {"backend": {"http": null, "mcp": {"tool": "go"}}}}));
    let served = Served::start(&[asking("Approve", json!({})), relayed]).await;
    let agent = served.acme.taking_tasks();
    let question =
        json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": {"type": "object"}}});
    answering(&served, move |_, params| match params["requestState"].as_str().unwrap_or_default() {
        "xx" => json!({"content": [{"type": "text", "text": params["inputResponses"].to_string()}]}),
        state => {
            json!({"resultType": "input_required", "inputRequests": {"a": question}, "requestState": format!("{state}x")})
        }
    });
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let task = approved(&agent, json!({})).await;
    let get = async || {
        send(agent.request("tasks/get", json!({"taskId": task["taskId"], "_meta": meta}))).await.body["result"].take()
    };
    let paused = async || until("a pause", async || Some(get().await).filter(|task| task["status"] != "working")).await;
    for round in 1..=2 {
        let asking = paused().await;
        assert_eq!(
            [&asking["status"], &asking["inputRequests"][format!("{round}.a")]["params"]["message"]],
            ["input_required", "Sure?"]
        );
        let responses = json!({"1.a": {"action": "decline"}, "2.a": {"action": "accept"}, "other": {}});
        send(agent.request("tasks/update", json!({"taskId": task["taskId"], "inputResponses": responses}))).await;
    }
    assert_eq!(text_of(&paused().await, false), r#"{"a":{"action":"accept"}}"#);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_task_outlasts_an_outage_of_the_store_and_ends_as_unknown_with_the_gateway_that_sent_it() {
    let mut fleet = Fleet::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let agents = [0, 1].map(|index| fleet.acme(index).taking_tasks());
    let task = approved(&agents[0], json!({})).await;
    fleet.valkey.process = None;
    assert_eq!(poll(&agents[1], &task).await.body["result"]["status"], "working");
    fleet.valkey.resume().await;

    let _gate = fleet.backend.gate("/wipe");
    eventually("the call", async || poll(&agents[0], &task).await.status == 200 && !fleet.backend.seen().is_empty())
        .await;
    fleet.replicas.remove(0);
    assert_has(text_of(&finished(&agents[1], &task).await, true), "may or may not have taken effect");
    assert_eq!(read(&agents[1], &format!("/{}", request_of(&task))).await.body["state"], "unknown");
    assert_has(agents[1].call("wipe", json!({})).await.failure(), "its outcome is unknown");
    assert_eq!(fleet.backend.seen().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn call_with_wait_prints_the_result_once_the_call_is_approved() {
    let schema = json!({"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let (served, agent) = serving(json!({}), json!({"inputSchema": schema}), &[]).await;
    served.backend.answer("/wipe", "wiped");
    for (verb, printed) in [("approve", "wiped"), ("deny", "has denied")] {
        let arguments = json!({"region": verb}).to_string();
        let words = ["call", &agent.url, "wipe", "--wait", "--arguments", &arguments];
        let mut call = Process::start(toolberth().args(words).env("TOOLBERTH_TOKEN", agent.token()));
        decide(&agent, &request_of(&json!({"statusMessage": call.stderr.find("must approve").await})), verb).await;
        call.stdout.find(printed).await;
        assert_eq!(call.exits_successfully().await, verb == "approve");
    }
}
