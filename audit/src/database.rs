//! The tables, and the two changes that are ever made to them. The SQL is what both databases understand.

use std::path::Path;

use serde_json::json;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use crate::chain::{BROKEN, FIRST, LAST, Link, Record, SigningKey};

/// Each entry takes the schema to the next version. Entries are only ever added.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE audit_records (
        seq BIGINT PRIMARY KEY NOT NULL CHECK (seq > 0), time_ms BIGINT NOT NULL, tenant TEXT NOT NULL, caller TEXT NOT NULL, tool TEXT NOT NULL,
        outcome TEXT NOT NULL, record TEXT NOT NULL, hash TEXT NOT NULL
    );
    CREATE INDEX audit_records_by_time ON audit_records (time_ms);
    CREATE INDEX audit_records_by_caller ON audit_records (caller, seq);
    CREATE TABLE audit_checkpoints (name TEXT PRIMARY KEY, seq BIGINT NOT NULL, hash TEXT NOT NULL, signature TEXT NOT NULL);
"];
pub const PAGE: i64 = 2000;

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("the audit store has schema version {0}, which a newer release has written")]
    Newer(i64),
    #[error("record {0} does not fit the chain, so nothing from it on is removed; run toolberth audit verify")]
    Unfit(i64),
}

pub struct Database {
    pub(crate) connection: AnyConnection,
    is_postgres: bool,
}

impl Database {
    pub fn sqlite_url(file: &Path, is_writable: bool) -> String {
        let path =
            file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23").replace(' ', "%20");
        format!("sqlite:{path}?mode={}", if is_writable { "rwc" } else { "ro" })
    }

    async fn connect(url: &str) -> Result<Self, AuditError> {
        sqlx::any::install_default_drivers();
        Ok(Self { connection: AnyConnection::connect(url).await?, is_postgres: !url.starts_with("sqlite:") })
    }

