//! The operator against a real API server, under the chart's own RBAC.

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn every_input_takes_effect_without_a_restart_and_before_the_status_says_so() {
    let by_label = |changes: Value| {
        merged(
            tenant("acme", json!({"namespaces": {"names": null, "selector": {"matchLabels": {"agents": "yes"}}}})),
            json!({"spec": changes}),
        )
    };
    let post = |path: &str| {
        tool(
            "post",
            json!({"idempotent": true, "backend": {"service": {"port": "http"}, "http": {"method": "POST", "path": path}}}),
        )
    };
    let Installed { acme, backend, kubectl, .. } = &Installed::start(&[by_label(json!({})), post("/first")]).await;
    let reaches = async |reason: &str, is_listed: bool| {
        let status = kubectl.reaches("-n support agenttool/post", reason).await;
        assert_eq!(acme.names().await.len(), usize::from(is_listed), "{reason}");
        status
    };

    reaches("NamespaceNotAdmitted", false).await;
    kubectl.run("label namespace support agents=yes");
    kubectl.run("-n support wait --for=condition=Ready agenttool/post");
    acme.call("post", json!({})).await.success();
    assert_eq!(backend.last().header("host"), Some("orders.support.svc:8080"));
    assert_eq!(backend.last().claims()["iss"], "http://toolberth-gateway.toolberth.svc:8080/t/acme");
    let row: Vec<String> =
        kubectl.run("-n support get agenttools --no-headers").split_whitespace().map(str::to_owned).collect();
    assert_eq!(row[..6], ["post", "post", "1.0.0", "Write", "True", "Serving"]);

    kubectl.apply(&[post("/second")]);
    reaches("Serving", true).await;
    acme.call("post", json!({})).await.success();
    assert_eq!(backend.last().target, "/second");

    kubectl.apply(&[by_label(json!({"risk": {"write": "Refuse"}}))]);
    assert_has(message(&reaches("RiskRefused", false).await), "spec.risk.write");
    assert_has(acme.call("post", json!({})).await.failure(), "refuses Write tools");

    let hs256 = issuer(
        json!({"url": "https://second.invalid", "subjectPrefix": "2:", "jwks": null, "sharedSecret": {"name": "login", "key": "value"}}),
    );
    kubectl.apply(&[by_label(json!({"authentication": {"issuers": [issuer(json!({})), hs256]}}))]);
    reaches("TenantNotReady", false).await;
    kubectl.reaches("agenttenant/acme", "SecretNotFound").await;
    kubectl.apply(&[secret("toolberth", "login", &"s".repeat(32))]);
    reaches("Serving", true).await;

    kubectl.run("-n support delete service orders");
    assert_eq!(condition(&reaches("ServiceNotFound", false).await, "ResolvedRefs")["status"], "False");
    kubectl.apply(&[service("orders", json!({}))]);
    reaches("Serving", true).await;
    kubectl.run("label namespace support agents-");
    reaches("NamespaceNotAdmitted", false).await;
    kubectl.run("delete agenttenant acme");
    reaches("TenantNotFound", false).await;
    acme.list().await.assert_refused(404, "There is no tenant");

    let events = async || {
        kubectl
            .run("-n support get events -o custom-columns=:type,:reason --no-headers")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    eventually("the last Event", async || events().await.contains("Warning TenantNotFound")).await;
    for event in ["Normal Serving", "Warning RiskRefused", "Warning ServiceNotFound"] {
        assert_has(events().await, event);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_faulty_resource_says_how_to_fix_it_and_disturbs_no_other() {
    let calling = |name: &str| json!({"backend": {"service": {"name": name}}});
    let faults = [
        ("deep", json!({"inputSchema": nested_schema(200)}), "InvalidSchema", "flatten it"),
        ("invalid", json!({"inputSchema": {"type": "object", "required": "id"}}), "InvalidSchema", "at /required"),
        (
            "remote",
            json!({"inputSchema": {"type": "object", "properties": {"a": {"$ref": "https://schemas.invalid/a"}}}}),
            "InvalidSchema",
            "copy the definition",
        ),
        (
            "unfilled",
            json!({"backend": {"http": {"path": "/{id}"}}}),
            "InvalidRequest",
            "add id to inputSchema.properties",
        ),
        ("stray", json!({"tenants": ["nobody"]}), "TenantNotFound", "correct spec.tenants"),
        ("twin", json!({"name": "fine"}), "VersionConflict", "change spec.version or spec.name"),
        ("orphan", calling("gone"), "ServiceNotFound", "create it"),
        ("portless", json!({"backend": {"service": {"port": 81}}}), "PortNotFound", "8080 (http)"),
        ("external", calling("external"), "ServiceNotAllowed", "ExternalName"),
        ("manual", calling("manual"), "ServiceNotAllowed", "no selector"),
    ];
    let mut installation = Installed::start(&[
        tenant("acme", json!({"namespaces": {"names": ["support", "toolberth"]}})),
        tool("fine", json!({})),
        service("external", json!({"type": "ExternalName", "externalName": "localhost"})),
        service("manual", json!({"selector": null})),
    ])
    .await;
    let kubectl = &installation.kubectl.clone();
    kubectl.reaches("-n support agenttool/fine", "Serving").await;
    kubectl.apply(&faults.clone().map(|(name, changes, ..)| tool(name, changes)));
    kubectl.apply(&[in_namespace("toolberth", tool("loop", calling("toolberth-gateway")))]);
    for (name, _, reason, fix) in faults {
        assert_has(message(&kubectl.reaches(&format!("-n support agenttool/{name}"), reason).await), fix);
    }
    assert_has(
        message(&kubectl.reaches("-n toolberth agenttool/loop", "ServiceNotAllowed").await),
        "back to the gateway",
    );

    // A list, unlike a watch event, would fail as a whole on the deep one.
    drop(installation.operator);
    installation.operator = installation.server.operator().await;
    kubectl.apply(&[tool("later", json!({}))]);
    kubectl.reaches("-n support agenttool/later", "Serving").await;
    assert_eq!(installation.acme.names().await, ["fine", "later"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_restart_changes_no_status_no_key_and_no_owner() {
    let rival = |name: &str| in_namespace("rival", tool("older", json!({"name": name, "version": "9.0.0"})));
    let Installed { acme, gateway, operator, kubectl, server, backend: _backend } = Installed::start(&[
        tenant("acme", json!({"namespaces": {"names": ["support", "rival"]}})),
        namespace("rival"),
        in_namespace("rival", service("orders", json!({}))),
        rival("unrelated"),
    ])
    .await;
    kubectl.reaches("-n rival agenttool/older", "Serving").await;
    kubectl.apply(&[tool("get", json!({}))]);
    kubectl.reaches("-n support agenttool/get", "Serving").await;
    // The tenant itself is to get a record of the rival, and to count one tool fewer.
    let versions = || {
        let tool = kubectl.get("-n support agenttool/get")["metadata"]["resourceVersion"].take();
        let without_sizes = json!({"tools": null, "listBytes": null, "views": null});
        [merged(kubectl.get("agenttenant/acme")["status"].take(), without_sizes), tool]
    };
    let keys = async |gateway: &Role| {
        get(format!("http://{}/t/acme/.well-known/jwks.json", gateway.process.address("MCP").await)).await.body
    };
    let versions_before = versions();
    let keys_before = keys(&gateway).await;
    assert!(!versions_before.contains(&Value::Null));

    drop(operator);
    kubectl.apply(&[rival("GET")]);
    acme.call("get", json!({})).await.success();
    assert!(gateway.is_ready().await);
    drop(gateway);

    let operator = server.operator().await;
    assert_has(
        message(&kubectl.reaches("-n rival agenttool/older", "NameConflict").await),
        "belongs to namespace support",
    );
    let gateway = server.gateway().await;
    eventually("the gateway", async || gateway.is_ready().await).await;
    assert_eq!(keys(&gateway).await, keys_before);
    assert_eq!(versions(), versions_before);
    assert_has(operator.metrics().await, r#"toolberth_operator_status_writes_total{kind="AgentTool",outcome="ok"} 1"#);

    kubectl.run("-n support delete agenttool get");
    kubectl.reaches("-n rival agenttool/older", "Serving").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn only_the_gateways_own_token_gets_the_table_and_ready_waits_for_every_gateway() {
    let server = ApiServer::start("").await;
    let kubectl = &server.kubectl;
    let _backend = server.backend("orders").await;
    let _operator = server.operator().await;
    kubectl.apply(&[acme(), tool("get", json!({}))]);
    for account in ["toolberth-operator --audience=toolberth-operator", "toolberth-gateway"] {
        let stranger = server.gateway_as(account).await;
        stranger.process.stderr.find("the token was not accepted").await;
        assert!(!stranger.is_ready().await);
        Endpoint::new(&stranger.process.address("MCP").await, "acme")
            .list()
            .await
            .assert_refused(503, "no routing table yet");
    }
    let status = kubectl.reaches("-n support agenttool/get", "Pending").await;
    assert_eq!(
        ["Accepted", "ResolvedRefs", "Programmed", "Ready"].map(|kind| condition(&status, kind)["status"].take()),
        ["True", "True", "False", "False"]
    );

    let _first = server.gateway().await;
    let second = server.gateway().await;
    kubectl.reaches("-n support agenttool/get", "Serving").await;
    eventually("the second gateway", async || second.is_ready().await).await;
    second.process.signal("STOP");
    kubectl.apply(&[tool("new", json!({}))]);
    kubectl.reaches("-n support agenttool/new", "Pending").await;
    second.process.signal("CONT");
    kubectl.reaches("-n support agenttool/new", "Serving").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_secret_is_followed_and_a_signing_key_is_published_before_it_signs() {
    let keyed =
        tool("keyed", json!({"backend": {"auth": {"mode": "Secret", "secret": {"name": "key", "key": "value"}}}}));
    let resources = [acme(), tool("get", json!({})), keyed, secret("support", "key", "MARKER-1")];
    let Installed { acme, backend, kubectl, operator, .. } =
        &Installed::with("--set signingKeys.overlap=3s,logLevel=trace", &resources).await;
    kubectl.reaches("-n support agenttool/keyed", "Serving").await;
    kubectl.apply(&[secret("support", "key", "MARKER-2")]);
    eventually("the new key", async || {
        acme.call("keyed", json!({})).await.success();
        backend.last().bearer() == "MARKER-2"
    })
    .await;
    kubectl.apply(&[secret("support", "key", "MARKER\n3")]);
    kubectl.reaches("-n support agenttool/keyed", "InvalidSecret").await;
    kubectl.run("-n support label secret key toolberth.dev/credential-");
    kubectl.reaches("-n support agenttool/keyed", "SecretNotFound").await;
    assert!(
        !(kubectl.run("-n support get agenttools,events -o yaml") + &operator.process.stderr.all().concat())
            .contains("MARKER")
    );

    let published = async || {
        let keys = get(acme.url.replace("/mcp", "/.well-known/jwks.json")).await.body["keys"].take();
        keys.as_array().unwrap().iter().map(|key| key["kid"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let mut known = published().await;
    let old = known[0].clone();
    kubectl.run("-n toolberth annotate secret toolberth-keys toolberth.dev/rotate=now");
    eventually("the old key to retire", async || {
        acme.call("get", json!({})).await.success();
        let signer = jsonwebtoken::decode_header(backend.last().bearer()).unwrap().kid.unwrap();
        let now = published().await;
        assert!(known.contains(&signer) && now.contains(&signer), "a service with cached keys would refuse this");
        known = now;
        !known.contains(&old)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_set_owns_its_tools_and_keeps_them_through_an_outage_and_a_restart() {
    let mut installation = Installed::start(&[acme()]).await;
    let kubectl = &installation.kubectl.clone();
    let backend = &installation.backend.clone();
    let acme = &installation.acme.clone();
    let marked = |id: &str| json!({"operationId": id, "x-agent-tool": true, "parameters": [{"name": "y", "in": "query", "schema": {"maximum": 1.0e3, "enum": [1, null]}}]});
    let api = json!({"openapi": "3.1.0", "paths": {"/a": {"get": marked("read"), "put": marked("write"), "head": marked("probe")}}});
    backend.answer("/openapi.json", axum::Json(api.clone()));
    let tracked = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "gitops"}}});
    let stored =
        set("stored", json!({"prefix": "cm_", "openapi": {"path": null, "configMap": {"name": "api", "key": "api"}}}));
    kubectl.apply(&[merged(set("api", json!({})), tracked), stored]);
    let status = kubectl.reaches("-n support agenttoolset/api", "Serving").await;
    assert_eq!(acme.names().await, ["read", "write"]);
    assert_eq!((&status["tools"], &status["skipped"][0]["operation"]), (&json!(2), &json!("probe")));
    let estimate = status["listBytes"].as_u64().unwrap();
    let actual = acme.list().await.body["result"]["tools"].to_string().len() as u64;
    assert!(estimate.abs_diff(actual) < actual / 10, "{estimate} against {actual}");
    let read = format!("-n support agenttool/{}", status["published"][0]["resource"].as_str().unwrap());
    let metadata = kubectl.get(&read)["metadata"].take();
    assert_eq!(
        (&metadata["labels"], &metadata["ownerReferences"][0]["name"]),
        (&json!({"toolberth.dev/set": "api"}), &json!("api"))
    );

    kubectl.run(&format!(r#"patch {read} --type=merge --patch={{"spec":{{"title":"Edited"}}}}"#));
    eventually("the edit to be undone", async || kubectl.get(&read)["spec"]["title"].is_null()).await;
    kubectl.reaches("-n support agenttoolset/stored", "SourceUnavailable").await;
    kubectl.apply(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "api", "namespace": "support"}, "data": {"api": api.to_string()}})]);
    kubectl.reaches("-n support agenttoolset/stored", "Serving").await;

    kubectl.reaches(&read, "Serving").await;
    let versions = || kubectl.run("get agenttools -n support -o jsonpath={.items[*].metadata.resourceVersion}");
    kubectl.run("-n support wait --for=condition=Ready agenttools --all");
    let before = versions();
    drop(installation.operator);
    backend.answer("/openapi.json", axum::http::StatusCode::SERVICE_UNAVAILABLE);
    installation.operator = installation.server.operator().await;
    kubectl.reaches("-n support agenttoolset/api", "SourceUnavailable").await;
    assert_eq!((versions(), acme.names().await.len()), (before, 4));
    backend.answer("/openapi.json", axum::Json(merged(api, json!({"paths": {"/a": {"put": null}}}))));
    eventually("a tool to go", async || acme.names().await == ["cm_read", "cm_write", "read"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_breaking_edit_in_place_takes_effect_and_raises_an_event() {
    let taking = |name: &str| http_tool("get", json!({}), json!({"properties": {name: {}}}));
    let Installed { kubectl, acme, .. } = &Installed::start(&[acme(), taking("old")]).await;
    kubectl.reaches("-n support agenttool/get", "Serving").await;
    kubectl.apply(&[taking("new")]);
    kubectl.reaches("-n support agenttool/get", "Serving").await;
    acme.call("get", json!({"new": 1})).await.success();
    eventually("the Event", async || {
        kubectl
            .run("-n support get events --field-selector=type=Warning,reason=BreakingChange")
            .contains("`old` is removed")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn an_edit_that_drops_a_scope_raises_an_event_on_its_tool_or_tenant() {
    let scoped = json!({"scopes": ["hr"]});
    let Installed { kubectl, .. } = &Installed::start(&[tenant("acme", scoped.clone()), tool("get", scoped)]).await;
    kubectl.reaches("-n support agenttool/get", "Serving").await;
    kubectl.apply(&[acme(), tool("get", json!({}))]);
    eventually("the Events", async || {
        let events = kubectl.run("get events -A --field-selector=type=Warning,reason=PolicyLoosened");
        events.contains("loosens get: it drops the scope hr") && events.contains("loosens tenant acme")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn one_operator_leads_and_a_frozen_one_steps_down() {
    let Installed { operator, server, kubectl, .. } = &Installed::start(&[acme()]).await;
    let standby = server.candidate(free_port()).await;
    eventually("the standby", async || standby.is_ready().await).await;
    assert_has(standby.metrics().await, "toolberth_operator_leader 0");
    operator.process.signal("STOP");
    standby.process.stderr.find("published the first table").await;
    operator.process.signal("CONT");
    operator.process.stderr.find("no longer leading").await;
    standby.process.signal("TERM");
    kubectl.apply(&[tool("get", json!({}))]);
    kubectl.reaches("-n support agenttool/get", "Serving").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_confined_operator_serves_its_namespaces_with_no_access_to_others() {
    let admitting = tenant("acme", json!({"namespaces": {"names": ["support", "default"]}}));
    let resources = [
        admitting,
        in_namespace("default", service("orders", json!({}))),
        in_namespace("default", tool("outside", json!({}))),
        tool("get", json!({})),
    ];
    let everything = "--set watchNamespaces={support},networkPolicy.enabled=true,ingress.enabled=true,publicUrl=https://mcp.example,gateway.autoscaling.enabled=true,monitoring.dashboard=true";
    let Installed { kubectl, acme, operator, server, .. } = &Installed::with(everything, &resources).await;
    assert_eq!(kubectl.reaches("-n support agenttool/get", "Serving").await["backend"], "NoEndpoints");
    assert_eq!(acme.names().await, ["get"]);
    for action in ["list secrets -n default", "list agenttools -n default", "get configmaps -n default"] {
        kubectl
            .try_run(&format!("auth can-i {action} --as=system:serviceaccount:toolberth:toolberth-operator"), "")
            .unwrap_err();
    }

    kubectl.run("-n support delete rolebindings --all");
    operator.process.signal("TERM");
    let _next = server.candidate(free_port()).await;
    kubectl.apply(&[tenant("afterwards", json!({}))]);
    kubectl.reaches("agenttenant/afterwards", "Pending").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_scope_that_the_provider_lacks_stays_out_through_a_restart_while_the_provider_is_down() {
    let provider = Backend::start().await;
    let discovery = "/.well-known/openid-configuration";
    provider.answer(discovery, axum::Json(json!({"scopes_supported": ["read"]})));
    let trusting = acme_trusting(json!([{"url": provider.url()}]));
    let scoped = |scope: &str| tool(scope, json!({"scopes": [scope]}));
    let mut installation = Installed::start(&[trusting, scoped("read"), scoped("typo")]).await;
    let kubectl = &installation.kubectl;
    let left_out = || kubectl.get("agenttenant/acme")["status"]["unadvertisedScopes"].take();
    eventually("the status", async || left_out() == json!(["typo"])).await;

    provider.answer(discovery, axum::http::StatusCode::BAD_GATEWAY);
    installation.operator.process.signal("TERM");
    assert!(installation.operator.process.exits_successfully().await);
    let _operator = installation.server.operator().await;
    kubectl.apply(&[tool("later", json!({}))]);
    kubectl.reaches("-n support agenttool/later", "Serving").await;
    assert!(installation.acme.with_token(None).list().await.challenge().ends_with(r#"scope="read""#));
    assert_eq!(left_out(), json!(["typo"]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_tenant_that_is_made_again_keeps_its_keys_used_and_withholds_their_results() {
    let Installed { acme: caller, backend, kubectl, .. } =
        &Installed::start(&[acme(), write_tool("pay", json!({}))]).await;
    kubectl.reaches("-n support agenttool/pay", "Serving").await;
    send(caller.keyed("pay", json!({}), "K")).await.success();
    kubectl.run("delete agenttenant acme");
    kubectl.apply(&[acme()]);
    kubectl.reaches("agenttenant/acme", "Serving").await;
    assert_has(send(caller.keyed("pay", json!({}), "K")).await.failure(), "this idempotency key is used");
    assert_eq!(backend.seen().len(), 1);
}
