//! Lists the calls or records that match, a page at a time.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::filter::Filter;
use super::rows::{Search, numbers};
use crate::conditions::Conditions;
use crate::export::SplitRecord;
use crate::index::{COLUMNS, Row};
use crate::{AuditError, Outcome, State, intents};

/// How many rows of a page are looked up at once. Their records are read one at a time.
const ROWS_AT_ONCE: usize = 500;
/// The fields that a call takes from the record of a decision, or of the end of its job.
const OF_DECISION: [&str; 3] = ["reason", "approver", "approver_name"];
const OF_JOB: [&str; 4] = ["ending", "backend_status", "answer_bytes", "guard"];

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// Some of the calls or records that match.
pub struct Page {
    /// For each, newest first: its number, which is what `before` and `after` take, and its row in the index.
    places: Vec<(i64, i64)>,
    /// Whether more match, on the side away from where the page was asked to start.
    pub has_more: bool,
}

impl Page {
    pub fn newest(&self) -> Option<i64> {
        self.places.first().map(|(number, _)| *number)
    }

    pub fn oldest(&self) -> Option<i64> {
        self.places.last().map(|(number, _)| *number)
    }
}

impl Search<'_> {
    /// The newest `limit` that match, of those older than the number `before`.
    pub async fn page_before(&mut self, before: Option<i64>, limit: u32) -> Result<Page, AuditError> {
        self.page(&format!("< {}", before.unwrap_or(i64::MAX)), "DESC", limit).await
    }

    /// The oldest `limit` that match, of those newer than the number `after`.
    pub async fn page_after(&mut self, after: i64, limit: u32) -> Result<Page, AuditError> {
        let mut page = self.page(&format!("> {after}"), "ASC", limit).await?;
        page.places.reverse();
        Ok(page)
    }

    async fn page(&mut self, bound: &str, direction: &str, limit: u32) -> Result<Page, AuditError> {
        let cursor = self.filter.cursor();
        let mut conditions = self.conditions();
        conditions.add(&format!("{cursor} {bound}"));
        let first = format!("ORDER BY 1 {direction} LIMIT {}", u64::from(limit) + 1);
        let sql = self.union(&mut conditions, |rows| format!("SELECT {cursor} AS number, seq {rows} {first}"));
        let mut places = self.index().all(&format!("{sql} {first}"), &conditions.parameters()).await?;
        let has_more = places.len() > limit as usize;
        places.truncate(limit as usize);
        Ok(Page { places, has_more })
    }

    /// Passes each call or record of a page to `take`, with its number.
    pub async fn read<E: From<AuditError>>(
        &mut self,
        page: &Page,
        order: Order,
        mut take: impl FnMut(i64, SplitRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut chunks: Vec<_> = page.places.chunks(ROWS_AT_ONCE).collect();
        if order == Order::OldestFirst {
            chunks.reverse();
        }
        let now_ms = self.now_ms;
        for chunk in chunks {
            let calls = if self.filter.is_for_records() { HashMap::new() } else { self.calls_by_lead(chunk).await? };
            let mut sequels = HashMap::new();
            let keep = |seq, record: SplitRecord| {
                sequels.insert(seq, record.fields);
                Ok::<_, AuditError>(())
            };
            self.read_records(calls.values().filter_map(|call| call.sequel_seq.as_ref()), order, keep).await?;
            let show = |seq, mut record: SplitRecord| {
                if let Some(call) = calls.get(&seq) {
                    describe_call(&mut record.fields, call, call.sequel_seq.and_then(|seq| sequels.get(&seq)), now_ms);
                }
                take(seq, record)
            };
            self.read_records(chunk.iter().map(|(number, _)| number), order, show).await?;
        }
        Ok(())
    }

    async fn calls_by_lead(&mut self, places: &[(i64, i64)]) -> Result<HashMap<i64, Row>, AuditError> {
        let mut conditions = Conditions::default();
        conditions.add(&format!("seq IN ({})", numbers(places.iter().map(|(_, seq)| seq))));
        // The last column has the words, which may be many.
        let row = self.index().as_json(&COLUMNS[..COLUMNS.len() - 1]);
        let sql = self.union(&mut conditions, |rows| format!("SELECT {row} AS json {rows}"));
        let rows = self.index().rows(&sql, &conditions.parameters()).await?;
        Ok(rows.into_iter().map(|row| (row.lead_seq, row)).collect())
    }

    /// Passes the records with these numbers to `take`, one at a time.
    pub(super) async fn read_records<'n, E: From<AuditError>>(
        &mut self,
        seqs: impl Iterator<Item = &'n i64>,
        order: Order,
        mut take: impl FnMut(i64, SplitRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        // Tenant and caller decide who may read a record, so the record itself must match them, whatever the index says.
        let Filter { tenant, caller, .. } = self.filter.clone();
        let mut conditions = Filter { tenant, caller, ..Filter::default() }.conditions_on_records();
        conditions.add(&format!("seq IN ({})", numbers(seqs)));
        let tables = std::iter::once("audit_records").chain(self.database.has_intents.then_some(intents::AS_RECORDS));
        let selects: Vec<_> =
            tables.map(|table| format!("SELECT seq, record FROM {table} WHERE {}", conditions.sql())).collect();
        let direction = if order == Order::NewestFirst { "DESC" } else { "" };
        let sql = format!("{} ORDER BY seq {direction}", selects.join(" UNION ALL "));
        let take_row = |(seq, json): (i64, String)| take(seq, SplitRecord::parse(&json)).map_err(CallbackError);
        self.database
            .connection
            .for_each(&sql, &conditions.parameters(), take_row)
            .await
            .map_err(|CallbackError(error)| error)
    }
}

