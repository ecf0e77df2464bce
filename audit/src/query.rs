//! Reads records back, by tenant, caller, tool, outcome and time.

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use crate::{AuditError, Database};

pub struct Filter {
    pub tenant: Option<String>,
    pub caller: Option<String>,
    pub tool: Option<String>,
    pub outcome: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub limit: u32,
}

impl Database {
    /// The JSON of the newest records that match, oldest first.
    pub async fn query(&mut self, filter: &Filter) -> Result<Vec<String>, AuditError> {
        let columns = [
            ("tenant", &filter.tenant),
            ("caller", &filter.caller),
            ("tool", &filter.tool),
            ("outcome", &filter.outcome),
        ];
        let given: Vec<(&str, &String)> =
            columns.into_iter().filter_map(|(column, value)| Some((column, value.as_ref()?))).collect();
        let conditions: Vec<String> =
            given.iter().zip(4..).map(|((column, _), place)| format!(" AND {column} = ${place}")).collect();
        let sql = format!(
            "SELECT record FROM audit_records WHERE time_ms >= $1 AND time_ms < $2{} ORDER BY seq DESC LIMIT $3",
            conditions.concat()
        );
        let [since, until] = [filter.since.unwrap_or(Timestamp::MIN), filter.until.unwrap_or(Timestamp::MAX)]
            .map(Timestamp::as_millisecond);
        let query = sqlx::query_scalar(AssertSqlSafe(sql)).bind(since).bind(until).bind(i64::from(filter.limit));
        let mut records: Vec<String> =
            given.iter().fold(query, |query, (_, value)| query.bind(*value)).fetch_all(&mut self.connection).await?;
        records.reverse();
        Ok(records)
    }
}
