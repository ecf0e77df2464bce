//! `toolberth audit query`: prints the calls or records that match, or counts them.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use serde_json::{Value, json};
use toolberth_audit::export::{self, SplitRecord};
use toolberth_audit::{
    Database, Filter, Group, Grouping, Order, Outcome, Search, State, parse_risk, parse_time, parse_words,
};
use toolberth_operator::report::printable;

use crate::columns::{Columns, ReportFormat};

const TABLE_COLUMNS: [&str; 12] = [
    "time",
    "tenant",
    "caller",
    "tool",
    "version",
    "state",
    "outcome",
    "consent",
    "approver",
    "target",
    "caller_name",
    "approver_name",
];
/// The most people, or names of tools, that a hint lists.
const MAX_HINTED: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: FilterArgs,
    /// The next page: only those older than this number
    #[arg(long, value_name = "NUMBER", conflicts_with = "group_by")]
    before: Option<i64>,
    /// Count the calls in groups, the largest first
    #[arg(long, value_enum, value_name = "FIELD", conflicts_with = "raw")]
    group_by: Option<GroupBy>,
    /// The most calls, records or groups to print
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    limit: u32,
    /// A table, one JSON object on each line, or CSV
    #[arg(long, short, value_enum, default_value_t)]
    output: ReportFormat,
}

#[derive(clap::Args)]
struct FilterArgs {
    /// Print every record as it was written, sign-ins included, and not one row for each call
    #[arg(long)]
    raw: bool,
    /// Only this tenant's
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only those whose tool, target or recorded arguments have all of these words, such as "refund A-77"
    #[arg(long, value_name = "WORDS", value_parser = parse_words)]
    text: Option<String>,
    /// Only writes whose method and path have all of these words, such as "delete order 7"
    #[arg(long, value_name = "WORDS", value_parser = parse_words)]
    target: Option<String>,
    /// Only this caller's
    #[arg(long, value_name = "SUBJECT")]
    caller: Option<String>,
    /// Only those whose caller or approver has exactly this subject
    #[arg(long, value_name = "SUBJECT")]
    subject: Option<String>,
    /// Only those whose caller or approver has this subject, or this text in their name
    #[arg(long, value_name = "TEXT")]
    person: Option<String>,
    /// Only those of the application with this id, or with this text in its name
    #[arg(long, value_name = "TEXT")]
    client: Option<String>,
    /// Only those of this published name, in which * stands for any text
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only those of this namespace's tools
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only those of Read, Write or Destructive tools
    #[arg(long, value_parser = parse_risk)]
    risk: Option<&'static str>,
    /// Only calls that are succeeded, failed, refused, waiting, unfinished or replayed
    #[arg(long, conflicts_with = "raw")]
    state: Option<State>,
    /// Only those with this outcome, such as `timeout` or `signed_in`
    #[arg(long)]
    outcome: Option<Outcome>,
    /// Only those of this call
    #[arg(long, value_name = "ID")]
    call_id: Option<String>,
    /// Only those of this request for approval or confirmation
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// From this time on: 2026-12-31T09:00:00Z, a date in UTC, yesterday, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time; a day means its start
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GroupBy {
    Tool,
    Caller,
    Outcome,
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Self {
        Self {
            is_raw: args.raw,
            tenant: args.tenant,
            caller: args.caller,
            subject: args.subject,
            reader: None,
            person: args.person,
            client: args.client,
            tool: args.tool,
            namespace: args.namespace,
            risk: args.risk,
            outcome: args.outcome,
            state: args.state,
            call_id: args.call_id,
            request: args.request,
            text: args.text,
            target: args.target,
            since: args.since,
            until: args.until,
            as_of: None,
        }
    }
}

pub async fn run(mut database: Database, Args { filter, before, group_by, limit, output }: Args) -> anyhow::Result<()> {
    let filter = Filter::from(filter);
    filter.check().map_err(|problem| anyhow!(problem))?;
    let mut search = database.search(&filter).await?;
    let printed = match group_by {
        Some(field) => print_groups(&mut search, filter.is_for_records(), field, limit, output).await,
        None => print_list(&mut search, filter.is_for_records(), before, limit, output).await,
    };
    // A broken pipe is no error: it means that the reader of stdout, such as `head`, has seen enough.
    let has_left = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|own: &io::Error| own.kind() == io::ErrorKind::BrokenPipe)
    };
    match printed {
        Err(error) if has_left(&error) => {}
        Err(error) => return Err(error),
        Ok(true) => tell_of_people(&mut search, &filter).await?,
        Ok(false) => tell_why_empty(&mut database, &filter).await?,
    }
    database.close().await;
    Ok(())
}

