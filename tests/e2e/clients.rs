//! The official MCP clients against the gateway.

use crate::harness::*;

#[tokio::test]
#[ignore = "needs the tools that tests/run installs"]
async fn the_official_clients_take_every_kind_of_answer_and_hear_of_changes() {
    let answers = [
        ("array", "application/json", b"[1]".as_slice()),
        ("big", "application/json", br#"{"id": 9007199254740993}"#),
        ("image", "image/png", b"\x89PNG"),
        ("pdf", "application/pdf", b"%PDF"),
    ];
    let mut resources = vec![
        acme(),
        http_tool(
            "lax",
            json!({}),
            json!({"properties": {"any": true, "region": {"type": "string", "x-mcp-header": "Region"}}}),
        ),
    ];
    resources.extend(answers.map(|(name, ..)| tool(name, json!({}))));
    let served = Served::start(&resources).await;
    for (name, media_type, body) in answers {
        served.backend.answer(&format!("/{name}"), ([("content-type", media_type)], body));
    }

    let mut clients = Vec::new();
    for which in OFFICIAL_CLIENTS {
        let mut client = OfficialClient::connect(which, &served.acme.url, &KEY.token(json!({}))).await;
        assert_eq!(tool_names(&client.list().await), ["array", "big", "image", "lax", "pdf"], "{which:?}");
        let array = if which.1 == "modern" { json!([1]) } else { json!({"result": [1]}) };
        assert_eq!(client.call("array", json!({})).await["structuredContent"], array, "{which:?}");
        assert_eq!(client.call("big", json!({})).await["structuredContent"]["id"], "9007199254740993");
        assert_eq!(client.call("image", json!({})).await["content"][0]["type"], "image");
        assert_eq!(client.call("pdf", json!({})).await["content"][0]["resource"]["blob"], "JVBERg==");
        assert_eq!(client.call("lax", json!({"region": "é"})).await["isError"], false, "{which:?}");
        assert_eq!(client.call("lax", json!({"other": 1})).await["isError"], true);
        assert_has(client.call("missing", json!({})).await["failed"].to_string(), "Unknown tool");
        clients.push(client);
    }

    eventually("all to listen", async || served.metrics().await.contains("toolberth_notification_streams 5")).await;
    served.reload(&[acme(), tool("new", json!({}))]).await;
    for mut client in clients {
        client.hears_of_a_change().await;
        assert_eq!(tool_names(&client.list().await), ["new"]);
    }
}
