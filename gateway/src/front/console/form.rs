//! A form made from a tool's schema, and the JSON of the arguments that it is filled with.
//!
//! The form only writes JSON. Whether that fits the tool is for the call's own checks to say.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolberth_table::json::one_or_many;
use toolberth_table::{Risk, Tool};

use super::form_field::{Argument, Control, arguments_of, is_file};
use super::text::{bytes, text};
use super::viewer::{Fields, Viewer};
use crate::writes::approval::legible;

/// The name of the form field that holds all of a tool's arguments as JSON, in place of one field for each argument.
pub const ALL_ARGUMENTS_FIELD: &str = "json";
/// The name of the field that says that this JSON was made from a field for each argument, and is to go back into those.
pub const FROM_FIELDS_FIELD: &str = "fields";
/// A form is sent like this, so that it can carry files, and more text than a URL-encoded one may.
pub const ENCODING: &str = "multipart/form-data";

/// What is wrong with one argument, to be shown at its field.
pub struct FieldError {
    pub argument: String,
    pub words: String,
}

impl FieldError {
    /// What it says of this argument. The words of several faults stand together, each led by its argument.
    fn at(&self, name: &str) -> Option<String> {
        let is_own = |part: &&str| {
            part.strip_prefix('`')
                .and_then(|rest| rest.strip_prefix(name))
                .is_some_and(|rest| rest.starts_with(['`', '/']))
        };
        let own: Vec<&str> = self.words.split("; ").filter(is_own).collect();
        if own.is_empty() {
            (self.argument == name).then(|| self.words.clone())
        } else {
            Some(own.join("; ").replace('`', ""))
        }
    }
}

/// What a form holds.
pub struct Filled<'a> {
    pub fields: &'a Fields,
    pub error: Option<FieldError>,
}

/// Renders a read-only list of a tool's arguments, for a viewer who cannot try the tool.
pub fn describe(schema: &Value) -> Markup {
    let arguments = arguments_of(schema);
    html! {
        div.card {
            @if arguments.is_empty() { p.quiet { "It declares none." } }
            @for argument in arguments { p { (argument.caption()) } }
            details.more { summary { "Schema" } pre { (legible(schema)) } }
        }
    }
}

/// Renders the form for trying a tool, with an input for each argument.
pub fn render(viewer: &Viewer, tool: &Tool, schema: &Value, Filled { fields, error }: &Filled) -> Markup {
    let arguments = arguments_of(schema);
    let action = viewer.url(&format!("/tools/{}", tool.published_name));
    let verb = if tool.risk == Risk::Read { "Run" } else { "Review" };
    let file_limit = i64::try_from(viewer.gateway.config.max_body_bytes / 100 * 74).unwrap_or(i64::MAX);
    let (_, path) = tool.method_and_path();
    let whole = fields.get(ALL_ARGUMENTS_FIELD).filter(|_| fields.get(FROM_FIELDS_FIELD).is_none());
    let members: HashMap<String, &RawValue> = fields
        .get(ALL_ARGUMENTS_FIELD)
        .filter(|_| whole.is_none())
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default();
    html! {
        div.card {
            form method="post" action=(action) enctype=(ENCODING) {
                @if arguments.is_empty() { p.quiet { "It declares no arguments." } }
                @for argument in &arguments {
                    @let value = members.get(argument.name).map(|json| as_typed(argument, json.get())).or_else(|| typed(argument, fields));
                    @let error = error.as_ref().filter(|_| whole.is_none()).and_then(|error| error.at(argument.name));
                    @let is_one_line = argument.schema.get("format").is_some() || path.contains(&format!("{{{}}}", argument.name));
                    @let has_files = matches!(argument.control(), Control::Files { .. });
                    label {
                        (argument.caption())
                        @if has_files { small { "Up to about " (bytes(file_limit)) "." } }
                        @if let Some(words) = &error { strong.error { (text(words)) } }
                        (control(argument, value.as_deref(), is_one_line, error.is_some()))
                    }
                    @if let Some(json) = value.as_ref().filter(|_| has_files) {
                        label.kept {
                            input type="checkbox" name=(argument.field()) value=(json) checked;
                            span { "Chosen: " (text(&describe_files(&serde_json::from_str(json).unwrap_or_default()))) ". A new choice replaces that." }
                        }
                    }
                }
                (viewer.form_token())
                div.choices { button.main { (verb) } }
            }
            details.more open[whole.is_some()] {
                summary { "Write the arguments as JSON" }
                form method="post" action=(action) enctype=(ENCODING) {
                    label { "Arguments" textarea.json name=(ALL_ARGUMENTS_FIELD) rows="5" required spellcheck="false" { (whole.unwrap_or("{}")) } }
                    (viewer.form_token())
                    div.choices { button { (verb) " with this JSON" } }
                }
            }
            details.more { summary { "Schema" } pre { (legible(schema)) } }
        }
    }
}

