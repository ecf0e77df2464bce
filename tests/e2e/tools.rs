//! `toolberth tools` and `toolberth call`.

use crate::harness::*;

fn ask(served: &Served, command: &str, words: &[&str]) -> Result<String, String> {
    run(toolberth().args([command, &served.acme.url]).args(words).env("TOOLBERTH_TOKEN", KEY.token(json!({}))), "")
}

#[tokio::test(flavor = "multi_thread")]
async fn tools_lists_what_the_caller_has() {
    let served = Served::start(&[
        acme(),
        write_tool("pay", json!({"version": "1.2.0"})),
        tool("hidden", json!({"scopes": ["x"]})),
    ])
    .await;
    assert_eq!(
        ask(&served, "tools", &[]).unwrap(),
        "NAME  VERSION  RISK   DESCRIPTION\npay   1.2.0    Write  The pay tool.\n"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn call_sends_exact_arguments_once_for_a_key_and_prints_the_result_safely() {
    let served = Served::start(&[acme(), write_tool("pay", json!({}))]).await;
    served.backend.answer("/pay", "Paid\n\x1b[2J");
    for _ in 0..2 {
        let printed =
            ask(&served, "call", &["pay", r#"--arguments={"id": 9007199254740993}"#, "--idempotency-key=K"]).unwrap();
        assert!(printed.ends_with("Paid\n\\u{1b}[2J\n"), "{printed}");
    }
    let mut again = toolberth();
    again.args(["call", &served.acme.url, "pay", r#"--arguments={"id": 9007199254740993}"#, "--idempotency-key=K"]);
    Process::start(again.env("TOOLBERTH_TOKEN", served.acme.token())).stderr.find("Nothing has run again").await;
    assert_eq!(served.backend.seen().iter().map(|seen| &seen.body).collect::<Vec<_>>(), [r#"{"id":9007199254740993}"#]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_fails_exits_with_its_cause_and_its_id() {
    let served = Served::start(&[acme(), tool("orders", json!({}))]).await;
    for (index, (words, cause)) in
        [(["absent", "--arguments={}"], "Unknown tool"), (["orders", r#"--arguments={"a":1}"#], "Not run")]
            .into_iter()
            .enumerate()
    {
        let printed = ask(&served, "call", &words).unwrap_err();
        assert_has(&printed, cause);
        assert_has(&printed, served.audit_line(index).await["call_id"].as_str().unwrap());
    }
}
