//! `toolberth import`: prints the tools of an OpenAPI document or a gRPC service as manifests.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::http::{Request, StatusCode};
use serde_json::{Value, json};
use toolberth_crds::AgentToolSetSpec;
use toolberth_operator::report::printable;
use toolberth_operator::spec::set;
use toolberth_operator::{sets, yaml};
use toolberth_outbound::{Client, Peer};

use crate::process;

#[derive(clap::Subcommand)]
pub enum ImportSource {
    /// From a Swagger 2 or OpenAPI 3 document
    Openapi(OpenApiImportArgs),
    /// From a gRPC service's reflection, or a descriptor set
    Grpc(GrpcImportArgs),
}

#[derive(clap::Args)]
pub struct OpenApiImportArgs {
    /// The document, in JSON or YAML
    #[arg(value_name = "FILE_OR_URL")]
    document: String,
    #[command(flatten)]
    tools: ImportedToolsArgs,
    /// Put before each path [default: as the document says]
    #[arg(long, value_name = "PATH")]
    base_path: Option<String>,
    /// A header parameter that the model may fill
    #[arg(long = "header", value_name = "NAME")]
    headers: Vec<String>,
}

#[derive(clap::Args)]
pub struct GrpcImportArgs {
    /// A file from `protoc --descriptor_set_out`, or a server's address with http:// or https:// before it
    #[arg(value_name = "FILE_OR_URL")]
    descriptors: String,
    #[command(flatten)]
    tools: ImportedToolsArgs,
}

#[derive(clap::Args)]
struct ImportedToolsArgs {
    /// The Service that the tools call, with its port unless it has only one
    #[arg(long, value_name = "NAME[:PORT]")]
    service: String,
    /// A tenant to publish in
    #[arg(long = "tenant", value_name = "NAME", required = true)]
    tenants: Vec<String>,
    /// Take every operation, not only those marked x-agent-tool
    #[arg(long)]
    all: bool,
    /// Take this operation too, by operationId, "METHOD /path" or package.Service/Method
    #[arg(long = "operation", value_name = "ID", conflicts_with = "all")]
    operations: Vec<String>,
    /// The tools' namespace [default: none is written]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Put before each tool's name [default: the Service's name and _]
    #[arg(long)]
    prefix: Option<String>,
    /// Name operations that share an operationId by that id, and gRPC methods without their service
    #[arg(long)]
    readable_names: bool,
}

impl ImportedToolsArgs {
    /// The ids of the operations chosen with `--operation`, or `*` for `--all`.
    fn operations(&self) -> Vec<String> {
        if self.all { vec!["*".to_owned()] } else { self.operations.clone() }
    }

    /// Builds and checks the `AgentToolSet` spec that these options describe. `source` has the set's fields that say
    /// where its operations come from.
    fn tool_set_spec(&self, mut source: Value) -> anyhow::Result<AgentToolSetSpec> {
        source["tenants"] = json!(self.tenants);
        source["service"] = match self.service.split_once(':') {
            Some((name, port)) => {
                json!({"name": name, "port": port.parse::<u16>().map_or_else(|_| json!(port), Value::from)})
            }
            None => json!({"name": self.service}),
        };
        source["readableNames"] = json!(self.readable_names.then_some(true));
        source["prefix"] = json!(self.prefix);
        set::check(source).map_err(|fault| anyhow!("the options make no valid set: {}", fault.message))
    }
}

pub async fn run(source: ImportSource) -> anyhow::Result<()> {
    match source {
        ImportSource::Openapi(OpenApiImportArgs { document, tools, base_path, headers }) => {
            let operations = tools.operations();
            let spec = tools.tool_set_spec(json!({
                "openapi": {"path": "/", "basePath": base_path, "headers": headers},
                "include": (!operations.is_empty()).then(|| [json!({"operations": operations}), json!({"marked": true})]),
            }))?;
            print_tools(&tools, &spec, &document, read_document(&document).await)
        }
        ImportSource::Grpc(GrpcImportArgs { descriptors, tools }) => {
            ensure!(!tools.operations().is_empty(), "choose methods with --operation or --all");
            let spec = tools.tool_set_spec(json!({"grpc": {}, "include": [{"operations": tools.operations()}]}))?;
            print_tools(&tools, &spec, &descriptors, read_descriptors(&descriptors).await)
        }
    }
}

/// Derives tools from an OpenAPI document or gRPC descriptors, and prints them as `AgentTool` manifests. Skipped
/// operations and warnings go to stderr.
fn print_tools(
    args: &ImportedToolsArgs,
    spec: &AgentToolSetSpec,
    place: &str,
    source: anyhow::Result<Vec<u8>>,
) -> anyhow::Result<()> {
    let source = source.with_context(|| format!("cannot read {place}"))?;
    let derived = sets::import(spec.backend_name(), spec, &source)
        .map_err(|problem| anyhow!("{place}: {}", printable(&problem)))?;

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
        eprintln!("warning: {}", warning.replace("readableNames: true", "--readable-names"));
    }
    eprintln!("{} tools, about {} bytes in a list; {} skipped", status.tools, status.list_bytes, status.skipped.len());
    let advice = if status.skipped.is_empty() && spec.openapi.is_some() {
        "mark some with x-agent-tool, or use --operation or --all"
    } else {
        "see why above"
    };
    ensure!(status.tools > 0, "no operation became a tool; {advice}");
    Ok(())
}

fn is_url(place: &str) -> bool {
    place.starts_with("http://") || place.starts_with("https://")
}

/// Reads protobuf descriptors from a file, or by gRPC reflection if `place` is a URL.
async fn read_descriptors(place: &str) -> anyhow::Result<Vec<u8>> {
    if !is_url(place) {
        return std::fs::read(place).context("it is taken for a file, since it has no http:// or https:// before it");
    }
    let server = sets::SourceEndpoint {
        has_discovery_auth: false,
        uri: place.parse()?,
        headers: http::HeaderMap::new(),
        peer: Peer::default(),
        client: None,
    };
    tokio::time::timeout(Duration::from_mins(1), server.reflect())
        .await
        .context("no answer within a minute")?
        .map_err(anyhow::Error::msg)
}

/// Reads an OpenAPI document from a file or a URL.
async fn read_document(place: &str) -> anyhow::Result<Vec<u8>> {
    if !is_url(place) {
        return Ok(std::fs::read(place)?);
    }
    let client = Client::new(&Peer::default());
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
