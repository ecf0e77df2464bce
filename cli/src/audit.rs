//! `toolberth audit`: reads and verifies the audit store.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::Value;
use toolberth_audit::{Database, Filter, Link, PublicKey};

use crate::columns::{self, Output};
use crate::process;
use crate::stores::{AuditUrl, PUBLIC_KEY_FILE};

#[derive(clap::Args)]
pub struct Trail {
    /// The folder that `serve --data` writes to
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    url: AuditUrl,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the newest records that match
    Query {
        #[command(flatten)]
        trail: Trail,
        /// Only this tenant's
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
        /// Only this caller's
        #[arg(long, value_name = "SUBJECT")]
        caller: Option<String>,
        /// Only those of this published name
        #[arg(long, value_name = "NAME")]
        tool: Option<String>,
        /// Only those with this outcome, such as ok or started
        #[arg(long)]
        outcome: Option<String>,
        /// From this time on: 2026-12-31T09:00:00Z, a date in UTC, or how long ago, such as 2h
        #[arg(long, value_name = "TIME", value_parser = time)]
        since: Option<Timestamp>,
        /// Before this time
        #[arg(long, value_name = "TIME", value_parser = time)]
        until: Option<Timestamp>,
        /// The most records to print
        #[arg(long, value_name = "COUNT", default_value_t = 100)]
        limit: u32,
        /// A table, or one JSON object on each line
        #[arg(long, short, value_enum, default_value_t)]
        output: Output,
    },
    /// Check that no record was altered, removed or moved; exits with 1 if one was
    Verify {
        #[command(flatten)]
        trail: Trail,
        /// The installation's audit.pub [default: the one in --data]
        #[arg(long, value_name = "KEY")]
        public_key: Option<PublicKey>,
        /// The checkpoint that an earlier run printed, which must still be in the chain
        #[arg(long, value_name = "NUMBER:HASH")]
        checkpoint: Option<Link>,
    },
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let time = text.parse().ok().or_else(|| format!("{text}T00:00:00Z").parse().ok()).or_else(ago);
    time.ok_or("expected a time such as 2026-12-31T09:00:00Z, a date, or a duration such as 2h")
}

impl Trail {
    async fn open(&self) -> anyhow::Result<Database> {
        let url = self
            .url
            .or_in(self.data.as_deref(), false)?
            .context("say where the trail is, with --data or TOOLBERTH_AUDIT_URL")?;
        Database::open_to_read(&url).await.map_err(|error| anyhow::anyhow!("cannot open the audit store: {error}"))
    }
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Query { trail, tenant, caller, tool, outcome, since, until, limit, output } => {
            let found =
                trail.open().await?.query(&Filter { tenant, caller, tool, outcome, since, until, limit }).await?;
            let records: Vec<Value> = found
                .iter()
                .map(|json| serde_json::from_str(json))
                .collect::<Result<_, _>>()
                .context("a record is not JSON; run toolberth audit verify")?;
            if records.len() == limit as usize {
                eprintln!("These are the newest {limit}; raise --limit for more.");
            }
            process::print(&match output {
                Output::Text => {
                    columns::table(&["time", "tenant", "caller", "tool", "version", "outcome", "approver"], &records)
                }
                Output::Json => records.iter().map(|record| record.to_string() + "\n").collect(),
            })
        }
        Command::Verify { trail, public_key, checkpoint } => {
            let stored = || std::fs::read_to_string(trail.data.as_ref()?.join(PUBLIC_KEY_FILE)).ok()?.parse().ok();
            let key = public_key.or_else(stored).context("give the installation's audit.pub with --public-key")?;
            let verdict = trail.open().await?.verify(&key, checkpoint).await?;
            let mut text = String::new();
            for problem in &verdict.problems {
                writeln!(text, "{problem}")?;
            }
            for seq in &verdict.losses {
                writeln!(text, "warning: record {seq} says that a gateway could not store some records")?;
            }
            if verdict.is_anchor_retired {
                writeln!(
                    text,
                    "warning: the checkpoint is older than the oldest record that is kept, so it was not checked"
                )?;
            }
            if verdict.problems.is_empty() {
                writeln!(text, "{} records are intact. Checkpoint: {}", verdict.records, verdict.last)?;
            }
            process::print(&text)?;
            ensure!(verdict.problems.is_empty(), "the audit trail is not intact");
            Ok(())
        }
    }
}
