//! A protobuf message as JSON Schema, by the standard JSON mapping.

use prost_reflect::{EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};
use toolberth_table::protobuf::{VALUE_ARGUMENT, is_single_value};
use toolberth_table::schema::{InputSchema, MAX_BYTES};

use super::comments::Comments;
use super::constraints::{bounds, is_required, needs_a_member};
use super::sharing::{self, Places};

/// The limits on message nesting that are tried in turn, until the JSON Schema is one that clients accept.
const DEPTHS: [usize; 5] = [8, 5, 3, 2, 1];
/// The estimated bytes that a field adds to a JSON Schema, beside its name and description.
const BYTES_PER_FIELD: usize = 24;
/// Up to this size, a request's schema spells a type out wherever it stands.
const MAX_BYTES_WITH_COPIES: usize = 8 << 10;

/// A tool's input schema for a gRPC request message, nested as deeply as the limits on schemas allow.
pub fn of_request(message: &MessageDescriptor, comments: &Comments) -> Result<Value, String> {
    let as_arguments = |schema: Value| {
        if is_single_value(message) {
            json!({"type": "object", "properties": {VALUE_ARGUMENT: schema}, "required": [VALUE_ARGUMENT]})
        } else {
            schema
        }
    };
    let all = sharing::of_all_types(message, DEPTHS[0]);
    let (none, recursive) = (Places::new(), sharing::of_recursive_types(message, &all));
    let ways = [(&none, DEPTHS[0], MAX_BYTES_WITH_COPIES), (&recursive, DEPTHS[0], MAX_BYTES)];
    let ways = ways.into_iter().chain(DEPTHS.map(|depth| (&all, depth, MAX_BYTES)));
    let mut schemas = ways
        .filter_map(|(places, depth, budget)| {
            SchemaBuilder::new(comments, places, depth, budget).message_schema(message)
        })
        .map(as_arguments);
    schemas
        .find(|schema| InputSchema::compile(schema).is_ok())
        .ok_or_else(|| "its arguments are too many or too large for one tool".into())
}

/// The JSON Schema of a gRPC response message, or `None` if it is too large at every depth.
pub fn of_answer(message: &MessageDescriptor, comments: &Comments) -> Option<Value> {
    let places = Places::new();
    DEPTHS.into_iter().find_map(|depth| SchemaBuilder::new(comments, &places, depth, MAX_BYTES).message_schema(message))
}

/// A converter from protobuf descriptors to JSON Schema, within a depth limit and a budget of bytes.
/// Its methods return `None` once the budget is spent.
struct SchemaBuilder<'a> {
    comments: &'a Comments,
    /// The types that are spelled out only once.
    places: &'a Places,
    depth: usize,
    budget: usize,
    /// The messages that enclose the present one.
    path: Vec<MessageDescriptor>,
    /// The JSON names of the fields that lead to it.
    place: Vec<String>,
}

impl<'a> SchemaBuilder<'a> {
    fn new(comments: &'a Comments, places: &'a Places, depth: usize, budget: usize) -> Self {
        Self { comments, places, depth, budget, path: Vec::new(), place: Vec::new() }
    }

    fn message_schema(&mut self, message: &MessageDescriptor) -> Option<Value> {
        if is_single_value(message) {
            return self.well_known_type_schema(message);
        }
        // A recursive or too deep message becomes an open object, which the gateway checks against the descriptor.
        if self.path.contains(message) {
            return Some(
                json!({"type": "object", "description": format!("Another {}, with the same fields.", message.name())}),
            );
        } else if let Some(place) =
            self.places.get(message.full_name()).filter(|place| **place != self.place && place.len() < self.depth)
        {
            let words = format!("A {}, with the fields that {} shows.", message.name(), place.join("."));
            return Some(json!({"type": "object", "description": words}));
        } else if self.path.len() == self.depth {
            return Some(json!({"type": "object", "description": format!("A {}.", message.full_name())}));
        }
        self.path.push(message.clone());
        let fields = message.fields().map(|field| Some((field.json_name().to_owned(), self.field_schema(&field)?)));
        let properties = fields.collect::<Option<Map<_, _>>>()?;
        self.path.pop();
        // Forbid other properties: protobuf also accepts each field's .proto name, which policy rules would not see.
        let mut schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
        // Beside a field mask, a message holds only the fields that the mask names (AIP-203).
        let is_partial = self.path.iter().any(has_field_mask);
        let required = message.fields().filter(|field| is_required(field, is_partial));
        let required: Vec<String> = required.map(|field| field.json_name().to_owned()).collect();
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        Some(schema)
    }

