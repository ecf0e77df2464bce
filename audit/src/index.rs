//! The table `audit_index`, by which the trail is searched and counted.
//!
//! One call may leave several records: it asks for consent, someone decides, it starts, it ends. The index has a row for
//! each record, which describes the whole call as far as that record, and points to the call's next row.
//!
//! ```text
//! awaiting_approval ─► approved ─► started ─► ok        the last row is the call
//! ```
//!
//! `row` reads one record, `fold` joins it to its call, `table` has the SQL, and `upkeep` stores a `batch` at a time in the background. All of it is derived
//! from the records, so the table lies outside the chain and the schema's versions: older releases never notice it, and
//! it may be dropped at any time. `check` compares it with the records.

mod batch;
mod check;
mod fold;
mod row;
mod table;
mod upkeep;
pub mod words;

pub use batch::{BATCH, BatchSize};
pub use fold::Folded;
pub use row::{Row, State};
pub use table::COLUMNS;
pub use upkeep::maintain;
