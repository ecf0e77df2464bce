//! The operator under strain: large inputs, and an API server that refuses it or falls silent.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::derived::openapi::{everything, in_config_map};
use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn the_lease_is_renewed_during_a_compile_that_outlasts_it() {
    let server = ApiServer::start("").await;
    let slow = |number: usize| {
        let property = |index: usize| {
            (format!("p{index}"), json!({"type": "string", "pattern": format!(r"^\p{{L}}{{3}}{number}x{index}$")}))
        };
        http_tool(&format!("t{number}"), json!({}), json!({"properties": (0..8).map(property).collect::<Value>()}))
    };
    server.kubectl.try_run("create -f -", &documents(&(0..150).map(slow).collect::<Vec<_>>())).unwrap();
    let operator = server.candidate_with(server.table_port, "--lease-seconds=4").await;
    operator.process.stderr.find("published the first table").await;
    server.kubectl.reaches("-n support agenttool/t0", "TenantNotFound").await;
    assert_eq!(operator.process.stderr.count("no longer leading"), 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn an_operator_that_may_not_yet_read_its_keys_stays_unready_and_tries_again() {
    let server = ApiServer::start("").await;
    let mut role = server.kubectl.get("-n toolberth role/toolberth-operator");
    role["metadata"] = json!({"name": "toolberth-operator", "namespace": "toolberth"});
    let mut partial = role.clone();
    partial["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] == "leases");
    server.kubectl.apply(&[partial]);

    let operator = server.candidate(server.table_port).await;
    operator.process.stderr.find("cannot keep the operator's keys in the cluster; retrying").await;
    assert!(!operator.is_ready().await);
    server.kubectl.apply(&[role]);
    eventually("readiness", async || operator.is_ready().await).await;
}

/// Passes requests on to `target`, but for the first that holds each of the words: its connection falls silent.
async fn swallow_once(mut client: TcpStream, target: String, words: Arc<Mutex<Vec<&str>>>) -> std::io::Result<()> {
    let (mut from_server, mut to_server) = TcpStream::connect(target).await?.into_split();
    let (mut from_client, mut to_client) = client.split();
    let asking = async {
        let mut bytes = Vec::new();
        while from_client.read_buf(&mut bytes).await? > 0 {
            let request = String::from_utf8_lossy(&bytes).into_owned();
            if words.lock().unwrap().extract_if(.., |word| request.contains(*word)).count() > 0 {
                std::future::pending::<()>().await;
            }
            to_server.write_all(&std::mem::take(&mut bytes)).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = asking => ended,
        ended = tokio::io::copy(&mut from_server, &mut to_client) => ended.map(drop),
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_request_for_the_keys_or_a_list_that_gets_no_answer_is_made_again() {
    let mut server = ApiServer::start("").await;
    let plain = Process::start(&mut server.kubectl.command("proxy --port=0"));
    let target = loopback_address(&plain.stdout.find("Starting to serve").await);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    server.url = format!("http://{}", listener.local_addr().unwrap());
    let unswallowed = Arc::new(Mutex::new(vec!["/secrets/toolberth-keys ", "/agenttools?"]));
    let words = unswallowed.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(swallow_once(client, target.clone(), words.clone()));
        }
    });
    server.operator().await;
    assert!(unswallowed.lock().unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn valkeys_password_outlasts_keys_that_are_made_afresh_or_restored() {
    let server = ApiServer::start("").await;
    let keys_after = async |change: &str| {
        server.kubectl.run(&format!("-n toolberth {change}"));
        let mut operator = server.operator().await;
        operator.process.signal("TERM");
        assert!(operator.process.exits_successfully().await);
        server.kubectl.get("-n toolberth secret/toolberth-keys")["data"].take()
    };
    let first = keys_after("get secrets").await;
    let fresh = keys_after("delete secret toolberth-keys").await;
    assert_ne!(first["audit-seed"], fresh["audit-seed"]);
    let restored = keys_after(r#"patch secret toolberth-keys -p {"stringData":{"valkey-password":"other"}}"#).await;
    assert_eq!([&fresh["valkey-password"], &restored["valkey-password"]], [&first["valkey-password"]; 2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_namespace_that_begins_to_refuse_the_operator_counts_as_empty() {
    let Installed { acme, kubectl, .. } =
        &Installed::with("--set watchNamespaces={support}", &[acme(), tool("get", json!({}))]).await;
    kubectl.reaches("-n support agenttool/get", "Serving").await;
    kubectl.run("-n support delete rolebinding toolberth-tools");
    eventually("the tool to go", async || acme.names().await.is_empty()).await;
}

/// A document with one marked POST for each name, all with the same body.
pub fn document(names: impl IntoIterator<Item = String>, body: Value) -> axum::Json<Value> {
    let operation = |name: String| {
        let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Body"}}});
        let post = json!({"operationId": name, "summary": "Does it.", "x-agent-tool": true, "requestBody": {"content": content}});
        (format!("/{name}"), json!({"post": post}))
    };
    let paths: Value = names.into_iter().map(operation).collect();
    let schema = json!({"type": "object", "properties": body});
    axum::Json(json!({"openapi": "3.1.0", "paths": paths, "components": {"schemas": {"Body": schema}}}))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_tool_with_numbers_that_the_api_server_rewrites_is_written_once() {
    let Installed { backend, kubectl, .. } = &Installed::start(&[acme()]).await;
    let bounds = [json!(1e18), json!(u64::MAX), json!(9.223_372_036_854_776e18), json!(1.234_567_890_123_456_8e18)];
    let body = ["a", "b", "c", "d"]
        .into_iter()
        .zip(bounds)
        .map(|(name, most)| (name, json!({"type": "integer", "maximum": most})));
    backend.answer("/openapi.json", document(["count".into()], body.collect()));
    kubectl.apply(&[set("plans", json!({}))]);
    kubectl.reaches("-n support agenttoolset/plans", "Serving").await;
    assert_eq!(kubectl.get("-n support agenttools")["items"][0]["metadata"]["generation"], 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_set_keeps_its_pins_where_the_operator_may_list_it_before_its_tools() {
    const SET: &str = "-n support agenttoolset/plans";
    let Installed { acme, backend, kubectl, mut operator, server, gateway: _gateway } =
        Installed::with("--set watchNamespaces={support}", &[acme()]).await;
    backend.answer("/openapi.json", document(["plan".into()], json!({"pinned": {"type": "string"}})));
    kubectl.apply(&[set("plans", json!({"openapi": {"pin": true}}))]);
    kubectl.reaches(SET, "Serving").await;
    operator.process.signal("TERM");
    assert!(operator.process.exits_successfully().await);

    backend.answer("/openapi.json", document(["plan".into()], json!({"changed": {"type": "string"}})));
    let may_list = |resources: Value| {
        let patch = json!([{"op": "replace", "path": "/rules/0/resources", "value": resources}]);
        kubectl.run(&format!("-n support patch role toolberth-tools --type=json -p {patch}"));
    };
    may_list(json!(["agenttoolsets"]));
    let operator = server.operator().await;
    eventually("a few refusals", async || operator.process.stderr.count("a watch failed") >= 3).await;
    may_list(json!(["agenttools", "agenttoolsets"]));
    eventually("the change to be held", async || kubectl.get(SET)["status"]["held"].is_array()).await;
    assert!(!acme.list().await.raw.contains("changed"));
}

/// About this many bytes of properties, each of which takes far more as a value.
fn wide_body(bytes: usize) -> Value {
    let property = json!({"type": "string", "maxLength": 40, "description": "One of the many fields."});
    (0..bytes / 80).map(|number| (format!("f{number}"), property.clone())).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_sets_memory_stays_near_the_size_of_its_text() {
    let Installed { backend, kubectl, operator, .. } = &Installed::start(&[acme()]).await;
    backend.answer("/openapi.json", document((0..100).map(|number| format!("t{number}")), wide_body(20_000)));
    let before = operator.process.peak_mib();
    kubectl.apply(&[set("plans", json!({"refreshEvery": "1h"}))]);
    kubectl.reaches("-n support agenttoolset/plans", "Serving").await;
    assert!(operator.process.peak_mib() - before < 70, "{} MiB more", operator.process.peak_mib() - before);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_set_that_a_quota_refuses_says_so_and_holds_up_no_change_of_another() {
    let Installed { acme, backend, kubectl, .. } = &Installed::start(&[acme()]).await;
    backend.answer("/openapi.json", document(["only".into()], json!({})));
    backend.answer("/many.json", document((0..20).map(|number| format!("t{number}")), json!({})));
    kubectl.apply(&[set("later", json!({}))]);
    kubectl.reaches("-n support agenttoolset/later", "Serving").await;
    // No controller runs here to work out the quota's status.
    kubectl.run("-n support create quota tools --hard=count/agenttools.toolberth.dev=1");
    let one = json!({"count/agenttools.toolberth.dev": "1"});
    kubectl.run(&format!(
        "-n support patch quota tools --subresource=status -p {}",
        json!({"status": {"hard": one, "used": one}})
    ));

    kubectl.apply(&[set("earlier", json!({"openapi": {"path": "/many.json"}}))]);
    assert_has(message(&kubectl.reaches("-n support agenttoolset/earlier", "WriteRefused").await), "exceeded quota");
    kubectl.apply(&[set("later", json!({"template": {"scopes": ["admin"]}}))]);
    eventually("the new scope", async || acme.call("only", json!({})).await.status == 403).await;
    kubectl.run("-n support delete quota tools");
    kubectl.reaches("-n support agenttoolset/earlier", "Serving").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn what_only_a_finalizer_holds_counts_as_gone() {
    let held = |resource: Value| merged(resource, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let Installed { acme, backend, kubectl, .. } =
        &Installed::start(&[held(acme()), held(tool("get", json!({})))]).await;
    backend.answer("/openapi.json", document(["derived".into()], json!({})));
    kubectl.apply(&[set("plans", json!({}))]);
    eventually("both tools", async || acme.names().await.len() == 2).await;

    kubectl.run("-n support delete agenttool/get --wait=false");
    kubectl.reaches("-n support agenttool/get", "Terminating").await;
    assert_eq!(acme.names().await, ["derived"]);
    kubectl.run("-n support delete agenttoolset/plans --cascade=foreground --wait=false");
    eventually("its tool to go", async || kubectl.run("-n support get agenttools -o name").lines().count() == 1).await;
    kubectl.run("delete agenttenant/acme --wait=false");
    kubectl.reaches("agenttenant/acme", "Terminating").await;
    acme.list().await.assert_refused(404, "There is no tenant");
}

#[test]
fn a_set_or_document_past_the_limits_on_memory_is_refused() {
    let refusal = |document: Value| check(&[acme(), in_config_map(&document), everything(json!({}))]).unwrap_err();
    let wordy = (0..28).map(|number| (format!("f{number}"), json!({"enum": ["x".repeat(2000)]})));
    assert_has(
        refusal(document((0..400).map(|number| format!("t{number}")), wordy.collect()).0),
        "16 MiB of definitions",
    );
    assert_has(refusal(json!({"openapi": "3.1.0", "x": vec![json!({"a": 1}); 400_000]})), "256 MiB once parsed");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_set_withdraws_its_tools_before_they_are_written_and_makes_no_other_change_before_that() {
    let Installed { acme, backend, kubectl, operator, server, gateway: _gateway } = Installed::start(&[acme()]).await;
    backend.answer("/openapi.json", document(["one".into(), "two".into()], json!({})));
    kubectl.apply(&[set("plans", json!({}))]);
    kubectl.reaches("-n support agenttoolset/plans", "Serving").await;
    let admission = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "frozen"}, "spec": spec});
    let edits = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["agenttools"]});
    let policy = json!({"matchConstraints": {"resourceRules": [edits]}, "validations": [{"expression": "request.name == 'witness'"}]});
    let binding = json!({"policyName": "frozen", "validationActions": ["Deny"]});
    kubectl.apply(&[
        admission("ValidatingAdmissionPolicy", policy),
        admission("ValidatingAdmissionPolicyBinding", binding),
    ]);
    let delete_all = "-n support delete agenttools --all --dry-run=server";
    eventually("the policy", async || kubectl.try_run(delete_all, "").is_err()).await;

    let leaves = async |changes: Value, names: &[&str]| {
        kubectl.apply(&[set("plans", changes)]);
        kubectl.reaches("-n support agenttoolset/plans", "WriteRefused").await;
        eventually(&format!("{names:?}"), async || acme.names().await == names).await;
    };
    leaves(json!({"exclude": [{"operations": ["one"]}]}), &["two"]).await;
    backend.answer("/more.json", document(["one".into(), "two".into(), "new".into()], json!({})));
    let with_a_tool_to_create =
        |left_out: &str| json!({"openapi": {"path": "/more.json"}, "exclude": [{"operations": [left_out]}]});
    leaves(with_a_tool_to_create("one"), &["two"]).await;
    leaves(with_a_tool_to_create("two"), &["one"]).await;
    leaves(json!({"prefix": "new_"}), &["one", "two"]).await;
    leaves(json!({"template": {"enabled": false}}), &[]).await;

    drop(operator);
    let _operator = server.operator().await;
    kubectl.apply(&[tool("witness", json!({}))]);
    let names =
        until("the new leader's table", async || Some(acme.names().await).filter(|names| !names.is_empty())).await;
    assert_eq!(names, ["witness"]);
    kubectl.run("delete validatingadmissionpolicybinding frozen");
    let status = kubectl.reaches("-n support agenttoolset/plans", "Disabled").await;
    assert_eq!(condition(&status, "Ready")["status"], "True");
}
