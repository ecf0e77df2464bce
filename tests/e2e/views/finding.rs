//! `find_tools`.

use crate::harness::*;

fn described(name: &str, description: &str) -> Value {
    tool(&name.to_lowercase().replace(['_', '.'], "-"), json!({"name": name, "description": description}))
}

async fn start(tenant: Value, tools: &[Value]) -> (Served, Endpoint) {
    let served = Served::start(&[&[tenant], tools].concat()).await;
    let search = served.acme.view("search");
    (served, search)
}

async fn found(endpoint: &Endpoint, query: &str) -> Vec<String> {
    tool_names(&endpoint.find(query).await)
}

#[tokio::test]
async fn a_search_view_lists_a_dispatcher_for_each_risk_that_it_has_and_says_how_to_use_them() {
    let own =
        tenant("acme", json!({"instructions": "Be kind.", "views": {"safe": {"search": true, "maxRisk": "Read"}}}));
    let (served, search) = start(own, &[tool("get", json!({}))]).await;
    let list = search.list().await.body["result"]["tools"].take();
    let entries: Vec<_> =
        list.as_array().unwrap().iter().map(|tool| (tool["name"].as_str().unwrap(), risk_of(tool))).collect();
    let expected = [
        ("call_read_tool", "Read"),
        ("call_write_tool", "Write"),
        ("call_destructive_tool", "Destructive"),
        ("find_tools", "Read"),
    ];
    assert_eq!(entries, expected);
    assert_eq!(served.acme.view("safe").names().await, ["call_read_tool", "find_tools"]);
    assert_has(send(search.request("server/discover", json!({}))).await.raw, r"Be kind.\n\nThis server has more tools");
}

#[tokio::test]
async fn a_result_has_the_schemas_risk_and_version_that_a_list_would_give() {
    let output = json!({"properties": {"id": {}}});
    let close =
        write_tool("close", json!({"version": "1.2.0", "outputSchema": output, "deprecation": {"replacedBy": "end"}}));
    let (served, search) = start(acme(), &[close]).await;
    let listed = served.acme.list().await.body["result"]["tools"][0].take();
    let expected = json!({
        "name": "close", "version": "1.2.0", "risk": "Write", "callWith": "call_write_tool", "description": "The close tool.",
        "deprecated": "close is deprecated. Use end instead.",
        "inputSchema": listed["inputSchema"], "outputSchema": listed["outputSchema"],
    });
    assert_eq!(search.find("close").await, json!({"tools": [expected]}));
}

#[tokio::test]
async fn words_are_found_in_any_case_style_inflection_and_script() {
    let tools = [
        described("listPullRequests", "One."),
        described("HTTPProxy-Reset", "Two."),
        described("work_order_close", "Three."),
        described("timesheet_get", "Four."),
        described("repo_create", "Five."),
        described("repo_delete", "Six."),
        described("light_turn_off", "Eight."),
        described("light_turn_on", "Nine."),
        described("zh", "根据订单编号查询物流信息"),
        described("zh_cat", "给宠物猫预约体检"),
        described("ja", "顧客の請求書をメールで送信します"),
        merged(described("tagged", "Seven."), json!({"spec": {"tags": ["payroll"]}})),
        http_tool("argued", json!({}), json!({"properties": {"licencePlate": {"description": "Of the vehicle."}}})),
    ];
    let (_served, search) = start(acme(), &tools).await;
    for (query, expected) in [
        ("listing the PULL_REQUEST", "listPullRequests"),
        ("reset an http proxy", "HTTPProxy-Reset"),
        ("workorders", "work_order_close"),
        ("my time sheets", "timesheet_get"),
        ("remove a repo", "repo_delete"),
        ("turn the light on", "light_turn_on"),
        ("turn off the light", "light_turn_off"),
        ("我想查物流", "zh"),
        ("猫", "zh_cat"),
        ("請求書を送りたい", "ja"),
        ("ﾒｰﾙ", "ja"),
        ("重置ＨＴＴＰ代理", "HTTPProxy-Reset"),
        ("payroll", "tagged"),
        ("licence plate", "argued"),
        ("vehicles", "argued"),
    ] {
        assert_eq!(found(&search, query).await.first().map(String::as_str), Some(expected), "{query}");
    }
}

