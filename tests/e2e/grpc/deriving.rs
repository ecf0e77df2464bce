//! Tools from reflection, from a descriptor set, and from `toolberth import grpc`.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;

use crate::derived::openapi::listed;
use crate::harness::*;

const TOOLS: [&str; 6] =
    ["Ledger_Echo", "Ledger_Follow", "Ledger_GetAndClear", "Ledger_Post", "Ledger_Update", "Ledger_Whoami"];

#[tokio::test]
#[ignore = "needs grpcio"]
async fn either_version_of_reflection_gives_the_methods_and_only_a_declared_read_is_one() {
    for version in ["v1", "v1alpha"] {
        let served = Ledger::start(version).await.behind_a_gateway(&[grpc_set(json!({}))]).await;
        let list = served.acme.list().await.body["result"].take();
        assert_eq!(tool_names(&list), TOOLS);
        let risks: Vec<_> = list["tools"].as_array().unwrap().iter().map(risk_of).collect();
        assert_eq!(risks, ["Read", "Destructive", "Destructive", "Destructive", "Destructive", "Read"]);
    }
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_descriptor_set_gives_schemas_with_its_comments_and_reasons_for_what_is_skipped() {
    let mut ledger = Ledger::start("none").await;
    let overrides = json!({"overrides": {"books.v1.Ledger/Follow": {"risk": "Read"}}});
    let resources = grpc_set_from(&ledger.descriptors_in_base64(), overrides);
    let served = ledger.behind_a_gateway(&resources).await;
    let echo = listed(&served, "Ledger_Echo").await;
    assert_eq!(echo["description"], "Gives the entry back as it was understood.");
    let fields = &echo["inputSchema"]["properties"];
    assert_eq!(fields["amountMinor"]["description"], "In the currency's smallest unit.");
    assert_eq!(
        fields["state"],
        json!({"type": "string", "enum": ["OPEN", "SETTLED"], "description": "SETTLED: No longer to be changed."})
    );
    assert_eq!(fields["iban"]["description"], "Give at most one of iban, card.");
    assert_eq!(fields["card"], json!({"type": "string"}));
    assert_eq!(fields["parts"]["items"]["description"], "Another Entry, with the same fields.");
    assert_eq!(fields["booked"], json!({"type": "string", "format": "date-time"}));
    assert_eq!(listed(&served, "Ledger_Post").await["inputSchema"]["required"], json!(["note"]));
    assert_eq!(risk_of(&listed(&served, "Ledger_Follow").await), "Read");
    served.acme.call("Ledger_Echo", json!({})).await.success();

    let report = check(&[&[acme()], &resources[..]].concat()).unwrap();
    for method in ["Load", "Exchange"] {
        assert_has(report.lines().find(|line| line.contains(method)).unwrap(), "stream");
    }
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_source_that_gives_no_descriptors_says_why() {
    let ledger = Ledger::start("none").await;
    let served = Served::start_with(&[acme(), grpc_set(json!({}))], &[&ledger.flag()]).await;
    served.process.stderr.find("reflection").await;
    let report = check(&[&[acme()], &grpc_set_from("c3ludGF4ID0gInByb3RvMyI7", json!({}))[..]].concat()).unwrap_err();
    assert_has(report, "descriptor set");
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn imported_tools_are_served_as_they_are_printed() {
    let mut ledger = Ledger::start("v1alpha").await;
    let import = |place: &str, choice: &str| {
        let words = ["import", "grpc", place, choice, "--service=ledger:8080", "--tenant=acme", "--namespace=support"];
        run(toolberth().args(words), "")
    };
    let file = ledger.descriptor_set().display().to_string();
    assert_has(import(&file, "--prefix=a").unwrap_err(), "choose methods with --operation or --all");
    assert_has(import(&file, "--all").unwrap(), "Gives the entry back");
    let printed = import(&format!("http://{}", ledger.address), "--operation=books.v1.Ledger/Echo").unwrap();
    let documents = serde_yaml::Deserializer::from_str(&printed);
    let tools: Vec<Value> = documents.map(|document| serde::Deserialize::deserialize(document).unwrap()).collect();
    let served = ledger.behind_a_gateway(&tools).await;
    assert_eq!(served.acme.names().await, ["ledger_Ledger_Echo"]);
    assert_has(served.acme.call("ledger_Ledger_Echo", json!({"card": "a"})).await.success(), r#""card":"a""#);
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_hand_written_tool_asks_the_service_or_is_checked_against_its_own_descriptors() {
    let mut ledger = Ledger::start("v1").await;
    let written = |name: &str, grpc: Value, argument: &str| {
        let backend = json!({"service": {"name": "ledger"}, "http": null, "grpc": grpc});
        tool(name, json!({"backend": backend, "inputSchema": {"type": "object", "properties": {argument: {}}}}))
    };
    let tools = [
        written("echo", json!({"method": "books.v1.Ledger/Echo"}), "amountMinor"),
        written("gone", json!({"method": "books.v1.Ledger/Gone"}), "a"),
    ];
    let served = ledger.behind_a_gateway(&tools).await;
    assert_eq!(risk_of(&listed(&served, "echo").await), "Destructive");
    assert_has(served.acme.call("echo", json!({"amountMinor": true})).await.failure(), "Not run: invalid arguments");
    assert_has(served.acme.call("echo", json!({"amountMinor": 7})).await.success(), r#""amountMinor":"7""#);
    assert_has(served.acme.call("gone", json!({})).await.failure(), "Not run");

    let descriptors = small_descriptors(&ledger);
    for (method, argument, words) in [
        ("Echo", "stray", "has no field stray"),
        ("Echo", "amount_minor", "as JSON does, amountMinor"),
        ("Load", "iban", "stream"),
        ("Gone", "iban", "Gone"),
    ] {
        let grpc = json!({"method": format!("books.v1.Ledger/{method}"), "descriptors": descriptors});
        assert_has(check(&[acme(), written("t", grpc, argument)]).unwrap_err(), words);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn in_a_cluster_tools_come_from_reflection_and_from_binary_data() {
    let Installed { acme, kubectl, server, .. } = &Installed::start(&[acme()]).await;
    let ledger = Ledger::at(server.service_address("ledger")).await;
    let [stored, holder] = grpc_set_from(&small_descriptors(&ledger), json!({"prefix": "stored_"}));
    kubectl.apply(&[holder, merged(stored, json!({"metadata": {"name": "stored"}})), grpc_set(json!({}))]);
    eventually("both sets' tools", async || acme.names().await.len() == 2 * TOOLS.len()).await;
    let status = kubectl.reaches("-n support agenttoolset/ledger", "Serving").await;
    assert_has(status["skipped"].to_string(), "books.v1.Ledger/Load");
    for name in ["Ledger_Echo", "stored_Ledger_Echo"] {
        assert_has(acme.call(name, json!({"serial": 7})).await.success(), r#""serial":"7""#);
    }
}

/// Without comments, which would not fit in a tool.
fn small_descriptors(ledger: &Ledger) -> String {
    let mut set = FileDescriptorSet::decode(&*std::fs::read(ledger.descriptor_set()).unwrap()).unwrap();
    set.file.iter_mut().for_each(|file| file.source_code_info = None);
    BASE64_STANDARD.encode(set.encode_to_vec())
}
