//! The console in Chromium, by keyboard alone. Each page that is inspected must pass axe-core, on a phone and on a desktop.

use axum::Json;
use axum::response::Html;
use reqwest::Method;

use super::page_in;
use crate::harness::*;
use crate::sign_in::Scene;

fn realm(gateway: &str) -> Value {
    let roles = ["orders:write", "toolberth:approve", "toolberth:audit"];
    let in_id_token = json!({"claim.name": "realm_access.roles", "multivalued": "true", "id.token.claim": "true"});
    json!({
        "realm": "staff", "enabled": true, "roles": {"realm": roles.map(|name| json!({"name": name}))},
        "users": [person_of_realm("staff", "clerk", &roles[..1]), person_of_realm("staff", "lead", &roles), person_of_realm("staff", "guest", &[])],
        "clients": [{
            "clientId": "gateway", "secret": CLIENT_SECRET, "redirectUris": [format!("{gateway}/t/acme/oauth/callback")],
            "protocolMappers": [mapper("oidc-usermodel-realm-role-mapper", "roles", in_id_token)],
        }],
    })
}

fn order_tools() -> Vec<Value> {
    let id = json!({"type": "string", "description": "The order's number."});
    let on_order = |name: &str, method: &str, description: &str, more: Value, changes: Value| {
        let schema = json!({"required": ["id"], "properties": merged(json!({"id": id}), more)});
        let own = json!({"description": description, "scopes": ["orders:write"]});
        merged(
            http_tool(name, json!({"method": method, "path": "/orders/{id}"}), schema),
            json!({"spec": merged(own, changes)}),
        )
    };
    let details =
        json!({"urgent": {"type": "boolean"}, "lines": {"type": "array", "description": "The lines to change."}});
    vec![
        on_order("order-get", "GET", "Look up one order, with its lines and its state.", json!({}), json!({})),
        on_order("order-delete", "DELETE", "Delete an order for good.", json!({}), json!({})),
        on_order(
            "order-update",
            "PATCH",
            "Change an order's lines.",
            details,
            json!({"deprecation": {"replacedBy": "order_edit"}}),
        ),
        write_tool(
            "order-sync",
            json!({"description": "Send all open orders to the warehouse.", "scopes": ["orders:write"]}),
        ),
    ]
}

