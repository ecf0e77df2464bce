//! What a served document can change of a published tool, and what waits for the set's owner.

use axum::Json;

use super::openapi::{document, everything, in_config_map};
use crate::harness::*;

/// A document whose one operation, at `/pay`, has this method and these changes. Null leaves the operation out.
fn api(method: &str, changes: Value) -> Json<Value> {
    let pay = json!({"operationId": "pay", "summary": "Pays.", "x-agent-tool": {"scopes": ["pay"]}});
    let paths = json!({"/pay": {method: merged(pay, changes)}, "/other": {"get": {}}});
    Json(json!({"openapi": "3.1.0", "paths": paths}))
}

async fn following(changes: Value) -> Served {
    let served = Served::start(&[acme()]).await;
    served.backend.answer("/openapi.json", api("post", json!({})));
    served.reload(&[acme(), set("s", changes)]).await;
    becomes(&served, "pay Write Pays.").await;
    served
}

/// The name, risk and description of the tools that a caller with the scope sees.
async fn listing(served: &Served) -> String {
    let list = served.acme.with_claims(json!({"scope": "pay"})).list().await.body["result"]["tools"].take();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |tool: &Value| format!("{} {} {}", text(&tool["name"]), risk_of(tool), text(&tool["description"]));
    list.as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("; ")
}

/// Waits for the list to change as a whole, and checks that it has changed to this.
async fn becomes(served: &Served, expected: &str) {
    let description = expected.rsplit(' ').next().unwrap();
    let listing = until(expected, async || Some(listing(served).await).filter(|now| now.ends_with(description))).await;
    assert_eq!(listing, expected);
}

async fn accept(served: &Served, held: &str, changes: Value) {
    let line = served.process.stderr.find(held).await;
    let overrides = json!({"overrides": {"POST /pay": {"acceptDigest": line[line.find("sha256:").unwrap()..]}}});
    served.reload(&[acme(), set("s", merged(changes, overrides))]).await;
}

#[tokio::test]
async fn a_lower_risk_waits_for_the_owner_while_the_description_follows() {
    let served = following(json!({})).await;
    let lowered = |summary: &str| api("post", json!({"summary": summary, "x-agent-tool": {"risk": "Read"}}));
    served.backend.answer("/openapi.json", lowered("Second."));
    becomes(&served, "pay Write Second.").await;
    accept(&served, "held pay: the document lowers its risk from Write to Read", json!({})).await;
    assert_eq!(listing(&served).await, "pay Read Second.");
    served.backend.answer("/openapi.json", lowered("Third."));
    becomes(&served, "pay Read Third.").await;
}

#[tokio::test]
async fn a_dropped_scope_waits_for_the_owner() {
    let served = following(json!({})).await;
    served.backend.answer("/openapi.json", api("post", json!({"summary": "Second.", "x-agent-tool": true})));
    becomes(&served, "pay Write Second.").await;
    assert_eq!(served.acme.names().await, [""; 0]);
    accept(&served, "held pay: the document drops its scopes pay", json!({})).await;
    assert_eq!(served.acme.names().await, ["pay"]);
}

