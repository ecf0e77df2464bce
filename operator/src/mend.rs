//! Makes the schemas that services publish into ones that the gateway can check and that model APIs accept: JSON Schema
//! 2020-12, with a plain object at the root and portable names for its arguments.
//!
//! OpenAPI and MCP share the mending of `keywords`, the `names` of arguments and the `merge` of parts.

pub mod keywords;
mod merge;
pub mod names;

pub use merge::{Schema, listed, merge};
