//! A tenant's rules on arguments and on a tool's method, and rules on trial.

use crate::harness::*;
use crate::writes::approval::{approvals, park, wipe};

const NO_PAYROLL: &str = r#"!has(arguments.repo) || arguments.repo.lowerAscii() != "payroll""#;

fn taking(name: &str, properties: Value) -> Value {
    http_tool(name, json!({"method": "POST"}), json!({"properties": properties}))
}

#[tokio::test]
async fn a_tenants_rule_on_arguments_decides_calls_and_nothing_else() {
    let rules = json!([
        {"expression": "false", "mode": "Audit"},
        {"name": "no-payroll", "expression": NO_PAYROLL, "message": "Closed."},
        {"expression": "!has(arguments.options) || !has(arguments.options.force)"},
        {"expression": "arguments.?items.orValue([]).all(item, !has(item.force))"},
    ]);
    let acme = tenant("acme", json!({"rules": rules, "risk": {"destructive": "Approve"}}));
    let served = Served::start(&[acme, write_tool("open", json!({})), tool("plain", json!({})), wipe(json!({}))]).await;
    assert_eq!(served.acme.names().await, ["open", "plain", "wipe"]);
    served.acme.call("plain", json!({})).await.success();
    served.acme.call("open", json!({"repo": "docs", "repository": "payroll"})).await.success();
    for (arguments, words) in [
        (json!({"repo": "Payroll"}), "a rule forbids this call. Closed."),
        (json!({"repo": ["payroll"]}), "a rule cannot be checked"),
        (json!({"Repo": "payroll"}), "there is no argument Repo; write repo"),
        (json!({"repo": "docs", "repo[0]": "payroll"}), "there is no argument repo[0]"),
        (json!({"options": {"FORCE": true}}), "there is no argument FORCE"),
        (json!({"items": [{}, {"Force": true}]}), "there is no argument Force"),
        (json!({"options": {"force": true}}), "a rule forbids"),
    ] {
        assert_has(served.acme.call("open", arguments).await.failure(), words);
    }
    served.process.stdout.find(r#""outcome":"rule_denied","rule":"no-payroll""#).await;
    served.process.stdout.find(r#""outcome":"rule_denied","rule":"rules[2]""#).await;
    assert_has(served.metrics().await, r#"{kind="tenant_rule",name="no-payroll",tenant="acme",verdict="refused"} 2"#);
    let id = park(&served, json!({"repo": "docs"})).await;
    approvals(&served, json!({"sub": "bob", "scope": "toolberth:approve"}), &format!("approve {id}")).await.unwrap();
}

#[tokio::test]
async fn rules_see_a_tools_method_path_and_tags() {
    let rules = json!([{"expression": r#"!("secret" in tool.tags) && tool.path != "/users/{id}/keys""#}]);
    let approval = json!({"rules": [{"when": r#"tool.method == "DELETE""#, "require": "Approve"}]});
    let id = json!({"required": ["id"], "properties": {"id": {"type": "string"}}});
    let served = Served::start(&[
        tenant("acme", json!({"rules": rules, "approval": approval})),
        tool("tagged", json!({"tags": ["secret"]})),
        http_tool("keys", json!({"path": "/users/{id}/keys"}), id),
        tool("drop", json!({"risk": "Write", "backend": {"http": {"method": "DELETE"}}})),
        write_tool("put", json!({})),
    ])
    .await;
    assert_eq!(served.acme.names().await, ["drop", "put"]);
    served.acme.call("put", json!({})).await.success();
    assert_has(served.acme.call("drop", json!({})).await.failure(), "Request ");
}

#[tokio::test]
async fn a_rule_on_trial_changes_nothing_and_is_recorded_with_the_calls_id() {
    let rules = json!([
        {"expression": "caller.claims.lead", "mode": "Audit"},
        {"name": "no-payroll", "expression": NO_PAYROLL, "mode": "Audit"},
        {"name": "slip", "expression": "1 +", "mode": "Audit"},
    ]);
    let approval = json!({"rules": [{"when": "tool.method == 'POST'", "require": "Approve", "mode": "Audit"}]});
    let own = json!({
        "rules": [{"expression": "arguments.n < 5", "mode": "Audit"}],
        "approval": {"name": "large", "when": "arguments.n > 100", "require": "Confirm", "mode": "Audit"},
    });
    let resources = [tenant("acme", json!({"rules": rules, "approval": approval})), write_tool("pay", own)];
    assert_has(check(&resources).unwrap(), "warning: spec.rules[2].expression: it is not valid CEL");
    let served = Served::start(&resources).await;
    assert_eq!(served.acme.names().await, ["pay"]);
    let lead = served.acme.with_claims(json!({"lead": true}));
    for (caller, arguments, refuse, require) in [
        (&lead, json!({"n": 1}), json!(["slip"]), json!(["approval.rules[0]"])),
        (&lead, json!({"n": 1, "Repo": null}), json!(["no-payroll", "slip"]), json!(["approval.rules[0]"])),
        (
            &served.acme,
            json!({"n": 500, "repo": "Payroll"}),
            json!(["rules[0]", "no-payroll", "slip", "rules[0]"]),
            json!(["approval.rules[0]", "large"]),
        ),
    ] {
        let answer = caller.call("pay", arguments.clone()).await;
        answer.success();
        assert_eq!(served.backend.last().body.parse::<Value>().unwrap(), arguments);
        let id = &answer.body["result"]["_meta"]["toolberth.dev/callId"];
        let record: Value = served.process.stdout.find(&format!(r#""call_id":{id},"caller""#)).await.parse().unwrap();
        assert_eq!([&record["would_refuse"], &record["would_require"]], [&refuse, &require]);
    }
    let metrics = served.metrics().await;
    assert_has(&metrics, r#"{kind="tenant_rule",name="no-payroll",tenant="acme",verdict="would_refuse"} 2"#);
    assert_has(&metrics, r#"{kind="tenant_rule",name="rules[0]",tenant="acme",verdict="would_fail"} 1"#);
    assert_has(&metrics, r#"{kind="tool_rule",name="large",tenant="acme",verdict="would_require"} 1"#);
}

#[tokio::test]
async fn a_trials_record_is_exported_with_its_rule_and_is_counted_as_no_call() {
    let folder = tempfile::TempDir::new().unwrap();
    let data = format!("--data={}", folder.path().display());
    let acme = tenant("acme", json!({"rules": [{"name": "never", "expression": "false", "mode": "Audit"}]}));
    let served = Served::start_with(&[acme, tool("look", json!({}))], &[&data]).await;
    served.acme.call("look", json!({})).await.success();
    let query = |flags: &[&str]| run(toolberth().args(["audit", "query", &data]).args(flags), "").unwrap();
    eventually("both records", async || query(&["--output=csv", "--raw"]).lines().count() == 3).await;
    assert_has(query(&["--output=csv", "--outcome=would_refuse"]), r#""[""never""]""#);
    let counted = query(&["--group-by=outcome"]);
    assert!(counted.contains("ok") && !counted.contains("would_refuse"), "{counted}");
}

#[test]
fn the_status_names_the_arguments_that_a_tenants_rule_misses() {
    let text = json!({"type": "string"});
    let mut renamed = taking("renamed", json!({"project": text}));
    renamed["spec"]["backend"]["http"]["parameters"] = json!([{"argument": "project", "name": "repo", "in": "Query"}]);
    let tools = [
        renamed,
        taking("inside", json!({"body": {"type": "object", "properties": {"repo": text}}})),
        taking("upper", json!({"Repo": text})),
    ];
    let acme = tenant("acme", json!({"rules": [{"expression": NO_PAYROLL}]}));
    let printed = check(&[&tools[..], std::slice::from_ref(&acme)].concat()).unwrap();
    assert_has(&printed, "A rule reads arguments.repo, which none of its tools has.");
    assert_has(&printed, "under another name: inside as body.repo, renamed as project, upper as Repo.");
    assert!(!check(&[acme, taking("plain", json!({"repo": text}))]).unwrap().contains("warning"));
}

#[tokio::test]
async fn a_templates_rule_may_test_for_an_argument_that_only_some_tools_have() {
    let repo = json!([{"name": "repo", "in": "query", "schema": {"type": "string"}}]);
    let paths =
        json!({"/a": {"get": {"operationId": "with", "parameters": repo}}, "/b": {"get": {"operationId": "without"}}});
    let document = json!({"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths});
    let config_map = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "api", "namespace": "support"},
        "data": {"api": document.to_string()},
    });
    let rules = json!([{"expression": NO_PAYROLL}, {"expression": "!has(arguments.ownr)"}]);
    let source = json!({"path": null, "configMap": {"name": "api", "key": "api"}});
    let set = set("api", json!({"openapi": source, "include": [{"methods": ["GET"]}], "template": {"rules": rules}}));
    let resources = [acme(), config_map, set];
    let printed = check(&resources).unwrap();
    assert!(
        printed.contains("arguments.ownr, which none of its tools has") && !printed.contains("arguments.repo"),
        "{printed}"
    );
    let served = Served::start(&resources).await;
    served.acme.call("without", json!({})).await.success();
    assert_has(served.acme.call("with", json!({"repo": "PAYROLL"})).await.failure(), "a rule forbids");
    // In a tool that is written by hand, the same test can only be a slip.
    assert_has(check(&[acme(), tool("own", json!({"rules": rules}))]).unwrap_err(), "arguments has no field repo");
}
