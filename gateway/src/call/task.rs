//! MCP tasks: a call that would wait for its approval, or for a job, is answered at once with a task that the client polls.
//!
//! - `call_task` is the task as a call on the call path sees it: it makes the task, or runs and ends it.
//! - `poll` answers the client's polls. Through `approved` the first one after an approval sends the call, and through
//!   `job` each asks the service about its work. Both use that poll's own token, so none is stored.
//! - `settle` ends a task by what has happened elsewhere, and `result` shows an ended task's result.

mod approved;
pub(super) mod call_task;
mod job;
pub mod poll;
mod result;
pub(super) mod settle;
