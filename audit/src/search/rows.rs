//! The rows that a search reads.
//!
//! The index lags behind the records, so a search first folds the newest records itself, and hands their rows to each query
//! as a parameter. Where too many are missing for that, it builds an index of its own in a temporary SQLite database.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::filter::Filter;
use crate::conditions::Conditions;
use crate::connection::Connection;
use crate::index::{BATCH, BatchSize, COLUMNS, Folded};
use crate::{AuditError, Database, intents};

/// The most records past the index that a search folds in memory.
const TAIL: BatchSize = BatchSize { records: 20_000, bytes: 12 << 20 };
const WAIT_FOR_INDEX: Duration = Duration::from_secs(5);
/// An SQLite database that is deleted when it is closed. Past its cache, it goes to the folder for temporary files.
const TEMPORARY_DATABASE: &str = "sqlite:";

/// The trail as one filter sees it, ready to be listed or counted.
pub struct Search<'a> {
    pub(super) database: &'a mut Database,
    pub(super) filter: Filter,
    /// An index of this search's own, which takes the place of the database's.
    scratch: Option<Connection>,
    /// The rows of the records past the index, as a JSON list.
    tail: String,
    /// The rows of the index that the tail continues.
    continued: Vec<i64>,
    last_pruned: i64,
    pub(super) now_ms: i64,
    /// For a filter of calls by a call id, the first records of the calls that have it.
    first_records: Vec<i64>,
}

impl Database {
    /// Opens the database to read. After a burst of large records, it first gives the gateways a moment to index them,
    /// since a search would otherwise fold the whole trail itself.
    pub async fn open_to_search(url: &str) -> Result<Self, AuditError> {
        let started = Instant::now();
        loop {
            let mut database = Self::open_to_read(url).await?;
            let Some(last) = database.connection.last_indexed().await? else { return Ok(database) };
            let last = last.max(database.last_pruned().await?);
            if started.elapsed() > WAIT_FOR_INDEX || !database.batch(last, &Conditions::default(), TAIL).await?.is_full
            {
                return Ok(database);
            }
            database.close().await;
            tokio::time::sleep(WAIT_FOR_INDEX / 20).await;
        }
    }

    pub async fn search(&mut self, filter: &Filter) -> Result<Search<'_>, AuditError> {
        let last_pruned = self.last_pruned().await?;
        let mut search = Search {
            database: self,
            filter: filter.clone(),
            scratch: None,
            tail: String::new(),
            continued: Vec::new(),
            last_pruned,
            now_ms: Timestamp::now().as_millisecond(),
            first_records: Vec::new(),
        };
        let Folded { rows, continued } = search.fold_tail().await?;
        search.tail = serde_json::to_string(&rows).expect("plain data");
        search.continued = continued.iter().map(|link| link.seq).collect();
        if let Some(call_id) = filter.call_id.as_ref().filter(|_| !filter.is_for_records()) {
            let mut conditions = Conditions::default();
            conditions.add_text("record_call_id = ?", call_id);
            let sql = search.union(&mut conditions, |rows| format!("SELECT first_seq {rows}"));
            let found = search.index().all(&sql, &conditions.parameters()).await?;
            search.first_records = found.into_iter().map(|(seq,)| seq).collect();
        }
        Ok(search)
    }

    /// The number of the newest record, or 0.
    pub async fn last_record(&mut self) -> Result<i64, AuditError> {
        Ok(self.connection.one::<(i64,)>("SELECT COALESCE(MAX(seq), 0) FROM audit_records").await?.0)
    }

    /// Sets PostgreSQL's statement timeout for this transaction, since a statement would run on after its client left.
    pub async fn limit_time(&mut self, time: Duration) -> Result<(), AuditError> {
        if self.connection.is_postgres() {
            self.connection.run(&format!("SET LOCAL statement_timeout = {}", time.as_millis())).await?;
        }
        Ok(())
    }
}

