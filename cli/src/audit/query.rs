//! `toolberth audit query`: prints the records that match, or counts them.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};
use toolberth_audit::{Database, Filter, Grouping, Order, export, parse_time};

use crate::columns::{self, Columns};

const TABLE_COLUMNS: [&str; 10] =
    ["time", "tenant", "caller", "tool", "version", "outcome", "approver", "target", "caller_name", "approver_name"];

#[derive(clap::Args)]
pub struct Args {
    /// Only this tenant's
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only this caller's
    #[arg(long, value_name = "SUBJECT")]
    caller: Option<String>,
    /// Only those whose caller or approver has this subject, or this text in their name
    #[arg(long, value_name = "TEXT")]
    person: Option<String>,
    /// Only those of this published name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only those with this outcome, such as ok or started
    #[arg(long)]
    outcome: Option<String>,
    /// Only those of this call
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    /// Only those of this request for approval or confirmation
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Only writes whose method and path have all of these words, such as "delete order 7"
    #[arg(long, value_name = "WORDS")]
    target: Option<String>,
    /// From this time on: 2026-12-31T09:00:00Z, a date in UTC, yesterday, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// The next page: only records older than the one with this number
    #[arg(long, value_name = "NUMBER")]
    before: Option<i64>,
    /// Count the calls in groups, the largest first
    #[arg(long, value_enum, value_name = "FIELD")]
    group_by: Option<GroupBy>,
    /// The most records or groups to print
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    limit: u32,
    /// A table, one JSON object on each line, or CSV
    #[arg(long, short, value_enum, default_value_t)]
    output: AuditOutputFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GroupBy {
    Tool,
    Caller,
    Outcome,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum AuditOutputFormat {
    #[default]
    Text,
    Json,
    Csv,
}

pub async fn run(database: Database, args: Args) -> anyhow::Result<()> {
    let Args {
        tenant,
        caller,
        person,
        tool,
        outcome,
        call_id,
        request,
        target,
        since,
        until,
        before,
        group_by,
        limit,
        output,
    } = args;
    let filter =
        Filter { tenant, caller, party: None, person, tool, outcome, call_id, request, target, since, until, before };
    let printed = match group_by {
        Some(field) => print_groups(database, &filter, field, limit, output).await,
        None => print_records(database, &filter, limit, output).await,
    };
    // A broken pipe is no error: it means that the reader of stdout, such as `head`, has seen enough.
    let has_left = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|own: &io::Error| own.kind() == io::ErrorKind::BrokenPipe)
    };
    printed.or_else(|error| if has_left(&error) { Ok(()) } else { Err(error) })
}

/// Prints the newest `limit` audit records that match, oldest first. It holds one record at a time, so for a table it
/// reads them twice, first to learn the column widths.
async fn print_records(
    mut database: Database,
    filter: &Filter,
    limit: u32,
    output: AuditOutputFormat,
) -> anyhow::Result<()> {
    let parse =
        |json: &str| serde_json::from_str::<Value>(json).context("a record is not JSON; run toolberth audit verify");
    let mut columns = Columns::new(&TABLE_COLUMNS);
    let mut stdout = BufWriter::new(io::stdout());
    match output {
        AuditOutputFormat::Text => {
            let measure = |_, json: &str| parse(json).map(|record| columns.make_room_for(&record));
            database.query(filter, limit, Order::OldestFirst, measure).await?;
            stdout.write_all(columns.header().as_bytes())?;
        }
        AuditOutputFormat::Csv => stdout.write_all(export::csv_header(&export::FIELDS).as_bytes())?,
        AuditOutputFormat::Json => {}
    }
    let mut count = 0;
    let mut oldest = None;
    let print = |seq: i64, json: &str| {
        let line = match output {
            AuditOutputFormat::Text => columns.row(&parse(json)?),
            AuditOutputFormat::Json => parse(json)?.to_string() + "\n",
            AuditOutputFormat::Csv => export::csv_row(&export::FIELDS, &parse(json)?),
        };
        count += 1;
        oldest.get_or_insert(seq);
        anyhow::Ok(stdout.write_all(line.as_bytes())?)
    };
    database.query(filter, limit, Order::OldestFirst, print).await?;
    stdout.flush()?;
    if let Some(oldest) = oldest.filter(|_| count == limit) {
        eprintln!("These are the newest {count}; raise --limit for more, or add --before {oldest} for the next page.");
    }
    Ok(())
}

/// Prints the number of calls, the failures and the mean duration for each tool, caller or outcome.
async fn print_groups(
    mut database: Database,
    filter: &Filter,
    by: GroupBy,
    limit: u32,
    output: AuditOutputFormat,
) -> anyhow::Result<()> {
    let (grouping, field) = match by {
        GroupBy::Tool => (Grouping::Tool, "tool"),
        GroupBy::Caller => (Grouping::Caller, "caller"),
        GroupBy::Outcome => (Grouping::Outcome, "outcome"),
    };
    let mut rows = Vec::new();
    let mut fields = vec![field, "calls", "failures", "mean_ms"];
    fields.extend((grouping == Grouping::Caller).then_some("caller_name"));
    for group in database.count(filter, grouping, limit).await? {
        let mean_ms = group.mean_ms.map(|mean| (mean * 10.0).round() / 10.0);
        let mut row = json!({field: group.key, "calls": group.calls, "failures": group.failures, "mean_ms": mean_ms});
        if grouping == Grouping::Caller {
            row["caller_name"] = database.caller_name(group.newest).await?.into();
        }
        rows.push(row);
    }
    let text: String = match output {
        AuditOutputFormat::Text => columns::table(&fields, &rows),
        AuditOutputFormat::Json => rows.iter().map(|row| row.to_string() + "\n").collect(),
        AuditOutputFormat::Csv => std::iter::once(export::csv_header(&fields))
            .chain(rows.iter().map(|row| export::csv_row(&fields, row)))
            .collect(),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}
