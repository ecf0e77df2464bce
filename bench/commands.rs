//! The command line and the console, each on an input and on one of ten times the size.

use std::path::Path;
use std::time::Instant;

use tempfile::TempDir;

use crate::harness::*;
use crate::load::quantile;
use crate::rig::ticket_tool;

const SIZES: [usize; 2] = [1000, 10_000];
const RUNS: usize = 3;

const CLAIMS: &str = r#"{"sub":"ada","roles":["tickets:read"]}"#;
const PAGES: [&str; 4] = ["tools", "tools?q=ticket+queue+77", "tools/ticket_7", "access"];

pub async fn commands() {
    let [small, large] = [time_all(SIZES[0]).await, time_all(SIZES[1]).await];
    for ((what, small), (_, large)) in small.into_iter().zip(large) {
        println!("{what}: {:.0} ms for {}, {:.0} ms for {}", small * 1e3, SIZES[0], large * 1e3, SIZES[1]);
    }
}

/// The median time of each command and page, with this many tools, operations or methods.
async fn time_all(size: usize) -> Vec<(String, f64)> {
    let provider = Provider::start().await;
    provider.state().id_token = json!({"roles": ["tickets:read", "toolberth:audit"]});
    let resources: Vec<Value> = provider.resources(json!({})).into_iter().chain((0..size).map(ticket_tool)).collect();
    let folder = TempDir::new().unwrap();
    write_inputs(folder.path(), &resources, size);
    let served = Served::start(&resources).await;
    served.backend.answer("/queues/7/T-1", "{}");
    let token = KEY.token(json!({"iss": provider.url, "roles": ["tickets:read"]}));

    let mut times = Vec::new();
    let import = "--all --service=orders:80 --tenant=acme";
    for (what, rest) in [
        ("check", "-f tools.yaml"),
        ("check --against", "tools.yaml -f tools.yaml"),
        ("explain", &format!("-f tools.yaml --tenant=acme --tool=ticket_7 --claims={CLAIMS}")),
        ("test", "cases.json -f tools.yaml"),
        ("access", "-f tools.yaml --tenant=acme"),
        ("import openapi", &format!("openapi.json {import}")),
        ("import grpc", &format!("service.pb {import}")),
        ("tools", &served.acme.url),
        ("call", &format!(r#"{} ticket_7 --arguments={{"id":"T-1"}}"#, served.acme.url)),
    ] {
        let mut command = toolberth();
        command.args(what.split(' ')).args(rest.split(' ')).current_dir(&folder).env("TOOLBERTH_TOKEN", &token);
        times.push((format!("toolberth {what}"), median_time(async || drop(run(&mut command, "").unwrap())).await));
    }
    let mut browser = Visitor::default();
    for page in PAGES {
        let url = served.acme.beside(&format!("/console/{page}"));
        let time = median_time(async || assert_has(browser.follow(&url).await.raw, "ticket_")).await;
        times.push((format!("the console's {page}"), time));
    }
    times
}

async fn median_time(mut work: impl AsyncFnMut()) -> f64 {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        work().await;
        times.push(started.elapsed().as_secs_f64());
    }
    quantile(times, 50)
}

fn write_inputs(folder: &Path, resources: &[Value], size: usize) {
    let write = |name: &str, text: String| std::fs::write(folder.join(name), text).unwrap();
    write("tools.yaml", documents(resources));

    let claims: Value = serde_json::from_str(CLAIMS).unwrap();
    let case = |number| json!({"claims": claims, "tool": format!("ticket_{number}"), "arguments": {"id": "T-1"}, "expect": "allowed"});
    write("cases.json", json!({"tenant": "acme", "cases": (0..size).map(case).collect::<Value>()}).to_string());

    let path = |number| {
        let body = json!({"content": {"application/json": {"schema": {"$ref": format!("#/components/schemas/Ticket{number}")}}}});
        (format!("/queues/{number}"), json!({"post": {"operationId": format!("file{number}"), "requestBody": body}}))
    };
    let schema =
        |number| (format!("Ticket{number}"), json!({"type": "object", "properties": {"id": {"type": "string"}}}));
    let [paths, schemas]: [Value; 2] = [(0..size).map(path).collect(), (0..size).map(schema).collect()];
    write("openapi.json", json!({"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}).to_string());

    // One file has it all, and an `Any` may hold any message of that, which is the worst case for each method.
    let message = |number| format!("message Ticket{number} {{ string id = 1; google.protobuf.Any detail = 2; }}\n");
    let method = |number| format!("rpc File{number}(Ticket{number}) returns (Ticket{number});\n");
    let [messages, methods]: [String; 2] = [(0..size).map(message).collect(), (0..size).map(method).collect()];
    let head = r#"syntax = "proto3"; package queues; import "google/protobuf/any.proto";"#;
    write("service.proto", format!("{head}\n{messages}service Queues {{\n{methods}}}"));
    let compile = "-m grpc_tools.protoc -I. service.proto --include_imports -o service.pb";
    run(program("python").args(compile.split(' ')).current_dir(folder), "").unwrap();
}
