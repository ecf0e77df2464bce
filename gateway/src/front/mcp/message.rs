//! The JSON-RPC envelope. A body is parsed here, and nothing later reads its text.

use std::cell::Cell;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use toolberth_outbound::mcp::{CAPABILITIES_KEY, TASKS_EXTENSION};
use toolberth_table::json::{Bounded, Floats};

use super::error::RpcError;
use crate::backend::response::numbers;

/// The deepest JSON nesting of a message: the limit for arguments, plus two levels for the message and its `params`.
const MAX_NESTING: usize = crate::call::MAX_ARGUMENT_NESTING + 2;
const MAX_BATCH_MESSAGES: usize = 16;
/// The longest string that is accepted as a JSON-RPC id. An id is kept, and repeated, for as long as a stream lasts.
const MAX_ID_BYTES: usize = 256;

/// The methods of the tasks extension.
pub const TASK_METHODS: [&str; 3] = ["tasks/get", "tasks/update", "tasks/cancel"];

/// A parsed JSON-RPC request body: one message, or a batch.
pub enum Envelope {
    One(Message),
    Batch(Vec<Result<Message, RpcError>>),
}

/// One JSON-RPC message from a client. A response is treated as a notification with an empty method.
pub struct Message {
    /// `None` for a message that wants no answer.
    pub id: Option<Value>,
    pub method: String,
    /// The message's parameters: an object, or null.
    pub params: Value,
    pub numbers: Numbers,
}

/// Flags for how JSON parsing changed a message's numbers: by rounding, or by turning a float into an integer.
#[derive(Clone, Copy)]
pub struct Numbers {
    /// Whether parsing rounded a number that a service would get.
    pub is_rounded: bool,
    /// Whether parsing turned a float such as `1.0` into an integer.
    pub has_whole_float: bool,
}

impl Envelope {
    pub fn parse(body: &[u8]) -> Result<Self, RpcError> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let floats = Cell::default();
        let numbers = |message: &[u8]| Numbers {
            is_rounded: floats.get() != Floats::None && has_rounded_number(message),
            has_whole_float: floats.get() == Floats::SomeWhole,
        };
        let document = (Bounded::refusing_past(MAX_NESTING).noting(&floats).parse(body))
            .map_err(|error| RpcError::parse(format!("The body is not acceptable JSON: {error}.")))?;
        match document {
            Value::Array(items) if (1..=MAX_BATCH_MESSAGES).contains(&items.len()) => {
                let texts: Vec<&RawValue> = serde_json::from_slice(body).unwrap_or_default();
                let messages = items.into_iter().zip(texts);
                Ok(Self::Batch(
                    messages.map(|(item, text)| Message::new(item, numbers(text.get().as_bytes()))).collect(),
                ))
            }
            Value::Array(_) => {
                Err(RpcError::invalid_request(format!("A batch holds from 1 to {MAX_BATCH_MESSAGES} messages.")))
            }
            one => Message::new(one, numbers(body)).map(Self::One),
        }
    }
}

/// Whether parsing would round a number in a message's `arguments` or `inputResponses`. Only those reach a service: a
/// long decimal in `_meta` harms nothing.
fn has_rounded_number(message: &[u8]) -> bool {
    /// A JSON-RPC request, of which only the `params` that reach a service are read.
    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(borrow)]
        params: ForwardedParams<'a>,
    }
    /// The raw JSON of the `params` that are forwarded to a service.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ForwardedParams<'a> {
        #[serde(borrow)]
        arguments: Option<&'a RawValue>,
        #[serde(borrow)]
        input_responses: Option<&'a RawValue>,
    }
    numbers::has_inexact(message)
        && serde_json::from_slice(message).is_ok_and(|Request { params }| {
            params
                .arguments
                .into_iter()
                .chain(params.input_responses)
                .any(|part| numbers::has_inexact(part.get().as_bytes()))
        })
}

impl Message {
    fn new(document: Value, numbers: Numbers) -> Result<Self, RpcError> {
        let mut fields = match document {
            Value::Object(fields) if fields.get("jsonrpc").is_some_and(|version| version == "2.0") => fields,
            _ => return Err(RpcError::invalid_request(r#"A message is an object with "jsonrpc": "2.0"."#)),
        };
        let method = match fields.get_mut("method").map(Value::take) {
            Some(Value::String(method)) => method,
            // A JSON-RPC response is treated as a notification, since the gateway sent no request.
            None if fields.contains_key("result") || fields.contains_key("error") => {
                return Ok(Self { id: None, method: String::new(), params: Value::Null, numbers });
            }
            _ => return Err(RpcError::invalid_request("A message needs a method.")),
        };
        let id = fields.get_mut("id").map(Value::take);
        if id.as_ref().is_some_and(|id| !is_id(id)) {
            return Err(RpcError::invalid_request(format!(
                "An id is an integer, or a string of at most {MAX_ID_BYTES} bytes."
            )));
        }
        match fields.get_mut("params").map(Value::take).unwrap_or_default() {
            params @ (Value::Object(_) | Value::Null) => Ok(Self { id, method, params, numbers }),
            _ => Err(RpcError::invalid_request("params must be an object.")),
        }
    }

    /// Returns `params.name`, which in a `tools/call` is the tool's name.
    pub fn name(&self) -> Option<&str> {
        self.params["name"].as_str()
    }

    /// Whether this very request declares the tasks extension.
    pub fn declares_tasks(&self) -> bool {
        self.params["_meta"][CAPABILITIES_KEY]["extensions"][TASKS_EXTENSION].is_object()
    }

    /// Moves the arguments out of a `tools/call`, after checking that it names a tool. Absent arguments become `{}`.
    pub fn take_arguments(&mut self) -> Result<Value, RpcError> {
        self.name().ok_or_else(|| RpcError::invalid_params("params.name must name a tool."))?;
        match self.params.get_mut("arguments").map(Value::take).unwrap_or_default() {
            Value::Null => Ok(Map::new().into()),
            arguments @ Value::Object(_) => Ok(arguments),
            _ => Err(RpcError::invalid_params("params.arguments must be an object.")),
        }
    }
}

/// Whether a value is acceptable as a JSON-RPC id or progress token: an integer, or a short string.
pub fn is_id(id: &Value) -> bool {
    id.as_str().is_some_and(|id| id.len() <= MAX_ID_BYTES) || id.is_i64() || id.is_u64()
}
