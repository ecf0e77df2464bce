//! The ways in which documents declare a file, and the argument that stands for one.

use serde_json::{Value, json};
use toolberth_crds::Location;

use super::argument::{Argument, can_be};
use super::schema::description;
use crate::mend::{Schema, listed};

/// Whether a Swagger parameter is a file, or a list of them. Springfox refers to Spring's class, and never defines it.
pub fn is_file_parameter(parameter: &Value) -> bool {
    let holder = parameter.get("schema").unwrap_or(parameter);
    let item = holder.get("items").unwrap_or(holder);
    item["type"] == "file" || item["$ref"].as_str().is_some_and(|target| target.ends_with("/MultipartFile"))
}

pub fn of_parameter(parameter: &Value) -> Argument {
    let is_list = parameter.get("schema").unwrap_or(parameter)["type"] == "array";
    let name = parameter["name"].as_str().unwrap_or_default();
    argument(name, Location::Body, parameter, is_list, parameter["required"] == true)
}

/// Whether an inlined schema says that it is bytes, or a list of such.
pub fn is_binary(schema: &Value) -> bool {
    schema["format"] == "binary"
        || schema.get("items").is_some_and(is_binary)
        || listed(&schema["anyOf"]).iter().any(is_binary)
}

/// A part of no stated type is a file too, by OpenAPI's default.
pub fn is_file_part(schema: &Value) -> bool {
    let item = schema.get("items").unwrap_or(schema);
    is_binary(schema) || ["type", "anyOf", "enum", "properties"].iter().all(|keyword| item.get(keyword).is_none())
}

pub fn of_part(name: &str, schema: &Value, is_required: bool) -> Argument {
    argument(name, Location::Body, schema, can_be(schema, "array"), is_required)
}

/// `holder` has the description.
pub fn argument(name: &str, location: Location, holder: &Value, is_list: bool, is_required: bool) -> Argument {
    let mut file = json!({
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The file's name, without any folder."},
            "mediaType": {"type": "string", "description": "Such as image/png."},
            "text": {"type": "string", "description": "The content, if it is text. Give this or base64."},
            "base64": {"type": "string", "description": "The content in base64."},
        },
        "additionalProperties": false,
    });
    if location == Location::Body {
        file["required"] = json!(["name"]);
    }
    let whole = if is_list { json!({"type": "array", "items": file, "minItems": u8::from(is_required)}) } else { file };
    let mut schema: Schema = whole.as_object().cloned().unwrap_or_default();
    schema.extend(description(holder).map(|text| ("description".to_owned(), text.into())));
    Argument { name: name.to_owned(), location, schema, is_required, style: json!({"style": "File"}) }
}
