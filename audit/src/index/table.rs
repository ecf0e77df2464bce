//! The SQL of the index, for either database. Rows go in and out as JSON, so their columns are listed only here.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;

use super::fold::{self, Folded};
use super::row::{Entry, Row};
use crate::connection::Parameter::Text;
use crate::connection::{Connection, Parameter};

/// The fields of a [`Row`], with their SQL types.
#[rustfmt::skip]
pub const COLUMNS: [(&str, &str); 32] = [
    ("seq", "BIGINT"), ("next_seq", "BIGINT"), ("first_seq", "BIGINT"), ("lead_seq", "BIGINT"), ("record_ms", "BIGINT"),
    ("time_ms", "BIGINT"), ("first_ms", "BIGINT"), ("tenant", "TEXT"), ("state", "TEXT"), ("tool", "TEXT"), ("caller", "TEXT"),
    ("outcome", "TEXT"), ("namespace", "TEXT"), ("duration_us", "BIGINT"), ("answer_bytes", "BIGINT"), ("open_until", "BIGINT"),
    ("open_key", "BIGINT"), ("sequel_seq", "BIGINT"), ("record_outcome", "TEXT"), ("record_call_id", "TEXT"), ("call_id", "TEXT"),
    ("request", "TEXT"), ("consent", "TEXT"), ("approver", "TEXT"), ("client", "TEXT"), ("application", "TEXT"), ("risk", "TEXT"),
    ("trials", "TEXT"), ("caller_name", "TEXT"), ("approver_name", "TEXT"), ("target_words", "TEXT"), ("words", "TEXT"),
];

const CREATE_INDEXES: &str = "
    CREATE INDEX audit_index_by_lead ON audit_index (lead_seq);
    CREATE INDEX audit_index_by_first ON audit_index (first_seq);
    CREATE INDEX audit_index_by_time ON audit_index (time_ms);
    CREATE INDEX audit_index_by_caller ON audit_index (caller, lead_seq);
    CREATE INDEX audit_index_by_record_call ON audit_index (record_call_id);
    CREATE INDEX audit_index_by_call ON audit_index (call_id);
    CREATE INDEX audit_index_by_request ON audit_index (request) WHERE request IS NOT NULL;
    CREATE INDEX audit_index_by_key ON audit_index (open_key, next_seq) WHERE open_key IS NOT NULL";
/// The rows that a later record of their request may continue. An agent that retries under one approval leaves many others.
const GOES_ON_BY_REQUEST: &str =
    "request IS NOT NULL AND state <> 'replayed' AND (state <> 'refused' OR outcome = 'not_approved')";

impl Connection {
    pub(crate) async fn create_index(&mut self) -> sqlx::Result<()> {
        let columns = declared(&COLUMNS);
        self.run(&format!(
            "CREATE TABLE audit_index ({columns}, PRIMARY KEY (seq)); {CREATE_INDEXES};
             CREATE INDEX audit_index_going_on ON audit_index (request, next_seq) WHERE {GOES_ON_BY_REQUEST}"
        ))
        .await
    }

    /// The number of the last row of the index, or `None` if there is no index that this role may read.
    pub(crate) async fn last_indexed(&mut self) -> sqlx::Result<Option<i64>> {
        let is_readable = if self.is_postgres() {
            "SELECT COALESCE(has_table_privilege(to_regclass('audit_index'), 'SELECT'), FALSE)"
        } else {
            "SELECT COUNT(*) > 0 FROM sqlite_master WHERE name = 'audit_index'"
        };
        if self.one::<(bool,)>(is_readable).await? == (false,) {
            return Ok(None);
        }
        Ok(Some(self.one::<(i64,)>("SELECT COALESCE(MAX(seq), 0) FROM audit_index").await?.0))
    }

