//! Confirmation by the caller, and approval by a second person.

use crate::harness::*;

const CONFIRM: &str = "toolberth.dev/confirm";

pub async fn round(caller: &Endpoint, arguments: Value, more: Value) -> Answer {
    let params = json!({"name": "wipe", "arguments": arguments, "_meta": {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}});
    send(caller.request("tools/call", merged(params, more))).await
}

pub fn confirming(asked: &Answer) -> Value {
    json!({"requestState": asked.body["result"]["requestState"], "inputResponses": {CONFIRM: {"action": "accept", "content": {"confirm": true}}}})
}

pub fn wipe(changes: Value) -> Value {
    write_tool("wipe", merged(json!({"risk": "Destructive", "idempotent": true}), changes))
}

pub fn asking(action: &str, approval: Value) -> Value {
    tenant("acme", json!({"risk": {"destructive": action}, "approval": approval}))
}

#[tokio::test]
async fn only_the_callers_own_yes_to_this_very_call_confirms_it_once() {
    let once_an_hour = json!({"rateLimits": [{"requests": 1, "period": "1h"}]});
    let served = Served::start(&[asking("Confirm", json!({})), wipe(once_an_hour.clone())]).await;
    let (alice, arguments) = (&served.acme, json!({"path": "a\u{202e}b"}));
    for unable in [alice.clone(), alice.speaking("2025-11-25")] {
        assert_has(unable.call("wipe", json!({"confirm": true})).await.failure(), "this client cannot ask them");
    }
    let asked = round(alice, arguments.clone(), json!({})).await;
    assert_has(
        asked.body["result"]["inputRequests"][CONFIRM]["params"]["message"].as_str().unwrap(),
        r#""path": "a\u202eb""#,
    );
    let yes = confirming(&asked);
    let unasked = round(alice, arguments.clone(), merged(yes.clone(), json!({"requestState": null}))).await;
    assert_eq!(unasked.body["result"]["resultType"], "input_required");
    for no in [json!({"action": "decline"}), json!({"content": {"confirm": false}})] {
        assert_has(
            round(alice, arguments.clone(), merged(yes.clone(), json!({"inputResponses": {CONFIRM: no}})))
                .await
                .failure(),
            "did not confirm",
        );
    }
    assert_eq!(
        round(&alice.with_claims(json!({"sub": "bob"})), arguments.clone(), yes.clone()).await.error(),
        (200, -32602)
    );
    served.reload(&[asking("Confirm", json!({})), wipe(json!({"version": "1.0.1"}))]).await;
    assert_eq!(round(alice, arguments.clone(), yes.clone()).await.error(), (200, -32602));
    served.reload(&[asking("Confirm", json!({})), wipe(once_an_hour)]).await;
    assert!(served.backend.seen().is_empty());
    round(alice, arguments.clone(), yes.clone()).await.success();
    assert_has(round(alice, arguments, yes).await.failure(), "has been used");
}

pub async fn approvals(served: &Served, claims: Value, words: &str) -> Result<String, String> {
    let (mut command, mut words) = (toolberth(), words.split(' '));
    command
        .args(["approvals", words.next().unwrap(), &served.acme.url])
        .args(words)
        .env("TOOLBERTH_TOKEN", KEY.token(claims));
    tokio::task::spawn_blocking(move || run(&mut command, "")).await.unwrap()
}

pub async fn park(served: &Served, arguments: Value) -> String {
    park_as(&served.acme, arguments).await
}

