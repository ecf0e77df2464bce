//! Joins records into calls. Verifying the index repeats this in other batches, so it must not depend on where a batch ends.

use std::collections::HashMap;

use super::row::{DAY_MS, Entry, NO_NEXT, Row, State, Step, sorted_lines};
use crate::Outcome;

/// What some records add to the index.
#[derive(Default)]
pub struct Folded {
    pub rows: Vec<Row>,
    /// The stored rows that are no longer the last of their calls.
    pub continued: Vec<Continuation>,
}

pub struct Continuation {
    pub seq: i64,
    pub next_seq: i64,
    /// The `next_seq` that the index had for the row.
    pub stored_next_seq: i64,
}

/// What ties a record to a call, the weakest first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Tie {
    /// The same caller, application, tool and arguments.
    Key(i64),
    Request(String),
    CallId(String),
}

fn ties(row: &Row, keys: [Option<i64>; 2]) -> impl Iterator<Item = Tie> + use<> {
    let ids = [row.request.clone().map(Tie::Request), row.call_id.clone().map(Tie::CallId)];
    keys.map(|key| key.map(Tie::Key)).into_iter().chain(ids).flatten()
}

/// Rows, and the places among them of those that have each tie.
#[derive(Default)]
struct Calls {
    rows: Vec<Row>,
    by_tie: HashMap<Tie, Vec<usize>>,
}

impl Calls {
    fn add(&mut self, row: Row) {
        for tie in
            ties(&row, [row.open_key, None]).filter(|tie| !(matches!(tie, Tie::Request(_)) && row.stands_alone()))
        {
            self.by_tie.entry(tie).or_default().push(self.rows.len());
        }
        self.rows.push(row);
    }

    /// The places of the last rows that the entry could continue, each with its tie.
    fn tied_to(&mut self, entry: &Entry) -> Vec<(Tie, usize)> {
        let mut tied = Vec::new();
        for tie in ties(&entry.row, entry.sought_keys) {
            let Some(places) = self.by_tie.get_mut(&tie) else { continue };
            places.retain(|place| self.rows[*place].next_seq == NO_NEXT);
            let continued = places.iter().filter(|place| continues(entry, &tie, &self.rows[**place]));
            tied.extend(continued.map(|place| (tie.clone(), *place)));
        }
        tied
    }
}

/// Makes the rows of `entries`. `open` has the last row before them of each call that one of them may continue.
pub fn fold(open: Vec<Row>, entries: Vec<Entry>) -> Folded {
    let stored_links: Vec<i64> = open.iter().map(|row| row.next_seq).collect();
    let mut calls = Calls::default();
    for row in open {
        calls.add(Row { next_seq: NO_NEXT, ..row });
    }
    for entry in entries {
        let mut tied = calls.tied_to(&entry);
        // The record of a trial or a decision can be stored before the call's own. Such a row is no call yet, and is
        // taken in beside the call that fits best.
        tied.sort_by_key(|(tie, place)| (calls.rows[*place].state != State::None, tie.clone(), calls.rows[*place].seq));
        let best = tied.pop().map(|(_, place)| place);
        let strays: Vec<usize> =
            tied.into_iter().map(|(_, place)| place).filter(|place| calls.rows[*place].state == State::None).collect();
        let mut row = match best {
            Some(place) => continue_call(&calls.rows[place], entry),
            None => entry.row,
        };
        for place in strays.into_iter().chain(best) {
            add_trials(&mut row, calls.rows[place].trials.as_deref());
            calls.rows[place].next_seq = row.seq;
        }
        calls.add(row);
    }
    let rows = calls.rows.split_off(stored_links.len());
    let continued = calls.rows.iter().zip(stored_links).filter(|(row, _)| row.next_seq != NO_NEXT);
    let link =
        |(row, stored_next_seq): (&Row, i64)| Continuation { seq: row.seq, next_seq: row.next_seq, stored_next_seq };
    Folded { rows, continued: continued.map(link).collect() }
}

impl Row {
    fn has_run(&self) -> bool {
        matches!(self.state, State::Succeeded | State::Failed | State::Unfinished) || self.waits_for_input()
    }

    fn waits_for_input(&self) -> bool {
        self.outcome == Outcome::InputRequired.name()
    }

    /// Whether its caller has said yes or no to it in their client.
    fn is_answer_in_client(&self) -> bool {
        let is_answered = self.approver.is_some() || self.outcome == Outcome::NotApproved.name();
        is_answered && self.request.is_none() && self.state != State::Waiting
    }

    /// Whether this is an attempt that was refused or replayed. It may name a request, which then goes on without it.
    fn stands_alone(&self) -> bool {
        self.state == State::Replayed || (self.state == State::Refused && self.outcome != Outcome::NotApproved.name())
    }
}

