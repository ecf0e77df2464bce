//! The catalogue, trials of tools, and the audit trail.

use tempfile::TempDir;

use super::{Person, page_in};
use crate::harness::*;

struct Scene {
    provider: Provider,
    served: Served,
    alice: Person,
    _data: TempDir,
}

async fn start(changes: Value, tools: &[Value]) -> Scene {
    let provider = Provider::start().await;
    let data = TempDir::new().unwrap();
    let served = Served::start_with(
        &[&provider.resources(changes), tools].concat(),
        &[&format!("--data={}", data.path().display())],
    )
    .await;
    Scene { alice: Person::sign_in(&provider, &served.acme, json!({})).await, provider, served, _data: data }
}

/// The value of a hidden field.
fn hidden(page: &Answer, name: &str) -> String {
    let (_, rest) =
        page.raw.split_once(&format!(r#"type="hidden" name="{name}" value=""#)).unwrap_or_else(|| panic!("{page:?}"));
    rest.split('"').next().unwrap().replace("&quot;", "\"")
}

async fn agree(person: &Person, tool: &str, page: &Answer) -> Answer {
    person.post(tool, &[("json", &hidden(page, "json")), ("agreed", &hidden(page, "agreed"))]).await
}

#[tokio::test]
async fn the_catalogue_is_searched_and_paged_and_has_only_the_persons_tools() {
    let mut tools: Vec<_> = (0..60).map(|number| tool(&format!("t{number:02}"), json!({}))).collect();
    tools.push(write_tool("refund", json!({"description": "Pays money back.", "deprecation": {"replacedBy": "t00"}})));
    tools.push(tool("payroll", json!({"description": "Pays secret salaries.", "scopes": ["hr"]})));
    let scene = start(json!({}), &tools).await;
    for (query, part) in [
        ("", "1 to 50 of 61"),
        ("?from=50", "51 to 61 of 61"),
        ("?q=PAYS", "1 to 1 of 1"),
        ("?q=paying+a+customer", "1 to 1 of 1"),
        ("?q=tool&risk=Read&from=50", "51 to 60 of 60"),
        ("?risk=Write", "Deprecated"),
        ("?from=999", "51 to 61 of 61"),
    ] {
        let page = scene.alice.open(&format!("/tools{query}")).await.raw;
        assert_has(&page, part);
        assert!(!page.contains("payroll"));
    }
}

#[tokio::test]
async fn the_connect_page_offers_each_view_and_names_none_of_its_tags() {
    let scene = start(json!({"views": {"desk": {"tags": ["payroll"], "maxRisk": "Write"}}}), &[]).await;
    let page = scene.alice.open("/connect?view=desk").await.raw;
    assert_has(&page, &format!("claude mcp add --transport http acme-desk {}/desk<", scene.served.acme.url));
    assert_has(&page, r#"aria-current="page"><div><strong>desk</strong>: some tools that destroy nothing<"#);
    assert_has(&page, "search</strong>: all tools, found by searching<");
    assert!(!page.contains("payroll"));
    scene.alice.open("/connect?view=absent").await.assert_refused(404, "no such view");
}

#[tokio::test]
async fn a_tool_that_cannot_be_used_has_only_its_reason() {
    let rules = json!([{"expression": "tool.name != 'ruled'", "message": "Ask the desk."}]);
    let own = |name: &str, changes: Value| tool(name, merged(json!({"description": "A secret."}), changes));
    let tools =
        [own("scoped", json!({"scopes": ["hr"]})), own("ruled", json!({})), own("risky", json!({"risk": "Write"}))];
    let scene = start(json!({"rules": rules, "risk": {"write": "Refuse"}}), &tools).await;
    for (name, words) in [
        ("scoped", "You lack these scopes: hr"),
        ("ruled", "Ask the desk."),
        ("risky", "refuses those"),
        ("absent", "No tool with this name"),
    ] {
        assert_has(scene.alice.open(&format!("/tools?q={name}")).await.raw, &format!("See whether you can use {name}"));
        for page in [
            scene.alice.open(&format!("/tools/{name}")).await,
            scene.alice.post(&format!("/tools/{name}"), &[("agreed", "x")]).await,
        ] {
            assert_has(&page.raw, words);
            assert!(!page.raw.contains("A secret."));
        }
    }
    assert!(scene.served.backend.seen().is_empty());
}

#[tokio::test]
async fn a_form_sends_each_type_exactly_and_is_limited_and_audited_like_any_call() {
    let properties = json!({
        "s": {"type": "string"}, "n": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}, "b": {"type": "boolean"},
        "e": {"enum": ["a", 1]}, "o": {"type": "object"}, "x": {"type": "string"},
    });
    let find = write_tool(
        "find",
        json!({"risk": "Read", "inputSchema": {"properties": properties}, "rateLimits": [{"requests": 1, "period": "1h"}]}),
    );
    let scene = start(json!({}), &[find]).await;
    let form = scene.alice.open("/tools/find").await.raw;
    assert!(form.contains(", at least 1") && form.contains(", as JSON"), "{form}");
    let named = |name: &str| format!("argument.{}", hex::encode(name));
    let wrong = scene.alice.post("/tools/find", &[(&named("n"), r#"1, "x": "smuggled""#)]).await;
    assert_has(wrong.raw, "This call was not sent");
    assert_has(scene.alice.post("/tools/find", &[("json", r#"{}, "name": "other""#)]).await.raw, "not acceptable JSON");

    let fields =
        [("s", "007"), ("n", "9007199254740993"), ("b", "false"), ("e", "\"a\""), ("o", r#"{"k": 1}"#), ("x", "")]
            .map(|(name, value)| (named(name), value));
    let fields: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), *value)).collect();
    assert_has(scene.alice.post("/tools/find", &fields).await.raw, "The call has succeeded");
    assert_eq!(scene.served.backend.last().body, r#"{"b":false,"e":"a","n":9007199254740993,"o":{"k":1},"s":"007"}"#);
    assert_has(scene.alice.post("/tools/find", &fields).await.raw, "This call was not sent");
    for outcome in ["invalid_arguments", "ok", "rate_limited"] {
        assert_has(
            scene.served.process.stdout.find(&format!(r#""outcome":"{outcome}""#)).await,
            r#""client":"toolberth:console""#,
        );
    }
}

#[tokio::test]
async fn a_write_asks_first_and_a_second_click_runs_nothing() {
    for action in ["Allow", "Confirm"] {
        let scene = start(json!({"risk": {"write": action}}), &[write_tool("pay", json!({}))]).await;
        let question = scene.alice.post("/tools/pay", &[("json", r#"{"amount": 5}"#)]).await;
        assert!(question.raw.contains("Run pay?") && scene.served.backend.seen().is_empty());
        assert_has(agree(&scene.alice, "/tools/pay", &question).await.raw, "The call has succeeded");
        assert_has(agree(&scene.alice, "/tools/pay", &question).await.raw, "It was not run again");
        assert_eq!(scene.served.backend.seen().len(), 1);
        assert_has(scene.alice.open("/audit?outcome=started&raw=1").await.raw, "See how it ended");
    }
}

#[tokio::test]
async fn a_trial_that_needs_approval_is_run_from_its_requests_page() {
    let pay = write_tool("pay", json!({"fixedArguments": {"by": {"claim": "email"}}}));
    let scene = start(json!({"risk": {"write": "Approve"}}), &[pay]).await;
    let question = scene.alice.post("/tools/pay", &[("json", r#"{"amount": 5}"#)]).await;
    assert_has(&question.raw, "A second person must approve it first");
    let form = scene.alice.post("/tools/pay", &[("json", &hidden(&question, "json")), ("change", "yes")]).await;
    assert_has(form.raw, "{&quot;amount&quot;: 5}</textarea>");
    let withdrawn = page_in(agree(&scene.alice, "/tools/pay", &question).await.location());
    scene.alice.post(&withdrawn, &[("verdict", "withdraw")]).await.location();
    let page = page_in(agree(&scene.alice, "/tools/pay", &question).await.location());
    let bob =
        Person::sign_in(&scene.provider, &scene.served.acme, json!({"sub": "bob", "roles": ["toolberth:approve"]}))
            .await;
    bob.post(&page, &[("verdict", "approve")]).await;
    let approved = scene.alice.open(&page).await;
    let [json, key, request] = ["json", "agreed", "request"].map(|name| hidden(&approved, name));
    let form = [("json", &*json), ("agreed", &key), ("request", &request)];
    assert_has(scene.alice.post("/tools/pay", &form).await.raw, "The call has succeeded");
    assert_eq!(scene.served.backend.last().body, r#"{"amount":5,"by":"alice@example.com"}"#);
}

#[tokio::test]
async fn people_read_their_own_records_and_a_reader_all_of_one_tenants() {
    let scene =
        start(json!({}), &[tenant("other", json!({})), tool("orders", json!({"tenants": ["acme", "other"]}))]).await;
    let Scene { provider, served, alice, .. } = &scene;
    served.endpoint("other").with_claims(json!({"name": "Stranger"})).call("orders", json!({})).await.success();
    served.acme.with_claims(json!({"iss": provider.url, "name": "Herself"})).call("orders", json!({})).await.success();
    let bob = served.acme.with_claims(json!({"iss": provider.url, "sub": "bob", "name": "=Bob"}));
    for _ in 0..1010 {
        bob.call("orders", json!({})).await.success();
    }
    let reader = Person::sign_in(provider, &served.acme, json!({"sub": "carol", "roles": ["toolberth:audit"]})).await;
    eventually("the records", async || reader.open("/audit?caller=carol&raw=1").await.raw.contains("signed in")).await;

    for page in [
        "/audit",
        "/audit?person=Bob",
        "/audit?group=caller",
        "/audit/export",
        "/audit/export?format=jsonl",
        "/audit/export?caller=bob",
    ] {
        let own = alice.open(page).await.raw;
        assert!(!own.contains("=Bob") && !own.contains("Stranger"), "{page}");
        assert_has(reader.open(page).await.raw, "=Bob");
    }
    assert_has(alice.open("/audit").await.raw, "Herself");
    assert_has(alice.open("/tools/orders").await.raw, "<strong>Calls</strong><small>1</small>");
    assert_has(reader.open("/tools/orders").await.raw, "<strong>Calls</strong><small>1011</small>");

    let csv = reader.open("/audit/export?tool=orders").await.raw;
    assert!(csv.lines().count() == 1012 && csv.contains(r#""'=Bob""#) && !csv.contains("Stranger"));
    let first = reader.open("/audit?tool=orders").await.raw;
    let follow = async |page: &str, words: &str| {
        let link =
            page.rsplit_once(&format!(r#"">{words}<"#)).unwrap().0.rsplit_once('"').unwrap().1.replace("&amp;", "&");
        reader.open(&format!("/audit{link}")).await.raw
    };
    let rows = |page: &str| {
        page.split("<li><details>").skip(1).map(|row| row.split("</li>").next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let second = follow(&first, "Older").await;
    assert_eq!([rows(&first).len(), rows(&second).len()], [50, 50]);
    assert!(
        rows(&first) != rows(&second)
            && rows(&first) == rows(&follow(&second, "Newer").await)
            && !first.contains(">Newer<")
    );
    let oldest = reader.open("/audit?caller=bob&after=0").await.raw;
    let before = oldest.split_once("after=").unwrap().1.split('"').next().unwrap().parse::<i64>().unwrap() + 1;
    let last = reader.open(&format!("/audit?caller=bob&before={before}")).await.raw;
    assert!(rows(&last).len() == 50 && !last.contains(">Older<"));
    for (query, words) in [
        ("since=today&until=today", "=Bob"),
        ("tool=ORDER", "whose names contain"),
        ("person=bo", "subject=bob"),
        ("text=A-77", "this tenant records no arguments"),
        ("outcome=fine", "expected one of"),
    ] {
        assert_has(reader.open(&format!("/audit?{query}")).await.raw, words);
    }
    assert_has(reader.open("/audit?since=soon").await.raw, "expected a time such as");
}

#[tokio::test]
async fn a_persons_own_records_do_not_describe_a_tool_that_they_may_not_see() {
    let scene = start(json!({}), &[tool("payroll", json!({"scopes": ["hr"]}))]).await;
    let Scene { provider, served, alice, .. } = &scene;
    served.acme.with_claims(json!({"iss": provider.url})).call("payroll", json!({})).await;
    eventually("the record", async || alice.open("/audit").await.raw.contains("payroll")).await;
    let reader = Person::sign_in(provider, &served.acme, json!({"sub": "carol", "roles": ["toolberth:audit"]})).await;
    for page in ["/audit", "/audit/export?format=jsonl"] {
        assert!(!alice.open(page).await.raw.contains("resource"), "{page}");
        assert_has(reader.open(page).await.raw, "resource");
    }
}

#[tokio::test]
async fn without_a_store_the_audit_page_says_how_to_get_one() {
    let crate::sign_in::Scene { provider, served, .. } = crate::sign_in::Scene::start().await;
    let alice = Person::sign_in(&provider, &served.acme, json!({})).await;
    for page in ["/audit", "/audit/export"] {
        assert_has(alice.open(page).await.raw, "urlSecret");
    }
}
