//! Keeps the index up to date in the background.

use std::time::Duration;

use prometheus::IntGauge;

use super::batch::BATCH;
use super::row::NO_NEXT;
use crate::Database;
use crate::conditions::Conditions;
use crate::connection::Connection;

/// The pause between updates, once the index has caught up with the records. Each search folds the newer ones itself.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The pause after a failure, which is most often a lack of rights.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const BATCH_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_ROWS_DELETED_AT_ONCE: usize = 10_000;
/// The timeout frees the lock of a gateway that freezes. Without JIT and scans, a table whose statistics are still those
/// of a small one is looked up as quickly as any.
const BEGIN_IN_POSTGRES: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s';
    SET LOCAL synchronous_commit = off; SET LOCAL jit = off; SET LOCAL enable_seqscan = off";
/// One gateway at a time does the work. The lock is not that of the chain, so no write waits for it.
const TRY_LOCK_IN_POSTGRES: &str = "SELECT pg_try_advisory_xact_lock(8390045993705366900)";

/// Keeps `audit_index` up to date, on a connection of its own. `is_up` is the store's gauge.
pub async fn maintain(url: String, is_up: IntGauge) {
    let mut database = None;
    let mut last_problem = None;
    let mut pause = POLL_INTERVAL;
    loop {
        tokio::time::sleep(std::mem::replace(&mut pause, POLL_INTERVAL)).await;
        if is_up.get() == 0 {
            continue;
        }
        let step = async {
            let mut own = match database.take() {
                Some(own) => own,
                None => Database { connection: Connection::open(&url).await?, has_intents: false },
            };
            let is_behind = own.update_index().await;
            // Keep a live connection after an SQL error, since a new one would get the same error.
            database = (is_behind.is_ok() || own.connection.run("ROLLBACK").await.is_ok()).then_some(own);
            is_behind
        };
        let outcome = tokio::time::timeout(BATCH_TIMEOUT, step).await.map_err(|late| late.to_string());
        match outcome.and_then(|is_behind| is_behind.map_err(|error| error.to_string())) {
            Ok(is_behind) => {
                last_problem = None;
                pause = if is_behind { Duration::ZERO } else { POLL_INTERVAL };
            }
            Err(error) => {
                if last_problem.as_ref() != Some(&error) {
                    tracing::warn!(
                        error,
                        "cannot keep the table audit_index; searches of the audit trail still work, but slowly"
                    );
                }
                last_problem = Some(error);
                pause = RETRY_INTERVAL;
            }
        }
    }
}

impl Database {
    /// Adds a batch of new records to the index, which it creates if needed, and deletes the rows of pruned ones. Returns
    /// whether more records wait.
    async fn update_index(&mut self) -> sqlx::Result<bool> {
        if self.connection.is_postgres() {
            self.connection.run(BEGIN_IN_POSTGRES).await?;
            if self.connection.one::<(bool,)>(TRY_LOCK_IN_POSTGRES).await? == (false,) {
                self.commit().await?;
                return Ok(false);
            }
        }
        let Some(last_indexed) = self.connection.last_indexed().await? else {
            self.begin_in_sqlite().await?;
            self.connection.create_index().await?;
            self.commit().await?;
            return Ok(true);
        };
        let last_pruned = self.last_pruned().await?;
        let after = last_indexed.max(last_pruned);
        let batch = self.batch(after, &Conditions::default(), BATCH).await?;
        let entries = self.read_batch(&batch, &Conditions::default()).await?;
        let folded = self.connection.fold(after, entries).await?;
        self.begin_in_sqlite().await?;
        if !folded.rows.is_empty() {
            self.connection.store(&folded).await?;
        }
        if last_pruned > 0 {
            self.delete_pruned_rows(last_pruned).await?;
        }
        self.commit().await?;
        Ok(batch.is_full)
    }

    /// SQLite has one writer at a time, so there the transaction begins only when the rows are ready.
    async fn begin_in_sqlite(&mut self) -> sqlx::Result<()> {
        if self.connection.is_postgres() { Ok(()) } else { self.begin().await }
    }

    async fn delete_pruned_rows(&mut self, last_pruned: i64) -> sqlx::Result<()> {
        let delete = |table: &str, condition: &str| {
            format!(
                "DELETE FROM {table} WHERE seq IN (
                    SELECT seq FROM {table} WHERE seq <= {last_pruned} AND {condition} ORDER BY seq LIMIT {MAX_ROWS_DELETED_AT_ONCE})"
            )
        };
        // A row stays while the next of its call does, which is verified by it.
        let is_unneeded = format!("(next_seq <= {last_pruned} OR next_seq = {NO_NEXT})");
        self.connection.run(&delete("audit_index", &is_unneeded)).await?;
        // The search table of format version 2 has names and targets, which must not outlive their records.
        if self.is_granted("audit_search", &["SELECT", "DELETE"]).await? {
            self.connection.run(&delete("audit_search", "TRUE")).await?;
        }
        Ok(())
    }
}