/// Calls `wipe`, and returns the id of the request that then waits.
pub async fn park_as(caller: &Endpoint, arguments: Value) -> String {
    let answer = caller.speaking("2025-03-26").call("wipe", arguments).await;
    answer
        .failure()
        .split("Request ")
        .nth(1)
        .unwrap_or_else(|| panic!("{}", answer.raw))
        .split(' ')
        .next()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn a_second_person_with_both_scopes_approves_one_run() {
    let hook = Backend::start().await;
    let resources = [
        asking("Approve", json!({"webhook": {"urlSecret": {"name": "hook", "key": "value"}}})),
        secret("default", "hook", &(hook.url() + "/hook")),
        wipe(json!({"approverScope": "wipe:approve", "deduplicate": {"window": "1s"}})),
    ];
    let served = Served::start(&resources).await;
    let id = park(&served, json!({"path": "PRIVATE"})).await;
    assert_eq!(park(&served, json!({"path": "PRIVATE"})).await, id);
    eventually("the webhook", async || hook.seen().len() == 1).await;
    assert!(hook.last().body.contains(&id) && !hook.last().body.contains("PRIVATE"));

    let holding = |user: &str, scope: &str| json!({"sub": user, "scope": scope});
    let lead = holding("lead", "toolberth:approve wipe:approve");
    for (claims, words) in [
        (holding("alice", "toolberth:approve wipe:approve"), "Nobody approves their own call"),
        (holding("lead", "toolberth:approve"), "wipe:approve"),
        (holding("lead", "wipe:approve"), "toolberth:approve"),
    ] {
        assert_has(approvals(&served, claims, &format!("approve {id}")).await.unwrap_err(), words);
    }
    assert!(!approvals(&served, holding("lead", "toolberth:approve"), "list").await.unwrap().contains(&id));
    assert_has(approvals(&served, lead.clone(), "list").await.unwrap(), &id);
    assert_has(approvals(&served, lead.clone(), &format!("show {id}")).await.unwrap(), "PRIVATE");
    approvals(&served, lead.clone(), &format!("approve {id}")).await.unwrap();
    assert_has(approvals(&served, lead.clone(), &format!("approve {id}")).await.unwrap_err(), "decided already");

    let other = park(&served, json!({"path": "other"})).await;
    assert_has(
        served.acme.with_claims(json!({"sub": "bob"})).call("wipe", json!({"path": "PRIVATE"})).await.failure(),
        "must approve",
    );
    served.acme.call("wipe", json!({"path": "PRIVATE"})).await.success();
    let mut replays = 0;
    eventually("the replays to end", async || {
        let is_replay = served.acme.call("wipe", json!({"path": "PRIVATE"})).await.is_replay();
        replays += u32::from(is_replay);
        !is_replay
    })
    .await;
    assert_eq!((served.backend.seen().len(), replays > 0), (1, true));
    assert_has(approvals(&served, lead.clone(), &format!("approve {id}")).await.unwrap_err(), "no such request");
    assert_has(served.process.stdout.find(r#""outcome":"ok""#).await, r#""approver":"lead""#);

    approvals(&served, lead.clone(), &format!("approve {other}")).await.unwrap();
    approvals(&served, lead.clone(), &format!("deny {other} --reason=Later")).await.unwrap();
    assert_has(approvals(&served, lead, &format!("approve {other}")).await.unwrap_err(), "decided already");
    assert_has(
        served.acme.call("wipe", json!({"path": "other"})).await.failure(),
        r#"denied this call. Their reason: "Later""#,
    );
}

#[tokio::test]
async fn a_grant_survives_a_call_without_effect_but_expires_and_a_caller_cannot_flood_the_queue() {
    let served = Served::start(&[asking("Approve", json!({"expiresAfter": "3s"})), wipe(json!({}))]).await;
    let id = park(&served, json!({})).await;
    approvals(&served, json!({"sub": "lead", "scope": "toolberth:approve"}), &format!("approve {id}")).await.unwrap();
    served.backend.answer("/wipe", axum::http::StatusCode::CONFLICT);
    eventually("it to expire", async || served.acme.call("wipe", json!({})).await.failure().contains("must approve"))
        .await;
    assert!(served.backend.seen().len() > 1);

    served.reload(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let flooder = served.acme.with_claims(json!({"sub": "flooder"}));
    for number in 0..21 {
        assert_has(
            flooder.call("wipe", json!({"n": number})).await.failure(),
            if number < 20 { "must approve" } else { "too many calls are waiting" },
        );
    }
}

pub fn lead() -> Value {
    json!({"sub": "lead", "scope": "toolberth:approve"})
}

pub async fn approved(served: &Served, arguments: Value) {
    let id = park(served, arguments).await;
    approvals(served, lead(), &format!("approve {id}")).await.unwrap();
}

#[tokio::test]
async fn a_repeat_of_an_approved_call_needs_an_approval_of_its_own_and_then_runs() {
    let served =
        Served::start(&[asking("Approve", json!({})), wipe(json!({"backend": {"http": {"method": "PUT"}}}))]).await;
    for replicas in [3, 0, 3] {
        approved(&served, json!({"replicas": replicas})).await;
        served.acme.call("wipe", json!({"replicas": replicas})).await.success();
    }
    let bodies: Vec<String> = served.backend.seen().into_iter().map(|seen| seen.body).collect();
    assert_eq!(bodies, [r#"{"replicas":3}"#, r#"{"replicas":0}"#, r#"{"replicas":3}"#]);
}

#[tokio::test]
async fn a_likely_retry_of_an_approved_call_asks_for_no_second_approval() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    served.backend.answer("/wipe", axum::http::StatusCode::BAD_GATEWAY);
    approved(&served, json!({})).await;
    served.acme.call("wipe", json!({})).await.failure();
    assert_has(served.acme.call("wipe", json!({})).await.held_back().1, "HTTP 502");
}

#[tokio::test]
async fn an_approver_needs_the_tenants_scopes_and_must_pass_its_rules_for_the_calls_tool() {
    let rule =
        "caller.claims.org == 'acme' && [tool.name, tool.version, tool.namespace, tool.risk] == caller.claims.may";
    let guarded =
        merged(asking("Approve", json!({})), json!({"spec": {"scopes": ["mcp"], "rules": [{"expression": rule}]}}));
    let served = Served::start(&[guarded, wipe(json!({}))]).await;
    let member =
        json!({"scope": "mcp toolberth:approve", "org": "acme", "may": ["wipe", "1.0.0", "support", "Destructive"]});
    let id = park_as(&served.acme.with_claims(member.clone()), json!({})).await;
    let lead = merged(member, json!({"sub": "lead"}));
    for (changes, words) in [
        (json!({"scope": "toolberth:approve"}), "mcp toolberth:approve"),
        (json!({"org": "other"}), "A rule of the tenant"),
        (json!({"org": null}), "A rule of the tenant"),
        (json!({"may": ["wipe", "1.0.0", "sales", "Destructive"]}), "A rule of the tenant"),
    ] {
        let outsider = merged(lead.clone(), changes);
        assert!(!approvals(&served, outsider.clone(), "list").await.unwrap_or_default().contains(&id));
        for verb in ["show", "approve", "deny"] {
            assert_has(approvals(&served, outsider.clone(), &format!("{verb} {id}")).await.unwrap_err(), words);
        }
    }
    assert_has(approvals(&served, lead.clone(), "list").await.unwrap(), &id);
    approvals(&served, lead, &format!("approve {id}")).await.unwrap();
}

#[tokio::test]
async fn a_denial_holds_until_it_expires_and_the_call_is_then_parked_afresh() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let id = park(&served, json!({})).await;
    served.reload(&[asking("Approve", json!({"expiresAfter": "1s"})), wipe(json!({}))]).await;
    approvals(&served, lead(), &format!("deny {id}")).await.unwrap();
    eventually("it to expire", async || !served.acme.call("wipe", json!({})).await.failure().contains("denied")).await;
    assert_ne!(park(&served, json!({})).await, id);
}

#[tokio::test]
async fn the_webhook_gets_the_documented_fields_and_is_tried_three_times() {
    let hook = Backend::start().await;
    hook.answer("/", axum::http::StatusCode::INTERNAL_SERVER_ERROR);
    let acme = asking("Approve", json!({"webhook": {"urlSecret": {"name": "hook", "key": "value"}}}));
    let served = Served::start(&[acme, secret("default", "hook", &hook.url()), wipe(json!({}))]).await;
    park(&served, json!({})).await;
    served.process.stderr.find("the approval webhook failed for the last time").await;
    let body: std::collections::BTreeMap<String, Value> = serde_json::from_str(&hook.last().body).unwrap();
    assert_eq!(Vec::from_iter(body.keys()), ["caller", "expiresAt", "id", "tenant", "text", "tool", "version"]);
    assert_eq!(hook.seen().len(), 3);
}

#[tokio::test]
async fn a_tenant_may_have_a_thousand_requests_waiting() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    for caller in (0..50).map(|number| served.acme.with_claims(json!({"sub": number.to_string()}))) {
        for number in 0..20 {
            park_as(&caller, json!({"n": number})).await;
        }
    }
    assert_has(served.acme.call("wipe", json!({})).await.failure(), "too many calls are waiting");
}
