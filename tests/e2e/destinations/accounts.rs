//! `auth.mode: User`, at a destination that a test can steer.

use std::collections::HashMap;

use axum::Json;
use axum::http::StatusCode;
use futures::future::join_all;

use super::{at_forge, forge, link_in};
use crate::console::Person;
use crate::harness::*;

pub const PAGE: &str = "/accounts/forge";

pub struct Scene {
    pub served: Served,
    pub login: Provider,
    pub outside: Provider,
}

/// `changes` are to the destination.
pub fn resources(login: &Provider, outside: &Provider, changes: Value) -> Vec<Value> {
    let oauth = sign_in(
        json!({"authorizationUrl": format!("{}/authorize", outside.url), "tokenUrl": format!("{}/token", outside.url)}),
    );
    let granting =
        merged(forge(&outside.url, merged(json!({"oauth": oauth}), changes)), json!({"risk": {"write": "Approve"}}));
    let tools = [
        at_forge("issues", "User", json!({"backend": {"timeout": "10m", "http": {"poll": true}}})),
        at_forge("close", "User", json!({"backend": {"http": {"method": "POST"}}})),
    ];
    [login.resources(granting), tools.to_vec()].concat()
}

impl Person {
    /// Presses the button, and gives the URL to which the destination sends the browser back.
    pub async fn reach_link_callback(&self) -> String {
        Visitor::default().open(self.post(PAGE, &[]).await.location()).await.headers["location"]
            .to_str()
            .unwrap()
            .to_owned()
    }

    /// The parameters with which the button would send the browser to the destination.
    pub async fn link_parameters(&self) -> HashMap<String, String> {
        query_of(self.post(PAGE, &[]).await.location())
    }

    pub async fn link(&self) {
        assert_has(self.browser.clone().follow(&self.reach_link_callback().await).await.raw, "Link forge again");
    }
}

impl Scene {
    pub async fn start() -> Self {
        let login = Provider::start().await;
        let outside = Provider::start().await;
        Self { served: Served::start(&resources(&login, &outside, json!({}))).await, login, outside }
    }

    /// Replaces the destination with one that has these changes.
    pub async fn change(&self, changes: Value) {
        self.served.reload(&resources(&self.login, &self.outside, changes)).await;
    }

    /// The person in the console, and their agent.
    pub async fn person(&self, name: &str) -> (Person, Endpoint) {
        let agent = self.served.acme.with_claims(json!({"iss": self.login.url, "sub": name}));
        (Person::sign_in(&self.login, &self.served.acme, json!({"sub": name})).await, agent)
    }

