//! The form that tries a tool, and the pages that lead to it.

use super::Person;
use crate::harness::*;
use crate::sign_in::Scene;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn an_issue_with_line_breaks_and_a_file_reaches_gitea_as_entered_and_only_once() {
    let (gitea, provider) = (Gitea::start().await, Provider::start().await);
    let auth = json!({"mode": "Secret", "secret": {"name": "gitea", "key": "value"}});
    let tools = json!({
        "service": {"name": "gitea", "port": null}, "openapi": {"path": "/swagger.v1.json"}, "refreshEvery": null,
        "include": [{"operations": ["issueCreateIssue*"]}], "template": {"backend": {"auth": auth}},
    });
    let resources =
        [provider.resources(json!({})), vec![secret("support", "gitea", &gitea.admin_token), set("gitea", tools)]];
    let served = Served::start_with(&resources.concat(), &[&format!("--service=gitea={}", gitea.address)]).await;
    let read =
        async |url: &str| http().get(url).bearer_auth(&gitea.admin_token).send().await.unwrap().bytes().await.unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let (file, content) = (folder.path().join("Maße 1.png"), (0..=255).cycle().take(400_000).collect::<Vec<u8>>());
    std::fs::write(&file, &content).unwrap();
    let body = "\nThe seal leaks:\n\n  - at 5 bar & up\n  - <b>always</b>\n";

    for (index, screen) in [("1", "desktop"), ("2", "phone")] {
        let mut browser = Browser::start();
        if screen == "phone" {
            browser.use_a_phone().await;
        }
        browser.open(&served.acme.beside("/console/tools/issueCreateIssue")).await;
        let fields = json!({"owner": "owner", "repo": "plan", "title": screen, "body": body, "labels": "[1,]"});
        assert_has(browser.submit(fields, "Review").await, "This is not valid JSON: trailing comma");
        browser.submit(json!({"labels": "[]"}), "Review").await;
        assert_has(browser.press("Run issueCreateIssue").await, "HTTP 404");
        assert!(browser.values().await.contains(&body.into()));
        assert_has(browser.press("Review").await, "It has not run yet");
        browser.press("Change it").await;
        browser.submit(json!({"repo": "plans"}), "Review").await;
        assert_has(browser.press("Run issueCreateIssue").await, "The call has succeeded");
        browser.back().await;
        assert_has(browser.reload().await, "You have run issueCreateIssue already");
        assert_has(browser.press("Show its result").await, "It was not run again");

        browser.open(&served.acme.beside("/console/tools/issueCreateIssueAttachment")).await;
        browser.choose_file("attachment", &file).await;
        let review = browser.submit(json!({"owner": "owner", "repo": "plans", "index": index}), "Review").await;
        assert!(review.contains("Maße 1.png (image/png, ") && review.len() < 1000, "{review:.1000}");
        browser.back().await;
        assert!(browser.values().await.contains(&"plans".into()));
        browser.choose_file("attachment", &file).await;
        browser.press("Review").await;
        assert_has(browser.press("Change it").await, "Chosen: Maße 1.png");
        browser.press("Review").await;
        assert_has(browser.press("Run issueCreateIssueAttachment").await, "The call has succeeded");
        browser.inspect("file-sent").await;

        let issues: Value =
            serde_json::from_slice(&read(&format!("http://{}/api/v1/repos/owner/plans/issues", gitea.address)).await)
                .unwrap();
        let (issue, asset) = (&issues[0], &issues[0]["assets"][0]);
        assert_eq!(
            json!([issue["number"].to_string(), issue["title"], issue["body"], asset["name"]]),
            json!([index, screen, body, "Maße 1.png"])
        );
        assert!(read(asset["browser_download_url"].as_str().unwrap()).await == content);
    }
}

async fn start(tools: &[Value]) -> (Scene, Person) {
    let scene = Scene::with(json!({}), tools).await;
    let person = Person::sign_in(&scene.provider, &scene.served.acme, json!({})).await;
    (scene, person)
}

#[tokio::test]
async fn a_field_has_its_example_and_its_error_and_a_password_is_not_shown() {
    let lines = json!({"type": "array", "items": {"type": "object", "properties": {"count": {"type": "integer"}}}});
    let properties = json!({"lines": lines, "pin": {"type": "string", "format": "password"}, "n": {"type": "integer"}});
    let (_scene, person) = start(&[write_tool("pay", json!({"inputSchema": {"properties": properties}}))]).await;
    let form = person.open("/tools/pay").await.raw;
    assert!(form.contains("[{&quot;count&quot;:1}]") && form.contains(r#"type="password""#), "{form}");
    let named = |name: &str| format!("argument.{}", hex::encode(name));
    let wrong = person.post("/tools/pay", &[(&named("n"), "x")]).await.raw;
    assert_has(&wrong, r#"value="x" autocapitalize="off" aria-invalid="true""#);
    let review = person.post("/tools/pay", &[(&named("pin"), "hunter2")]).await.raw;
    assert!(review.contains("••••") && !review.contains("<bdi>hunter2"), "{review}");
}

#[tokio::test]
async fn tools_are_counted_by_tag_and_view_and_a_mistyped_name_or_address_leads_somewhere() {
    let tools = [
        tool("wages", json!({"name": "getWages", "scopes": ["hr"]})),
        write_tool("pay", json!({"description": "Call getWages first.", "tags": ["money"]})),
    ];
    let (_scene, person) = start(&tools).await;
    assert_has(person.open("/tools").await.raw, ">2 tools<");
    assert_has(person.open("/tools?tag=money").await.raw, ">1 tool<");
    assert_has(person.open("/tools?q=getWages").await.raw, "See whether you can use getWages");
    assert!(person.open("/tools/GETWAGES").await.location().ends_with("/tools/getWages"));
    let connect = person.open("/connect").await.raw;
    assert!(
        connect.contains(r#"href="?view=read""#) && connect.contains(">1 tool<") && connect.contains(">2 tools<"),
        "{connect}"
    );
    person.open("/tols").await.assert_refused(404, "go to the console");
}