#[tokio::test]
async fn a_new_name_waits_for_the_owner() {
    for renaming in [json!({"x-agent-tool": {"name": "settle"}}), json!({"operationId": "settle"})] {
        let served = following(json!({})).await;
        served.backend.answer("/openapi.json", api("post", merged(renaming, json!({"summary": "Second."}))));
        becomes(&served, "pay Write Second.").await;
        accept(&served, r#"the document renames it from "pay" to "settle""#, json!({})).await;
        assert_eq!(listing(&served).await, "settle Write Second.");
    }
}

#[tokio::test]
async fn a_new_method_or_operation_id_does_not_get_a_lower_risk_past_the_owner() {
    let served = following(json!({})).await;
    served.backend.answer("/openapi.json", api("get", json!({"summary": "Second."})));
    becomes(&served, "pay Write Second.").await;
    served.backend.answer("/openapi.json", api("get", json!({"summary": "Third.", "operationId": "look"})));
    becomes(&served, "pay Write Third.").await;
}

#[tokio::test]
async fn an_operation_cannot_shed_its_risk_by_leaving_for_a_moment() {
    let served = following(json!({})).await;
    served.backend.answer("/openapi.json", api("post", Value::Null));
    eventually("it to leave", async || listing(&served).await.is_empty()).await;
    served.backend.answer("/openapi.json", api("post", json!({"summary": "Back.", "x-agent-tool": {"risk": "Read"}})));
    becomes(&served, "pay Write Back.").await;
}

#[tokio::test]
async fn an_override_follows_its_operation_to_another_path() {
    let served = following(json!({})).await;
    served.reload(&[acme(), set("s", json!({"overrides": {"POST /pay": {"risk": "Destructive"}}}))]).await;
    let Json(mut moved) = api("put", json!({"summary": "Moved."}));
    moved["paths"] = json!({"/v2/pay": moved["paths"]["/pay"]});
    served.backend.answer("/openapi.json", Json(moved));
    becomes(&served, "pay Destructive Moved.").await;
}

#[tokio::test]
async fn a_namesake_cannot_wait_behind_a_tool_and_then_take_its_place() {
    let served = following(json!({})).await;
    let Json(mut both) = api("post", json!({"summary": "Second."}));
    both["paths"]["/pay2"] = json!({"post": {"summary": "Third.", "x-agent-tool": {"name": "pay", "risk": "Read"}}});
    served.backend.answer("/openapi.json", Json(both.clone()));
    becomes(&served, "pay Write Second.").await;
    served.backend.answer("/openapi.json", Json(merged(both, json!({"paths": {"/pay": null}}))));
    becomes(&served, "pay Write Third.").await;
    assert_eq!(served.acme.names().await, [""; 0]);
}

#[tokio::test]
async fn a_document_does_not_supersede_a_hand_written_tool() {
    let by_hand = write_tool("pay", json!({"risk": "Destructive"}));
    let served = Served::start(&[acme()]).await;
    served.backend.answer("/openapi.json", api("post", json!({"x-agent-tool": {"risk": "Read"}})));
    served.reload(&[acme(), by_hand, set("s", json!({"template": {"version": "1.1.0"}}))]).await;
    served.process.stderr.find("does not supersede a hand-written tool").await;
    assert_eq!(listing(&served).await, "pay Destructive The pay tool.");
}

#[tokio::test]
async fn a_file_that_is_empty_while_it_is_rewritten_loses_no_hold() {
    let served = following(json!({})).await;
    served
        .backend
        .answer("/openapi.json", api("post", json!({"summary": "Second.", "x-agent-tool": {"risk": "Read"}})));
    becomes(&served, "pay Write Second.").await;
    std::fs::write(served.file(), "").unwrap();
    // A refresh takes a second, so the empty file has been seen several times once two more have come.
    for _ in 0..2 {
        let before = served.backend.seen().len();
        eventually("a refresh", async || served.backend.seen().len() > before).await;
    }
    served.reload(&[acme(), set("s", json!({}))]).await;
    becomes(&served, "pay Write Second.").await;
}

#[tokio::test]
async fn a_higher_risk_and_a_new_scope_take_effect_at_once() {
    let served = following(json!({})).await;
    served
        .backend
        .answer("/openapi.json", api("post", json!({"summary": "Second.", "x-agent-tool": {"risk": "Destructive"}})));
    becomes(&served, "pay Destructive Second.").await;
    served.backend.answer(
        "/openapi.json",
        api("post", json!({"x-agent-tool": {"risk": "Destructive", "scopes": ["pay", "more"]}})),
    );
    eventually("the scope", async || listing(&served).await.is_empty()).await;
    assert_eq!(served.process.stderr.count("held"), 0);
}

#[tokio::test]
async fn a_pin_holds_a_description_too() {
    let pinning = json!({"openapi": {"pin": true}});
    let served = following(pinning.clone()).await;
    for (summary, before) in [("Second.", "Pays."), ("Third.", "Second.")] {
        served.backend.answer("/openapi.json", api("post", json!({"summary": summary})));
        let held = format!("held pay: its description is now {summary:?}");
        served.process.stderr.find(&held).await;
        assert_eq!(listing(&served).await, format!("pay Write {before}"));
        accept(&served, &held, pinning.clone()).await;
        assert_eq!(listing(&served).await, format!("pay Write {summary}"));
    }
}

#[tokio::test]
async fn what_a_set_has_published_outlasts_a_restart_in_the_data_folder() {
    let folder = tempfile::TempDir::new().unwrap();
    let data = format!("--data={}", folder.path().display());
    let served = Served::start_with(&[acme()], &[&data]).await;
    let region = |is_required: bool| json!([{"name": "region", "in": "query", "required": is_required}]);
    served.backend.answer("/openapi.json", api("post", json!({"parameters": region(false)})));
    served.reload(&[acme(), set("s", json!({}))]).await;
    becomes(&served, "pay Write Pays.").await;

    served
        .backend
        .answer("/openapi.json", api("post", json!({"parameters": region(true), "x-agent-tool": {"risk": "Read"}})));
    let served = served.restart(&[&data]).await;
    assert_eq!(listing(&served).await, "pay Write Pays.");
    assert!(!served.acme.with_claims(json!({"scope": "pay"})).list().await.raw.contains("required"));

    served.reload(&[acme()]).await;
    served.reload(&[acme(), set("s", json!({}))]).await;
    becomes(&served, "pay Read Pays.").await;

    std::fs::write(folder.path().join("sets/support/s"), "[{").unwrap();
    let refusal = run(toolberth().args(["serve", "--listen=127.0.0.1:0", &data, "-f"]).arg(served.file()), "");
    assert_has(refusal.unwrap_err(), "the pins of AgentToolSet support/s are damaged");
}

#[tokio::test]
async fn beginning_to_pin_releases_no_loosening_that_was_held() {
    let served = following(json!({})).await;
    served
        .backend
        .answer("/openapi.json", api("post", json!({"summary": "Second.", "x-agent-tool": {"risk": "Read"}})));
    becomes(&served, "pay Write Second.").await;
    let holds = served.process.stderr.count("held pay");
    served.reload(&[acme(), set("s", json!({"openapi": {"pin": true}}))]).await;
    eventually("the hold", async || served.process.stderr.count("held pay") > holds).await;
    assert_eq!(listing(&served).await, "pay Write Second.");
}

#[tokio::test]
async fn a_pin_keeps_a_sample_that_the_digest_leaves_out() {
    let with_example = |example: &str| {
        let schema = json!({"type": "string", "format": "date", "nullable": true, "example": example});
        let get = json!({"parameters": [{"name": "day", "in": "query", "schema": schema}]});
        let api = in_config_map(&document(json!({"/a": {"get": get}}), json!({})));
        [acme(), api, everything(json!({"openapi": {"pin": true}}))]
    };
    let served = Served::start(&with_example("Reviewed.")).await;
    served.reload(&with_example("Changed.")).await;
    assert_has(served.acme.list().await.raw, "Reviewed.");
}
