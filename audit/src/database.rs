//! The tables, their migrations and their checkpoints. The SQL is what both databases understand.

use std::path::Path;

use crate::chain::{FIRST_CHECKPOINT, LAST_CHECKPOINT, Link, Record, SigningKey};
use crate::connection::Connection;
use crate::connection::Parameter::{Number, Text};

/// The SQL migrations, each of which takes the schema to the next version. Entries are only ever added.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE audit_records (
        seq BIGINT PRIMARY KEY NOT NULL CHECK (seq > 0), time_ms BIGINT NOT NULL, tenant TEXT NOT NULL, caller TEXT NOT NULL, tool TEXT NOT NULL,
        outcome TEXT NOT NULL, record TEXT NOT NULL, hash TEXT NOT NULL
    );
    CREATE INDEX audit_records_by_time ON audit_records (time_ms);
    CREATE INDEX audit_records_by_caller ON audit_records (caller, seq);
    CREATE TABLE audit_checkpoints (name TEXT PRIMARY KEY, seq BIGINT NOT NULL, hash TEXT NOT NULL, signature TEXT NOT NULL);
"];

/// The SQL that begins a write transaction in PostgreSQL, and takes the audit chain's advisory lock. Only under READ
/// COMMITTED does a transaction see what was committed while it waited for the lock. The timeout keeps a gateway that
/// freezes while it holds the lock from holding up the others.
const BEGIN_IN_POSTGRES: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '2s';
    SELECT 1 FROM pg_advisory_xact_lock(8390045993705366898)";
const BEGIN_IN_SQLITE: &str = "BEGIN IMMEDIATE";

/// An error in opening, reading or writing the audit database.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("the audit store has schema version {0}, which a newer release has written")]
    Newer(i64),
    #[error("record {0} does not fit the chain, so nothing from it on is removed; run toolberth audit verify")]
    Unfit(i64),
    #[error("the database's encoding is {0}, which cannot hold every name; use a database with ENCODING 'UTF8'")]
    Encoding(String),
}

/// An open audit database, in PostgreSQL or SQLite.
pub struct Database {
    pub(crate) connection: Connection,
    /// Whether there is a table `audit_intents`, and the role may do with it what this was opened for.
    pub(crate) has_intents: bool,
}

impl Database {
    pub fn sqlite_url(file: &Path, is_writable: bool) -> String {
        let path =
            file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23").replace(' ', "%20");
        format!("sqlite:{path}?mode={}", if is_writable { "rwc" } else { "ro" })
    }

    /// Opens the audit database in a read transaction, so that all queries see one snapshot.
    pub async fn open_to_read(url: &str) -> Result<Self, AuditError> {
        let mut connection = Connection::open(url).await?;
        // PostgreSQL's JIT is turned off, since compiling the plan of a search takes longer than it saves. The memory
        // lets it count many groups without sorting them on disk.
        let in_postgres =
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL work_mem = '32MB'";
        let begin = if connection.is_postgres() { in_postgres } else { "BEGIN" };
        connection.run(begin).await?;
        let mut database = Self { connection, has_intents: false };
        database.pending_migrations().await?;
        database.has_intents = database.is_granted("audit_intents", &["SELECT"]).await?;
        Ok(database)
    }

    /// Rolls back and closes the connection cleanly. Without this, PostgreSQL logs a broken connection, and a pooler
    /// drops one of its own.
    pub async fn close(mut self) {
        let _ = self.connection.run("ROLLBACK").await;
        self.connection.close().await;
    }

    /// Opens the audit database for writing, and applies any pending migrations. The role needs the right to create
    /// tables only when a migration is due.
    pub(crate) async fn open_to_write(url: &str, key: &SigningKey) -> Result<Self, AuditError> {
        let mut database = Self::open_and_migrate(url, key).await?;
        database.commit().await?;
        Ok(database)
    }

    /// Checks that a gateway could write to the audit store at this URL. It changes nothing.
    pub async fn check(url: &str) -> Result<(), AuditError> {
        let mut database = Self::open_and_migrate(url, &SigningKey::derive(b"")).await?;
        // These touch no row, but need the same rights as an append.
        let writes = "INSERT INTO audit_records SELECT * FROM audit_records WHERE FALSE;
                      INSERT INTO audit_checkpoints SELECT * FROM audit_checkpoints WHERE FALSE;
                      UPDATE audit_checkpoints SET seq = seq WHERE FALSE";
        let outcome = database.connection.run(writes).await;
        database.close().await;
        Ok(outcome?)
    }

