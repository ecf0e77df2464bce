//! The tools that OpenAPI documents give, as people really write and save them.

use serde_json::{Value, json};

use crate::sets::{Derivation, import};
use crate::spec::set;

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// `changes` are to a set that includes every operation.
fn derive_with(document: &str, changes: &Value) -> Result<Derivation, String> {
    let spec = json!({
        "tenants": ["t"], "service": {"name": "s", "port": 80}, "openapi": {"path": "/"}, "prefix": "",
        "include": [{"operations": ["*"]}],
    });
    import("s", &set::check(merged(spec, changes)).unwrap(), document.as_bytes())
}

/// The spec of the one tool that the document gives.
fn tool_with(document: &(impl ToString + ?Sized), changes: &Value) -> Value {
    let mut derived = derive_with(&document.to_string(), changes).unwrap();
    assert_eq!(derived.tools.len(), 1, "{:?}", derived.status.skipped);
    derived.tools.pop_first().unwrap().1.spec.value()
}

fn tool(document: &(impl ToString + ?Sized)) -> Value {
    tool_with(document, &json!({}))
}

#[track_caller]
fn assert_refused(document: &str, words: &str) {
    let refusal = derive_with(document, &json!({})).err().unwrap();
    assert!(refusal.contains(words), "expected {words:?} in {refusal:?}");
}

fn document(method: &str, operation: &Value) -> Value {
    json!({"openapi": "3.0.3", "paths": {"/a/b": {method: operation}}})
}

fn as_swagger(document: Value) -> Value {
    merged(document, &json!({"openapi": null, "swagger": "2.0"}))
}

/// A GET with these parameters, which are in the query unless they say otherwise.
fn getting(parameters: &[Value]) -> Value {
    let parameters: Vec<Value> = parameters.iter().map(|own| merged(json!({"in": "query"}), own)).collect();
    document("get", &json!({"parameters": parameters}))
}

fn posting(media_type: &str, schema: &Value) -> Value {
    document("post", &json!({"requestBody": {"required": true, "content": {media_type: {"schema": schema}}}}))
}

fn arguments(document: &Value) -> Value {
    tool(document)["inputSchema"]["properties"].take()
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
    let with_maximum = |number: &str| tool(&YAML.replace("maximum: 9", &format!("maximum: {number}")));
    for number in ["-18446744073709552000", &"9".repeat(60), ".inf", "1e999"] {
        assert_eq!(with_maximum(number)["name"], "get_orders", "{number}");
    }
    assert_eq!(with_maximum("18446744073709552000")["inputSchema"]["properties"]["n"]["maximum"], 2f64.powi(64));
}

#[test]
fn of_a_key_that_stands_twice_the_last_counts() {
    assert_eq!(tool(&format!("{YAML}      summary: Second.\n"))["description"], "Second.");
}

#[test]
fn what_copying_does_to_a_document_is_named_with_its_line() {
    let api = document("get", &json!({}));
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
        assert_refused(&text, words);
    }
    let prose = YAML.replace("First.", "|\n        \u{a0}a\n        ```\n        // b\n        \tc");
    assert_eq!(tool(&prose)["name"], "get_orders");
}

