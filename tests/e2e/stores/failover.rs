//! Two gateways go on through failovers of Valkey to a replica that lacks the last changes.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;
use futures::{StreamExt, stream};

use crate::console::Person;
use crate::destinations::accounts;
use crate::harness::*;
use crate::writes::approval::{park_as, wipe};

const WRITES: usize = 2000;
/// The counts of finished writes at which the primary fails.
const FAILOVERS_AT: [usize; 2] = [500, 1300];

struct Scene {
    gateways: [Served; 2],
    login: Provider,
    app: Application,
    finished: AtomicUsize,
    /// How many requests were refused for the store, or left in doubt.
    refused: AtomicUsize,
    acknowledged: Mutex<Vec<usize>>,
    denied: Mutex<Vec<usize>>,
}

impl Scene {
    async fn start(flag: &str) -> Self {
        let login = Provider::start().await;
        let outside = Provider::start().await;
        outside.state().token_answer = json!({"expires_in": 1});
        let mut resources = accounts::resources(&login, &outside, json!({}));
        resources[0]["spec"]["risk"] = json!({"write": "Allow", "destructive": "Approve"});
        resources.extend([write_tool("pay", json!({})), wipe(json!({})), tool("orders", json!({}))]);
        let balancer = Balancer::start().await;
        let flags = [flag, &format!("--public-url={}", balancer.url)];
        let gateways = [Served::start_with(&resources, &flags).await, Served::start_with(&resources, &flags).await];
        balancer.send_to(gateways.iter().map(|served| &served.acme));
        let public = Endpoint::new(&balancer.url["http://".len()..], "acme");
        Person::sign_in(&login, &public, json!({})).await.link().await;
        let app = Application::register(&public).await;
        Self {
            gateways,
            login,
            app,
            finished: 0.into(),
            refused: 0.into(),
            acknowledged: Mutex::default(),
            denied: Mutex::default(),
        }
    }

    fn caller(&self, turn: usize, claims: Value) -> Endpoint {
        self.gateways[turn % 2].acme.with_claims(merged(json!({"iss": self.login.url}), claims))
    }

    /// Repeats a request for as long as it is refused for the store.
    async fn insist(&self, mut request: impl AsyncFnMut() -> Answer) -> Answer {
        until("the store to take a request", async || {
            let answer = request().await;
            let is_refused = answer.status == 503 || answer.raw.contains("Try again later");
            self.refused.fetch_add(is_refused.into(), Relaxed);
            (!is_refused).then_some(answer)
        })
        .await
    }

    /// Every eighth write needs approval.
    async fn call(&self, callers: &[Endpoint; 2], number: usize) -> Answer {
        let tool = if number.is_multiple_of(8) { "wipe" } else { "pay" };
        let mut turn = number / 8;
        self.insist(async || {
            turn += 1;
            send(callers[turn % 2].keyed(tool, json!({"n": number}), &number.to_string())).await
        })
        .await
    }

    async fn decide(&self, turn: usize, parked: &Answer, verb: &str) {
        let id = parked.failure().split("Request ").nth(1).unwrap().split(' ').next().unwrap();
        let approver = self.caller(turn, json!({"sub": "bo", "roles": ["toolberth:approve"]}));
        let url = approver.beside(&format!("/approvals/{id}/{verb}"));
        let answer = self.insist(async || send(http().post(&url).bearer_auth(approver.token())).await).await;
        assert!(answer.status == 200 || answer.raw.contains("decided already"), "{answer:?}");
    }

    /// Of the writes that need approval, every other is denied after it was approved.
    async fn write(&self, callers: &[Endpoint; 2], number: usize) {
        let mut answer = self.call(callers, number).await;
        if number.is_multiple_of(8) {
            self.decide(number / 16, &answer, "approve").await;
            if number.is_multiple_of(16) {
                self.decide(number / 16 + 1, &answer, "deny").await;
                self.denied.lock().unwrap().push(number);
            } else {
                answer = self.call(callers, number).await;
            }
        }
        self.acknowledged.lock().unwrap().extend((answer.body["result"]["isError"] == false).then_some(number));
        self.finished.fetch_add(1, Relaxed);
    }

    /// Waits until more writes have finished, or more requests have been refused. False once all writes are done.
    async fn goes_on(&self) -> bool {
        let progress = || self.finished.load(Relaxed) / 40 + self.refused.load(Relaxed) / 4;
        let before = progress();
        eventually("progress", async || progress() > before || self.finished.load(Relaxed) == WRITES).await;
        self.finished.load(Relaxed) < WRITES
    }

    async fn keep_refreshing(&self, mut tokens: Tokens) {
        while self.goes_on().await {
            tokens = self.insist(async || self.app.refresh(&tokens).await).await.tokens();
        }
        self.app.refresh(&tokens).await.tokens();
    }

