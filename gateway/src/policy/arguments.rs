//! Checks a call's arguments against the tool's schema, and says what is wrong with those that cannot be coerced.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use toolberth_table::schema::InputSchema;

use super::coercion::{Coercion, encoded_type};
use super::error::Misfit;

use crate::runtime::inline;

/// The most passes of type coercion over one call's arguments. It is enough for an object that is sent as JSON text
/// within another such object, and then for its own values.
const MAX_COERCION_ROUNDS: usize = 4;
/// The factor by which a string that may hold JSON counts more in the estimate of validation work, since coercion may
/// parse it.
const ENCODED_WEIGHT: usize = 16;
/// The most schema violations that one error message lists.
const MAX_PROBLEMS: usize = 8;
/// The most memory, as estimated, that listing the validation errors of a call's arguments may take. The validator
/// copies a value into the error of each branch above it.
const MAX_BYTES_TO_EXPLAIN: usize = 16 << 20;
/// The estimated memory of one validation error, apart from the value that it copies.
const BYTES_PER_ERROR: usize = 128;
/// What a tool's CEL rules add to its schema's weight in the estimate of validation work. Rules may scan a value with
/// patterns.
const RULE_WEIGHT: usize = 32;

/// Whether validating these arguments is estimated to take too long for a serving thread.
pub fn is_heavy(schema: &InputSchema, has_rules: bool, arguments: &Value) -> bool {
    let weight = schema.weight + if has_rules { RULE_WEIGHT } else { 0 };
    footprint(arguments, 1, ENCODED_WEIGHT).saturating_mul(weight) > inline::MAX_ARGUMENT_WORK
}

/// Validates arguments against a schema, coercing their types where needed. Returns exactly what was validated, or a
/// message that says what is wrong.
pub fn check(schema: &InputSchema, mut arguments: Value, coercion: &mut Coercion) -> Result<Value, Misfit> {
    for round in 0.. {
        if has_rounded_number(&arguments) {
            let words = "a number is too large to be exact as it is written; write an integer in plain digits";
            return Err(Misfit::new(None, "precision", words));
        }
        if schema.validator.is_valid(&arguments) {
            return Ok(arguments);
        }
        if footprint(&arguments, 1, 1).saturating_mul(schema.fan_out) > MAX_BYTES_TO_EXPLAIN {
            let words = "they do not match the tool's inputSchema, and are too large for the fault to be named";
            return Err(Misfit::new(None, "inputSchema", words));
        }
        if round == MAX_COERCION_ROUNDS || !coercion.round(&schema.validator, &mut arguments) {
            break;
        }
    }
    let errors: Vec<_> = schema.validator.iter_errors(&arguments).take(MAX_PROBLEMS).collect();
    let words = errors.iter().map(|error| explain(schema, error)).collect::<Vec<_>>().join("; ");
    Err(match errors.first() {
        Some(first) => misfit(first, words),
        None => Misfit::new(None, "inputSchema", words),
    })
}

/// Names the argument and the keyword of one schema violation. The keys of a map are the caller's data, as values are,
/// so each step that the schema does not declare becomes `*`.
fn misfit(error: &ValidationError, words: String) -> Misfit {
    if let Some(cause) = cause_within_union(error) {
        return misfit(cause, words);
    }
    let in_schema = format!("{}/", error.evaluation_path().as_str());
    let declared = |step| if in_schema.contains(&format!("/properties/{step}/")) { step } else { "*" };
    let mut steps: Vec<&str> = error.instance_path().as_str().split('/').skip(1).map(declared).collect();
    match error.kind() {
        ValidationErrorKind::Required { property } => steps.extend(property.as_str()),
        ValidationErrorKind::AdditionalProperties { unexpected } if steps.is_empty() => {
            return Misfit::unknown(unexpected.first().map_or("*", String::as_str), words);
        }
        _ => {}
    }
    let argument = (!steps.is_empty()).then(|| format!("{:.200}", steps.join("/")));
    Misfit::new(argument.as_deref(), error.kind().keyword(), words)
}

