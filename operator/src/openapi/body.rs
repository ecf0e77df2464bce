//! An operation's request body, as arguments.

use serde_json::{Value, json};
use toolberth_crds::Location;

use super::argument::{Argument, can_be, forbid_nothing, style};
use super::document::{Document, Operation};
use super::schema::{Fault, Inliner, description};
use crate::mend::{Schema, listed};
use crate::spec::Encoding;

const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";
const UPLOAD: &str = "it uploads a file, which a model cannot supply";

/// The body's arguments and media type. `parameters` are the operation's, among which Swagger declares it.
pub fn arguments<'a>(
    document: &'a Document,
    operation: &Operation<'a>,
    parameters: &[&'a Value],
    inliner: &mut Inliner<'a>,
) -> Result<Option<(Vec<Argument>, String)>, Fault> {
    let consumes = listed(operation.body.get("consumes").unwrap_or(&document.root["consumes"]));
    let consumes: Vec<&str> = consumes.iter().filter_map(Value::as_str).collect();
    let located = |place: &'static str| parameters.iter().copied().filter(move |parameter| parameter["in"] == place);
    if located("formData").next().is_some() {
        if located("formData").any(|field| field["type"] == "file" || field["items"]["type"] == "file") {
            return Err(UPLOAD.to_owned().into());
        }
        if consumes.iter().any(|declared| declared.starts_with("multipart/")) && !consumes.contains(&FORM) {
            return Err(unsupported(&consumes));
        }
        let fields = located("formData").map(|field| Argument::of_parameter(document, field, Location::Body, inliner));
        return Ok(Some((fields.collect::<Result<_, _>>()?, FORM.into())));
    }
    let (holder, offered): (&Value, Vec<(&str, &Value)>) = if let Some(parameter) = located("body").next() {
        if located("body").count() > 1 {
            return Err("it declares several bodies".to_owned().into());
        }
        (
            parameter,
            if consumes.is_empty() {
                vec![(JSON, parameter)]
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
    let Some(&(declared, media)) = offered.iter().min_by_key(|(declared, _)| preference(declared)) else {
        return Ok(None);
    };
    let media_type =
        if declared.contains('*') { if declared.starts_with("text/") { "text/plain" } else { JSON } } else { declared };
    let (encoding, mut schema) = (Encoding::of(media_type), inliner.inline(&media["schema"])?);
    let is_file = |schema: &Value| schema["format"] == "binary" || schema["items"]["format"] == "binary";
    let fields = schema.get("properties").and_then(Value::as_object);
    if is_file(&json!(schema))
        || (encoding != Encoding::Json && fields.is_some_and(|fields| fields.values().any(is_file)))
    {
        return Err(UPLOAD.to_owned().into());
    }
    if encoding == Encoding::Text {
        let is_text = media_type.starts_with("text/") || media_type.ends_with("xml") || media_type.ends_with("yaml");
        if !is_text || schema.entry("type").or_insert("string".into()) != "string" || schema.contains_key("properties")
        {
            return Err(unsupported(&offered.iter().map(|(declared, _)| *declared).collect::<Vec<_>>()));
        }
    }
    let may_be_left_out = holder["required"] == false
        && !document.is_swagger
        && schema.contains_key("required")
        && encoding == Encoding::Json;
    if let Some(fields) = flattened(&schema, encoding, &media["encoding"]).filter(|_| !may_be_left_out) {
        return Ok(Some((fields, media_type.into())));
    }
    schema.extend(description(holder).map(|text| ("description".to_owned(), text.into())));
    // Several generators leave `required` out of a body that their service cannot do without.
    let is_required = holder["required"] == true || (holder["required"] != false && document.is_swagger);
    Ok(Some((
        vec![Argument { name: "body".into(), location: Location::WholeBody, schema, is_required, style: json!({}) }],
        media_type.into(),
    )))
}

fn unsupported(offered: &[&str]) -> Fault {
    format!("its body is {:.200}, and only JSON, forms and text can be sent", offered.join(" or ")).into()
}

fn preference(media_type: &str) -> u8 {
    match Encoding::of(media_type) {
        _ if media_type == JSON => 0,
        Encoding::Json if !media_type.contains('*') => 1,
        _ if media_type.contains('*') && !media_type.starts_with("text/") => 2,
        Encoding::Form => 3,
        _ if media_type.starts_with("text/") => 4,
        _ => 5,
    }
}

/// The fields of a plain object each become an argument. Anything more would be lost that way.
fn flattened(schema: &Schema, encoding: Encoding, styles: &Value) -> Option<Vec<Argument>> {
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
            _ if encoding != Encoding::Form => json!({}),
            None if can_be(property, "object") || can_be(&property["items"], "object") => json!({"style": "Json"}),
            _ => style(&styles[name], property, Location::Body, false),
        },
    };
    let mut arguments: Vec<Argument> = properties.iter().map(argument).collect();
    for field in arguments.iter_mut().filter(|field| field.is_required && encoding == Encoding::Form) {
        forbid_nothing(&mut field.schema, Location::Body);
    }
    Some(arguments)
}