    pub async fn record(&self, outcome: &str) -> Value {
        serde_json::from_str(&self.served.process.stdout.find(&format!(r#""outcome":"{outcome}""#)).await).unwrap()
    }
}

#[tokio::test]
async fn a_person_links_calls_and_unlinks_and_no_token_is_ever_shown() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let (_, other_agent) = scene.person("bo").await;
    scene.outside.server.on("/issues", async |seen| seen.bearer().to_owned());
    // The link comes before any approver is troubled.
    let link = link_in(&agent.call("close", json!({})).await);
    assert!(!link.contains("ann") && link != link_in(&other_agent.call("issues", json!({})).await));
    assert_has(ann.browser.clone().open(&link).await.raw, "Not linked");
    ann.link().await;
    let token = scene.outside.state().last_access_token.clone();
    assert_eq!(agent.call("issues", json!({})).await.success(), "[redacted]");
    assert_eq!(scene.outside.server.last().bearer(), token);
    assert_has(agent.call("close", json!({})).await.failure(), "a second person must approve");
    link_in(&other_agent.call("issues", json!({})).await);

    let page = ann.open("/account").await.raw;
    assert_has(&page, "Unlink forge");
    ann.post(&format!("{PAGE}/unlink"), &[]).await.location();
    assert_eq!(link_in(&agent.call("issues", json!({})).await), link);
    for outcome in ["account_linked", "account_unlinked"] {
        let record = scene.record(outcome).await;
        assert_eq!([&record["event"], &record["caller"], &record["destination"]], ["account", "ann", "forge"]);
    }
    assert_eq!(scene.record("awaiting_link").await["decision"], "deferred");
    assert_has(scene.served.metrics().await, r#"toolberth_account_events_total{outcome="account_linked"} 1"#);
    let process = &scene.served.process;
    assert!(!page.contains(&token) && process.stdout.count(&token) + process.stderr.count(&token) == 0);

    let robot = scene.served.acme.with_claims(json!({"iss": scene.login.url, "gty": "client-credentials"}));
    assert_has(robot.call("issues", json!({})).await.failure(), "no person who can sign in");
}

#[tokio::test]
async fn a_link_and_its_callback_work_only_for_their_own_person_and_browser_and_only_once() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let (bo, other_agent) = scene.person("bo").await;
    let (elsewhere, _) = scene.person("ann").await;
    let forwarded = bo.browser.clone().open(&link_in(&agent.call("issues", json!({})).await)).await;
    assert!(forwarded.status == 403 && !forwarded.raw.contains("Link forge"));
    assert_eq!(scene.record("link_refused").await["caller"], "bo");
    ann.send(without_redirects().post(format!("{}{PAGE}", ann.console)))
        .await
        .assert_refused(403, "not the console's own");

    let callback = ann.reach_link_callback().await;
    let _ = bo.reach_link_callback().await;
    for (person, url) in
        [(&bo, callback.clone()), (&elsewhere, callback.clone()), (&ann, callback.replace("state=", "state=x"))]
    {
        person.browser.clone().open(&url).await.assert_refused(403, "belongs to no attempt of yours");
    }
    assert!(scene.outside.requests_to("/token").is_empty());
    for caller in [&agent, &other_agent] {
        link_in(&caller.call("issues", json!({})).await);
    }
    ann.browser.clone().open(&callback).await.location();
    ann.browser.clone().open(&callback).await.assert_refused(403, "Your account is linked already");
    agent.call("issues", json!({})).await.success();
}

#[tokio::test]
async fn a_person_who_must_link_to_try_a_tool_gets_its_form_back_as_they_left_it() {
    let scene = Scene::start().await;
    let (ann, _) = scene.person("ann").await;
    let asked = ann.post("/tools/issues", &[("json", "{ }")]).await;
    let fields = ["tool", "json"].map(|name| (name, asked.field(name)));
    let back = Visitor::default().open(ann.post(PAGE, &fields).await.location()).await;
    let page = ann.browser.clone().open(back.headers["location"].to_str().unwrap()).await.raw;
    assert!(page.contains("is linked. The call has not run yet.") && page.contains("{ }</textarea>"), "{page}");
}

#[tokio::test]
async fn a_client_that_opens_pages_is_sent_there_and_its_call_waits_for_the_link() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let call = |action: Option<&str>| {
        let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {"url": {}}}});
        let answers =
            json!({"inputResponses": action.map(|action| json!({"toolberth.dev/linkAccount": {"action": action}}))});
        send(agent.request("tools/call", merged(json!({"name": "issues", "arguments": {}, "_meta": meta}), answers)))
    };
    let asked = call(None).await.body["result"]["inputRequests"]["toolberth.dev/linkAccount"]["params"].take();
    assert_eq!([&asked["mode"], &asked["url"]], ["url", &link_in(&call(Some("decline")).await)]);
    let waiting = tokio::spawn(call(Some("accept")));
    ann.link().await;
    waiting.await.unwrap().success();
}

#[tokio::test]
async fn a_token_is_refreshed_once_survives_an_outage_and_ends_with_the_grant() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let outside = &scene.outside;
    let link_briefly = async || {
        outside.state().token_answer = json!({"expires_in": 1});
        ann.link().await;
        outside.state().token_answer = json!({});
    };
    let says = async |words: &str| agent.call("issues", json!({})).await.raw.contains(words);

    link_briefly().await;
    eventually("a refresh", async || {
        for answer in join_all((0..10).map(|_| agent.call("issues", json!({})))).await {
            answer.success();
        }
        outside.requests_to("/token").len() > 1
    })
    .await;
    assert_eq!(outside.requests_to("/token").len(), 2);

    link_briefly().await;
    outside.state().failing.insert("/token", 503);
    eventually("the outage", async || says("Try again later").await).await;
    outside.state().failing.clear();
    let own = outside.clone();
    outside.server.answer("/token", Json(json!({"error": "bad_client_secret"})));
    eventually("a refusal that is not about the grant", async || says("an administrator must check").await).await;
    for code in ["unauthorized_client", "access_denied"] {
        outside.server.answer("/token", (StatusCode::BAD_REQUEST, Json(json!({"error": code}))));
        eventually("a refusal that may be about everyone", async || says(&format!("({code}). Do not retry")).await)
            .await;
    }
    outside.server.on("/token", move |seen| std::future::ready(own.answer("/token", &seen)));
    eventually("its end", async || says(r#""isError":false"#).await).await;

    link_briefly().await;
    outside.state().failing.insert("/token", 400);
    eventually("a new link", async || says("is not linked").await).await;
    assert_has(scene.record("account_revoked").await["reason"].to_string(), "invalid_grant");
}

#[tokio::test]
async fn a_token_that_is_rejected_before_its_time_is_renewed_or_asks_for_a_new_link() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let (bo, other_agent) = scene.person("bo").await;
    ann.link().await;
    bo.link().await;
    scene.outside.server.answer("/issues", StatusCode::UNAUTHORIZED);
    assert_has(agent.call("issues", json!({})).await.raw, "they can link again at");
    eventually("a renewal", async || agent.call("issues", json!({})).await.raw.contains("has now been renewed")).await;
    scene.outside.state().failing.insert("/token", 503);
    eventually("the outage", async || other_agent.call("issues", json!({})).await.raw.contains("Try again later"))
        .await;
    scene.outside.state().failing.insert("/token", 400);
    eventually("a new link", async || other_agent.call("issues", json!({})).await.raw.contains("is not linked")).await;
}

