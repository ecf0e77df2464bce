//! Tools that are derived from an OpenAPI document.

use axum::Json;
use axum::http::StatusCode;

use crate::harness::*;

pub fn document(paths: Value, more: Value) -> Value {
    merged(json!({"openapi": "3.0.3", "paths": paths}), more)
}

pub fn in_config_map(document: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "api", "namespace": "support"}, "data": {"api": document.to_string()}})
}

pub fn everything(changes: Value) -> Value {
    let source = json!({"openapi": {"path": null, "configMap": {"name": "api", "key": "api"}}, "include": [{"operations": ["*"]}]});
    set("all", merged(source, changes))
}

pub async fn serving(document: Value, changes: Value) -> Served {
    Served::start(&[acme(), in_config_map(&document), everything(changes)]).await
}

pub async fn listed(served: &Served, name: &str) -> Value {
    let list = served.acme.list().await;
    list.body["result"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == name)
        .unwrap_or_else(|| panic!("{}", list.raw))
        .clone()
}

pub async fn sent(served: &Served, name: &str, arguments: Value) -> Seen {
    served.acme.call(name, arguments).await.success();
    served.backend.last()
}

pub fn with_body(id: &str, media_type: &str, schema: Value) -> Value {
    json!({"operationId": id, "requestBody": {"required": true, "content": {media_type: {"schema": schema}}}})
}

