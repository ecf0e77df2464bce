//! Resources that come back from a backup, without their statuses, uids and owner references.

use super::strain::document;
use crate::harness::*;

const SET: &str = "-n support agenttoolset/plans";

/// The object as a backup tool restores it.
fn backed_up(kubectl: &Kubectl, what: &str) -> Value {
    let dropped = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null, "ownerReferences": null});
    merged(kubectl.get(what), json!({"metadata": dropped, "status": null}))
}

fn restore(kubectl: &Kubectl, object: &Value) {
    kubectl.try_run("create -f -", &object.to_string()).unwrap();
}

/// Deletes the one set, which is ready, and then one of its tools. Sets and tools have a watch each, and an operator
/// that saw the tool go first would make it again.
async fn lose_set(kubectl: &Kubectl, operator: &Role, tool: &str) {
    let none_ready = r#"toolberth_operator_resources{kind="AgentToolSet",ready="true"} 0"#;
    kubectl.run(&format!("delete {SET}"));
    eventually("the set to be forgotten", async || operator.metrics().await.contains(none_ready)).await;
    kubectl.run(&format!("delete {tool}"));
}

async fn has_recorded(kubectl: &Kubectl, what: &str, part: &str) {
    eventually(part, async || {
        kubectl.get(what)["metadata"]["annotations"]["toolberth.dev/record"]
            .as_str()
            .is_some_and(|text| text.contains(part))
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_set_takes_back_its_tools_with_their_pins_whichever_comes_first() {
    let Installed { acme, backend, kubectl, operator, .. } = &Installed::start(&[acme()]).await;
    backend.answer("/openapi.json", document(["plan".into()], json!({"pinned": {"type": "string"}})));
    kubectl.apply(&[set("plans", json!({"openapi": {"pin": true}}))]);
    let resource = kubectl.reaches(SET, "Serving").await["published"][0]["resource"].take();
    let derived = format!("-n support agenttool/{}", resource.as_str().unwrap());
    has_recorded(kubectl, SET, r#""tools":1"#).await;
    let [set, tool] = [SET, &derived].map(|what| backed_up(kubectl, what));
    let copy = merged(tool.clone(), json!({"metadata": {"name": "plans-copy"}, "spec": {"name": "copy"}}));
    restore(kubectl, &copy);
    backend.answer("/openapi.json", document(["plan".into()], json!({"changed": {"type": "string"}})));

    for is_set_first in [false, true] {
        lose_set(kubectl, operator, &derived).await;
        eventually("its tool to go", async || acme.names().await == ["copy"]).await;
        if is_set_first {
            restore(kubectl, &set);
            assert_has(message(&kubectl.reaches(SET, "AwaitingRestore").await), "waits for 1 more");
            assert_eq!(acme.names().await, ["copy"]);
            restore(kubectl, &tool);
        } else {
            restore(kubectl, &tool);
            restore(kubectl, &set);
        }
        assert_eq!(kubectl.reaches(SET, "Serving").await["held"].as_array().unwrap().len(), 1);
        assert_eq!(kubectl.get(&derived)["metadata"]["ownerReferences"][0]["uid"], kubectl.get(SET)["metadata"]["uid"]);
        assert!(!acme.list().await.raw.contains("changed"));
    }
    kubectl.run(&format!(r#"patch {SET} --type=merge -p {{"spec":{{"template":{{"scopes":["admin"]}}}}}}"#));
    eventually("the new scope", async || acme.names().await == ["copy"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_set_that_waits_applies_its_policy_to_the_tools_that_are_back_and_gives_up_only_when_told() {
    let Installed { acme, backend, kubectl, operator, .. } = &Installed::start(&[acme()]).await;
    backend.answer("/openapi.json", document(["back".into(), "lost".into()], json!({})));
    kubectl.apply(&[set("plans", json!({}))]);
    let lost = kubectl.reaches(SET, "Serving").await["published"][1]["resource"].take();
    has_recorded(kubectl, SET, r#""tools":2"#).await;
    let copy = backed_up(kubectl, SET);
    lose_set(kubectl, operator, &format!("-n support agenttool/{}", lost.as_str().unwrap())).await;
    restore(kubectl, &copy);
    kubectl.reaches(SET, "AwaitingRestore").await;

    kubectl.run(&format!("annotate {SET} toolberth.dev/record-"));
    kubectl.run(&format!(r#"patch {SET} --type=merge -p {{"spec":{{"template":{{"scopes":["admin"]}}}}}}"#));
    eventually("the new scope", async || acme.names().await.is_empty()).await;
    has_recorded(kubectl, SET, r#""tools":2"#).await;
    let admin = acme.with_claims(json!({"scope": "admin"}));
    assert_eq!(admin.names().await, ["back"]);
    kubectl.run(&format!("annotate --overwrite {SET} toolberth.dev/record=give-up"));
    kubectl.reaches(SET, "Serving").await;
    assert_eq!(admin.names().await, ["back", "lost"]);
}

const TENANT: &str = "agenttenant/acme";

/// Backs the objects up and deletes them. Returns them in that order.
async fn lose<const N: usize>(Installed { kubectl, acme, .. }: &Installed, objects: [&str; N]) -> [Value; N] {
    let copies = objects.map(|what| backed_up(kubectl, what));
    for what in objects {
        kubectl.run(&format!("delete {what}"));
    }
    eventually("the tenant to go", async || acme.list().await.status == 404).await;
    copies
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_rival_that_is_restored_first_does_not_take_the_name() {
    const OWNER: &str = "-n support agenttool/get";
    const RIVAL: &str = "-n rival agenttool/get";
    let both = tenant("acme", json!({"namespaces": {"names": ["support", "rival"]}}));
    let mut installed = Installed::start(&[both, tool("get", json!({}))]).await;
    let kubectl = &installed.kubectl.clone();
    kubectl.reaches(OWNER, "Serving").await;
    kubectl.apply(&[
        namespace("rival"),
        in_namespace("rival", service("orders", json!({}))),
        in_namespace("rival", tool("get", json!({}))),
    ]);
    has_recorded(kubectl, TENANT, "support").await;

    let [tenant, owner, rival] = lose(&installed, [TENANT, OWNER, RIVAL]).await;
    restore(kubectl, &rival);
    restore(kubectl, &tenant);
    assert_has(message(&kubectl.reaches(RIVAL, "AwaitingRestore").await), "AgentTool support/get");
    has_recorded(kubectl, TENANT, "awaited").await;
    installed.operator.process.signal("TERM");
    assert!(installed.operator.process.exits_successfully().await);
    installed.operator = installed.server.operator().await;
    restore(kubectl, &owner);
    kubectl.reaches(OWNER, "Serving").await;
    kubectl.reaches(RIVAL, "NameConflict").await;

    lose(&installed, [TENANT, OWNER]).await;
    restore(kubectl, &tenant);
    kubectl.reaches(RIVAL, "AwaitingRestore").await;
    has_recorded(kubectl, TENANT, "awaited").await;
    // As `kubectl apply` of a manifest does, where the annotation came with a backup.
    kubectl.run("annotate agenttenant acme toolberth.dev/record-");
    has_recorded(kubectl, TENANT, "awaited").await;
    kubectl.run("annotate --overwrite agenttenant acme toolberth.dev/record=give-up");
    kubectl.reaches(RIVAL, "Serving").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn an_older_version_does_not_serve_in_place_of_one_that_had_turned_faulty_in_any_order() {
    const OLD: &str = "-n support agenttool/old";
    const NEW: &str = "-n support agenttool/new";
    let newer = |service: &str| {
        tool("new", json!({"name": "get", "version": "1.1.0", "backend": {"service": {"name": service}}}))
    };
    let installed = Installed::start(&[acme(), tool("old", json!({"name": "get"})), newer("orders")]).await;
    let Installed { kubectl, acme, .. } = &installed;
    kubectl.reaches(NEW, "Serving").await;
    kubectl.apply(&[newer("missing")]);
    kubectl.reaches(NEW, "ServiceNotFound").await;

    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let uid = kubectl.get(TENANT)["metadata"]["uid"].take();
        has_recorded(kubectl, TENANT, &format!(r#"["new"]}}}},"uid":{uid}"#)).await;
        let copies = lose(&installed, [TENANT, OLD, NEW]).await;
        for (step, index) in order.into_iter().enumerate() {
            restore(kubectl, &copies[index]);
            if step == 1 && order[2] == 2 {
                kubectl.reaches(OLD, "AwaitingRestore").await;
            }
        }
        assert_has(message(&kubectl.reaches(OLD, "Superseded").await), "is faulty, so get is unavailable");
        assert!(acme.names().await.is_empty(), "{order:?}");
    }
}
