//! An MCP server's tools, as definitions.

use std::collections::BTreeSet;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolberth_crds::Risk;
use toolberth_outbound::mcp::upstream::{Fault, Question, Upstream};

use crate::offer::{
    Definition, MAX_DOCUMENT_BYTES, Mark, Offer, OperationLabels, Room, Selection, SkipReason, digest_of,
};
use crate::source::normalize::{self, ArgumentSchemas};
use crate::spec::output;

const MAX_PAGES: usize = 200;

/// Fetches every page of an MCP server's `tools/list`, and returns the tools as the text of one JSON array.
/// They are not parsed here, where many sets may be at work at once.
pub async fn list(server: &mut Upstream, has_discovery_auth: bool) -> Result<Vec<u8>, String> {
    #[derive(Deserialize)]
    struct ToolList {
        result: ToolListPage,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ToolListPage {
        tools: Vec<Box<RawValue>>,
        #[serde(default)]
        next_cursor: Value,
    }
    let mut tools = Vec::new();
    let mut params = json!({});
    let mut followed = BTreeSet::new();
    let mut bytes = 0;
    while followed.len() < MAX_PAGES && bytes <= MAX_DOCUMENT_BYTES {
        // An empty cursor may lead to a page, or be how this server says that there is none.
        let may_be_past_the_end = params["cursor"] == "";
        let reply = match server.ask(&Question::plain("tools/list", params)).await {
            Ok(reply) => reply,
            Err(fault) => return Err(explain_list_failure(server, &fault, has_discovery_auth).await),
        };
        bytes += reply.json.len();
        let next_cursor = match serde_json::from_slice(&reply.json) {
            Ok(ToolList { result: page }) => {
                tools.extend(page.tools);
                page.next_cursor
            }
            Err(_) if may_be_past_the_end => Value::Null,
            Err(_) => return Err("it does not list tools".into()),
        };
        params = json!({"cursor": next_cursor});
        let is_last = next_cursor.as_str().is_none_or(|cursor| !followed.insert(cursor.to_owned()));
        if is_last && bytes <= MAX_DOCUMENT_BYTES {
            return Ok(serde_json::to_vec(&tools).expect("plain data"));
        }
    }
    Err("its list of tools is too long".into())
}

/// Words a failed `tools/list` request for the set's status, and detects a server that has only the older HTTP+SSE
/// transport.
async fn explain_list_failure(server: &Upstream, fault: &Fault, has_discovery_auth: bool) -> String {
    match fault {
        Fault::Status(_) | Fault::NoSession(_) | Fault::NotMcp | Fault::Read(_) if server.has_early_transport().await => {
            "it has only the older HTTP+SSE transport there, which is not supported; the server must offer Streamable HTTP".into()
        }
        Fault::Status(status) | Fault::NoSession(status) => refusal(*status, has_discovery_auth),
        _ => fault.to_string(),
    }
}

/// Words the HTTP status with which a source refused a request, with advice on the setting to change.
pub fn refusal(status: StatusCode, has_discovery_auth: bool) -> String {
    let advice = match status.as_u16() {
        421 => "; it admits only some Host headers, so set spec.template.backend.host to localhost",
        401 if has_discovery_auth => {
            "; the token of spec.discoveryAuth has run out or is wrong, so the set is stale until its Secret has a good one"
        }
        403 if has_discovery_auth => {
            "; check the rights of spec.discoveryAuth, or if it admits only some Host headers, set spec.template.backend.host"
        }
        403 => "; set spec.discoveryAuth, or if it admits only some Host headers, spec.template.backend.host",
        401 => "; set spec.discoveryAuth",
        300..=399 => "; redirects are not followed, so check the path, and its trailing slash",
        404 | 405 => "; check the path",
        _ => "",
    };
    format!("it answered HTTP {status}{advice}")
}

/// Converts the MCP tools that are chosen into tool definitions, or gives the reason why each is skipped.
pub fn offer(tools: &[Value], path: &str, selection: &Selection) -> Result<Offer, String> {
    let mut seen = BTreeSet::new();
    let named = tools.iter().filter_map(|tool| Some((tool["name"].as_str().filter(|name| seen.insert(*name))?, tool)));
    let identified: Vec<_> = named
        .map(|(name, tool)| {
            let slug = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
            (
                OperationLabels {
                    key: name.to_owned(),
                    aliases: vec![name.to_owned()],
                    name: slug,
                    ..OperationLabels::default()
                },
                tool,
            )
        })
        .collect();
    if identified.is_empty() {
        return Err("it lists no tools".into());
    }
    Offer::new(selection, Room::OF_A_SET, identified.into_iter(), |identity, tool| {
        if tool["execution"]["taskSupport"] == "required" {
            let reason =
                "it runs only as a task, and tasks are not relayed; its server must make their support optional";
            return Err(SkipReason { is_uncallable: true, ..reason.to_owned().into() });
        }
        if tool["_meta"]["ui"]["visibility"].as_array().is_some_and(|audiences| !audiences.contains(&"model".into())) {
            let reason = "its _meta.ui.visibility keeps it from models; it is for the server's own app, and apps are not relayed";
            return Err(SkipReason { is_uncallable: true, ..reason.to_owned().into() });
        }
        let ArgumentSchemas { schema, renamed } = normalize::input_schema(&tool["inputSchema"])
            .map_err(|error| format!("its inputSchema cannot be used: {error}"))?;
        let mut backend = json!({"mcp": {"path": path, "tool": identity.key}});
        if !renamed.is_empty() {
            backend["mcp"]["parameters"] =
                renamed.iter().map(|(argument, name)| json!({"argument": argument, "name": name})).collect();
        }
        let text = |value: &Value| value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        let pinned =
            ["name", "title", "description", "inputSchema", "outputSchema", "annotations"].map(|field| &tool[field]);
        let is_destructive =
            tool["annotations"]["destructiveHint"] == true && tool["annotations"]["readOnlyHint"] != true;
        Ok(Definition {
            mark: Mark {
                name: Some(identity.key.clone()),
                risk: is_destructive
                    .then_some(Risk::Destructive)
                    .or((tool["annotations"]["readOnlyHint"] == false).then_some(Risk::Write)),
                ..Mark::default()
            },
            title: text(&tool["title"])
                .or_else(|| text(&tool["annotations"]["title"]))
                .filter(|title| title.len() <= 256 && !title.contains('\n')),
            description: format!("{:.8192}", text(&tool["description"]).unwrap_or_else(|| identity.key.clone())),
            input_schema: schema.into(),
            output_schema: tool.get("outputSchema").map(|schema| output::describe(schema, schema).into()),
            backend,
            digest: Some(digest_of(&json!(pinned))),
            identity,
            ..Definition::default()
        })
    })
}