#[tokio::test]
async fn old_tokens_never_go_to_a_new_url_token_endpoint_or_client() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    let new = Backend::start().await;
    ann.link().await;
    for (changes, is_still_linked) in [
        (json!({"url": new.url()}), false),
        (json!({"url": format!("{}/other", scene.outside.url)}), false),
        (json!({"oauth": {"tokenUrl": new.url()}}), false),
        (json!({"oauth": {"clientId": "other"}}), false),
        (json!({"oauth": {"resource": "api://other"}}), false),
        (json!({"oauth": {"resource": ""}}), true),
        (json!({"url": format!("{}/", scene.outside.url), "reads": ["POST /search"]}), true),
    ] {
        scene.change(changes).await;
        assert_eq!(agent.call("issues", json!({})).await.raw.contains("is not linked"), !is_still_linked);
        assert_has(ann.open(PAGE).await.raw, "Unlink forge");
    }
    assert!(new.seen().iter().all(|seen| seen.method == "GET" && seen.header("authorization").is_none()));
}

#[tokio::test]
async fn metadata_that_would_misdirect_a_token_is_refused() {
    let scene = Scene::start().await;
    let server = Backend::start().await;
    let ann = scene.person("ann").await.0;
    let url = server.url();
    let discovered = json!({"url": format!("{url}/mcp"), "oauth": {"authorizationUrl": null, "tokenUrl": null}});
    scene.change(discovered).await;
    server.answer(
        "/mcp",
        (StatusCode::UNAUTHORIZED, [("www-authenticate", format!(r#"Bearer resource_metadata="{url}/about""#))]),
    );
    let publish = |of_resource: Value, of_server: Value| {
        let resource = json!({"resource": format!("{url}/mcp"), "authorization_servers": [format!("{url}/id")]});
        server.answer("/about", Json(merged(resource, of_resource)));
        let endpoints = json!({
            "issuer": format!("{url}/id"), "code_challenge_methods_supported": ["S256"],
            "authorization_endpoint": format!("{}/authorize", scene.outside.url), "token_endpoint": format!("{}/token", scene.outside.url),
        });
        server.answer("/id/.well-known/openid-configuration", Json(merged(endpoints, of_server)));
    };
    for (of_resource, of_server, words) in [
        (json!({"resource": format!("{}/mcp", scene.outside.url)}), json!({}), "another resource"),
        (json!({"resource": format!("{url}/m")}), json!({}), "another resource"),
        (json!({"authorization_servers": [scene.outside.url]}), json!({}), "on another host without TLS"),
        (json!({}), json!({"issuer": scene.outside.url}), "another issuer"),
        (json!({}), json!({"code_challenge_methods_supported": null}), "PKCE"),
        (json!({}), json!({"authorization_endpoint": "javascript:alert(1)"}), "PKCE"),
    ] {
        publish(of_resource, of_server);
        assert_has(ann.post(PAGE, &[]).await.raw, words);
    }
    for (promises_issuer, parameter, words) in [
        (false, "&iss=other", "another issuer"),
        (true, "", "another issuer"),
        (false, "", "on another host without TLS"),
    ] {
        publish(json!({}), json!({"authorization_response_iss_parameter_supported": promises_issuer}));
        assert_has(ann.browser.clone().open(&(ann.reach_link_callback().await + parameter)).await.raw, words);
    }
    assert!(scene.outside.requests_to("/token").is_empty());
}

#[tokio::test]
async fn a_wait_for_accepted_work_ends_with_a_link_when_the_account_is_unlinked() {
    let scene = Scene::start().await;
    let (ann, agent) = scene.person("ann").await;
    ann.link().await;
    scene.outside.server.answer("/issues", (StatusCode::ACCEPTED, [("location", "/jobs/1")]));
    scene.outside.server.answer("/jobs/1", StatusCode::ACCEPTED);
    let call = tokio::spawn(send(agent.call_request("issues", json!({}))));
    eventually("a question", async || !scene.outside.requests_to("/jobs/1").is_empty()).await;
    ann.post(&format!("{PAGE}/unlink"), &[]).await.location();
    eventually("the wait to end", async || call.is_finished()).await;
    assert_has(call.await.unwrap().raw, &format!("/console{PAGE}"));
}
