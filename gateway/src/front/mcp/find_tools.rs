//! Answers `find_tools` with the best few tools, within a few KB.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolberth_table::Risk;

use super::search_view::dispatcher_for;
use crate::backend::{Content, ToolResult};
use crate::call::Refusal;
use crate::catalog::search::MAX_QUERY_CHARACTERS;
use crate::catalog::{SearchResults, ServedTool};
use crate::front::web::Access;
use crate::identity::auth::Caller;
use crate::policy::ArgumentError;
use crate::policy::{Activity, Misfit};

const MAX_SEARCH_RESULTS: usize = 5;
/// The size budget of a `find_tools` answer, in which five typical tools fit whole. Only a tool that is asked for by
/// its name may exceed it.
const MAX_ANSWER_BYTES: usize = 6 << 10;
/// How many results have their input schema, if there is room. Only the first has the other optional parts.
const RESULTS_WITH_INPUT: usize = 3;
/// How much of a tool's description a search result always includes.
const MAX_SUMMARY_BYTES: usize = 400;

/// One tool in the answer of `find_tools`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolSummary<'a> {
    name: &'a str,
    version: &'a str,
    risk: Risk,
    call_with: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    deprecated: Option<&'a str>,
    description: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_schema: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<&'a RawValue>,
    /// The parts of this result that were left out for lack of room.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    omitted: Vec<OptionalPart>,
}

/// A part of a tool's definition that a search result includes only if there is room. The most useful comes first.
#[derive(Clone, Copy, PartialEq, Serialize)]
enum OptionalPart {
    #[serde(rename = "inputSchema")]
    InputSchema,
    #[serde(rename = "the rest of the description")]
    Description,
    #[serde(rename = "outputSchema")]
    OutputSchema,
}

const OPTIONAL_PARTS_BY_PRIORITY: [OptionalPart; 3] =
    [OptionalPart::InputSchema, OptionalPart::Description, OptionalPart::OutputSchema];

/// The JSON that `find_tools` returns: the matching tools, and a note if parts of them were omitted.
#[derive(Serialize)]
struct SearchAnswer<'a> {
    tools: Vec<ToolSummary<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<&'a [String]>,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
}

/// Runs a `find_tools` search for the caller, and returns the best matches as a tool result.
pub async fn answer(access: &Access, caller: &Caller, arguments: &Value) -> Result<ToolResult, Refusal> {
    let tenant = &access.tenant;
    let view = access.view();
    tenant.blocks.check(caller, Activity::Use)?;
    if !tenant.has_scopes(caller, None) {
        return Err(Refusal::InsufficientScope(view.challenges.insufficient_scope(caller, tenant.needed_scopes(None))));
    }
    let found = tenant.search(view, caller, query_argument(arguments)?, MAX_SEARCH_RESULTS).await?;
    Ok(ToolResult::done(Content::Json { text: results_json(&found), structured: None }))
}

/// Returns the `query` of a `find_tools` call, if it is the only argument, not blank and not too long.
fn query_argument(arguments: &Value) -> Result<&str, ArgumentError> {
    let is_alone = arguments.as_object().is_some_and(|all| all.len() == 1);
    let query = arguments["query"].as_str().filter(|query| is_alone && !query.trim().is_empty());
    query.filter(|query| query.chars().nth(MAX_QUERY_CHARACTERS).is_none()).ok_or_else(|| {
        let words = format!("give `query` and nothing else, as text of 1 to {MAX_QUERY_CHARACTERS} characters");
        ArgumentError::Invalid(Misfit::new(Some("query"), "type", words))
    })
}

/// What a model should know of a search's results, and do next.
fn note(found: &SearchResults, has_omissions: bool) -> String {
    let advice = if found.tags.is_empty() { "" } else { ", such as one of these tags, which your tools have" };
    let verdict = match found.tools.len() {
        0 => Some("No tool matches."),
        _ if found.is_poor => Some("No tool fits well; these only share a word with the query."),
        _ => None,
    };
    let sentences = [
        verdict.map(|verdict| format!("{verdict} Search again with other words{advice}.")),
        has_omissions.then(|| "To get what is omitted, search for that tool's exact name.".into()),
        found.is_best_withheld.then(|| {
            "A tool that fits better needs a scope that the user has and this session lacks. Tell the user that signing in \
             to this server again would help."
                .into()
        }),
    ];
    sentences.into_iter().flatten().collect::<Vec<String>>().join(" ")
}

/// Writes search results as JSON: a summary of each tool, plus the schemas and full descriptions that fit the budget.
fn results_json(found: &SearchResults) -> String {
    let mut entries: Vec<ToolSummary> = found.tools.iter().map(|tool| ToolSummary::summary(tool)).collect();
    let mut size = to_json_text(&entries).len();
    for part in OPTIONAL_PARTS_BY_PRIORITY {
        let ranks = match part {
            _ if found.is_poor => 0,
            OptionalPart::InputSchema => RESULTS_WITH_INPUT,
            OptionalPart::Description | OptionalPart::OutputSchema => 1,
        };
        for (rank, (entry, tool)) in entries.iter_mut().zip(&found.tools).take(ranks).enumerate() {
            let Some(text) = part.text(tool) else { continue };
            if size + text.len() <= MAX_ANSWER_BYTES || (rank == 0 && found.is_by_name) {
                size += text.len();
                entry.add(part, text);
            }
        }
    }
    to_json_text(&SearchAnswer {
        note: note(found, entries.iter().any(|entry| !entry.omitted.is_empty())),
        tags: (entries.is_empty() || found.is_poor).then_some(&found.tags),
        tools: entries,
    })
}

fn to_json_text(answer: &impl Serialize) -> String {
    serde_json::to_string(answer).expect("plain data")
}

impl OptionalPart {
    /// Returns this part of a tool's definition. `None` if the tool has no such part, or its summary already holds it.
    fn text(self, tool: &ServedTool) -> Option<&str> {
        match self {
            Self::InputSchema => Some(tool.list_entry.input_schema()),
            Self::Description => Some(tool.spec.description.as_str()).filter(|text| text.len() > MAX_SUMMARY_BYTES),
            Self::OutputSchema => tool.spec.output_schema.as_ref().map(toolberth_table::json::Compact::text),
        }
    }
}

impl<'a> ToolSummary<'a> {
    /// Builds a tool's search result without its optional parts, which it lists as omitted.
    fn summary(tool: &'a ServedTool) -> Self {
        let spec = &*tool.spec;
        Self {
            name: &spec.published_name,
            version: &spec.version,
            risk: spec.risk,
            call_with: dispatcher_for(spec.risk),
            deprecated: tool.notice.as_deref(),
            description: &spec.description[..spec.description.floor_char_boundary(MAX_SUMMARY_BYTES)],
            input_schema: None,
            output_schema: None,
            omitted: OPTIONAL_PARTS_BY_PRIORITY.into_iter().filter(|part| part.text(tool).is_some()).collect(),
        }
    }

    /// Adds an optional part to a search result, and takes it off the list of omitted parts.
    fn add(&mut self, part: OptionalPart, text: &'a str) {
        match part {
            OptionalPart::InputSchema => self.input_schema = serde_json::from_str(text).ok(),
            OptionalPart::Description => self.description = text,
            OptionalPart::OutputSchema => self.output_schema = serde_json::from_str(text).ok(),
        }
        self.omitted.retain(|omitted| *omitted != part);
    }
}