/// Whether a record is part of a call to which it has this tie.
fn continues(Entry { row, step, .. }: &Entry, tie: &Tie, call: &Row) -> bool {
    if (&row.tenant, &row.caller) != (&call.tenant, &call.caller) {
        return false;
    }
    match (tie, step) {
        (Tie::CallId(_), _) | (Tie::Request(_), Step::Ask | Step::Decision(_)) => true,
        (_, Step::Trial | Step::Other) | (Tie::Key(_), Step::Decision(_)) => false,
        (Tie::Key(_), _) if call.open_until.is_none_or(|end| end < row.record_ms) => false,
        (Tie::Key(_), _) if row.request.is_some() && call.request.is_some() && row.request != call.request => false,
        (_, Step::Resumption(_)) => call.state == State::Unfinished,
        (Tie::Key(_), Step::Ask) if call.is_answer_in_client() => {
            row.request.is_none() && row.record_ms <= call.first_ms
        }
        (Tie::Key(_), Step::Ask | Step::Run) => call.state == State::Waiting,
        // An approval can be used again after a run that had no effect. The service then got two calls.
        (_, Step::Run | Step::NotApproved) => !call.has_run() || call.waits_for_input(),
    }
}

/// The row of a record that is part of `call`.
fn continue_call(call: &Row, Entry { row, step, .. }: Entry) -> Row {
    let is_decided_against = call.state == State::Refused && call.sequel_seq.is_some();
    let mut next = match &step {
        Step::Trial => call.clone(),
        Step::Decision(decision) => decide(call.clone(), *decision, &row),
        Step::Resumption(outcome) if call.state == State::Unfinished => end_job(call.clone(), outcome, &row),
        Step::NotApproved if is_decided_against => call.clone(),
        // Gateways store their records in turn, so an attempt may be stored after the decision or the run.
        Step::Ask
            if is_decided_against || call.is_answer_in_client() || (call.has_run() && !call.waits_for_input()) =>
        {
            Row { first_ms: call.first_ms.min(row.first_ms), ..call.clone() }
        }
        Step::Ask if let (State::None, Some(Ok(decision))) = (call.state, call.consent.as_deref().map(str::parse)) => {
            decide(lead(call, &row), decision, call)
        }
        Step::Ask | Step::NotApproved | Step::Run | Step::Resumption(_) | Step::Other => lead(call, &row),
    };
    add_trials(&mut next, row.trials.as_deref());
    let Row { seq, record_ms, record_outcome, record_call_id, .. } = row;
    Row { seq, record_ms, record_outcome, record_call_id, next_seq: NO_NEXT, ..next }
}

/// The call, with `attempt` as the record that stands for it.
fn lead(call: &Row, attempt: &Row) -> Row {
    Row {
        first_seq: call.first_seq,
        first_ms: call.first_ms.min(attempt.first_ms),
        request: attempt.request.clone().or_else(|| call.request.clone()),
        consent: call.consent.clone(),
        ..attempt.clone()
    }
}

fn decide(mut call: Row, decision: Outcome, record: &Row) -> Row {
    let is_agreed = matches!(decision, Outcome::Approved | Outcome::Confirmed);
    let is_against = matches!(decision, Outcome::Denied | Outcome::Withdrawn | Outcome::Expired);
    let is_over = call.has_run() || (is_agreed && call.state == State::Refused);
    if is_over || !(is_agreed || is_against) {
        return call;
    }
    call.consent = Some(decision.name().to_owned());
    call.sequel_seq = Some(record.seq);
    call.approver.clone_from(&record.approver);
    call.approver_name.clone_from(&record.approver_name);
    // After a yes, the expiry of the request ends the wait. After a no, later attempts still learn of it.
    call.open_until = Some(record.record_ms + DAY_MS);
    if is_against && call.state != State::None {
        call.state = State::Refused;
        Outcome::NotApproved.name().clone_into(&mut call.outcome);
    }
    call
}

fn end_job(call: Row, outcome: &str, record: &Row) -> Row {
    let state = State::after_run(outcome);
    Row {
        state,
        outcome: outcome.to_owned(),
        sequel_seq: Some(record.seq),
        answer_bytes: record.answer_bytes,
        open_key: call.open_key.filter(|_| state == State::Unfinished),
        ..call
    }
}

