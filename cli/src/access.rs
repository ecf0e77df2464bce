//! `toolberth access`: says who can call each tool of a tenant, from the files alone.

use serde_json::{Value, json};
use toolberth_audit::parse_risk;
use toolberth_gateway::ToolAccess;
use toolberth_operator::report::printable;

use crate::columns::{ReportFormat, table_with_details};
use crate::dry_run::{DryRun, DryRunArgs};
use crate::process;

#[rustfmt::skip]
const FIELDS: [&str; 17] = [
    "tenant", "tool", "version", "risk", "method", "owner", "status", "scopes", "consent", "api_keys", "identity", "grants", "rules",
    "guards", "blocks", "on_trial", "resource",
];

/// The fields that fit in a table's columns. The others stand below their row.
const SHORT_FIELDS: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dry_run: DryRunArgs,
    /// Only this tenant's tools
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only this namespace's
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only Read, Write or Destructive ones
    #[arg(long, value_parser = parse_risk)]
    risk: Option<&'static str>,
    /// A table, one JSON object on each line, or CSV
    #[arg(long, short, value_enum, default_value_t)]
    output: ReportFormat,
}

pub fn run(Args { dry_run, tenant, namespace, risk, output }: Args) -> anyhow::Result<()> {
    let files = DryRun::new(dry_run)?;
    let is_wanted = |tool: &&ToolAccess| {
        namespace.as_ref().is_none_or(|namespace| *namespace == tool.owner)
            && risk.is_none_or(|risk| risk == format!("{:?}", tool.risk))
    };
    let tools = files.access(tenant.as_deref())?;
    if let Some(absent) = namespace.as_ref().filter(|namespace| tools.iter().all(|tool| tool.owner != **namespace)) {
        files.check_all_tools_are_known()?;
        anyhow::bail!("the files have no published tool of the namespace {}", printable(absent));
    }
    let rows: Vec<Value> = tools.iter().filter(is_wanted).map(|tool| json!(tool)).collect();
    process::print(&match output {
        ReportFormat::Text => table_with_details(FIELDS.split_at(SHORT_FIELDS), &rows),
        ReportFormat::Json | ReportFormat::Csv => output.render(&FIELDS, &rows),
    })?;
    eprintln!("{}", ToolAccess::LIMITS);
    files.check_all_tools_are_known()
}
