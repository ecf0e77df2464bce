use crate::harness::*;

fn render(values: &str) -> Result<String, String> {
    let mut helm = program("helm");
    run(helm.args(["template", "tools"]).arg(in_repository("charts/toolberth")).args(values.split_whitespace()), "")
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn values_reach_the_pods_and_a_mistyped_one_is_refused() {
    let rendered = render(
        "--set publicUrl=https://mcp.example,backends.allowExternalName=true,backends.allowGateway=true,gateway.maxBodyBytes=8388608 \
         --set gateway.allowedOrigins={https://app.example},operator.nodeSelector.disk=ssd,gateway.podLabels.team=platform",
    )
    .unwrap();
    for part in [
        "name: tools-toolberth-gateway",
        "--public-url=https://mcp.example",
        "--issuer-url=http://tools-toolberth-gateway.default.svc:8080",
        "--allow-external-name",
        "--allow-gateway",
        "--max-body-bytes=8388608",
        "--allowed-origin=https://app.example",
        "disk: ssd",
        "team: platform",
        "helm.sh/resource-policy: keep",
    ] {
        assert_has(&rendered, part);
    }
    assert!(!render("--set crds.enabled=false").unwrap().contains("CustomResourceDefinition"));
    assert_has(render("--set gateway.replica=2").unwrap_err(), "replica");
    assert_has(render("--set valkey.bundled=false").unwrap_err(), "several gateways need a store");
    assert!(!render("--set valkey.bundled=false,gateway.replicas=1").unwrap().contains("--valkey-url"));
    let own = render("--set valkey.external.url=rediss://kv:6379,valkey.external.caSecret.name=kv,valkey.external.caSecret.key=ca,audit.urlSecret.name=db,audit.urlSecret.key=url").unwrap();
    assert!(!own.contains("StatefulSet") && own.contains("--valkey-ca-file") && own.contains("TOOLBERTH_AUDIT_URL"));
    assert_has(render("--set publicUrl=https://mcp.example/path").unwrap_err(), "publicUrl");
}

#[test]
fn the_chart_and_the_example_name_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    let read = |path: &str| std::fs::read_to_string(in_repository(path)).unwrap();
    assert_has(read("charts/toolberth/Chart.yaml"), &format!("version: {version}\nappVersion: {version}\n"));
    assert_has(read("examples/quickstart.yaml"), &format!("image: toolberth:{version}\n"));
}