fn add_trials(row: &mut Row, more: Option<&str>) {
    if more.is_some() {
        row.trials =
            sorted_lines(row.trials.as_deref().into_iter().chain(more).flat_map(str::lines).map(str::to_owned));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{OutcomeKind, Record};

    /// Makes records of equal calls from words such as `ok:a:R`: the outcome, the call id and the request.
    fn entries(story: &str) -> Vec<Entry> {
        entries_asked_at(story, None)
    }

    /// The same, of calls that were confirmed in the client after a question at this time.
    fn entries_asked_at(story: &str, asked_ms: Option<i64>) -> Vec<Entry> {
        let entry = |(seq, word): (i64, &str)| {
            let parts: Vec<_> = word.split(':').map(|part| Some(part).filter(|part| !part.is_empty())).collect();
            let outcome: Outcome = parts[0].unwrap().parse().unwrap();
            let event = match outcome.kind() {
                OutcomeKind::Consent => "approval",
                OutcomeKind::Trial => "trial",
                _ => "tool_call",
            };
            let json = json!({
                "event": event, "decision": outcome.decision().unwrap_or_default(), "call_id": parts[1],
                "request": parts.get(2), "arguments_digest": "d", "would_refuse": Vec::from_iter((event == "trial").then_some("rule")),
                "approver": asked_ms.filter(|_| outcome.kind() == OutcomeKind::Allowed).map(|_| "ada"),
                "reason": "It waited for the work of an earlier call, with the outcome ok.",
            });
            let time_ms = asked_ms.filter(|_| outcome.kind() == OutcomeKind::Deferred).unwrap_or(seq);
            let [tenant, caller, tool] = ["acme", "ada", "refund"].map(str::to_owned);
            Entry::of(
                seq,
                Record { time_ms, tenant, caller, tool, outcome: outcome.name().into(), json: json.to_string() },
            )
        };
        (1..).zip(story.split(' ')).map(entry).collect()
    }

    const STORIES: [(&str, &str); 21] = [
        ("ok:a ok:b", "succeeded succeeded"),
        ("started:a started:b backend_error:a", "unfinished failed"),
        ("awaiting_confirmation:a started:b ok:b replayed:c", "succeeded replayed"),
        ("awaiting_confirmation:a not_approved:b awaiting_confirmation:c not_approved:d", "refused refused"),
        ("awaiting_approval:a:R awaiting_approval:b:R approved::R", "waiting"),
        ("awaiting_approval:a:R approved::R started:b:R ok:b:R", "succeeded"),
        ("awaiting_approval:a:R approved::R started:b ok:b", "succeeded"),
        ("awaiting_approval:a:R denied::R not_approved:b:R not_approved:c", "refused"),
        ("awaiting_approval:a:R expired::R awaiting_approval:b:S", "refused waiting"),
        ("awaiting_approval:a:R awaiting_approval:b:S approved::R ok:c:R", "waiting succeeded"),
        ("awaiting_approval:a:R approved::R rate_limited:b:R ok:c:R", "refused succeeded"),
        ("awaiting_approval:a:R approved::R backend_error:b:R ok:c:R", "failed succeeded"),
        ("awaiting_approval:a:R approved::R backend_error:b:R expired::R", "failed"),
        ("awaiting_approval:a:R possibly_denied::R", "waiting"),
        ("started:b:R approved::R awaiting_approval:a:R ok:b:R", "succeeded"),
        ("denied::R awaiting_approval:a:R", "refused"),
        ("started:a still_running:a resumed:b resumed:c", "succeeded replayed"),
        ("awaiting_link:a awaiting_approval:b:R approved::R input_required:c:R ok:d:R", "succeeded"),
        ("would_refuse:a awaiting_confirmation:a would_refuse:b started:b ok:b", "succeeded"),
        ("ok:a would_refuse:a", "succeeded"),
        ("approved::R", "none"),
    ];

    #[test]
    fn the_records_of_a_call_make_one_row() {
        for (story, expected) in STORIES {
            let rows = fold(Vec::new(), entries(story)).rows;
            let calls: Vec<_> = rows.iter().filter(|row| row.next_seq == NO_NEXT).collect();
            assert_eq!(calls.iter().map(|call| call.state.name()).collect::<Vec<_>>().join(" "), expected, "{story}");
            assert_eq!(calls[0].trials.as_deref(), story.contains("would").then_some("would_refuse rule"), "{story}");
        }
    }

    #[test]
    fn a_question_that_is_stored_after_its_answer_belongs_to_it_and_a_later_one_does_not() {
        for story in [
            "started:b awaiting_confirmation:a ok:b",
            "ok:b awaiting_confirmation:a",
            "not_approved:b awaiting_confirmation:a",
        ] {
            for (asked_ms, calls) in [(0, 1), (9, 2)] {
                let rows = fold(Vec::new(), entries_asked_at(story, Some(asked_ms))).rows;
                assert_eq!(rows.iter().filter(|row| row.next_seq == NO_NEXT).count(), calls, "{story} at {asked_ms}");
            }
        }
    }

    #[test]
    fn the_rows_are_the_same_wherever_a_batch_ends() {
        for (story, _) in STORIES {
            let whole = fold(Vec::new(), entries(story)).rows;
            for end in 1..whole.len() {
                let mut first = entries(story);
                let second = first.split_off(end);
                let mut open = fold(Vec::new(), first).rows;
                open.retain(|row| row.next_seq == NO_NEXT);
                assert_eq!(fold(open, second).rows, whole[end..], "{story}, after {end}");
            }
        }
    }
}
