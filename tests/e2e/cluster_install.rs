//! The quickstart with real pods, in the cluster that `TOOLBERTH_TEST_CONTEXT` names.

use crate::harness::*;

const TOOLS: [&str; 4] = ["workorder_delete", "workorder_escalate", "workorder_get", "workorder_list"];
const DEFAULT_IMAGE: &str = concat!("toolberth:", env!("CARGO_PKG_VERSION"));

/// Removes what the test made. It exists only once none of that was found to be there already.
struct Installed(Kubectl);

impl Drop for Installed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for words in
                ["get pods,agenttools -A -o wide", "-n toolberth logs -l app.kubernetes.io/name=toolberth --tail=20"]
            {
                eprintln!("{}", self.0.try_run(words, "").unwrap_or_else(|error| error));
            }
        }
        let _ = self.0.helm("uninstall toolberth -n toolberth");
        let _ = self
            .0
            .try_run("delete crd agenttoolsets.toolberth.dev agenttools.toolberth.dev agenttenants.toolberth.dev", "");
        let _ = self.0.try_run("delete namespace support toolberth --wait=false", "");
    }
}

async fn forward(kubectl: &Kubectl, target: &str, port: u16) -> (Process, String) {
    let process = Process::start(
        &mut kubectl.command(&format!("-n toolberth port-forward --address=127.0.0.1 {target} :{port}")),
    );
    let address = loopback_address(&process.stdout.find("Forwarding from").await);
    (process, address)
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"))
}

#[tokio::test]
#[ignore = "needs a cluster; see docs/development.md"]
async fn from_helm_install_to_a_governed_call() {
    let kubectl =
        Kubectl { config: None, context: std::env::var("TOOLBERTH_TEST_CONTEXT").expect("a kubectl context") };
    let existing = kubectl.run("get namespace/toolberth namespace/support crd/agenttools.toolberth.dev crd/agenttenants.toolberth.dev --ignore-not-found");
    assert_eq!(existing, "", "this test would delete these, so it will not run beside them");
    let _installed = Installed(kubectl.clone());

    let image = std::env::var("TOOLBERTH_TEST_IMAGE").ok();
    let values = image
        .as_ref()
        .and_then(|image| image.rsplit_once(':'))
        .map(|(name, tag)| format!("--set-string image.repository={name},image.tag={tag}"));
    for name in ["toolberth", "support"] {
        kubectl.apply(&[merged(
            namespace(name),
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}),
        )]);
    }
    kubectl.run("label namespace toolberth pod-security.kubernetes.io/enforce=restricted");
    kubectl
        .helm(&format!("install toolberth charts/toolberth -n toolberth --wait {}", values.unwrap_or_default()))
        .unwrap();

    let login = fastrand::u128(1 << 127..).to_string();
    kubectl.run(&format!("-n toolberth create secret generic quickstart-login --from-literal=secret={login}"));
    kubectl.run("-n toolberth label secret quickstart-login toolberth.dev/credential=true");
    let example = std::fs::read_to_string(in_repository("examples/quickstart.yaml")).unwrap();
    kubectl.try_run("apply -f -", &example.replace(DEFAULT_IMAGE, image.as_deref().unwrap_or(DEFAULT_IMAGE))).unwrap();
    kubectl.apply(&[tenant("other", json!({}))]);
    kubectl.run("-n support rollout status deployment/workorders --timeout=3m");
    let (_forwarding, address) = forward(&kubectl, "service/toolberth-gateway", 8080).await;
    kubectl.run("-n support wait --for=condition=Ready agenttools --all --timeout=3m");

    let token = |user: &str| {
        kubectl
            .try_run(&format!("-n support exec -i deployment/workorders -- toolberth demo token {user}"), &login)
            .unwrap()
            .trim()
            .to_owned()
    };
    let (dispatcher, technician, acme) = (token("dispatcher"), token("technician"), Endpoint::new(&address, "acme"));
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

    let escalation = json!({"id": "WO-2001", "priority": 2});
    for _ in 0..10 {
        assert_eq!(clients[0].call("workorder_escalate", escalation.clone()).await["isError"], false);
    }
    assert_has(text(&clients[0].call("workorder_escalate", escalation.clone()).await), "rate limit reached");
    assert_eq!(clients[1].call("workorder_escalate", escalation).await["isError"], false, "another caller's bucket");

    kubectl.run("-n support delete agenttool workorder-delete");
    for client in &mut clients {
        client.hears_of_a_change().await;
        assert_eq!(tool_names(&client.list().await), TOOLS[1..]);
    }
    assert_eq!(
        acme.with_token(dispatcher).call("workorder_delete", json!({"id": "WO-2003"})).await.error(),
        (200, -32602)
    );
    assert_has(kubectl.run("-n toolberth logs deployment/toolberth-gateway"), r#""caller":"technician""#);

    a_pod_calls_with_its_own_token(&kubectl, image.as_deref().unwrap_or(DEFAULT_IMAGE)).await;

    let gateway = forward(&kubectl, "deployment/toolberth-gateway", 9090).await;
    let operator = forward(&kubectl, "deployment/toolberth-operator", 9090).await;
    let prometheus = Prometheus::scraping(&[&gateway.1, &operator.1]);
    for (query, value) in [
        (r#"toolberth_tool_calls_total{tenant="acme",tool="workorder_escalate",outcome="ok"}"#, "11"),
        (r#"toolberth_tool_calls_total{tool="workorder_escalate",outcome="rate_limited"}"#, "1"),
        (r#"toolberth_tool_calls_total{tool="workorder_get",outcome="backend_error"}"#, "5"),
        (r#"toolberth_operator_resources{kind="AgentTool",ready="true"}"#, "3"),
        ("toolberth_operator_gateways", "1"),
    ] {
        assert_eq!(prometheus.value(query).await, value, "{query}");
    }
}

async fn a_pod_calls_with_its_own_token(kubectl: &Kubectl, image: &str) {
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
