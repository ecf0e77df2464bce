//! Downloads all that a search finds, newest first. It reads a page at a time, so a slow client holds no connection to the
//! store. Every page is of the trail as it stood at the start, so a call that moves on meanwhile is neither lost nor doubled.

use axum::body::Body;
use axum::extract::RawQuery;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use toolberth_audit::Filter;
use toolberth_audit::export::{FIELDS, csv_header};

use super::audit::without_store;
use super::layout::Section;
use super::search::{AuditPage, Start, Trail};
use super::viewer::{Fields, SignedInUser};
use crate::front::web::HttpError;

const RECORDS_PER_QUERY: u32 = 1000;

/// Streams all calls or records that match a search as a CSV or JSON lines download.
pub async fn export(RawQuery(query): RawQuery, SignedInUser(viewer): SignedInUser) -> Result<Response, Response> {
    let query = Fields::of_query(query);
    let trail = Trail::of(&viewer).ok_or_else(|| without_store(&viewer))?;
    let refusal = |error| viewer.problem(Section::Audit, "Nothing was exported", &error);
    let mut filter = trail.filter(&query).map_err(refusal)?;
    let is_csv = query.get("format") != Some("jsonl");
    let lines = move |AuditPage { records, .. }: &AuditPage| -> String {
        records.iter().map(|record| if is_csv { record.csv_row(&FIELDS) } else { record.json_line() }).collect()
    };
    filter.as_of = Some(trail.read(async |database| database.last_record().await).await.map_err(refusal)?);
    let first = read_page(&trail, &filter, Start::Newest).await.map_err(refusal)?;
    // CSV starts with a byte order mark, or Excel would read names in a legacy encoding.
    let start = if is_csv { format!("\u{feff}{}", csv_header(&FIELDS)) } else { String::new() } + &lines(&first);
    // An error on a later page aborts the download, so that a partial export cannot pass for a complete one.
    let rest = stream::try_unfold(first.older, move |before| {
        let trail = trail.clone();
        let filter = filter.clone();
        async move {
            let Some(before) = before else { return Ok::<_, String>(None) };
            let page =
                read_page(&trail, &filter, Start::Before(before)).await.map_err(|error| error.message.into_owned())?;
            Ok(Some((lines(&page), page.older)))
        }
    });
    let (media_type, extension) =
        if is_csv { ("text/csv; charset=utf-8", "csv") } else { ("application/x-ndjson", "jsonl") };
    let disposition = format!("attachment; filename=\"{}-audit.{extension}\"", viewer.tenant.name);
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_DISPOSITION, &disposition),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, Body::from_stream(stream::iter([Ok(start)]).chain(rest))).into_response())
}

async fn read_page(trail: &Trail, filter: &Filter, start: Start) -> Result<AuditPage, HttpError> {
    trail.read(async |database| trail.page(&mut database.search(filter).await?, start, RECORDS_PER_QUERY).await).await
}
