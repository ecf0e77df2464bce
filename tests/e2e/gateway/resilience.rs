//! Backends that hang or fail.

use axum::http::StatusCode;

use crate::harness::*;

#[tokio::test]
async fn a_failing_backend_is_spared_until_a_probe_finds_it_well() {
    let both = tool("get", json!({"tenants": ["acme", "other"]}));
    let served = Served::start(&[acme(), tenant("other", json!({})), both]).await;
    served.backend.answer("/get", StatusCode::INTERNAL_SERVER_ERROR);
    for _ in 0..12 {
        assert_has(served.acme.call("get", json!({})).await.failure(), "HTTP 500");
    }
    served.backend.answer("/get", StatusCode::SERVICE_UNAVAILABLE);
    eventually("the circuit to open", async || {
        served.acme.call("get", json!({})).await.failure().contains("are paused")
    })
    .await;
    assert_has(served.metrics().await, r#"toolberth_open_circuits{tenant="acme"} 1"#);
    served.backend.answer("/get", "well");
    served.endpoint("other").call("get", json!({})).await.success();
    eventually("it to close", async || served.acme.call("get", json!({})).await.raw.contains("well")).await;
    served.acme.call("get", json!({})).await.success();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewed_certificate_is_served_without_a_restart() {
    let folder = tempfile::TempDir::new().unwrap();
    let renew = || {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(folder.path().join("crt"), certified.cert.pem()).unwrap();
        std::fs::write(folder.path().join("key"), certified.signing_key.serialize_pem()).unwrap();
        toolberth_table::Trust::Authorities(vec![toolberth_table::Secret::new(&**certified.cert.der())])
    };
    let first = renew();
    let [certificate, key] = [("cert", "crt"), ("key", "key")]
        .map(|(flag, file)| format!("--tls-{flag}-file={}", folder.path().join(file).display()));
    let served = Served::start_with(&[acme()], &["--tls-listen=127.0.0.1:0", &certificate, &key]).await;
    let url = format!("https://{}/t/acme/.well-known/jwks.json", served.process.address("MCP over TLS").await);
    let works = async |trust: &toolberth_table::Trust| {
        let client = toolberth_outbound::Clients::default().trusting(trust, toolberth_outbound::Reach::Configured);
        client
            .fetch(axum::http::Request::get(&url), Vec::new().into(), 4096, PATIENCE)
            .await
            .is_ok_and(|(status, _)| status == 200)
    };
    assert!(works(&first).await);
    std::fs::write(folder.path().join("key"), "half written").unwrap();
    served.process.stderr.find("keeping the last one").await;
    assert!(works(&first).await);
    let second = renew();
    eventually("the new certificate", async || works(&second).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_slow_tool_nor_a_limited_caller_keeps_others_from_a_service() {
    let slow = tool("slow", json!({"backend": {"timeout": "500ms"}, "rateLimits": [{"requests": 10, "period": "1h"}]}));
    let served = Served::start(&[acme(), slow, tool("get", json!({}))]).await;
    served.backend.on("/slow", |_| std::future::pending::<()>());
    futures::future::join_all((0..10).map(|_| served.acme.call("slow", json!({})))).await;
    let bob = served.acme.with_claims(json!({"sub": "bob"}));
    assert_has(served.metrics().await, r#"toolberth_open_circuits{tenant="acme"} 1"#);
    bob.call("get", json!({})).await.success();

    served.backend.answer("/slow", "well");
    eventually("a probe", async || served.acme.call("slow", json!({})).await.failure().contains("rate limit")).await;
    bob.call("slow", json!({})).await.success();
}

#[tokio::test]
async fn one_tenants_streams_leave_connections_for_the_others() {
    let served = Served::start_with(&[acme(), tenant("other", json!({}))], &["--max-connections=16"]).await;
    let callers: Vec<_> =
        (0..12).map(|number| served.acme.with_claims(json!({"sub": format!("user-{number}")}))).collect();
    let _open = futures::future::join_all(callers.iter().map(Endpoint::listen)).await;
    assert_has(send(served.acme.bare(reqwest::Method::GET)).await.raw, "Too many notification streams");
    served.endpoint("other").listen().await;
}
