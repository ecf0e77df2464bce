//! The gateway among load balancers, both address families and egress proxies.

use crate::harness::*;

#[tokio::test]
async fn the_serving_port_tells_a_load_balancer_whether_the_gateway_is_ready() {
    let served = Served::start(&[acme()]).await;
    let mut without_table = toolberth();
    without_table.args("gateway --operator=127.0.0.1:1 --ca-file=none --token-file=none".split(' '));
    let unready = Process::start(without_table.args(["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]));
    for (address, statuses) in
        [(served.address.clone(), [200, 200, 200]), (unready.address("MCP").await, [503, 503, 200])]
    {
        for (path, status) in ["/", "/readyz", "/healthz"].into_iter().zip(statuses) {
            assert_eq!(get(format!("http://{address}{path}")).await.status, status, "{path}");
        }
    }
}

#[tokio::test]
async fn both_roles_listen_on_both_address_families_by_default() {
    for role in ["gateway", "operator"] {
        let help = run(toolberth().args([role, "--help"]), "").unwrap();
        assert!(help.matches("[default: [::]:").count() >= 2 && !help.contains("0.0.0.0"), "{help}");
    }
    let port = free_port();
    let words = format!(
        "gateway --operator=127.0.0.1:1 --ca-file=none --token-file=none --listen=[::]:{port} --admin-listen=127.0.0.1:0"
    );
    let gateway = Process::start(toolberth().args(words.split(' ')));
    gateway.address("metrics and probes").await;
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    for host in ["127.0.0.1"].into_iter().chain(has_ipv6.then_some("[::1]")) {
        assert_eq!(get(format!("http://{host}:{port}/healthz")).await.status, 200);
    }
}