/// Renders the dropdown, input or text area of one argument. None turns `autocomplete` off, since a browser would then
/// empty it after Back.
fn control(argument: &Argument, value: Option<&str>, is_one_line: bool, has_error: bool) -> Markup {
    let name = argument.field();
    let is_required = argument.is_required;
    let invalid = has_error.then_some("true");
    let kind = argument.control();
    html! {
        @match kind {
            Control::Choice(choices) => select name=(name) required[is_required] aria-invalid=[invalid] autofocus[has_error] {
                option value="" { @if is_required { "Choose" } @else { "Leave out" } }
                @for choice in choices {
                    @let json = choice.to_string();
                    option value=(json) selected[value == Some(&json)] { (legible(&choice).trim_matches('"')) }
                }
            },
            Control::Files { is_list } => {
                input type="file" name=(chooser_of(argument)) multiple[is_list] required[is_required && value.is_none()] aria-invalid=[invalid] autofocus[has_error];
            },
            Control::Password => input type="password" name=(name) value=[value] required[is_required] autocomplete="new-password" aria-invalid=[invalid] autofocus[has_error];,
            Control::Number | Control::Text if (is_one_line || matches!(kind, Control::Number)) && value.is_none_or(|value| !value.contains('\n')) => {
                input name=(name) value=[value] required[is_required] autocapitalize="off" aria-invalid=[invalid] autofocus[has_error];
            },
            // A browser drops the first line break of a text area, so one is given for it to drop.
            Control::Number | Control::Text | Control::Json => textarea.json[matches!(kind, Control::Json)] name=(name) rows="1" required[is_required]
                autocapitalize="off" spellcheck="false" aria-invalid=[invalid] autofocus[has_error] { "\n" (value.unwrap_or_default()) },
        }
    }
}

/// The name of the input in which an argument's files are chosen.
fn chooser_of(argument: &Argument) -> String {
    format!("{}.files", argument.field())
}

/// What a submitted form has for an argument. Browsers send each line break as CR LF, whatever was typed.
fn typed(argument: &Argument, fields: &Fields) -> Option<String> {
    let (Control::Files { is_list }, Some(chosen)) = (argument.control(), fields.get(&chooser_of(argument))) else {
        return fields.get(&argument.field()).map(|value| value.replace("\r\n", "\n"));
    };
    let schema = if is_list { &argument.schema["items"] } else { argument.schema };
    let mut files: Vec<serde_json::Map<String, Value>> = serde_json::from_str(chosen).ok()?;
    for file in &mut files {
        // That type says only that the browser does not know it, and the tool may have a better default.
        let is_unknown = |value: &Value| value.is_null() || value == mime::APPLICATION_OCTET_STREAM.as_ref();
        file.retain(|name, value| {
            schema["properties"].get(name).is_some() && !(name == "mediaType" && is_unknown(value))
        });
    }
    Some(if is_list { json!(files) } else { json!(files.first()) }.to_string())
}

/// What was typed for an argument that has this JSON.
fn as_typed(argument: &Argument, json: &str) -> String {
    let is_text = matches!(argument.control(), Control::Text | Control::Password);
    serde_json::from_str(json).ok().filter(|_| is_text).unwrap_or_else(|| json.to_owned())
}

/// Converts a submitted form into the tool's arguments. They are JSON text, so that no number is rounded on the way. An
/// empty field leaves its argument out.
pub fn read(schema: &Value, fields: &Fields) -> Result<String, FieldError> {
    if let Some(whole) = fields.get(ALL_ARGUMENTS_FIELD) {
        return Ok(whole.to_owned());
    }
    let mut members = Vec::new();
    for argument in arguments_of(schema) {
        let Some(given) = typed(&argument, fields) else { continue };
        let value = match (argument.control(), serde_json::from_str::<Value>(&given)) {
            (_, Err(error)) if argument.is_nested() => {
                return Err(FieldError {
                    argument: argument.name.to_owned(),
                    words: format!("This is not valid JSON: {error}."),
                });
            }
            // Other input that is no JSON goes as a string. The call's own validation then says what it must be.
            (Control::Text | Control::Password, _) | (_, Err(_)) => json!(given).to_string(),
            (_, Ok(_)) => given,
        };
        members.push(format!("{}:{value}", json!(argument.name)));
    }
    Ok(format!("{{{}}}", members.join(",")))
}

/// A value as its caller is shown it before it is sent: without passwords, and with a few words for each file.
pub fn for_review(schema: &Value, value: &Value) -> Value {
    match value {
        Value::String(_) if schema["format"] == "password" => "••••••••".into(),
        Value::Object(file) if is_file(schema) && file.contains_key("base64") => describe_files(value).into(),
        Value::Object(fields) => {
            let declared: HashMap<&str, &Value> =
                arguments_of(schema).iter().map(|own| (own.name, own.schema)).collect();
            let shown = |(name, field): (&String, &Value)| {
                (name.clone(), declared.get(name.as_str()).map_or_else(|| field.clone(), |own| for_review(own, field)))
            };
            fields.iter().map(shown).collect()
        }
        Value::Array(items) => items.iter().map(|item| for_review(&schema["items"], item)).collect(),
        other => other.clone(),
    }
}

/// The name and size of a file argument, or of each in a list.
fn describe_files(files: &Value) -> String {
    let describe = |file: &Value| {
        let size = file["base64"].as_str().unwrap_or_default().trim_end_matches('=').len() * 3 / 4;
        let media_type = file["mediaType"].as_str().map(|name| format!("{name}, ")).unwrap_or_default();
        format!(
            "{} ({media_type}{})",
            file["name"].as_str().unwrap_or("A file"),
            bytes(size.try_into().unwrap_or(i64::MAX))
        )
    };
    one_or_many(files).iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// The hidden inputs with which another form posts these arguments again.
pub fn hidden(json: &str, is_from_fields: bool) -> Markup {
    html! {
        input type="hidden" name=(ALL_ARGUMENTS_FIELD) value=(json);
        @if is_from_fields { input type="hidden" name=(FROM_FIELDS_FIELD) value="yes"; }
    }
}