/// Estimates the cost of validating a JSON value: its size, with each part counted once for every level that holds it.
fn footprint(value: &Value, depth: usize, encoded_weight: usize) -> usize {
    let below = |part: &Value| footprint(part, depth + 1, encoded_weight);
    depth * BYTES_PER_ERROR
        + match value {
            Value::String(text) if encoded_type(text).is_some() => depth * text.len() * encoded_weight,
            Value::String(text) => depth * text.len(),
            Value::Array(items) => items.iter().map(below).sum(),
            Value::Object(fields) => fields.iter().map(|(name, field)| depth * name.len() + below(field)).sum(),
            _ => 0,
        }
}

/// Whether the value holds a float that may be a rounded integer id. An example is `9007199254740993.0`, which would
/// pass for an integer and reach the service as its neighbour.
fn has_rounded_number(value: &Value) -> bool {
    /// The floats that may be rounded integer ids: from 2^53, where floats skip integers, to 2^64, past which no id is
    /// an integer.
    const ROUNDED_IDS: std::ops::RangeInclusive<f64> = 9_007_199_254_740_992.0..=18_446_744_073_709_551_616.0;
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|float| ROUNDED_IDS.contains(&float.abs()))
        }
        Value::Array(items) => items.iter().any(has_rounded_number),
        Value::Object(fields) => fields.values().any(has_rounded_number),
        _ => false,
    }
}

/// Finds the specific error behind a failed `anyOf` or `oneOf`. Where just one branch takes a value of this kind, and
/// fails only within it, that branch's first error is the cause.
fn cause_within_union<'a>(error: &'a ValidationError) -> Option<&'a ValidationError<'a>> {
    let (ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }) = error.kind() else {
        return None;
    };
    let is_within =
        |cause: &ValidationError| cause.instance_path().as_str().len() > error.instance_path().as_str().len();
    let mut fitting = context.iter().filter(|branch| branch.iter().all(is_within));
    fitting.next().filter(|_| fitting.next().is_none())?.first()
}