    /// All that is read through it is of one moment.
    pub async fn open_to_read(url: &str) -> Result<Self, AuditError> {
        let mut database = Self::connect(url).await?;
        database
            .run(if database.is_postgres { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" })
            .await?;
        database.pending_migrations().await?;
        Ok(database)
    }

    pub(crate) async fn open_to_write(url: &str, key: &SigningKey) -> Result<Self, AuditError> {
        let mut database = Self::connect(url).await?;
        // A gateway that freezes while it holds the chain must not hold up the others.
        let settings = if database.is_postgres {
            "SET idle_in_transaction_session_timeout = '2s'"
        } else {
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"
        };
        database.run(settings).await?;
        database.begin().await?;
        database.run("CREATE TABLE IF NOT EXISTS audit_migrations (version BIGINT PRIMARY KEY)").await?;
        for (version, migration) in database.pending_migrations().await? {
            database.run(migration).await?;
            sqlx::query("INSERT INTO audit_migrations VALUES ($1)")
                .bind(version)
                .execute(&mut database.connection)
                .await?;
            if version == 1 {
                database.set_checkpoint(FIRST, &Link::default(), key).await?;
                database.set_checkpoint(LAST, &Link::default(), key).await?;
            }
        }
        database.run("COMMIT").await?;
        Ok(database)
    }

    async fn pending_migrations(&mut self) -> Result<Vec<(i64, &'static str)>, AuditError> {
        let stored: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM audit_migrations")
            .fetch_one(&mut self.connection)
            .await?;
        let known = (1..).zip(MIGRATIONS.iter().copied());
        if known.clone().all(|(version, _)| version < stored) {
            return Err(AuditError::Newer(stored));
        }
        Ok(known.filter(|(version, _)| *version > stored).collect())
    }

    async fn run(&mut self, sql: &'static str) -> Result<(), AuditError> {
        Ok(sqlx::raw_sql(sql).execute(&mut self.connection).await.map(drop)?)
    }

    /// One writer at a time. After an error the connection is dropped, which rolls back.
    async fn begin(&mut self) -> Result<(), AuditError> {
        self.run(if self.is_postgres {
            "BEGIN; SELECT 1 FROM pg_advisory_xact_lock(8390045993705366898)"
        } else {
            "BEGIN IMMEDIATE"
        })
        .await
    }

    pub(crate) async fn checkpoint(&mut self, name: &str) -> Result<Option<(Link, String)>, AuditError> {
        let query = sqlx::query_as("SELECT seq, hash, signature FROM audit_checkpoints WHERE name = $1").bind(name);
        Ok(query
            .fetch_optional(&mut self.connection)
            .await?
            .map(|(seq, hash, signature)| (Link { seq, hash }, signature)))
    }

    async fn set_checkpoint(&mut self, name: &str, link: &Link, key: &SigningKey) -> Result<(), AuditError> {
        let sql = "INSERT INTO audit_checkpoints VALUES ($1, $2, $3, $4)
                   ON CONFLICT (name) DO UPDATE SET seq = excluded.seq, hash = excluded.hash, signature = excluded.signature";
        Ok(sqlx::query(sql)
            .bind(name)
            .bind(link.seq)
            .bind(&link.hash)
            .bind(key.sign(name, link))
            .execute(&mut self.connection)
            .await
            .map(drop)?)
    }

    /// `known` is where this process last saw the chain end.
    pub(crate) async fn append(
        &mut self,
        records: &[Record],
        key: &SigningKey,
        known: i64,
    ) -> Result<Link, AuditError> {
        self.begin().await?;
        let (mut link, signature) = self.checkpoint(LAST).await?.unwrap_or_default();
        let highest: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(seq), 0) FROM audit_records")
            .fetch_one(&mut self.connection)
            .await?;
        // Signing on from a forged end would make the forgery good, so the break goes into the chain first.
        let is_sound = key.public().has_signed(LAST, &link, &signature) && link.seq >= known.max(highest);
        let note = (!is_sound).then(|| {
            Record::note(
                BROKEN,
                &json!(format!("the chain was found to end at {}, without a valid checkpoint", link.seq)),
            )
        });
        if !is_sound {
            tracing::error!(
                seq = link.seq,
                "the audit store was changed by someone else, or restored; recording the break"
            );
            link.seq = link.seq.max(highest);
        }
        let records: Vec<&Record> = note.iter().chain(records).collect();
        let rows: Vec<String> = (0..records.len())
            .map(|row| {
                format!("({})", (1..=8).map(|column| format!("${}", row * 8 + column)).collect::<Vec<_>>().join(","))
            })
            .collect();
        let mut insert = sqlx::query(AssertSqlSafe(format!("INSERT INTO audit_records VALUES {}", rows.join(","))))
            .persistent(rows.len() <= 8);
        for record in records {
            link = link.followed_by(record);
            let Record { time_ms, tenant, caller, tool, outcome, json } = record;
            insert = insert
                .bind(link.seq)
                .bind(time_ms)
                .bind(tenant)
                .bind(caller)
                .bind(tool)
                .bind(outcome)
                .bind(json)
                .bind(link.hash.clone());
        }
        insert.execute(&mut self.connection).await?;
        self.set_checkpoint(LAST, &link, key).await?;
        self.run("COMMIT").await?;
        Ok(link)
    }

    pub(crate) async fn page_after(&mut self, seq: i64) -> Result<Vec<(Link, Record)>, AuditError> {
        let query =
            sqlx::query("SELECT * FROM audit_records WHERE seq > $1 ORDER BY seq LIMIT $2").bind(seq).bind(PAGE);
        Ok(query.fetch_all(&mut self.connection).await?.iter().map(stored).collect::<Result<_, _>>()?)
    }

    /// Removes one page of old records, and returns whether there may be more. They are checked first, or altering a
    /// record's time would be a way to have it removed under a good signature.
    pub(crate) async fn prune(&mut self, before_ms: i64, key: &SigningKey) -> Result<bool, AuditError> {
        self.begin().await?;
        let first =
            self.checkpoint(FIRST).await?.filter(|(link, signature)| key.public().has_signed(FIRST, link, signature));
        let start = first.ok_or(AuditError::Unfit(0))?.0;
        let mut link = start.clone();
        let page = self.page_after(link.seq).await?;
        for (stored, record) in page.iter().take_while(|(_, record)| record.time_ms < before_ms) {
            link = Some(link.followed_by(record))
                .filter(|expected| expected == stored)
                .ok_or(AuditError::Unfit(stored.seq))?;
        }
        // A forger who computes new hashes gains nothing: the rest of the chain then does not follow from this start.
        if link != start {
            sqlx::query("DELETE FROM audit_records WHERE seq <= $1")
                .bind(link.seq)
                .execute(&mut self.connection)
                .await?;
            self.set_checkpoint(FIRST, &link, key).await?;
        }
        self.run("COMMIT").await?;
        Ok(link.seq - start.seq == PAGE)
    }
}

fn stored(row: &AnyRow) -> sqlx::Result<(Link, Record)> {
    let text = |column: &str| row.try_get::<String, _>(column);
    let record = Record {
        time_ms: row.try_get("time_ms")?,
        tenant: text("tenant")?,
        caller: text("caller")?,
        tool: text("tool")?,
        outcome: text("outcome")?,
        json: text("record")?,
    };
    Ok((Link { seq: row.try_get("seq")?, hash: text("hash")? }, record))
}
