//! An operation's request body, as arguments.

use serde_json::{Value, json};
use toolberth_crds::Location;

use super::argument::{Argument, can_be, forbid_empty_values, style};
use super::document::{Document, Operation};
use super::schema::{Fault, Inliner, description};
use super::upload::{self, BYTES};
use crate::json::listed;
use crate::source::normalize::Keywords;
use crate::spec::Encoding;

const JSON_MEDIA_TYPE: &str = "application/json";
/// The media type of a URL-encoded form.
pub const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART_FORM: &str = "multipart/form-data";
pub const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// How many of a body's media types are tried, in order of preference.
const MAX_MEDIA_TYPES_TRIED: usize = 4;

/// Converts an operation's request body into tool arguments, and returns them with the media type to send.
/// `parameters` are the operation's, among which Swagger declares its body.
pub fn arguments<'a>(
    document: &'a Document,
    operation: &Operation<'a>,
    parameters: &[&'a Value],
    inliner: &mut Inliner<'a>,
) -> Result<Option<(Vec<Argument>, String)>, Fault> {
    let consumes = listed(operation.body.get("consumes").unwrap_or(&document.root["consumes"]));
    let consumes: Vec<&str> = consumes.iter().filter_map(Value::as_str).collect();
    let located = |place: &'static str| parameters.iter().copied().filter(move |parameter| parameter["in"] == place);
    // Generators declare a file as the body, or in a plain form or JSON, where the service takes only a multipart form.
    let is_upload = |parameter: &&Value| document.is_swagger && upload::is_file_parameter(parameter);
    let named_files = located("body").filter(|body| is_upload(body) && body["schema"]["type"] != "file");
    let form_fields: Vec<&Value> = located("formData").chain(named_files).collect();
    if form_fields.iter().any(is_upload) {
        let argument = |field| {
            if is_upload(&field) {
                Ok(upload::of_parameter(field))
            } else {
                Argument::of_parameter(document, field, Location::Body, inliner)
            }
        };
        return Ok(Some((form_fields.into_iter().map(argument).collect::<Result<_, _>>()?, MULTIPART_FORM.into())));
    }
    if !form_fields.is_empty() {
        let is_multipart =
            consumes.iter().any(|declared| declared.starts_with("multipart/")) && !consumes.contains(&FORM);
        if is_multipart && !consumes.iter().any(|declared| declared.starts_with(MULTIPART_FORM)) {
            return Err(unsupported_media_types(&consumes));
        }
        let fields = located("formData").map(|field| Argument::of_parameter(document, field, Location::Body, inliner));
        return Ok(Some((fields.collect::<Result<_, _>>()?, if is_multipart { MULTIPART_FORM } else { FORM }.into())));
    }
    let (holder, mut offered): (&Value, Vec<(&str, &Value)>) = if let Some(parameter) = located("body").next() {
        if located("body").count() > 1 {
            return Err("it declares several bodies".to_owned().into());
        }
        (
            parameter,
            if consumes.is_empty() {
                vec![(JSON_MEDIA_TYPE, parameter)]
            } else {
                consumes.iter().map(|declared| (*declared, parameter)).collect()
            },
        )
    } else {
        let holder = document.follow(&operation.body["requestBody"])?;
        (
            holder,
            holder["content"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(declared, media)| (declared.as_str(), media))
                .collect(),
        )
    };
    let is_list = |media: &'a Value| {
        let schema = document.follow(&media["schema"]).unwrap_or(&Value::Null);
        listed(&schema["allOf"])
            .iter()
            .chain([schema])
            .any(|part| document.follow(part).is_ok_and(|part| can_be(part, "array")))
    };
    offered.sort_by_key(|(declared, media)| media_type_rank(declared, is_list(media)));
    let mut first_fault = None;
    for (declared, media) in offered.iter().copied().take(MAX_MEDIA_TYPES_TRIED) {
        match arguments_for_media_type(document, operation, holder, declared, media, inliner) {
            Ok(Some((mut arguments, media_type))) => {
                let is_whole_file =
                    |argument: &&mut Argument| argument.location == Location::WholeBody && argument.is_file();
                if let Some(file) = arguments.iter_mut().find(is_whole_file) {
                    narrow_whole_file(file, declared, media, &offered);
                }
                return Ok(Some((arguments, media_type)));
            }
            Err(fault @ Fault::Unusable(_)) => first_fault = first_fault.or(Some(fault)),
            outcome => return outcome,
        }
    }
    // Whatever schema plain text is given, a string is all that can be sent as it.
    if let Some((declared, _)) =
        offered.iter().find(|(declared, _)| declared.starts_with("text/") && !declared.contains("xml"))
    {
        let prose = description(holder).unwrap_or("The body, as plain text.".into());
        let schema =
            Keywords::from_iter([("type".to_owned(), "string".into()), ("description".to_owned(), prose.into())]);
        let is_required = is_required(document, holder);
        let body =
            Argument { name: "body".into(), location: Location::WholeBody, schema, is_required, style: json!({}) };
        return Ok(Some((vec![body], if declared.contains('*') { "text/plain" } else { declared }.into())));
    }
    first_fault.map_or(Ok(None), Err)
}