/// Words one schema violation for the model, with the place of the argument at fault. Values are left out: the model
/// has them, and they may be long.
fn explain(schema: &InputSchema, error: &ValidationError) -> String {
    if let Some(cause) = cause_within_union(error) {
        return explain(schema, cause);
    }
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;
    use toolberth_table::json::{Bounded, Floats};

    use super::*;

    fn checked(arguments: &Value) -> Result<Value, Misfit> {
        let of = |kind: &str| json!({"type": kind});
        let address = json!({"type": "object", "required": ["city"], "properties": {
            "city": of("string"), "zip": of("string"), "floor": of("integer"), "note": {"type": ["string", "null"]},
        }});
        let schema = json!({"type": "object", "additionalProperties": false, "$defs": {"address": address}, "properties": {
            "text": of("string"), "number": of("number"), "integer": of("integer"), "flag": of("boolean"),
            "code": {"enum": ["1", "2"]},
            "address": {"$ref": "#/$defs/address"},
            "maybe": {"anyOf": [{"$ref": "#/$defs/address"}, of("null")]},
            "list": {"type": "array", "items": {"$ref": "#/$defs/address"}},
            "prices": {"additionalProperties": {"maximum": 9}},
            "either": {"type": ["string", "object"]},
        }});
        // The arguments are parsed as a request's are, which turns 1.0 into 1 and notes that it has.
        let floats = Cell::default();
        let parsed = Bounded::refusing_past(30).noting(&floats).parse(arguments.to_string().as_bytes()).unwrap();
        check(&InputSchema::compile(&schema).unwrap(), parsed, &mut Coercion::new(floats.get() == Floats::SomeWhole))
    }

    #[test]
    fn what_the_schema_refuses_is_coerced_to_the_type_that_it_wants() {
        let sparse = json!({"city": "x", "zip": null, "note": null});
        let kept = json!({"city": "x", "note": null});
        let text = r#" {"city": "x", "floor": "2", "zip": null}"#;
        let object = json!({"city": "x", "floor": 2});
        for (given, coerced) in [
            (json!({"text": null, "code": null, "address": null, "maybe": null}), json!({"maybe": null})),
            (
                json!({"address": sparse, "maybe": sparse, "list": [sparse]}),
                json!({"address": kept, "maybe": kept, "list": [kept]}),
            ),
            (json!({"address": text, "maybe": text}), json!({"address": object, "maybe": object})),
            (json!({"list": json!([text]).to_string()}), json!({"list": [object]})),
            (json!({"text": text, "either": text}), json!({"text": text, "either": text})),
            (
                json!({"number": "2.5", "flag": "true", "integer": "-5"}),
                json!({"number": 2.5, "flag": true, "integer": -5}),
            ),
            (json!({"number": "1e3", "text": 12345, "code": 2}), json!({"number": 1000, "text": "12345", "code": "2"})),
            (json!({"maybe": {"city": 9_007_199_254_740_991_u64}}), json!({"maybe": {"city": "9007199254740991"}})),
        ] {
            assert_eq!(checked(&given), Ok(coerced));
        }
    }

    #[test]
    fn what_coercion_would_change_in_meaning_is_refused_with_its_place() {
        let addresses = [
            ("{", "`address` is not of type"),
            ("[]", "`address` is not of type"),
            (r#"{"zip": "no city"}"#, r#""city" is a required property"#),
            (r#"{"city": 1.0}"#, "`address/city` is not of type"),
            (r#"{"city": "a", "city": "b"}"#, "`address` is not of type"),
            (r#"{"city": "x", "n": 0.12345678901234567891}"#, "`address` is not of type"),
        ];
        let numbers = ["many", "", " 2", "02", "2,5", "NaN", "0.12345678901234567891"];
        let texts = [json!(1.1), json!(1.0), json!(9_007_199_254_740_992_u64), json!(true)];
        let others = [
            (json!({"address": {"city": null}}), r#""city" is a required property"#),
            (json!({"list": [null]}), "`list/0` is not of type"),
            (json!({"unknown": null}), "there is no argument unknown"),
            (json!({"flag": "True"}), "`flag` is not of type"),
            (json!({"flag": 1}), "`flag` is not of type"),
            (json!({"integer": "2.5"}), "`integer` is not of type"),
            (json!({"maybe": {"city": []}}), "`maybe/city` is not of type"),
        ];
        let cases = (addresses.map(|(text, words)| (json!({"address": text}), words)).into_iter())
            .chain(numbers.map(|text| (json!({"number": text}), "`number` is not of type")))
            .chain(texts.map(|value| (json!({"text": value}), "`text` is not of type")))
            .chain(others);
        for (given, words) in cases {
            let refusal = checked(&given).unwrap_err().words;
            assert!(refusal.contains(words), "{given}: {refusal}");
        }
    }

    #[test]
    fn the_argument_and_the_constraint_are_named_without_any_data_of_the_caller() {
        for (given, argument, constraint) in [
            (json!({"code": "secret"}), "code", "enum"),
            (json!({"address": {}}), "address/city", "required"),
            (json!({"maybe": {"city": []}}), "maybe/city", "type"),
            (json!({"list": [{"city": "x", "floor": "secret"}]}), "list/*/floor", "type"),
            (json!({"prices": {"secret": 10}}), "prices/*", "maximum"),
            (json!({"order_id": 1}), "order_id", "additionalProperties"),
            (json!({"4111 1111": 1}), "*", "additionalProperties"),
        ] {
            let misfit = checked(&given).unwrap_err();
            assert_eq!((misfit.argument.as_deref(), &*misfit.constraint), (Some(argument), constraint), "{given}");
        }
    }
}
