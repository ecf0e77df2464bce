//! A seeded day of calls of every kind, counted in each place that counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use tempfile::TempDir;

use crate::console::Person;
use crate::harness::*;
use crate::tasks::{cancel, finished, request_of, start};
use crate::writes::approval::wipe;
use crate::writes::confirmation::{CONFIRM, confirming, round};

const STATES: [(&str, &str); 6] = [
    ("succeeded", "successes"),
    ("failed", "failures"),
    ("refused", "refusals"),
    ("waiting", "waiting"),
    ("unfinished", "unfinished"),
    ("replayed", "replays"),
];
const KINDS: usize = 14;

struct Day {
    served: Served,
    provider: Provider,
    is_job_done: Arc<AtomicBool>,
}

impl Day {
    async fn start(flags: &[&str]) -> Self {
        let provider = Provider::start().await;
        let trial = json!({"name": "never", "expression": "false", "mode": "Audit"});
        let mut resources = provider.resources(json!({"risk": {"destructive": "Confirm"}, "rules": [trial]}));
        resources.extend([
            write_tool("look", json!({"risk": "Read"})),
            write_tool("refund", json!({"approval": {"require": "Approve"}})),
            write_tool("export", json!({"backend": {"timeout": "1s", "http": {"poll": true}}})),
            wipe(json!({})),
        ]);
        let served = Served::start_with(&resources, flags).await;
        for path in ["/look", "/refund", "/wipe"] {
            let status =
                |seen: &Seen| if seen.body.contains(r#""fails":true"#) { StatusCode::CONFLICT } else { StatusCode::OK };
            served.backend.on(path, move |seen| std::future::ready((status(&seen), "answer")));
        }
        served.backend.answer("/export", (StatusCode::ACCEPTED, [("location", "/job")]));
        let is_job_done = Arc::new(AtomicBool::new(false));
        let is_done = is_job_done.clone();
        served.backend.on("/job", move |_| {
            std::future::ready(if is_done.load(Relaxed) {
                "exported".into_response()
            } else {
                StatusCode::ACCEPTED.into_response()
            })
        });
        Self { served, provider, is_job_done }
    }

    fn person(&self, subject: &str, roles: &[&str]) -> Endpoint {
        self.served.acme.with_claims(json!({"iss": self.provider.url, "sub": subject, "roles": roles}))
    }

    async fn decide(&self, id: &str, verb: &str) {
        let lead = self.person("lead", &["toolberth:approve"]);
        let answer = send(http().post(lead.beside(&format!("/approvals/{id}/{verb}"))).bearer_auth(lead.token())).await;
        assert_eq!(answer.status, 200, "{}", answer.raw);
    }

    /// Takes a call of some kind through all of its attempts. Returns its tool, and the state of each row that it must leave.
    async fn call(&self, kind: usize, number: usize, fails: bool) -> (&'static str, Vec<&'static str>) {
        let agent = self.person(&format!("u{}", number % 5), &[]);
        let tasks = agent.taking_tasks();
        let arguments = json!({"n": number, "fails": fails});
        let ran = if fails { "failed" } else { "succeeded" };
        let keyed = async |tool: &str| send(agent.keyed(tool, arguments.clone(), &format!("key-{number}"))).await;
        let park = async || request_of(&json!({"statusMessage": keyed("refund").await.failure()}));
        let confirm = async |answer: Value| {
            let yes = confirming(&round(&agent, arguments.clone(), json!({})).await);
            round(&agent, arguments.clone(), merged(yes, answer)).await;
        };
        self.is_job_done.store(false, Relaxed);
        match kind {
            0 => _ = agent.call("look", arguments.clone()).await,
            1 => confirm(json!({})).await,
            2 => confirm(json!({"inputResponses": {CONFIRM: {"action": "decline"}}})).await,
            3 => _ = round(&agent, arguments.clone(), json!({})).await,
            4 | 5 => {
                park().await;
                self.decide(&park().await, if kind == 4 { "approve" } else { "deny" }).await;
                keyed("refund").await;
            }
            6 => _ = park().await,
            7 => self.decide(&park().await, "approve").await,
            8 => {
                let task = start(&tasks, "refund", arguments.clone()).await;
                self.decide(&request_of(&task), "approve").await;
                finished(&tasks, &task).await;
            }
            9 => cancel(&tasks, &start(&tasks, "refund", arguments.clone()).await).await,
            10 => _ = keyed("export").await,
            11 => {
                keyed("export").await;
                self.is_job_done.store(true, Relaxed);
                keyed("export").await;
                keyed("export").await;
            }
            12 => {
                let task = start(&tasks, "export", arguments.clone()).await;
                self.is_job_done.store(true, Relaxed);
                finished(&tasks, &task).await;
            }
            _ => _ = agent.call("absent", arguments.clone()).await,
        }
        match kind {
            0 => ("look", vec![ran]),
            1 => ("wipe", vec![ran]),
            2 => ("wipe", vec!["refused"]),
            3 => ("wipe", vec!["waiting"]),
            4 | 8 => ("refund", vec![ran]),
            5 | 9 => ("refund", vec!["refused"]),
            6 | 7 => ("refund", vec!["waiting"]),
            10 => ("export", vec!["unfinished"]),
            11 => ("export", vec!["succeeded", "replayed"]),
            12 => ("export", vec!["succeeded"]),
            _ => ("absent", vec!["refused"]),
        }
    }
}

async fn the_counts_are_those_of_the_service(flags: &[&str]) {
    let day = Day::start(flags).await;
    let mut random = fastrand::Rng::with_seed(33);
    let mut kinds: Vec<usize> = (0..KINDS).chain((0..10).cycle().take(50)).collect();
    random.shuffle(&mut kinds);
    let mut expected: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    for (number, kind) in kinds.into_iter().enumerate() {
        let (tool, states) = day.call(kind, number, random.u8(..3) == 0).await;
        for state in states {
            *expected.entry(tool).or_default().entry(state).or_default() += 1;
        }
    }
    let audit = |words: &str| run(toolberth().arg("audit").args(words.split(' ')).args(flags), "").unwrap();
    let reader =
        Person::sign_in(&day.provider, &day.served.acme, json!({"sub": "carol", "roles": ["toolberth:audit"]})).await;
    eventually("the last record", async || audit("query --outcome=signed_in").contains("carol")).await;

    for (tool, states) in &expected {
        let count = |state: &str| states.get(state).copied().unwrap_or_default();
        let received = day.served.backend.seen().iter().filter(|seen| seen.target == format!("/{tool}")).count();
        assert_eq!(count("succeeded") + count("failed") + count("unfinished"), received, "{tool}");

        let counted: Value = audit(&format!("query --group-by=tool --tool={tool} --output=json")).parse().unwrap();
        let table = reader.open(&format!("/audit?group=tool&tool={tool}")).await.raw;
        let exported = reader.open(&format!("/audit/export?tool={tool}")).await.raw;
        assert_eq!(counted["calls"], states.values().sum::<usize>(), "{counted}");
        assert_eq!(counted["calls"], exported.lines().count() - 1);
        for (state, column) in STATES {
            let listed = audit(&format!("query --tool={tool} --state={state} --output=json"));
            let page = reader.open(&format!("/audit?tool={tool}&state={state}")).await.raw;
            let in_table = table.contains(&format!(r#"state={state}">{}<"#, count(state)));
            let found = [
                listed.lines().count(),
                page.matches("<li><details>").count(),
                exported.matches(&format!(r#","{state}","#)).count(),
            ];
            // The CSV has these two words as a decision or an outcome too.
            let found = if ["refused", "replayed"].contains(&state) { &found[..2] } else { &found[..] };
            assert!(
                counted[column] == count(state) && found.iter().all(|own| *own == count(state)),
                "{tool} {state}: {found:?} {counted}"
            );
            assert_eq!(in_table, count(state) > 0, "{tool} {state}");
        }
        if *tool != "absent" {
            let in_chart = STATES.map(|(state, _)| format!("{} {state}", count(state))).join(" · ");
            assert_has(reader.open(&format!("/tools/{tool}")).await.raw, &in_chart);
            let on_trial = audit("usage --trials --output=json");
            assert_has(&on_trial, &format!(r#""tool":"{tool}""#));
        }
    }
    let denied: Vec<Value> =
        audit("query --tool=refund --state=refused --output=json").lines().map(|line| line.parse().unwrap()).collect();
    assert!(
        denied
            .iter()
            .any(|call| call["consent"] == "denied" && call["approver"] == "lead" && call["request"].is_string())
    );
    assert_has(reader.open("/audit?outcome=denied").await.raw, "See its request");
    assert_has(audit("query --tool=refund --state=refused"), "not_approved  denied");
    assert_eq!(
        audit("query --outcome=denied --group-by=tool --output=json").trim(),
        json!({"records": audit("query --outcome=denied --output=json").lines().count(), "tool": "refund"}).to_string()
    );
    assert_has(reader.open("/audit?state=succeeded").await.raw, "See the last wait for its job");
    assert_has(audit("verify"), "are intact");
}

#[tokio::test(flavor = "multi_thread")]
async fn in_sqlite_a_day_of_calls_is_counted_as_the_service_received_them() {
    let folder = TempDir::new().unwrap();
    the_counts_are_those_of_the_service(&[&format!("--data={}", folder.path().display())]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_postgres_a_day_of_calls_is_counted_as_the_service_received_them() {
    let folder = TempDir::new().unwrap();
    let postgres = Postgres::new_database().await;
    let flags = [&format!("--data={}", folder.path().display()), &*format!("--audit-url={}", postgres.url)];
    the_counts_are_those_of_the_service(&flags).await;
}
