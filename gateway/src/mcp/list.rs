//! Answers `tools/list`, always in one page, since several clients read only the first.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use serde_json::Value;

use super::error::RpcError;
use super::pieces::Pieces;
use super::reply::{CACHING, Reply, ResultWriter};
use super::revision::Revision;
use crate::auth::Caller;
use crate::catalog::ServedTool;
use crate::limits::{Meter, Permit};
use crate::web::Access;

const PIECE_BYTES: usize = 64 << 10;
/// The id, and the fields beside the list.
const ENVELOPE_BYTES: usize = 512;

pub async fn answer(
    access: &Access,
    caller: &Caller,
    id: &Value,
    revision: Revision,
    params: &Value,
) -> Result<Reply, RpcError> {
    if !params["cursor"].is_null() {
        return Err(RpcError::invalid_params("The list has one page, so no cursor is valid."));
    }
    let tenant = &access.tenant;
    let listing = || tenant.listed_for(access.view(), caller).collect::<Vec<_>>();
    let tools = tenant.capacity.turns.compute(tenant.is_listing_heavy(), listing).await?;
    // The first revision has no structured content, so it must not be promised any.
    let has_output_schemas = revision != Revision::First;
    let entries = tools.iter().map(|tool| tool.list_entry.text(has_output_schemas));
    let length = entries.clone().map(|[start, end]| start.len() + end.len() + 1).sum::<usize>().saturating_sub(1);

    // A long list holds its tools, the piece that is being written, and the next.
    let long_bytes = size_of_val(&*tools) + 2 * PIECE_BYTES;
    let (meter, is_short) = (Meter::new(Some(&tenant.capacity.answer_bytes)), length <= long_bytes);
    if !meter.admits(length.min(long_bytes)) {
        let words = "Too many long answers are in progress. Try again shortly.";
        return Err(RpcError::http(StatusCode::SERVICE_UNAVAILABLE, words));
    }
    let mut result = ResultWriter::new(id, revision, ENVELOPE_BYTES + if is_short { length } else { 0 });
    result.raw_field(r#""tools":["#);
    let gap = result.length();
    for [start, end] in entries.take_while(|_| is_short) {
        result.raw_field(start).raw(end);
    }
    result.raw("]");
    if revision == Revision::Modern {
        result.raw_field(CACHING);
    }
    let mut json = result.into_json([]);
    if is_short {
        return Ok(Reply::charged(json, meter.into_permit()));
    }
    let tools = tools.into_iter().cloned().collect();
    let entries = Entries { tools, written: 0, has_output_schemas, _room: meter.into_permit() };
    Ok(Reply::Long(Pieces::from(json.split_to(gap)).followed_by(Pieces::new(length, entries)).followed_by(json)))
}

/// A list's entries with commas between, a piece at a time.
struct Entries {
    tools: Vec<Arc<ServedTool>>,
    written: usize,
    has_output_schemas: bool,
    _room: Option<Permit>,
}

impl Iterator for Entries {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut piece = String::with_capacity(PIECE_BYTES);
        while let Some(tool) = self.tools.get(self.written) {
            let [start, end] = tool.list_entry.text(self.has_output_schemas);
            if !piece.is_empty() && piece.len() + start.len() + end.len() >= PIECE_BYTES {
                break;
            }
            piece.extend([if self.written == 0 { "" } else { "," }, start, end]);
            self.written += 1;
        }
        (!piece.is_empty()).then(|| piece.into())
    }
}
