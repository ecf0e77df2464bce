//! What a search is for, and that as SQL over the columns of the index.

use jiff::Timestamp;

use crate::conditions::Conditions;
use crate::connection::without_nul;
use crate::index::words::{self, containing, fold_case};
use crate::{Outcome, State};

const MAX_SEARCH_WORDS: usize = 32;

/// The conditions of a search of the audit trail. A call or record must meet all that are set.
#[derive(Clone, Default)]
pub struct Filter {
    /// Whether to find the records themselves, and not one row for each call.
    pub is_raw: bool,
    pub tenant: Option<String>,
    /// The caller's subject.
    pub caller: Option<String>,
    /// The subject of the caller or the approver.
    pub subject: Option<String>,
    /// The subject of a reader who may see only what they have called or decided. They learn nothing of a tool from a
    /// call that it has refused.
    pub reader: Option<String>,
    /// The subject, or part of the name, of the caller or the approver.
    pub person: Option<String>,
    /// The id, or part of the name, of the caller's application.
    pub client: Option<String>,
    /// A published name. With `*` for any text, its case does not matter.
    pub tool: Option<String>,
    pub namespace: Option<String>,
    pub risk: Option<&'static str>,
    pub outcome: Option<Outcome>,
    pub state: Option<State>,
    pub call_id: Option<String>,
    /// The id of a request for consent.
    pub request: Option<String>,
    /// Words that must all be in the tool's name, the target or the values of the arguments.
    pub text: Option<String>,
    /// Words that must all be in a write's target.
    pub target: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The number of a record. The trail is searched as it stood when that was its last.
    pub as_of: Option<i64>,
}

impl Conditions {
    /// The condition that the column `id` is this text, or that the column `name` contains it.
    pub(super) fn id_or_name(&mut self, id: &str, name: &str, text: &str) -> String {
        let whole = self.bind(without_nul(text));
        format!("({id} = {whole} OR {name} LIKE {} ESCAPE '!')", self.bind(containing(&fold_case(text))))
    }
}

impl Filter {
    /// What a search for text misses, whatever the tenant records.
    pub const UNRECORDED_ARGUMENTS: &str =
        "A call that is refused for its scopes, its schema or a rule has no path or arguments in its record.";

    /// Whether it finds records. An outcome that no call has, such as `signed_in`, asks for them too.
    pub fn is_for_records(&self) -> bool {
        self.is_raw || self.outcome.is_some_and(|outcome| outcome.decision().is_none())
    }

    /// Fails with the cause if the filter could find nothing in any trail.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.since.zip(self.until).is_some_and(|(since, until)| until <= since) {
            return Err("the period is empty, since its end is not after its start");
        }
        if self.state.is_some() && self.is_for_records() {
            return Err("only calls have a state, and this search is for single records");
        }
        Ok(())
    }

    /// The column by which rows are ordered and paged.
    pub(super) fn cursor(&self) -> &'static str {
        if self.is_for_records() { "seq" } else { "lead_seq" }
    }

    /// The SQL for a row's time, outcome and state. A call whose wait has run out was refused, unless it had been sent.
    pub(super) fn time_outcome_and_state(&self, now_ms: i64) -> (&'static str, &'static str, String) {
        if self.is_for_records() {
            return ("record_ms", "record_outcome", "CAST('none' AS TEXT)".into());
        }
        (
            "time_ms",
            "outcome",
            format!(
                "CASE WHEN open_until < {now_ms} AND state = 'waiting' THEN
                    CASE outcome WHEN 'input_required' THEN 'unfinished' ELSE 'refused' END ELSE state END"
            ),
        )
    }

    /// The conditions that all records of a call share, on columns that `audit_records` has too.
    pub(super) fn conditions_on_records(&self) -> Conditions {
        let mut conditions = Conditions::default();
        let is_pattern = self.tool.as_ref().is_some_and(|tool| tool.contains('*'));
        let pattern = self.tool.as_ref().filter(|_| is_pattern);
        let pattern = pattern.map(|tool| words::escaped(&tool.to_ascii_lowercase()).replace('*', "%"));
        for (clause, text) in [
            ("tenant = ?", self.tenant.as_ref()),
            ("caller = ?", self.caller.as_ref()),
            ("tool = ?", self.tool.as_ref().filter(|_| !is_pattern)),
            ("lower(tool) LIKE ? ESCAPE '!'", pattern.as_ref()),
        ] {
            if let Some(text) = text {
                conditions.add_text(clause, text);
            }
        }
        if let Some(last) = self.as_of {
            conditions.add(&format!("seq <= {last}"));
        }
        conditions
    }

    pub(super) fn conditions(&self, now_ms: i64) -> Conditions {
        let mut conditions = self.conditions_on_records();
        let (time, outcome, state) = self.time_outcome_and_state(now_ms);
        for (clause, text) in [
            ("caller = ? OR approver = ?", self.subject.as_deref()),
            ("caller = ? OR approver = ?", self.reader.as_deref()),
            ("namespace = ?", self.namespace.as_deref()),
            ("risk = ?", self.risk),
            ("request = ?", self.request.as_deref()),
            ("record_call_id = ?", self.call_id.as_deref().filter(|_| self.is_for_records())),
            (&format!("{outcome} = ?"), self.outcome.map(Outcome::name)),
            (&format!("{state} = ?"), self.state.map(State::name)),
        ] {
            if let Some(text) = text {
                conditions.add_text(clause, text);
            }
        }
        if self.reader.is_some() && (self.risk.is_some() || self.namespace.is_some()) {
            conditions.add("state <> 'refused' OR outcome = 'not_approved'");
        }
        for (comparison, bound) in [(">=", self.since), ("<", self.until)] {
            if let Some(bound) = bound {
                conditions.add(&format!("{time} {comparison} {}", bound.as_millisecond()));
            }
        }
        if let Some(person) = &self.person {
            let is_caller = conditions.id_or_name("caller", "caller_name", person);
            let is_approver = conditions.id_or_name("approver", "approver_name", person);
            conditions.add(&format!("{is_caller} OR {is_approver}"));
        }
        if let Some(client) = &self.client {
            let is_client = conditions.id_or_name("client", "application", client);
            conditions.add(&is_client);
        }
        for pattern in self.text.iter().flat_map(|text| words::patterns_for_call(text)) {
            conditions.add_text("words LIKE ? ESCAPE '!'", &pattern);
        }
        for pattern in self.target.iter().flat_map(|text| words::patterns_for_target(text)) {
            conditions.add_text("target_words LIKE ? ESCAPE '!'", &pattern);
        }
        conditions
    }
}

/// Checks the words of a filter's `text` or `target`. With none, it would find everything.
pub fn parse_words(text: &str) -> Result<String, String> {
    if (1..=MAX_SEARCH_WORDS).contains(&words::patterns_for_target(text).len()) {
        Ok(text.to_owned())
    } else {
        Err(format!("expected 1 to {MAX_SEARCH_WORDS} words of letters or digits"))
    }
}

pub fn parse_risk(text: &str) -> Result<&'static str, String> {
    let risk = ["Read", "Write", "Destructive"].into_iter().find(|risk| risk.eq_ignore_ascii_case(text));
    risk.ok_or_else(|| "expected Read, Write or Destructive".into())
}
