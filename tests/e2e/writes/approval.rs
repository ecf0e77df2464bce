//! Approval of a call by a second person.

use crate::harness::*;

in_both_stores!(
    an_approval_ends_when_its_tool_comes_to_demand_more_of_approvers,
    a_call_that_is_made_again_waits_as_one_request_and_is_announced_without_its_arguments,
    nobody_approves_their_own_call,
    only_a_holder_of_both_approver_scopes_sees_or_decides_a_call,
    an_approval_is_only_for_its_caller_and_arguments,
    an_approval_is_used_by_one_run_whose_audit_line_names_the_approver,
    a_denial_withdraws_an_unused_approval_for_good,
    a_grant_survives_a_call_without_effect,
    a_grant_expires,
    a_caller_may_have_twenty_requests_waiting,
    a_repeat_of_an_approved_call_needs_an_approval_of_its_own_and_then_runs,
    a_likely_retry_of_an_approved_call_asks_for_no_second_approval,
    an_approver_needs_the_tenants_scopes_and_must_pass_its_rules_for_the_calls_tool,
    a_denial_holds_until_it_expires_and_the_call_is_then_parked_afresh,
);

pub fn wipe(changes: Value) -> Value {
    write_tool("wipe", merged(json!({"risk": "Destructive", "idempotent": true}), changes))
}

pub fn asking(action: &str, approval: Value) -> Value {
    tenant("acme", json!({"risk": {"destructive": action}, "approval": approval}))
}

pub async fn approvals(served: &Served, claims: Value, words: &str) -> Result<String, String> {
    approvals_at(&served.acme, claims, words).await
}

