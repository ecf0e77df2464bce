//! Holds arguments to one spelling of each field, key and value.
//!
//! Protobuf's JSON has several: `tenant_id` for `tenantId`, `"01"` for `"1"`, a number for an enum's name. A rule that
//! refuses one would let the others through.

use prost_reflect::{Kind, MessageDescriptor};
use serde_json::Value;
use toolberth_table::protobuf::is_single_value;

/// Whatever else is wrong is left to the conversion.
pub fn check(message: &MessageDescriptor, json: &Value) -> Result<(), String> {
    let Some(object) = json.as_object() else { return Ok(()) };
    if message.full_name() == "google.protobuf.Any" {
        let name = json["@type"].as_str().and_then(|url| url.rsplit('/').next()).unwrap_or_default();
        let Some(content) = message.parent_pool().get_message_by_name(name) else { return Ok(()) };
        return if is_single_value(&content) {
            check_value(&Kind::Message(content), &json["value"])
        } else {
            check(&content, json)
        };
    } else if is_single_value(message) {
        return Ok(());
    }
    for (name, value) in object {
        let Some(field) = message.get_field_by_json_name(name) else {
            match message.get_field_by_name(name) {
                Some(field) => return Err(format!("write the field {name} as {}", field.json_name())),
                None => continue,
            }
        };
        let checked = match (field.kind(), value) {
            (Kind::Message(entry), Value::Object(entries)) if field.is_map() => {
                entries.iter().try_for_each(|(key, value)| {
                    check_value(&entry.map_entry_key_field().kind(), &key.as_str().into())?;
                    check_value(&entry.map_entry_value_field().kind(), value)
                })
            }
            (kind, Value::Array(items)) if field.is_list() => {
                items.iter().try_for_each(|item| check_value(&kind, item))
            }
            (kind, _) => check_value(&kind, value),
        };
        checked.map_err(|problem| format!("in {name}, {problem}"))?;
    }
    Ok(())
}

pub fn check_value(kind: &Kind, value: &Value) -> Result<(), String> {
    match (kind, value) {
        (Kind::Message(wrapper), Value::String(_)) if is_single_value(wrapper) => {
            match wrapper.get_field_by_name("value") {
                Some(field) => check_value(&field.kind(), value),
                None => Ok(()),
            }
        }
        (Kind::Message(message), _) => check(message, value),
        (Kind::Enum(choices), Value::Number(number)) => {
            let named = number.as_i64().and_then(|number| choices.get_value(number.try_into().ok()?));
            named.map_or(Ok(()), |choice| Err(format!("write {number} as {}", choice.name())))
        }
        (Kind::String | Kind::Bytes | Kind::Bool | Kind::Enum(_) | Kind::Float | Kind::Double, _) => Ok(()),
        (_, Value::String(digits)) if digits.parse::<i128>().is_ok_and(|number| number.to_string() == *digits) => {
            Ok(())
        }
        (_, Value::String(other)) => Err(format!("{other:.40?} must be a whole number in plain digits")),
        _ => Ok(()),
    }
}
