//! Makes the schemas that services publish into ones that the gateway can check and that model APIs accept: JSON Schema
//! 2020-12, with a plain object at the root and portable names for its arguments.
//!
//! OpenAPI and MCP share the mending of `keywords`, the `names` of arguments and the `merge` of parts. A document's schemas
//! are then inlined by `openapi::schema`. An MCP server's stand alone, so they keep their form wherever that is valid:
//! `dialect` converts what is not, and `root` makes the arguments a plain object.

mod dialect;
pub mod keywords;
mod merge;
pub mod names;
mod root;

use serde_json::Value;
use toolberth_table::schema::{InputSchema, MAX_BYTES, SchemaError};

pub use merge::{Schema, listed, merge};
pub use root::Arguments;

/// The input schema of an MCP server's tool, mended.
pub fn input_schema(published: &Value) -> Result<Arguments, SchemaError> {
    // Mending compiles each pattern, which a schema that can never fit should not get to ask for.
    if published.to_string().len() > 2 * MAX_BYTES {
        return Err(SchemaError::TooLarge);
    }
    let attempt = |checks_patterns: bool| {
        let arguments = root::plain(dialect::current(published, checks_patterns))?;
        InputSchema::compile(&arguments.schema).map(|_| arguments)
    };
    // Patterns that can each be checked may still exceed the budget that they share.
    attempt(true).or_else(|_| attempt(false))
}
