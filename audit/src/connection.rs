//! One connection to either database. It keeps no state in its session, so it works through a pooler such as PgBouncer in
//! transaction mode, as long as each statement with parameters runs inside a transaction.

use futures::TryStreamExt;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Connection as _, FromRow, PgConnection, SqliteConnection};

/// A connection to a PostgreSQL or SQLite database.
pub enum Connection {
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

/// A value bound to a placeholder of an SQL statement.
pub enum Parameter<'a> {
    Number(i64),
    Text(&'a str),
}

/// A row of a query's result, such as a tuple of columns, that can be decoded from both PostgreSQL and SQLite.
pub trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

/// Runs the same code on a PostgreSQL or an SQLite connection. sqlx has a type for each, so the code is compiled twice.
macro_rules! on_either {
    ($either:expr, $connection:ident => $code:expr) => {
        match $either {
            Connection::Postgres($connection) => $code,
            Connection::Sqlite($connection) => $code,
        }
    };
}

impl Connection {
    pub async fn open(url: &str) -> sqlx::Result<Self> {
        if url.starts_with("sqlite:") {
            return SqliteConnection::connect(url).await.map(Self::Sqlite);
        }
        crate::hosts::connect(url).await.map(Self::Postgres)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub async fn close(self) {
        on_either!(self, connection => drop(connection.close().await));
    }

    pub async fn is_alive(&mut self) -> bool {
        on_either!(self, connection => connection.ping().await.is_ok())
    }

    /// Runs statements that have no parameters, in one round trip.
    pub async fn run(&mut self, sql: &str) -> sqlx::Result<()> {
        on_either!(self, connection => sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(connection).await.map(drop))
    }

    /// Runs a query that has no parameters, in one round trip, and returns its one row.
    pub async fn one<T: Row>(&mut self, sql: &str) -> sqlx::Result<T> {
        on_either!(self, connection => T::from_row(&sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).fetch_one(connection).await?))
    }

    /// Runs a query and passes each row to `take` as it arrives, so that no result is ever held whole.
    pub async fn for_each<T: Row, E: From<sqlx::Error>>(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        mut take: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        on_either!(self, connection => {
            // Use an unnamed prepared statement: a named one would stay in the session, which a pooler shares.
            let mut query = sqlx::query_as(AssertSqlSafe(sql.to_owned())).persistent(false);
            for parameter in parameters {
                query = match *parameter {
                    Parameter::Number(number) => query.bind(number),
                    Parameter::Text(text) => query.bind(text),
                };
            }
            let mut rows = query.fetch(connection);
            while let Some(row) = rows.try_next().await? {
                take(row)?;
            }
        });
        Ok(())
    }

    /// Runs a query and returns all of its rows.
    pub async fn all<T: Row>(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> sqlx::Result<Vec<T>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.for_each::<T, sqlx::Error>(sql, parameters, keep).await?;
        Ok(rows)
    }

    pub async fn execute(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> sqlx::Result<()> {
        self.all::<()>(sql, parameters).await.map(drop)
    }
}

/// Replaces each NUL with U+FFFD, since PostgreSQL takes none.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
