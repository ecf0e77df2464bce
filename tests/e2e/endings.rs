//! Every kind of backend, by every way of ending, by every front. What the model and the audit trail are told is compared with
//! what the service really did.

mod grpc;
mod journal;
mod services;

use futures::future::join_all;

use crate::console::Person;
use crate::harness::*;
use journal::{Journal, Way};

const UNKNOWN: &str = "may or may not have taken effect";
const HALF_DONE: &str = "may be half done";
const MCP: &[&str] = &["mcp_modern", "mcp_legacy"];

/// For a write: the backends, the way of ending, the audit record's `ending` and `outcome`, and words that the model must get.
#[rustfmt::skip]
const TABLE: &[(&[&str], Way, &str, &str, &str)] = &[
    (&["http", "stream", "job", "unary", "grpc_stream"], Way::Success, "done", "ok", "finished"),
    (MCP, Way::Success, "done", "ok", "finished"),

    (&["http", "stream", "job", "unary", "grpc_stream"], Way::Refusal, "refused", "backend_error", "Check the arguments"),
    (MCP, Way::Refusal, "refused", "backend_error", "Not run"),

    (&["http", "stream", "unary", "grpc_stream"], Way::FailureBefore, "unknown", "backend_error", UNKNOWN),
    (&["job", "mcp_modern", "mcp_legacy"], Way::FailureBefore, "failed", "backend_error", "quota exceeded"),

    (&["http", "unary", "grpc_stream", "mcp_modern", "mcp_legacy"], Way::FailureAfter, "unknown", "backend_error", UNKNOWN),
    (&["stream", "job"], Way::FailureAfter, "failed", "backend_error", "quota exceeded"),

    (&["http", "unary", "mcp_modern", "mcp_legacy"], Way::Break, "unknown", "backend_unavailable", UNKNOWN),
    (&["stream", "grpc_stream"], Way::Break, "unknown", "backend_unavailable", HALF_DONE),
    (&["job"], Way::Break, "done", "ok", "finished"),

    (&["http", "unary", "mcp_modern", "mcp_legacy"], Way::Timeout, "unknown", "timeout", UNKNOWN),
    (&["stream", "grpc_stream"], Way::Timeout, "unknown", "timeout", HALF_DONE),
    (&["job"], Way::Timeout, "running", "still_running", "its outcome is not known yet"),

    (&["http", "unary"], Way::Oversized, "done", "answer_withheld", "Do not repeat the call"),
    (&["stream", "grpc_stream"], Way::Oversized, "done", "ok", "finished"),
    (&["job", "mcp_modern", "mcp_legacy"], Way::Oversized, "unknown", "answer_withheld", UNKNOWN),

    (&["unary", "grpc_stream"], Way::OversizedThenFailure, "unknown", "backend_error", UNKNOWN),
    (&["stream"], Way::OversizedThenFailure, "failed", "backend_error", "quota exceeded"),
];

#[derive(Clone, Copy, Debug)]
enum Front {
    Direct,
    /// At a search view with a budget, and with `fields`.
    Dispatcher,
    Console,
}

/// What a front has said of one call.
#[derive(Debug)]
struct Told {
    /// The console has a heading in place of `isError`.
    verdict: String,
    words: String,
    is_replay: bool,
    call_id: String,
}

struct Scene {
    served: Served,
    caller: Endpoint,
    person: Person,
    journal: Journal,
    _provider: Provider,
}

fn name_of(kind: &str, way: Way) -> String {
    format!("{}-{way:?}", kind.replace('_', "-")).to_lowercase()
}

fn cases() -> impl Iterator<Item = (&'static str, Way, &'static str, &'static str, &'static str)> {
    TABLE.iter().flat_map(|(kinds, way, ending, outcome, words)| {
        kinds.iter().map(|kind| (*kind, *way, *ending, *outcome, *words))
    })
}

impl Scene {
    /// Each case has a tool of its own, and so its own circuit breaker.
    async fn start(risk: &str) -> Self {
        let provider = Provider::start().await;
        let journal = Journal::default();
        let mut resources = provider.resources(json!({"views": {"find": {"search": true, "answerBudget": "1Ki"}}}));
        resources.extend(cases().map(|(kind, way, ..)| {
            let shared = json!({
                "name": name_of(kind, way).replace('-', "_"), "risk": risk,
                "inputSchema": {"type": "object", "properties": {"id": {}, "way": {}}}, "response": {"maxSize": "8Ki"},
                "backend": {"timeout": if way == Way::Timeout { "3s" } else { "2m" }},
            });
            merged(tool(&name_of(kind, way), shared), json!({"spec": services::spec_of(kind)}))
        }));
        let grpc = format!("--service=works={}", grpc::serve(journal.clone()).await);
        // The test opens so many connections at once that, on a busy machine, some wait long for their requests.
        let served = Served::start_with(&resources, &[&grpc, "--header-timeout=1m"]).await;
        services::serve(&served.backend, &journal);
        let person = Person::sign_in(&provider, &served.acme, json!({})).await;
        let caller = served.acme.with_claims(json!({"iss": provider.url}));
        Self { served, caller, person, journal, _provider: provider }
    }

