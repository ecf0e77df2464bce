//! `toolberth demo`.

use crate::harness::*;

#[tokio::test]
async fn the_demo_stops_at_once_while_its_agent_waits() {
    let mut demo = Process::start(toolberth().args(["demo", "--listen=127.0.0.1:0"]));
    assert_has(demo.stdout.find("would_refuse").await, "urgent-needs-dispatcher");
    demo.stdout.find("awaiting_approval").await;
    demo.signal("INT");
    assert!(demo.exits_successfully().await);
    assert!(!demo.stderr.all().concat().contains("WARN"), "{:?}", demo.stderr.all());
}

#[tokio::test]
async fn the_demo_serves_the_example_whose_own_permissions_decide() {
    let demo = Process::start(toolberth().args(["demo", "--listen=127.0.0.1:0"]));
    let endpoint = Endpoint::new(&demo.address("MCP").await, "acme");
    let caller =
        async |name: &str| endpoint.with_token(demo.stdout.find(name).await.split_once('=').unwrap().1.to_owned());
    let dispatcher = caller("export DISPATCHER").await;
    let technician = caller("export TECHNICIAN").await;

    assert_eq!(dispatcher.names().await, ["workorder_delete", "workorder_escalate", "workorder_get", "workorder_list"]);
    assert_has(dispatcher.call("workorder_get", json!({"id": "WO-2002"})).await.success(), "on-call rota");
    assert_has(
        technician.call("workorder_get", json!({"id": "WO-2002"})).await.failure(),
        "not assigned to technician",
    );
    assert_has(
        technician.call("workorder_escalate", json!({"id": "WO-2001", "priority": 1})).await.success(),
        r#""priority":1"#,
    );
    assert_has(
        dispatcher.call("workorder_delete", json!({"id": "WO-2001"})).await.failure(),
        "/t/acme/console/approvals/",
    );
    assert_has(dispatcher.call("workorder_get", json!({"id": "WO-2009"})).await.failure(), "HTTP 404");

    let direct = http().get(format!("http://{}/orders", demo.address("work orders").await));
    assert_eq!(send(direct.bearer_auth(KEY.token(json!({"sub": "dispatcher"})))).await.status, 401);
}

#[tokio::test]
#[ignore = "needs the tools that tests/run installs"]
async fn on_a_terminal_the_demos_audit_lines_are_short() {
    let mut in_terminal = program("python");
    in_terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(toolberth().get_program());
    let demo = Process::start(in_terminal.args(["demo", "--listen=127.0.0.1:0"]));
    assert_has(demo.stdout.find("would refuse").await, "technician  workorder_escalate  urgent-needs-dispatcher");
    assert!(demo.stdout.find("awaiting_approval").await.len() < 80);
    demo.stdout.find("Stop with Ctrl-C").await;
}
