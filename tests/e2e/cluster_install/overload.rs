//! Floods against an installed gateway.

use axum::body::{Body, Bytes};
use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::disruptions::steady_traffic;
use super::installation::Installation;
use crate::harness::*;

/// More than two gateways together allow one tenant to send to one backend.
const HANGING_CALLS: usize = 700;
const FLOOD: usize = 3000;
const MAX_RESIDENT_BYTES: f64 = 300e6;

async fn answer_to(address: &str, request: &str) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    let mut answer = String::new();
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

pub async fn a_hanging_backend_and_a_flood_cost_another_tenant_nothing(
    installation @ Installation { kubectl, .. }: &Installation,
) {
    let port = free_port();
    let backend = Backend::start_at(&format!("{}:{port}", installation.host())).await;
    installation.serve_from_the_node("orders", port);
    backend.on("/hang", |_| std::future::pending::<()>());
    backend
        .on("/endless", async |_| Body::from_stream(stream::repeat(Ok::<_, String>(Bytes::from(vec![b' '; 1 << 16])))));
    kubectl.apply(&[
        tool("hang", json!({"tenants": ["other"], "backend": {"timeout": "8s"}})),
        tool("endless", json!({"tenants": ["other"], "response": {"maxSize": "16Mi"}})),
        tool("flooded", json!({"tenants": ["other"], "rateLimits": [{"requests": 10, "period": "1h"}]})),
    ]);
    kubectl.run("-n support wait --for=condition=Ready agenttools --all --timeout=3m");
    let traffic = steady_traffic(installation).await;
    let address = installation.service_address();
    let other = Endpoint::new(&address, "other");
    let client = http();
    // Each request is built once. Building hundreds would keep the first connections silent until the gateway gave up on them.
    let [of_endless, of_hang, of_flooded] =
        ["endless", "hang", "flooded"].map(|name| other.call_request(name, json!({})).build().unwrap());
    let call = async |request: &reqwest::Request| {
        client.execute(request.try_clone().unwrap()).await.unwrap().text().await.unwrap()
    };
    let count = |answers: &[String], words: &str| answers.iter().filter(|answer| answer.contains(words)).count();

    let endless = join_all((0..40).map(|_| call(&of_endless))).await;
    assert_eq!(count(&endless, "larger than the limit") + count(&endless, "too many large answers"), 40, "{endless:?}");
    let oversized = join_all((0..40).map(|_| send(other.post(" ".repeat(2 << 20))))).await;
    assert!(oversized.iter().all(|answer| answer.status == 413));

    let head = "POST /t/other/mcp HTTP/1.1\r\nhost: gateway\r\ncontent-length: 100\r\n";
    let unfinished = [head.to_owned(), format!("{head}authorization: Bearer {}\r\n\r\n{{", KEY.token(json!({})))];
    let (hanging, flood, slow) = tokio::join!(
        join_all((0..HANGING_CALLS).map(|_| call(&of_hang))),
        stream::iter(0..FLOOD).map(|_| call(&of_flooded)).buffer_unordered(64).collect::<Vec<_>>(),
        join_all((0..200).map(|turn| answer_to(&address, &unfinished[turn % 2]))),
    );
    assert!(count(&hanging, "timed out") > 0 && count(&hanging, "too many calls are in progress") > 0);
    assert!(count(&flood, r#""isError":false"#) <= 10);
    assert_eq!(count(&slow, "408 Request Timeout"), slow.len());
    traffic.had_no_failure("a flood").await;

    for metrics in installation.metrics_of("gateway").await {
        let resident: f64 = metrics
            .lines()
            .find_map(|line| line.strip_prefix("process_resident_memory_bytes "))
            .unwrap()
            .parse()
            .unwrap();
        eprintln!("a gateway holds {:.0} MB", resident / 1e6);
        assert!(resident < MAX_RESIDENT_BYTES);
    }
    assert!(installation.pods("gateway").iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0));
}
