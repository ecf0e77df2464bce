//! Lists in gzip.

use std::io::Read;

use crate::harness::*;

fn resources(description: &str) -> Vec<Value> {
    let numbered =
        (0..30).map(|number| tool(&format!("get-{number}"), json!({"outputSchema": {"properties": {"id": {}}}})));
    [acme(), tool("scoped", json!({"scopes": ["s"], "description": description}))].into_iter().chain(numbered).collect()
}

/// The answer's text, if it came in gzip.
async fn unzipped(request: reqwest::RequestBuilder, accepted: &str) -> Option<String> {
    let response = request.header("accept-encoding", accepted).send().await.unwrap();
    assert_eq!(response.headers().get("content-encoding")?, "gzip");
    let mut text = String::new();
    flate2::read::GzDecoder::new(&*response.bytes().await.unwrap()).read_to_string(&mut text).unwrap();
    Some(text)
}

fn list(endpoint: &Endpoint) -> reqwest::RequestBuilder {
    endpoint.request("tools/list", json!({}))
}

#[tokio::test]
async fn each_caller_gets_its_own_current_list_in_each_revision() {
    let served = Served::start(&resources("Before.")).await;
    for description in ["Before.", "After."] {
        served.reload(&resources(description)).await;
        for revision in [MODERN, "2025-11-25", "2025-03-26"] {
            for scope in ["s", ""] {
                let caller = served.acme.speaking(revision).with_claims(json!({"scope": scope}));
                assert_eq!(unzipped(list(&caller), "gzip").await, Some(caller.list().await.raw));
            }
        }
    }
}

#[tokio::test]
async fn a_list_is_compressed_once_whatever_the_caller_and_the_id() {
    let served = Served::start(&resources("Any.")).await;
    for (subject, id) in [("ann", json!(1)), ("bob", json!("\u{0}é".repeat(85)))] {
        let caller = served.acme.with_claims(json!({"sub": subject}));
        let request = caller.post(json!({"jsonrpc": "2.0", "id": id, "method": "tools/list"}));
        assert_eq!(serde_json::from_str::<Value>(&unzipped(request, "gzip").await.unwrap()).unwrap()["id"], id);
    }
    assert_has(served.metrics().await, "toolberth_lists_compressed_total 1\n");
}

#[tokio::test]
async fn only_a_client_that_accepts_gzip_gets_it_and_never_within_a_batch() {
    let served = Served::start(&resources("Any.")).await;
    for (accepted, is_compressed) in
        [("br, GZIP;q=0.5", true), ("gzip; q=0", false), ("br, identity", false), ("", false)]
    {
        assert_eq!(unzipped(list(&served.acme), accepted).await.is_some(), is_compressed, "{accepted}");
    }
    let batch = served.acme.post(json!([{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}]));
    assert_eq!(tool_names(&send(batch.header("accept-encoding", "gzip")).await.body[0]["result"]).len(), 30);
}