    /// The call's `id` is also its idempotency key.
    async fn call(&self, front: Front, kind: &str, way: Way, id: &str) -> Told {
        let name = name_of(kind, way).replace('-', "_");
        let arguments = json!({"id": id, "way": way});
        let request = match front {
            Front::Direct => self.caller.keyed(&name, arguments, id),
            Front::Dispatcher => {
                let outer = json!({"name": name, "arguments": arguments, "fields": ["text"]});
                self.caller.view("find").keyed("call_write_tool", outer, id)
            }
            Front::Console => {
                let page = self
                    .person
                    .post(&format!("/tools/{name}"), &[("json", &arguments.to_string()), ("agreed", id)])
                    .await
                    .raw;
                let card = page.split(r#"role="status""#).nth(1).unwrap_or_else(|| panic!("{page}"));
                let between = |start, end| card.split(start).nth(1).unwrap().split(end).next().unwrap().to_owned();
                let verdict = between("<strong>", "<");
                let call_id = between("call_id=", "\"");
                return Told {
                    verdict,
                    call_id,
                    words: between("<pre", "<small>"),
                    is_replay: card.contains("not run again"),
                };
            }
        };
        let raw = send(request.header("accept", "application/json")).await.raw;
        let json = raw.lines().rev().find(|line| line.contains("isError")).unwrap_or_else(|| panic!("{raw}"));
        let result = serde_json::from_str::<Value>(json.trim_start_matches("data:")).unwrap()["result"].take();
        Told {
            verdict: format!("isError: {}", result["isError"]),
            words: result["content"].to_string(),
            is_replay: result["_meta"]["toolberth.dev/replayed"] == true,
            call_id: result["_meta"]["toolberth.dev/callId"].as_str().unwrap().into(),
        }
    }

    async fn record_of(&self, told: &Told) -> Value {
        until("the call's record", async || {
            let lines = self.served.process.stdout.all();
            let last = lines.iter().find(|line| line.contains(&told.call_id) && !line.contains(r#""started""#))?;
            serde_json::from_str(last).ok()
        })
        .await
    }
}

fn verdict_for(front: Front, ending: &str) -> &'static str {
    match (front, ending) {
        (Front::Console, "done") => "The call has succeeded",
        (Front::Console, "running") => "The call was accepted, and may not have finished",
        (Front::Console, "refused") => "The service has refused the call",
        (Front::Console, "failed") => "The call has failed",
        (Front::Console, _) => "The outcome is unknown",
        (_, "done" | "running") => "isError: false",
        (_, _) => "isError: true",
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_is_reported_as_it_ended_and_its_retry_runs_only_if_it_had_no_effect() {
    let scene = &Scene::start("Write").await;
    // The cases that depend on time run apart from the others, whose large answers could hold them up.
    for depends_on_time in [false, true] {
        let fronts = [Front::Direct, Front::Dispatcher, Front::Console].into_iter();
        let calls = fronts.flat_map(|front| cases().map(move |case| (front, case)));
        let calls = calls.filter(|(_, (_, way, ..))| matches!(way, Way::Timeout | Way::Break) == depends_on_time);
        join_all(calls.map(async |(front, (kind, way, ending, outcome, words))| {
            let id = format!("{kind}-{way:?}-{front:?}");
            let first = scene.call(front, kind, way, &id).await;
            let work = scene.journal.of(&id);
            let record = scene.record_of(&first).await;
            let is_true = match ending {
                "done" => work.has_finished,
                "refused" => !work.has_changed_something,
                "running" | "failed" => !work.has_finished,
                _ => first.words.contains(UNKNOWN),
            };
            assert!(is_true && work.runs == 1, "{id}: {work:?}, but {first:?}");

            let retry = scene.call(front, kind, way, &id).await;
            for told in [&first, &retry] {
                assert!(told.verdict == verdict_for(front, ending) && told.words.contains(words), "{id}: {told:?}");
                assert!(ending == "done" || !told.words.contains("Done"), "{id}: {told:?}");
            }
            assert_eq!([&record["ending"], &record["outcome"]], [ending, outcome], "{id}");
            let runs_again = ending == "refused";
            assert_eq!(
                (scene.journal.of(&id).runs, retry.is_replay),
                (1 + usize::from(runs_again), !runs_again),
                "{id}"
            );
        }))
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_is_a_success_only_with_its_answer_and_is_never_in_doubt() {
    let scene = &Scene::start("Read").await;
    for depends_on_time in [false, true] {
        let calls = cases().filter(|(_, way, ..)| matches!(way, Way::Timeout | Way::Break) == depends_on_time);
        join_all(calls.map(async |(kind, way, ..)| {
            let id = format!("{kind}-{way:?}");
            let told = scene.call(Front::Direct, kind, way, &id).await;
            let is_stream = kind.ends_with("stream");
            let (ending, words) = match way {
                Way::Success => ("done", "finished"),
                Way::Break if kind == "job" => ("done", "finished"),
                Way::Timeout if kind == "job" => ("running", "its outcome is not known yet"),
                Way::Timeout | Way::Oversized | Way::OversizedThenFailure if is_stream => {
                    ("done", "The answer is incomplete")
                }
                Way::Refusal => ("refused", ""),
                _ => ("failed", ""),
            };
            assert!(told.verdict == verdict_for(Front::Direct, ending) && told.words.contains(words), "{id}: {told:?}");
            assert!(!told.words.contains(UNKNOWN), "{id}: {told:?}");
            assert_eq!(scene.record_of(&told).await["ending"], ending, "{id}");
        }))
        .await;
    }
}