    fn field_schema(&mut self, field: &FieldDescriptor) -> Option<Value> {
        self.place.push(field.json_name().to_owned());
        let mut schema = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                json!({"type": "object", "additionalProperties": self.type_schema(&entry.map_entry_value_field().kind())?})
            }
            kind if field.is_list() => json!({"type": "array", "items": self.type_schema(&kind)?}),
            kind => self.type_schema(&kind)?,
        };
        self.place.pop();
        if let Some(keywords) = schema.as_object_mut() {
            keywords.extend(bounds(field));
        }
        // Model APIs refuse a union at the root, so a oneof is told in words, at its first member. The gateway holds calls
        // to at most one.
        let led = field
            .containing_oneof()
            .filter(|oneof| oneof.fields().len() > 1 && oneof.fields().next().as_ref() == Some(field));
        let rivals = led.map(|oneof| {
            let names: Vec<String> = oneof.fields().map(|field| field.json_name().to_owned()).collect();
            format!("Give {} one of {}.", if needs_a_member(&oneof) { "exactly" } else { "at most" }, names.join(", "))
        });
        let comment = self.comments.at(&field.parent_file(), field.path());
        let parts = [comment, schema["description"].as_str(), rivals.as_deref()];
        let prose = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
        self.budget = self.budget.checked_sub(BYTES_PER_FIELD + field.json_name().len() + prose.len())?;
        if !prose.is_empty() {
            schema["description"] = prose.into();
        }
        Some(schema)
    }

    /// The JSON Schema of one value of a protobuf type: a scalar, an enum or a message.
    fn type_schema(&mut self, kind: &Kind) -> Option<Value> {
        Some(match kind {
            Kind::Double | Kind::Float => json!({"type": "number"}),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => json!({"type": "integer", "format": "int32"}),
            Kind::Uint32 | Kind::Fixed32 => json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => json!({"type": "integer", "format": "int64"}),
            Kind::Uint64 | Kind::Fixed64 => json!({"type": "integer", "format": "uint64", "minimum": 0}),
            Kind::Bool => json!({"type": "boolean"}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => json!({"type": "string", "description": "In base64."}),
            Kind::Enum(choices) => self.enum_schema(choices)?,
            Kind::Message(message) => self.message_schema(message)?,
        })
    }

    fn enum_schema(&mut self, choices: &EnumDescriptor) -> Option<Value> {
        if choices.full_name() == "google.protobuf.NullValue" {
            return Some(json!({"type": "null"}));
        }
        let names: Vec<String> = choices.values().map(|value| value.name().to_owned()).collect();
        self.budget = self.budget.checked_sub(names.iter().map(String::len).sum())?;
        let explained = choices.values().filter_map(|value| {
            Some(format!("{}: {}", value.name(), self.comments.at(&value.parent_file(), value.path())?))
        });
        let mut schema = json!({"type": "string", "enum": names});
        let prose = explained.collect::<Vec<_>>().join("\n");
        if !prose.is_empty() {
            schema["description"] = prose.into();
        }
        Some(schema)
    }

    fn well_known_type_schema(&mut self, message: &MessageDescriptor) -> Option<Value> {
        Some(match message.name() {
            "Timestamp" => json!({"type": "string", "format": "date-time"}),
            "Duration" => {
                json!({"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?s$", "description": "In seconds, such as 1.5s."})
            }
            "FieldMask" => {
                json!({"type": "string", "description": "Names of fields, with commas between, such as title,owner.displayName."})
            }
            "Struct" => json!({"type": "object"}),
            "ListValue" => json!({"type": "array", "items": {}}),
            "Any" => {
                json!({"type": "object", "description": "A message's fields, with its type in @type, as type.googleapis.com/package.Name."})
            }
            // The other well-known types, except `Value`, wrap one scalar.
            _ => match message.get_field_by_name("value").map(|field| field.kind()) {
                Some(Kind::Message(_)) | None => json!({}),
                Some(scalar) => self.type_schema(&scalar)?,
            },
        })
    }
}

fn has_field_mask(message: &MessageDescriptor) -> bool {
    message
        .fields()
        .any(|field| field.kind().as_message().is_some_and(|kind| kind.full_name() == "google.protobuf.FieldMask"))
}
