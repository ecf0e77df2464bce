//! `toolberth audit`: reads and verifies the audit store.

mod query;
mod usage;

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use toolberth_audit::{AuditError, Database, Link, PublicKey};

use crate::process;
use crate::stores::{AUDIT_FILE, AuditUrlArg, PUBLIC_KEY_FILE};

#[derive(clap::Args)]
pub struct AuditStoreArgs {
    /// The folder that `serve --data` writes to
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    url: AuditUrlArg,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the newest calls that match, or count them
    Query {
        #[command(flatten)]
        trail: AuditStoreArgs,
        #[command(flatten)]
        query: Box<query::Args>,
    },
    /// Sum up each tool's calls, with unused tools and rules on trial; exits with 2 if some tools are not known
    Usage {
        #[command(flatten)]
        trail: AuditStoreArgs,
        #[command(flatten)]
        usage: Box<usage::Args>,
    },
    /// Check that no record was altered, removed or moved; exits with 1 if one was
    Verify {
        #[command(flatten)]
        trail: AuditStoreArgs,
        /// The installation's audit.pub [default: the one in --data]
        #[arg(long, value_name = "KEY")]
        public_key: Option<PublicKey>,
        /// The checkpoint that an earlier run printed, which must still be in the chain
        #[arg(long, value_name = "NUMBER:HASH")]
        checkpoint: Option<Link>,
        /// A break that an earlier run printed, and whose cause you know, such as a failover; may be repeated
        #[arg(long, value_name = "NUMBER:HASH")]
        accept_break: Vec<Link>,
    },
}

impl AuditStoreArgs {
    /// Opens the audit store for reading: PostgreSQL if there is a URL, or else the SQLite file in `--data`.
    async fn open(&self, open: impl AsyncFnOnce(&str) -> Result<Database, AuditError>) -> anyhow::Result<Database> {
        if let Some(folder) = self.data.as_ref().filter(|_| self.url.audit_url.is_none()) {
            ensure!(folder.join(AUDIT_FILE).exists(), "{} holds no audit trail", folder.display());
        }
        let url = self
            .url
            .database_url(self.data.as_deref(), false)?
            .context("say where the trail is, with --data or TOOLBERTH_AUDIT_URL")?;
        open(&url).await.map_err(|error| anyhow::anyhow!("cannot open the audit store: {error}"))
    }
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Query { trail, query } => query::run(trail.open(Database::open_to_search).await?, *query).await,
        Command::Usage { trail, usage } => usage::run(trail.open(Database::open_to_search).await?, *usage).await,
        Command::Verify { trail, public_key, checkpoint, accept_break } => {
            let stored = || std::fs::read_to_string(trail.data.as_ref()?.join(PUBLIC_KEY_FILE)).ok()?.parse().ok();
            let mut database = trail.open(Database::open_to_read).await?;
            let key = public_key.or_else(stored).context("give the installation's audit.pub with --public-key")?;
            let verdict = database.verify(&key, checkpoint, &accept_break).await?;
            database.close().await;
            let mut text = String::new();
            for problem in &verdict.problems {
                writeln!(text, "{problem}")?;
            }
            for seq in &verdict.losses {
                writeln!(text, "warning: record {seq} says that a gateway could not store some records")?;
            }
            for seq in &verdict.accepted_breaks {
                writeln!(text, "warning: the break before record {seq} is accepted; records may be missing there")?;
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
            if verdict.waiting > 0 {
                writeln!(
                    text,
                    "Not checked: {} more, which wait for a gateway to add them to the chain.",
                    verdict.waiting
                )?;
            }
            process::print(&text)?;
            ensure!(verdict.problems.is_empty(), "the audit trail is not intact");
            Ok(())
        }
    }
}