/// Prints the newest `limit` that match, oldest first, and returns whether there are any. It holds one at a time, so for a
/// table it reads them twice, first to learn the column widths.
async fn print_list(
    search: &mut Search<'_>,
    are_records: bool,
    before: Option<i64>,
    limit: u32,
    output: ReportFormat,
) -> anyhow::Result<bool> {
    let page = search.page_before(before, limit).await?;
    let fields: Vec<&str> =
        TABLE_COLUMNS.into_iter().filter(|field| !are_records || !["state", "consent"].contains(field)).collect();
    let mut columns = Columns::new(&fields);
    let mut stdout = BufWriter::new(io::stdout());
    match output {
        ReportFormat::Text => {
            let measure = |_, record: SplitRecord| {
                columns.make_room_for(&record.fields);
                anyhow::Ok(())
            };
            search.read(&page, Order::OldestFirst, measure).await?;
            stdout.write_all(columns.header().as_bytes())?;
        }
        ReportFormat::Csv => stdout.write_all(export::csv_header(&export::FIELDS).as_bytes())?,
        ReportFormat::Json => {}
    }
    let print = |number: i64, record: SplitRecord| {
        record
            .fields
            .get("time")
            .with_context(|| format!("record {number} cannot be read; run toolberth audit verify"))?;
        let line = match output {
            ReportFormat::Text => columns.row(&record.fields),
            ReportFormat::Json => record.json_line(),
            ReportFormat::Csv => record.csv_row(&export::FIELDS),
        };
        anyhow::Ok(stdout.write_all(line.as_bytes())?)
    };
    search.read(&page, Order::OldestFirst, print).await?;
    stdout.flush()?;
    if let Some(oldest) = page.oldest().filter(|_| page.has_more) {
        eprintln!("These are the newest {limit}; raise --limit for more, or add --before {oldest} for the next page.");
    }
    Ok(page.oldest().is_some())
}

/// Prints the counts and the mean duration for each tool, caller or outcome, and returns whether there are any.
async fn print_groups(
    search: &mut Search<'_>,
    are_records: bool,
    by: GroupBy,
    limit: u32,
    output: ReportFormat,
) -> anyhow::Result<bool> {
    let (field, grouping) = match by {
        GroupBy::Tool => ("tool", Grouping::Tool),
        GroupBy::Caller => ("caller", Grouping::Caller),
        GroupBy::Outcome => ("outcome", Grouping::Outcome),
    };
    let mut groups = search.count_with_names(grouping, limit.saturating_add(1)).await?;
    if groups.len() > limit as usize {
        groups.truncate(limit as usize);
        eprintln!("These are the {limit} largest groups; raise --limit for more.");
    }
    let name_field = (field == "caller").then_some("caller_name");
    let row = |(group, name): &(Group, Option<String>)| {
        let mut row = if are_records { json!({"records": group.calls}) } else { json!(group) };
        row[field] = json!(group.key);
        if let Some(name_field) = name_field {
            row[name_field] = json!(name);
        }
        row
    };
    let rows: Vec<Value> = groups.iter().map(row).collect();
    let (first, later) = if are_records { (&["records"][..], &[][..]) } else { Group::FIELDS.split_at(3) };
    let fields = [&[field], first, name_field.as_slice(), later].concat();
    io::stdout().write_all(output.render(&fields, &rows).as_bytes())?;
    Ok(!rows.is_empty())
}

/// Says whom `--person` has matched, unless that is just the subject that was given.
async fn tell_of_people(search: &mut Search<'_>, filter: &Filter) -> anyhow::Result<()> {
    let people = search.people(MAX_HINTED + 1).await?;
    if people.iter().any(|person| Some(&person.subject) != filter.person.as_ref()) {
        let several = if people.len() > MAX_HINTED as usize {
            format!("more than {MAX_HINTED}")
        } else {
            people.len().to_string()
        };
        let advice = if people.len() > 1 { ". To choose one, give" } else { "" };
        eprintln!("--person has matched {several}{advice}:");
        for person in people.iter().take(MAX_HINTED as usize) {
            eprintln!(
                "  --subject {}  {}",
                printable(&person.subject),
                printable(person.name.as_deref().unwrap_or_default())
            );
        }
    }
    Ok(())
}

async fn tell_why_empty(database: &mut Database, filter: &Filter) -> anyhow::Result<()> {
    if filter.text.is_some() {
        eprintln!(
            "Nothing matches. That may be because the tenant records no arguments; it does so only with audit.arguments. {}",
            Filter::UNRECORDED_ARGUMENTS
        );
    }
    if filter.target.is_some() {
        eprintln!("--target finds only writes; --text finds reads too.");
    }
    if filter.outcome.is_some() && !filter.is_for_records() {
        eprintln!("--outcome is a call's last one; --raw finds those on the way too.");
    }
    if let Some(tool) = filter.tool.as_ref().filter(|tool| !tool.contains('*')) {
        let alike = Filter { tool: Some(format!("*{tool}*")), ..filter.clone() };
        let groups = database.search(&alike).await?.count(Grouping::Tool, MAX_HINTED).await?;
        let names: Vec<String> =
            groups.iter().filter(|group| group.key != *tool).map(|group| printable(&group.key)).collect();
        if !names.is_empty() {
            eprintln!("--tool takes a whole name. With --tool '*{}*' it finds {}.", printable(tool), names.join(", "));
        }
    }
    Ok(())
}
