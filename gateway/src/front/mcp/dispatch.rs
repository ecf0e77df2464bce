//! Unwraps a call of a search view's dispatcher into a call of the real tool, which then takes the one call path.

use serde_json::{Map, Value};
use toolberth_table::Risk;
use toolberth_table::json::parsed_size;
use toolberth_table::text::quoted;

use super::message::Message;
use super::search_view::risk_of_dispatcher;
use crate::call::read_arguments;
use crate::call::{CallRequest, Refusal};
use crate::front::mcp::truncation::Fields;
use crate::policy::{ArgumentError, Misfit};

/// The real tool that a call at a search view is for. There, clients call tools through dispatchers such as
/// `call_read_tool`, which take the tool's name as an argument.
pub struct Dispatch {
    /// The real tool's name, or where there is none, the name that was called.
    pub name: String,
    /// The highest risk that the dispatcher runs. `None` if the call is not to a dispatcher or names no tool, and so
    /// reaches none.
    pub max_risk: Option<Risk>,
}

impl Dispatch {
    /// Finds the real tool that a `tools/call` at a search view names, and its dispatcher's limit on risk.
    pub fn of(message: &Message, arguments: &Value) -> Self {
        let called = message.name().unwrap_or_default();
        match risk_of_dispatcher(called).zip(arguments["name"].as_str()) {
            Some((max_risk, name)) => Self { name: name.to_owned(), max_risk: Some(max_risk) },
            None => Self { name: called.to_owned(), max_risk: None },
        }
    }

    /// Turns `request` from a call of a dispatcher into a call of the real tool. Returns the dispatcher's `fields`
    /// argument, which selects parts of the answer.
    pub fn unwrap(&self, request: &mut CallRequest) -> Option<Fields> {
        // Skip the check of arguments mirrored in headers: the client never saw the tool's schema, so it cannot know
        // which to mirror.
        request.mirrors = None;
        match self.max_risk {
            // A caller who lacks the tenant's scopes gets no route, so it is asked for those scopes and learns nothing
            // of the tool's.
            Some(max_risk) if request.tenant.has_scopes(request.caller, None) => request.max_risk = max_risk,
            _ => request.route = None,
        }
        if self.max_risk.is_none() && risk_of_dispatcher(&self.name).is_some() {
            let is_nested = request.arguments["arguments"].get("name").is_some();
            let place = if is_nested { "beside `arguments`, not within it" } else { "as text" };
            let problem = format!("{} needs the tool's name in `name`, {place}", self.name);
            request.flaw = Some(ArgumentError::NoToolNamed(problem).into());
            return None;
        }
        unwrap_inner_call(request).unwrap_or_else(|flaw| {
            request.flaw.get_or_insert(flaw);
            None
        })
    }
}

/// Replaces a dispatcher's arguments in `request` with the real tool's, and parses the `fields` beside them.
fn unwrap_inner_call(request: &mut CallRequest) -> Result<Option<Fields>, Refusal> {
    let invalid = |problem: String| Refusal::from(ArgumentError::Invalid(Misfit::new(None, "dispatcher", problem)));
    let Value::Object(mut outer) = request.arguments.take() else { return Ok(None) };
    let [_, arguments, fields] = ["name", "arguments", "fields"].map(|key| outer.remove(key).unwrap_or_default());
    if let Some(stray) = outer.keys().next() {
        return Err(invalid(format!("{} belongs within `arguments`, as all of the tool's own do", quoted(stray, 100))));
    }
    // Some clients send an object or a list as JSON text.
    request.arguments = match arguments {
        Value::Null => Map::new().into(),
        object @ Value::Object(_) => object,
        Value::String(text) if text.trim_start().starts_with('{') => {
            request.tenant.capacity.parsed_bodies.add_at_once(&mut request.charge, parsed_size(text.as_bytes()))?;
            let (object, has_whole_float) = read_arguments(&text).map_err(|refusal| match refusal {
                Refusal::Contradictory(words) => invalid(words.trim_end_matches('.').to_owned()),
                other => other,
            })?;
            request.has_whole_float = has_whole_float;
            object
        }
        _ => return Err(invalid("`arguments` must be an object".into())),
    };
    match fields {
        Value::Null => Ok(None),
        Value::String(text) => Fields::parse(serde_json::from_str::<Vec<String>>(&text).ok().into()),
        list => Fields::parse(list),
    }
    .map_err(invalid)
}
