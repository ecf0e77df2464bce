//! The operator under strain: large inputs, and an API server that refuses it or falls silent.

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn the_lease_is_renewed_during_a_compile_that_outlasts_it() {
    let server = ApiServer::start("").await;
    let slow = |number: usize| {
        let property = |index: usize| {
            (format!("p{index}"), json!({"type": "string", "pattern": format!(r"^\p{{L}}{{3}}{number}x{index}$")}))
        };
        http_tool(&format!("t{number}"), json!({}), json!({"properties": (0..8).map(property).collect::<Value>()}))
    };
    server.kubectl.try_run("create -f -", &documents(&(0..150).map(slow).collect::<Vec<_>>())).unwrap();
    let operator = server.candidate_with(server.table_port, "--lease-seconds=4").await;
    operator.process.stderr.find("published the first table").await;
    server.kubectl.reaches("-n support agenttool/t0", "TenantNotFound").await;
    assert_eq!(operator.process.stderr.count("no longer leading"), 0);
}
