//! The queue of requests for approval, filled to its limits.

use futures::{StreamExt, stream};

use crate::harness::*;
use crate::load::{cpu_seconds, peak_mb, quantile};

const REQUESTS_OF_A_CALLER: usize = 20;
const READERS: usize = 32;
const ROUNDS: usize = 3;

struct Queue {
    served: Served,
    approver: Endpoint,
    client: reqwest::Client,
    ids: Vec<String>,
    _valkey: Valkey,
}

impl Queue {
    /// A fresh gateway in which this many requests wait, each with this many small objects in its arguments.
    async fn filled(requests: usize, objects: usize) -> Self {
        let valkey = Valkey::start_with("--appendonly no").await;
        let resources = [tenant("acme", json!({"risk": {"write": "Approve"}})), write_tool("import", json!({}))];
        let served = Served::start_with(&resources, &[&valkey.flag()]).await;
        let park = async |number: usize| {
            let caller = served.acme.with_claims(json!({"sub": format!("u{}", number / REQUESTS_OF_A_CALLER)}));
            let answer = caller.call("import", json!({"n": number, "items": vec![json!({"a": 1}); objects]})).await;
            answer.failure().split_once("Request ").unwrap().1.split(' ').next().unwrap().to_owned()
        };
        let ids = stream::iter(0..requests).map(park).buffered(8).collect().await;
        let approver = served.acme.with_claims(json!({"sub": "lead", "scope": "toolberth:approve"}));
        Self { served, approver, client: http(), ids, _valkey: valkey }
    }

    async fn ask(&self, method: reqwest::Method, rest: &str) -> Value {
        let request = self.client.request(method, self.approver.beside(&format!("/approvals{rest}")));
        let answer = send(request.bearer_auth(self.approver.token())).await;
        assert_eq!(answer.status, 200, "{:.300}", answer.raw);
        answer.body
    }

    /// Reads every page of the list, and the first request of each.
    async fn read_all(&self) {
        let mut query = String::new();
        let mut listed = 0;
        loop {
            let page = self.ask(reqwest::Method::GET, &query).await;
            listed += page["approvals"].as_array().unwrap().len();
            self.ask(reqwest::Method::GET, &format!("/{}", page["approvals"][0]["id"].as_str().unwrap())).await;
            let Some(next) = page["next"].as_str() else { break };
            query = format!("?after={next}");
        }
        assert_eq!(listed, self.ids.len());
    }

    /// Approves every request, and returns the gateway's CPU time for that.
    async fn approve_all(&self) -> f64 {
        let before = cpu_seconds(&self.served.process);
        let approve = async |id: &String| _ = self.ask(reqwest::Method::POST, &format!("/{id}/approve")).await;
        stream::iter(&self.ids).for_each_concurrent(READERS, approve).await;
        cpu_seconds(&self.served.process) - before
    }
}

pub async fn approvals() {
    let largest = (64 << 10) / r#"{"a":1},"#.len() - 4;
    let queue = Queue::filled(1000, largest).await;
    let before = cpu_seconds(&queue.served.process);
    stream::iter(0..READERS).for_each_concurrent(None, |_| queue.read_all()).await;
    let each = (cpu_seconds(&queue.served.process) - before) * 1e3 / (READERS * 10) as f64;
    let peak = peak_mb(&queue.served.process);
    println!("1000 of the largest requests, read by {READERS} people: peak {peak:.0} MB, {each:.1} ms of CPU a page");

    for (objects, size) in [(1, "small"), (largest, "of the largest")] {
        let mut ratios = Vec::new();
        let mut many = 0.0;
        for _ in 0..ROUNDS {
            let few = Queue::filled(100, objects).await.approve_all().await;
            many = Queue::filled(1000, objects).await.approve_all().await;
            ratios.push(many / few);
        }
        let ratio = quantile(ratios, 50);
        println!("approving 1000 {size} requests: {many:.2} s of CPU, {ratio:.1} times that for 100");
    }
}
