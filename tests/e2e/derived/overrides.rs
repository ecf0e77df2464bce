//! What a set can say of its tools' arguments and answers, beyond what their source does.

use super::openapi::{document, everything, in_config_map, listed, sent, serving, with_body};
use super::servers::offering;
use crate::harness::*;

fn plans(parameters: Value) -> Value {
    let answer = json!({"200": {"content": {"application/json": {"schema": {"properties": {"id": {}}}}}}});
    let get = json!({"operationId": "getPlan", "parameters": parameters, "responses": answer});
    document(
        json!({"/plan": {"get": get, "put": with_body("putPlan", "application/json", json!({"type": "array"}))}}),
        json!({}),
    )
}

fn query(name: &str, schema: Value) -> Value {
    json!({"name": name, "in": "query", "required": true, "schema": schema})
}

#[tokio::test]
async fn an_override_corrects_adds_and_removes_arguments_of_an_operation() {
    let api = plans(json!([query("id", json!({"type": "integer"})), query("old[x]", json!({}))]));
    let mut resource = everything(json!({"overrides": {
        "getPlan": {"inputSchema": {"properties": {"id": {"type": "string"}, "full": {"type": "boolean"}}}},
        "putPlan": {"inputSchema": {"properties": {"force": {"type": "boolean"}}}},
    }}));
    resource["spec"]["overrides"]["getPlan"]["inputSchema"]["properties"]["old_x"] = Value::Null;
    let served = Served::start(&[acme(), in_config_map(&api), resource]).await;
    let properties = json!({"id": {"type": "string"}, "full": {"type": "boolean"}});
    assert_eq!(
        listed(&served, "getPlan").await["inputSchema"],
        json!({"type": "object", "required": ["id"], "properties": properties})
    );
    assert_eq!(sent(&served, "getPlan", json!({"id": "P-7", "full": true})).await.target, "/plan?full=true&id=P-7");
    let seen = sent(&served, "putPlan", json!({"body": [1], "force": true})).await;
    assert_eq!([seen.target, seen.body], ["/plan?force=true", "[1]"]);
}

#[tokio::test]
async fn an_override_patches_an_mcp_tool_and_fixes_an_argument_by_the_servers_name() {
    let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}, "$top": {}}});
    let own =
        json!({"inputSchema": {"properties": {"id": {"type": "string"}}}, "fixedArguments": {"$top": {"value": 5}}});
    let served = offering(json!([{"name": "t", "inputSchema": schema}]), json!({"overrides": {"t": own}})).await;
    assert_eq!(served.acme.call("t", json!({"id": "P-7"})).await.success(), r#"{"$top":5,"id":"P-7"}"#);
}

#[tokio::test]
async fn an_empty_output_schema_leaves_it_out_and_another_replaces_it() {
    let own = json!({"type": "object", "properties": {"mine": {}}});
    for (changes, expected) in [
        (json!({}), json!({"type": "object", "properties": {"id": {}}})),
        (json!({"template": {"outputSchema": {}}}), Value::Null),
        (json!({"overrides": {"getPlan": {"outputSchema": {}}}}), Value::Null),
        (json!({"template": {"outputSchema": {}}, "overrides": {"getPlan": {"outputSchema": own}}}), own.clone()),
    ] {
        let tool = json!([{"name": "getPlan", "inputSchema": {}, "outputSchema": {"properties": {"id": {}}}}]);
        for served in [serving(plans(json!([])), changes.clone()).await, offering(tool, changes).await] {
            assert_eq!(listed(&served, "getPlan").await["outputSchema"], expected);
        }
    }
}

#[tokio::test]
async fn a_fixed_header_is_sent_as_a_header_whether_or_not_the_document_lists_it() {
    let constant =
        json!({"openapi": {"headers": ["App-Id"]}, "template": {"fixedArguments": {"App-Id": {"value": "7"}}}});
    for (parameters, target) in [
        (json!([]), "/plan"),
        (json!([{"name": "app-id", "in": "header", "required": true}]), "/plan"),
        (json!([query("App-Id", json!({}))]), "/plan?App-Id=7"),
    ] {
        let served = serving(plans(parameters), constant.clone()).await;
        let seen = sent(&served, "getPlan", json!({})).await;
        assert_eq!((&*seen.target, seen.header("app-id")), (target, Some("7")));
        let seen = sent(&served, "putPlan", json!({"body": []})).await;
        assert_eq!((&*seen.target, &*seen.body, seen.header("app-id")), ("/plan", "[]", Some("7")));
    }
}

