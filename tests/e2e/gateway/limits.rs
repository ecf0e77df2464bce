use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;

fn head(more: &str) -> String {
    format!("POST /t/acme/mcp HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\n{more}", KEY.token(json!({})))
}

async fn exchange(socket: &mut TcpStream, request: &str) -> String {
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut answer = [0; 4096];
    let length = tokio::time::timeout(PATIENCE, socket.read(&mut answer)).await.unwrap().unwrap();
    String::from_utf8_lossy(&answer[..length]).into_owned()
}

async fn raw(served: &Served, request: &str) -> String {
    exchange(&mut TcpStream::connect(&served.address).await.unwrap(), request).await
}

#[tokio::test]
async fn an_oversized_body_or_head_is_refused_before_it_has_arrived() {
    let served = Served::start(&[acme()]).await;
    assert_has(raw(&served, &head("content-length: 1048577\r\n\r\n")).await, "larger than the limit of 1048576 bytes");
    let unfinished = head("transfer-encoding: chunked\r\n\r\n200000\r\n") + &" ".repeat(1_048_577);
    assert_has(raw(&served, &unfinished).await, "413");
    assert_has(raw(&served, &head(&format!("x: {}", "y".repeat(40_000)))).await, "431");
    assert_eq!(
        send(served.acme.post(" ".repeat(8 << 20))).await.status,
        413,
        "a client that sends it all still gets the answer"
    );

    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    assert_eq!(send(served.acme.post(ping.to_owned() + &" ".repeat(1_048_576 - ping.len()))).await.status, 200);
}

#[tokio::test]
async fn nesting_is_limited() {
    let served = Served::start(&[acme()]).await;
    let nested = |levels: usize| {
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"ping","x":{}{}}}"#,
            "[".repeat(levels - 1),
            "]".repeat(levels - 1)
        )
    };
    assert_eq!(send(served.acme.post(nested(32))).await.status, 200);
    for levels in [33, 100_000] {
        assert_has(send(served.acme.post(nested(levels))).await.raw, "nested more than 32 levels");
    }
}

#[tokio::test]
async fn a_slow_head_or_body_is_cut_off_but_an_idle_connection_is_not() {
    let served = Served::start_with(&[acme()], &["--header-timeout=1s"]).await;
    let mut idle = TcpStream::connect(&served.address).await.unwrap();
    let request = "GET /t/acme/.well-known/jwks.json HTTP/1.1\r\nhost: x\r\n\r\n";
    assert_has(exchange(&mut idle, request).await, "200 OK");

    let (slow_head, slow_body) = (head(""), head("content-length: 10\r\n\r\n{"));
    let (silent, slow_head, slow_body) =
        tokio::join!(raw(&served, ""), raw(&served, &slow_head), raw(&served, &slow_body));
    assert_has(silent, "408");
    assert_has(slow_head, "headers did not arrive within 1s");
    assert_has(slow_body, "body did not arrive within 3s");

    assert_has(exchange(&mut idle, request).await, "200 OK");
    assert_has(exchange(&mut idle, "GET /").await, "408");
}

#[tokio::test]
async fn connections_past_the_limit_are_told_so() {
    let served = Served::start_with(&[acme()], &["--max-connections=2"]).await;
    let streams = (served.acme.listen().await, served.acme.listen().await);
    let refused = served.acme.list().await;
    assert_eq!(refused.status, 503);
    assert_has(refused.raw, "limit of open connections");
    drop(streams);
    eventually("a free connection", async || served.acme.list().await.status == 200).await;
}
