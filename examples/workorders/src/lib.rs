//! A work-order service as a team might already run it: it has its own users, and decides what each may do.
//!
//! All that it knows of Toolberth is in [`assertion`]: one more issuer whose tokens it trusts.

mod assertion;
mod orders;

pub use orders::router;
