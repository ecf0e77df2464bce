//! An MCP server's tools, as definitions.

use std::collections::BTreeSet;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolberth_crds::{Include, Risk};
use toolberth_outbound::upstream::{Fault, Question, Upstream};

use crate::offer::{Definition, Identity, MAX_DOCUMENT_BYTES, Mark, Offer, Room, hex_digest};
use crate::spec::output;

const MAX_PAGES: usize = 200;

/// The tools of all pages, as the text of one array. They are not parsed here, where many sets may be at work at once.
pub async fn list(server: &mut Upstream) -> Result<Vec<u8>, String> {
    #[derive(Deserialize)]
    struct Answer {
        result: Page,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        tools: Vec<Box<RawValue>>,
        #[serde(default)]
        next_cursor: Value,
    }
    let (mut tools, mut params, mut bytes) = (Vec::new(), json!({}), 0);
    for _ in 0..MAX_PAGES {
        let reply = server.ask(&Question::plain("tools/list", params)).await.map_err(|fault| diagnosis(&fault))?;
        bytes += reply.json.len();
        let Answer { result: page } = serde_json::from_slice(&reply.json).map_err(|_| "it does not list tools")?;
        tools.extend(page.tools);
        match page.next_cursor.as_str() {
            _ if bytes > MAX_DOCUMENT_BYTES => break,
            Some(cursor) => params = json!({"cursor": cursor}),
            None => return Ok(serde_json::to_vec(&tools).expect("plain data")),
        }
    }
    Err("its list of tools is too long".into())
}

fn diagnosis(fault: &Fault) -> String {
    match fault {
        Fault::Status(status) | Fault::NoSession(status) => refusal(*status),
        _ => fault.to_string(),
    }
}

pub fn refusal(status: StatusCode) -> String {
    let advice = match status.as_u16() {
        421 => "; it admits only some Host headers, so set spec.template.backend.host to localhost",
        403 => "; set spec.discoveryAuth, or if it admits only some Host headers, spec.template.backend.host",
        401 => "; set spec.discoveryAuth",
        300..=399 => "; redirects are not followed, so check the path, and its trailing slash",
        404 | 405 => "; check the path",
        _ => "",
    };
    format!("it answered HTTP {status}{advice}")
}

pub fn offer(tools: &[Value], path: &str, include: &[Include]) -> Result<Offer, String> {
    let mut seen = BTreeSet::new();
    let named = tools.iter().filter_map(|tool| Some((tool["name"].as_str().filter(|name| seen.insert(*name))?, tool)));
    let identified: Vec<_> = named
        .map(|(name, tool)| {
            let slug = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
            (Identity { key: name.to_owned(), aliases: vec![name.to_owned()], name: slug, ..Identity::default() }, tool)
        })
        .collect();
    if identified.is_empty() {
        return Err("it lists no tools".into());
    }
    Offer::new(include, Room::OF_A_SET, identified.into_iter(), |identity, tool| {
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
            input_schema: tool["inputSchema"].clone().into(),
            output_schema: tool.get("outputSchema").map(|schema| output::describe(schema, schema).into()),
            backend: json!({"mcp": {"path": path, "tool": identity.key}}),
            digest: Some(format!("sha256:{}", hex_digest(json!(pinned).to_string().as_bytes()))),
            identity,
            ..Definition::default()
        })
    })
}
