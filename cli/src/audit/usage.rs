//! `toolberth audit usage`: how each tool is used, and whom the rules on trial would have stopped.

use anyhow::anyhow;
use jiff::Timestamp;
use serde_json::{Value, json};
use toolberth_audit::{Database, Filter, KnownTool, Person, TrialUsage, Usage, parse_time};
use toolberth_gateway::ToolAccess;

use crate::columns::ReportFormat;
use crate::dry_run::{DryRun, DryRunArgs};
use crate::process;

#[rustfmt::skip]
const TOOL_FIELDS: [&str; 15] = [
    "tenant", "namespace", "tool", "calls", "callers", "successes", "failures", "refusals", "invalid_arguments", "waiting",
    "unfinished", "replays", "mean_ms", "longest_ms", "mean_answer_bytes",
];
const TRIAL_FIELDS: [&str; 7] = ["tenant", "rule", "effect", "tool", "calls", "callers", "people"];

#[derive(clap::Args)]
#[command(mut_arg("paths", |files| files.required(false).help("Manifest files, or folders of them, by which unused tools are known")))]
pub struct Args {
    #[command(flatten)]
    dry_run: DryRunArgs,
    /// Only this tenant's
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only this namespace's tools
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// From this time on, as for `query`
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "30d")]
    since: Timestamp,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Print only the rules and guards with mode: Audit, which JSON and CSV otherwise leave out
    #[arg(long)]
    trials: bool,
    /// A table, one JSON object on each line, or CSV
    #[arg(long, short, value_enum, default_value_t)]
    output: ReportFormat,
}

pub async fn run(mut database: Database, args: Args) -> anyhow::Result<()> {
    let Args { dry_run, tenant, namespace, since, until, trials: is_only_trials, output } = args;
    let filter = Filter { tenant, namespace, since: Some(since), until, ..Filter::default() };
    filter.check().map_err(|problem| anyhow!(problem))?;
    let files = DryRun::if_given(dry_run)?;
    let published = files.as_ref().map(|files| files.access(filter.tenant.as_deref())).transpose()?.unwrap_or_default();
    let in_namespace = |tool: &ToolAccess| filter.namespace.as_ref().is_none_or(|namespace| *namespace == tool.owner);
    let known =
        |ToolAccess { tenant, owner, tool, on_trial, .. }| KnownTool { tenant, namespace: owner, name: tool, on_trial };
    let known: Vec<KnownTool> = published.into_iter().filter(in_namespace).map(known).collect();
    let Usage { tools, trials } = database.search(&filter).await?.usage(&known).await?;
    database.close().await;

    let trial_rows: Vec<Value> = trials.iter().map(|trial| trial_row(trial, output)).collect();
    let mut parts = Vec::new();
    if !is_only_trials {
        parts.push(output.render(&TOOL_FIELDS, &tools.iter().map(|tool| json!(tool)).collect::<Vec<_>>()));
    }
    if is_only_trials || (output == ReportFormat::Text && !trials.is_empty()) {
        parts.push(output.render(&TRIAL_FIELDS, &trial_rows));
    }
    process::print(&parts.join("\n"))?;
    if let Some(files) = files {
        return files.check_all_tools_are_known();
    }
    eprintln!("Only tools that were called are listed. Give the manifests with -f to see the unused ones.");
    Ok(())
}

fn trial_row(trial: &TrialUsage, output: ReportFormat) -> Value {
    let mut row = json!(trial);
    if output != ReportFormat::Json {
        let describe = |Person { subject, name, calls, .. }: &Person| match name {
            Some(name) => format!("{subject} ({name}): {calls}"),
            None => format!("{subject}: {calls}"),
        };
        row["people"] = trial.people.iter().map(describe).collect();
    }
    row
}
