//! Compares the index with the records, since a row that someone has changed could hide a call from every search.

use super::batch::BATCH;
use super::row::{NO_NEXT, Row};
use super::table::COLUMNS;
use crate::Database;
use crate::conditions::Conditions;

impl Database {
    /// The number of a record at which the index is not what the records make, if there is one. Each batch is folded into
    /// the stored rows before it, which have passed by then.
    pub(crate) async fn first_misindexed(&mut self) -> sqlx::Result<Option<i64>> {
        let Some(last_indexed) = self.connection.last_indexed().await? else { return Ok(None) };
        let last_pruned = self.last_pruned().await?;
        let mut after = last_pruned;
        // The rows that point past their batch, by where they point. A later batch must continue each of them.
        let mut promised = std::collections::BTreeSet::new();
        while after < last_indexed {
            let batch = self.batch(after, &Conditions::default(), BATCH).await?;
            if batch.last == after {
                return Ok(Some(last_indexed));
            }
            let mut entries = self.read_batch(&batch, &Conditions::default()).await?;
            entries.retain(|entry| entry.row.seq <= last_indexed);
            let folded = self.connection.fold(after, entries).await?;
            for link in &folded.continued {
                promised.remove(&(link.next_seq, link.seq));
                if link.stored_next_seq != link.next_seq {
                    return Ok(Some(link.seq));
                }
            }
            let sql = format!(
                "SELECT {} FROM audit_index WHERE seq > {after} AND seq <= {} ORDER BY seq",
                self.connection.as_json(&COLUMNS),
                batch.last
            );
            let mut stored = match self.connection.rows(&sql, &[]).await {
                Err(sqlx::Error::Decode(_)) => return Ok(Some(after + 1)),
                rows => rows?,
            };
            for Row { seq, next_seq, .. } in
                stored.iter_mut().filter(|row| (batch.last + 1..NO_NEXT).contains(&row.next_seq))
            {
                promised.insert((std::mem::replace(next_seq, NO_NEXT), *seq));
            }
            if stored != folded.rows {
                let differing = folded.rows.iter().enumerate().find(|(place, row)| stored.get(*place) != Some(row));
                return Ok(Some(differing.map_or(batch.last, |(_, row)| row.seq)));
            }
            after = batch.last;
        }
        Ok(promised.first().map(|(_, seq)| *seq))
    }
}
