//! The resource definitions and RBAC, in a real API server.

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn the_api_server_and_check_refuse_the_same_mistakes() {
    let server = ApiServer::start("").await;
    let authenticating = |changes: Value| tenant("acme", json!({"authentication": changes}));
    let selecting =
        |requirement: Value| tenant("acme", json!({"namespaces": {"selector": {"matchExpressions": [requirement]}}}));
    for (resource, words) in [
        (authenticating(json!({"issuers": null})), "set either issuers or anonymous: true"),
        (authenticating(json!({"anonymous": true})), "set either issuers or anonymous: true"),
        (
            acme_trusting(json!([issuer(json!({"jwksUrl": "https://login.invalid/keys"}))])),
            "set at most one of jwksUrl, jwks and sharedSecret",
        ),
        (tenant("acme", json!({"namespaces": {"names": []}})), "set names, selector or both"),
        (selecting(json!({"key": "a", "operator": "In"})), "In and NotIn need values"),
        (tenant("a.b", json!({})), "a tenant's name has at most 63"),
        (tenant("acme", json!({"risk": {"write": "Maybe"}})), "spec.risk.write"),
        (tool("t", json!({"risk": "Read", "backend": {"http": {"method": "DELETE"}}})), "a DELETE is never Read"),
        (tool("t", json!({"backend": {"mcp": {"tool": "t"}}})), "set one of http, mcp and grpc"),
        (set("s", json!({"mcp": {}, "include": [{"tools": ["*"]}]})), "set one of openapi, mcp and grpc"),
        (set("s", json!({"mcp": {}, "openapi": null})), "mcp needs include"),
        (set("s", json!({"openapi": {"path": null}})), "set one of path and configMap"),
        (acme_trusting(json!([{"audiences": ["a"]}])), "set url or serviceAccounts"),
        (tool("t", json!({"backend": {"auth": {"mode": "Exchange"}}})), "exchange and mode: Exchange go together"),
        (tool("t", json!({"backend": {"auth": {"mode": "Secret"}}})), "secret and mode: Secret go together"),
        (
            tool("t", json!({"backend": {"auth": {"callerHeader": {"name": "Sudo"}}}})),
            "callerHeader needs mode: Secret",
        ),
        (tool("t", json!({"fixedArguments": {"a": {"value": 1, "claim": "sub"}}})), "spec.fixedArguments.a"),
        (tool("t", json!({"tenants": []})), "spec.tenants"),
        (tool("t", json!({"scopes": ["two words"]})), "spec.scopes[0]"),
        (tool("t", json!({"version": "1.0"})), "spec.version"),
        (tool("t", json!({"backend": {"timeout": "30"}})), "spec.backend.timeout"),
        (tool("t", json!({"backend": {"service": {"port": 0}}})), "spec.backend.service.port"),
        (
            tool("t", json!({"rateLimits": [{"requests": 99_999_999_999_u64, "period": "1s"}]})),
            "spec.rateLimits[0].requests",
        ),
        (tool("t", json!({"scope": ["a"]})), "spec.scope"),
    ] {
        assert_has(server.kubectl.try_run("apply --dry-run=server -f -", &resource.to_string()).unwrap_err(), words);
        assert_has(run(toolberth().args(["check", "-f", "/dev/stdin"]), &resource.to_string()).unwrap_err(), words);
    }

    server
        .kubectl
        .try_run("apply --server-side --force-conflicts -f -", &run(toolberth().arg("crds"), "").unwrap())
        .unwrap();
    assert_has(server.kubectl.run("explain agenttool.spec.rateLimits.burst"), "Calls allowed at once");
    let schema = json!({"type": "object", "properties": {"y": {"const": null}, "on": {}, "NO": {}}});
    server.kubectl.try_run("apply --server-side -f -", &tool("t", json!({"inputSchema": schema})).to_string()).unwrap();
    let stored = server.kubectl.get("-n support agenttool/t");
    assert_eq!((&stored["spec"]["inputSchema"], &stored["status"]), (&schema, &json!({"observedGeneration": -1})));

    let can = |account: &str, action: &str| {
        server
            .kubectl
            .try_run(&format!("auth can-i {action} --as=system:serviceaccount:toolberth:toolberth-{account}"), "")
            .is_ok()
    };
    assert!(can("operator", "patch agenttools --subresource=status -A"));
    for action in [
        "create secrets -n support",
        "delete agenttenants",
        "list configmaps -A",
        "update secrets -n toolberth",
        "create pods -n toolberth",
    ] {
        assert!(!can("operator", action), "{action}");
    }
    assert!(!can("gateway", "list agenttools -A") && !can("gateway", "get secrets -n toolberth"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn without_tool_secrets_the_operator_lists_only_its_own_namespaces_secrets() {
    let server = ApiServer::start("--set rbac.toolSecrets=false").await;
    let account = "--as=system:serviceaccount:toolberth:toolberth-operator";
    let can_list =
        |place: &str| server.kubectl.try_run(&format!("auth can-i list secrets {place} {account}"), "").is_ok();
    assert_eq!(["-n toolberth", "-n support", "-A"].map(can_list), [true, false, false]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn no_default_role_for_a_namespace_may_write_endpoint_slices() {
    let server = ApiServer::start("").await;
    for role in ["system:aggregate-to-edit", "system:aggregate-to-admin"] {
        let rules = server.kubectl.get(&format!("clusterrole/{role}"))["rules"].take();
        let names = |rule: &Value, field: &str, word: &str| rule[field].to_string().contains(word);
        let writes = |rule: &Value| names(rule, "resources", "endpoint") && names(rule, "verbs", "create");
        assert!(!rules.as_array().unwrap().iter().any(writes), "{rules}");
    }
}

#[test]
fn every_field_of_a_spec_is_explained_and_bounded() {
    fn inspect(path: &str, schema: &Value) {
        let is_bounded = match schema["type"].as_str() {
            Some("string") => schema.get("maxLength").or(schema.get("enum")).is_some(),
            Some("array") => schema.get("maxItems").is_some(),
            Some("integer") => schema.get("minimum").and(schema.get("maximum")).is_some(),
            _ => schema.get("additionalProperties").is_none() || schema.get("maxProperties").is_some(),
        };
        assert!(is_bounded, "{path} has no bound");
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{path}.{name} has no description");
            inspect(&format!("{path}.{name}"), field);
        }
        for inner in ["items", "additionalProperties"].into_iter().filter_map(|keyword| schema.get(keyword)) {
            inspect(&format!("{path}[]"), inner);
        }
    }
    for document in run(toolberth().arg("crds"), "").unwrap().split("---\n").skip(1) {
        let definition: Value = serde_yaml::from_str(document).unwrap();
        inspect("spec", &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_wide_listing_of_each_kind_says_what_to_do() {
    let absent = json!({"service": {"name": "absent"}});
    let resources = [acme(), tool("get", json!({"backend": absent})), set("plans", absent)];
    let Installed { kubectl, .. } = &Installed::start(&resources).await;
    for (kind, message) in [
        ("agenttenants", "Served at"),
        ("agenttools", "correct service.name"),
        ("agenttoolsets", "correct service.name"),
    ] {
        eventually(kind, async || kubectl.run(&format!("get {kind} -A -o wide")).contains(message)).await;
    }
}
