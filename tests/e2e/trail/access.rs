//! Who can call which tool, and the warning when an edit lets more through.

use crate::console::Person;
use crate::harness::*;

fn resources() -> Vec<Value> {
    let grants = json!([{"when": "'ops' in caller.claims.groups", "scopes": ["orders:admin"]}, {"when": "true", "scopes": ["other"]}]);
    let key = |subject: &str, scopes: Value| json!({"subject": subject, "secret": {"name": subject, "key": "value"}, "scopes": scopes});
    let keys = json!({"apiKeys": [key("nightly", json!(["orders:admin"])), key("reporter", json!(["read"]))], "subjectPrefix": "key:"});
    let acme = json!({
        "authentication": {"issuers": [issuer(json!({"grants": grants})), keys]},
        "risk": {"destructive": "Approve", "write": "Refuse"},
        "rules": [{"name": "staff", "expression": "tool.risk == 'Read' || caller.claims.staff"}],
        "approval": {"rules": [{"when": "tool.name == 'look' && arguments.all", "require": "Confirm"}]},
        "guards": [{"name": "dlp", "url": "https://dlp.example.com/check", "when": "tool.risk == 'Read'"}],
    });
    let purge = json!({"scopes": ["orders:admin"], "backend": {"http": {"method": "DELETE"}}});
    vec![
        tenant("acme", acme),
        tool("purge", purge),
        write_tool("look", json!({"risk": "Read"})),
        write_tool("edit", json!({})),
    ]
}

fn access(flags: &str, resources: &[Value]) -> std::process::Output {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    std::fs::write(&file, documents(resources)).unwrap();
    toolberth().args(["access", "-f"]).arg(file.path()).args(flags.split_whitespace()).output().unwrap()
}

#[test]
fn the_report_has_what_stands_before_each_tool_and_only_that() {
    let printed = access("-o json", &resources());
    assert_has(String::from_utf8_lossy(&printed.stderr), "known only to the identity provider");
    let tools: Vec<Value> =
        String::from_utf8_lossy(&printed.stdout).lines().map(|line| line.parse().unwrap()).collect();
    let [edit, look, purge] = &tools[..] else { panic!("{printed:?}") };
    assert_eq!(edit["status"], "refused for its risk");
    let expected = json!({
        "status": "callable", "risk": "Destructive", "method": "DELETE /purge", "owner": "support", "scopes": ["orders:admin"],
        "api_keys": ["key:nightly"], "guards": [], "rules": ["tenant's staff: tool.risk == 'Read' || caller.claims.staff"],
        "consent": ["a second person with toolberth:approve approves each call"],
        "grants": [
            format!("orders:admin to tokens of {ISSUER} when 'ops' in caller.claims.groups"),
            format!("any scope that tokens of {ISSUER} have in the claim scope or scp"),
        ],
    });
    assert_eq!(&merged(purge.clone(), expected), purge);
    let expected = json!({
        "rules": [], "api_keys": ["key:nightly", "key:reporter"], "guards": ["dlp sees the call, when tool.risk == 'Read'"],
        "consent": ["the caller confirms when tool.name == 'look' && arguments.all"],
    });
    assert_eq!(&merged(look.clone(), expected), look);
    let csv = String::from_utf8(access("-o csv --risk destructive", &resources()).stdout).unwrap();
    assert!(csv.lines().count() == 2 && csv.contains("signed assertion"), "{csv}");
}

