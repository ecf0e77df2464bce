//! The audit trail, in SQLite or PostgreSQL.
//!
//! ```text
//! first ─► record ─► record ─► … ─► record ◄─ last
//! ```
//!
//! Each record's hash covers the one before it. Two signed checkpoints say where the chain starts and ends, and no
//! older one is kept, so whoever can write to the database cannot cut it at either end.
//!
//! A gateway hands records to its [`Writer`]. The task in `appender` adds them to the chain in batches. The record that a
//! write waits for takes a short cut through `intake`, into the table of `intents`.
//!
//! The `index` joins the records of each call, and a [`Search`] lists and counts by it.

mod append;
mod appender;
mod backlog;
mod chain;
mod conditions;
mod connection;
mod database;
mod entry;
pub mod export;
mod history;
mod hosts;
mod index;
mod intake;
mod intents;
mod outcome;
mod prune;
mod search;
mod verify;
mod writer;

pub use chain::{Link, PublicKey, Record, SigningKey};
pub use database::{AuditError, Database};
pub use index::State;
pub use outcome::{Outcome, OutcomeKind};
pub use search::{
    Filter, Group, Grouping, KnownTool, Order, Page, Person, RecentCallers, Search, ToolUsage, TrialUsage, Usage,
    parse_period, parse_risk, parse_time, parse_words,
};
pub use verify::Verdict;
pub use writer::{Unrecorded, Writer};