/// Several generators leave `required` out of a body that their service cannot do without.
fn is_required(document: &Document, body: &Value) -> bool {
    body["required"] == true || (body["required"] != false && document.is_swagger)
}

/// Restricts the `mediaType` of a file that is the whole request body to the types that the operation accepts.
/// With only one type, the tool's `contentType` says all. A file is never a form, and is JSON only where the document
/// gives JSON the same schema.
fn narrow_whole_file(file: &mut Argument, declared: &str, media: &Value, offered: &[(&str, &Value)]) {
    let can_be_file = |(name, other): &&(&str, &Value)| match Encoding::of(name) {
        Encoding::Text => !name.starts_with("multipart/"),
        Encoding::Json => other["schema"] == media["schema"],
        Encoding::Form | Encoding::Multipart => false,
    };
    let types: Vec<&str> = offered.iter().filter(can_be_file).map(|(name, _)| *name).collect();
    let is_range = declared.contains('*');
    if is_range || types.len() > 1 {
        upload::narrow(file, &types, is_range);
    }
}

/// Converts a request body of one declared media type into arguments, and returns them with the media type to send.
/// `holder` is the request body, or Swagger's parameter for it, and `media` holds its schema for this type.
fn arguments_for_media_type<'a>(
    document: &'a Document,
    operation: &Operation<'a>,
    holder: &Value,
    declared: &str,
    media: &'a Value,
    inliner: &mut Inliner<'a>,
) -> Result<Option<(Vec<Argument>, String)>, Fault> {
    let media_type = if declared.contains('*') {
        if declared.starts_with("text/") { "text/plain" } else { JSON_MEDIA_TYPE }
    } else {
        declared
    };
    inliner.marks_files = Encoding::of(media_type) == Encoding::Multipart;
    let mut schema = inliner.inline(&media["schema"])?;
    let mut fields = schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Keywords::values);
    // A plain form cannot carry a file, so a service that declares one there takes a multipart form.
    let media_type = if Encoding::of(media_type) == Encoding::Form && fields.any(upload::is_binary) {
        MULTIPART_FORM
    } else {
        media_type
    };
    let encoding = Encoding::of(media_type);
    let is_required = is_required(document, holder);
    if !encoding.is_form() && (media["schema"]["type"] == "file" || is_one_file(&schema, declared)) {
        let file = upload::argument("body", Location::WholeBody, holder, false, is_required);
        return Ok(Some((vec![file], if declared.contains('*') { BYTES } else { declared }.into())));
    }
    if encoding == Encoding::Text
        && (!is_text(media_type)
            || schema.entry("type").or_insert("string".into()) != "string"
            || schema.contains_key("properties"))
    {
        return Err(unsupported_media_types(&[declared]));
    }
    let is_shapeless = ["properties", "anyOf", "allOf"].iter().all(|keyword| !schema.contains_key(*keyword))
        && schema.get("type").is_none_or(|kind| kind == "object");
    let rest = schema.get("additionalProperties");
    let is_empty = is_shapeless && rest.map_or(operation.method == "get", |rest| rest == false);
    if is_empty && encoding.is_form() && holder["required"] != true {
        return Ok(None);
    }
    // Generators also publish one step of a JSON Patch, or the class that holds the steps, in place of the list.
    let is_about_steps = schema.get("properties").is_some_and(|all| all.get("op").or(all.get("operations")).is_some());
    if (is_shapeless || is_about_steps) && media_type == JSON_PATCH && operation.method == "patch" {
        schema = json_patch_schema();
    }
    let may_be_left_out = holder["required"] == false
        && !document.is_swagger
        && schema.contains_key("required")
        && encoding == Encoding::Json;
    if let Some(fields) = fields_as_arguments(&schema, encoding, &media["encoding"]).filter(|_| !may_be_left_out) {
        return Ok(Some((fields, media_type.into())));
    }
    if encoding == Encoding::Multipart {
        return Err("its multipart body has no fixed list of fields".to_owned().into());
    }
    schema.extend(description(holder).map(|text| ("description".to_owned(), text.into())));
    Ok(Some((
        vec![Argument { name: "body".into(), location: Location::WholeBody, schema, is_required, style: json!({}) }],
        media_type.into(),
    )))
}