#[test]
fn the_report_names_no_way_in_that_the_tools_credential_rules_out() {
    let mut resources = resources();
    resources[0]["spec"]["tokenPassthrough"] = json!({"namespaces": ["support"]});
    resources[1]["spec"]["backend"]["auth"] = json!({"mode": "Passthrough"});
    assert_has(String::from_utf8_lossy(&access("-o json --risk destructive", &resources).stdout), r#""api_keys":[]"#);
    let open = tenant("acme", json!({"authentication": {"issuers": null, "anonymous": true}}));
    assert_has(String::from_utf8_lossy(&access("", &[open, tool("look", json!({}))]).stdout), "callers are anonymous");
    assert_eq!(access("--namespace suport", &resources).status.code(), Some(2));
}

#[test]
fn a_tenant_whose_secrets_are_not_in_the_files_is_reported_on_in_a_table_that_fits_a_terminal() {
    let mut resources = resources();
    resources[0]["spec"]["authentication"] = json!({
        "signIn": {"clientId": "gateway", "clientSecret": {"name": "absent", "key": "value"}},
        "issuers": [{"url": "https://id.example.com", "audiences": ["mcp"]}],
    });
    let printed = access("--risk destructive", &resources);
    let table = String::from_utf8_lossy(&printed.stdout);
    assert!(printed.status.success() && table.lines().all(|line| line.len() < 120), "{printed:?}");
    assert_has(&table, "orders:admin\n    consent:  a second person with toolberth:approve approves each call\n");
}

#[test]
fn a_set_whose_tools_are_not_in_the_files_is_named_and_the_exit_code_is_two() {
    for (unknown, words) in [(set("api", json!({})), "--source"), (mcp_set(json!({})), "Add its AgentTools")] {
        let printed = access("", &[acme(), tool("look", json!({})), unknown]);
        assert_eq!(printed.status.code(), Some(2));
        assert_has(String::from_utf8_lossy(&printed.stdout), "GET /look");
        assert_has(String::from_utf8_lossy(&printed.stderr), "AgentToolSet support/");
        assert_has(String::from_utf8_lossy(&printed.stderr), words);
    }
    let document = tempfile::NamedTempFile::new().unwrap();
    let api = json!({"openapi": "3.0.0", "paths": {"/a": {"get": {"operationId": "read", "summary": "Reads.", "x-agent-tool": true}}}});
    std::fs::write(&document, api.to_string()).unwrap();
    let printed =
        access(&format!("--source=support/api={}", document.path().display()), &[acme(), set("api", json!({}))]);
    assert!(printed.status.success() && String::from_utf8_lossy(&printed.stdout).contains("GET /a"), "{printed:?}");
}

#[tokio::test]
async fn the_page_shows_a_reader_tools_that_they_cannot_call_and_who_has_called_them() {
    let provider = Provider::start().await;
    let data = tempfile::TempDir::new().unwrap();
    let resources = [provider.resources(json!({})), vec![tool("payroll", json!({"scopes": ["hr"]}))]].concat();
    let served = Served::start_with(&resources, &[&format!("--data={}", data.path().display())]).await;
    for (name, roles) in [("Turned Away", json!([])), ("Ada Lovelace", json!(["hr"]))] {
        let claims = json!({"iss": provider.url, "sub": name.to_lowercase(), "name": name, "roles": roles});
        served.acme.with_claims(claims).call("payroll", json!({})).await;
    }
    let reader = Person::sign_in(&provider, &served.acme, json!({"sub": "carol", "roles": ["toolberth:audit"]})).await;
    let page =
        until("the call", async || Some(reader.open("/access").await.raw).filter(|page| page.contains("Ada Lovelace")))
            .await;
    assert!(page.contains("GET /payroll") && !page.contains("Turned Away"));
    let other = Person::sign_in(&provider, &served.acme, json!({"sub": "eve"})).await;
    for page in ["/access", "/usage"] {
        other.open(page).await.assert_refused(403, "toolberth:audit");
    }
}

#[tokio::test]
async fn an_edit_that_loosens_a_tool_or_a_tenant_is_warned_of_and_one_that_tightens_is_not() {
    let strict = json!({"risk": "Destructive", "scopes": ["a"], "rules": [{"expression": "arguments.n < 9"}], "approval": {"require": "Approve"}});
    let guard = |when: Option<&str>| json!({"name": "dlp", "url": "https://dlp.example.com/check", "when": when});
    let strict_tenant = json!({"scopes": ["mcp"], "risk": {"write": "Refuse"}, "guards": [guard(None)]});
    let loose = [
        tenant("acme", json!({"guards": [guard(Some("false"))]})),
        write_tool("pay", json!({"approval": {"require": "Confirm"}})),
    ];
    let served = Served::start(&loose).await;
    served.reload(&[tenant("acme", strict_tenant), write_tool("pay", strict)]).await;
    assert_eq!(served.process.stderr.count("loosens"), 0);
    served.reload(&loose).await;
    for words in [
        "loosens pay: it lowers the risk from Destructive to Write; it drops the scope a; it drops or changes the rule `arguments.n < 9`; \
         it drops or changes an approval that requires Approve.",
        "loosens tenant acme: it drops the scope mcp; it drops or changes the guard dlp.",
        "loosens tenant acme: it lowers risk.write from Refuse to Allow.",
    ] {
        served.process.stderr.find(words).await;
    }
}
