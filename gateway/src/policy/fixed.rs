//! Arguments that the tool sets itself, from a constant or from the caller's token.

use serde_json::Value;
use toolberth_table::FixedArgument;
use toolberth_table::names::could_pass_for;
use toolberth_table::schema::InputSchema;

use super::arguments;
use super::coercion::Coercion;
use super::error::{ArgumentError, Misfit};
use crate::identity::auth::Caller;

/// Adds the tool's fixed arguments, from constants or the caller's claims, to a call's arguments. Fails if the caller
/// gave an argument that could pass for a fixed one, or lacks a claim.
pub fn fix_arguments(
    tool: &toolberth_table::Tool,
    schema: Option<&InputSchema>,
    caller: &Caller,
    arguments: &mut Value,
) -> Result<(), ArgumentError> {
    let fixed = &tool.fixed_arguments;
    let Some(arguments) = arguments.as_object_mut().filter(|_| !fixed.is_empty()) else { return Ok(()) };
    if let Some(name) = arguments.keys().find(|name| fixed.keys().any(|fixed| could_pass_for(name, fixed))) {
        return Err(ArgumentError::Invalid(Misfit::unknown(name, format!("there is no argument {name:.200}"))));
    }
    for (name, source) in fixed {
        let value = match source {
            FixedArgument::Value(value) => value.clone(),
            FixedArgument::Claim(claim) => {
                let value = caller.claim(claim).filter(|value| !is_blank(value));
                value
                    .and_then(|value| coerce_claim(schema, name, value))
                    .ok_or_else(|| ArgumentError::MissingClaim(claim.0.clone()))?
            }
        };
        arguments.insert(name.clone(), value);
    }
    Ok(())
}

/// Validates and coerces a claim's value for the fixed argument `name`. `None` if the schema refuses it, or coercion
/// leaves it blank.
fn coerce_claim(schema: Option<&InputSchema>, name: &str, value: &Value) -> Option<Value> {
    let Some(schema) = schema else { return Some(value.clone()) };
    let mut valid = arguments::check(schema, serde_json::json!({name: value}), &mut Coercion::default()).ok()?;
    Some(valid[name].take()).filter(|coerced| !is_blank(coerced))
}

/// Whether a claim's value is null or an empty string, or holds nothing else. Such a value would vanish from a query,
/// or mean "any" to the service, and so lift the filter that it stands for.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}
