//! The chart behind Traefik with TLS, by Ingress and by `HTTPRoute`.

use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::installation::Installation;
use crate::harness::*;

const HOST: &str = "localhost";
/// Longer than the minute after which many proxies give up on an answer.
const LONG_CALL: Duration = Duration::from_secs(90);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a throwaway cluster and Traefik; see docs/releases.md"]
async fn in_a_browser_on_a_throwaway_cluster_behind_traefik_people_sign_in_and_streams_and_long_calls_last() {
    let installation = Installation::prepare().await;
    let kubectl = &installation.kubectl;
    let folder = TempDir::new().unwrap();
    let certified = rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap();
    let certificate = TRUSTED_CERTIFICATE.get_or_init(|| folder.path().join("tls.crt"));
    std::fs::write(certificate, certified.cert.pem()).unwrap();
    let pem = json!({"tls.crt": certified.cert.pem(), "tls.key": certified.signing_key.serialize_pem()});
    let tls = json!({"type": "kubernetes.io/tls", "stringData": pem});
    let tls = merged(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls", "namespace": "toolberth"}}),
        tls,
    );
    kubectl.apply(&[namespace("toolberth"), namespace("support"), tls]);
    kubectl.run(&format!("apply --server-side -f {}", std::env::var("TOOLBERTH_TEST_GATEWAY_API").unwrap()));
    kubectl.run("wait --for=condition=Established crds --all");

    // Each way in has a Traefik that knows only its own kind of resource.
    for (provider, route) in [
        ("kubernetesingress", "ingress.enabled=true,ingress.className=traefik,ingress.tlsSecret=tls"),
        ("kubernetesgateway", "httpRoute.enabled=true,httpRoute.parentRefs[0].name=edge"),
    ] {
        let port = free_port();
        let url = format!("https://{HOST}:{port}");
        kubectl.apply(&edge(port));
        let _traefik = Process::start(Command::new("traefik").args([
            "--global.checknewversion=false",
            &format!("--entrypoints.websecure.address=127.0.0.1:{port}"),
            "--entrypoints.websecure.http.tls=true",
            &format!("--providers.{provider}=true"),
        ]));
        installation.helm(&format!("upgrade --install --set publicUrl={url},backends.allowSelectorless=true,{route}"));
        installation.settles().await;
        all_passes_through(&installation, &url, provider).await;
    }
}

/// What the owner of the proxy provides.
fn edge(port: u16) -> [Value; 3] {
    let object = |group: &str, kind: &str, name: &str, spec: Value| {
        let metadata = json!({"name": name, "namespace": "toolberth"});
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
    };
    let listener =
        json!({"name": "https", "protocol": "HTTPS", "port": port, "tls": {"certificateRefs": [{"name": "tls"}]}});
    let gateways = "gateway.networking.k8s.io";
    [
        object("networking.k8s.io", "IngressClass", "traefik", json!({"controller": "traefik.io/ingress-controller"})),
        object(gateways, "GatewayClass", "traefik", json!({"controllerName": "traefik.io/gateway-controller"})),
        object(gateways, "Gateway", "edge", json!({"gatewayClassName": "traefik", "listeners": [listener]})),
    ]
}

async fn all_passes_through(installation @ Installation { kubectl, .. }: &Installation, url: &str, name: &str) {
    let provider = Provider::on(Backend::start_at(&format!("{}:0", installation.host())).await, "");
    let service = &provider.server;
    service.answer("/health", "well");
    service.on("/export", async |_| {
        tokio::time::sleep(LONG_CALL).await;
        "exported"
    });
    installation.serve_from_the_node("orders", service.url().rsplit(':').next().unwrap().parse().unwrap());
    let own_tool = |own: &str| {
        let backend = json!({"timeout": "2m", "http": {"path": format!("/{own}")}});
        tool(&format!("{name}-{own}"), json!({"name": own, "tenants": [name], "backend": backend}))
    };
    kubectl.apply(&[secret("toolberth", "client", CLIENT_SECRET), provider.tenant(name, json!({}), json!({}))]);
    kubectl.apply(&["health", "export"].map(own_tool));
    kubectl.run("-n support wait --for=condition=Ready agenttools --all --timeout=2m");

    let endpoint = format!("{url}/t/{name}/mcp");
    let curl = |address: &str| {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--cacert"]).arg(TRUSTED_CERTIFICATE.get().unwrap()).arg(address);
        curl
    };
    let metadata = format!("{url}/.well-known/oauth-protected-resource/t/{name}/mcp");
    eventually("the route", async || run(&mut curl(&metadata), "").is_ok_and(|text| text.contains(&endpoint))).await;

    let mut browser = Browser::start();
    let mut agent = SigningClient::start("node", &endpoint);
    browser.open(&agent.call("health").await.unwrap_err()).await;
    assert_has(browser.press("Continue").await, "Back at the application");
    assert_eq!(agent.result().await["content"][0]["text"], "well");
    browser.open(&format!("{url}/t/{name}/console/tools/health")).await;
    assert_has(browser.press("Run").await, "well");

    // The streams are opened before the long calls and hear of a change after them, so they too must last that long.
    let token = KEY.token(json!({"iss": provider.url}));
    let mut listeners = Vec::new();
    for era in ["modern", "legacy"] {
        listeners.push(OfficialClient::connect(("node", era), &endpoint, &token).await);
    }
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "export"}});
    let long_calls = ["application/json, text/event-stream", "application/json"].map(|accepted| {
        let mut curl = curl(&endpoint);
        curl.args(["--oauth2-bearer", &token, "--header", &format!("Accept: {accepted}"), "--json", &call.to_string()]);
        tokio::task::spawn_blocking(move || run(&mut curl, "").unwrap())
    });
    for answer in long_calls {
        assert_has(answer.await.unwrap(), r#""text":"exported""#);
    }
    kubectl.apply(&[own_tool("added")]);
    for listener in &mut listeners {
        listener.hears_of_a_change().await;
    }
}
