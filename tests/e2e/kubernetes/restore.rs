//! Resources that come back from a backup, without their statuses, uids and owner references.

use super::strain::document;
use crate::harness::*;

/// The object as a backup tool restores it.
fn backed_up(kubectl: &Kubectl, what: &str) -> Value {
    let dropped = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null, "ownerReferences": null});
    merged(kubectl.get(what), json!({"metadata": dropped, "status": null}))
}

fn restore(kubectl: &Kubectl, object: &Value) {
    kubectl.try_run("create -f -", &object.to_string()).unwrap();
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
    const SET: &str = "-n support agenttoolset/plans";
    let Installed { acme, backend, kubectl, .. } = &Installed::start(&[acme()]).await;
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
        kubectl.run(&format!("delete {SET}"));
        eventually("the set to be forgotten", async || {
            kubectl.run(&format!("delete --ignore-not-found {derived}")).is_empty() && acme.names().await == ["copy"]
        })
        .await;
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
