//! A search view's dispatchers call the real tool, by the one call path.

use crate::harness::*;

pub async fn dispatch(endpoint: &Endpoint, risk: &str, arguments: Value) -> Answer {
    endpoint.view("search").call(&format!("call_{risk}_tool"), arguments).await
}

#[tokio::test]
async fn a_dispatcher_runs_tools_up_to_its_own_risk_and_names_the_right_one_for_others() {
    let tools =
        [tool("read", json!({})), write_tool("write", json!({})), tool("destructive", json!({"risk": "Destructive"}))];
    let served = Served::start(&[&[acme()], &tools[..]].concat()).await;
    let risks = ["read", "write", "destructive"];
    for (level, dispatcher) in risks.into_iter().enumerate() {
        for name in &risks[..=level] {
            dispatch(&served.acme, dispatcher, json!({"name": name})).await.success();
        }
        for name in &risks[level + 1..] {
            let refused = dispatch(&served.acme, dispatcher, json!({"name": name})).await;
            assert_has(refused.failure(), &format!("Call it through call_{name}_tool."));
        }
    }
    assert_eq!(served.backend.seen().len(), 6);
    let line = served.audit_line(1).await;
    assert_eq!([&line["tool"], &line["outcome"]], ["write", "risk_refused"]);
}

#[tokio::test]
async fn a_dispatched_call_has_the_tools_own_record_limit_and_idempotency_key() {
    let served =
        Served::start(&[acme(), write_tool("pay", json!({"rateLimits": [{"requests": 2, "period": "1h"}]}))]).await;
    let arguments = json!({"amount": 5});
    let search = served.acme.view("search");
    let wrapped = json!({"name": "pay", "arguments": arguments});
    send(served.acme.keyed("pay", arguments, "first")).await.success();
    assert!(send(search.keyed("call_write_tool", wrapped.clone(), "first")).await.is_replay());
    send(search.keyed("call_write_tool", wrapped.clone(), "second")).await.success();
    assert_eq!(served.backend.last().body, r#"{"amount":5}"#);
    assert_has(send(search.keyed("call_write_tool", wrapped, "third")).await.failure(), "limit");

    let varying = json!({"time": null, "call_id": null, "trace_id": null, "duration_ms": null});
    let [direct, dispatched] =
        [served.audit_line(1).await, served.audit_line(4).await].map(|line| merged(line, varying.clone()));
    assert_eq!(dispatched, merged(direct, json!({"view": "search"})));
}

#[tokio::test]
async fn a_tool_that_the_caller_may_not_use_answers_like_one_that_does_not_exist() {
    let strict = json!({"rules": [{"expression": "tool.name != 'ruled'"}], "risk": {"write": "Refuse"}, "views": {"search": {"tools": ["s*", "r*"]}}});
    let tools = [
        tool("scoped", json!({"scopes": ["s"], "risk": "Destructive", "deprecation": {}})),
        tool("ruled", json!({})),
        write_tool("refused", json!({})),
        tool("outside", json!({})),
    ];
    let served = Served::start(&[&[tenant("acme", strict)], &tools[..]].concat()).await;
    let content = async |name: &str| {
        dispatch(&served.acme, "read", json!({"name": name, "fields": 7})).await.body["result"]["content"].take()
    };
    let absent = content("absent").await;
    assert_has(absent.to_string(), "you have no such tool here");
    for (index, (name, outcome)) in [
        ("scoped", "insufficient_scope"),
        ("ruled", "rule_denied"),
        ("refused", "risk_refused"),
        ("outside", "unknown_tool"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(content(name).await, absent, "{name}");
        assert_eq!(served.audit_line(index + 1).await["outcome"], outcome);
    }
}

#[tokio::test]
async fn a_caller_without_the_tenants_scopes_is_asked_for_those_alone() {
    let served =
        Served::start(&[tenant("acme", json!({"scopes": ["mcp"]})), tool("get", json!({"scopes": ["secret"]}))]).await;
    assert!(dispatch(&served.acme, "read", json!({"name": "get"})).await.challenge().ends_with(r#"scope="mcp""#));
    dispatch(&served.acme.with_token(None), "read", json!({"name": "get"}))
        .await
        .assert_refused(401, "Send an access token");
    assert_eq!(served.audit_line(1).await["resource"], "support/get");
}

#[tokio::test]
async fn only_a_dispatcher_reaches_a_tool_even_one_that_shares_a_name_with_the_views_own() {
    let served = Served::start(&[
        acme(),
        tool("get", json!({})),
        tool("find-tools", json!({})),
        tool("call-read-tool", json!({})),
    ])
    .await;
    for (name, words) in [("get", "Search with find_tools"), ("call_read_tool", "needs the tool's name")] {
        assert_has(served.acme.view("search").call(name, json!({})).await.failure(), words);
    }
    assert!(served.backend.seen().is_empty());
    dispatch(&served.acme, "read", json!({"name": "find_tools"})).await.success();
    assert_eq!(served.backend.last().target, "/find-tools");
}

#[tokio::test]
async fn arguments_may_come_as_json_text_and_must_not_stray_beside_the_name() {
    let served = Served::start(&[acme(), write_tool("pay", json!({}))]).await;
    dispatch(&served.acme, "write", json!({"name": "pay", "arguments": r#"{"amount": 5}"#})).await.success();
    assert_eq!(served.backend.last().body, r#"{"amount":5}"#);
    for (changes, words) in [
        (json!({"amount": 5}), r#""amount" belongs within `arguments`"#),
        (json!({"arguments": [5]}), "`arguments` must be an object"),
        (json!({"arguments": "{"}), "not acceptable JSON"),
        (json!({"arguments": r#"{"a": 1, "a": 2}"#}), "not acceptable JSON"),
        (json!({"arguments": r#"{"a": 0.12345678901234567890}"#}), "would be rounded"),
    ] {
        assert_has(dispatch(&served.acme, "write", merged(json!({"name": "pay"}), changes)).await.failure(), words);
    }
    assert_eq!(served.backend.seen().len(), 1);
}

#[tokio::test]
async fn a_tool_that_wants_an_argument_in_a_header_too_needs_none_through_a_dispatcher() {
    let schema = json!({"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let served = Served::start(&[acme(), http_tool("get", json!({}), schema)]).await;
    dispatch(&served.acme, "read", json!({"name": "get", "arguments": {"region": "eu"}})).await.success();
}

#[tokio::test]
async fn a_stream_at_a_search_view_hears_nothing_of_tools_since_its_list_stays() {
    let with_view = |view: Value| tenant("acme", json!({"views": {"own": view}}));
    let served = Served::start(&[with_view(json!({"search": true}))]).await;
    let mut stream = served.acme.view("own").speaking("2025-11-25").listen().await;
    served.reload(&[with_view(json!({"search": true})), tool("new", json!({}))]).await;
    served.reload(&[with_view(json!({"search": true, "maxRisk": "Read"})), tool("new", json!({}))]).await;
    assert_eq!(stream.next().await.unwrap()["method"], "notifications/tools/list_changed");
    served.reload(&[acme()]).await;
    assert_eq!(stream.next().await, None);
}
