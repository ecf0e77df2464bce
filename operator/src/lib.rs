//! Turns resources into a routing table, and says what became of each.
//!
//! ```text
//! files ───────────┐                       ┌─► table changes ─► cluster::feed ─► gateways
//!                  ├─► resource ─► compile ┤
//! cluster::watch ──┘                       └─► report ─► cluster::statuses ─► API server
//! ```
//!
//! Imports point down: `cluster` and `local` use `compile`, which uses `sets`; those use `source`, `offer`,
//! `compatibility`, `loosening` and `spec`; all use `resource` and `report`.
//!
//! [`compile`] does no I/O and reads no clock, so files and a cluster cannot disagree.

pub mod cluster;
pub mod compatibility;
pub mod compile;
pub mod files;
mod json;
pub mod local;
mod loosening;
pub mod offer;
pub mod providers;
pub mod report;
pub mod resource;
pub mod sets;
mod source;
pub mod spec;
pub mod yaml;
