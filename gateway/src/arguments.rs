//! Checks a call's arguments against the tool's schema, and says how to mend them.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::types::JsonType;
use serde_json::{Number, Value};
use toolberth_table::schema::InputSchema;

const MAX_PROBLEMS: usize = 8;
/// Listing every fault costs memory for each, so larger arguments are told only of the first.
const MAX_VALUES_TO_EXPLAIN: usize = 10_000;

/// On success, `arguments` is exactly what was validated.
pub fn check(schema: &InputSchema, arguments: &mut Value) -> Result<(), String> {
    if schema.validator.is_valid(arguments) {
        return Ok(());
    }
    if count_values(arguments) > MAX_VALUES_TO_EXPLAIN {
        return schema.validator.validate(arguments).map_err(|error| explain(schema, &error));
    }

    // JavaScript clients can only send a long id as a string, and some send every number as one.
    let mut integers = Vec::new();
    for error in schema.validator.iter_errors(arguments) {
        find_digit_strings(&error, &mut integers);
    }
    for (pointer, integer) in integers {
        if let Some(value) = arguments.pointer_mut(&pointer) {
            *value = integer.into();
        }
    }

    let problems: Vec<String> =
        schema.validator.iter_errors(arguments).take(MAX_PROBLEMS).map(|error| explain(schema, &error)).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(fields) => fields.values().map(count_values).sum(),
        _ => 0,
    }
}

fn find_digit_strings(error: &ValidationError, found: &mut Vec<(String, Number)>) {
    match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            context.iter().flatten().for_each(|cause| find_digit_strings(cause, found));
        }
        ValidationErrorKind::Type { kind } => {
            let is_wanted = |wanted: JsonType| match kind {
                TypeKind::Single(only) => *only == wanted,
                TypeKind::Multiple(any) => any.contains(wanted),
            };
            let integer = error.instance().as_str().and_then(exact_integer);
            if let Some(integer) = integer.filter(|_| is_wanted(JsonType::Integer) || is_wanted(JsonType::Number)) {
                found.push((error.instance_path().as_str().to_owned(), integer));
            }
        }
        _ => {}
    }
}

fn exact_integer(digits: &str) -> Option<Number> {
    digits.parse::<Number>().ok().filter(|number| !number.is_f64() && number.to_string() == digits)
}

/// Values are left out: the model has them, and they may be long.
fn explain(schema: &InputSchema, error: &ValidationError) -> String {
    let place = match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("`{path:.100}`"),
        None => "the arguments object".to_owned(),
    };
    let is_root = error.instance_path().as_str().is_empty();
    let problem = error.masked_with(place.as_str()).to_string();
    match error.kind() {
        ValidationErrorKind::AdditionalProperties { .. } | ValidationErrorKind::FalseSchema
            if is_root && schema.declared.is_empty() =>
        {
            "this tool takes no arguments".to_owned()
        }
        ValidationErrorKind::AdditionalProperties { unexpected } if is_root => {
            let known = schema.declared.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("there is no argument {:.200}; the arguments are {known:.500}", unexpected.join(", "))
        }
        _ if is_root || problem.contains(&place) => format!("{problem:.500}"),
        _ => format!("in {place}, {problem:.500}"),
    }
}
