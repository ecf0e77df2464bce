//! A person's consent to one call: the caller's own, or that of someone else.
//!
//! A call that waits for someone is kept as two records, which change together:
//!
//! - Its `request` lies under the call's fingerprint, and alone decides whether the call may run. It has the arguments,
//!   and ends when it is used or expires.
//! - Its `story` lies under the request's id, and tells each step, until a day after the end. It is small, so that a
//!   page of one of the `lists` reads no arguments.
//!
//! `records` reads and writes the two, `queue` parks and decides, `given` spends an approval, and `upkeep` ends what has
//! had its time. A client that can ask its own user needs none of them, only `confirm`.

mod announcement;
pub mod confirm;
mod error;
mod given;
mod legible;
mod lists;
mod load;
mod older_releases;
mod pages;
mod queue;
mod records;
mod request;
mod story;
mod upkeep;
mod webhook;

pub use error::ConsentError;
pub use given::{GivenConsent, MAX_ARGUMENT_BYTES, SpentConsent, is_reviewable};
pub use legible::{format_time, is_bulky, legible};
pub use lists::List;
pub use pages::ListPage;
pub use queue::{ApprovalStatus, Decided};
pub use records::{ApprovalQueue, QueueOwner};
pub use request::{ApprovalRequest, Contents, Decision, ParkedCall};
pub use story::{Event, RequestState, Story, ending_name};
pub use webhook::Webhook;
