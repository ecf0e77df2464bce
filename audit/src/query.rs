//! Reads records back, by tenant, caller, tool, outcome and time.

use jiff::Timestamp;

use crate::connection::Parameter::{Number, Text};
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
    /// Hands over the JSON of the newest records that match, oldest first and one at a time.
    pub async fn query<E: From<AuditError>>(
        &mut self,
        filter: &Filter,
        mut take: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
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
        let matching = format!("FROM audit_records WHERE time_ms >= $1 AND time_ms < $2{}", conditions.concat());
        let newest = format!("SELECT seq {matching} ORDER BY seq DESC LIMIT $3");
        let sql =
            format!("SELECT record {matching} AND seq >= (SELECT MIN(seq) FROM ({newest}) AS newest) ORDER BY seq");
        let [since, until] = [filter.since.unwrap_or(Timestamp::MIN), filter.until.unwrap_or(Timestamp::MAX)]
            .map(Timestamp::as_millisecond);
        let mut parameters = vec![Number(since), Number(until), Number(filter.limit.into())];
        parameters.extend(given.iter().map(|(_, value)| Text(value)));
        let take_row = |(json,): (String,)| take(&json).map_err(Failure);
        self.connection.for_each(&sql, &parameters, take_row).await.map_err(|Failure(error)| error)
    }
}

/// The caller's own error, which need know nothing of sqlx.
struct Failure<E>(E);

impl<E: From<AuditError>> From<sqlx::Error> for Failure<E> {
    fn from(error: sqlx::Error) -> Self {
        Self(AuditError::from(error).into())
    }
}