    /// Folds the records past `after` into the calls that the index has up to there. It changes nothing.
    pub(crate) async fn fold(&mut self, after: i64, entries: Vec<Entry>) -> sqlx::Result<Folded> {
        let Some(earliest_ms) = entries.iter().map(|entry| entry.row.record_ms).min() else {
            return Ok(Folded::default());
        };
        let lists = [
            list(entries.iter().filter_map(|entry| entry.row.call_id.as_ref())),
            list(entries.iter().filter_map(|entry| entry.row.request.as_ref())),
            list(entries.iter().flat_map(|entry| entry.sought_keys).flatten()),
        ];
        let select = format!(
            "SELECT {} FROM audit_index WHERE seq > 0 AND seq <= {after} AND next_seq > {after}",
            self.as_json(&COLUMNS)
        );
        let sql = format!(
            "{select} AND call_id {} UNION {select} AND {GOES_ON_BY_REQUEST} AND request {}
             UNION {select} AND open_until >= {earliest_ms} AND open_key {}",
            self.in_list("$1", "TEXT"),
            self.in_list("$2", "TEXT"),
            self.in_list("$3", "BIGINT"),
        );
        let calls = self.rows(&sql, &lists.each_ref().map(|list| Text(list))).await?;
        Ok(fold::fold(calls, entries))
    }

    /// Adds folded rows to the index.
    pub(crate) async fn store(&mut self, Folded { rows, continued }: &Folded) -> sqlx::Result<()> {
        if !continued.is_empty() {
            let links: Vec<_> =
                continued.iter().map(|link| json!({"seq": link.seq, "next_seq": link.next_seq})).collect();
            let sql = format!(
                "UPDATE audit_index SET next_seq = links.next_seq FROM ({}) AS links WHERE audit_index.seq = links.seq",
                self.json_rows("$1", &COLUMNS[..2])
            );
            self.execute(&sql, &[Text(&json!(links).to_string())]).await?;
        }
        let sql = format!("INSERT INTO audit_index {}", self.json_rows("$1", &COLUMNS));
        self.execute(&sql, &[Text(&serde_json::to_string(rows).expect("plain data"))]).await
    }

    /// Runs a query whose one column is [`Self::as_json`].
    pub(crate) async fn rows(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> sqlx::Result<Vec<Row>> {
        let mut rows = Vec::new();
        let read = |(json,): (String,)| {
            rows.push(serde_json::from_str(&json).map_err(|error| sqlx::Error::Decode(error.into()))?);
            Ok(())
        };
        self.for_each::<_, sqlx::Error>(sql, parameters, read).await?;
        Ok(rows)
    }

    /// An SQL expression for these columns of a row, as the text of a JSON object.
    pub(crate) fn as_json(&self, columns: &[(&str, &str)]) -> String {
        let pairs: Vec<String> = columns.iter().map(|(name, _)| format!("'{name}', {name}")).collect();
        let function = if self.is_postgres() { "json_build_object" } else { "json_object" };
        format!("CAST({function}({}) AS TEXT)", pairs.join(", "))
    }

    /// An SQL query for the rows in a parameter that is a JSON list of objects. One parameter so carries any number of rows.
    pub(crate) fn json_rows(&self, parameter: &str, columns: &[(&str, &str)]) -> String {
        if self.is_postgres() {
            return format!(
                "SELECT * FROM json_to_recordset(CAST({parameter} AS JSON)) AS given ({})",
                declared(columns)
            );
        }
        let values: Vec<String> = columns.iter().map(|(name, _)| format!("value ->> '{name}' AS {name}")).collect();
        format!("SELECT {} FROM json_each({parameter})", values.join(", "))
    }

    /// The end of an SQL condition which says that a value is in a parameter that is a JSON list.
    fn in_list(&self, parameter: &str, sql_type: &str) -> String {
        if self.is_postgres() {
            format!("= ANY(CAST(ARRAY(SELECT json_array_elements_text(CAST({parameter} AS JSON))) AS {sql_type}[]))")
        } else {
            format!("IN (SELECT value FROM json_each({parameter}))")
        }
    }
}

fn declared(columns: &[(&str, &str)]) -> String {
    columns.iter().map(|(name, sql_type)| format!("{name} {sql_type}")).collect::<Vec<_>>().join(", ")
}

/// The distinct values, as a JSON list.
fn list<T: Ord + Serialize>(values: impl Iterator<Item = T>) -> String {
    json!(values.collect::<BTreeSet<_>>()).to_string()
}
