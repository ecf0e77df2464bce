//! What makes a write safe: `idempotency` keeps it from running twice, `approval` gets a person's consent to it, and a
//! `task` lets a client wait for that consent, or for a job. All keep their records in the store, and `migration` reads
//! those of earlier releases.

pub mod approval;
pub mod idempotency;
mod migration;
pub mod stored_result;
pub mod task;
