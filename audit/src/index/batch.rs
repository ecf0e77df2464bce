//! Reads records for the index, in batches of a bounded size.

use super::row::Entry;
use crate::chain::{FIRST_CHECKPOINT, Record};
use crate::conditions::Conditions;
use crate::{Database, Outcome, OutcomeKind};

/// How many records are read at once, at most.
#[derive(Clone, Copy)]
pub struct BatchSize {
    pub records: usize,
    pub bytes: i64,
}

pub const BATCH: BatchSize = BatchSize { records: 2000, bytes: 4 << 20 };
/// What the record of a decision counts as in a batch. It is small, but its row has the words of a request's arguments.
const BYTES_OF_DECISION: i64 = 32 << 10;

/// Records that follow each other.
pub struct Batch {
    after: i64,
    /// The number of the last, or with no records, of the one before the batch.
    pub last: i64,
    pub is_full: bool,
}

impl Database {
    /// The number of the last record that has been pruned.
    pub(crate) async fn last_pruned(&mut self) -> sqlx::Result<i64> {
        Ok(self.checkpoint(FIRST_CHECKPOINT).await?.0.seq)
    }

    /// Finds a batch of the records past `after` that meet `conditions`.
    pub(crate) async fn batch(&mut self, after: i64, conditions: &Conditions, size: BatchSize) -> sqlx::Result<Batch> {
        let from = format!("FROM audit_records WHERE seq > {after} AND {}", conditions.sql());
        let sql = format!(
            "SELECT seq, outcome, CAST(octet_length(record) AS BIGINT) {from} ORDER BY seq LIMIT {}",
            size.records
        );
        let sizes: Vec<(i64, String, i64)> = self.connection.all(&sql, &conditions.parameters()).await?;
        let mut batch = Batch { after, last: after, is_full: sizes.len() == size.records };
        let mut room = size.bytes;
        for (seq, outcome, bytes) in sizes {
            if room <= 0 {
                batch.is_full = true;
                break;
            }
            let is_decision = outcome.parse().is_ok_and(|outcome: Outcome| outcome.kind() == OutcomeKind::Consent);
            room -= if is_decision { BYTES_OF_DECISION } else { bytes };
            batch.last = seq;
        }
        Ok(batch)
    }

    /// Reads the records of a batch that was found under these conditions.
    pub(crate) async fn read_batch(
        &mut self,
        Batch { after, last, .. }: &Batch,
        conditions: &Conditions,
    ) -> sqlx::Result<Vec<Entry>> {
        self.entries(
            &format!("FROM audit_records WHERE seq > {after} AND seq <= {last} AND {}", conditions.sql()),
            conditions,
        )
        .await
    }

    /// Reads records in their order. `from` is SQL for rows with the columns of `audit_records`.
    pub(crate) async fn entries(&mut self, from: &str, conditions: &Conditions) -> sqlx::Result<Vec<Entry>> {
        let sql = format!("SELECT seq, time_ms, tenant, caller, tool, outcome, record {from} ORDER BY seq");
        let mut entries = Vec::new();
        let read = |(seq, time_ms, tenant, caller, tool, outcome, json)| {
            entries.push(Entry::of(seq, Record { time_ms, tenant, caller, tool, outcome, json }));
            Ok(())
        };
        self.connection.for_each::<_, sqlx::Error>(&sql, &conditions.parameters(), read).await?;
        Ok(entries)
    }
}
