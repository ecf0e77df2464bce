//! What the console shows of requests that have run or ended, and of several at once.

use axum::http::StatusCode;
use tempfile::TempDir;

use super::story::TYPED;
use crate::console::{Person, page_in};
use crate::harness::*;

struct Scene {
    served: Served,
    agent: Endpoint,
    alice: Person,
    bob: Person,
    _provider: Provider,
    _data: TempDir,
}

async fn start() -> Scene {
    let provider = Provider::start().await;
    let data = TempDir::new().unwrap();
    let mut resources = provider.resources(json!({"risk": {"write": "Approve"}}));
    resources.push(write_tool("refund", json!({"description": format!("{}THE END", "Pays back. ".repeat(40))})));
    let served = Served::start_with(&resources, &[&format!("--data={}", data.path().display())]).await;
    let bob = Person::sign_in(&provider, &served.acme, json!({"sub": "bob", "roles": ["toolberth:approve"]})).await;
    let alice = Person::sign_in(&provider, &served.acme, json!({"sub": "alice"})).await;
    let app = Application::register(&served.acme).await;
    let agent = app.caller(&app.sign_in().await);
    Scene { served, agent, alice, bob, _provider: provider, _data: data }
}

impl Scene {
    async fn park(&self, arguments: Value) -> String {
        page_in(self.agent.call("refund", arguments).await.failure())
    }
}

fn id_of(page: &str) -> &str {
    page.rsplit('/').next().unwrap()
}

#[tokio::test]
async fn a_page_tells_how_the_call_ended_and_both_people_find_it_in_the_trail() {
    let scene = start().await;
    let page = scene.park(json!({})).await;
    let other = scene.park(json!({"undecided": true})).await;
    assert_has(scene.bob.open(&page).await.raw, "This description is cut");
    scene.bob.post(&page, &[("verdict", "approve"), ("reason", TYPED)]).await.location();
    scene
        .bob
        .post(&page, &[("verdict", "approve"), ("reason", "More.")])
        .await
        .assert_refused(409, "Your reason was not recorded");
    scene.served.backend.answer("/refund", StatusCode::FORBIDDEN);
    scene.agent.call("refund", json!({})).await.failure();
    let refused = scene.alice.open(&page).await.raw;
    assert!(
        refused.contains("The service has refused the call (HTTP 403)") && !refused.contains("has not run"),
        "{refused}"
    );

    scene.served.backend.answer("/refund", "paid");
    let answer = scene.agent.call("refund", json!({})).await;
    let record = format!("/audit?call_id={}", answer.body["result"]["_meta"]["toolberth.dev/callId"].as_str().unwrap());
    let trail = |page: &str| format!("/audit?raw=1&request={}", id_of(page));
    for person in [&scene.alice, &scene.bob] {
        let shown = person.open(&page).await.raw;
        for part in ["The call has succeeded", TYPED, &record] {
            assert_has(&shown, part);
        }
        assert_has(person.open("/approvals").await.raw, ">done<");
        eventually("the record", async || person.open(&record).await.raw.contains("Approved by")).await;
        assert_has(person.open(&trail(&page)).await.raw, "Decided by");
    }
    assert!(!scene.alice.open(&trail(&other)).await.raw.contains("Decided by"));
    assert_has(scene.bob.open(&trail(&other)).await.raw, "Nothing matches");
    scene
        .bob
        .open("/approvals/0123456789abcdef-012345")
        .await
        .assert_refused(404, "/audit?request=0123456789abcdef-012345");
}

#[tokio::test]
async fn the_reason_for_a_withdrawal_reaches_the_agent() {
    let scene = start().await;
    let page = scene.park(json!({})).await;
    scene.alice.post(&page, &[("verdict", "withdraw"), ("reason", TYPED)]).await.location();
    assert_has(scene.agent.call("refund", json!({})).await.failure(), &format!("Their reason: \"{TYPED}\""));
}

#[tokio::test]
async fn run_it_now_on_a_request_that_has_ended_says_so_and_files_no_new_one() {
    let Scene { alice, bob, served, _provider, _data, .. } = start().await;
    let asked = alice.post("/tools/refund", &[("json", "{}"), ("agreed", "1")]).await;
    let page = page_in(asked.location());
    for verdict in ["approve", "withdraw"] {
        let shown = alice.open(&page).await;
        let person = if verdict == "approve" { &bob } else { &alice };
        person.post(&page, &[("verdict", verdict)]).await.location();
        if verdict == "withdraw" {
            let fields = ["json", "agreed", "request"].map(|name| (name, shown.field(name)));
            alice.post("/tools/refund", &fields).await.assert_refused(409, "withdrawn by");
        }
    }
    assert_has(bob.open("/approvals").await.raw, "Nothing waits for you");
    assert!(served.backend.seen().is_empty());
}

#[tokio::test]
async fn several_requests_are_shown_whole_and_answered_each_on_its_own() {
    let scene = start().await;
    let mut ids = Vec::new();
    for word in ["FIRST", "SECOND", "THIRD", "FOURTH"] {
        ids.push(id_of(&scene.park(json!({"word": word})).await).to_owned());
    }
    let withdraw = async |id: &str| scene.alice.post(&format!("/approvals/{id}"), &[("verdict", "withdraw")]).await;
    withdraw(&ids[3]).await;
    let query = format!("/approvals/review?id={}", ids.join("&id="));
    let review = scene.bob.open(&query).await;
    for part in ["FIRST", "SECOND", "THIRD", "Approve these 3", "is left out"] {
        assert_has(&review.raw, part);
    }
    assert!(!scene.alice.open(&query).await.raw.contains("Approve these"));

    withdraw(&ids[1]).await;
    let form = [("ids", review.field("ids")), ("verdict", "approve")];
    assert_has(scene.alice.post("/approvals/review", &form).await.raw, "0 of 3 decided");
    let answered = scene.bob.post("/approvals/review", &form).await.raw;
    assert!(answered.contains("2 of 3 decided") && answered.contains("withdrawn by"), "{answered}");
    eventually("two records", async || scene.served.process.stdout.count(r#""outcome":"approved""#) == 2).await;

    let too_many = (0..21).map(|number| number.to_string()).collect::<Vec<_>>().join(" ");
    scene
        .bob
        .post("/approvals/review", &[("ids", &too_many), ("verdict", "approve")])
        .await
        .assert_refused(400, "1 to 20");
}

#[tokio::test]
async fn the_page_of_arguments_with_very_many_values_is_whole_and_not_much_longer_than_they_are() {
    let scene = start().await;
    let nested = (0..20).fold(json!([vec![0; 30_000], ["THE LAST"]]), |inner, _| json!([inner]));
    let shown = scene.bob.open(&scene.park(json!({"items": nested})).await).await.raw;
    assert!(shown.contains("THE LAST") && shown.len() < 200_000, "{} bytes", shown.len());
}
