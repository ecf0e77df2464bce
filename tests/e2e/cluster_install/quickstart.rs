//! The quickstart's steps, against real pods.

use super::installation::Installation;
use crate::harness::*;

const TOOLS: [&str; 4] = ["workorder_delete", "workorder_escalate", "workorder_get", "workorder_list"];

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"))
}

pub async fn from_the_example_to_a_governed_call(installation @ Installation { kubectl, .. }: &Installation) {
    kubectl.apply(&[tenant("other", json!({}))]);
    installation.apply_the_example();
    let (_forwarding, address) = installation.forward("service/toolberth-gateway", 8080).await;

    let [dispatcher, technician] = ["dispatcher", "technician"].map(|user| installation.demo_token(user));
    let acme = Endpoint::new(&address, "acme");
    let mut clients = Vec::new();
    for which in OFFICIAL_CLIENTS {
        for (user, token) in [("dispatcher", &dispatcher), ("technician", &technician)] {
            let mut client = OfficialClient::connect(which, &acme.url, token).await;
            assert_eq!(tool_names(&client.list().await), TOOLS, "{which:?}");
            assert_eq!(client.call("workorder_list", json!({})).await["structuredContent"]["user"], user, "{which:?}");
            let order = client.call("workorder_get", json!({"id": "WO-2002"})).await;
            assert_eq!(order["isError"], user == "technician");
            assert_has(text(&order), if user == "technician" { "not assigned to technician" } else { "on-call rota" });
            clients.push(client);
        }
    }

    kubectl.reaches("agenttenant/other", "Serving").await;
    let other = Endpoint::new(&address, "other");
    assert_eq!((other.list().await.status, acme.list().await.status), (200, 401), "the other tenant's token");
    assert_eq!(other.with_token(dispatcher.clone()).list().await.status, 401);

    let escalation = || json!({"id": "WO-2001", "priority": 1});
    for _ in 0..10 {
        assert_eq!(clients[0].call("workorder_escalate", escalation()).await["isError"], false);
    }
    assert_has(text(&clients[0].call("workorder_escalate", escalation()).await), "rate limit reached");
    assert_eq!(clients[1].call("workorder_escalate", escalation()).await["isError"], false, "another caller's bucket");

    kubectl.run("-n support delete agenttool workorder-delete");
    for client in &mut clients {
        client.hears_of_a_change().await;
        assert_eq!(tool_names(&client.list().await), TOOLS[1..]);
    }
    assert_eq!(
        acme.with_token(dispatcher).call("workorder_delete", json!({"id": "WO-2003"})).await.error(),
        (200, -32602)
    );
    assert_has(
        kubectl.run("-n toolberth logs -l app.kubernetes.io/component=gateway --tail=-1"),
        r#""caller":"technician""#,
    );
    start_stop_and_start_reach_the_service(kubectl, &mut clients[0]).await;
}

async fn start_stop_and_start_reach_the_service(kubectl: &Kubectl, client: &mut OfficialClient) {
    kubectl.apply(&["start", "stop"].map(|step| {
        let http = json!({"method": "POST", "path": format!("/orders/WO-2003/work/{step}")});
        tool(step, json!({"backend": {"service": {"name": "workorders"}, "http": http}}))
    }));
    kubectl.run("-n support wait --for=condition=Ready agenttool/start agenttool/stop --timeout=3m");
    for step in ["start", "stop", "start"] {
        assert_eq!(client.call(step, json!({})).await["isError"], false);
    }
    let order = client.call("workorder_get", json!({"id": "WO-2003"})).await;
    assert_eq!(order["structuredContent"]["log"], json!(["start", "stop", "start"]));
    kubectl.run("-n support delete agenttool start stop");
}

pub async fn a_pod_calls_with_its_own_token(Installation { kubectl, image, .. }: &Installation) {
    let endpoint = "http://toolberth-gateway.toolberth.svc:8080/t/acme/mcp";
    let accounts = json!({"serviceAccounts": {"namespaces": ["support"], "names": ["nightly"]}, "subjectPrefix": "k8s:", "grantScopes": ["workorder:read"]});
    let patch = json!([{"op": "add", "path": "/spec/authentication/issuers/-", "value": accounts}]);
    kubectl.run(&format!("patch agenttenant acme --type=json --patch={patch}"));
    let container = json!({"name": "agent", "image": image, "args": ["connect", endpoint], "stdin": true, "volumeMounts": [{"name": "token", "mountPath": "/token"}]});
    let volume = json!({"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token", "audience": endpoint}}]}});
    let metadata = json!({"name": "nightly", "namespace": "support"});
    kubectl.apply(&[
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"serviceAccountName": "nightly", "containers": [container], "volumes": [volume]}}),
    ]);
    kubectl.reaches("agenttenant/acme", "Serving").await;
    kubectl.run("-n support wait --for=condition=Ready pod/nightly --timeout=3m");
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "workorder_list"}}).to_string();
    let with = |file: &str| {
        kubectl
            .try_run(&format!("-n support exec -i nightly -- toolberth connect {endpoint} --token-file={file}"), &call)
            .unwrap()
    };
    assert_has(with("/token/token"), "k8s:system:serviceaccount:support:nightly");
    assert_has(with("/var/run/secrets/kubernetes.io/serviceaccount/token"), "another audience");
}