pub fn schema(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

#[tokio::test]
async fn every_parameter_style_reaches_the_wire_as_declared() {
    let list = json!(["a", "b"]);
    let object = json!({"k": "v", "n": 1});
    let array = json!({"type": "array", "items": {"type": "string"}});
    let cases = [
        (json!({"in": "query", "schema": array}), &list, "/x?p=a&p=b"),
        (json!({"in": "query", "explode": false, "schema": array}), &list, "/x?p=a,b"),
        (json!({"in": "query", "style": "pipeDelimited", "schema": array}), &list, "/x?p=a%7Cb"),
        (json!({"in": "query", "style": "spaceDelimited", "schema": array}), &list, "/x?p=a%20b"),
        (json!({"in": "query", "schema": {"type": "object"}}), &object, "/x?k=v&n=1"),
        (
            json!({"in": "query", "style": "deepObject", "schema": {"type": "object"}}),
            &object,
            "/x?p%5Bk%5D=v&p%5Bn%5D=1",
        ),
        (
            json!({"in": "query", "content": {"application/json": {"schema": array}}}),
            &list,
            "/x?p=%5B%22a%22%2C%22b%22%5D",
        ),
        (json!({"in": "query", "type": "array"}), &list, "/x?p=a,b"),
        (json!({"in": "query", "type": "array", "collectionFormat": "multi"}), &list, "/x?p=a&p=b"),
        (json!({"in": "query", "type": "array", "collectionFormat": "tsv"}), &list, "/x?p=a%09b"),
        (json!({"in": "path", "schema": array}), &list, "/x/a,b"),
        (json!({"in": "path", "explode": true, "schema": {}}), &object, "/x/k=v,n=1"),
        (json!({"in": "path", "style": "label", "explode": true, "schema": array}), &list, "/x/.a.b"),
        (json!({"in": "path", "style": "matrix", "schema": array}), &list, "/x/;p=a,b"),
        (json!({"in": "path", "style": "matrix", "explode": true, "schema": array}), &list, "/x/;p=a;p=b"),
    ];
    for (declared, value, target) in cases {
        let path = if declared["in"] == "path" { "/x/{p}" } else { "/x" };
        let version = if declared["type"].is_null() { json!({}) } else { json!({"openapi": null, "swagger": "2.0"}) };
        let item = json!({"parameters": [merged(declared, json!({"name": "p"}))], "get": {"operationId": "get"}});
        let served = serving(document(json!({path: item}), version), json!({})).await;
        assert_eq!(sent(&served, "get", json!({"p": value})).await.target, target);
    }
}

#[tokio::test]
async fn arguments_get_distinct_safe_names_and_their_own_back_on_the_wire() {
    let parameter = |name: &str, place: &str, kind: &str| json!({"name": name, "in": place, "schema": {"type": kind}});
    let fields = json!({"properties": {"id": {"type": "integer"}, "$note": {"type": "string", "nullable": true}}});
    let patch = merged(
        with_body("patch", "application/merge-patch+json", fields),
        json!({"parameters": [parameter("id", "path", "string"), parameter("page[size]", "query", "integer")]}),
    );
    let put = merged(
        with_body("put", "application/json", json!({"type": "array"})),
        json!({"parameters": [parameter("body", "query", "string")]}),
    );
    let served = serving(
        document(
            json!({"/a/{id}": {"parameters": [parameter("id", "path", "integer")], "patch": patch, "put": put}}),
            json!({}),
        ),
        json!({}),
    )
    .await;

    let seen = sent(&served, "patch", json!({"id": "x", "body_id": 2, "page_size": 5, "note": null})).await;
    assert_eq!([&seen.target, &seen.body], ["/a/x?page%5Bsize%5D=5", r#"{"$note":null,"id":2}"#]);
    assert_eq!(seen.header("content-type"), Some("application/merge-patch+json"));
    let seen = sent(&served, "put", json!({"id": 1, "body": "q", "request_body": ["a", {"b": 1}]})).await;
    assert_eq!([&seen.target, &seen.body], ["/a/1?body=q", r#"["a",{"b":1}]"#]);
}

#[tokio::test]
async fn a_body_is_sent_as_the_document_declares_it() {
    let form = json!({"properties": {"tags": {"type": "array"}, "q": {"type": "string"}}});
    let paths = json!({
        "/a": {
            "delete": with_body("delete", "*/*", json!({"properties": {"why": {}}})),
            "post": with_body("form", "application/x-www-form-urlencoded", form),
            "put": with_body("text", "text/plain", json!({"type": "string"})),
            "patch": with_body("map", "application/json", json!({"type": "object", "additionalProperties": {"type": "integer"}})),
        },
        "/b": {"get": with_body("scalar", "application/json", json!({"type": "string"}))},
        "/d": {"put": with_body("shaped", "text/plain", json!({"type": "object", "properties": {"a": {}}}))},
    });
    let served = serving(document(paths, json!({})), json!({})).await;
    for (name, arguments, media_type, body) in [
        ("delete", json!({"why": "old"}), "application/json", r#"{"why":"old"}"#),
        ("form", json!({"tags": [1, 2], "q": "a&b"}), "application/x-www-form-urlencoded", "q=a%26b&tags=1&tags=2"),
        ("text", json!({"body": "a \"b\""}), "text/plain", "a \"b\""),
        ("shaped", json!({"body": "a=1"}), "text/plain", "a=1"),
        ("map", json!({"body": {"x": 1}}), "application/json", r#"{"x":1}"#),
        ("scalar", json!({"body": "x"}), "application/json", r#""x""#),
    ] {
        let seen = sent(&served, name, arguments).await;
        assert_eq!((seen.header("content-type"), &*seen.body), (Some(media_type), body));
    }
    let swagger = json!({"swagger": 2.0, "paths": {"/c": {
        "post": {"operationId": "post", "parameters": [{"name": "payload", "in": "body", "schema": {"properties": {"a": {}}}}]},
        "put": {"operationId": "put", "parameters": [{"name": "a", "in": "formData", "type": "array"}]},
    }}});
    served.reload(&[acme(), in_config_map(&swagger), everything(json!({}))]).await;
    assert_eq!(sent(&served, "post", json!({"a": 1})).await.body, r#"{"a":1}"#);
    assert_eq!(sent(&served, "put", json!({"a": [1, 2]})).await.body, "a=1,2");
}

#[tokio::test]
async fn schemas_are_inlined_merged_and_cut_for_models() {
    let schemas = json!({
        "Base": {"required": ["id", "name"], "properties": {"id": {"type": "integer", "readOnly": true}, "name": {"type": "string", "description": "Old.", "x-agent-description": "New."}}},
        "Order": {"allOf": [schema("Base"), {"required": ["size", "id"], "properties": {
            "size": {"type": "string", "enum": ["s"], "nullable": true},
            "either": {"anyOf": [{"type": "integer", "minimum": 1, "exclusiveMinimum": true}, {"type": "null"}]},
            "long": {"type": "integer", "format": "int64"},
            "tree": schema("Tree"),
            "pets": {"type": "array", "items": schema("Pet")},
        }}]},
        "Tree": {"type": "object", "required": ["label"], "properties": {"label": {"type": "string"}, "children": {"type": "array", "items": schema("Tree")}}},
        "Pet": {"properties": {"kind": {"type": "string"}}, "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat", "dog": "Dog"}}},
        "Cat": {"allOf": [schema("Pet"), {"properties": {"lives": {"type": "integer"}}}]},
        "Dog": {"allOf": [schema("Pet"), {"properties": {"bark": {"type": "string"}}}]},
    });
    let paths = json!({"/a": {"post": with_body("order", "application/json", schema("Order")), "put": with_body("pet", "application/json", schema("Pet"))}});
    let served = serving(document(paths, json!({"components": {"schemas": schemas}})), json!({})).await;
    let order = listed(&served, "order").await["inputSchema"].take();
    assert_eq!(order["required"], json!(["name", "size"]));
    assert_eq!(
        merged(order["properties"].clone(), json!({"tree": null, "pets": null})),
        json!({
            "name": {"type": "string", "description": "New."},
            "size": {"type": ["string", "null"], "enum": ["s", null]},
            "either": {"anyOf": [{"type": "integer", "exclusiveMinimum": 1}, {"type": "null"}]},
            "long": {"type": ["integer", "string"], "format": "int64", "pattern": "^-?[0-9]+$"},
        })
    );
    assert!(!order.to_string().contains("$ref"));
    let tree = (0..5).fold(json!({"label": "leaf"}), |child, _| json!({"label": "node", "children": [child]}));
    let arguments = json!({"name": "n", "size": null, "tree": tree, "pets": [{"kind": "dog", "bark": "loud"}], "long": 9_007_199_254_740_993_u64});
    assert_eq!(
        sent(&served, "order", merged(json!({}), json!({"name": "n", "size": "s", "long": "9007199254740993"})))
            .await
            .body,
        r#"{"long":9007199254740993,"name":"n","size":"s"}"#
    );
    assert_eq!(sent(&served, "order", arguments.clone()).await.body, arguments.to_string());
    let pet = listed(&served, "pet").await["inputSchema"].take();
    assert_eq!(
        pet["properties"]["body"]["anyOf"][0]["properties"],
        json!({"kind": {"type": "string", "enum": ["cat"]}, "lives": {"type": "integer"}})
    );
    assert_has(
        served.acme.call("pet", json!({"body": {"kind": "cat", "lives": "many"}})).await.failure(),
        "invalid arguments: `body`",
    );
}

#[tokio::test]
async fn an_output_schema_keeps_names_and_prose_and_fits_every_answer() {
    let row = json!({"type": "object", "required": ["id"], "additionalProperties": false, "properties": {"id": {"type": "integer", "description": "Its id."}}});
    let answering = |id: &str, schema: Value| json!({"get": {"operationId": id, "responses": {"200": {"content": {"*/*": {"schema": schema}}}}}});
    let paths = json!({"/rows": answering("rows", json!({"type": "array", "items": row})), "/one": answering("one", json!({"properties": {"data": row}}))});
    let served =
        serving(document(paths, json!({})), json!({"overrides": {"one": {"response": {"select": "/data"}}}})).await;
    let fields = json!({"id": {"description": "Its id."}});
    assert_eq!(listed(&served, "one").await["outputSchema"], json!({"type": "object", "properties": fields}));
    assert_eq!(
        listed(&served, "rows").await["outputSchema"],
        json!({"type": "object", "properties": {"result": {"items": {"properties": fields}}}})
    );
    for (media_type, body, structured) in [
        ("application/json", "[null]", json!({"result": [null]})),
        ("text/plain", "a", json!({"result": "a"})),
        (
            "image/gif",
            "GIF89a",
            json!({"result": "The answer holds image/gif, which is in the result's content and cannot be shown here."}),
        ),
    ] {
        served.backend.answer("/rows", ([("content-type", media_type)], body));
        assert_eq!(served.acme.call("rows", json!({})).await.body["result"]["structuredContent"], structured);
    }
}

#[tokio::test]
async fn only_chosen_operations_are_published_and_no_mark_loosens_the_template() {
    let marked = |id: &str, mark: Value| json!({"operationId": id, "tags": ["plans"], "x-agent-tool": mark});
    let paths = json!({
        "/a": {"get": marked("plain", json!(true)), "post": marked("lax", json!({"name": "search", "description": "Finds.", "risk": "Read", "scopes": ["own"]}))},
        "/b": {"get": {"operationId": "tagged", "tags": ["plans"]}, "put": {"operationId": "write", "tags": ["plans"]}},
        "/c": {"get": marked("private", json!(false)), "put": marked("typo", json!({"scope": ["a"]}))},
    });
    let choices = json!({
        "prefix": "p_",
        "include": [{"tags": ["plans"], "methods": ["GET"]}, {"operations": ["gone"]}, {"marked": true}],
        "template": {"risk": "Write", "scopes": ["all"]},
        "overrides": {"tagged": {"name": "renamed", "risk": "Read"}, "absent": {"description": "None."}},
    });
    let mut served = serving(document(paths, json!({})), choices).await;
    assert!(served.acme.with_claims(json!({"scope": "own"})).names().await.is_empty());
    assert_eq!(served.acme.with_claims(json!({"scope": "all"})).names().await, ["p_plain", "renamed"]);
    served.acme = served.acme.with_claims(json!({"scope": "all own"}));
    let search = listed(&served, "p_search").await;
    assert_eq!((&search["description"], &search["annotations"]["readOnlyHint"]), (&json!("Finds."), &json!(false)));
    for words in [
        "spec.include[1] matches nothing for gone",
        "spec.overrides has absent",
        "skipped typo: x-agent-tool.scope: unknown field",
    ] {
        served.process.stderr.find(words).await;
    }
}

#[tokio::test]
async fn a_header_is_offered_only_when_named_and_never_a_credential() {
    let headers = ["X-Region", "X-Other", "Authorization", "X-Key"]
        .map(|name| json!({"name": name, "in": "header", "schema": {"type": "string"}}));
    let schemes =
        json!({"components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "x-key"}}}});
    let api = document(json!({"/a": {"get": {"operationId": "get", "parameters": headers}}}), schemes);
    let served = serving(api, json!({"openapi": {"headers": ["x-region", "x-key"]}})).await;
    assert_eq!(listed(&served, "get").await["inputSchema"]["properties"], json!({"X-Region": {"type": "string"}}));
    let seen = sent(&served, "get", json!({"X-Region": "eu"})).await;
    assert_eq!((seen.header("x-region"), &seen.claims()["sub"]), (Some("eu"), &json!("alice")));
    assert_has(served.acme.call("get", json!({"X-Region": "a\r\nb: c"})).await.failure(), "one line of ASCII");
    let naming = everything(json!({"openapi": {"headers": ["Cookie"]}})).to_string();
    assert_has(
        run(toolberth().args(["check", "-f", "/dev/stdin"]), &naming).unwrap_err(),
        "the model may not set Cookie",
    );
}

pub fn import(document: &str) -> Result<String, String> {
    run(toolberth().args(["import", "openapi", "/dev/stdin", "--service=plans:80", "--tenant=acme", "--all"]), document)
}

#[test]
fn an_import_says_what_it_has_skipped_and_where_that_stands() {
    let operation = json!({"parameters": [{"name": "X-A", "in": "header", "required": true}]});
    let printed = import(&document(json!({"/a/b": {"post": operation}}), json!({})).to_string()).unwrap_err();
    assert_has(&printed, "name it with --header");
    assert_has(printed, "(at #/paths/~1a~1b/post)");
}

#[test]
fn names_are_short_unique_and_independent_of_order_and_yaml_keeps_its_strings() {
    let twice = json!({"operationId": "list", "parameters": [{"name": "y", "in": "query", "schema": {"enum": ["on", "NO", "1:30"]}}]});
    let paths =
        json!({"/a": {"get": twice, "put": {"operationId": "x".repeat(100)}}, "/b/{id}": {"get": twice, "put": {}}});
    let printed = import(&document(paths, json!({})).to_string()).unwrap();
    for part in [
        "name: plans_get_a\n",
        "name: plans_get_b_by_id\n",
        "name: plans_put_b_by_id\n",
        r#""y":"#,
        r#"- "on""#,
        r#"- "NO""#,
        r#"- "1:30""#,
    ] {
        assert_has(&printed, part);
    }
    assert!(printed.lines().any(|line| line.starts_with("  name: plans_xxx") && line.len() == 8 + 48));
    run(toolberth().args(["check", "-f", "/dev/stdin"]), &printed).unwrap();
}

#[tokio::test]
async fn tools_follow_the_service_and_outlast_its_faults() {
    let api = |names: &[&str]| {
        Json(document(
            names
                .iter()
                .map(|name| (format!("/{name}"), json!({"get": {"operationId": name, "x-agent-tool": true}})))
                .collect(),
            json!({}),
        ))
    };
    let served = Served::start(&[acme()]).await;
    served.backend.answer("/openapi.json", api(&["a", "b"]));
    let guarded = |scopes: Value| {
        [
            acme(),
            secret("support", "key", "k"),
            set(
                "s",
                json!({"discoveryAuth": {"secret": {"name": "key", "key": "value"}}, "template": {"scopes": scopes}}),
            ),
        ]
    };
    served.reload(&guarded(json!([]))).await;
    eventually("its tools", async || served.acme.names().await == ["a", "b"]).await;
    assert_eq!(served.backend.last().bearer(), "k");
    for (status, body, logged) in [
        (StatusCode::OK, "{", "EOF"),
        (StatusCode::OK, r#"{"openapi": "3.1.0"}"#, "0 operations"),
        (StatusCode::BAD_GATEWAY, "", "HTTP 502"),
    ] {
        served.backend.answer("/openapi.json", (status, body));
        served.process.stderr.find(logged).await;
        assert_eq!(served.acme.names().await, ["a", "b"]);
    }
    served.reload(&guarded(json!(["read"]))).await;
    assert!(served.acme.names().await.is_empty(), "policy applies during an outage");
    served.backend.answer("/openapi.json", api(&["b", "c"]));
    eventually("the change", async || served.acme.with_claims(json!({"scope": "read"})).names().await == ["b", "c"])
        .await;
    served.reload(&[acme()]).await;
    assert!(served.acme.with_claims(json!({"scope": "read"})).names().await.is_empty());
}

#[tokio::test]
async fn every_override_of_an_operation_applies_even_after_it_is_renamed() {
    let api = |id: &str| in_config_map(&document(json!({"/pay": {"get": {"operationId": id}}}), json!({})));
    let guarded = everything(json!({"overrides": {"pay": {"scopes": ["admin"]}, "GET /pay": {"description": "Pay."}}}));
    let served = Served::start(&[acme()]).await;
    for id in ["pay", "pay_1"] {
        served.reload(&[acme(), api(id), guarded.clone()]).await;
        if id == "pay_1" {
            let held = served.process.stderr.find("held pay_1").await;
            let accepting =
                json!({"spec": {"overrides": {id: {"acceptDigest": held[held.find("sha256:").unwrap()..]}}}});
            served.reload(&[acme(), api(id), merged(guarded.clone(), accepting)]).await;
        }
        assert_eq!(
            [served.acme.names().await, served.acme.with_claims(json!({"scope": "admin"})).names().await],
            [vec![], vec![id]]
        );
    }
}

#[tokio::test]
async fn a_mark_publishes_nothing_beyond_what_the_set_includes() {
    let paths = json!({"/a": {"get": {"operationId": "open", "tags": ["open"]}, "post": {"operationId": "inner", "tags": ["internal"], "x-agent-tool": true}}});
    let api = in_config_map(&document(paths, json!({})));
    let served = Served::start(&[acme()]).await;
    for (include, published) in [
        (json!([{"tags": ["open"]}]), &["open"][..]),
        (json!([{"tags": ["open"]}, {"marked": true}]), &["inner", "open"]),
        (Value::Null, &["inner"]),
    ] {
        served.reload(&[acme(), api.clone(), everything(json!({"include": include}))]).await;
        assert_eq!(served.acme.names().await, published);
    }
    served.process.stderr.find("Marked with x-agent-tool, but not included: inner.").await;
}

#[test]
fn an_operation_gives_its_tags_to_its_tool_and_no_odd_one_costs_the_tool() {
    let many: Vec<String> = (0..20).map(|number| format!("tag{number}")).collect();
    let paths = json!({
        "/odd": {"get": {"operationId": "odd", "tags": ["工单", " two\nlines ", "", "工单", "x".repeat(70), 7]}},
        "/many": {"get": {"operationId": "many", "tags": many}},
        "/none": {"get": {"operationId": "none"}},
    });
    let tools = imported(&document(paths, json!({})));
    assert_eq!(tools["odd"]["tags"], json!(["工单", "two lines", "x".repeat(64)]));
    assert_eq!(tools["many"]["tags"], json!(many[..16]));
    assert_eq!(tools["none"].get("tags"), None);
    check(&[acme(), tool("odd", json!({"tags": tools["odd"]["tags"]}))]).unwrap();
}

/// The specs that `toolberth import` prints for a document, by the names of their tools.
pub fn imported(document: &Value) -> Value {
    let folder = tempfile::TempDir::new().unwrap();
    std::fs::write(folder.path().join("api.json"), document.to_string()).unwrap();
    let words = "import openapi api.json --all --service=orders:8080 --tenant=acme --prefix=";
    let printed = toolberth().current_dir(&folder).args(words.split(' ')).output().unwrap().stdout;
    let manifests = serde_yaml::Deserializer::from_slice(&printed);
    let specs = manifests.map(|manifest| <Value as serde::Deserialize>::deserialize(manifest).unwrap()["spec"].take());
    specs.map(|spec| (spec["name"].as_str().unwrap().to_owned(), spec)).collect()
}
