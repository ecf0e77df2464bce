//! How long a set takes to serve, and the operator's memory, up to the largest set that the limits admit.

use std::time::Instant;

use crate::harness::*;
use crate::load::{cpu_seconds, peak_mb};

const TOOLS: usize = 1000;
/// With the tools' count, this comes to just under the 16 MiB that a set's definitions may have.
const FIELDS: usize = 202;

fn schema() -> Value {
    let property = json!({"type": "string", "maxLength": 40, "description": "One of the many fields."});
    json!({"type": "object", "properties": (0..FIELDS).map(|number| (format!("f{number}"), property.clone())).collect::<Value>()})
}

/// So many schemas are written out in place that the document itself comes near its limit of 16 MiB.
fn document(in_place: usize) -> Value {
    let operation = |number: usize| {
        let schema = if number < in_place { schema() } else { json!({"$ref": "#/components/schemas/Body"}) };
        let body = json!({"content": {"application/json": {"schema": schema}}});
        let post = json!({"operationId": format!("t{number}"), "summary": "Does it.", "x-agent-tool": true, "requestBody": body});
        (format!("/t{number}"), json!({"post": post}))
    };
    let paths: Value = (0..TOOLS).map(operation).collect();
    json!({"openapi": "3.1.0", "paths": paths, "components": {"schemas": {"Body": schema()}}})
}

const SET: &str = "-n support agenttoolset/plans";

pub async fn sets() {
    let documents = std::env::var("TOOLBERTH_TEST_OPENAPI").expect("a folder that has gitea.json");
    let installed = Installed::start(&[acme()]).await;
    apply_edit_and_disable(
        &installed,
        "Gitea's set",
        std::fs::read_to_string(format!("{documents}/gitea.json")).unwrap(),
    )
    .await;
    drop(installed);
    largest_set().await;
}

/// With two gateways. Each step starts once the one before has had all of its statuses written.
async fn apply_edit_and_disable(installed: &Installed, what: &str, document: String) {
    let Installed { acme, backend, kubectl, operator, server, .. } = installed;
    let _second = server.gateway().await;
    backend.answer("/openapi.json", document);
    let steps =
        [("applied", json!({})), ("edited", json!({"scopes": ["plans"]})), ("disabled", json!({"enabled": false}))];
    for (step, template) in steps {
        let (started, cpu_before) = (Instant::now(), cpu_seconds(&operator.process));
        kubectl.apply(&[set(
            "plans",
            json!({"refreshEvery": "1h", "include": [{"operations": ["*"]}], "template": template}),
        )]);
        if step == "disabled" {
            let gauge = r#"toolberth_tools{tenant="acme"}"#;
            eventually("no tools", async || counted(installed.gateway.metrics().await, gauge) < 1.0).await;
        } else {
            kubectl.run(&format!("wait --for=condition=Ready {SET} --timeout=3m"));
        }
        let seconds = started.elapsed().as_secs_f64();
        assert_eq!(acme.with_claims(json!({"scope": "plans"})).names().await.is_empty(), step == "disabled");
        let columns = "-n support get agenttools --no-headers -o custom-columns=:.metadata.generation,:.status.conditions[0].observedGeneration";
        let is_reported =
            |row: &str| row.split_whitespace().collect::<Vec<_>>().windows(2).all(|pair| pair[0] == pair[1]);
        kubectl.reaches(SET, if step == "disabled" { "Disabled" } else { "Serving" }).await;
        eventually("every status", async || kubectl.run(columns).lines().all(is_reported)).await;
        println!(
            "{what}, {step}: {seconds:.1} s, every status after {} s, operator's CPU {:.1} s and peak {:.0} MB",
            started.elapsed().as_secs(),
            cpu_seconds(&operator.process) - cpu_before,
            peak_mb(&operator.process)
        );
    }
}

async fn largest_set() {
    let installed = Installed::start(&[acme()]).await;
    apply_edit_and_disable(&installed, "the largest set", document(TOOLS).to_string()).await;
    let Installed { acme, backend, kubectl, operator, server, gateway: _gateway } = installed;
    drop(operator);
    let asked = backend.seen().len();
    let operator = server.operator().await;
    kubectl.apply(&[set("plans", json!({"refreshEvery": "2h"}))]);
    kubectl.reaches(SET, "Serving").await;
    assert!(backend.seen().len() > asked && acme.names().await.len() == TOOLS);
    println!("the same, restarted and edited: operator's peak {:.0} MB", peak_mb(&operator.process));

    let yaml = serde_yaml::to_string(&document(TOOLS * 55 / 100)).unwrap();
    let megabytes = yaml.len() as f64 / 1e6;
    backend.answer("/openapi.yaml", yaml);
    kubectl.apply(&[set("plans", json!({"refreshEvery": "2h", "openapi": {"path": "/openapi.yaml"}}))]);
    kubectl.reaches(SET, "Serving").await;
    println!("the same, from {megabytes:.0} MB of YAML: operator's peak {:.0} MB", peak_mb(&operator.process));
}
