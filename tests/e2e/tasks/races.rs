//! Polls, retries, cancels, denials and blocks of the same call at once, at three gateways that are killed meanwhile.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;
use futures::{StreamExt, stream};
use reqwest::RequestBuilder;

use super::request_of;
use crate::harness::*;
use crate::writes::approval::{asking, wipe};

const RACES: usize = 1000;
const RACES_PER_KILL: usize = 100;
const RACES_PER_BLOCK: usize = 250;

struct Course {
    gateways: Mutex<Vec<Endpoint>>,
    client: reqwest::Client,
    started: AtomicUsize,
}

/// What one race has learnt from the answers that it got.
struct Race {
    may_be_approved: bool,
    is_stopped: bool,
    has_succeeded: bool,
}

impl Course {
    /// Sends a request of this caller to some gateway. The answer is null if that gateway is killed.
    async fn send(&self, claims: &Value, turn: usize, request: impl Fn(&Endpoint) -> RequestBuilder) -> Value {
        let gateway = self.gateways.lock().unwrap()[turn % 3].with_claims(claims.clone());
        let Ok(response) = self.client.execute(request(&gateway).build().unwrap()).await else { return Value::Null };
        response.json().await.unwrap_or_default()
    }

    async fn race(&self, number: usize) -> Race {
        self.started.fetch_add(1, Relaxed);
        let mut random = fastrand::Rng::with_seed(number as u64);
        let caller = json!({"sub": format!("u{}", number % 100)});
        let approver = json!({"sub": if number % 10 == 9 { "doubtful" } else { "lead" }, "scope": "toolberth:approve"});
        let tool = ["wipe", "unheld"][number % 2];
        let call = |gateway: &Endpoint| gateway.call_request(tool, json!({"race": number}));
        let task = self.send(&caller, number, |gateway| call(&gateway.taking_tasks())).await["result"].take();
        if task["resultType"] != "task" {
            return Race { may_be_approved: false, is_stopped: false, has_succeeded: false };
        }
        let request = request_of(&task);
        let about = |gateway: &Endpoint, method: &str| {
            gateway.taking_tasks().request(method, json!({"taskId": task["taskId"]}))
        };
        let decide = |gateway: &Endpoint, verb: &str| {
            self.client.post(gateway.beside(&format!("/approvals/{request}/{verb}"))).bearer_auth(gateway.token())
        };
        let act = async |action: &str, turn: usize| match action {
            "approve" | "deny" => self.send(&approver, turn, |gateway| decide(gateway, action)).await,
            "retry" => self.send(&caller, turn, call).await,
            "again" => self.send(&caller, turn, |gateway| call(&gateway.taking_tasks())).await,
            method => self.send(&caller, turn, |gateway| about(gateway, method)).await,
        };
        let mut actions = vec!["tasks/get", "tasks/get", "tasks/get", "retry", "again"];
        actions.extend(["deny", "tasks/cancel"].into_iter().filter(|_| random.u8(..3) == 0));
        let mut approval = None;
        match random.u8(..10) {
            0 => {}
            1 | 2 => actions.push("approve"),
            _ => approval = Some(act("approve", number + 1).await),
        }
        random.shuffle(&mut actions);
        let turns: Vec<usize> = actions.iter().map(|_| random.usize(..3)).collect();
        let mut answers = join_all(actions.iter().zip(turns).map(|(action, turn)| act(action, turn))).await;
        approval = approval.or(actions.iter().position(|action| *action == "approve").map(|at| answers[at].clone()));
        answers.extend([act("tasks/get", number).await, act("tasks/get", number + 1).await]);
        // A retry may have filed a new request, which would count against the caller's next races.
        act("tasks/cancel", number).await;
        Race {
            may_be_approved: approval.is_some_and(|answer| {
                answer.is_null() || answer["state"] == "approved" || answer["error"]["code"] == 503
            }),
            is_stopped: answers
                .iter()
                .any(|answer| answer["state"] == "denied" || answer["result"]["status"] == "cancelled"),
            has_succeeded: answers
                .iter()
                .any(|answer| answer["result"]["isError"] == false || answer["result"]["result"]["isError"] == false),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_a_thousand_races_no_call_runs_twice_or_without_a_valid_approval() {
    let unheld = write_tool("unheld", json!({"risk": "Destructive", "deduplicate": {"window": "0s"}}));
    let mut fleet = Fleet::start(&[asking("Approve", json!({})), wipe(json!({})), unheld]).await;
    fleet.valkey.command("CONFIG SET appendonly no");
    let endpoints = |fleet: &Fleet| fleet.replicas.iter().map(|replica| replica.acme.clone()).collect();
    let course = Course { gateways: Mutex::new(endpoints(&fleet)), client: http(), started: AtomicUsize::new(0) };
    let racing = stream::iter(0..RACES).map(|number| course.race(number)).buffered(16).collect::<Vec<Race>>();
    let disturbing = async {
        for reached in (50..RACES).step_by(50) {
            eventually("more races", async || course.started.load(Relaxed) >= reached).await;
            if reached % RACES_PER_KILL == 0 {
                let fresh = fleet.replica(&format!("--valkey-url=redis://127.0.0.1:{}", fleet.valkey.port)).await;
                fleet.replicas[reached / RACES_PER_KILL % 3] = fresh;
                *course.gateways.lock().unwrap() = endpoints(&fleet);
            }
            let blocks =
                [block("people", json!({"callers": ["doubtful", "u7"]})), block("tool", json!({"tools": ["unheld"]}))];
            fleet.write_blocks(if reached % RACES_PER_BLOCK == 50 { &blocks } else { &[] });
        }
    };
    let (races, ()) = tokio::join!(racing, disturbing);

    let mut runs: HashMap<usize, usize> = HashMap::new();
    for seen in fleet.backend.seen() {
        *runs
            .entry(serde_json::from_value(seen.body.parse::<Value>().unwrap()["race"].take()).unwrap())
            .or_default() += 1;
    }
    for (number, race) in races.iter().enumerate() {
        let most = usize::from(race.may_be_approved && !race.is_stopped);
        let allowed = usize::from(race.has_succeeded)..=most;
        assert!(
            allowed.contains(runs.get(&number).unwrap_or(&0)),
            "race {number} ran {:?} times, not {allowed:?}",
            runs.get(&number)
        );
    }
    let stopped = races.iter().filter(|race| race.may_be_approved && race.is_stopped).count();
    println!("{} of {RACES} ran, and {stopped} were stopped after their approval", runs.len());
    assert!(runs.len() > RACES / 5 && stopped > RACES / 20);
}