#[tokio::test]
async fn a_request_finds_the_tool_that_does_what_it_asks_by_short_forms_schemas_and_keywords() {
    let named = |name: &str, method: &str, more: Value| {
        let spec = json!({"name": name, "description": "It.", "backend": {"http": {"method": method, "path": "/v1"}}});
        tool(&name.replace('_', "-"), merged(spec, more))
    };
    let nested = json!({"type": "object", "properties": {"to": {"type": "object", "properties": {"speed": {"enum": ["express"]}}}}});
    let tools = [
        named("add_ticket_attachment", "POST", json!({})),
        named("ticket_create", "POST", json!({})),
        named("ticket_edit", "PATCH", json!({"keywords": ["escalate"]})),
        named("ticket_get", "GET", json!({})),
        named("ticket_list", "GET", json!({})),
        named("repo_list", "GET", json!({})),
        named("organization_get", "GET", json!({})),
        named("hook_get", "GET", json!({})),
        named("purchase_order_get", "GET", json!({})),
        named("parcel_send", "POST", json!({"inputSchema": nested})),
        named("other_get", "GET", json!({"backend": {"http": {"path": "/v1/warehouses"}}})),
    ];
    let (_served, search) = start(acme(), &tools).await;
    for (query, expected) in [
        ("please open a ticket", "ticket_create"),
        ("create a new ticket", "ticket_create"),
        ("reopen ticket", "ticket_edit"),
        ("escalate", "ticket_edit"),
        ("which tickets are there", "ticket_list"),
        ("what is in ticket 7", "ticket_get"),
        ("list repositories", "repo_list"),
        ("my org", "organization_get"),
        ("show the webhook", "hook_get"),
        ("show PO 7", "purchase_order_get"),
        ("express", "parcel_send"),
        ("warehouse", "other_get"),
    ] {
        assert_eq!(found(&search, query).await.first().map(String::as_str), Some(expected), "{query}");
    }
    let poor = search.find("what speed do swallows fly at").await;
    assert_has(poor["note"].as_str().unwrap(), "No tool fits well");
    assert!(!poor.to_string().contains("properties"), "{poor}");
    let fair = search.find("ticket").await;
    let has_schema = fair["tools"].as_array().unwrap().iter().map(|tool| tool["inputSchema"].is_object());
    assert_eq!(has_schema.collect::<Vec<_>>(), [true, true, true, false, false]);
    for (arguments, words) in [
        (json!({"arguments": {"name": "hook_get"}}), "beside `arguments`, not within it"),
        (json!({"name": 7}), "as text"),
    ] {
        assert_has(search.call("call_read_tool", arguments).await.raw, words);
    }
}

#[tokio::test]
async fn an_exact_name_comes_first_however_well_others_match_its_words() {
    let rivals = (0..8).map(|number| described(&format!("order_get_order_{number}"), "Order get. Get an order."));
    let named =
        [described("order_get", &"Other words. ".repeat(20)), described("orderGet", "Too."), described("do", "It.")];
    let (_served, search) = start(acme(), &rivals.chain(named).collect::<Vec<_>>()).await;
    for name in ["order_get", "orderGet", "do"] {
        assert_eq!(found(&search, name).await[0], name);
    }
    let by_another_style = found(&search, " `Order.Get` ").await;
    assert_eq!((by_another_style.len(), &by_another_style[..2]), (5, &["orderGet", "order_get"].map(String::from)[..]));
}

#[tokio::test]
async fn results_stay_within_a_few_kilobytes_and_say_what_an_exact_name_would_add() {
    let schema = json!({"type": "object", "properties": {"id": {"description": "Long. ".repeat(500)}}});
    let large =
        |number| tool(&format!("large-{number}"), json!({"description": "长".repeat(3000), "inputSchema": schema}));
    let (_served, search) = start(acme(), &(0..6).map(large).collect::<Vec<_>>()).await;
    let answer = search.find("large").await;
    assert!(answer.to_string().len() < 6500);
    assert_eq!(answer["tools"][0]["inputSchema"], schema);
    assert_eq!(answer["tools"][4]["omitted"], json!(["inputSchema", "the rest of the description"]));
    assert_has(answer["note"].as_str().unwrap(), "search for that tool's exact name");
    let whole = search.find("large_4").await["tools"][0].take();
    assert_eq!(
        (&whole["inputSchema"], &whole["description"], whole.get("omitted")),
        (&schema, &json!("长".repeat(3000)), None)
    );
}

#[tokio::test]
async fn a_tool_that_the_caller_may_not_use_is_neither_found_nor_hinted_at() {
    let hidden =
        |name: &str, changes: Value| tool(name, merged(json!({"description": "Salaries.", "tags": ["hr"]}), changes));
    let strict = json!({
        "rules": [{"expression": "tool.name != 'ruled'"}], "risk": {"write": "Refuse"}, "views": {"search": {"tags": ["hr", "open", "rare"]}},
    });
    let tools = [
        hidden("scoped", json!({"scopes": ["hr"]})),
        hidden("ruled", json!({})),
        hidden("refused", json!({"risk": "Write"})),
        hidden("retired", json!({"deprecation": {"sunset": "2020-01-01T00:00:00Z"}})),
        hidden("outside", json!({"tags": ["other"]})),
        tool("one", json!({"tags": ["rare", "open"]})),
        tool("two", json!({"tags": ["open"]})),
    ];
    let (_served, search) = start(tenant("acme", strict), &tools).await;
    assert_eq!(found(&search.with_claims(json!({"scope": "hr"})), "salaries").await, ["scoped"]);
    let miss = search.find("nonsense").await;
    assert_eq!([&miss["tools"], &miss["tags"]], [&json!([]), &json!(["open", "rare"])]);
    for query in ["salaries", "hr", "scoped", "ruled", "refused", "retired", "outside"] {
        assert_eq!(search.find(query).await, miss, "{query}");
    }
}

