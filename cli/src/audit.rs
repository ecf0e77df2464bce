//! `toolberth audit`: reads and verifies the audit store.

use std::fmt::Write;
use std::io::{self, BufWriter, Write as _};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::Value;
use toolberth_audit::{Database, Filter, Link, PublicKey};

use crate::columns::{Columns, Output};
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

/// It holds one record at a time. So for a table it reads them twice, first to learn the widths.
async fn print_records(mut database: Database, filter: &Filter, output: Output) -> anyhow::Result<()> {
    let parse =
        |json: &str| serde_json::from_str::<Value>(json).context("a record is not JSON; run toolberth audit verify");
    let mut columns = Columns::new(&["time", "tenant", "caller", "tool", "version", "outcome", "approver"]);
    let (mut stdout, mut count) = (BufWriter::new(io::stdout()), 0);
    if output == Output::Text {
        database.query(filter, |json| parse(json).map(|record| columns.make_room_for(&record))).await?;
        stdout.write_all(columns.header().as_bytes())?;
    }
    let print = |json: &str| {
        let line = match output {
            Output::Text => columns.row(&parse(json)?),
            Output::Json => parse(json)?.to_string() + "\n",
        };
        count += 1;
        anyhow::Ok(stdout.write_all(line.as_bytes())?)
    };
    database.query(filter, print).await?;
    stdout.flush()?;
    if count == filter.limit {
        eprintln!("These are the newest {count}; raise --limit for more.");
    }
    Ok(())
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Query { trail, tenant, caller, tool, outcome, since, until, limit, output } => {
            let filter = Filter { tenant, caller, tool, outcome, since, until, limit };
            match print_records(trail.open().await?, &filter, output).await {
                // A reader that has seen enough, such as `head`, is no error.
                Err(error)
                    if error.downcast_ref().is_some_and(|own: &io::Error| own.kind() == io::ErrorKind::BrokenPipe) =>
                {
                    Ok(())
                }
                outcome => outcome,
            }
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
