//! `toolberth check`, and how manifests are read from files.

use crate::harness::*;

fn on_file(words: &str, name: &str, contents: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::TempDir::new().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    run(toolberth().current_dir(&folder).args(words.split(' ')).args(["-f", name]), "")
}

fn check(contents: impl AsRef<[u8]>) -> Result<String, String> {
    on_file("check", "team.yaml", contents)
}

#[test]
fn a_mistyped_field_names_the_file_the_resource_and_the_field() {
    for (resource, field) in [
        (tool("get", json!({"backend": {"timout": "1s"}})), "spec.backend.timout: unknown field"),
        (
            tool("get", json!({"rateLimits": [{"requests": "ten", "period": "1m"}]})),
            "spec.rateLimits[0].requests: invalid type",
        ),
        (
            tool("get", json!({"rateLimits": [{"requests": 0, "period": "1m"}]})),
            "spec.rateLimits[0].requests: the value is less than",
        ),
        (tool("get", json!({"version": "v1"})), "spec.version"),
        (tool("get", json!({"description": null})), "missing field `description`"),
        (merged(tool("get", json!({})), json!({"sepc": {}})), "sepc: unknown field"),
        (merged(tool("get", json!({})), json!({"metadata": {"lables": {}}})), "metadata.lables: unknown field"),
    ] {
        for command in ["check", "serve --listen=127.0.0.1:0"] {
            let output = on_file(command, "team.yaml", resource.to_string()).unwrap_err();
            assert_has(&output, "team.yaml: AgentTool support/get");
            assert_has(&output, field);
        }
    }
}

