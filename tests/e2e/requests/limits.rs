//! The queue at its stated limits.

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::story::{decide, read};
use crate::harness::*;
use crate::tasks::{cancel, request_of, start};
use crate::writes::approval::{asking, lead, park_as, wipe};

/// Arguments of 64 KB, which take a hundred times that once parsed.
fn many_small_objects(number: usize) -> Value {
    json!({"n": number, "items": vec![json!({"a": 1}); 8000]})
}

fn valkey_figure(valkey: &Valkey, name: &str) -> usize {
    let info = valkey.command("INFO");
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok()).unwrap()
}

fn caller(served: &Served, number: usize) -> Endpoint {
    served.acme.with_claims(json!({"sub": format!("u{}", number / 20)}))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn many_people_list_and_read_the_largest_requests_in_little_memory() {
    let valkey = Valkey::start_with("--appendonly no").await;
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], &[&valkey.flag()]).await;
    let mut ids = Vec::new();
    for number in 0..100 {
        ids.push(park_as(&caller(&served, number), many_small_objects(number)).await);
    }
    let approver = served.acme.with_claims(lead());
    let lists = join_all((0..32).map(|_| read(&approver, ""))).await;
    assert!(lists.iter().all(|list| list.body["approvals"].as_array().unwrap().len() == 100));
    let requests = join_all(ids.iter().map(async |id| read(&approver, &format!("/{id}")).await.raw.len())).await;
    assert!(requests.iter().all(|bytes| *bytes > 64_000));
    assert!(served.process.peak_mib() < 200, "{} MiB", served.process.peak_mib());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn parking_deciding_and_listing_take_no_more_traffic_in_a_full_queue() {
    let valkey = Valkey::start_with("--appendonly no").await;
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], &[&valkey.flag()]).await;
    let traffic = || valkey_figure(&valkey, "total_net_input_bytes");
    let mut costs = Vec::new();
    for numbers in [0..60, 60..980] {
        let fill = async |number| _ = park_as(&caller(&served, number), json!({"n": number})).await;
        stream::iter(numbers).for_each_concurrent(8, fill).await;
        let before = traffic();
        for number in 0..50 {
            let id = park_as(&served.acme, json!({"n": number, "queue": costs.len()})).await;
            assert_eq!(decide(&served.acme, &id, "approve").await.status, 200);
            read(&served.acme.with_claims(lead()), "?limit=10").await;
        }
        costs.push(traffic() - before);
    }
    assert!(costs[1] < costs[0] * 3 / 2, "{costs:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_limit_on_a_callers_requests_holds_when_they_come_at_once() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({}))]).await;
    let answers = join_all((0..60).map(|number| served.acme.call("wipe", json!({"n": number})))).await;
    assert_eq!(answers.iter().filter(|answer| answer.failure().contains("must approve")).count(), 20);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_caller_who_churns_is_rationed_and_ended_requests_drop_their_arguments() {
    let valkey = Valkey::start_with("--appendonly no --maxmemory 32mb").await;
    let served = Served::start_with(&[asking("Approve", json!({})), wipe(json!({}))], &[&valkey.flag()]).await;
    let churner = served.acme.taking_tasks();
    let arguments = json!({"text": "x".repeat(60_000)});
    let before = valkey_figure(&valkey, "used_memory");
    let mut requests = Vec::new();
    for _ in 0..70 {
        let task = start(&churner, "wipe", arguments.clone()).await;
        requests.push(request_of(&task));
        cancel(&churner, &task).await;
    }
    let refused = churner.call("wipe", arguments.clone()).await;
    assert_has(refused.failure(), "withdrawn too many requests");
    assert!(refused.body["result"]["_meta"]["toolberth.dev/retryAfterSeconds"].is_u64());
    park_as(&caller(&served, 0), arguments).await;

    assert!(valkey_figure(&valkey, "used_memory") - before < 3 << 20);
    for (request, has_arguments) in [(&requests[0], false), (&requests[69], true)] {
        let shown = read(&churner, &format!("/{request}")).await.body;
        assert_eq!((&shown["state"], shown["arguments"].is_object()), (&json!("withdrawn"), has_arguments));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_of_a_queue_that_is_for_other_approvers_ends_early() {
    let served = Served::start(&[asking("Approve", json!({})), wipe(json!({"approverScope": "finance"}))]).await;
    let fill = async |number| _ = park_as(&caller(&served, number), json!({"n": number})).await;
    stream::iter(0..220).for_each_concurrent(8, fill).await;
    let page = read(&served.acme.with_claims(lead()), "").await.body;
    assert!(page["approvals"] == json!([]) && page["next"].is_string(), "{page}");
}
