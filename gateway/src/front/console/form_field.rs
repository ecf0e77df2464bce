//! One argument of a tool, as a field of a form.

use maud::{Markup, html};
use serde_json::{Value, json};
use toolberth_table::json::one_or_many;

use super::text::text;

/// How many levels and fields of a schema its example shows.
const EXAMPLE_DEPTH: usize = 3;
const EXAMPLE_FIELDS: usize = 4;
const MAX_DROPDOWN_OPTIONS: usize = 200;
/// The JSON Schema keywords that are shown in an argument's label: a JSON pointer to each, and the words before its
/// value.
const HINTS: [(&str, &str); 5] = [
    ("/format", "in the format"),
    ("/minimum", "at least"),
    ("/maximum", "at most"),
    ("/items/enum", "from"),
    ("/default", "by default"),
];

/// One top-level property of a tool's input schema, which gets one field in the form.
pub struct Argument<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    description: Option<&'a str>,
    pub is_required: bool,
}

/// The kind of HTML input that an argument gets in the form.
pub enum Control {
    /// A dropdown of these JSON values.
    Choice(Vec<Value>),
    Text,
    Password,
    Number,
    Files {
        is_list: bool,
    },
    Json,
}

/// Lists the top-level properties of a tool's input schema, with the required ones first.
pub fn arguments_of(schema: &Value) -> Vec<Argument<'_>> {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let properties = schema["properties"].as_object().into_iter().flatten();
    let arguments = properties.map(|(name, own)| Argument {
        name,
        schema: unwrap_nullable_and_ref(schema, own),
        description: own["description"].as_str().or(unwrap_nullable_and_ref(schema, own)["description"].as_str()),
        is_required: required.iter().any(|required| required == name),
    });
    let mut arguments: Vec<_> = arguments.collect();
    arguments.sort_by_key(|argument| !argument.is_required);
    arguments
}

/// Returns the schema inside the two wrappers that generated schemas put around a simple type: an `anyOf` with null,
/// and a `$ref`.
fn unwrap_nullable_and_ref<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    let mut branches = schema["anyOf"].as_array().into_iter().flatten().filter(|branch| branch["type"] != "null");
    let own = branches.next().filter(|_| branches.next().is_none()).unwrap_or(schema);
    own["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)).unwrap_or(own)
}

impl Argument<'_> {
    /// Returns the name of this argument's form field, in which the argument's name is hex-encoded.
    pub fn field(&self) -> String {
        format!("argument.{}", hex::encode(self.name))
    }

    /// Whether it is a list or an object, which is written as JSON.
    pub fn is_nested(&self) -> bool {
        matches!(self.control(), Control::Json) && matches!(type_name(self.schema), "array" | "object")
    }

    /// Chooses the kind of HTML input for this argument from its schema.
    pub fn control(&self) -> Control {
        match (self.schema["enum"].as_array(), type_name(self.schema)) {
            (Some(choices), _) if choices.len() <= MAX_DROPDOWN_OPTIONS => Control::Choice(choices.clone()),
            (_, "boolean") => Control::Choice(vec![true.into(), false.into()]),
            (_, "string") if self.schema["format"] == "password" => Control::Password,
            (_, "string") => Control::Text,
            _ if is_file(self.schema) => Control::Files { is_list: false },
            _ if is_file(&self.schema["items"]) => Control::Files { is_list: true },
            (_, "integer" | "number") => Control::Number,
            _ => Control::Json,
        }
    }

    /// Describes the argument's format, bounds and default for its label, such as ", at least 1".
    fn hints(&self) -> String {
        let stated = HINTS.into_iter().filter_map(|(pointer, words)| {
            Some(format!(", {words} {:.100}", self.schema.pointer(pointer)?.to_string()))
        });
        stated.chain(self.is_nested().then(|| ", as JSON".to_owned())).collect()
    }

    /// Renders the argument's label: its name, type, constraints and description.
    pub fn caption(&self) -> Markup {
        let kind = match self.control() {
            Control::Files { is_list } => {
                if is_list {
                    "files"
                } else {
                    "file"
                }
            }
            _ => type_name(self.schema),
        };
        html! {
            (text(self.name)) " " span.quiet { (text(kind)) @if self.is_required { ", required" } (text(&self.hints())) }
            @if let Some(description) = self.description { small.prose { (text(description)) } }
            @if self.is_nested() { small { "Such as " code { (text(&format!("{:.300}", example(self.schema, EXAMPLE_DEPTH).to_string()))) } } }
        }
    }
}

/// A value of the schema's shape, with its required fields first, and stand-ins for what it does not say.
fn example(schema: &Value, depth: usize) -> Value {
    let schema = schema["anyOf"].get(0).or(schema["oneOf"].get(0)).unwrap_or(schema);
    if let Some(given) = schema["examples"].get(0).or(schema.get("const")).or(schema["enum"].get(0)) {
        return given.clone();
    }
    match type_name(schema) {
        "array" if depth == 0 => json!([]),
        "array" => json!([example(&schema["items"], depth - 1)]),
        "object" if depth == 0 => json!({}),
        "object" if schema["properties"].is_null() => {
            json!({"key": example(&schema["additionalProperties"], depth - 1)})
        }
        "object" => {
            let fields = arguments_of(schema).into_iter().take(EXAMPLE_FIELDS);
            fields.map(|field| (field.name.to_owned(), example(field.schema, depth - 1))).collect()
        }
        "integer" | "number" => schema.get("minimum").cloned().unwrap_or(1.into()),
        "boolean" => true.into(),
        _ => "text".into(),
    }
}

/// A schema's type, ignoring `null`, or "JSON" if it has no single type.
fn type_name(schema: &Value) -> &str {
    let all = one_or_many(&schema["type"]);
    let mut names = all.iter().filter_map(Value::as_str).filter(|name| *name != "null");
    names.next().filter(|_| names.next().is_none()).unwrap_or("JSON")
}

/// Whether a schema is that of an uploaded file.
pub fn is_file(schema: &Value) -> bool {
    let is_of_file = |name: &String| ["name", "mediaType", "text", "base64"].contains(&name.as_str());
    schema["properties"]
        .as_object()
        .is_some_and(|fields| fields.contains_key("base64") && fields.keys().all(is_of_file))
}
