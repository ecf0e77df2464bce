//! Shortens a derived output schema to what helps a model, since every conversation pays for it.
//!
//! A model needs the names of an answer's fields to plan its next step, and sees the rest once it has the answer. An
//! object keeps either all of its names or none, so that no comparison of versions takes a cut for a removed field.

use serde_json::{Map, Value};

/// A schema of this size is short enough as it is.
const SHORT_BYTES: usize = 512;
/// An object with so few fields, such as `{code, message, data}`, only wraps what matters.
const MAX_WRAPPER_FIELDS: usize = 4;
const MAX_WRAPPERS: usize = 2;

/// The whole description if it is short. Otherwise the names of the answer's own fields, with their prose if that fits.
pub fn outline(description: Value) -> Value {
    let is_short = |schema: &Value| schema.to_string().len() <= SHORT_BYTES;
    if is_short(&description) {
        return description;
    }
    let with_prose = own_fields(&description, MAX_WRAPPERS, true);
    if is_short(&with_prose) { with_prose } else { own_fields(&description, MAX_WRAPPERS, false) }
}

/// `wrappers` is how many wrapping objects may still be opened.
fn own_fields(schema: &Value, wrappers: usize, has_prose: bool) -> Value {
    let mut kept = prose(schema, has_prose);
    if let Some(fields) = schema["properties"].as_object() {
        let is_wrapper = fields.len() <= MAX_WRAPPER_FIELDS && wrappers > 0;
        let shortened = |field: &Value| {
            if is_wrapper { own_fields(field, wrappers - 1, has_prose) } else { prose(field, has_prose).into() }
        };
        kept.insert("properties".into(), fields.iter().map(|(name, field)| (name.clone(), shortened(field))).collect());
    }
    if let Some(items) = schema.get("items") {
        kept.insert("items".into(), own_fields(items, wrappers, has_prose));
    }
    kept.into()
}

fn prose(schema: &Value, is_kept: bool) -> Map<String, Value> {
    let description = schema.get("description").filter(|_| is_kept);
    description.map(|text| ("description".to_owned(), text.clone())).into_iter().collect()
}