pub async fn approvals_at(tenant: &Endpoint, claims: Value, words: &str) -> Result<String, String> {
    let mut command = toolberth();
    let mut words = words.split(' ');
    command
        .args(["approvals", words.next().unwrap(), &tenant.url])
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

async fn needing_approval(store: &[&str], changes: Value) -> Served {
    Served::start_with(&[asking("Approve", json!({})), wipe(changes)], store).await
}

async fn a_call_that_is_made_again_waits_as_one_request_and_is_announced_without_its_arguments(store: &[&str]) {
    let hook = Backend::start().await;
    let acme = asking("Approve", json!({"webhook": {"urlSecret": {"name": "hook", "key": "value"}}}));
    let served = Served::start_with(&[acme, secret("default", "hook", &hook.url()), wipe(json!({}))], store).await;
    let id = park(&served, json!({"path": "PRIVATE"})).await;
    assert_eq!(park(&served, json!({"path": "PRIVATE"})).await, id);
    hook.has_seen(1).await;
    assert!(hook.last().body.contains(&id) && !hook.last().body.contains("PRIVATE"));
}

async fn nobody_approves_their_own_call(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
    let alice = merged(lead(), json!({"sub": "alice"}));
    let id = park(&served, json!({})).await;
    assert_has(
        approvals(&served, alice, &format!("approve {id}")).await.unwrap_err(),
        "Nobody approves their own call",
    );
}

async fn only_a_holder_of_both_approver_scopes_sees_or_decides_a_call(store: &[&str]) {
    let served = needing_approval(store, json!({"approverScope": "wipe:approve"})).await;
    let id = park(&served, json!({"path": "PRIVATE"})).await;
    let holding = |scope: &str| json!({"sub": "lead", "scope": scope});
    for (held, missing) in [("toolberth:approve", "wipe:approve"), ("wipe:approve", "toolberth:approve")] {
        assert_has(approvals(&served, holding(held), &format!("approve {id}")).await.unwrap_err(), missing);
    }
    assert!(!approvals(&served, lead(), "list").await.unwrap().contains(&id));
    let both = holding("toolberth:approve wipe:approve");
    assert_has(approvals(&served, both.clone(), "list").await.unwrap(), &id);
    assert_has(approvals(&served, both, &format!("show {id}")).await.unwrap(), "PRIVATE");
}

async fn an_approval_is_only_for_its_caller_and_arguments(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
    approved(&served, json!({"n": 1})).await;
    assert_has(served.acme.call("wipe", json!({"n": 2})).await.failure(), "must approve");
    assert_has(
        served.acme.with_claims(json!({"sub": "bob"})).call("wipe", json!({"n": 1})).await.failure(),
        "must approve",
    );
}

async fn an_approval_is_used_by_one_run_whose_audit_line_names_the_approver(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
    let approve = format!("approve {}", park(&served, json!({})).await);
    approvals(&served, lead(), &approve).await.unwrap();
    served.acme.call("wipe", json!({})).await.success();
    assert_has(served.process.stdout.find(r#""outcome":"ok""#).await, r#""approver":"lead""#);
    assert_has(approvals(&served, lead(), &approve).await.unwrap_err(), "Its approval has been used");
    assert_has(served.acme.call("wipe", json!({})).await.failure(), "must approve");
}

async fn a_denial_withdraws_an_unused_approval_for_good(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
    let id = park(&served, json!({})).await;
    let decide = async |words: &str| approvals(&served, lead(), &words.replace("ID", &id)).await;
    decide("approve ID").await.unwrap();
    assert_has(decide("approve ID").await.unwrap_err(), "decided already");
    decide("deny ID --reason=Later").await.unwrap();
    assert_has(decide("approve ID").await.unwrap_err(), "decided already");
    assert_has(served.acme.call("wipe", json!({})).await.failure(), r#"denied this call. Their reason: "Later""#);
}

async fn a_grant_survives_a_call_without_effect(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
    approved(&served, json!({})).await;
    served.backend.answer("/wipe", axum::http::StatusCode::CONFLICT);
    assert_has(served.acme.call("wipe", json!({})).await.failure(), "409");
    served.backend.answer("/wipe", "done");
    served.acme.call("wipe", json!({})).await.success();
}

async fn a_grant_expires(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
    let id = park(&served, json!({})).await;
    served.reload(&[asking("Approve", json!({"expiresAfter": "1s"})), wipe(json!({}))]).await;
    approvals(&served, lead(), &format!("approve {id}")).await.unwrap();
    served.backend.answer("/wipe", axum::http::StatusCode::CONFLICT);
    eventually("it to expire", async || served.acme.call("wipe", json!({})).await.failure().contains("must approve"))
        .await;
}

async fn a_caller_may_have_twenty_requests_waiting(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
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

async fn a_repeat_of_an_approved_call_needs_an_approval_of_its_own_and_then_runs(store: &[&str]) {
    let served = Served::start_with(
        &[asking("Approve", json!({})), wipe(json!({"backend": {"http": {"method": "PUT"}}}))],
        store,
    )
    .await;
    for replicas in [3, 0, 3] {
        approved(&served, json!({"replicas": replicas})).await;
        served.acme.call("wipe", json!({"replicas": replicas})).await.success();
    }
    let bodies: Vec<String> = served.backend.seen().into_iter().map(|seen| seen.body).collect();
    assert_eq!(bodies, [r#"{"replicas":3}"#, r#"{"replicas":0}"#, r#"{"replicas":3}"#]);
}

async fn a_likely_retry_of_an_approved_call_asks_for_no_second_approval(store: &[&str]) {
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], store).await;
    served.backend.answer("/wipe", axum::http::StatusCode::BAD_GATEWAY);
    approved(&served, json!({})).await;
    assert_has(served.acme.call("wipe", json!({})).await.failure(), "HTTP 502");
    assert_has(served.acme.call("wipe", json!({})).await.suppressed().1, "HTTP 502");
}

async fn an_approver_needs_the_tenants_scopes_and_must_pass_its_rules_for_the_calls_tool(store: &[&str]) {
    let rule =
        "caller.claims.org == 'acme' && [tool.name, tool.version, tool.namespace, tool.risk] == caller.claims.may";
    let guarded =
        merged(asking("Approve", json!({})), json!({"spec": {"scopes": ["mcp"], "rules": [{"expression": rule}]}}));
    let served = Served::start_with(&[guarded, wipe(json!({}))], store).await;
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

async fn a_denial_holds_until_it_expires_and_the_call_is_then_parked_afresh(store: &[&str]) {
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], store).await;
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
    assert_eq!(
        body.keys().collect::<Vec<_>>(),
        [
            "caller",
            "callerName",
            "event",
            "expiresAt",
            "id",
            "tenant",
            "text",
            "tool",
            "unfurl_links",
            "unfurl_media",
            "url",
            "version"
        ]
    );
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

async fn an_approval_ends_when_its_tool_comes_to_demand_more_of_approvers(store: &[&str]) {
    let served = needing_approval(store, json!({})).await;
    approved(&served, json!({})).await;
    served.reload(&[asking("Approve", json!({})), wipe(json!({"approverScope": "wipe:approve"}))]).await;
    assert_has(served.acme.call("wipe", json!({})).await.failure(), "must approve");
}