fn unsupported_media_types(offered: &[&str]) -> Fault {
    format!(
        "its body has fields or items, which can be sent as JSON or a form, and not as {:.200}",
        offered.join(" or ")
    )
    .into()
}

fn is_text(media_type: &str) -> bool {
    media_type.starts_with("text/") || media_type.ends_with("xml") || media_type.ends_with("yaml")
}

/// Whether a request body is one file of raw bytes: by `format: binary`, or by a media type such as `image/*` and a
/// schema with no fields.
fn is_one_file(schema: &Keywords, declared: &str) -> bool {
    let could_be_json = declared.starts_with("*/") || declared.starts_with("application/*");
    let is_of_bytes = Encoding::of(declared) == Encoding::Text && !is_text(declared) && !could_be_json;
    let has_structure =
        schema.contains_key("properties") || schema.contains_key("items") || declared.starts_with("multipart/");
    !has_structure && (is_of_bytes || schema.get("format").is_some_and(|format| format == "binary"))
}

/// The JSON Schema of a JSON Patch: the list of operations that the media type demands, whatever a document says.
fn json_patch_schema() -> Keywords {
    let op = ["add", "remove", "replace", "move", "copy", "test"];
    let pointer = json!({"type": "string"});
    let properties = json!({"op": {"type": "string", "enum": op}, "path": pointer, "from": pointer, "value": {}});
    let items = json!({"type": "object", "required": ["op", "path"], "properties": properties});
    Keywords::from_iter([("type".to_owned(), "array".into()), ("items".to_owned(), items)])
}

/// Ranks a request body's media type, where the lowest is tried first. A patch type ranks worse if the schema has the
/// wrong shape for it: a JSON Patch is a list, and a merge patch an object.
fn media_type_rank(media_type: &str, is_list: bool) -> u8 {
    match (media_type, Encoding::of(media_type)) {
        (JSON_MEDIA_TYPE, _) => 0,
        (JSON_PATCH | MERGE_PATCH, _) if is_list != (media_type == JSON_PATCH) => 2,
        (_, Encoding::Json) if !media_type.contains('*') => 1,
        _ if media_type.contains('*') && !media_type.starts_with("text/") => 3,
        (_, Encoding::Form) => 4,
        _ if media_type.starts_with("text/") => 5,
        _ => 6,
    }
}

/// Makes an argument of each property of a body that is a plain object.
/// `None` if that would lose part of the schema, such as a union or `additionalProperties`.
fn fields_as_arguments(schema: &Keywords, encoding: Encoding, styles: &Value) -> Option<Vec<Argument>> {
    let is_more = ["anyOf", "allOf", "minProperties"].iter().any(|keyword| schema.contains_key(*keyword))
        || schema.get("additionalProperties").is_some_and(|rest| rest != false);
    let properties = schema.get("properties")?.as_object().filter(|properties| !is_more && properties.len() <= 128)?;
    let required = listed(schema.get("required").unwrap_or(&Value::Null));
    if required.iter().any(|name| name.as_str().is_none_or(|name| !properties.contains_key(name))) {
        return None;
    }
    let argument = |(name, property): (&String, &Value)| Argument {
        name: name.clone(),
        location: Location::Body,
        schema: property.as_object().cloned().unwrap_or_default(),
        is_required: required.contains(&name.as_str().into()),
        style: match styles[name].get("style").or(styles[name].get("explode")) {
            _ if !encoding.is_form() => json!({}),
            None if encoding == Encoding::Multipart && styles[name]["contentType"] == JSON_MEDIA_TYPE => {
                json!({"style": "Json"})
            }
            None if can_be(property, "object") || can_be(&property["items"], "object") => json!({"style": "Json"}),
            _ => style(&styles[name], property, Location::Body, false),
        },
    };
    let argument_or_file = |field @ (name, property): (&String, &Value)| {
        let is_file = encoding == Encoding::Multipart && upload::is_file_part(property);
        if is_file {
            upload::of_part(name, property, &styles[name], required.contains(&name.as_str().into()))
        } else {
            argument(field)
        }
    };
    let mut arguments: Vec<Argument> = properties.iter().map(argument_or_file).collect();
    for field in arguments.iter_mut().filter(|field| field.is_required && encoding.is_form()) {
        forbid_empty_values(&mut field.schema, Location::Body);
    }
    Some(arguments)
}