#[test]
fn a_document_that_cannot_be_placed_is_an_error_and_other_kinds_are_passed_over() {
    let get = tool("get", json!({}));
    for (contents, words) in [
        (merged(get.clone(), json!({"kind": "AgentTol"})).to_string(), "no AgentTol"),
        (
            merged(get.clone(), json!({"apiVersion": "toolberth.io/v1"})).to_string(),
            "AgentTool is in toolberth.dev/v1alpha1",
        ),
        (merged(get.clone(), json!({"kind": null})).to_string(), "document 1: kind is missing"),
        (documents(&[get.clone(), get.clone()]), "already defined"),
        ("kind: A\nkind: B\n".into(), "duplicate key"),
        ("a: [\n".into(), "line 2"),
        (String::new(), "hold no AgentTenant"),
    ] {
        assert_has(check(contents).unwrap_err(), words);
    }
    assert_has(check(b"a: \xff").unwrap_err(), "not valid UTF-8");
    check(documents(&[json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service"}), get])).unwrap();
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = std::fs::read_to_string(in_repository("examples/quickstart.yaml")).unwrap();
    let expected = check(&clean);
    assert!(expected.is_ok());
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(check(utf16), expected);
    for variant in [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("---\n---\n# nothing\n---\n{}\n---\n", clean.replace("\n---\n", "\n--- # next\n\n---\n")),
        clean.replace("  tenants: [acme]\n", "  tenants: [acme]\n  title:\n"),
    ] {
        assert_eq!(check(variant), expected);
    }
}

#[test]
fn anchors_lists_and_json_streams_are_understood() {
    let anchored = "
apiVersion: v1
kind: List
items:
  - &first
    apiVersion: toolberth.dev/v1alpha1
    kind: AgentTool
    metadata: {name: a, namespace: support}
    spec: &base {tenants: [acme], description: A., backend: {service: {name: orders, port: 80}, http: {method: GET, path: /}}}
  - {<<: *first, metadata: {name: b, namespace: support}, spec: &second {<<: *base, version: 2.0.0}}
  - {<<: *first, metadata: {name: c, namespace: support}, spec: {<<: *second, name: d}}
";
    let output =
        on_file("check --strict --service=orders=127.0.0.1:1", "t.yaml", format!("{anchored}---\n{}", acme())).unwrap();
    for name in ["a", "b_v2", "d_v2"] {
        assert_has(&output, &format!("Published as {name}."));
    }
    let stream = format!("{:#}\n{}", acme(), tool("get", json!({"title": "X"}))).replace(r#""X""#, r#""\ud83d\ude00""#);
    assert_has(on_file("check", "t.json", stream).unwrap(), "1 ready, 1 valid");
}

#[test]
fn a_syntax_error_quotes_no_line_of_the_file() {
    let output = on_file("check", "t.yaml", "stringData:\n  value: PRIVATE\n bad: [\n").unwrap_err();
    assert!(output.contains("line 3") && !output.contains("PRIVATE"), "{output}");
}

#[test]
fn yaml_that_kubectl_takes_is_read_though_it_is_not_strictly_valid() {
    let comments = format!("\n{}  a: 1", "  # gone\n".repeat(40));
    for spec in ["[kubectl, apply, -f, -]", "12e4567", "[a]#c", "{\n\t\"a\": 1}", "!!binary /9j/4A==", &comments] {
        let manifests = format!("{}\n---\napiVersion: v1\nkind: Pod\nspec: {spec}\n", tool("get", json!({})));
        assert_has(on_file("check", "t.yaml", manifests).unwrap(), "1 valid");
    }
}

#[test]
fn words_and_numbers_of_yaml_1_1_are_text() {
    for title in ["no", "off", "007", "1_000", "2030-01-01"] {
        let manifest = tool("get", json!({"title": "X"})).to_string().replace(r#""X""#, &format!(" {title}"));
        assert_has(on_file("check", "t.yaml", manifest).unwrap(), "1 valid");
    }
}

#[test]
fn what_the_files_lack_is_a_fault_only_when_strict() {
    let alone = tool("get", json!({})).to_string();
    let output = check(&alone).unwrap();
    assert_has(&output, "not checked: TenantNotFound");
    assert_has(&output, "not checked: ServiceNotFound");
    assert_has(on_file("check --strict", "t.yaml", alone).unwrap_err(), "  TenantNotFound");

    let write = tool("post", json!({"backend": {"http": {"method": "POST"}}}));
    assert_has(check(documents(&[tenant("acme", json!({"risk": null})), write])).unwrap_err(), "RiskRefused");
}

#[test]
fn a_very_deep_schema_costs_only_its_own_tool() {
    let resources = [
        acme(),
        service("orders", json!({})),
        tool("deep", json!({"inputSchema": nested_schema(200)})),
        tool("fine", json!({})),
    ];
    for (name, contents) in [("t.yaml", documents(&resources)), ("t.json", documents(&resources).replace("---", ""))] {
        let output = on_file("check", name, contents).unwrap_err();
        assert_has(&output, "InvalidSchema: spec.inputSchema: it is nested more than 32 levels deep");
        assert_has(&output, "support/fine: Ready");
    }
}

#[test]
fn what_a_file_says_cannot_steer_the_terminal() {
    let output = check(tool("get\u{1b}[2J", json!({"\u{1b}[2J": 1})).to_string()).unwrap_err();
    assert!(!output.contains('\u{1b}'), "{output:?}");
}

#[test]
fn the_charts_definitions_are_the_generated_ones() {
    let in_chart = std::fs::read_to_string(in_repository("charts/toolberth/files/crds.yaml")).unwrap();
    assert!(
        run(toolberth().arg("crds"), "").unwrap() == in_chart,
        "run: cargo run -- crds > charts/toolberth/files/crds.yaml"
    );
}

#[test]
fn what_is_no_resource_is_passed_over_but_a_bad_name_is_refused() {
    let check = |input: String| run(toolberth().args(["check", "-f", "/dev/stdin"]), &input);
    assert_has(check(format!("resources: [a.yaml]\n---\n{}", acme())).unwrap(), "1 ready");
    assert_has(check(tool("Get_Order", json!({})).to_string()).unwrap_err(), "metadata.name: use lower-case");
    assert_has(check(in_namespace("a.b", tool("t", json!({}))).to_string()).unwrap_err(), "metadata.namespace");
}

#[test]
fn a_tool_that_a_gateway_could_not_build_is_not_ready() {
    for host in ["plans..internal", "plans.-internal", "plans.7", &format!("{}.internal", "p".repeat(64))] {
        let secure = tool("get", json!({"backend": {"tls": {}, "host": host}}));
        assert_has(
            crate::harness::check(&[acme(), secure]).unwrap_err(),
            "spec.backend.host: with tls, it must be a name",
        );
    }
    let alias = service("alias", json!({"type": "ExternalName", "externalName": "two words"}));
    let resources = documents(&[acme(), alias, tool("get", json!({"backend": {"service": {"name": "alias"}}}))]);
    let checked = run(toolberth().args(["check", "-f", "/dev/stdin", "--allow-external-name"]), &resources);
    assert_has(checked.unwrap_err(), "which cannot be called");
}

#[test]
fn a_safeguard_that_has_no_effect_gets_a_warning() {
    let warnings = |resources: &[Value]| -> Vec<String> {
        let report = crate::harness::check(resources).unwrap();
        report.lines().filter_map(|line| line.strip_prefix("  warning: No effect: ")).map(str::to_owned).collect()
    };
    let scoped = json!({"approverScope": "finance"});
    let approving = tenant("acme", json!({"risk": {"write": "Approve"}}));
    let no_approval = |risk: &str| [format!("approverScope, since tenant acme asks for no approval of {risk} tools.")];
    assert_eq!(warnings(&[acme(), write_tool("pay", scoped.clone())]), no_approval("Write"));
    assert_eq!(warnings(&[approving.clone(), tool("get", scoped.clone())]), no_approval("Read"));
    assert_eq!(warnings(&[approving.clone(), write_tool("pay", scoped.clone())]), [""; 0]);

    let api =
        json!({"openapi": "3.1.0", "paths": {"/a": {"get": {"x-agent-tool": true}, "post": {"x-agent-tool": true}}}});
    let api = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "api", "namespace": "support"}, "data": {"api": api.to_string()}});
    let derived =
        set("all", json!({"openapi": {"path": null, "configMap": {"name": "api", "key": "api"}}, "template": scoped}));
    assert_eq!(warnings(&[acme(), api.clone(), derived.clone()]), no_approval("Write"));
    assert_eq!(warnings(&[approving, api, derived]), [""; 0]);

    assert_has(
        &warnings(&[tenant("acme", json!({"approval": {"approverScope": "finance"}}))])[0],
        "nothing in spec.risk is Approve",
    );
    let open = tenant("acme", json!({"authentication": {"issuers": null, "anonymous": true}}));
    assert_has(&warnings(&[open, write_tool("pay", json!({"deduplicate": {"window": "1m"}}))])[0], "deduplicate");
}

#[test]
fn a_value_past_its_limit_is_refused_in_the_terms_of_the_manual() {
    let nested = format!("{}true{}", "(".repeat(30), ")".repeat(30));
    for (changes, words) in [
        (json!({"rules": [{"expression": nested}]}), "it is nested too deeply"),
        (json!({"rateLimits": [{"requests": 1, "period": "745h"}]}), "at most 744h"),
        (json!({"backend": {"timeout": "11m"}}), "at most 10m"),
    ] {
        assert_has(check(documents(&[acme(), tool("get", changes)])).unwrap_err(), words);
    }
}
