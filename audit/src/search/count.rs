//! Counts the calls that match, in groups.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use super::page::Order;
use super::rows::Search;
use crate::export::SplitRecord;
use crate::{AuditError, State};

/// The key by which calls are grouped when they are counted.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    Tool,
    Caller,
    Outcome,
    /// By the start of each period, in Unix milliseconds.
    Period(Duration),
    /// By `TENANT/NAMESPACE/TOOL`, without the calls to names that are no tool. Only this counts callers.
    ServedTool,
}

/// The counts and durations of one group of calls. The six counts by state add up to `calls`.
#[derive(Default, Serialize)]
pub struct Group {
    #[serde(skip)]
    pub key: String,
    pub calls: i64,
    pub successes: i64,
    pub failures: i64,
    pub refusals: i64,
    pub waiting: i64,
    pub unfinished: i64,
    pub replays: i64,
    /// Of the calls that were sent, and answered or given up.
    pub mean_ms: Option<f64>,
    #[serde(skip)]
    pub longest_ms: Option<f64>,
    /// These are among the refusals.
    #[serde(skip)]
    pub invalid_arguments: i64,
    #[serde(skip)]
    pub callers: i64,
    /// Of the calls that have succeeded.
    #[serde(skip)]
    pub mean_answer_bytes: Option<i64>,
    /// The number of its newest record.
    #[serde(skip)]
    pub newest: i64,
}

impl Group {
    /// The fields that a group is serialized with, in the order of a table's columns. Scripts rely on the first three.
    pub const FIELDS: [&str; 8] =
        ["calls", "failures", "mean_ms", "successes", "refusals", "waiting", "unfinished", "replays"];

    pub fn count_of(&self, state: State) -> i64 {
        match state {
            State::Succeeded => self.successes,
            State::Failed => self.failures,
            State::Refused => self.refusals,
            State::Waiting => self.waiting,
            State::Unfinished => self.unfinished,
            State::Replayed => self.replays,
            State::None => 0,
        }
    }
}

/// A caller or approver, with the name that their newest record gives them.
#[derive(Clone, Serialize)]
pub struct Person {
    pub subject: String,
    pub name: Option<String>,
    pub calls: i64,
    #[serde(skip)]
    pub newest: i64,
}