#[tokio::test]
async fn the_order_of_results_tells_nothing_of_the_words_of_hidden_tools() {
    let hidden =
        (0..5).map(|number| tool(&format!("hidden-{number}"), json!({"description": "Merger.", "scopes": ["s"]})));
    let open = [described("first", "Merger."), described("second", "Picnic.")];
    let (_served, search) = start(acme(), &hidden.chain(open).collect::<Vec<_>>()).await;
    assert_eq!(found(&search, "merger picnic").await, ["first", "second"]);
}

#[tokio::test]
async fn each_caller_finds_the_version_that_it_would_call() {
    let version = |name: &str, changes: Value| tool(name, merged(json!({"name": "get"}), changes));
    let (served, search) = start(
        acme(),
        &[version("old", json!({})), version("new", json!({"version": "1.1.0", "canary": {"percent": 50}}))],
    )
    .await;
    let mut seen = std::collections::BTreeSet::new();
    for subject in 0..12 {
        let claims = json!({"sub": subject.to_string()});
        let results = search.with_claims(claims.clone()).find("get").await["tools"].take();
        let listed = served.acme.with_claims(claims).list().await.body["result"]["tools"][0]["_meta"].take();
        assert_eq!((&results[0]["version"], results.get(1)), (&listed["toolberth.dev/version"], None));
        seen.insert(results[0]["version"].to_string());
    }
    assert_eq!(seen.len(), 2);
}

#[tokio::test]
async fn a_search_follows_the_table_and_builds_an_index_only_when_it_must() {
    let (served, search) = start(acme(), &[described("old", "Parcels.")]).await;
    let has_built = async |count: usize| {
        assert_has(
            served.metrics().await,
            &format!("toolberth_search_indexes_built_total{{tenant=\"acme\"}} {count}\n"),
        );
    };
    search.list().await;
    has_built(0).await;
    assert_eq!(found(&search, "parcel").await, ["old"]);
    served.reload(&[acme(), described("new", "Parcels.")]).await;
    assert_eq!(found(&search, "parcel").await, ["new"]);
    served
        .reload(&[
            tenant("acme", json!({"rules": [{"expression": "tool.name != 'new'"}]})),
            described("new", "Parcels."),
        ])
        .await;
    assert_eq!(found(&search, "parcel").await, [""; 0]);
    has_built(2).await;
    assert_has(served.metrics().await, "toolberth_searches_total{outcome=\"missed\",tenant=\"acme\"} 1\n");
}

#[tokio::test]
async fn a_tool_is_no_longer_found_once_its_sunset_has_passed() {
    let sunset = format!("{:.0}", jiff::Timestamp::now() + std::time::Duration::from_secs(6));
    let (_served, search) = start(acme(), &[tool("get", json!({"deprecation": {"sunset": sunset}}))]).await;
    assert_eq!(found(&search, "get").await, ["get"]);
    eventually("its sunset", async || found(&search, "get").await.is_empty()).await;
}

#[tokio::test]
async fn a_search_is_audited_with_its_query_only_where_the_arguments_of_reads_are() {
    for (arguments, expected) in [("Writes", Value::Null), ("All", json!({"query": "parcels"}))] {
        let (served, search) = start(tenant("acme", json!({"audit": {"arguments": arguments}})), &[]).await;
        search.find("parcels").await;
        let line = served.audit_line(0).await;
        assert_eq!([&line["tool"], &line["view"], &line["outcome"]], ["find_tools", "search", "ok"]);
        assert_eq!(line["arguments"], expected);
    }
}

#[tokio::test]
async fn a_search_needs_the_tenants_scopes_and_one_short_query() {
    let (_served, search) = start(tenant("acme", json!({"scopes": ["mcp"]})), &[]).await;
    search.call("find_tools", json!({"query": "a"})).await.assert_refused(403, "with the scopes: mcp");
    let member = search.with_claims(json!({"scope": "mcp"}));
    for arguments in
        [json!({}), json!({"query": " "}), json!({"query": "a", "limit": 9}), json!({"query": "a".repeat(20_001)})]
    {
        assert_has(member.call("find_tools", arguments).await.failure(), "give `query` and nothing else");
    }
}
