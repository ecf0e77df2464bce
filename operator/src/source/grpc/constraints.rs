//! What a field's options demand of it: `google.api.field_behavior`, and protovalidate's `required` and simple bounds.

use prost_reflect::{Cardinality, DynamicMessage, FieldDescriptor, OneofDescriptor};
use serde_json::{Map, Value};

use super::options::{custom_option, message_option};

/// The value of `google.api.FieldBehavior` for a field that must be given.
const FIELD_BEHAVIOR_REQUIRED: i32 = 2;
/// The value of `buf.validate.Ignore` that turns all of a field's rules off.
const IGNORE_ALWAYS: i32 = 3;
/// Protovalidate's rules for numbers, and JSON Schema's keywords for them.
const NUMBER_BOUNDS: [(&str, &str); 4] =
    [("gt", "exclusiveMinimum"), ("gte", "minimum"), ("lt", "exclusiveMaximum"), ("lte", "maximum")];

/// Whether a field is required. In a message that `is_partial`, as beside a field mask, only its label counts.
pub fn is_required(field: &FieldDescriptor, is_partial: bool) -> bool {
    let options = field.options();
    let behaviours = custom_option(&options, "google.api.field_behavior").and_then(prost_reflect::Value::as_list);
    let is_declared =
        behaviours.into_iter().flatten().any(|behaviour| behaviour.as_enum_number() == Some(FIELD_BEHAVIOR_REQUIRED))
            || message_option(&options, "buf.validate.field")
                .is_some_and(|rules| says_required(rules) && ignoring(rules) != IGNORE_ALWAYS);
    // Ignore that on the members of a oneof: all may be marked so, yet only one can be given.
    field.cardinality() == Cardinality::Required
        || (is_declared && !is_partial && field.containing_oneof().is_none_or(|oneof| oneof.fields().len() == 1))
}

pub fn needs_a_member(oneof: &OneofDescriptor) -> bool {
    message_option(&oneof.options(), "buf.validate.oneof").is_some_and(says_required)
}

/// The keywords of JSON Schema for a field's bounds.
pub fn bounds(field: &FieldDescriptor) -> Map<String, Value> {
    let options = field.options();
    // Any `ignore` lets through a value that the bounds would not, such as an empty one.
    let rules =
        message_option(&options, "buf.validate.field").filter(|rules| ignoring(rules) == 0 && !is_in_oneof_rule(field));
    let mut keywords = Map::new();
    for (kind, of_kind) in rules.into_iter().flat_map(DynamicMessage::fields) {
        let names: &[(&str, &str)] = match kind.name() {
            "string" => {
                &[("len", "minLength"), ("len", "maxLength"), ("min_len", "minLength"), ("max_len", "maxLength")]
            }
            "repeated" => &[("min_items", "minItems"), ("max_items", "maxItems")],
            "map" => &[("min_pairs", "minProperties"), ("max_pairs", "maxProperties")],
            _ => &NUMBER_BOUNDS,
        };
        for (rule, value) in of_kind.as_message().into_iter().flat_map(DynamicMessage::fields) {
            let matching = names.iter().filter(|(name, _)| *name == rule.name());
            keywords.extend(matching.filter_map(|(_, keyword)| Some(((*keyword).to_owned(), number(value)?))));
        }
    }
    // A lower bound above the upper one asks for a value outside of the two.
    let first_of = |pair: &[(&str, &str)]| pair.iter().find_map(|(_, keyword)| keywords.get(*keyword)?.as_f64());
    if first_of(&NUMBER_BOUNDS[..2]).zip(first_of(&NUMBER_BOUNDS[2..])).is_some_and(|(lower, upper)| lower > upper) {
        keywords.clear();
    }
    keywords
}

/// Whether its message's `oneof` rule names a field, which is then ignored while it is empty.
fn is_in_oneof_rule(field: &FieldDescriptor) -> bool {
    let options = field.parent_message().options();
    let rules = message_option(&options, "buf.validate.message").and_then(|rules| rules.get_field_by_name("oneof"));
    let rules = rules.iter().filter_map(|list| list.as_list()).flatten();
    let mut lists = rules.filter_map(|rule| rule.as_message()?.get_field_by_name("fields"));
    lists.any(|names| names.as_list().unwrap_or_default().iter().any(|name| name.as_str() == Some(field.name())))
}

fn says_required(rules: &DynamicMessage) -> bool {
    rules.get_field_by_name("required").is_some_and(|value| value.as_bool() == Some(true))
}

fn ignoring(rules: &DynamicMessage) -> i32 {
    rules.get_field_by_name("ignore").and_then(|value| value.as_enum_number()).unwrap_or_default()
}

fn number(value: &prost_reflect::Value) -> Option<Value> {
    use prost_reflect::Value::{F32, F64, I32, I64, U32, U64};
    match *value {
        I32(number) => Some(number.into()),
        I64(number) => Some(number.into()),
        U32(number) => Some(number.into()),
        U64(number) => Some(number.into()),
        // Through its digits, or 0.1 would become a little more, and refuse 0.1.
        F32(number) => number.to_string().parse().ok(),
        F64(number) => serde_json::Number::from_f64(number).map(Value::Number),
        _ => None,
    }
}
