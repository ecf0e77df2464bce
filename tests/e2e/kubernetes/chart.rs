//! The Helm chart, rendered.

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
    assert_has(render("--set global.imageRegistry=https://mirror.example").unwrap_err(), "no scheme");
    assert_has(render("--set publicUrl=https://mcp.example/path").unwrap_err(), "publicUrl");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_job_checks_your_own_stores_with_the_gateways_settings_unless_it_is_turned_off() {
    assert!(!render("").unwrap().contains("check-stores"));
    let own = "--set valkey.external.url=redis+sentinel://kv/main,valkey.external.waitForReplica=false \
               --set valkey.external.sentinelPasswordSecret.name=kv,valkey.external.sentinelPasswordSecret.key=word";
    let rendered = render(own).unwrap();
    for part in
        ["--valkey-url=redis+sentinel://kv/main", "--valkey-trust-primary", "TOOLBERTH_VALKEY_SENTINEL_PASSWORD"]
    {
        assert_eq!(rendered.matches(part).count(), 2, "{part}");
    }
    assert!(!render(&format!("{own} --set checkStores=false")).unwrap().contains("check-stores"));
    assert_has(render("--set valkey.external.waitForReplica=false").unwrap_err(), "valkey.external needs a url");
}

#[tokio::test]
async fn the_program_its_metrics_the_chart_and_the_example_name_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    let head = || run(std::process::Command::new("git").args(["rev-parse", "HEAD"]), "").unwrap_or("unknown".into());
    let commit = format!("{:.7}", std::env::var("TOOLBERTH_COMMIT").unwrap_or_else(|_| head()));
    assert_eq!(run(toolberth().arg("--version"), "").unwrap(), format!("toolberth {version} ({commit})\n"));
    let metrics = Served::start(&[acme()]).await.metrics().await;
    assert_has(metrics, &format!(r#"toolberth_build_info{{commit="{commit}",version="{version}"}} 1"#));
    let read = |path: &str| std::fs::read_to_string(in_repository(path)).unwrap();
    assert_has(read("charts/toolberth/Chart.yaml"), &format!("version: {version}\nappVersion: {version}\n"));
    assert_has(read("CHANGELOG.md"), &format!("\n## {version}\n"));
    assert_has(read("docs/quickstart.md"), &format!("--tag toolberth:{version} "));
    assert_has(read("examples/quickstart.yaml"), &format!("image: toolberth:{version}\n"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn every_option_renders_the_same_each_time_and_both_routes_have_the_well_known_path() {
    let everything = "--set publicUrl=https://MCP.example:8443,ingress.enabled=true,ingress.tlsSecret=tls,httpRoute.enabled=true,httpRoute.parentRefs[0].name=edge \
        --set networkPolicy.enabled=true,monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,monitoring.labels.release=p \
        --set gateway.tlsSecret=tls,gateway.service.type=LoadBalancer,otlp.headersSecret.name=o,otlp.headersSecret.key=h,gateway.autoscaling.enabled=true,otlp.endpoint=http://collector:4318,watchNamespaces={a,b}";
    let rendered = render(everything).unwrap();
    assert_eq!(rendered, render(everything).unwrap());
    let objects = objects(&rendered);
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    for kind in ["Ingress", "HTTPRoute"] {
        let spec = of_kind(kind).next().unwrap()["spec"].to_string();
        assert_has(&spec, r#""mcp.example""#);
        for document in ["oauth-protected-resource", "oauth-authorization-server/t", "openid-configuration/t"] {
            assert_has(&spec, &format!(r#""/.well-known/{document}""#));
        }
    }
    assert!(
        of_kind("Service")
            .flat_map(|service| service["spec"]["ports"].as_array().unwrap())
            .all(|port| port["appProtocol"].is_string())
    );
    assert_eq!(
        ["NetworkPolicy", "PodDisruptionBudget", "ServiceMonitor", "PrometheusRule", "HorizontalPodAutoscaler"]
            .map(|kind| of_kind(kind).count()),
        [3, 2, 1, 1, 1]
    );
    assert_has(render("--set ingress.enabled=true").unwrap_err(), "needs publicUrl");
    assert_has(render("--set ingress.enabled=true,publicUrl=https://10.0.0.1").unwrap_err(), "not an address");
    assert_has(render("--set gateway.autoscaling.enabled=true,gateway.replicas=12").unwrap_err(), "maxReplicas");
    let exposed: Vec<_> = of_kind("Service").filter(|service| service["spec"]["type"] == "LoadBalancer").collect();
    assert!(
        matches!(exposed[..], [only] if only["spec"]["ports"].as_array().unwrap().iter().all(|port| port["name"] == "https"))
    );
    assert!(!rendered.contains("prometheus.io/scrape"));
    assert_eq!(rendered.matches("OTEL_EXPORTER_OTLP_HEADERS").count(), 2);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn by_default_a_stopping_gateway_outlasts_the_longest_timeout_of_a_tool() {
    let seconds_after = |text: &str, words: &str| -> u32 {
        let found = text.split(words).skip(1).map(|rest| rest.split(|one: char| !one.is_ascii_digit()).next().unwrap());
        found.map(|digits| digits.parse().unwrap()).max().unwrap()
    };
    let chart =
        run(program("helm").args(["template", "toolberth"]).arg(in_repository("charts/toolberth")), "").unwrap();
    let grace = seconds_after(&chart, "--shutdown-grace=");
    assert!(seconds_after(&chart, "terminationGracePeriodSeconds: ") > grace);
    assert_has(run(toolberth().args(["serve", "--help"]), "").unwrap(), &format!("[default: {grace}s]"));
    let as_long = tool("slow", json!({"backend": {"timeout": format!("{grace}s")}}));
    assert_has(check(&[acme(), as_long]).unwrap_err(), "timeout");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn each_alert_fires_when_it_should_and_is_in_the_manual() {
    run(program("promtool").args(["test", "rules"]).arg(in_repository("tests/alerts.yaml")), "").unwrap();
    let read = |path: &str| std::fs::read_to_string(in_repository(path)).unwrap();
    for name in
        read("charts/toolberth/files/alerts.yaml").lines().filter_map(|line| line.trim().strip_prefix("- alert: "))
    {
        assert_has(read("docs/alerts.md"), name);
        assert_has(read("tests/alerts.yaml"), name);
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn argo_cds_health_follows_the_ready_condition_of_the_current_generation() {
    let checks: Value =
        serde_yaml::from_str(&std::fs::read_to_string(in_repository("examples/argocd-health.yaml")).unwrap()).unwrap();
    for kind in ["AgentTenant", "AgentTool", "AgentToolSet"] {
        let check = checks["data"][format!("resource.customizations.health.toolberth.dev_{kind}")].as_str().unwrap();
        for (generation, status, reason, health) in [
            (2, "True", "Serving", "Healthy"),
            (1, "True", "Serving", "Progressing"),
            (2, "False", "Pending", "Progressing"),
            (2, "False", "InvalidSpec", "Degraded"),
        ] {
            let ready = format!(
                "{{type = 'Ready', observedGeneration = {generation}, status = '{status}', reason = '{reason}'}}"
            );
            let script = format!(
                "obj = {{metadata = {{generation = 2}}, status = {{conditions = {{{ready}}}}}}}\nprint((function()\n{check}\nend)().status)"
            );
            assert_eq!(run(program("lua").arg("-"), &script).unwrap().trim(), health);
        }
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_webhook_is_there_even_for_values_that_do_not_know_it_unless_it_is_turned_off() {
    for (values, has_webhook) in [("", true), ("--set webhook=null", true), ("--set webhook.enabled=false", false)] {
        let rendered = render(&format!("--set crds.enabled=false {values}")).unwrap();
        assert_eq!(rendered.contains("webhook"), has_webhook, "{values}");
    }
}

fn objects(rendered: &str) -> Vec<Value> {
    rendered.split("\n---\n").map(|text| serde_yaml::from_str(text).unwrap()).collect()
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn every_workload_takes_a_priority_class_variables_and_volumes() {
    let extras = json!({
        "priorityClassName": "high", "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy:3128"}],
        "extraVolumes": [{"name": "more", "emptyDir": {}}], "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    });
    let rendered = render(&format!("--set-json gateway={extras},operator={extras},valkey={extras}")).unwrap();
    let pods = pods(&rendered);
    assert_eq!(pods.len(), 3);
    for pod in pods {
        assert_eq!(pod["priorityClassName"], "high");
        let container = &pod["containers"][0];
        for (list, value) in [
            (&container["env"], "extraEnv"),
            (&container["volumeMounts"], "extraVolumeMounts"),
            (&pod["volumes"], "extraVolumes"),
        ] {
            assert_eq!(list.as_array().unwrap().last(), Some(&extras[value][0]));
        }
    }
}

/// Renders a chart that has this one as its dependency, and these as its own `values.yaml`.
fn render_in_a_parent(values: Value) -> String {
    let parent = tempfile::TempDir::new().unwrap();
    let dependency = json!({"name": "toolberth", "version": "*", "condition": "toolberth.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    std::fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();
    std::fs::write(parent.path().join("values.yaml"), values.to_string()).unwrap();
    std::fs::create_dir(parent.path().join("charts")).unwrap();
    std::os::unix::fs::symlink(in_repository("charts/toolberth"), parent.path().join("charts/toolberth")).unwrap();
    run(program("helm").arg("template").arg(parent.path()), "").unwrap()
}

fn pods(rendered: &str) -> Vec<Value> {
    objects(rendered).iter().filter_map(|object| object.pointer("/spec/template/spec").cloned()).collect()
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_parent_chart_can_leave_the_ids_of_every_pod_to_the_platform() {
    let audit = json!({"urlSecret": {"name": "db", "key": "url"}});
    let pods = pods(&render_in_a_parent(json!({"toolberth": {"platformAssignsIds": true, "audit": audit}})));
    let contexts: Vec<&Value> = pods.iter().map(|pod| &pod["securityContext"]).collect();
    assert_eq!(contexts, [&json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}); 4]);
    assert_eq!(render("").unwrap().matches("runAsUser: 65532").count(), 3);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_parent_charts_mirror_takes_the_place_of_every_images_registry() {
    let global = json!({"imageRegistry": "mirror.example:5000/hub/", "imagePullSecrets": ["one", {"name": "two"}]});
    for (repository, mirrored) in [
        ("toolberth", "toolberth"),
        ("team/toolberth", "team/toolberth"),
        ("registry.example/team/toolberth", "team/toolberth"),
        ("localhost/toolberth", "toolberth"),
        ("mirror.example:5000/hub/toolberth", "toolberth"),
    ] {
        let image = json!({"repository": repository, "tag": "1.0", "pullSecrets": ["own", "two"]});
        let pods = pods(&render_in_a_parent(json!({"global": global, "toolberth": {"image": image}})));
        let images: Vec<&str> = pods.iter().map(|pod| pod["containers"][0]["image"].as_str().unwrap()).collect();
        assert_eq!(images[..2], [&format!("mirror.example:5000/hub/{mirrored}:1.0"); 2]);
        assert!(images[2].starts_with("mirror.example:5000/hub/valkey/valkey:"), "{images:?}");
        assert_eq!(pods[2]["imagePullSecrets"], json!([{"name": "own"}, {"name": "two"}, {"name": "one"}]));
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn only_a_trial_gets_the_quickstart_as_its_notes_and_a_real_install_is_told_what_it_lacks() {
    let hints = ["quickstart-login", "Back up the Secret", "no route", "Set publicUrl", "only in the gateways' logs"];
    for (values, expected) in [
        ("logLevel=info", &[0][..]),
        ("publicUrl=http://127.0.0.1:8080", &[0]),
        ("publicUrl=https://mcp.example", &[1, 2, 4]),
        ("gateway.service.type=LoadBalancer", &[1, 3, 4]),
        ("publicUrl=https://mcp.example,ingress.enabled=true,audit.urlSecret.name=db,audit.urlSecret.key=url", &[1]),
    ] {
        let mut helm = program("helm");
        helm.args(["install", "tools", "--dry-run=client", "--set", values]).arg(in_repository("charts/toolberth"));
        let printed = run(helm.env("KUBECONFIG", "/dev/null"), "").unwrap();
        let notes = printed.split_once("\nNOTES:").unwrap().1;
        let given: Vec<usize> = (0..hints.len()).filter(|hint| notes.contains(hints[*hint])).collect();
        assert_eq!(given, expected, "{values}: {notes}");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_parent_chart_can_switch_it_on_and_off_by_the_usual_condition() {
    for is_enabled in [true, false] {
        let rendered = render_in_a_parent(json!({"toolberth": {"enabled": is_enabled}}));
        assert_eq!(rendered.contains("kind: Deployment"), is_enabled);
    }
    assert_has(render("--set enabled=false").unwrap_err(), "no parent chart");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn argo_cd_prunes_no_definition_a_mesh_gets_its_ports_and_valkeys_image_has_its_full_name() {
    let rendered = render("--set networkPolicy.enabled=true,networkPolicy.extraPorts={15008,4143}").unwrap();
    assert_eq!(rendered.matches("argocd.argoproj.io/sync-options: Prune=false,Delete=false").count(), 4);
    assert_has(&rendered, r#"image: "docker.io/valkey/valkey:"#);
    let open = json!({"ports": [{"protocol": "TCP", "port": 15008}, {"protocol": "TCP", "port": 4143}]});
    let is_open = |object: &&Value| object["spec"]["ingress"].as_array().is_some_and(|rules| rules.contains(&open));
    assert_eq!(objects(&rendered).iter().filter(is_open).count(), 3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn valkeys_volume_can_grow_and_any_other_change_of_it_is_refused_with_the_steps() {
    const CLAIM: &str = "pvc/data-toolberth-valkey-0";
    let server = ApiServer::start("").await;
    let kubectl = &server.kubectl;
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"}, "provisioner": "example.com/disk"});
    // No controller runs here, so the test makes and binds the StatefulSet's claim.
    let mut claim = kubectl.get("-n toolberth statefulset/toolberth-valkey")["spec"]["volumeClaimTemplates"][0].take();
    claim = merged(
        claim,
        json!({"metadata": {"name": &CLAIM[4..], "namespace": "toolberth"}, "spec": {"storageClassName": "disk"}}),
    );
    kubectl.apply(&[class.clone(), claim]);
    kubectl.run(&format!(r#"-n toolberth patch {CLAIM} --subresource=status -p {{"status":{{"phase":"Bound"}}}}"#));
    let upgrade = |value: &str| {
        kubectl.helm(&format!("upgrade toolberth charts/toolberth -n toolberth --set valkey.storage.{value}"))
    };

    assert_has(upgrade("size=4Gi").unwrap_err(), "does not allow volume expansion");
    kubectl.apply(&[merged(class, json!({"allowVolumeExpansion": true}))]);
    upgrade("size=4Gi").unwrap();
    let _operator = server.operator().await;
    let size = || kubectl.get(&format!("-n toolberth {CLAIM}"))["spec"]["resources"]["requests"]["storage"].take();
    eventually("the claim to grow", async || size() == "4Gi").await;
    upgrade("size=4096Mi").unwrap();
    for (value, problem) in [("size=3Gi", "cannot shrink"), ("className=other", "className cannot change")] {
        let refusal = upgrade(value).unwrap_err();
        assert!(
            refusal.contains(problem) && refusal.contains(&format!("delete statefulset/toolberth-valkey {CLAIM}")),
            "{refusal}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn an_upgrade_keeps_valkeys_image_until_it_is_given_another_and_names_the_newest() {
    let server = ApiServer::start("--set valkey.image=valkey:old").await;
    let kubectl = &server.kubectl;
    let upgrade =
        |flags: &str| kubectl.helm(&format!("upgrade toolberth charts/toolberth -n toolberth {flags}")).unwrap();
    let image = || kubectl.run("-n toolberth get statefulset/toolberth-valkey -o jsonpath={..containers[0].image}");

    assert_has(upgrade("--reuse-values"), "Valkey runs valkey:old");
    let notes = upgrade("--reset-values");
    assert_eq!(image(), "valkey:old");
    let newest = notes.split_once("valkey: {image: ").unwrap().1.split('}').next().unwrap();
    upgrade(&format!("--set valkey.image={newest}"));
    assert!(!upgrade("--reset-values").contains("Valkey runs"));
    assert_eq!(image(), newest);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn an_install_in_another_namespace_takes_over_the_kept_definitions_as_the_manual_says() {
    let server = ApiServer::start("").await;
    let kubectl = &server.kubectl;
    kubectl.apply(&[acme(), namespace("platform")]);
    kubectl.helm("uninstall toolberth -n toolberth").unwrap();
    let install = "install toolberth charts/toolberth --namespace platform";
    let manual = std::fs::read_to_string(in_repository("docs/install.md")).unwrap();
    for text in [kubectl.helm(install).unwrap_err(), manual.clone()] {
        assert_has(text, "invalid ownership metadata");
    }
    let install = format!("{install} --take-ownership");
    assert_has(manual, &install);
    kubectl.helm(&install).unwrap();
    kubectl.helm("upgrade toolberth charts/toolberth --namespace platform").unwrap();
    kubectl.run("get agenttenant acme");
}