/// Adds to the fields of a call's lead what its other records say.
fn describe_call(fields: &mut Value, call: &Row, sequel: Option<&Value>, now_ms: i64) {
    if let Some(sequel) = sequel {
        let names = if sequel["event"] == "approval" { &OF_DECISION[..] } else { &OF_JOB[..] };
        for name in names.iter().filter(|name| sequel.get(name).is_some()) {
            fields[name] = sequel[name].clone();
        }
        if sequel["event"] != "approval" {
            fields["resumed_by"] = sequel["call_id"].clone();
        }
        if let Some(decision) = call.outcome.parse().ok().and_then(Outcome::decision) {
            fields["decision"] = decision.into();
        }
    }
    let has_lapsed = call.state == State::Waiting && call.open_until.is_some_and(|end| end < now_ms);
    let outcome = call.outcome.parse().ok();
    fields["state"] = json!(match outcome {
        Some(Outcome::InputRequired) if has_lapsed => State::Unfinished,
        _ if has_lapsed => State::Refused,
        _ => call.state,
    });
    let has_expired = has_lapsed && matches!(outcome, Some(Outcome::AwaitingApproval | Outcome::AwaitingConfirmation));
    fields["outcome"] = json!(call.outcome);
    if let Some(request) = &call.request {
        fields["request"] = json!(request);
    }
    // A run names its approver, also where the yes has left no record of its own.
    let of_run = fields["approver"].as_str().filter(|_| sequel.is_none_or(|sequel| sequel["event"] != "approval"));
    let of_run = of_run.map(|approver| if approver == call.caller { Outcome::Confirmed } else { Outcome::Approved });
    if let Some(consent) =
        of_run.map(Outcome::name).or(has_expired.then_some(Outcome::Expired.name())).or(call.consent.as_deref())
    {
        fields["consent"] = consent.into();
        fields["asked"] = json!(Timestamp::from_millisecond(call.first_ms).ok().map(|time| format!("{time:.3}")));
    }
    if let Some(fields) = fields.as_object_mut().filter(|_| call.state != State::Waiting || sequel.is_some()) {
        fields.remove("waits_until");
    }
    for (effect, name) in call.trials.iter().flat_map(|trials| trials.lines()).filter_map(|line| line.split_once(' ')) {
        match &mut fields[effect] {
            Value::Array(names) => names.push(name.into()),
            absent => *absent = json!([name]),
        }
    }
}

/// A wrapper that lets sqlx errors convert into the error type of a query's callback, which need know nothing of sqlx.
struct CallbackError<E>(E);

impl<E: From<AuditError>> From<sqlx::Error> for CallbackError<E> {
    fn from(error: sqlx::Error) -> Self {
        Self(AuditError::from(error).into())
    }
}