impl Search<'_> {
    pub(super) fn index(&mut self) -> &mut Connection {
        self.scratch.as_mut().unwrap_or(&mut self.database.connection)
    }

    /// Folds the records that the index lacks, and the `started` records that wait for the chain.
    async fn fold_tail(&mut self) -> Result<Folded, AuditError> {
        let of_calls = self.filter.conditions_on_records();
        let last_indexed = self.database.connection.last_indexed().await?.map(|last| last.max(self.last_pruned));
        let tail = match last_indexed {
            Some(last) => Some(self.database.batch(last, &of_calls, TAIL).await?).filter(|tail| !tail.is_full),
            None => None,
        };
        let (after, mut entries) = if let Some((last, tail)) = last_indexed.zip(tail) {
            (last, self.database.read_batch(&tail, &of_calls).await?)
        } else {
            self.scratch = Some(self.build_scratch_index(&of_calls).await?);
            (self.database.last_record().await?, Vec::new())
        };
        // These have no number yet, so they cannot be part of a trail that ends at one.
        if self.database.has_intents && self.filter.as_of.is_none() {
            let from = format!("FROM {} WHERE {}", intents::AS_RECORDS, of_calls.sql());
            entries.extend(self.database.entries(&from, &of_calls).await?);
        }
        Ok(self.index().fold(after, entries).await?)
    }

    async fn build_scratch_index(&mut self, of_calls: &Conditions) -> Result<Connection, AuditError> {
        let mut scratch = Connection::open(TEMPORARY_DATABASE).await?;
        scratch.run("PRAGMA cache_size = -8192; PRAGMA journal_mode = OFF").await?;
        scratch.create_index().await?;
        let mut after = self.last_pruned;
        loop {
            let batch = self.database.batch(after, of_calls, BATCH).await?;
            let folded = scratch.fold(after, self.database.read_batch(&batch, of_calls).await?).await?;
            scratch.store(&folded).await?;
            if !batch.is_full {
                return Ok(scratch);
            }
            after = batch.last;
        }
    }

    /// The conditions for the rows that match the filter, on whatever page.
    pub(super) fn conditions(&self) -> Conditions {
        let mut conditions = self.filter.conditions(self.now_ms);
        // `verify` checks no row of a record that is gone, so none of those may count.
        conditions.add(&format!("seq > {0} AND {1} > {0}", self.last_pruned, self.filter.cursor()));
        if !self.filter.is_for_records() {
            let last = self.filter.as_of.unwrap_or(i64::MAX - 1);
            conditions.add(&format!("next_seq > {last} AND state <> 'none'"));
            if !self.continued.is_empty() {
                conditions.add(&format!("seq NOT IN ({})", numbers(&self.continued)));
            }
            if self.filter.call_id.is_some() {
                conditions.add(&format!("first_seq IN ({})", numbers(&self.first_records)));
            }
        }
        conditions
    }

    /// SQL that runs a query on the index and on the tail. `query` is given the `FROM` and `WHERE` of each. PostgreSQL
    /// plans them apart, and so can use the table's indexes and its own parallel workers.
    pub(super) fn union(&self, conditions: &mut Conditions, query: impl Fn(&str) -> String) -> String {
        let index = self.scratch.as_ref().unwrap_or(&self.database.connection);
        let tail = format!("({}) AS tail", index.json_rows(&conditions.bind(self.tail.clone()), &COLUMNS));
        let on = |rows: &str| {
            format!("SELECT * FROM ({}) AS part", query(&format!("FROM {rows} WHERE {}", conditions.sql())))
        };
        format!("{} UNION ALL {}", on("audit_index"), on(&tail))
    }
}

/// Numbers for SQL's `IN`. PostgreSQL takes no empty list, and no record has the number 0.
pub(super) fn numbers<'a>(values: impl IntoIterator<Item = &'a i64>) -> String {
    values.into_iter().fold("0".to_owned(), |list, value| list + "," + &value.to_string())
}