#[tokio::test]
async fn a_derived_tool_takes_a_time_without_an_offset_and_a_hand_written_one_does_not() {
    let [at, time] = ["date-time", "time"].map(|format| json!({"type": "string", "format": format}));
    let schema = json!({"type": "object", "properties": {"at": at, "deep": {"properties": {"time": time}}}});
    let api = document(json!({"/t": {"post": with_body("t", "application/json", schema.clone())}}), json!({}));
    let tools = json!([{"name": "t", "inputSchema": schema}]);
    for served in [serving(api, json!({})).await, offering(tools, json!({})).await] {
        assert_eq!(listed(&served, "t").await["inputSchema"], schema);
        for (at, time) in [
            ("2026-03-01T09:30:00", "09:30:00"),
            ("2026-03-01T09:30", "09:30:00.5"),
            ("2026-03-01T09:30:00+01:00", "09:30:00Z"),
        ] {
            let arguments = json!({"at": at, "deep": {"time": time}});
            assert_has(sent(&served, "t", arguments.clone()).await.body, &arguments.to_string());
        }
        for arguments in
            [json!({"at": "tomorrow"}), json!({"at": "2026-02-30T09:30:00"}), json!({"deep": {"time": "25:00"}})]
        {
            assert_has(served.acme.call("t", arguments).await.failure(), "invalid arguments");
        }
    }
    let served = Served::start(&[acme(), tool("t", json!({"inputSchema": schema}))]).await;
    assert_has(served.acme.call("t", json!({"at": "2026-03-01T09:30:00"})).await.failure(), "`at` is not a");
}

#[tokio::test]
async fn a_held_tool_that_no_call_can_satisfy_is_not_ready_until_it_has_its_new_version() {
    let state = |choices: Value| query("state", json!({"type": "string", "enum": choices}));
    let open = state(json!(["open", "done"]));
    for (changed, problem) in [
        (json!([open, query("region", json!({}))]), "the service now requires `region`"),
        (json!([]), "inputSchema requires `state`"),
        (json!([state(json!(["OPEN"]))]), "no value of `state` fits both"),
    ] {
        let served = serving(plans(json!([open])), json!({})).await;
        served.reload(&[acme(), in_config_map(&plans(changed.clone())), everything(json!({}))]).await;
        assert_has(served.process.stderr.find(problem).await, "as version 2.0.0");
        assert_eq!(served.acme.names().await, ["putPlan"]);
        let accepting = everything(json!({"overrides": {"getPlan": {"version": "2.0.0"}}}));
        served.reload(&[acme(), in_config_map(&plans(changed)), accepting]).await;
        assert_eq!(served.acme.names().await, ["getPlan_v2", "putPlan"]);
    }
    let served = serving(plans(json!([open])), json!({})).await;
    served.reload(&[acme(), in_config_map(&plans(json!([state(json!(["open"]))]))), everything(json!({}))]).await;
    served.process.stderr.find("held getPlan").await;
    served.acme.call("getPlan", json!({"state": "open"})).await.success();
}

#[tokio::test]
async fn a_patch_that_is_likely_a_slip_is_warned_of_and_its_arrays_get_items() {
    let patch = json!({"id": {"type": "string"}, "anyOf": [{}], "properties": {"ids": {"type": "array"}}});
    let mut resource = everything(json!({"overrides": {"getPlan": {"inputSchema": patch}}}));
    resource["spec"]["overrides"]["getPlan"]["inputSchema"]["properties"]["olld"] = Value::Null;
    let served = Served::start(&[acme(), in_config_map(&plans(json!([query("id", json!({}))]))), resource]).await;
    for words in ["has id at its root", "puts anyOf at the root", "removes olld, which is no argument"] {
        served.process.stderr.find(words).await;
    }
    assert_eq!(listed(&served, "getPlan").await["inputSchema"]["properties"]["ids"]["items"], json!({}));
}

#[tokio::test]
async fn a_set_can_fix_an_argument_of_an_mcp_servers_union() {
    let union = json!({"anyOf": [{"required": ["id"]}, {"required": ["email"]}]});
    let fixing = json!({"overrides": {"t": {"fixedArguments": {"id": {"value": 7}}}}});
    let served = offering(json!([{"name": "t", "inputSchema": union}]), fixing).await;
    assert_eq!(served.acme.call("t", json!({})).await.success(), r#"{"id":7}"#);
}

#[tokio::test]
async fn a_held_change_of_type_is_mended_unless_rules_depend_on_the_type() {
    for (rules, names) in
        [(json!([]), &["getPlan", "putPlan"][..]), (json!([{"expression": "arguments.id != '1'"}]), &["putPlan"])]
    {
        let resources = |kind: &str| {
            let api = in_config_map(&plans(json!([query("id", json!({"type": kind}))])));
            [acme(), api, everything(json!({"overrides": {"getPlan": {"rules": rules}}}))]
        };
        let served = Served::start(&resources("string")).await;
        served.reload(&resources("integer")).await;
        assert_eq!(served.acme.names().await, names);
    }
}

#[test]
fn a_service_needs_a_port_only_if_it_has_several() {
    let service = |ports: Value| {
        let metadata = json!({"name": "orders", "namespace": "support"});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": {"app": "orders"}, "ports": ports}})
    };
    let checked = |ports| {
        let resources = [acme(), service(ports), tool("get", json!({"backend": {"service": {"port": null}}}))];
        run(toolberth().args(["check", "-f", "/dev/stdin"]), &documents(&resources))
    };
    assert_has(checked(json!([{"port": 81}, {"port": 53, "protocol": "UDP"}])).unwrap(), " 0 faulty");
    assert_has(checked(json!([{"port": 81}, {"port": 82}])).unwrap_err(), "set service.port to one of its own: 81, 82");
}
