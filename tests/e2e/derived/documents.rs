//! OpenAPI documents as people really write and save them.

use super::openapi::{document, everything, import, in_config_map, listed, sent, serving, with_body};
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
        (YAML.replace("openapi: ", "openapi:\u{a0}"), "line 1 has a no-break space after its colon"),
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

fn getting(parameters: Value) -> Value {
    let parameters: Vec<Value> =
        parameters.as_array().unwrap().iter().map(|own| merged(json!({"in": "query"}), own.clone())).collect();
    document(json!({"/a": {"get": {"operationId": "get", "parameters": parameters}}}), json!({}))
}

#[tokio::test]
async fn a_bound_or_count_that_is_written_as_text_holds() {
    let number = json!({"type": "number", "maximum": "1000", "minimum": "0.5", "exclusiveMinimum": true});
    let text = json!({"type": "string", "maxLength": "3", "minLength": 1.0, "maxItems": "many"});
    let served =
        serving(getting(json!([{"name": "n", "schema": number}, {"name": "s", "schema": text}])), json!({})).await;
    assert_eq!(
        listed(&served, "get").await["inputSchema"]["properties"],
        json!({
            "n": {"type": "number", "maximum": 1000, "exclusiveMinimum": 0.5},
            "s": {"type": "string", "maxLength": 3, "minLength": 1},
        })
    );
    assert_has(served.acme.call("get", json!({"n": 1001})).await.failure(), "maximum of 1000");
}

#[tokio::test]
async fn a_parameter_shows_its_own_example() {
    let parameters = json!([
        {"name": "month", "example": "202603", "schema": {"type": "string", "example": "other"}},
        {"name": "year", "examples": [2026], "schema": {"type": "string", "enum": [2026, 2027]}},
        {"name": "page", "examples": {"first": {"$ref": "#/components/examples/one"}}, "schema": {"type": "integer"}},
    ]);
    let api = merged(getting(parameters), json!({"components": {"examples": {"one": {"value": "1"}}}}));
    let properties = listed(&serving(api, json!({})).await, "get").await["inputSchema"]["properties"].take();
    assert_eq!([&properties["month"]["examples"], &properties["page"]["examples"]], [&json!(["202603"]), &json!([1])]);
    assert_eq!(properties["year"], json!({"type": "string", "enum": ["2026", "2027"], "examples": ["2026"]}));
}

#[tokio::test]
async fn a_renamed_argument_gives_its_original_name_where_the_new_one_says_less() {
    let names = ["名称", "城市", "größe", "price>", "price<", "page[size]"];
    let api = getting(names.map(|name| json!({"name": name, "description": "One.", "schema": {}})).into());
    let properties = listed(&serving(api, json!({})).await, "get").await["inputSchema"]["properties"].take();
    for (name, original) in ["query_", "query__2", "gr_e", "price", "query_price"].into_iter().zip(names) {
        assert_eq!(properties[name]["description"], format!("One. The service calls this `{original}`."));
    }
    assert_eq!(properties["page_size"]["description"], "One.");
}

#[tokio::test]
async fn an_int_or_string_is_sent_as_it_was_given() {
    let ports = json!({"properties": {
        "a": {"type": "string", "format": "int-or-string"},
        "b": {"type": "string", "x-kubernetes-int-or-string": true},
    }});
    let api = document(json!({"/a": {"post": with_body("post", "application/json", ports)}}), json!({}));
    let served = serving(api, json!({})).await;
    assert_eq!(listed(&served, "post").await["inputSchema"]["properties"]["a"], json!({"type": ["integer", "string"]}));
    for arguments in [json!({"a": 8080, "b": "8080"}), json!({"a": "8080", "b": 8080})] {
        assert_eq!(sent(&served, "post", arguments.clone()).await.body, arguments.to_string());
    }
}

#[tokio::test]
async fn a_closed_object_admits_the_fields_of_its_union() {
    let branches = ["a", "b"].map(|name| json!({"properties": {name: {}}, "required": [name]}));
    let field = json!({"additionalProperties": false, "oneOf": branches});
    let post = with_body("post", "application/json", json!({"properties": {"v": field}}));
    let served = serving(document(json!({"/a": {"post": post}}), json!({})), json!({})).await;
    assert_eq!(sent(&served, "post", json!({"v": {"a": 1}})).await.body, r#"{"v":{"a":1}}"#);
}

#[test]
fn an_import_names_every_header_that_an_operation_needs() {
    let api = getting(["A", "B"].map(|name| json!({"name": name, "in": "header", "required": true})).into());
    let printed = import(&api.to_string()).unwrap_err();
    assert!(
        printed.contains("the header A") && printed.contains("the header B") && !printed.contains("--all"),
        "{printed}"
    );
}

#[test]
fn many_spellings_of_one_reference_are_read_as_one() {
    let spelling =
        |bits: usize| -> String { (0..12).map(|place| if bits >> place & 1 == 1 { "%61" } else { "a" }).collect() };
    let references: Value = (0..4096).map(|bits| json!({"$ref": format!("#/{}", spelling(bits))})).collect();
    let api = merged(getting(json!([{"name": "n", "x-more": references[0]}])), json!({spelling(0): references}));
    assert_has(import(&api.to_string()).unwrap(), "plans_get");
}