impl Search<'_> {
    /// Counts the matching calls by group, and returns the `limit` largest groups.
    pub async fn count(&mut self, grouping: Grouping, limit: u32) -> Result<Vec<Group>, AuditError> {
        let (time, outcome, state) = self.filter.time_outcome_and_state(self.now_ms);
        let mut conditions = self.conditions();
        let by_one = |expression: &str| (format!("{expression} AS own"), "3", "CAST(own AS TEXT)", "0");
        let (columns, places, key, callers) = match grouping {
            Grouping::Tool => by_one("tool"),
            Grouping::Caller => by_one("caller"),
            Grouping::Outcome => by_one(outcome),
            Grouping::Period(length) => by_one(&format!("{time} - {time} % {}", length.as_millis())),
            Grouping::ServedTool => {
                conditions.add("namespace IS NOT NULL");
                let key = "tenant || '/' || namespace || '/' || tool";
                ("tenant, namespace, tool, caller".into(), "3, 4, 5, 6", key, "COUNT(DISTINCT NULLIF(caller, ''))")
            }
        };
        // The many rows are only put into few groups. The counts by state are made from those.
        let cursor = self.filter.cursor();
        let parts = self.union(&mut conditions, |rows| {
            format!(
                "SELECT {state} AS ended, {outcome} = 'invalid_arguments' AS is_invalid, {columns}, COUNT(*) AS calls,
                    AVG(CAST(duration_us AS DOUBLE PRECISION)) AS mean, COUNT(duration_us) AS timed, MAX(duration_us) AS longest,
                    AVG(CAST(answer_bytes AS DOUBLE PRECISION)) AS size, COUNT(answer_bytes) AS sized, MAX({cursor}) AS newest
                 {rows} GROUP BY 1, 2, {places}"
            )
        });
        let calls = |condition: &str| format!("CAST(COALESCE(SUM(calls) FILTER (WHERE {condition}), 0) AS BIGINT)");
        let by_state = State::OF_CALLS.map(|state| calls(&format!("ended = '{}'", state.name()))).join(", ");
        let sql = format!(
            "SELECT {key}, {}, {by_state}, {}, CAST({callers} AS BIGINT), MAX(newest),
                SUM(mean * timed) / NULLIF(CAST(SUM(timed) AS BIGINT), 0), CAST(MAX(longest) AS DOUBLE PRECISION),
                CAST(SUM(size * sized) FILTER (WHERE ended = 'succeeded')
                    / NULLIF(CAST(SUM(sized) FILTER (WHERE ended = 'succeeded') AS BIGINT), 0) AS DOUBLE PRECISION)
             FROM ({parts}) AS parts GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit}",
            calls("TRUE"),
            calls("is_invalid"),
        );
        // PostgreSQL takes the columns for independent, so it expects far more groups than there are, and would sort all rows.
        self.allow_sorting(false).await?;
        let rows: Vec<CountedRow> = self.index().all(&sql, &conditions.parameters()).await?;
        self.allow_sorting(true).await?;
        Ok(rows.into_iter().map(group_of).collect())
    }

    async fn allow_sorting(&mut self, is_allowed: bool) -> sqlx::Result<()> {
        if self.index().is_postgres() {
            self.index().run(&format!("SET LOCAL enable_sort = {is_allowed}")).await?;
        }
        Ok(())
    }

    /// The people whom the filter's `person` matches in what is found, up to `limit`, with the most calls first.
    pub async fn people(&mut self, limit: u32) -> Result<Vec<Person>, AuditError> {
        let Some(person) = self.filter.person.clone() else { return Ok(Vec::new()) };
        let mut conditions = self.conditions();
        let is_caller = conditions.id_or_name("caller", "caller_name", &person);
        let is_approver = conditions.id_or_name("approver", "approver_name", &person);
        let parts = self.union(&mut conditions, |rows| {
            format!(
                "SELECT CASE WHEN {is_caller} THEN caller END AS asker, CASE WHEN {is_approver} THEN approver END AS decider,
                    COUNT(*) AS calls, MAX(COALESCE(sequel_seq, lead_seq)) AS newest {rows} GROUP BY 1, 2"
            )
        });
        let sql = format!(
            "WITH parts AS ({parts}) SELECT subject, CAST(SUM(calls) AS BIGINT), MAX(newest) FROM (
                SELECT asker AS subject, calls, newest FROM parts WHERE asker IS NOT NULL UNION ALL
                SELECT decider, calls, newest FROM parts WHERE decider <> COALESCE(asker, '')) AS people
             GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit}"
        );
        let rows = self.index().all(&sql, &conditions.parameters()).await?;
        let mut people: Vec<_> =
            rows.into_iter().map(|(subject, calls, newest)| Person { subject, name: None, calls, newest }).collect();
        self.name(people.iter_mut().collect()).await?;
        Ok(people)
    }

    /// Counts the matching calls as [`Self::count`] does, and gives a group that is a caller their name too.
    pub async fn count_with_names(
        &mut self,
        grouping: Grouping,
        limit: u32,
    ) -> Result<Vec<(Group, Option<String>)>, AuditError> {
        let groups = self.count(grouping, limit).await?;
        if grouping != Grouping::Caller {
            return Ok(groups.into_iter().map(|group| (group, None)).collect());
        }
        let person =
            |group: &Group| Person { subject: group.key.clone(), name: None, calls: group.calls, newest: group.newest };
        let mut people: Vec<_> = groups.iter().map(person).collect();
        self.name(people.iter_mut().collect()).await?;
        Ok(groups.into_iter().zip(people).map(|(group, person)| (group, person.name)).collect())
    }

    /// Fills in people's names, from their newest records.
    pub(super) async fn name(&mut self, people: Vec<&mut Person>) -> Result<(), AuditError> {
        let mut names = HashMap::new();
        let keep = |_, SplitRecord { fields, .. }| {
            for (subject, name) in [("caller", "caller_name"), ("approver", "approver_name")] {
                if let Some((subject, name)) = fields[subject].as_str().zip(fields[name].as_str()) {
                    names.insert(subject.to_owned(), name.to_owned());
                }
            }
            Ok::<_, AuditError>(())
        };
        let newest: Vec<i64> = people.iter().map(|person| person.newest).collect();
        self.read_records(newest.iter(), Order::OldestFirst, keep).await?;
        for person in people {
            person.name = names.get(&person.subject).cloned();
        }
        Ok(())
    }
}

type CountedRow = (String, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, Option<f64>, Option<f64>, Option<f64>);

#[rustfmt::skip]
fn group_of(row: CountedRow) -> Group {
    let (key, calls, successes, failures, refusals, waiting, unfinished, replays, invalid_arguments, callers, newest, mean, longest, size) = row;
    let [mean_ms, longest_ms] = [mean, longest].map(|micros| micros.map(|micros| (micros / 100.0).round() / 10.0));
    #[allow(clippy::cast_possible_truncation, reason = "answers are far smaller")]
    let mean_answer_bytes = size.map(|size| size.round() as i64);
    Group {
        key, calls, successes, failures, refusals, waiting, unfinished, replays, mean_ms, longest_ms, invalid_arguments, callers,
        mean_answer_bytes, newest,
    }
}