#[test]
fn a_document_that_cannot_be_used_is_refused_with_the_cause() {
    let in_other_files = json!({"openapi": "3.0.3", "paths": {"/a": {"$ref": "./paths/a.yaml"}}});
    for (text, words) in [
        (in_other_files.to_string(), "bundle it into one file. The path /a is skipped: $ref ./paths"),
        (format!("openapi: 3.1.0\na: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(50)), "aliases"),
        ("[".repeat(1 << 20), "nested too deeply"),
        ("<html>".into(), "not a Swagger 2 or OpenAPI 3"),
    ] {
        assert_refused(&text, words);
    }
}

#[test]
fn an_operation_that_cannot_be_served_is_skipped_with_its_reason_and_place() {
    let reference = |level: usize| json!({"$ref": format!("#/components/schemas/S{level}")});
    let doubling =
        (0..40).map(|level| (format!("S{level}"), json!({"allOf": [reference(level + 1), reference(level + 1)]})));
    let components = json!({"components": {"schemas": merged(doubling.collect(), &json!({"S40": {}}))}});
    for (media_type, schema, words) in [
        ("application/xml", json!({"type": "object"}), "and not as application/xml"),
        ("application/json", json!({"$ref": "https://api.invalid/s"}), "nothing is fetched"),
        ("application/json", reference(0), "too large for one tool"),
        ("application/json", json!({"required": ["x".repeat(1 << 20)]}), "too large for one tool"),
    ] {
        let api = merged(posting(media_type, &schema), &components);
        let reason = &derive_with(&api.to_string(), &json!({})).unwrap().status.skipped[0].reason;
        assert!(reason.contains(words) && reason.contains("(at #/paths/~1a~1b/post)"), "{reason}");
    }
}

#[test]
fn only_the_path_of_a_server_is_used_and_joined_with_one_slash() {
    let with_variables = json!({"url": "{scheme}://{host}/{stage}", "variables": {"stage": {"default": "prod"}}});
    for (more, base_path, path) in [
        (json!({"servers": [{"url": "https://api.invalid:1/v1/"}, {"url": "/other"}]}), None, "/v1/a/"),
        (json!({"servers": [with_variables]}), None, "/prod/a/"),
        (json!({"servers": [{"url": "./v2"}]}), None, "/v2/a/"),
        (json!({"openapi": null, "swagger": "2.0", "host": "api.invalid", "basePath": "/"}), None, "/a/"),
        (json!({"servers": [{"url": "/public"}]}), Some("/inner"), "/inner/a/"),
    ] {
        let api = merged(json!({"openapi": "3.0.3", "paths": {"/a/": {"get": {}}}}), &more);
        assert_eq!(tool_with(&api, &json!({"openapi": {"basePath": base_path}}))["backend"]["http"]["path"], path);
    }
}

#[test]
fn a_patch_gets_the_media_type_that_fits_its_schema() {
    const JSON_PATCH: &str = "application/json-patch+json";
    const MERGE_PATCH: &str = "application/merge-patch+json";
    for (consumes, declared, media_type, taken) in [
        (json!([JSON_PATCH, MERGE_PATCH, "application/strategic-merge-patch+json"]), "object", MERGE_PATCH, "object"),
        (json!(["application/fhir+json", MERGE_PATCH]), "object", "application/fhir+json", "object"),
        (json!([MERGE_PATCH, JSON_PATCH]), "array", JSON_PATCH, "array"),
        (json!([JSON_PATCH]), "object", JSON_PATCH, "array"),
    ] {
        let parameters = json!([{"name": "body", "in": "body", "schema": {"type": declared}}]);
        let spec = tool(&as_swagger(document("patch", &json!({"consumes": consumes, "parameters": parameters}))));
        assert_eq!(spec["backend"]["http"]["contentType"], media_type, "{consumes}");
        assert_eq!(spec["inputSchema"]["properties"]["body"]["type"], taken, "{consumes}");
    }
}

#[test]
fn a_bound_or_count_that_is_written_as_text_holds() {
    let number = json!({"type": "number", "maximum": "1000", "minimum": "0.5", "exclusiveMinimum": true});
    let text = json!({"type": "string", "maxLength": "3", "minLength": 1.0, "maxItems": "many"});
    assert_eq!(
        arguments(&getting(&[json!({"name": "n", "schema": number}), json!({"name": "s", "schema": text})])),
        json!({
            "n": {"type": "number", "maximum": 1000, "exclusiveMinimum": 0.5},
            "s": {"type": "string", "maxLength": 3, "minLength": 1},
        })
    );
}

#[test]
fn a_parameter_shows_its_own_example() {
    let api = getting(&[
        json!({"name": "month", "example": "202603", "schema": {"type": "string", "example": "other"}}),
        json!({"name": "year", "examples": [2026], "schema": {"type": "string", "enum": [2026, 2027]}}),
        json!({"name": "page", "examples": {"first": {"$ref": "#/components/examples/one"}}, "schema": {"type": "integer"}}),
    ]);
    let arguments = arguments(&merged(api, &json!({"components": {"examples": {"one": {"value": "1"}}}})));
    assert_eq!([&arguments["month"]["examples"], &arguments["page"]["examples"]], [&json!(["202603"]), &json!([1])]);
    assert_eq!(arguments["year"], json!({"type": "string", "enum": ["2026", "2027"], "examples": ["2026"]}));
}

#[test]
fn a_renamed_argument_gives_its_original_name_where_the_new_one_says_less() {
    let names = ["名称", "城市", "größe", "price>", "price<", "page[size]"];
    let arguments = arguments(&getting(&names.map(|name| json!({"name": name, "description": "One.", "schema": {}}))));
    for (name, original) in ["query_", "query__2", "gr_e", "price", "query_price"].into_iter().zip(names) {
        assert_eq!(arguments[name]["description"], format!("One. The service calls this `{original}`."));
    }
    assert_eq!(arguments["page_size"]["description"], "One.");
}

#[test]
fn many_spellings_of_one_reference_are_read_as_one() {
    let spelling =
        |bits: usize| -> String { (0..12).map(|place| if bits >> place & 1 == 1 { "%61" } else { "a" }).collect() };
    let references: Value = (0..4096).map(|bits| json!({"$ref": format!("#/{}", spelling(bits))})).collect();
    let api = merged(getting(&[json!({"name": "n", "x-more": references[0]})]), &json!({spelling(0): references}));
    assert_eq!(tool(&api)["name"], "get_a_b");
}

#[test]
fn a_long_output_schema_keeps_the_names_of_its_own_fields_also_within_a_list_or_a_wrapper() {
    let output = |schema: Value| {
        let responses = json!({"200": {"content": {"application/json": {"schema": schema}}}});
        tool(&document("get", &json!({"responses": responses})))["outputSchema"].take()
    };
    let outline = json!({"properties": {"id": {"description": "Its id."}, "a": {}, "b": {}, "c": {}, "owner": {}}});
    let owner: Value = (0..60).map(|number| (format!("detail{number}"), json!({"description": "A detail."}))).collect();
    let order = merged(outline.clone(), &json!({"properties": {"owner": {"properties": owner}}}));
    let wrapped = |inner: &Value| json!({"properties": {"code": {}, "data": {"items": inner}}});
    assert_eq!(output(order.clone()), outline);
    assert_eq!(output(wrapped(&order)), wrapped(&outline));

    let wordy: Value =
        ["a", "b", "c", "id"].map(|name| (name, json!({"description": "Words. ".repeat(40)}))).into_iter().collect();
    let bare = merged(outline, &json!({"properties": {"id": {"description": null}}}));
    assert_eq!(output(merged(order, &json!({"properties": wordy}))), bare);
}