    /// Opens the audit database, and applies any pending migrations in a transaction that it leaves open.
    async fn open_and_migrate(url: &str, key: &SigningKey) -> Result<Self, AuditError> {
        let mut connection = Connection::open(url).await?;
        let find_migrations = if connection.is_postgres() {
            let (encoding,): (String,) = connection.one("SHOW server_encoding").await?;
            // The database must be able to hold UTF-8. SQL_ASCII can, since it stores any bytes as they are.
            if encoding != "UTF8" && encoding != "SQL_ASCII" {
                return Err(AuditError::Encoding(encoding));
            }
            "SELECT COUNT(to_regclass('audit_migrations'))"
        } else {
            connection.run("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").await?;
            "SELECT COUNT(*) FROM sqlite_master WHERE name = 'audit_migrations'"
        };
        let mut database = Self { connection, has_intents: false };
        database.begin().await?;
        if database.connection.one::<(i64,)>(find_migrations).await? == (0,) {
            database.connection.run("CREATE TABLE audit_migrations (version BIGINT PRIMARY KEY)").await?;
        }
        for (version, migration) in database.pending_migrations().await? {
            database.connection.run(migration).await?;
            database.connection.execute("INSERT INTO audit_migrations VALUES ($1)", &[Number(version)]).await?;
            if version == 1 {
                database.set_checkpoint(FIRST_CHECKPOINT, &Link::default(), key).await?;
                database.set_checkpoint(LAST_CHECKPOINT, &Link::default(), key).await?;
            }
        }
        database.has_intents = database.prepare_intents().await?;
        Ok(database)
    }

    /// Whether this is PostgreSQL, has the table, and gives the role all of these privileges on it.
    pub(crate) async fn is_granted(&mut self, table: &str, privileges: &[&str]) -> sqlx::Result<bool> {
        let has = |privilege| format!("has_table_privilege(to_regclass('{table}'), '{privilege}')");
        let sql = format!("SELECT COALESCE({}, FALSE)", privileges.iter().map(has).collect::<Vec<_>>().join(" AND "));
        Ok(self.connection.is_postgres() && self.connection.one::<(bool,)>(&sql).await?.0)
    }

    async fn pending_migrations(&mut self) -> Result<Vec<(i64, &'static str)>, AuditError> {
        let (stored,): (i64,) = self.connection.one("SELECT COALESCE(MAX(version), 0) FROM audit_migrations").await?;
        let known = (1..).zip(MIGRATIONS.iter().copied());
        if known.clone().all(|(version, _)| version < stored) {
            return Err(AuditError::Newer(stored));
        }
        Ok(known.filter(|(version, _)| *version > stored).collect())
    }

    /// Begins a write transaction, with a lock that admits one writer at a time. After an error the connection is
    /// dropped, which rolls back.
    pub(crate) async fn begin(&mut self) -> sqlx::Result<()> {
        self.connection.run(if self.connection.is_postgres() { BEGIN_IN_POSTGRES } else { BEGIN_IN_SQLITE }).await
    }

    pub(crate) async fn commit(&mut self) -> sqlx::Result<()> {
        self.connection.run("COMMIT").await
    }

    /// Reads the checkpoint of this name and its signature, or empty ones if there is none.
    pub(crate) async fn checkpoint(&mut self, name: &str) -> sqlx::Result<(Link, String)> {
        let sql = "SELECT seq, hash, signature FROM audit_checkpoints WHERE name = $1";
        let (seq, hash, signature) = self.connection.all(sql, &[Text(name)]).await?.pop().unwrap_or_default();
        Ok((Link { seq, hash }, signature))
    }

    /// Signs a link of the chain, and stores it as the checkpoint of this name.
    pub(crate) async fn set_checkpoint(&mut self, name: &str, link: &Link, key: &SigningKey) -> sqlx::Result<()> {
        let sql = "INSERT INTO audit_checkpoints VALUES ($1, $2, $3, $4)
                   ON CONFLICT (name) DO UPDATE SET seq = excluded.seq, hash = excluded.hash, signature = excluded.signature";
        self.connection
            .execute(sql, &[Text(name), Number(link.seq), Text(&link.hash), Text(&key.sign(name, link))])
            .await
    }

    /// Passes each record with a sequence number past `after` and up to `last` to `take`, in order.
    pub(crate) async fn for_each_record(
        &mut self,
        [after, last]: [i64; 2],
        mut take: impl FnMut(Link, Record) -> Result<(), AuditError>,
    ) -> Result<(), AuditError> {
        let sql = "SELECT seq, hash, time_ms, tenant, caller, tool, outcome, record FROM audit_records
                   WHERE seq > $1 AND seq <= $2 ORDER BY seq";
        let take_row = |(seq, hash, time_ms, tenant, caller, tool, outcome, json)| {
            take(Link { seq, hash }, Record { time_ms, tenant, caller, tool, outcome, json })
        };
        self.connection.for_each(sql, &[Number(after), Number(last)], take_row).await
    }
}