    async fn keep_using_the_account(&self) {
        for turn in 0.. {
            self.insist(async || self.caller(turn, json!({})).call("issues", json!({})).await).await.success();
            if !self.goes_on().await {
                break;
            }
        }
    }

    async fn revoke(&self, tokens: &Tokens) {
        let answer =
            self.insist(async || self.app.post("/oauth/revoke", json!({"token": tokens.refresh()})).await).await;
        assert_eq!(answer.status, 200);
    }

    /// Revokes one session, and makes the primary fail once some requests have met its replica cut off.
    async fn fail_over_at(&self, count: usize, valkey: &mut ReplicatedValkey, session: &Tokens) {
        eventually("enough writes", async || self.finished.load(Relaxed) >= count).await;
        valkey.cut_off_the_replica().await;
        tokio::join!(self.revoke(session), async {
            for _ in 0..3 {
                self.goes_on().await;
            }
            valkey.fail_over().await;
        });
    }
}

async fn nothing_acknowledged_is_undone_or_run_twice(topology: Topology) {
    let mut valkey = ReplicatedValkey::start(topology).await;
    let scene = Scene::start(&valkey.flag()).await;
    let callers = [0, 1].map(|turn| scene.caller(turn, json!({})));
    let revoked = [scene.app.sign_in().await, scene.app.sign_in().await];
    let refreshed = [scene.app.sign_in().await, scene.app.sign_in().await];
    tokio::join!(
        stream::iter(0..WRITES).for_each_concurrent(8, |number| scene.write(&callers, number)),
        join_all(refreshed.map(|tokens| scene.keep_refreshing(tokens))),
        scene.keep_using_the_account(),
        async {
            for (count, session) in FAILOVERS_AT.into_iter().zip(&revoked) {
                scene.fail_over_at(count, &mut valkey, session).await;
            }
        },
    );

    let acknowledged = scene.acknowledged.lock().unwrap().clone();
    let denied = scene.denied.lock().unwrap().clone();
    eprintln!("{} acknowledged, {} denied, {:?} refusals", acknowledged.len(), denied.len(), scene.refused);
    assert!(acknowledged.len() >= 1800 && scene.refused.load(Relaxed) > 0);
    let replays = async |number: &usize| assert!(scene.call(&callers, *number).await.is_replay(), "{number} ran again");
    stream::iter(&acknowledged).for_each_concurrent(8, replays).await;
    for number in &denied {
        assert_has(scene.call(&callers, *number).await.failure(), "has denied");
    }
    for tokens in &revoked {
        assert_has(scene.app.caller(tokens).list().await.challenge(), "session has ended");
    }
    let mut runs = HashMap::<usize, usize>::new();
    for seen in scene.gateways.iter().flat_map(|served| served.backend.seen()) {
        let number = serde_json::from_str::<HashMap<String, usize>>(&seen.body).unwrap()["n"];
        *runs.entry(number).or_default() += 1;
    }
    assert!(runs.values().all(|count| *count == 1));
    assert!(acknowledged.iter().all(|number| runs.contains_key(number)));
    assert!(!denied.iter().any(|number| runs.contains_key(number)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn under_sentinel_nothing_acknowledged_is_undone_or_run_twice() {
    nothing_acknowledged_is_undone_or_run_twice(Topology::Sentinel).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_a_cluster_nothing_acknowledged_is_undone_or_run_twice() {
    nothing_acknowledged_is_undone_or_run_twice(Topology::Cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn without_its_replica_a_change_is_refused_or_in_doubt_and_reads_go_on() {
    let valkey = ReplicatedValkey::start(Topology::Sentinel).await;
    let scene = Scene::start(&valkey.flag()).await;
    let served = &scene.gateways[0];
    let [kept, ended] = [scene.app.sign_in().await, scene.app.sign_in().await];
    let caller = scene.caller(0, json!({}));
    let request = park_as(&caller, json!({})).await;
    valkey.cut_off_the_replica().await;

    let approver = scene.caller(0, json!({"sub": "bo", "roles": ["toolberth:approve"]}));
    let (write, denial, revocation) = tokio::join!(
        send(caller.keyed("pay", json!({}), "K")),
        send(http().post(approver.beside(&format!("/approvals/{request}/deny"))).bearer_auth(approver.token())),
        send(
            http()
                .delete(caller.beside(&format!("/sessions/{}", ended.refresh().split('.').next().unwrap())))
                .bearer_auth(caller.token())
        ),
    );
    assert_has(write.failure(), "Not run: the gateway's store is unavailable");
    denial.assert_refused(503, "may or may not have been stored");
    revocation.assert_refused(503, "has not confirmed that the session has ended");
    served.process.stdout.find(r#""outcome":"possibly_session_ended""#).await;
    served.process.stderr.find("a replica does not confirm changes").await;
    assert_has(served.metrics().await, r#"toolberth_store_up{store="valkey"} 0"#);
    served.acme.with_token(kept.access()).call("orders", json!({})).await.success();
    assert_eq!(served.backend.seen().len(), 1);
}
