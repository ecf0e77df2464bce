//! OpenAPI documents as people really write and save them.

use super::openapi::{document, everything, import, in_config_map, sent, serving};
use crate::harness::*;

#[test]
fn an_import_prints_more_tools_than_a_set_may_have() {
    let api = document((0..1001).map(|number| (format!("/t{number}"), json!({"get": {}}))).collect(), json!({}));
    assert_eq!(import(&api.to_string()).unwrap().matches("kind: AgentTool\n").count(), 1001);
    let as_set = documents(&[acme(), service("orders", json!({})), in_config_map(&api), everything(json!({}))]);
    assert_has(run(toolberth().args(["check", "-f", "/dev/stdin"]), &as_set).unwrap_err(), "a set may have 1000");
}

const YAML: &str = "openapi: 3.0.3
paths:
  /orders:
    get:
      summary: First.
      parameters:
        - {name: n, in: query, schema: {type: integer, maximum: 9}}
";

#[test]
fn a_number_beyond_64_bits_costs_no_operation() {
    for number in ["18446744073709552000", "-18446744073709552000", &"9".repeat(60), ".inf", "1e999"] {
        assert_has(import(&YAML.replace("maximum: 9", &format!("maximum: {number}"))).unwrap(), "plans_get_orders");
    }
    assert_has(import(&YAML.replace("maximum: 9", "maximum: 18446744073709552000")).unwrap(), "maximum: 1.8446744");
}

#[test]
fn of_a_key_that_stands_twice_the_last_counts_in_a_document_but_a_manifest_is_refused() {
    assert_has(import(&format!("{YAML}      summary: Second.\n")).unwrap(), "description: Second.");
    let manifest = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a, name: b}";
    assert_has(run(toolberth().args(["check", "-f", "/dev/stdin"]), manifest).unwrap_err(), "duplicate key");
}

#[test]
fn what_copying_does_to_a_document_is_named_with_its_line() {
    let api = document(json!({"/orders": {"get": {}}}), json!({}));
    for (text, words) in [
        (format!("// generated\n{api:#}"), "line 1 has a comment"),
        (format!("/* generated */\n{api}"), "line 1 has a comment"),
        (format!("{api:#}").replace("\"3.0.3\",", "\"3.0.3\", // the version: 3"), "line 2 has a comment"),
        (format!("```yaml\n{YAML}```\n"), "line 1 is a Markdown fence"),
        (format!("Here it is:\n\n```json\n{api}\n```\n"), "line 3 is a Markdown fence"),
        (YAML.replace("  /orders", "\t/orders"), "line 3 is indented with a tab"),
        (YAML.replace("      summary", "\u{a0}\u{a0}summary"), "line 5 is indented with a no-break space"),
        (YAML.replace("  /orders", "\u{a0}\u{a0}/orders"), "line 3 is indented with a no-break space"),
    ] {
        assert_has(import(&text).unwrap_err(), words);
    }
    let prose = YAML.replace("First.", "|\n        \u{a0}a\n        ```\n        // b\n        \tc");
    import(&prose).unwrap();
}

#[test]
fn what_copying_does_to_a_manifest_is_named_too() {
    let manifest = "```yaml\napiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n```";
    assert_has(run(toolberth().args(["check", "-f", "/dev/stdin"]), manifest).unwrap_err(), "a Markdown fence");
}

#[tokio::test]
async fn an_operation_that_is_a_reference_is_followed_within_the_document_and_otherwise_skipped() {
    let get = json!({"operationId": "getOrder", "parameters": [{"name": "full", "in": "query", "schema": {}}]});
    let item = json!({"get": {"$ref": "#/x-operations/get"}, "put": {"$ref": "./ops/put.yaml"}});
    let api = document(json!({"/orders/{id}": item}), json!({"x-operations": {"get": get}}));
    let served = serving(api.clone(), json!({})).await;
    assert_eq!(served.acme.names().await, ["getOrder"]);
    assert_eq!(sent(&served, "getOrder", json!({"id": "7", "full": true})).await.target, "/orders/7?full=true");
    served.process.stderr.find("skipped PUT /orders/{id}: $ref ./ops/put.yaml points outside the document").await;
    let by_marks = serving(api, json!({"include": null})).await;
    by_marks.process.stderr.find("PUT /orders/{id} is skipped: $ref ./ops/put.yaml points outside").await;
}

#[test]
fn a_document_whose_paths_all_lie_in_other_files_says_so() {
    let api = document(json!({"/a": {"$ref": "./paths/a.yaml"}}), json!({}));
    assert_has(import(&api.to_string()).unwrap_err(), "bundle it into one file. The path /a is skipped: $ref ./paths");
}

#[tokio::test]
async fn nothing_that_openapi_3_2_adds_vanishes() {
    let whole_query = |id: &str, media_type: &str| {
        let content = json!({media_type: {"schema": {"type": "object", "properties": {"a": {}, "b": {}}}}});
        json!({"operationId": id, "parameters": [{"name": "q", "in": "querystring", "required": true, "content": content}]})
    };
    let item = json!({
        "get": whole_query("form", "application/x-www-form-urlencoded"),
        "delete": whole_query("json", "application/json"),
        "query": {},
        "additionalOperations": {"COPY": {}},
    });
    let served = serving(document(json!({"/a": item}), json!({"openapi": "3.2.0"})), json!({})).await;
    assert_eq!(served.acme.names().await, ["form"]);
    assert_eq!(sent(&served, "form", json!({"q": {"a": 1, "b": "x y"}})).await.target, "/a?a=1&b=x%20y");
    for words in [
        "skipped json: its whole query string is q, which is no form",
        "skipped QUERY /a: QUERY is not a method",
        "skipped COPY /a: COPY is not a method that tools use (at #/paths/~1a/additionalOperations/COPY)",
    ] {
        served.process.stderr.find(words).await;
    }
}