async fn sign_in_as(browser: &mut Browser, person: &str, url: &str) -> String {
    browser.switch_to(person).await.open(url).await;
    browser.submit(json!({"username": person, "password": PASSWORD}), "Sign In").await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_a_browser_an_order_is_deleted_with_approval_and_one_search_says_by_whom() {
    let keycloak = Keycloak::shared().await;
    let balancer = Balancer::start().await;
    let mut browser = Browser::start();
    keycloak.administer(Method::POST, "", realm(&balancer.url)).await;
    let issuers = json!([{"url": format!("{}/realms/staff", keycloak.url), "scopeClaims": ["/realm_access/roles"]}]);
    let changes = json!({
        "authentication": {"issuers": issuers, "signIn": sign_in(json!({}))},
        "risk": {"write": "Confirm", "destructive": "Approve"}, "audit": {"arguments": "Writes"},
    });
    let open = tenant("open", json!({"authentication": {"issuers": null, "anonymous": true}}));
    let others = vec![
        tenant("acme", changes),
        secret("default", "client", CLIENT_SECRET),
        open,
        tool("status", json!({"tenants": ["open"]})),
    ];
    let fleet = Fleet::start_with(&[others, order_tools()].concat(), &format!("--public-url={}", balancer.url)).await;
    balancer.spread_over(&fleet);
    fleet
        .backend
        .answer("/orders/7", Json(json!({"id": 7, "state": "open", "lines": [{"part": "valve seat", "count": 2}]})));
    let console = |page: &str| format!("{}/t/acme/console{page}", balancer.url);

    // The clerk looks around, and tries tools.
    sign_in_as(&mut browser, "clerk", &console("")).await;
    assert_has(browser.inspect("tools").await, "order_delete");
    browser.submit(json!({"Search": "nothing like it"}), "Search").await;
    assert_has(browser.inspect("tools-no-match").await, "No tool of yours matches");
    browser.press("Approvals").await;
    assert_has(browser.inspect("approvals-empty").await, "You have no requests");
    browser.open(&console("/tools/order_update")).await;
    assert_has(browser.inspect("tool-unused").await, "Use order_edit instead");
    browser.open(&console("/tools/order_get")).await;
    browser.submit(json!({"id": "7"}), "Run").await;
    assert_has(browser.inspect("tool-result").await, "valve seat");
    browser.open(&console("/tools/order_delete")).await;
    browser.submit(json!({"id": "7"}), "Review").await;
    assert_has(browser.inspect("tool-question").await, "Run order_delete?");
    assert_has(browser.press("Run order_delete").await, "waits for a second person");
    let request = browser.url().await;
    assert_has(browser.inspect("request-own").await, "Withdraw");

    // A guest has no scope at all.
    sign_in_as(&mut browser, "guest", &request).await;
    assert!(!browser.inspect("request-forbidden").await.contains("order_delete"));
    browser.press("Tools").await;
    assert_has(browser.inspect("tools-empty").await, "You have no tools here");
    browser.submit(json!({"Search": "order_delete"}), "Search").await;
    browser.press("See whether you can use order_delete").await;
    assert_has(browser.inspect("tool-forbidden").await, "You lack these scopes: orders:write");
    assert!(!browser.press("Approvals").await.contains("order_delete"));

    // The lead follows the link.
    assert_has(sign_in_as(&mut browser, "lead", &request).await, "Test clerk (clerk@example.com)");
    browser.inspect("request").await;
    browser.press("Approvals").await;
    assert_has(browser.inspect("approvals").await, "order_delete");
    browser.open(&request).await;
    assert_has(browser.submit(json!({"Reason": "The customer asked for it."}), "Approve").await, "It has not run yet");
    browser.switch_to("clerk").await.open(&request).await;
    browser.inspect("request-approved").await;
    assert_has(browser.press("Run it now").await, "The call has succeeded");
    assert_eq!((&*fleet.backend.last().method, &*fleet.backend.last().target), ("DELETE", "/orders/7"));
    browser.open(&request).await;
    assert_has(browser.inspect("request-ended").await, "The call has succeeded");

    // The clerk's own agent has no forms, so its write is confirmed here.
    let mut agent = SigningClient::start("node", &format!("{}/t/acme/mcp", balancer.url));
    browser.open(&agent.call("order_sync").await.unwrap_err()).await;
    browser.press("Continue").await;
    browser.submit(json!({"username": "clerk", "password": PASSWORD}), "Sign In").await;
    browser.open(&console(&page_in(agent.result().await["content"][0]["text"].as_str().unwrap()))).await;
    assert_has(browser.inspect("request-confirm").await, "TypeScript client");
    browser.press("Confirm").await;
    browser.inspect("request-confirmed").await;
    assert_eq!(agent.call("order_sync").await.unwrap()["isError"], false);

    eventually("the records", async || fleet.records("--outcome=ok").len() == 3).await;
    browser.switch_to("lead").await.press("Audit").await;
    browser.inspect("audit").await;
    let found =
        browser.submit(json!({"Tool, path or argument": "delete order 7", "Since": "yesterday"}), "Search").await;
    assert_has(found, "DELETE /orders/7\nTest clerk (clerk@example.com)\nApproved by Test lead (lead@example.com)\nok");
    browser.unfold("Approved by").await;
    assert_has(browser.inspect("audit-found").await, "First asked");
    browser.press("Audit").await;
    browser.unfold("More filters").await;
    browser.submit(json!({"Count by": "caller"}), "Search").await;
    assert_has(browser.inspect("audit-counted").await, "Test clerk");
    browser.open(&console("/tools/order_delete")).await;
    assert_has(browser.inspect("tool-plots").await, "Calls\n1");
    browser.press("Audit").await;
    browser.submit(json!({"Person": "test"}), "Search").await;
    assert_has(browser.inspect("audit-people").await, "2 people match");
    browser.press("Access").await;
    browser.unfold("order_delete").await;
    assert_has(browser.inspect("access").await, "a second person with toolberth:approve approves each call");
    browser.submit(json!({"Tool": "absent"}), "Search").await;
    assert_has(browser.inspect("access-empty").await, "No tool matches");
    browser.press("Usage").await;
    assert_has(browser.inspect("usage").await, "Unused: ");
    browser.open(&console("/usage?namespace=absent")).await;
    assert_has(browser.inspect("usage-empty").await, "No tool is published");
    browser.press("Connect").await;
    assert_has(browser.inspect("connect").await, "codex mcp add acme --url");

    browser.switch_to("guest").await.open(&console("/audit?target=order")).await;
    assert_has(browser.inspect("audit-empty").await, "Nothing matches");
    browser.press("Test guest").await;
    assert_has(browser.inspect("account").await, "guest@example.com");
    browser.press("Sign out").await;
    browser.inspect("signed-out").await;
    for (page, words) in [("/tools/status", "It declares none"), ("/audit", "Add sign-in")] {
        browser.open(&format!("{}/t/open/console{page}", balancer.url)).await;
        assert_has(browser.inspect(&format!("anonymous{}", page.replace('/', "-"))).await, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_a_browser_markup_and_direction_marks_show_as_text_and_no_other_site_can_frame_or_post() {
    const HOSTILE: &str = "<script>alert(1)</script><img src=x onerror=alert(2)>\u{202e}gnp.exe";
    let shown = HOSTILE.replace('\u{202e}', "U+202E");
    let schema = json!({"properties": {"note": {"type": "string", "description": HOSTILE}}});
    let refund = write_tool("refund", json!({"title": HOSTILE, "description": HOSTILE, "inputSchema": schema}));
    let Scene { provider, served, .. } = Scene::with(json!({"risk": {"write": "Approve"}}), &[refund]).await;
    let mut browser = Browser::start();
    let lines = json!([{"part": {"of": {"size": [1, "1", null, ""]}}}, "x".repeat(300)]);
    let asker =
        served.acme.with_claims(json!({"iss": provider.url, "sub": "mallory", "name": HOSTILE, "azp": HOSTILE}));
    let call = async || asker.call("refund", json!({"note": HOSTILE, HOSTILE: true, "lines": lines})).await;
    let request = served.acme.beside(&format!("/console{}", page_in(call().await.failure())));
    provider.state().id_token = json!({"roles": ["toolberth:approve"]});

    browser.open(&request).await;
    assert_eq!(browser.inspect("hostile-request").await.matches(&shown).count(), 6);
    for (page, count) in [("/approvals", 1), ("/tools", 1), ("/tools/refund", 3)] {
        assert_eq!(
            browser.open(&served.acme.beside(&format!("/console{page}"))).await.matches(&shown).count(),
            count,
            "{page}"
        );
    }
    browser.press("Audit").await;
    assert_has(browser.inspect("audit-no-store").await, "no audit store");

    // This site differs only in its port, so the browser does send it the console's cookie.
    let trap = format!(
        r#"<iframe src="{request}"></iframe><form method=post action="{request}"><button name=verdict value=approve>Win</button>"#
    );
    served.backend.answer("/prize", Html(trap));
    assert!(!browser.open(&format!("{}/prize", served.backend.url())).await.contains("Arguments"));
    assert_has(browser.press("Win").await, "came from another site");
    assert_has(call().await.failure(), "must approve");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_a_browser_the_demos_steps_lead_to_approved_deletions_a_trail_and_a_rule_on_trial() {
    let demo = Process::start(toolberth().args(["demo", "--listen=127.0.0.1:0"]));
    let mut browser = Browser::start();
    let console = demo.stdout.find("The console is at").await.rsplit(' ').next().unwrap().to_owned();
    browser.open(&format!("{console}/tools/workorder_delete")).await;
    browser.press("Sign in as the dispatcher").await;
    browser.submit(json!({"id": "WO-2003"}), "Review").await;
    browser.press("Run workorder_delete").await;
    let request = browser.url().await;
    browser.switch_to("technician").await.open(&request).await;
    browser.press("Sign in as the technician").await;
    browser.inspect("demo-request").await;
    browser.press("Approve").await;

    let of_agent: Value = demo.stdout.find("awaiting_approval").await.parse().unwrap();
    assert_has(
        browser.open(&format!("{console}/approvals/{}", of_agent["request"].as_str().unwrap())).await,
        "WO-2004",
    );
    browser.press("Approve").await;
    demo.stdout.find("The dispatcher's agent has deleted WO-2004").await;

    browser.switch_to("dispatcher").await.open(&request).await;
    browser.press("Sign in as the dispatcher").await;
    assert_has(browser.press("Run it now").await, "The call has succeeded");
    for filter in ["target=delete+2003", "text=delete+WO-2003", "text=delete+WO-2004"] {
        let search = format!("{console}/audit?{filter}&outcome=ok");
        eventually("its record", async || browser.open(&search).await.contains("Approved by technician")).await;
    }
    assert_has(browser.open(&format!("{console}/usage")).await, "urgent-needs-dispatcher");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn the_connect_pages_programs_list_the_tools() {
    let open = tenant("acme", json!({"authentication": {"issuers": null, "anonymous": true}}));
    let served = Served::start(&[open, tool("orders", json!({}))]).await;
    let page = get(served.acme.beside("/console/connect")).await.raw.replace("&quot;", "\"");
    let mut programs =
        page.split("<pre>").map(|rest| rest.split("</pre>").next().unwrap()).filter(|text| text.starts_with("import"));
    for (runtime, flag) in [("python", "-"), ("node", "--input-type=module")] {
        assert_has(
            run(program(runtime).arg(flag).current_dir(in_tools("clients")), programs.next().unwrap()).unwrap(),
            "The orders tool.",
        );
    }
}
