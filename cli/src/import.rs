//! `toolberth import`: prints the tools of an OpenAPI document as manifests.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::http::{Request, StatusCode};
use serde_json::{Value, json};
use toolberth_operator::spec::set;
use toolberth_operator::{sets, yaml};
use toolberth_outbound::{Client, Destination};

use crate::process;

#[derive(clap::Subcommand)]
pub enum Source {
    /// From a Swagger 2 or OpenAPI 3 document
    Openapi(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The document, in JSON or YAML
    #[arg(value_name = "FILE_OR_URL")]
    document: String,
    /// The Service that the tools call
    #[arg(long, value_name = "NAME:PORT", value_parser = service)]
    service: Value,
    /// A tenant to publish in
    #[arg(long = "tenant", value_name = "NAME", required = true)]
    tenants: Vec<String>,
    /// Take every operation, not only those marked x-agent-tool
    #[arg(long)]
    all: bool,
    /// Take this operation too, by operationId or "METHOD /path"
    #[arg(long = "operation", value_name = "ID", conflicts_with = "all")]
    operations: Vec<String>,
    /// The tools' namespace [default: none is written]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Put before each tool's name [default: the Service's name and _]
    #[arg(long)]
    prefix: Option<String>,
    /// Put before each path [default: as the document says]
    #[arg(long, value_name = "PATH")]
    base_path: Option<String>,
    /// A header parameter that the model may fill
    #[arg(long = "header", value_name = "NAME")]
    headers: Vec<String>,
}

fn service(text: &str) -> Result<Value, &'static str> {
    let (name, port) = text.split_once(':').ok_or("expected NAME:PORT, such as plans:8080")?;
    Ok(json!({"name": name, "port": port.parse::<u16>().map_or_else(|_| json!(port), Value::from)}))
}

pub async fn run(Source::Openapi(args): Source) -> anyhow::Result<()> {
    let operations = if args.all { vec!["*".to_owned()] } else { args.operations };
    let spec = set::check(json!({
        "tenants": args.tenants,
        "service": args.service,
        "openapi": {"path": "/", "basePath": args.base_path, "headers": args.headers},
        "include": (!operations.is_empty()).then(|| [json!({"operations": operations}), json!({"marked": true})]),
        "prefix": args.prefix,
    }))
    .map_err(|fault| anyhow!("the options make no valid set: {}", fault.message))?;
    let document = read(&args.document).await.with_context(|| format!("cannot read {}", args.document))?;
    let derived = sets::import(&spec.service.name, &spec, &document)
        .map_err(|problem| anyhow!("{}: {}", args.document, problem.escape_debug()))?;

    let mut text = String::new();
    for (name, tool) in &derived.tools {
        let mut metadata = json!({"name": name});
        if let Some(namespace) = &args.namespace {
            metadata["namespace"] = json!(namespace);
        }
        write!(
            text,
            "---\n{}",
            yaml::print(
                &json!({"apiVersion": toolberth_crds::API_VERSION, "kind": "AgentTool", "metadata": metadata, "spec": tool.spec.value()})
            )
        )?;
    }
    process::print(&text)?;
    let status = derived.status;
    for note in &status.skipped {
        eprintln!("skipped {}: {}", note.operation, note.reason.replace("in openapi.headers", "with --header"));
    }
    for warning in &status.warnings {
        eprintln!("warning: {warning}");
    }
    eprintln!("{} tools, about {} bytes in a list; {} skipped", status.tools, status.list_bytes, status.skipped.len());
    let advice = if status.skipped.is_empty() {
        "mark some with x-agent-tool, or use --operation or --all"
    } else {
        "see why above"
    };
    ensure!(status.tools > 0, "no operation became a tool; {advice}");
    Ok(())
}

async fn read(place: &str) -> anyhow::Result<Vec<u8>> {
    if !place.starts_with("http://") && !place.starts_with("https://") {
        return Ok(std::fs::read(place)?);
    }
    let client = Client::new(&Destination::default());
    let (status, bytes) = client
        .fetch(
            Request::get(place),
            Vec::new().into(),
            toolberth_operator::offer::MAX_DOCUMENT_BYTES,
            Duration::from_mins(1),
        )
        .await?;
    ensure!(status == StatusCode::OK, "it answered HTTP {status}");
    Ok(bytes.into())
}
